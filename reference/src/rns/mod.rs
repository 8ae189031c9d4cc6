//! The RNS family of kernels, and the checks of their arguments that all backends share.
//!
//! A row is one *limb*: a polynomial's residues modulo one prime, as 64-bit words. A call has a job for each row that it
//! writes, so it serves any number of limbs and polynomials. Inputs and results are canonical residues, so every exact
//! method gives the same bytes. Where a source buffer is optional, `None` means the target, and then a job reads only
//! the row that it writes.

mod modulus;

use std::any::Any;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

pub use modulus::{Factor, MAX_BITS, Modulus, is_prime};

use crate::backend::foreign;
use crate::fault::require;
use crate::{Result, Rows};

/// The fewest coefficients in a polynomial.
pub const MIN_SIZE: usize = 1 << 10;
/// The most coefficients in a polynomial.
pub const MAX_SIZE: usize = 1 << 17;
/// The most products in a sum, which then fits 128 bits with one more.
pub const MAX_TERMS: usize = 63;

/// Batched kernels on limbs that stay on the device.
pub trait Rns {
    /// Puts the tables of some primes on the device. Jobs name the primes by their positions.
    fn load_ring(&self, size: usize, primes: &[u64]) -> Result<DeviceRing>;
    /// The negacyclic transform or its inverse. Word `i` of a transform is the polynomial's value at ψ^(2r + 1), where
    /// ψ is the smallest primitive 2N-th root, and `r` is `i` with its bits reversed.
    fn ntt(
        &self,
        ring: &DeviceRing,
        inverse: bool,
        from: Option<&Rows>,
        jobs: &[Transform],
        to: &mut Rows,
    ) -> Result<()>;
    /// Linear combinations. Unless `galois` is 1, the inputs are transforms, and X becomes X^`galois` in them.
    fn linear(
        &self,
        ring: &DeviceRing,
        from: [Option<&Rows>; 2],
        galois: u32,
        jobs: &[Linear],
        to: &mut Rows,
    ) -> Result<()>;
    /// Sums of pointwise products: plain and tensor products, and the inner product with a key.
    fn dot(&self, ring: &DeviceRing, from: [&Rows; 3], jobs: &[Dot], to: &mut Rows) -> Result<()>;
    /// Takes coefficients to other primes. Each job is the first of its source rows, and the first of its target rows.
    fn convert(
        &self,
        ring: &DeviceRing,
        how: &Conversion,
        from: &Rows,
        jobs: &[[u32; 2]],
        to: &mut Rows,
    ) -> Result<()>;
}

/// One limb's transform.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Transform {
    /// The source row.
    pub from: u32,
    /// The prime of the source row. If it is another, the residues nearest to zero are taken; only forward.
    pub from_prime: u32,
    /// The target row.
    pub to: u32,
    /// The prime to work in.
    pub prime: u32,
}

/// `factors[0] * a + factors[1] * b + constant`. A row whose factor is zero is not read.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Linear {
    /// The row in each source.
    pub from: [u32; 2],
    /// The target row.
    pub to: u32,
    /// The prime to work in.
    pub prime: u32,
    /// The factors.
    pub factors: [Factor; 2],
    /// A residue added to every word, which in a transform adds a constant polynomial.
    pub constant: u64,
}

/// The sum over `k < terms` of the products of row `from[i] + k * steps[i]` of the first two sources, and `factor` times
/// row `from[2]` of the third, which is not read if that is zero.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Dot {
    /// The first row in each source.
    pub from: [u32; 3],
    /// The rows from one term to the next.
    pub steps: [i32; 2],
    /// How many products there are.
    pub terms: u32,
    /// The target row.
    pub to: u32,
    /// The prime to work in.
    pub prime: u32,
    /// A residue.
    pub factor: u64,
}

impl Dot {
    /// The row of term `k` in source `side`.
    pub fn row(&self, side: usize, k: u32) -> usize {
        (i64::from(self.from[side]) + i64::from(self.steps[side]) * i64::from(k)) as usize
    }
}

/// Takes x, known modulo a product of primes Q, to `outer * [inner * x]` modulo other primes. The brackets give the
/// representative nearest to zero; within 2^-48 of ±Q/2 they may give the other one, but on every backend alike.
///
/// This is the conversion of Halevi, Polyakov and Shoup, "An improved RNS variant of the BFV homomorphic encryption
/// scheme", with integers in place of its floating point.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// Each source prime, and what its residues are multiplied by first.
    sources: Vec<(u32, Factor)>,
    targets: Vec<u32>,
    /// For each target: the weight of each source, and that of the overflow.
    weights: Vec<u64>,
}

