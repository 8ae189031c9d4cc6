//! A CKKS bootstrap beside Lattigo's, which `lattigo.py` runs. Lattigo uses one thread, so Lockstep does too.

use std::sync::Arc;
use std::time::Duration;

use lockstep_fhe::ckks::{ClientKey, Complex64, Evaluator, Params};
use lockstep_fhe::unstable::device_on;
use lockstep_reference::cpu::{Cpu, Level};
use serde_json::json;

use crate::script::Script;
use crate::seal::{largest_error, reals};
use crate::{Result, ensure, medians, timed};

const DEPTH: usize = 13;
const SLOTS: usize = 1 << 15;
const ROUNDS: u64 = 3;
const TOLERANCE: f64 = 1.0 / (1 << 19) as f64;

fn ours() -> Result<Duration> {
    let client = ClientKey::generate(&Params::builder().depth(DEPTH).bootstrapping(1.0).build()?);
    let server = Evaluator::new(&client.server_key(), &device_on(Arc::new(Cpu::with(Level::detect()?, 1)?)))?;
    let [time, _] = medians(ROUNDS, |seed| {
        let [re, im] = reals(seed, SLOTS);
        let values: Vec<_> = re.into_iter().zip(im).map(|(re, im)| Complex64::new(re, im)).collect();
        let worn = server.load(&client.encrypt(&values)?)?.compress();
        server.evaluate(&worn)?;
        let (result, time) = timed(|| {
            let result = worn.bootstrap();
            server.evaluate(&result).map(|()| result)
        });
        let found: Vec<Complex64> = client.decrypt(&server.compute(result?)?)?;
        let is_near = |(found, wanted): (&Complex64, &Complex64)| (found - wanted).norm() < TOLERANCE;
        ensure(found.len() == SLOTS && found.iter().zip(&values).all(is_near), "Lockstep")?;
        Ok([time; 2])
    })?;
    Ok(time)
}

/// The package encodes only real parts, but its bootstrap is that of complex slots.
fn theirs() -> Result<Duration> {
    let mut lattigo = Script::start("lattigo.py", &json!({ "depth": DEPTH, "slots": SLOTS }))?;
    let [time, _] = medians(ROUNDS, |seed| {
        let [values, _] = reals(seed, SLOTS);
        let answer = lattigo.ask(json!(values))?;
        let found: Vec<f64> = serde_json::from_value(answer["values"].clone())?;
        ensure(found.len() == SLOTS && largest_error(&found, |i| values[i]) < 16.0 * TOLERANCE, "Lattigo")?;
        Ok([Duration::from_secs_f64(answer["seconds"].as_f64().ok_or("Lattigo gave no time")?); 2])
    })?;
    Ok(time)
}

/// Each side takes over 10 GB, so Lattigo has all its rounds, and its process ends, before Lockstep starts.
pub fn compare() -> Result<[Duration; 2]> {
    let theirs = theirs()?;
    Ok([ours()?, theirs])
}
