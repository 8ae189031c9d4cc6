//! Montgomery's products on vectors of words, made from those of signed 32-bit halves, which every vector unit has.

use bytemuck::cast;

use super::simd::Lanes;
use crate::rns::Modulus;

/// Arithmetic modulo a prime. Values are signed, and under `2q` in magnitude.
///
/// A factor w is w·2^32 and w·2^64 modulo q, one for each half of the other operand, so that one round of reduction is
/// enough.
#[derive(Clone, Copy)]
pub(super) struct Halves<S: pulp::Simd, const L: usize> {
    pub s: S,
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

/// A residue as a factor of [`Halves`].
pub(super) fn factor(m: &Modulus, w: u64) -> [u64; 2] {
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

    /// The same residue, at most `q` in magnitude.
    #[inline(always)]
    pub fn narrow(self, x: S::u64s) -> S::u64s {
        self.add_by_sign(x, self.q)
    }

    /// The canonical residue of a value in `[-q, q)`.
    #[inline(always)]
    pub fn canonical(self, x: S::u64s) -> S::u64s {
        self.add_by_sign(x, [self.q[0], self.s.splat_u64s(0)])
    }

    /// `low / 2^32 + high` modulo q. It is within `q / 2` of that quotient.
    #[inline(always)]
    pub fn reduce(self, low: S::u64s, high: S::u64s) -> S::u64s {
        let (s, sign) = (self.s, self.s.splat_u64s(1 << 63));
        let times = s.mul_halves(low, self.inverse);
        // The low halves cancel. With their signs flipped, the words shift as unsigned ones.
        let carry = s.sub_u64s(
            s.high_halves(s.xor_u64s(low, sign)),
            s.high_halves(s.xor_u64s(s.mul_halves(times, self.q[0]), sign)),
        );
        s.add_u64s(s.sub_u64s(high, s.mul_halves(times, self.q_high)), carry)
    }

    /// The high half, which makes up for the sign of the low one.
    #[inline(always)]
    fn high(self, x: S::u64s) -> S::u64s {
        self.s.high_halves(self.s.add_u64s(x, self.s.splat_u64s(1 << 31)))
    }

    /// `x * y / 2^64`, under `q` in magnitude, for two residues.
    #[inline(always)]
    pub fn montgomery(self, x: S::u64s, y: S::u64s) -> S::u64s {
        let (s, x_high, y_high) = (self.s, self.high(x), self.high(y));
        let middle = s.add_u64s(s.mul_halves(x, y_high), s.mul_halves(x_high, y));
        self.reduce(self.reduce(s.mul_halves(x, y), middle), s.mul_halves(x_high, y_high))
    }

    /// `x * w`, under `q` in magnitude.
    #[inline(always)]
    pub fn mul(self, x: S::u64s, w: [S::u64s; 4]) -> S::u64s {
        let s = self.s;
        let x_high = self.high(x);
        let low = s.add_u64s(s.mul_halves(x, w[0]), s.mul_halves(x_high, w[1]));
        self.reduce(low, s.add_u64s(s.mul_halves(x, w[2]), s.mul_halves(x_high, w[3])))
    }

    /// Factors as [`mul`](Self::mul) takes them.
    #[inline(always)]
    pub fn spread(self, [first, second]: [S::u64s; 2]) -> [S::u64s; 4] {
        [first, second, self.s.high_halves(first), self.s.high_halves(second)]
    }

    /// One factor, in every lane.
    #[inline(always)]
    pub fn repeat(self, [first, second]: [u64; 2]) -> [S::u64s; 4] {
        self.spread([self.s.splat_u64s(first), self.s.splat_u64s(second)])
    }
}
