//! The graph of operations, without the work that no output needs, and with equal work done once.

use smallvec::SmallVec;

use super::unique::{Reader, Unique};
use crate::Result;
use crate::fallible::check_room;
use crate::tfhe::radix::tape::{Id, Kind, Node};
use crate::tfhe::radix::{Operation, Type};

/// A bound on the bytes that the passes on operations take for each.
const BYTES_PER_NODE: usize = 512;

impl Reader for Node {
    fn latest(&self) -> Option<usize> {
        self.operands.iter().map(|id| id.node()).max()
    }
}

pub(super) struct Dag {
    pub nodes: Unique<Node>,
    pub outputs: Vec<Id>,
}

impl Dag {
    /// An empty graph, with room for some nodes.
    pub fn with_capacity(nodes: usize) -> Self {
        Self { nodes: Unique::with_capacity(nodes), outputs: Vec::new() }
    }

    /// The nodes that the outputs need. Their order follows from the computation, and not from the order of recording.
    pub fn pruned(tape: &[Node], outputs: &[Id]) -> Result<Self> {
        check_room::<[u8; BYTES_PER_NODE]>(tape.len())?;
        let (mut dag, mut places) = (Self::with_capacity(tape.len()), vec![None; tape.len()]);
        let moved = |id: &Id, places: &[Option<u32>]| id.moved_to(places[id.node()].unwrap_or(0) as usize);
        let mut stack: Vec<_> = outputs.iter().rev().map(|id| (id.node(), false)).collect();
        while let Some((index, is_ready)) = stack.pop() {
            let node = &tape[index];
            match places[index] {
                Some(_) => {}
                None if is_ready => {
                    let operands = node.operands.iter().map(|id| moved(id, &places)).collect();
                    places[index] = Some(dag.add(node.with_operands(operands)) as u32);
                }
                None => stack.extend(
                    [(index, true)]
                        .into_iter()
                        .chain(node.operands.iter().rev().map(|id| (id.node(), false))),
                ),
            }
        }
        Ok(Self { outputs: outputs.iter().map(|id| moved(id, &places)).collect(), ..dag })
    }

    /// The position of a node, which is added unless an equal one is there.
    pub fn add(&mut self, mut node: Node) -> usize {
        use Operation::*;
        if matches!(node.kind, Kind::Apply(Add | Mul | And | Or | Xor | Min | Max | Eq | Ne, _)) {
            node.operands.sort_unstable();
        }
        self.nodes.add(node)
    }

    pub fn ty(&self, id: Id) -> Type {
        self.nodes[id.node()].types[id.result()]
    }

    /// For each node, how many operands and outputs are its results, counting only those that pass a test. The test
    /// is given the reader, which is `None` for an output, and the node.
    pub fn uses(&self, counts: impl Fn(Option<&Node>, &Node) -> bool) -> Vec<u32> {
        let mut uses = vec![0; self.nodes.len()];
        let operands =
            self.nodes.iter().flat_map(|reader| reader.operands.iter().map(move |id| (Some(reader), id)));
        for (reader, id) in operands.chain(self.outputs.iter().map(|id| (None, id))) {
            uses[id.node()] += u32::from(counts(reader, &self.nodes[id.node()]));
        }
        uses
    }

    /// Checks that every node reads earlier results, of the types that it takes.
    pub fn verify(&self) -> Result<(), String> {
        let exists =
            |id: &Id, count: usize| id.node() < count && id.result() < self.nodes[id.node()].types.len();
        let is_right = |(index, node): (usize, &Node)| {
            node.operands.iter().all(|id| exists(id, index)) && {
                let types: SmallVec<[Type; 4]> = node.operands.iter().map(|&id| self.ty(id)).collect();
                match &node.kind {
                    Kind::Input(_) | Kind::Constant(_) => types.is_empty(),
                    Kind::Apply(operation, ty) => {
                        operation.result_types(*ty, &types).is_ok_and(|types| types[..] == node.types[..])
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
