//! The primes, tables and job types of the RNS kernels.

mod modulus;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

pub use modulus::{Factor, MAX_BITS, Modulus, is_prime};

use crate::Result;
use crate::fault::require;

/// The fewest coefficients in a polynomial.
pub const MIN_SIZE: usize = 1 << 10;
/// The most coefficients in a polynomial.
pub const MAX_SIZE: usize = 1 << 17;
/// The most terms in a sum, which then fits 128 bits with a constant.
pub const MAX_TERMS: usize = 63;

/// One limb's transform.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct NttJob {
    /// The source row.
    pub from: u32,
    /// The prime of the source row. If it differs from `prime`, which only a forward transform allows, each residue
    /// is lifted to its representative nearest to zero.
    pub from_prime: u32,
    /// The target row.
    pub to: u32,
    /// The prime to work in.
    pub prime: u32,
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
    fingerprint: u128,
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
        let weights: Vec<u64> = weights.collect();
        let sources: Vec<_> = from.iter().enumerate().map(source).collect();
        let primes = from.iter().chain(to).map(|prime| modulus(prime).q);
        let factors = sources.iter().map(|source| source.1.value);
        let all: Vec<u64> = [from.len() as u64]
            .into_iter()
            .chain(primes)
            .chain(factors)
            .chain(weights.iter().copied())
            .collect();
        Self {
            sources,
            targets: to.to_vec(),
            weights,
            fingerprint: xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&all)),
        }
    }

    /// A hash of the primes and the constants, by which a device finds the tables that it has made of them.
    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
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

/// The size of a ring's polynomials, and primes that suit it. Jobs name the primes by their positions.
#[derive(Clone, Debug)]
pub struct RingSpec {
    size: usize,
    moduli: Arc<[Modulus]>,
}

impl RingSpec {
    /// Checks the size and the primes.
    pub fn new(size: usize, primes: &[u64]) -> Result<Self> {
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
        Ok(Self { size, moduli: primes.iter().copied().map(Modulus::new).collect() })
    }

    /// Coefficients in a polynomial.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The 32-bit words in a limb.
    pub fn width(&self) -> usize {
        2 * self.size
    }

    /// The primes.
    pub fn moduli(&self) -> &[Modulus] {
        &self.moduli
    }
}
