//! The machine that computes on ciphertexts, through any backend.

use std::sync::Arc;

use lockstep_reference::kernels::{
    Bootstrap, Combine, CopyRows, Extract, ExtractJob, Keyswitch, Pack, Squash,
};
use lockstep_reference::packing;
use lockstep_reference::squash::{SQUASHED, SquashKey};
use lockstep_reference::tfhe::{HostKey, Kind, LARGE, Lookup, Sum};
use lockstep_reference::{Backend, Fault, Kernel, Rows, Source, Tables};
use rustc_hash::FxHashSet;

use super::lists::no_packing_key;
use super::machine::{Glwes, Job, Machine, TILE, copies};
use crate::fallible::{push, zeros};
use crate::tfhe::PackingKey;
use crate::tfhe::circuit::{Graph, Slot, Table};
use crate::{Error, Result};

pub(super) struct Encrypted {
    backend: Arc<dyn Backend>,
    kind: Kind,
    key: Tables,
    squashing: Option<Tables>,
    packing: Option<Packing>,
    unconfirmed: Option<Unpacking>,
    store: Rows,
    /// A batch after its linear combinations, and after its keyswitch.
    combined: Rows,
    switched: Rows,
    /// The device's count of faults when the present work began.
    faults: u64,
}

/// The two parts of a packing key.
struct Packing {
    size: usize,
    packing: Tables,
    unpacking: Tables,
    /// The words in an LWE ciphertext under the packing secret.
    sample_width: usize,
}

/// An unpacking that nothing has waited for yet. Not waiting lets the host record and schedule a computation while the device
/// unpacks its inputs.
struct Unpacking {
    /// The device's count of faults from before it, or `None` if it has been lost and must be done again.
    faults: Option<u64>,
    batches: Vec<(Glwes, Table)>,
    /// What the last batch reads. A driver waits for a buffer's work when it is freed, so these are kept.
    buffers: Option<[Rows; 2]>,
}

impl Encrypted {
    pub fn new(
        backend: Arc<dyn Backend>,
        host_key: Arc<HostKey>,
        squashing: Option<&Arc<SquashKey>>,
    ) -> Result<Self> {
        Ok(Self {
            kind: host_key.shape().kind,
            key: backend.load(&Source::Key(host_key.clone()))?,
            squashing: squashing.map(|key| backend.load(&Source::Squashing(key.clone()))).transpose()?,
            packing: None,
            unconfirmed: None,
            store: backend.alloc(0, LARGE)?,
            combined: backend.alloc(0, LARGE)?,
            switched: backend.alloc(0, host_key.shape().small())?,
            faults: 0,
            backend,
        })
    }

    /// A buffer like `old` with at least `rows` rows, and with room to spare if memory allows.
    fn larger(&self, old: &Rows, rows: usize) -> Result<Rows> {
        match self.backend.alloc(rows.max(old.rows() * 3 / 2), old.width()) {
            Err(Fault::OutOfMemory(_)) => Ok(self.backend.alloc(rows, old.width())?),
            buffer => Ok(buffer?),
        }
    }

    fn upload(&self, glwes: &Glwes) -> Result<Rows> {
        let mut rows = self.backend.alloc(glwes.words.len() / glwes.width, glwes.width)?;
        self.backend.write(&mut rows, 0, &glwes.words)?;
        Ok(rows)
    }

    /// Returns the buffers that the device is now reading. If memory is short, the batch runs a part at a time.
    fn start_unpacking(&mut self, glwes: &Glwes, table: &Table) -> Result<[Rows; 2]> {
        let from = self.upload(glwes)?;
        let Packing { unpacking, sample_width, .. } = self.packing.as_ref().ok_or_else(no_packing_key)?;
        let mut part = glwes.jobs.len();
        let mut samples = loop {
            match self.backend.alloc(part, *sample_width) {
                Err(Fault::OutOfMemory(_)) if part > 1 => part /= 2,
                samples => break samples?,
            }
        };
        for jobs in glwes.jobs.chunks(part) {
            let lookups = jobs.iter().map(|job| table.lookup(job.to)).collect();
            let jobs = jobs.iter().zip(0..).map(|(&job, to)| ExtractJob { to, ..job }).collect();
            Extract { size: glwes.size, jobs }.run(&*self.backend, None, [&from], &mut samples)?;
            Bootstrap { lookups }.run(&*self.backend, Some(unpacking), [&samples], &mut self.store)?;
        }
        Ok([from, samples])
    }

