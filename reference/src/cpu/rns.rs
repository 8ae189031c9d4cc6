//! The RNS family on the CPU. Threads share the rows of a call.

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use super::ntt::Ntt;
use super::simd::{Kernel, Lanes, Prefetch, unroll};
use super::{ALIGN, Cpu, words, words_mut};
use crate::rns::{
    Conversion, DeviceRing, Dot, Linear, MAX_TERMS, Modulus, Rns, Transform, check_ring, galois_source,
};
use crate::{Result, Rows};

/// Coefficients whose sums stay in the cache while their terms are added.
const PIECE: usize = 256;

/// The limbs of a buffer.
#[derive(Clone, Copy)]
struct Limbs<'a>(&'a [u64], usize);

impl<'a> Limbs<'a> {
    fn of(rows: &'a Rows) -> Result<Self> {
        Ok(Self(cast_slice(words(rows)?), rows.width() / 2))
    }

    fn row(self, row: usize) -> &'a [u64] {
        &self.0[row * self.1..][..self.1]
    }
}

/// Residues of one prime, taken to another through their representatives nearest to zero.
struct Lift<'a>(&'a Modulus, &'a Modulus, &'a mut [u64]);

impl Kernel for Lift<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, _: S) {
        let (from, to) = (*self.0, *self.1);
        if from.q / 2 < to.q {
            for word in self.2 {
                let centred = from.centred(*word);
                *word = (centred as u64).wrapping_add(to.q & (centred >> 63) as u64);
            }
        } else {
            lift_far(from, to, self.2);
        }
    }
}

#[inline(never)]
fn lift_far(from: Modulus, to: Modulus, limb: &mut [u64]) {
    limb.iter_mut().for_each(|word| *word = to.reduce_signed(from.centred(*word)));
}

