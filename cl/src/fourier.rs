//! The double-double family's launches.

use lockstep_reference::fourier::{Format, SPECTRUM_WORDS};
use lockstep_reference::{Inputs, Result, Rows, Runs, kernels};
use ocl::core::{ArgVal, Uint4};

use crate::OpenCl;
use crate::buffers::{Buffer, Scratch, Table};
use crate::programs::Program;
use crate::queue::Queue;

/// Points that a work-group transforms in its local memory.
pub(crate) const TILE: usize = 1024;
/// Work-items in a group.
pub(crate) const ITEMS: usize = TILE / 4;

/// Some polynomials' transforms.
#[derive(Clone, Copy)]
pub(crate) struct Transform {
    pub format: Format,
    pub size: usize,
    pub count: usize,
}

impl Transform {
    fn points(self) -> usize {
        self.count * self.size / 2
    }

    /// The kernels' `Launch`, for each launch of a forward transform.
    fn launches(self) -> Vec<Uint4> {
        let words = if self.format == Format::Real { 0 } else { self.format.words() as u32 };
        let sides: &[_] = if self.size / 2 <= TILE { &[(1, 1)] } else { &[(1, 0), (0, 1)] };
        sides.iter().map(|&(outer, inner)| Uint4::new((self.size / 2).ilog2(), words, outer, inner)).collect()
    }

    /// Writes the spectra to `to`, from spectrum `first` on.
    ///
    /// # Safety
    /// The size must be supported, and the buffers must hold that many polynomials and spectra.
    pub unsafe fn forward(self, queue: &mut Queue, from: &Buffer, to: &Buffer, first: usize) -> Result<()> {
        let (nodes, scale) = (queue.table(Table::WideNodes)?, self.format.unit());
        let points = [self.points() as u64, (first * self.size / 2) as u64];
        for launch in self.launches() {
            let mut arguments = [from, to, &nodes].map(Buffer::argument).to_vec();
            arguments.extend([ArgVal::vector(&launch), ArgVal::scalar(&scale)]);
            arguments.extend(points.iter().map(ArgVal::scalar));
            // SAFETY: the kernel touches only the batch's points, for which the caller vouches.
            unsafe {
                queue.launch(
                    (Program::Fourier, "forward"),
                    [self.points().div_ceil(TILE), 1],
                    ITEMS,
                    &arguments,
                )
            }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for `forward`.
    unsafe fn inverse(self, queue: &mut Queue, from: &Buffer, to: &Buffer) -> Result<()> {
        let (nodes, points) = (queue.table(Table::WideNodes)?, self.points() as u64);
        let (launches, scale) = (self.launches(), 1.0 / self.format.unit() / (self.size / 2) as f64);
        let between =
            queue.scratch(Scratch::Large, (launches.len() / 2) * self.count * self.size * SPECTRUM_WORDS)?;
        for launch in launches.iter().rev() {
            let ends =
                [if launch[3] == 1 { from } else { &between }, if launch[2] == 1 { to } else { &between }];
            let mut arguments = [ends[0], ends[1], &nodes].map(Buffer::argument).to_vec();
            arguments.extend([ArgVal::vector(launch), ArgVal::scalar(&scale), ArgVal::scalar(&points)]);
            // SAFETY: as in `forward`; where there are two launches, `between` has room for every point.
            unsafe {
                queue.launch(
                    (Program::Fourier, "inverse"),
                    [self.points().div_ceil(TILE), 1],
                    ITEMS,
                    &arguments,
                )
            }?;
        }
        Ok(())
    }
}

impl OpenCl {
    /// Launches a kernel with a work-item for each point of some batches of spectra.
    fn pointwise(&self, kernel: &'static str, spectra: &[&Rows], argument: u32) -> Result<()> {
        let points = spectra[0].rows() * spectra[0].width() / (2 * SPECTRUM_WORDS);
        let mut arguments =
            spectra.iter().map(|rows| Ok(self.buffer(rows)?.argument())).collect::<Result<Vec<_>>>()?;
        let count = points as u64;
        arguments.extend([ArgVal::scalar(&argument), ArgVal::scalar(&count)]);
        // SAFETY: every buffer has `points` points, and the kernels touch no others.
        unsafe {
            self.queue()?.launch((Program::Fourier, kernel), [points.div_ceil(ITEMS), 1], ITEMS, &arguments)
        }
    }
}

impl Runs<kernels::Forward> for OpenCl {
    fn execute(&self, call: &kernels::Forward, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let transform = Transform { format: call.0, size: to.width() / SPECTRUM_WORDS, count: to.rows() };
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        // SAFETY: the call's check has seen the size and both buffers.
        unsafe { transform.forward(&mut *self.queue()?, from, to, 0) }
    }
}

impl Runs<kernels::Inverse> for OpenCl {
    fn execute(&self, call: &kernels::Inverse, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let transform = Transform { format: call.0, size: to.width() / call.0.words(), count: to.rows() };
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        // SAFETY: the call's check has seen the size and both buffers.
        unsafe { transform.inverse(&mut *self.queue()?, from, to) }
    }
}

impl Runs<kernels::Multiply> for OpenCl {
    fn execute(&self, call: &kernels::Multiply, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        self.pointwise("multiply", &[inputs.source(0)?, inputs.source(1)?, to], call.accumulate.into())
    }
}

impl Runs<kernels::Probe> for OpenCl {
    fn execute(&self, _: &kernels::Probe, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        self.pointwise("probe", &[inputs.source(0)?, to], (to.width() / (2 * SPECTRUM_WORDS)).ilog2())
    }
}
