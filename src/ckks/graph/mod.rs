//! A model as a graph of operations on clear tensors, with nothing of encryption in it yet. Array code and ONNX files both record one.
//!
//! It describes one sample, so its input's first axis, the batch, has a length of 1. A node comes after its operands.

mod building;
mod evaluation;
mod file;
mod unary;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use building::check_matmul;
pub(crate) use evaluation::Values;
pub(crate) use unary::Unary;

use crate::shape::{MAX_AXES, broadcast, check_filled, check_order, check_reshape};
use crate::{Error, Result};

const MAX_NODES: usize = 1 << 16;
/// The most elements in one tensor.
pub(crate) const MAX_ELEMENTS: usize = 1 << 24;
/// The most terms in all the sums of a graph, which bounds the time and the memory that it takes.
const MAX_WORK: usize = 1 << 28;
/// The most coefficients in a polynomial of a model.
const MAX_COEFFICIENTS: usize = 1 << 12;
/// The size of the batch on which a model is tried, to see that it keeps its samples apart.
pub(crate) const TRIAL_BATCH: usize = 3;
/// The most characters in a node's name.
const MAX_NAME: usize = 60;

/// A node's place in its graph.
pub(crate) type Id = usize;

/// How a convolution's kernel moves, along the height and along the width. Whatever it meets outside the image is zero.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Window {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// The zeros before the image. Those after it follow from the result's shape.
    pub padding: [usize; 2],
}

#[derive(Clone, PartialEq)]
pub(crate) enum Op {
    Input,
    Constant(Arc<[f64]>),
    /// The elements at some indices along an axis, and zeros where there is none.
    Take(usize, Vec<Option<usize>>),
    Reshape,
    Permute(Vec<usize>),
    Broadcast,
    /// Along an axis, which keeps a length of 1.
    Sum(usize),
    Add,
    Mul,
    /// Of two stacks of matrices, one of which is constant.
    MatMul,
    /// Of images and constant weights, which are (outputs, channels in a group, height, width).
    Conv(Window),
    Unary(Unary),
    /// Along an axis. Only a client can do this and the operations below, after decryption.
    Softmax(usize),
    /// The logarithm of a softmax, which stays finite where the softmax itself rounds to zero.
    LogSoftmax(usize),
    /// The position of the first largest element along an axis, which keeps a length of 1.
    Argmax(usize),
    /// Divides by the sum of the magnitudes along an axis.
    Normalise(usize),
    /// A table's entry at each of its operand's elements.
    Lookup(Arc<[f64]>),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    pub operands: Vec<Id>,
    pub shape: Vec<usize>,
    /// What the model calls the layer that it is part of.
    pub name: Arc<str>,
    /// Whether its first axis is known to be the batch.
    is_batched: bool,
}

impl Node {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// What its nodes have counted towards [`MAX_WORK`] so far.
    work: usize,
    /// The work that it may have beyond one sample's.
    further_work: usize,
    /// The name of the nodes that are added next.
    name: Arc<str>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

pub(crate) fn invalid<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(cause.into()))
}

/// The size that counts towards the limits. An empty axis counts as 1, since an empty tensor's other axes can still be indexed.
fn counted_size(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length.max(1)))
}

/// The number of elements in a shape, if it is within the limits.
pub(crate) fn checked_size(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_AXES || counted_size(shape) > MAX_ELEMENTS {
        return invalid(format!(
            "a tensor is too large; it may have {MAX_AXES} axes and {MAX_ELEMENTS} elements"
        ));
    }
    Ok(shape.iter().product())
}

/// A name from a file, as it may be printed.
pub(crate) fn printable(name: &str) -> String {
    name.chars().filter(|character| !character.is_control()).take(MAX_NAME).collect()
}

