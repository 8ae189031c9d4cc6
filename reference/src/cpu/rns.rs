//! The RNS family on the CPU. Threads share the rows of a call.

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::conversion::{self, Convert, PIECE};
use super::halves::{self, Halves};
use super::ntt::Ntt;
use super::simd::{Kernel, Lanes};
use super::sum::{self, Share, Sum};
use super::{Cpu, words, words_mut};
use crate::kernels;
use crate::rns::{Modulus, NttJob, RingSpec};
use crate::{Inputs, Result, Rows, Runs};

/// The limbs of a buffer.
#[derive(Clone, Copy)]
pub(super) struct Limbs<'a>(&'a [u64], usize);

impl<'a> Limbs<'a> {
    fn of(rows: &'a Rows) -> Result<Self> {
        Ok(Self(cast_slice(words(rows)?), rows.width() / 2))
    }

    pub fn row(self, row: usize) -> &'a [u64] {
        &self.0[row * self.1..][..self.1]
    }
}

/// Residues of one prime, taken to another through their representatives nearest to zero. Without a source, in place.
struct Lift<'a> {
    primes: [Modulus; 2],
    from: Option<&'a [u64]>,
    to: &'a mut [u64],
}

impl Lift<'_> {
    #[inline(always)]
    fn each(self, lift: impl Fn(i64) -> u64) {
        let m = self.primes[0];
        match self.from {
            Some(from) => self.to.iter_mut().zip(from).for_each(|(to, &from)| *to = lift(m.centred(from))),
            None => self.to.iter_mut().for_each(|word| *word = lift(m.centred(*word))),
        }
    }

    /// Not inlined into a vector level, where the compiler would spread words over vectors that cannot multiply them.
    #[inline(never)]
    fn far(self) {
        let to = self.primes[1];
        self.each(|x| to.reduce_signed(x));
    }
}

impl Kernel for Lift<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, _: S) {
        let [from, to] = self.primes.map(|m| m.q);
        if from / 2 < to { self.each(|x| (x as u64).wrapping_add(to & (x >> 63) as u64)) } else { self.far() }
    }
}

/// Replaces each word x of a limb by (dividend − x) · inverse.
struct Divide<'a> {
    m: Modulus,
    dividend: &'a [u64],
    inverse: u64,
    limb: &'a mut [u64],
}

impl Kernel for Divide<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, s: S) {
        let a = Halves::new(s, self.m.q);
        let inverse = a.repeat(halves::factor(&self.m, self.inverse));
        let (dividend, limb): (&[S::u64s], &mut [S::u64s]) =
            (cast_slice(self.dividend), cast_slice_mut(self.limb));
        for (x, &dividend) in limb.iter_mut().zip(dividend) {
            *x = a.canonical(a.mul(s.sub_u64s(dividend, *x), inverse));
        }
    }
}

/// Each job with its target row. `target` gives that row, which grows from job to job, and the prime. Jobs of one prime come
/// together, since they read the same twiddles or digits.
fn with_targets<'a, J>(
    jobs: &'a [J],
    target: fn(&J) -> (u32, u32),
    to: &'a mut Rows,
) -> Result<Vec<(&'a J, &'a mut [u64])>> {
    let size = to.width() / 2;
    let mut limbs = (0..).zip(cast_slice_mut(words_mut(to)?).chunks_mut(size));
    let with_limb = |job| Some((job, limbs.find(|limb| limb.0 == target(job).0)?.1));
    let mut work: Vec<_> = jobs.iter().filter_map(with_limb).collect();
    work.sort_by_key(|work| target(work.0).1);
    Ok(work)
}

impl Cpu {
    /// The twiddles of every prime.
    pub(super) fn load_ring(&self, ring: &RingSpec) -> Result<Vec<Ntt>> {
        let tables = ring.moduli().par_iter().map(|&modulus| Ntt::new(self.level, ring.size(), modulus));
        self.workers.run(|| Ok(tables.collect()))
    }
}

