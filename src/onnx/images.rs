//! ONNX's operators on images and sequences: convolutions, pools and norms.

use super::node::{Call, IN_TRAINING, Operator, real};
use super::shapes::lengths;
use crate::Result;
use crate::ckks::graph::{Id, MAX_ELEMENTS, Unary, Window, checked_size, invalid};

pub(super) fn operator(name: &str) -> Option<Operator> {
    Some(match name {
        "Conv" => |call| real(conv(call)),
        "AveragePool" => |call| real(average_pool(call)),
        "MaxPool" => |call| real(max_pool(call)),
        "GlobalAveragePool" => {
            |call| real(call.graph.sum(call.input(0)?, &(2..call.shape(0)?.len()).collect::<Vec<_>>(), true))
        }
        "GlobalMaxPool" => |call| {
            real(
                (2..call.shape(0)?.len())
                    .try_fold(call.input(0)?, |x, axis| call.graph.extreme_along(x, axis, 1.0)),
            )
        },
        "BatchNormalization" => |call| real(batch_norm(call)),
        "LayerNormalization" => |call| real(layer_norm(call)),
        _ => return None,
    })
}

/// How a kernel moves along one axis.
#[derive(Clone, Copy)]
struct Sweep {
    length: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    pads: [usize; 2],
    /// The places where it stops.
    count: usize,
}

impl Sweep {
    /// The height of a sequence, when that is taken as an image.
    const FLAT: Self = Self { length: 1, kernel: 1, stride: 1, dilation: 1, pads: [0; 2], count: 1 };

    /// The places that the kernel meets at one stop, counted from the start of the padding.
    fn places(self, stop: usize) -> impl Iterator<Item = usize> {
        (0..self.kernel).map(move |tap| stop * self.stride + tap * self.dilation)
    }

    /// The input's index at such a place, unless that is in the padding.
    fn inside(self, place: usize) -> Option<usize> {
        place.checked_sub(self.pads[0]).filter(|&index| index < self.length)
    }
}

/// One sweep for each axis after the channels, of which there may be one or two.
fn sweeps(call: &Call<'_>, kernel: &[usize]) -> Result<Vec<Sweep>> {
    let (shape, axes) = (call.shape(0)?, kernel.len());
    let list = |name: &str, count: usize, default: usize| {
        call.ints(name).map_or(vec![default; count], |own| lengths(&own))
    };
    let (strides, dilations, pads) =
        (list("strides", axes, 1), list("dilations", axes, 1), list("pads", 2 * axes, 0));
    let sizes = [kernel, &strides, &dilations, shape.get(2..).unwrap_or_default()].concat();
    if !(1..=2).contains(&axes)
        || [shape.len(), strides.len() + 2, dilations.len() + 2, pads.len() / 2 + 2] != [axes + 2; 4]
    {
        return invalid(
            "it must work on sequences or on images, with a stride, a dilation and two pads for each axis",
        );
    }
    if sizes.contains(&0) || sizes.iter().chain(&pads).any(|&size| size > MAX_ELEMENTS) {
        return invalid(
            "a size of its input or of its kernel, a stride, a dilation or a pad is out of range",
        );
    }
    let padding = call.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let rounds_up = call.int("ceil_mode", 0) != 0;
    let sweep = |axis: usize| {
        let (length, stride, reach) =
            (shape[2 + axis], strides[axis], (kernel[axis] - 1) * dilations[axis] + 1);
        let missing = ((length.div_ceil(stride) - 1) * stride + reach).saturating_sub(length);
        let pads = match padding {
            "NOTSET" => [pads[axis], pads[axes + axis]],
            "SAME_UPPER" => [missing / 2, missing.div_ceil(2)],
            "SAME_LOWER" => [missing.div_ceil(2), missing / 2],
            _ => [0; 2],
        };
        let overhang = if rounds_up { stride - 1 } else { 0 };
        let Some(room) = (length + pads[0] + pads[1] + overhang).checked_sub(reach) else {
            return invalid("its kernel is larger than its input");
        };
        // When the count is rounded up, no window may start after the input's end.
        let most = if rounds_up { (length + pads[0]).div_ceil(stride) } else { usize::MAX };
        let count = most.min(room / stride + 1);
        checked_size(&[count, kernel[axis]]).map(|_| Sweep {
            length,
            kernel: kernel[axis],
            stride,
            dilation: dilations[axis],
            pads,
            count,
        })
    };
    (0..axes).map(sweep).collect()
}

/// The input's convolution with weights of (outputs, channels in a group) and then the kernel's axes.
fn convolved(call: &mut Call<'_>, weights: Id, sweeps: &[Sweep]) -> Result<Id> {
    let both = [if sweeps.len() == 2 { sweeps[0] } else { Sweep::FLAT }, sweeps[sweeps.len() - 1]];
    let (outer, filters) = (call.shape(0)?, call.graph[weights].shape.clone());
    let images = call.graph.reshape(call.input(0)?, &[outer[0], outer[1], both[0].length, both[1].length])?;
    let weights = call.graph.reshape(weights, &[filters[0], filters[1], both[0].kernel, both[1].kernel])?;
    let window = Window {
        stride: both.map(|own| own.stride),
        dilation: both.map(|own| own.dilation),
        padding: both.map(|own| own.pads[0]),
    };
    let result = call.graph.conv(images, weights, window, both.map(|own| own.count))?;
    call.graph.reshape(
        result,
        &[outer[0], filters[0]].into_iter().chain(sweeps.iter().map(|own| own.count)).collect::<Vec<_>>(),
    )
}

