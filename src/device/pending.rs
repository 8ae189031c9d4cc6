//! Whether values whose calls were queued can be believed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lockstep_reference::Backend;

use crate::Result;

const CONFIRMED: u64 = u64::MAX;

/// The device's count of faults from before the oldest call that a value depends on and that nobody has waited for. Clones
/// are confirmed together.
#[derive(Clone)]
pub(crate) struct Pending(Arc<AtomicU64>);

impl Pending {
    /// For a value that is about to be computed from some others.
    pub fn after<'a>(backend: &dyn Backend, inputs: impl IntoIterator<Item = &'a Self>) -> Self {
        Self(Arc::new(Self::oldest(backend, inputs).into()))
    }

    /// The same, but shared with the other values that the next wait will confirm. `shared` is theirs.
    pub fn sharing<'a>(
        shared: &mut Option<Self>,
        backend: &dyn Backend,
        inputs: impl IntoIterator<Item = &'a Self>,
    ) -> Self {
        let faults = Self::oldest(backend, inputs);
        match shared {
            Some(shared) if shared.faults() == faults => shared.clone(),
            // This value is made of one that is lost.
            Some(shared) if (faults..CONFIRMED).contains(&shared.faults()) => Self(Arc::new(faults.into())),
            _ => shared.insert(Self(Arc::new(faults.into()))).clone(),
        }
    }

    fn oldest<'a>(backend: &dyn Backend, inputs: impl IntoIterator<Item = &'a Self>) -> u64 {
        inputs.into_iter().map(Self::faults).fold(backend.faults(), u64::min)
    }

    fn faults(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// Checks the value after a wait. From then on, later faults do not touch it.
    pub fn confirm(&self, backend: &dyn Backend) -> Result<()> {
        match self.faults() {
            CONFIRMED => Ok(()),
            faults => {
                Ok(backend.unbroken_since(faults).map(|()| self.0.store(CONFIRMED, Ordering::Relaxed))?)
            }
        }
    }
}
