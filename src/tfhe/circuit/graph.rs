//! The nodes that an evaluator's values refer to, counted by reference and freed without recursion.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::block::{Block, Linear};
use super::table::Table;
use super::values::ValueSet;
use crate::fallible::{Margin, check_room, grow, reserve};
use crate::{Error, Result};

/// The bytes for each node that a computation takes to list the nodes that it needs.
const LISTING_BYTES: usize = 36;
/// The bytes for each node that the hash map takes at worst: an entry and a control byte, in a table that is 7/16 full.
const MAP_BYTES: usize = (size_of::<(u128, NodeId)>() + 1) * 16 / 7 + 1;

/// The store shrinks only after values with this many slots have been dropped, which is 64 MiB.
const WORTH_SHRINKING: usize = 1 << 13;

/// A node's place in its graph.
pub(crate) type NodeId = u32;
/// A row of the machine's store.
pub(crate) type Slot = u32;

#[derive(Clone, Copy)]
pub(crate) enum State {
    /// A bootstrap that has not run. It holds a reference to each node of its input.
    Pending { input: Linear, table: Table },
    /// An input, or a bootstrap that has run.
    Stored(Slot),
}

pub(crate) struct Node {
    pub state: State,
    pub references: u32,
    /// Grows with each new node, so a node's inputs have smaller ones.
    pub serial: u64,
    /// The bootstraps in the longest chain that leads to it, whether or not they have run.
    pub level: u32,
    /// A hash of the whole computation behind the node. It outlives that computation's nodes, so whether
    /// two nodes merge does not depend on what has run or been dropped, and neither do a result's bytes.
    fingerprint: u128,
}

/// Freeing never allocates: each list of free things has room for all that exist.
#[derive(Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    free_nodes: Vec<NodeId>,
    /// The bootstraps that are alive, so that equal ones are merged.
    by_fingerprint: FxHashMap<u128, NodeId>,
    serial: u64,
    free_slots: Vec<Slot>,
    slots: Slot,
    /// Whether the store failed to grow to `slots`.
    overdrawn: bool,
    /// The slots that dropped values have given back since the store last shrank, or tried to.
    dropped_slots: usize,
    /// After memory has run out, it is given back once fewer nodes than this are alive. Otherwise this is zero.
    shrink_below: usize,
}

impl Graph {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// Every [`NodeId`] is under this.
    pub fn id_bound(&self) -> usize {
        self.nodes.len()
    }

    /// Nodes that something refers to.
    pub fn live_nodes(&self) -> usize {
        self.nodes.len() - self.free_nodes.len()
    }

    /// Rows that the store must have.
    pub fn slots(&self) -> usize {
        self.slots as usize
    }

    /// Rows of the store that are in use.
    pub fn live_slots(&self) -> usize {
        self.slots() - self.free_slots.len()
    }

    /// Whether so much has been dropped that the store should shrink.
    pub fn should_shrink(&self) -> bool {
        self.dropped_slots >= WORTH_SHRINKING && self.live_slots() <= self.slots() / 4
    }

    /// Whether the store should shrink. It will not be asked to again until more values have been dropped.
    pub fn take_wish_to_shrink(&mut self) -> bool {
        let should = self.should_shrink();
        self.dropped_slots *= usize::from(!should);
        should
    }

    /// The slot of each stored node, in the order of the nodes. While no schedule is running, no other slot is in use.
    pub fn stored_slots(&self) -> impl Iterator<Item = Slot> {
        self.nodes.iter().filter_map(|node| match node.state {
            State::Stored(slot) if node.references > 0 => Some(slot),
            _ => None,
        })
    }

    /// Notes that the store now has only the [`stored_slots`](Self::stored_slots), in their order.
    pub fn renumber_slots(&mut self) {
        self.free_slots.clear();
        (self.slots, self.overdrawn) = (0, false);
        for node in self.nodes.iter_mut().filter(|node| node.references > 0) {
            if let State::Stored(slot) = &mut node.state {
                (*slot, self.slots) = (self.slots, self.slots + 1);
            }
        }
    }

    /// Notes that the store could not grow. The slots that it lacks are about to be given back.
    pub fn slots_ran_out(&mut self) {
        self.overdrawn = true;
    }

    /// Makes room to take this many slots.
    pub fn reserve_slots(&mut self, count: usize) -> Result<()> {
        let total = self.slots() + count.saturating_sub(self.free_slots.len());
        let more = total - self.free_slots.len();
        grow(&mut self.free_slots, more)
    }

    /// Makes room to add this many nodes, if that leaves a margin of the host's memory.
    pub fn reserve_nodes(&mut self, count: usize, margin: &Margin) -> Result<()> {
        let has_room = self.live_nodes() + count <= self.nodes.capacity()
            && self.by_fingerprint.len() + count <= self.by_fingerprint.capacity();
        if has_room {
            return Ok(());
        }
        self.grow(count, margin).inspect_err(|_| self.memory_ran_out())
    }

    fn grow(&mut self, count: usize, margin: &Margin) -> Result<()> {
        let too_large = || Error::OutOfMemory("the host has no room for a larger graph".into());
        if self.live_nodes() + count > self.nodes.capacity() {
            let length = self.nodes.len();
            let mut grow_by = |more: usize| {
                NodeId::try_from(length + more).map_err(|_| too_large())?;
                let bytes =
                    more * (size_of::<Node>() + size_of::<NodeId>()) + (length + more) * LISTING_BYTES;
                margin.check(bytes)?;
                let unlisted = length + more - self.free_nodes.len();
                reserve(&mut self.free_nodes, unlisted)?;
                reserve(&mut self.nodes, more)
            };
            grow_by(count.max(length)).or_else(|_| grow_by(count.max(length / 8)))?;
        }
        let entries = self.by_fingerprint.len() + count;
        if entries > self.by_fingerprint.capacity() {
            margin.check(entries * MAP_BYTES)?;
            self.by_fingerprint.try_reserve(count).map_err(|_| too_large())?;
        }
        Ok(())
    }

