//! Arrays of a model that is being compiled. Their operations add nodes to its graph.

use std::sync::Arc;

use parking_lot::Mutex;

use super::products::convolved_shape;
use super::{Array, Tensor};
use crate::ckks::graph::{Graph, Id, Op, Unary, Window, invalid};
use crate::ckks::program::Model;
use crate::ckks::{Approximation, Function, Output};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Symbol {
    graph: Arc<Mutex<Graph>>,
    id: Id,
}

impl Symbol {
    pub fn shape(&self) -> Vec<usize> {
        self.graph.lock()[self.id].shape.clone()
    }
}

/// A graph while one operation adds to it.
pub(super) struct Recorder<'a> {
    pub graph: &'a mut Graph,
    owner: &'a Arc<Mutex<Graph>>,
}

fn foreign() -> Error {
    Error::Invalid("an array of a model that is being compiled has no ciphertexts, and meets only arrays of the same model".into())
}

impl Recorder<'_> {
    pub fn array(&self, array: &Array) -> Result<Id> {
        match &array.symbol {
            Some(symbol) if Arc::ptr_eq(&symbol.graph, self.owner) => Ok(symbol.id),
            _ => array.packed().and(Err(foreign())),
        }
    }

    pub fn tensor(&mut self, clear: &Tensor) -> Result<Id> {
        self.graph.constant(clear.shape(), clear.values())
    }

    /// The sum or the mean along one axis, or along all.
    pub fn sum(&mut self, x: Id, axis: Option<isize>, is_mean: bool) -> Result<Id> {
        let axes = axis.map_or(Ok((0..self.graph[x].shape.len()).collect()), |axis| {
            self.graph.axis(x, axis).map(|axis| vec![axis])
        })?;
        let sums = self.graph.sum(x, &axes, is_mean)?;
        self.graph.squeeze(sums, &axes)
    }

    pub fn conv2d(&mut self, x: Id, weights: &Tensor, stride: [usize; 2], padding: [usize; 2]) -> Result<Id> {
        let shape = self.graph[x].shape.clone();
        let result = convolved_shape(&shape, weights.shape(), stride, padding)?;
        // A graph's images have one axis before the channels.
        let (outer, image) = shape.split_at(shape.len() - 3);
        let images = self.graph.reshape(x, &[&[outer.iter().product()], image].concat())?;
        let weights = self.tensor(weights)?;
        let window = Window { stride, dilation: [1; 2], padding };
        let lengths = [result[outer.len() + 1], result[outer.len() + 2]];
        let convolved = self.graph.conv(images, weights, window, lengths)?;
        self.graph.reshape(convolved, &result)
    }

    /// The true function, which the compiler approximates on the range that it finds.
    pub fn function(&mut self, x: Id, function: Function) -> Result<Id> {
        let unary = match function {
            Function::Inverse => Unary::Power(-1.0),
            Function::Sqrt => Unary::Power(0.5),
            Function::InverseSqrt => Unary::Power(-0.5),
            Function::Exp => Unary::Exp,
            Function::Log => Unary::Log,
            Function::Sigmoid => Unary::Sigmoid,
            Function::Tanh => Unary::Tanh,
            Function::Relu => Unary::RELU,
            Function::Sign(gap) | Function::Step(gap) if gap > 0.0 => {
                let ramp = self.graph.unary(x, Unary::Clip([-gap, gap]))?;
                let middle = if let Function::Step(_) = function { 0.5 } else { 0.0 };
                return self.graph.affine(ramp, (1.0 - middle) / gap, middle);
            }
            Function::Sign(gap) | Function::Step(gap) => {
                return invalid(format!("needs a gap above 0, not {gap}"));
            }
        };
        self.graph.unary(x, unary)
    }

    /// An approximation of a function of the user's own is constant outside its range.
    pub fn approximation(&mut self, x: Id, approximation: &Approximation) -> Result<Id> {
        match approximation.as_function() {
            Ok(function) => self.function(x, function),
            Err((factor, series)) => {
                let centred = self.graph.affine(x, factor, -approximation.middle * factor)?;
                let inside = self.graph.unary(centred, Unary::Clip([-1.0, 1.0]))?;
                self.graph.unary(inside, Unary::Chebyshev(series.into()))
            }
        }
    }
}

impl Array {
    /// Records a model of a batch of so many samples, each of this shape.
    pub(in crate::ckks) fn record<R: AsRef<[Self]>>(
        batch: usize,
        shape: &[usize],
        model: impl FnOnce(&Self) -> R,
    ) -> Result<Model> {
        let mut graph = Graph::for_batch(batch);
        graph.name_next("input");
        let id = graph.add_node(Op::Input, &[], &[&[batch], shape].concat())?;
        let owner = Arc::new(Mutex::new(graph));
        let results =
            model(&Self { packed: Err(foreign()), symbol: Some(Symbol { graph: owner.clone(), id }) });
        let recorder = Recorder { graph: &mut owner.lock().clone(), owner: &owner };
        let output = |(index, result)| {
            Ok((recorder.array(result)?, Output::new(format!("output {index}"), false, Vec::new())))
        };
        let outputs: Vec<_> = results.as_ref().iter().enumerate().map(output).collect::<Result<_>>()?;
        if outputs.is_empty() {
            invalid("the model gives no output")
        } else {
            Ok(Model { graph: std::mem::take(recorder.graph), outputs })
        }
    }

    /// The result of an operation, if this array belongs to a model that is being compiled.
    pub(super) fn recorded(
        &self,
        name: &'static str,
        operation: impl FnOnce(&mut Recorder<'_>, Id) -> Result<Id>,
    ) -> Option<Self> {
        let Symbol { graph: owner, id } = self.symbol.as_ref()?;
        let graph = &mut *owner.lock();
        graph.name_next(&format!("{name} {}", graph.len()));
        Some(match operation(&mut Recorder { graph, owner }, *id) {
            Ok(id) => Self { packed: Err(foreign()), symbol: Some(Symbol { graph: owner.clone(), id }) },
            Err(error) => Self::of(name, Err(error)),
        })
    }

    /// A function of each element, in a model that is being [compiled](crate::ckks::Compiler::compile). The compiler finds its range.
    /// Elsewhere it is a mistake.
    #[must_use]
    pub fn function(&self, function: Function) -> Self {
        let elsewhere = || {
            self.apply("function", |_| {
                invalid("only a compiler finds a function's range; give the range, or compile the model")
            })
        };
        self.recorded(function.name(), |recorder, x| recorder.function(x, function)).unwrap_or_else(elsewhere)
    }
}