impl Conversion {
    /// `inner` and `outer` give those numbers' residues. The positions must be among the moduli.
    pub fn new(
        moduli: &[Modulus],
        from: &[u32],
        to: &[u32],
        inner: impl Fn(&Modulus) -> u64,
        outer: impl Fn(&Modulus) -> u64,
    ) -> Self {
        let modulus = |prime: &u32| &moduli[*prime as usize];
        // The product of all the sources but one; or of all of them, for a position past the last.
        let others = |m: &Modulus, skip: usize| {
            m.product(from.iter().enumerate().filter(|other| other.0 != skip).map(|other| modulus(other.1).q))
        };
        let source = |(i, prime): (usize, &u32)| {
            let m = modulus(prime);
            (*prime, m.factor(m.mul(inner(m), m.inverse(others(m, i)))))
        };
        let weights = to.iter().map(modulus).flat_map(|m| {
            let outer = outer(m);
            (0..=from.len()).map(move |i| {
                m.mul(others(m, i), if i < from.len() { outer } else { m.sub(0, m.reduce(outer)) })
            })
        });
        Self {
            sources: from.iter().enumerate().map(source).collect(),
            targets: to.to_vec(),
            weights: weights.collect(),
        }
    }

    /// Each source prime, and its factor.
    pub fn sources(&self) -> &[(u32, Factor)] {
        &self.sources
    }

    /// Each target prime, with the weight of each source and then that of the overflow.
    pub fn targets(&self) -> impl ExactSizeIterator<Item = (u32, &[u64])> {
        self.targets.iter().copied().zip(self.weights.chunks(self.sources.len() + 1))
    }
}

/// The powers of a prime's smallest primitive 2N-th root, or of its inverse, in bit-reversed order: the twiddle of each
/// node in the tree of butterflies.
pub fn twiddles(modulus: &Modulus, size: usize, inverse: bool) -> Vec<u64> {
    let powers = |root: u64, step: u64| {
        std::iter::successors(Some(root), move |&power| Some(modulus.mul(power, step))).take(size)
    };
    let candidates = (2..).map(|base| modulus.pow(base, (modulus.q - 1) / (2 * size as u64)));
    let some =
        candidates.into_iter().find(|&root| modulus.pow(root, size as u64) == modulus.q - 1).unwrap_or(1);
    let root = powers(some, modulus.mul(some, some)).min().unwrap_or(1);
    let mut table = vec![0; size];
    for (exponent, power) in powers(1, if inverse { modulus.inverse(root) } else { root }).enumerate() {
        table[reversed(exponent, size)] = power;
    }
    table
}

/// An index with its log2(`size`) bits reversed.
#[inline(always)]
pub fn reversed(index: usize, size: usize) -> usize {
    index.reverse_bits() >> (size.leading_zeros() + 1)
}

/// The word of a transform that becomes word `index` when X becomes X^`galois`.
#[inline(always)]
pub fn galois_source(index: usize, galois: u32, size: usize) -> usize {
    reversed(((2 * reversed(index, size) + 1).wrapping_mul(galois as usize) / 2) & (size - 1), size)
}

/// The primes in a range that suit a ring, being 1 modulo twice its size, smallest first.
pub fn ring_primes(size: usize, range: Range<u64>) -> impl DoubleEndedIterator<Item = u64> {
    let step = 2 * size as u64;
    let [first, end] = [range.start, range.end].map(|bound| bound.saturating_sub(1).div_ceil(step));
    (first..end).map(move |k| k * step + 1).filter(|&q| is_prime(q))
}

/// Checks a ring's size and primes, and gives their moduli.
pub fn check_ring(size: usize, primes: &[u64]) -> Result<Vec<Modulus>> {
    require!(
        size.is_power_of_two() && (MIN_SIZE..=MAX_SIZE).contains(&size),
        "a ring of size {size} is not supported; use a power of two from {MIN_SIZE} to {MAX_SIZE}"
    );
    for (i, &q) in primes.iter().enumerate() {
        require!(
            is_prime(q) && q % (2 * size as u64) == 1,
            "{q} is not a prime of at most {MAX_BITS} bits that is 1 modulo {}",
            2 * size
        );
        require!(!primes[..i].contains(&q), "the prime {q} is there twice");
    }
    Ok(primes.iter().copied().map(Modulus::new).collect())
}

