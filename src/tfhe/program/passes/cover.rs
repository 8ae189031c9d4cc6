//! Covers the network with bootstraps, by priority cuts (Mishchenko, Cho, Chatterjee and Brayton, "Combinational and sequential
//! mapping with priority cuts"). A first cover follows the area flow. Later rounds take whichever choice adds the fewest
//! bootstraps to the rest of the cover, and under the shallow plan none that would delay a root.
//!
//! A *signal* is a node in one of its two forms: twice the node's number, and one more for the wide form.

use super::cuts::{Cut, Local, MOST_LEAVES};
use super::network::{Gate, Literal, Network};
use super::recipe::{Cookbook, Function, Recipe};
use crate::Result;
use crate::fallible::check_room;
use crate::tfhe::Plan;

/// The most cuts that a node passes on to its readers, and the most choices that it keeps for itself.
const MOST_CUTS: usize = 8;
const MOST_CHOICES: usize = 12;
const ROUNDS: usize = 3;
/// How many bootstraps deep a choice's area is counted. Without a limit, a long chain would take quadratic time.
const HORIZON: usize = 3;
/// A bound on the bytes that the mapper takes for each node.
const BYTES_PER_NODE: usize = 1024;

/// A bootstrap that makes a node, in either form.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    signals: [u32; MOST_LEAVES],
    count: u8,
    recipe: u32,
}

impl Choice {
    pub fn signals(&self) -> impl Iterator<Item = usize> + use<> {
        self.signals.into_iter().take(self.count.into()).map(|signal| signal as usize)
    }
}

#[derive(Clone, Copy, Default)]
struct Signal {
    /// It has none if it is a constant, or is given as it is.
    choice: Option<Choice>,
    depth: u32,
    /// Each reader's share of the bootstraps behind it.
    flow: f32,
    readers: i32,
}

pub(super) struct Cover {
    plan: Plan,
    cookbook: Cookbook,
    signals: Vec<Signal>,
    choices: Vec<Box<[Choice]>>,
}

/// What the readers of a node need to find their own choices.
#[derive(Clone, Default)]
struct Found {
    cuts: Box<[Cut]>,
    local: Option<Local>,
}

fn operands(gate: Gate) -> impl Iterator<Item = usize> {
    let operands = match gate {
        Gate::Zero | Gate::Source(..) => [None; 2],
        Gate::Lane(digit, _) => [Some(digit as usize), None],
        Gate::Join(a, b) | Gate::And(a, b) | Gate::Xor(a, b) => [Some(a.node()), Some(b.node())],
    };
    operands.into_iter().flatten()
}

/// For each node, how many roots and needed gates read it.
fn fanouts(network: &Network, roots: &[usize]) -> Vec<u32> {
    let mut fanouts = vec![0; network.nodes.len()];
    roots.iter().for_each(|&root| fanouts[root] += 1);
    for (index, node) in network.nodes.iter().enumerate().rev() {
        let is_needed = u32::from(fanouts[index] > 0);
        operands(node.gate).for_each(|operand| fanouts[operand] += is_needed);
    }
    fanouts
}

/// A node as a function of up to two digits, if it is a bit or is joined from bits.
fn local(network: &Network, found: &[Found], index: usize) -> Option<Local> {
    let zip = |a: Literal, b: Literal, f: fn(u8, u8) -> u8| {
        let [first, second] = [(a, b), (b, a)]
            .map(|(own, other)| found[if own.is_constant() { other } else { own }.node()].local);
        let bit = |literal: Literal, value: u8| {
            u8::from(literal.is_complement()) ^ if literal.is_constant() { 0 } else { value }
        };
        first?.zip(&second?, |x, y| f(bit(a, x), bit(b, y)))
    };
    match (network.nodes[index].gate, network.nodes[index].is_digit) {
        (Gate::Source(..), true) => Some(Local::of(index as u32, |digit| digit)),
        (Gate::Lane(digit, lane), _) => Some(Local::of(digit, |digit| digit >> lane & 1)),
        (Gate::Join(low, high), _) => zip(low, high, |low, high| low + 2 * high),
        (Gate::And(a, b), false) => zip(a, b, |a, b| a & b),
        (Gate::Xor(a, b), false) => zip(a, b, |a, b| a ^ b),
        _ => None,
    }
}

