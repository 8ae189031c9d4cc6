//! What parameters say about their bootstraps, and the primes that those take.
//!
//! From the bottom, Q has the prime that ModRaise starts from, those of SlotsToCoeffs, a spare one, the user's levels, and
//! those of EvalMod and CoeffsToSlots. SlotsToCoeffs comes first, so its primes are also a value's room for large results.

use super::dft;
use crate::ckks::params::GUARD_BITS;
use crate::ckks::precision::{bits_in, power_of_two};
use crate::format::malformed;
use crate::rlwe::chain::PRIME_BITS;
use crate::rlwe::gadget::{SPECIAL_MARGIN, switching_cost};
use crate::{Error, Result};

/// The first prime over the size that a value at the bound has there. The sine then errs by 2^-21.9 of the bound.
pub(super) const RATIO: f64 = 2560.0;
/// The first prime holds that ratio, and 31 bits for a value and the noise of ModRaise.
const FIRST_BITS: u32 = 43;
/// The largest primes that are quick to transform. The spare one has this size.
const QUICK_BITS: u32 = 50;
/// What SlotsToCoeffs takes, besides the bits of a value at the bound, and half of those of the ring's size.
const TO_COEFFS_BITS: u32 = 50;
/// What the witness of 2^32 bootstraps takes with its guard bits, besides those of the square of a value at the bound.
const WITNESS_BITS: u32 = 44;
/// The primes of EvalMod, from its last level to its first. The scale is largest where noise is magnified most.
pub(super) const EVAL_MOD_BITS: [u32; 8] = [49, 50, 57, 57, 57, 59, 60, 56];
const TO_SLOTS_BITS: [u32; dft::FACTORS] = [46; _];
/// The primes above the user's levels.
pub(in crate::ckks) const UPPER_LIMBS: usize = EVAL_MOD_BITS.len() + TO_SLOTS_BITS.len();
/// At the scale, the bound counts as having at least this many bits. Ordinary noise would hide a finer bootstrap.
const LEAST_BITS: u32 = 39;
/// The bits that a second pass may add. The first one's error must stay within the bound when it is multiplied by as many.
const SECOND_PASS_BITS: std::ops::RangeInclusive<u32> = 10..=18;
const MAX_BOUND: f64 = 1e9;

#[derive(Clone, Copy, Debug)]
pub(in crate::ckks) struct Settings {
    pub bound: f64,
    pub magnitude_bits: u32,
    pub few_keys: bool,
    pub double_precision: bool,
}

impl Settings {
    /// As a file has them.
    pub fn words(&self) -> [u64; 3] {
        let flags = u64::from(self.few_keys) | u64::from(self.double_precision) << 1;
        [self.bound.to_bits(), self.magnitude_bits.into(), flags]
    }

    /// The settings in a file, if it has any.
    pub fn read(words: &[u64]) -> Result<Option<Self>> {
        match *words {
            [] => Ok(None),
            [bound, magnitude_bits @ ..=200, flags @ ..4] => Ok(Some(Self {
                bound: f64::from_bits(bound),
                magnitude_bits: magnitude_bits as u32,
                few_keys: flags & 1 != 0,
                double_precision: flags & 2 != 0,
            })),
            _ => malformed("the settings of bootstrapping are out of range"),
        }
    }

    pub fn check(&self, scale_bits: u32, depth: usize) -> Result<()> {
        let cause = if !(self.bound > 0.0 && self.bound <= MAX_BOUND) {
            format!("the bound of bootstrapping is {}; use one above 0, and up to {MAX_BOUND:e}", self.bound)
        } else if depth == 0 {
            "a bootstrap would leave no level; use a `depth` of at least 1".into()
        } else if self.double_precision && !SECOND_PASS_BITS.contains(&self.second_pass_bits(scale_bits)) {
            format!(
                "at {scale_bits} bits, the scale is too coarse for double precision within {}; use `scale_bits(57)`, and a \
                 bound of at least 1/256",
                self.bound
            )
        } else {
            return Ok(());
        };
        Err(Error::Invalid(cause))
    }

    /// The bound that a bootstrap works to, and that its error is a share of.
    pub fn working_bound(&self, scale_bits: u32) -> f64 {
        self.bound.max(power_of_two(LEAST_BITS) / power_of_two(scale_bits))
    }

    /// The whole bits in that bound at the scale.
    fn bound_bits(&self, scale_bits: u32) -> u32 {
        bits_in(self.working_bound(scale_bits) * power_of_two(scale_bits))
    }

    /// The bits of precision that a second pass adds, or zero if there is none.
    pub fn second_pass_bits(&self, scale_bits: u32) -> u32 {
        let bits = (self.bound_bits(scale_bits) - LEAST_BITS).min(*SECOND_PASS_BITS.end());
        if self.double_precision { bits } else { 0 }
    }

    /// The sizes of the primes that a value with no level left has.
    pub fn base_bits(&self, size: usize, scale_bits: u32) -> Vec<u32> {
        let to_coeffs = TO_COEFFS_BITS + self.bound_bits(scale_bits) + size.ilog2().div_ceil(2);
        let for_witness = 2 * self.bound_bits(scale_bits) + WITNESS_BITS - FIRST_BITS;
        let for_results =
            (scale_bits + self.magnitude_bits + GUARD_BITS + 2).saturating_sub(FIRST_BITS + QUICK_BITS);
        let middle = to_coeffs.max(for_witness).max(for_results);
        let count = middle.div_ceil(QUICK_BITS);
        [vec![FIRST_BITS], vec![middle.div_ceil(count); count as usize], vec![QUICK_BITS]].concat()
    }

    /// The sizes of all the primes of Q.
    pub fn q_bits(&self, size: usize, scale_bits: u32, depth: usize) -> Vec<u32> {
        [&self.base_bits(size, scale_bits), &vec![scale_bits; depth], &EVAL_MOD_BITS[..], &TO_SLOTS_BITS]
            .concat()
    }
}

/// The sizes that a prime of P may have. The first is also the special prime of the keys to and from the sparse secret.
pub(in crate::ckks) const SPECIAL_BITS: std::ops::RangeInclusive<u32> =
    FIRST_BITS + SPECIAL_MARGIN..=PRIME_BITS;

/// The most primes of Q that a digit can have under a P of this many bits.
pub(in crate::ckks) fn widest_digit(q_bits: &[u32], p_bits: u32) -> Option<usize> {
    let fits = |&limbs: &usize| {
        q_bits.chunks(limbs).all(|digit| digit.iter().sum::<u32>() + SPECIAL_MARGIN <= p_bits)
    };
    (1..=q_bits.len()).rfind(fits)
}

/// The cost of a key switch at each level of a bootstrap, and the sizes of the primes of P, for the cheapest P within `room`
/// bits. A prime that is not quick counts half as much again.
pub(in crate::ckks) fn special_bits(q_bits: &[u32], room: u32) -> Option<(usize, Vec<u32>)> {
    let with = |count: usize, bits: u32| {
        let digit_limbs = widest_digit(q_bits, count as u32 * bits)?;
        let weighted = if bits > QUICK_BITS { count + count / 2 } else { count };
        let levels = q_bits.len() - UPPER_LIMBS + 1..=q_bits.len();
        Some((levels.map(|limbs| switching_cost(limbs, digit_limbs, weighted)).sum(), vec![bits; count]))
    };
    let counts =
        |bits: u32| (1..=q_bits.len().min((room / bits) as usize)).filter_map(move |count| with(count, bits));
    SPECIAL_BITS.flat_map(counts).min()
}
