//! The key layout and launches of Hopper's multi-bit rotation.

use lockstep_reference::Result;
use lockstep_reference::tfhe::{GROUP, Kind};
use lockstep_reference::twiddles::POINTS;
use ocl::core::ArgVal;

use crate::bootstrap::{Batch, ENTRY};
use crate::programs::{Program, Variant};
use crate::queue::{Queue, Scratch, Table, arguments};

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

/// Runs a batch in the fewest waves that have at most one ciphertext on a compute unit.
///
/// # Safety
/// As for [`Batch::launch`], with a multi-bit key that is in fragments.
pub(crate) unsafe fn multi_bit(
    queue: &mut Queue,
    batch: &Batch<'_>,
    total: usize,
    forced: Option<Variant>,
) -> Result<()> {
    let (units, steps) = (queue.device.units, batch.shape.steps());
    // The latency variant has no makers beside its chains, and with more chains than this the others fall behind.
    let narrow = units * 3 / 7;
    let widest = if forced == Some(Variant::Latency) { narrow } else { units };
    let wave = total.div_ceil(total.div_ceil(widest).max(1)).next_multiple_of(TILE).clamp(1, widest);

    let ring = queue.scratch(Scratch::Large, RING.max(4 * units) * ENTRY)?;
    let powers = queue.scratch(Scratch::Products, steps * units.next_multiple_of(TILE) * (1 << GROUP) / 2)?;
    let (progress, roots) = (queue.scratch(Scratch::States, steps * PROGRESS)?, queue.table(Table::Roots)?);
    for first in (0..total).step_by(wave) {
        let count = wave.min(total - first);
        let variant = forced.unwrap_or(if count <= narrow { Variant::Latency } else { Variant::Throughput });
        let (program, warps) =
            (Program::Staged(Kind::MultiBit, variant), if variant == Variant::Latency { 8 } else { 12 });
        // The fewer compute units are left to the makers, the more of them share with a chain.
        let beside = (9 * count.saturating_sub(units / 2)).div_ceil(units).min(4);
        let sizes = [batch.shape.dimension, first, count, (RING / count).clamp(4, 16), beside]
            .map(|size| size as u32);
        let mut more: Vec<_> = sizes[2..].iter().map(ArgVal::scalar).collect();
        more.extend(arguments(&[batch.key, &roots, &powers, &progress], &[]));
        // SAFETY: the wave is a part of the batch. The scratch is sized above for the widest wave and the deepest ring.
        unsafe {
            let lists = arguments(&[batch.from, &powers, &progress], &sizes[..3]);
            queue.launch((program, "multi_bit_prepare"), [count.div_ceil(TILE), steps], 2 * TILE, &lists)?;
            batch.rotate(queue, (program, "multi_bit"), first, [units, warps * WARP], &ring, &more)?;
        }
    }
    Ok(())
}
