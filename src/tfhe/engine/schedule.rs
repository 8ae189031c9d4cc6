//! Turns pending nodes into batches of bootstraps, by list scheduling.
//!
//! A *segment* is the nodes that are scheduled together. A *level* is bootstraps that do not depend on each other, and a
//! *batch* is as much of a level as one call to the machine takes.

use std::iter::once;
use std::ops::Range;

use lockstep_reference::tfhe::{Sum, TERMS};
use rustc_hash::FxHashSet;

use super::machine::{Job, Width};
use crate::Result;
use crate::fallible::{check_room, collect, push, reserve, sparse_zeros};
use crate::tfhe::circuit::{Graph, Linear, NodeId, SHIFT, Slot, State, Table};

/// A lane runs one bootstrap at a time. A level with more than this many for each lane is split into batches.
pub(super) const BATCH_PER_LANE: usize = 128;

/// The most bootstraps that are scheduled together, which bounds the host's memory for a schedule.
pub(super) const MAX_SEGMENT: usize = 1 << 20;
/// A bound on the bytes that scheduling takes for each bootstrap. A chain takes the most, with a level and a batch for each.
const BYTES_PER_BOOTSTRAP: usize = 576;

/// The most intermediate results that a schedule keeps at once, at 8 KiB each. A segment that would keep more is shortened.
fn max_intermediates(lanes: usize) -> usize {
    (1024 * lanes).clamp(1 << 16, 1 << 18)
}

/// The nodes that one bootstrap makes: the two of a [pair](Table::pair), or one node twice.
pub(super) type Made = [NodeId; 2];

/// The bootstraps that the roots wait for, oldest first, so that each comes after its inputs.
pub(super) fn needed(graph: &Graph, mut roots: impl Iterator<Item = NodeId>) -> Result<Vec<Made>> {
    let mut seen: Vec<bool> = sparse_zeros(graph.id_bound())?;
    let mut stack = Vec::new();
    let mut found = Vec::new();
    while let Some(id) = stack.pop().or_else(|| roots.next()) {
        let node = graph.node(id);
        if let State::Pending { input, .. } = &node.state
            && !std::mem::replace(&mut seen[id as usize], true)
        {
            push(&mut found, (node.serial, id))?;
            input.nodes().try_for_each(|id| push(&mut stack, id))?;
        }
    }
    found.sort_unstable();
    // The nodes of a pair are built one after the other.
    let is_pair = |&(_, first): &(u64, NodeId), &(_, second): &(u64, NodeId)| match (
        &graph.node(first).state,
        &graph.node(second).state,
    ) {
        (State::Pending { input, table }, State::Pending { input: other_input, table: other }) => {
            Table::is_pair([table, other]) && input == other_input
        }
        _ => false,
    };
    collect(found.len(), found.chunk_by(is_pair).map(|nodes| [nodes[0].1, nodes[nodes.len() - 1].1]))
}

/// A linear combination as a machine takes it. `pending_slot` gives the slot of a term that is not stored yet, from its
/// position among the terms.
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
    /// How many tasks its bootstrap does, from this one on: 1 alone, 2 for the first of a pair, and 0 for the second. Levels and
    /// batches list only those tasks that lead a bootstrap.
    leads: u8,
    /// For each term, the task that makes it, unless it is stored already.
    producers: [Option<u32>; TERMS],
    /// The last batch that reads its result, or [`KEPT`].
    last_read: usize,
    /// The number of tasks in the longest chain that depends on this one.
    height: u32,
    /// The level that it runs in, counted from 1; or 0 until that is chosen.
    level: u32,
    batch: usize,
    slot: Slot,
}

/// The `last_read` of a result that is still needed after this schedule.
const KEPT: usize = usize::MAX;

impl Task {
    fn producers(&self) -> impl Iterator<Item = usize> + use<> {
        self.producers.into_iter().flatten().map(|producer| producer as usize)
    }
}

/// The tasks of the bootstrap that task `i` leads.
fn led_by(tasks: &[Task], i: usize) -> Range<usize> {
    i..i + usize::from(tasks[i].leads)
}

