//! ONNX's operators that make constants, or that only move elements.

use super::node::{Batch, Call, IN_TRAINING, Operator, Value};
use super::tensors;
use super::types::{FLOAT, Type};
use crate::Result;
use crate::ckks::graph::{Graph, Id, Op, Unary, checked_size, invalid};

/// An `f64` tells apart all whole numbers below this.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Identity" => |call| call.like_first(call.input(0)?),
        "Dropout" => |call| {
            let drops = call.scalar(2, 0.0)? != 0.0 && call.scalar(1, 0.5)? != 0.0;
            if drops { invalid(IN_TRAINING) } else { call.like_first(call.input(0)?) }
        },
        "Constant" => |call| constant(call).map(|value| vec![value]),
        "ConstantOfShape" => |call| {
            let value = if call.attribute("value").is_some() {
                constant(call)?
            } else {
                Value::new(call.graph.scalar(0.0)?, Type::Float32)
            };
            let scalar = call.graph.reshape(value.id, &[])?;
            Ok(vec![Value { id: call.graph.broadcast(scalar, &lengths(&call.wholes(0)?))?, ..value }])
        },
        "Range" => range,
        "Shape" => |call| {
            let shape = call.shape(0)?;
            let [start, end] = [call.int("start", 0), call.int("end", i64::MAX)]
                .map(|end| clamped(end, shape.len(), 0, 0) as usize);
            Ok(vec![Value::integers(
                call.graph,
                shape[start..end.max(start)].iter().map(|&length| length as i64),
            )?])
        },
        "Cast" => |call| cast(call, Type::of(call.int("to", FLOAT))?),
        "CastLike" => |call| cast(call, call.value(1)?.ty),
        "Reshape" => reshape,
        "Flatten" => |call| {
            let shape = call.shape(0)?;
            let (outer, inner) = shape.split_at(clamped(call.int("axis", 1), shape.len(), 0, 0) as usize);
            moved(call, |call, x| call.graph.reshape(x, &[outer.iter().product(), inner.iter().product()]))
        },
        "Squeeze" => |call| moved(call, squeeze),
        "Unsqueeze" => unsqueeze,
        "Transpose" => |call| {
            let reversed = (0..call.shape(0)?.len()).rev().collect();
            moved(call, |call, x| {
                call.graph.permute(x, &call.ints("perm").map_or(reversed, |order| lengths(&order)))
            })
        },
        "Expand" => |call| moved(call, |call, x| call.graph.broadcast(x, &lengths(&call.wholes(1)?))),
        "Concat" => concat,
        "Gather" => |call| gather(call, call.int("axis", 0)),
        "Slice" => |call| moved(call, slice),
        "Split" => split,
        "Pad" => |call| moved(call, pad),
        _ => return None,
    })
}

/// The one result of an operator that makes a node from its first input, and keeps that one's type.
fn moved(call: &mut Call<'_>, make: impl FnOnce(&mut Call<'_>, Id) -> Result<Id>) -> Result<Vec<Value>> {
    let id = make(call, call.input(0)?)?;
    call.like_first(id)
}

/// A negative length becomes one that is past every limit.
pub(super) fn lengths(signed: &[i64]) -> Vec<usize> {
    signed.iter().map(|&length| length.try_into().unwrap_or(usize::MAX)).collect()
}

/// An index that may be counted from the end, brought within `least` and the length plus `past`.
fn clamped(index: i64, length: usize, least: i64, past: i64) -> i64 {
    (if index < 0 { index.saturating_add(length as i64) } else { index }).min(length as i64 + past).max(least)
}

fn constant(call: &mut Call<'_>) -> Result<Value> {
    let Some(attribute) = call.node.attribute.first() else { return invalid("it has no value") };
    let float = |id: Id| Value::new(id, Type::Float32);
    match (attribute.name.as_str(), &attribute.t) {
        ("value", Some(tensor)) => tensors::constant(call.graph, tensor, call.folder),
        ("value_float", _) => call.graph.scalar(attribute.f.into()).map(float),
        ("value_floats", _) => {
            call.graph.constant(&[attribute.floats.len()], &call.floats("value_floats")).map(float)
        }
        ("value_int", _) => call.graph.scalar(attribute.i as f64).map(Value::integer),
        ("value_ints", _) => Value::integers(call.graph, attribute.ints.iter().copied()),
        _ => invalid("its kind of value is not supported"),
    }
}

