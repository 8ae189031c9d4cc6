//! The 128-bit bootstrap's key layout and launches.

use std::ops::Range;

use lockstep_reference::fourier::{Format, SPECTRUM_WORDS, Width};
use lockstep_reference::squash::{self, PARTS, SquashKey};
use lockstep_reference::tfhe::{N, Shape};
use lockstep_reference::{Inputs, Result, Rows, Runs, kernels};

use crate::OpenCl;
use crate::buffers::{Buffer, Scratch, Table, arguments};
use crate::fourier::{ITEMS, TILE, Transform};
use crate::programs::{Program, Variant};
use crate::queue::Queue;

/// Ciphertexts that a work-group multiplies by the same points of the key.
pub(crate) const SHARERS: usize = 8;
/// Ciphertexts for each compute unit that go through the steps together.
const WAVE: usize = 4;
/// Words in a polynomial of 128-bit values, and in a spectrum.
const POLYNOMIAL: usize = N * SPECTRUM_WORDS;
/// Polynomials that are uploaded and transformed at a time.
const UPLOAD: usize = 512;

/// The most words in a piece of the key. A whole multi-bit key takes 4.3 GB, which is more than many devices allow in one
/// buffer.
const PIECE: usize = 1 << 28;

/// The key's spectra, in pieces of whole steps.
pub(crate) struct Key {
    pieces: Vec<Buffer>,
    steps_in_piece: usize,
}

impl OpenCl {
    pub(crate) fn load_squash_key(&self, key: &SquashKey) -> Result<Key> {
        let queue = &mut *self.queue()?;
        queue.prepare((Program::Fourier, "forward"))?;
        let step = key.words().len() / key.shape().steps();
        let steps_in_piece = (PIECE.min(queue.largest_buffer()) / (step * SPECTRUM_WORDS)).max(1);
        let pieces = key.words().chunks(steps_in_piece * step).map(|piece| upload(queue, piece));
        let pieces = pieces.collect::<Result<_>>()?;
        queue.finish()?;
        Ok(Key { pieces, steps_in_piece })
    }
}

/// Puts polynomials on the device, as spectra.
fn upload(queue: &mut Queue, polynomials: &[u128]) -> Result<Buffer> {
    let spectra = queue.alloc(polynomials.len() * SPECTRUM_WORDS)?;
    for (index, part) in polynomials.chunks(UPLOAD * N).enumerate() {
        let staged = queue.scratch(Scratch::Large, part.len() * SPECTRUM_WORDS)?;
        queue.write(&staged, 0, part)?;
        let transform = Transform { format: Format::Torus(Width::U128), size: N, count: part.len() / N };
        // SAFETY: `staged` holds the part, and `spectra` has room for all the parts.
        unsafe { transform.forward(queue, &staged, &spectra, index * UPLOAD) }?;
    }
    Ok(spectra)
}

impl Runs<kernels::Squash> for OpenCl {
    fn execute(&self, call: &kernels::Squash, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (shape, key) = (inputs.squashing_key()?, inputs.storage::<Key>()?);
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        let queue = &mut *self.queue()?;
        queue.own(&key.pieces[0])?;
        let fitting = queue.largest_buffer() / (squash::rows(shape.kind) * POLYNOMIAL);
        let waves = call.count.div_ceil((WAVE * queue.device.units).min(fitting).max(1));
        for wave in (0..waves).map(|i| i * call.count / waves..(i + 1) * call.count / waves) {
            // SAFETY: the call's check has seen both buffers, and the key was made for its shape.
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
    key: &Key,
    from: &Buffer,
    wave: Range<usize>,
    to: &Buffer,
) -> Result<()> {
    let (count, rows) = (wave.len(), squash::rows(shape.kind));
    let mut accumulators = queue.scratch(Scratch::States, count * PARTS * POLYNOMIAL)?;
    let digits = queue.scratch(Scratch::Digits, count * rows * N)?;
    let spectra = queue.scratch(Scratch::Large, count * rows * POLYNOMIAL)?;
    let products = queue.scratch(Scratch::Products, count * PARTS * POLYNOMIAL)?;
    let (nodes, roots) = (queue.table(Table::WideNodes)?, queue.table(Table::WideRoots)?);
    let suited = if count * rows <= queue.device.units { Variant::Latency } else { Variant::Throughput };
    let variant = queue.tuning.variant.unwrap_or(suited);
    let spare = if variant == Variant::Latency { count * PARTS * POLYNOMIAL } else { 0 };
    let mut spare = queue.scratch(Scratch::NextStates, spare)?;
    let program = Program::Squash(shape.kind, variant);
    let mut launch = |kernel: &'static str, groups: [usize; 2], buffers: &[&Buffer], sizes: &[usize]| {
        let sizes: Vec<_> = sizes.iter().map(|&size| size as u32).collect();
        // SAFETY: the grids below touch only the wave's rows, the key, and the scratch sized for them above.
        unsafe { queue.launch((program, kernel), groups, ITEMS, &arguments(buffers, &sizes)) }
    };
    launch(
        "squash_start",
        [count * PARTS, 1],
        &[from, &accumulators, &digits],
        &[shape.dimension, wave.start],
    )?;
    for step in 0..shape.steps() {
        let sizes = [shape.dimension, wave.start, step, count, step % key.steps_in_piece];
        let piece = &key.pieces[step / key.steps_in_piece];
        if variant == Variant::Latency && step > 0 {
            let buffers = [from, &products, &accumulators, &spare, &spectra, &nodes];
            launch("squash_between", [count * rows, 1], &buffers, &sizes[..3])?;
            std::mem::swap(&mut accumulators, &mut spare);
        } else {
            launch("squash_forward", [count * rows, 1], &[&digits, &spectra, &nodes], &[])?;
        }
        let groups = [PARTS * TILE * SHARERS / ITEMS, count.div_ceil(SHARERS)];
        launch("squash_multiply", groups, &[from, &spectra, piece, &roots, &products], &sizes)?;
        if variant == Variant::Throughput || step + 1 == shape.steps() {
            let buffers = [from, &products, &accumulators, &digits, &nodes];
            launch("squash_inverse", [count * PARTS, 1], &buffers, &[shape.dimension, wave.start, step + 1])?;
        }
    }
    launch("squash_extract", [count, 1], &[&accumulators, to], &[wave.start])?;
    // A wave is thousands of commands. Waiting here bounds the driver's memory for them.
    queue.finish()
}