    /// Waits for the last unpacking, and does it again if a fault may have lost it. All work on the store starts with `reserve`,
    /// `combine` or `keep_only`, which call this, so no slot of that unpacking has been used again yet.
    fn settle(&mut self) -> Result<()> {
        let Some(Unpacking { faults, batches, buffers }) = self.unconfirmed.take() else { return Ok(()) };
        let is_whole =
            |faults| self.backend.finish().and_then(|()| self.backend.unbroken_since(faults)).is_ok();
        if faults.is_some_and(is_whole) {
            return Ok(());
        }
        drop(buffers);
        log::info!("unpacking a list again, after a fault of the device");
        self.begin();
        let again =
            batches.iter().try_for_each(|(glwes, table)| self.start_unpacking(glwes, table).map(drop));
        again.and_then(|()| self.finish()).map_err(|error| {
            self.unconfirmed = Some(Unpacking { faults: None, batches, buffers: None });
            match error {
                Error::OutOfMemory(cause) => Error::OutOfMemory(format!(
                    "{cause}; drop the values of the last packed list, and load fewer at a time"
                )),
                error => error,
            }
        })
    }

    fn download(&self, from: &Rows, words: &mut [u32]) -> Result<()> {
        Ok(self.backend.read(from, 0, words).and_then(|()| self.backend.unbroken_since(self.faults))?)
    }

    fn combine(&mut self, sums: &[Sum]) -> Result<()> {
        self.settle()?;
        if self.combined.rows() < sums.len() {
            self.combined = self.larger(&self.combined, sums.len())?;
        }
        Ok(Combine { sums: sums.into() }.run(&*self.backend, None, [&self.store], &mut self.combined)?)
    }

    fn reserve_switched(&mut self, rows: usize) -> Result<()> {
        if self.switched.rows() < rows {
            self.switched = self.larger(&self.switched, rows)?;
        }
        Ok(())
    }

    fn combine_and_switch(&mut self, sums: &[Sum]) -> Result<()> {
        self.reserve_switched(sums.len())?;
        self.combine(sums)?;
        let keyswitch = Keyswitch { count: sums.len() };
        Ok(keyswitch.run(&*self.backend, Some(&self.key), [&self.combined], &mut self.switched)?)
    }

    fn bootstrap(&mut self, lookups: Vec<Lookup>) -> Result<()> {
        Ok(Bootstrap { lookups }.run(&*self.backend, Some(&self.key), [&self.switched], &mut self.store)?)
    }
}

impl Machine for Encrypted {
    fn width(&self) -> usize {
        LARGE
    }

    fn lanes(&self) -> usize {
        self.backend.lanes()
    }

    /// The idle lanes of a large device make the bundles for a multi-bit level. They keep up with three eighths of all lanes.
    fn narrow(&self) -> usize {
        match self.lanes() * 3 / 8 / TILE * TILE {
            narrow @ 1.. if self.kind == Kind::MultiBit => narrow,
            _ => self.lanes(),
        }
    }

    fn begin(&mut self) {
        self.faults = self.backend.faults();
    }

    fn reserve(&mut self, slots: usize) -> Result<()> {
        self.settle()?;
        if self.store.rows() < slots {
            let mut store = self.larger(&self.store, slots)?;
            CopyRows.run(&*self.backend, None, [&self.store], &mut store)?;
            // A device may report a failed allocation only now, so the old store stays until then.
            self.finish()?;
            self.store = store;
        }
        Ok(())
    }

    fn keep_only(&mut self, slots: &[Slot]) -> Result<()> {
        self.settle()?;
        self.combined = self.backend.alloc(0, LARGE)?;
        self.switched = self.backend.alloc(0, self.switched.width())?;
        let mut store = self.backend.alloc(slots.len(), LARGE)?;
        Combine { sums: copies(slots)? }.run(&*self.backend, None, [&self.store], &mut store)?;
        self.finish().map(|()| self.store = store)
    }

    fn load_packing_key(&mut self, key: &PackingKey) -> Result<()> {
        self.settle()?;
        self.packing = Some(Packing {
            size: key.packing.size(),
            packing: self.backend.load(&Source::Packing(key.packing.clone()))?,
            unpacking: self.backend.load(&Source::Key(key.unpacking.clone()))?,
            sample_width: key.unpacking.shape().small(),
        });
        Ok(())
    }

    fn require_packing_key(&self) -> Result<()> {
        self.packing.as_ref().map(drop).ok_or_else(no_packing_key)
    }

