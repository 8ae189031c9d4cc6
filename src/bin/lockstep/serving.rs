//! What `eval` and `run` share: their operands, the server key, and the files of their results.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use lockstep_fhe::tfhe::dynamic::{Dynamic, Type};
use lockstep_fhe::tfhe::{Ciphertext, Evaluator, Fhe, Plan, ServerKey};
use lockstep_fhe::{Error, Stored};
use serde_json::json;

use crate::Common;
use crate::expression::Operand;
use crate::files::about;
use crate::saving::{Output, Saving};
use crate::terminal::{self, Outcome, fail, hex, milliseconds};

#[derive(Args)]
pub struct Serving {
    /// The server key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Where to save a result; once for each
    #[arg(long, required = true, value_name = "FILE")]
    out: Vec<PathBuf>,
    /// Make the results a twelfth of the size. They still decrypt, and can be operands
    #[arg(long)]
    compress: bool,
}

pub enum Input<'a> {
    File(&'a Path, Ciphertext<Dynamic>),
    Constant(Operand),
}

impl Input<'_> {
    pub fn ty(&self) -> Type {
        match self {
            Self::File(_, file) => file.ty(),
            Self::Constant(operand) => operand.value.ty(),
        }
    }

    fn load(&self, server: &Evaluator) -> Outcome<Fhe<Dynamic>> {
        match self {
            Self::File(path, file) => server.load(file).map_err(about(path)),
            Self::Constant(operand) => {
                operand.constant().map_or_else(|| fail("a value lacks clear: or trivial:"), Ok)
            }
        }
    }
}

/// A word's text and the type that it names, if it is a constant.
pub fn constant(word: &Path) -> Option<(&str, Option<Type>)> {
    let text = word.to_str()?;
    let prefixes = || text.trim().rsplit(':').skip(1);
    let is_form = |prefix: &str| ["clear", "trivial"].iter().any(|form| prefix.eq_ignore_ascii_case(form));
    prefixes().any(is_form).then(|| (text, prefixes().find_map(|prefix| prefix.parse().ok())))
}

pub fn open(path: &Path) -> Outcome<Ciphertext<Dynamic>> {
    let text = path.to_string_lossy();
    match Ciphertext::<Dynamic>::open(path) {
        Err(error @ Error::Io { .. })
            if text.trim().parse::<i128>().is_ok() || text.parse::<bool>().is_ok() =>
        {
            fail(format!("{error}; for the value itself, write clear:{}", text.trim()))
        }
        ciphertext => Ok(ciphertext?),
    }
}

impl Serving {
    /// Checks that there is a file for each result of some work, and that it can be saved.
    pub fn check(&self, work: &str, count: usize) -> Outcome<Saving> {
        let given = self.out.len();
        if count != given {
            let results = if count == 1 { "one result".into() } else { format!("{count} results") };
            return fail(format!("{work} has {results}; give one --out for each, not {given}"));
        }
        let mut saving = Saving::new(None);
        self.out.iter().try_for_each(|path| saving.check::<Ciphertext<Dynamic>>(path))?;
        Ok(saving)
    }

    /// Loads the key and the inputs, computes what `record` gives, and saves that.
    pub fn serve(
        &self,
        common: &Common,
        saving: Saving,
        plan: Option<Plan>,
        inputs: &[Input<'_>],
        record: impl FnOnce(&Evaluator, &[Fhe<Dynamic>]) -> lockstep_fhe::Result<Vec<Fhe<Dynamic>>>,
    ) -> Outcome {
        let device = common.open()?;
        let key = ServerKey::open(&self.key)?;
        let server = Evaluator::with_plan(&key, &device, plan.unwrap_or(key.params().default_plan()))?;
        let operands = inputs.iter().map(|input| input.load(&server)).collect::<Outcome<Vec<_>>>()?;

        let start = Instant::now();
        let results = record(&server, &operands)?;
        let cost = terminal::evaluate(&server, &results)?;
        let ms = milliseconds(start.elapsed());
        let results = if self.compress {
            server.compute(results.iter().map(Fhe::compress).collect::<Vec<_>>())?
        } else {
            server.compute(&results)?
        };
        saving.finish(results.iter().zip(&self.out).map(|(result, path)| Output::new(result, path)))?;
        let device = device.name();
        let digest = hex(&Ciphertext::joint_digest(&results));
        let report = json!({ "levels": cost.levels, "bootstraps": cost.bootstraps, "ms": ms, "device": device, "digest": digest });
        if common.json { terminal::print(true, &report, "") } else { Ok(()) }
    }
}
