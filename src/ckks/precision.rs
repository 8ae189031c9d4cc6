//! When a clear factor is too small for the scale, and how much larger a scale it gets. `docs/noise.md` states the rules.

use num_complex::Complex64;

use super::Params;
use crate::format::malformed;
use crate::rlwe::polynomial::Terms;
use crate::{Error, Result};

/// The most bits in a boost.
const MAX_BOOST: u32 = 256;
/// A boost gives a factor this many bits more than the fewest that it may have without one.
const SPARE_BITS: u32 = 4;
/// A fine form is kept for this many bits past the largest boost that is given. Ordinary noise would then fill its room.
const KEPT_BITS: u32 = 10;
/// The builder's default for the largest result, which is also taken for parameters that state none.
const USUAL_MAGNITUDE: f64 = (1 << 20) as f64;

pub(super) fn power_of_two(exponent: u32) -> f64 {
    f64::from_bits(u64::from(1023 + exponent) << 52)
}

/// The whole bits in a number, from 0 for anything under 2, and up to [`MAX_BOOST`].
pub(super) fn bits_in(x: f64) -> u32 {
    if x >= 1.0 { ((x.to_bits() >> 52) as u32 - 1023).min(MAX_BOOST) } else { 0 }
}

/// The larger magnitude of a number's two parts.
pub(super) fn size_of(value: Complex64) -> f64 {
    value.re.abs().max(value.im.abs())
}

/// The smallest size that is not zero, and the largest.
pub(super) fn sizes(values: impl Iterator<Item = Complex64>) -> [f64; 2] {
    values
        .map(size_of)
        .filter(|&size| size > 0.0)
        .fold([f64::INFINITY, 0.0], |[least, most], size| [least.min(size), most.max(size)])
}

/// How much larger a value's fine scale is than its level's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Boost {
    /// Zero if it has no fine form.
    pub bits: u32,
    /// Whether the coarse form alone could be past the tolerance.
    pub is_needed: bool,
}

impl Boost {
    /// The boost of a sum.
    pub fn plus(self, other: Self) -> Self {
        Self { bits: self.bits.max(other.bits), is_needed: self.is_needed || other.is_needed }
    }

    /// The boost of a product.
    pub fn times(self, other: Self) -> Self {
        Self { bits: self.bits + other.bits, ..self.plus(other) }
    }

    /// As a ciphertext's notes have it.
    pub fn words(self) -> Vec<u64> {
        if self.bits == 0 { Vec::new() } else { vec![self.bits.into(), self.is_needed.into()] }
    }

    pub fn read(words: &[u64]) -> Result<Self> {
        match *words {
            [] => Ok(Self::default()),
            [bits, is_needed @ (0 | 1)] if (1..=MAX_BOOST.into()).contains(&bits) => {
                Ok(Self { bits: bits as u32, is_needed: is_needed == 1 })
            }
            _ => malformed("the fine scale is out of range"),
        }
    }
}

impl Params {
    /// The error that a factor's rounding may cause, in a product with the largest value that the parameters allow.
    fn tolerance(&self) -> f64 {
        power_of_two(30) / power_of_two(self.scale_bits.min(40))
    }

    /// The largest value that the parameters allow.
    fn largest(&self) -> f64 {
        let room = self.room(self.base);
        match self.bootstrap {
            Some(settings) => power_of_two(settings.magnitude_bits),
            None if self.base > 1 => room / 4.0,
            None => room.min(USUAL_MAGNITUDE),
        }
    }

    /// A factor is small if it has fewer significant bits than this: 16 at the usual scale.
    pub(super) fn fewest_bits(&self) -> u32 {
        2 * self.scale_bits / 5
    }

    /// The largest boost at which a fine form can still show an error the size of the tolerance.
    fn most_boost(&self, limbs: usize) -> u32 {
        bits_in(self.room(limbs) / self.tolerance())
    }

    /// What is left of a boost in a value with `limbs` limbs: all or nothing.
    pub(super) fn boost_that_fits(&self, boost: Boost, limbs: usize) -> Result<Boost> {
        match boost {
            Boost { bits: 0, .. } => Ok(Boost::default()),
            Boost { bits, .. } if bits <= (self.most_boost(limbs) + KEPT_BITS).min(MAX_BOOST) => Ok(boost),
            Boost { is_needed: false, .. } => Ok(Boost::default()),
            Boost { .. } => Err(self.too_coarse()),
        }
    }

    fn too_coarse(&self) -> Error {
        Error::Invalid(format!(
            "a very small constant's rounding, times values up to {:.1e}, could pass {:.1e}, and the modulus has no room for a \
             larger scale; build the parameters with more `depth`, or fewer `magnitude_bits`",
            self.largest(),
            self.tolerance()
        ))
    }

    /// The boost for a factor that wants `wanted` bits, whose rounding is otherwise `rounding`. The other factor has `limbs`
    /// limbs, and has had a boost of `own`.
    fn boost(&self, wanted: u32, rounding: f64, own: Boost, limbs: usize) -> Result<Boost> {
        let bits = wanted.min(self.most_boost(limbs - 1).saturating_sub(own.bits));
        let is_needed = wanted > 0 && rounding * self.largest() > self.tolerance();
        if bits < wanted && rounding * self.largest() > self.tolerance() * power_of_two(bits) {
            return Err(self.too_coarse());
        }
        Ok(Boost { bits, is_needed })
    }

    /// The bits that bring a size to `small`, and a little past it, if it is under that.
    fn bits_to_reach(size: f64, small: f64) -> u32 {
        if size > 0.0 && size < small { bits_in(small / size) + SPARE_BITS } else { 0 }
    }

    /// The boost for a scalar, which may be the coefficient of a series.
    pub(super) fn boost_for_constant(
        &self,
        value: Complex64,
        terms: Option<Terms>,
        own: Boost,
        limbs: usize,
    ) -> Result<Boost> {
        let (size, unit) = (size_of(value), 1.0 / power_of_two(self.scale_bits));
        let small = unit / 2.0 * power_of_two(self.fewest_bits());
        let wanted = match terms {
            None => Self::bits_to_reach(size, small),
            // Chebyshev's polynomials are at most 1, so they magnify no error.
            Some(Terms::Chebyshev) => 0,
            // Higher powers multiply the noise of this product's rescaling, so the product must stand 12 bits above that.
            // The boost must also last until the polynomial's end.
            Some(Terms::Powers) => {
                let above_noise =
                    (self.chain.size as f64 / 4.0 * unit * power_of_two(12)).min(1.0 / power_of_two(12));
                Self::bits_to_reach(size, above_noise.max(small)).min(self.most_boost(self.base))
            }
        };
        self.boost(wanted, size.min(unit / 2.0), own, limbs)
    }

    /// The boost for slots with these [`sizes`] and this period. It is for them all if they are all small, and otherwise for
    /// the smallest, as far as the tolerance needs.
    pub(super) fn boost_for_slots(
        &self,
        [least, most]: [f64; 2],
        period: usize,
        own: Boost,
        limbs: usize,
    ) -> Result<Boost> {
        let rounding = 2.0 * (period as f64).sqrt() / power_of_two(self.scale_bits);
        let small = rounding * power_of_two(self.fewest_bits());
        let excess = rounding * self.largest() / self.tolerance();
        let for_least =
            if excess > 1.0 { Self::bits_to_reach(least, small).min(bits_in(excess) + 1) } else { 0 };
        self.boost(Self::bits_to_reach(most, small).max(for_least), rounding.min(most), own, limbs)
    }
}
