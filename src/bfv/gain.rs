//! A public bound on the whole number that a BFV ciphertext's noise has been multiplied by.
//!
//! Decryption sees that noise is used up because it then looks uniform. But small noise times a number near a multiple of
//! Q/t wraps round to something small again, as nine products by 4096 can do. So such a factor is refused by its size.
//! This is the only guard for results in format version 1, which have no bound on their noise.

use num_bigint::BigUint;

use super::Params;

/// A gain stops growing at this many bytes, which is past every modulus.
const MAX_BYTES: usize = 512;

/// It is counted in units of the whole Q, whatever the level.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gain(BigUint);

impl Gain {
    /// The gain of noise that is new at a level.
    pub fn fresh(params: &Params, limbs: usize) -> Self {
        Self(params.chain.moduli[limbs..params.chain.limbs].iter().map(|m| m.q).product())
    }

    fn capped(gain: BigUint) -> Self {
        Self(if gain.bits() > 8 * MAX_BYTES as u64 {
            BigUint::from_bytes_le(&[u8::MAX; MAX_BYTES])
        } else {
            gain
        })
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::capped(&self.0 + &other.0)
    }

    pub fn times(&self, factor: u64) -> Self {
        Self::capped(&self.0 * factor)
    }

    /// Whether even noise of 1 would have passed half a step.
    pub fn is_spent(&self, params: &Params) -> bool {
        &self.0 * (2 * params.plain_modulus()) >= Self::fresh(params, 0).0
    }

    /// Least significant first.
    pub fn words(&self) -> Vec<u64> {
        self.0.to_u64_digits()
    }

    pub fn from_words(words: &[u64]) -> Self {
        Self(words.iter().rfold(BigUint::ZERO, |high, &word| (high << 64) + word))
    }
}
