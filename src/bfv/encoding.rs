//! BFV's encoding and decryption.
//!
//! A slot's polynomial m is encrypted as round(Q·m/t) (Kim, Polyakov and Zucca, "Revisiting homomorphic encryption schemes
//! for finite fields").

use lockstep_reference::rns::Modulus;
use num_complex::Complex64;

use super::Params;
use super::bound::{Bound, NoiseBound};
use crate::fallible::Words;
use crate::format::{Facts, Family, malformed};
use crate::ring::{Scalar, scaled_plaintext};
use crate::rlwe::chain::{Chain, Layout, slot_words};
use crate::rlwe::embedding::{Embedding, Points};
use crate::rlwe::gadget::Gadget;
use crate::rlwe::keys::Notes;
use crate::rlwe::operators::scalars;
use crate::rlwe::plaintext::{Coefficients, Encoded, Encoding};
use crate::rlwe::{Ciphertext, sealed};
use crate::{Error, Result};

/// Bits after the point in a sum of fractions.
const POINT: u32 = 56;

impl Params {
    pub(super) fn plain(&self) -> &Modulus {
        &self.chain.moduli[self.chain.moduli.len() - 1]
    }

    pub(super) fn residue(&self, value: i128) -> u64 {
        let t = self.plain();
        t.add(t.mul(t.reduce_signed((value >> 1) as i64), 2), (value & 1) as u64)
    }

    /// The residue of Q·m modulo t that is nearest to zero, for a Q of `limbs` primes.
    pub(super) fn remainder(&self, m: u64, limbs: usize) -> i64 {
        let t = self.plain();
        t.centred(t.mul(m, t.product(self.chain.primes(limbs))))
    }

    pub(super) fn inverse_of_t(&self) -> Scalar {
        Scalar::Residues(
            self.chain.moduli[..self.chain.limbs].iter().map(|m| m.inverse(self.plain_modulus())).collect(),
        )
    }

    /// The word of each slot of one period, row by row, in an NTT with a word for each.
    fn slot_words(period: usize) -> impl Iterator<Item = usize> {
        slot_words(2 * period).chain(slot_words(2 * period).map(move |word| 2 * period - 1 - word))
    }

    /// The coefficients modulo t of some slots whose rows repeat with a period: one for each slot of a period.
    fn interpolate(&self, values: &[i128], period: usize) -> Result<Words> {
        let (mut words, run) = (Words::zeros(self.chain.size)?, self.chain.size / (2 * period));
        for (word, &value) in Self::slot_words(period).zip(values) {
            words[word * run..][..run].fill(self.residue(value));
        }
        self.chain.ntt(self.chain.moduli.len() - 1).run(true, &mut words);
        if run == 1 {
            return Ok(words);
        }
        let mut few = Words::zeros(2 * period)?;
        few.iter_mut().zip(words.iter().step_by(run)).for_each(|(to, &word)| *to = word);
        Ok(few)
    }

    /// For each coefficient x of a phase, with r the value of 2^`shift` · t · x modulo Q that is nearest to zero: r modulo t,
    /// and r/Q in fixed point.
    fn remainders<'a>(&'a self, phase: &'a [u64], shift: u32) -> impl Iterator<Item = (u64, i64)> + 'a {
        let (t, size) = (self.plain(), self.chain.size);
        let (moduli, primes) =
            (&self.chain.moduli[..phase.len() / size], self.chain.primes(phase.len() / size));
        let others = |m: &Modulus, own: u64| m.product(primes.iter().copied().filter(|&q| q != own));
        let factors = |m: &Modulus| {
            [
                m.factor(m.product([t.q, m.pow(2, shift.into()), m.inverse(others(m, m.q))])),
                t.factor(others(t, m.q)),
            ]
        };
        let (factors, whole): (Vec<_>, _) = (moduli.iter().map(factors).collect(), others(t, 0));
        (0..size).map(move |j| {
            let (mut sum, mut fraction) = (0, 0);
            for (i, (m, [scale, weight])) in moduli.iter().zip(&factors).enumerate() {
                let y = m.scale(phase[i * size + j], *scale);
                (sum, fraction) = (t.add(sum, t.scale(y, *weight)), fraction + m.fraction(y));
            }
            let overflow = (fraction + (1 << (POINT - 1))) >> POINT;
            (t.sub(sum, t.mul(overflow, whole)), fraction as i64 - (overflow << POINT) as i64)
        })
    }

