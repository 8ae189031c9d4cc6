//! The keyswitch's key layout and launches.

use lockstep_reference::Result;
use lockstep_reference::tfhe::{HostKey, N, Shape};
use ocl::core::ArgVal;

use crate::programs::Program;
use crate::queue::{Buffer, Queue};

/// Ciphertexts that a work-group switches together, reading the key once.
pub(crate) const TILE: usize = 16;
/// Words of each ciphertext that a work-item holds.
pub(crate) const COLUMNS: usize = 4;
/// Coefficients whose digits a work-group has in local memory at a time.
pub(crate) const RUN: usize = 8;
/// Ciphertexts for each compute unit in a launch, which keeps launches short.
const LAUNCH: usize = 256;

fn items(shape: Shape) -> usize {
    shape.small().div_ceil(COLUMNS).next_multiple_of(8)
}

pub(crate) fn upload(queue: &mut Queue, key: &HostKey) -> Result<Buffer> {
    let stride = COLUMNS * items(key.shape());
    let mut words = vec![0; key.shape().keyswitch_rows() * stride];
    key.round_keyswitch(stride, &mut words);
    queue.constant(&words)
}

/// # Safety
/// `key` must be from [`upload`] for this shape, and both buffers must hold `count` ciphertexts.
pub(crate) unsafe fn launch(
    queue: &mut Queue,
    shape: Shape,
    key: &Buffer,
    from: &Buffer,
    count: usize,
    to: &Buffer,
) -> Result<()> {
    let units = queue.device.units;
    queue.clear(to, count * shape.small())?;
    for first in (0..count).step_by(LAUNCH * units) {
        let count = (count - first).min(LAUNCH * units);
        let tiles = count.div_ceil(TILE);
        // Enough groups to keep every compute unit busy to the end.
        let parts = (4 * units).div_ceil(tiles).next_power_of_two().min(N / RUN);
        let sizes = [shape.small(), first, count].map(|size| size as u32);
        let buffers = [from, key, to].map(Buffer::argument);
        let arguments: Vec<_> = buffers.into_iter().chain(sizes.iter().map(ArgVal::scalar)).collect();
        // SAFETY: the kernel touches rows `first..first + count` and the key, for which the caller vouches.
        unsafe {
            queue.launch(
                (Program::Keyswitch(shape.kind), "keyswitch"),
                [tiles, parts],
                items(shape),
                &arguments,
            )
        }?;
    }
    Ok(())
}
