//! CKKS's encoding and decoding. Both work in doubles, or in double-doubles where the values' range needs that.

use lockstep_reference::f128::{Complex, F128};
use num_complex::Complex64;
use zeroize::Zeroize;

use super::Params;
use super::bootstrap::dft;
use super::bootstrap::lineage::Summary;
use super::bootstrap::settings::Settings;
use super::params::GUARD_BITS;
use super::precision::{Boost, power_of_two, size_of};
use crate::fallible::{Words, zeros};
use crate::format::{Facts, Family, malformed};
use crate::rlwe::chain::{Chain, Layout};
use crate::rlwe::embedding::{Embedding, Point, Points, widen};
use crate::rlwe::encapsulation::BootstrapLayout;
use crate::rlwe::keys::Notes;
use crate::rlwe::operators::scalars;
use crate::rlwe::parallel::for_each;
use crate::rlwe::plaintext::{Coefficients, Encoded, Encoding};
use crate::rlwe::{Ciphertext, sealed};
use crate::{Error, Result};

/// Up to this size at the scale, an FFT in doubles errs by less than an encryption does.
const DOUBLES_SUFFICE: f64 = (1u64 << 58) as f64;
/// An FFT in double-doubles errs in every slot by up to this share of the largest.
const WIDE_ERROR: f64 = 1.0 / (1u128 << 100) as f64;

/// Coefficients under this size are rounded with a dither. Rounding to the nearest would err alike in all of them, and could
/// lose a lone small slot altogether.
const FAINT: f64 = 4096.0;

/// A number in [0, 1) that looks random, and is the same on every machine.
fn dither(index: usize) -> f64 {
    (xxhash_rust::xxh3::xxh3_64(&(index as u64).to_le_bytes()) >> 40) as f64 / f64::from(1 << 24)
}

fn outgrown() -> Error {
    Error::Exhausted(
        "the values have outgrown the ciphertext's modulus; build the parameters with more `magnitude_bits`"
            .into(),
    )
}

impl Params {
    /// What a decryption's coefficients must stay under. Those of a plaintext must stay under two thirds of it.
    pub(super) fn room(&self, limbs: usize) -> f64 {
        let share = if self.base > 1 { 1.0 / f64::from(1 << GUARD_BITS) } else { 3.0 / 8.0 };
        let modulus = self.chain.moduli[..limbs].iter().fold(share, |product, m| product * m.q as f64);
        modulus.min(power_of_two(700)) / self.scales[limbs - 1]
    }

    /// Checks a coefficient of a plaintext.
    pub(super) fn check_constant(&self, value: f64, limbs: usize) -> Result<()> {
        <Self as sealed::Encoder>::check_slot(value.into())?;
        self.check_coefficients([value].into_iter(), limbs)
    }

