//! Cuts: the small sets of nodes that a node of the network is a function of, as in the mappers of FPGAs.

use smallvec::SmallVec;

use super::network::Literal;

/// A bootstrap can add up this many blocks.
pub(super) const MOST_LEAVES: usize = lockstep_reference::tfhe::TERMS;
/// The most cuts that a node passes on, besides the trivial one. The leaves of two nodes' cuts must fit a set of 64 bits.
pub(super) const MOST_CUTS: usize = 5;
/// The truth table of each variable.
const VARIABLES: [u32; MOST_LEAVES] = [0xAAAA_AAAA, 0xCCCC_CCCC, 0xF0F0_F0F0, 0xFF00_FF00, 0xFFFF_0000];

/// Some nodes in rising order, and a function of them. If they are digits, it applies to each lane.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    /// Places without a leaf have the constant's node, which is zero.
    pub nodes: [u32; MOST_LEAVES],
    pub truth: u32,
    pub count: usize,
}

impl Cut {
    /// The cut that is the node itself.
    pub fn trivial(node: usize) -> Self {
        Self { nodes: [node as u32, 0, 0, 0, 0], truth: VARIABLES[0], count: 1 }
    }
}

/// The members of a set, lowest first.
fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        member
    })
}

/// The cuts that a node passes on to its readers. Each is a set of positions in one list of leaves, and a truth table.
#[derive(Clone, Default)]
pub(super) struct Cuts {
    leaves: SmallVec<[u32; 4 * MOST_CUTS + 1]>,
    cuts: SmallVec<[(u64, u32); MOST_CUTS + 1]>,
}

/// The cuts of a gate, each of which is the union of a cut of each operand. Only those that rank well get a truth table.
#[derive(Default)]
pub(super) struct Merger {
    /// The leaves of both operands' cuts, in rising order.
    leaves: Vec<u32>,
    /// Each operand's cuts as sets of those leaves, with the truth tables of its literal.
    sides: [Vec<(u64, u32)>; 2],
    is_and: bool,
    /// The distinct unions, and the two cuts that make each.
    unions: Vec<u64>,
    parts: Vec<[u8; 2]>,
}

impl Merger {
    /// Forgets the last gate. This leaves the merger of a node that has only the trivial cut.
    pub fn clear(&mut self) {
        self.leaves.clear();
        self.unions.clear();
        self.parts.clear();
    }

    /// Finds the cuts of an AND or an XOR that have up to `most` leaves.
    pub fn merge(&mut self, is_and: bool, operands: [(Literal, &Cuts); 2], most: usize) {
        let ([first, second], mut places) = (operands.map(|operand| &operand.1.leaves[..]), [[0u8; 32]; 2]);
        let (mut i, mut j) = (0, 0);
        while i < first.len() || j < second.len() {
            let [a, b] = [first.get(i), second.get(j)].map(|leaf| leaf.copied().unwrap_or(u32::MAX));
            (places[0][i], places[1][j]) = (self.leaves.len() as u8, self.leaves.len() as u8);
            self.leaves.push(a.min(b));
            (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
        }
        for ((side, places), (literal, own)) in self.sides.iter_mut().zip(places).zip(operands) {
            let moved = |set: u64| members(set).fold(0, |moved, leaf| moved | 1 << places[leaf]);
            let flip = if literal.is_complement() { u32::MAX } else { 0 };
            side.clear();
            side.extend(own.cuts.iter().map(|&(set, truth)| (moved(set), truth ^ flip)));
        }
        self.is_and = is_and;
        for (i, &(x, _)) in self.sides[0].iter().enumerate() {
            for (j, &(y, _)) in self.sides[1].iter().enumerate() {
                let excess = (0..most).fold(x | y, |rest, _| rest & rest.wrapping_sub(1));
                if excess == 0 && !self.unions.contains(&(x | y)) {
                    self.unions.push(x | y);
                    self.parts.push([i as u8, j as u8]);
                }
            }
        }
    }

    /// How many unions there are.
    pub fn unions(&self) -> usize {
        self.unions.len()
    }

    /// The leaves of a union.
    pub fn leaves(&self, union: usize) -> impl Iterator<Item = usize> {
        members(self.unions[union]).map(|leaf| self.leaves[leaf] as usize)
    }

    /// A union's truth table. Each operand's variables move up to their places, the highest first.
    fn truth(&self, union: usize) -> u32 {
        let set = self.unions[union];
        let [x, y] = [0, 1].map(|side| {
            let (own, truth) = self.sides[side][usize::from(self.parts[union][side])];
            let (mut places, mut count) = ([0; MOST_LEAVES + 1], 0);
            for (place, leaf) in members(set).enumerate() {
                places[count] = place;
                count += (own >> leaf & 1) as usize;
            }
            (0..count).rfold(truth, |truth, variable| {
                let place = places[variable];
                let (shift, mask) = ((1 << place) - (1 << variable), VARIABLES[variable] & !VARIABLES[place]);
                truth & !(mask | mask << shift) | (truth & mask) << shift | (truth >> shift) & mask
            })
        });
        if self.is_and { x & y } else { x ^ y }
    }

    pub fn cut(&self, union: usize) -> Cut {
        let mut cut = Cut { truth: self.truth(union), ..Cut::default() };
        for leaf in self.leaves(union) {
            (cut.nodes[cut.count], cut.count) = (leaf as u32, cut.count + 1);
        }
        cut
    }

    /// What a node passes on: some unions with their truth tables, and its trivial cut.
    pub fn kept(&self, node: usize, unions: &[(usize, u32)]) -> Cuts {
        let (mut kept, mut places) = (Cuts::default(), [0u8; 64]);
        for leaf in members(unions.iter().fold(0, |used, &(union, _)| used | self.unions[union])) {
            places[leaf] = kept.leaves.len() as u8;
            kept.leaves.push(self.leaves[leaf]);
        }
        let moved = |set: u64| members(set).fold(0, |moved, leaf| moved | 1 << places[leaf]);
        kept.cuts.extend(unions.iter().map(|&(union, truth)| (moved(self.unions[union]), truth)));
        kept.cuts.push((1 << kept.leaves.len(), VARIABLES[0]));
        kept.leaves.push(node as u32);
        kept
    }
}

/// A cut across lanes: any function of up to two whole digits, which one bootstrap can always compute.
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
