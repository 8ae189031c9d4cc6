//! A graph as fields of a file. Each node that is read passes the checks of one that is recorded.

use super::{Graph, MAX_COEFFICIENTS, MAX_ELEMENTS, MAX_NODES, Op, Unary, Window};
use crate::Result;
use crate::format::{Fields, Record, malformed};
use crate::shape::MAX_AXES;

/// An operation's number, its whole numbers and its real ones.
fn fields_of(op: &Op) -> (usize, Vec<usize>, &[f64]) {
    match op {
        Op::Input => (0, vec![], &[]),
        Op::Constant(values) => (1, vec![], values),
        Op::Take(axis, indices) => {
            (2, [*axis].into_iter().chain(indices.iter().map(|i| i.map_or(0, |i| i + 1))).collect(), &[])
        }
        Op::Reshape => (3, vec![], &[]),
        Op::Permute(order) => (4, order.clone(), &[]),
        Op::Broadcast => (5, vec![], &[]),
        Op::Sum(axis) => (6, vec![*axis], &[]),
        Op::Add => (7, vec![], &[]),
        Op::Mul => (8, vec![], &[]),
        Op::MatMul => (9, vec![], &[]),
        Op::Conv(window) => (10, [window.stride, window.dilation, window.padding].concat(), &[]),
        Op::Softmax(axis) => (11, vec![*axis], &[]),
        Op::Argmax(axis) => (12, vec![*axis], &[]),
        Op::Normalise(axis) => (13, vec![*axis], &[]),
        Op::Lookup(table) => (14, vec![], table),
        Op::LogSoftmax(axis) => (15, vec![*axis], &[]),
        Op::Unary(Unary::Slopes(slopes)) => (32, vec![], slopes),
        Op::Unary(Unary::Clip(ends)) => (33, vec![], ends),
        Op::Unary(Unary::Sigmoid) => (34, vec![], &[]),
        Op::Unary(Unary::Tanh) => (35, vec![], &[]),
        Op::Unary(Unary::Exp) => (36, vec![], &[]),
        Op::Unary(Unary::Log) => (37, vec![], &[]),
        Op::Unary(Unary::Erf) => (38, vec![], &[]),
        Op::Unary(Unary::Softplus) => (39, vec![], &[]),
        Op::Unary(Unary::Power(exponent)) => (40, vec![], std::slice::from_ref(exponent)),
        Op::Unary(Unary::Polynomial(coefficients)) => (41, vec![], coefficients),
        Op::Unary(Unary::Chebyshev(coefficients)) => (42, vec![], coefficients),
        Op::Unary(Unary::Elu(numbers)) => (43, vec![], numbers),
        Op::Unary(Unary::IsPositive) => (44, vec![], &[]),
    }
}

fn op_of(number: usize, wholes: &[usize], reals: &[f64]) -> Result<Op> {
    Ok(match (number, wholes, reals) {
        (0, [], []) => Op::Input,
        (1, [], _) => Op::Constant(reals.into()),
        (2, [axis, indices @ ..], []) => Op::Take(*axis, indices.iter().map(|i| i.checked_sub(1)).collect()),
        (3, [], []) => Op::Reshape,
        (4, _, []) => Op::Permute(wholes.into()),
        (5, [], []) => Op::Broadcast,
        (6, &[axis], []) => Op::Sum(axis),
        (7, [], []) => Op::Add,
        (8, [], []) => Op::Mul,
        (9, [], []) => Op::MatMul,
        (10, &[a, b, c, d, e, f], []) => {
            Op::Conv(Window { stride: [a, b], dilation: [c, d], padding: [e, f] })
        }
        (11, &[axis], []) => Op::Softmax(axis),
        (12, &[axis], []) => Op::Argmax(axis),
        (13, &[axis], []) => Op::Normalise(axis),
        (14, [], _) => Op::Lookup(reals.into()),
        (15, &[axis], []) => Op::LogSoftmax(axis),
        (32, [], &[below, above]) => Op::Unary(Unary::Slopes([below, above])),
        (33, [], &[low, high]) => Op::Unary(Unary::Clip([low, high])),
        (34, [], []) => Op::Unary(Unary::Sigmoid),
        (35, [], []) => Op::Unary(Unary::Tanh),
        (36, [], []) => Op::Unary(Unary::Exp),
        (37, [], []) => Op::Unary(Unary::Log),
        (38, [], []) => Op::Unary(Unary::Erf),
        (39, [], []) => Op::Unary(Unary::Softplus),
        (40, [], &[exponent]) => Op::Unary(Unary::Power(exponent)),
        (41, [], _) if reals.len() <= MAX_COEFFICIENTS => Op::Unary(Unary::Polynomial(reals.into())),
        (42, [], _) if reals.len() <= MAX_COEFFICIENTS => Op::Unary(Unary::Chebyshev(reals.into())),
        (43, [], &[alpha, factor]) => Op::Unary(Unary::Elu([alpha, factor])),
        (44, [], []) => Op::Unary(Unary::IsPositive),
        _ => return malformed(format!("there is no operation {number} with those fields")),
    })
}

impl Graph {
    pub fn write(&self, record: &mut Record) {
        record.number(self.len() as u64);
        for node in &self.nodes {
            let (number, wholes, reals) = fields_of(&node.op);
            record
                .number(number as u64)
                .sizes(&wholes)
                .reals(reals)
                .sizes(&node.operands)
                .sizes(&node.shape)
                .text(&node.name);
        }
    }

    /// The first `inputs` nodes, and no others, must be inputs.
    pub fn read(fields: &mut Fields, inputs: usize) -> Result<Self> {
        let mut graph = Self::default();
        for id in 0..fields.number("number of nodes", MAX_NODES)? {
            let number = fields.number("operation", 255)?;
            let op = op_of(
                number,
                &fields.sizes("whole numbers", MAX_ELEMENTS + 1)?,
                &fields.reals(MAX_ELEMENTS)?,
            )?;
            let (operands, shape) = (fields.sizes("operands", 2)?, fields.sizes("axes", MAX_AXES)?);
            graph.name_next(&fields.text()?);
            if (op == Op::Input) != (id < inputs) {
                return malformed("the graph does not start with its inputs");
            }
            graph.push(op, &operands, &shape)?;
            // An input's batch was checked when the graph was recorded.
            graph.nodes[id].is_batched = false;
            if graph[id].shape != shape || (!operands.is_empty() && graph.variables(id).next().is_none()) {
                return malformed(
                    "a node's shape does not follow from its operands, or those are all constants",
                );
            }
        }
        if graph.len() < inputs { malformed("the graph lacks an input") } else { Ok(graph) }
    }
}
