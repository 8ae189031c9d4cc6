//! The graph of operations, without the work that no output needs, and with equal work done once.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::fallible::check_room;
use crate::tfhe::radix::tape::{Id, Kind, Node};
use crate::tfhe::radix::{Operation, Type};

/// A bound on the bytes that the passes on operations take for each.
const BYTES_PER_NODE: usize = 1024;

#[derive(Default)]
pub(super) struct Dag {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Id>,
    known: FxHashMap<Node, usize>,
}

impl Dag {
    /// The nodes that the outputs need. Their order follows from the computation, and not from the order of recording.
    pub fn pruned(tape: &[Node], outputs: &[Id]) -> Result<Self> {
        check_room::<[u8; BYTES_PER_NODE]>(tape.len())?;
        let (mut dag, mut places) = (Self::default(), vec![None; tape.len()]);
        let moved = |id: &Id, places: &[Option<usize>]| Id { node: places[id.node].unwrap_or(0), ..*id };
        let mut stack: Vec<_> = outputs.iter().rev().map(|id| (id.node, false)).collect();
        while let Some((index, is_ready)) = stack.pop() {
            let node = &tape[index];
            match places[index] {
                Some(_) => {}
                None if is_ready => {
                    let operands = node.operands.iter().map(|id| moved(id, &places)).collect();
                    places[index] = Some(dag.add(Node { operands, ..node.clone() }));
                }
                None => stack.extend(
                    [(index, true)].into_iter().chain(node.operands.iter().rev().map(|id| (id.node, false))),
                ),
            }
        }
        Ok(dag.with_outputs(outputs.iter().map(|id| moved(id, &places)).collect()))
    }

    /// The finished graph.
    pub fn with_outputs(self, outputs: Vec<Id>) -> Self {
        Self { nodes: self.nodes, outputs, known: FxHashMap::default() }
    }

    /// The position of a node, which is added unless an equal one is there.
    pub fn add(&mut self, mut node: Node) -> usize {
        use Operation::*;
        if matches!(node.kind, Kind::Apply(Add | Mul | And | Or | Xor | Min | Max | Eq | Ne, _)) {
            node.operands.sort_unstable();
        }
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            self.nodes.len() - 1
        })
    }

    pub fn ty(&self, id: Id) -> Type {
        self.nodes[id.node].types[id.result]
    }

    /// For each node, how many operands and outputs are its results, counting only the readers that pass a test.
    pub fn uses(&self, counts: impl Fn(Option<&Node>, &Node) -> bool) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        let operands =
            self.nodes.iter().flat_map(|reader| reader.operands.iter().map(move |id| (Some(reader), id)));
        for (reader, id) in operands.chain(self.outputs.iter().map(|id| (None, id))) {
            uses[id.node] += usize::from(counts(reader, &self.nodes[id.node]));
        }
        uses
    }

    /// Checks that every node reads earlier results, of the types that it takes.
    pub fn verify(&self) -> Result<(), String> {
        let exists = |id: &Id, count: usize| id.node < count && id.result < self.nodes[id.node].types.len();
        let is_right = |(index, node): (usize, &Node)| {
            node.operands.iter().all(|id| exists(id, index)) && {
                let types: Vec<_> = node.operands.iter().map(|&id| self.ty(id)).collect();
                match &node.kind {
                    Kind::Input(_) | Kind::Constant(_) => types.is_empty(),
                    Kind::Apply(operation, ty) => {
                        operation.result_types(*ty, &types).is_ok_and(|types| types == node.types)
                    }
                    Kind::Map(_) => matches!(types[..], [ty] if ty.bits() == 8),
                    Kind::Sum(factors) => {
                        factors.len() == types.len() && types.iter().all(|ty| [*ty] == node.types[..])
                    }
                }
            }
        };
        let is_whole = self.nodes.iter().enumerate().all(is_right)
            && self.outputs.iter().all(|id| exists(id, self.nodes.len()));
        if is_whole { Ok(()) } else { Err("a node has operands that it cannot take".into()) }
    }
}
