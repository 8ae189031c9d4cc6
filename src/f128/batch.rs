//! Polynomials and spectra on a device.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use lockstep_reference::fourier::interleave;
use lockstep_reference::{Backend, Rows};

use super::{Complex, F128};
use crate::device::Pending;
use crate::fallible::reserve;
use crate::{Error, Result};

mod sealed {
    pub trait Element: bytemuck::Pod {
        /// Whether a row of these is a spectrum, which has half as many points as its polynomial has coefficients.
        const POINT: bool = false;
    }
}

/// What a [`Batch`] holds: the coefficients `u32`, `u64`, `u128` or [`F128`], or the [`Complex`] points of spectra.
pub trait Element: sealed::Element {}

impl Element for u32 {}
impl sealed::Element for u32 {}
impl Element for u64 {}
impl sealed::Element for u64 {}
impl Element for u128 {}
impl sealed::Element for u128 {}
impl Element for F128 {}
impl sealed::Element for F128 {}
impl Element for Complex {}
impl sealed::Element for Complex {
    const POINT: bool = true;
}

/// Polynomials of one size on a device, or with `Batch<Complex>` their spectra. An [`Fft`](super::Fft) makes them.
pub struct Batch<T> {
    pub(super) backend: Arc<dyn Backend>,
    /// Coefficients in a polynomial.
    pub(super) size: usize,
    pub(super) rows: Rows,
    pub(super) pending: Pending,
    element: PhantomData<T>,
}

impl<T: Element> Batch<T> {
    /// Elements in a polynomial or a spectrum.
    fn length(size: usize) -> usize {
        if T::POINT { size / 2 } else { size }
    }

    /// Its contents are for a kernel to fill.
    pub(super) fn alloc(
        backend: &Arc<dyn Backend>,
        size: usize,
        count: usize,
        inputs: &[&Pending],
    ) -> Result<Self> {
        let rows = backend.alloc(count, Self::length(size) * size_of::<T>() / 4)?;
        Ok(Self {
            backend: backend.clone(),
            size,
            rows,
            pending: Pending::after(&**backend, inputs.iter().copied()),
            element: PhantomData,
        })
    }

    pub(super) fn upload(backend: &Arc<dyn Backend>, size: usize, elements: &[T]) -> Result<Self> {
        let (length, found) = (Self::length(size), elements.len());
        if !found.is_multiple_of(length) {
            let what = if T::POINT {
                "points are not whole spectra"
            } else {
                "coefficients are not whole polynomials"
            };
            return Err(Error::Invalid(format!("{found} {what} of {length}")));
        }
        let mut batch = Self::alloc(backend, size, found / length, &[])?;
        if T::POINT {
            let mut points = Vec::new();
            reserve(&mut points, found)?;
            points.extend_from_slice(cast_slice(elements));
            interleave(&mut points, true);
            backend.write(&mut batch.rows, 0, cast_slice(&points))?;
        } else {
            backend.write(&mut batch.rows, 0, cast_slice(elements))?;
        }
        backend.finish()?;
        batch.pending.confirm(&**backend).map(|()| batch)
    }

    /// How many polynomials or spectra there are.
    pub fn len(&self) -> usize {
        self.rows.rows()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits for the device, and brings the polynomials or spectra to the host, one after another.
    pub fn download(&self) -> Result<Vec<T>> {
        let (mut elements, count) = (Vec::new(), self.len() * Self::length(self.size));
        reserve(&mut elements, count)?;
        elements.resize(count, T::zeroed());
        self.backend.read(&self.rows, 0, cast_slice_mut(&mut elements))?;
        self.pending.confirm(&*self.backend)?;
        if T::POINT {
            interleave(cast_slice_mut(&mut elements), false);
        }
        Ok(elements)
    }
}

impl<T> fmt::Debug for Batch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("size", &self.size)
            .field("len", &self.rows.rows())
            .finish_non_exhaustive()
    }
}
