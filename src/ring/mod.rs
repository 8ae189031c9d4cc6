//! Polynomials in residue form on a device, and the steps that BFV and CKKS are made of.

mod pool;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{cast_slice, cast_slice_mut};
use lockstep_reference::Backend;
use lockstep_reference::rns::{Conversion, DeviceRing, Dot, Factor, Linear, Modulus, Transform};

pub use pool::Poly;
use pool::Pool;

use crate::device::Pending;
use crate::{Device, Result};

/// The primes of a polynomial's limbs, as positions in its ring.
pub(crate) type Basis = Vec<u32>;

/// A conversion's sources and targets, and the words whose product is its inner factor, and whose inverse its outer.
type ConversionKey = (Basis, Basis, u64, Vec<u64>);

/// A ring on a device. Its calls are queued.
pub struct Ring {
    backend: Arc<dyn Backend>,
    tables: DeviceRing,
    pool: Arc<Pool>,
    conversions: Mutex<HashMap<ConversionKey, Arc<Conversion>>>,
}

/// A polynomial's first limbs, each times a factor. Parts that it lacks count as zero.
pub(crate) struct Term<'a>(pub &'a Poly, pub &'a dyn Fn(&Modulus) -> u64);

pub(crate) fn one(_: &Modulus) -> u64 {
    1
}

pub(crate) fn minus_one(m: &Modulus) -> u64 {
    m.q - 1
}

/// round(Q·m/t) in each limb, for coefficients m. That is (Q·m − r)/t for the r nearest to zero, and so −r/t.
pub(crate) fn scaled_plaintext(moduli: &[Modulus], t: &Modulus, coefficients: &[u64]) -> Vec<u64> {
    let whole = t.factor(t.product(moduli.iter().map(|m| m.q)));
    let limb = |&m: &Modulus| {
        let outer = m.factor(m.sub(0, m.inverse(t.q)));
        coefficients.iter().map(move |&x| m.scale(m.reduce_signed(t.centred(t.scale(x, whole))), outer))
    };
    moduli.iter().flat_map(limb).collect()
}

/// Each part, and each of its limbs with that limb's prime, in the order of their rows.
fn limbs(parts: usize, basis: &[u32]) -> impl Iterator<Item = (usize, usize, u32)> {
    (0..parts).flat_map(move |part| basis.iter().enumerate().map(move |(limb, &prime)| (part, limb, prime)))
}

impl Ring {
    /// Puts the tables of some primes on a device.
    pub fn new(device: &Device, size: usize, primes: &[u64]) -> Result<Self> {
        let backend = crate::device::backend(device).clone();
        Ok(Self {
            tables: backend.load_ring(size, primes)?,
            pool: Pool::new(backend.clone()),
            backend,
            conversions: Mutex::default(),
        })
    }

    pub fn modulus(&self, prime: u32) -> &Modulus {
        &self.tables.moduli()[prime as usize]
    }

    /// The primes of a basis.
    pub fn primes(&self, basis: &[u32]) -> Vec<u64> {
        basis.iter().map(|&prime| self.modulus(prime).q).collect()
    }

    fn alloc(&self, basis: &[u32], parts: usize, inputs: &[&Poly]) -> Result<Poly> {
        self.pool.take(2 * self.tables.size(), basis, parts, inputs)
    }

    /// Takes canonical residues, by part and then limb, in pieces of whole limbs.
    pub fn upload(&self, basis: &[u32], pieces: &[&[u64]]) -> Result<Poly> {
        let rows = |words: &&[u64]| words.len() / self.tables.size();
        let (mut poly, mut row) =
            (self.alloc(basis, pieces.iter().map(rows).sum::<usize>() / basis.len(), &[])?, 0);
        for words in pieces {
            self.backend.write(&mut poly.rows, row, cast_slice(words))?;
            row += rows(words);
        }
        Ok(poly)
    }

    /// Waits, and reads all the residues.
    pub fn download(&self, poly: &Poly, words: &mut [u64]) -> Result<()> {
        self.backend.read(&poly.rows, 0, cast_slice_mut(words))?;
        poly.pending.confirm(&*self.backend)
    }

