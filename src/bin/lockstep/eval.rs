//! `lockstep eval`: one operation on files, with no secret key.

use std::path::{Path, PathBuf};

use clap::Args;
use lockstep_fhe::tfhe::dynamic::{Dynamic, Operation, Role, Type};
use lockstep_fhe::tfhe::{Ciphertext, List, Plan};

use crate::expression::{self, Operand};
use crate::serving::{Input, Serving, constant, reader};
use crate::terminal::{Outcome, fail};
use crate::{Common, PlanName};

#[derive(Args)]
pub struct Options {
    /// The operation
    #[arg(value_name = "OP")]
    name: String,
    /// Ciphertext files, or values that start with clear: or trivial:
    #[arg(value_name = "OPERAND")]
    words: Vec<PathBuf>,
    #[command(flatten)]
    serving: Serving,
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

fn ciphertext(path: &Path) -> Outcome<Ciphertext<Dynamic>> {
    let file = reader(path)?;
    if file.holds::<List>() {
        return fail(format!(
            "{}: this is a TFHE list, not a TFHE ciphertext; take its values out with `lockstep unpack`",
            path.display()
        ));
    }
    Ok(file.read()?)
}

/// The operands, and the type of those that are values.
fn inputs(operation: Operation, words: &[PathBuf]) -> Outcome<(Type, Vec<Input<'_>>)> {
    let roles: Vec<_> = operation.roles_of(words.len())?.collect();
    let files = words.iter().map(|word| constant(word).is_none().then(|| ciphertext(word)).transpose());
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
    let types: Vec<_> = inputs.iter().flat_map(Input::types).collect();
    let saving = options
        .serving
        .check(&format!("`{}`", operation.name()), operation.result_types(ty, &types)?.len())?;
    options.serving.serve(common, saving, options.plan.map(Plan::from), &inputs, |_, operands| {
        Ok(operation.apply(ty, operands))
    })
}
