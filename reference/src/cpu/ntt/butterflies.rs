//! The butterflies of the number-theoretic transform, on words and on doubles.

use bytemuck::{Pod, cast};

use crate::cpu::doubles::Doubles;
use crate::cpu::halves::Halves;
use crate::cpu::simd::Lanes;

/// Butterflies on `L` words at a time.
pub(super) trait Arithmetic<const L: usize>: Copy {
    type Vector: Pod;
    type Twiddles: Pod;
    type Twiddle: Pod;
    fn splat(self, twiddle: Self::Twiddle) -> Self::Twiddles;
    /// One twiddle for each lane. If they have two words, the table has all their first words first.
    #[inline(always)]
    fn gather(self, twiddles: [Self::Twiddle; L]) -> Self::Twiddles {
        cast(twiddles)
    }
    fn transpose(self, rows: [Self::Vector; L]) -> [Self::Vector; L];
    /// Takes canonical residues in.
    fn enter(self, x: Self::Vector) -> Self::Vector;
    /// Gives canonical residues, times a factor if there is one.
    fn leave(self, x: Self::Vector, factor: Option<Self::Twiddles>) -> Self::Vector;
    /// `(u + w * v, u - w * v)`. Values stay in range if every other stage reduces.
    fn forward(self, u: Self::Vector, v: Self::Vector, w: Self::Twiddles, reduce: bool) -> [Self::Vector; 2];
    /// `(u + v, w * (u - v))`, likewise.
    fn inverse(self, u: Self::Vector, v: Self::Vector, w: Self::Twiddles, reduce: bool) -> [Self::Vector; 2];
}

impl<S: Lanes<L>, const L: usize> Arithmetic<L> for Halves<S, L> {
    type Vector = S::u64s;
    type Twiddles = [S::u64s; 4];
    type Twiddle = [u64; 2];

    #[inline(always)]
    fn splat(self, twiddle: [u64; 2]) -> [S::u64s; 4] {
        self.repeat(twiddle)
    }

    #[inline(always)]
    fn gather(self, twiddles: [[u64; 2]; L]) -> [S::u64s; 4] {
        self.spread(cast(twiddles))
    }

    #[inline(always)]
    fn transpose(self, rows: [S::u64s; L]) -> [S::u64s; L] {
        cast(self.s.transpose(cast(rows)))
    }

    #[inline(always)]
    fn enter(self, x: S::u64s) -> S::u64s {
        x
    }

    #[inline(always)]
    fn leave(self, x: S::u64s, factor: Option<[S::u64s; 4]>) -> S::u64s {
        let x = match factor {
            Some(factor) => self.mul(x, factor),
            None => self.narrow(x),
        };
        self.canonical(x)
    }

    #[inline(always)]
    fn forward(self, u: S::u64s, v: S::u64s, w: [S::u64s; 4], _: bool) -> [S::u64s; 2] {
        let (u, t) = (self.narrow(u), self.mul(v, w));
        [self.s.add_u64s(u, t), self.s.sub_u64s(u, t)]
    }

    #[inline(always)]
    fn inverse(self, u: S::u64s, v: S::u64s, w: [S::u64s; 4], _: bool) -> [S::u64s; 2] {
        [self.narrow(self.s.add_u64s(u, v)), self.mul(self.s.sub_u64s(u, v), w)]
    }
}

/// Values are under `4q` in magnitude, and twiddles under `q / 2`.
impl<S: Lanes<L>, const L: usize> Arithmetic<L> for Doubles<S> {
    type Vector = S::f64s;
    type Twiddles = S::f64s;
    type Twiddle = f64;

    #[inline(always)]
    fn splat(self, twiddle: f64) -> S::f64s {
        self.s.splat_f64s(twiddle)
    }

    #[inline(always)]
    fn transpose(self, rows: [S::f64s; L]) -> [S::f64s; L] {
        self.s.transpose(rows)
    }

    #[inline(always)]
    fn enter(self, x: S::f64s) -> S::f64s {
        self.of_word(cast(x))
    }

    #[inline(always)]
    fn leave(self, x: S::f64s, factor: Option<S::f64s>) -> S::f64s {
        cast(self.canonical(match factor {
            Some(factor) => self.mul(x, factor),
            None => self.reduce(x),
        }))
    }

    #[inline(always)]
    fn forward(self, u: S::f64s, v: S::f64s, w: S::f64s, reduce: bool) -> [S::f64s; 2] {
        let (u, t) = (if reduce { self.reduce(u) } else { u }, self.mul(v, w));
        [self.s.add_f64s(u, t), self.s.sub_f64s(u, t)]
    }

    #[inline(always)]
    fn inverse(self, u: S::f64s, v: S::f64s, w: S::f64s, reduce: bool) -> [S::f64s; 2] {
        let sum = self.s.add_f64s(u, v);
        [if reduce { self.reduce(sum) } else { sum }, self.mul(self.s.sub_f64s(u, v), w)]
    }
}
