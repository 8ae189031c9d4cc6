//! ONNX's operators on numbers: arithmetic, activations, reductions and products of matrices.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::node::{Call, Operator, Value, real};
use super::types::Type;
use crate::Result;
use crate::ckks::graph::{Graph, Id, Op, Unary, invalid};

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Add" | "Sum" => |call| fold(call, Graph::add),
        "Sub" => |call| fold(call, Graph::sub),
        "Mul" => |call| fold(call, Graph::mul),
        "Max" => |call| call.graph.extreme_of(&call.all_inputs()?, 1.0).and_then(|id| call.like_first(id)),
        "Min" => |call| call.graph.extreme_of(&call.all_inputs()?, -1.0).and_then(|id| call.like_first(id)),
        "Mean" => |call| {
            real(
                fold(call, Graph::add)
                    .and_then(|sum| call.graph.affine(sum[0].id, 1.0 / call.inputs.len() as f64, 0.0)),
            )
        },
        "Div" => |call| {
            if call.value(0)?.ty.is_whole() {
                on_constants(call, |a, b| (a / b).trunc())
            } else {
                fold(call, Graph::div)
            }
        },
        "Mod" => {
            |call| on_constants(call, if call.int("fmod", 0) == 1 { |a, b| a % b } else { floored_remainder })
        }
        "Equal" => |call| {
            let equal = on_constants(call, |a, b| f64::from(a == b))?;
            Ok(vec![Value::new(equal[0].id, Type::Bool)])
        },
        "Less" => |call| greater(call, 1, 0),
        "Greater" => |call| greater(call, 0, 1),
        "Not" => |call| on_constants(call, |a, _| f64::from(a == 0.0)),
        "Floor" => |call| on_constants(call, |a, _| a.floor()),
        "Ceil" => |call| on_constants(call, |a, _| a.ceil()),
        "Where" => choose,
        "Neg" => |call| call.graph.affine(call.input(0)?, -1.0, 0.0).and_then(|id| call.like_first(id)),
        "Pow" => |call| {
            let power = call.graph.power(call.input(0)?, call.scalar(1, 1.0)?)?;
            call.graph.broadcast(power, &call.shape(1)?).and_then(|id| call.like_first(id))
        },
        "MatMul" => {
            |call| call.graph.matmul(call.input(0)?, call.input(1)?).and_then(|id| call.like_first(id))
        }
        "Gemm" => |call| gemm(call).and_then(|id| call.like_first(id)),
        "Softmax" => |call| real(softmax(call, Op::Softmax)),
        "LogSoftmax" => |call| real(softmax(call, Op::LogSoftmax)),
        "ArgMax" => |call| position_of_extreme(call, 1.0),
        "ArgMin" => |call| position_of_extreme(call, -1.0),
        _ => return activation(name).or(reduction(name)),
    })
}

/// Combines all the inputs, from the left.
fn fold(call: &mut Call<'_>, combine: fn(&mut Graph, Id, Id) -> Result<Id>) -> Result<Vec<Value>> {
    let inputs = call.all_inputs()?;
    let id = inputs[1..].iter().try_fold(inputs[0], |result, &next| combine(call.graph, result, next))?;
    call.like_first(id)
}

/// An operator that only the arithmetic of shapes needs.
fn on_constants(call: &mut Call<'_>, combine: fn(f64, f64) -> f64) -> Result<Vec<Value>> {
    let sides = [0, call.inputs.len().saturating_sub(1)];
    sides.iter().try_for_each(|&side| call.constant(side).map(drop))?;
    let (a, b) = (call.input(sides[0])?, call.input(sides[1])?);
    let result = call.graph.zip_constants(a, b, combine)?;
    call.like_first(result.unwrap_or(a))
}

/// The remainder that has the divisor's sign.
fn floored_remainder(a: f64, b: f64) -> f64 {
    let remainder = a % b;
    if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) { remainder + b } else { remainder }
}

/// Unless both inputs are constants, only the client can compare them.
fn greater(call: &mut Call<'_>, larger: usize, smaller: usize) -> Result<Vec<Value>> {
    let difference = call.graph.sub(call.input(larger)?, call.input(smaller)?)?;
    Ok(vec![Value::new(call.graph.unary(difference, Unary::IsPositive)?, Type::Bool)])
}

/// Where, whose condition must be constant.
fn choose(call: &mut Call<'_>) -> Result<Vec<Value>> {
    call.constant(0)?;
    let otherwise = call.graph.affine(call.input(0)?, -1.0, 1.0)?;
    let first = call.graph.masked(call.input(1)?, call.input(0)?)?;
    let second = call.graph.masked(call.input(2)?, otherwise)?;
    Ok(vec![Value { id: call.graph.add(first, second)?, ..call.value(1)?.clone() }])
}

