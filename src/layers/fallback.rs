//! A device that the CPU takes over from, should it be lost.
//!
//! The host keeps a journal: the buffers as they once were, and every call since. To take over, the CPU replays it. Every
//! backend gives the same bytes, so nothing above notices. Now and then the buffers are read, and the journal starts anew.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use lockstep_reference::cpu::Cpu;
use lockstep_reference::{Backend, Fault, Memory, Result, Rows, foreign, host_words};

use super::{Call, Layer, Operands, Source, Tables, lock};

/// The least of the device's time between two snapshots. The CPU may need a thousand times as long to replay it.
const LEAST_WORK: Duration = Duration::from_millis(200);
/// The device's time that earns the reading of a word: about forty times what that takes.
const WORK_A_WORD: Duration = Duration::from_nanos(30);
/// Words that the journal may grow by, besides twice those of the buffers that are alive.
const SPARE_WORDS: usize = 1 << 25;

type Id = u64;

/// Tables on the device, unless it was lost before they were loaded, and what the CPU would need in their place.
pub struct Reloadable(Option<Tables>, Arc<Spare>);

/// The journal holds only this, so that it keeps no memory on the device.
struct Spare(Source, OnceLock<Tables>);

impl Spare {
    fn on(&self, cpu: &dyn Backend) -> Result<&Tables> {
        self.1.get().map_or_else(|| self.0.load(cpu).map(|loaded| self.1.get_or_init(|| loaded)), Ok)
    }
}

enum Step {
    Alloc(Id, usize, usize),
    Write(Id, usize, Arc<Vec<u32>>),
    Run(Call, Option<Arc<Spare>>, Vec<Option<Id>>, Id),
    Free(Id),
}

/// A backend, and its buffers.
struct Side {
    backend: Arc<dyn Backend>,
    is_cpu: bool,
    buffers: HashMap<Id, Rows>,
}

impl Side {
    fn buffer(&self, id: Id) -> Result<&Rows> {
        self.buffers.get(&id).ok_or_else(foreign)
    }

    /// `own` are a call's tables on the device.
    fn apply(&mut self, step: &Step, own: Option<&Tables>) -> Result<()> {
        match step {
            Step::Alloc(id, rows, width) => {
                drop(self.buffers.insert(*id, self.backend.alloc(*rows, *width)?))
            }
            Step::Write(id, first, words) => {
                self.backend.write(self.buffers.get_mut(id).ok_or_else(foreign)?, *first, words)?
            }
            Step::Free(id) => drop(self.buffers.remove(id)),
            Step::Run(call, tables, from, to) => {
                let tables = if self.is_cpu {
                    tables.as_deref().map(|spare| spare.on(&*self.backend)).transpose()?
                } else {
                    own
                };
                let mut target = self.buffers.remove(to).ok_or_else(foreign)?;
                let from = from
                    .iter()
                    .map(|id| id.map(|id| self.buffer(id)).transpose())
                    .collect::<Result<Vec<_>>>();
                let outcome = from.and_then(|from| call.run(&*self.backend, tables, &from, &mut target));
                self.buffers.insert(*to, target);
                outcome?;
            }
        }
        Ok(())
    }
}

struct State {
    side: Side,
    journal: Vec<Step>,
    /// For each buffer whose contents matter: its words, if the host has them as they are now.
    known: HashMap<Id, Option<Arc<Vec<u32>>>>,
    /// The time in the device's calls and the words in the journal since the last snapshot, and when to think of another.
    grown: (Duration, usize),
    due: (Duration, usize),
    /// The device's count of faults, but for the one that the CPU has made good.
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
                (self.grown.0, self.faults) = (self.grown.0 + start.elapsed(), self.side.backend.faults());
                outcome
            }
        }
    }

    /// If this fails, the journal stays for another try.
    fn take_over(&mut self, cause: &str) -> Result<()> {
        log::warn!("{} is lost, so the CPU takes over: {cause}", self.side.backend.name());
        let mut cpu = Side { backend: Arc::new(Cpu::new()?), is_cpu: true, buffers: HashMap::new() };
        self.journal.iter().try_for_each(|step| cpu.apply(step, None))?;
        (self.side, self.journal, self.known) = (cpu, Vec::new(), HashMap::new());
        Ok(())
    }

    fn step(&mut self, step: Step, own: Option<&Tables>, words: usize) -> Result<()> {
        self.attempt(|side| side.apply(&step, own))?;
        if !self.side.is_cpu {
            match &step {
                Step::Write(id, 0, all)
                    if self.side.buffer(*id).is_ok_and(|rows| rows.rows() * rows.width() == all.len()) =>
                {
                    self.known.insert(*id, Some(all.clone()))
                }
                Step::Write(id, ..) | Step::Run(.., id) => self.known.insert(*id, None),
                Step::Alloc(id, ..) | Step::Free(id) => self.known.remove(id),
            };
            self.grown.1 += words + size_of::<Step>() / 4;
            self.journal.push(step);
        }
        Ok(())
    }

    /// Takes a snapshot, if that would cost little beside the work since the last, or if the journal has grown too long.
    fn look_back(&mut self) -> Result<()> {
        let is_due = |state: &Self| {
            !state.side.is_cpu && (state.grown.0 >= state.due.0 || state.grown.1 >= state.due.1)
        };
        if !is_due(self) {
            return Ok(());
        }
        let words = |id: &Id| self.side.buffers.get(id).map_or(0, |rows| rows.rows() * rows.width());
        let unread: usize =
            self.known.iter().filter(|known| known.1.is_none()).map(|known| words(known.0)).sum();
        self.due = (
            LEAST_WORK.max(WORK_A_WORD.mul_f64(unread as f64)),
            SPARE_WORDS + 2 * self.known.keys().map(words).sum::<usize>(),
        );
        if is_due(self) { self.snapshot() } else { Ok(()) }
    }

    fn snapshot(&mut self) -> Result<()> {
        let unread: Vec<Id> =
            self.known.iter().filter(|known| known.1.is_none()).map(|known| *known.0).collect();
        for id in unread {
            let words = self.attempt(|side| {
                let rows = side.buffer(id)?;
                let mut words = host_words(rows.rows() * rows.width())?;
                side.backend.read(rows, 0, &mut words).map(|()| words)
            })?;
            if self.side.is_cpu {
                return Ok(());
            }
            self.known.insert(id, Some(Arc::new(words)));
        }
        let buffers = self.side.buffers.iter().map(|(&id, rows)| Step::Alloc(id, rows.rows(), rows.width()));
        let contents = self.known.iter().filter_map(|(&id, words)| Some(Step::Write(id, 0, words.clone()?)));
        self.journal = buffers.chain(contents).collect();
        (self.grown, self.due) = (Default::default(), (LEAST_WORK, SPARE_WORDS));
        Ok(())
    }
}

