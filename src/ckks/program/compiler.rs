//! From a recorded model and samples to a program.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::client::Spec;
use super::drafts::{Draft, drafts, steps_within};
use super::levels::{place, total_depth};
use super::samples::Rows;
use super::simulate::{Noise, errors};
use super::step::{Step, Work};
use super::transforms::{Slots, Transforms};
use super::{Model, Program};
use crate::ckks::builder::insecure_ring;
use crate::ckks::graph::{Graph, TRIAL_BATCH, invalid};
use crate::ckks::{Array, Params, Rotation, Tensor};
use crate::progress::checkpoint;
use crate::rlwe::parallel::map_each;
use crate::{Error, Result};

/// The samples on which a choice of polynomials is tried have at least this many results in all, and are at least so many.
const TRIAL_RESULTS: usize = 512;
const TRIAL_SAMPLES: usize = 64;
/// A deeper model is quicker with bootstraps.
const MOST_WITHOUT_BOOTSTRAPS: usize = 30;
/// The depths between bootstraps that are tried.
const DEPTHS: RangeInclusive<usize> = 4..=16;
/// Every slot is meant to be within ±1. One past 2 to this power is refused when it is decrypted.
pub(super) const MAGNITUDE_BITS: u32 = 10;

/// How a model is compiled. [`compile`](Self::compile) takes array code, and `onnx::Model::compile` a file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Compiler {
    tolerance: f64,
    margin: Option<f64>,
    batch: usize,
    /// A ring and a depth between bootstraps, for tests.
    insecure: Option<(usize, usize)>,
}

impl Default for Compiler {
    fn default() -> Self {
        Self { tolerance: 0.005, margin: None, batch: usize::MAX, insecure: None }
    }
}

/// A compiler that takes a ring of this size, however little security that gives, and bootstraps past this depth. This is for tests.
pub fn insecure_compiler(compiler: Compiler, size: usize, depth: usize) -> Compiler {
    Compiler { insecure: Some((size, depth)), ..compiler }
}

impl Compiler {
    /// The error that each output may have, as a share of its standard deviation over the samples. The default is 0.005. Both are
    /// roots of mean squares, before any final softmax or sigmoid. A smaller share takes deeper polynomials.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The factor by which each value's range is wider than the samples showed, from 1 to 100. By default it falls with the number of
    /// samples: it is 3.9 for 100, 2.2 for 1,000, and nearer 1.4 for the channels of images.
    pub fn margin(self, margin: f64) -> Self {
        Self { margin: Some(margin), ..self }
    }

    /// The most samples that share a ciphertext. By default as many do as there is room for.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Compiles a function of an array, which gives one or several. It finds all ranges itself, so it ignores those that are given,
    /// and takes [`Array::function`].
    ///
    /// The first axis of the samples is the batch, and the function must take a batch of any size. It is called twice: on a batch of
    /// one, which is compiled, and on a larger one. It is refused if a sample's results are not the same in both.
    pub fn compile<R: AsRef<[Array]>>(
        &self,
        samples: &Tensor,
        mut model: impl FnMut(&Array) -> R,
    ) -> Result<Program> {
        let Some((_, shape)) = samples.shape().split_first() else {
            return invalid("the samples need a first axis, which is the batch");
        };
        let alone = Array::record(1, shape, &mut model)?;
        let together = Array::record(TRIAL_BATCH, shape, &mut model).map_err(|error| match error {
            Error::Invalid(_) | Error::Operand { .. } => Error::Invalid(format!(
                "the function must take a batch of any size along its first axis, but fails on a batch of {TRIAL_BATCH}: {error}"
            )),
            error => error,
        })?;
        let outputs: Vec<_> = together.outputs.iter().map(|(id, _)| *id).collect();
        let advice = "keep the batch first and each sample to itself, and use neither the batch's size nor numbers that change from \
                      call to call";
        alone.check_apart(&together.graph, &outputs, samples, advice)?;
        self.compile_model(&alone, samples)
    }

    pub(crate) fn compile_model(&self, model: &Model, samples: &Tensor) -> Result<Program> {
        self.check()?;
        let (graph, tail) = model.split()?;
        let rows = super::client::rows_of(&graph[0].shape[1..], samples)?;
        if rows.len() < 2 {
            return invalid(
                "the calibration needs at least two samples to find the ranges, and should have hundreds",
            );
        }
        let drafts = drafts(&graph, rows, self.margin)?;
        let trial = rows.spread(TRIAL_SAMPLES.max(TRIAL_RESULTS / tail.width()));
        let mut steps =
            self.accurate_steps(&graph, &drafts, Rows { values: &trial, ..rows }, &tail.parts())?;
        let (params, slots) = self.choose_params(&mut steps)?;
        let rotations = plan_rotations(&graph, &mut steps, &params, slots)?;
        let (found, _) = errors(&graph, &steps, Rows { values: &trial, ..rows }, &[], Noise::of(&params))?;
        steps.iter_mut().zip(found).for_each(|(step, error)| step.report.error = error);
        let spec = Spec::new(params, rotations, slots.batch, &graph, &steps, tail);
        Program::new(graph, steps, spec)
    }

