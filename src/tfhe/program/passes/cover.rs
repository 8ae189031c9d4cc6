//! Covers the network with bootstraps, by priority cuts (Mishchenko, Cho, Chatterjee and Brayton, "Combinational and sequential
//! mapping with priority cuts"). A first cover follows the area flow. Later rounds take whichever choice adds the fewest
//! bootstraps to the rest of the cover, and under the shallow plan none that would delay a root.

use super::choices::{Choice, Choices, Place};
use super::flow::cover_by_flow;
use super::network::Network;
use super::recipe::{Cookbook, Recipe};
use crate::Result;
use crate::fallible::{check_room, zeros};
use crate::tfhe::Plan;

/// The rounds after the first cover. They stop sooner if one changes nothing.
const ROUNDS: usize = 3;
/// How many bootstraps deep a choice's area is counted. Without a limit, a long chain would take quadratic time.
const HORIZON: usize = 2;
/// Added to the readers of a signal while it is counted in an area.
const MARK: i32 = 1 << 30;
/// A bound on the bytes that the mapper takes for each node.
const BYTES_PER_NODE: usize = 768;

/// The cover's state for one form of a node. [`choices`](super::choices) says how they are numbered.
#[derive(Clone, Copy, Default)]
pub(super) struct Signal {
    /// It has none if it is a constant, or is given as it is.
    pub choice: Option<Place>,
    /// The levels of bootstraps up to it, its own included.
    pub depth: u32,
    /// The area flow: each reader's share of the bootstraps behind it.
    pub flow: f32,
    /// How many roots and bootstraps of the cover read it.
    pub readers: i32,
}

impl Signal {
    /// Whether reading it would add a bootstrap to the cover.
    fn is_absent(&self) -> bool {
        (self.readers <= 0) & self.choice.is_some()
    }
}

/// How good a choice is in the later rounds. Lower is better, and the fields are compared in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// The levels by which it misses its deadline.
    lateness: u32,
    /// The bootstraps that it adds to the cover.
    area: usize,
    depth: u32,
    place: Place,
}

pub(super) struct Cover {
    pub cookbook: Cookbook,
    pub signals: Vec<Signal>,
    pub choices: Choices,
}

impl Cover {
    pub fn new(network: &Network, roots: &[usize], plan: Plan) -> Result<Self> {
        let count = network.nodes.len();
        check_room::<[u8; BYTES_PER_NODE]>(count)?;
        let mut cover =
            Self { cookbook: Cookbook::default(), signals: zeros(2 * count)?, choices: Choices::new(count) };
        cover_by_flow(&mut cover, network, roots, plan);
        let deadline = |signal: &Signal| if plan == Plan::Shallow { signal.depth } else { u32::MAX };
        let first_depths: Vec<_> = cover.signals.iter().map(deadline).collect();
        let (mut deadlines, mut added) = (zeros(2 * count)?, Vec::new());
        for _ in 0..ROUNDS {
            cover.count_readers(roots, &first_depths, &mut deadlines);
            let changes = |&signal: &usize| cover.choose_again(signal, deadlines[signal], &mut added);
            if (0..2 * count).filter(changes).count() == 0 {
                break;
            }
        }
        Ok(cover)
    }

    fn choice(&self, signal: usize) -> Option<Choice> {
        self.signals[signal].choice.map(|place| self.choices.get(signal / 2, place))
    }

    /// The bootstrap that makes a signal, unless it needs none.
    pub fn bootstrap(&self, signal: usize) -> Option<(Choice, &Recipe)> {
        self.choice(signal).map(|choice| (choice, &self.cookbook.recipes[choice.recipe as usize]))
    }

    pub fn depth(&self, choice: &Choice) -> u32 {
        1 + choice.padded().iter().fold(0, |depth, &signal| self.signals[signal].depth.max(depth))
    }

    /// Counts each signal's readers in the cover, and notes the depth that it must not pass.
    fn count_readers(&mut self, roots: &[usize], first_depths: &[u32], deadlines: &mut [u32]) {
        deadlines.fill(u32::MAX);
        self.signals.iter_mut().for_each(|signal| signal.readers = 0);
        for &root in roots {
            (self.signals[2 * root].readers, deadlines[2 * root]) = (1, first_depths[2 * root]);
        }
        for index in (0..self.signals.len()).rev() {
            if self.signals[index].readers == 0 {
                deadlines[index] = first_depths[index];
                continue;
            }
            for read in self.choice(index).iter().flat_map(Choice::signals) {
                self.signals[read].readers += 1;
                deadlines[read] = deadlines[read].min(deadlines[index].saturating_sub(1));
            }
        }
    }

    /// Adds or removes a signal's readings, and those of the bootstraps that come or go with it.
    fn reference(&mut self, index: usize, change: i32, horizon: usize) {
        let Some(choice) = self.choice(index) else { return };
        for read in choice.signals() {
            let was_needed = self.signals[read].readers > 0;
            self.signals[read].readers += change;
            if horizon > 0 && was_needed != (self.signals[read].readers > 0) {
                self.reference(read, change, horizon - 1);
            }
        }
    }

    /// How many bootstraps a choice would add to the cover. The count stops once it is past `most`.
    fn area(&mut self, choice: &Choice, most: usize, added: &mut Vec<usize>) -> usize {
        let note = |signals: &mut [Signal], choice: &Choice, added: &mut Vec<usize>| {
            for index in choice.padded() {
                if signals[index].is_absent() {
                    signals[index].readers += MARK;
                    added.push(index);
                }
            }
        };
        added.clear();
        note(&mut self.signals, choice, added);
        let mut next = 0;
        for _ in 0..HORIZON {
            let end = added.len();
            while next < end && added.len() <= most {
                self.choice(added[next]).inspect(|choice| note(&mut self.signals, choice, added));
                next += 1;
            }
        }
        added.iter().for_each(|&index| self.signals[index].readers -= MARK);
        added.len()
    }

    /// Takes the choice that adds the fewest bootstraps to the rest of the cover, of those that are in time. Says whether that
    /// is another one.
    fn choose_again(&mut self, index: usize, deadline: u32, added: &mut Vec<usize>) -> bool {
        let Signal { choice: Some(old), readers, .. } = self.signals[index] else { return false };
        // A wide form that nothing reads is made as the plain one is.
        if readers == 0 && !index.is_multiple_of(2) && self.signals[index - 1].choice.is_some() {
            self.signals[index] = Signal { readers, ..self.signals[index - 1] };
            return false;
        }
        if readers > 0 {
            self.reference(index, -1, HORIZON);
        }
        let mut best = Score { lateness: u32::MAX, area: usize::MAX, depth: u32::MAX, place: old };
        for place in self.choices.places(index / 2) {
            let choice = self.choices.get(index / 2, place);
            let least_area = choice.padded().iter().filter(|&&read| self.signals[read].is_absent()).count();
            let depth = self.depth(&choice);
            let lateness = depth.saturating_sub(deadline);
            if (Score { lateness, area: least_area, depth, place }) < best {
                let most = if lateness < best.lateness { usize::MAX } else { best.area };
                let area = if least_area == 0 { 0 } else { self.area(&choice, most, added) };
                best = best.min(Score { lateness, area, depth, place });
            }
        }
        (self.signals[index].choice, self.signals[index].depth) = (Some(best.place), best.depth);
        if readers > 0 {
            self.reference(index, 1, HORIZON);
        }
        best.place != old
    }
}
