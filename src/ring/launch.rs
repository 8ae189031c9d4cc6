//! Queues one batch of nodes: finds their operands' buffers, and gives their results a new one. `sums.rs` and `transforms.rs`
//! make the calls.

use std::sync::Arc;

use lockstep_reference::{Call, Inputs, Rows};
use smallvec::SmallVec;

use super::DeviceRing;
use super::graph::{Place, Poly, State};
use super::pool::Buffer;
use super::schedule::{Kind, Task};
use crate::{Error, Result};

/// The distinct buffers that a call reads.
#[derive(Default)]
pub(super) struct Sources(SmallVec<[Arc<Buffer>; 8]>);

/// What one call reads, as positions among a launch's sources. `None` is the target.
pub(super) type Reads = SmallVec<[Option<usize>; 8]>;

/// A polynomial, with the position of its buffer among a call's sources.
pub(super) struct Located<'a> {
    pub poly: &'a Poly,
    pub source: usize,
    /// The row at which its node's limbs start in that buffer.
    pub first_row: usize,
}

impl Sources {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Forgets all but the first `count` buffers.
    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    /// Finds a polynomial's buffer, and adds that if it is new.
    pub fn locate<'a>(&mut self, poly: &'a Poly) -> Result<Located<'a>> {
        let State::Ready(Place { buffer, row }) = &*poly.node.state.lock() else { return Err(unmade()) };
        let source = self.0.iter().rposition(|known| Arc::ptr_eq(known, buffer)).unwrap_or_else(|| {
            self.0.push(buffer.clone());
            self.0.len() - 1
        });
        Ok(Located { poly, source, first_row: *row })
    }
}

impl Located<'_> {
    /// The row of its limb for this prime.
    pub fn row(&self, prime: u32) -> Result<u32> {
        let limb = self.poly.limb(prime).ok_or_else(|| Error::Internal("a transform lacks a limb".into()))?;
        Ok((self.first_row + limb) as u32)
    }
}

pub(super) fn place(poly: &Poly) -> Result<Place> {
    poly.node.place().ok_or_else(unmade)
}

fn unmade() -> Error {
    Error::Internal("a polynomial was read before it was made".into())
}

/// Calls that are being put together, and the tasks whose results they write to one buffer.
#[derive(Default)]
pub(super) struct Launch<'a> {
    pub sources: Sources,
    tasks: SmallVec<[&'a Task; 32]>,
    rows: u32,
}

impl<'a> Launch<'a> {
    /// Makes room for a task's result, and gives its first row.
    pub fn add(&mut self, task: &'a Task) -> u32 {
        let row = self.rows;
        self.rows += task.node.basis.len() as u32;
        self.tasks.push(task);
        row
    }
}

impl DeviceRing {
    /// Queues a batch, whose operands are all on the device. If that fails, its nodes stay pending.
    pub(super) fn launch(&self, kind: Kind, tasks: &[Task]) -> Result<()> {
        if kind == Kind::Sum { self.launch_sums(tasks) } else { self.launch_transforms(kind, tasks) }
    }

    /// Makes some calls in turn, on one new buffer. Only then does it mark the tasks as done.
    pub(super) fn submit(&self, launch: Launch<'_>, calls: &[(Call, Reads)]) -> Result<()> {
        let sources = &launch.sources.0;
        let mut target = self.pool.for_results(launch.rows as usize, sources)?;
        for (call, reads) in calls {
            let from: SmallVec<[Option<&Rows>; 8]> =
                reads.iter().map(|read| read.map(|source| &sources[source].rows)).collect();
            self.backend.run(call, Inputs { tables: Some(&self.tables), from: &from }, &mut target.rows)?;
        }
        let (buffer, mut row) = (Arc::new(target), 0);
        for task in launch.tasks {
            *task.node.state.lock() = State::Ready(Place { buffer: buffer.clone(), row });
            row += task.node.basis.len();
        }
        Ok(())
    }
}
