//! What only CKKS has: arrays, approximations, bootstraps and dry runs.

use lockstep_fhe::ckks::{
    Accuracy, Approximation, Array, ArrayOperand, Builder, Ciphertext, ClientKey, EncryptedArray, Evaluator,
    Fhe, Function, Params, PreparedMatrix, Rotation,
};
use lockstep_fhe::{Error, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};

use crate::call::{Failure, Outcome, functions};
use crate::convert::{Numbers, Reals, from_python};
use crate::handle::{Held, all, held};
use crate::rlwe::ckks::{Key, Leveled, Slots, leveled};

/// An array with its shape and its level, or the mistake that has spoilt it.
pub type Described = (Held<Array>, Vec<usize>, Option<usize>);

pub fn described(array: Array) -> Result<Described> {
    let (shape, level) = (array.shape()?, array.level()?);
    Ok((array.into(), shape, level))
}

enum Operand {
    Scalar(f64),
    Clear(Reals),
    Encrypted(Held<Array>),
}

// Trying each form in turn would make an exception for each that fails, which shows in a model that takes milliseconds.
from_python!([] Operand, |object| if object.is_instance_of::<PyFloat>() {
    object.extract().map(Self::Scalar)
} else if object.is_instance_of::<PyTuple>() {
    object.extract().map(Self::Clear)
} else {
    object.extract().map(Self::Encrypted)
});

#[derive(FromPyObject)]
enum Matrix {
    Prepared(Held<PreparedMatrix>),
    Clear(Reals),
    Encrypted(Held<Array>),
}

fn combined(array: &Array, operator: char, other: impl ArrayOperand) -> Array {
    match operator {
        '+' => array + other,
        '-' => array - other,
        _ => array * other,
    }
}

fn function_named(name: &str, gap: f64) -> Result<Function> {
    Ok(match name {
        "inverse" => Function::Inverse,
        "sqrt" => Function::Sqrt,
        "inverse_sqrt" => Function::InverseSqrt,
        "exp" => Function::Exp,
        "log" => Function::Log,
        "sigmoid" => Function::Sigmoid,
        "tanh" => Function::Tanh,
        "relu" => Function::Relu,
        "sign" => Function::Sign(gap),
        "step" => Function::Step(gap),
        other => {
            return Err(Error::Invalid(format!("there is no function `{other}`; pass the function itself")));
        }
    })
}

fn accuracy(error: f64, degree: Option<usize>) -> Accuracy {
    degree.map_or(Accuracy::Error(error), Accuracy::Degree)
}

/// Calls Python from a closure that cannot fail. The first error is kept for later, and there are no calls after it.
#[derive(Default)]
pub struct Callbacks(Mutex<Option<PyErr>>);

