//! `lockstep calc`: the whole round trip, from keys to a decrypted result.

use std::time::{Duration, Instant};

use clap::Args;
use lockstep_fhe::tfhe::dynamic::{Clear, Simulator};
use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Cost, Evaluator, Plan};
use lockstep_fhe::{Device, Result};
use serde_json::{Value, json};

use crate::expression::{Expression, show};
use crate::keys::Choice;
use crate::terminal::{self, Outcome, hex, milliseconds};
use crate::{Common, PlanName, lines};

#[derive(Args)]
pub struct Options {
    /// TYPE OP OPERAND..., or `-` to read such lines from standard input, with one set of keys
    #[arg(required = true, value_name = "WORD")]
    words: Vec<String>,
    #[command(flatten)]
    keys: Choice,
    /// What the circuits save first [default: lean for classic, shallow for multi-bit]
    #[arg(long, ignore_case = true)]
    plan: Option<PlanName>,
    /// Run the same circuit on clear numbers, with no keys
    #[arg(long)]
    simulate: bool,
}

pub fn run(common: &Common, options: &Options) -> Outcome {
    let plan = options.plan.map_or(options.keys.params().default_plan(), Plan::from);
    // A device that is named is opened even to simulate, so that a wrong name is never passed over.
    let mut named = (common.device != "auto").then(|| common.open()).transpose()?;
    let mut keys: Option<Keys> = None;
    let mut answer = |line: &str| {
        let expression = Expression::parse(line)?;
        // The simulator finds what is left to find, such as a clear zero divisor, before any keys are made.
        let mut report = simulate(&expression, plan)?;
        if !options.simulate {
            let keys = match &keys {
                Some(keys) => keys,
                None => {
                    let device = named.take().map_or_else(|| common.open(), Ok)?;
                    keys.insert(Keys::new(&options.keys, &device, plan)?)
                }
            };
            report = keys.compute(&expression)?;
        }
        terminal::print(common.json, &report, report["result"].as_str().unwrap_or_default())
    };
    if options.words == ["-"] { lines::for_each(answer) } else { answer(&options.words.join(" ")) }
}

/// `time` is that of building the circuit and running it.
fn report(results: &[Clear], cost: Cost, time: Duration, device: &str) -> Value {
    json!({
        "result": show(results), "levels": cost.levels, "bootstraps": cost.bootstraps, "ms": milliseconds(time),
        "device": device,
    })
}

fn simulate(expression: &Expression, plan: Plan) -> Result<Value> {
    let simulator = Simulator::new(plan);
    let operands = expression.load(|value| simulator.load(value))?;
    let start = Instant::now();
    let results = expression.apply(&operands);
    let cost = simulator.evaluate(&results)?;
    let time = start.elapsed();
    let values = results.iter().map(|result| simulator.compute(result)).collect::<Result<Vec<_>>>()?;
    Ok(report(&values, cost, time, "simulator"))
}

/// Both sides of a computation, which every line shares.
struct Keys {
    client: ClientKey,
    server: Evaluator,
    device: Device,
}

impl Keys {
    fn new(choice: &Choice, device: &Device, plan: Plan) -> Result<Self> {
        let client = choice.client_key();
        let server = Evaluator::with_plan(&terminal::server_key(&client), device, plan)?;
        Ok(Self { client, server, device: device.clone() })
    }

    fn compute(&self, expression: &Expression) -> Result<Value> {
        let Self { client, server, device } = self;
        let operands = expression.load(|value| server.load(&client.encrypt_dynamic(value)?))?;
        let start = Instant::now();
        let results = expression.apply(&operands);
        let cost = terminal::evaluate(server, &results)?;
        let time = start.elapsed();
        let results = server.compute(&results)?;
        let values =
            results.iter().map(|result| client.decrypt_dynamic(result)).collect::<Result<Vec<_>>>()?;
        let mut report = report(&values, cost, time, &device.name());
        report["digest"] = hex(&Ciphertext::joint_digest(&results)).into();
        Ok(report)
    }
}