    fn check_coefficients(&self, coefficients: impl Iterator<Item = f64>, limbs: usize) -> Result<()> {
        let largest = self.room(limbs) / 1.5;
        if coefficients.fold(true, |fits, coefficient| fits & (coefficient.abs() < largest)) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "a value is too large for the modulus, which holds {largest:.2e} at this level; build the parameters with more \
             `magnitude_bits`"
        )))
    }

    /// Says why the largest of some slots would spoil the smallest, if it would even in double-doubles.
    fn spoiling(&self, sizes: impl Iterator<Item = f64>) -> Option<String> {
        let [least, most] =
            sizes.fold([f64::INFINITY, 0.0f64], |[least, most], size| [least.min(size), most.max(size)]);
        let allowed = least.max(1.0) / power_of_two(self.fewest_bits());
        (most * WIDE_ERROR > allowed).then(|| {
            format!(
                "a slot of {most:.1e} would spoil the smaller ones; keep every slot under {:.1e}",
                allowed / WIDE_ERROR
            )
        })
    }

    /// The coefficients of a decryption, at the scale. Garner's digits, each nearest to zero, give them with no big integers
    /// and no cancellation.
    fn coefficients(&self, phase: &[u64]) -> Result<Points<Complex>> {
        let (size, limbs) = (self.chain.size, phase.len() / self.chain.size);
        let (moduli, mut rest) = (&self.chain.moduli[..limbs], Words::zeros(phase.len())?);
        rest.copy_from_slice(phase);
        for (i, own) in moduli.iter().enumerate() {
            let (digits, later) = rest[i * size..].split_at_mut(size);
            self.chain.for_limbs(later, |j, _, limb| {
                let m = &moduli[i + 1 + j];
                let inverse = m.factor(m.inverse(own.q));
                limb.iter_mut().zip(&*digits).for_each(|(word, &digit)| {
                    *word = m.scale(m.sub(*word, m.reduce_signed(own.centred(digit))), inverse)
                });
            });
        }
        let used = rest
            .chunks(size)
            .rposition(|digits| digits.iter().any(|&digit| digit != 0))
            .map_or(0, |last| last + 1);
        let primes: Vec<_> = moduli.iter().map(|m| F128::from_integer(m.q)).collect();
        let digit = |i: usize, j: usize| F128::from_integer(moduli[i].centred(rest[i * size + j]) as u64);
        let coefficient = |j: usize| (0..used).rfold(F128::ZERO, |high, i| high * primes[i] + digit(i, j));
        Ok(Points((0..size / 2).map(|j| Complex::new(coefficient(j), coefficient(j + size / 2))).collect()))
    }

    /// The slots of one decryption, unless it has wrapped round.
    pub(super) fn slots_of(&self, phase: &[u64]) -> Result<Points<Complex64>> {
        let limbs = phase.len() / self.chain.size;
        let (coefficients, scale) = (self.coefficients(phase)?, self.scales[limbs - 1]);
        let narrow = |point: Complex| Complex64::new(point.re.hi(), point.im.hi());
        let parts = || coefficients.0.iter().flat_map(|point| [point.re.hi().abs(), point.im.hi().abs()]);
        let room = self.room(limbs) * scale;
        if !parts().fold(true, |fits, part| fits & (part < room)) {
            return Err(outgrown());
        }
        let embedding = Embedding::of(self.slots());
        let slots =
            Points(embedding.slots(Points(coefficients.0.iter().copied().map(narrow).collect())).collect());
        let mut slots = match slots.0.iter().all(|&slot| size_of(slot) < DOUBLES_SUFFICE) {
            true => slots,
            false => Points(embedding.slots(coefficients).map(narrow).collect()),
        };
        slots.0.iter_mut().for_each(|slot| *slot /= scale);
        self.spoiling(slots.0.iter().copied().map(size_of))
            .map_or(Ok(slots), |cause| Err(Error::Exhausted(cause)))
    }

    /// The slots of a value with two forms. The fine one may have wrapped round, since only its difference from the coarse one
    /// must fit.
    fn corrected(&self, coarse: &[u64], fine: &[u64], bits: u32) -> Result<Points<Complex64>> {
        let (size, boost) = (self.chain.size, power_of_two(bits));
        let mut difference = Words::zeros(fine.len())?;
        self.chain.for_limbs(&mut difference, |i, m, limb| {
            let boost = m.factor(m.reduce_double(boost));
            limb.iter_mut()
                .zip(i * size..)
                .for_each(|(word, j)| *word = m.sub(fine[j], m.scale(coarse[j], boost)));
        });
        let (mut slots, correction) = match (self.slots_of(coarse), self.slots_of(&difference)) {
            (Ok(slots), Ok(correction)) => (slots, correction),
            // A small result may still fit the fine form alone. Without guard bits, a wrap there would go unseen.
            (Ok(_), _) if self.base > 1 => (Points(vec![Complex64::ZERO; size / 2]), self.slots_of(fine)?),
            (Err(error), _) | (_, Err(error)) => return Err(error),
        };
        slots.0.iter_mut().zip(&correction.0).for_each(|(slot, correction)| *slot += correction / boost);
        Ok(slots)
    }
}

