//! Functions of one number. They use the project's own `exp` and `ln`, so every machine fits the same polynomials to them.

use std::sync::Arc;

use crate::ckks::approximation::chebyshev;
use crate::ckks::approximation::elementary::{erf, exp, ln};

#[derive(Clone, PartialEq)]
pub(crate) enum Unary {
    /// The input times one slope below zero, and times another above. ReLU, its leaky form and the absolute value are such.
    Slopes([f64; 2]),
    Clip([f64; 2]),
    Sigmoid,
    Tanh,
    Exp,
    Log,
    Erf,
    Softplus,
    /// The exponential linear unit, with its α and a factor.
    Elu([f64; 2]),
    /// 1 above zero, and otherwise 0. Only a client does this.
    IsPositive,
    Power(f64),
    /// Its coefficients, lowest first.
    Polynomial(Arc<[f64]>),
    Chebyshev(Arc<[f64]>),
}

impl Unary {
    pub const RELU: Self = Self::Slopes([0.0, 1.0]);

    pub fn at(&self, x: f64) -> f64 {
        match *self {
            Self::Slopes(slopes) => x * slopes[usize::from(x > 0.0)],
            Self::Clip([low, high]) => x.max(low).min(high),
            Self::Sigmoid => 1.0 / (1.0 + exp(-x)),
            Self::Tanh => 1.0 - 2.0 / (1.0 + exp(2.0 * x)),
            Self::Exp => exp(x),
            Self::Log if x == 0.0 => f64::NEG_INFINITY,
            Self::Log => ln(x),
            Self::Erf => erf(x),
            Self::Softplus => x.max(0.0) + ln(1.0 + exp(-x.abs())),
            Self::Elu([alpha, factor]) => factor * if x > 0.0 { x } else { alpha * (exp(x) - 1.0) },
            Self::IsPositive => f64::from(x > 0.0),
            Self::Power(exponent) => power(x, exponent),
            Self::Polynomial(ref coefficients) => coefficients.iter().rfold(0.0, |sum, c| sum * x + c),
            Self::Chebyshev(ref coefficients) => chebyshev::evaluate(coefficients, x),
        }
    }
}

/// A whole exponent of up to 16 bits goes by squaring, so that `x` may be negative.
fn power(x: f64, exponent: f64) -> f64 {
    match exponent {
        ..0.0 => 1.0 / power(x, -exponent),
        0.5 => x.sqrt(),
        _ if exponent == f64::from(exponent as u16) => {
            let bits =
                (0..u16::BITS - (exponent as u16).leading_zeros()).map(|bit| exponent as u16 >> bit & 1);
            bits.rfold(1.0, |power, bit| power * power * if bit == 1 { x } else { 1.0 })
        }
        _ if x == 0.0 => 0.0,
        _ => exp(exponent * ln(x)),
    }
}
