//! Writes the operations that are bit logic, or only move bits, into one network.

use super::dag::Dag;
use super::network::{Gate, Literal, Network};
use crate::fallible::check_room;
use crate::tfhe::radix::tape::{Id, Kind, Node};
use crate::tfhe::radix::{Operation, Type};
use crate::{Error, Result};

/// A bound on the bytes that the network takes for each digit of an operation.
const BYTES_PER_DIGIT: usize = 1024;
/// The most gates in the network, whose choices are numbered in 32 bits.
const MAX_GATES: usize = 1 << 28;

/// A value's digits, or its one bit if it is a `bool`.
type Word = Vec<Literal>;

pub(super) struct Logic {
    pub network: Network,
    /// The words of all results that are in the network, one after another.
    literals: Vec<Literal>,
    /// For each operation that is in the network, where its results start. They all have one type.
    starts: Vec<Option<usize>>,
    /// The results in the network that outputs or other circuits read.
    wanted: Vec<Id>,
}

impl Logic {
    pub fn of(dag: &Dag) -> Result<Self> {
        let (network, wanted) = (Network::new(), dag.outputs.clone());
        let mut logic = Self { network, literals: Vec::new(), starts: Vec::new(), wanted };
        for node in dag.nodes.iter() {
            check_room::<[u8; BYTES_PER_DIGIT]>(node.types.iter().map(|ty| ty.digits()).sum())?;
            let words = Wiring { logic: &mut logic, dag, node }.results();
            logic.wanted.extend(node.operands.iter().filter(|_| words.is_none()));
            logic.starts.push(words.as_ref().map(|_| logic.literals.len()));
            logic.literals.extend(words.into_iter().flatten());
            if logic.network.nodes.len() > MAX_GATES {
                return Err(Error::operand("compile", format!("the program has over {MAX_GATES} gates")));
            }
        }
        Ok(logic)
    }

    /// Whether an operation is in the network.
    pub fn has(&self, node: usize) -> bool {
        self.starts[node].is_some()
    }

    /// A result's word, if it is in the network.
    pub fn word(&self, dag: &Dag, id: Id) -> Option<&[Literal]> {
        let (start, digits) = (self.starts[id.node()]?, dag.ty(id).digits());
        Some(&self.literals[start + id.result() * digits..][..digits])
    }

    /// The nodes that must be made as blocks.
    pub fn roots(&self, dag: &Dag) -> Vec<usize> {
        self.wanted
            .iter()
            .filter_map(|&id| self.word(dag, id))
            .flatten()
            .map(|literal| literal.node())
            .collect()
    }
}

/// One operation, on its way into the network. Its methods name an operand by its position.
struct Wiring<'a> {
    logic: &'a mut Logic,
    dag: &'a Dag,
    node: &'a Node,
}

