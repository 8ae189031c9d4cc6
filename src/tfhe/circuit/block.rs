//! Linear combinations of nodes, with what is known about their range and noise.

use std::ops::{Add, Mul, Neg, Sub};

use lockstep_reference::tfhe::TERMS;

use super::graph::NodeId;
use super::values::ValueSet;

/// The most noise that a bootstrap's input may have, as a multiple of the deviation that a bootstrap leaves. A block's
/// noise is the 1-norm of its weights, and not their 2-norm, since two terms may be the same ciphertext.
pub(crate) const MAX_WEIGHT: u32 = 5;

/// A weighted sum of nodes, and a constant. The terms in use come first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Linear {
    nodes: [NodeId; TERMS],
    weights: [i8; TERMS],
    pub constant: i32,
}

impl Linear {
    /// The words that it takes in a file.
    pub const WORDS: usize = TERMS + 2;

    pub fn constant(constant: i32) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn of(node: NodeId) -> Self {
        let mut linear = Self::default();
        (linear.nodes[0], linear.weights[0]) = (node, 1);
        linear
    }

    /// The noise, as a multiple of that which a bootstrap leaves: the 1-norm of the weights.
    pub fn weight(&self) -> u32 {
        self.weights.iter().map(|weight| u32::from(weight.unsigned_abs())).sum()
    }

    /// The same sum, with each node replaced by something of at most one term, whose weight is 1 or -1.
    pub fn substituted(&self, replacement: impl Fn(NodeId) -> Self) -> Self {
        let mut sum = Self::constant(self.constant);
        for (node, weight) in self.terms() {
            let own = replacement(node);
            sum.constant += weight * own.constant;
            own.terms().for_each(|(node, sign)| _ = sum.add_term(node, weight * sign));
        }
        sum
    }

    /// The nodes; and then the weights in a byte each, a zero byte, and the constant in two.
    pub fn to_words(self) -> [u32; Self::WORDS] {
        let (mut words, [a, b, c, d, e]) = ([0; _], self.weights.map(|weight| weight as u8));
        words.iter_mut().zip(self.nodes()).for_each(|(word, node)| *word = node);
        (words[TERMS], words[TERMS + 1]) =
            (u32::from_le_bytes([a, b, c, d]), u32::from(e) | (self.constant as u32) << 16);
        words
    }

    /// The sum that has these words, if any has.
    pub fn from_words(words: &[u32]) -> Option<Self> {
        let weights = std::array::from_fn(|i| (words[TERMS + i / 4] >> (i % 4 * 8)) as i8);
        let linear = Self {
            nodes: std::array::from_fn(|i| words[i]),
            weights,
            constant: words[TERMS + 1] as i32 >> 16,
        };
        (weights[linear.terms().count()..].iter().all(|&weight| weight == 0) && linear.to_words() == words)
            .then_some(linear)
    }

    pub fn terms(&self) -> impl Iterator<Item = (NodeId, i32)> + use<> {
        self.nodes.into_iter().zip(self.weights.map(i32::from)).take_while(|term| term.1 != 0)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        self.terms().map(|term| term.0)
    }

    /// Adds to a node's weight, if there is room.
    fn add_term(&mut self, node: NodeId, weight: i32) -> Option<()> {
        let at = (0..TERMS).find(|&i| self.weights[i] == 0 || self.nodes[i] == node)?;
        (self.nodes[at], self.weights[at]) = (node, i8::try_from(i32::from(self.weights[at]) + weight).ok()?);
        if self.weights[at] == 0 {
            self.nodes[at..].rotate_left(1);
            self.weights[at..].rotate_left(1);
        }
        Some(())
    }
}

/// One small encrypted number. Its linear arithmetic is free, but adds noise.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub(super) linear: Linear,
    /// Every value that it can take, and perhaps more. Empty if it has outgrown what a block can be.
    pub(super) values: ValueSet,
}

impl Block {
    pub fn constant(value: i32) -> Self {
        Self { linear: Linear::constant(value), values: ValueSet::single(value) }
    }

    pub fn zero() -> Self {
        Self::constant(0)
    }

    pub(super) fn node(node: NodeId, values: ValueSet) -> Self {
        Self { linear: Linear::of(node), values }
    }

    /// A sum that the caller knows to be a digit from 0 to `largest`, unless it is a constant that is not.
    pub fn digit(linear: Linear, largest: u8) -> Option<Self> {
        match linear.weight() {
            0 => Some(Self::constant(linear.constant & 31)).filter(|digit| digit.max() <= largest.into()),
            _ => Some(Self { linear, values: ValueSet::up_to(largest.into()) }),
        }
    }

    /// A block whose value is known needs no terms, and one without terms has a known value.
    fn simplified(self) -> Self {
        match self.values.len() {
            1 => Self::constant(self.min()),
            2.. if self.weight() == 0 => Self::constant(self.linear.constant),
            _ => self,
        }
    }

    pub fn linear(&self) -> &Linear {
        &self.linear
    }

    pub fn weight(&self) -> u32 {
        self.linear.weight()
    }

    pub fn min(&self) -> i32 {
        self.values.min()
    }

    pub fn max(&self) -> i32 {
        self.values.max()
    }

    /// The value, if it is known in the clear.
    pub fn known(&self) -> Option<i32> {
        (self.values.len() == 1).then(|| self.min())
    }

    /// Whether it is within the limits on range and noise.
    pub fn is_sound(&self) -> bool {
        self.values != ValueSet::NONE && self.weight() <= MAX_WEIGHT
    }

    /// Whether it is a digit from 0 to 3, with no more noise than one bootstrap leaves.
    pub fn is_clean(&self) -> bool {
        self.min() >= 0 && self.max() <= 3 && self.weight() <= 1
    }

    /// The same block, which the caller knows to be from 0 to `max`. The simulator checks such claims.
    pub fn within(self, max: i32) -> Self {
        Self { values: self.values.intersect(ValueSet::up_to(max)), ..self }.simplified()
    }
}

impl Add for Block {
    type Output = Self;
    fn add(mut self, other: Self) -> Self {
        let fits = other.linear.terms().try_for_each(|(node, weight)| self.linear.add_term(node, weight));
        self.linear.constant += other.linear.constant;
        self.values = fits.map_or(ValueSet::NONE, |()| self.values.plus(other.values));
        self.simplified()
    }
}

impl Mul<i32> for Block {
    type Output = Self;
    fn mul(mut self, factor: i32) -> Self {
        if factor == 1 {
            return self;
        }
        self.linear.weights =
            self.linear.weights.map(|weight| (i32::from(weight) * factor).clamp(-99, 99) as i8);
        self.linear.constant *= factor;
        self.values = self.values.map(|value| value * factor);
        self.simplified()
    }
}

impl Neg for Block {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1
    }
}

impl Sub for Block {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Add<i32> for Block {
    type Output = Self;
    fn add(self, value: i32) -> Self {
        self + Self::constant(value)
    }
}

impl Sub<i32> for Block {
    type Output = Self;
    fn sub(self, value: i32) -> Self {
        self + Self::constant(-value)
    }
}

impl Sub<Block> for i32 {
    type Output = Block;
    fn sub(self, block: Block) -> Block {
        -block + self
    }
}

impl std::iter::Sum for Block {
    fn sum<I: Iterator<Item = Self>>(blocks: I) -> Self {
        blocks.fold(Self::zero(), Add::add)
    }
}
