//! Complex double-double numbers.

use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::{Pod, Zeroable, cast};
use pulp::Scalar;

use super::{F128, lanes, operators};

/// A complex number of two [`F128`].
///
/// Sums and differences are those of the parts. A product is off by at most 12 · 2^-106 of its magnitude in each
/// part, and has the same bits as a pointwise product of spectra on any device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Complex {
    /// The real part.
    pub re: F128,
    /// The imaginary part.
    pub im: F128,
}

impl Complex {
    /// `re + i * im`.
    pub const fn new(re: F128, im: F128) -> Self {
        Self { re, im }
    }

    /// The conjugate.
    #[must_use]
    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }
}

impl Neg for Complex {
    type Output = Self;
    fn neg(self) -> Self {
        Self::new(-self.re, -self.im)
    }
}

operators! { Complex, |a, b|
    Add add AddAssign add_assign => Self::new(a.re + b.re, a.im + b.im),
    Sub sub SubAssign sub_assign => Self::new(a.re - b.re, a.im - b.im),
    Mul mul MulAssign mul_assign => cast(lanes::settle(Scalar, lanes::product(Scalar, cast(a), cast(b)))),
}
