//! Where BFV and CKKS differ.

use std::ops::{Add, Sub};

use super::Ciphertext;
use super::chain::{Chain, Layout};
use super::cipher::Cipher;
use super::encapsulation::{self, BootstrapLayout};
use super::keys::Notes;
use super::plaintext::{Clear, Encoded, Encoding};
use super::polynomial::Terms;
use super::server::Server;
use super::transform::Transform;
use crate::fallible::Words;
use crate::format::{Facts, Family};
use crate::{Error, Result};

/// The clear side of a sum or a product.
pub enum ClearOperand<'a, S: Scheme> {
    /// One value in every slot.
    Scalar(S::Slot),
    /// The same, as the coefficient of a series. Later products will multiply its error.
    Coefficient(S::Slot, Terms),
    Slots(&'a Clear<S>),
}

/// A scheme's parameters and encoding. A ciphertext's level is the number of its `limbs`.
pub trait Encoder: Clone + std::fmt::Debug + Send + Sync + 'static {
    /// A clear value, in one form for all types.
    type Slot: Copy + Default + PartialEq + Add<Output = Self::Slot> + Sub<Output = Self::Slot> + Send + Sync;
    /// Rows of N/2 slots.
    const ROWS: usize;
    const FAMILY: Family;

    fn chain(&self) -> &Chain;
    /// What defines the parameters, besides their ring and primes.
    fn settings(&self) -> Vec<u64>;
    fn with_settings(layout: &Layout<'_>, settings: &[u64]) -> Result<Self>;
    /// The fewest limbs that a ciphertext can have.
    fn fewest_limbs(&self) -> usize;
    /// The limbs of a fresh ciphertext. Q has any others for bootstraps alone.
    fn most_limbs(&self) -> usize {
        self.chain().limbs
    }
    /// The keys that a bootstrap needs, if these parameters can bootstrap.
    fn bootstrap_layout(&self) -> Option<BootstrapLayout> {
        None
    }
    /// Whether every key of these parameters gives 128-bit security.
    fn has_security(&self) -> bool {
        self.chain().is_secure()
            && (self.bootstrap_layout().is_none() || encapsulation::is_secure(self.chain()))
    }
    /// Adds what would help to an error that says that memory has run out.
    fn with_memory_advice(&self, error: Error) -> Error {
        error
    }
    /// The limbs that `compress` keeps.
    fn last_level(&self) -> usize;
    /// The modulus of the slots, if they are exact.
    fn exact_modulus(&self) -> Option<u64>;
    /// Refuses a chain of products that a value with `limbs` limbs has no levels for.
    fn check_depth(&self, limbs: usize, depth: usize) -> Result<()>;

    /// A whole number as a slot.
    fn whole(number: i32) -> Self::Slot;
    /// A slot's complex conjugate.
    fn conjugate(value: Self::Slot) -> Self::Slot {
        value
    }
    /// Refuses a value that no parameters could encode.
    fn check_slot(value: Self::Slot) -> Result<()>;
    /// Whether a product with this value leaves a slot that is known to be zero as near to zero as it was, or nearly so.
    fn keeps_zeros(value: Self::Slot) -> bool;
    /// The value as an integer, if multiplying by it needs no rescaling.
    fn integer(&self, value: Self::Slot) -> Option<i64>;
    /// The coefficients of a message to encrypt, by limb. There are no more values than slots.
    fn message(&self, values: &[Self::Slot]) -> Result<Vec<u64>>;
    /// A plaintext whose rows repeat with a period. The values are those of one period, as in [`Clear`].
    fn encode(&self, values: &[Self::Slot], period: usize, encoding: Encoding) -> Result<Encoded>;
    /// The slots of a ciphertext, from the coefficients of each of its pairs' decryptions.
    fn decode(&self, phases: &[Words], ciphertext: &Ciphertext<Self>) -> Result<Vec<Self::Slot>>;
    /// The [further notes](Notes::more) of a fresh ciphertext, whose numbers may be of a real type.
    fn fresh_notes(&self, _is_real: bool) -> Vec<u64> {
        Vec::new()
    }
    /// Checks the notes in a ciphertext's file, adds what they say to `facts`, and gives its number of pairs.
    fn check_notes(&self, notes: &Notes, limbs: usize, seeded: bool, facts: &mut Facts) -> Result<usize>;
}

/// A scheme's arithmetic on a device. It only records work, and its results depend on nothing but their operands.
pub trait Scheme: Encoder {
    /// Encrypted slots, with all that is known of them.
    type Value: Clone + Send + Sync + 'static;

    /// The value of a ciphertext whose pairs are on the device.
    fn value_of(&self, pairs: Vec<Cipher>, ciphertext: &Ciphertext<Self>) -> Result<Self::Value>;
    /// The pairs and the notes of a value's ciphertext.
    fn settle(server: &Server<Self>, a: &Self::Value) -> Result<(Vec<Cipher>, Notes)>;
    /// The limbs that those pairs have.
    fn limbs(a: &Self::Value) -> usize;
    /// Tells a result which operation made it. One that is made of others also gives its operand.
    fn made_by(
        _: &Self,
        result: Self::Value,
        _operation: &'static str,
        _operand: Option<&Self::Value>,
    ) -> Self::Value {
        result
    }

    /// The same slots with room for a chain of this many products, which may take a bootstrap.
    fn with_depth(server: &Server<Self>, a: &Self::Value, depth: usize) -> Result<Self::Value> {
        server.params.check_depth(Self::limbs(a), depth).map(|()| a.clone())
    }

    fn add(server: &Server<Self>, a: &Self::Value, b: &Self::Value, subtract: bool) -> Result<Self::Value>;
    fn add_clear(
        server: &Server<Self>,
        a: &Self::Value,
        b: ClearOperand<'_, Self>,
        subtract: bool,
    ) -> Result<Self::Value>;
    fn multiply(server: &Server<Self>, a: &Self::Value, b: &Self::Value) -> Result<Self::Value>;
    fn multiply_clear(
        server: &Server<Self>,
        a: &Self::Value,
        b: ClearOperand<'_, Self>,
    ) -> Result<Self::Value>;
    /// Applies automorphisms that have keys, in turn.
    fn automorphisms(server: &Server<Self>, a: &Self::Value, route: &[u32]) -> Result<Self::Value>;
    /// Each output of a linear transform.
    fn transform(
        server: &Server<Self>,
        a: &Self::Value,
        transform: &Transform<Self>,
    ) -> Result<Vec<Self::Value>>;
    /// The same slots with no more limbs than these.
    fn lower(server: &Server<Self>, a: &Self::Value, limbs: usize) -> Result<Self::Value>;
}

pub trait Number<S: Encoder>: Copy + Send + Sync + 'static {
    /// Whether the type has no imaginary part.
    const IS_REAL: bool = true;

    fn into_slot(self) -> S::Slot;
    fn from_slot(params: &S, slot: S::Slot) -> Result<Self>;
}
