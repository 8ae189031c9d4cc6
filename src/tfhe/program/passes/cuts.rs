//! Cuts: the small sets of nodes that a node of the network is a function of, as in the mappers of FPGAs.

use super::network::{Gate, Literal};

/// A bootstrap can add up this many blocks.
pub(super) const MOST_LEAVES: usize = lockstep_reference::tfhe::TERMS;
/// The truth table of each variable.
const VARIABLES: [u32; MOST_LEAVES] = [0xAAAA_AAAA, 0xCCCC_CCCC, 0xF0F0_F0F0, 0xFF00_FF00, 0xFFFF_0000];

/// Some nodes in rising order, and a function of them. If they are digits, it applies to each lane.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    nodes: [u32; MOST_LEAVES],
    count: u8,
    pub truth: u32,
}

impl Cut {
    /// The cut that is the node itself.
    pub fn trivial(node: usize) -> Self {
        Self { nodes: [node as u32; _], count: 1, truth: VARIABLES[0] }
    }

    pub fn leaves(&self) -> &[u32] {
        &self.nodes[..self.count.into()]
    }

    /// The truth table in the variables of a cut that has all these leaves.
    fn truth_in(&self, wider: &Self) -> u32 {
        let mut position = usize::from(wider.count);
        self.leaves().iter().enumerate().rfold(self.truth, |truth, (own, leaf)| {
            position = wider.nodes[..position].iter().rposition(|node| node == leaf).unwrap_or(own);
            let (shift, mask) = ((1 << position) - (1 << own), VARIABLES[own] & !VARIABLES[position]);
            truth & !(mask | mask << shift) | (truth & mask) << shift | (truth >> shift) & mask
        })
    }

    /// The cut of a gate, from one of each of its operands, unless it would have over `most` leaves.
    pub fn merged(gate: Gate, cuts: [&Self; 2], most: usize) -> Option<Self> {
        let (mut union, [mut a, mut b]) =
            (Self { nodes: [0; _], count: 0, truth: 0 }, cuts.map(Self::leaves));
        while let Some(&least) = a.first().into_iter().chain(b.first()).min() {
            *union.nodes[..most].get_mut(usize::from(union.count))? = least;
            union.count += 1;
            [a, b] = [a, b].map(|rest| rest.strip_prefix(&[least]).unwrap_or(rest));
        }
        let truth = |side: usize, literal: Literal| {
            cuts[side].truth_in(&union) ^ if literal.is_complement() { u32::MAX } else { 0 }
        };
        match gate {
            Gate::And(a, b) => Some(Self { truth: truth(0, a) & truth(1, b), ..union }),
            Gate::Xor(a, b) => Some(Self { truth: truth(0, a) ^ truth(1, b), ..union }),
            _ => None,
        }
    }
}

/// A function of up to two digits, which one bootstrap can always compute.
#[derive(Clone, Copy)]
pub(super) struct Local {
    /// The nodes of the digits, which may be the same.
    pub nodes: [u32; 2],
    /// By four times the second digit plus the first.
    pub values: [u8; 16],
}

impl Local {
    pub fn of(node: u32, f: impl Fn(u8) -> u8) -> Self {
        Self { nodes: [node; 2], values: std::array::from_fn(|both| f(both as u8 % 4)) }
    }

    /// A function of two such functions, if they have only two digits between them.
    pub fn zip(&self, other: &Self, f: impl Fn(u8, u8) -> u8) -> Option<Self> {
        let all = || self.nodes.into_iter().chain(other.nodes);
        let nodes = [all().min()?, all().max()?];
        let value = |own: &Self, both: usize| {
            let [low, high] = own.nodes.map(|node| if node == nodes[0] { both % 4 } else { both / 4 });
            own.values[4 * high + low]
        };
        all().all(|node| nodes.contains(&node)).then(|| Self {
            nodes,
            values: std::array::from_fn(|both| f(value(self, both), value(other, both))),
        })
    }
}
