//! Records operations: checks their operands, picks their circuits, and carries their mistakes.

use std::sync::Arc;

use super::{Operation, Radix, Type, Value, shared, with_circuit};
use crate::fallible::{Margin, reserve};
use crate::tfhe::circuit::{Block, Circuit};
use crate::tfhe::engine::Engine;
use crate::tfhe::integer::columns::Sum;
use crate::tfhe::integer::compare::{differ, less};
use crate::tfhe::integer::select::{get, map, select};
use crate::tfhe::integer::shift::{Motion, shift};
use crate::tfhe::integer::{Number, add, bits, div, mul, sign};
use crate::{Error, Result};

/// What recording leaves free on the host. It is more than computing leaves, so a program that has recorded too much can
/// still compute what it has.
static RECORDING_MARGIN: Margin = Margin::new(48 << 20);

/// The columns of each result.
type Results = Vec<Vec<Block>>;

impl Operation {
    /// Builds the circuit on operands that have passed `check`.
    fn build(self, c: &mut Circuit<'_>, ty: Type, operands: &[&Radix], values: &[&Value]) -> Result<Results> {
        let columns = |i: usize| &values[i].columns;
        match self {
            Self::Add | Self::Sum => return Ok(vec![sum(c, ty, values, &[])]),
            Self::Sub => return Ok(vec![sum(c, ty, &values[..1], &values[1..])]),
            Self::Neg => return Ok(vec![sum(c, ty, &[], values)]),
            Self::Cast(to) if to.digits() <= ty.digits() => {
                return Ok(vec![columns(0)[..to.digits()].to_vec()]);
            }
            _ => {}
        }
        let mut numbers = Vec::with_capacity(values.len());
        for (value, operand) in values.iter().zip(operands) {
            numbers.push(Number { digits: value.digits(c)?, signed: operand.ty.is_signed() });
        }
        let divides = matches!(self, Self::Div | Self::Rem | Self::DivRem | Self::CheckedDivRem);
        if divides && values[1].clear && columns(1).iter().all(|digit| digit.known() == Some(0)) {
            return Err(Error::operand(self.name(), "the clear divisor is zero"));
        }
        self.on_digits(c, ty, &numbers)
    }

    /// The operations that need their operands' carries propagated.
    fn on_digits(self, c: &mut Circuit<'_>, ty: Type, x: &[Number<'_>]) -> Result<Results> {
        use Operation::*;
        let flagged = |(value, flag): (Vec<Block>, Block)| Ok(vec![value, vec![flag]]);
        let factor = if matches!(self, OverflowingSub | SaturatingSub) { -1 } else { 1 };
        let single = match self {
            OverflowingAdd | OverflowingSub => return flagged(add::overflowing(c, x[0], x[1], factor)),
            OverflowingMul => return flagged(mul::overflowing(c, x[0], x[1])),
            CheckedIlog2 => return flagged(bits::checked_ilog2(c, x[0])),
            Get => {
                let options: Vec<_> = x[1..].iter().map(|option| option.digits).collect();
                return flagged(get(c, &options, ty.digits(), x[0].digits));
            }
            Div | Rem | DivRem | CheckedDivRem => return Ok(self.divide(c, x[0], x[1])),
            SaturatingAdd | SaturatingSub => add::saturating(c, x[0], x[1], factor),
            Mul => mul::product(c, x[0], x[1], ty.digits()).columns(c),
            Abs => sign::abs(c, x[0]),
            Shl | Shr | Rotl | Rotr => {
                let motion = Motion { left: matches!(self, Shl | Rotl), rotate: matches!(self, Rotl | Rotr) };
                shift(c, x[0], x[1].digits, motion)
            }
            And => bits::bitwise(c, x[0].digits, x[1].digits, |a, b| a & b),
            Or => bits::bitwise(c, x[0].digits, x[1].digits, |a, b| a | b),
            Xor => bits::bitwise(c, x[0].digits, x[1].digits, |a, b| a ^ b),
            Not => x[0].digits.iter().map(|&digit| i32::from(ty.largest_digit()) - digit).collect(),
            LeadingZeros => bits::leading_zeros(c, x[0].digits),
            TrailingZeros => bits::trailing_zeros(c, x[0].digits),
            CountOnes => bits::count_ones(c, x[0].digits),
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
            Select => select(c, x[0].top(), x[1].digits, x[2].digits),
            Cast(to) => sign::extend(c, x[0], to.digits()),
            Add | Sub | Neg | Sum => {
                return Err(Error::Internal("a sum was built from digits, not columns".into()));
            }
        };
        Ok(vec![single])
    }

    /// Builds both the quotient and the remainder. The nodes that only an unwanted one needs are freed, and never run.
    fn divide(self, c: &mut Circuit<'_>, dividend: Number<'_>, divisor: Number<'_>) -> Results {
        let [quotient, remainder] = div::div_rem(c, dividend, divisor);
        match self {
            Self::Div => vec![quotient],
            Self::Rem => vec![remainder],
            Self::DivRem => vec![quotient, remainder],
            _ => vec![quotient, remainder, vec![div::is_defined(c, dividend, divisor)]],
        }
    }
}

