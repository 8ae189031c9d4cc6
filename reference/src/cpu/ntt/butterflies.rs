//! The butterflies of the number-theoretic transform, on words and on doubles.

use bytemuck::{Pod, cast};

use crate::cpu::simd::Lanes;
use crate::rns::Modulus;

/// Doubles of this size have no fraction.
const WHOLE: f64 = 1.5 * (1u64 << 52) as f64;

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

/// Montgomery's products, made from those of signed 32-bit halves. Values are signed, and under `2q` in magnitude.
///
/// A twiddle w is w·2^32 and w·2^64 modulo q, one for each half of the other operand, so that one round of reduction is
/// enough.
#[derive(Clone, Copy)]
pub(super) struct Halves<S: pulp::Simd, const L: usize> {
    s: S,
    /// q and -q.
    q: [S::u64s; 2],
    q_high: S::u64s,
    /// 1/q modulo 2^32.
    inverse: S::u64s,
}

/// A signed value, with a high half that makes up for the sign of the low one.
fn in_halves(value: i64) -> u64 {
    (value + (value << 1 & 1 << 32)) as u64
}

/// A residue as a twiddle of [`Halves`].
pub(super) fn halves_twiddle(m: &Modulus, w: u64) -> [u64; 2] {
    let low = m.mul(w, 1 << 32);
    [low, m.mul(low, 1 << 32)].map(|word| in_halves(m.centred(word)))
}

impl<S: Lanes<L>, const L: usize> Halves<S, L> {
    #[inline(always)]
    pub fn new(s: S, q: u64) -> Self {
        // Each of Newton's steps doubles the bits that are right.
        let inverse = (0..4).fold(q, |x, _| x.wrapping_mul(2u64.wrapping_sub(q.wrapping_mul(x))));
        Self {
            s,
            q: [s.splat_u64s(q), s.splat_u64s(q.wrapping_neg())],
            q_high: s.splat_u64s(in_halves(q as i64) >> 32),
            inverse: s.splat_u64s(inverse),
        }
    }

    /// `x` plus the first value where it is negative, and else plus the second.
    #[inline(always)]
    fn add_by_sign(self, x: S::u64s, [negative, other]: [S::u64s; 2]) -> S::u64s {
        let s = self.s;
        s.add_u64s(x, s.select_u64s(s.less_than_i64s(cast(x), s.splat_i64s(0)), negative, other))
    }

    /// `x * w`, under `q` in magnitude.
    #[inline(always)]
    fn mul(self, x: S::u64s, w: [S::u64s; 4]) -> S::u64s {
        let (s, sign) = (self.s, self.s.splat_u64s(1 << 63));
        let x_high = s.high_halves(s.add_u64s(x, s.splat_u64s(1 << 31)));
        let low = s.add_u64s(s.mul_halves(x, w[0]), s.mul_halves(x_high, w[1]));
        let high = s.add_u64s(s.mul_halves(x, w[2]), s.mul_halves(x_high, w[3]));
        let times = s.mul_halves(low, self.inverse);
        // The low halves cancel. With their signs flipped, the words shift as unsigned ones.
        let carry = s.sub_u64s(
            s.high_halves(s.xor_u64s(low, sign)),
            s.high_halves(s.xor_u64s(s.mul_halves(times, self.q[0]), sign)),
        );
        s.add_u64s(s.sub_u64s(high, s.mul_halves(times, self.q_high)), carry)
    }

    #[inline(always)]
    fn spread(self, [first, second]: [S::u64s; 2]) -> [S::u64s; 4] {
        [first, second, self.s.high_halves(first), self.s.high_halves(second)]
    }
}

impl<S: Lanes<L>, const L: usize> Arithmetic<L> for Halves<S, L> {
    type Vector = S::u64s;
    type Twiddles = [S::u64s; 4];
    type Twiddle = [u64; 2];

    #[inline(always)]
    fn splat(self, [first, second]: [u64; 2]) -> [S::u64s; 4] {
        self.spread([self.s.splat_u64s(first), self.s.splat_u64s(second)])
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
            None => self.add_by_sign(x, self.q),
        };
        self.add_by_sign(x, [self.q[0], self.s.splat_u64s(0)])
    }

    #[inline(always)]
    fn forward(self, u: S::u64s, v: S::u64s, w: [S::u64s; 4], _: bool) -> [S::u64s; 2] {
        let (u, t) = (self.add_by_sign(u, self.q), self.mul(v, w));
        [self.s.add_u64s(u, t), self.s.sub_u64s(u, t)]
    }

    #[inline(always)]
    fn inverse(self, u: S::u64s, v: S::u64s, w: [S::u64s; 4], _: bool) -> [S::u64s; 2] {
        [self.add_by_sign(self.s.add_u64s(u, v), self.q), self.mul(self.s.sub_u64s(u, v), w)]
    }
}

/// Values are whole doubles under `4q` in magnitude, and twiddles under `q / 2`.
#[derive(Clone, Copy)]
pub(super) struct Doubles<S: pulp::Simd> {
    pub s: S,
    pub q: S::f64s,
    pub reciprocal: S::f64s,
}

impl<S: pulp::Simd> Doubles<S> {
    /// `x` less the multiple of `q` that is nearest, or nearly so. That is exact.
    #[inline(always)]
    fn reduce(self, x: S::f64s) -> S::f64s {
        let (s, whole) = (self.s, self.s.splat_f64s(WHOLE));
        s.negate_mul_add_f64s(s.sub_f64s(s.mul_add_f64s(x, self.reciprocal, whole), whole), self.q, x)
    }

    /// `x * w`, under `q` in magnitude.
    #[inline(always)]
    fn mul(self, x: S::f64s, w: S::f64s) -> S::f64s {
        let [high, low] = crate::f128::lanes::two_product(self.s, x, w);
        self.s.add_f64s(self.reduce(high), low)
    }
}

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
        let whole = self.s.splat_f64s(WHOLE);
        self.s.sub_f64s(self.s.or_f64s(x, whole), whole)
    }

    #[inline(always)]
    fn leave(self, x: S::f64s, factor: Option<S::f64s>) -> S::f64s {
        let (s, whole) = (self.s, self.s.splat_f64s(WHOLE));
        let x = match factor {
            Some(factor) => self.mul(x, factor),
            None => self.reduce(x),
        };
        let x = s.select_f64s(s.less_than_f64s(x, s.splat_f64s(0.0)), s.add_f64s(x, self.q), x);
        s.xor_f64s(s.add_f64s(x, whole), whole)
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
