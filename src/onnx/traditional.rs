//! The operators of `ai.onnx.ml` that skl2onnx gives scalers, linear models and classifiers.

use super::node::{Call, Operator, Value, real};
use super::shapes::{gather, lengths, look_up};
use super::types::BOOL;
use crate::Result;
use crate::ckks::graph::{Graph, Id, Op, Unary, invalid};

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Scaler" => |call| {
            let (offset, scale) = (vector(call, "offset", 0.0)?, vector(call, "scale", 1.0)?);
            let centred = call.graph.sub(call.input(0)?, offset)?;
            real(call.graph.mul(centred, scale))
        },
        "LinearRegressor" => |call| {
            real(
                scores(call, lengths(&[call.int("targets", 1)])[0])
                    .and_then(|scores| transformed(call, scores)),
            )
        },
        "LinearClassifier" => classifier,
        "Normalizer" => normalise,
        "Binarizer" => |call| {
            let excess = call.graph.affine(call.input(0)?, 1.0, -call.float("threshold", 0.0))?;
            real(call.graph.unary(excess, Unary::IsPositive))
        },
        // A client refuses NaN, so there is none to replace.
        "Imputer" => |call| {
            if call.float("replaced_value_float", 0.0).is_nan() {
                real(call.input(0))
            } else {
                invalid("only NaN may be imputed")
            }
        },
        "ArrayFeatureExtractor" => |call| {
            // Its indices are flattened, whatever their shape.
            let indices = call.input(1)?;
            let id = call.graph.reshape(indices, &[call.graph[indices].size()])?;
            call.inputs[1] = Some(Value { id, ..call.value(1)?.clone() });
            gather(call, -1)
        },
        // The probabilities stay an array, in the order of the classes.
        "ZipMap" => |call| real(call.input(0)),
        _ => return None,
    })
}

/// skl2onnx spells a classifier's probabilities in many nodes. This gives the plain form of such a node, which the client can
/// then compute: `1 / (exp(x) + 1)` is a sigmoid, and sigmoids divided by their sum are an [`Op::Normalise`].
pub(super) fn plain_form(call: &mut Call<'_>) -> Result<Option<Value>> {
    let Some(x) = call.optional(0) else { return Ok(None) };
    let (other, to, graph) = (call.optional(1), call.int("to", 0), &mut *call.graph);
    let id = match (call.node.op_type.as_str(), &graph[x].op, &graph[x].operands[..], other) {
        ("Reciprocal", Op::Add, &[power, one], _)
            if graph[power].op == Op::Unary(Unary::Exp) && graph.constant_of(one) == Some(&[1.0]) =>
        {
            let negated = graph.affine(graph[power].operands[0], -1.0, 0.0)?;
            graph.unary(negated, Unary::Sigmoid)?
        }
        // It guards against a sum of sigmoids that is zero, and then adds that guard.
        ("Cast", Op::Sum(_), &[terms], _) if to == BOOL && are_sigmoids(graph, terms) => graph.scalar(1.0)?,
        ("Add", .., Some(guard))
            if graph.constant_of(guard) == Some(&[0.0])
                && graph[guard].shape.len() <= graph[x].shape.len() =>
        {
            x
        }
        ("Div", .., Some(total)) => {
            let Op::Sum(axis) = graph[total].op else { return Ok(None) };
            let terms = graph[total].operands[0];
            let is_magnitude =
                graph[terms].op == Op::Unary(Unary::Slopes([-1.0, 1.0])) && graph[terms].operands == [x];
            if (terms != x && !is_magnitude) || !are_sigmoids(graph, x) {
                return Ok(None);
            }
            graph.add_node(Op::Normalise(axis), &[x], &[])?
        }
        _ => return Ok(None),
    };
    Ok(Some(Value { id, ..call.value(0)?.clone() }))
}

/// Whether a node has only sigmoids, perhaps rearranged or normalised.
fn are_sigmoids(graph: &Graph, id: Id) -> bool {
    let keeps_them = |id: Id| {
        matches!(graph[id].op, Op::Take(..) | Op::Reshape | Op::Add | Op::Normalise(_))
            && graph.variables(id).count() == graph[id].operands.len()
    };
    graph.constant_of(id).is_none()
        && graph.region(&[id], |id| graph[id].op == Op::Unary(Unary::Sigmoid)).into_iter().all(keeps_them)
}

fn normalise(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let (x, axis) = (call.input(0)?, call.axis(-1)?);
    match call.attribute("norm").map(|norm| &norm.s[..]) {
        Some(b"L1") => real(call.graph.add_node(Op::Normalise(axis), &[x], &[])),
        Some(b"L2") => {
            let squares = call.graph.mul(x, x)?;
            let total = call.graph.sum(squares, &[axis], false)?;
            let inverse = call.graph.unary(total, Unary::Power(-0.5))?;
            real(call.graph.mul(x, inverse))
        }
        _ => invalid("its norm must be L2, or L1 at the model's end"),
    }
}

/// An attribute's numbers, or one default.
fn vector(call: &mut Call<'_>, name: &str, default: f64) -> Result<Id> {
    let values = Some(call.floats(name)).filter(|values| !values.is_empty()).unwrap_or(vec![default]);
    call.graph.constant(&[values.len()], &values)
}

/// This many linear functions of each row.
fn scores(call: &mut Call<'_>, count: usize) -> Result<Id> {
    let (coefficients, intercepts) = (call.floats("coefficients"), vector(call, "intercepts", 0.0)?);
    let features = call.shape(0)?[call.axis(-1)?];
    if count.checked_mul(features) != Some(coefficients.len()) {
        return invalid(format!(
            "it needs {features} coefficients for each of its {count} classes or targets"
        ));
    }
    let rows = call.graph.constant(&[count, features], &coefficients)?;
    let columns = call.graph.permute(rows, &[1, 0])?;
    let products = call.graph.matmul(call.input(0)?, columns)?;
    call.graph.add(products, intercepts)
}

/// The scores after the node's `post_transform`.
fn transformed(call: &mut Call<'_>, scores: Id) -> Result<Id> {
    match call.choice("post_transform", &["NONE", "LOGISTIC", "SOFTMAX"])? {
        "NONE" => Ok(scores),
        "LOGISTIC" => call.graph.unary(scores, Unary::Sigmoid),
        _ => call.graph.add_node(Op::Softmax(call.graph.axis(scores, -1)?), &[scores], &[]),
    }
}

fn classifier(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let classes = match call.attribute("classlabels_strings").filter(|labels| !labels.strings.is_empty()) {
        Some(labels) => Value::labels(call.graph, &labels.strings)?,
        None => Value::integers(call.graph, call.ints("classlabels_ints").unwrap_or_default())?,
    };
    let count = call.graph[classes.id].size();
    if count < 2 {
        return invalid("it needs a label for each of two or more classes");
    }
    let scores = scores(call, count)?;
    let axis = call.graph.axis(scores, -1)?;
    let best = call.graph.add_node(Op::Argmax(axis), &[scores], &[])?;
    let best = call.graph.squeeze(best, &[axis])?;
    let label = look_up(call.graph, classes, best)?;
    Ok(vec![label, Value::real(transformed(call, scores)?)])
}
