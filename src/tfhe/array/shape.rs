//! Changes of shape, none of which computes anything.

use std::ops::RangeBounds;

use super::elementwise::promoted;
use super::{Array, Dense, Form};
use crate::shape::{check_indices, check_order, check_reshape, indices_in, joined};
use crate::tfhe::radix::Type;
use crate::{Error, Result};

impl Dense {
    pub(super) fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_reshape(&self.form.shape, shape)?;
        Ok(Self { form: Form::new(self.form.ty, shape)?, elements: self.elements.clone() })
    }

    fn take(&self, axis: usize, indices: &[usize]) -> Result<Self> {
        check_indices(&self.form.shape, axis, indices)?;
        Self::from_fn(self.form.ty, &replaced(&self.form.shape, axis, indices.len()), |index| {
            self.at(&replaced(index, axis, indices[index[axis]])).clone()
        })
    }

    fn permute_axes(&self, order: &[usize]) -> Result<Self> {
        check_order(order, self.form.shape.len())?;
        let shape: Vec<_> = order.iter().map(|&axis| self.form.shape[axis]).collect();
        let mut source = vec![0; order.len()];
        Self::from_fn(self.form.ty, &shape, |index| {
            order.iter().zip(index).for_each(|(&axis, &i)| source[axis] = i);
            self.at(&source).clone()
        })
    }
}

/// A shape or an index with one entry changed.
fn replaced(items: &[usize], axis: usize, item: usize) -> Vec<usize> {
    [&items[..axis], &[item], &items[axis + 1..]].concat()
}

fn concatenate(parts: &[&Dense], axis: isize) -> Result<Dense> {
    let shapes: Vec<_> = parts.iter().map(|part| part.form.shape.clone()).collect();
    let (axis, length) = joined(&shapes, axis)?;
    let form = Form::new(
        parts.iter().map(|part| part.form.ty).try_fold(Type::BOOL, promoted)?,
        &replaced(&shapes[0], axis, length),
    )?;
    let parts = parts.iter().map(|part| part.cast(form.ty)).collect::<Result<Vec<_>>>()?;
    let sources: Vec<_> =
        parts.iter().flat_map(|part| (0..part.form.shape[axis]).map(move |i| (part, i))).collect();
    Dense::from_fn(form.ty, &form.shape, |index| {
        let (part, i) = sources[index[axis]];
        part.at(&replaced(index, axis, i)).clone()
    })
}

impl Array {
    /// The elements whose index along an axis is in a range.
    #[must_use]
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Self {
        self.derive("slice", |a| {
            let axis = a.axis(axis)?;
            let length = a.form.shape[axis];
            let outside =
                || Error::Invalid(format!("the range is not within the {length} elements of axis {axis}"));
            a.take(axis, &indices_in(range, length).ok_or_else(outside)?)
        })
    }

    /// The elements at these indices along an axis, in this order.
    #[must_use]
    pub fn take(&self, axis: isize, indices: &[usize]) -> Self {
        self.derive("take", |a| a.take(a.axis(axis)?, indices))
    }

    /// The same elements, in row-major order, in another shape.
    #[must_use]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        self.derive("reshape", |a| a.reshape(shape))
    }

    /// The axes in reverse order.
    #[must_use]
    pub fn transpose(&self) -> Self {
        self.derive("transpose", |a| a.permute_axes(&(0..a.form.shape.len()).rev().collect::<Vec<_>>()))
    }

    /// Axis `i` of the result is axis `order[i]` of this array.
    #[must_use]
    pub fn permute_axes(&self, order: &[usize]) -> Self {
        self.derive("permute_axes", |a| a.permute_axes(order))
    }

    /// Arrays joined along an axis, in a type that holds them all. Their other axes must have the same lengths.
    #[must_use]
    pub fn concatenate(arrays: &[&Self], axis: isize) -> Self {
        let parts = arrays.iter().map(|array| array.dense()).collect::<Result<Vec<_>>>();
        Self::of("concatenate", parts.and_then(|parts| concatenate(&parts, axis)))
    }
}
