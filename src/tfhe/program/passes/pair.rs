//! Pairs tables. Two bootstraps that read the same sum, but for its sign and its constant, become one if their tables fit side
//! by side.

use lockstep_reference::tfhe::TERMS;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::fallible::check_room;
use crate::tfhe::circuit::{Linear, SECOND, Table, members};
use crate::tfhe::program::netlist::{Netlist, Step};

/// A bound on the bytes that the pass takes for each step. Its hash map takes the most, while it grows.
const BYTES_PER_STEP: usize = 192;

/// A sum's terms in order, with the first weight positive; and the sign that made it so.
fn normalised(input: &Linear) -> ([(u32, i32); TERMS], i32) {
    let mut terms = [(u32::MAX, 0); TERMS];
    terms.iter_mut().zip(input.terms()).for_each(|(to, term)| *to = term);
    terms.sort_unstable();
    let sign = if terms[0].1 < 0 { -1 } else { 1 };
    (terms.map(|(wire, weight)| (wire, sign * weight)), sign)
}

/// The tables of two steps with the same normalised terms, as a pair on the input of the first.
fn pair(first: &Step, second: &Step) -> Option<[Table; 2]> {
    let sign = normalised(&first.input).1 * normalised(&second.input).1;
    let translated = |x: u8, from: &Step, to: &Step| {
        ((sign * (i32::from(x) - from.input.constant) + to.input.constant) & 31) as u8
    };
    let inputs = members(second.table.reachable).map(|x| translated(x, second, first));
    let table = Table::of_residues(inputs, |x| second.table.at(translated(x, first, second)))?;
    Table::pair([first.table, table])
}

pub(super) fn paired(mut netlist: Netlist) -> Result<Netlist> {
    check_room::<[u8; BYTES_PER_STEP]>(netlist.steps.len())?;
    let (first, Netlist { steps, digits, .. }) = (netlist.input_wires().count(), &mut netlist);
    // For each sum, the latest step that has no partner yet. For each step that leads a pair, its partner.
    let mut waiting = FxHashMap::default();
    let mut partners = vec![None; steps.len()];
    for index in 0..steps.len() {
        // Most sums have too many values for a pair, and need not be remembered.
        let inputs = steps[index].table.reachable;
        if inputs & inputs.rotate_left(SECOND.into()) != 0 {
            continue;
        }
        let terms = normalised(&steps[index].input).0;
        if let Some(earlier) = waiting.insert(terms, index)
            && let Some([own, other]) = pair(&steps[earlier], &steps[index])
        {
            waiting.remove(&terms);
            steps[earlier].table = own;
            steps[index] = Step { table: other, ..steps[earlier] };
            partners[earlier] = Some(index);
        }
    }
    drop(waiting);

    // Each partner moves up to follow its leader, where all that it reads is ready too.
    let mut wires: Vec<_> = (0..first as u32).map(Some).chain(steps.iter().map(|_| None)).collect();
    let renamed = |linear: &Linear, wires: &[Option<u32>]| {
        linear.substituted(|wire| Linear::of(wires[wire as usize].unwrap_or(u32::MAX)))
    };
    let mut ordered = Vec::with_capacity(steps.len());
    for index in (0..steps.len()).flat_map(|index| [Some(index), partners[index]]).flatten() {
        if wires[first + index].is_none() {
            wires[first + index] = Some((first + ordered.len()) as u32);
            ordered.push(Step { input: renamed(&steps[index].input, &wires), ..steps[index] });
        }
    }
    *steps = ordered;
    digits.iter_mut().for_each(|digit| *digit = renamed(digit, &wires));
    Ok(netlist)
}
