//! The steps that BFV and CKKS are made of. Each only records nodes, so none can fail.
//!
//! ModUp and ModDown are those of hybrid key switching (Han and Ki, "Better bootstrapping for approximate homomorphic
//! encryption").

use std::sync::Arc;

use lockstep_reference::MAX_SOURCES;
use lockstep_reference::rns::{Conversion, MAX_TERMS, Modulus};

use super::graph::{Division, Operation, Poly, Scalar, Sum, Term};
use super::schedule::SAFE_TERMS;
use super::{Basis, DeviceRing};

/// What determines a basis conversion of x: it gives `[multiplier * x] / divisors`.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ConversionKey {
    from: Basis,
    to: Basis,
    multiplier: u64,
    divisors: Basis,
}

/// For each digit of a ModUp: its own primes, and the others.
pub(super) type DigitBases = Arc<[[Basis; 2]]>;

/// How a ModDown splits its primes.
pub(super) struct Divisor {
    kept: Basis,
    dropped: Basis,
    /// The inverse of the dropped primes' product, modulo the others.
    inverse: Scalar,
}

/// The product of some primes, and its inverse modulo the others.
#[derive(Clone)]
pub struct PrimeProduct {
    pub product: Scalar,
    pub inverse: Scalar,
}

/// Whether one job can have all these terms.
fn fits_a_call(terms: &[Term]) -> bool {
    terms.len() <= SAFE_TERMS || {
        let mut nodes: Vec<_> = terms.iter().flat_map(Term::operands).map(|poly| poly.node.serial).collect();
        nodes.sort_unstable();
        nodes.dedup();
        terms.len() <= MAX_TERMS && nodes.len() <= MAX_SOURCES
    }
}

impl DeviceRing {
    /// A sum of any number of terms, modulo some primes.
    pub fn sum(&self, basis: &Basis, sum: impl Into<Sum>) -> Poly {
        let mut sum: Sum = sum.into();
        while !fits_a_call(&sum.terms) {
            let last = sum.terms.split_off(sum.terms.len() - SAFE_TERMS);
            sum.terms.push(Term::of(&self.sum(basis, last)));
        }
        self.record(basis, Operation::Sum(sum))
    }

    /// Coefficients in NTT form.
    pub fn ntt(&self, coefficients: &Poly) -> Poly {
        self.record(
            coefficients.basis(),
            Operation::Ntt { source: coefficients.clone(), conversion: None, division: None },
        )
    }

    /// The coefficients of a polynomial in NTT form.
    pub fn inverse_ntt(&self, poly: &Poly) -> Poly {
        self.record(poly.basis(), Operation::InverseNtt(poly.clone()))
    }

    /// The tensor product of two ciphertexts in NTT form, modulo the first one's primes.
    pub fn tensor(&self, a: &[Poly], b: &[Poly]) -> Vec<Poly> {
        let part = |degree: usize| {
            let pairs =
                a.iter().take(degree + 1).enumerate().filter_map(|(i, a)| Some((a, b.get(degree - i)?)));
            self.sum(a[0].basis(), pairs.map(|(a, b)| Term::Product(a.clone(), b.clone())))
        };
        (0..a.len() + b.len() - 1).map(part).collect()
    }

    /// The product of some of the ring's primes.
    pub fn product_of(&self, primes: &Basis) -> PrimeProduct {
        let make = |primes: &Basis| {
            let residues = |residue: &dyn Fn(&Modulus) -> u64| {
                Scalar::Residues(self.moduli().iter().map(residue).collect())
            };
            let product = |m: &Modulus| m.product(self.primes(primes));
            PrimeProduct { product: residues(&product), inverse: residues(&|m| m.inverse(product(m))) }
        };
        self.products.lock().entry(primes.clone()).or_insert_with_key(make).clone()
    }

    fn conversion(&self, key: ConversionKey) -> Arc<Conversion> {
        let build = |ConversionKey { from, to, multiplier, divisors }: &ConversionKey| {
            let outer = |m: &Modulus| m.inverse(m.product(self.primes(divisors)));
            Arc::new(Conversion::new(self.moduli(), from, to, |_| *multiplier, outer))
        };
        self.conversions.lock().entry(key).or_insert_with_key(build).clone()
    }

    /// Basis conversion. Each coefficient x becomes the representative of `multiplier * x` that is nearest to zero, times the
    /// inverse of the divisors in the new basis. The source's limbs must be neighbours.
    pub fn convert(&self, coefficients: &Poly, to: &Basis, multiplier: u64, divisors: &Basis) -> Poly {
        let from = coefficients.basis().clone();
        let how =
            self.conversion(ConversionKey { from, to: to.clone(), multiplier, divisors: divisors.clone() });
        self.record(to, Operation::Convert(coefficients.clone(), how))
    }

    /// Coefficients, taken nearest to zero, in NTT form modulo other primes. The source's limbs must be neighbours.
    pub fn extend(&self, coefficients: &Poly, to: &Basis) -> Poly {
        self.extend_and_divide(coefficients, to, None)
    }

    /// [`extend`](Self::extend), after which the same NTT may end a ModDown.
    fn extend_and_divide(&self, coefficients: &Poly, to: &Basis, division: Option<Division>) -> Poly {
        let from = coefficients.basis();
        let key = || ConversionKey {
            from: from.clone(),
            to: to.clone(),
            multiplier: 1,
            divisors: Basis::default(),
        };
        let conversion = (from.len() > 1).then(|| self.conversion(key()));
        self.record(to, Operation::Ntt { source: coefficients.clone(), conversion, division })
    }

    /// ModUp. Decomposes a polynomial, given in both forms, into digits of `digit_limbs` limbs.
    ///
    /// Each digit is two polynomials in NTT form, which between them have every prime of `basis`. The first is the original
    /// in the digit's own primes, which need no transform.
    pub fn mod_up(
        &self,
        poly: &Poly,
        coefficients: &Poly,
        digit_limbs: usize,
        basis: &Basis,
    ) -> Vec<[Poly; 2]> {
        let split = |primes: &[u32]| [primes.into(), basis.without(&primes.into())];
        let key = (poly.basis().clone(), digit_limbs, basis.clone());
        let make = || poly.basis().chunks(digit_limbs).map(split).collect();
        let bases = self.digit_bases.lock().entry(key).or_insert_with(make).clone();
        bases
            .iter()
            .map(|[own, others]| [poly.modulo(own), self.extend(&coefficients.modulo(own), others)])
            .collect()
    }

    /// ModDown. Divides a polynomial in NTT form by its primes after the first `keep`, and rounds.
    pub fn mod_down(&self, poly: &Poly, keep: usize) -> Poly {
        if keep == poly.basis().len() {
            return poly.clone();
        }
        let split = || {
            let (kept, dropped) = poly.basis().split_at(keep);
            let inverse = self.product_of(&dropped.into()).inverse;
            Arc::new(Divisor { kept: kept.into(), dropped: dropped.into(), inverse })
        };
        let divisor = self.divisors.lock().entry((poly.basis().clone(), keep)).or_insert_with(split).clone();
        let Divisor { kept, dropped, inverse } = &*divisor;
        let division = Division { dividend: poly.modulo(kept), inverse: inverse.clone() };
        self.extend_and_divide(&self.inverse_ntt(&poly.modulo(dropped)), kept, Some(division))
    }
}
