//! The bootstrap's key layout and launches.

use std::ops::Range;

use lockstep_reference::cpu::Cpu;
use lockstep_reference::tfhe::{GGSW, HostKey, Kind, N, Shape};
use lockstep_reference::twiddles::{POINTS, twiddle};
use lockstep_reference::{Fault, Result, host_words};
use ocl::core::{ArgVal, Double16};

use crate::backend::Options;
use crate::buffers::{Buffer, Scratch, Table, arguments};
use crate::hopper;
use crate::programs::{Program, Variant};
use crate::queue::Queue;
use crate::tuning::Target;

/// Work-items in a group of a blind rotation.
pub(crate) const ITEMS: usize = 128;
/// The most ciphertexts that a work-item makes bundles for. Their powers and the roots fill the 40 KiB of local memory that
/// every device must have.
pub(crate) const WALK: usize = 256;
/// Words in a GGSW ciphertext's spectra.
pub(crate) const ENTRY: usize = 2 * GGSW;
/// Polynomials that are transformed and uploaded at a time, which bounds the host's memory. They are whole multi-bit steps.
const UPLOAD: usize = 512;

/// Puts the bootstrap key on the device, as spectra: in the order of Hopper's tensor cores, or the portable one.
pub(crate) fn upload(queue: &mut Queue, host: &Cpu, key: &HostKey, in_fragments: bool) -> Result<Buffer> {
    let polynomials = key.bootstrap().len() / N;
    let spectra = queue.alloc(key.shape().entries() * ENTRY)?;
    let mut part = host_words::<[f64; 2]>(UPLOAD.min(polynomials) * POINTS)?;
    for first in (0..polynomials).step_by(UPLOAD) {
        let part = &mut part[..UPLOAD.min(polynomials - first) * POINTS];
        if in_fragments {
            host.key_spectra(key, first, |point| point, part)?;
            hopper::into_fragments(part);
        } else {
            host.key_spectra(key, first, |point| point % 4 * (POINTS / 4) + point / 4, part)?;
        }
        queue.write(&spectra, first * 2 * N, part)?;
    }
    Ok(spectra)
}

