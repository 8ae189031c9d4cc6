//! `lockstep calc`: the whole round trip, from keys to a decrypted result.

use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use lockstep_fhe::tfhe::{ClientKey, Plan};
use lockstep_fhe::unstable::{Encrypted, Engine, Radix, decrypt, encrypt};
use lockstep_fhe::{Device, Result};
use serde_json::{Value, json};

use crate::expression::{Expression, show};
use crate::keys::Choice;
use crate::terminal::{self, Bar, Outcome, milliseconds};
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

/// Records and runs an expression on loaded operands. The report lacks the result and the device.
fn timed(
    engine: &Arc<Engine>,
    expression: &Expression,
    operands: &[Radix],
    bar: Option<Bar>,
) -> Result<(Vec<Radix>, Value)> {
    let start = Instant::now();
    let results = expression.apply(operands);
    let cost = terminal::evaluate(engine, &results, bar)?;
    let ms = milliseconds(start.elapsed());
    Ok((results, json!({ "result": null, "levels": cost.levels, "bootstraps": cost.bootstraps, "ms": ms })))
}

fn simulate(expression: &Expression, plan: Plan) -> Result<Value> {
    let engine = Engine::simulator(plan, 1);
    let operands =
        expression.load(|operand| engine.assume(operand.ty, std::slice::from_ref(&operand.value)))?;
    let (results, mut report) = timed(&engine, expression, &operands, None)?;
    let shown = results.iter().map(|result| Ok(show(result.ty(), &engine.reveal(result)?[0])));
    report["result"] = shown.collect::<Result<Vec<_>>>()?.join(" ").into();
    report["device"] = "simulator".into();
    Ok(report)
}

struct Keys {
    client: ClientKey,
    engine: Arc<Engine>,
    device: Device,
}

impl Keys {
    fn new(choice: &Choice, device: &Device, plan: Plan) -> Result<Self> {
        let client = choice.client_key();
        Ok(Self {
            engine: Engine::new(&terminal::server_key(&client), device, plan)?,
            client,
            device: device.clone(),
        })
    }

    fn compute(&self, expression: &Expression) -> Result<Value> {
        let Self { client, engine, device } = self;
        let operands = expression.load(|operand| {
            engine.load(&encrypt(client, operand.ty, operand.ty.to_digits(&operand.value)?))
        })?;
        let (results, mut report) = timed(engine, expression, &operands, Some(Bar::new("computing")))?;
        let results = engine.compute(&results)?;
        let shown = results
            .iter()
            .map(|result| Ok(show(result.ty, &result.ty.from_digits(&decrypt(client, result)?))));
        report["result"] = shown.collect::<Result<Vec<_>>>()?.join(" ").into();
        report["device"] = device.name().into();
        report["digest"] = Encrypted::digest(&results).to_string().into();
        Ok(report)
    }
}
