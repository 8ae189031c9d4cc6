//! A device that the CPU takes over from, should it be lost.
//!
//! The host keeps a journal: the buffers as they once were, and every call since. To take over, the CPU replays it. Every
//! backend gives the same bytes, so nothing above notices. Now and then the buffers are read, and the journal starts anew.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use lockstep_reference::cpu::Cpu;
use lockstep_reference::{
    Backend, Call, Fault, Inputs, Result, Rows, SharedWords, Source, Tables, foreign, host_words,
};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Unless the journal grows too long, a snapshot waits until this much time has been spent in the device's calls. The CPU may
/// need a thousand times as long to replay that.
const LEAST_WORK: Duration = Duration::from_millis(200);
/// For each word that a snapshot must read, the device first works this long. Snapshots then take a fortieth of its time.
const WORK_A_WORD: Duration = Duration::from_nanos(30);
/// The journal may grow by this many words, plus twice the size of the buffers whose contents matter.
const SPARE_WORDS: usize = 1 << 25;
/// About the most words that describe one job of a call.
const WORDS_IN_JOB: usize = size_of::<lockstep_reference::tfhe::Lookup>() / 4;

type Id = u64;

/// Tables on the device, unless it was lost before they were loaded, and what the CPU would need in their place.
struct Reloadable(Option<Tables>, Arc<CpuTables>);

/// The tables' source, and their CPU form once it is loaded. The journal holds this, so it keeps no device memory alive.
struct CpuTables(Source, OnceLock<Tables>);

impl CpuTables {
    fn on(&self, cpu: &dyn Backend) -> Result<&Tables> {
        self.1.get().map_or_else(|| cpu.load(&self.0).map(|loaded| self.1.get_or_init(|| loaded)), Ok)
    }
}

enum Step {
    Alloc(Id, usize, usize),
    Write(Id, usize, SharedWords),
    Run(Arc<Call>, Option<Arc<CpuTables>>, Vec<Option<Id>>, Id),
    Free(Id),
}

/// A backend, and its buffers.
struct Side {
    backend: Arc<dyn Backend>,
    is_cpu: bool,
    buffers: FxHashMap<Id, Rows>,
}

impl Side {
    fn buffer(&self, id: Id) -> Result<&Rows> {
        self.buffers.get(&id).ok_or_else(foreign)
    }

    fn apply(&mut self, step: &Step, device_tables: Option<&Tables>) -> Result<()> {
        match step {
            Step::Alloc(id, rows, width) => {
                drop(self.buffers.insert(*id, self.backend.alloc(*rows, *width)?))
            }
            Step::Write(id, first, words) => self.backend.write(
                self.buffers.get_mut(id).ok_or_else(foreign)?,
                *first,
                (**words).as_ref(),
            )?,
            Step::Free(id) => drop(self.buffers.remove(id)),
            Step::Run(call, tables, from, to) => {
                let tables = if self.is_cpu {
                    tables.as_deref().map(|cpu_tables| cpu_tables.on(&*self.backend)).transpose()?
                } else {
                    device_tables
                };
                let mut target = self.buffers.remove(to).ok_or_else(foreign)?;
                let from = from
                    .iter()
                    .map(|id| id.map(|id| self.buffer(id)).transpose())
                    .collect::<Result<Vec<_>>>();
                let outcome =
                    from.and_then(|from| self.backend.run(call, Inputs { tables, from: &from }, &mut target));
                self.buffers.insert(*to, target);
                outcome?;
            }
        }
        Ok(())
    }
}

/// The time spent in the device's calls, and the words added to the journal.
#[derive(Clone, Copy, Default)]
struct Growth {
    time: Duration,
    words: usize,
}

/// The least growth that a snapshot waits for.
const LEAST_GROWTH: Growth = Growth { time: LEAST_WORK, words: SPARE_WORDS };

struct State {
    side: Side,
    journal: Vec<Step>,
    /// For each buffer whose contents matter: its words, if the host has them as they are now.
    host_copies: FxHashMap<Id, Option<SharedWords>>,
    /// The journal's sums by their fingerprints. They are large, and most come again.
    sums: FxHashMap<[u128; 2], Arc<Call>>,
    /// The growth since the last snapshot.
    grown: Growth,
    /// The time or the words at which another snapshot is considered.
    due: Growth,
    /// The device's count of faults. It stops before the fault that makes the CPU take over, since the replay loses no work.
    faults: u64,
    next_id: Id,
}

