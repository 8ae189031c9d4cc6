//! Division, the square root, the sine and the cosine. Only the host has these.

use super::F128;

/// π/2, as the sum of three doubles.
const QUARTER_TURN: [f64; 3] = [F128::PI.hi / 2.0, F128::PI.lo / 2.0, -1.497_384_904_859_169_8e-33];
/// Past this, three doubles of π/2 no longer give a sine to its stated accuracy.
const LARGEST_ANGLE: f64 = (1u64 << 40) as f64;

impl F128 {
    /// Long division, with a double for each of three digits.
    pub(super) fn divided_by(self, divisor: Self) -> Self {
        let (mut quotient, mut rest) = (Self::ZERO, self);
        for _ in 0..3 {
            let digit = rest.hi / divisor.hi;
            rest = rest - Self::two_product(digit, divisor.hi) - Self::two_product(digit, divisor.lo);
            quotient += digit.into();
        }
        quotient
    }

    /// The square root, by one step of Newton's method from a double's. That of a negative number is NaN.
    #[must_use]
    pub fn sqrt(self) -> Self {
        let root = self.hi.sqrt();
        if root == 0.0 {
            return root.into();
        }
        Self::two_sum(root, (self - Self::two_product(root, root)).hi / (2.0 * root))
    }

    /// The sine and the cosine. Both are NaN for an angle past 2^40 radians.
    pub fn sin_cos(self) -> (Self, Self) {
        if self.hi.abs() > LARGEST_ANGLE {
            return (f64::NAN.into(), f64::NAN.into());
        }
        let quarters = (self.hi / QUARTER_TURN[0]).round_ties_even();
        let rest = QUARTER_TURN.iter().fold(self, |rest, &part| rest - Self::two_product(quarters, part));
        let (sin, cos) = rest.taylor();
        [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][(quarters as i64 & 3) as usize]
    }

    /// The sine: see [`sin_cos`](Self::sin_cos).
    #[must_use]
    pub fn sin(self) -> Self {
        self.sin_cos().0
    }

    /// The cosine: see [`sin_cos`](Self::sin_cos).
    #[must_use]
    pub fn cos(self) -> Self {
        self.sin_cos().1
    }

    /// The sine and cosine by Horner's rule, to about π/4, where the first term left out is under 2^-110. The
    /// leading terms are added last, so that the others' errors shrink with their size.
    fn taylor(self) -> (Self, Self) {
        let square = self * self;
        // The series of sin(x)/x from 2, or of cos(x) from 1, without its leading term of 1.
        let all_but_one = |first: u32| {
            let divisors =
                (0..14).rev().map(|term| first + 2 * term).map(|k| Self::from(-f64::from(k * (k + 1))));
            divisors.fold(Self::ZERO, |rest, divisor| (square + square * rest) / divisor)
        };
        (self + self * all_but_one(2), Self::ONE + all_but_one(1))
    }
}