fn gemm(call: &mut Call<'_>) -> Result<Id> {
    // Since opset 29 the first input may be a vector, or a stack of matrices.
    let mut side = |position: usize, flag: &str| {
        let mut order = Vec::from_iter(0..call.shape(position)?.len());
        if let [.., rows, columns] = &mut order[..]
            && call.int(flag, 0) != 0
        {
            std::mem::swap(rows, columns);
        }
        call.graph.permute(call.input(position)?, &order)
    };
    let (a, b) = (side(0, "transA")?, side(1, "transB")?);
    let product = call.graph.matmul(a, b)?;
    let product = call.graph.affine(product, call.float("alpha", 1.0), 0.0)?;
    let beta = call.float("beta", 1.0);
    let Some(bias) = call.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = call.graph.affine(bias, beta, 0.0)?;
    call.graph.add(product, bias)
}

fn softmax(call: &mut Call<'_>, along: fn(usize) -> Op) -> Result<Id> {
    let (x, shape) = (call.input(0)?, call.shape(0)?);
    if call.opset >= 13 {
        return call.graph.add_node(along(call.axis(call.int("axis", -1))?), &[x], &[]);
    }
    // Earlier opsets take the axis and all those after it as one.
    let axis = call.axis(call.int("axis", 1))?;
    let rows = call.graph.reshape(x, &[&shape[..axis], &[shape[axis..].iter().product()]].concat())?;
    let shares = call.graph.add_node(along(axis), &[rows], &[])?;
    call.graph.reshape(shares, &shape)
}

fn position_of_extreme(call: &mut Call<'_>, sign: f64) -> Result<Vec<Value>> {
    if call.int("select_last_index", 0) != 0 {
        return invalid("`select_last_index` is not supported");
    }
    let (axis, scores) = (call.axis(call.int("axis", 0))?, call.graph.affine(call.input(0)?, sign, 0.0)?);
    let positions = call.graph.add_node(Op::Argmax(axis), &[scores], &[])?;
    Ok(vec![Value::integer(if call.int("keepdims", 1) == 0 {
        call.graph.squeeze(positions, &[axis])?
    } else {
        positions
    })])
}

fn unary(call: &mut Call<'_>, function: Unary) -> Result<Vec<Value>> {
    call.graph.unary(call.input(0)?, function).and_then(|id| call.like_first(id))
}

/// The input times a gate, which is `scale · function(argument) + shift`.
fn gated(call: &mut Call<'_>, argument: Id, function: Unary, [scale, shift]: [f64; 2]) -> Result<Vec<Value>> {
    let gate = call.graph.unary(argument, function)?;
    let gate = call.graph.affine(gate, scale, shift)?;
    real(call.graph.mul(call.input(0)?, gate))
}

fn activation(name: &str) -> Option<Operator> {
    Some(match name {
        "Relu" => |call| unary(call, Unary::RELU),
        "LeakyRelu" => |call| unary(call, Unary::Slopes([call.float("alpha", 0.01), 1.0])),
        "Abs" => |call| unary(call, Unary::Slopes([-1.0, 1.0])),
        "Clip" => |call| {
            unary(call, Unary::Clip([call.scalar(1, f64::NEG_INFINITY)?, call.scalar(2, f64::INFINITY)?]))
        },
        "Sigmoid" => |call| unary(call, Unary::Sigmoid),
        "Tanh" => |call| unary(call, Unary::Tanh),
        "Exp" => |call| unary(call, Unary::Exp),
        "Log" => |call| unary(call, Unary::Log),
        "Erf" => |call| unary(call, Unary::Erf),
        "Softplus" => |call| unary(call, Unary::Softplus),
        "Sqrt" => |call| unary(call, Unary::Power(0.5)),
        "Reciprocal" => |call| unary(call, Unary::Power(-1.0)),
        "HardSigmoid" => |call| {
            let line =
                call.graph.affine(call.input(0)?, call.float("alpha", 0.2), call.float("beta", 0.5))?;
            real(call.graph.unary(line, Unary::Clip([0.0, 1.0])))
        },
        "HardSwish" => |call| gated(call, call.input(0)?, Unary::Clip([-3.0, 3.0]), [1.0 / 6.0, 0.5]),
        "Swish" => |call| {
            call.graph
                .affine(call.input(0)?, call.float("alpha", 1.0), 0.0)
                .and_then(|x| gated(call, x, Unary::Sigmoid, [1.0, 0.0]))
        },
        "Mish" => |call| {
            call.graph
                .unary(call.input(0)?, Unary::Softplus)
                .and_then(|x| gated(call, x, Unary::Tanh, [1.0, 0.0]))
        },
        "Gelu" => gelu,
        "Elu" => |call| unary(call, Unary::Elu([call.float("alpha", 1.0), 1.0])),
        "Selu" => {
            |call| unary(call, Unary::Elu([call.float("alpha", 1.673_263_2), call.float("gamma", 1.050_701)]))
        }
        "PRelu" => |call| {
            let above = call.graph.unary(call.input(0)?, Unary::RELU)?;
            let below = call.graph.sub(call.input(0)?, above)?;
            let below = call.graph.mul(below, call.input(1)?)?;
            real(call.graph.add(above, below))
        },
        _ => return None,
    })
}

