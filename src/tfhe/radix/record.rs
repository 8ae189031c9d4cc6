//! Records operations: checks their operands, and carries their mistakes.

use std::sync::Arc;

use super::build::Results;
use super::{Operation, Radix, Type, Value, shared, with_circuit};
use crate::fallible::{Margin, reserve};
use crate::tfhe::circuit::{Block, Circuit};
use crate::tfhe::engine::Engine;
use crate::tfhe::integer::Number;
use crate::tfhe::integer::columns::Sum;
use crate::tfhe::integer::select::map;
use crate::{Error, Result};

/// What recording leaves free on the host. It is more than computing leaves, so a program that has recorded too much can
/// still compute what it has.
static RECORDING_MARGIN: Margin = Margin::new(48 << 20);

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
        let is_zero = |i: usize| values[i].clear && columns(i).iter().all(|digit| digit.known() == Some(0));
        if self.divisor().is_some_and(is_zero) {
            return Err(Error::operand(self.name(), "the clear divisor is zero"));
        }
        self.on_digits(c, ty, &numbers)
    }
}

impl Radix {
    /// Records an operation on values of type `ty`. A mistake is carried in the results.
    pub fn apply(operation: Operation, ty: Type, operands: &[&Self]) -> Vec<Self> {
        let types = || operands.iter().map(|operand| operand.ty);
        record(operation.name(), operands, &operation.results(ty, types()), |c, values| {
            operation.check(ty, types())?;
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
