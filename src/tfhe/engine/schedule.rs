//! Turns pending nodes into batches of bootstraps, level by level.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasherDefault;

use lockstep_reference::tfhe::{Sum, TERMS};

use super::machine::Job;
use crate::tfhe::circuit::{Graph, Linear, LowBits, NodeId, SHIFT, Slot, State, Table};

/// The most bootstraps in a batch, for each lane of the machine. Wider levels are cut.
pub(super) const BATCH: usize = 128;

/// The pending nodes that the roots depend on, oldest first, so that each comes after its inputs.
pub(super) fn needed(graph: &Graph, roots: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let mut seen = HashSet::<NodeId, BuildHasherDefault<LowBits>>::default();
    let (mut stack, mut found): (Vec<_>, _) = (roots.collect(), Vec::new());
    while let Some(id) = stack.pop() {
        let node = graph.node(id);
        if let State::Pending { input, .. } = &node.state
            && seen.insert(id)
        {
            found.push((node.serial, id));
            stack.extend(input.nodes());
        }
    }
    found.sort_unstable();
    found.into_iter().map(|(_, id)| id).collect()
}

/// A linear combination as a machine takes it, given each term's position and slot.
pub(super) fn sum(graph: &Graph, linear: &Linear, pending_slot: impl Fn(usize) -> Slot) -> Sum {
    let mut sum = Sum { constant: (linear.constant as u32) << SHIFT, ..Sum::default() };
    for (i, (node, weight)) in linear.terms().enumerate() {
        sum.weights[i] = weight;
        sum.rows[i] = match graph.node(node).state {
            State::Stored(slot) => slot,
            State::Pending { .. } => pending_slot(i),
        };
    }
    sum
}

/// A pending node, within one schedule.
struct Task {
    input: Linear,
    table: Table,
    /// For each term, the task that makes it, unless it is stored already.
    makers: [Option<u32>; TERMS],
    /// Tasks that have yet to read its result.
    readers: u32,
    /// Whether anything outside the schedule refers to it.
    kept: bool,
    /// The longest chain of tasks that waits for it.
    height: u32,
    /// The level that it runs in, counted from 1; or 0 until that is chosen.
    level: u32,
    slot: Slot,
}

impl Task {
    fn makers(&self) -> impl Iterator<Item = usize> + use<> {
        self.makers.into_iter().flatten().map(|maker| maker as usize)
    }
}

/// The work for some nodes. The graph does not change until [`Schedule::commit`], so a run that fails loses
/// nothing.
pub(super) struct Schedule {
    pub batches: Vec<Vec<Job>>,
    pub levels: usize,
    /// The results that outlive the run, oldest first.
    kept: Vec<(NodeId, Slot)>,
    /// The slots of the others.
    spare: Vec<Slot>,
}

impl Schedule {
    /// `nodes` come oldest first, and their inputs are either among them or stored.
    pub fn new(graph: &mut Graph, nodes: &[NodeId], lanes: usize) -> Self {
        let mut tasks = tasks(graph, nodes);
        let levels = levels(&mut tasks, lanes);
        let (mut batches, mut spare) = (Vec::new(), Vec::new());
        for batch in levels.iter().flat_map(|level| level.chunks(BATCH * lanes)) {
            let mut jobs = Vec::with_capacity(batch.len());
            for &i in batch {
                let Task { input, table, makers, .. } = &tasks[i];
                let input =
                    sum(graph, input, |term| makers[term].map_or(0, |maker| tasks[maker as usize].slot));
                jobs.push(Job { input, table: *table, slot: 0 });
                for maker in tasks[i].makers() {
                    let maker = &mut tasks[maker];
                    maker.readers -= 1;
                    spare.extend((maker.readers == 0 && !maker.kept).then_some(maker.slot));
                }
            }
            for (job, &i) in jobs.iter_mut().zip(batch) {
                job.slot = spare.pop().unwrap_or_else(|| graph.take_slot());
                tasks[i].slot = job.slot;
            }
            batches.push(jobs);
        }
        let kept = nodes.iter().zip(&tasks).filter(|(_, task)| task.kept).map(|(&id, task)| (id, task.slot));
        Self { batches, levels: levels.len(), kept: kept.collect(), spare }
    }

    /// Records the results, once every batch has finished.
    pub fn commit(self, graph: &mut Graph) {
        graph.return_slots(self.spare);
        self.kept.into_iter().for_each(|(id, slot)| graph.store(id, slot));
    }

    /// Gives the slots back, after a run that did not finish.
    pub fn abandon(self, graph: &mut Graph) {
        graph.return_slots(self.spare.into_iter().chain(self.kept.into_iter().map(|(_, slot)| slot)));
    }
}

fn tasks(graph: &Graph, nodes: &[NodeId]) -> Vec<Task> {
    let mut index = HashMap::with_capacity_and_hasher(nodes.len(), BuildHasherDefault::<LowBits>::default());
    let mut tasks: Vec<Task> = Vec::with_capacity(nodes.len());
    for &id in nodes {
        if let State::Pending { input, table } = graph.node(id).state {
            let mut makers = [None; TERMS];
            makers.iter_mut().zip(input.nodes()).for_each(|(maker, node)| *maker = index.get(&node).copied());
            index.insert(id, tasks.len() as u32);
            tasks.push(Task { input, table, makers, readers: 0, kept: false, height: 0, level: 0, slot: 0 });
        }
    }
    for i in (0..tasks.len()).rev() {
        tasks[i].kept = graph.node(nodes[i]).references > tasks[i].readers;
        for maker in tasks[i].makers() {
            tasks[maker].readers += 1;
            tasks[maker].height = tasks[maker].height.max(tasks[i].height + 1);
        }
    }
    tasks
}

/// Puts the tasks in as few levels as their longest chain allows. Each runs as late as it can, which keeps
/// few results alive, unless an earlier level has a lane that would otherwise be idle.
fn levels(tasks: &mut [Task], lanes: usize) -> Vec<Vec<usize>> {
    let depth = tasks.iter().map(|task| task.height as usize + 1).max().unwrap_or(0);
    let mut latest = vec![Vec::new(); depth];
    for (i, task) in tasks.iter().enumerate() {
        latest[depth - 1 - task.height as usize].push(i);
    }
    for number in 1..=depth {
        let (earlier, later) = latest.split_at_mut(number);
        let level = &mut earlier[number - 1];
        level.retain(|&i| tasks[i].level == 0);
        let ready =
            |&i: &usize| tasks[i].level == 0 && tasks[i].makers().all(|maker| tasks[maker].level != 0);
        // Looking only a little way ahead keeps the time linear.
        let candidates = later.iter().flatten().copied().take(16 * lanes + 64);
        let idle = level.len().next_multiple_of(lanes) - level.len();
        level.extend(candidates.filter(ready).take(idle));
        level.iter().for_each(|&i| tasks[i].level = number as u32);
    }
    latest
}
