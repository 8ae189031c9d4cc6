//! Turns chains of one associative operation into trees, with the operands that arrive last nearest the root; and chains of sums
//! and differences into single sums.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::{SmallVec, smallvec};

use super::dag::Dag;
use crate::tfhe::Plan;
use crate::tfhe::circuit::MAX_WEIGHT;
use crate::tfhe::radix::tape::{Id, Kind, Node};
use crate::tfhe::radix::{Operation, Type};

/// The shallow plan adds up to this many terms again for each sum that has them, rather than wait for their own sum.
const MOST_REPEATED: u8 = 8;

/// The operation that a node can be regrouped with.
fn family(node: &Node) -> Option<Operation> {
    use Operation::*;
    match node.kind {
        Kind::Apply(Add | Sub | Neg | Sum, _) => Some(Sum),
        Kind::Apply(operation @ (Mul | And | Or | Xor | Min | Max), _) => Some(operation),
        _ => None,
    }
}

/// Roughly the levels that a node takes.
fn latency(node: &Node) -> u32 {
    use Operation::*;
    match node.kind {
        Kind::Input(_)
        | Kind::Constant(_)
        | Kind::Apply(Not | Cast(_) | ToLeBytes | FromLeBytes | SwapBytes, _) => 0,
        Kind::Apply(And | Or | Xor | Shl | Shr | Rotl | Rotr | ToBits | FromBits, _) => 1,
        _ => 5,
    }
}

/// For each node, whether its readers take its operands in its place.
fn absorbed(dag: &Dag, plan: Plan) -> Vec<bool> {
    let uses = dag.uses(|_, _| true);
    let uses_in_family =
        dag.uses(|reader, node| family(node).is_some() && reader.and_then(family) == family(node));
    let (mut absorbed, mut terms) = (Vec::new(), Vec::new());
    for (index, node) in dag.nodes.iter().enumerate() {
        let count = |id: &Id| if absorbed[id.node()] { terms[id.node()] } else { 1 };
        terms.push(node.operands.iter().map(count).fold(0, u8::saturating_add));
        let is_repeated =
            plan == Plan::Shallow && family(node) == Some(Operation::Sum) && terms[index] <= MOST_REPEATED;
        absorbed.push(uses[index] == uses_in_family[index] && (uses[index] == 1 || is_repeated));
    }
    absorbed
}

/// The graph that is being made.
struct Balanced {
    dag: Dag,
    /// For each node, roughly the level at which its results are ready.
    arrivals: Vec<u32>,
}

impl Balanced {
    fn add(&mut self, node: Node) -> usize {
        let latest = node.operands.iter().map(|id| self.arrivals[id.node()]).max().unwrap_or(0);
        let arrival = latest + latency(&node);
        let index = self.dag.add(node);
        self.arrivals.resize(self.dag.nodes.len(), arrival);
        index
    }

    /// Huffman's tree of some operands. One bootstrap can take several `bool`s, so those are joined in runs.
    fn tree(&mut self, operation: Operation, ty: Type, operands: impl Iterator<Item = Id>) -> usize {
        let mut waiting: BinaryHeap<_> = operands.map(|id| Reverse((self.arrivals[id.node()], id))).collect();
        let arity = if ty == Type::BOOL { MAX_WEIGHT as usize } else { 2 };
        loop {
            // Only the first run can be short.
            let count = (waiting.len() - 2) % (arity - 1) + 2;
            let run: SmallVec<[_; 8]> =
                std::iter::from_fn(|| waiting.pop()).take(count).map(|entry| entry.0).collect();
            let join = |joined: Id, &(_, next): &(u32, Id)| {
                Id::new(self.add(Node::new(Kind::Apply(operation, ty), &[joined, next], ty)), 0)
            };
            let joined = run[1..].iter().fold(run[0].1, join);
            self.arrivals[joined.node()] = run[count - 1].0 + latency(&self.dag.nodes[joined.node()]);
            if waiting.is_empty() {
                return joined.node();
            }
            waiting.push(Reverse((self.arrivals[joined.node()], joined)));
        }
    }
}

/// The operands of a node and of those that it absorbs, each with its sign in a sum.
fn leaves(dag: &Dag, absorbed: &[bool], root: &Node) -> SmallVec<[(Id, i32); 4]> {
    let (mut leaves, mut stack): (_, SmallVec<[_; 4]>) = (SmallVec::new(), smallvec![(root, 1)]);
    while let Some((node, sign)) = stack.pop() {
        for (position, &id) in node.operands.iter().enumerate() {
            let is_subtracted = matches!(
                (&node.kind, position),
                (Kind::Apply(Operation::Neg, _), 0) | (Kind::Apply(Operation::Sub, _), 1)
            );
            let sign = if is_subtracted { -sign } else { sign };
            if absorbed[id.node()] {
                stack.push((&dag.nodes[id.node()], sign))
            } else {
                leaves.push((id, sign))
            }
        }
    }
    leaves
}

pub(super) fn balanced(dag: &Dag, plan: Plan) -> Dag {
    let (absorbed, mut places) = (absorbed(dag, plan), vec![0; dag.nodes.len()]);
    let mut new = Balanced { dag: Dag::with_capacity(dag.nodes.len()), arrivals: Vec::new() };
    for (index, node) in dag.nodes.iter().enumerate().filter(|(index, _)| !absorbed[*index]) {
        let moved = |id: Id| id.moved_to(places[id.node()]);
        let mut terms = leaves(dag, &absorbed, node);
        terms.iter_mut().for_each(|(id, _)| *id = moved(*id));
        places[index] = match family(node) {
            Some(Operation::Sum) => {
                terms.sort_unstable();
                let (operands, factors): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
                new.add(Node::new(Kind::Sum(factors.into()), &operands, node.types[0]))
            }
            Some(operation) => new.tree(operation, node.types[0], terms.into_iter().map(|term| term.0)),
            None => new.add(node.with_operands(terms.iter().map(|term| term.0).collect())),
        };
    }
    Dag { outputs: dag.outputs.iter().map(|&id| id.moved_to(places[id.node()])).collect(), ..new.dag }
}
