//! The first cover: each node's cuts and choices, of which it takes the best by area flow.

use super::choices::Choice;
use super::cover::{Cover, Signal};
use super::cuts::{Cut, Cuts, Local, MOST_CUTS, MOST_LEAVES, Merger};
use super::network::{Gate, Literal, Network};
use super::recipe::Function;
use crate::tfhe::Plan;

/// The most choices that a node keeps for the later rounds.
const MOST_CHOICES: usize = 12;
/// The most leaves in a cut of digits. In a sum of their wide forms, each lane has two bits, which count up to three.
const MOST_DIGIT_LEAVES: usize = 3;

/// What the readers of a node need to find their own choices.
#[derive(Clone)]
struct Found {
    cuts: Cuts,
    local: Option<Local>,
}

/// A depth and an area flow in one word, of which lower is better. The high half is the depth under the shallow plan, and the flow
/// under the lean one. A flow is never negative, so its bits are in the order of its value.
type Rank = u64;

struct Search<'a> {
    cover: &'a mut Cover,
    network: &'a Network,
    plan: Plan,
    /// For each node whose readers have not all been seen.
    found: Vec<Option<Box<Found>>>,
    /// The present node's unions of cuts, and the rank, the size and the number of each.
    merger: Merger,
    unions: Vec<(Rank, u8, u8)>,
    /// Its best choices so far. Of equal ones, that of the earlier union comes first.
    best: Vec<((Rank, u8), Choice)>,
}

/// For each node, how many roots and needed gates read it.
fn fanouts(network: &Network, roots: &[usize]) -> Vec<u32> {
    let mut fanouts = vec![0; network.nodes.len()];
    roots.iter().for_each(|&root| fanouts[root] += 1);
    for (index, node) in network.nodes.iter().enumerate().rev() {
        let is_needed = u32::from(fanouts[index] > 0);
        node.gate.operands().for_each(|operand| fanouts[operand] += is_needed);
    }
    fanouts
}

/// Gives every node that the roots need its choices, and the best of those.
pub(super) fn cover_by_flow(cover: &mut Cover, network: &Network, roots: &[usize], plan: Plan) {
    let (mut unseen, found) = (fanouts(network, roots), vec![None; network.nodes.len()]);
    let mut search = Search {
        cover,
        network,
        plan,
        found,
        merger: Merger::default(),
        unions: Vec::new(),
        best: Vec::new(),
    };
    for (index, node) in network.nodes.iter().enumerate().skip(1) {
        if unseen[index] > 0 {
            search.found[index] = Some(Box::new(search.find(index)));
            search.choose(index, unseen[index]);
            for operand in node.gate.operands() {
                unseen[operand] -= 1;
                search.found[operand].take_if(|_| unseen[operand] == 0);
            }
        }
    }
}

