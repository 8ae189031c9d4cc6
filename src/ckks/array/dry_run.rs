//! A computation on arrays, run on clear numbers to find the parameters and keys that it needs.

use std::sync::Arc;

use parking_lot::Mutex;

use super::encrypted::{elements_of, slots_of};
use super::layout::Layout;
use super::piece::Piece;
use super::trace::{Log, Trace};
use super::{Array, Packed, Tensor};
use crate::ckks::precision::bits_in;
use crate::ckks::{Builder, Params, Rotation};
use crate::{Error, Result};

/// The bits by which real values may be larger than those of a dry run.
const SPARE_BITS: u32 = 4;

/// What a computation needs, from [`Builder::dry_run`].
#[derive(Clone, Debug)]
pub struct DryRun {
    params: Params,
    depth: usize,
    largest: f64,
    bootstraps: usize,
    rotations: Vec<Rotation>,
    outputs: Vec<Tensor>,
}

impl DryRun {
    fn new(params: Params, log: &Log, outputs: Vec<Tensor>) -> Result<Self> {
        let (refreshed, bound) = (log.refreshed.iter().copied().fold(0.0, f64::max), params.bootstrapping());
        if let Some(bound) = bound.filter(|&bound| refreshed > bound) {
            return Err(Error::Invalid(format!(
                "a value of {refreshed:.3e} would be refreshed, outside the bound of {bound}; give `bootstrapping` a larger \
                 one, or call `bootstrap` earlier, where the values are smaller"
            )));
        }
        let rotation = |(&step, &taken): (&isize, &usize)| {
            Rotation::new(step, params.depth() - if bound.is_some() { 0 } else { taken })
        };
        let rotations = log.rotations.iter().map(rotation).collect();
        Ok(Self {
            params,
            depth: log.depth,
            largest: log.largest,
            bootstraps: log.refreshed.len(),
            rotations,
            outputs,
        })
    }

    /// Parameters with enough depth, and with room for values 16 times the largest.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// The levels that the computation takes, or with bootstrapping the most between two bootstraps.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The largest magnitude of any value on the way.
    pub fn largest(&self) -> f64 {
        self.largest
    }

    /// How many ciphertexts are refreshed.
    pub fn bootstraps(&self) -> usize {
        self.bootstraps
    }

    /// The keys to make with [`server_key_for`](crate::ckks::ClientKey::server_key_for), for these parameters.
    pub fn rotations(&self) -> &[Rotation] {
        &self.rotations
    }

    /// The results, with the errors of the approximations but without the scheme's noise.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }
}

/// Runs a computation with the slots and the bootstraps of some parameters.
fn run<R: AsRef<[Array]>>(
    params: &Params,
    inputs: &[&Tensor],
    computation: impl Fn(&[Array]) -> R,
) -> Result<(Log, Vec<Tensor>)> {
    let log = Arc::new(Mutex::new(Log {
        depth_between_bootstraps: params.depth_between_bootstraps(),
        ..Log::default()
    }));
    let load = |clear: &&Tensor| {
        let layout = Layout::new(params.slots().ilog2(), clear.shape())?;
        let piece = |at: u64| (at, Piece::Traced(Trace::new(slots_of(clear, &layout, at).into(), &log)));
        Ok(Array::of(
            "dry_run",
            Ok(Packed { pieces: layout.pieces().into_iter().map(piece).collect(), layout: layout.clone() }),
        ))
    };
    let arrays = inputs.iter().map(load).collect::<Result<Vec<_>>>()?;
    let reveal = |array: &Array| {
        let Packed { layout, pieces } = array.packed()?;
        let slots = |piece: &Piece| match piece {
            Piece::Traced(trace) => Ok(trace.slots.to_vec()),
            Piece::Encrypted(_) => {
                Err(Error::Invalid("a dry run's result is encrypted; compute it from the inputs".into()))
            }
        };
        elements_of(layout, pieces.values().map(slots))
    };
    let outputs = computation(&arrays).as_ref().iter().map(reveal).collect::<Result<_>>()?;
    Ok((std::mem::take(&mut *log.lock()), outputs))
}

impl Builder {
    /// Runs a computation on clear sample inputs, with no keys, and chooses its parameters and rotations. The builder's own
    /// depth, magnitude and slots are the least that they may be.
    ///
    /// The samples must have the real inputs' shapes, and should be as large. An element outside a function's range is an
    /// error that names it. The computation may be called more than once, as its steps depend on the number of slots.
    ///
    /// With [`bootstrapping`](Self::bootstrapping), the depth grows only for a polynomial that needs more, and a value that is
    /// outside the bound when it is refreshed is an error. The keys then rotate at any level, so they serve a loop of any length.
    pub fn dry_run<R: AsRef<[Array]>>(
        self,
        inputs: &[&Tensor],
        computation: impl Fn(&[Array]) -> R,
    ) -> Result<DryRun> {
        let mut tried = self.clone().build()?;
        loop {
            let (log, outputs) = run(&tried, inputs, &computation)?;
            let magnitude_bits = self.magnitude_bits.max(bits_in(log.largest) + 1 + SPARE_BITS);
            let least = tried.depth_between_bootstraps().unwrap_or(self.depth);
            let params =
                Self { depth: least.max(log.depth), magnitude_bits, slots: tried.slots(), ..self }.build()?;
            let steps = |params: &Params| (params.slots(), params.depth_between_bootstraps());
            if steps(&params) == steps(&tried) {
                return DryRun::new(params, &log, outputs);
            }
            tried = params;
        }
    }
}
