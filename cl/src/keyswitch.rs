//! The keyswitch's key layout and launches.

use lockstep_reference::tfhe::{HostKey, N, Shape};
use lockstep_reference::{Result, host_words};

use crate::buffers::{Buffer, Scratch, arguments};
use crate::programs::Program;
use crate::queue::Queue;

/// Ciphertexts that a work-group switches together, reading the key once.
pub(crate) const TILE: usize = 16;
/// Words of each ciphertext that a work-item holds.
pub(crate) const COLUMNS: usize = 4;
/// Coefficients whose digits a work-group has in local memory at a time.
pub(crate) const RUN: usize = 8;
/// Eights of ciphertexts that a warp takes through the tensor cores together, and the warps in a group.
pub(crate) const OCTETS: usize = 4;
const WARPS: usize = 4;
/// Ciphertexts for each compute unit in a launch, which keeps launches short.
const LAUNCH: usize = 256;

fn items(shape: Shape) -> usize {
    shape.small().div_ceil(COLUMNS).next_multiple_of(8)
}

/// The key, rounded to 32 bits, in the order that the queue's kernel reads it.
pub(crate) fn upload(queue: &mut Queue, key: &HostKey) -> Result<Buffer> {
    let (shape, tensor) = (key.shape(), queue.tuning.tensor_cores);
    let stride = if tensor { shape.small().next_multiple_of(16) } else { COLUMNS * items(shape) };
    let mut words = host_words(shape.keyswitch_rows() * stride)?;
    key.round_keyswitch(stride, &mut words);
    queue.constant(&if tensor { in_fragments(shape, stride, &words)? } else { words })
}

/// The bytes of a key's rows, as `keyswitch_nvidia.cl` reads them.
fn in_fragments(shape: Shape, stride: usize, rows: &[u32]) -> Result<Vec<u32>> {
    let (levels, mut words) = (shape.kind.keyswitch().levels, host_words(rows.len())?);
    for (i, fragments) in words.as_chunks_mut::<512>().0.iter_mut().enumerate() {
        let (columns, step) = (i / (N / 32 * levels), i % (N / 32 * levels));
        for (lane, register) in (0..128).map(|place| (place / 4, place % 4)) {
            let coefficient = |k: usize| step / levels * 32 + register / 2 * 16 + k * 4 + lane % 4;
            let column = columns * 16 + register % 2 * 8 + lane / 4;
            let four = [0, 1, 2, 3]
                .map(|k| rows[(coefficient(k) * levels + step % levels) * stride + column].to_le_bytes());
            (0..4).for_each(|byte| {
                fragments[byte * 128 + lane * 4 + register] = u32::from_le_bytes(four.map(|word| word[byte]))
            });
        }
    }
    Ok(words)
}

/// # Safety
/// `key` must be from [`upload`] for this shape and queue, and both buffers must hold `count` ciphertexts.
pub(crate) unsafe fn launch(
    queue: &mut Queue,
    shape: Shape,
    key: &Buffer,
    from: &Buffer,
    count: usize,
    to: &Buffer,
) -> Result<()> {
    let units = queue.device.units;
    if !queue.tuning.tensor_cores {
        queue.clear(to, count * shape.small())?;
    }
    // On tensor cores, a ciphertext's digits take a byte for each row of the key.
    let most = (LAUNCH * units)
        .min(queue.largest_buffer() / (2 * shape.keyswitch_rows() * OCTETS) * 8 * OCTETS)
        .max(1);
    for first in (0..count).step_by(most) {
        let count = (count - first).min(most);
        let sizes = [shape.small(), first, count].map(|size| size as u32);
        // SAFETY: the kernels touch rows `first..first + count` and the key, for which the caller vouches.
        unsafe {
            if queue.tuning.tensor_cores {
                on_tensor_cores(queue, shape, [from, key, to], sizes)
            } else {
                // Enough groups to keep every compute unit busy to the end.
                let tiles = count.div_ceil(TILE);
                let parts = (4 * units).div_ceil(tiles).next_power_of_two().min(N / RUN);
                queue.launch(
                    (Program::Keyswitch(shape.kind), "keyswitch"),
                    [tiles, parts],
                    items(shape),
                    &arguments(&[from, key, to], &sizes),
                )
            }
        }?;
    }
    Ok(())
}

unsafe fn on_tensor_cores(
    queue: &mut Queue,
    shape: Shape,
    [from, key, to]: [&Buffer; 3],
    sizes: [u32; 3],
) -> Result<()> {
    let (program, tiles) = (Program::TensorKeyswitch(shape.kind), (sizes[2] as usize).div_ceil(8 * OCTETS));
    let digits = queue.growing_scratch(Scratch::Products, tiles * 8 * OCTETS * shape.keyswitch_rows() / 4)?;
    let groups = shape.small().div_ceil(16 * WARPS);
    let parts = (2 * queue.device.units).div_ceil(groups * tiles).next_power_of_two().min(N / 32);
    let more = [sizes[0], sizes[1], sizes[2], parts as u32];
    // SAFETY: `digits` has a byte for each row of the key and each ciphertext of every tile.
    unsafe {
        let cutting = [N / 32 / WARPS, tiles * OCTETS];
        queue.launch(
            (program, "keyswitch_digits"),
            cutting,
            32 * WARPS,
            &arguments(&[from, &digits, to], &sizes),
        )?;
        queue.launch(
            (program, "keyswitch_product"),
            [groups, tiles * parts],
            32 * WARPS,
            &arguments(&[&digits, key, to], &more),
        )
    }
}