impl Graph {
    /// An empty graph for a batch of this size. It has room for the work of up to [`TRIAL_BATCH`] samples.
    pub fn for_batch(batch: usize) -> Self {
        Self { further_work: (batch.clamp(1, TRIAL_BATCH) - 1) * MAX_WORK, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn name_next(&mut self, name: &str) {
        self.name = printable(name).into();
    }

    /// A node's values, if it is a constant.
    pub fn constant_of(&self, id: Id) -> Option<&[f64]> {
        if let Op::Constant(values) = &self[id].op { Some(values) } else { None }
    }

    /// A node's operands that are not constants.
    pub fn variables(&self, id: Id) -> impl Iterator<Item = Id> {
        self[id].operands.iter().copied().filter(|&operand| self.constant_of(operand).is_none())
    }

    /// Whether each of a node's elements is a constant plus a sum of multiples of its operands' elements.
    pub fn is_linear(&self, id: Id) -> bool {
        match self[id].op {
            Op::Mul => self.variables(id).count() < 2,
            Op::Take(..)
            | Op::Reshape
            | Op::Permute(_)
            | Op::Broadcast
            | Op::Sum(_)
            | Op::Add
            | Op::MatMul
            | Op::Conv(_) => true,
            _ => false,
        }
    }

    /// How many elements of each operand go into one of a node's.
    pub fn fan_in(&self, id: Id) -> usize {
        let shape = |operand: usize| &self[self[id].operands[operand]].shape;
        match self[id].op {
            Op::Sum(axis) | Op::Argmax(axis) => shape(0)[axis],
            Op::MatMul => shape(0)[shape(0).len() - 1],
            Op::Conv(_) => shape(1)[1..].iter().product(),
            _ => 1,
        }
    }

    /// The nodes that some others are computed through, in order, back to the sources and the constants but without those.
    pub fn region(&self, targets: &[Id], is_source: impl Fn(Id) -> bool) -> Vec<Id> {
        let (mut waiting, mut found) = (BTreeSet::from_iter(targets.iter().copied()), Vec::new());
        while let Some(id) = waiting.pop_last() {
            if !is_source(id) && self.constant_of(id).is_none() {
                waiting.extend(&self[id].operands);
                found.push(id);
            }
        }
        found.reverse();
        found
    }

    /// Adds a node, if its operands fit it. Nothing else adds one. `shape` counts only where it does not follow from the operands.
    fn push(&mut self, op: Op, operands: &[Id], shape: &[usize]) -> Result<Id> {
        if operands.iter().any(|&operand| operand >= self.len()) || self.len() == MAX_NODES {
            return invalid(format!("a node comes before its operand, or there are over {MAX_NODES} nodes"));
        }
        let shape = self.shape_of(&op, operands, shape)?;
        checked_size(&shape)?;
        let is_batched = self.keeps_batch(&op, operands)? && shape.first() == Some(&1);
        self.nodes.push(Node { op, operands: operands.into(), shape, name: self.name.clone(), is_batched });
        self.work = self.work.saturating_add(self.work_of(self.len() - 1));
        if self.work > MAX_WORK + self.further_work {
            // A caller may go on after a refusal, and must not pile up the constants of refused nodes.
            self.nodes.pop();
            return invalid(format!(
                "the model is too large; it may have {MAX_WORK} products and sums for one sample"
            ));
        }
        Ok(self.len() - 1)
    }

    /// What a node counts towards [`MAX_WORK`]: the terms of its sums, and the entries of a table that it holds.
    fn work_of(&self, id: Id) -> usize {
        let entries = if let Op::Lookup(table) = &self[id].op { table.len() } else { 0 };
        counted_size(&self[id].shape).saturating_mul(self.fan_in(id).max(1)).saturating_add(entries)
    }

    /// Whether a new node's first axis is still the batch. Refuses an operation along the batch.
    fn keeps_batch(&self, op: &Op, operands: &[Id]) -> Result<bool> {
        let is_batched = operands.iter().any(|&operand| self[operand].is_batched);
        match op {
            Op::Take(0, _)
            | Op::Sum(0)
            | Op::Softmax(0)
            | Op::LogSoftmax(0)
            | Op::Argmax(0)
            | Op::Normalise(0)
                if is_batched =>
            {
                invalid(
                    "it works along the first axis, which is taken to be the batch; keep the batch first, and each sample to itself",
                )
            }
            Op::Permute(order) => Ok(is_batched && order.first() == Some(&0)),
            _ => Ok(is_batched || *op == Op::Input),
        }
    }

    /// The shape of an operation's result, if it can take these operands.
    fn shape_of(&self, op: &Op, operands: &[Id], given: &[usize]) -> Result<Vec<usize>> {
        checked_size(given)?;
        let shapes: Vec<&[usize]> = operands.iter().map(|&operand| &self[operand].shape[..]).collect();
        let is_constant = |operand: usize| self.constant_of(operands[operand]).is_some();
        let resized = |shape: &[usize], axis: usize, length: usize| {
            [&shape[..axis], &[length], &shape[axis + 1..]].concat()
        };
        match (op, &shapes[..]) {
            (Op::Input, []) => Ok(given.into()),
            (Op::Constant(values), []) => check_filled(given, values.len()).map(|()| given.into()),
            (&Op::Take(axis, ref indices), &[x]) if axis < x.len() => {
                crate::shape::check_indices(x, axis, &indices.iter().copied().flatten().collect::<Vec<_>>())?;
                Ok(resized(x, axis, indices.len()))
            }
            (Op::Reshape, [x]) => check_reshape(x, given).map(|()| given.into()),
            (Op::Permute(order), [x]) => {
                check_order(order, x.len()).map(|()| order.iter().map(|&axis| x[axis]).collect())
            }
            (Op::Broadcast, [x]) => broadcast(x, given),
            (&(Op::Sum(axis) | Op::Argmax(axis)), &[x]) if x.get(axis) > Some(&0) => Ok(resized(x, axis, 1)),
            (&(Op::Softmax(axis) | Op::LogSoftmax(axis) | Op::Normalise(axis)), &[x]) if axis < x.len() => {
                Ok(x.into())
            }
            (Op::Unary(Unary::Polynomial(coefficients) | Unary::Chebyshev(coefficients)), _)
                if coefficients.len() > MAX_COEFFICIENTS =>
            {
                invalid(format!(
                    "it has {} coefficients; a model's polynomial may have {MAX_COEFFICIENTS}",
                    coefficients.len()
                ))
            }
            (Op::Unary(_) | Op::Lookup(_), &[x]) => Ok(x.into()),
            (Op::Mul, [a, b]) if is_constant(0) || is_constant(1) || a == b => broadcast(a, b),
            (Op::Add, [a, b]) => broadcast(a, b),
            (Op::MatMul, [[a @ .., rows, shared], [b @ .., same, columns]])
                if shared == same && (is_constant(0) || is_constant(1)) =>
            {
                Ok([broadcast(a, b)?, vec![*rows, *columns]].concat())
            }
            (Op::Conv(window), &[&[images, channels, _, _], &[outputs, in_group, _, _]])
                if is_constant(1)
                    && channels > 0
                    && channels.is_multiple_of(in_group)
                    && outputs.is_multiple_of(channels / in_group)
                    && given.len() == 4
                    && [window.stride, window.dilation, window.padding]
                        .as_flattened()
                        .iter()
                        .all(|&size| size <= MAX_ELEMENTS) =>
            {
                Ok(vec![images, outputs, given[2], given[3]])
            }
            _ => invalid(format!("it cannot take operands of the shapes {shapes:?}")),
        }
    }

    /// The nodes that some others need, with those in `inputs` as its inputs. Also gives each node's new place.
    pub fn extract(&self, targets: &[Id], inputs: &[Id]) -> Result<(Self, Vec<Id>)> {
        let (mut graph, mut places) = (Self::default(), vec![Id::MAX; self.len()]);
        for &input in inputs {
            graph.name = self[input].name.clone();
            places[input] = graph.push(Op::Input, &[], &self[input].shape)?;
            graph.nodes[places[input]].is_batched = self[input].is_batched;
        }
        let region = self.region(targets, |id| inputs.contains(&id));
        let constants = region.iter().flat_map(|&id| &self[id].operands).chain(targets);
        let constants = constants.filter(|&&id| self.constant_of(id).is_some());
        for id in BTreeSet::from_iter(constants.chain(&region).copied()) {
            let operands: Vec<_> = self[id].operands.iter().map(|&operand| places[operand]).collect();
            graph.name = self[id].name.clone();
            places[id] = graph.push(self[id].op.clone(), &operands, &self[id].shape)?;
        }
        Ok((graph, places))
    }
}
