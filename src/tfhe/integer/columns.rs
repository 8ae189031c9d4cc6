//! Carry-save sums, in two steps. The terms of each column are reduced to one block, as in a Wallace tree. Then the carries
//! are propagated, by a ripple-carry or a carry-lookahead adder, which gives digits.

use std::collections::VecDeque;

use super::carries::{Carries, Leaf};
use crate::tfhe::Plan;
use crate::tfhe::circuit::{Block, Circuit, MAX_WEIGHT};

/// Up to this many columns, a ripple takes no more levels than a split and a tree.
const NARROW: usize = 4;

/// The largest value and the noise of a sum of blocks.
#[derive(Clone, Copy, Default)]
struct Bounds {
    max: i32,
    weight: u32,
}

impl Bounds {
    /// The most that the input of a bootstrap may be.
    const FULL: Self = Self { max: 15, weight: MAX_WEIGHT };
    /// The most that a column may be if a rippling carry is still to be added to it.
    const RIPPLE: Self = Self { max: 12, weight: MAX_WEIGHT - 1 };

    fn of<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Self {
        blocks.into_iter().fold(Self::default(), Self::with)
    }

    fn with(self, block: &Block) -> Self {
        Self { max: self.max + block.max(), weight: self.weight + block.weight() }
    }

    fn fits(self, limit: Self) -> bool {
        self.max <= limit.max && self.weight <= limit.weight
    }
}

/// A sum modulo 4^width, whose terms may be negative.
pub(crate) struct Sum {
    /// Each column's terms. Each has had its least value subtracted, so that none is negative.
    terms: Vec<VecDeque<Block>>,
    /// For each column, the sum of those least values and of its clear terms.
    constants: Vec<i64>,
}

impl Sum {
    pub fn new(width: usize) -> Self {
        Self { terms: vec![VecDeque::new(); width], constants: vec![0; width] }
    }

    /// Adds a term to a column. Terms past the width are dropped.
    pub fn push(&mut self, column: usize, term: Block) {
        if column < self.terms.len() {
            self.constants[column] += i64::from(term.min());
            self.terms[column].extend(term.known().is_none().then(|| term - term.min()));
        }
    }

    /// Adds `factor`, which is 1 or -1, times a number whose first block goes to column `first`.
    pub fn add(&mut self, first: usize, number: &[Block], factor: i32) {
        for (column, &block) in (first..self.terms.len()).zip(number) {
            self.push(column, block * factor);
        }
    }

    /// Reduces each column to one block, small enough for [`propagate_carries`].
    pub fn columns(self, c: &mut Circuit<'_>) -> Vec<Block> {
        self.reduce(c, u32::MAX)
    }

    /// [`columns`](Self::columns), where the terms that are ready early are reduced while the others are still being made.
    pub fn columns_by_arrival(self, c: &mut Circuit<'_>) -> Vec<Block> {
        let rounds = 2 * self.terms.iter().map(VecDeque::len).max().unwrap_or(0).next_power_of_two().ilog2();
        let latest = c.level(self.terms.iter().flatten());
        self.reduce(c, latest.saturating_sub(rounds))
    }

    /// Wallace's tree starts with the terms that are ready at a level.
    fn reduce(mut self, c: &mut Circuit<'_>, mut level: u32) -> Vec<Block> {
        let mut carry = 0;
        for (terms, constant) in self.terms.iter_mut().zip(&self.constants) {
            carry += constant;
            terms.extend((carry & 3 != 0).then(|| Block::constant((carry & 3) as i32)));
            carry >>= 2;
        }
        match c.plan {
            Plan::Shallow if self.terms.len() > NARROW => {
                while !self.terms.iter().all(|terms| Bounds::of(terms).fits(Bounds::FULL)) {
                    self.wallace_level(c, level);
                    level = level.saturating_add(1);
                }
            }
            _ => self.reduce_by_columns(c),
        }
        self.terms.into_iter().map(|terms| terms.into_iter().sum()).collect()
    }

    pub fn digits(self, c: &mut Circuit<'_>) -> Vec<Block> {
        let columns = self.columns(c);
        propagate_carries(c, &columns)
    }

    /// Reduces one column after another. Nearly every group is then full when it is split, which takes the fewest bootstraps.
    fn reduce_by_columns(&mut self, c: &mut Circuit<'_>) {
        let mut carries = Vec::new();
        for terms in &mut self.terms {
            interleave(terms, std::mem::take(&mut carries));
            while terms.len() > Bounds::FULL.max as usize || !Bounds::of(&*terms).fits(Bounds::RIPPLE) {
                let (low, high) = split(c, take_group(terms));
                terms.push_back(low);
                carries.extend(high);
            }
        }
    }

    /// One level of Wallace's tree. A column stops as soon as what is left fits beside the carries from below.
    fn wallace_level(&mut self, c: &mut Circuit<'_>, level: u32) {
        let mut carries = Vec::new();
        for terms in &mut self.terms {
            let mut next = std::mem::take(&mut carries);
            let is_late = |term: &Block| level < u32::MAX && c.level([term]) > level;
            let mut first = !terms.iter().any(is_late);
            if !first {
                next.extend(terms.iter().filter(|term| is_late(term)));
                terms.retain(|term| !is_late(term));
            }
            let crowded = |terms: &VecDeque<Block>, next: &[Block]| {
                terms.len() + next.len() > Bounds::FULL.max as usize
                    || !Bounds::of(terms.iter().chain(next)).fits(Bounds::FULL)
            };
            while !terms.is_empty() && crowded(terms, &next) {
                let group = take_group(terms);
                if first || group.weight() > 2 || group.max() > 6 {
                    let (low, high) = split(c, group);
                    next.push(low);
                    carries.extend(high);
                } else {
                    next.push(group);
                }
                first = false;
            }
            terms.extend(next);
        }
    }
}