fn range(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let (start, end, step) = (call.scalar(0, 0.0)?, call.scalar(1, 0.0)?, call.scalar(2, 1.0)?);
    let count = checked_size(&[((end - start) / step).ceil() as usize])?;
    moved(call, |call, _| {
        call.graph.constant(&[count], &(0..count).map(|i| start + i as f64 * step).collect::<Vec<_>>())
    })
}

/// All the values that a node can have, if it gives the class that a client has chosen.
fn classes(graph: &Graph, mut id: Id) -> Option<Vec<f64>> {
    while graph[id].op == Op::Reshape {
        id = graph[id].operands[0];
    }
    match &graph[id].op {
        Op::Unary(Unary::IsPositive) => Some(vec![0.0, 1.0]),
        Op::Argmax(_) => Some((0..graph.fan_in(id)).map(|position| position as f64).collect()),
        Op::Lookup(table) => Some(table.to_vec()),
        _ => None,
    }
}

fn cast(call: &mut Call<'_>, to: Type) -> Result<Vec<Value>> {
    let value = call.value(0)?.clone();
    if (to == Type::String) != (value.ty == Type::String) {
        return invalid("it converts between numbers and strings");
    }
    if to == Type::NearlyWhole {
        return invalid("it converts to encrypted integers; cast the model's input to floats first");
    }
    if call.graph.constant_of(value.id).is_some() {
        return Ok(vec![Value { ty: to, ..value }.converted(call.graph, |x| to.convert(x))?]);
    }
    let is_wide = matches!(to, Type::Integer { bits: 32.., is_signed: true });
    if value.ty == Type::NearlyWhole && is_wide {
        return Ok(vec![value]);
    }
    // Only a conversion that changes no value can be done. skl2onnx casts a classifier's classes to floats and back.
    let changes_nothing = match classes(call.graph, value.id) {
        _ if !to.is_whole() || to == value.ty || value.ty == Type::Bool => true,
        Some(classes) => classes.into_iter().all(|class| to.convert(class) == class),
        None => value.ty.is_whole() && is_wide,
    };
    if changes_nothing {
        Ok(vec![Value { ty: to, ..value }])
    } else {
        invalid("it rounds encrypted numbers to whole ones, or to fewer bits")
    }
}

fn concat(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let (parts, axis) = (call.all_inputs()?, call.axis(call.int("axis", 0))?);
    let mut like = call.value(0)?.clone();
    for part in call.inputs.iter().flatten() {
        if part.labels != like.labels {
            return invalid("it joins different strings");
        }
        if part.ty == Type::NearlyWhole {
            like.ty = part.ty;
        }
    }
    Ok(vec![Value { id: call.graph.concatenate(&parts, axis as isize)?, ..like }])
}

fn squeeze(call: &mut Call<'_>, x: Id) -> Result<Id> {
    let shape = call.shape(0)?;
    // A sample that stands for a batch keeps that axis, which has a length of 1 only here.
    let keeps_first = !matches!(call.batch, Batch::Whole(_)) && call.graph.constant_of(x).is_none();
    let ones = (usize::from(keeps_first)..shape.len()).filter(|&axis| shape[axis] == 1);
    let axes = call.axes(1)?.unwrap_or_else(|| ones.collect());
    call.graph.squeeze(x, &axes)
}