impl Radix {
    /// Records an operation on values of type `ty`. A mistake is carried in the results.
    pub fn apply(operation: Operation, ty: Type, operands: &[&Self]) -> Vec<Self> {
        record(operation.name(), operands, &operation.results(ty), |c, values| {
            operation.check(ty, operands.iter().map(|operand| operand.ty))?;
            operation.build(c, ty, operands, values)
        })
    }

    /// `table[self]`, for an 8-bit value read as unsigned, and a table of 256 entries given as digits.
    pub fn map(&self, to: Type, table: &[Vec<u8>]) -> Self {
        let whole = |entry: &Vec<u8>| {
            entry.len() == to.digits() && entry.iter().all(|&digit| digit <= to.largest_digit())
        };
        let build = |c: &mut Circuit<'_>, values: &[&Value]| {
            if self.ty.bits() != 8 || table.len() != 256 || !table.iter().all(whole) {
                return Err(Error::operand(
                    "map",
                    format!("takes an 8-bit value and 256 entries of type {to}"),
                ));
            }
            let digits = values[0].digits(c)?;
            Ok(vec![map(c, digits, table, to.digits())])
        };
        record("map", &[self], &[to], build).swap_remove(0)
    }
}

/// Adds and subtracts by columns, so that a chain of these propagates its carries once, at the end.
fn sum(c: &mut Circuit<'_>, ty: Type, added: &[&Value], subtracted: &[&Value]) -> Vec<Block> {
    let mut sum = Sum::new(ty.digits());
    added.iter().for_each(|value| sum.add(0, &value.columns, 1));
    subtracted.iter().for_each(|value| sum.add(0, &value.columns, -1));
    sum.columns(c)
}

/// Builds an operation in its operands' engine, and makes a value of each result.
fn record(
    name: &'static str,
    operands: &[&Radix],
    types: &[Type],
    build: impl FnOnce(&mut Circuit<'_>, &[&Value]) -> Result<Results>,
) -> Vec<Radix> {
    let recorded = || -> Result<Vec<Radix>, Arc<Error>> {
        let named = |error: &Arc<Error>| match **error {
            Error::Invalid(_) => Arc::new(Error::clone(error).within(name)),
            _ => error.clone(),
        };
        let mut values = Vec::new();
        reserve(&mut values, operands.len()).map_err(shared)?;
        for operand in operands {
            values.push(operand.value.as_deref().map_err(named)?);
        }
        let mut engines = values.iter().filter_map(|value| value.engine.as_ref());
        let engine: Option<&Arc<Engine>> = engines.next();
        if engine.is_some_and(|first| engines.any(|other| !Arc::ptr_eq(first, other))) {
            return Err(shared(Error::operand(name, "the operands belong to two evaluators")));
        }
        let results = with_circuit(engine, &RECORDING_MARGIN, |c| {
            c.check_room(values.iter().map(|value| value.columns.len()).sum())?;
            let results = build(c, &values)?;
            c.keep(name, &results.concat()).map(|()| results)
        });
        let value = |(&ty, columns)| Radix::new(ty, engine.cloned(), columns, false);
        Ok(types.iter().zip(results.map_err(shared)?).map(value).collect())
    };
    recorded()
        .unwrap_or_else(|error| types.iter().map(|&ty| Radix { ty, value: Err(error.clone()) }).collect())
}
