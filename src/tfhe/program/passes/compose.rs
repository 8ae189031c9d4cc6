//! Composes tables. A bootstrap that reads only another one's result can read that one's input, a level sooner, and the other is
//! dropped if nothing else reads it.

use crate::tfhe::circuit::{Linear, Table};
use crate::tfhe::program::netlist::{Netlist, Step, members};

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
    let (mut wires, mut known): (Vec<u32>, _) =
        ((0..first as u32).collect(), rustc_hash::FxHashMap::default());
    let renamed =
        |linear: &Linear, wires: &[u32]| linear.substituted(|wire| Linear::of(wires[wire as usize]));
    for (Step { input, table }, &is_needed) in std::mem::take(steps).into_iter().zip(&is_needed[first..]) {
        let input = renamed(&input, &wires);
        let add = || {
            steps.push(Step { input, table });
            (first + steps.len() - 1) as u32
        };
        wires.push(if is_needed {
            *known.entry((input.to_words(), table.to_words())).or_insert_with(add)
        } else {
            0
        });
    }
    digits.iter_mut().for_each(|digit| *digit = renamed(digit, &wires));
    netlist
}
