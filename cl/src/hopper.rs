//! The key layout and launches of Hopper's multi-bit rotation.

use std::ops::Range;
use std::sync::Arc;

use lockstep_reference::tfhe::{GROUP, Kind};
use lockstep_reference::twiddles::POINTS;
use lockstep_reference::{Fault, Result};
use ocl::core::ArgVal;

use crate::bootstrap::{Batch, ENTRY, ITEMS};
use crate::buffers::{Buffer, Scratch, Table, arguments};
use crate::programs::{Program, Variant};
use crate::queue::Queue;
use crate::tuning::Target;

/// Work-items that run as one.
pub(crate) const WARP: usize = 32;
/// Ciphertexts whose bundles a warp makes together.
const TILE: usize = 16;
/// Bundles in the ring: half of a whole H100's cache. It always has at least four steps, to keep every maker busy.
const RING: usize = 400;
/// Words in a step's `Progress`.
const PROGRESS: usize = 96;
/// Polynomials in a step's key entries.
const STEP: usize = 4 << GROUP;

/// Whether this kind of bootstrap runs on Hopper's multi-bit kernel.
pub(crate) fn takes(queue: &Queue, kind: Kind) -> bool {
    queue.tuning.target == Target::Hopper && kind == Kind::MultiBit
}

/// Waits, and says whether a wave has ever stalled. From then on, the rescue does every wave.
pub(crate) fn has_stalled(queue: &mut Queue) -> Result<bool> {
    let mut stalled = [0];
    let flag = queue.table(Table::Stalled)?;
    queue.read(&flag, 0, &mut stalled)?;
    Ok(stalled != [0])
}

/// The flag that a stalled wave sets. The rescue's trial gets one that is set already, so that the rescue does the work.
fn stall_flag(queue: &mut Queue) -> Result<Arc<Buffer>> {
    queue.table(if queue.admissions.is_trying(Program::Rescue) { Table::Raised } else { Table::Stalled })
}

/// Steps down if the kernel has stalled. Results are right either way, so the host asks seldom: asking means waiting.
pub(crate) fn watch_for_stalls(queue: &mut Queue) -> Result<()> {
    queue.hopper_calls += 1;
    if queue.admissions.on_trial()
        || !(queue.hopper_calls.is_power_of_two() || queue.hopper_calls.is_multiple_of(1024))
    {
        return Ok(());
    }
    if has_stalled(queue)? {
        let cause = Fault::Device("its work-groups could not all run at once".into());
        queue.step_down(Program::Staged(Kind::MultiBit, Variant::Throughput), &cause);
    }
    Ok(())
}

/// Reorders whole steps of a key's spectra for `bundle_hopper.cl`: by point, four subsets, subset's parity, polynomial, part,
/// and then the two subsets that are left.
pub(crate) fn into_fragments(spectra: &mut [[f64; 2]]) {
    for step in spectra.chunks_exact_mut(STEP * POINTS) {
        let source = step.to_vec();
        for (point, fragments) in step.chunks_exact_mut(STEP).enumerate() {
            for (i, pair) in fragments.iter_mut().enumerate() {
                let (subset, polynomial, part) = (i / 16 * 4 + i / 8 % 2, i / 2 % 4, i % 2);
                *pair = [subset, subset + 2]
                    .map(|subset| source[(4 * subset + polynomial) * POINTS + point][part]);
            }
        }
    }
}

/// Cuts a batch into the fewest waves. A full wave takes the least time for each ciphertext, and one that is three quarters full
/// takes nearly as long. So all but the last are full, unless that would leave only a few for the last.
fn waves(total: usize, widest: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |first: usize| {
        let rest = total - first;
        let count = if rest > widest && rest <= widest + widest / 5 {
            rest.div_ceil(2).next_multiple_of(TILE)
        } else {
            rest
        };
        (rest > 0).then_some(first..first + count.min(widest))
    };
    std::iter::successors(from(0), move |wave| from(wave.end))
}

