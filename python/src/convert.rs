//! Clear data, to Python and from it. An array crosses as its shape and a flat, contiguous NumPy array.

use std::str::FromStr;

use lockstep_fhe::tfhe::dynamic::{Clear, Type};
use lockstep_fhe::{ckks, tfhe};
use numpy::{Element, IntoPyArray, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Implements the conversion of an argument, given as a closure's parameter and body.
macro_rules! from_python {
    ([$($generics:tt)*] $type:ty, |$object:ident| $body:expr) => {
        impl<$($generics)*> FromPyObject<'_, '_> for $type {
            type Error = PyErr;

            fn extract($object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
                $body
            }
        }
    };
}
pub(crate) use from_python;

/// The same for a result.
macro_rules! into_python {
    ([$($generics:tt)*] $type:ty, |$this:ident, $py:ident| $body:expr) => {
        impl<'py, $($generics)*> IntoPyObject<'py> for $type {
            type Target = PyAny;
            type Output = Bound<'py, PyAny>;
            type Error = PyErr;

            fn into_pyobject($this, $py: Python<'py>) -> PyResult<Self::Output> {
                $body.into_bound_py_any($py)
            }
        }
    };
}

/// A type or an operation, by its name.
pub struct Named<T>(pub T);

from_python!([T: FromStr<Err: ToString>] Named<T>, |object| object.extract::<String>()?.parse().map(Self).map_err(invalid));

/// Bytes whose copy gives an error, and not a panic, if Python has no room for it.
pub struct Bytes(pub Vec<u8>);

into_python!([] Bytes, |self, py| PyBytes::new_with(py, self.0.len(), |to| {
    to.copy_from_slice(&self.0);
    Ok(())
})?);

/// A flat array.
pub struct Numbers<T>(pub Vec<T>);

from_python!([T: Element + Copy] Numbers<T>, |object| {
    let array: PyReadonlyArray1<'_, T> = object.extract()?;
    let (values, mut copy) = (array.as_slice()?, Vec::new());
    copy.try_reserve_exact(values.len()).map_err(|error| PyMemoryError::new_err(error.to_string()))?;
    copy.extend_from_slice(values);
    Ok(Self(copy))
});
into_python!([T: Element] Numbers<T>, |self, py| self.0.into_pyarray(py));

/// A shape, and an array of `float64`.
pub struct Reals(pub ckks::Tensor);

from_python!([] Reals, |object| {
    let (shape, Numbers::<f64>(values)): (Vec<usize>, _) = object.extract()?;
    ckks::Tensor::new(&shape, values).map(Self).map_err(invalid)
});
into_python!([] Reals, |self, py| (self.0.shape(), Numbers(self.0.values().to_vec())));

/// A type's name, a shape, and an array of that type. For a type that NumPy lacks it is a list, with each number's bytes in
/// little-endian two's complement.
pub struct Integers(pub tfhe::Tensor);

/// Evaluates the first expression with `$T` as the Rust type of a [`Type`] that NumPy has, or else the second.
macro_rules! by_dtype {
    ($type:expr, $T:ident => $native:expr, else $other:expr) => {
        by_dtype!($type, $T => $native, $other, bool u8 u16 u32 u64 i8 i16 i32 i64)
    };
    ($type:expr, $T:ident => $native:expr, $other:expr, $($each:ty)+) => {
        $(if $type == Type::of::<$each>() {
            type $T = $each;
            $native
        } else)+ { $other }
    };
}

from_python!([] Integers, |object| {
    let (Named::<Type>(ty), shape, values): (_, Vec<usize>, Bound<'_, PyAny>) = object.extract()?;
    let tensor = by_dtype!(ty, T => tfhe::Tensor::new(&shape, &values.extract::<Numbers<T>>()?.0), else {
        let values: Vec<Vec<u8>> = values.extract()?;
        let values: Result<Vec<_>, _> = values.iter().map(|bytes| Clear::from_signed_le_bytes(ty, bytes)).collect();
        values.and_then(|values| tfhe::Tensor::dynamic(ty, &shape, &values))
    });
    tensor.map(Self).map_err(invalid)
});
into_python!([] Integers, |self, py| {
    let values = by_dtype!(self.0.ty(), T => Numbers(self.0.values::<T>().map_err(invalid)?).into_bound_py_any(py), else {
        self.0.dynamic_values().map(|value| value.to_signed_le_bytes()).collect::<Vec<_>>().into_bound_py_any(py)
    });
    (self.0.ty().to_string(), self.0.shape(), values?)
});