impl State {
    /// Does something on the device, or on the CPU if the device is lost.
    fn attempt<T>(&mut self, mut action: impl FnMut(&mut Side) -> Result<T>) -> Result<T> {
        let start = Instant::now();
        match action(&mut self.side) {
            outcome if self.side.is_cpu => outcome,
            Err(Fault::Device(cause)) => self.take_over(&cause).and_then(|()| action(&mut self.side)),
            outcome => {
                (self.grown.time, self.faults) =
                    (self.grown.time + start.elapsed(), self.side.backend.faults());
                outcome
            }
        }
    }

    /// If the replay fails, the device stays in use, and only its next fault causes another try.
    fn take_over(&mut self, cause: &str) -> Result<()> {
        log::warn!("{} is lost, so the CPU takes over: {cause}", self.side.backend.name());
        let mut cpu = Side { backend: Arc::new(Cpu::new()?), is_cpu: true, buffers: FxHashMap::default() };
        self.journal.iter().try_for_each(|step| cpu.apply(step, None))?;
        (self.side, self.journal, self.host_copies) = (cpu, Vec::new(), FxHashMap::default());
        Ok(())
    }

    fn step(&mut self, step: Step, device_tables: Option<&Tables>, words: usize) -> Result<()> {
        self.attempt(|side| side.apply(&step, device_tables))?;
        if !self.side.is_cpu {
            match &step {
                Step::Write(id, 0, all)
                    if self
                        .side
                        .buffer(*id)
                        .is_ok_and(|rows| rows.rows() * rows.width() == (**all).as_ref().len()) =>
                {
                    self.host_copies.insert(*id, Some(all.clone()))
                }
                Step::Write(id, ..) | Step::Run(.., id) => self.host_copies.insert(*id, None),
                Step::Alloc(id, ..) | Step::Free(id) => self.host_copies.remove(id),
            };
            self.grown.words += words + size_of::<Step>() / 4;
            self.journal.push(step);
        }
        Ok(())
    }

    /// Takes a snapshot, if that would cost little beside the work since the last, or if the journal has grown too long.
    fn snapshot_if_due(&mut self) -> Result<()> {
        let is_due = |state: &Self| {
            !state.side.is_cpu && (state.grown.time >= state.due.time || state.grown.words >= state.due.words)
        };
        if !is_due(self) {
            return Ok(());
        }
        let words = |id: &Id| self.side.buffers.get(id).map_or(0, |rows| rows.rows() * rows.width());
        let unread: usize =
            self.host_copies.iter().filter(|known| known.1.is_none()).map(|known| words(known.0)).sum();
        self.due = Growth {
            time: LEAST_WORK.max(WORK_A_WORD.mul_f64(unread as f64)),
            words: SPARE_WORDS + 2 * self.host_copies.keys().map(words).sum::<usize>(),
        };
        if !is_due(self) {
            return Ok(());
        }
        match self.snapshot() {
            // A snapshot that would only shorten a replay can wait until the host has room.
            Err(Fault::OutOfMemory(_)) if self.grown.words < self.due.words => {
                self.due.time = 2 * self.grown.time;
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn snapshot(&mut self) -> Result<()> {
        let unread: Vec<Id> =
            self.host_copies.iter().filter(|known| known.1.is_none()).map(|known| *known.0).collect();
        for id in unread {
            let words = self.attempt(|side| {
                let rows = side.buffer(id)?;
                let mut words = host_words(rows.rows() * rows.width())?;
                side.backend.read(rows, 0, &mut words).map(|()| words)
            })?;
            if self.side.is_cpu {
                return Ok(());
            }
            self.host_copies.insert(id, Some(Arc::new(words)));
        }
        let buffers = self.side.buffers.iter().map(|(&id, rows)| Step::Alloc(id, rows.rows(), rows.width()));
        let contents =
            self.host_copies.iter().filter_map(|(&id, words)| Some(Step::Write(id, 0, words.clone()?)));
        self.journal = buffers.chain(contents).collect();
        self.sums.clear();
        (self.grown, self.due) = (Default::default(), LEAST_GROWTH);
        Ok(())
    }
}

/// A device, with the CPU behind it.
pub struct Fallback(Arc<Mutex<State>>);

struct Handle(Id, Arc<Mutex<State>>);

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.1.lock();
        state.step(Step::Free(self.0), None, 0).ok();
        // A snapshot has become cheaper, and with no buffers it is free.
        state.due = LEAST_GROWTH;
        if state.side.buffers.is_empty() {
            state.snapshot().ok();
        }
    }
}

impl Fallback {
    /// Wraps a device.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        let (faults, due) = (backend.faults(), LEAST_GROWTH);
        let (side, (journal, host_copies, sums, grown)) =
            (Side { backend, is_cpu: false, buffers: FxHashMap::default() }, Default::default());
        Self(Arc::new(Mutex::new(State { side, journal, host_copies, sums, grown, due, faults, next_id: 0 })))
    }