/// The real parts of some points, and then the imaginary ones.
fn halves<P: Point, T: Copy>(
    points: &Points<P>,
    parts: impl Fn(&P) -> [T; 2] + Copy,
) -> impl Iterator<Item = T> {
    let half = move |index: usize| points.0.iter().map(move |point| parts(point)[index]);
    half(0).chain(half(1))
}

impl sealed::Encoder for Params {
    type Slot = Complex64;
    const ROWS: usize = 1;
    const FAMILY: Family = Family::Ckks;

    fn chain(&self) -> &Chain {
        &self.chain
    }

    fn settings(&self) -> Vec<u64> {
        let bootstrap = self.bootstrap.iter().flat_map(Settings::words);
        [self.scale_bits.into(), self.base as u64].into_iter().chain(bootstrap).collect()
    }

    fn with_settings(layout: &Layout<'_>, settings: &[u64]) -> Result<Self> {
        let &[scale_bits @ ..64, base @ ..64, ref bootstrap @ ..] = settings else {
            return malformed("CKKS starts with two settings, each under 64");
        };
        Self::new(layout, scale_bits as u32, base as usize, Settings::read(bootstrap)?)
    }

    fn fewest_limbs(&self) -> usize {
        self.base
    }

    fn most_limbs(&self) -> usize {
        self.base + self.depth()
    }

    fn bootstrap_layout(&self) -> Option<BootstrapLayout> {
        let steps = dft::steps(self.slots(), self.bootstrap?.few_keys);
        Some(BootstrapLayout { steps, low_limbs: self.unspared() })
    }

    fn with_memory_advice(&self, error: Error) -> Error {
        let (Error::OutOfMemory(cause), Some(settings)) = (&error, self.bootstrap) else { return error };
        let remedy = if settings.few_keys { "less `depth`" } else { "`few_keys(true)` or less `depth`" };
        Error::OutOfMemory(format!(
            "{cause}; the bootstrapping keys alone take {} MB, and a bootstrap about as much again: build the parameters with \
             {remedy}, or use a device with more memory",
            self.server_key_size(&[]).memory_bytes / 1_000_000
        ))
    }

    fn last_level(&self) -> usize {
        self.base
    }

    fn exact_modulus(&self) -> Option<u64> {
        None
    }

    fn check_depth(&self, limbs: usize, needed: usize) -> Result<()> {
        let (depth, left) = (self.depth(), limbs - self.base);
        let cause = match left {
            _ if needed <= left => return Ok(()),
            0 if needed == 1 => format!("the depth of {depth} is used up"),
            _ => format!("it takes {needed} levels, and the depth of {depth} is used up after {left}"),
        };
        let other = if self.bootstrap.is_none() { ", or with `bootstrapping`" } else { "" };
        Err(Error::Invalid(format!(
            "{cause}; build the parameters with more `depth`: at least {}{other}",
            depth + needed - left
        )))
    }

    fn whole(number: i32) -> Complex64 {
        f64::from(number).into()
    }

    fn conjugate(value: Complex64) -> Complex64 {
        value.conj()
    }

    fn check_slot(value: Complex64) -> Result<()> {
        match [value.re, value.im].into_iter().find(|part| !part.is_finite()) {
            Some(part) => Err(Error::Invalid(format!("{part} is not a finite number"))),
            None => Ok(()),
        }
    }

    /// A zero is only near zero, so a large factor would show its noise.
    fn keeps_zeros(value: Complex64) -> bool {
        size_of(value) <= 4.0
    }

    /// Larger whole numbers go the way of fractions, where one that is too large is refused.
    fn integer(&self, value: Complex64) -> Option<i64> {
        (value.im == 0.0 && value.re == f64::from(value.re as i32)).then_some(value.re as i64)
    }

    fn message(&self, values: &[Complex64]) -> Result<Vec<u64>> {
        let limbs = self.most_limbs();
        let mut coefficients =
            self.encode(values, self.slots(), Encoding { is_factor: true, limbs, boost: 0 })?.coefficients;
        let mut words = zeros(limbs * self.chain.size)?;
        for_each(words.chunks_mut(self.chain.size).zip(&self.chain.moduli).collect(), |(limb, m)| {
            coefficients.reduce(m, limb)
        });
        match &mut coefficients {
            Coefficients::Narrow(all, _) => all.zeroize(),
            Coefficients::Wide(all) => all.zeroize(),
        }
        Ok(words)
    }