fn reshape(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let (x, from, mut wanted) = (call.input(0)?, call.shape(0)?, call.wholes(1)?);
    if call.int("allowzero", 0) == 0 {
        wanted
            .iter_mut()
            .zip(&from)
            .filter(|pair| *pair.0 == 0)
            .for_each(|(length, &own)| *length = own as i64);
    }
    // A model of a fixed batch size has that in its shapes, and is imported with a batch of one.
    if let (None, Some(first @ 1..)) = (call.graph.constant_of(x), wanted.first_mut())
        && let Batch::OneOf(batch) = call.batch
        && (*first as usize).is_multiple_of(batch)
    {
        *first /= batch as i64;
    }
    let known =
        checked_size(&lengths(&wanted.iter().copied().filter(|&length| length != -1).collect::<Vec<_>>()))?;
    wanted
        .iter_mut()
        .find(|length| **length == -1)
        .into_iter()
        .for_each(|free| *free = (call.graph[x].size() / known.max(1)) as i64);
    moved(call, |call, x| call.graph.reshape(x, &lengths(&wanted)))
}

fn unsqueeze(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let (signed, mut own) = (call.signed_axes(1)?.unwrap_or_default(), call.shape(0)?.into_iter());
    let ones = vec![1; own.len() + signed.len()];
    checked_size(&ones)?;
    let axes = signed
        .iter()
        .map(|&axis| crate::shape::axis(&ones, axis.try_into().unwrap_or(isize::MAX)))
        .collect::<Result<Vec<_>>>()?;
    let shape: Vec<_> =
        (0..ones.len()).map(|axis| if axes.contains(&axis) { 1 } else { own.next().unwrap_or(1) }).collect();
    moved(call, |call, x| call.graph.reshape(x, &shape))
}

/// The entries of a constant row, at indices that only the client knows.
pub(super) fn look_up(graph: &mut Graph, table: Value, mut indices: Id) -> Result<Value> {
    let Some(mut entries) = graph.constant_of(table.id).map(Vec::from) else {
        return invalid("both its table and its indices depend on the model's input");
    };
    if table.ty.is_whole() && entries.iter().any(|entry| entry.abs() >= EXACT) {
        return invalid("its labels must be below 2^53, or be strings");
    }
    // A negative index counts from the end, so any that may be one points into the table's second copy.
    if !classes(graph, indices).is_some_and(|classes| classes.iter().all(|&class| class >= 0.0)) {
        indices = graph.affine(indices, 1.0, entries.len() as f64)?;
        entries.extend_from_within(..);
    }
    checked_size(&[entries.len()])?;
    Ok(Value { id: graph.add_node(Op::Lookup(entries.into()), &[indices], &[])?, ..table })
}

/// Constant indices move elements. Any others look a class up in a constant table, which the client does.
pub(super) fn gather(call: &mut Call<'_>, axis: i64) -> Result<Vec<Value>> {
    let (axis, shape, indices) = (call.axis(axis)?, call.shape(0)?, call.input(1)?);
    if call.graph.constant_of(indices).is_none() {
        if shape.len() != 1 || !call.value(1)?.ty.is_whole() {
            return invalid(
                "its indices depend on the model's input; only a final look-up of a class's label may do that",
            );
        }
        let table = call.value(0)?.clone();
        return Ok(vec![look_up(call.graph, table, indices)?]);
    }
    let place = |index: i64| {
        Some(
            usize::try_from(if index < 0 { index.saturating_add(shape[axis] as i64) } else { index })
                .unwrap_or(usize::MAX),
        )
    };
    let taken = call.graph.take(call.input(0)?, axis, call.wholes(1)?.into_iter().map(place).collect())?;
    moved(call, |call, _| {
        call.graph.reshape(taken, &[&shape[..axis], &call.shape(1)?, &shape[axis + 1..]].concat())
    })
}

fn slice(call: &mut Call<'_>, mut x: Id) -> Result<Id> {
    let (starts, ends, shape) = (call.wholes(1)?, call.wholes(2)?, call.shape(0)?);
    let axes = call.distinct_axes(3)?.unwrap_or_else(|| (0..starts.len().min(shape.len())).collect());
    let steps = call.optional(4).map_or(Ok(vec![1; starts.len()]), |_| call.wholes(4))?;
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return invalid("it needs a start, an end, an axis and a step that is not zero for each slice");
    }
    for (((start, end), axis), step) in starts.into_iter().zip(ends).zip(axes).zip(steps) {
        let (length, stride) = (shape[axis], step.unsigned_abs().try_into().unwrap_or(usize::MAX));
        let indices: Vec<i64> = if step > 0 {
            (clamped(start, length, 0, 0)..clamped(end, length, 0, 0)).step_by(stride).collect()
        } else {
            (clamped(end, length, -1, -1) + 1..=clamped(start, length, 0, -1)).rev().step_by(stride).collect()
        };
        x = call.graph.take(x, axis, lengths(&indices).into_iter().map(Some).collect())?;
    }
    Ok(x)
}

