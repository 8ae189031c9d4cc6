//! The machine that computes on ciphertexts, through any backend.

use std::sync::Arc;

use lockstep_reference::tfhe::{DeviceKey, HostKey, LARGE, Sum};
use lockstep_reference::{Backend, Fault, Lwes};

use super::machine::{Job, Machine};
use crate::Result;
use crate::tfhe::circuit::Slot;

pub(super) struct Encrypted {
    backend: Arc<dyn Backend>,
    host_key: Arc<HostKey>,
    key: DeviceKey,
    store: Lwes,
    /// A batch after its linear combinations, and after its keyswitch.
    combined: Lwes,
    switched: Lwes,
}

impl Encrypted {
    pub fn new(backend: Arc<dyn Backend>, host_key: Arc<HostKey>) -> Result<Self> {
        Ok(Self {
            key: backend.load_key(&host_key)?,
            store: backend.alloc(0, LARGE)?,
            combined: backend.alloc(0, LARGE)?,
            switched: backend.alloc(0, host_key.shape().small())?,
            backend,
            host_key,
        })
    }

    /// A buffer like `old` with at least `rows` rows, and with room to spare if memory allows.
    fn larger(&self, old: &Lwes, rows: usize) -> Result<Lwes> {
        match self.backend.alloc(rows.max(old.rows() * 3 / 2), old.width()) {
            Err(Fault::OutOfMemory(_)) => Ok(self.backend.alloc(rows, old.width())?),
            buffer => Ok(buffer?),
        }
    }

    fn combine(&mut self, sums: &[Sum]) -> Result<()> {
        if self.combined.rows() < sums.len() {
            self.combined = self.larger(&self.combined, sums.len())?;
        }
        Ok(self.backend.combine(&self.store, sums, &mut self.combined)?)
    }
}

impl Machine for Encrypted {
    fn width(&self) -> usize {
        LARGE
    }

    fn lanes(&self) -> usize {
        self.backend.lanes(self.host_key.shape().kind)
    }

    fn reserve(&mut self, slots: usize) -> Result<()> {
        if self.store.rows() < slots {
            let mut store = self.larger(&self.store, slots)?;
            self.backend.copy(&self.store, &mut store)?;
            // A device may report a failed allocation only now, so the old store stays until then.
            self.backend.finish()?;
            self.store = store;
        }
        Ok(())
    }

    fn write(&mut self, first: Slot, words: &[u32]) -> Result<()> {
        Ok(self.backend.write(&mut self.store, first as usize, words)?)
    }

    fn run(&mut self, jobs: &[Job]) -> Result<()> {
        let (sums, lookups): (Vec<_>, Vec<_>) =
            jobs.iter().map(|job| (job.input, job.table.lookup(job.slot))).unzip();
        if self.switched.rows() < jobs.len() {
            self.switched = self.larger(&self.switched, jobs.len())?;
        }
        self.combine(&sums)?;
        self.backend.keyswitch(&self.key, &self.combined, jobs.len(), &mut self.switched)?;
        Ok(self.backend.bootstrap(&self.key, &self.switched, &lookups, &mut self.store)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.backend.finish()?)
    }

    fn read(&mut self, sums: &[Sum]) -> Result<Vec<u32>> {
        self.combine(sums)?;
        let mut words = vec![0; sums.len() * LARGE];
        self.backend.read(&self.combined, 0, &mut words)?;
        Ok(words)
    }
}
