//! Clear slots that go through the same steps as a ciphertext, and log what those need.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::ckks::Params;
use crate::rlwe::plan::{Plan, direct_steps};
use crate::rlwe::routes::Routes;
use crate::rlwe::transform::{Diagonals, Transform};
use crate::{Error, Result};

/// What a computation has needed so far.
#[derive(Default)]
pub(super) struct Log {
    pub depth: usize,
    /// The largest magnitude of any slot.
    pub largest: f64,
    /// Each step, with the fewest levels that a value had taken when it was rotated by it.
    pub rotations: BTreeMap<isize, usize>,
}

#[derive(Clone)]
pub(super) struct Trace {
    pub slots: Arc<[f64]>,
    /// The levels that it has taken.
    pub depth: usize,
    pub log: Arc<Mutex<Log>>,
}

impl Trace {
    pub fn new(slots: Arc<[f64]>, depth: usize, log: &Arc<Mutex<Log>>) -> Self {
        let so_far = &mut *log.lock();
        so_far.depth = so_far.depth.max(depth);
        so_far.largest = slots.iter().fold(so_far.largest, |largest, slot| largest.max(slot.abs()));
        Self { slots, depth, log: log.clone() }
    }

    /// Its slots combined with others, which repeat as often as they must.
    pub fn with(&self, others: &[f64], combine: fn(f64, f64) -> f64, depth: usize) -> Self {
        Self::new(
            self.slots.iter().zip(others.iter().cycle()).map(|(&a, &b)| combine(a, b)).collect(),
            depth,
            &self.log,
        )
    }

    fn note_rotation(&self, step: isize) {
        let half = self.slots.len() as isize / 2;
        let step = half - (half - step).rem_euclid(2 * half);
        self.log
            .lock()
            .rotations
            .entry(step)
            .and_modify(|depth| *depth = self.depth.min(*depth))
            .or_insert(self.depth);
    }

    fn slot(&self, index: usize, step: isize) -> f64 {
        self.slots[index.wrapping_add_signed(step) & (self.slots.len() - 1)]
    }

    pub fn rotate(&self, step: isize) -> Self {
        self.note_rotation(step);
        Self { slots: (0..self.slots.len()).map(|i| self.slot(i, step)).collect(), ..self.clone() }
    }

    /// It is planned with keys for the first few steps and for every power of two, and needs those that the plan uses.
    pub fn transform(&self, transform: &Transform<Params>) -> Result<Vec<Self>> {
        let (count, numbers) = (self.slots.len(), transform.numbers());
        let powers = || (0..count.ilog2()).map(|log| 1 << log);
        let direct = direct_steps(numbers.iter().map(Vec::len).sum()).map(|step| step as usize);
        let keys = || direct.clone().chain(powers()).chain(powers().map(|power| count - power));
        let [babies, giants] =
            [transform.input_period, transform.output_period()].map(|period| Routes::new(period, keys()));
        let plan = Plan::cheapest(&numbers, transform.stride, &babies, &giants);
        let plan = plan.ok_or_else(|| Error::Internal("a transform has no plan".into()))?;
        plan.steps().for_each(|step| self.note_rotation(step as isize));
        let output = |diagonals: &Diagonals<_>| {
            let mut slots = vec![0.0; count];
            for (&k, entries) in diagonals {
                for &(first, entry) in entries {
                    let entry: num_complex::Complex64 = entry;
                    (first as usize..count)
                        .step_by(transform.period)
                        .for_each(|i| slots[i] += entry.re * self.slot(i, k));
                }
            }
            Self::new(slots.into(), self.depth + 1, &self.log)
        };
        Ok(transform.outputs.iter().map(output).collect())
    }
}
