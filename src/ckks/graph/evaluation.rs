//! What each node means, and its values on clear samples.

use std::collections::BTreeMap;

use super::{Graph, Id, Op, Window};
use crate::Result;
use crate::ckks::approximation::elementary::{exp, ln};
use crate::fallible::zeros;
use crate::shape::{MAX_AXES, flat, unflatten};

/// The values of some nodes on a block of samples. Each element has all its samples side by side, so that sums run in vectors.
pub(crate) type Values = BTreeMap<Id, Vec<f64>>;

impl Graph {
    /// One element of a linear node. `term` is given each operand's element that it is made of, as a node and a position, with its
    /// weight. The result is what constants add.
    pub fn terms(&self, id: Id, position: usize, mut term: impl FnMut(Id, usize, f64)) -> f64 {
        let node = &self[id];
        let (x, mut constant, mut index) = (node.operands[0], 0.0, [0; MAX_AXES]);
        let mut term = |operand: Id, position: usize, weight: f64| match self.constant_of(operand) {
            Some(values) => constant += weight * values[position],
            None => term(operand, position, weight),
        };
        let (from, index) = (&self[x].shape[..], &mut index[..node.shape.len()]);
        unflatten(&node.shape, position, index);
        let broadcast = |operand: Id, index: &[usize]| flat(&self[operand].shape, index);
        match &node.op {
            Op::Reshape => term(x, position, 1.0),
            Op::Broadcast | Op::Add => {
                node.operands.iter().for_each(|&operand| term(operand, broadcast(operand, index), 1.0))
            }
            Op::Take(axis, indices) => indices[index[*axis]].into_iter().for_each(|i| {
                index[*axis] = i;
                term(x, flat(from, index), 1.0);
            }),
            Op::Permute(order) => {
                let mut source = [0; MAX_AXES];
                order.iter().zip(index).for_each(|(&axis, i)| source[axis] = *i);
                term(x, flat(from, &source[..order.len()]), 1.0);
            }
            Op::Sum(axis) => {
                let (first, stride) = (flat(from, index), from[axis + 1..].iter().product::<usize>());
                (0..from[*axis]).for_each(|i| term(x, first + i * stride, 1.0));
            }
            Op::Mul => {
                let (weights, side) = self.weights_of(id);
                let [factor, other] = [side, 1 - side].map(|side| node.operands[side]);
                term(other, broadcast(other, index), weights[broadcast(factor, index)]);
            }
            Op::MatMul => {
                let ((weights, side), (stack, own)) = (self.weights_of(id), index.split_at(index.len() - 2));
                let (shared, columns) = (self.fan_in(id), node.shape[index.len() - 1]);
                let [left, right] = [0, 1].map(|side| {
                    let (outer, matrix) =
                        self[node.operands[side]].shape.split_at(self[node.operands[side]].shape.len() - 2);
                    flat(outer, stack) * matrix[0] * matrix[1]
                });
                for k in 0..shared {
                    let places = [left + own[0] * shared + k, right + k * columns + own[1]];
                    term(node.operands[1 - side], places[1 - side], weights[places[side]]);
                }
            }
            Op::Conv(window) => self.taps(id, window, index, |position, weight| term(x, position, weight)),
            _ => {}
        }
        constant
    }

    /// The constant operand of a product, and which side it is on.
    fn weights_of(&self, id: Id) -> (&[f64], usize) {
        [1, 0]
            .into_iter()
            .find_map(|side| Some((self.constant_of(self[id].operands[side])?, side)))
            .unwrap_or_default()
    }

    /// Gives `tap` the position and the weight of each element of the image that goes into one of a convolution's.
    fn taps(&self, id: Id, window: &Window, index: &[usize], mut tap: impl FnMut(usize, f64)) {
        let [image, kernel] = [0, 1].map(|side| &self[self[id].operands[side]].shape);
        let (weights, group) = (self.weights_of(id).0, index[1] / (kernel[0] / (image[1] / kernel[1])));
        let inside = |side: usize, offset: usize| {
            let place = index[2 + side] * window.stride[side] + offset * window.dilation[side];
            place.checked_sub(window.padding[side]).filter(|&place| place < image[2 + side])
        };
        for (row, y) in (0..kernel[2]).filter_map(|row| Some((row, inside(0, row)?))) {
            for (column, x) in (0..kernel[3]).filter_map(|column| Some((column, inside(1, column)?))) {
                for channel in 0..kernel[1] {
                    let plane = index[0] * image[1] + group * kernel[1] + channel;
                    let weight =
                        weights[((index[1] * kernel[1] + channel) * kernel[2] + row) * kernel[3] + column];
                    tap((plane * image[2] + y) * image[3] + x, weight);
                }
            }
        }
    }