    fn encode(
        &self,
        values: &[Complex64],
        period: usize,
        Encoding { limbs, boost, .. }: Encoding,
    ) -> Result<Encoded> {
        values.iter().try_for_each(|&value| Self::check_slot(value))?;
        let (embedding, unit) = (Embedding::of(period), 1.0 / period as f64);
        let scale = self.scales[limbs - 1] * power_of_two(boost) * unit;
        let largest = values.iter().copied().map(size_of).fold(0.0, f64::max);
        let coefficients = if largest * scale < DOUBLES_SUFFICE * unit {
            let points = embedding.coefficients(values.iter().copied());
            let parts = || halves(&points, |point| [point.re, point.im]);
            self.check_coefficients(parts().map(|part| part * unit), limbs)?;
            let nearest = |part: f64| (part * scale + 0.5f64.copysign(part)) as i64;
            let dithered = |(index, part): (usize, f64)| (part * scale + dither(index)).floor() as i64;
            Coefficients::narrow(if largest * scale < FAINT {
                parts().enumerate().map(dithered).collect()
            } else {
                parts().map(nearest).collect()
            })
        } else {
            let points = embedding.coefficients(values.iter().copied().map(widen));
            let parts = || halves(&points, |point| [point.re, point.im]);
            self.check_coefficients(parts().map(|part| part.hi() * unit), limbs)?;
            let sizes = values.iter().copied().map(size_of).chain((values.len() < period).then_some(0.0));
            self.spoiling(sizes).map_or(Ok(()), |cause| Err(Error::Invalid(cause)))?;
            let round = |x: F128| [x.hi().round(), (x.hi() - x.hi().round() + x.lo()).round()];
            Coefficients::Wide(parts().map(|part| round(part * F128::from(scale))).collect())
        };
        Ok(Encoded { coefficients, norm: 0.0 })
    }

    fn decode(&self, phases: &[Words], ciphertext: &Ciphertext<Self>) -> Result<Vec<Complex64>> {
        let (boost, summary) = self.read_notes(&ciphertext.notes)?;
        if summary.bootstraps > 0 {
            self.check_witness(&phases[phases.len() - 1], summary.bootstraps)?;
        }
        let mut slots = match boost.bits {
            0 => self.slots_of(&phases[0])?,
            bits => self.corrected(&phases[0], &phases[1], bits)?,
        };
        Ok(std::mem::take(&mut slots.0))
    }

    fn fresh_notes(&self, is_real: bool) -> Vec<u64> {
        self.notes(Boost::default(), Summary { is_real, bootstraps: 0 }).more
    }

    fn check_notes(&self, notes: &Notes, _: usize, _: bool, facts: &mut Facts) -> Result<usize> {
        let (Boost { bits, .. }, Summary { bootstraps, .. }) = self.read_notes(notes)?;
        facts.extend((bits > 0).then(|| ("fine scale", format!("{bits} bits larger"))));
        facts.extend((bootstraps > 0).then(|| ("bootstraps", bootstraps.to_string())));
        Ok(1 + usize::from(bits > 0) + usize::from(bootstraps > 0))
    }
}

/// Decrypting to `f64` gives the real parts.
impl sealed::Number<Params> for f64 {
    fn into_slot(self) -> Complex64 {
        self.into()
    }

    fn from_slot(_: &Params, slot: Complex64) -> Result<Self> {
        Ok(slot.re)
    }
}

impl sealed::Number<Params> for Complex64 {
    const IS_REAL: bool = false;

    fn into_slot(self) -> Complex64 {
        self
    }

    fn from_slot(_: &Params, slot: Complex64) -> Result<Self> {
        Ok(slot)
    }
}

scalars!(Params: f64, Complex64);