/// Runs a batch in the fewest waves that have at most one ciphertext on a compute unit.
///
/// # Safety
/// As for [`Batch::launch`], with a multi-bit key that is in fragments.
pub(crate) unsafe fn multi_bit(
    queue: &mut Queue,
    batch: &Batch<'_>,
    total: usize,
    crowded: bool,
) -> Result<()> {
    let units = queue.device.units * if crowded { 2 } else { 1 };
    let steps = batch.shape.steps();
    let forced = queue.tuning.variant;
    // The latency variant has no makers beside its chains, and with more chains than this the others fall behind.
    let narrow = units * 3 / 7;
    let widest = if forced == Some(Variant::Latency) { narrow } else { units };

    let ring = queue.scratch(Scratch::Large, RING.max(4 * units) * ENTRY)?;
    let powers = queue.scratch(Scratch::Products, steps * units.next_multiple_of(TILE) * (1 << GROUP) / 2)?;
    let progress = queue.scratch(Scratch::States, steps * PROGRESS)?;
    let roots = queue.table(Table::Roots)?;
    let stalled = stall_flag(queue)?;
    for Range { start: first, end } in waves(total, widest) {
        let count = end - first;
        let variant = forced.unwrap_or(if count <= narrow { Variant::Latency } else { Variant::Throughput });
        let (program, warps) =
            (Program::Staged(Kind::MultiBit, variant), if variant == Variant::Latency { 8 } else { 12 });
        // The fewer compute units are left to the makers, the more of them share with a chain.
        let beside = (9 * count.saturating_sub(units / 2)).div_ceil(units).min(4);
        let sizes = [batch.shape.dimension, first, count, (RING / count).clamp(4, 16), beside]
            .map(|size| size as u32);
        let mut more: Vec<_> = sizes[2..].iter().map(ArgVal::scalar).collect();
        more.extend(arguments(&[batch.key, &roots, &powers, &progress, &stalled], &[]));
        // SAFETY: the wave is a part of the batch. The scratch is sized above for the widest wave and the deepest ring.
        unsafe {
            let lists = arguments(&[batch.from, &powers, &progress, &stalled], &sizes[..3]);
            queue.launch((program, "multi_bit_prepare"), [count.div_ceil(TILE), steps], 2 * TILE, &lists)?;
            batch.rotate(queue, (program, "multi_bit"), first, [units, warps * WARP], &ring, &more)?;
        }
    }
    for first in (0..total).step_by(4 * units) {
        // SAFETY: the range is a part of the batch, and the ring has a bundle for each of its ciphertexts.
        unsafe { rescue(queue, batch, first..total.min(first + 4 * units), &ring) }?;
    }
    Ok(())
}

/// Queues the kernel that redoes some of a batch if any wave has stalled.
///
/// # Safety
/// As for [`multi_bit`]. The range must be a part of the batch, and `ring` must hold a bundle for each of its ciphertexts.
unsafe fn rescue(queue: &mut Queue, batch: &Batch<'_>, part: Range<usize>, ring: &Buffer) -> Result<()> {
    let roots = queue.table(Table::Roots)?;
    let stalled = stall_flag(queue)?;
    let more = arguments(&[batch.key, &roots, &stalled], &[]);
    // SAFETY: the caller vouches for the batch and the ring.
    unsafe { batch.rotate(queue, (Program::Rescue, "rescue"), part.start, [part.len(), ITEMS], ring, &more) }
}

#[cfg(test)]
mod tests {
    use lockstep_reference::samples::{Case, Family};
    use lockstep_reference::{Call, Kernel, Source, kernels};

    use super::*;
    use crate::{OpenCl, Options, bootstrap, devices};

    #[test]
    fn waves_cover_a_batch_and_are_full_where_that_pays() {
        for (total, widest) in (0..400).flat_map(|total| [1, 16, 56, 132].map(|widest| (total, widest))) {
            assert!(waves(total, widest).flatten().eq(0..total));
            assert!(waves(total, widest).all(|wave| wave.len() <= widest));
        }
        assert!(waves(188, 132).eq([0..132, 132..188]) && waves(140, 132).eq([0..80, 80..140]));
    }

    /// The rescue is plain OpenCL C, so any device can show that it reads the key's fragments rightly.
    #[test]
    fn the_rescue_gives_the_cpus_bytes_and_only_after_a_stall() -> Result<()> {
        let case = Case::with_key(Kind::MultiBit, 12, 3);
        let sample = kernels::Bootstrap::samples(&case).remove(0);
        let (Some(Source::Key(key)), Call::Bootstrap(call)) = (Family::Tfhe.source(&case)?, &sample.call)
        else {
            unreachable!()
        };
        let device = OpenCl::open(&devices()?[0], Options::default())?;
        let expected = sample.run(device.host()?, Family::Tfhe.load(&case, device.host()?)?.as_ref())?;

        let queue = &mut *device.queue()?;
        let key = &bootstrap::upload(queue, device.host()?, &key, true)?;
        let from = &queue.constant(sample.from[0].as_ref().unwrap().words())?;
        let mut found = vec![0; expected.words().len()];
        let (lookups, to) = (&queue.constant(&call.lookups)?, &queue.constant(&found)?);
        let (ring, flag) = (queue.alloc(case.batch * ENTRY)?, queue.table(Table::Stalled)?);
        for (stalled, expected) in [(0u32, &found.clone()[..]), (1, expected.words())] {
            queue.write(&flag, 0, &[stalled])?;
            // SAFETY: the buffers were made for this batch.
            unsafe {
                rescue(queue, &Batch { shape: case.shape, key, from, lookups, to }, 0..case.batch, &ring)
            }?;
            queue.read(to, 0, &mut found)?;
            assert!(found == expected, "with the flag at {stalled}");
        }
        Ok(())
    }
}