fn linear(m: Modulus, from: [Option<Limbs<'_>>; 2], galois: u32, job: &Linear, to: &mut [u64]) {
    let used = [0, 1].map(|side| job.factors[side].value != 0);
    let rows =
        [0, 1].map(|side| from[side].filter(|_| used[side]).map(|limbs| limbs.row(job.from[side] as usize)));
    let size = to.len();
    for (i, to) in to.iter_mut().enumerate() {
        let source = if galois == 1 { i } else { galois_source(i, galois, size) };
        let [a, b] = [0, 1].map(|side| m.scale(rows[side].map_or(*to, |row| row[source]), job.factors[side]));
        *to = m.add(m.add(a, b), job.constant);
    }
}

/// The key is too large for the cache, so each piece is asked for while the one before it is multiplied.
fn dot(m: Modulus, from: [Limbs<'_>; 3], job: &Dot, to: &mut [u64]) {
    let piece = |side: usize, k: u32, start: usize| {
        from[side].row(job.row(side, k)).get(start..start + PIECE).unwrap_or(&[])
    };
    for (start, to) in (0..).step_by(PIECE).zip(to.chunks_mut(PIECE)) {
        let mut sums = [0u128; PIECE];
        if job.factor != 0 {
            let words = &from[2].row(job.from[2] as usize)[start..];
            sums.iter_mut()
                .zip(words)
                .for_each(|(sum, &word)| *sum = u128::from(word) * u128::from(job.factor));
        }
        for k in 0..job.terms {
            let [a, b] = [0, 1].map(|side| piece(side, k, start).as_chunks::<8>().0);
            let mut ahead = [0, 1].map(|side| Prefetch::new(piece(side, k, start + PIECE)));
            for ((sums, a), b) in sums.as_chunks_mut::<8>().0.iter_mut().zip(a).zip(b) {
                unroll!(i in 8 => { sums[i] = sums[i].wrapping_add(u128::from(a[i]) * u128::from(b[i])) });
                ahead.iter_mut().for_each(|ahead| ahead.advance(1));
            }
        }
        to.iter_mut().zip(sums).for_each(|(to, sum)| *to = m.reduce_wide(sum));
    }
}

/// Converts one piece of each source limb, from coefficient `start` on, to a piece of each target.
fn convert(
    moduli: &[Modulus],
    how: &Conversion,
    from: Limbs<'_>,
    (first, start): (usize, usize),
    to: &mut [&mut [u64]],
    scaled: &mut [u64],
) {
    let terms = how.sources().len() + 1;
    let scaled = &mut scaled[..PIECE * terms];
    scaled.chunks_exact_mut(terms).for_each(|terms| terms[terms.len() - 1] = 1 << 55);
    for (k, &(prime, factor)) in how.sources().iter().enumerate() {
        let m = moduli[prime as usize];
        for (terms, &word) in scaled.chunks_exact_mut(terms).zip(&from.row(first + k)[start..]) {
            terms[k] = m.scale(word, factor);
            terms[terms.len() - 1] += m.fraction(terms[k]);
        }
    }
    scaled.chunks_exact_mut(terms).for_each(|terms| terms[terms.len() - 1] >>= 56);
    for ((prime, weights), to) in how.targets().zip(to) {
        let m = moduli[prime as usize];
        for (to, terms) in to.iter_mut().zip(scaled.chunks_exact(terms)) {
            *to = m.reduce_wide(
                terms
                    .iter()
                    .zip(weights)
                    .fold(0, |sum, (&a, &b)| sum.wrapping_add(u128::from(a) * u128::from(b))),
            );
        }
    }
}

impl Cpu {
    /// Calls `each` on every job and its target row. The rows grow from job to job.
    fn for_each_job<J: Sync>(
        &self,
        jobs: &[J],
        row: fn(&J) -> u32,
        to: &mut Rows,
        each: impl Fn(&J, &mut [u64]) + Sync,
    ) -> Result<()> {
        let (size, first) = (to.width() / 2, jobs.first().map_or(0, row));
        let rows = first as usize..jobs.last().map_or(0, |job| row(job) as usize + 1);
        let limbs = cast_slice_mut(words_mut(to)?)[rows.start * size..rows.end * size]
            .par_chunks_mut(size)
            .enumerate();
        self.workers.for_each(limbs, |(i, limb)| {
            if let Ok(job) = jobs.binary_search_by_key(&(first + i as u32), row) {
                each(&jobs[job], limb);
            }
        })
    }
}

impl Rns for Cpu {
    fn load_ring(&self, size: usize, primes: &[u64]) -> Result<DeviceRing> {
        let moduli = check_ring(size, primes)?;
        let tables: Vec<Ntt> =
            self.workers.run(|| Ok(moduli.par_iter().map(|&m| Ntt::new(self.level, size, m)).collect()))?;
        Ok(DeviceRing::new(size, moduli, tables))
    }

    fn ntt(
        &self,
        ring: &DeviceRing,
        inverse: bool,
        from: Option<&Rows>,
        jobs: &[Transform],
        to: &mut Rows,
    ) -> Result<()> {
        ring.check_ntt(inverse, from, jobs, to)?;
        let (tables, from, moduli) =
            (ring.storage::<Vec<Ntt>>()?, from.map(Limbs::of).transpose()?, ring.moduli());
        self.for_each_job(
            jobs,
            |job| job.to,
            to,
            |job, limb| {
                if let Some(from) = from {
                    limb.copy_from_slice(from.row(job.from as usize));
                }
                if job.from_prime != job.prime {
                    self.level.run(Lift(&moduli[job.from_prime as usize], &moduli[job.prime as usize], limb));
                }
                tables[job.prime as usize].run(inverse, limb);
            },
        )
    }

    fn linear(
        &self,
        ring: &DeviceRing,
        from: [Option<&Rows>; 2],
        galois: u32,
        jobs: &[Linear],
        to: &mut Rows,
    ) -> Result<()> {
        ring.check_linear(from, galois, jobs, to)?;
        let from = [from[0].map(Limbs::of).transpose()?, from[1].map(Limbs::of).transpose()?];
        self.for_each_job(
            jobs,
            |job| job.to,
            to,
            |job, limb| linear(ring.moduli()[job.prime as usize], from, galois, job, limb),
        )
    }

    fn dot(&self, ring: &DeviceRing, from: [&Rows; 3], jobs: &[Dot], to: &mut Rows) -> Result<()> {
        ring.check_dot(from, jobs, to)?;
        let from = [Limbs::of(from[0])?, Limbs::of(from[1])?, Limbs::of(from[2])?];
        self.for_each_job(
            jobs,
            |job| job.to,
            to,
            |job, limb| dot(ring.moduli()[job.prime as usize], from, job, limb),
        )
    }

    /// Here threads share the coefficients, since every target needs every source.
    fn convert(
        &self,
        ring: &DeviceRing,
        how: &Conversion,
        from: &Rows,
        jobs: &[[u32; 2]],
        to: &mut Rows,
    ) -> Result<()> {
        ring.check_convert(how, from, jobs, to)?;
        let (size, targets, from, to) =
            (ring.size(), how.targets().len(), Limbs::of(from)?, cast_slice_mut::<_, u64>(words_mut(to)?));
        for job in jobs.iter().filter(|_| targets > 0) {
            let limbs = to[job[1] as usize * size..].chunks_mut(size).take(targets);
            let mut limbs: Vec<_> = limbs.map(|limb| limb.chunks_mut(PIECE)).collect();
            let mut pieces = Vec::with_capacity(size / PIECE * targets);
            (0..size / PIECE).for_each(|_| pieces.extend(limbs.iter_mut().filter_map(Iterator::next)));
            self.workers.try_for_each(pieces.par_chunks_mut(targets).enumerate(), |(piece, to)| {
                self.workers.with_scratch(|stack| {
                    let (scaled, _) = stack.make_aligned_raw(PIECE * (MAX_TERMS + 1), ALIGN);
                    convert(ring.moduli(), how, from, (job[0] as usize, piece * PIECE), to, scaled);
                })
            })?;
        }
        Ok(())
    }
}
