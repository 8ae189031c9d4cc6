//! A program's steps on clear numbers, with the same polynomials and with noise of the scheme's size.

use std::fmt;

use super::Program;
use super::samples::{Block, Rows, append, for_blocks};
use super::step::{Step, Work, last_uses};
use crate::Result;
use crate::ckks::approximation::chebyshev;
use crate::ckks::graph::{Graph, Values};
use crate::ckks::precision::power_of_two;
use crate::ckks::{Params, Tensor};

/// The standard deviations that are added to a slot.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    rescaling: f64,
    bootstrap: f64,
}

impl Noise {
    /// More than any ring has, for use before the ring is chosen.
    pub const LARGEST: Self = Self { rescaling: 2e-8, bootstrap: 0.0 };

    /// Rounding adds a variance of 1/12 to each coefficient of a mask, which a ternary secret and the slots' sum each magnify.
    pub fn of(params: &Params) -> Self {
        Self { rescaling: params.slots() as f64 / 3.0 / power_of_two(params.scale_bits()), bootstrap: 1.3e-7 }
    }

    fn of_step(self, step: &Step) -> f64 {
        let own = match &step.work {
            // This is the noise of encryption, which large weights may magnify.
            Work::Input => 0.2,
            // The first term's noise is magnified most, by the series' slope.
            Work::Series(coefficients) => coefficients
                .iter()
                .zip(0..)
                .map(|(c, k)| c * c * f64::from(k * k))
                .sum::<f64>()
                .sqrt()
                .max(1.0),
            Work::Linear | Work::Product => 1.0,
        };
        self.rescaling * own + if step.is_refreshed { self.bootstrap } else { 0.0 }
    }
}

/// A value that left the range which its polynomial or its bootstrap needs. That sample's results may be wrong. Under encryption
/// they are refused if they are far off, and so may be those of the samples that share its ciphertexts.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Excursion {
    /// The sample's place in the batch.
    pub sample: usize,
    /// The model's name for the layer.
    pub layer: String,
    /// The element's place in the layer, in row-major order.
    pub element: usize,
    /// The element.
    pub value: f64,
    /// The least and the greatest that it may be.
    pub range: [f64; 2],
}

impl fmt::Display for Excursion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sample, layer, element, value, range: [low, high] } = self;
        write!(
            f,
            "in sample {sample}, element {element} of `{layer}` is {value:.4e}, outside its range of {low:.4e} to {high:.4e}; "
        )?;
        f.write_str("compile with such samples too, or with a larger margin")
    }
}

/// What [`Program::simulate`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Simulation {
    /// What the results would decrypt to.
    pub outputs: Vec<Tensor>,
    /// The first excursion of each sample that has any, in order.
    pub excursions: Vec<Excursion>,
}

/// Uniform noise with a variance of 1, from SplitMix64.
fn noise(seed: u64) -> f64 {
    let mixed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    f64::from((mixed >> 32) as i32) * (1.732 / 2_147_483_648.0)
}

fn slots_of(
    graph: &Graph,
    steps: &[Step],
    step: &Step,
    known: &[Vec<f64>],
    samples: usize,
) -> Result<Vec<f64>> {
    let copy = |input: usize| crate::fallible::collect(known[input].len(), known[input].iter().copied());
    if step.work == Work::Linear {
        let mut values = Values::new();
        for &input in &step.inputs {
            let Step { node, frame, .. } = &steps[input];
            frame.denormalise(&graph[*node].shape, values.entry(*node).or_insert(copy(input)?));
        }
        graph.run(
            &graph.region(&[step.node], |id| values.contains_key(&id)),
            samples,
            &mut values,
            |_| false,
            |_, _| {},
        )?;
        let mut result = values.remove(&step.node).unwrap_or_default();
        step.frame.normalise(&graph[step.node].shape, &mut result);
        return Ok(result);
    }
    let mut result = copy(step.inputs[0])?;
    match &step.work {
        Work::Series(coefficients) => chebyshev::evaluate_in_place(coefficients, &mut result),
        _ => result.iter_mut().zip(&known[step.inputs[1]]).for_each(|(a, b)| *a *= b),
    }
    Ok(result)
}

