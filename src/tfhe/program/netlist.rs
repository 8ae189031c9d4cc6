//! A compiled program: a list of [`Step`]s on numbered *wires*. The inputs' digits are the first wires, and each step
//! makes the next one. A wire's value is a residue modulo 32, as a block's is.

use crate::fallible::{collect, reserve};
use crate::tfhe::Cost;
use crate::tfhe::circuit::{Block, Circuit, Linear, MAX_WEIGHT, Table, members};
use crate::tfhe::radix::Type;
use crate::{Error, Result};

/// The most wires, and the most digits in the outputs.
pub(super) const MAX_WIRES: usize = 1 << 25;

#[derive(Clone, Copy)]
pub(super) struct Input {
    pub ty: Type,
    pub is_clear: bool,
}

/// One bootstrap, or one result of a [pair](Table::pair). The nodes of its input are wires.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub input: Linear,
    pub table: Table,
}

impl Step {
    /// Whether one bootstrap does both this step and the next.
    pub fn pairs_with(&self, next: &Self) -> bool {
        Table::is_pair([&self.table, &next.table]) && self.input == next.input
    }
}

pub(super) struct Netlist {
    pub inputs: Vec<Input>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Type>,
    /// The digits of all outputs, each of at most one wire.
    pub digits: Vec<Linear>,
}

fn residue(linear: &Linear, wire: impl Fn(usize) -> u8) -> u8 {
    (linear
        .terms()
        .fold(linear.constant, |sum, (node, weight)| sum + weight * i32::from(wire(node as usize)))
        & 31) as u8
}

fn out_of_range() -> Error {
    Error::Invalid("the program is faulty: a value is outside the range that it claims".into())
}

impl Netlist {
    /// For each of the inputs' digits, its input.
    pub fn input_wires(&self) -> impl Iterator<Item = Input> {
        self.inputs.iter().flat_map(|&input| std::iter::repeat_n(input, input.ty.digits()))
    }

    /// Each digit of the outputs, with the largest value that it may have.
    fn output_digits(&self) -> impl Iterator<Item = (&Linear, u8)> {
        self.digits
            .iter()
            .zip(self.outputs.iter().flat_map(|ty| std::iter::repeat_n(ty.largest_digit(), ty.digits())))
    }

    /// Checks all that the chance of a right answer depends on: that each bootstrap reads earlier wires, within the limit on
    /// noise, and gives whole numbers. It also checks that the outputs are clean digits, for the inputs that each bootstrap
    /// claims to meet. Only a simulation can test those claims.
    pub fn verify(&self) -> Result<(), String> {
        let digits = |types: &mut dyn Iterator<Item = Type>| types.map(Type::digits).sum::<usize>();
        let first = digits(&mut self.inputs.iter().map(|input| input.ty));
        if first + self.steps.len() > MAX_WIRES || self.digits.len() > MAX_WIRES {
            return Err(format!(
                "it has over {MAX_WIRES} bootstraps and digits of inputs, or digits of outputs"
            ));
        }
        if digits(&mut self.outputs.iter().copied()) != self.digits.len() {
            return Err("the outputs do not have their types' digits".into());
        }
        let mut values: Vec<u32> =
            self.input_wires().map(|input| (2 << input.ty.largest_digit()) - 1).collect();
        let reads_well = |linear: &Linear, wires: usize, most: u32| {
            linear.weight() <= most && linear.nodes().all(|node| (node as usize) < wires)
        };
        for (index, Step { input, table }) in self.steps.iter().enumerate() {
            if !reads_well(input, values.len(), MAX_WEIGHT) {
                return Err(format!(
                    "bootstrap {index} reads a later wire, or more noise than {MAX_WEIGHT} bootstraps leave"
                ));
            }
            if !table.is_whole() {
                return Err(format!("the table of bootstrap {index} has an entry between two values"));
            }
            values.push(members(table.reachable).fold(0, |set, x| set | 1 << table.at(x)));
        }
        let is_clean = |(linear, largest): (&Linear, u8)| {
            reads_well(linear, values.len(), 1)
                && members(linear.nodes().next().map_or(1, |node| values[node as usize]))
                    .all(|x| residue(linear, |_| x) <= largest)
        };
        if self.output_digits().all(is_clean) {
            Ok(())
        } else {
            Err("an output is noisy, or is not a digit".into())
        }
    }

    /// For each wire, its level, or `None` if it depends on clear inputs alone.
    pub fn levels(&self) -> Vec<Option<u32>> {
        let mut levels: Vec<_> = self.input_wires().map(|input| (!input.is_clear).then_some(0)).collect();
        for step in &self.steps {
            levels.push(
                step.input.nodes().filter_map(|node| levels[node as usize]).max().map(|level| level + 1),
            );
        }
        levels
    }

    pub fn cost(&self) -> Cost {
        let levels = self.levels();
        let levels = &levels[levels.len() - self.steps.len()..];
        let is_second = |index: usize| index > 0 && self.steps[index - 1].pairs_with(&self.steps[index]);
        Cost {
            levels: levels.iter().flatten().max().map_or(0, |&level| level as usize),
            bootstraps: (0..levels.len())
                .filter(|&index| levels[index].is_some() && !is_second(index))
                .count(),
        }
    }

    /// The outputs' digits, from the inputs'.
    pub fn simulate(&self, mut wires: Vec<u8>) -> Result<Vec<u8>> {
        reserve(&mut wires, self.steps.len())?;
        for Step { input, table } in &self.steps {
            let x = residue(input, |wire| wires[wire]);
            if table.reachable >> x & 1 == 0 {
                return Err(out_of_range());
            }
            wires.push(table.at(x));
        }
        collect(self.digits.len(), self.digits.iter().map(|digit| residue(digit, |wire| wires[wire])))
    }

    /// Adds the bootstraps to a graph, and gives the outputs' digits.
    ///
    /// A bootstrap runs even if an encrypted input happens to be a known constant. That would be a ciphertext after a trip
    /// through a file, and the results must have the same bytes either way.
    pub fn replay(&self, c: &mut Circuit<'_>, digits: &[Block]) -> Result<Vec<Block>> {
        let mut wires = collect(
            digits.len(),
            digits.iter().zip(self.input_wires()).map(|(digit, input)| (*digit.linear(), input.is_clear)),
        )?;
        reserve(&mut wires, self.steps.len())?;
        for Step { input, table } in &self.steps {
            let sum = input.substituted(|wire| wires[wire as usize].0);
            wires.push(match input.nodes().all(|wire| wires[wire as usize].1) {
                true => (Linear::constant(table.at((sum.constant & 31) as u8).into()), true),
                false => (c.replay(sum, *table), false),
            });
        }
        let digit = |(digit, largest): (&Linear, u8)| {
            Block::digit(digit.substituted(|wire| wires[wire as usize].0), largest).ok_or_else(out_of_range)
        };
        self.output_digits().map(digit).collect()
    }
}