impl Runs<kernels::Ntt> for Cpu {
    fn execute(&self, call: &kernels::Ntt, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let tables = inputs.storage::<Vec<Ntt>>()?;
        let moduli = inputs.ring()?.moduli();
        let from = inputs.from[0].map(Limbs::of).transpose()?;
        let dividends = inputs.from.get(1).copied().flatten().map(Limbs::of).transpose()?;
        let transform = |(&(index, job), limb): (&(usize, &NttJob), &mut [u64])| {
            let from = from.map(|from| from.row(job.from as usize));
            if job.from_prime != job.prime {
                let primes = [job.from_prime, job.prime].map(|prime| moduli[prime as usize]);
                self.level.run(Lift { primes, from, to: limb });
            } else if let Some(from) = from {
                limb.copy_from_slice(from);
            }
            tables[job.prime as usize].run(call.inverse, limb);
            if let Some((division, dividends)) = call.divisions.get(index).zip(dividends) {
                let dividend = dividends.row(division.dividend as usize);
                self.level.run(Divide {
                    m: moduli[job.prime as usize],
                    dividend,
                    inverse: division.inverse,
                    limb,
                });
            }
        };
        let jobs: Vec<_> = call.jobs.iter().enumerate().collect();
        let work = with_targets(&jobs, |(_, job)| (job.to, job.prime), to)?;
        self.workers.for_each(work.into_par_iter(), transform)
    }
}

impl Runs<kernels::SumOfProducts> for Cpu {
    fn execute(&self, call: &kernels::SumOfProducts, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let moduli = inputs.ring()?.moduli();
        let from = (0..inputs.from.len()).map(|index| Limbs::of(inputs.source(index)?));
        let from = &from.collect::<Result<Vec<_>>>()?;
        let size = to.width() / 2;
        let (jobs, limbs): (Vec<_>, Vec<_>) =
            with_targets(&call.jobs, |job| (job.to, job.prime), to)?.into_iter().unzip();
        let sum = |job| {
            let (products, multiples) = call.terms_of(job);
            Sum { m: moduli[job.prime as usize], from, job, products, multiples }
        };
        let (sums, mut limbs): (Vec<_>, _) = (jobs.into_iter().map(sum).collect(), limbs.into_iter());
        let groups =
            sums.chunk_by(|a, b| a.job.prime == b.job.prime && a.job.products > 0 && b.job.products > 0);
        let mut groups: Vec<_> = groups.map(|sums| (sums, sum::targets(sums, &mut limbs, size))).collect();
        // Each share is about as much work as one sum, and has whole blocks.
        let shares = groups.iter_mut().flat_map(|(sums, targets)| {
            let length = (targets.len() / sums.len()).next_multiple_of(sums.len());
            targets.chunks_mut(length).map(|targets| Share { sums, targets, size })
        });
        self.workers.for_each(shares.collect::<Vec<_>>().into_par_iter(), |share| self.level.run(share))
    }
}

/// Here threads share the coefficients, since every target needs every source.
impl Runs<kernels::Convert> for Cpu {
    fn execute(&self, call: &kernels::Convert, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let ring = inputs.ring()?;
        let (size, moduli) = (ring.size(), ring.moduli());
        let from = Limbs::of(inputs.source(0)?)?;
        let to = cast_slice_mut::<_, u64>(words_mut(to)?);
        for job in call.jobs.iter().filter(|job| job.how.targets().len() > 0) {
            let (how, targets) = (&*job.how, job.how.targets().len());
            let weights = &conversion::weights(moduli, how);
            let limbs = to[job.to as usize * size..].chunks_mut(size).take(targets);
            let mut limbs: Vec<_> = limbs.map(|limb| limb.chunks_mut(PIECE)).collect();
            let mut pieces = Vec::with_capacity(size / PIECE * targets);
            (0..size / PIECE).for_each(|_| pieces.extend(limbs.iter_mut().filter_map(Iterator::next)));
            self.workers.try_for_each(pieces.par_chunks_mut(targets).enumerate(), |(piece, to)| {
                let from = &from.0[job.from as usize * size + piece * PIECE..];
                self.workers.with_scratch(|stack| {
                    self.level.run(Convert { moduli, how, weights, from, size, to, stack })
                })
            })?;
        }
        Ok(())
    }
}
