//! The operations of arrays, in terms of a graph's few kinds of node. Those on constants alone are done at once.

use super::{Graph, Id, Op, Unary, Window, checked_size, invalid};
use crate::Result;
use crate::shape::{axis, broadcast, joined};

/// Checks that two shapes have the shared axis of NumPy's product of matrices.
pub(crate) fn check_matmul(left: &[usize], right: &[usize]) -> Result<()> {
    match (left.last(), right.get(right.len().saturating_sub(2))) {
        (Some(columns), Some(rows)) if columns == rows => Ok(()),
        _ => invalid(format!("matrices of the shapes {left:?} and {right:?} cannot be multiplied")),
    }
}

impl Graph {
    /// Adds a node, or the constant that it comes to.
    pub fn add_node(&mut self, op: Op, operands: &[Id], shape: &[usize]) -> Result<Id> {
        let id = self.push(op, operands, shape)?;
        if !operands.is_empty() && self.variables(id).next().is_none() {
            let values = self.evaluate(id, 1, &Default::default())?;
            (self.nodes[id].op, self.nodes[id].operands) = (Op::Constant(values.into()), Vec::new());
        }
        Ok(id)
    }

    pub fn constant(&mut self, shape: &[usize], values: &[f64]) -> Result<Id> {
        self.push(Op::Constant(values.into()), &[], shape)
    }

    pub fn scalar(&mut self, value: f64) -> Result<Id> {
        self.constant(&[], &[value])
    }

    /// An axis of a node, which may be counted from the end.
    pub fn axis(&self, x: Id, signed: isize) -> Result<usize> {
        axis(&self[x].shape, signed)
    }

    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Result<Id> {
        if self[x].shape == shape { Ok(x) } else { self.add_node(Op::Reshape, &[x], shape) }
    }

    pub fn permute(&mut self, x: Id, order: &[usize]) -> Result<Id> {
        if order.iter().copied().eq(0..self[x].shape.len()) {
            Ok(x)
        } else {
            self.add_node(Op::Permute(order.into()), &[x], &[])
        }
    }

    /// The same elements, repeated to broadcast with a shape.
    pub fn broadcast(&mut self, x: Id, shape: &[usize]) -> Result<Id> {
        if broadcast(&self[x].shape, shape)? == self[x].shape {
            Ok(x)
        } else {
            self.add_node(Op::Broadcast, &[x], shape)
        }
    }

    pub fn take(&mut self, x: Id, axis: usize, indices: Vec<Option<usize>>) -> Result<Id> {
        let is_whole =
            self[x].shape.get(axis).is_some_and(|&length| indices.iter().copied().eq((0..length).map(Some)));
        if is_whole { Ok(x) } else { self.add_node(Op::Take(axis, indices), &[x], &[]) }
    }

    pub fn unary(&mut self, x: Id, function: Unary) -> Result<Id> {
        self.add_node(Op::Unary(function), &[x], &[])
    }

    pub fn add(&mut self, a: Id, b: Id) -> Result<Id> {
        self.add_node(Op::Add, &[a, b], &[])
    }

    pub fn sub(&mut self, a: Id, b: Id) -> Result<Id> {
        let negated = self.affine(b, -1.0, 0.0)?;
        self.add(a, negated)
    }

    pub fn mul(&mut self, mut a: Id, mut b: Id) -> Result<Id> {
        if self.constant_of(a).or(self.constant_of(b)).is_none() {
            let shape = broadcast(&self[a].shape, &self[b].shape)?;
            (a, b) = (self.broadcast(a, &shape)?, self.broadcast(b, &shape)?);
        }
        self.add_node(Op::Mul, &[a, b], &[])
    }

    /// `factor · x + addend`.
    pub fn affine(&mut self, mut x: Id, factor: f64, addend: f64) -> Result<Id> {
        if factor != 1.0 {
            let factor = self.scalar(factor)?;
            x = self.mul(x, factor)?;
        }
        if addend != 0.0 {
            let addend = self.scalar(addend)?;
            x = self.add(x, addend)?;
        }
        Ok(x)
    }

    /// The sum or the mean along some axes, which keep a length of 1.
    pub fn sum(&mut self, x: Id, axes: &[usize], is_mean: bool) -> Result<Id> {
        let total = axes.iter().try_fold(x, |x, &axis| self.add_node(Op::Sum(axis), &[x], &[]))?;
        if is_mean {
            self.affine(total, self[total].size() as f64 / self[x].size() as f64, 0.0)
        } else {
            Ok(total)
        }
    }

    /// The same elements without some axes of length 1.
    pub fn squeeze(&mut self, x: Id, axes: &[usize]) -> Result<Id> {
        let kept = self[x].shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
        self.reshape(x, &kept.map(|(_, &length)| length).collect::<Vec<_>>())
    }

    /// The same elements with a new axis of length 1.
    pub fn unsqueeze(&mut self, x: Id, axis: usize) -> Result<Id> {
        let mut shape = self[x].shape.clone();
        shape.insert(axis, 1);
        self.reshape(x, &shape)
    }

    /// NumPy's product of matrices.
    pub fn matmul(&mut self, a: Id, b: Id) -> Result<Id> {
        let shapes = [a, b].map(|x| self[x].shape.clone());
        check_matmul(&shapes[0], &shapes[1])?;
        let is_vector = shapes.map(|shape| shape.len() == 1);
        let left = if is_vector[0] { self.unsqueeze(a, 0)? } else { a };
        let right = if is_vector[1] { self.unsqueeze(b, 1)? } else { b };
        let product = if self.constant_of(a).or(self.constant_of(b)).is_some() {
            self.add_node(Op::MatMul, &[left, right], &[])?
        } else {
            let rows = self.unsqueeze(left, self[left].shape.len())?;
            let columns = self.unsqueeze(right, self[right].shape.len() - 2)?;
            let terms = self.mul(rows, columns)?;
            let shared = [self[terms].shape.len() - 2];
            let sums = self.sum(terms, &shared, false)?;
            self.squeeze(sums, &shared)?
        };
        let last = self[product].shape.len() - 1;
        let added = [last - 1, last]
            .into_iter()
            .zip(is_vector)
            .filter_map(|(axis, is_added)| is_added.then_some(axis));
        self.squeeze(product, &added.collect::<Vec<_>>())
    }

    /// A convolution whose result has these lengths.
    pub fn conv(&mut self, x: Id, weights: Id, window: Window, [height, width]: [usize; 2]) -> Result<Id> {
        if self.constant_of(weights).is_none() {
            return invalid("its weights depend on the input; they must be constant");
        }
        self.add_node(Op::Conv(window), &[x, weights], &[1, 1, height, width])
    }

    /// Joins parts along an axis. The result is the sum of the parts, each with zeros in the others' places.
    pub fn concatenate(&mut self, parts: &[Id], axis: isize) -> Result<Id> {
        let (axis, length) =
            joined(&parts.iter().map(|&part| self[part].shape.clone()).collect::<Vec<_>>(), axis)?;
        checked_size(&[length])?;
        let (mut start, mut total) = (0, None);
        for &part in parts {
            let own = start..start + self[part].shape[axis];
            let padded =
                self.take(part, axis, (0..length).map(|i| own.contains(&i).then(|| i - start)).collect())?;
            total = Some(total.map_or(Ok(padded), |total| self.add(total, padded))?);
            start = own.end;
        }
        Ok(total.unwrap_or(parts[0]))
    }
}
