//! Sums of pointwise products, made a term at a time.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::doubles::{Doubles, SMALL_BITS};
use super::halves::{self, Halves};
use super::rns::Limbs;
use super::simd::{Kernel, Lanes};
use crate::rns::{DotJob, Modulus};

/// Sums of products of residues, in an arithmetic's own form. Zero is the same in all.
trait Products<S: pulp::Simd>: Copy {
    /// Sums stay in range if one term in four reduces.
    fn add(self, sum: S::u64s, x: S::u64s, y: S::u64s, reduce: bool) -> S::u64s;
    fn residue(self, sum: S::u64s) -> S::u64s;
}

impl<S: pulp::Simd> Products<S> for Doubles<S> {
    #[inline(always)]
    fn add(self, sum: S::u64s, x: S::u64s, y: S::u64s, reduce: bool) -> S::u64s {
        let sum = self.s.add_f64s(cast(sum), self.mul(self.of_word(x), self.of_word(y)));
        cast(if reduce { self.reduce(sum) } else { sum })
    }

    #[inline(always)]
    fn residue(self, sum: S::u64s) -> S::u64s {
        self.canonical(self.reduce(cast(sum)))
    }
}

/// With 2^64 as a factor, which undoes Montgomery's products.
impl<S: Lanes<L>, const L: usize> Products<S> for (Halves<S, L>, [S::u64s; 4]) {
    #[inline(always)]
    fn add(self, sum: S::u64s, x: S::u64s, y: S::u64s, _: bool) -> S::u64s {
        self.0.narrow(self.0.s.add_u64s(sum, self.0.montgomery(x, y)))
    }

    #[inline(always)]
    fn residue(self, sum: S::u64s) -> S::u64s {
        self.0.canonical(self.0.mul(sum, self.1))
    }
}

/// One job of [`Rns::dot`](crate::rns::Rns::dot).
pub(super) struct Sum<'a> {
    pub m: Modulus,
    pub from: [Limbs<'a>; 3],
    pub job: &'a DotJob,
    pub to: &'a mut [u64],
}

impl Sum<'_> {
    #[inline(always)]
    fn make<S: pulp::Simd>(self, s: S, a: impl Products<S>) {
        let Self { m, from, job, to } = self;
        let factor = s.splat_u64s(m.reduce(job.factor));
        let (sums, zero): (&mut [S::u64s], _) = (cast_slice_mut(to), s.splat_u64s(0));
        let start: &[S::u64s] =
            if job.factor == 0 { &[] } else { cast_slice(from[2].row(job.from[2] as usize)) };
        for term in 0..job.terms {
            let [x, y]: [&[S::u64s]; 2] = [0, 1].map(|side| cast_slice(from[side].row(job.row(side, term))));
            for (i, ((to, &x), &y)) in sums.iter_mut().zip(x).zip(y).enumerate() {
                let sum = match (term, start.get(i)) {
                    (0, None) => zero,
                    (0, Some(&z)) => a.add(zero, z, factor, false),
                    _ => *to,
                };
                let sum = a.add(sum, x, y, term % 4 == 3);
                *to = if term + 1 == job.terms { a.residue(sum) } else { sum };
            }
        }
    }
}

impl Kernel for Sum<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, s: S) {
        let m = self.m;
        if m.q >> SMALL_BITS == 0 {
            self.make(s, Doubles::new(s, m.q))
        } else {
            let a = Halves::new(s, m.q);
            self.make(s, (a, a.repeat(halves::factor(&m, m.reduce_wide(1 << 64)))))
        }
    }
}
