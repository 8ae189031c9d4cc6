//! Clear slots that go through the same steps as a ciphertext, and log what those need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::Result;
use crate::ckks::Params;
use crate::rlwe::transform::{Diagonals, Transform};

/// What a computation has needed so far.
#[derive(Default)]
pub(super) struct Log {
    /// The levels that a bootstrap leaves, if there can be any.
    pub depth_between_bootstraps: Option<usize>,
    /// The most levels that a value has taken since it was fresh or refreshed, or has needed at once.
    pub depth: usize,
    /// The largest magnitude of any slot.
    pub largest: f64,
    /// The same for each ciphertext that has been refreshed.
    pub refreshed: Vec<f64>,
    /// Each step, with the fewest levels that a value had taken when it was rotated by it.
    pub rotations: BTreeMap<isize, usize>,
}

/// The clear slots that stand for one ciphertext. It is refreshed where that would be. Clones share their bootstrap.
#[derive(Clone)]
pub(super) struct Trace {
    pub slots: Arc<[f64]>,
    /// The levels that it has taken since it was fresh or refreshed.
    depth: usize,
    /// The numbers of the bootstraps in its past.
    past: Arc<BTreeSet<usize>>,
    /// Its own bootstrap, with that one's number.
    bootstrap: Arc<OnceLock<(usize, Self)>>,
    pub log: Arc<Mutex<Log>>,
}

fn largest(slots: &[f64]) -> f64 {
    slots.iter().fold(0.0, |largest, slot| slot.abs().max(largest))
}

impl Trace {
    pub fn new(slots: Arc<[f64]>, log: &Arc<Mutex<Log>>) -> Self {
        let empty =
            Self { slots, depth: 0, past: Arc::default(), bootstrap: Arc::default(), log: log.clone() };
        empty.next(empty.slots.clone(), 0)
    }

    /// A result of this value that takes some more levels.
    fn next(&self, slots: Arc<[f64]>, levels: usize) -> Self {
        let (so_far, depth) = (&mut *self.log.lock(), self.depth + levels);
        so_far.depth = so_far.depth.max(depth);
        so_far.largest = so_far.largest.max(largest(&slots));
        Self { slots, depth, bootstrap: Arc::default(), ..self.clone() }
    }

    /// The same slots, refreshed if they can be and lack room for a chain of products.
    pub fn with_depth(&self, depth: usize) -> Self {
        {
            let mut log = self.log.lock();
            let Some(most) = log.depth_between_bootstraps else { return self.clone() };
            log.depth = log.depth.max(depth);
            if self.depth == 0 || self.depth + depth <= most {
                return self.clone();
            }
        }
        let refresh = || {
            let refreshed = &mut self.log.lock().refreshed;
            refreshed.push(largest(&self.slots));
            let past = Arc::new(self.past.iter().copied().chain([refreshed.len()]).collect());
            (refreshed.len(), Self { depth: 0, past, bootstrap: Arc::default(), ..self.clone() })
        };
        self.bootstrap.get_or_init(refresh).1.clone()
    }

    /// The value to combine with another: its bootstrap, if the other was made from that and has more levels.
    fn beside(&self, other: &Self) -> Self {
        match self.bootstrap.get() {
            Some((number, refreshed)) if other.depth < self.depth && other.past.contains(number) => {
                refreshed.clone()
            }
            _ => self.clone(),
        }
    }

    /// Its slots combined with clear ones, which repeat as often as they must.
    pub fn with(&self, others: &[f64], combine: fn(f64, f64) -> f64, levels: usize) -> Self {
        let slots = self.slots.iter().zip(others.iter().cycle()).map(|(&a, &b)| combine(a, b));
        self.with_depth(levels).next(slots.collect(), levels)
    }

    pub fn zip(&self, other: &Self, combine: fn(f64, f64) -> f64, levels: usize) -> Self {
        let (a, b) = (self.with_depth(levels), other.with_depth(levels));
        let (a, b) = (a.beside(&b), b.beside(&a));
        let both = Self { depth: a.depth.max(b.depth), past: Arc::new(&*a.past | &b.past), ..a };
        both.next(both.slots.iter().zip(&*b.slots).map(|(&a, &b)| combine(a, b)).collect(), levels)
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
        self.next((0..self.slots.len()).map(|i| self.slot(i, step)).collect(), 0)
    }

    pub fn transform(&self, transform: &Transform<Params>) -> Result<Vec<Self>> {
        let count = self.slots.len();
        transform.usual_plan(count)?.steps().for_each(|step| self.note_rotation(step as isize));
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
            self.with_depth(1).next(slots.into(), 1)
        };
        Ok(transform.outputs.iter().map(output).collect())
    }
}
