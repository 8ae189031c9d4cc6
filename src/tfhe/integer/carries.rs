//! Carry lookahead: a parallel-prefix network of radix 4 that gives the carry into each position of a row. Sums,
//! comparisons and searches for a digit that is not zero all use it.
//!
//! A position's *state* is -1 if it kills a carry, 0 if it propagates one, and 1 if it generates one. Four states
//! at weights 1, 2, 4 and 8 add up to a number with the sign of their joint state, and the sign is a table
//! that a bootstrap can take from -15 to 15. Each bootstrap gives its state already at the weight that the
//! next needs, so those weights cost no noise, and a carry from below still fits as a fifth term.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::tfhe::Plan;
use crate::tfhe::circuit::{Block, Circuit};

/// A position: a block, and its state for each value.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub block: Block,
    pub state: fn(i32) -> i32,
}

impl Leaf {
    /// The position whose state is the block's sign.
    pub fn sign_of(block: Block) -> Self {
        Self { block, state: i32::signum }
    }
}

/// Positions whose carry out is known after this many levels: 0, 1, 5, 21, 85 and so on.
fn reach(levels: u32) -> usize {
    (4usize.pow(levels) - 1) / 3
}

fn levels_to_reach(positions: usize) -> u32 {
    (3 * positions + 1).next_power_of_two().ilog2().div_ceil(2)
}

/// Builds the carries that are asked for, and only what they need. No carry enters the first position.
pub(super) struct Carries {
    leaves: Vec<Leaf>,
    /// One bootstrap a position, each after the one before, in place of the tree.
    ripple: bool,
    /// A carry may take this many levels, even if fewer are possible, where that saves bootstraps. At 0, each takes the fewest.
    levels_allowed: u32,
    /// By the first position, the end, and the weight. Runs from position 0 are carries, the others states.
    built: FxHashMap<(usize, usize, i32), Block>,
    /// The ripple so far, each carry at whatever weight it was first asked for.
    rippled: Vec<Block>,
    /// Another function that the caller wants of every position's block, and its results so far. It shares the bootstrap of the
    /// position's state.
    by_product: Option<fn(i32) -> i32>,
    by_products: Vec<Option<Block>>,
}

impl Carries {
    /// The plan's choice of network.
    pub fn new(c: &Circuit<'_>, leaves: impl IntoIterator<Item = Leaf>) -> Self {
        Self { ripple: c.plan == Plan::Lean, ..Self::tree(leaves) }
    }

    pub fn tree(leaves: impl IntoIterator<Item = Leaf>) -> Self {
        let leaves = leaves.into_iter().collect();
        Self {
            leaves,
            ripple: false,
            levels_allowed: 0,
            built: FxHashMap::default(),
            rippled: vec![Block::zero()],
            by_product: None,
            by_products: Vec::new(),
        }
    }

    /// The same network, for a caller that uses no carry until it has the one out of the last position. The others may then take
    /// as many levels as that one does.
    pub fn all_at_once(self) -> Self {
        Self { levels_allowed: levels_to_reach(self.leaves.len()), ..self }
    }

    /// The same network, which also computes a function of each position's block.
    pub fn with_by_product(self, f: fn(i32) -> i32) -> Self {
        Self { by_product: Some(f), by_products: vec![None; self.leaves.len()], ..self }
    }

    /// That function's results. Those of positions whose states no carry has needed take bootstraps of their own.
    pub fn by_products(self, c: &mut Circuit<'_>) -> Vec<Block> {
        let Some(f) = self.by_product else { return Vec::new() };
        let positions = self.by_products.into_iter().zip(self.leaves);
        positions.map(|(made, leaf)| made.unwrap_or_else(|| c.lookup(leaf.block, f))).collect()
    }

    /// A function of the state of position `i`.
    fn of_leaf(&mut self, c: &mut Circuit<'_>, i: usize, f: impl Fn(i32) -> i32) -> Block {
        let Leaf { block, state } = self.leaves[i];
        match self.by_product.filter(|_| self.by_products[i].is_none()) {
            Some(by_product) => {
                let [result, other] = c.lookup_pair(block, |value| f(state(value)), by_product);
                self.by_products[i] = Some(other);
                result
            }
            None => c.lookup(block, |value| f(state(value))),
        }
    }

