//! The nodes that an evaluator's values refer to, counted by reference and freed without recursion.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::block::{Block, Linear};
use super::table::Table;
use super::values::Values;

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
    /// A hash of the whole computation behind the node. It outlives that computation's nodes, so whether
    /// two nodes merge does not depend on what has run or been dropped, and neither do a result's bytes.
    print: u128,
}

#[derive(Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    free_nodes: Vec<NodeId>,
    by_print: FxHashMap<u128, NodeId>,
    serial: u64,
    free_slots: Vec<Slot>,
    slots: Slot,
    /// Whether the store failed to grow to `slots`.
    overdrawn: bool,
}

impl Graph {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// Every [`NodeId`] is under this.
    pub fn places(&self) -> usize {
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

    /// Notes that the store could not grow. The slots that it lacks are about to be given back.
    pub fn slots_ran_out(&mut self) {
        self.overdrawn = true;
    }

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

    /// A block from 0 to `max` that is in a slot. The caller gets its one reference.
    pub fn input(&mut self, slot: Slot, max: i32) -> Block {
        let print = xxh3_128(&self.serial.to_le_bytes());
        Block::node(self.insert(State::Stored(slot), print), Values::up_to(max))
    }

    /// The node for a bootstrap, new or already there. The caller gets a reference to it.
    pub(super) fn bootstrap(&mut self, input: Linear, table: Table) -> NodeId {
        let sum = input.terms().fold(input.constant as u128, |sum, (node, weight)| {
            sum.wrapping_add(self.node(node).print.wrapping_mul(weight as u128))
        });
        let mut bytes = [0; 16 + size_of::<Table>()];
        bytes[..16].copy_from_slice(&sum.to_le_bytes());
        bytes[16..].copy_from_slice(bytemuck::bytes_of(&table));
        let print = xxh3_128(&bytes);
        if let Some(&id) = self.by_print.get(&print) {
            self.retain([id]);
            return id;
        }
        self.retain(input.nodes());
        let id = self.insert(State::Pending { input, table }, print);
        self.by_print.insert(print, id);
        id
    }

    fn insert(&mut self, state: State, print: u128) -> NodeId {
        self.serial += 1;
        let node = Node { state, references: 1, serial: self.serial, print };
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
        let (mut ids, mut orphans) = (ids.into_iter(), Vec::new());
        while let Some(id) = orphans.pop().or_else(|| ids.next()) {
            let node = &mut self.nodes[id as usize];
            node.references -= 1;
            if node.references == 0 {
                match node.state {
                    State::Pending { input, .. } => orphans.extend(input.nodes()),
                    State::Stored(slot) => self.free_slots.push(slot),
                }
                self.by_print.remove(&node.print);
                self.free_nodes.push(id);
            }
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
