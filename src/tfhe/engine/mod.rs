//! An evaluator's core: the graph that operations record in, and the machine that runs it.

mod encrypted;
mod machine;
mod schedule;
mod simulator;
mod transfer;

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use machine::Machine;
use schedule::Schedule;

use super::ciphertext::KeyId;
use super::circuit::{Block, Graph};
use super::radix::Radix;
use super::{Plan, ServerKey};
use crate::{Device, Error, Result};

/// The most bootstraps that are scheduled together. It bounds the memory for intermediate results, at 8 KiB
/// each, and the work that a fault or a cancellation throws away.
const SEGMENT: usize = 1 << 16;
/// Bootstraps for each lane between two reports of progress, each of which waits for the device.
const REPORT: usize = 16;

/// What a computation took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Rounds of bootstraps, each of which waits for the one before. These set the time on a GPU.
    pub levels: usize,
    /// Bootstraps in all. These set the time on a CPU, or on a GPU that is full.
    pub bootstraps: usize,
}

/// How far a computation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bootstraps that have finished.
    pub done: usize,
    /// Bootstraps in the whole computation.
    pub total: usize,
}

type Report<'a> = Option<&'a mut dyn FnMut(Progress) -> ControlFlow<()>>;

/// An evaluator for values of any type, or a simulator.
///
/// Whoever needs both locks takes the machine's first. The graph's is never held while the machine works,
/// so other threads can go on recording.
pub struct Engine {
    pub(super) plan: Plan,
    /// Absent in a simulator.
    key: Option<KeyId>,
    graph: Mutex<Graph>,
    machine: Mutex<Box<dyn Machine>>,
    /// The thread that is inside a progress callback, and so already holds the machine.
    reporting: Mutex<Option<ThreadId>>,
}

/// Neither lock guards anything that a panic in a caller's callback could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    /// Puts a key on a device.
    pub fn new(key: &ServerKey, device: &Device, plan: Plan) -> Result<Arc<Self>> {
        let (id, host_key) = key.made.clone()?;
        let machine = encrypted::Encrypted::new(crate::device::backend(device).clone(), host_key)?;
        Ok(Self::on(Box::new(machine), Some(id), plan))
    }

    /// An engine on clear numbers, in which each value stands for `inputs` of them.
    pub fn simulator(plan: Plan, inputs: usize) -> Arc<Self> {
        Self::on(Box::new(simulator::Simulator::new(inputs)), None, plan)
    }

    fn on(machine: Box<dyn Machine>, key: Option<KeyId>, plan: Plan) -> Arc<Self> {
        Arc::new(Self {
            plan,
            key,
            graph: Mutex::default(),
            machine: Mutex::new(machine),
            reporting: Mutex::default(),
        })
    }

    pub(super) fn graph(&self) -> MutexGuard<'_, Graph> {
        lock(&self.graph)
    }

    fn machine(&self) -> Result<MutexGuard<'_, Box<dyn Machine>>> {
        if *lock(&self.reporting) == Some(thread::current().id()) {
            return Err(Error::Invalid(
                "a progress callback cannot load or compute on its own evaluator".into(),
            ));
        }
        Ok(lock(&self.machine))
    }

    /// The nodes alive, and the slots that the store has needed.
    pub fn footprint(&self) -> (usize, usize) {
        let graph = self.graph();
        (graph.live_nodes(), graph.slots())
    }

    /// Computes values, and leaves them in the store.
    pub fn evaluate(self: &Arc<Self>, values: &[Radix], report: Report<'_>) -> Result<Cost> {
        let digits = Radix::outputs(self, values)?;
        self.run(&mut **self.machine()?, &digits, report)
    }

    fn run(&self, machine: &mut dyn Machine, roots: &[Block], mut report: Report<'_>) -> Result<Cost> {
        let needed = schedule::needed(&self.graph(), roots.iter().flat_map(|block| block.linear().nodes()));
        let (mut levels, mut progress) = (0, Progress { done: 0, total: needed.len() });
        for segment in needed.chunks(SEGMENT) {
            let schedule = Schedule::new(&mut self.graph(), segment, machine.lanes());
            levels += schedule.levels;
            match self.execute(machine, &schedule, &mut progress, &mut report) {
                Ok(()) => schedule.commit(&mut self.graph()),
                Err(error) => {
                    schedule.abandon(&mut self.graph());
                    return Err(error);
                }
            }
        }
        Ok(Cost { levels, bootstraps: needed.len() })
    }

    fn execute(
        &self,
        machine: &mut dyn Machine,
        schedule: &Schedule,
        progress: &mut Progress,
        report: &mut Report<'_>,
    ) -> Result<()> {
        let slots = self.graph().slots();
        machine.reserve(slots)?;
        let mut reported = progress.done;
        for batch in &schedule.batches {
            machine.run(batch)?;
            progress.done += batch.len();
            if let Some(report) = report
                && (progress.done - reported >= REPORT * machine.lanes() || progress.done == progress.total)
            {
                machine.finish()?;
                reported = progress.done;
                let _inside = Reporting::begin(&self.reporting);
                if report(*progress).is_break() && progress.done < progress.total {
                    return Err(Error::Cancelled);
                }
            }
        }
        machine.finish()
    }
}

/// Marks this thread as inside a progress callback, until it returns or unwinds.
struct Reporting<'a>(&'a Mutex<Option<ThreadId>>);

impl<'a> Reporting<'a> {
    fn begin(mark: &'a Mutex<Option<ThreadId>>) -> Self {
        *lock(mark) = Some(thread::current().id());
        Self(mark)
    }
}

impl Drop for Reporting<'_> {
    fn drop(&mut self) {
        *lock(self.0) = None;
    }
}
