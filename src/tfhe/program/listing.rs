//! A program as text, for people.

use std::fmt::{self, Display, Formatter};

use super::Program;
use super::netlist::Step;
use crate::tfhe::circuit::{Linear, members};

struct Sum<'a>(&'a Linear);

impl Display for Sum<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let wire = |(wire, weight): (u32, i32)| {
            (weight, if weight.abs() == 1 { format!("w{wire}") } else { format!("{} w{wire}", weight.abs()) })
        };
        let (mut terms, constant): (Vec<_>, _) = (self.0.terms().map(wire).collect(), self.0.constant);
        terms.extend(
            (constant != 0 || terms.is_empty()).then(|| (constant, constant.unsigned_abs().to_string())),
        );
        for (index, (sign, text)) in terms.iter().enumerate() {
            write!(
                f,
                "{}{text}",
                [["", "-"], [" + ", " - "]][usize::from(index > 0)][usize::from(*sign < 0)]
            )?;
        }
        Ok(())
    }
}

/// The inputs, each result of a bootstrap with its level and its table, and the outputs. A value is its two-bit digits, lowest first, and
/// all arithmetic is modulo 32.
impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (netlist, mut wire) = (&self.netlist, 0);
        for (position, input) in netlist.inputs.iter().enumerate() {
            let wires: Vec<_> = (wire..).take(input.ty.digits()).map(|wire| format!("w{wire}")).collect();
            writeln!(
                f,
                "input {position}: {}{} = [{}]",
                if input.is_clear { "clear " } else { "" },
                input.ty,
                wires.join(", ")
            )?;
            wire += wires.len();
        }
        for ((wire, level), Step { input, table }) in
            netlist.levels().into_iter().enumerate().skip(wire).zip(&netlist.steps)
        {
            let entries: Vec<_> = members(table.reachable).map(|x| format!("{x}: {}", table.at(x))).collect();
            let place = level.map_or("in the clear".into(), |level| format!("level {level}"));
            writeln!(f, "{place}: w{wire} = {{{}}}[{}]", entries.join(", "), Sum(input))?;
        }
        let mut digits = netlist.digits.iter();
        for (position, ty) in netlist.outputs.iter().enumerate() {
            let own: Vec<_> = digits.by_ref().take(ty.digits()).map(|digit| Sum(digit).to_string()).collect();
            writeln!(f, "output {position}: {ty} = [{}]", own.join(", "))?;
        }
        Ok(())
    }
}
