//! Cuts: the small sets of nodes that a node of the network is a function of, as in the mappers of FPGAs.

use super::network::{Gate, Literal};

/// A bootstrap can add up this many blocks.
pub(super) const MOST_LEAVES: usize = lockstep_reference::tfhe::TERMS;
/// The truth table of each variable.
const VARIABLES: [u32; MOST_LEAVES] = [0xAAAA_AAAA, 0xCCCC_CCCC, 0xF0F0_F0F0, 0xFF00_FF00, 0xFFFF_0000];

/// Fills the places of a cut that have no leaf.
const NONE: u32 = u32::MAX;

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
        Self {
            nodes: std::array::from_fn(|i| if i == 0 { node as u32 } else { NONE }),
            count: 1,
            truth: VARIABLES[0],
        }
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

    /// The leaves of both, with no function yet, unless there would be over `most`.
    fn union(&self, other: &Self, most: usize) -> Option<Self> {
        let (mut union, mut i, mut j) = (Self { nodes: [NONE; _], count: 0, truth: 0 }, 0, 0);
        loop {
            let [a, b] = [(self, i), (other, j)].map(|(cut, at)| cut.nodes.get(at).copied().unwrap_or(NONE));
            if a.min(b) == NONE {
                return Some(union);
            }
            *union.nodes[..most].get_mut(usize::from(union.count))? = a.min(b);
            (i, j, union.count) = (i + usize::from(a <= b), j + usize::from(b <= a), union.count + 1);
        }
    }

    /// Adds the cuts of a gate with up to `most` leaves, from those of its two operands.
    pub fn merge(gate: Gate, [first, second]: [&[Self]; 2], most: usize, to: &mut Vec<Self>) {
        let (Gate::And(a, b) | Gate::Xor(a, b)) = gate else { return };
        for (x, y) in first.iter().flat_map(|x| second.iter().map(move |y| (x, y))) {
            let Some(union) =
                x.union(y, most).filter(|union| to.iter().all(|known| known.nodes != union.nodes))
            else {
                continue;
            };
            let truth = |cut: &Self, literal: Literal| {
                cut.truth_in(&union) ^ if literal.is_complement() { u32::MAX } else { 0 }
            };
            let (x, y) = (truth(x, a), truth(y, b));
            to.push(Self { truth: if matches!(gate, Gate::And(..)) { x & y } else { x ^ y }, ..union });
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
