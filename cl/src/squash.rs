//! The 128-bit bootstrap's key layout and launches.

use std::ops::Range;
use std::sync::Arc;

use lockstep_reference::fourier::{Format, SPECTRUM_WORDS, Width};
use lockstep_reference::squash::{self, PARTS, Squash, SquashKey};
use lockstep_reference::tfhe::{DeviceKey, Kind, N, Shape};
use lockstep_reference::{Result, Rows};

use crate::OpenCl;
use crate::fourier::{ITEMS, TILE, Transform};
use crate::programs::{Program, Variant};
use crate::queue::{Buffer, Queue, Scratch, Table, arguments};

/// Ciphertexts that a work-group multiplies by the same points of the key.
pub(crate) const SHARERS: usize = 8;
/// Ciphertexts for each compute unit that go through the steps together.
const WAVE: usize = 4;
/// Words in a polynomial of 128-bit values, and in a spectrum.
const POLYNOMIAL: usize = N * SPECTRUM_WORDS;
/// Polynomials that are uploaded and transformed at a time.
const UPLOAD: usize = 512;

struct Key(Buffer);

impl Squash for OpenCl {
    fn load_squash_key(&self, key: &Arc<SquashKey>) -> Result<DeviceKey> {
        let queue = &mut *self.queue();
        let spectra = queue.alloc(key.words().len() * SPECTRUM_WORDS)?;
        for (index, part) in key.words().chunks(UPLOAD * N).enumerate() {
            let staged = queue.scratch(Scratch::Large, part.len() * SPECTRUM_WORDS)?;
            queue.write(&staged, 0, part)?;
            let transform = Transform { format: Format::Torus(Width::U128), size: N, count: part.len() / N };
            // SAFETY: `staged` holds the part, and `spectra` has room for the whole key.
            unsafe { transform.forward(queue, &staged, &spectra, index * UPLOAD) }?;
        }
        queue.finish()?;
        Ok(DeviceKey::new(key.shape(), Key(spectra)))
    }

    fn squash(&self, key: &DeviceKey, from: &Rows, count: usize, to: &mut Rows) -> Result<()> {
        squash::check_squash(key, from, count, to)?;
        let (shape, Key(key), from, to) = (key.shape(), key.storage()?, self.buffer(from)?, self.buffer(to)?);
        let queue = &mut *self.queue();
        let (key, waves) = (queue.own(key)?, count.div_ceil(WAVE * queue.device.units));
        for wave in (0..waves).map(|i| i * count / waves..(i + 1) * count / waves) {
            // SAFETY: `check_squash` has seen both buffers, and `load_squash_key` made the key for its shape.
            unsafe { rotate(queue, shape, key, from, wave, to) }?;
        }
        Ok(())
    }
}

/// # Safety
/// The key must have this shape, and both buffers the wave's rows.
unsafe fn rotate(
    queue: &mut Queue,
    shape: Shape,
    key: &Buffer,
    from: &Buffer,
    wave: Range<usize>,
    to: &Buffer,
) -> Result<()> {
    let (count, rows) = (wave.len(), squash::rows(shape.kind));
    let accumulators = queue.scratch(Scratch::States, count * PARTS * POLYNOMIAL)?;
    let digits = queue.scratch(Scratch::Large, count * rows * POLYNOMIAL)?;
    let products = queue.scratch(Scratch::Products, count * PARTS * POLYNOMIAL)?;
    let (nodes, roots) = (queue.table(Table::WideNodes)?, queue.table(Table::WideRoots)?);
    // Only NVIDIA's two builds differ, and the latency build doubles a multi-bit step's time.
    let is_narrow =
        queue.tuning.target.is_nvidia() && shape.kind == Kind::Classic && count * rows <= queue.device.units;
    let program = Program::Squash(shape.kind, if is_narrow { Variant::Latency } else { Variant::Throughput });
    let mut launch = |kernel: &'static str, groups: [usize; 2], buffers: &[&Buffer], sizes: &[usize]| {
        let sizes: Vec<_> = sizes.iter().map(|&size| size as u32).collect();
        // SAFETY: the grids below touch only the wave's rows, the key, and the scratch sized for them above.
        unsafe { queue.launch((program, kernel), groups, ITEMS, &arguments(buffers, &sizes)) }
    };
    launch("squash_start", [count, 1], &[from, &accumulators], &[shape.dimension, wave.start])?;
    for step in 0..shape.steps() {
        let sizes = [shape.dimension, wave.start, step, count];
        launch("squash_forward", [count * rows, 1], &[from, &accumulators, &digits, &nodes], &sizes[..3])?;
        let groups = [PARTS * TILE * SHARERS / ITEMS, count.div_ceil(SHARERS)];
        launch("squash_multiply", groups, &[from, &digits, key, &roots, &products], &sizes)?;
        launch("squash_inverse", [count * PARTS, 1], &[&products, &accumulators, &nodes], &[])?;
    }
    launch("squash_extract", [count, 1], &[&accumulators, to], &[wave.start])?;
    // A wave is thousands of commands. Waiting here bounds the driver's memory for them.
    queue.finish()
}
