//! The types of a tensor's elements. Every number is held as an `f64`, so its type says how it is rounded, and what may be done with it.

use crate::Result;
use crate::ckks::graph::invalid;

/// ONNX's numbers for some types.
pub(super) const FLOAT: i64 = 1;
pub(super) const BOOL: i64 = 9;
pub(super) const DOUBLE: i64 = 11;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Type {
    /// Constants of this type are rounded to 32 bits, since a length may be the floor of one.
    Float32,
    /// Real numbers whose rounding is left out.
    Real,
    Bool,
    Integer {
        bits: u32,
        is_signed: bool,
    },
    /// The model's own input, if that has an integer type. Under encryption it is only near whole numbers, and never wraps round.
    NearlyWhole,
    /// Positions among a value's labels.
    String,
}

impl Type {
    pub const INT64: Self = Self::Integer { bits: 64, is_signed: true };

    /// The type that has this number in `TensorProto.DataType`.
    pub fn of(number: i64) -> Result<Self> {
        let integer = |bits: u32, is_signed: bool| Self::Integer { bits, is_signed };
        Ok(match number {
            FLOAT => Self::Float32,
            // Types 10 and 16 are floats of 16 bits.
            DOUBLE | 10 | 16 => Self::Real,
            BOOL => Self::Bool,
            2 => integer(8, false),
            3 => integer(8, true),
            4 => integer(16, false),
            5 => integer(16, true),
            6 => integer(32, true),
            7 => Self::INT64,
            8 => Self::String,
            12 => integer(32, false),
            13 => integer(64, false),
            _ => return unsupported(number),
        })
    }

    /// Whether its values are exactly whole, even when they depend on the model's input.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Bool | Self::Integer { .. } | Self::String)
    }

    /// A number as Cast converts it. An integer loses its fraction, and then any bits that do not fit.
    pub fn convert(self, x: f64) -> f64 {
        match self {
            Self::Float32 => f64::from(x as f32),
            Self::Bool => f64::from(x != 0.0),
            Self::Integer { bits: 64, is_signed: false } if x >= 0.0 => x.trunc(),
            Self::Integer { bits, is_signed } => {
                let spare = i64::BITS - bits;
                let shifted = (x as i64) << spare;
                if is_signed { (shifted >> spare) as f64 } else { (shifted as u64 >> spare) as f64 }
            }
            Self::Real | Self::NearlyWhole | Self::String => x,
        }
    }

    /// What an operator gives in this type, when it gives `x` on real numbers. An `x` that is whole but for rounding keeps that value.
    pub fn result(self, x: f64) -> f64 {
        let is_nearly_whole = (x - x.round()).abs() <= 16.0 * f64::EPSILON * x.abs();
        self.convert(if self.is_whole() && is_nearly_whole { x.round() } else { x })
    }
}

pub(super) fn unsupported<T>(number: i64) -> Result<T> {
    invalid(format!("ONNX's type number {number} is not supported; export the model with float32 or float64"))
}
