//! Picks each operation's circuit, for operands whose carries are propagated.

use super::{Operation, Type};
use crate::tfhe::circuit::{Block, Circuit};
use crate::tfhe::integer::compare::{differ, less};
use crate::tfhe::integer::rounding::{self, CEILING, EUCLID, FLOOR, rounded};
use crate::tfhe::integer::select::{get, select, set};
use crate::tfhe::integer::shift::{Motion, modulo_width, shift};
use crate::tfhe::integer::{Number, add, bits, div, list, mul, power, sign};
use crate::{Error, Result};

/// The columns of each result.
pub(in crate::tfhe) type Results = Vec<Vec<Block>>;

/// The most products of two digits in the squares of a power. Each is about seven bootstraps of the whole circuit.
const MOST_POWER_WORK: usize = 1 << 20;

fn flagged((value, flag): (Vec<Block>, Block)) -> Results {
    vec![value, vec![flag]]
}

impl Operation {
    /// The circuit of an operation on values of type `ty`.
    pub(in crate::tfhe) fn on_digits(
        self,
        c: &mut Circuit<'_>,
        ty: Type,
        x: &[Number<'_>],
    ) -> Result<Results> {
        use Operation::*;
        if matches!(self, Pow | OverflowingPow | SaturatingPow) {
            let (bits, most) =
                (power::exponent_bits(x[0], x[1].digits), MOST_POWER_WORK / ty.digits().pow(2));
            if bits > most {
                let cause = format!(
                    "the exponent has {bits} bits, and that of a {ty} may have {most}; use a narrower type"
                );
                return Err(Error::operand(self.name(), cause));
            }
        }
        let results =
            (self.arithmetic(c, x).or_else(|| self.division(c, x)).or_else(|| self.on_lists(c, ty, x)))
                .or_else(|| self.on_bits(c, ty, x))
                .or_else(|| self.comparison(c, x).map(|digits| vec![digits]));
        results.ok_or_else(|| Error::Internal(format!("`{}` has no circuit on digits", self.name())))
    }

    fn arithmetic(self, c: &mut Circuit<'_>, x: &[Number<'_>]) -> Option<Results> {
        use Operation::*;
        let factor = if matches!(self, OverflowingSub | SaturatingSub | BorrowingSub) { -1 } else { 1 };
        Some(match self {
            OverflowingAdd | OverflowingSub => flagged(add::overflowing(c, x[0], x[1], factor)),
            CarryingAdd | BorrowingSub => flagged(add::carrying(c, x[0], x[1], x[2], factor)),
            SaturatingAdd | SaturatingSub => vec![add::saturating(c, x[0], x[1], factor)],
            AbsDiff => vec![sign::abs_diff(c, x[0], x[1])],
            Midpoint => vec![rounding::midpoint(c, x[0], x[1])],
            Mul => vec![mul::product(c, x[0], x[1], x[0].len()).columns(c)],
            OverflowingMul => flagged(mul::overflowing(c, x[0], x[1])),
            SaturatingMul => vec![mul::saturating(c, x[0], x[1])],
            WideningMul | CarryingMul => mul::widening(c, x[0], x[1], x.get(2).copied()).into(),
            Abs => vec![sign::abs(c, x[0])],
            Signum => vec![sign::signum(c, x[0])],
            Pow => vec![power::overflowing_pow(c, x[0], x[1].digits).0],
            OverflowingPow => flagged(power::overflowing_pow(c, x[0], x[1].digits)),
            SaturatingPow => vec![power::saturating_pow(c, x[0], x[1].digits)],
            Isqrt => vec![power::isqrt(c, x[0])],
            CheckedIlog2 => flagged(bits::checked_ilog2(c, x[0])),
            CheckedIlog10 => flagged(power::checked_ilog10(c, x[0])),
            CheckedNextPowerOfTwo => flagged(power::checked_next_power_of_two(c, x[0])),
            Cast(to) => vec![sign::extend(c, x[0], to.digits())],
            _ => return None,
        })
    }

