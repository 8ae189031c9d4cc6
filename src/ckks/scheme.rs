//! CKKS's encoding, decoding, product and rescaling.

use num_complex::Complex64;
use zeroize::Zeroizing;

use super::Params;
use super::params::GUARD_BITS;
use crate::format::{Family, malformed};
use crate::ring::{Automorphism, Poly, Term};
use crate::rlwe::chain::{Chain, Layout};
use crate::rlwe::operators::scalars;
use crate::rlwe::sealed::{self, Purpose};
use crate::rlwe::server::Server;
use crate::{Error, Result, rlwe};

impl Params {
    /// What a decryption's coefficients must stay under. Those of a plaintext must stay under two thirds of it.
    fn room(&self, limbs: usize) -> f64 {
        let share = if self.base > 1 { 1.0 / f64::from(1 << GUARD_BITS) } else { 3.0 / 8.0 };
        self.chain.moduli[..limbs].iter().fold(share, |product, m| product * m.q as f64).min(f64::MAX)
            / self.scales[limbs - 1]
    }

    /// Coefficients at a level's scale, in each of its limbs.
    fn residues(&self, values: &[Complex64], coefficients: &[f64], limbs: usize) -> Result<Vec<u64>> {
        if let Some(value) = values.iter().find(|value| !(value.re.is_finite() && value.im.is_finite())) {
            return Err(Error::Invalid(format!(
                "{} is not a finite number",
                if value.re.is_finite() { value.im } else { value.re }
            )));
        }
        let (moduli, scale) = (&self.chain.moduli[..limbs], self.scales[limbs - 1]);
        let largest = self.room(limbs) / 1.5;
        if !coefficients.iter().all(|coefficient| coefficient.abs() < largest) {
            return Err(Error::Invalid(format!(
                "a value is too large for the modulus, which holds {largest:.2e} at this level"
            )));
        }
        let whole: Vec<f64> = coefficients.iter().map(|coefficient| (coefficient * scale).round()).collect();
        Ok(moduli.iter().flat_map(|m| whole.iter().map(|&whole| m.reduce_double(whole))).collect())
    }

    fn check_depth(&self, limbs: usize) -> Result<()> {
        let depth = self.depth();
        if limbs > self.base {
            Ok(())
        } else {
            Err(Error::Invalid(format!(
                "the depth of {depth} is used up; build the parameters with more `depth`"
            )))
        }
    }
}

impl rlwe::Scheme for Params {}
impl sealed::Scheme for Params {
    type Slot = Complex64;
    const ROWS: usize = 1;
    const FAMILY: Family = Family::Ckks;

    fn chain(&self) -> &Chain {
        &self.chain
    }

    fn settings(&self) -> Vec<u64> {
        vec![self.scale_bits.into(), self.base as u64]
    }

    fn with_settings(layout: &Layout<'_>, settings: &[u64]) -> Result<Self> {
        let &[scale_bits @ ..64, base @ ..64] = settings else {
            return malformed("CKKS has two settings, each under 64");
        };
        Self::new(layout, scale_bits as u32, base as usize)
    }

    fn last_level(&self) -> usize {
        self.base
    }

    fn exact_modulus(&self) -> Option<u64> {
        None
    }

    fn to_coefficients(&self, values: &[Complex64], limbs: usize, _: Purpose) -> Result<Vec<u64>> {
        self.residues(values, &self.encoder.coefficients(&self.chain, values), limbs)
    }

    fn constant(&self, value: Complex64, limbs: usize, _: Purpose) -> Result<Option<Vec<u64>>> {
        (value.im == 0.0).then(|| self.residues(&[value], &[value.re], limbs)).transpose()
    }

    /// Larger whole numbers go the way of fractions, where one that is too large is refused.
    fn integer(&self, value: Complex64) -> Option<i64> {
        (value.im == 0.0 && value.re == f64::from(value.re as i32)).then_some(value.re as i64)
    }

    /// Garner's digits, each nearest to zero, give a coefficient with no big integers and no cancellation.
    fn to_slots(&self, phase: &[u64], _: bool) -> Result<Vec<Complex64>> {
        let (size, limbs) = (self.chain.size, phase.len() / self.chain.size);
        let (moduli, mut rest) = (&self.chain.moduli[..limbs], Zeroizing::new(phase.to_vec()));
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
        let digit = |i: usize, j: usize| moduli[i].centred(rest[i * size + j]) as f64;
        let coefficient = |j: usize| {
            (0..limbs).rfold(0.0, |high, i| high * moduli[i].q as f64 + digit(i, j)) / self.scales[limbs - 1]
        };
        let (coefficients, room) =
            (Zeroizing::new((0..size).map(coefficient).collect::<Vec<f64>>()), self.room(limbs));
        if !coefficients.iter().fold(true, |fits, coefficient| fits & (coefficient.abs() < room)) {
            return Err(Error::Exhausted(
                "the values have outgrown the ciphertext's modulus; build the parameters with more `magnitude_bits`".into(),
            ));
        }
        Ok(self.encoder.slots(&self.chain, &coefficients))
    }

    fn multiply(server: &Server<Self>, a: &Poly, b: &Poly) -> Result<Poly> {
        server.params.check_depth(a.basis.len())?;
        let product = server.ring.tensor(a, b, None)?;
        server.switch(&product, &server.last_digits(&product)?, 1, a.basis.len() - 1)
    }

    fn rescale(server: &Server<Self>, product: Poly) -> Result<Poly> {
        server.params.check_depth(product.basis.len())?;
        server.ring.mod_down(&product, product.basis.len() - 1, Automorphism::IDENTITY)
    }

    /// Drops all but one of the extra limbs, and uses that one to change the scale.
    fn lower(server: &Server<Self>, a: &Poly, limbs: usize) -> Result<Poly> {
        let Params { chain, scales, .. } = &server.params;
        let factor = (scales[limbs - 1] / scales[a.basis.len() - 1] * chain.moduli[limbs].q as f64).round();
        Self::rescale(server, server.ring.combine(limbs + 1, &[Term(a, &|m| m.reduce_double(factor))])?)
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
    fn into_slot(self) -> Complex64 {
        self
    }

    fn from_slot(_: &Params, slot: Complex64) -> Result<Self> {
        Ok(slot)
    }
}

scalars!(Params: f64, Complex64);