impl Wiring<'_> {
    fn is_logic(&self, position: usize) -> bool {
        self.logic.has(self.node.operands[position].node())
    }

    fn constant(&self, position: usize) -> Option<&[u8]> {
        if let Kind::Constant(digits) = &self.dag.nodes[self.node.operands[position].node()].kind {
            Some(digits)
        } else {
            None
        }
    }

    fn word(&mut self, position: usize) -> Word {
        let id = self.node.operands[position];
        if let Some(word) = self.logic.word(self.dag, id) {
            return word.into();
        }
        let ty = self.dag.ty(id);
        (0..ty.digits() as u32)
            .map(|digit| self.logic.network.add(Gate::Source(id, digit), ty != Type::BOOL))
            .collect()
    }

    /// An operand's bits, lowest first.
    fn bits(&mut self, position: usize) -> Vec<Literal> {
        match self.word(position) {
            bit if self.dag.ty(self.node.operands[position]) == Type::BOOL => bit,
            digits => digits
                .into_iter()
                .flat_map(|digit| [0, 1].map(|lane| self.logic.network.lane(digit, lane)))
                .collect(),
        }
    }

    /// The results, from all their bits in order.
    fn split(&mut self, bits: impl IntoIterator<Item = Literal>) -> Word {
        let mut bits = bits.into_iter().chain(std::iter::repeat(Literal::ZERO));
        let word = |ty: &Type| match &bits.by_ref().take(ty.bits()).collect::<Vec<_>>()[..] {
            &[bit] => vec![bit],
            bits => bits.chunks(2).map(|pair| self.logic.network.join(pair[0], pair[1])).collect(),
        };
        self.node.types.iter().flat_map(word).collect()
    }

    /// The words of the results, one after another, if the network can make them.
    fn results(&mut self) -> Option<Word> {
        use Operation::*;
        let bits = match &self.node.kind {
            Kind::Constant(digits) => {
                digits.iter().flat_map(|digit| [1, 2].map(|bit| Literal::of_bit(digit & bit != 0))).collect()
            }
            Kind::Apply(Not, _) => return Some(self.word(0).into_iter().map(|digit| !digit).collect()),
            Kind::Apply(And, _) => return Some(self.bitwise(Network::and)),
            Kind::Apply(Or, _) | Kind::Apply(Max, Type::BOOL) => return Some(self.bitwise(Network::or)),
            Kind::Apply(Min, Type::BOOL) => return Some(self.bitwise(Network::and)),
            Kind::Apply(Xor, _) => return Some(self.bitwise(Network::xor)),
            Kind::Apply(operation, ty) => {
                self.moved(*operation, *ty).or_else(|| self.on_one_bit(*operation, *ty))?
            }
            Kind::Map(table) => self.affine(table)?,
            Kind::Input(_) | Kind::Sum(_) => return None,
        };
        Some(self.split(bits))
    }

    fn bitwise(&mut self, gate: fn(&mut Network, Literal, Literal) -> Literal) -> Word {
        let pairs = self.word(0).into_iter().zip(self.word(1));
        pairs.map(|(a, b)| gate(&mut self.logic.network, a, b)).collect()
    }

    /// The bits of an operation that only moves them.
    fn moved(&mut self, operation: Operation, ty: Type) -> Option<Vec<Literal>> {
        use Operation::*;
        let width = ty.bits();
        let distance = match operation {
            FromBits | FromLeBytes => {
                return Some((0..self.node.operands.len()).flat_map(|i| self.bits(i)).collect());
            }
            ToBits | ToLeBytes | SwapBytes | ReverseBits | Cast(_) => 0,
            Shl | Shr => {
                self.constant(1)?.iter().rfold(0, |high, &digit| width.min(4 * high + usize::from(digit)))
            }
            Rotl | Rotr | WrappingShl | WrappingShr => {
                self.constant(1)?.iter().rfold(0, |high, &digit| (4 * high + usize::from(digit)) % width)
            }
            _ => return None,
        };
        let bits = self.bits(0);
        let fill = |count: usize| vec![if ty.is_signed() { bits[width - 1] } else { Literal::ZERO }; count];
        Some(match operation {
            Shl | WrappingShl => [&vec![Literal::ZERO; distance], &bits[..width - distance]].concat(),
            Shr | WrappingShr => [&bits[distance..], &fill(distance)].concat(),
            Rotl => [&bits[width - distance..], &bits[..width - distance]].concat(),
            Rotr => [&bits[distance..], &bits[..distance]].concat(),
            Cast(to) => [&bits[..], &fill(to.bits())].concat(),
            SwapBytes => bits.chunks(8).rev().flatten().copied().collect(),
            ReverseBits => bits.into_iter().rev().collect(),
            _ => bits,
        })
    }

    /// The bits of an operation that one bit decides: a choice between constants or `bool`s, a product with a value that is 0
    /// or 1, or a test of equality in which only one bit is unknown.
    fn on_one_bit(&mut self, operation: Operation, ty: Type) -> Option<Vec<Literal>> {
        use Operation::*;
        match operation {
            Select if ty == Type::BOOL || (self.constant(1).is_some() && self.constant(2).is_some()) => {
                let (condition, pairs) = (self.word(0)[0], self.bits(1).into_iter().zip(self.bits(2)));
                let network = &mut self.logic.network;
                let choose = |(a, b)| {
                    let difference = network.xor(a, b);
                    let change = network.and(condition, difference);
                    network.xor(b, change)
                };
                Some(pairs.map(choose).collect())
            }
            Mul => {
                let is_bit = |bits: &[Literal]| bits[1..].iter().all(|&bit| bit == Literal::ZERO);
                let position = (0..2)
                    .find(|&i| self.is_logic(i) && self.constant(1 - i).is_some() && is_bit(&self.bits(i)))?;
                let bit = self.bits(position)[0];
                Some(
                    self.bits(1 - position).into_iter().map(|own| self.logic.network.and(own, bit)).collect(),
                )
            }
            Eq | Ne if ty == Type::BOOL || (self.is_logic(0) && self.is_logic(1)) => {
                let pairs: Vec<_> = self.bits(0).into_iter().zip(self.bits(1)).collect();
                if pairs.iter().filter(|(a, b)| !a.is_constant() || !b.is_constant()).count() > 1 {
                    return None;
                }
                let network = &mut self.logic.network;
                let differs = pairs.into_iter().fold(Literal::ZERO, |any, (a, b)| {
                    let difference = network.xor(a, b);
                    network.or(any, difference)
                });
                Some(vec![if operation == Eq { !differs } else { differs }])
            }
            _ => None,
        }
    }

    /// The bits of a table's entry, if each is an XOR of bits of the index.
    fn affine(&mut self, table: &[u8]) -> Option<Vec<Literal>> {
        let (width, digits) = (self.node.types[0].bits(), self.node.types[0].digits());
        let digit = |index: usize, place: usize| table[index * digits + place];
        let is_affine = |index: usize| {
            let lowest = 1 << index.trailing_zeros();
            (0..digits)
                .all(|at| digit(index, at) == digit(index - lowest, at) ^ digit(lowest, at) ^ digit(0, at))
        };
        if !(1..256).all(is_affine) {
            return None;
        }
        let entry = |index: usize, bit: usize| digit(index, bit / 2) >> (bit % 2) & 1 == 1;
        let flips = |bit: usize| (0..8).filter(move |i| entry(1 << i, bit) != entry(0, bit));
        let index = self.bits(0);
        Some(
            (0..width)
                .map(|bit| {
                    flips(bit)
                        .fold(Literal::of_bit(entry(0, bit)), |sum, i| self.logic.network.xor(sum, index[i]))
                })
                .collect(),
        )
    }
}
