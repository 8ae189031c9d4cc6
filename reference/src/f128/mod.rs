//! Double-double numbers: about 106 bits of precision, from pairs of doubles.

mod complex;
pub(crate) mod convert;
mod functions;
pub mod lanes;

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};
use pulp::Scalar;

pub use complex::Complex;
pub use convert::Word;

/// The exact sum of two doubles, the first of which is that sum rounded. This is not IEEE's binary128: it has
/// about 106 bits of precision, and a double's range.
///
/// Every operation gives the same bits on every machine. With u = 2^-53, the errors are at most:
///
/// | Operation | Error |
/// |---|---|
/// | [`two_sum`](Self::two_sum), [`two_diff`](Self::two_diff), [`two_product`](Self::two_product), negation, comparison | None |
/// | `+`, `-` | 4u² of the result |
/// | [`quick_add`](Self::quick_add), [`quick_sub`](Self::quick_sub) | 4u² of the sum of the operands' magnitudes |
/// | `*` | 7u² of the result |
/// | `/` | 12u² of the result |
/// | [`sqrt`](Self::sqrt) | 4u² of the result |
/// | [`sin_cos`](Self::sin_cos) | 8u², absolute |
///
/// The bounds hold while operands and results are zero or between 2^-900 and 2^1000. Below that, low parts become
/// subnormal, and precision fades to a double's; nothing is flushed to zero. A NaN or infinite operand, an
/// overflow or a zero divisor gives a result that is not [finite](Self::is_finite), and may be NaN where a double
/// would be infinite.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Pod, Zeroable)]
#[repr(C)]
pub struct F128 {
    hi: f64,
    lo: f64,
}

impl F128 {
    /// Zero.
    pub const ZERO: Self = Self { hi: 0.0, lo: 0.0 };
    /// One.
    pub const ONE: Self = Self { hi: 1.0, lo: 0.0 };
    /// π.
    pub const PI: Self = Self { hi: std::f64::consts::PI, lo: 1.224_646_799_147_353_2e-16 };

    #[inline(always)]
    fn of([hi, lo]: [f64; 2]) -> Self {
        Self { hi, lo }
    }

    #[inline(always)]
    fn pair(self) -> [f64; 2] {
        [self.hi, self.lo]
    }

    /// `a + b` exactly.
    #[inline(always)]
    pub fn two_sum(a: f64, b: f64) -> Self {
        Self::of(lanes::two_sum(Scalar, a, b))
    }

    /// `a - b` exactly.
    #[inline]
    pub fn two_diff(a: f64, b: f64) -> Self {
        Self::of(lanes::two_diff(Scalar, a, b))
    }

    /// `a * b` exactly.
    #[inline]
    pub fn two_product(a: f64, b: f64) -> Self {
        Self::of(lanes::two_product(Scalar, a, b))
    }

    /// The nearest double.
    pub fn hi(self) -> f64 {
        self.hi
    }

    /// What is left after [`hi`](Self::hi).
    pub fn lo(self) -> f64 {
        self.lo
    }

    /// Whether it is neither infinite nor NaN.
    pub fn is_finite(self) -> bool {
        self.hi.is_finite() && self.lo.is_finite()
    }

    /// The absolute value.
    #[must_use]
    pub fn abs(self) -> Self {
        if self.hi.is_sign_negative() { -self } else { self }
    }

    /// The sum in about half the time of `+`, which alone stays accurate when the operands cancel.
    #[inline]
    #[must_use]
    pub fn quick_add(self, other: Self) -> Self {
        Self::of(lanes::quick_add(Scalar, self.pair(), other.pair()))
    }

    /// The difference in about half the time of `-`, which alone stays accurate when the operands cancel.
    #[inline]
    #[must_use]
    pub fn quick_sub(self, other: Self) -> Self {
        Self::of(lanes::quick_sub(Scalar, self.pair(), other.pair()))
    }

    /// Times a power of two, exactly.
    #[inline(always)]
    pub(crate) fn scaled(self, power_of_two: f64) -> Self {
        Self { hi: self.hi * power_of_two, lo: self.lo * power_of_two }
    }
}

impl From<f64> for F128 {
    #[inline]
    fn from(hi: f64) -> Self {
        Self { hi, lo: 0.0 }
    }
}

impl Neg for F128 {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        Self::of(lanes::neg(Scalar, self.pair()))
    }
}

/// An operator and its assigning form.
macro_rules! operators {
    ($t:ty, |$a:ident, $b:ident| $($trait:ident $method:ident $assign_trait:ident $assign:ident => $result:expr,)+) => {$(
        impl $trait for $t {
            type Output = Self;
            #[inline]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $result
            }
        }

        impl $assign_trait for $t {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    )+};
}
use operators;

operators! { F128, |a, b|
    Add add AddAssign add_assign => Self::of(lanes::add(Scalar, a.pair(), b.pair())),
    Sub sub SubAssign sub_assign => Self::of(lanes::sub(Scalar, a.pair(), b.pair())),
    Mul mul MulAssign mul_assign => Self::of(lanes::mul(Scalar, a.pair(), b.pair())),
    Div div DivAssign div_assign => a.divided_by(b),
}