    /// Waits for every call so far, and checks that no fault has lost these values.
    pub fn finish<'a>(&self, polys: impl IntoIterator<Item = &'a Poly>) -> Result<()> {
        self.backend.finish()?;
        polys.into_iter().try_for_each(|poly| poly.pending.confirm(&*self.backend))
    }

    /// The transform, or its inverse, in place.
    pub fn transform(&self, poly: &mut Poly, inverse: bool) -> Result<()> {
        let job = |(to, (_, _, prime))| Transform { from: to, from_prime: prime, to, prime };
        let jobs: Vec<_> = (0..).zip(limbs(poly.parts, &poly.basis)).map(job).collect();
        poly.pending = Pending::after(&*self.backend, [&poly.pending]);
        Ok(self.backend.ntt(&self.tables, inverse, None, &jobs, &mut poly.rows)?)
    }

    /// The coefficients of some parts of a transform, in its limbs from `first_limb` on.
    pub fn coefficients(
        &self,
        poly: &Poly,
        parts: std::ops::Range<usize>,
        first_limb: usize,
    ) -> Result<Poly> {
        let mut result = self.alloc(&poly.basis[first_limb..], parts.len(), &[poly])?;
        let job = |(to, (part, limb, prime))| Transform {
            from: poly.row(parts.start + part, first_limb + limb),
            from_prime: prime,
            to,
            prime,
        };
        let jobs: Vec<_> = (0..).zip(limbs(result.parts, &result.basis)).map(job).collect();
        self.backend.ntt(&self.tables, true, Some(&poly.rows), &jobs, &mut result.rows)?;
        Ok(result)
    }

    /// The sum of one or two terms, in the first `count` limbs and as many parts as the first term has. Part 0 gets a
    /// constant too. Unless `galois` is 1, X becomes X to that power.
    pub(crate) fn combine(
        &self,
        count: usize,
        terms: &[Term<'_>],
        constant: Option<&[u64]>,
        galois: u32,
    ) -> Result<Poly> {
        let mut result = self.alloc(
            &terms[0].0.basis[..count],
            terms[0].0.parts,
            &[terms[0].0, terms[terms.len() - 1].0],
        )?;
        let factor = |term: &Term<'_>, prime: u32| self.modulus(prime).factor(term.1(self.modulus(prime)));
        let factors: Vec<Vec<_>> = terms
            .iter()
            .map(|term| result.basis.iter().map(|&prime| factor(term, prime)).collect())
            .collect();
        let job = |(to, (part, limb, prime)): (u32, (usize, usize, u32))| {
            let term = |side: usize| terms.get(side).filter(|term| part < term.0.parts);
            Linear {
                from: [0, 1].map(|side| term(side).map_or(0, |term| term.0.row(part, limb))),
                factors: [0, 1].map(|side| term(side).map_or(Factor::default(), |_| factors[side][limb])),
                constant: constant.filter(|_| part == 0).map_or(0, |constant| constant[limb]),
                to,
                prime,
            }
        };
        let jobs: Vec<_> = (0..).zip(limbs(result.parts, &result.basis)).map(job).collect();
        let from = [terms.first(), terms.last()].map(|term| term.map(|term| &term.0.rows));
        self.backend.linear(&self.tables, from, galois, &jobs, &mut result.rows)?;
        Ok(result)
    }

    /// `poly = own * poly + term`, in place. A term of fewer parts leaves the others with just the factor.
    pub(crate) fn update(
        &self,
        poly: &mut Poly,
        own: &dyn Fn(&Modulus) -> u64,
        term: Option<Term<'_>>,
    ) -> Result<()> {
        let job = |(to, (part, _, prime)): (u32, (usize, usize, u32))| {
            let (m, term) = (self.modulus(prime), term.as_ref().filter(|term| part < term.0.parts));
            let factors = [own(m), term.map_or(0, |term| term.1(m))].map(|factor| m.factor(factor));
            Linear { from: [to; 2], to, prime, factors, constant: 0 }
        };
        let jobs: Vec<_> = (0..).zip(limbs(poly.parts, &poly.basis)).map(job).collect();
        poly.pending =
            Pending::after(&*self.backend, term.iter().map(|term| &term.0.pending).chain([&poly.pending]));
        Ok(self.backend.linear(
            &self.tables,
            [None, term.as_ref().map(|term| &term.0.rows)],
            1,
            &jobs,
            &mut poly.rows,
        )?)
    }

    /// The product of two transforms as polynomials in the secret, and the sum too if there is one.
    pub fn tensor(&self, a: &Poly, b: &Poly, sum: Option<&Poly>) -> Result<Poly> {
        let mut result = self.alloc(&a.basis, a.parts + b.parts - 1, &[a, b, sum.unwrap_or(a)])?;
        let job = |(to, (part, limb, prime)): (u32, (usize, usize, u32))| {
            let first = part.saturating_sub(b.parts - 1);
            Dot {
                from: [a.row(first, limb), b.row(part - first, limb), to],
                steps: [a.basis.len() as i32, -(b.basis.len() as i32)],
                terms: (part.min(a.parts - 1) + 1 - first) as u32,
                factor: sum.is_some().into(),
                to,
                prime,
            }
        };
        let jobs: Vec<_> = (0..).zip(limbs(result.parts, &result.basis)).map(job).collect();
        self.backend.dot(
            &self.tables,
            [&a.rows, &b.rows, &sum.unwrap_or(a).rows],
            &jobs,
            &mut result.rows,
        )?;
        Ok(result)
    }

    /// Two parts: the digits' inner product with a key, whose parts come in pairs and whose primes include
    /// theirs. The first `added` parts of `addend` join it, times the primes that the digits have and it lacks.
    pub fn inner_product(&self, digits: &Poly, key: &Poly, addend: &Poly, added: usize) -> Result<Poly> {
        let (mut result, special) = (
            self.alloc(&digits.basis, 2, &[digits, key, addend])?,
            self.primes(&digits.basis[addend.basis.len()..]),
        );
        let in_key = |prime: u32| key.basis.iter().position(|&own| own == prime).unwrap_or(0);
        let job = |(to, (part, limb, prime)): (u32, (usize, usize, u32))| Dot {
            from: [limb as u32, key.row(part, in_key(prime)), addend.row(part, limb)],
            steps: [digits.basis.len() as i32, 2 * key.basis.len() as i32],
            terms: digits.parts as u32,
            factor: if part < added { self.modulus(prime).product(special.iter().copied()) } else { 0 },
            to,
            prime,
        };
        let jobs: Vec<_> = (0..).zip(limbs(2, &result.basis)).map(job).collect();
        self.backend.dot(&self.tables, [&digits.rows, &key.rows, &addend.rows], &jobs, &mut result.rows)?;
        Ok(result)
    }

    fn conversion(&self, key: ConversionKey) -> Arc<Conversion> {
        let mut known = self.conversions.lock().unwrap_or_else(PoisonError::into_inner);
        let build = |(from, to, inner, divisors): &ConversionKey| {
            let outer = |m: &Modulus| m.inverse(m.product(divisors.iter().copied()));
            Arc::new(Conversion::new(self.tables.moduli(), from, to, |_| *inner, outer))
        };
        known.entry(key).or_insert_with_key(build).clone()
    }

    /// Coefficients x as coefficients in another basis: `inner * x`, taken nearest to zero, over the divisors.
    pub fn convert(&self, poly: &Poly, basis: &[u32], inner: u64, divisors: &[u64]) -> Result<Poly> {
        let mut result = self.alloc(basis, poly.parts, &[poly])?;
        let how = self.conversion((poly.basis.clone(), basis.to_vec(), inner, divisors.to_vec()));
        let jobs: Vec<_> = (0..poly.parts).map(|part| [poly.row(part, 0), result.row(part, 0)]).collect();
        self.backend.convert(&self.tables, &how, &poly.rows, &jobs, &mut result.rows)?;
        Ok(result)
    }

    /// Cuts the limbs of some parts' coefficients into runs of `run`, and gives each run's value nearest to zero as a
    /// transform in another basis.
    pub fn spread(
        &self,
        poly: &Poly,
        parts: std::ops::Range<usize>,
        run: usize,
        basis: &[u32],
    ) -> Result<Poly> {
        let runs = poly.basis.len().div_ceil(run);
        let mut result = self.alloc(basis, parts.len() * runs, &[poly])?;
        let source = |part: usize| poly.row(parts.start + part / runs, part % runs * run);
        if run == 1 {
            let job = |(to, (part, _, prime))| Transform {
                from: source(part),
                from_prime: poly.basis[part % runs],
                to,
                prime,
            };
            let jobs: Vec<_> = (0..).zip(limbs(result.parts, basis)).map(job).collect();
            self.backend.ntt(&self.tables, false, Some(&poly.rows), &jobs, &mut result.rows)?;
            return Ok(result);
        }
        for (first, primes) in poly.basis.chunks(run).enumerate() {
            let how = self.conversion((primes.to_vec(), basis.to_vec(), 1, Vec::new()));
            let jobs: Vec<_> =
                (first..result.parts).step_by(runs).map(|part| [source(part), result.row(part, 0)]).collect();
            self.backend.convert(&self.tables, &how, &poly.rows, &jobs, &mut result.rows)?;
        }
        self.transform(&mut result, false)?;
        Ok(result)
    }

    /// Divides a transform by the primes after its first `keep`, and rounds. Unless `galois` is 1, X then becomes X to
    /// that power.
    pub fn divide(&self, poly: &Poly, keep: usize, galois: u32) -> Result<Poly> {
        let (kept, dropped) = poly.basis.split_at(keep);
        let remainder =
            self.spread(&self.coefficients(poly, 0..poly.parts, keep)?, 0..poly.parts, dropped.len(), kept)?;
        let divisors = self.primes(dropped);
        let inverse = |m: &Modulus| m.inverse(m.product(divisors.iter().copied()));
        self.combine(keep, &[Term(poly, &inverse), Term(&remainder, &|m| m.sub(0, inverse(m)))], None, galois)
    }
}