/// Cuts some steps into runs. While the chains take one run, the compute units that they leave idle make the bundles of the next.
/// The first run is short, because nothing hides the making of its bundles. Each later one is as long as can be made in time.
fn runs(steps: Range<usize>, chains: usize, units: usize) -> impl Iterator<Item = Range<usize>> {
    const FIRST: usize = 6;
    let first = if 3 * chains <= 2 * units { FIRST } else { steps.len() };
    let run =
        move |start: usize, length: usize| (start < steps.end).then(|| start..steps.end.min(start + length));
    // A step's bundles take as long as a step of the chains if there are about as many chains as compute units.
    std::iter::successors(run(steps.start, first), move |last| {
        run(last.end, (last.len() * units).div_ceil(chains + units / 12))
    })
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
        let (units, kind) = (queue.device.units, self.shape.kind);
        let is_hopper = queue.tuning.target == Target::Hopper;
        if hopper::takes(queue, kind) {
            // SAFETY: the caller vouches for the batch.
            return unsafe { hopper::multi_bit(queue, self, count, options.crowded) };
        }
        let wave = match kind {
            Kind::Classic => 12 * units,
            Kind::MultiBit => (6 * units).min(queue.largest_buffer() / ENTRY).max(1),
        };
        for first in (0..count).step_by(wave) {
            let wave = first..count.min(first + wave);
            // A staged rotation fills a compute unit's local memory. Where doubles are slow, the key's latency does not matter.
            let is_narrow = queue.tuning.fast_doubles && wave.len() <= units * if is_hopper { 1 } else { 2 };
            let variant = queue.tuning.variant.unwrap_or(if is_narrow {
                Variant::Latency
            } else {
                Variant::Throughput
            });
            let (program, items) = match variant {
                Variant::Latency if is_hopper => (Program::Staged(kind, variant), ITEMS + hopper::WARP),
                _ => (Program::Rotation(kind, variant), ITEMS),
            };
            // SAFETY: the wave is a part of the batch, for which the caller vouches.
            unsafe {
                match kind {
                    Kind::Classic => {
                        self.rotate(queue, (program, "classic"), first, [wave.len(), items], self.key, &[])
                    }
                    Kind::MultiBit => self.multi_bit(queue, program, &wave, options.bundle_bytes),
                }
            }?;
        }
        Ok(())
    }

    /// Makes as many bundles as fit, and takes the chains through them, until all steps are done.
    unsafe fn multi_bit(
        &self,
        queue: &mut Queue,
        program: Program,
        wave: &Range<usize>,
        budget: u64,
    ) -> Result<()> {
        let (count, total, device) = (wave.len(), self.shape.steps(), queue.device);
        let budget = budget.min(device.memory / 8).min(device.largest_buffer) as usize / 4;
        let mut steps = (budget / (count * ENTRY)).clamp(1, total);
        let states = queue.growing_scratch(Scratch::States, count * ENTRY / 2)?;
        let bundles = loop {
            match queue.scratch_up_to(Scratch::Large, steps * count * ENTRY, budget) {
                Err(Fault::OutOfMemory(_)) if steps > 1 => steps /= 2,
                bundles => break bundles?,
            }
        };
        let steps = total.div_ceil(total.div_ceil(steps));
        let makers = 2 * POINTS / ITEMS * count.div_ceil(WALK);
        let roots = queue.table(Table::HalfRoots)?;
        for first_stored in (0..total).step_by(steps) {
            let stored = first_stored..total.min(first_stored + steps);
            // The first launch only makes bundles, and the last one makes none.
            let mut ready = first_stored..first_stored;
            for next in
                runs(stored.clone(), count, device.units).chain(std::iter::once(stored.end..stored.end))
            {
                let chains = if ready.is_empty() { 0 } else { count };
                let sizes = [count, chains, first_stored, ready.start, ready.end].map(|size| size as u32);
                let mut more: Vec<_> = sizes.iter().map(ArgVal::scalar).collect();
                more.extend(arguments(&[&states, self.key, &roots, &bundles], &[]));
                let grid = [chains + next.len() * makers, ITEMS];
                // SAFETY: `bundles` has `steps` entries and `states` an accumulator for each of the wave.
                unsafe { self.rotate(queue, (program, "multi_bit"), wave.start, grid, &bundles, &more) }?;
                ready = next;
            }
        }
        Ok(())
    }

    /// Launches blind rotations through `entries`, from ciphertext `first` on. `more` are the arguments that only this kernel has.
    ///
    /// # Safety
    /// The batch must have every ciphertext that the grid takes, and the rest must be what the kernel needs for them.
    pub unsafe fn rotate(
        &self,
        queue: &mut Queue,
        kernel: (Program, &'static str),
        first: usize,
        [groups, items]: [usize; 2],
        entries: &Buffer,
        more: &[ArgVal<'_>],
    ) -> Result<()> {
        let nodes = queue.table(Table::Nodes)?;
        let first_pass = Double16::from(std::array::from_fn(|i| twiddle((i & !1).max(1))[i % 2]));
        let sizes = [self.shape.dimension, first].map(|size| size as u32);
        let mut arguments =
            [self.from, self.lookups, self.to, entries, &nodes].map(Buffer::argument).to_vec();
        arguments.extend([ArgVal::vector(&first_pass), ArgVal::scalar(&sizes[0]), ArgVal::scalar(&sizes[1])]);
        arguments.extend_from_slice(more);
        // SAFETY: a group touches only its own ciphertext, lookup and row, and the buffers that the caller vouches for.
        unsafe { queue.launch(kernel, [groups, 1], items, &arguments) }
    }
}
