//! The compiler: small passes from a tape of operations to a list of bootstraps.

mod balance;
mod compose;
mod cover;
mod cuts;
mod dag;
mod lower;
mod network;
mod recipe;
mod wiring;

use dag::Dag;

use super::netlist::{Input, Netlist};
use crate::tfhe::Plan;
use crate::tfhe::radix::tape::{Id, Node};
use crate::{Error, Result};

pub(super) fn compile(tape: &[Node], inputs: &[Input], outputs: &[Id], plan: Plan) -> Result<Netlist> {
    let after = |pass: &str, outcome: Result<(), String>| {
        outcome.map_err(|cause| Error::Internal(format!("after the pass `{pass}`, {cause}")))
    };
    let pruned = Dag::pruned(tape, outputs)?;
    after("prune", pruned.verify())?;
    let dag = balance::balanced(&pruned, plan);
    drop(pruned);
    after("balance", dag.verify())?;
    let logic = wiring::Logic::of(&dag)?;
    let cover = cover::Cover::new(&logic.network, &logic.roots(), plan)?;
    let netlist = lower::lower(&dag, &logic, &cover, inputs, plan)?;
    netlist.verify().map_err(|cause| Error::operand("compile", cause))?;
    drop((dag, logic, cover));
    Ok(compose::composed(netlist))
}
