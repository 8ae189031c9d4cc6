//! Composes tables. A bootstrap that reads only another one's result can read that one's input, a level sooner, and the other is
//! dropped if nothing else reads it.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::tfhe::circuit::{Linear, Table, members};
use crate::tfhe::program::netlist::{Netlist, Step};

/// One bootstrap in place of two in a row, if a table can do that.
fn after(inner: &Step, weight: i32, outer: &Step) -> Option<Step> {
    let between = |x: u8| ((weight * i32::from(inner.table.at(x)) + outer.input.constant) & 31) as u8;
    let inputs = members(inner.table.reachable).filter(|&x| outer.table.reachable >> between(x) & 1 == 1);
    Some(Step { input: inner.input, table: Table::of_residues(inputs, |x| outer.table.at(between(x)))? })
}

pub(super) fn composed(mut netlist: Netlist) -> Netlist {
    let (first, Netlist { steps, digits, .. }) = (netlist.input_wires().count(), &mut netlist);
    for index in 0..steps.len() {
        let mut terms = steps[index].input.terms();
        if let (Some((wire, weight)), None) = (terms.next(), terms.next())
            && let Some(inner) = (wire as usize).checked_sub(first)
            && let Some(step) = after(&steps[inner], weight, &steps[index])
        {
            steps[index] = step;
        }
    }

    let mut is_needed = vec![false; first + steps.len()];
    digits.iter().flat_map(Linear::nodes).for_each(|wire| is_needed[wire as usize] = true);
    for (index, step) in steps.iter().enumerate().rev() {
        let is_read = is_needed[first + index];
        step.input.nodes().for_each(|wire| is_needed[wire as usize] |= is_read);
    }
    // The steps that stay move up in place. The table has the position of each, so that equal ones are merged.
    let (mut wires, mut known) = (Vec::from_iter(0..first as u32), HashTable::with_capacity(steps.len()));
    let renamed =
        |linear: &Linear, wires: &[u32]| linear.substituted(|wire| Linear::of(wires[wire as usize]));
    let words = |step: &Step| (step.input.to_words(), step.table.to_words());
    for (index, &is_needed) in is_needed[first..].iter().enumerate() {
        let next = known.len() as u32;
        wires.push(if is_needed {
            steps[next as usize] = Step { input: renamed(&steps[index].input, &wires), ..steps[index] };
            let own = words(&steps[next as usize]);
            let hash = |&position: &u32| FxBuildHasher.hash_one(words(&steps[position as usize]));
            let entry = known.entry(hash(&next), |&position| words(&steps[position as usize]) == own, hash);
            first as u32 + entry.or_insert(next).get()
        } else {
            0
        });
    }
    steps.truncate(known.len());
    digits.iter_mut().for_each(|digit| *digit = renamed(digit, &wires));
    netlist
}
