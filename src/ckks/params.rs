//! CKKS's parameters, and their choice.

use std::sync::Arc;

use lockstep_reference::rns::{MAX_SIZE, ring_primes};

use crate::rlwe::chain::{Chain, Layout, PRIME_BITS, secure_bits, sizes, special_bits};
use crate::rlwe::matrix::{rotations_for_matrix, rotations_for_sums};
use crate::{Error, Result};

/// A ring, its primes, and a scale. They give 128-bit security, unless they come from an `insecure`
/// method, or from a key that was made by one.
#[derive(Clone)]
pub struct Params {
    pub(super) chain: Arc<Chain>,
    /// The scale of every value with `i + 1` limbs. Each is the next one's square over its last prime, so a rescaled product
    /// has its level's scale too. They are chosen from the bottom up, where a prime's deviation shrinks and does not grow.
    pub(super) scales: Arc<[f64]>,
    pub(super) scale_bits: u32,
    /// The primes that no rescaling takes. If there are several, they hold [`GUARD_BITS`] too.
    pub(super) base: usize,
}

/// The top bits of a modulus that values must leave empty. A coefficient that has wrapped round is seen, unless it lands
/// under them again.
pub(super) const GUARD_BITS: u32 = 20;
/// The builder's first prime is this share of a power of two: 1 less the golden ratio to the power −7. Round numbers that wrap
/// round a modulus near a power of two would land under the guard bits.
const FIRST_PRIME_SHARE: f64 = 0.965_558_146_251_367;
/// How far the size of a level's prime may be from the scale's. Further off, changing levels would cost precision.
const STRAY_BITS: u32 = 3;

impl std::fmt::Debug for Params {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Params");
        fields
            .field("ring", &self.chain)
            .field("scale_bits", &self.scale_bits)
            .field("depth", &self.depth())
            .finish()
    }
}

impl Params {
    /// Chooses parameters from what they must do.
    pub fn builder() -> Builder {
        Builder { depth: 1, scale_bits: 40, magnitude_bits: 20, slots: 0 }
    }

    /// Takes the ring's size, and the bits in each prime of the ciphertext modulus Q and of the key-switching modulus P. The
    /// primes of Q after the first must be about as large as the scale; each gives one level of depth. Keys are switched on as
    /// many primes of Q at a time as P has.
    ///
    /// A value with no level left must stay under a quarter of the first prime over the scale. Past that it can decrypt
    /// wrongly with no error, above all if it is a sum of slots. The [`builder`](Self::builder) guards against that.
    pub fn from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], scale_bits: u32) -> Result<Self> {
        Self::new(&Layout::new(size, q_bits, p_bits, true), scale_bits, 1)
    }

    /// [`from_bits`](Self::from_bits), however little security the sizes give.
    pub fn insecure_from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], scale_bits: u32) -> Result<Self> {
        Self::new(&Layout::new(size, q_bits, p_bits, false), scale_bits, 1)
    }

    pub(super) fn new(layout: &Layout<'_>, scale_bits: u32, base: usize) -> Result<Self> {
        let chain = Chain::new(layout, 0, None)?;
        let (first, later) = layout.q_bits.split_at_checked(base).unwrap_or_default();
        if !(20..=first.iter().sum::<u32>().min(PRIME_BITS).saturating_sub(3)).contains(&scale_bits) {
            return Err(Error::Invalid(format!(
                "the scale has {scale_bits} bits; use at least 20, and 3 fewer than the first prime has"
            )));
        }
        if let Some(bits) = later.iter().find(|bits| bits.abs_diff(scale_bits) > STRAY_BITS) {
            return Err(Error::Invalid(format!(
                "a prime of {bits} bits cannot rescale a scale of {scale_bits}; after the first, use primes of {scale_bits} bits"
            )));
        }
        let mut scales = vec![(1u64 << scale_bits) as f64; base];
        for q in &chain.primes(chain.limbs)[base..] {
            scales.push((scales[scales.len() - 1] * *q as f64).sqrt());
        }
        Ok(Self { chain, scales: scales.into(), scale_bits, base })
    }

    /// How many values a ciphertext holds.
    pub fn slots(&self) -> usize {
        self.chain.size / 2
    }

    /// The bits in the scale.
    pub fn scale_bits(&self) -> u32 {
        self.scale_bits
    }

    /// The longest chain of products.
    pub fn depth(&self) -> usize {
        self.chain.limbs - self.base
    }

    /// Whether these give 128-bit security. Ask before making keys from the parameters of someone else's key.
    pub fn is_secure(&self) -> bool {
        self.chain.is_secure()
    }

    /// The primes of Q.
    pub fn primes(&self) -> Vec<u64> {
        self.chain.primes(self.chain.limbs)
    }

    /// The steps that [`sum_slots`](super::Fhe::sum_slots) and [`dot`](super::Fhe::dot) rotate by.
    pub fn rotations_for_sums(&self) -> Vec<isize> {
        rotations_for_sums(&self.chain)
    }

    /// The steps that [`matrix_product`](super::Fhe::matrix_product) rotates by, for a matrix of this shape.
    pub fn rotations_for_matrix(&self, rows: usize, columns: usize) -> Vec<isize> {
        rotations_for_matrix(&self.chain, rows, columns)
    }
}