impl Cover {
    pub fn new(network: &Network, roots: &[usize], plan: Plan) -> Result<Self> {
        let count = network.nodes.len();
        check_room::<[u8; BYTES_PER_NODE]>(count)?;
        let (signals, choices) = (vec![Signal::default(); 2 * count], vec![Box::default(); count]);
        let mut cover = Self { plan, cookbook: Cookbook::default(), signals, choices };
        let (fanouts, mut found) = (fanouts(network, roots), vec![Found::default(); count]);
        for index in (1..count).filter(|&index| fanouts[index] > 0) {
            found[index] = cover.choose_first(network, &found, index, fanouts[index]);
        }
        drop(found);
        let deadline = |signal: &Signal| if plan == Plan::Shallow { signal.depth } else { u32::MAX };
        let first_depths: Vec<_> = cover.signals.iter().map(deadline).collect();
        let mut changed = Vec::new();
        for _ in 0..ROUNDS {
            let deadlines = cover.count_readers(roots, &first_depths);
            (0..2 * count).for_each(|signal| cover.choose_again(signal, deadlines[signal], &mut changed));
        }
        Ok(Self { choices: Vec::new(), ..cover })
    }

    /// The bootstrap that makes a signal, unless it needs none.
    pub fn bootstrap(&self, signal: usize) -> Option<(Choice, &Recipe)> {
        self.signals[signal].choice.map(|choice| (choice, &self.cookbook.recipes[choice.recipe as usize]))
    }

    fn depth(&self, choice: &Choice) -> u32 {
        1 + choice.signals().map(|signal| self.signals[signal].depth).max().unwrap_or(0)
    }

    /// Orders choices by their plan's first concern, and then by the other.
    fn rank(&self, signals: impl Iterator<Item = usize>) -> (u32, u32) {
        let (depth, flow) = signals
            .map(|signal| &self.signals[signal])
            .fold((0, 0.0), |(depth, flow), own| (own.depth.max(depth), flow + own.flow));
        if self.plan == Plan::Shallow { (depth, flow.to_bits()) } else { (flow.to_bits(), depth) }
    }

    fn add_choices(&mut self, to: &mut Vec<Choice>, function: Function, leaves: &[u32]) {
        for recipe in self.cookbook.find(function) {
            let terms = &self.cookbook.recipes[recipe as usize].terms;
            let signals =
                std::array::from_fn(|i| terms.get(i).map_or(0, |term| 2 * leaves[i] + u32::from(term.1)));
            to.push(Choice { signals, count: terms.len() as u8, recipe });
        }
    }

    /// Finds a node's cuts and choices, and takes the best by area flow.
    fn choose_first(&mut self, network: &Network, found: &[Found], index: usize, fanout: u32) -> Found {
        let (node, local) = (network.nodes[index], local(network, found, index));
        let (mut cuts, mut choices) =
            (Vec::with_capacity(MOST_CUTS * MOST_CUTS), Vec::with_capacity(MOST_CUTS * MOST_CUTS));
        match node.gate {
            Gate::And(a, b) | Gate::Xor(a, b) => {
                let most = if node.is_digit { 3 } else { MOST_LEAVES };
                Cut::merge(node.gate, [a, b].map(|operand| &found[operand.node()].cuts[..]), most, &mut cuts);
                cuts.iter().for_each(|cut| {
                    self.add_choices(&mut choices, Function::of(cut, node.is_digit), cut.leaves())
                });
            }
            Gate::Join(low, high) => {
                let mut leaves: Vec<_> = [low, high]
                    .iter()
                    .filter(|bit| !bit.is_constant())
                    .map(|bit| bit.node() as u32)
                    .collect();
                leaves.dedup();
                let lanes = [low, high].map(|bit| {
                    (leaves.iter().position(|&leaf| leaf as usize == bit.node()), bit.is_complement())
                });
                self.add_choices(&mut choices, Function::Join(lanes), &leaves);
            }
            Gate::Source(..) if !node.is_digit => {
                self.add_choices(&mut choices, Function::of(&Cut::trivial(index), false), &[index as u32])
            }
            _ => {}
        }
        if let Some(Local { nodes, values }) = local {
            self.add_choices(
                &mut choices,
                Function::OfDigits(values, 1 + usize::from(nodes[0] != nodes[1])),
                &nodes,
            );
        }
        // A source is given in its plain form, and its wide form is made from that.
        let is_source = matches!(node.gate, Gate::Source(..));
        choices.retain(|choice| choice.signals().all(|signal| signal != 2 * index + 1));
        choices.sort_by_cached_key(|choice| self.rank(choice.signals()));
        choices.truncate(MOST_CHOICES);
        let flow =
            (1.0 + choices[0].signals().map(|signal| self.signals[signal].flow).sum::<f32>()) / fanout as f32;
        let best = Signal { choice: Some(choices[0]), depth: self.depth(&choices[0]), flow, readers: 0 };
        self.signals[2 * index + usize::from(is_source)..=2 * index + 1].fill(best);
        // Few of a bit's readers are likely to take its wide form.
        let sharers = if node.is_digit { fanout } else { fanout.min(2) };
        self.signals[2 * index + 1].flow += 1.0 / sharers as f32 - 1.0 / fanout as f32;
        self.choices[index] = choices[..].into();

        cuts.retain(|cut| cut.leaves().len() < MOST_LEAVES);
        cuts.sort_by_cached_key(|cut| {
            (self.rank(cut.leaves().iter().map(|&leaf| 2 * leaf as usize)), cut.leaves().len())
        });
        Found { cuts: cuts.into_iter().take(MOST_CUTS).chain([Cut::trivial(index)]).collect(), local }
    }

