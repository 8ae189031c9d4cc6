//! The TFHE family on the CPU: how threads share each call.

use parking_lot::Mutex;
use rayon::prelude::*;

use super::{
    ALIGN, Buffer, Cpu, MAX_GROUP, accumulator, classic, combine, keyswitch, multi_bit, words, words_mut,
    zeroed,
};
use crate::tfhe::{HostKey, Kind, LARGE, N};
use crate::{Inputs, Result, Rows, Runs, kernels};

/// A key in the layout of one vector level.
pub(super) struct Key {
    lanes: usize,
    keyswitch: Buffer<u32>,
    bootstrap: Buffer<f64>,
}

impl Cpu {
    fn key<'a>(&self, inputs: Inputs<'a>) -> Result<&'a Key> {
        Some(inputs.storage::<Key>()?)
            .filter(|key| key.lanes == self.level.lanes())
            .ok_or_else(crate::backend::foreign)
    }

    /// Cuts a batch into groups of nearly one size, the same number for every thread.
    fn groups(&self, count: usize) -> impl IndexedParallelIterator<Item = std::ops::Range<usize>> {
        let groups = count.div_ceil(MAX_GROUP).next_multiple_of(self.workers.threads()).min(count);
        (0..groups).into_par_iter().with_max_len(1).map(move |i| i * count / groups..(i + 1) * count / groups)
    }

    pub(super) fn load_key(&self, key: &HostKey) -> Result<Key> {
        let keyswitch = keyswitch::load(key.shape().switch(), key.keyswitch())?;
        let mut bootstrap = zeroed(key.bootstrap().len())?;
        self.transform_key(key, &mut bootstrap)?;
        Ok(Key { lanes: self.level.lanes(), keyswitch, bootstrap })
    }
}

impl Runs<kernels::Combine> for Cpu {
    fn execute(&self, call: &kernels::Combine, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (width, from) = (to.width(), words(inputs.source(0)?)?);
        let work = words_mut(to)?.par_chunks_mut(width).zip(&call.sums).with_min_len(MAX_GROUP);
        self.workers.for_each(work, |(to, sum)| self.level.run(combine::Combine { from, sum, to }))
    }
}

/// Reading the key costs more than multiplying by it. So threads share a group's coefficients rather than its
/// ciphertexts, and the key is read once for the whole group.
impl Runs<kernels::Keyswitch> for Cpu {
    fn execute(&self, call: &kernels::Keyswitch, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (shape, key) = (inputs.key()?, &self.key(inputs)?.keyswitch[..]);
        let (from, count) = (inputs.source(0)?, call.count);
        let switch = shape.switch();
        let (stride, parts) = (keyswitch::stride(switch), self.workers.threads());
        let groups = words(from)?[..count * LARGE].par_chunks(2 * MAX_GROUP * LARGE);
        let groups =
            groups.zip(words_mut(to)?[..count * shape.small()].par_chunks_mut(2 * MAX_GROUP * shape.small()));
        let switch_group = |(from, total): (&[u32], &mut [u32])| {
            total.fill(0);
            let total = Mutex::new(total);
            (0..parts).into_par_iter().try_for_each(|part| {
                self.workers.with_scratch(|stack| {
                    let (to, _) = stack.make_aligned_raw(from.len() / LARGE * stride, ALIGN);
                    let coefficients = part * LARGE / parts..(part + 1) * LARGE / parts;
                    self.level.run(keyswitch::Keyswitch { switch, key, from, coefficients, to });
                    let mut total = total.lock();
                    for (total, part) in total.chunks_mut(shape.small()).zip(to.chunks(stride)) {
                        total
                            .iter_mut()
                            .zip(part)
                            .for_each(|(total, part)| *total = total.wrapping_add(*part));
                    }
                })
            })
        };
        self.workers.run(|| groups.try_for_each(switch_group))
    }
}

impl Runs<kernels::Bootstrap> for Cpu {
    fn execute(&self, call: &kernels::Bootstrap, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (shape, key) = (inputs.bootstrap_key()?, &self.key(inputs)?.bootstrap[..]);
        let (from, to) = (words(inputs.source(0)?)?, Mutex::new(words_mut(to)?));
        let lookups = &call.lookups;
        let tables = &self.tables;
        let idle_threads = lookups.len() < self.workers.threads();
        let rotate = |group: std::ops::Range<usize>| {
            let from = &from[group.start * shape.small()..group.end * shape.small()];
            let lookups = &lookups[group];
            self.workers.with_scratch(|stack| {
                let (accumulators, stack) = stack.make_aligned_raw(lookups.len() * 2 * N, ALIGN);
                let ciphertexts = from.chunks(shape.small()).zip(lookups);
                for ((from, lookup), pair) in ciphertexts.zip(accumulators.chunks_mut(2 * N)) {
                    accumulator::start(lookup, accumulator::body_power(shape.kind, from), pair);
                }
                match shape.kind {
                    Kind::Classic => {
                        self.level.run(classic::Classic { tables, shape, key, from, accumulators, stack })
                    }
                    Kind::MultiBit => multi_bit::MultiBit { tables, shape, key, from }.rotate(
                        self.level,
                        idle_threads,
                        accumulators,
                        stack,
                    ),
                }
                let mut to = to.lock();
                for (lookup, pair) in lookups.iter().zip(accumulators.chunks(2 * N)) {
                    for (sample, row) in lookup.samples() {
                        accumulator::extract(
                            pair,
                            sample * N / 2,
                            lookup.offset,
                            &mut to[row as usize * LARGE..],
                        );
                    }
                }
            })
        };
        self.workers.run(|| self.groups(lookups.len()).try_for_each(rotate))
    }
}