    /// Notes that an operation could not be recorded, so that the graph shrinks when the program drops values.
    pub fn memory_ran_out(&mut self) {
        self.shrink_below = self.live_nodes() / 2;
    }

    /// Gives back the memory of the free nodes above the last live one.
    fn shrink(&mut self) {
        self.free_nodes.sort_unstable();
        while self.free_nodes.pop_if(|&mut id| id as usize + 1 == self.nodes.len()).is_some() {
            self.nodes.pop();
        }
        self.nodes.shrink_to_fit();
        self.free_nodes.shrink_to(self.nodes.capacity());
        // A map shrinks by moving to a new table.
        if check_room::<[u8; MAP_BYTES]>(self.by_fingerprint.len()).is_ok() {
            self.by_fingerprint.shrink_to_fit();
        }
        self.shrink_below = self.live_nodes() / 2;
    }

    /// The caller must have reserved the slot.
    pub fn take_slot(&mut self) -> Slot {
        // Forget the free slots at the top, so that the size that failed is not asked for again.
        if std::mem::take(&mut self.overdrawn) {
            self.free_slots.sort_unstable();
            while self.free_slots.pop_if(|&mut slot| slot + 1 == self.slots).is_some() {
                self.slots -= 1;
            }
        }
        self.free_slots.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        })
    }

    pub fn return_slots(&mut self, slots: impl IntoIterator<Item = Slot>) {
        self.free_slots.extend(slots);
    }

    /// A block from 0 to `max` that is in a slot. The caller must have reserved a node, and gets its one reference.
    pub fn input(&mut self, slot: Slot, max: i32) -> Block {
        let fingerprint = xxh3_128(&self.serial.to_le_bytes());
        Block::node(self.insert(State::Stored(slot), fingerprint), ValueSet::up_to(max))
    }

    /// The node for a bootstrap, new or already there. The caller gets a reference to it.
    pub(super) fn bootstrap(&mut self, input: Linear, table: Table, margin: &Margin) -> Result<NodeId> {
        // The sum does not depend on the order of the terms, so neither does the fingerprint.
        let sum = input.terms().fold(input.constant as u128, |sum, (node, weight)| {
            sum.wrapping_add(self.node(node).fingerprint.wrapping_mul(weight as u128))
        });
        let mut bytes = [0; 16 + size_of::<Table>()];
        bytes[..16].copy_from_slice(&sum.to_le_bytes());
        bytes[16..].copy_from_slice(bytemuck::bytes_of(&table));
        let fingerprint = xxh3_128(&bytes);
        if let Some(&id) = self.by_fingerprint.get(&fingerprint) {
            self.retain([id]);
            return Ok(id);
        }
        self.reserve_nodes(1, margin)?;
        self.retain(input.nodes());
        let id = self.insert(State::Pending { input, table }, fingerprint);
        self.by_fingerprint.insert(fingerprint, id);
        Ok(id)
    }

    fn insert(&mut self, state: State, fingerprint: u128) -> NodeId {
        self.serial += 1;
        let level = match &state {
            State::Pending { input, .. } => {
                input.nodes().map(|id| self.node(id).level).max().unwrap_or(0).saturating_add(1)
            }
            State::Stored(_) => 0,
        };
        let node = Node { state, references: 1, serial: self.serial, level, fingerprint };
        if let Some(id) = self.free_nodes.pop() {
            self.nodes[id as usize] = node;
            return id;
        }
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    pub fn retain(&mut self, ids: impl IntoIterator<Item = NodeId>) {
        ids.into_iter().for_each(|id| self.nodes[id as usize].references += 1);
    }

    /// Gives up a reference to each node, and frees whatever nothing refers to any more.
    pub fn release(&mut self, ids: impl IntoIterator<Item = NodeId>) {
        // The nodes that join the free list are also the queue of those whose inputs are still to be released.
        let mut next = self.free_nodes.len();
        ids.into_iter().for_each(|id| self.unreference(id));
        while let Some(&id) = self.free_nodes.get(next) {
            let Node { state, fingerprint, .. } = self.nodes[id as usize];
            match state {
                State::Pending { input, .. } => input.nodes().for_each(|id| self.unreference(id)),
                State::Stored(slot) => {
                    self.free_slots.push(slot);
                    self.dropped_slots += 1;
                }
            }
            self.by_fingerprint.remove(&fingerprint);
            next += 1;
        }
        if self.live_nodes() < self.shrink_below {
            self.shrink();
        }
    }

    fn unreference(&mut self, id: NodeId) {
        let node = &mut self.nodes[id as usize];
        node.references -= 1;
        if node.references == 0 {
            self.free_nodes.push(id);
        }
    }

    /// Notes that a node's result is in a slot, so that it needs its inputs no longer.
    pub fn store(&mut self, id: NodeId, slot: Slot) {
        if let State::Pending { input, .. } =
            std::mem::replace(&mut self.nodes[id as usize].state, State::Stored(slot))
        {
            self.release(input.nodes());
        }
    }
}
