//! Whole CKKS jobs, written as a user would write them.

use std::time::{Duration, Instant};

use lockstep_fhe::ckks::{Array, ClientKey, Evaluator, Fhe, Params, Tensor};
use lockstep_fhe::rlwe::Outputs;
use lockstep_fhe::tfhe::Cost;
use lockstep_fhe::{Device, Result};

use super::rings::{Case, LARGE, SMALL, ckks_params};
use super::{Numbers, Run, repeat};
use crate::terminal::{Outcome, fail};

pub const CASES: &[(&str, Case)] = &[
    ("job/matrix-1024", prepared_matrix),
    ("job/matrix-1024-slots", |device| matrix_on_slots(device, true)),
    ("job/matrix-1024-unprepared", |device| matrix_on_slots(device, false)),
    ("job/matrix-1024-keys", matrix_keys),
    ("job/mlp", mlp),
    ("job/dot-64", dot),
    ("job/chebyshev-127", chebyshev),
    ("job/clear-vector", clear_vector),
    ("job/products-100", products),
];

const SIDE: usize = 1024;
const LAYERS: [usize; 4] = [784, 128, 128, 10];

/// Keys on a device, and a source of operands.
struct Job {
    client: ClientKey,
    server: Evaluator,
    numbers: Numbers,
}

impl Job {
    fn new(device: &Device, params: &Params, steps: &[isize]) -> Result<Self> {
        let client = ClientKey::generate(params);
        let server = Evaluator::new(&client.server_key_with_rotations(steps), device)?;
        Ok(Self { client, server, numbers: Numbers::new() })
    }

    fn for_matrix(device: &Device) -> Result<Self> {
        let params = ckks_params(LARGE)?;
        Self::new(device, &params, &params.rotations_for_matrix(SIDE, SIDE))
    }

    /// Numbers that are uniform within a bound.
    fn reals(&mut self, count: usize, bound: f64) -> Vec<f64> {
        (0..count).map(|_| self.numbers.real() * bound).collect()
    }

    fn matrix(&mut self, rows: usize, columns: usize) -> Vec<Vec<f64>> {
        (0..rows).map(|_| self.reals(columns, (3.0 / columns as f64).sqrt())).collect()
    }

    /// A fresh value with this many numbers, or with one in every slot.
    fn slots(&mut self, count: Option<usize>) -> Result<(Fhe, Vec<f64>)> {
        let values = self.reals(count.unwrap_or(self.client.params().slots()), 1.0);
        Ok((self.server.load(&self.client.encrypt(&values)?)?, values))
    }

    fn vector(&mut self, count: usize) -> Result<(Array, Vec<f64>)> {
        let values = self.reals(count, 1.0);
        Ok((self.server.load_array(&self.client.encrypt_array(&values[..].into())?)?, values))
    }

    /// Times the recording of some work, and the wait for it.
    fn time<O: Outputs<Params>>(&self, work: impl FnOnce() -> O) -> Result<(Duration, O::Ciphertexts)> {
        let start = Instant::now();
        let result = work();
        self.server.evaluate(&result)?;
        Ok((start.elapsed(), self.server.compute(result)?))
    }

    fn run_slots(&self, work: impl FnOnce() -> Fhe, wanted: &[f64]) -> Outcome<Run> {
        let (time, result) = self.time(work)?;
        checked(time, &self.client.decrypt(&result)?, wanted)
    }

    fn run_array(&self, work: impl FnOnce() -> Array, wanted: &[f64]) -> Outcome<Run> {
        let (time, result) = self.time(work)?;
        checked(time, self.client.decrypt_array(&result)?.values(), wanted)
    }
}

/// Slots past those that are wanted must be zero.
fn checked(time: Duration, found: &[f64], wanted: &[f64]) -> Outcome<Run> {
    let is_near = |(found, wanted): (&f64, &f64)| (found - wanted).abs() < 1e-5 * wanted.abs().max(1.0);
    if found.len() >= wanted.len()
        && found.iter().zip(wanted.iter().chain(std::iter::repeat(&0.0))).all(is_near)
    {
        Ok(Run { time, cost: Cost::default() })
    } else {
        fail("a slot is wrong")
    }
}

fn times(matrix: &[Vec<f64>], vector: &[f64]) -> Vec<f64> {
    matrix.iter().map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
}

fn prepared_matrix(device: &Device) -> Outcome<Vec<Run>> {
    let mut job = Job::for_matrix(device)?;
    let rows = job.matrix(SIDE, SIDE);
    let matrix = job.server.prepare_matrix(&rows)?;
    repeat(|| {
        let (x, values) = job.vector(SIDE)?;
        job.run_array(|| matrix.matmul(&x), &times(&rows, &values))
    })
}

