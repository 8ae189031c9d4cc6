//! Bit logic as a network of AND and XOR gates with complemented edges. A node carries one bit, or the two bits of a digit side
//! by side, which are its *lanes*. Constants fold, and equal gates are one.

use std::ops::Not;

use super::unique::{Reader, Unique};
use crate::tfhe::radix::tape::Id;

/// A node, or its complement: twice the node's number, and one more for the complement.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Literal(u32);

impl Literal {
    /// All zeros and all ones, of either width.
    pub const ZERO: Self = Self(0);
    pub const ONES: Self = Self(1);

    pub fn of_bit(bit: bool) -> Self {
        Self(bit.into())
    }

    pub fn node(self) -> usize {
        self.0 as usize / 2
    }

    pub fn is_complement(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn is_constant(self) -> bool {
        self.node() == 0
    }

    fn flipped_if(self, flip: bool) -> Self {
        Self(self.0 ^ u32::from(flip))
    }

    fn plain(self) -> Self {
        Self(self.0 & !1)
    }
}

impl Not for Literal {
    type Output = Self;
    fn not(self) -> Self {
        self.flipped_if(true)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Gate {
    Zero,
    /// A digit of a value that other circuits make.
    Source(Id, u32),
    /// One bit of a digit's node.
    Lane(u32, u8),
    /// The digit with this low bit and this high bit.
    Join(Literal, Literal),
    And(Literal, Literal),
    Xor(Literal, Literal),
}

impl Gate {
    /// The nodes that it reads.
    pub fn operands(self) -> impl Iterator<Item = usize> {
        let operands = match self {
            Self::Zero | Self::Source(..) => [None; 2],
            Self::Lane(digit, _) => [Some(digit as usize), None],
            Self::Join(a, b) | Self::And(a, b) | Self::Xor(a, b) => [Some(a.node()), Some(b.node())],
        };
        operands.into_iter().flatten()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub gate: Gate,
    pub is_digit: bool,
}

impl Reader for Node {
    fn latest(&self) -> Option<usize> {
        self.gate.operands().max()
    }
}

/// A node's operands come before it.
pub(super) struct Network {
    pub nodes: Unique<Node>,
}

impl Network {
    pub fn new() -> Self {
        let mut network = Self { nodes: Unique::with_capacity(0) };
        network.add(Gate::Zero, false);
        network
    }

    pub fn add(&mut self, gate: Gate, is_digit: bool) -> Literal {
        Literal(2 * self.nodes.add(Node { gate, is_digit }) as u32)
    }

    fn gate(&self, literal: Literal) -> Gate {
        self.nodes[literal.node()].gate
    }

    /// The low bit of a digit, or the high one.
    pub fn lane(&mut self, digit: Literal, lane: u8) -> Literal {
        let bit = match self.gate(digit) {
            Gate::Zero => Literal::ZERO,
            Gate::Join(low, high) => [low, high][usize::from(lane)],
            _ => self.add(Gate::Lane(digit.node() as u32, lane), false),
        };
        bit.flipped_if(digit.is_complement())
    }

    pub fn join(&mut self, low: Literal, high: Literal) -> Literal {
        let flip = low.is_complement();
        let digit = match (self.gate(low), self.gate(high), high.is_complement() == flip) {
            (Gate::Zero, Gate::Zero, true) => Literal::ZERO,
            (Gate::Lane(a, 0), Gate::Lane(b, 1), true) if a == b => Literal(2 * a),
            _ => self.add(Gate::Join(low.flipped_if(flip), high.flipped_if(flip)), true),
        };
        digit.flipped_if(flip)
    }

    /// Whether a digit is best worked on as two bits, because it was put together from bits that were not already in digits.
    fn is_loose(&self, digit: Literal) -> bool {
        matches!(self.gate(digit), Gate::Join(low, high) if [low, high].iter().any(|&bit| !matches!(self.gate(bit), Gate::Lane(..))))
    }

    /// A gate on two literals that are not constant, by lanes if either is loose.
    fn binary(
        &mut self,
        a: Literal,
        b: Literal,
        operation: fn(&mut Self, Literal, Literal) -> Literal,
        gate: Gate,
    ) -> Literal {
        if !self.is_loose(a) && !self.is_loose(b) {
            return self.add(gate, self.nodes[a.node()].is_digit);
        }
        let [low, high] = [0, 1].map(|lane| {
            let (a, b) = (self.lane(a, lane), self.lane(b, lane));
            operation(self, a, b)
        });
        self.join(low, high)
    }

    pub fn and(&mut self, a: Literal, b: Literal) -> Literal {
        match (a.min(b), a.max(b)) {
            (Literal::ZERO, _) => Literal::ZERO,
            (a, b) if a == Literal::ONES || a == b => b,
            (a, b) if a == !b => Literal::ZERO,
            (a, b) => self.binary(a, b, Self::and, Gate::And(a, b)),
        }
    }

    pub fn or(&mut self, a: Literal, b: Literal) -> Literal {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Literal, b: Literal) -> Literal {
        let plain = match (a.min(b).plain(), a.max(b).plain()) {
            (Literal::ZERO, other) => other,
            (a, b) if a == b => Literal::ZERO,
            (a, b) => self.binary(a, b, Self::xor, Gate::Xor(a, b)),
        };
        plain.flipped_if(a.is_complement() != b.is_complement())
    }
}