impl Callbacks {
    pub fn call<T: Default>(&self, callback: impl FnOnce(Python<'_>) -> PyResult<T>) -> T {
        let mut failure = self.0.lock();
        let outcome = failure.is_none().then(|| Python::attach(callback)).transpose();
        outcome.map_err(|error| *failure = Some(error)).ok().flatten().unwrap_or_default()
    }

    pub fn finish<T>(self, outcome: Result<T>) -> Outcome<T> {
        self.0.into_inner().map_or(outcome.map_err(Failure::from), |error| Err(Failure::Python(error)))
    }
}

fn changed(builder: &Builder, change: impl FnOnce(Builder) -> Builder) -> Held<Builder> {
    change(builder.clone()).into()
}

functions! { register;
    fn builder() -> Held<Builder> { Params::builder().into() }
    fn depth(builder: Held<Builder>, depth: usize) -> Held<Builder> { changed(&builder, |b| b.depth(depth)) }
    fn scale_bits(builder: Held<Builder>, bits: u32) -> Held<Builder> { changed(&builder, |b| b.scale_bits(bits)) }
    fn magnitude_bits(builder: Held<Builder>, bits: u32) -> Held<Builder> { changed(&builder, |b| b.magnitude_bits(bits)) }
    fn slots(builder: Held<Builder>, slots: usize) -> Held<Builder> { changed(&builder, |b| b.slots(slots)) }
    fn bootstrapping(builder: Held<Builder>, bound: f64) -> Held<Builder> { changed(&builder, |b| b.bootstrapping(bound)) }
    fn few_keys(builder: Held<Builder>, few_keys: bool) -> Held<Builder> { changed(&builder, |b| b.few_keys(few_keys)) }
    fn double_precision(builder: Held<Builder>, double: bool) -> Held<Builder> { changed(&builder, |b| b.double_precision(double)) }
    fn build(builder: Held<Builder>) -> Held<Params> { Builder::clone(&builder).build()?.into() }
    fn from_bits(size: usize, q_bits: Vec<u32>, p_bits: Vec<u32>, scale_bits: u32) -> Held<Params> {
        Params::from_bits(size, &q_bits, &p_bits, scale_bits)?.into()
    }
    fn settings(params: Held<Params>) -> (usize, u32, Option<f64>) { (params.depth(), params.scale_bits(), params.bootstrapping()) }
    fn server_key_size(params: Held<Params>, rotations: Vec<(isize, usize)>) -> (u64, u64) {
        let size = params.server_key_size(&rotations.into_iter().map(|(step, depth)| Rotation::new(step, depth)).collect::<Vec<_>>());
        (size.file_bytes, size.memory_bytes)
    }
    fn dry_run(
        builder: Held<Builder>, samples: Vec<Reals>, computation: Py<PyAny>,
    ) -> (Held<Params>, usize, f64, usize, Vec<(isize, usize)>, Vec<Reals>) {
        let callbacks = Callbacks::default();
        let run = Builder::clone(&builder).dry_run(&samples.iter().map(|sample| &sample.0).collect::<Vec<_>>(), |inputs| {
            let inputs = match inputs.iter().cloned().map(described).collect::<Result<Vec<_>>>() {
                Ok(inputs) => inputs,
                // A sample is spoilt. As a result of the computation, it gives the dry run its error.
                Err(_) => return inputs.to_vec(),
            };
            let outputs: Vec<Held<Array>> = callbacks.call(|py| computation.call1(py, (inputs,))?.extract(py));
            all(&outputs).into_iter().cloned().collect::<Vec<_>>()
        });
        let run = callbacks.finish(run)?;
        let rotations = run.rotations().iter().map(|rotation| (rotation.step, rotation.depth)).collect();
        let outputs = run.outputs().iter().cloned().map(Reals).collect();
        (run.params().clone().into(), run.depth(), run.largest(), run.bootstraps(), rotations, outputs)
    }

    fn encrypt_array(key: Key, values: Reals) -> Held<EncryptedArray> {
        match key {
            Key::Client(key) => key.encrypt_array(&values.0)?.into(),
            Key::Public(key) => key.encrypt_array(&values.0)?.into(),
        }
    }
    fn decrypt_array(key: Held<ClientKey>, array: Held<EncryptedArray>, flooding: Option<f64>) -> Reals {
        Reals(flooding.map_or_else(|| key.decrypt_array(&array), |deviation| key.decrypt_array_with_flooding(&array, deviation))?)
    }
    fn decrypt_with_flooding(key: Held<ClientKey>, ciphertext: Held<Ciphertext>, flooding: f64) -> Slots {
        Slots::Other(Numbers(key.decrypt_with_flooding(&ciphertext, flooding)?))
    }
    fn describe_array(array: Held<EncryptedArray>) -> (Vec<usize>, usize) { (array.shape(), array.level()) }
    fn array_digest(array: Held<EncryptedArray>) -> [u8; 32] { array.digest() }
    fn load_array(server: Held<Evaluator>, array: Held<EncryptedArray>) -> Described { described(server.load_array(&array)?)? }
    fn compute_both(
        server: Held<Evaluator>, arrays: Vec<Held<Array>>, rows: Vec<Held<Fhe>>,
    ) -> (Vec<Held<EncryptedArray>>, Vec<Held<Ciphertext>>) {
        let (arrays, rows) = server.compute((all(&arrays), all(&rows)))?;
        (held(arrays), held(rows))
    }
    fn evaluate_both(server: Held<Evaluator>, arrays: Vec<Held<Array>>, rows: Vec<Held<Fhe>>) -> () {
        server.evaluate((all(&arrays), all(&rows)))?
    }
    fn conjugate(value: Held<Fhe>) -> Leveled { leveled(value.conjugate())? }
    fn bootstrap(value: Held<Fhe>) -> Leveled { leveled(value.bootstrap())? }
    fn without_witness(value: Held<Fhe>) -> Leveled { leveled(value.without_witness())? }

    fn combine_array(array: Held<Array>, operator: char, other: Operand) -> Described {
        described(match other {
            Operand::Scalar(other) => combined(&array, operator, other),
            Operand::Clear(other) => combined(&array, operator, other.0),
            Operand::Encrypted(other) => combined(&array, operator, &*other),
        })?
    }
    fn matmul(array: Held<Array>, matrix: Matrix, matrix_is_left: bool) -> Described {
        described(match (matrix, matrix_is_left) {
            (Matrix::Prepared(matrix), true) => matrix.matmul(&array),
            (Matrix::Prepared(matrix), false) => array.matmul(&*matrix),
            (Matrix::Clear(matrix), true) => matrix.0.matmul(&array),
            (Matrix::Clear(matrix), false) => array.matmul(&matrix.0),
            (Matrix::Encrypted(matrix), true) => matrix.matmul(&*array),
            (Matrix::Encrypted(matrix), false) => array.matmul(&*matrix),
        })?
    }
    fn conv2d(array: Held<Array>, weights: Reals, stride: [usize; 2], padding: [usize; 2]) -> Described {
        described(array.conv2d(&weights.0, stride, padding))?
    }
    fn sum(array: Held<Array>, axis: Option<isize>) -> Described { described(axis.map_or_else(|| array.sum(), |axis| array.sum_axis(axis)))? }
    fn mean(array: Held<Array>, axis: Option<isize>) -> Described { described(axis.map_or_else(|| array.mean(), |axis| array.mean_axis(axis)))? }
    fn reshape(array: Held<Array>, shape: Vec<usize>) -> Described { described(array.reshape(&shape))? }
    fn permute_axes(array: Held<Array>, axes: Vec<usize>) -> Described { described(array.permute_axes(&axes))? }
    fn take(array: Held<Array>, axis: isize, indices: Numbers<usize>) -> Described { described(array.take(axis, &indices.0))? }
    fn concatenate(arrays: Vec<Held<Array>>, axis: isize) -> Described { described(Array::concatenate(&all(&arrays), axis))? }
    fn bootstrap_array(array: Held<Array>) -> Described { described(array.bootstrap())? }
    fn array_without_witness(array: Held<Array>) -> Described { described(array.without_witness())? }
    fn array_polynomial(array: Held<Array>, coefficients: Numbers<f64>) -> Described { described(array.polynomial(&coefficients.0))? }
    // Only an array of a model that is being compiled takes a function with no range.
    fn is_recorded(array: Held<Array>) -> bool { array.function(Function::Relu).shape().is_ok() }
    fn function(array: Held<Array>, name: String) -> Described { described(array.function(function_named(&name, 0.0)?))? }
    fn map(array: Held<Array>, approximation: Held<Approximation>) -> Described { described(array.map(&approximation))? }

    fn approximation(function: String, range: [f64; 2], error: f64, degree: Option<usize>, gap: f64) -> Held<Approximation> {
        Approximation::new(function_named(&function, gap)?, range[0]..=range[1], accuracy(error, degree))?.into()
    }
    fn approximation_of(function: Py<PyAny>, range: [f64; 2], error: f64, degree: Option<usize>) -> Held<Approximation> {
        let callbacks = Callbacks::default();
        let at = |x: f64| callbacks.call(|py| function.call1(py, (x,))?.extract(py));
        let approximation = Approximation::of(at, range[0]..=range[1], accuracy(error, degree));
        callbacks.finish(approximation)?.into()
    }
    fn describe_approximation(approximation: Held<Approximation>) -> (f64, usize) { (approximation.error(), approximation.depth()) }
}
