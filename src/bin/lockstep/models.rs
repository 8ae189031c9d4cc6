//! `lockstep compile`, and the forms of `keygen`, `encrypt`, `run` and `decrypt` for the programs that it makes.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use lockstep_fhe::ckks::{ClientSpec, EncryptedBatch, Evaluator, Program, ProgramKey, ServerKey};
use lockstep_fhe::files::Reader;
use lockstep_fhe::onnx::Model;
use lockstep_fhe::{Stored, watch};
use serde_json::{Map, Value, json};

use crate::files::about;
use crate::saving::{Output, Saving};
use crate::terminal::{self, Bar, Outcome, fail, hex, milliseconds, print};
use crate::{Common, ckks_keys, npy};

#[derive(Args)]
pub struct Compiling {
    /// An ONNX model, with one input
    #[arg(value_name = "MODEL")]
    pub model: PathBuf,
    /// Typical inputs, as a .npy file whose first axis is the batch. Give hundreds
    #[arg(long, value_name = "FILE")]
    calibration: PathBuf,
    /// The error that the results may have, as a share of their standard deviation [default: 0.005]
    #[arg(long, value_name = "SHARE")]
    tolerance: Option<f64>,
    /// How many times wider each range is than the calibration showed [default: by the number of samples]
    #[arg(long, value_name = "FACTOR")]
    margin: Option<f64>,
    /// The most samples that share a ciphertext [default: as many as fit]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
}

/// Does some work of the library's, with a bar if there is a terminal.
pub fn with_bar<T>(task: &'static str, work: impl FnOnce() -> T) -> T {
    let bar = Bar::new(task);
    if !bar.is_shown() {
        return work();
    }
    let report = move |progress| {
        bar.show(progress);
        ControlFlow::Continue(())
    };
    watch(report, work)
}

impl Compiling {
    pub fn compile(&self, model: &Model) -> Outcome<Program> {
        let samples = npy::read(&self.calibration)?;
        if let Some(value) = samples.values().iter().find(|value| !value.is_finite()) {
            return fail(format!("{}: it has {value} among its numbers", self.calibration.display()));
        }
        let compiler =
            self.tolerance.into_iter().fold(Program::compiler(), |compiler, share| compiler.tolerance(share));
        let compiler = self.margin.into_iter().fold(compiler, |compiler, factor| compiler.margin(factor));
        let compiler = self.batch.into_iter().fold(compiler, |compiler, most| compiler.batch(most));
        Ok(with_bar("compiling", || model.compile(&compiler, &samples))?)
    }
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    compiling: Compiling,
    /// Where to save the program, which has the weights and stays with the server
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Where to save what a client needs
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
}

pub fn compile(common: &Common, Compile { compiling, out, spec }: &Compile) -> Outcome {
    let mut saving = Saving::new(None);
    saving.check::<Program>(out)?;
    spec.iter().try_for_each(|path| saving.check::<ClientSpec>(path))?;
    let program = compiling.compile(&Model::open(&compiling.model)?)?;
    saving.finish(
        [Output::new(&program, out)]
            .into_iter()
            .chain(spec.iter().map(|path| Output::new(program.client_spec(), path))),
    )?;
    let (batch, keys) = (program.client_spec().batch(), program.client_spec().server_key_size().file_bytes);
    print(
        common.json,
        &json!({ "bootstraps": program.bootstraps(), "batch": batch, "key_bytes": keys, "plan": program.to_string() }),
        &program,
    )
}

pub fn key_of(spec: &ClientSpec, seed: Option<u64>) -> Outcome<ProgramKey> {
    Ok(seed.map_or_else(|| spec.generate_key(), |seed| Ok(spec.insecure_key_from_seed(seed)))?)
}

pub fn keygen(mut saving: Saving, spec: &Path, seed: Option<u64>, [client, server]: [&Path; 2]) -> Outcome {
    saving.check::<ProgramKey>(client)?;
    saving.check::<ServerKey>(server)?;
    let key = key_of(&ClientSpec::open(spec)?, seed)?;
    ckks_keys::add_server_key(&mut saving, key.client_key(), key.spec().rotations(), server)?;
    saving.finish([Output::new(&key, client)])
}

pub fn encrypt(samples: &Path, key: &Path, out: &Path) -> Outcome {
    let mut saving = Saving::new(None);
    saving.check::<EncryptedBatch>(out)?;
    let file = Reader::open(key)?;
    if !file.holds::<ProgramKey>() {
        return fail(format!(
            "{}: this is a {}, but samples need a model's key; make one with `lockstep keygen --spec`",
            key.display(),
            file.kind()
        ));
    }
    let key: ProgramKey = file.read()?;
    let clear = npy::read(samples)?;
    saving
        .finish([Output::new(&with_bar("encrypting", || key.encrypt(&clear)).map_err(about(samples))?, out)])
}

pub fn run(common: &Common, program: &Program, inputs: &[PathBuf], key: &Path, out: &[PathBuf]) -> Outcome {
    let ([input], [out], mut saving) = (inputs, out, Saving::new(None)) else {
        return fail("a model takes one file of encrypted samples, and has one --out");
    };
    saving.check::<EncryptedBatch>(out)?;
    let (samples, device) = (EncryptedBatch::open(input)?, common.open()?);
    let server = Evaluator::new(&ServerKey::open(key)?, &device)?;
    let start = Instant::now();
    let results = with_bar("computing", || server.run(program, &samples)).map_err(about(input))?;
    let ms = milliseconds(start.elapsed());
    saving.finish([Output::new(&results, out)])?;
    let bootstraps = program.bootstraps() * samples.samples().div_ceil(program.client_spec().batch());
    let report = json!({ "bootstraps": bootstraps, "ms": ms, "device": device.name(), "digest": hex(&results.digest()) });
    if common.json { print(true, &report, "") } else { Ok(()) }
}

/// Saves each output, or else prints a line for each sample.
pub fn decrypt(common: &Common, key: &ProgramKey, files: &[PathBuf], out: &[PathBuf]) -> Outcome {
    let (outputs, mut saving) = (key.spec().outputs(), Saving::new(None));
    let names = outputs.iter().map(|output| output.name.as_str()).collect::<Vec<_>>().join(", ");
    let ([file], true) = (files, [0, outputs.len()].contains(&out.len())) else {
        return fail(format!(
            "give one file of results, and either no --out or one for each output: {names}"
        ));
    };
    out.iter().try_for_each(|path| saving.check::<EncryptedBatch>(path))?;
    let tensors = key.decrypt(&EncryptedBatch::open(file)?).map_err(about(file))?;
    if !out.is_empty() {
        return out
            .iter()
            .zip(&outputs)
            .zip(&tensors)
            .try_for_each(|((path, output), tensor)| npy::write(path, output, tensor));
    }
    for sample in 0..tensors[0].shape()[0] {
        let mut object = Map::new();
        for (output, tensor) in outputs.iter().zip(&tensors) {
            let width = tensor.values().len() / tensor.shape()[0];
            let number =
                |value: f64| if output.is_integer { Value::from(value as i64) } else { value.into() };
            let own = tensor.values()[sample * width..][..width]
                .iter()
                .map(|&value| npy::label(output, value).map_or(number(value), Value::from));
            object.insert(output.name.clone(), own.collect());
        }
        let words: Vec<_> =
            object.values().filter_map(Value::as_array).flatten().map(Value::to_string).collect();
        terminal::print(common.json, &object.into(), words.join(" "))?;
    }
    Ok(())
}
