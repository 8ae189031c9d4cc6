//! RNS polynomials on a device, and the steps that BFV and CKKS are made of: transforms, linear combinations, tensor
//! products, and the ModUp, gadget product and ModDown of hybrid key switching (Han and Ki, "Better bootstrapping for
//! approximate homomorphic encryption").

mod pool;

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use lockstep_reference::kernels::{Convert, Dot, Linear, Ntt};
use lockstep_reference::rns::{Conversion, DotJob, Factor, LinearJob, Modulus, NttJob, RingSpec};
use lockstep_reference::{Backend, Kernel, Rows, Source, Tables};
use parking_lot::Mutex;

pub use pool::Poly;
use pool::Pool;

use crate::device::Pending;
use crate::{Device, Result};

/// The primes of a polynomial's limbs, as positions in its ring.
pub(crate) type Basis = Vec<u32>;

/// What determines a basis conversion of x: it gives `[multiplier * x] / divisors`.
#[derive(PartialEq, Eq, Hash)]
struct ConversionKey {
    from: Basis,
    to: Basis,
    multiplier: u64,
    divisors: Vec<u64>,
}

/// The automorphism that takes X to X^`galois`.
#[derive(Clone, Copy)]
pub(crate) struct Automorphism {
    pub galois: u32,
}

impl Automorphism {
    pub const IDENTITY: Self = Self { galois: 1 };
}

/// A ring on a device. Its calls are queued.
pub struct DeviceRing {
    backend: Arc<dyn Backend>,
    spec: RingSpec,
    tables: Tables,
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

/// BFV's encoding: round(Q·m/t) for each coefficient m, in each limb.
///
/// This equals (Q·m − r)/t, where r is the residue of Q·m modulo t that is nearest to zero. Q vanishes modulo each limb's
/// prime, which leaves −r/t.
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

impl DeviceRing {
    /// Puts the tables of some primes on a device.
    pub fn new(device: &Device, size: usize, primes: &[u64]) -> Result<Self> {
        let backend = crate::device::backend(device).clone();
        let spec = RingSpec::new(size, primes)?;
        Ok(Self {
            tables: backend.load(&Source::Ring(spec.clone()))?,
            spec,
            pool: Pool::new(backend.clone()),
            backend,
            conversions: Mutex::default(),
        })
    }

    pub fn modulus(&self, prime: u32) -> &Modulus {
        &self.spec.moduli()[prime as usize]
    }

    /// The primes of a basis.
    pub fn primes(&self, basis: &[u32]) -> Vec<u64> {
        basis.iter().map(|&prime| self.modulus(prime).q).collect()
    }

    fn alloc(&self, basis: &[u32], parts: usize, inputs: &[&Poly]) -> Result<Poly> {
        self.pool.take(self.spec.width(), basis, parts, inputs)
    }

    fn run<const SOURCES: usize>(
        &self,
        kernel: impl Kernel,
        from: [Option<&Poly>; SOURCES],
        to: &mut Poly,
    ) -> Result<()> {
        let from: [Option<&Rows>; SOURCES] = from.map(|source| source.map(|poly| &poly.rows));
        Ok(kernel.run(&*self.backend, Some(&self.tables), from, &mut to.rows)?)
    }

    /// Takes canonical residues, by part and then limb, in pieces of whole limbs.
    pub fn upload(&self, basis: &[u32], pieces: &[&[u64]]) -> Result<Poly> {
        let rows = |words: &&[u64]| words.len() / self.spec.size();
        let mut poly = self.alloc(basis, pieces.iter().map(rows).sum::<usize>() / basis.len(), &[])?;
        let mut row = 0;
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
        let job = |(to, (_, _, prime))| NttJob { from: to, from_prime: prime, to, prime };
        let jobs: Vec<_> = (0..).zip(limbs(poly.parts, &poly.basis)).map(job).collect();
        poly.pending = Pending::after(&*self.backend, [&poly.pending]);
        self.run(Ntt { inverse, jobs }, [None], poly)
    }