    /// Counts each signal's readers in the cover, and gives the depth that it must not pass.
    fn count_readers(&mut self, roots: &[usize], first_depths: &[u32]) -> Vec<u32> {
        let mut deadlines = vec![u32::MAX; self.signals.len()];
        self.signals.iter_mut().for_each(|signal| signal.readers = 0);
        for &root in roots {
            (self.signals[2 * root].readers, deadlines[2 * root]) = (1, first_depths[2 * root]);
        }
        for index in (0..self.signals.len()).rev() {
            let Signal { choice, readers, .. } = self.signals[index];
            if readers == 0 {
                deadlines[index] = first_depths[index];
            }
            for read in choice.filter(|_| readers > 0).iter().flat_map(Choice::signals) {
                self.signals[read].readers += 1;
                deadlines[read] = deadlines[read].min(deadlines[index].saturating_sub(1));
            }
        }
        deadlines
    }

    /// Adds or removes a choice's readings, and those of the bootstraps that come or go with it. Gives how many those are, and
    /// notes each signal whose count has changed.
    fn reference(&mut self, choice: &Choice, change: i32, horizon: usize, changed: &mut Vec<usize>) -> usize {
        let each = |index: usize| {
            let signal = &mut self.signals[index];
            let was_needed = signal.readers > 0;
            signal.readers += change;
            changed.push(index);
            match signal.choice.filter(|_| was_needed != (signal.readers > 0)) {
                Some(choice) if horizon > 0 => 1 + self.reference(&choice, change, horizon - 1, changed),
                choice => usize::from(choice.is_some()),
            }
        };
        choice.signals().map(each).sum()
    }

    /// Takes the choice that adds the fewest bootstraps to the rest of the cover, of those that are in time.
    fn choose_again(&mut self, index: usize, deadline: u32, changed: &mut Vec<usize>) {
        let Signal { choice: Some(old), readers, .. } = self.signals[index] else { return };
        // A wide form that nothing reads is made as the plain one is.
        if readers == 0
            && !index.is_multiple_of(2)
            && let Some(plain) = self.signals[index - 1].choice
        {
            (self.signals[index].choice, self.signals[index].depth) =
                (Some(plain), self.signals[index - 1].depth);
            return;
        }
        if readers > 0 {
            self.reference(&old, -1, HORIZON, changed);
        }
        let choices = std::mem::take(&mut self.choices[index / 2]);
        let cost = |choice: &&Choice| {
            changed.clear();
            let area = self.reference(choice, 1, HORIZON, changed);
            changed.iter().for_each(|&index| self.signals[index].readers -= 1);
            (self.depth(choice).saturating_sub(deadline), area, self.depth(choice))
        };
        let best = choices.iter().min_by_key(cost).copied().unwrap_or(old);
        self.choices[index / 2] = choices;
        if readers > 0 {
            self.reference(&best, 1, HORIZON, changed);
        }
        (self.signals[index].choice, self.signals[index].depth) = (Some(best), self.depth(&best));
    }
}