    /// The bits by which the measured noise, r/Q, may grow and stay under a quarter.
    pub(super) fn noise_budget(&self, phase: &[u64]) -> u32 {
        const STRIDE: u32 = 32;
        let all_bits: u32 = self.chain.bits(phase.len() / self.chain.size).sum();
        let budget = |shift: u32| {
            let largest =
                self.remainders(phase, shift).fold(1, |all, (_, fraction)| all | fraction.unsigned_abs());
            Some((POINT - 2).saturating_sub(largest.ilog2()))
                .filter(|&left| left <= STRIDE + 4)
                .map(|left| shift + left)
        };
        (0..all_bits).step_by(STRIDE as usize).find_map(budget).unwrap_or(all_bits)
    }

    /// Checks that a ciphertext decrypts rightly, given the largest r/Q among its coefficients.
    ///
    /// Noise that has wrapped round is at least 1 less what is measured, so the bound can rule that out. Without a bound,
    /// only a quarter is trusted, since noise that has wrapped would mostly pass that somewhere.
    pub(super) fn check_noise(&self, bound: &Bound, phase: &[u64]) -> Result<()> {
        let largest =
            self.remainders(phase, 0).map(|(_, fraction)| fraction.unsigned_abs()).max().unwrap_or(0);
        let measured = largest as f64 / (1u64 << POINT) as f64;
        let is_right = match bound.noise.map(|noise| noise.bound(self.chain.size)) {
            Some(most) if measured <= most + 1e-12 => measured + most < 1.0,
            Some(_) if !bound.is_assumed => false,
            _ => measured < 0.25 && !bound.gain.is_spent(self),
        };
        let cause = match bound.status(self.chain.size) {
            _ if is_right => return Ok(()),
            NoiseBound::Passed { operation } => format!(" by its bound, which `{operation}` passed"),
            NoiseBound::Within { .. } => return Err(Error::Exhausted(
                "the ciphertext has more noise than its computation can give: it is damaged, or was computed wrongly".into(),
            )),
            NoiseBound::Unknown => String::new(),
        };
        Err(Error::Exhausted(format!(
            "the ciphertext's noise budget is used up{cause}; build the parameters with more `depth`"
        )))
    }
}

impl Ciphertext<Params> {
    pub(super) fn bound(&self) -> Result<Bound> {
        Bound::read(&self.params, &self.notes, self.pairs.basis.len(), !self.pairs.seeds.is_empty())
    }
}

/// For tests: the bits by which a ciphertext's noise, as it is measured, may grow and stay under a quarter of Q/t.
pub fn measured_budget(client: &super::ClientKey, ciphertext: &super::Ciphertext) -> Result<u32> {
    Ok(client.params.noise_budget(&client.phases(ciphertext)?[0]))
}

/// The largest value of a polynomial at the roots of unity, rounded up.
fn canonical_norm(coefficients: &[i64]) -> f64 {
    let (low, high) = coefficients.split_at(coefficients.len() / 2);
    let points =
        Points(low.iter().zip(high).map(|(&re, &im)| Complex64::new(re as f64, im as f64)).collect());
    Embedding::of(low.len()).slots(points).map(|value| value.norm_sqr()).fold(0.0, f64::max).sqrt()
        * (1.0 + 1e-9)
}

impl sealed::Encoder for Params {
    type Slot = i128;
    const ROWS: usize = 2;
    const FAMILY: Family = Family::Bfv;

    fn chain(&self) -> &Chain {
        &self.chain
    }

    fn settings(&self) -> Vec<u64> {
        vec![self.plain_modulus()]
    }

    fn with_settings(layout: &Layout<'_>, settings: &[u64]) -> Result<Self> {
        let &[t] = settings else { return malformed("BFV has one setting") };
        Self::new(layout, t)
    }