    /// The coefficients of some parts of a transform, in its limbs from `first_limb` on.
    pub fn coefficients(
        &self,
        poly: &Poly,
        parts: std::ops::Range<usize>,
        first_limb: usize,
    ) -> Result<Poly> {
        let mut result = self.alloc(&poly.basis[first_limb..], parts.len(), &[poly])?;
        let job = |(to, (part, limb, prime))| NttJob {
            from: poly.row(parts.start + part, first_limb + limb),
            from_prime: prime,
            to,
            prime,
        };
        let jobs: Vec<_> = (0..).zip(limbs(result.parts, &result.basis)).map(job).collect();
        self.run(Ntt { inverse: true, jobs }, [Some(poly)], &mut result)?;
        Ok(result)
    }

    /// The sum of one or two terms, in the first `count` limbs. It has as many parts as the first term.
    pub(crate) fn combine(&self, count: usize, terms: &[Term<'_>]) -> Result<Poly> {
        self.linear(count, terms, None, Automorphism::IDENTITY)
    }

    /// The same, with a constant, given by its residues, added to part 0, and then under an automorphism.
    pub(crate) fn linear(
        &self,
        count: usize,
        terms: &[Term<'_>],
        constant: Option<&[u64]>,
        automorphism: Automorphism,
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
            LinearJob {
                from: [0, 1].map(|side| term(side).map_or(0, |term| term.0.row(part, limb))),
                factors: [0, 1].map(|side| term(side).map_or(Factor::default(), |_| factors[side][limb])),
                constant: constant.filter(|_| part == 0).map_or(0, |constant| constant[limb]),
                to,
                prime,
            }
        };
        let jobs: Vec<_> = (0..).zip(limbs(result.parts, &result.basis)).map(job).collect();
        let from = [terms.first(), terms.last()].map(|term| term.map(|term| term.0));
        self.run(Linear { galois: automorphism.galois, jobs }, from, &mut result)?;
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
            LinearJob { from: [to; 2], to, prime, factors, constant: 0 }
        };
        let jobs: Vec<_> = (0..).zip(limbs(poly.parts, &poly.basis)).map(job).collect();
        poly.pending =
            Pending::after(&*self.backend, term.iter().map(|term| &term.0.pending).chain([&poly.pending]));
        self.run(
            Linear { galois: Automorphism::IDENTITY.galois, jobs },
            [None, term.map(|term| term.0)],
            poly,
        )
    }

    /// The tensor product of two ciphertexts in transform form, added to `sum` if there is one.
    pub fn tensor(&self, a: &Poly, b: &Poly, sum: Option<&Poly>) -> Result<Poly> {
        let mut result = self.alloc(&a.basis, a.parts + b.parts - 1, &[a, b, sum.unwrap_or(a)])?;
        let job = |(to, (part, limb, prime)): (u32, (usize, usize, u32))| {
            let first = part.saturating_sub(b.parts - 1);
            DotJob {
                from: [a.row(first, limb), b.row(part - first, limb), to],
                steps: [a.basis.len() as i32, -(b.basis.len() as i32)],
                terms: (part.min(a.parts - 1) + 1 - first) as u32,
                factor: sum.is_some().into(),
                to,
                prime,
            }
        };
        let jobs: Vec<_> = (0..).zip(limbs(result.parts, &result.basis)).map(job).collect();
        self.run(Dot { jobs }, [a, b, sum.unwrap_or(a)].map(Some), &mut result)?;
        Ok(result)
    }

    /// The gadget product of hybrid key switching: for each of two parts, the sum of the digits times the key's polynomials.
    ///
    /// The key has a pair of parts for each digit, and at least the digits' primes. The first `added` parts of `addend` are
    /// added too, multiplied by the special primes so that they survive the [`mod_down`](Self::mod_down) that follows.
    pub fn gadget_product(&self, digits: &Poly, key: &Poly, addend: &Poly, added: usize) -> Result<Poly> {
        let mut result = self.alloc(&digits.basis, 2, &[digits, key, addend])?;
        let special = self.primes(&digits.basis[addend.basis.len()..]);
        let in_key = |prime: u32| key.basis.iter().position(|&own| own == prime).unwrap_or(0);
        let job = |(to, (part, limb, prime)): (u32, (usize, usize, u32))| DotJob {
            from: [limb as u32, key.row(part, in_key(prime)), addend.row(part, limb)],
            steps: [digits.basis.len() as i32, 2 * key.basis.len() as i32],
            terms: digits.parts as u32,
            factor: if part < added { self.modulus(prime).product(special.iter().copied()) } else { 0 },
            to,
            prime,
        };
        let jobs: Vec<_> = (0..).zip(limbs(2, &result.basis)).map(job).collect();
        self.run(Dot { jobs }, [digits, key, addend].map(Some), &mut result)?;
        Ok(result)
    }

