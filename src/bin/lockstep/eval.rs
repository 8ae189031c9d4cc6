//! `lockstep eval`: one operation on files, with no secret key.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use lockstep_fhe::tfhe::dynamic::{Dynamic, Operation, Role, Type};
use lockstep_fhe::tfhe::{Ciphertext, Evaluator, Fhe, Plan, ServerKey};
use lockstep_fhe::{Error, Stored};
use serde_json::json;

use crate::expression::{self, Operand};
use crate::files::about;
use crate::saving::{Output, Saving};
use crate::terminal::{self, Outcome, fail, hex, milliseconds};
use crate::{Common, PlanName};

#[derive(Args)]
pub struct Options {
    /// The operation
    #[arg(value_name = "OP")]
    name: String,
    /// Ciphertext files, or values that start with clear: or trivial:
    #[arg(value_name = "OPERAND")]
    words: Vec<PathBuf>,
    /// The server key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Where to save a result; once for each
    #[arg(long, required = true, value_name = "FILE")]
    out: Vec<PathBuf>,
    /// Make the results a twelfth of the size. They still decrypt, and can be operands
    #[arg(long)]
    compress: bool,
    /// What the circuit saves first [default: lean for classic, shallow for multi-bit]
    #[arg(long, ignore_case = true)]
    plan: Option<PlanName>,
}

/// The end of `eval --help`.
pub fn help() -> String {
    format!(
        "{}\n\nThe type is that of the files. If no file gives it, a value must: clear:u8:200. `cast` ends with a type,\n\
         and `from_le_bytes` and `from_bits` give an unsigned one.",
        expression::operations()
    )
}

enum Input<'a> {
    File(&'a Path, Ciphertext<Dynamic>),
    Constant(Operand),
}

impl Input<'_> {
    fn ty(&self) -> Type {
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
fn constant(word: &Path) -> Option<(&str, Option<Type>)> {
    let text = word.to_str()?;
    let prefixes = || text.trim().rsplit(':').skip(1);
    let is_form = |prefix: &str| ["clear", "trivial"].iter().any(|form| prefix.eq_ignore_ascii_case(form));
    prefixes().any(is_form).then(|| (text, prefixes().find_map(|prefix| prefix.parse().ok())))
}

fn open(path: &Path) -> Outcome<Ciphertext<Dynamic>> {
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

/// The operands, and the type of those that are values.
fn inputs(operation: Operation, words: &[PathBuf]) -> Outcome<(Type, Vec<Input<'_>>)> {
    let roles: Vec<_> = operation.roles_of(words.len())?.collect();
    let files = words.iter().map(|word| constant(word).is_none().then(|| open(word)).transpose());
    let files = files.collect::<Outcome<Vec<_>>>()?;
    let own_type = |i: usize| files[i].as_ref().map(|file| file.ty()).or_else(|| constant(&words[i])?.1);
    let of_values = (0..words.len()).filter(|&i| roles[i] == Role::Value).find_map(own_type);
    let ty = match operation {
        Operation::FromLeBytes => Some(Type::integer(8 * words.len(), false)?),
        Operation::FromBits => Some(Type::integer(words.len(), false)?),
        _ => of_values,
    };
    let Some(ty) = ty else {
        return fail(format!(
            "`{}`: no operand gives the type; write one such as clear:u8:200",
            operation.name()
        ));
    };
    let input = |((word, file), role)| match (file, constant(word)) {
        (Some(file), _) => Ok(Input::File(word, file)),
        (None, text) => Operand::of(operation, text.unwrap_or_default().0, ty, role).map(Input::Constant),
    };
    let inputs =
        words.iter().map(PathBuf::as_path).zip(files).zip(roles).map(input).collect::<Result<Vec<_>, _>>()?;
    Ok((ty, inputs))
}

/// Everything that can be checked without the key is checked before it is read.
pub fn run(common: &Common, options: &Options) -> Outcome {
    let (operation, words) = expression::operation(options.name.trim(), &options.words)?;
    let (ty, inputs) = inputs(operation, words)?;
    let types: Vec<_> = inputs.iter().map(Input::ty).collect();
    let count = operation.result_types(ty, &types)?.len();
    let given = options.out.len();
    if count != given {
        let results = if count == 1 { "one result".into() } else { format!("{count} results") };
        return fail(format!("`{}` has {results}; give one --out for each, not {given}", operation.name()));
    }
    let mut saving = Saving::new(None);
    options.out.iter().try_for_each(|path| saving.check::<Ciphertext<Dynamic>>(path))?;
    let device = common.open()?;
    let key = ServerKey::open(&options.key)?;
    let server =
        Evaluator::with_plan(&key, &device, options.plan.map_or(key.params().default_plan(), Plan::from))?;
    let operands = inputs.iter().map(|input| input.load(&server)).collect::<Outcome<Vec<_>>>()?;

    let start = Instant::now();
    let results = operation.apply(ty, &operands);
    let cost = terminal::evaluate(&server, &results)?;
    let ms = milliseconds(start.elapsed());
    let results = if options.compress {
        server.compute(results.iter().map(Fhe::compress).collect::<Vec<_>>())?
    } else {
        server.compute(&results)?
    };
    saving.finish(results.iter().zip(&options.out).map(|(result, path)| Output::new(result, path)))?;
    let device = device.name();
    let digest = hex(&Ciphertext::joint_digest(&results));
    let report = json!({ "levels": cost.levels, "bootstraps": cost.bootstraps, "ms": ms, "device": device, "digest": digest });
    if common.json { terminal::print(true, &report, "") } else { Ok(()) }
}
