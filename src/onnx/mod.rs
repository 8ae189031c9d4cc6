//! Models in ONNX files, as PyTorch and skl2onnx export them. `docs/models.md` lists the operators.
//!
//! ```no_run
//! use lockstep_fhe::ckks::{Program, Tensor};
//! use lockstep_fhe::onnx::Model;
//!
//! let samples = Tensor::from_rows(&[[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]])?; // hundreds would be better
//! let program = Model::open("iris.onnx")?.compile(&Program::compiler(), &samples)?;
//! println!("{program}");
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```

mod arithmetic;
mod attributes;
mod composite;
mod images;
mod node;
mod proto;
mod shapes;
mod tensors;
mod traditional;
mod types;

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use node::{Batch, Call, Operator, Value};
use prost::Message;
use proto::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use types::Type;

use crate::ckks::graph::{Graph, Op, TRIAL_BATCH, invalid, printable};
use crate::ckks::{self, Compiler, Output, Program, Tensor};
use crate::fallible::check_room;
use crate::{Error, Result};

/// The most bytes in a model's own file.
const MAX_BYTES: usize = 1 << 28;
/// The most memory that one byte of it can take once it is decoded.
const EXPANSION: usize = 128;
const FIRST_OPSET: i64 = 13;
/// The most nodes that an error names one by one.
const MOST_LISTED: usize = 200;

/// A model whose operators are all supported.
#[derive(Clone)]
pub struct Model {
    graph: GraphProto,
    /// Where the files of its weights may be.
    folder: Option<PathBuf>,
    is_from_scikit: bool,
    /// The version of ONNX's own operators.
    opset: i64,
}

/// The values that a model's names stand for.
type Named<'a> = BTreeMap<&'a str, Value>;

fn operator(node: &NodeProto) -> Option<Operator> {
    let name = node.op_type.as_str();
    match node.domain.as_str() {
        "" | "ai.onnx" => arithmetic::operator(name).or(shapes::operator(name)).or(images::operator(name)),
        "ai.onnx.ml" => traditional::operator(name),
        _ => None,
    }
}

fn why_unknown(node: &NodeProto) -> &'static str {
    match node.op_type.as_str() {
        "FeatureVectorizer" => {
            "it joins several inputs; export the model with an array, and not a table of columns"
        }
        _ => "the operator is not supported",
    }
}

/// What a node is called: its own name, or else that of its result.
fn name_of(node: &NodeProto) -> String {
    printable(
        [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty()).unwrap_or(&node.op_type),
    )
}

/// Refuses a model, if any of its nodes has a fault.
fn refuse_nodes(faults: Vec<(&NodeProto, String)>) -> Result<()> {
    let line = |(node, cause): &(&NodeProto, String)| {
        format!("\n  `{}` ({}): {cause}", name_of(node), printable(&node.op_type))
    };
    let lines: String = faults.iter().take(MOST_LISTED).map(line).collect();
    match faults.len() {
        0 => Ok(()),
        1 => invalid(format!("a node of the model cannot be computed under encryption:{lines}")),
        count => invalid(format!("{count} nodes of the model cannot be computed under encryption:{lines}")),
    }
}

impl Model {
    /// Reads a model, whose weights may be in files beside it. If it has operators that are not supported, the error lists each node.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        let model =
            read.map_err(|error| Error::io("could not read", &error)).and_then(|_| Self::from_bytes(&bytes));
        Ok(Self { folder: Some(path.with_file_name(".")), ..model.map_err(|error| error.about(path))? })
    }

    /// The same for a model that has all its weights inside.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(Error::Format(format!("the model has over {MAX_BYTES} bytes")));
        }
        check_room::<[u8; EXPANSION]>(bytes.len())?;
        let model = ModelProto::decode(bytes)
            .map_err(|error| Error::Format(format!("this is not an ONNX model: {error}")))?;
        let Some(graph) = model.graph else {
            return Err(Error::Format("this is not an ONNX model: it has no graph".into()));
        };
        let unknown = graph.node.iter().filter(|node| operator(node).is_none());
        refuse_nodes(unknown.map(|node| (node, why_unknown(node).into())).collect())?;
        // skl2onnx states the lowest opset whose operators mean the same, and those that it uses are read in their older forms too.
        let is_standard = |domain: &str| ["", "ai.onnx"].contains(&domain);
        let opset = model
            .opset_import
            .iter()
            .filter(|opset| is_standard(&opset.domain))
            .map(|opset| opset.version)
            .max();
        let has_changed =
            |node: &NodeProto| ["Clip", "Pad", "Slice", "LogSoftmax"].contains(&node.op_type.as_str());
        let is_from_scikit = model.producer_name == "skl2onnx";
        if !is_from_scikit && opset.is_some_and(|opset| opset < FIRST_OPSET)
            || opset < Some(11) && graph.node.iter().any(has_changed)
        {
            return invalid(format!(
                "the model has opset {}; export it with opset {FIRST_OPSET} or later",
                opset.unwrap_or(0)
            ));
        }
        refuse_nodes(graph.node.iter().filter_map(|node| Some((node, attributes::fault(node)?))).collect())?;
        if !graph.sparse_initializer.is_empty() {
            return invalid("the model has sparse weights; export it with dense ones");
        }
        Ok(Self { graph, folder: None, is_from_scikit, opset: opset.unwrap_or(FIRST_OPSET) })
    }

    /// Compiles it. The first axis of the samples is the batch, whatever batch size the model was exported with.
    pub fn compile(&self, compiler: &Compiler, samples: &Tensor) -> Result<Program> {
        compiler.compile_model(&self.import(samples)?, samples)
    }

    /// Its one input, and the length of each axis where that is fixed.
    fn input(&self) -> Result<(&ValueInfoProto, Option<Vec<Option<usize>>>)> {
        let weights: std::collections::BTreeSet<_> =
            self.graph.initializer.iter().map(|tensor| &tensor.name).collect();
        let inputs: Vec<_> = self.graph.input.iter().filter(|input| !weights.contains(&input.name)).collect();
        let [input] = inputs[..] else {
            return invalid(format!(
                "the model has {} inputs; export it with one, which has them all side by side",
                inputs.len()
            ));
        };
        let shape = input.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref()?.shape.as_ref());
        let length =
            |dim: &proto::Dimension| usize::try_from(dim.dim_value).ok().filter(|&length| length > 0);
        Ok((input, shape.map(|shape| shape.dim.iter().map(length).collect())))
    }

    /// The batch size that it was exported with, if that is fixed. The samples' other axes must fit its input.
    fn fixed_batch(&self, samples: &[usize]) -> Result<Option<usize>> {
        let lengths = self.input()?.1.unwrap_or_else(|| vec![None; samples.len()]);
        let fits = |(own, &given): (&Option<usize>, &usize)| own.is_none_or(|own| own == given);
        if samples.is_empty()
            || lengths.len() != samples.len()
            || !lengths.iter().zip(samples).skip(1).all(fits)
        {
            let own =
                lengths.iter().skip(1).map(|length| length.map_or("any".into(), |length| length.to_string()));
            let own: Vec<_> = ["samples".into()].into_iter().chain(own).collect();
            return invalid(format!(
                "the samples have the shape {samples:?}, but the model takes [{}]",
                own.join(", ")
            ));
        }
        Ok(lengths[0])
    }

    /// The model of one sample. Unless its batch is fixed at 1, it is also imported for a whole batch, to check that it keeps its
    /// samples apart.
    fn import(&self, samples: &Tensor) -> Result<ckks::program::Model> {
        let fixed = self.fixed_batch(samples.shape())?;
        let sample = &samples.shape()[1..];
        if fixed == Some(1) {
            return self.import_sample(sample, Batch::Whole(1));
        }
        let model = self.import_sample(sample, fixed.map_or(Batch::OneOfAny, Batch::OneOf))?;
        match self.import_graph(sample, Batch::Whole(fixed.unwrap_or(TRIAL_BATCH))) {
            Ok((graph, values)) => {
                let outputs =
                    self.graph.output.iter().map(|output| Ok(self.named(&values, &output.name)?.id));
                let advice = "keep each sample to itself, or export the model with a batch of 1";
                model.check_apart(&graph, &outputs.collect::<Result<Vec<_>>>()?, samples, advice)?;
            }
            // The whole batch is past the limits, or the model's constants allow only a batch of one.
            Err(Error::Invalid(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(model)
    }

    /// All its nodes, for samples of this shape.
    fn import_graph(&self, sample: &[usize], batch: Batch) -> Result<(Graph, Named<'_>)> {
        let (input, _) = self.input()?;
        let number = input.r#type.as_ref().and_then(|ty| Some(ty.tensor_type.as_ref()?.elem_type));
        let ty = match number.map(|number| Type::of(number.into())) {
            Some(Ok(Type::String)) => return invalid("the model takes strings; export it to take numbers"),
            Some(Ok(Type::Bool | Type::Integer { .. })) => Type::NearlyWhole,
            Some(Ok(ty)) => ty,
            _ => Type::Real,
        };
        let size = if let Batch::Whole(size) = batch { size } else { 1 };
        let mut graph = Graph::for_batch(size);
        graph.name_next(&input.name);
        let id = graph.add_node(Op::Input, &[], &[&[size], sample].concat())?;
        let mut values = Named::from([(input.name.as_str(), Value::new(id, ty))]);
        for tensor in &self.graph.initializer {
            values.insert(&tensor.name, tensors::constant(&mut graph, tensor, self.folder.as_deref())?);
        }
        self.import_nodes(&mut graph, &mut values, batch)?;
        Ok((graph, values))
    }

    /// The value of a name, or the reason why it has none.
    fn named<'a>(&self, values: &'a Named<'_>, name: &str) -> Result<&'a Value> {
        values.get(name).ok_or_else(|| {
            let gives_it_later = |node: &&NodeProto| node.output.iter().skip(1).any(|output| output == name);
            let name = printable(name);
            Error::Invalid(match self.graph.node.iter().find(gives_it_later) {
                Some(node) => format!(
                    "`{name}` is a further output of `{}` ({}), of which only the first is supported",
                    name_of(node),
                    printable(&node.op_type)
                ),
                None => format!("no earlier node gives `{name}`"),
            })
        })
    }

    /// The graph of one sample, with its outputs.
    fn import_sample(&self, sample: &[usize], batch: Batch) -> Result<ckks::program::Model> {
        let (graph, values) = self.import_graph(sample, batch)?;
        let output = |output: &ValueInfoProto| {
            let (value, name) = (self.named(&values, &output.name)?, printable(&output.name));
            let node = &graph[value.id];
            let id = if batch == Batch::Whole(1) || node.shape.first().is_none_or(|&first| first == 1) {
                value.id
            } else if self.is_from_scikit && node.op == Op::Reshape {
                // skl2onnx gives a regressor's several targets as one column, which would mix the samples.
                node.operands[0]
            } else {
                return invalid(format!("the first axis of the output `{name}` is not the batch"));
            };
            Ok((id, Output::new(name, value.ty.is_whole(), value.labels.to_vec())))
        };
        let outputs: Vec<_> = self.graph.output.iter().map(output).collect::<Result<_>>()?;
        if outputs.is_empty() {
            invalid("the model has no output")
        } else {
            Ok(ckks::program::Model { graph, outputs })
        }
    }

    /// Imports each node in turn. It goes on past a node that fails, so that the error can list all that do.
    fn import_nodes<'a>(&'a self, graph: &mut Graph, values: &mut Named<'a>, batch: Batch) -> Result<()> {
        let mut faults = Vec::new();
        for node in &self.graph.node {
            // What follows from a node that has failed is no fault of its own.
            let lacks = |name: &String| !name.is_empty() && !values.contains_key(name.as_str());
            if !faults.is_empty() && node.input.iter().any(lacks) {
                continue;
            }
            match self.import_node(graph, node, values, batch) {
                Ok(results) => values.extend(node.output.iter().map(String::as_str).zip(results)),
                Err(Error::Invalid(cause)) if faults.len() < MOST_LISTED => faults.push((node, cause)),
                Err(Error::Invalid(_)) => break,
                Err(error) => return Err(error),
            }
        }
        refuse_nodes(faults).map_err(|error| match (error, batch) {
            (Error::Invalid(cause), Batch::OneOf(batch)) => Error::Invalid(format!(
                "{cause}\nIf that is due to its batch of {batch}, export it with a batch of 1, or a free one."
            )),
            (error, _) => error,
        })
    }

    fn import_node(
        &self,
        graph: &mut Graph,
        node: &NodeProto,
        values: &Named<'_>,
        batch: Batch,
    ) -> Result<Vec<Value>> {
        let Some(operator) = operator(node) else { return invalid(why_unknown(node)) };
        let input = |name: &String| (!name.is_empty()).then(|| self.named(values, name).cloned()).transpose();
        let inputs = node.input.iter().map(input).collect::<Result<_>>()?;
        graph.name_next(&name_of(node));
        let call =
            &mut Call { graph, node, inputs, batch, opset: self.opset, folder: self.folder.as_deref() };
        if arithmetic::operator(&node.op_type).or(images::operator(&node.op_type)).is_some() {
            call.check_numbers()?;
        }
        let plain = if self.is_from_scikit { traditional::plain_form(call)? } else { None };
        let results = plain.map_or_else(|| operator(call), |value| Ok(vec![value]))?;
        // Operators compute on real numbers, so a constant that one gives is then brought into its type.
        let typed = |value: Value| {
            let ty = value.ty;
            value.converted(call.graph, |x| ty.result(x))
        };
        results.into_iter().map(typed).collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("nodes", &self.graph.node.len()).finish_non_exhaustive()
    }
}