/// Chooses the smallest secure [`Params`] that do what is asked.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) depth: usize,
    pub(super) scale_bits: u32,
    pub(super) magnitude_bits: u32,
    pub(super) slots: usize,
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

    /// Results may be as large as 2 to this power, up to 200. The default is 20. One that is larger still is refused when it
    /// is decrypted, but for a chance of about one in a million. Whatever is multiplied by a very small constant should be
    /// within this too.
    pub fn magnitude_bits(self, magnitude_bits: u32) -> Self {
        Self { magnitude_bits, ..self }
    }

    /// The fewest slots.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// The parameters, or why no ring holds them.
    pub fn build(self) -> Result<Params> {
        let Self { depth, scale_bits, magnitude_bits, slots } = self;
        if !(20..=PRIME_BITS - 3).contains(&scale_bits) || magnitude_bits > 200 {
            return Err(Error::Invalid(format!(
                "the scale has {scale_bits} bits and the magnitude {magnitude_bits}; use 20 to {}, and up to 200",
                PRIME_BITS - 3
            )));
        }
        let Some((size, q_bits, p_bits)) = self.choose() else {
            let works = |depth: &usize| Self { depth: *depth, slots: 0, ..self }.choose().is_some();
            return Err(Error::Invalid(format!(
                "no ring holds a depth of {depth} and {slots} slots at {scale_bits} bits; the most are a depth of {} and {} slots",
                (0..60).rev().find(works).unwrap_or(0),
                MAX_SIZE / 2
            )));
        };
        if !self.has_primes(size) {
            let works = |&scale_bits: &u32| {
                let other = Self { scale_bits, ..self };
                other.choose().is_some_and(|(size, ..)| other.has_primes(size))
            };
            return Err(Error::Invalid(format!(
                "a ring of size {size} has too few primes near 2^{scale_bits} for a depth of {depth}; use {}",
                (scale_bits..PRIME_BITS - 2)
                    .find(works)
                    .map_or("less depth".into(), |bits| format!("`scale_bits({bits})`"))
            )));
        }
        let top = (1u64 << q_bits[0]) as f64;
        let first = ring_primes(size, 0..(top * FIRST_PRIME_SHARE) as u64).next_back();
        let layout = Layout { primes: first.as_slice(), ..Layout::new(size, &q_bits, &p_bits, true) };
        Params::new(&layout, scale_bits, q_bits.len() - depth)
    }

    /// The smallest ring that is secure, with the sizes of the primes of Q and P.
    fn choose(&self) -> Option<(usize, Vec<u32>, Vec<u32>)> {
        let base_bits = self.scale_bits + self.magnitude_bits + GUARD_BITS + 2;
        let base = base_bits.div_ceil(PRIME_BITS).max(2) as usize;
        let mut q_bits = vec![base_bits.div_ceil(base as u32).max(30); base];
        q_bits.resize(base.checked_add(self.depth).filter(|&limbs| limbs <= 60)?, self.scale_bits);
        sizes().filter(|size| size / 2 >= self.slots).find_map(|size| {
            let p_bits = special_bits(&q_bits, secure_bits(size).saturating_sub(q_bits.iter().sum()));
            (!p_bits.is_empty()).then(|| (size, q_bits.clone(), p_bits))
        })
    }

    /// Whether a ring has a prime of the scale's size for each level. The first primes of Q may take two more.
    fn has_primes(&self, size: usize) -> bool {
        let needed = self.depth + if self.scale_bits < 30 { 0 } else { 2 };
        ring_primes(size, 1 << (self.scale_bits - 1)..1 << self.scale_bits).take(needed).count() == needed
    }
}