/// The work for some nodes. No node changes until [`Schedule::commit`], so a run that fails loses no value.
pub(super) struct Schedule {
    pub batches: Vec<Vec<Job>>,
    pub levels: usize,
    /// The length of segment to try next, if the work that follows is like this.
    pub next_length: usize,
    /// Oldest first.
    tasks: Vec<Task>,
    /// Every slot taken from the graph.
    slots: Vec<Slot>,
    /// Room for the slots whose results are kept. [`Schedule::commit`] cannot fail, so it must not allocate.
    stored: FxHashSet<Slot>,
}

impl Schedule {
    /// Schedules the bootstraps, or only the oldest of them if their intermediate results would take too much memory. Their
    /// inputs are either stored or made by them.
    pub fn for_oldest(graph: &mut Graph, bootstraps: &[Made], width: Width) -> Result<Self> {
        check_room::<[u8; BYTES_PER_BOOTSTRAP]>(bootstraps.len())?;
        let (mut length, limit) = (bootstraps.len(), max_intermediates(width.lanes));
        loop {
            let mut tasks = tasks(graph, &bootstraps[..length])?;
            let levels = levels(&mut tasks, width);
            let batches: Vec<_> =
                levels.iter().flat_map(|level| level.chunks(BATCH_PER_LANE * width.lanes)).collect();
            let (deaths, peak) = lifetimes(&mut tasks, &batches);
            // Work that is alike needs memory in proportion to its length. This aims at 7/8 of the limit.
            let fitting = length as u64 * limit as u64 * 7 / 8 / peak.max(1) as u64;
            length = fitting.min(MAX_SEGMENT as u64) as usize;
            if peak <= limit {
                graph.reserve_slots(tasks.len())?;
                let kept = tasks.iter().filter(|task| task.last_read == KEPT).count();
                let mut schedule = Self {
                    batches: Vec::with_capacity(batches.len()),
                    levels: levels.len(),
                    next_length: length,
                    tasks,
                    slots: Vec::new(),
                    stored: FxHashSet::with_capacity_and_hasher(kept + peak, Default::default()),
                };
                schedule.assign_slots(graph, &batches, &deaths);
                return Ok(schedule);
            }
        }
    }

    /// A batch reads before it writes, so it may reuse the slots that it is the last to read.
    fn assign_slots(&mut self, graph: &mut Graph, batches: &[&[usize]], deaths: &[Vec<usize>]) {
        let tasks = &mut self.tasks;
        let mut spare = Vec::new();
        for (batch, deaths) in batches.iter().zip(deaths) {
            spare.extend(deaths.iter().map(|&i| tasks[i].slot));
            let job = |&i: &usize| {
                for task in led_by(tasks, i) {
                    tasks[task].slot = spare.pop().unwrap_or_else(|| {
                        self.slots.push(graph.take_slot());
                        self.slots[self.slots.len() - 1]
                    });
                }
                let Task { node, leads, producers, slot, .. } = &tasks[i];
                let State::Pending { input, table } = &graph.node(*node).state else { return None };
                let input = sum(graph, input, |term| {
                    producers[term].map_or(0, |producer| tasks[producer as usize].slot)
                });
                let mut job = Job { input, lookup: table.lookup(*slot), reachable: table.reachable };
                if *leads == 2
                    && let State::Pending { table, .. } = &graph.node(tasks[i + 1].node).state
                {
                    job.lookup.rows[1] = tasks[i + 1].slot;
                    job.reachable &= table.reachable;
                }
                Some(job)
            };
            let mut jobs = Vec::with_capacity(batch.len());
            jobs.extend(batch.iter().filter_map(job));
            self.batches.push(jobs);
        }
    }

    /// Records the results of the first `finished` batches that are still needed, and gives back the other slots.
    pub fn commit(&mut self, graph: &mut Graph, finished: usize) {
        let stored = &mut self.stored;
        for task in self.tasks.iter().filter(|task| task.batch < finished && finished <= task.last_read) {
            graph.store(task.node, task.slot);
            stored.insert(task.slot);
        }
        graph.return_slots(self.slots.iter().copied().filter(|slot| !stored.contains(slot)));
    }
}

