//! A public bound on the whole number that a BFV ciphertext's noise has been multiplied by.
//!
//! Decryption sees that noise is used up because it then looks uniform. But small noise times a number near a multiple of
//! Q/t wraps round to something small again, as nine products by 4096 can do. So such a factor is refused by its size.

use num_bigint::BigUint;

use super::sealed::Scheme;

/// A gain stops growing at this many bytes, which is past every modulus.
pub(super) const MAX_BYTES: usize = 512;

/// It is counted in units of the whole Q, whatever the level. In CKKS it is always zero.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gain(BigUint);

impl Gain {
    /// The gain of noise that is new at a level.
    pub fn fresh<S: Scheme>(params: &S, limbs: usize) -> Self {
        let chain = params.chain();
        let dropped = || chain.moduli[limbs..chain.limbs].iter().map(|m| m.q).product();
        Self(params.exact_modulus().map_or(BigUint::ZERO, |_| dropped()))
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

    /// The gain of a product with anything but a scalar.
    pub fn after_product<S: Scheme>(&self, params: &S) -> Self {
        self.times(params.exact_modulus().unwrap_or(0))
    }

    /// Whether even noise of 1 would have passed half a step.
    pub fn is_spent<S: Scheme>(&self, params: &S) -> bool {
        params.exact_modulus().is_some_and(|t| &self.0 * (2 * t) >= Self::fresh(params, 0).0)
    }

    /// Least significant first.
    pub fn words(&self) -> Vec<u64> {
        self.0.to_u64_digits()
    }

    pub fn from_words(words: &[u64]) -> Self {
        Self(words.iter().rfold(BigUint::ZERO, |high, &word| (high << 64) + word))
    }
}