/// Runs the steps on a block, and shows each one's slots to `visit`. Gives the result, and the excursions.
fn run(
    graph: &Graph,
    steps: &[Step],
    block: Block,
    sizes: Noise,
    mut visit: impl FnMut(usize, &[f64]),
) -> Result<(Vec<f64>, Vec<Excursion>)> {
    let (Block { first, samples, mut values }, last_uses) = (block, last_uses(steps));
    let mut is_bounded: Vec<_> = steps.iter().map(|step| step.is_refreshed).collect();
    steps
        .iter()
        .filter(|step| matches!(step.work, Work::Series(_)))
        .for_each(|step| is_bounded[step.inputs[0]] = true);
    let (mut known, mut excursions) = (Vec::new(), vec![None; samples]);
    steps[0].frame.normalise(&graph[0].shape, &mut values);
    for (index, step) in steps.iter().enumerate() {
        let mut slots = if index == 0 {
            std::mem::take(&mut values)
        } else {
            slots_of(graph, steps, step, &known, samples)?
        };
        let (deviation, frame) = (sizes.of_step(step), step.frame.of(&graph[step.node].shape));
        for (element, slots) in slots.chunks_mut(samples).enumerate() {
            for ((slot, excursion), sample) in slots.iter_mut().zip(&mut excursions).zip(first..) {
                *slot += deviation
                    * noise(
                        ((sample as u64) << 40 ^ (index as u64) << 24 ^ element as u64)
                            .wrapping_mul(0x9e37_79b9_7f4a_7c15),
                    );
                if is_bounded[index] && slot.abs() > 1.0 + 1e-6 && excursion.is_none() {
                    let ((centre, scale), layer) = (frame(element), graph[step.node].name.to_string());
                    *excursion = Some(Excursion {
                        sample,
                        layer,
                        element,
                        value: centre + scale * *slot,
                        range: [centre - scale, centre + scale],
                    });
                }
            }
        }
        visit(index, &slots);
        known.push(slots);
        step.inputs
            .iter()
            .filter(|&&input| last_uses[input] == index)
            .for_each(|&input| known[input] = Vec::new());
    }
    let (mut result, last) = (known.pop().unwrap_or_default(), &steps[steps.len() - 1]);
    last.frame.denormalise(&graph[last.node].shape, &mut result);
    Ok((result, excursions.into_iter().flatten().collect()))
}

/// Each step's error on some samples, and the result's as a share of its true values' deviation from sample to sample. That is
/// the worst among the result's parts, which have these widths.
pub(super) fn errors(
    graph: &Graph,
    steps: &[Step],
    rows: Rows<'_>,
    parts: &[usize],
    noise: Noise,
) -> Result<(Vec<f64>, f64)> {
    let result = steps[steps.len() - 1].node;
    let region = graph.region(&[result], |id| id == 0);
    let each = |block: Block| {
        let (mut exact, mut squares, samples) =
            (Values::from([(0, block.values.clone())]), Vec::new(), block.samples);
        graph.run(&region, samples, &mut exact, |id| steps.iter().any(|step| step.node == id), |_, _| {})?;
        let (found, _) = run(graph, steps, block, noise, |index, slots| {
            let (Step { node, frame, .. }, mut values) = (&steps[index], slots.to_vec());
            frame.denormalise(&graph[*node].shape, &mut values);
            squares.push(
                values.iter().zip(&exact[node]).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
                    / graph[*node].size() as f64,
            );
        })?;
        Ok((squares, [exact.remove(&result).unwrap_or_default(), found], samples))
    };
    let (mut squares, mut exact, mut found) = (vec![0.0; steps.len()], Vec::new(), Vec::new());
    for_blocks(graph, rows, each, |(own, results, samples)| {
        squares.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
        append(&mut exact, &results[0], samples).and(append(&mut found, &results[1], samples))
    })?;
    let (count, width) = (rows.len() as f64, graph[result].size());
    let variance = |element: usize| {
        let column = || exact.iter().skip(element).step_by(width);
        let mean = column().sum::<f64>() / count;
        // A result that hardly changes is judged by its size.
        column().map(|x| (x - mean) * (x - mean) + 1e-6 * x * x).sum::<f64>() / count
    };
    let root = |square: f64| if square.is_nan() { f64::INFINITY } else { square.sqrt() };
    let error = |element: usize| {
        exact.iter().zip(&found).skip(element).step_by(width).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
            / count
    };
    let (mut first, mut share) = (0, 0.0);
    for part in parts {
        let elements = first..first + part;
        let variance =
            Some(elements.clone().map(variance).sum::<f64>()).filter(|&sum| sum > 0.0).unwrap_or(1.0);
        (first, share) = (elements.end, root(elements.map(error).sum::<f64>() / variance).max(share));
    }
    Ok((squares.into_iter().map(|sum| root(sum / count)).collect(), share))
}

impl Program {
    /// Predicts the encrypted results, with no keys. The first axis of the samples and of each output is the batch.
    ///
    /// A sample that a client would refuse is an error. A value that leaves its range inside the model is named in the result.
    pub fn simulate(&self, samples: &Tensor) -> Result<Simulation> {
        let (graph, steps, spec) = (&self.0.graph, &self.0.steps, self.client_spec());
        let (mut results, mut excursions) = (Vec::new(), Vec::new());
        let each = |block: Block| {
            Ok((block.samples, run(graph, steps, block, Noise::of(spec.params()), |_, _| {})?))
        };
        for_blocks(graph, spec.admitted(samples)?, each, |(samples, (values, own))| {
            excursions.extend(own);
            append(&mut results, &values, samples)
        })?;
        Ok(Simulation { outputs: spec.outputs_of(&results)?, excursions })
    }
}
