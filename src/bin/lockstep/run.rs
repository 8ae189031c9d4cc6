//! `lockstep run`: a stored program on files, with no secret key.

use std::path::{Path, PathBuf};

use clap::Args;
use lockstep_fhe::Stored;
use lockstep_fhe::tfhe::Program;
use lockstep_fhe::tfhe::dynamic::{Role, Type};

use crate::Common;
use crate::expression::Operand;
use crate::serving::{self, Input, Serving};
use crate::terminal::{Failure, Outcome, fail};

#[derive(Args)]
pub struct Options {
    /// A program that the library has compiled and saved
    #[arg(value_name = "PROGRAM")]
    program: PathBuf,
    /// Ciphertext files, or values that start with clear: or trivial:
    #[arg(value_name = "INPUT")]
    words: Vec<PathBuf>,
    #[command(flatten)]
    serving: Serving,
}

/// A program's input, which must be of its type and kind.
fn input(position: usize, word: &Path, (ty, is_clear): (Type, bool)) -> Outcome<Input<'_>> {
    let refuse = |cause: String| Failure::Message(format!("input {position}, {}: {cause}", word.display()));
    let input = match serving::constant(word) {
        Some((text, _)) => {
            Input::Constant(Operand::parse(text, ty, Role::Value).map_err(|error| refuse(error.to_string()))?)
        }
        None if is_clear => {
            return Err(refuse("the program takes it in the clear; write clear: and its value".into()));
        }
        None => Input::File(word, serving::open(word)?),
    };
    if input.ty() == ty { Ok(input) } else { Err(refuse(format!("it is {}, but must be {ty}", input.ty()))) }
}

/// Everything that can be checked without the key is checked before it is read.
pub fn run(common: &Common, options: &Options) -> Outcome {
    let program = Program::open(&options.program)?;
    let (wanted, words) = (program.inputs(), &options.words);
    if wanted.len() != words.len() {
        return fail(format!(
            "the program takes {} inputs, not {}; `lockstep inspect` lists them",
            wanted.len(),
            words.len()
        ));
    }
    let inputs =
        words.iter().zip(wanted).enumerate().map(|(position, (word, wanted))| input(position, word, wanted));
    let inputs = inputs.collect::<Outcome<Vec<_>>>()?;
    let saving = options.serving.check("the program", program.outputs().len())?;
    options.serving.serve(common, saving, None, &inputs, |server, operands| server.run(&program, operands))
}
