//! BFV and CKKS beside Microsoft SEAL, which `seal.py` runs.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use lockstep_fhe::rlwe::{ClientKey, Evaluator, Fhe, Number, Scheme};
use lockstep_fhe::unstable::{device_on, residues};
use lockstep_fhe::{bfv, ckks};
use lockstep_reference::cpu::{Cpu, Level};
use serde_json::{Value, json};

use crate::script::Script;
use crate::{Result, ensure, medians, timed};

const T: u64 = 65537;

/// Both libraries, with the same ring and the same primes in Q, each on one thread.
struct Pair<S> {
    client: ClientKey<S>,
    server: Evaluator<S>,
    seal: Script,
}

impl<S: Scheme> Pair<S> {
    fn new(params: &S, setup: Value) -> Result<Self> {
        let (client, cpu) =
            (ClientKey::generate(params), device_on(Arc::new(Cpu::with(Level::detect()?, 1)?)));
        let server = Evaluator::new(&client.server_key_with_rotations(&[1]), &cpu)?;
        Ok(Self { client, server, seal: Script::start("seal.py", &setup)? })
    }

    /// Each library's time and decrypted result, on its own encryptions of the same values.
    fn on_values<V: Number<S> + Into<Value>>(
        &mut self,
        operation: &str,
        a: &[V],
        b: &[V],
    ) -> Result<[(Duration, Vec<f64>); 2]> {
        let (x, y) =
            (self.server.load(&self.client.encrypt(a)?)?, self.server.load(&self.client.encrypt(b)?)?);
        let (result, time) = timed(|| {
            let result = apply(operation, &x, &y, b);
            self.server.evaluate(&result).map(|()| result)
        });
        let ours = Value::from(self.client.decrypt::<V>(&self.server.compute(result?)?)?);
        let answer =
            self.seal.ask(json!({ "operation": operation, "a": Value::from(a), "b": Value::from(b) }))?;
        let seconds = Duration::from_secs_f64(answer["seconds"].as_f64().ok_or("SEAL gave no time")?);
        Ok([
            (time, serde_json::from_value(ours)?),
            (seconds, serde_json::from_value(answer["values"].clone())?),
        ])
    }

    /// Whether both make the same residues from the same ciphertexts.
    fn same_residues<V: Number<S> + Into<Value>>(
        &mut self,
        operation: &str,
        a: &[V],
        b: &[V],
    ) -> Result<bool> {
        let (x, y) = (self.client.encrypt(a)?, self.client.encrypt(b)?);
        let ours =
            self.server.compute(apply(operation, &self.server.load(&x)?, &self.server.load(&y)?, b))?;
        let request =
            json!({ "operation": operation, "a": residues(&x), "b": residues(&y), "clear": Value::from(b) });
        Ok(self.seal.ask(request)? == json!(residues(&ours)))
    }
}

fn apply<S: Scheme, V: Number<S>>(operation: &str, x: &Fhe<S>, y: &Fhe<S>, clear: &[V]) -> Fhe<S> {
    match operation {
        "add" => x + y,
        "sub" => x - y,
        "negate" => -x,
        "add_plain" => x + clear,
        "sub_plain" => x - clear,
        "multiply_plain" => x * clear,
        "mul" => x * y,
        "rotate" => x.rotate(1),
        _ => x.clone(),
    }
}

fn bfv_pair(size: usize, q_bits: &[u32]) -> Result<Pair<bfv::Params>> {
    let params = bfv::Params::from_bits(size, q_bits, &q_bits[..1], T)?;
    Pair::new(&params, json!({ "size": size, "primes": params.primes(), "special_bits": q_bits[0], "t": T }))
}

fn ckks_pair(size: usize, depth: usize) -> Result<Pair<ckks::Params>> {
    let params = ckks::Params::from_bits(size, &[vec![60], vec![40; depth]].concat(), &[60], 40)?;
    Pair::new(&params, json!({ "size": size, "primes": params.primes(), "special_bits": 60, "t": 0 }))
}