/// A device, with the CPU behind it.
pub struct Fallback(Arc<Mutex<State>>);

struct Handle(Id, Arc<Mutex<State>>);

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = lock(&self.1);
        state.step(Step::Free(self.0), None, 0).ok();
        // A snapshot has become cheaper, and with no buffers it is free.
        state.due = (LEAST_WORK, SPARE_WORDS);
        if state.side.buffers.is_empty() {
            state.snapshot().ok();
        }
    }
}

impl Fallback {
    /// Wraps a device.
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        let (faults, due) = (backend.faults(), (LEAST_WORK, SPARE_WORDS));
        let (side, (journal, known, grown)) =
            (Side { backend, is_cpu: false, buffers: HashMap::new() }, Default::default());
        Self(Arc::new(Mutex::new(State { side, journal, known, grown, due, faults, next_id: 0 })))
    }

    fn id(&self, rows: &Rows) -> Result<Id> {
        let Handle(id, state) = rows.storage()?;
        if Arc::ptr_eq(state, &self.0) { Ok(*id) } else { Err(foreign()) }
    }

    fn step(&self, step: Step, own: Option<&Tables>, words: usize) -> Result<()> {
        let mut state = lock(&self.0);
        state.look_back().and_then(|()| state.step(step, own, words))
    }
}

impl Memory for Fallback {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        Rows::new(rows, width, |_| {
            let mut state = lock(&self.0);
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

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        let id = self.id(from)?;
        lock(&self.0).attempt(|side| side.backend.read(side.buffer(id)?, first, words))
    }

    fn discard(&self, rows: &mut Rows) {
        self.id(rows).map(|id| lock(&self.0).known.remove(&id)).ok();
    }

    fn finish(&self) -> Result<()> {
        lock(&self.0).attempt(|side| side.backend.finish())
    }

    fn faults(&self) -> u64 {
        lock(&self.0).faults
    }
}

impl Layer for Fallback {
    type Tables = Reloadable;

    fn name(&self) -> String {
        lock(&self.0).side.backend.name()
    }

    fn lanes(&self) -> usize {
        lock(&self.0).side.backend.lanes()
    }

    /// A device that cannot hold a key is as good as lost.
    fn load(&self, source: Source) -> Result<Self::Tables> {
        let spare = Arc::new(Spare(source, OnceLock::new()));
        let own = lock(&self.0).attempt(|side| match side {
            Side { is_cpu: true, backend, .. } => spare.on(&**backend).map(|_| None),
            _ => spare.0.load(&*side.backend).map(Some).map_err(|fault| match fault {
                Fault::OutOfMemory(_) => Fault::Device(fault.to_string()),
                other => other,
            }),
        })?;
        Ok(Reloadable(own, spare))
    }

    fn run(
        &self,
        call: Call,
        tables: Option<&Self::Tables>,
        from: &Operands<'_>,
        to: &mut Rows,
    ) -> Result<()> {
        let ids =
            from.iter().map(|from| from.map(|from| self.id(from)).transpose()).collect::<Result<_>>()?;
        // No job's description has more words than this.
        let words = 18 * call.jobs(from);
        self.step(
            Step::Run(call, tables.map(|tables| tables.1.clone()), ids, self.id(to)?),
            tables.and_then(|tables| tables.0.as_ref()),
            words,
        )
    }
}
