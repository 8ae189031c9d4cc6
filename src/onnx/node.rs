//! One node while it is imported: its inputs and its attributes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::proto::{AttributeProto, NodeProto};
use super::types::Type;
use crate::Result;
use crate::ckks::graph::{Graph, Id, invalid};

pub(super) const IN_TRAINING: &str =
    "it is in training mode; call `eval()` on the model before it is exported";

/// Adds what an operator does to the graph, and gives its results.
pub(super) type Operator = fn(&mut Call<'_>) -> Result<Vec<Value>>;

/// What one of the model's names stands for: a node of the graph, and the type that ONNX gives it.
#[derive(Clone)]
pub(super) struct Value {
    pub id: Id,
    pub ty: Type,
    /// If there are any, it is a tensor of strings, and its numbers are positions among these.
    pub labels: Arc<[String]>,
}

impl Value {
    pub fn new(id: Id, ty: Type) -> Self {
        Self { id, ty, labels: Arc::default() }
    }

    pub fn real(id: Id) -> Self {
        Self::new(id, Type::Real)
    }

    pub fn integer(id: Id) -> Self {
        Self::new(id, Type::INT64)
    }

    pub fn integers(graph: &mut Graph, values: impl IntoIterator<Item = i64>) -> Result<Self> {
        let values: Vec<_> = values.into_iter().map(|value| value as f64).collect();
        graph.constant(&[values.len()], &values).map(Self::integer)
    }

    pub fn labels(graph: &mut Graph, labels: &[String]) -> Result<Self> {
        Ok(Self { ty: Type::String, labels: labels.into(), ..Self::integers(graph, 0..labels.len() as i64)? })
    }

    /// A constant with each number converted. Any other value stays as it is.
    pub fn converted(self, graph: &mut Graph, convert: impl Fn(f64) -> f64) -> Result<Self> {
        let values = graph.constant_of(self.id).unwrap_or_default();
        if values.iter().all(|&x| convert(x).to_bits() == x.to_bits()) {
            return Ok(self);
        }
        let values: Vec<_> = values.iter().copied().map(convert).collect();
        Ok(Self { id: graph.constant(&graph[self.id].shape.clone(), &values)?, ..self })
    }
}

/// How the batch that is imported stands to the model's own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Batch {
    /// The model takes a batch of this very size.
    Whole(usize),
    /// One sample stands for a batch of a fixed size above 1.
    OneOf(usize),
    /// One sample stands for a batch of any size.
    OneOfAny,
}

/// One use of an operator: ONNX's node, its inputs' values, and the graph that it adds to.
pub(super) struct Call<'a> {
    pub graph: &'a mut Graph,
    pub node: &'a NodeProto,
    /// An optional input may be left out.
    pub inputs: Vec<Option<Value>>,
    pub batch: Batch,
    /// The version of ONNX's own operators.
    pub opset: i64,
    pub folder: Option<&'a Path>,
}

/// The one result of an operator on real numbers.
pub(super) fn real(id: Result<Id>) -> Result<Vec<Value>> {
    Ok(vec![Value::real(id?)])
}

impl<'a> Call<'a> {
    pub fn value(&self, position: usize) -> Result<&Value> {
        self.inputs
            .get(position)
            .and_then(Option::as_ref)
            .map_or_else(|| invalid(format!("it lacks input {position}")), Ok)
    }

    pub fn input(&self, position: usize) -> Result<Id> {
        Ok(self.value(position)?.id)
    }

    pub fn optional(&self, position: usize) -> Option<Id> {
        self.input(position).ok()
    }

    pub fn all_inputs(&self) -> Result<Vec<Id>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// The one result of an operator that keeps its first input's type.
    pub fn like_first(&self, id: Id) -> Result<Vec<Value>> {
        Ok(vec![Value { id, ..self.value(0)?.clone() }])
    }

    /// Refuses inputs that arithmetic would get wrong: strings, which are held as positions, and encrypted integers.
    pub fn check_numbers(&self) -> Result<()> {
        let has = |ty: Type| self.inputs.iter().flatten().any(|value| value.ty == ty);
        if has(Type::String) {
            invalid("it computes with strings")
        } else if has(Type::NearlyWhole) {
            invalid("it computes with encrypted integers; cast the model's input to floats first")
        } else {
            Ok(())
        }
    }

    pub fn shape(&self, position: usize) -> Result<Vec<usize>> {
        Ok(self.graph[self.input(position)?].shape.clone())
    }

    pub fn constant(&self, position: usize) -> Result<Vec<f64>> {
        match self.graph.constant_of(self.input(position)?) {
            Some(values) => Ok(values.into()),
            None => {
                invalid(format!("its input {position} depends on the model's input, but must be constant"))
            }
        }
    }

    /// An optional input that is one constant.
    pub fn scalar(&self, position: usize, default: f64) -> Result<f64> {
        match self.optional(position).map(|_| self.constant(position)).transpose()?.as_deref() {
            None | Some([]) => Ok(default),
            Some([first, rest @ ..]) if rest.iter().all(|other| other == first) => Ok(*first),
            Some(_) => invalid(format!("its input {position} must be one number")),
        }
    }

    /// A constant input's elements, as integers.
    pub fn wholes(&self, position: usize) -> Result<Vec<i64>> {
        Ok(self.constant(position)?.into_iter().map(|value| value as i64).collect())
    }

    pub fn attribute(&self, name: &str) -> Option<&'a AttributeProto> {
        self.node.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.attribute(name).map_or(default, |attribute| attribute.i)
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.f).into()
    }

    pub fn floats(&self, name: &str) -> Vec<f64> {
        self.attribute(name)
            .iter()
            .flat_map(|attribute| &attribute.floats)
            .map(|&value| value.into())
            .collect()
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }

    /// A text attribute, which must be one of the values that are supported. The first of those is its default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let Some(attribute) = self.attribute(name) else { return Ok(choices[0]) };
        let chosen = choices.iter().copied().find(|choice| choice.as_bytes() == attribute.s);
        chosen.map_or_else(|| invalid(format!("its `{name}` may only be {}", choices.join(" or "))), Ok)
    }

    /// An axis of the first input, which may be counted from the end.
    pub fn axis(&self, signed: i64) -> Result<usize> {
        self.graph.axis(self.input(0)?, signed.try_into().unwrap_or(isize::MAX))
    }

    /// The axes that later opsets give as an input, and earlier ones as an attribute.
    pub fn signed_axes(&self, position: usize) -> Result<Option<Vec<i64>>> {
        Ok(self.optional(position).map(|_| self.wholes(position)).transpose()?.or(self.ints("axes")))
    }

    /// Those axes, counted from the start of the first input.
    pub fn axes(&self, position: usize) -> Result<Option<Vec<usize>>> {
        self.signed_axes(position)?
            .map(|axes| axes.into_iter().map(|axis| self.axis(axis)).collect())
            .transpose()
    }

    /// The same for an operator that does something else along each axis, and so may name each only once.
    pub fn distinct_axes(&self, position: usize) -> Result<Option<Vec<usize>>> {
        let axes = self.axes(position)?;
        let mut seen = BTreeSet::new();
        match axes.iter().flatten().find(|&&axis| !seen.insert(axis)) {
            Some(axis) => invalid(format!("it names axis {axis} twice")),
            None => Ok(axes),
        }
    }
}
