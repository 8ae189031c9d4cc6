//! One ciphertext of an array, or the clear slots that stand for it in a dry run.

use std::sync::Arc;

use num_complex::Complex64;

use super::trace::Trace;
use crate::ckks::{Fhe, Params};
use crate::rlwe::operators::Side;
use crate::rlwe::plaintext::Clear;
use crate::rlwe::polynomial::{Arithmetic, Terms};
use crate::rlwe::sealed::{Encoder, Scheme};
use crate::rlwe::transform::Transform;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) enum Piece {
    Encrypted(Fhe),
    Traced(Trace),
}

/// One period of clear slots, as an operand. Equal ones are a scalar.
fn side(slots: &[f64]) -> Side<'static, Params> {
    if slots.iter().all(|&slot| slot == slots[0]) {
        return Side::Scalar(slots[0].into());
    }
    Side::Slots(Ok(Clear::new(slots.iter().map(Complex64::from).collect(), slots.len())))
}

/// Whether a product with this scalar takes no level.
fn is_whole(value: f64) -> bool {
    value == f64::from(value as i32)
}

/// The levels that a product with these slots takes.
pub(super) fn depth_of(slots: &[f64]) -> usize {
    usize::from(!(is_whole(slots[0]) && slots.iter().all(|&slot| slot == slots[0])))
}

impl Piece {
    /// The mistake that has spoilt it, if any has.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Encrypted(value) => value.value().map(drop),
            Self::Traced(trace) => trace.slots.iter().try_for_each(|slot| Params::check_slot(slot.into())),
        }
    }

    /// Checks that two pieces can be computed with together.
    pub fn check_with(&self, other: &Self) -> Result<()> {
        match (self, other) {
            (Self::Encrypted(a), Self::Encrypted(b)) if Arc::ptr_eq(&a.server, &b.server) => Ok(()),
            (Self::Traced(a), Self::Traced(b)) if Arc::ptr_eq(&a.log, &b.log) => Ok(()),
            _ => Err(Error::Invalid("an array belongs to another evaluator, or to another dry run".into())),
        }
    }

    /// The pieces must have passed [`check_with`](Self::check_with).
    fn zip(
        &self,
        other: &Self,
        encrypted: fn(&Fhe, &Fhe) -> Fhe,
        clear: fn(f64, f64) -> f64,
        levels: usize,
    ) -> Self {
        match (self, other) {
            (Self::Encrypted(a), Self::Encrypted(b)) => Self::Encrypted(encrypted(a, b)),
            (Self::Traced(a), Self::Traced(b)) => Self::Traced(a.zip(b, clear, levels)),
            _ => unreachable!("arrays of different kinds were combined"),
        }
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a - b, |a, b| a - b, 0)
    }

    /// The sum with one period of clear slots.
    pub fn plus(&self, slots: &[f64]) -> Self {
        match self {
            _ if slots.iter().all(|&slot| slot == 0.0) => self.clone(),
            Self::Encrypted(value) => Self::Encrypted(value.add_side(&side(slots), false)),
            Self::Traced(trace) => Self::Traced(trace.with(slots, |a, b| a + b, 0)),
        }
    }

    /// The product with one period of clear slots.
    pub fn times(&self, slots: &[f64]) -> Self {
        match self {
            _ if slots.iter().all(|&slot| slot == 1.0) => self.clone(),
            Self::Encrypted(value) => Self::Encrypted(value.mul_side(&side(slots))),
            Self::Traced(trace) => Self::Traced(trace.with(slots, |a, b| a * b, depth_of(slots))),
        }
    }

    /// For each step in turn, adds its rotation by that step to it.
    pub fn plus_rotations(&self, steps: impl IntoIterator<Item = isize>) -> Self {
        steps.into_iter().fold(self.clone(), |sum, step| {
            let rotated = match &sum {
                Self::Encrypted(value) => Self::Encrypted(value.rotate(step)),
                Self::Traced(trace) => Self::Traced(trace.rotate(step)),
            };
            rotated.sum(&sum)
        })
    }

    /// Each output of a linear transform.
    pub fn transform(&self, transform: &Transform<Params>) -> Result<Vec<Self>> {
        Ok(match self {
            Self::Encrypted(value) => {
                let outputs = Params::transform(&value.server, value.value()?, transform)?;
                outputs
                    .into_iter()
                    .map(|output| Self::Encrypted(Fhe::new(&value.server, Ok(output))))
                    .collect()
            }
            Self::Traced(trace) => trace.transform(transform)?.into_iter().map(Self::Traced).collect(),
        })
    }
}

impl Arithmetic for Piece {
    type Coefficient = Complex64;

    fn product(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a * b, |a, b| a * b, 1)
    }

    fn sum(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a + b, |a, b| a + b, 0)
    }

    fn multiple(&self, factor: i32) -> Self {
        self.times(&[factor.into()])
    }

    fn plus_whole(&self, addend: i32) -> Self {
        self.plus(&[addend.into()])
    }

    fn scaled(&self, coefficient: Complex64, terms: Option<Terms>) -> Self {
        match self {
            Self::Encrypted(value) => Self::Encrypted(value.scaled(coefficient, terms)),
            Self::Traced(_) => self.times(&[coefficient.re]),
        }
    }

    fn shifted(&self, coefficient: Complex64) -> Self {
        self.plus(&[coefficient.re])
    }

    fn is_free(&self, coefficient: Complex64) -> bool {
        is_whole(coefficient.re)
    }

    fn ready_for(&self, depth: usize) -> Self {
        match self {
            Self::Encrypted(value) => Self::Encrypted(value.ready_for(depth)),
            Self::Traced(trace) => Self::Traced(trace.with_depth(depth)),
        }
    }
}
