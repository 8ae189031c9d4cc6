//! BFV's encoding, decryption and product.
//!
//! A slot's polynomial m is encrypted as round(Q·m/t) (Kim, Polyakov and Zucca, "Revisiting homomorphic encryption schemes
//! for finite fields").

use lockstep_reference::rns::Modulus;

use super::Params;
use crate::fallible::Words;
use crate::format::{Family, malformed};
use crate::ring::{Automorphism, Basis, Poly, Term, minus_one, scaled_plaintext};
use crate::rlwe;
use crate::rlwe::chain::{Chain, Layout};
use crate::rlwe::operators::scalars;
use crate::rlwe::sealed::{self, Purpose};
use crate::rlwe::server::Server;
use crate::{Error, Result};

/// Bits after the point in a sum of fractions.
const POINT: u32 = 56;

impl Params {
    fn plain(&self) -> &Modulus {
        &self.chain.moduli[self.chain.moduli.len() - 1]
    }

    fn residue(&self, value: i128) -> u64 {
        let t = self.plain();
        t.add(t.mul(t.reduce_signed((value >> 1) as i64), 2), (value & 1) as u64)
    }

    /// Each slot's word in the plaintext's transform.
    fn slot_words(&self) -> impl Iterator<Item = usize> {
        self.chain.slot_words().chain(self.chain.slot_words().map(|word| self.chain.size - 1 - word))
    }

    /// Coefficients modulo t, in each limb: nearest to zero for a product, or scaled for a sum.
    fn lift(&self, coefficients: &[u64], limbs: usize, purpose: Purpose) -> Vec<u64> {
        let (t, moduli) = (self.plain(), &self.chain.moduli[..limbs]);
        match purpose {
            Purpose::Sum => scaled_plaintext(moduli, t, coefficients),
            Purpose::Product => moduli
                .iter()
                .flat_map(|m| coefficients.iter().map(|&x| m.reduce_signed(t.centred(x))))
                .collect(),
        }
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

    /// The noise is r/Q. Decryption trusts it up to a quarter, since noise that has wrapped would pass that somewhere.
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
}

impl rlwe::Scheme for Params {}
impl sealed::Scheme for Params {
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

    /// Rounding leaves noise of about 2√N at most, which should take little of what decryption allows.
    fn last_level(&self) -> usize {
        let needed = self.plain_modulus().ilog2() + self.chain.size.ilog2() / 2 + 10;
        (1..self.chain.limbs)
            .find(|&limbs| self.chain.bits(limbs).sum::<u32>() >= needed)
            .unwrap_or(self.chain.limbs)
    }

    fn exact_modulus(&self) -> Option<u64> {
        Some(self.plain_modulus())
    }

    fn to_coefficients(&self, values: &[i128], limbs: usize, purpose: Purpose) -> Result<Vec<u64>> {
        let mut words = Words::zeros(self.chain.size)?;
        self.slot_words().zip(values).for_each(|(word, &value)| words.0[word] = self.residue(value));
        self.chain.ntt(self.chain.moduli.len() - 1).run(true, &mut words.0);
        Ok(self.lift(&words.0, limbs, purpose))
    }

    fn constant(&self, value: i128, limbs: usize, purpose: Purpose) -> Result<Option<Vec<u64>>> {
        Ok(Some(self.lift(&[self.residue(value)], limbs, purpose)))
    }

    fn integer(&self, value: i128) -> Option<i64> {
        Some(self.plain().centred(self.residue(value)))
    }

    /// round(t·x/Q) is (t·x − r)/Q, and so −r/Q modulo t.
    fn to_slots(&self, phase: &[u64], spent: bool) -> Result<Vec<i128>> {
        let (t, mut words, mut largest) = (self.plain(), Words::zeros(self.chain.size)?, 0);
        let factor =
            t.factor(t.sub(0, t.inverse(t.product(self.chain.primes(phase.len() / self.chain.size)))));
        for (word, (remainder, fraction)) in words.0.iter_mut().zip(self.remainders(phase, 0)) {
            (*word, largest) = (t.scale(remainder, factor), largest | fraction.unsigned_abs());
        }
        if spent || largest >> (POINT - 2) != 0 {
            return Err(Error::Exhausted(
                "the ciphertext's noise budget is used up; build the parameters with more `depth`".into(),
            ));
        }
        self.chain.ntt(self.chain.moduli.len() - 1).run(false, &mut words.0);
        Ok(self.slot_words().map(|word| words.0[word].into()).collect())
    }

    /// The tensor product is taken over the integers, in Q's primes and the spare ones. There it is scaled by t/Q, and from
    /// there it is brought back.
    fn multiply(server: &Server<Self>, a: &Poly, b: &Poly) -> Result<Poly> {
        let (ring, chain, limbs, t) =
            (&server.ring, &server.params.chain, a.basis.len(), server.params.plain().q);
        let spare: Basis =
            (chain.limbs + chain.special..chain.moduli.len() - 1).map(|prime| prime as u32).collect();
        let extend = |x: &Poly| ring.mod_up(&ring.coefficients(x, 0..2, 0)?, 0..2, limbs, &spare);
        let (mut low, mut high) = (ring.tensor(a, b, None)?, ring.tensor(&extend(a)?, &extend(b)?, None)?);
        ring.transform(&mut low, true)?;
        ring.transform(&mut high, true)?;
        let primes = ring.primes(&a.basis);
        let (remainder, ratio) = (ring.convert(&low, &spare, t, &primes)?, |m: &Modulus| {
            m.mul(t, m.inverse(m.product(primes.iter().copied())))
        });
        let scaled = ring.combine(spare.len(), &[Term(&high, &ratio), Term(&remainder, &minus_one)])?;
        let mut product = ring.convert(&scaled, &a.basis, 1, &[])?;
        let digits = server.digits(&product, 2)?;
        ring.transform(&mut product, false)?;
        server.switch(&product, &digits, 1, limbs)
    }

    fn rescale(_: &Server<Self>, product: Poly) -> Result<Poly> {
        Ok(product)
    }

    fn lower(server: &Server<Self>, a: &Poly, limbs: usize) -> Result<Poly> {
        server.ring.mod_down(a, limbs, Automorphism::IDENTITY)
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
