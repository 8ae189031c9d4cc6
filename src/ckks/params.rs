//! CKKS's parameters.

use std::sync::Arc;

use super::Builder;
use super::bootstrap::settings::{SPECIAL_BITS, Settings, UPPER_LIMBS, widest_digit};
use crate::rlwe::chain::{Chain, Layout, PRIME_BITS};
use crate::rlwe::key_layout::KeyLayout;
use crate::rlwe::matrix::{rotations_for_matrix, rotations_for_sums};
use crate::rlwe::sealed::Encoder;
use crate::rlwe::{KeySize, Rotation};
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
    pub(super) bootstrap: Option<Settings>,
}

/// The top bits of a modulus that values must leave empty. A coefficient that has wrapped round is seen, unless it lands
/// under them again.
pub(super) const GUARD_BITS: u32 = 20;
/// How far the size of a level's prime may be from the scale's. Further off, changing levels would cost precision.
const STRAY_BITS: u32 = 3;

impl std::fmt::Debug for Params {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Params");
        fields.field("ring", &self.chain).field("scale_bits", &self.scale_bits).field("depth", &self.depth());
        if let Some(settings) = &self.bootstrap {
            fields.field("bootstrapping", settings);
        }
        fields.finish()
    }
}

impl Params {
    /// Chooses parameters from what they must do.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Takes the ring's size, and the bits in each prime of the ciphertext modulus Q and of the key-switching modulus P. The
    /// primes of Q after the first must be about as large as the scale; each gives one level of depth. Keys are switched on as
    /// many primes of Q at a time as P has.
    ///
    /// A value with no level left must stay under a quarter of the first prime over the scale. Past that it can decrypt
    /// wrongly with no error, above all if it is a sum of slots. The [`builder`](Self::builder) guards against that.
    pub fn from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], scale_bits: u32) -> Result<Self> {
        Self::new(&Layout::new(size, q_bits, p_bits, true), scale_bits, 1, None)
    }

    /// [`from_bits`](Self::from_bits), however little security the sizes give.
    pub fn insecure_from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], scale_bits: u32) -> Result<Self> {
        Self::new(&Layout::new(size, q_bits, p_bits, false), scale_bits, 1, None)
    }

    pub(super) fn new(
        layout: &Layout<'_>,
        scale_bits: u32,
        base: usize,
        bootstrap: Option<Settings>,
    ) -> Result<Self> {
        let widest = bootstrap.and_then(|_| widest_digit(layout.q_bits, layout.p_bits.iter().sum()));
        let chain =
            Chain::new(&Layout { digit_limbs: widest.unwrap_or(layout.digit_limbs), ..*layout }, 0, None)?;
        let top = chain.limbs.saturating_sub(bootstrap.map_or(0, |_| UPPER_LIMBS));
        let (first, later) = layout.q_bits[..top].split_at_checked(base).unwrap_or_default();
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
        if let Some(settings) = &bootstrap {
            settings.check(scale_bits, later.len())?;
            if layout.q_bits != settings.q_bits(layout.size, scale_bits, later.len())
                || first != settings.base_bits(layout.size, scale_bits)
                || widest.is_none()
                || !layout.p_bits.iter().all(|bits| SPECIAL_BITS.contains(bits))
            {
                return Err(Error::Invalid("the primes do not have the sizes that a bootstrap needs".into()));
            }
        }
        let mut scales = vec![(1u64 << scale_bits) as f64; base];
        for (limb, m) in chain.moduli[..chain.limbs].iter().enumerate().skip(base) {
            scales.push((scales[limb - 1] * m.q as f64).sqrt());
        }
        Ok(Self { chain, scales: scales.into(), scale_bits, base, bootstrap })
    }

    /// How many values a ciphertext holds.
    pub fn slots(&self) -> usize {
        self.chain.size / 2
    }

    /// The bits in the scale.
    pub fn scale_bits(&self) -> u32 {
        self.scale_bits
    }

    /// The longest chain of products, or with bootstrapping the longest between two bootstraps.
    pub fn depth(&self) -> usize {
        self.chain.limbs - self.base - self.bootstrap.map_or(0, |_| UPPER_LIMBS)
    }

    pub(super) fn depth_between_bootstraps(&self) -> Option<usize> {
        self.bootstrap.map(|_| self.depth())
    }

    /// The bound that values must be within when they are refreshed, if these parameters can bootstrap.
    pub fn bootstrapping(&self) -> Option<f64> {
        self.bootstrap.map(|settings| settings.bound)
    }

    /// The size of the key that [`server_key_for`](super::ClientKey::server_key_for) makes for these rotations, with any
    /// bootstrapping keys. With none, it is that of [`server_key`](super::ClientKey::server_key).
    pub fn server_key_size(&self, rotations: &[Rotation]) -> KeySize {
        KeyLayout::cut(self, rotations).size(&self.chain)
    }

    /// Whether these give 128-bit security. Ask before making keys from the parameters of someone else's key.
    pub fn is_secure(&self) -> bool {
        self.has_security()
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