    fn fewest_limbs(&self) -> usize {
        1
    }

    fn last_level(&self) -> usize {
        self.model().last_level(&Gadget::standard(&self.chain))
    }

    fn exact_modulus(&self) -> Option<u64> {
        Some(self.plain_modulus())
    }

    /// Products take noise, and no levels.
    fn check_depth(&self, _: usize, _: usize) -> Result<()> {
        Ok(())
    }

    fn whole(number: i32) -> i128 {
        number.into()
    }

    fn check_slot(_: i128) -> Result<()> {
        Ok(())
    }

    fn keeps_zeros(_: i128) -> bool {
        true
    }

    /// A scalar may multiply the noise by t/2, so a polynomial counts any but the smallest as a product.
    fn integer(&self, value: i128) -> Option<i64> {
        Some(self.plain().centred(self.residue(value))).filter(|whole| whole.abs() <= 1)
    }

    fn message(&self, values: &[i128]) -> Result<Vec<u64>> {
        let coefficients = self.interpolate(values, self.chain.size / 2)?;
        Ok(scaled_plaintext(&self.chain.moduli[..self.chain.limbs], self.plain(), &coefficients))
    }

    /// A factor is taken nearest to zero. An addend m is encoded as the remainder of Q·m by t.
    fn encode(&self, values: &[i128], period: usize, encoding: Encoding) -> Result<Encoded> {
        let t = self.plain();
        let factor =
            t.factor(if encoding.is_factor { 1 } else { t.product(self.chain.primes(encoding.limbs)) });
        let lifted: Vec<_> =
            self.interpolate(values, period)?.iter().map(|&x| t.centred(t.scale(x, factor))).collect();
        let norm = if encoding.is_factor { canonical_norm(&lifted) } else { 0.0 };
        Ok(Encoded { coefficients: Coefficients::narrow(lifted), norm })
    }

    /// round(t·x/Q) is (t·x − r)/Q, and so −r/Q modulo t.
    fn decode(&self, phases: &[Words], ciphertext: &Ciphertext<Self>) -> Result<Vec<i128>> {
        let (t, size, phase) = (self.plain(), self.chain.size, &phases[0]);
        self.check_noise(&ciphertext.bound()?, phase)?;
        let factor = t.factor(t.sub(0, t.inverse(t.product(self.chain.primes(phase.len() / size)))));
        let mut words = Words::zeros(size)?;
        words
            .iter_mut()
            .zip(self.remainders(phase, 0))
            .for_each(|(word, (remainder, _))| *word = t.scale(remainder, factor));
        self.chain.ntt(self.chain.moduli.len() - 1).run(false, &mut words);
        Ok(Self::slot_words(size / 2).map(|word| words[word].into()).collect())
    }

    fn check_notes(&self, notes: &Notes, limbs: usize, seeded: bool, facts: &mut Facts) -> Result<usize> {
        let status = match Bound::read(self, notes, limbs, seeded)?.status(self.chain.size) {
            NoiseBound::Within { bits_left } => format!("{bits_left} bits left"),
            NoiseBound::Passed { operation } => format!("passed by `{operation}`"),
            NoiseBound::Unknown => "none: a result in format version 1".into(),
        };
        facts.push(("noise bound", status));
        Ok(1)
    }
}

/// Signed types get the values nearest to zero, and unsigned ones those from zero up.
macro_rules! integers {
    ($($t:ty),+) => {$(
        impl sealed::Number<Params> for $t {
            fn into_slot(self) -> i128 {
                self.into()
            }

            fn from_slot(params: &Params, slot: i128) -> Result<Self> {
                let value = if <$t>::MIN == 0 { slot } else { params.plain().centred(slot as u64).into() };
                let unfit = |_| Error::Invalid(format!("a slot does not fit {}; decrypt to a type of 64 bits", stringify!($t)));
                value.try_into().map_err(unfit)
            }
        }
        scalars!(Params: $t);
    )+};
}
integers!(i32, i64, u32, u64);
