//! What [`bfv`](crate::bfv) and [`ckks`](crate::ckks) share: keys, ciphertexts, the evaluator, and most operations.
//!
//! Each type here takes a scheme's parameters as `S`. Use them through the schemes' own names, such as
//! [`ckks::ClientKey`](crate::ckks::ClientKey). Name them here to write code for both:
//!
//! ```
//! use lockstep_fhe::rlwe::{Fhe, Scheme};
//! use lockstep_fhe::{Device, bfv};
//!
//! fn squared_distance<S: Scheme>(a: &Fhe<S>, b: &Fhe<S>) -> Fhe<S> {
//!     let difference = a - b;
//!     difference.dot(&difference)
//! }
//!
//! let params = bfv::Params::builder().build()?;
//! let client = bfv::ClientKey::generate(&params);
//! let server = bfv::Evaluator::new(&client.server_key_with_rotations(&params.rotations_for_sums()), &Device::auto()?)?;
//! let (a, b) = (server.load(&client.encrypt(&[1, 2])?)?, server.load(&client.encrypt(&[4, 6])?)?);
//! assert_eq!(client.decrypt::<i32>(&server.compute(squared_distance(&a, &b))?)?[0], 25);
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```

pub(crate) mod chain;
mod evaluator;
mod fhe;
mod files;
mod gain;
pub(crate) mod keys;
pub(crate) mod linear_algebra;
pub(crate) mod operators;
mod outputs;
mod pair;
mod public_key;
pub(crate) mod server;
mod server_key;

pub use evaluator::Evaluator;
pub use fhe::Fhe;
pub use keys::{Ciphertext, ClientKey};
pub use operators::Operand;
pub use outputs::Outputs;
pub use public_key::PublicKey;
pub use server_key::ServerKey;

/// The parameters of a scheme: [`bfv::Params`](crate::bfv::Params) or [`ckks::Params`](crate::ckks::Params).
pub trait Scheme: sealed::Scheme {}

/// A clear number that a slot of the scheme can hold: `f64` or `Complex64` for CKKS, and for BFV the integers of 32 and
/// 64 bits.
pub trait Number<S: Scheme>: sealed::Number<S> {}

pub(crate) mod sealed {
    use super::chain::{Chain, Layout};
    use super::server::Server;
    use crate::Result;
    use crate::format::Family;
    use crate::ring::Poly;

    /// What a plaintext is encoded for.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Purpose {
        Sum,
        Product,
    }

    /// Where the schemes differ. A ciphertext's level is the number of its `limbs`.
    pub trait Scheme: Clone + std::fmt::Debug + Send + Sync + 'static {
        /// A clear value, in one form for all types.
        type Slot: Copy + Default + PartialEq;
        /// Rows of N/2 slots.
        const ROWS: usize;

        const FAMILY: Family;

        fn chain(&self) -> &Chain;
        /// What defines the parameters, besides their ring and primes.
        fn settings(&self) -> Vec<u64>;
        fn with_settings(layout: &Layout<'_>, settings: &[u64]) -> Result<Self>;
        /// The limbs of the last level.
        fn last_level(&self) -> usize;
        /// The modulus of the slots, if they are exact.
        fn exact_modulus(&self) -> Option<u64>;
        /// A plaintext's coefficients, by limb. There are no more values than slots.
        fn to_coefficients(&self, values: &[Self::Slot], limbs: usize, purpose: Purpose) -> Result<Vec<u64>>;
        /// The same for one value in every slot, if that is a constant polynomial: its residue in each limb.
        fn constant(&self, value: Self::Slot, limbs: usize, purpose: Purpose) -> Result<Option<Vec<u64>>>;
        /// The value as an integer, if multiplying by it needs no rescaling.
        fn integer(&self, value: Self::Slot) -> Option<i64>;
        /// The slots, from the coefficients of a decryption. `spent` says that its noise is known to be used up.
        fn to_slots(&self, phase: &[u64], spent: bool) -> Result<Vec<Self::Slot>>;
        /// The relinearised product of two ciphertexts of one level.
        fn multiply(server: &Server<Self>, a: &Poly, b: &Poly) -> Result<Poly>;
        /// Finishes a product with a plaintext.
        fn rescale(server: &Server<Self>, product: Poly) -> Result<Poly>;
        /// The same values at a lower level.
        fn lower(server: &Server<Self>, a: &Poly, limbs: usize) -> Result<Poly>;
    }

    pub trait Number<S: Scheme>: Copy {
        fn into_slot(self) -> S::Slot;
        fn from_slot(params: &S, slot: S::Slot) -> Result<Self>;
    }
}
