//! A program's steps on an evaluator.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use num_complex::Complex64;

use super::step::{Step, Work, last_uses};
use super::transforms::Transforms;
use super::{EncryptedBatch, Program};
use crate::ckks::array::uniform;
use crate::ckks::{Evaluator, Fhe, Params};
use crate::progress::checkpoint;
use crate::rlwe::parallel::map_each;
use crate::rlwe::plaintext::COMPACT;
use crate::rlwe::polynomial::{Series, Terms};
use crate::rlwe::sealed::{ClearOperand, Scheme};
use crate::{Error, Result};

/// A program keeps its plaintexts in NTT form if they take no more bytes than this. Otherwise each has one limb until it is used.
const EXPANDED_BYTES: u64 = 2 << 30;

/// The transforms of each linear step.
type Prepared = Vec<Option<Transforms>>;

impl Program {
    /// The bytes that the plaintexts take on a device, and whether they are kept in NTT form.
    pub(super) fn plaintext_bytes(&self) -> (u64, bool) {
        let params = self.client_spec().params();
        let limb = 16 * params.slots() as u64;
        let of = |bytes: &dyn Fn(&Step, u64) -> u64| {
            let own = |step: &Step| {
                step.report.diagonals as u64 * bytes(step, (params.base + step.level + 1) as u64)
            };
            self.0.steps.iter().map(own).sum()
        };
        // A plaintext with a short period is always in NTT form, and has only that period's words.
        let short = |step: &Step| {
            let inputs = step.inputs.iter().map(|&input| self.0.steps[input].packing.span());
            let period = inputs.fold(step.packing.span(), usize::max) * self.client_spec().batch();
            (period * COMPACT <= params.slots()).then_some(16 * period as u64)
        };
        let expanded = of(&|step, limbs| 2 * limbs * short(step).unwrap_or(limb));
        if expanded <= EXPANDED_BYTES {
            (expanded, true)
        } else {
            (of(&|step, limbs| short(step).map_or(limb, |short| limbs * short)), false)
        }
    }

    fn prepare(&self) -> Result<Prepared> {
        let (graph, steps, slots, is_kept) =
            (&self.0.graph, &self.0.steps, self.client_spec().slots(), self.plaintext_bytes().1);
        let each = |step: &Step| {
            (step.work == Work::Linear)
                .then(|| Transforms::new(graph, steps, step, slots, is_kept))
                .transpose()
        };
        map_each(steps, each).into_iter().collect()
    }
}

/// The same slots with no more than this depth left.
fn lowered(value: &Fhe, level: usize) -> Fhe {
    value.apply("run", |server, value| match server.params.base + level {
        limbs if limbs < Params::limbs(value) => Params::lower(server, value, limbs),
        _ => Ok(value.clone()),
    })
}

fn linear(transforms: &Transforms, inputs: &[Vec<Fhe>]) -> Result<Vec<Fhe>> {
    let add = |sums: &mut BTreeMap<usize, Fhe>, piece: usize, term: Fhe| {
        let sum = sums.remove(&piece).map_or(term.clone(), |sum| sum + &term);
        sums.insert(piece, sum);
    };
    let mut totals = BTreeMap::new();
    for (term, input) in transforms.terms.iter().zip(inputs) {
        let mut sums = BTreeMap::new();
        for (piece, targets, transform) in &term.blocks {
            let server = &input[*piece].server;
            for (&target, output) in
                targets.iter().zip(Params::transform(server, input[*piece].value()?, transform)?)
            {
                add(&mut sums, target, Fhe::new(server, Ok(output)));
            }
        }
        for (piece, sum) in sums {
            add(&mut totals, piece, term.folds.iter().fold(sum, |sum, &step| sum.rotate(step) + &sum));
        }
    }
    let piece = |(piece, constants)| {
        let total = totals.remove(&piece).unwrap_or_else(|| &inputs[0][0] * 0.0);
        total.apply("run", |server, total| {
            Params::add_clear(server, total, ClearOperand::Slots(constants), false)
        })
    };
    Ok(transforms.constants.iter().enumerate().map(piece).collect())
}

impl Evaluator {
    /// Runs a program on encrypted samples, and gives their results. The key must come from the program's
    /// [spec](Program::client_spec).
    ///
    /// The first run encodes the weights, which then stay on the device until another program runs. The bytes of the results depend
    /// only on the key, the program and the samples' bytes.
    pub fn run(&self, program: &Program, samples: &EncryptedBatch) -> Result<EncryptedBatch> {
        let spec = program.client_spec();
        spec.admit(samples, false)?;
        let prepare = || program.prepare().map(|prepared| Arc::new(prepared) as Arc<dyn Any + Send + Sync>);
        let prepared = self.server.program.get(&self.server.ring, program.0.digest, true, prepare)?;
        let prepared: &Prepared = prepared
            .downcast_ref()
            .ok_or_else(|| Error::Internal("a prepared program is of another kind".into()))?;
        let mut pieces = Vec::new();
        for run in samples.pieces.chunks(program.0.steps[0].pieces(spec.slots_of_sample())) {
            let input = run.iter().map(|piece| self.load(piece)).collect::<Result<_>>()?;
            pieces.extend(self.compute(uniform(self.record(&program.0.steps, prepared, input)?)?)?);
        }
        Ok(EncryptedBatch { is_result: true, pieces, ..samples.clone() })
    }

    fn record(&self, steps: &[Step], prepared: &Prepared, input: Vec<Fhe>) -> Result<Vec<Fhe>> {
        let (mut values, last_uses) = (vec![input], last_uses(steps));
        for (index, (step, transforms)) in steps.iter().zip(prepared).enumerate().skip(1) {
            checkpoint(index, steps.len())?;
            let operand = |&input: &usize| {
                values[input].iter().map(|piece| lowered(piece, step.level + step.depth())).collect()
            };
            let inputs: Vec<Vec<Fhe>> = step.inputs.iter().map(operand).collect();
            step.inputs
                .iter()
                .filter(|&&input| last_uses[input] == index)
                .for_each(|&input| values[input].clear());
            let pieces = match (&step.work, transforms) {
                (_, Some(transforms)) => linear(transforms, &inputs)?,
                (Work::Series(coefficients), _) => {
                    let coefficients: Vec<_> = coefficients.iter().map(Complex64::from).collect();
                    inputs[0]
                        .iter()
                        .map(|piece| Series::new(piece, Terms::Chebyshev, &coefficients).evaluate())
                        .collect()
                }
                _ => inputs[0].iter().zip(&inputs[1]).map(|(a, b)| a * b).collect(),
            };
            drop(inputs);
            let pieces: Vec<_> = pieces.iter().map(|piece| lowered(piece, step.level)).collect();
            values.push(if step.is_refreshed { self.bootstrap(&pieces) } else { pieces });
            values[index].iter().try_for_each(|piece| piece.value().map(drop))?;
        }
        Ok(values.pop().unwrap_or_default())
    }
}