    fn pack(&mut self, sums: &[Sum]) -> Result<Vec<u32>> {
        self.combine(sums)?;
        let Packing { size, packing: key, .. } = self.packing.as_ref().ok_or_else(no_packing_key)?;
        let mut glwes = self.backend.alloc(sums.len().div_ceil(*size), packing::switch(*size).width)?;
        let mut words = zeros(glwes.rows() * glwes.width())?;
        Pack { count: sums.len() }.run(&*self.backend, Some(key), [&self.combined], &mut glwes)?;
        self.download(&glwes, &mut words).map(|()| words)
    }

    fn extract(&mut self, glwes: Glwes) -> Result<()> {
        let from = self.upload(&glwes)?;
        Ok(Extract { size: glwes.size, jobs: glwes.jobs }.run(
            &*self.backend,
            None,
            [&from],
            &mut self.store,
        )?)
    }

    fn unpack(&mut self, glwes: Glwes, table: &Table) -> Result<()> {
        let new = Unpacking { faults: Some(self.faults), batches: Vec::new(), buffers: None };
        let Unpacking { faults, mut batches, buffers } = self.unconfirmed.take().unwrap_or(new);
        drop(buffers);
        let buffers = Some(self.start_unpacking(&glwes, table)?);
        push(&mut batches, (glwes, *table))?;
        self.unconfirmed = Some(Unpacking { faults, batches, buffers });
        Ok(())
    }

    fn is_unpacking(&self) -> bool {
        self.unconfirmed.is_some()
    }

    fn forget_dropped(&mut self, graph: &Graph) {
        if let Some(Unpacking { faults: None, batches, .. }) = &mut self.unconfirmed {
            let live: FxHashSet<Slot> = graph.stored_slots().collect();
            batches.retain_mut(|(glwes, _)| {
                glwes.jobs.retain(|job| live.contains(&job.to));
                !glwes.jobs.is_empty()
            });
        }
    }

    fn confirm(&mut self) -> Result<()> {
        if self.is_unpacking() { Ok(()) } else { self.finish() }
    }

    /// An LWE ciphertext is a GLWE whose polynomials have one coefficient, so extracting that only moves it.
    fn combine_into(&mut self, sums: &[Sum], slots: &[Slot]) -> Result<()> {
        self.combine(sums)?;
        let jobs = (0..).zip(slots).map(|(from, &to)| ExtractJob { from, coefficient: 0, to }).collect();
        Ok(Extract { size: 1, jobs }.run(&*self.backend, None, [&self.combined], &mut self.store)?)
    }

    fn write(&mut self, first: Slot, words: &[u32]) -> Result<()> {
        Ok(self.backend.write(&mut self.store, first as usize, words)?)
    }

    fn run(&mut self, jobs: &[Job]) -> Result<()> {
        let (sums, lookups): (Vec<_>, Vec<_>) = jobs.iter().map(|job| (job.input, job.lookup)).unzip();
        self.combine_and_switch(&sums)?;
        self.bootstrap(lookups)
    }

    fn squash(&mut self, sums: &[Sum]) -> Result<Vec<u128>> {
        self.combine_and_switch(sums)?;
        let key = self.squashing.as_ref().ok_or_else(|| {
            Error::operand(
                "squash",
                "the server key has no squashing key; make it with `server_key_with_squashing`",
            )
        })?;
        let (mut squashed, mut words) =
            (self.backend.alloc(sums.len(), SQUASHED)?, zeros(sums.len() * SQUASHED / 4)?);
        Squash { count: sums.len() }.run(&*self.backend, Some(key), [&self.switched], &mut squashed)?;
        self.download(&squashed, bytemuck::cast_slice_mut(&mut words)).map(|()| words)
    }

    fn switch(&mut self, sums: &[Sum]) -> Result<Vec<u32>> {
        self.combine_and_switch(sums)?;
        let mut words = zeros(sums.len() * self.switched.width())?;
        self.download(&self.switched, &mut words).map(|()| words)
    }

    fn unswitch(&mut self, words: &[u32], table: &Table, slots: &[Slot]) -> Result<()> {
        self.reserve_switched(slots.len())?;
        self.backend.write(&mut self.switched, 0, words)?;
        let lookups: Vec<_> = slots.iter().map(|&slot| table.lookup(slot)).collect();
        self.bootstrap(lookups)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.backend.finish().and_then(|()| self.backend.unbroken_since(self.faults))?)
    }

    fn read(&mut self, sums: &[Sum]) -> Result<Vec<u32>> {
        self.combine(sums)?;
        let mut words = zeros(sums.len() * LARGE)?;
        self.download(&self.combined, &mut words).map(|()| words)
    }
}