    fn conversion(&self, key: ConversionKey) -> Arc<Conversion> {
        let mut known = self.conversions.lock();
        let build = |ConversionKey { from, to, multiplier, divisors }: &ConversionKey| {
            let outer = |m: &Modulus| m.inverse(m.product(divisors.iter().copied()));
            Arc::new(Conversion::new(self.spec.moduli(), from, to, |_| *multiplier, outer))
        };
        known.entry(key).or_insert_with_key(build).clone()
    }

    /// Basis conversion. Each coefficient x becomes the representative of `multiplier * x` that is nearest to zero, times the
    /// inverse of the divisors in the new basis.
    pub fn convert(&self, poly: &Poly, basis: &[u32], multiplier: u64, divisors: &[u64]) -> Result<Poly> {
        let mut result = self.alloc(basis, poly.parts, &[poly])?;
        let how = self.conversion(ConversionKey {
            from: poly.basis.clone(),
            to: basis.to_vec(),
            multiplier,
            divisors: divisors.to_vec(),
        });
        let jobs: Vec<_> = (0..poly.parts).map(|part| [poly.row(part, 0), result.row(part, 0)]).collect();
        self.run(Convert { how, jobs }, [Some(poly)], &mut result)?;
        Ok(result)
    }

    /// ModUp. Decomposes some parts, given as coefficients, into digits of `digit_limbs` limbs each, and returns each digit's
    /// representative nearest to zero as a transform in `basis`.
    pub fn mod_up(
        &self,
        poly: &Poly,
        parts: std::ops::Range<usize>,
        digit_limbs: usize,
        basis: &[u32],
    ) -> Result<Poly> {
        let digits = poly.basis.len().div_ceil(digit_limbs);
        let mut result = self.alloc(basis, parts.len() * digits, &[poly])?;
        let source = |part: usize| poly.row(parts.start + part / digits, part % digits * digit_limbs);
        if digit_limbs == 1 {
            let job = |(to, (part, _, prime))| NttJob {
                from: source(part),
                from_prime: poly.basis[part % digits],
                to,
                prime,
            };
            let jobs: Vec<_> = (0..).zip(limbs(result.parts, basis)).map(job).collect();
            self.run(Ntt { inverse: false, jobs }, [Some(poly)], &mut result)?;
            return Ok(result);
        }
        for (first, primes) in poly.basis.chunks(digit_limbs).enumerate() {
            let how = self.conversion(ConversionKey {
                from: primes.to_vec(),
                to: basis.to_vec(),
                multiplier: 1,
                divisors: Vec::new(),
            });
            let jobs: Vec<_> = (first..result.parts)
                .step_by(digits)
                .map(|part| [source(part), result.row(part, 0)])
                .collect();
            self.run(Convert { how, jobs }, [Some(poly)], &mut result)?;
        }
        self.transform(&mut result, false)?;
        Ok(result)
    }

    /// ModDown. Divides a transform by the primes after its first `keep`, rounds, and applies an automorphism.
    pub(crate) fn mod_down(&self, poly: &Poly, keep: usize, automorphism: Automorphism) -> Result<Poly> {
        let (kept, dropped) = poly.basis.split_at(keep);
        let remainder =
            self.mod_up(&self.coefficients(poly, 0..poly.parts, keep)?, 0..poly.parts, dropped.len(), kept)?;
        let divisors = self.primes(dropped);
        let inverse = |m: &Modulus| m.inverse(m.product(divisors.iter().copied()));
        self.linear(
            keep,
            &[Term(poly, &inverse), Term(&remainder, &|m| m.sub(0, inverse(m)))],
            None,
            automorphism,
        )
    }
}
