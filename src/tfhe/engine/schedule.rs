//! Turns pending nodes into batches of bootstraps, level by level.

use lockstep_reference::tfhe::{Sum, TERMS};
use rustc_hash::FxHashSet;

use super::machine::Job;
use crate::tfhe::circuit::{Graph, Linear, NodeId, SHIFT, Slot, State};

/// The most bootstraps in a batch, for each lane of the machine. Wider levels are cut.
pub(super) const BATCH: usize = 128;

/// The most bootstraps that are scheduled together, which bounds the host's memory for a schedule.
pub(super) const SEGMENT: usize = 1 << 20;
/// The most intermediate results that a schedule keeps at once, at 8 KiB each. One that would keep more is cut.
const INTERMEDIATES: usize = 1 << 16;

/// The pending nodes that the roots depend on, oldest first, so that each comes after its inputs.
pub(super) fn needed(graph: &Graph, roots: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
    let mut seen = vec![false; graph.places()];
    let (mut stack, mut found): (Vec<_>, _) = (roots.collect(), Vec::new());
    while let Some(id) = stack.pop() {
        let node = graph.node(id);
        if let State::Pending { input, .. } = &node.state
            && !std::mem::replace(&mut seen[id as usize], true)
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
    node: NodeId,
    /// For each term, the task that makes it, unless it is stored already.
    makers: [Option<u32>; TERMS],
    /// The last batch that reads its result, or [`KEPT`].
    last_read: usize,
    /// The longest chain of tasks that waits for it.
    height: u32,
    /// The level that it runs in, counted from 1; or 0 until that is chosen.
    level: u32,
    batch: usize,
    slot: Slot,
}

/// Stands for a reader outside the schedule.
const KEPT: usize = usize::MAX;

impl Task {
    fn makers(&self) -> impl Iterator<Item = usize> + use<> {
        self.makers.into_iter().flatten().map(|maker| maker as usize)
    }
}

/// The work for some nodes. No node changes until [`Schedule::commit`], so a run that fails loses no value.
pub(super) struct Schedule {
    pub batches: Vec<Vec<Job>>,
    pub levels: usize,
    /// Oldest first.
    tasks: Vec<Task>,
    /// Every slot taken from the graph.
    slots: Vec<Slot>,
}

impl Schedule {
    /// Schedules the oldest `count` nodes, or fewer if their intermediate results would take too much memory.
    /// Also gives the count to try next. The nodes' inputs are either among them or stored.
    pub fn for_oldest(graph: &mut Graph, nodes: &[NodeId], mut count: usize, lanes: usize) -> (Self, usize) {
        loop {
            let mut tasks = tasks(graph, &nodes[..count.min(nodes.len())]);
            let levels = levels(&mut tasks, lanes);
            let batches: Vec<_> = levels.iter().flat_map(|level| level.chunks(BATCH * lanes)).collect();
            let (deaths, peak) = lifetimes(&mut tasks, &batches);
            // Work that is alike needs memory in proportion to its length.
            count = (tasks.len() as u64 * INTERMEDIATES as u64 * 7 / 8 / peak.max(1) as u64)
                .min(SEGMENT as u64) as usize;
            if peak <= INTERMEDIATES {
                let mut schedule =
                    Self { batches: Vec::new(), levels: levels.len(), tasks, slots: Vec::new() };
                schedule.assign_slots(graph, &batches, &deaths);
                return (schedule, count);
            }
        }
    }

    /// A batch reads before it writes, so it may reuse the slots that it is the last to read.
    fn assign_slots(&mut self, graph: &mut Graph, batches: &[&[usize]], deaths: &[Vec<usize>]) {
        let (tasks, mut spare) = (&mut self.tasks, Vec::new());
        for (batch, deaths) in batches.iter().zip(deaths) {
            spare.extend(deaths.iter().map(|&i| tasks[i].slot));
            let job = |&i: &usize| {
                tasks[i].slot = spare.pop().unwrap_or_else(|| {
                    self.slots.push(graph.take_slot());
                    self.slots[self.slots.len() - 1]
                });
                let Task { node, makers, slot, .. } = &tasks[i];
                let State::Pending { input, table } = &graph.node(*node).state else { return None };
                let input =
                    sum(graph, input, |term| makers[term].map_or(0, |maker| tasks[maker as usize].slot));
                Some(Job { input, table: *table, slot: *slot })
            };
            self.batches.push(batch.iter().filter_map(job).collect());
        }
    }

    /// Records the results of the first `finished` batches that are still needed, and gives back the other slots.
    pub fn commit(&self, graph: &mut Graph, finished: usize) {
        let mut stored = FxHashSet::<Slot>::default();
        for task in self.tasks.iter().filter(|task| task.batch < finished && finished <= task.last_read) {
            graph.store(task.node, task.slot);
            stored.insert(task.slot);
        }
        graph.return_slots(self.slots.iter().copied().filter(|slot| !stored.contains(slot)));
    }
}

fn tasks(graph: &Graph, nodes: &[NodeId]) -> Vec<Task> {
    // Each node's task, counted from 1. The system gives zeros without touching them.
    let mut index = vec![0u32; graph.places()];
    let mut tasks: Vec<Task> = Vec::with_capacity(nodes.len());
    for &node in nodes {
        if let State::Pending { input, .. } = &graph.node(node).state {
            let mut makers = [None; TERMS];
            makers
                .iter_mut()
                .zip(input.nodes())
                .for_each(|(maker, node)| *maker = index[node as usize].checked_sub(1));
            tasks.push(Task { node, makers, last_read: 0, height: 0, level: 0, batch: 0, slot: 0 });
            index[node as usize] = tasks.len() as u32;
        }
    }
    let mut readers = vec![0; tasks.len()];
    for i in (0..tasks.len()).rev() {
        if graph.node(tasks[i].node).references > readers[i] {
            tasks[i].last_read = KEPT;
        }
        for maker in tasks[i].makers() {
            readers[maker] += 1;
            tasks[maker].height = tasks[maker].height.max(tasks[i].height + 1);
        }
    }
    tasks
}

/// Notes when each result is made and last read. Gives the results that each batch is the last to read, and the
/// most such results alive at once.
fn lifetimes(tasks: &mut [Task], batches: &[&[usize]]) -> (Vec<Vec<usize>>, usize) {
    for (number, &i) in
        batches.iter().enumerate().flat_map(|(number, batch)| batch.iter().map(move |i| (number, i)))
    {
        tasks[i].batch = number;
        tasks[i].makers().for_each(|maker| tasks[maker].last_read = tasks[maker].last_read.max(number));
    }
    let (mut deaths, mut births) = (vec![Vec::new(); batches.len()], vec![0; batches.len()]);
    for (i, task) in tasks.iter().enumerate().filter(|(_, task)| task.last_read != KEPT) {
        deaths[task.last_read].push(i);
        births[task.batch] += 1;
    }
    let alive = births.iter().zip(&deaths).scan(0, |alive, (births, deaths)| {
        *alive = *alive + births - deaths.len();
        Some(*alive)
    });
    let peak = alive.max().unwrap_or(0);
    (deaths, peak)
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
