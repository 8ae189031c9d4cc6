//! `lockstep calc`: the whole round trip, from keys to a decrypted result.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use clap::{Args, ValueEnum};
use lockstep_fhe::tfhe::{ClientKey, Params, Plan};
use lockstep_fhe::unstable::{Encrypted, Engine, Radix, decrypt, encrypt};
use lockstep_fhe::{Device, Result};
use serde_json::{Value, json};

use crate::expression::{Expression, show};
use crate::terminal::{self, Bar, Outcome, milliseconds};
use crate::{Common, PlanName, lines};

#[derive(Args)]
pub struct Options {
    /// TYPE OP OPERAND..., or `-` to read such lines from standard input, with one set of keys
    #[arg(required = true, value_name = "WORD")]
    words: Vec<String>,
    /// The parameter set
    #[arg(long, value_name = "SET", default_value = "classic", ignore_case = true)]
    params: ParamsName,
    /// What the circuits save first [default: lean for classic, shallow for multi-bit]
    #[arg(long, ignore_case = true)]
    plan: Option<PlanName>,
    /// Make the keys from this number, so that a run can be repeated. Anyone can guess such keys
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run the same circuit on clear numbers, with no keys
    #[arg(long)]
    simulate: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ParamsName {
    Classic,
    #[value(alias = "multi_bit", alias = "multibit")]
    MultiBit,
}

pub fn run(common: &Common, options: &Options) -> Outcome {
    let params = match options.params {
        ParamsName::Classic => Params::CLASSIC,
        ParamsName::MultiBit => Params::MULTI_BIT,
    };
    let plan = options.plan.map_or(params.default_plan(), Plan::from);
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
                    keys.insert(Keys::new(&params, options.seed, &device, plan)?)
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
    let cost = match bar.filter(Bar::is_shown) {
        Some(bar) => engine.evaluate(
            &results,
            Some(&mut |progress| {
                bar.show(progress);
                ControlFlow::Continue(())
            }),
        ),
        None => engine.evaluate(&results, None),
    }?;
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
    device: String,
}

impl Keys {
    fn new(params: &Params, seed: Option<u64>, device: &Device, plan: Plan) -> Result<Self> {
        let client = match seed {
            Some(seed) => {
                terminal::note("warning: keys made from --seed are guessable; use it only for tests");
                ClientKey::insecure_from_seed(params, seed)
            }
            None => ClientKey::generate(params),
        };
        Ok(Self {
            engine: Engine::new(&terminal::server_key(&client), device, plan)?,
            client,
            device: device.name(),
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
        report["device"] = device.as_str().into();
        report["digest"] = Encrypted::digest(&results).to_string().into();
        Ok(report)
    }
}
