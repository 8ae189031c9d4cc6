//! Turns chains of one associative operation into trees, with the operands that arrive last nearest the root; and chains of sums
//! and differences into single sums.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::dag::Dag;
use crate::tfhe::Plan;
use crate::tfhe::circuit::MAX_WEIGHT;
use crate::tfhe::radix::tape::{Id, Kind, Node};
use crate::tfhe::radix::{Operation, Type};

/// The shallow plan adds up to this many terms again for each sum that has them, rather than wait for their own sum.
const MOST_REPEATED: usize = 8;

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
fn latency(node: &Node) -> usize {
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
    let (uses, alike) = (
        dag.uses(|_, _| true),
        dag.uses(|reader, node| family(node).is_some() && reader.and_then(family) == family(node)),
    );
    let (mut absorbed, mut terms) = (Vec::new(), Vec::new());
    for (index, node) in dag.nodes.iter().enumerate() {
        let count = |id: &Id| if absorbed[id.node] { terms[id.node] } else { 1 };
        terms.push(node.operands.iter().map(count).sum::<usize>());
        let is_repeated =
            plan == Plan::Shallow && family(node) == Some(Operation::Sum) && terms[index] <= MOST_REPEATED;
        absorbed.push(uses[index] == alike[index] && (uses[index] == 1 || is_repeated));
    }
    absorbed
}

/// The graph that is being made.
#[derive(Default)]
struct Balanced {
    dag: Dag,
    arrivals: Vec<usize>,
}

impl Balanced {
    fn add(&mut self, node: Node) -> usize {
        let arrival =
            node.operands.iter().map(|id| self.arrivals[id.node]).max().unwrap_or(0) + latency(&node);
        let index = self.dag.add(node);
        self.arrivals.resize(self.dag.nodes.len(), arrival);
        index
    }

    /// Huffman's tree of some operands. One bootstrap can take several `bool`s, so those are joined in runs.
    fn tree(&mut self, operation: Operation, ty: Type, operands: impl Iterator<Item = Id>) -> usize {
        let mut waiting: BinaryHeap<_> = operands.map(|id| Reverse((self.arrivals[id.node], id))).collect();
        let arity = if ty == Type::BOOL { MAX_WEIGHT as usize } else { 2 };
        loop {
            // Only the first run can be short.
            let count = (waiting.len() - 2) % (arity - 1) + 2;
            let run: Vec<_> = std::iter::from_fn(|| waiting.pop()).take(count).map(|entry| entry.0).collect();
            let join = |joined: Id, &(_, next): &(usize, Id)| Id {
                node: self.add(Node {
                    kind: Kind::Apply(operation, ty),
                    operands: vec![joined, next],
                    types: vec![ty],
                }),
                result: 0,
            };
            let joined = run[1..].iter().fold(run[0].1, join);
            self.arrivals[joined.node] = run[count - 1].0 + latency(&self.dag.nodes[joined.node]);
            if waiting.is_empty() {
                return joined.node;
            }
            waiting.push(Reverse((self.arrivals[joined.node], joined)));
        }
    }
}

/// The operands of a node and of those that it absorbs, each with its sign in a sum.
fn leaves(dag: &Dag, absorbed: &[bool], root: &Node) -> Vec<(Id, i32)> {
    let (mut leaves, mut stack) = (Vec::new(), vec![(root, 1)]);
    while let Some((node, sign)) = stack.pop() {
        for (position, &id) in node.operands.iter().enumerate() {
            let is_subtracted = matches!(
                (&node.kind, position),
                (Kind::Apply(Operation::Neg, _), 0) | (Kind::Apply(Operation::Sub, _), 1)
            );
            let sign = if is_subtracted { -sign } else { sign };
            if absorbed[id.node] { stack.push((&dag.nodes[id.node], sign)) } else { leaves.push((id, sign)) }
        }
    }
    leaves
}

pub(super) fn balanced(dag: &Dag, plan: Plan) -> Dag {
    let (absorbed, mut new, mut places) =
        (absorbed(dag, plan), Balanced::default(), vec![0; dag.nodes.len()]);
    for (index, node) in dag.nodes.iter().enumerate().filter(|(index, _)| !absorbed[*index]) {
        let moved = |id: Id| Id { node: places[id.node], ..id };
        let mut terms: Vec<_> =
            leaves(dag, &absorbed, node).into_iter().map(|(id, sign)| (moved(id), sign)).collect();
        places[index] = match family(node) {
            Some(Operation::Sum) => {
                terms.sort_unstable();
                let (operands, factors) = terms.into_iter().unzip();
                new.add(Node { kind: Kind::Sum(factors), operands, types: node.types.clone() })
            }
            Some(operation) => new.tree(operation, node.types[0], terms.into_iter().map(|term| term.0)),
            None => {
                new.add(Node { operands: terms.into_iter().map(|term| term.0).collect(), ..node.clone() })
            }
        };
    }
    new.dag.with_outputs(dag.outputs.iter().map(|&id| Id { node: places[id.node], ..id }).collect())
}