/// A task for each node, with its producers and its height.
fn tasks(graph: &Graph, bootstraps: &[Made]) -> Result<Vec<Task>> {
    // Each node's task, counted from 1, or 0 if it has none.
    let mut index: Vec<u32> = sparse_zeros(graph.id_bound())?;
    let mut tasks: Vec<Task> = Vec::new();
    let nodes = bootstraps.iter().flat_map(|&[first, last]| {
        let is_pair = first != last;
        once((first, 1 + u8::from(is_pair))).chain(is_pair.then_some((last, 0)))
    });
    reserve(&mut tasks, nodes.clone().count())?;
    for (node, leads) in nodes {
        if let State::Pending { input, .. } = &graph.node(node).state {
            let mut producers = [None; TERMS];
            producers
                .iter_mut()
                .zip(input.nodes())
                .for_each(|(producer, node)| *producer = index[node as usize].checked_sub(1));
            tasks.push(Task { node, leads, producers, last_read: 0, height: 0, level: 0, batch: 0, slot: 0 });
            index[node as usize] = tasks.len() as u32;
        }
    }
    let mut readers = vec![0; tasks.len()];
    for i in (0..tasks.len()).rev() {
        // A reference that no task accounts for is from a value, or from a node of a later segment.
        if graph.node(tasks[i].node).references > readers[i] {
            tasks[i].last_read = KEPT;
        }
        if tasks[i].leads == 0 {
            tasks[i - 1].height = tasks[i - 1].height.max(tasks[i].height);
        }
        for producer in tasks[i].producers() {
            readers[producer] += 1;
            tasks[producer].height = tasks[producer].height.max(tasks[i].height + 1);
        }
    }
    Ok(tasks)
}

/// Notes when each result is made and last read. Gives the results that each batch is the last to read, and the
/// most intermediate results that are alive at once.
fn lifetimes(tasks: &mut [Task], batches: &[&[usize]]) -> (Vec<Vec<usize>>, usize) {
    for (number, &i) in
        batches.iter().enumerate().flat_map(|(number, batch)| batch.iter().map(move |i| (number, i)))
    {
        led_by(tasks, i).for_each(|task| tasks[task].batch = number);
        tasks[i]
            .producers()
            .for_each(|producer| tasks[producer].last_read = tasks[producer].last_read.max(number));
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
fn levels(tasks: &mut [Task], width: Width) -> Vec<Vec<usize>> {
    let depth = tasks.iter().map(|task| task.height as usize + 1).max().unwrap_or(0);
    let mut latest = vec![Vec::new(); depth];
    for (i, task) in tasks.iter().enumerate().filter(|(_, task)| task.leads > 0) {
        latest[depth - 1 - task.height as usize].push(i);
    }
    // The soonest level of each task. It rules out most candidates for an idle lane without a look at their producers.
    let mut soonest: Vec<u32> = Vec::with_capacity(tasks.len());
    for task in &*tasks {
        soonest.push(1 + task.producers().map(|producer| soonest[producer]).max().unwrap_or(0));
    }
    for number in 1..=depth {
        let (earlier, later) = latest.split_at_mut(number);
        let level = &mut earlier[number - 1];
        level.retain(|&i| tasks[i].level == 0);
        let ready = |&i: &usize| {
            soonest[i] as usize <= number
                && tasks[i].level == 0
                && tasks[i].producers().all(|producer| tasks[producer].level != 0)
        };
        // Looking only a little way ahead keeps the time linear.
        let candidates = later.iter().flatten().copied().take(16 * width.lanes + 64);
        let due = level.len();
        level.extend(candidates.filter(ready).take(width.idle(due, usize::MAX)));
        level.truncate(due + width.idle(due, level.len() - due));
        level.iter().for_each(|&i| led_by(tasks, i).for_each(|task| tasks[task].level = number as u32));
    }
    latest
}
