//! The bootstrap's key layout and launches.

use std::ops::Range;

use lockstep_reference::cpu::Cpu;
use lockstep_reference::tfhe::{GGSW, HostKey, Kind, N, Shape};
use lockstep_reference::twiddles::{POINTS, twiddle};
use lockstep_reference::{Fault, Result};
use ocl::core::{ArgVal, Double16};

use crate::backend::Options;
use crate::programs::{Program, Variant};
use crate::queue::{Buffer, Queue, Scratch, Table, arguments};

/// Work-items in a group of the bundle kernel, and of a blind rotation.
pub(crate) const ITEMS: usize = 128;
/// The most ciphertexts that a work-item of the bundle kernel walks over.
pub(crate) const WALK: usize = 200;
/// The most chains that run beside the making of their bundles. Their masks must fit the local memory that a chain has.
const OVERLAPPED: usize = 128;
/// Words in a GGSW ciphertext's spectra.
const ENTRY: usize = 2 * GGSW;
/// Polynomials that are transformed and uploaded at a time, which bounds the host's memory.
const UPLOAD: usize = 512;

/// Puts the bootstrap key on the device, as spectra.
pub(crate) fn upload(queue: &mut Queue, host: &Cpu, key: &HostKey) -> Result<Buffer> {
    let polynomials = key.bootstrap().len() / N;
    let spectra = queue.alloc(key.shape().entries() * ENTRY)?;
    let mut part = vec![[0.0; 2]; UPLOAD.min(polynomials) * POINTS];
    for first in (0..polynomials).step_by(UPLOAD) {
        let part = &mut part[..UPLOAD.min(polynomials - first) * POINTS];
        host.key_spectra(key, first, |point| point % 4 * (POINTS / 4) + point / 4, part)?;
        queue.write(&spectra, first * 2 * N, part)?;
    }
    Ok(spectra)
}

/// A batch of bootstraps whose descriptors are on the device.
pub(crate) struct Batch<'a> {
    pub shape: Shape,
    pub key: &'a Buffer,
    pub from: &'a Buffer,
    pub lookups: &'a Buffer,
    pub to: &'a Buffer,
}

impl Batch<'_> {
    /// Runs the batch in waves, each of which takes under a second even where doubles are slow.
    ///
    /// # Safety
    /// The key must have this shape, and the buffers `count` ciphertexts and lookups and every row named.
    pub unsafe fn launch(&self, queue: &mut Queue, count: usize, options: &Options) -> Result<()> {
        let units = queue.device.units;
        let wave = units * if self.shape.kind == Kind::Classic { 12 } else { 6 };
        for first in (0..count).step_by(wave) {
            let wave = first..count.min(first + wave);
            let by_size = if wave.len() <= 2 * units { Variant::Latency } else { Variant::Throughput };
            let variant = options.variant.unwrap_or(by_size);
            // SAFETY: the wave is a part of the batch, for which the caller vouches.
            unsafe {
                match self.shape.kind {
                    Kind::Classic => self.rotate(
                        queue,
                        (Program::Rotation(Kind::Classic, variant), "classic"),
                        &wave,
                        wave.len(),
                        self.key,
                        &[],
                    ),
                    Kind::MultiBit => self.multi_bit(queue, variant, &wave, options.bundle_bytes),
                }
            }?;
        }
        Ok(())
    }

    /// Takes turns between making bundles, as many as fit, and the chain that uses them.
    unsafe fn multi_bit(
        &self,
        queue: &mut Queue,
        variant: Variant,
        wave: &Range<usize>,
        budget: u64,
    ) -> Result<()> {
        let (count, total, device) = (wave.len(), self.shape.steps(), queue.device);
        let budget = budget.min(device.memory / 8).min(device.largest_buffer) as usize / 4;
        let mut steps = (budget / (count * ENTRY)).clamp(1, total);
        let states = queue.scratch(Scratch::States, count.next_power_of_two() * ENTRY / 2)?;
        let bundles = loop {
            let words = steps * count * ENTRY;
            match queue.scratch(Scratch::Large, words.next_power_of_two().min(budget).max(words)) {
                Err(Fault::OutOfMemory(_)) if steps > 1 => steps /= 2,
                bundles => break bundles?,
            }
        };
        let (steps, makers) = (total.div_ceil(total.div_ceil(steps)), 2 * POINTS / ITEMS);
        // Past three quarters of the compute units, the chains leave the makers too little.
        if queue.tuning.overlap
            && variant == Variant::Latency
            && steps == total
            && count <= OVERLAPPED.min(device.units * 3 / 4)
        {
            let (chains, kernel) = (count as u32, (Program::Overlapped, "multi_bit_overlapped"));
            let roots = queue.table(Table::Roots(N))?;
            queue.clear(&states, total)?;
            let more = [ArgVal::scalar(&chains), self.key.argument(), roots.argument(), states.argument()];
            // SAFETY: `bundles` has every entry of the wave, and `states` has room for a count at each step.
            return unsafe { self.rotate(queue, kernel, wave, count + total * makers, &bundles, &more) };
        }
        let roots = queue.table(Table::Roots(queue.tuning.target.roots()))?;
        for first_step in (0..total).step_by(steps) {
            let steps = steps.min(total - first_step);
            let sizes = [self.shape.dimension, wave.start, count, first_step, steps].map(|size| size as u32);
            let arguments = arguments(&[self.from, self.key, &roots, &bundles], &sizes[..4]);
            let groups = [steps * makers, count.div_ceil(WALK)];
            let more = [ArgVal::scalar(&sizes[3]), ArgVal::scalar(&sizes[4]), states.argument()];
            // SAFETY: `bundles` has `steps` entries and `states` an accumulator for each of the wave.
            unsafe {
                queue.launch((Program::Bundle, "bundle"), groups, ITEMS, &arguments)?;
                self.rotate(
                    queue,
                    (Program::Rotation(Kind::MultiBit, variant), "multi_bit"),
                    wave,
                    count,
                    &bundles,
                    &more,
                )?;
            }
        }
        Ok(())
    }

    /// Launches a blind rotation through `entries`. `more` are the arguments that only its kernel has.
    unsafe fn rotate(
        &self,
        queue: &mut Queue,
        kernel: (Program, &'static str),
        wave: &Range<usize>,
        groups: usize,
        entries: &Buffer,
        more: &[ArgVal<'_>],
    ) -> Result<()> {
        let nodes = queue.table(Table::Nodes)?;
        let first_pass = Double16::from(std::array::from_fn(|i| twiddle((i & !1).max(1))[i % 2]));
        let sizes = [self.shape.dimension, wave.start].map(|size| size as u32);
        let mut arguments =
            [self.from, self.lookups, self.to, entries, &nodes].map(Buffer::argument).to_vec();
        arguments.extend([ArgVal::vector(&first_pass), ArgVal::scalar(&sizes[0]), ArgVal::scalar(&sizes[1])]);
        arguments.extend_from_slice(more);
        // SAFETY: a group touches only its own ciphertext, lookup and row, and the entries.
        unsafe { queue.launch(kernel, [groups, 1], ITEMS, &arguments) }
    }
}
