//! Exact products modulo a small prime, on vectors of whole doubles.

use bytemuck::cast;

use crate::f128::lanes::two_product;

/// Bits in the largest prime whose lazy values, under `4q`, fit 52 bits.
pub(super) const SMALL_BITS: u32 = 50;
/// Doubles of this size have no fraction.
const WHOLE: f64 = 1.5 * (1u64 << 52) as f64;

/// Arithmetic modulo a prime of at most [`SMALL_BITS`] bits.
#[derive(Clone, Copy)]
pub(super) struct Doubles<S: pulp::Simd> {
    pub s: S,
    q: S::f64s,
    reciprocal: S::f64s,
}

impl<S: pulp::Simd> Doubles<S> {
    #[inline(always)]
    pub fn new(s: S, q: u64) -> Self {
        Self { s, q: s.splat_f64s(q as f64), reciprocal: s.splat_f64s(1.0 / q as f64) }
    }

    /// A residue as a double.
    #[inline(always)]
    pub fn of_word(self, x: S::u64s) -> S::f64s {
        let whole = self.s.splat_f64s(WHOLE);
        self.s.sub_f64s(self.s.or_f64s(cast(x), whole), whole)
    }

    /// The canonical residue of a value under `q` in magnitude.
    #[inline(always)]
    pub fn canonical(self, x: S::f64s) -> S::u64s {
        let (s, whole) = (self.s, self.s.splat_f64s(WHOLE));
        let x = s.select_f64s(s.less_than_f64s(x, s.splat_f64s(0.0)), s.add_f64s(x, self.q), x);
        cast(s.xor_f64s(s.add_f64s(x, whole), whole))
    }

    /// `x` less the multiple of `q` that is nearest, or nearly so. That is exact.
    #[inline(always)]
    pub fn reduce(self, x: S::f64s) -> S::f64s {
        let (s, whole) = (self.s, self.s.splat_f64s(WHOLE));
        s.negate_mul_add_f64s(s.sub_f64s(s.mul_add_f64s(x, self.reciprocal, whole), whole), self.q, x)
    }

    /// `x * w`, under `q` in magnitude. The whole product must be under `2q²`.
    #[inline(always)]
    pub fn mul(self, x: S::f64s, w: S::f64s) -> S::f64s {
        let [high, low] = two_product(self.s, x, w);
        self.s.add_f64s(self.reduce(high), low)
    }
}
