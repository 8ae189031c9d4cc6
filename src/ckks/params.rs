//! CKKS's parameters, and their choice.

use std::sync::Arc;

use super::encoder::Encoder;
use crate::rlwe::chain::{Chain, Layout, PRIME_BITS, secure_bits, sizes, special_bits};
use crate::{Error, Result};

/// A ring, its primes, and a scale. Unless they come from an `insecure` method, they give 128-bit security.
#[derive(Clone, Debug)]
pub struct Params {
    pub(super) chain: Arc<Chain>,
    pub(super) encoder: Arc<Encoder>,
    /// The scale of every value with `i + 1` limbs. Each is the next one's square over its last prime, so a rescaled product
    /// has its level's scale too. They are chosen from the bottom up, where a prime's deviation shrinks and does not grow.
    pub(super) scales: Arc<[f64]>,
}

impl Params {
    /// Chooses parameters from what they must do.
    pub fn builder() -> Builder {
        Builder { depth: 1, scale_bits: 40, slots: 0 }
    }

    /// Takes the ring's size, and the bits in each prime of the ciphertext modulus Q and of the key-switching modulus P. The
    /// primes of Q after the first should be as large as the scale; each gives one level of depth. Keys are switched on as
    /// many primes of Q at a time as P has.
    pub fn from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], scale_bits: u32) -> Result<Self> {
        Self::new(&Layout { size, q_bits, p_bits, secure: true }, scale_bits)
    }

    /// [`from_bits`](Self::from_bits), however little security the sizes give.
    pub fn insecure_from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], scale_bits: u32) -> Result<Self> {
        Self::new(&Layout { size, q_bits, p_bits, secure: false }, scale_bits)
    }

    fn new(layout: &Layout<'_>, scale_bits: u32) -> Result<Self> {
        let chain = Chain::new(layout, 0, None)?;
        if !(20..=layout.q_bits[0] - 3).contains(&scale_bits) {
            return Err(Error::Invalid(format!(
                "the scale has {scale_bits} bits; use at least 20, and 3 fewer than the first prime has"
            )));
        }
        let mut scales = vec![(1u64 << scale_bits) as f64];
        for q in &chain.primes(chain.limbs)[1..] {
            scales.push((scales[scales.len() - 1] * *q as f64).sqrt());
        }
        Ok(Self { encoder: Arc::new(Encoder::default()), chain: Arc::new(chain), scales: scales.into() })
    }

    /// How many values a ciphertext holds.
    pub fn slots(&self) -> usize {
        self.chain.size / 2
    }

    /// The longest chain of products.
    pub fn depth(&self) -> usize {
        self.chain.limbs - 1
    }

    /// The primes of Q.
    pub fn primes(&self) -> Vec<u64> {
        self.chain.primes(self.chain.limbs)
    }
}

/// Chooses the smallest secure [`Params`] that do what is asked.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    depth: usize,
    scale_bits: u32,
    slots: usize,
}

impl Builder {
    /// The longest chain of products. The default is 1.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// The precision, from 20 to 57 bits, of which noise takes about the last 15 to 20. The default is 40.
    pub fn scale_bits(self, scale_bits: u32) -> Self {
        Self { scale_bits, ..self }
    }

    /// The fewest slots.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// The parameters, or why no ring holds them.
    pub fn build(self) -> Result<Params> {
        let Self { depth, scale_bits, slots } = self;
        if !(20..=PRIME_BITS - 3).contains(&scale_bits) {
            return Err(Error::Invalid(format!(
                "the scale has {scale_bits} bits; use 20 to {}",
                PRIME_BITS - 3
            )));
        }
        let deepest = (((secure_bits(1 << 17) - 2 * PRIME_BITS) / scale_bits) as usize).min(59);
        let q_bits = [vec![PRIME_BITS], vec![scale_bits; depth.min(deepest)]].concat();
        let special = |size: usize| {
            special_bits(q_bits.len(), PRIME_BITS, secure_bits(size).saturating_sub(q_bits.iter().sum()))
        };
        match sizes().find(|&size| depth <= deepest && size / 2 >= slots && !special(size).is_empty()) {
            Some(size) => Params::from_bits(size, &q_bits, &special(size), scale_bits),
            None => Err(Error::Invalid(format!(
                "no ring holds a depth of {depth} and {slots} slots at {scale_bits} bits; the most are a depth of {deepest} and 65536 slots"
            ))),
        }
    }
}