/// An input with a number for each channel, shaped to broadcast with the first.
fn by_channel(call: &mut Call<'_>, position: usize) -> Result<Id> {
    let id = call.input(position)?;
    call.graph
        .reshape(id, &[vec![call.graph[id].size()], vec![1; call.shape(0)?.len().saturating_sub(2)]].concat())
}

fn conv(call: &mut Call<'_>) -> Result<Id> {
    let filters = call.shape(1)?;
    let sweeps = sweeps(call, filters.get(2..).unwrap_or_default())?;
    if lengths(&[call.int("group", 1)])[0].checked_mul(filters[1]) != Some(call.shape(0)?[1]) {
        return invalid(format!(
            "weights of the shape {filters:?} do not fit its groups, and an input of {:?}",
            call.shape(0)?
        ));
    }
    let result = convolved(call, call.input(1)?, &sweeps)?;
    if call.optional(2).is_none() {
        Ok(result)
    } else {
        by_channel(call, 2).and_then(|bias| call.graph.add(result, bias))
    }
}

fn pool_sweeps(call: &Call<'_>) -> Result<Vec<Sweep>> {
    sweeps(call, &lengths(&call.ints("kernel_shape").unwrap_or_default()))
}

/// A convolution of each channel with ones, and then a division by the number of elements in each window.
fn average_pool(call: &mut Call<'_>) -> Result<Id> {
    let (sweeps, counts_pads, one) =
        (pool_sweeps(call)?, call.int("count_include_pad", 0) != 0, call.graph.scalar(1.0)?);
    let ones = call.graph.broadcast(
        one,
        &[call.shape(0)?[1], 1].into_iter().chain(sweeps.iter().map(|own| own.kernel)).collect::<Vec<_>>(),
    )?;
    let mut result = convolved(call, ones, &sweeps)?;
    for (later_axes, sweep) in sweeps.into_iter().rev().enumerate() {
        let counts = |&place: &usize| {
            if counts_pads {
                place < sweep.pads[0] + sweep.length + sweep.pads[1]
            } else {
                sweep.inside(place).is_some()
            }
        };
        let shares: Vec<_> = (0..sweep.count)
            .map(|stop| 1.0 / sweep.places(stop).filter(counts).count().max(1) as f64)
            .collect();
        let shares = call.graph.constant(&[sweep.count, 1][..=later_axes], &shares)?;
        result = call.graph.mul(result, shares)?;
    }
    Ok(result)
}

/// The largest along the width, and then along the height. A tap in the padding repeats one of its window that is inside.
fn max_pool(call: &mut Call<'_>) -> Result<Id> {
    let mut x = call.input(0)?;
    for (axis, sweep) in pool_sweeps(call)?.into_iter().enumerate().rev() {
        let windows: Vec<Vec<_>> = (0..sweep.count)
            .map(|stop| sweep.places(stop).map(|place| sweep.inside(place)).collect())
            .collect();
        let Some(firsts) =
            windows.iter().map(|window| window.iter().copied().flatten().next()).collect::<Option<Vec<_>>>()
        else {
            return invalid("one of its windows has only padding");
        };
        let tap = |tap: usize| {
            call.graph.take(
                x,
                2 + axis,
                windows.iter().zip(&firsts).map(|(window, &first)| window[tap].or(Some(first))).collect(),
            )
        };
        let taps = (0..sweep.kernel).map(tap).collect::<Result<Vec<_>>>()?;
        x = call.graph.extreme_of(&taps, 1.0)?;
    }
    Ok(x)
}

fn batch_norm(call: &mut Call<'_>) -> Result<Id> {
    // Before opset 14, only its further outputs show that it is in training mode.
    if call.int("training_mode", 0) != 0 || call.node.output.iter().skip(1).any(|name| !name.is_empty()) {
        return invalid(IN_TRAINING);
    }
    let (scale, bias, mean, variance) =
        (by_channel(call, 1)?, by_channel(call, 2)?, by_channel(call, 3)?, by_channel(call, 4)?);
    let padded = call.graph.affine(variance, 1.0, call.float("epsilon", 1e-5))?;
    let inverse = call.graph.unary(padded, Unary::Power(-0.5))?;
    let (factor, centred) = (call.graph.mul(scale, inverse)?, call.graph.sub(call.input(0)?, mean)?);
    let scaled = call.graph.mul(centred, factor)?;
    call.graph.add(scaled, bias)
}

fn layer_norm(call: &mut Call<'_>) -> Result<Id> {
    let (x, axes) = (call.input(0)?, Vec::from_iter(call.axis(call.int("axis", -1))?..call.shape(0)?.len()));
    let mean = call.graph.sum(x, &axes, true)?;
    let centred = call.graph.sub(x, mean)?;
    let squares = call.graph.mul(centred, centred)?;
    let variance = call.graph.sum(squares, &axes, true)?;
    let padded = call.graph.affine(variance, 1.0, call.float("epsilon", 1e-5))?;
    let inverse = call.graph.unary(padded, Unary::Power(-0.5))?;
    let standard = call.graph.mul(centred, inverse)?;
    let scaled = call.graph.mul(standard, call.input(1)?)?;
    call.optional(2).map_or(Ok(scaled), |bias| call.graph.add(scaled, bias))
}
