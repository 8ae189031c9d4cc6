//! The compiler: small passes from a tape of operations to a list of bootstraps.

mod balance;
mod choices;
mod compose;
mod cover;
mod cuts;
mod dag;
mod flow;
mod lower;
mod network;
mod pair;
mod recipe;
mod unique;
mod wiring;

use dag::Dag;

use super::netlist::{Input, Netlist};
use crate::progress::checkpoint;
use crate::tfhe::Plan;
use crate::tfhe::radix::tape::{Id, Node};
use crate::{Error, Result};

/// The passes that take long enough to be reported.
const PASSES: usize = 5;

pub(super) fn compile(tape: &[Node], inputs: &[Input], outputs: &[Id], plan: Plan) -> Result<Netlist> {
    // Only the tests pay for verifying the operations. Every program's bootstraps are verified.
    let verified = |pass: &str, dag: Dag| match cfg!(debug_assertions).then(|| dag.verify()) {
        Some(Err(cause)) => Err(Error::Internal(format!("after the pass `{pass}`, {cause}"))),
        _ => Ok(dag),
    };
    let pruned = verified("prune", Dag::pruned(tape, outputs)?)?;
    let dag = verified("balance", balance::balanced(&pruned, plan))?;
    drop(pruned);
    checkpoint(1, PASSES)?;
    let logic = wiring::Logic::of(&dag)?;
    checkpoint(2, PASSES)?;
    let cover = cover::Cover::new(&logic.network, &logic.roots(&dag), plan)?;
    checkpoint(3, PASSES)?;
    let netlist = lower::lower(&dag, &logic, &cover, inputs, plan)?;
    netlist.verify().map_err(|cause| Error::operand("compile", cause))?;
    drop((dag, logic, cover));
    checkpoint(4, PASSES)?;
    pair::paired(compose::composed(netlist))
}