/// A ring's tables on a device.
pub struct DeviceRing {
    size: usize,
    moduli: Vec<Modulus>,
    storage: Box<dyn Any + Send + Sync>,
}

impl DeviceRing {
    /// Wraps a backend's own tables.
    pub fn new(size: usize, moduli: Vec<Modulus>, storage: impl Any + Send + Sync) -> Self {
        Self { size, moduli, storage: Box::new(storage) }
    }

    /// Coefficients in a polynomial.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The primes.
    pub fn moduli(&self) -> &[Modulus] {
        &self.moduli
    }

    /// The storage, for the backend that made it.
    pub fn storage<T: Any>(&self) -> Result<&T> {
        self.storage.downcast_ref().ok_or_else(foreign)
    }

    fn check_prime(&self, prime: u32) -> Result<()> {
        require!((prime as usize) < self.moduli.len(), "a job names prime {prime} of {}", self.moduli.len());
        Ok(())
    }

    fn check_source(&self, from: Option<&Rows>, row: usize, target: u32) -> Result<()> {
        require!(
            from.is_some() || row == target as usize,
            "a job in place reads row {row} and writes row {target}"
        );
        from.map_or(Ok(()), |from| from.holds(row.saturating_add(1), 2 * self.size))
    }

    /// Each job's target row and prime. The rows must grow from job to job.
    fn check_targets(&self, jobs: impl Iterator<Item = (usize, u32)>, to: &Rows) -> Result<()> {
        let mut rows = 0;
        for (row, prime) in jobs {
            require!(row >= rows, "a job writes row {row} after row {}", rows - 1);
            self.check_prime(prime)?;
            rows = row + 1;
        }
        to.holds(rows, 2 * self.size)
    }

    /// Checks the arguments of [`Rns::ntt`].
    pub fn check_ntt(&self, inverse: bool, from: Option<&Rows>, jobs: &[Transform], to: &Rows) -> Result<()> {
        for job in jobs {
            require!(!inverse || job.from_prime == job.prime, "an inverse transform cannot change its prime");
            self.check_prime(job.from_prime).and(self.check_source(from, job.from as usize, job.to))?;
        }
        self.check_targets(jobs.iter().map(|job| (job.to as usize, job.prime)), to)
    }

    /// Checks the arguments of [`Rns::linear`].
    pub fn check_linear(
        &self,
        from: [Option<&Rows>; 2],
        galois: u32,
        jobs: &[Linear],
        to: &Rows,
    ) -> Result<()> {
        require!(galois % 2 == 1, "the Galois element {galois} is not odd");
        for (job, side) in jobs
            .iter()
            .flat_map(|job| [(job, 0), (job, 1)])
            .filter(|(job, side)| job.factors[*side].value != 0)
        {
            require!(galois == 1 || from[side].is_some(), "an automorphism cannot work in place");
            self.check_source(from[side], job.from[side] as usize, job.to)?;
        }
        self.check_targets(jobs.iter().map(|job| (job.to as usize, job.prime)), to)
    }

    /// Checks the arguments of [`Rns::dot`].
    pub fn check_dot(&self, from: [&Rows; 3], jobs: &[Dot], to: &Rows) -> Result<()> {
        for job in jobs {
            require!(
                (1..=MAX_TERMS).contains(&(job.terms as usize)),
                "a sum has {} products, not 1 to {MAX_TERMS}",
                job.terms
            );
            for (side, k) in [(0, 0), (1, 0), (0, job.terms - 1), (1, job.terms - 1)] {
                self.check_source(Some(from[side]), job.row(side, k), job.to)?;
            }
            if job.factor != 0 {
                self.check_source(Some(from[2]), job.from[2] as usize, job.to)?;
            }
        }
        self.check_targets(jobs.iter().map(|job| (job.to as usize, job.prime)), to)
    }

    /// Checks the arguments of [`Rns::convert`].
    pub fn check_convert(&self, how: &Conversion, from: &Rows, jobs: &[[u32; 2]], to: &Rows) -> Result<()> {
        let sources = how.sources.len();
        require!(
            (1..=MAX_TERMS).contains(&sources),
            "a conversion has {sources} source primes, not 1 to {MAX_TERMS}"
        );
        how.sources.iter().try_for_each(|source| self.check_prime(source.0))?;
        jobs.iter().try_for_each(|job| from.holds(job[0] as usize + sources, 2 * self.size))?;
        self.check_targets(
            jobs.iter().flat_map(|job| (job[1] as usize..).zip(how.targets.iter().copied())),
            to,
        )
    }
}