fn words(seed: u64, count: usize) -> impl Iterator<Item = u64> {
    (0..count as u64)
        .map(move |i| (seed.wrapping_add(i).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 7 | 1).wrapping_pow(9))
}

fn integers(seed: u64, count: usize) -> [Vec<u64>; 2] {
    [seed, !seed].map(|seed| words(seed, count).map(|word| word % T).collect())
}

pub fn reals(seed: u64, count: usize) -> [Vec<f64>; 2] {
    [seed, !seed].map(|seed| words(seed, count).map(|word| word as i64 as f64 / i64::MAX as f64).collect())
}

pub fn largest_error(found: &[f64], wanted: impl Fn(usize) -> f64) -> f64 {
    found.iter().enumerate().map(|(i, found)| (found - wanted(i)).abs()).fold(0.0, f64::max)
}

pub fn time_bfv() -> Result<[Duration; 2]> {
    let mut pair = bfv_pair(1 << 15, &[57; 14])?;
    medians(7, |seed| {
        let [a, b] = integers(seed, 1 << 15);
        let results = pair.on_values("mul", &a, &b)?;
        ensure(
            results.iter().all(|result| largest_error(&result.1, |i| (a[i] * b[i] % T) as f64) == 0.0),
            "one side",
        )?;
        Ok(results.map(|result| result.0))
    })
}

pub fn time_ckks() -> Result<[Duration; 2]> {
    let mut pair = ckks_pair(1 << 15, 18)?;
    medians(7, |seed| {
        let [a, b] = reals(seed, 1 << 14);
        let results = pair.on_values("mul", &a, &b)?;
        ensure(results.iter().all(|result| largest_error(&result.1, |i| a[i] * b[i]) < 1e-5), "one side")?;
        Ok(results.map(|result| result.0))
    })
}

/// Equal residues where both libraries are exact, equal slots in BFV, and in CKKS errors at most twice SEAL's.
pub fn cross_check() -> Result<()> {
    let report = |what: String, holds: bool| -> Result<()> {
        writeln!(std::io::stdout(), "{} {what}", if holds { "ok    " } else { "FAILED" })?;
        ensure(holds, "the cross-check")
    };
    let (mut pair, [a, b]) = (bfv_pair(8192, &[50; 3])?, integers(1, 8192));
    // SEAL rounds Q·m/t up where Q·m is (t − 1)/2 modulo t. No coefficient of this plaintext is such an m.
    for operation in ["add", "sub", "negate", "add_plain", "sub_plain"] {
        report(format!("BFV {operation}: residues"), pair.same_residues(operation, &a, &b)?)?;
    }
    for operation in ["add_plain", "multiply_plain", "mul", "rotate"] {
        let [ours, theirs] = pair.on_values(operation, &a, &b)?;
        report(format!("BFV {operation}: slots"), ours.1 == theirs.1)?;
    }
    let (mut pair, [a, b]) = (ckks_pair(1 << 15, 18)?, reals(1, 1 << 14));
    for operation in ["add", "sub", "negate"] {
        report(format!("CKKS {operation}: residues"), pair.same_residues(operation, &a, &b)?)?;
    }
    for operation in ["fresh", "add_plain", "multiply_plain", "mul", "rotate"] {
        let wanted = |i: usize| match operation {
            "fresh" => a[i],
            "add_plain" => a[i] + b[i],
            "rotate" => a[(i + 1) % a.len()],
            _ => a[i] * b[i],
        };
        let [ours, theirs] =
            pair.on_values(operation, &a, &b)?.map(|result| largest_error(&result.1, wanted));
        report(
            format!("CKKS {operation}: largest error {ours:.1e}, SEAL's {theirs:.1e}"),
            ours <= 2.0 * theirs,
        )?;
    }
    Ok(())
}