/// The server knows nothing of the other slots here, so it needs twice the diagonals, and none is compact.
fn matrix_on_slots(device: &Device, is_prepared: bool) -> Outcome<Vec<Run>> {
    let mut job = Job::for_matrix(device)?;
    let rows = job.matrix(SIDE, SIDE);
    let prepared = job.server.prepare_matrix(&rows)?;
    repeat(|| {
        let (fresh, (x, values)) = (job.matrix(SIDE, SIDE), job.slots(Some(SIDE))?);
        let matrix: &[Vec<f64>] = if is_prepared { &prepared } else { &fresh };
        job.run_slots(|| x.matrix_product(matrix), &times(matrix, &values))
    })
}

/// Making the keys and loading them. They are then checked by a rotation.
fn matrix_keys(device: &Device) -> Outcome<Vec<Run>> {
    repeat(|| {
        let start = Instant::now();
        let mut job = Job::for_matrix(device)?;
        let time = start.elapsed();
        let (x, values) = job.slots(None)?;
        Ok(Run { time, ..job.run_slots(|| x.rotate(33), &[&values[33..], &values[..33]].concat())? })
    })
}

fn mlp(device: &Device) -> Outcome<Vec<Run>> {
    let params = Params::builder().depth(5).build()?;
    let mut job = Job::new(device, &params, &params.rotations_for_matrix(LAYERS[1], LAYERS[0]))?;
    let mut layers = Vec::new();
    for pair in LAYERS.windows(2) {
        let (rows, bias) = (job.matrix(pair[1], pair[0]), Tensor::from(job.reals(pair[1], 0.5)));
        layers.push((job.server.prepare_matrix(&rows)?, bias));
    }
    repeat(|| {
        let (x, mut wanted) = job.vector(LAYERS[0])?;
        for (index, (weights, bias)) in layers.iter().enumerate() {
            let input: Vec<f64> = wanted.iter().map(|x| if index == 0 { *x } else { x * x }).collect();
            wanted = times(weights, &input).iter().zip(bias.values()).map(|(a, b)| a + b).collect();
        }
        let first = || layers[0].0.matmul(&x) + &layers[0].1;
        job.run_array(
            || layers[1..].iter().fold(first(), |x, (weights, bias)| weights.matmul(&(&x * &x)) + bias),
            &wanted,
        )
    })
}

fn dot(device: &Device) -> Outcome<Vec<Run>> {
    let mut job = Job::new(device, &ckks_params(LARGE)?, &[])?;
    repeat(|| {
        let pairs = (0..64).map(|_| Ok([job.slots(None)?, job.slots(None)?])).collect::<Result<Vec<_>>>()?;
        let slot = |i: usize| pairs.iter().map(|[a, b]| a.1[i] * b.1[i]).sum();
        let wanted: Vec<f64> = (0..job.client.params().slots()).map(slot).collect();
        let first = || &pairs[0][0].0 * &pairs[0][1].0;
        job.run_slots(|| pairs[1..].iter().fold(first(), |sum, [a, b]| sum + &a.0 * &b.0), &wanted)
    })
}

fn chebyshev(device: &Device) -> Outcome<Vec<Run>> {
    let mut job = Job::new(device, &ckks_params(LARGE)?, &[])?;
    let f = |x: f64| (4.0 * x).tanh();
    repeat(|| {
        let (x, values) = job.slots(None)?;
        let wanted: Vec<f64> = values.iter().copied().map(f).collect();
        job.run_slots(|| x.approximate(f, -1.0..=1.0, 127, values.len()), &wanted)
    })
}

fn clear_vector(device: &Device) -> Outcome<Vec<Run>> {
    let mut job = Job::new(device, &ckks_params(LARGE)?, &[])?;
    repeat(|| {
        let (x, values) = job.slots(None)?;
        let clear = job.reals(values.len(), 1.0);
        let wanted: Vec<f64> = values.iter().zip(&clear).map(|(a, b)| a * b).collect();
        job.run_slots(|| &x * &clear, &wanted)
    })
}

fn products(device: &Device) -> Outcome<Vec<Run>> {
    let mut job = Job::new(device, &ckks_params(SMALL)?, &[])?;
    repeat(|| {
        let pairs = (0..100).map(|_| Ok([job.slots(None)?, job.slots(None)?])).collect::<Result<Vec<_>>>()?;
        let (time, results) = job.time(|| pairs.iter().map(|[a, b]| &a.0 * &b.0).collect::<Vec<_>>())?;
        let found = results.iter().map(|result| job.client.decrypt(result)).collect::<Result<Vec<_>>>()?;
        let wanted: Vec<f64> =
            pairs.iter().flat_map(|[a, b]| a.1.iter().zip(&b.1).map(|(a, b)| a * b)).collect();
        checked(time, &found.concat(), &wanted)
    })
}
