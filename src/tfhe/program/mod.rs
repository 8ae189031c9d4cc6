//! Computations that are compiled once, and then priced, simulated, stored and run. `docs/architecture.md` has the passes.

mod arrays;
mod file;
mod listing;
mod netlist;
mod passes;

use std::fmt;
use std::sync::Arc;

use arrays::Arrays;
use netlist::{Input, Netlist};

use super::dynamic::Dynamic;
use super::outputs::Wanted;
use super::radix::tape::{Kind, Node, Tape};
use super::radix::{Radix, Type};
use super::values::{self, Inputs, Results, Span};
use super::{Cost, Evaluator, Fhe, Outputs, Plain, Plan, PublicKey};
use crate::{Error, Result, Stored};

/// A computation with no keys or data in it yet. It is [`Stored`](crate::Stored), and displays as a listing of its bootstraps.
/// Clones share their memory.
///
/// ```
/// use lockstep_fhe::Device;
/// use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params, Plan, Program};
///
/// let mut builder = Program::builder();
/// let bids: Vec<Fhe<u8>> = (0..4).map(|_| builder.input()).collect();
/// let best = bids.into_iter().reduce(|a, b| a.max(b)).unwrap(); // ordinary code
/// let program = builder.compile(&best, Plan::Shallow)?;
/// assert_eq!(program.cost().levels, 8); // a tree, and not the fold's 12
/// assert_eq!(program.simulate::<u8>(&[3u8, 200, 7, 90])?, 200);
///
/// let client = ClientKey::generate(&Params::CLASSIC);
/// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
/// let bids = [3u8, 200, 7, 90].iter().map(|&bid| server.load(&client.encrypt(bid))).collect::<Result<Vec<_>, _>>()?;
/// let best: Fhe<u8> = server.run(&program, &bids)?;
/// assert_eq!(client.decrypt(&server.compute(&best)?)?, 200);
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Program {
    netlist: Arc<Netlist>,
    arrays: Arc<Arrays>,
    cost: Cost,
}

/// Gives out a [`Program`]'s inputs, and records what is done with them.
#[derive(Default)]
pub struct ProgramBuilder {
    tape: Arc<Tape>,
    inputs: Vec<Input>,
    arrays: Vec<Span>,
}

impl ProgramBuilder {
    fn add(&mut self, ty: Type, is_clear: bool) -> Radix {
        let node = Node::new(Kind::Input(self.inputs.len()), &[], ty);
        self.inputs.push(Input { ty, is_clear });
        self.tape
            .append(node)
            .map_or_else(|error| Radix::spoilt(ty, error), |mut values| values.swap_remove(0))
    }

    /// The next input, which is encrypted.
    pub fn input<T: Plain>(&mut self) -> Fhe<T> {
        Fhe::new(self.add(T::TYPE, false))
    }

    /// The next input, which each run gives in the clear. The server works out for itself what depends on such inputs alone.
    /// Elsewhere they cost as much as encrypted ones, and a zero divisor follows the same rule.
    pub fn clear_input<T: Plain>(&mut self) -> Fhe<T> {
        Fhe::new(self.add(T::TYPE, true))
    }

    /// [`input`](Self::input), of any type.
    pub fn dynamic_input(&mut self, ty: Type) -> Fhe<Dynamic> {
        Fhe::new(self.add(ty, false))
    }

    /// [`clear_input`](Self::clear_input), of any type.
    pub fn dynamic_clear_input(&mut self, ty: Type) -> Fhe<Dynamic> {
        Fhe::new(self.add(ty, true))
    }

    /// The program that gives these outputs, which are as for [`compute`](Evaluator::compute). It takes every input that has
    /// been asked for, used or not. If a value was spoilt by a mistake, the error names the operation.
    pub fn compile(&self, outputs: impl Outputs, plan: Plan) -> Result<Program> {
        let refuse = |cause: &str| Error::operand("compile", cause);
        let wanted = Wanted::of(&outputs)?;
        if !wanted.compressed.is_empty() || !wanted.squashed.is_empty() {
            return Err(refuse(
                "a program's outputs are plain values; compress or squash the results of `run`",
            ));
        }
        let place = |value: &Radix| {
            value
                .place_on(&self.tape)?
                .ok_or_else(|| refuse("an output belongs to another builder, or to an evaluator"))
        };
        let outputs = wanted.plain.iter().map(place).collect::<Result<Vec<_>>>()?;
        let arrays = Arrays { inputs: self.arrays.clone(), outputs: wanted.arrays };
        Program::new(passes::compile(&self.tape.0.lock(), &self.inputs, &outputs, plan)?, arrays)
    }
}

impl Program {
    /// Starts a program.
    pub fn builder() -> ProgramBuilder {
        ProgramBuilder::default()
    }

    /// Nothing becomes a program without being verified, wherever it came from.
    fn new(netlist: Netlist, arrays: Arrays) -> Result<Self> {
        netlist.verify().map_err(|cause| Error::Invalid(format!("the program is not valid: {cause}")))?;
        Ok(Self { cost: netlist.cost(), netlist: Arc::new(netlist), arrays: Arc::new(arrays) })
    }