    fn check(&self) -> Result<()> {
        let Self { tolerance, margin, batch, .. } = *self;
        if !(tolerance > 0.0 && tolerance <= 1.0)
            || margin.is_some_and(|margin| !(1.0..=100.0).contains(&margin))
            || batch == 0
        {
            return invalid(
                "the tolerance must be above 0 and up to 1, the margin from 1 to 100, and the batch at least 1",
            );
        }
        Ok(())
    }

    /// Asks less and less error of every function, until the results are within the tolerance.
    fn accurate_steps(
        &self,
        graph: &Graph,
        drafts: &[Draft],
        trial: Rows<'_>,
        parts: &[usize],
    ) -> Result<Vec<Step>> {
        let (mut tried, mut least) = (Vec::new(), f64::INFINITY);
        for error in std::iter::successors(Some(2.0 * self.tolerance), |error| Some(error / 1.5)).take(30) {
            let steps = steps_within(drafts, error);
            if steps != tried {
                let share = errors(graph, &steps, trial, parts, Noise::LARGEST)?.1;
                if share <= self.tolerance {
                    return Ok(steps);
                }
                (tried, least) = (steps, least.min(share));
            }
        }
        invalid(format!(
            "no polynomials keep the results within {} of their deviation; the best err by {least:.1e} of it, so use a larger \
             tolerance, a smaller margin, or a model whose values are nearer in size",
            self.tolerance
        ))
    }

    /// Chooses the parameters and the batch, and sets each step's level.
    fn choose_params(&self, steps: &mut [Step]) -> Result<(Params, Slots)> {
        let builder = Params::builder().magnitude_bits(MAGNITUDE_BITS);
        let builder = self.insecure.iter().fold(builder, |builder, &(size, _)| insecure_ring(builder, size));
        let span = steps.iter().map(|step| step.packing.span()).max().unwrap_or(2);
        let slots = |params: &Params| {
            let batch = 1 << (params.slots() / span).clamp(1, self.batch).ilog2();
            Slots { batch, of_sample: params.slots() / batch }
        };
        let total = total_depth(steps);
        if total <= self.insecure.map_or(MOST_WITHOUT_BOOTSTRAPS, |insecure| insecure.1) {
            let params = builder.depth(total).build()?;
            place(steps, total, slots(&params).of_sample, false);
            return Ok((params.clone(), slots(&params)));
        }
        let builder = builder.bootstrapping(1.0);
        let least = steps.iter().map(Step::depth).fold(*DEPTHS.start(), usize::max);
        let shared = slots(&builder.clone().depth(least).build()?);
        let most = self.insecure.map_or(*DEPTHS.end(), |insecure| insecure.1).max(least);
        let depth =
            (least..=most).min_by_key(|&depth| place(steps, depth, shared.of_sample, true)).unwrap_or(least);
        place(steps, depth, shared.of_sample, true);
        let params = builder.depth(depth).build()?;
        Ok((params.clone(), slots(&params)))
    }
}

/// The keys that the linear steps need, each cut to the level that uses it. It also fills in those steps' reports.
fn plan_rotations(graph: &Graph, steps: &mut [Step], params: &Params, slots: Slots) -> Result<Vec<Rotation>> {
    let plan = |step: &Step| {
        if step.work != Work::Linear {
            return Ok((0, Vec::new()));
        }
        let (transforms, mut rotations) = (Transforms::new(graph, steps, step, slots, false)?, Vec::new());
        for transform in transforms.all() {
            rotations.extend(
                transform.usual_plan(params.slots())?.steps().map(|own| (own as isize, step.level + 1)),
            );
        }
        let folds = transforms
            .terms
            .iter()
            .flat_map(|term| &term.folds)
            .flat_map(|&fold| vec![(fold, step.level); step.pieces(slots.of_sample)]);
        Ok((transforms.diagonals(), rotations.into_iter().chain(folds).collect()))
    };
    let mut plans = Vec::new();
    for (done, some) in steps.chunks(16).enumerate() {
        checkpoint(16 * done, steps.len())?;
        plans.extend(map_each(some, plan).into_iter().collect::<Result<Vec<_>>>()?);
    }
    let mut depths = BTreeMap::new();
    for (step, (diagonals, rotations)) in steps.iter_mut().zip(plans) {
        (step.report.diagonals, step.report.rotations) = (diagonals, rotations.len());
        for (rotation, level) in rotations {
            depths.entry(rotation).and_modify(|depth| *depth = level.max(*depth)).or_insert(level);
        }
    }
    Ok(depths.into_iter().map(|(step, depth)| Rotation::new(step, depth)).collect())
}
