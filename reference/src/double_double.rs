//! Scalar double-double arithmetic, enough for a sine and a cosine that are the same on every platform.
//!
//! The algorithms are those analysed by Joldes, Muller and Popescu, "Tight and rigorous error bounds
//! for basic building blocks of double-word arithmetic".

use std::ops::{Add, Div, Mul};

/// The unevaluated sum `hi + lo`, where `hi` is that sum rounded to a double.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DoubleDouble {
    pub hi: f64,
    pub lo: f64,
}

impl DoubleDouble {
    pub const PI: Self = Self { hi: std::f64::consts::PI, lo: 1.224_646_799_147_353_2e-16 };

    /// `a + b` exactly.
    fn sum(a: f64, b: f64) -> Self {
        let hi = a + b;
        let from_b = hi - a;
        Self { hi, lo: (a - (hi - from_b)) + (b - from_b) }
    }

    /// `a + b` exactly. Needs `|a| >= |b|`.
    fn ordered_sum(a: f64, b: f64) -> Self {
        let hi = a + b;
        Self { hi, lo: b - (hi - a) }
    }

    /// `a * b` exactly.
    fn product(a: f64, b: f64) -> Self {
        let hi = a * b;
        Self { hi, lo: a.mul_add(b, -hi) }
    }

    /// The sine and cosine, by Taylor's series in Horner's form. Needs `|self| <= π/4`, where the
    /// first term left out is under 2^-110.
    pub fn sin_cos(self) -> (Self, Self) {
        let (square, one) = (self * self, Self::from(1.0));
        let series = |first: u32| {
            (0..14)
                .rev()
                .map(|term| first + 2 * term)
                .fold(one, |rest, k| one + rest * square / -f64::from(k * (k + 1)))
        };
        (self * series(2), series(1))
    }
}

impl From<f64> for DoubleDouble {
    fn from(hi: f64) -> Self {
        Self { hi, lo: 0.0 }
    }
}

impl Add for DoubleDouble {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (high, low) = (Self::sum(self.hi, other.hi), Self::sum(self.lo, other.lo));
        let partial = Self::ordered_sum(high.hi, high.lo + low.hi);
        Self::ordered_sum(partial.hi, partial.lo + low.lo)
    }
}

impl Mul for DoubleDouble {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let high = Self::product(self.hi, other.hi);
        let cross = self.lo.mul_add(other.hi, self.hi.mul_add(other.lo, self.lo * other.lo));
        Self::ordered_sum(high.hi, high.lo + cross)
    }
}

impl Div<f64> for DoubleDouble {
    type Output = Self;
    fn div(self, divisor: f64) -> Self {
        let quotient = self.hi / divisor;
        let remainder = (-quotient).mul_add(divisor, self.hi) + self.lo;
        Self::ordered_sum(quotient, remainder / divisor)
    }
}

#[cfg(test)]
mod tests {
    use super::DoubleDouble;

    fn distance(value: DoubleDouble, exact: f64) -> f64 {
        (value + DoubleDouble::from(-exact)).hi.abs()
    }

    #[test]
    fn sines_and_cosines_of_known_angles_are_right_to_103_bits() {
        let bound = 2f64.powi(-103);
        let (sin, cos) = (DoubleDouble::PI / 6.0).sin_cos();
        assert!(distance(sin, 0.5) < bound && distance(cos * cos, 0.75) < bound);
        let (sin, cos) = (DoubleDouble::PI / 4.0).sin_cos();
        assert!(distance(sin * sin, 0.5) < bound && distance(cos * cos, 0.5) < bound);
    }
}