    /// What one run takes.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// Each input's type, and whether it is given in the clear.
    pub fn inputs(&self) -> Vec<(Type, bool)> {
        self.netlist.inputs.iter().map(|input| (input.ty, input.is_clear)).collect()
    }

    /// Each output's type.
    pub fn outputs(&self) -> Vec<Type> {
        self.netlist.outputs.clone()
    }

    /// Runs the same bootstraps on clear numbers, with no keys, and gives what the results would decrypt to.
    pub fn simulate<R: Results>(&self, inputs: impl Inputs) -> Result<R> {
        let mut digits = Vec::new();
        for (position, value) in self.checked("simulate", &inputs)?.iter().enumerate() {
            let refuse =
                || Error::operand("simulate", format!("input {position} is encrypted; give a clear number"));
            digits.extend(value.constant_digits()?.ok_or_else(refuse)?);
        }
        let mut results = self.netlist.simulate(digits)?.into_iter();
        let value = |&ty: &Type| Radix::constant(ty, results.by_ref().take(ty.digits()), false);
        values::take(
            "simulate",
            &self.netlist.outputs.iter().map(value).collect::<Vec<_>>(),
            &self.arrays.outputs,
        )
    }

    /// The inputs in order, if they have the program's types.
    fn checked(&self, name: &'static str, inputs: &impl Inputs) -> Result<Vec<Radix>> {
        let ((values, arrays), wanted) = (values::list_with_arrays(inputs)?, &self.netlist.inputs);
        arrays
            .iter()
            .try_for_each(|array| self.arrays.check_input(array))
            .map_err(|error| error.within(name))?;
        if values.len() != wanted.len() {
            return Err(Error::operand(
                name,
                format!("the program takes {} inputs, not {}", wanted.len(), values.len()),
            ));
        }
        for (position, (value, &Input { ty, is_clear })) in values.iter().zip(wanted).enumerate() {
            if value.ty() != ty {
                return Err(Error::operand(
                    name,
                    format!("input {position} is {}, but must be {ty}", value.ty()),
                ));
            }
            if is_clear && value.constant_digits()?.is_none() {
                return Err(Error::operand(
                    name,
                    format!("input {position} is encrypted, but must be clear"),
                ));
            }
        }
        Ok(values)
    }
}

impl Evaluator {
    /// Records one run of a program, whatever the evaluator's own plan. Like an operator it computes nothing yet, so the runs
    /// whose results go to one [`compute`](Self::compute) share their levels.
    ///
    /// The bytes of the results depend only on the key, the program and the bytes of the inputs.
    pub fn run<R: Results>(&self, program: &Program, inputs: impl Inputs) -> Result<R> {
        let (inputs, netlist) = (program.checked("run", &inputs)?, &program.netlist);
        values::take(
            "run",
            &Radix::build_in(self.engine(), "run", &inputs, &netlist.outputs, |c, digits| {
                netlist.replay(c, digits)
            })?,
            &program.arrays.outputs,
        )
    }

    /// [`run`](Self::run), after adding an encryption of zero to each encrypted input. Its randomness is a hash of the program, the
    /// nonce and all the inputs, so replicas still agree. The inputs are computed now.
    ///
    /// A service needs this if those who choose its inputs also see decrypted results: `docs/security.md` says why. The nonce
    /// must be random, and chosen once the inputs are fixed.
    pub fn run_rerandomised<R: Results>(
        &self,
        program: &Program,
        inputs: impl Inputs,
        key: &PublicKey,
        nonce: impl AsRef<[u8]>,
    ) -> Result<R> {
        let (mut inputs, nonce) = (program.checked("run", &inputs)?, nonce.as_ref());
        let mut hasher = blake3::Hasher::new_derive_key("Lockstep: re-randomisation of a program's inputs");
        program.write_to(hasher.update(&(nonce.len() as u64).to_le_bytes()).update(nonce))?;
        let (clear, encrypted): (Vec<_>, Vec<_>) =
            inputs.iter_mut().zip(&program.netlist.inputs).partition(|(_, input)| input.is_clear);
        for (value, _) in clear {
            hasher.update(&value.constant_digits()?.unwrap_or_default());
        }
        let values: Vec<_> = encrypted.iter().map(|(value, _)| Radix::clone(value)).collect();
        let fresh = self.engine().rerandomise(&values, key, hasher)?;
        encrypted.into_iter().zip(fresh).for_each(|((value, _), fresh)| *value = fresh);
        self.run(program, inputs.into_iter().map(Fhe::<Dynamic>::new).collect::<Vec<_>>())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("cost", &self.cost).finish_non_exhaustive()
    }
}

impl fmt::Debug for ProgramBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProgramBuilder").field("inputs", &self.inputs.len()).finish_non_exhaustive()
    }
}
