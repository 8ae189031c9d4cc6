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
pub(crate) mod cipher;
pub(crate) mod embedding;
pub(crate) mod encapsulation;
mod evaluator;
mod fhe;
pub(crate) mod files;
pub(crate) mod gadget;
pub(crate) mod galois;
pub(crate) mod key_layout;
pub(crate) mod keys;
pub(crate) mod matrix;
pub(crate) mod operators;
pub(crate) mod outputs;
mod pair;
pub(crate) mod parallel;
pub(crate) mod plaintext;
pub(crate) mod plan;
pub(crate) mod polynomial;
mod public_key;
pub(crate) mod routes;
pub(crate) mod sealed;
pub(crate) mod server;
pub(crate) mod server_key;
mod switching;
pub(crate) mod transform;

pub use evaluator::Evaluator;
pub use fhe::Fhe;
pub use key_layout::KeySize;
pub use keys::{Ciphertext, ClientKey};
pub use matrix::{Prepared, PreparedMatrix};
pub use operators::Operand;
pub use outputs::Outputs;
pub use public_key::PublicKey;
pub use server_key::{Rotation, ServerKey};

pub use crate::progress::Progress;

/// The parameters of a scheme: [`bfv::Params`](crate::bfv::Params) or [`ckks::Params`](crate::ckks::Params).
pub trait Scheme: sealed::Scheme {}

/// A clear number that a slot of the scheme can hold: `f64` or `Complex64` for CKKS, and for BFV the integers of 32 and
/// 64 bits.
pub trait Number<S: Scheme>: sealed::Number<S> {}