/// Adds the carries from below, which are digits, to a column. One goes after each pair of terms that leaves room in a bootstrap
/// for one digit but not for two, where [`take_group`] will find it. The others go last.
fn interleave(terms: &mut VecDeque<Block>, digits: Vec<Block>) {
    let mut digits = digits.into_iter();
    for pair in Vec::from(std::mem::take(terms)).chunks(2) {
        let has_room = Bounds::of(pair).fits(Bounds::RIPPLE) && Bounds::of(pair).max + 6 > Bounds::FULL.max;
        terms.extend(pair);
        terms.extend(has_room.then(|| digits.next()).flatten());
    }
    terms.extend(digits);
}

/// Takes the first term, and as many of the next few as fit one bootstrap with it.
fn take_group(terms: &mut VecDeque<Block>) -> Block {
    const SKIPS: usize = 4;
    let (mut group, mut at) = (terms.pop_front().unwrap_or_else(Block::zero), 0);
    let mut bounds = Bounds::of([&group]);
    while at < terms.len().min(SKIPS) {
        if bounds.with(&terms[at]).fits(Bounds::FULL) {
            bounds = bounds.with(&terms[at]);
            group = group + terms[at];
            terms.remove(at);
        } else {
            at += 1;
        }
    }
    group
}

/// A block's low digit, and its carry if it can have one.
fn split(c: &mut Circuit<'_>, block: Block) -> (Block, Option<Block>) {
    let [low, high] = c.lookup_pair(block, |value| value & 3, |value| value >> 2);
    (low, (block.max() > 3).then_some(high))
}

/// Propagates the carries of columns from [`Sum::columns`], and gives digits.
pub(crate) fn propagate_carries(c: &mut Circuit<'_>, columns: &[Block]) -> Vec<Block> {
    if columns.iter().all(Block::is_clean) {
        return columns.to_vec();
    }
    // The tree needs carries of one bit. A carry out of the last column is dropped, whatever its size.
    let one_bit = |(i, column): (usize, &Block)| match i {
        _ if i == columns.len() - 1 => column.max() < 15 && column.weight() < MAX_WEIGHT,
        0 => column.max() <= 7,
        _ => column.max() <= 6 && column.weight() < MAX_WEIGHT,
    };
    if c.plan == Plan::Shallow && columns.iter().enumerate().all(one_bit) {
        let light = columns.iter().all(|column| column.weight() <= 1 && column.max() - column.min() <= 3);
        return if light { lookahead_in_pairs(c, columns) } else { lookahead(c, columns) };
    }
    let narrow =
        columns.len() <= NARROW && columns.iter().all(|column| Bounds::of([column]).fits(Bounds::RIPPLE));
    if c.plan == Plan::Lean || narrow {
        return ripple(c, columns);
    }
    let mut carry = None;
    let split_once = |&column: &Block| {
        let (low, high) = split(c, column);
        low + std::mem::replace(&mut carry, high).unwrap_or_else(Block::zero)
    };
    let columns: Vec<_> = columns.iter().map(split_once).collect();
    lookahead(c, &columns)
}

/// A ripple-carry adder. A column of two digits takes one bootstrap, which gives both its digit and its carry, and a larger
/// column takes two.
fn ripple(c: &mut Circuit<'_>, columns: &[Block]) -> Vec<Block> {
    let mut carry = Block::zero();
    let digit = |&column: &Block| {
        let (low, high) = split(c, column + carry);
        carry = high.unwrap_or_else(Block::zero);
        low
    };
    columns.iter().map(digit).collect()
}

/// A carry-lookahead adder. A column over 3 generates a carry, one of exactly 3 propagates it, and a smaller one kills it.
fn lookahead(c: &mut Circuit<'_>, columns: &[Block]) -> Vec<Block> {
    let mut carries = Carries::tree(columns.iter().map(|&column| Leaf::sign_of(column - 3)));
    let digit = |(i, &column): (usize, &Block)| match carries.unfinished_carry(c, i) {
        Some(carry) => {
            let doubled = c.lookup(column, |value| 2 * (value & 3));
            c.lookup(doubled + carry, |value| value >> 1 & 3)
        }
        None => {
            let carry = carries.carry(c, i, 1);
            c.lookup(column + carry, |value| value & 3)
        }
    };
    columns.iter().enumerate().map(digit).collect()
}

/// With a clear operand, a column is one digit and a constant. So two fit in a bootstrap, and the tree has half
/// the positions.
fn lookahead_in_pairs(c: &mut Circuit<'_>, columns: &[Block]) -> Vec<Block> {
    let whole_pairs = columns.as_chunks().0[..(columns.len() - 1) / 2].iter();
    let mut carries =
        Carries::tree(whole_pairs.map(|&[low, high]| Leaf::sign_of((high - 3) * 4 + (low - 3))));
    let mut digits = Vec::with_capacity(columns.len());
    for (i, pair) in columns.chunks(2).enumerate() {
        let carry = carries.carry(c, i, 1);
        digits.push(c.lookup(pair[0] + carry, |value| value & 3));
        if let &[low, high] = pair {
            // Twice the digit, and a last bit that is set if a carry from below would reach it.
            let doubled = |high: i32, low: i32| 2 * high + (low - 3).signum() + 1;
            digits.push(match carry.known() {
                Some(carry) => c.lookup2(high, low, |high, low| (doubled(high, low) + carry) >> 1 & 3),
                None => {
                    let doubled = c.lookup2(high, low, |high, low| doubled(high, low) & 7);
                    c.lookup(doubled + carry, |value| value >> 1 & 3)
                }
            });
        }
    }
    digits
}
