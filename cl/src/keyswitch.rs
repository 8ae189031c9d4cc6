//! The keyswitch's key layout and launches.

use std::ops::Range;

use lockstep_reference::tfhe::{N, Switch};
use lockstep_reference::{Result, host_words};

use crate::buffers::{Buffer, Scratch, arguments};
use crate::programs::Program;
use crate::queue::Queue;

/// Ciphertexts that a work-group switches together, reading the key once.
pub(crate) const TILE: usize = 16;
/// The most work-items in a group.
const ITEMS: usize = 256;
/// Coefficients whose digits a work-group has in local memory at a time.
pub(crate) const RUN: usize = 8;
/// Eights of ciphertexts that a warp takes through the tensor cores together, and the warps in a group.
pub(crate) const OCTETS: usize = 4;
const WARPS: usize = 4;
/// Ciphertexts for each compute unit in a launch, which keeps launches short.
const LAUNCH: usize = 256;

/// The work-groups that share a result's words, and the work-items in each.
fn bands(switch: Switch) -> [usize; 2] {
    let bands = switch.width.div_ceil(ITEMS);
    [bands, switch.width.div_ceil(bands).next_multiple_of(8)]
}

/// The key, rounded to 32 bits, in the order that the queue's kernel reads it.
pub(crate) fn upload(queue: &mut Queue, switch: Switch, key: &[u64]) -> Result<Buffer> {
    let (tensor, [bands, items]) = (queue.tuning.tensor_cores, bands(switch));
    let stride = if tensor { switch.width.next_multiple_of(16) } else { bands * items };
    let mut words = host_words(switch.rows() * stride)?;
    switch.round_key(key, stride, &mut words);
    queue.constant(&if tensor { in_fragments(switch, stride, &words)? } else { words })
}

/// The bytes of a key's rows, as `keyswitch_nvidia.cl` reads them.
fn in_fragments(switch: Switch, stride: usize, rows: &[u32]) -> Result<Vec<u32>> {
    let (levels, mut words) = (switch.digits.levels, host_words(rows.len())?);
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

/// Switches some rows to the first rows of `to`.
///
/// # Safety
/// `key` must be from [`upload`] for this switch and queue, and both buffers must hold their rows.
pub(crate) unsafe fn launch(
    queue: &mut Queue,
    switch: Switch,
    key: &Buffer,
    from: &Buffer,
    rows: Range<usize>,
    to: &Buffer,
) -> Result<()> {
    let (units, count) = (queue.device.units, rows.len());
    if !queue.tuning.tensor_cores {
        queue.clear(to, count * switch.width)?;
    }
    // On tensor cores, a ciphertext's digits take a byte for each row of the key.
    let most =
        (LAUNCH * units).min(queue.largest_buffer() / (2 * switch.rows() * OCTETS) * 8 * OCTETS).max(1);
    for first in (0..count).step_by(most) {
        let count = (count - first).min(most);
        let sizes = [switch.width, rows.start + first, first, count].map(|size| size as u32);
        // SAFETY: the kernels touch a part of the rows, and the key, for which the caller vouches.
        unsafe {
            if queue.tuning.tensor_cores {
                on_tensor_cores(queue, switch, [from, key, to], sizes)
            } else {
                // Enough groups to keep every compute unit busy to the end.
                let [bands, items] = bands(switch);
                let tiles = count.div_ceil(TILE) * bands;
                let parts = (3 * units).div_ceil(tiles).next_power_of_two().min(N / RUN);
                queue.launch(
                    (Program::Keyswitch(switch.digits), "keyswitch"),
                    [tiles, parts],
                    items,
                    &arguments(&[from, key, to], &sizes),
                )
            }
        }?;
    }
    Ok(())
}

unsafe fn on_tensor_cores(
    queue: &mut Queue,
    switch: Switch,
    [from, key, to]: [&Buffer; 3],
    sizes: [u32; 4],
) -> Result<()> {
    let (program, tiles) =
        (Program::TensorKeyswitch(switch.digits), (sizes[3] as usize).div_ceil(8 * OCTETS));
    let digits = queue.growing_scratch(Scratch::Products, tiles * 8 * OCTETS * switch.rows() / 4)?;
    let groups = switch.width.div_ceil(16 * WARPS);
    let parts = (2 * queue.device.units).div_ceil(groups * tiles).next_power_of_two().min(N / 32);
    let more = [sizes[0], sizes[2], sizes[3], parts as u32];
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
