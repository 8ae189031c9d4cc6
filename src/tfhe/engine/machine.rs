//! What runs a schedule: a backend on ciphertexts, or the simulator on clear numbers.

use lockstep_reference::kernels::ExtractJob;
use lockstep_reference::tfhe::{Lookup, Sum};

use crate::tfhe::PackingKey;
use crate::tfhe::circuit::{Graph, Slot, Table};
use crate::{Error, Result};

/// One bootstrap. The rows of its inputs and of its results are slots.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub input: Sum,
    pub lookup: Lookup,
    /// A bit for each input, modulo 32, that the circuit allows for.
    pub reachable: u32,
}

/// Some GLWE ciphertexts, and the blocks to take from them. A job's target is a slot.
pub(super) struct Glwes {
    pub words: Vec<u32>,
    /// The words in each, and the coefficients in a polynomial.
    pub width: usize,
    pub size: usize,
    pub jobs: Vec<ExtractJob>,
}

/// A GPU makes the bundles of this many multi-bit bootstraps together.
pub(super) const TILE: usize = 16;

/// How many bootstraps a machine runs side by side.
#[derive(Clone, Copy)]
pub(super) struct Width {
    pub lanes: usize,
    /// The most that take about as long as one does.
    pub narrow: usize,
}

impl Width {
    /// How many of `ready` more bootstraps a level of this length can take for nearly nothing.
    ///
    /// Past `narrow`, each [`TILE`] of bootstraps adds to the time. But a full wave takes the least time for each, so one that is
    /// over half full is filled if it can be.
    pub fn idle(self, length: usize, ready: usize) -> usize {
        let last = length % self.lanes;
        let room = length.next_multiple_of(self.lanes) - length;
        if last > self.lanes / 2 && ready >= room {
            return room;
        }
        (last.next_multiple_of(TILE).max(self.narrow) - last).min(room).min(ready)
    }
}

/// A store of blocks in numbered slots, each a row of 32-bit words, and the bootstraps between them.
pub(super) trait Machine: Send {
    /// Words in a row.
    fn width(&self) -> usize;
    /// Bootstraps that run side by side.
    fn lanes(&self) -> usize;
    /// The most bootstraps that take about as long as one does.
    fn narrow(&self) -> usize {
        self.lanes()
    }
    /// Starts a piece of work, which faults before it do not concern.
    fn begin(&mut self) {}
    /// Grows the store to at least this many slots, keeping what it holds.
    fn reserve(&mut self, slots: usize) -> Result<()>;
    /// Replaces the store by one that has only these slots, in this order. If that fails, nothing has changed.
    fn keep_only(&mut self, slots: &[Slot]) -> Result<()>;
    /// Fills the slots from `first` on.
    fn write(&mut self, first: Slot, words: &[u32]) -> Result<()>;
    /// Starts a batch. Every input is read before any result is written.
    fn run(&mut self, jobs: &[Job]) -> Result<()>;
    /// Waits for the batches started.
    fn finish(&mut self) -> Result<()>;
    /// Waits until slots that have been filled are known to be whole, unless they can be filled again.
    fn confirm(&mut self) -> Result<()> {
        self.finish()
    }
    /// Takes the key for `pack` and `unpack`.
    fn load_packing_key(&mut self, _: &PackingKey) -> Result<()> {
        Err(keyless())
    }
    fn require_packing_key(&self) -> Result<()> {
        Err(keyless())
    }
    /// The GLWEs that hold the sums in order.
    fn pack(&mut self, _: &[Sum]) -> Result<Vec<u32>> {
        Err(keyless())
    }
    /// Fills slots from GLWEs under the large key.
    fn extract(&mut self, _: Glwes) -> Result<()> {
        Err(keyless())
    }
    /// Starts to fill slots from packed GLWEs, with a bootstrap each. The machine's next work waits for that, and does it again if
    /// the device has lost it.
    fn unpack(&mut self, _: Glwes, _: &Table) -> Result<()> {
        Err(keyless())
    }
    /// Whether an unpacking has started that nothing has waited for.
    fn is_unpacking(&self) -> bool {
        false
    }
    /// If an unpacking was lost and could not be done again, gives up the part that no value needs any more.
    fn forget_dropped(&mut self, _: &Graph) {}
    /// Puts each sum in its slot. Every input is read before any result is written.
    fn combine_into(&mut self, _: &[Sum], _: &[Slot]) -> Result<()> {
        Err(keyless())
    }
    /// A row for each sum.
    fn read(&mut self, sums: &[Sum]) -> Result<Vec<u32>>;
    /// The squashed ciphertext of each sum. Even with no sums, this is an error if the key for it is missing.
    fn squash(&mut self, _: &[Sum]) -> Result<Vec<u128>> {
        Err(keyless())
    }
    /// A row under the small key for each sum.
    fn switch(&mut self, _: &[Sum]) -> Result<Vec<u32>> {
        Err(keyless())
    }
    /// Fills slots from rows under the small key, through a table.
    fn unswitch(&mut self, _: &[u32], _: &Table, _: &[Slot]) -> Result<()> {
        Err(keyless())
    }
}

pub(super) fn keyless() -> Error {
    Error::Invalid("a simulator has no keys and no ciphertexts".into())
}

/// For each slot, the sum that is just its row.
pub(super) fn copies(slots: &[Slot]) -> Result<Vec<Sum>> {
    let copy = |&slot: &Slot| Sum {
        rows: [slot; _],
        weights: std::array::from_fn(|term| (term == 0).into()),
        constant: 0,
    };
    crate::fallible::collect(slots.len(), slots.iter().map(copy))
}