fn gelu(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    if call.choice("approximate", &["none", "tanh"])? == "none" {
        let scaled = call.graph.affine(x, FRAC_1_SQRT_2, 0.0)?;
        return gated(call, scaled, Unary::Erf, [0.5, 0.5]);
    }
    let cubic = [0.0, 1.0, 0.0, 0.044_715].map(|coefficient| coefficient * FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
    let inner = call.graph.unary(x, Unary::Polynomial(cubic.into()))?;
    gated(call, inner, Unary::Tanh, [0.5, 0.5])
}

/// Calls `along` with the input and the axes, and drops those unless they are to be kept.
fn reduce(call: &mut Call<'_>, along: fn(&mut Graph, Id, &[usize]) -> Result<Id>) -> Result<Vec<Value>> {
    let mut axes = call.axes(1)?.unwrap_or_default();
    if axes.is_empty() && call.int("noop_with_empty_axes", 0) == 0 {
        axes = (0..call.shape(0)?.len()).collect();
    }
    let result = along(call.graph, call.input(0)?, &axes)?;
    let result = if call.int("keepdims", 1) == 0 { call.graph.squeeze(result, &axes)? } else { result };
    call.like_first(result)
}

/// `after` of the sum of `before` of each element.
fn sum_between(graph: &mut Graph, x: Id, axes: &[usize], [before, after]: [Option<Unary>; 2]) -> Result<Id> {
    let terms = match before {
        Some(Unary::Power(exponent)) => graph.power(x, exponent)?,
        before => before.map_or(Ok(x), |before| graph.unary(x, before))?,
    };
    let sum = graph.sum(terms, axes, false)?;
    after.map_or(Ok(sum), |after| graph.unary(sum, after))
}

/// Each round multiplies one half by the other, which has a 1 after it if it is the shorter.
fn product_along(graph: &mut Graph, mut x: Id, axis: usize) -> Result<Id> {
    if graph[x].shape[axis] == 0 {
        // The product of no elements is 1.
        let zeros = graph.take(x, axis, vec![None])?;
        return graph.affine(zeros, 1.0, 1.0);
    }
    while let length @ 2.. = graph[x].shape[axis] {
        let (half, less_one) = (length.div_ceil(2), graph.affine(x, 1.0, -1.0)?);
        let first = graph.take(x, axis, (0..half).map(Some).collect())?;
        let second =
            graph.take(less_one, axis, (half..2 * half).map(|i| (i < length).then_some(i)).collect())?;
        let second = graph.affine(second, 1.0, 1.0)?;
        x = graph.mul(first, second)?;
    }
    Ok(x)
}

fn reduction(name: &str) -> Option<Operator> {
    const SQUARE: Option<Unary> = Some(Unary::Power(2.0));
    Some(match name.strip_prefix("Reduce")? {
        "Sum" => |call| reduce(call, |graph, x, axes| graph.sum(x, axes, false)),
        "Mean" => |call| reduce(call, |graph, x, axes| graph.sum(x, axes, true)),
        "Max" => |call| {
            reduce(call, |graph, x, axes| {
                axes.iter().try_fold(x, |x, &axis| graph.extreme_along(x, axis, 1.0))
            })
        },
        "Min" => |call| {
            reduce(call, |graph, x, axes| {
                axes.iter().try_fold(x, |x, &axis| graph.extreme_along(x, axis, -1.0))
            })
        },
        "Prod" => |call| {
            reduce(call, |graph, x, axes| axes.iter().try_fold(x, |x, &axis| product_along(graph, x, axis)))
        },
        "SumSquare" => |call| reduce(call, |graph, x, axes| sum_between(graph, x, axes, [SQUARE, None])),
        "L1" => |call| {
            reduce(call, |graph, x, axes| {
                sum_between(graph, x, axes, [Some(Unary::Slopes([-1.0, 1.0])), None])
            })
        },
        "L2" => |call| {
            reduce(call, |graph, x, axes| sum_between(graph, x, axes, [SQUARE, Some(Unary::Power(0.5))]))
        },
        "LogSum" => {
            |call| reduce(call, |graph, x, axes| sum_between(graph, x, axes, [None, Some(Unary::Log)]))
        }
        "LogSumExp" => |call| {
            reduce(call, |graph, x, axes| sum_between(graph, x, axes, [Some(Unary::Exp), Some(Unary::Log)]))
        },
        _ => return None,
    })
}
