//! Quotients, powers and extremes, in terms of a graph's own operations.

use crate::Result;
use crate::ckks::graph::{Graph, Id, Unary, invalid};

const NO_ELEMENT: &str = "there is no element to choose from";

impl Graph {
    /// A function of each two elements of two constants, which broadcast. It is `None` unless both are constants.
    pub(super) fn zip_constants(
        &mut self,
        a: Id,
        b: Id,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Result<Option<Id>> {
        if self.constant_of(a).and(self.constant_of(b)).is_none() {
            return Ok(None);
        }
        let shape = crate::shape::broadcast(&self[a].shape, &self[b].shape)?;
        let sides = [self.broadcast(a, &shape)?, self.broadcast(b, &shape)?];
        let [a, b] = sides.map(|side| self.constant_of(side).unwrap_or_default());
        let values: Vec<_> = a.iter().zip(b).map(|(&a, &b)| combine(a, b)).collect();
        self.constant(&shape, &values).map(Some)
    }

    /// The elements of `x` where a constant mask is 1, and zeros where it is 0, even in the place of an infinity.
    pub(super) fn masked(&mut self, x: Id, mask: Id) -> Result<Id> {
        let constant = self.zip_constants(x, mask, |x, mask| if mask == 0.0 { 0.0 } else { x })?;
        constant.map_or_else(|| self.mul(mask, x), Ok)
    }

    pub(super) fn div(&mut self, a: Id, b: Id) -> Result<Id> {
        if let Some(quotient) = self.zip_constants(a, b, |a, b| a / b)? {
            return Ok(quotient);
        }
        let inverse = self.unary(b, Unary::Power(-1.0))?;
        self.mul(a, inverse)
    }

    pub(super) fn power(&mut self, x: Id, exponent: f64) -> Result<Id> {
        match exponent {
            1.0 => Ok(x),
            2.0 => self.mul(x, x),
            _ => self.unary(x, Unary::Power(exponent)),
        }
    }

    /// The larger of each two elements if `sign` is 1, and the smaller if it is −1.
    pub(super) fn extreme(&mut self, a: Id, b: Id, sign: f64) -> Result<Id> {
        if let Some(chosen) = self.zip_constants(a, b, if sign > 0.0 { f64::max } else { f64::min })? {
            return Ok(chosen);
        }
        let (a, b) = if self.constant_of(b).is_some() { (b, a) } else { (a, b) };
        let difference =
            if self.constant_of(a) == Some(&[0.0]) && self[a].shape.is_empty() { b } else { self.sub(b, a)? };
        let slopes = if sign > 0.0 { [0.0, 1.0] } else { [1.0, 0.0] };
        let excess = self.unary(difference, Unary::Slopes(slopes))?;
        if difference == b { Ok(excess) } else { self.add(a, excess) }
    }

    /// The same of several values, as a tournament.
    pub(super) fn extreme_of(&mut self, values: &[Id], sign: f64) -> Result<Id> {
        match values {
            [] => invalid(NO_ELEMENT),
            [only] => Ok(*only),
            _ => {
                let (first, second) = values.split_at(values.len() / 2);
                let (first, second) = (self.extreme_of(first, sign)?, self.extreme_of(second, sign)?);
                self.extreme(first, second, sign)
            }
        }
    }

    /// The same along an axis, which keeps a length of 1. Each round compares one half with the other.
    pub(super) fn extreme_along(&mut self, mut x: Id, axis: usize, sign: f64) -> Result<Id> {
        if self[x].shape[axis] == 0 {
            return invalid(NO_ELEMENT);
        }
        while let length @ 2.. = self[x].shape[axis] {
            let half = length.div_ceil(2);
            let first = self.take(x, axis, (0..half).map(Some).collect())?;
            let second = self.take(x, axis, (length - half..length).map(Some).collect())?;
            x = self.extreme(first, second, sign)?;
        }
        Ok(x)
    }
}