    fn id(&self, rows: &Rows) -> Result<Id> {
        let Handle(id, state) = rows.storage()?;
        if Arc::ptr_eq(state, &self.0) { Ok(*id) } else { Err(foreign()) }
    }

    fn step(&self, step: Step, device_tables: Option<&Tables>, words: usize) -> Result<()> {
        let mut state = self.0.lock();
        state.snapshot_if_due().and_then(|()| state.step(step, device_tables, words))
    }
}

impl Backend for Fallback {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        Rows::new(rows, width, |_| {
            let mut state = self.0.lock();
            let id = state.next_id;
            state.next_id += 1;
            state.step(Step::Alloc(id, rows, width), None, 0).map(|()| Handle(id, self.0.clone()))
        })
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        let mut copy = host_words(words.len())?;
        copy.copy_from_slice(words);
        self.step(Step::Write(self.id(to)?, first, Arc::new(copy)), None, words.len())
    }

    fn write_shared(&self, to: &mut Rows, words: &SharedWords) -> Result<()> {
        self.step(Step::Write(self.id(to)?, 0, words.clone()), None, (**words).as_ref().len())
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        let id = self.id(from)?;
        self.0.lock().attempt(|side| side.backend.read(side.buffer(id)?, first, words))
    }

    fn discard(&self, rows: &mut Rows) {
        self.id(rows).map(|id| self.0.lock().host_copies.remove(&id)).ok();
    }

    fn finish(&self) -> Result<()> {
        self.0.lock().attempt(|side| side.backend.finish())
    }

    fn faults(&self) -> u64 {
        self.0.lock().faults
    }

    fn name(&self) -> String {
        self.0.lock().side.backend.name()
    }

    fn lanes(&self) -> usize {
        self.0.lock().side.backend.lanes()
    }

    /// A device that cannot hold a key is as good as lost.
    fn load(&self, source: &Source) -> Result<Tables> {
        let cpu_tables = Arc::new(CpuTables(source.clone(), OnceLock::new()));
        let device_tables = self.0.lock().attempt(|side| match side {
            Side { is_cpu: true, backend, .. } => cpu_tables.on(&**backend).map(|_| None),
            _ => side.backend.load(source).map(Some).map_err(|fault| match fault {
                Fault::OutOfMemory(_) => Fault::Device(fault.to_string()),
                other => other,
            }),
        })?;
        Ok(Tables::new(source, Reloadable(device_tables, cpu_tables)))
    }

    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let tables = inputs.tables.map(Tables::storage::<Reloadable>).transpose()?;
        let ids = inputs.from.iter().map(|from| from.map(|from| self.id(from)).transpose());
        let (ids, target) = (ids.collect::<Result<_>>()?, self.id(to)?);
        let mut state = self.0.lock();
        state.snapshot_if_due()?;
        let mut words = 0;
        let mut copy = |terms: usize| {
            words = WORDS_IN_JOB * call.jobs(inputs) + terms;
            Arc::new(call.clone())
        };
        let call = match call {
            Call::SumOfProducts(sums) if !state.side.is_cpu => state
                .sums
                .entry(sums.fingerprint())
                .or_insert_with(|| copy(size_of_val(&sums.terms[..]) / 4))
                .clone(),
            _ => copy(0),
        };
        let step = Step::Run(call, tables.map(|tables| tables.1.clone()), ids, target);
        state.step(step, tables.and_then(|tables| tables.0.as_ref()), words)
    }
}
