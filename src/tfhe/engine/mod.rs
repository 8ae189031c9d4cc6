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

use super::ciphertext::KeySet;
use super::circuit::{Block, Graph};
use super::radix::Radix;
use super::server_key::Parts;
use super::{Plan, ServerKey};
use crate::{Device, Error, Result};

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
    keys: Option<KeySet>,
    graph: Mutex<Graph>,
    machine: Mutex<Box<dyn Machine>>,
    /// The thread whose run calls a progress callback, and so already holds the machine.
    reporting: Mutex<Option<ThreadId>>,
}

/// A panic in a caller's callback leaves nothing half changed: see [`Run`].
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    /// Puts a key on a device.
    pub fn new(key: &ServerKey, device: &Device, plan: Plan) -> Result<Arc<Self>> {
        let Parts { keys, host, squashing, .. } = key.made.clone()?;
        let machine =
            encrypted::Encrypted::new(crate::device::backend(device).clone(), host, squashing.as_ref())?;
        Ok(Self::on(Box::new(machine), Some(keys), plan))
    }

    /// An engine on clear numbers, in which each value stands for `inputs` of them.
    pub fn simulator(plan: Plan, inputs: usize) -> Arc<Self> {
        Self::on(Box::new(simulator::Simulator::new(inputs)), None, plan)
    }

    fn on(machine: Box<dyn Machine>, keys: Option<KeySet>, plan: Plan) -> Arc<Self> {
        Arc::new(Self {
            plan,
            keys,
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
        let mut machine = lock(&self.machine);
        machine.begin();
        Ok(machine)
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
        let (mut segment, mut longest) = (schedule::SEGMENT, schedule::SEGMENT);
        while progress.done < needed.len() {
            let schedule;
            let rest = &needed[progress.done..];
            let (done, count) = (progress.done, segment.min(longest).min(rest.len()));
            (schedule, segment) = Schedule::for_oldest(&mut self.graph(), rest, count, machine.lanes());
            let own_levels = schedule.levels;
            match (Run { engine: self, schedule, finished: 0 }).execute(machine, &mut progress, &mut report) {
                // A shorter segment has smaller batches, and keeps fewer results at once.
                Err(Error::OutOfMemory(cause)) if count > 1 => {
                    log::info!("running {} bootstraps at a time: {cause}", count / 2);
                    (progress.done, longest) = (done, count / 2);
                    machine.begin();
                }
                outcome => levels += outcome.map(|()| own_levels)?,
            }
        }
        Ok(Cost { levels, bootstraps: needed.len() })
    }

    fn reserve(&self, machine: &mut dyn Machine) -> Result<()> {
        let slots = self.graph().slots();
        machine.reserve(slots).inspect_err(|_| self.graph().slots_ran_out())
    }
}

/// A schedule that is running. However that ends, dropping this keeps what is known to be finished, and gives
/// back the other slots.
struct Run<'a> {
    engine: &'a Engine,
    schedule: Schedule,
    /// Batches whose results are in the store, with no later batch started.
    finished: usize,
}

impl Run<'_> {
    fn execute(
        mut self,
        machine: &mut dyn Machine,
        progress: &mut Progress,
        report: &mut Report<'_>,
    ) -> Result<()> {
        self.engine.reserve(machine)?;
        let mut reported = progress.done;
        for (index, batch) in self.schedule.batches.iter().enumerate() {
            self.finished = 0;
            machine.run(batch)?;
            progress.done += batch.len();
            if let Some(report) = report
                && (progress.done - reported >= REPORT * machine.lanes() || progress.done == progress.total)
            {
                machine.finish()?;
                (self.finished, reported) = (index + 1, progress.done);
                *lock(&self.engine.reporting) = Some(thread::current().id());
                if report(*progress).is_break() && progress.done < progress.total {
                    return Err(Error::Cancelled);
                }
            }
        }
        machine.finish()?;
        self.finished = self.schedule.batches.len();
        Ok(())
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        *lock(&self.engine.reporting) = None;
        self.schedule.commit(&mut self.engine.graph(), self.finished);
    }
}
