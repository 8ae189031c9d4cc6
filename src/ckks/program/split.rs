//! Splits a model into the server's part, and the last few operations that its client does after decryption.

use super::Output;
use crate::Result;
use crate::ckks::graph::{Graph, Id, Op, Unary, invalid};

/// A recorded model. Its first node is its input.
#[derive(Clone)]
pub(crate) struct Model {
    pub graph: Graph,
    pub outputs: Vec<(Id, Output)>,
}

/// The client's part. Its inputs are the parts of the server's result, in order.
#[derive(Clone)]
pub(super) struct Tail {
    pub graph: Graph,
    pub inputs: usize,
    pub outputs: Vec<(Id, Output)>,
}

impl Tail {
    /// The numbers in each part of the server's result, for one sample.
    pub fn parts(&self) -> Vec<usize> {
        (0..self.inputs).map(|input| self.graph[input].size()).collect()
    }

    pub fn width(&self) -> usize {
        self.parts().iter().sum()
    }
}

fn needs_client(op: &Op) -> bool {
    matches!(
        op,
        Op::Softmax(_)
            | Op::LogSoftmax(_)
            | Op::Argmax(_)
            | Op::Normalise(_)
            | Op::Lookup(_)
            | Op::Unary(Unary::IsPositive)
    )
}

/// Whether a node is the kind of term that a concatenation is a sum of.
fn is_padded(graph: &Graph, id: Id) -> bool {
    // A longer concatenation is a sum so far, and then one more such term.
    let last = if graph[id].op == Op::Add { graph[id].operands[1] } else { id };
    matches!(&graph[last].op, Op::Take(_, indices) if indices.contains(&None))
}

/// Whether a client may do a node, which must then show it no weight.
fn suits_client(graph: &Graph, id: Id) -> bool {
    let has_weights = graph[id]
        .operands
        .iter()
        .filter_map(|&operand| graph.constant_of(operand))
        .any(|values| values.len() > 1);
    match graph[id].op {
        Op::Input | Op::MatMul | Op::Conv(_) => false,
        // The terms of a sum or a product would show the client more than its result does.
        Op::Sum(_) => false,
        Op::Add | Op::Mul => {
            !has_weights
                && (graph.variables(id).count() == 1
                    || graph.variables(id).all(|part| is_padded(graph, part)))
        }
        Op::Unary(ref function) => {
            matches!(function, Unary::Sigmoid | Unary::Log | Unary::Exp | Unary::IsPositive)
        }
        _ => true,
    }
}

impl Model {
    /// Marks the nodes from a final softmax, sigmoid or choice of a class onwards.
    fn client_nodes(&self, region: &[Id]) -> Result<Vec<bool>> {
        let graph = &self.graph;
        let mut is_final: Vec<_> = (0..graph.len()).map(|id| suits_client(graph, id)).collect();
        for &id in region.iter().rev() {
            if !is_final[id] {
                graph.variables(id).for_each(|operand| is_final[operand] = false);
            }
        }
        let mut is_client = vec![false; graph.len()];
        for &id in region {
            let op = &graph[id].op;
            if needs_client(op) && !is_final[id] {
                return invalid(format!(
                    "`{}` can only be done by the client, after decryption, but the model goes on to compute with its result",
                    graph[id].name
                ));
            }
            let starts = needs_client(op) || *op == Op::Unary(Unary::Sigmoid);
            is_client[id] = is_final[id] && (starts || graph.variables(id).any(|operand| is_client[operand]));
        }
        Ok(is_client)
    }

    /// The server's graph, whose last node is a row with all that the client needs, and the client's.
    pub(super) fn split(&self) -> Result<(Graph, Tail)> {
        let targets: Vec<_> = self.outputs.iter().map(|output| output.0).collect();
        if let Some((_, output)) = self.outputs.iter().find(|(id, _)| self.graph.constant_of(*id).is_some()) {
            return invalid(format!("the output `{}` does not depend on the input", output.name));
        }
        let region = self.graph.region(&targets, |_| false);
        if let Some(&id) = region.iter().find(|&&id| self.graph[id].size() == 0) {
            return invalid(format!("`{}` has no elements", self.graph[id].name));
        }
        let is_client = self.client_nodes(&region)?;
        let wanted = region
            .iter()
            .filter(|&&id| is_client[id])
            .flat_map(|&id| self.graph.variables(id))
            .chain(targets.iter().copied());
        let sent = Vec::from_iter(std::collections::BTreeSet::from_iter(wanted.filter(|&id| !is_client[id])));

        let mut whole = self.graph.clone();
        whole.name_next(&sent.last().map_or("".into(), |&id| whole[id].name.clone()));
        let rows =
            sent.iter().map(|&id| whole.reshape(id, &[1, whole[id].size()])).collect::<Result<Vec<_>>>()?;
        let result = whole.concatenate(&rows, 1)?;
        // The result is always a linear node of its own, whose transform leaves zeros in all other slots.
        let result = whole.add_node(Op::Reshape, &[result], &whole[result].shape.clone())?;

        let (graph, places) = self.graph.extract(&targets, &sent)?;
        let outputs = self.outputs.iter().map(|(id, output)| (places[*id], output.clone())).collect();
        Ok((whole.extract(&[result], &[0])?.0, Tail { graph, inputs: sent.len(), outputs }))
    }
}
