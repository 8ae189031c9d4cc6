//! Whether a value whose calls were queued can be believed.

use std::sync::atomic::{AtomicU64, Ordering};

use lockstep_reference::Backend;

use crate::Result;

const CONFIRMED: u64 = u64::MAX;

/// The device's count of faults from before the oldest call that the value depends on and that nobody has waited for.
pub(crate) struct Pending(AtomicU64);

impl Pending {
    /// For a value that is about to be computed from some others.
    pub fn after<'a>(backend: &dyn Backend, inputs: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(
            inputs
                .into_iter()
                .map(|input| input.0.load(Ordering::Relaxed))
                .fold(backend.faults(), u64::min)
                .into(),
        )
    }

    /// Checks the value after a wait. From then on, later faults do not touch it.
    pub fn confirm(&self, backend: &dyn Backend) -> Result<()> {
        match self.0.load(Ordering::Relaxed) {
            CONFIRMED => Ok(()),
            faults => {
                Ok(backend.unbroken_since(faults).map(|()| self.0.store(CONFIRMED, Ordering::Relaxed))?)
            }
        }
    }
}
