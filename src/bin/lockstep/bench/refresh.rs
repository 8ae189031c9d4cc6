//! CKKS's bootstraps, from the last level to 13 levels of 40 bits, in a ring of size 2^16.

use std::time::{Duration, Instant};

use lockstep_fhe::ckks::{
    Builder, Ciphertext, ClientKey, Complex64, Evaluator, Fhe, Params, ServerKey, Tensor,
};
use lockstep_fhe::{Device, Result};

use super::rings::Case;
use super::{Numbers, Run, repeat};
use crate::terminal::{Outcome, fail};

pub const CASES: &[(&str, Case)] = &[
    ("refresh/complex", |device| slots(device, usual(), Job::complex, 1)),
    ("refresh/real", |device| slots(device, usual(), Job::real, 1)),
    ("refresh/real-pair", |device| slots(device, usual(), Job::real, 2)),
    ("refresh/few-keys", |device| slots(device, usual().few_keys(true), Job::complex, 1)),
    ("refresh/array-1024", |device| array(device, 1024)),
    ("refresh/array-32", |device| array(device, 32)),
    ("refresh/first", first),
];

/// No part of any slot may be further off than this, which is 2^-19.
const TOLERANCE: f64 = 1.0 / (1 << 19) as f64;

fn usual() -> Builder {
    Params::builder().depth(13).bootstrapping(1.0)
}

struct Job {
    client: ClientKey,
    numbers: Numbers,
}

/// Makes a ciphertext, and gives its slots too.
type Input = fn(&mut Job) -> Result<(Ciphertext, Vec<Complex64>)>;

impl Job {
    fn new(builder: Builder) -> Result<(Self, ServerKey)> {
        let client = ClientKey::generate(&builder.build()?);
        let key = client.server_key();
        Ok((Self { client, numbers: Numbers::new() }, key))
    }

    /// A job and its evaluator, without the host's copy of the key.
    fn on(device: &Device, builder: Builder) -> Result<(Self, Evaluator)> {
        Self::new(builder).and_then(|(job, key)| Ok((job, Evaluator::new(&key, device)?)))
    }

    fn complex(&mut self) -> Result<(Ciphertext, Vec<Complex64>)> {
        let slot = |_| Complex64::new(self.numbers.real(), self.numbers.real());
        let values: Vec<_> = (0..self.client.params().slots()).map(slot).collect();
        Ok((self.client.encrypt(&values)?, values))
    }

    fn real(&mut self) -> Result<(Ciphertext, Vec<Complex64>)> {
        let values: Vec<_> = (0..self.client.params().slots()).map(|_| self.numbers.real()).collect();
        Ok((self.client.encrypt(&values)?, values.iter().map(Complex64::from).collect()))
    }

    /// Times the bootstraps of some fresh values, once those have no level left.
    fn run(&mut self, server: &Evaluator, input: Input, count: usize) -> Outcome<Run> {
        let (inputs, wanted): (Vec<_>, Vec<_>) = (0..count).map(|_| input(self)).collect::<Result<_>>()?;
        let worn =
            inputs.iter().map(|input| Ok(server.load(input)?.compress())).collect::<Result<Vec<Fhe>>>()?;
        server.evaluate(&worn)?;
        let start = Instant::now();
        let results = server.bootstrap(&worn);
        server.evaluate(&results)?;
        let time = start.elapsed();
        let decrypt = |result: &Ciphertext| self.client.decrypt::<Complex64>(result);
        let found = server.compute(results)?.iter().map(decrypt).collect::<Result<Vec<_>>>()?;
        let errors = found.concat().into_iter().zip(wanted.concat()).map(|(found, wanted)| found - wanted);
        checked(time, errors.flat_map(|error| [error.re, error.im]))
    }
}

fn checked(time: Duration, mut errors: impl Iterator<Item = f64>) -> Outcome<Run> {
    if errors.all(|error| error.abs() < TOLERANCE) {
        Ok(Run::of_bootstraps(time, 1))
    } else {
        fail("a slot is wrong")
    }
}

fn slots(device: &Device, builder: Builder, input: Input, count: usize) -> Outcome<Vec<Run>> {
    let (mut job, server) = Job::on(device, builder)?;
    repeat(|| job.run(&server, input, count))
}

fn array(device: &Device, length: usize) -> Outcome<Vec<Run>> {
    let (mut job, server) = Job::on(device, usual())?;
    repeat(|| {
        let values = Tensor::from((0..length).map(|_| job.numbers.real()).collect::<Vec<_>>());
        let fresh = server.load_array(&job.client.encrypt_array(&values)?)?;
        let worn = (0..job.client.params().depth()).fold(fresh, |x, level| x * [0.8, 1.25][level % 2]);
        server.evaluate(&worn)?;
        let start = Instant::now();
        let result = worn.bootstrap();
        server.evaluate(&result)?;
        let time = start.elapsed();
        let [before, after] = [worn, result].map(|array| job.client.decrypt_array(&server.compute(array)?));
        checked(time, after?.values().iter().zip(before?.values()).map(|(after, before)| after - before))
    })
}

/// A new evaluator and its first bootstrap, which prepares the transforms.
fn first(device: &Device) -> Outcome<Vec<Run>> {
    let (mut job, key) = Job::new(usual())?;
    repeat(|| {
        let start = Instant::now();
        let server = Evaluator::new(&key, device)?;
        let loading = start.elapsed();
        job.run(&server, Job::complex, 1).map(|run| Run { time: loading + run.time, ..run })
    })
}