impl Search<'_> {
    /// A node as a function of up to two digits, if it is a bit or is joined from bits.
    fn local(&self, index: usize) -> Option<Local> {
        let zip = |a: Literal, b: Literal, f: fn(u8, u8) -> u8| {
            let local = |own: Literal, other: Literal| {
                self.found[if own.is_constant() { other } else { own }.node()].as_ref()?.local
            };
            let bit = |literal: Literal, value: u8| {
                u8::from(literal.is_complement()) ^ if literal.is_constant() { 0 } else { value }
            };
            local(a, b)?.zip(&local(b, a)?, |x, y| f(bit(a, x), bit(b, y)))
        };
        match (self.network.nodes[index].gate, self.network.nodes[index].is_digit) {
            (Gate::Source(..), true) => Some(Local::of(index as u32, |digit| digit)),
            (Gate::Lane(digit, lane), _) => Some(Local::of(digit, |digit| digit >> lane & 1)),
            (Gate::Join(low, high), _) => zip(low, high, |low, high| low + 2 * high),
            (Gate::And(a, b), false) => zip(a, b, |a, b| a & b),
            (Gate::Xor(a, b), false) => zip(a, b, |a, b| a ^ b),
            _ => None,
        }
    }

    fn rank(&self, signals: impl IntoIterator<Item = usize>) -> Rank {
        let (depth, flow) = (signals.into_iter().map(|signal| &self.cover.signals[signal]))
            .fold((0, 0.0), |(depth, flow), own| (own.depth.max(depth), flow + own.flow));
        let (depth, flow) = (u64::from(depth), u64::from(f32::to_bits(flow)));
        if self.plan == Plan::Shallow { depth << 32 | flow } else { flow << 32 | depth }
    }

    /// Adds a function's recipes to the best choices, as far as they rank among those.
    fn add_choices(&mut self, function: Function, leaves: [u32; MOST_LEAVES], union: u8) {
        for recipe in self.cover.cookbook.find(function) {
            let forms = self.cover.cookbook.recipes[recipe as usize].forms;
            let choice = Choice { reads: std::array::from_fn(|i| 2 * leaves[i] + forms[i]), recipe };
            let rank = (self.rank(choice.padded()), union);
            let place = self.best.iter().rposition(|known| known.0 <= rank).map_or(0, |before| before + 1);
            if place < MOST_CHOICES {
                self.best.truncate(MOST_CHOICES - 1);
                self.best.insert(place, (rank, choice));
            }
        }
    }

    /// Adds the choices of the merger's unions, and gives the cuts to pass on. A wide form never ranks before the plain one, so
    /// a union whose plain leaves rank after all the best choices is passed over.
    fn add_unions(&mut self, index: usize) -> Cuts {
        self.unions.clear();
        for union in 0..self.merger.unions() {
            let mut size = 0;
            let rank = self.rank(self.merger.leaves(union).inspect(|_| size += 1).map(|leaf| 2 * leaf));
            self.unions.push((rank, size, union as u8));
        }
        self.unions.sort_unstable();
        let (mut kept, mut count) = ([(0, 0); MOST_CUTS], 0);
        for position in 0..self.unions.len() {
            let (rank, size, union) = self.unions[position];
            let is_kept = count < MOST_CUTS && usize::from(size) < MOST_LEAVES;
            let may_rank = self.best.get(MOST_CHOICES - 1).is_none_or(|last| (rank, union) < last.0);
            if is_kept || may_rank {
                let cut = self.merger.cut(union.into());
                if is_kept {
                    (kept[count], count) = ((union.into(), cut.truth), count + 1);
                }
                if may_rank {
                    self.add_choices(
                        Function::of(&cut, self.network.nodes[index].is_digit),
                        cut.nodes,
                        union,
                    );
                }
            }
        }
        self.merger.kept(index, &kept[..count])
    }

    /// Adds the choices that put two bits side by side.
    fn add_join(&mut self, bits: [Literal; 2]) {
        let mut leaves: Vec<_> = bits.iter().filter(|bit| !bit.is_constant()).map(|bit| bit.node()).collect();
        leaves.dedup();
        let lanes = bits.map(|bit| (leaves.iter().position(|&leaf| leaf == bit.node()), bit.is_complement()));
        let leaves = std::array::from_fn(|i| leaves.get(i).map_or(0, |&leaf| leaf as u32));
        self.add_choices(Function::Join(lanes), leaves, 0);
    }

    /// Finds a node's cuts and its best choices.
    fn find(&mut self, index: usize) -> Found {
        let node = self.network.nodes[index];
        self.best.clear();
        self.merger.clear();
        match node.gate {
            Gate::And(a, b) | Gate::Xor(a, b) => {
                if let [Some(first), Some(second)] = [&self.found[a.node()], &self.found[b.node()]] {
                    let is_and = matches!(node.gate, Gate::And(..));
                    let most = if node.is_digit { MOST_DIGIT_LEAVES } else { MOST_LEAVES };
                    self.merger.merge(is_and, [(a, &first.cuts), (b, &second.cuts)], most);
                }
            }
            Gate::Join(low, high) => self.add_join([low, high]),
            Gate::Source(..) if !node.is_digit => {
                let cut = Cut::trivial(index);
                self.add_choices(Function::of(&cut, false), cut.nodes, 0);
                // Its wide form cannot be made from itself.
                self.best.retain(|(_, choice)| choice.padded()[0] == 2 * index);
            }
            _ => {}
        }
        let (cuts, local) = (self.add_unions(index), self.local(index));
        if let Some(Local { nodes: [first, second], values }) = local {
            let (count, second) = if first == second { (1, 0) } else { (2, second) };
            self.add_choices(Function::OfDigits { values, count }, [first, second, 0, 0, 0], u8::MAX);
        }
        Found { cuts, local }
    }

    /// Gives the node's forms its best choice. A source is given in its plain form, and its wide form is made from that.
    fn choose(&mut self, index: usize, fanout: u32) {
        let (node, first, cover) = (self.network.nodes[index], self.best[0].1, &mut *self.cover);
        cover.choices.set(index, self.best.iter().map(|entry| entry.1));
        let best = Signal {
            choice: cover.choices.places(index).next(),
            depth: cover.depth(&first),
            flow: (1.0 + first.signals().map(|signal| cover.signals[signal].flow).sum::<f32>())
                / fanout as f32,
            readers: 0,
        };
        cover.signals[2 * index + usize::from(matches!(node.gate, Gate::Source(..)))..=2 * index + 1]
            .fill(best);
        // Few of a bit's readers are likely to take its wide form.
        let sharers = if node.is_digit { fanout } else { fanout.min(2) };
        cover.signals[2 * index + 1].flow += 1.0 / sharers as f32 - 1.0 / fanout as f32;
    }
}