    /// Here a carry says that some earlier digit is not zero.
    pub fn of_nonzero<'a>(c: &Circuit<'_>, digits: impl IntoIterator<Item = &'a Block>) -> Self {
        Self::new(c, digits.into_iter().copied().map(Leaf::sign_of))
    }

    /// The carry into position `i`, which may be one past the last, as 0 or `weight`.
    pub fn carry(&mut self, c: &mut Circuit<'_>, i: usize, weight: i32) -> Block {
        if self.ripple {
            return self.ripple_to(c, i, weight);
        }
        if let Some(&carry) = self.built.get(&(0, i, weight)) {
            return carry;
        }
        let carry = match levels_to_reach(i) {
            0 => Block::zero(),
            1 => self.of_leaf(c, 0, |state| weight * i32::from(state > 0)),
            levels => {
                // Within a group of four, the carry into the group and the positions' own states are enough, as in Brent and
                // Kung's adder. That takes one more level, but no state of a part of the group.
                let group = i - (i - 1) % 4;
                let (known, mut part) = match levels_to_reach(group) < self.levels_allowed && group < i {
                    true => (group, 1),
                    false => (reach(levels - 1), 4usize.pow(levels - 2)),
                };
                while part >= i - known && part > 1 {
                    part /= 4;
                }
                let sum = self.carry(c, known, 1) + self.weighted_states(c, known..i, part);
                c.lookup(sum, |sum| weight * i32::from(sum > 0))
            }
        };
        self.built.insert((0, i, weight), carry);
        carry
    }

    /// Where it saves the whole row a level, leaves the carry into `i` one step short: as a block from 0 to 3
    /// whose upper bit is the carry.
    pub fn unfinished_carry(&mut self, c: &mut Circuit<'_>, i: usize) -> Option<Block> {
        let last = self.leaves.len() - 1;
        let levels = levels_to_reach(last).checked_sub(1).filter(|&levels| levels > 0)?;
        let known = reach(levels);
        let saves = !self.ripple && i > known && last <= known + 4usize.pow(levels - 1);
        saves.then(|| self.carry(c, known, 1) + self.state(c, known..i, 1) + 1)
    }

    /// The states of up to four parts of a run, at weights 1, 2, 4 and 8.
    fn weighted_states(&mut self, c: &mut Circuit<'_>, run: Range<usize>, part: usize) -> Block {
        let starts = run.clone().step_by(part).enumerate();
        starts.map(|(j, start)| self.state(c, start..run.end.min(start + part), 1 << j)).sum()
    }

    /// The joint state of a run that does not start at position 0, times `weight`.
    fn state(&mut self, c: &mut Circuit<'_>, run: Range<usize>, weight: i32) -> Block {
        let key = (run.start, run.end, weight);
        if let Some(&state) = self.built.get(&key) {
            return state;
        }
        let state = match run.len() {
            1 => self.of_leaf(c, run.start, |state| weight * state),
            length => {
                let states = self.weighted_states(c, run, 4usize.pow((length - 1).ilog(4)));
                c.lookup(states, |states| weight * states.signum())
            }
        };
        self.built.insert(key, state);
        state
    }

    fn ripple_to(&mut self, c: &mut Circuit<'_>, i: usize, weight: i32) -> Block {
        while self.rippled.len() <= i {
            let at = self.rippled.len() - 1;
            let (mut leaf, weight) = (self.leaves[at], if at + 1 == i { weight } else { 1 });
            if leaf.block.weight() > 2 && at > 0 {
                leaf = Leaf::sign_of(c.lookup(leaf.block, leaf.state));
            }
            let passes = |value: i32, carry: i32| 2 * (leaf.state)(value) + carry.signum() > 0;
            let carry = c.lookup2(leaf.block, self.rippled[at], |value, carry| {
                weight * i32::from(passes(value, carry))
            });
            self.rippled.push(carry);
        }
        c.lookup(self.rippled[i], |carry| weight * carry.signum())
    }
}