fn split(call: &mut Call<'_>) -> Result<Vec<Value>> {
    let (axis, count) = (call.axis(call.int("axis", 0))?, call.node.output.len().max(1));
    let (length, mut start) = (call.shape(0)?[axis], 0usize);
    // Before opset 13 the sizes are an attribute.
    let sizes = match call.optional(1).map(|_| call.wholes(1)).transpose()?.or(call.ints("split")) {
        Some(sizes) => lengths(&sizes),
        None => {
            let most = length.div_ceil(count);
            (0..count).map(|part| most.min(length.saturating_sub(part * most))).collect()
        }
    };
    let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
    if total != length || sizes.len() != count || call.int("num_outputs", count as i64) != count as i64 {
        return invalid(format!(
            "it needs one part for each output, and their sizes must add up to {length}"
        ));
    }
    let part = |size: usize| {
        let own = start..start + size;
        start = own.end;
        Ok(Value {
            id: call.graph.take(call.input(0)?, axis, own.map(Some).collect())?,
            ..call.value(0)?.clone()
        })
    };
    sizes.into_iter().map(part).collect()
}

fn pad(call: &mut Call<'_>, mut x: Id) -> Result<Id> {
    let (pads, shape, filler) = (call.wholes(1)?, call.shape(0)?, call.scalar(2, 0.0)?);
    let mode = call.choice("mode", &["constant", "edge", "reflect", "wrap"])?;
    let axes = call.distinct_axes(3)?.unwrap_or_else(|| (0..shape.len()).collect());
    if pads.len() != 2 * axes.len() || shape.contains(&0) || call.value(0)?.ty == Type::String {
        return invalid("it needs numbers, and two pads for each axis");
    }
    // This broadcasts with the result. It is 1 where that has one of the input's elements, and 0 where it has the filler.
    let mut inside = call.graph.scalar(1.0)?;
    for (position, &axis) in axes.iter().enumerate() {
        let sources = padded(shape[axis] as i64, pads[position], pads[axes.len() + position], mode)?;
        if filler != 0.0 && sources.contains(&None) {
            let mut along = vec![1; shape.len() - axis];
            along[0] = sources.len();
            let own: Vec<_> = sources.iter().map(|source| f64::from(source.is_some())).collect();
            let own = call.graph.constant(&along, &own)?;
            inside = call.graph.mul(inside, own)?;
        }
        x = call.graph.take(x, axis, sources)?;
    }
    if call.graph[inside].shape.is_empty() {
        return Ok(x);
    }
    let (filler, outside) = (call.graph.scalar(filler)?, call.graph.affine(inside, -1.0, 1.0)?);
    let border = call.graph.masked(filler, outside)?;
    call.graph.add(x, border)
}

/// Where each element along a padded axis comes from. A negative pad cuts elements off before the other pad can repeat them.
fn padded(length: i64, before: i64, after: i64, mode: &str) -> Result<Vec<Option<usize>>> {
    checked_size(&lengths(&[before.saturating_abs().saturating_add(after.saturating_abs())]))?;
    let first = -before.min(0);
    let kept = length - first + after.min(0);
    if mode != "constant" && kept <= 0 {
        return invalid("its negative pads leave no element to repeat");
    }
    let source = |i: i64| match mode {
        "constant" => (0..kept).contains(&i).then_some(i),
        "edge" => Some(i.clamp(0, kept - 1)),
        "reflect" => Some(kept - 1 - (i.rem_euclid((2 * kept - 2).max(1)) - (kept - 1)).abs()),
        _ => Some(i.rem_euclid(kept)),
    };
    Ok((-before..length + after).map(|i| Some((first + source(i - first)?) as usize)).collect())
}
