//! Device buffers for polynomials, which are reused: allocating one takes longer than most kernels.

use std::sync::Arc;

use lockstep_reference::{Backend, Fault, Rows};
use parking_lot::Mutex;

use super::Basis;
use crate::Result;
use crate::device::Pending;

/// The most words in buffers that wait to be reused: 1 GiB.
const SPARE_WORDS: usize = 1 << 28;

/// Spare buffers, oldest first. A device runs its calls in order, so one may be reused while calls on it are queued.
pub(super) struct Pool {
    backend: Arc<dyn Backend>,
    spare: Mutex<Vec<Rows>>,
}

impl Pool {
    pub fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self { backend, spare: Mutex::default() })
    }

    /// Room for a value that is to be computed from `inputs`.
    pub fn take(
        self: &Arc<Self>,
        width: usize,
        basis: &[u32],
        parts: usize,
        inputs: &[&Poly],
    ) -> Result<Poly> {
        let (backend, count, mut spare) = (&*self.backend, basis.len() * parts, self.spare.lock());
        let rows = match spare.iter().rposition(|rows| rows.rows() == count) {
            Some(index) => spare.remove(index),
            None => match backend.alloc(count, width) {
                Err(Fault::OutOfMemory(_)) => {
                    spare.clear();
                    backend.alloc(count, width)?
                }
                rows => rows?,
            },
        };
        let pending = Pending::after(backend, inputs.iter().map(|input| &input.pending));
        Ok(Poly { rows, pending, basis: basis.to_vec(), parts, pool: self.clone() })
    }
}

/// Some polynomials on a device, with a row for each part and limb.
pub struct Poly {
    pub(super) rows: Rows,
    pub(super) pending: Pending,
    pub(crate) basis: Basis,
    pub(crate) parts: usize,
    pool: Arc<Pool>,
}

impl Poly {
    pub(super) fn row(&self, part: usize, limb: usize) -> u32 {
        (part * self.basis.len() + limb) as u32
    }
}

impl Drop for Poly {
    fn drop(&mut self) {
        self.pool.backend.discard(&mut self.rows);
        let mut spare = self.pool.spare.lock();
        spare.push(self.rows.take());
        while spare.iter().map(|rows| rows.rows() * rows.width()).sum::<usize>() > SPARE_WORDS {
            spare.remove(0);
        }
    }
}