    /// A node's values on some samples, given those of its operands.
    pub fn evaluate(&self, id: Id, samples: usize, known: &Values) -> Result<Vec<f64>> {
        let node = &self[id];
        let operand = |side: usize| {
            let id = node.operands[side];
            self.constant_of(id).or(known.get(&id).map(Vec::as_slice)).unwrap_or_default()
        };
        let mut values: Vec<f64> = zeros(node.size() * samples)?;
        let mut map =
            |f: &dyn Fn(f64) -> f64| values.iter_mut().zip(operand(0)).for_each(|(to, &x)| *to = f(x));
        match &node.op {
            Op::Unary(function) => map(&|x| function.at(x)),
            Op::Lookup(table) => {
                map(&|x| table.get(x as usize).copied().filter(|_| x >= 0.0).unwrap_or(f64::NAN))
            }
            Op::Mul if !self.is_linear(id) => {
                values.iter_mut().zip(operand(0).iter().zip(operand(1))).for_each(|(to, (a, b))| *to = a * b);
            }
            &(Op::Softmax(axis) | Op::LogSoftmax(axis) | Op::Argmax(axis) | Op::Normalise(axis)) => {
                let from = &self[node.operands[0]].shape;
                let stride = from[axis + 1..].iter().product::<usize>() * samples;
                along_axis(&node.op, operand(0), &mut values, [from[axis], node.shape[axis]], stride);
            }
            Op::Input | Op::Constant(_) => {}
            _ => {
                let sides = [0, node.operands.len() - 1].map(operand);
                for (position, sums) in values.chunks_mut(samples).enumerate() {
                    let constant = self.terms(id, position, |operand, position, weight| {
                        let own =
                            &sides[usize::from(operand != node.operands[0])][position * samples..][..samples];
                        sums.iter_mut().zip(own).for_each(|(sum, x)| *sum += weight * x);
                    });
                    sums.iter_mut().for_each(|sum| *sum += constant);
                }
            }
        }
        Ok(values)
    }

    /// Adds the values of a [region](Self::region)'s nodes to those that are known, and shows each to `visit`. A node's values are
    /// forgotten after their last use, unless `is_kept`.
    pub fn run(
        &self,
        region: &[Id],
        samples: usize,
        known: &mut Values,
        is_kept: impl Fn(Id) -> bool,
        mut visit: impl FnMut(Id, &[f64]),
    ) -> Result<()> {
        let last_use: BTreeMap<Id, Id> =
            region.iter().flat_map(|&id| self.variables(id).map(move |operand| (operand, id))).collect();
        for &id in region {
            let values = self.evaluate(id, samples, known)?;
            visit(id, &values);
            known.insert(id, values);
            for operand in self.variables(id).filter(|operand| last_use[operand] == id && !is_kept(*operand))
            {
                known.remove(&operand);
            }
        }
        Ok(())
    }
}

/// A client's operation on each run of elements that lie `stride` apart. `lengths` are those of a run and of its result.
fn along_axis(op: &Op, from: &[f64], to: &mut [f64], lengths: [usize; 2], stride: usize) {
    if from.is_empty() {
        return;
    }
    for (from, to) in from.chunks(lengths[0] * stride).zip(to.chunks_mut(lengths[1] * stride)) {
        for offset in 0..stride {
            let mut run: Vec<f64> = from[offset..].iter().step_by(stride).copied().collect();
            let first_largest = (0..run.len()).fold(0, |best, i| if run[i] > run[best] { i } else { best });
            let largest = run[first_largest];
            if let Op::Softmax(_) | Op::LogSoftmax(_) = op {
                run.iter_mut().for_each(|x| *x = exp(*x - largest));
            }
            let total =
                Some(run.iter().map(|x| x.abs()).sum()).filter(|&total: &f64| total != 0.0).unwrap_or(1.0);
            for (i, to) in to[offset..].iter_mut().step_by(stride).enumerate() {
                *to = match op {
                    Op::Argmax(_) => first_largest as f64,
                    Op::LogSoftmax(_) => from[offset + i * stride] - largest - ln(total),
                    _ => run[i] / total,
                };
            }
        }
    }
}