    /// Builds both the quotient and the remainder. The nodes that only an unwanted one needs are freed, and never run.
    fn division(self, c: &mut Circuit<'_>, x: &[Number<'_>]) -> Option<Results> {
        use Operation::*;
        let [quotient, remainder] = match self {
            Div | Rem | DivRem | CheckedDivRem => div::div_rem(c, x[0], x[1]),
            DivEuclid | RemEuclid => rounded(c, x[0], x[1], EUCLID),
            DivRemFloor => rounded(c, x[0], x[1], FLOOR),
            DivCeil => rounded(c, x[0], x[1], CEILING),
            MulDiv => return Some(vec![rounding::mul_div(c, x[0], x[1], x[2]).0]),
            CheckedMulDiv => return Some(flagged(rounding::mul_div(c, x[0], x[1], x[2]))),
            _ => return None,
        };
        Some(match self {
            Div | DivEuclid | DivCeil => vec![quotient],
            Rem | RemEuclid => vec![remainder],
            CheckedDivRem => vec![quotient, remainder, vec![div::is_defined(c, x[0], x[1])]],
            _ => vec![quotient, remainder],
        })
    }

    fn on_bits(self, c: &mut Circuit<'_>, ty: Type, x: &[Number<'_>]) -> Option<Results> {
        use Operation::*;
        let motion =
            Motion { left: matches!(self, Shl | WrappingShl | Rotl), rotate: matches!(self, Rotl | Rotr) };
        let joined = || x.iter().flat_map(|part| part.digits).copied().collect::<Vec<_>>();
        Some(vec![match self {
            Shl | Shr | Rotl | Rotr => shift(c, x[0], x[1].digits, motion),
            WrappingShl | WrappingShr => {
                let amount = modulo_width(c, x[1].digits, ty.bits());
                shift(c, x[0], &amount, motion)
            }
            And => bits::bitwise(c, x[0].digits, x[1].digits, |a, b| a & b),
            Or => bits::bitwise(c, x[0].digits, x[1].digits, |a, b| a | b),
            Xor => bits::bitwise(c, x[0].digits, x[1].digits, |a, b| a ^ b),
            Not => x[0].digits.iter().map(|&digit| i32::from(ty.largest_digit()) - digit).collect(),
            LeadingZeros => bits::leading_zeros(c, x[0].digits),
            TrailingZeros => bits::trailing_zeros(c, x[0].digits),
            CountOnes => bits::count_ones(c, x[0].digits),
            IsPowerOfTwo => vec![bits::is_power_of_two(c, x[0])],
            ReverseBits => bits::reversed(c, x[0].digits),
            SwapBytes => x[0].digits.chunks(4).rev().flatten().copied().collect(),
            FromLeBytes => joined(),
            FromBits => bits::from_bits(c, &joined()),
            ToLeBytes => return Some(x[0].digits.chunks(4).map(<[Block]>::to_vec).collect()),
            ToBits => return Some(bits::to_bits(c, x[0].digits).into_iter().map(|bit| vec![bit]).collect()),
            _ => return None,
        }])
    }

    fn comparison(self, c: &mut Circuit<'_>, x: &[Number<'_>]) -> Option<Vec<Block>> {
        use Operation::*;
        Some(match self {
            Eq => vec![1 - differ(c, x[0].digits, x[1].digits)],
            Ne => vec![differ(c, x[0].digits, x[1].digits)],
            Lt => vec![less(c, x[0], x[1])],
            Le => vec![1 - less(c, x[1], x[0])],
            Gt => vec![less(c, x[1], x[0])],
            Ge => vec![1 - less(c, x[0], x[1])],
            Min | Max => {
                let ordered = less(c, x[0], x[1]);
                select(c, if self == Min { ordered } else { 1 - ordered }, x[0].digits, x[1].digits)
            }
            Clamp => {
                let (is_under, is_over) = (less(c, x[0], x[1]), less(c, x[2], x[0]));
                let raised = select(c, is_under, x[1].digits, x[0].digits);
                select(c, is_over, x[2].digits, &raised)
            }
            Select => select(c, x[0].top(), x[1].digits, x[2].digits),
            _ => return None,
        })
    }

    fn on_lists(self, c: &mut Circuit<'_>, ty: Type, x: &[Number<'_>]) -> Option<Results> {
        use Operation::*;
        let after = |count: usize| x[count..].iter().map(|value| value.digits).collect::<Vec<_>>();
        let every_second = |first: usize| x[first..].iter().step_by(2).copied().collect::<Vec<_>>();
        Some(match self {
            Get => flagged(get(c, &after(1), ty.digits(), x[0].digits)),
            Set => {
                let (values, is_inside) = set(c, &after(2), x[0].digits, x[1].digits);
                values.into_iter().chain([vec![is_inside]]).collect()
            }
            Contains => vec![vec![list::contains(c, x[0].digits, &x[1..])]],
            Position => flagged(list::position(c, x[0].digits, &x[1..])),
            Argmax | Argmin => vec![list::first_extreme(c, x, self == Argmax)],
            Sort => list::sort(c, x, &[]),
            SortByKey => list::sort(c, &every_second(0), &every_second(1)),
            _ => return None,
        })
    }
}
