//! Turns the pending nodes that some results need into batches, each of which one launch can do.
//!
//! Nodes run roughly in the order in which they were made, so they need about the memory that running each at once would.
//! Within a *window* of that order, all nodes of one kind that are ready together form a batch.

use std::sync::Arc;

use lockstep_reference::MAX_SOURCES;
use lockstep_reference::rns::Modulus;
use rustc_hash::FxHashSet;

use super::graph::{Node, Operation, Poly, Scalar, State, Sum, Term};

/// A sum of this many terms never has too many sources for a call.
pub(super) const SAFE_TERMS: usize = MAX_SOURCES / 2;

/// The kinds of node that can share a launch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Sum,
    InverseNtt,
    Convert,
    Ntt { converts: bool, divides: bool },
}

impl Kind {
    fn of(operation: &Operation) -> Self {
        match operation {
            Operation::Sum(_) => Self::Sum,
            Operation::InverseNtt(_) => Self::InverseNtt,
            Operation::Convert(..) => Self::Convert,
            Operation::Ntt { conversion, division, .. } => {
                Self::Ntt { converts: conversion.is_some(), divides: division.is_some() }
            }
        }
    }
}

/// A pending node, and what it does.
pub(super) struct Task {
    pub node: Arc<Node>,
    pub operation: Arc<Operation>,
}

impl Task {
    fn has_products(&self) -> bool {
        matches!(&*self.operation, Operation::Sum(sum) if sum.terms.iter().any(|term| matches!(term, Term::Product(..))))
    }
}

/// What the tasks of a batch have in common. Batches run in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    window: usize,
    /// The longest chain of tasks in the window that must run first.
    level: usize,
    kind: Kind,
    /// Whether the result outlives the schedule. Such results share no buffer with the others, which they would keep alive.
    kept: bool,
}

/// About how many rows the results of a window have.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub rows: usize,
    /// The same where a run of sums of products ends it. Those share their operands, which one launch reads only once.
    pub product_rows: usize,
}

/// The batches that make some nodes, in order.
pub(super) fn batches(roots: &[Arc<Node>], limit: Window, moduli: &[Modulus]) -> Vec<(Kind, Vec<Task>)> {
    let tasks = fuse(needed(roots), moduli);
    // A lone operation on values that are ready, such as one sum, needs no more thought.
    if let [first, ..] = &tasks[..]
        && tasks.len() == roots.len()
        && tasks.iter().map(|task| task.node.basis.len()).sum::<usize>() <= limit.rows
        && tasks.iter().all(|task| Kind::of(&task.operation) == Kind::of(&first.operation))
        && tasks.iter().flat_map(|task| task.operation.operands()).all(|poly| poly.node.is_ready())
    {
        return vec![(Kind::of(&first.operation), tasks)];
    }
    let turns = turns(&tasks, limit);
    let mut ordered: Vec<_> = turns.into_iter().zip(tasks).collect();
    ordered.sort_by_key(|(turn, _)| *turn);
    let mut batches: Vec<(Kind, Vec<Task>)> = Vec::new();
    let mut last = None;
    for (turn, task) in ordered {
        match batches.last_mut().filter(|_| last == Some(turn)) {
            Some((_, batch)) => batch.push(task),
            None => batches.push((turn.kind, vec![task])),
        }
        last = Some(turn);
    }
    batches
}

/// Those of some nodes that none of the others reads. Holding only these lets the rest be freed once they have been read.
pub(super) fn outermost(mut nodes: Vec<Arc<Node>>) -> Vec<Arc<Node>> {
    let mut read = FxHashSet::default();
    for operation in nodes.iter().filter_map(|node| node.operation()) {
        read.extend(operation.operands().map(|operand| operand.node.serial));
    }
    nodes.retain(|node| !read.contains(&node.serial));
    nodes
}

/// For each task, the oldest that it is connected to through pending nodes.
fn components(producers: &[&[usize]]) -> Vec<usize> {
    let mut leaders: Vec<usize> = (0..producers.len()).collect();
    let find = |leaders: &mut [usize], mut task: usize| {
        while leaders[task] != task {
            leaders[task] = leaders[leaders[task]];
            task = leaders[task];
        }
        task
    };
    for (task, &producer) in
        producers.iter().enumerate().flat_map(|(task, own)| own.iter().map(move |own| (task, own)))
    {
        let [a, b] = [task, producer].map(|task| find(&mut leaders, task));
        leaders[a.max(b)] = a.min(b);
    }
    (0..leaders.len()).map(|task| find(&mut leaders, task)).collect()
}

/// Each task's turn. A computation that is independent of the others is split between windows only if it is too large for
/// one. Its values then stay in the cache, and several devices can share such computations.
fn turns(tasks: &[Task], limit: Window) -> Vec<Turn> {
    let serials: Vec<u64> = tasks.iter().map(|task| task.node.serial).collect();
    let (mut edges, mut ends) = (Vec::with_capacity(4 * tasks.len()), Vec::with_capacity(tasks.len() + 1));
    ends.push(0);
    for task in tasks {
        edges.extend(
            task.operation.operands().filter_map(|poly| serials.binary_search(&poly.node.serial).ok()),
        );
        ends.push(edges.len());
    }
    let producers: Vec<&[usize]> = ends.windows(2).map(|ends| &edges[ends[0]..ends[1]]).collect();
    let mut readers = vec![0; tasks.len()];
    edges.iter().for_each(|&producer| readers[producer] += 1);
    let first_turn = |(task, readers): (&Task, usize)| Turn {
        window: 0,
        level: 0,
        kind: Kind::of(&task.operation),
        kept: Arc::strong_count(&task.node) > readers + 1,
    };
    let mut turns: Vec<Turn> = tasks.iter().zip(readers).map(first_turn).collect();
    let leaders = components(&producers);
    let mut order: Vec<usize> = (0..tasks.len()).collect();
    order.sort_by_key(|&task| leaders[task]);
    let size = |task: &usize| tasks[*task].node.basis.len();
    let (mut window, mut rows) = (0, 0);
    for component in order.chunk_by(|&a, &b| leaders[a] == leaders[b]) {
        for (index, &task) in component.iter().enumerate() {
            let next = if index == 0 { component.iter().map(size).sum() } else { size(&task) };
            let is_run =
                index > 0 && [component[index - 1], task].iter().all(|&task| tasks[task].has_products());
            if rows > 0 && rows + next > if is_run { limit.product_rows } else { limit.rows } {
                (window, rows) = (window + 1, 0);
            }
            rows += size(&task);
            let earlier =
                producers[task].iter().map(|&producer| turns[producer]).filter(|turn| turn.window == window);
            turns[task] =
                Turn { window, level: earlier.map(|turn| turn.level + 1).max().unwrap_or(0), ..turns[task] };
        }
    }
    turns
}

/// The pending nodes that the roots depend on, oldest first.
fn needed(roots: &[Arc<Node>]) -> Vec<Task> {
    let mut seen = FxHashSet::with_capacity_and_hasher(64, Default::default());
    let mut tasks = Vec::with_capacity(32);
    let mut visit = |node: &Arc<Node>, tasks: &mut Vec<Task>| {
        if seen.insert(node.serial)
            && let Some(operation) = node.operation()
        {
            tasks.push(Task { node: node.clone(), operation });
        }
    };
    roots.iter().for_each(|root| visit(root, &mut tasks));
    let mut next = 0;
    while let Some(operation) = tasks.get(next).map(|task| task.operation.clone()) {
        operation.operands().for_each(|operand| visit(&operand.node, &mut tasks));
        next += 1;
    }
    tasks.sort_unstable_by_key(|task| task.node.serial);
    tasks
}

/// Merges each sum that only one other sum reads into that one. A chain of `+` and `*` then passes through memory once.
fn fuse(mut tasks: Vec<Task>, moduli: &[Modulus]) -> Vec<Task> {
    for task in &mut tasks {
        let Operation::Sum(outer) = &*task.operation else { continue };
        if let Some(fused) = fused(&task.node, outer, moduli) {
            task.operation = Arc::new(Operation::Sum(fused));
            *task.node.state.lock() = State::Pending(task.operation.clone());
        }
    }
    // A merged sum now has no reader, and only its task holds it.
    tasks.retain(|task| Arc::strong_count(&task.node) > 1);
    tasks
}

/// A sum with the terms of its inner sums, if it has any that can be merged.
fn fused(node: &Node, outer: &Sum, moduli: &[Modulus]) -> Option<Sum> {
    // The two references are this term's and the inner task's.
    let is_private = |poly: &Poly| Arc::strong_count(&poly.node) == 2;
    let candidates: Vec<_> = (outer.terms.iter().enumerate().rev())
        .filter_map(|(index, term)| match term {
            Term::Multiple(poly, factor) if is_private(poly) => {
                Some((index, poly, factor, poly.node.operation()?))
            }
            _ => None,
        })
        .collect();
    let mut result: Option<Sum> = None;
    for (index, poly, factor, inner) in candidates {
        let Operation::Sum(inner) = &*inner else { continue };
        let takes_factor = matches!(factor, Scalar::Integer(1))
            || inner.terms.iter().all(|term| matches!(term, Term::Multiple(..)));
        let count = result.as_ref().unwrap_or(outer).terms.len() - 1 + inner.terms.len();
        if inner.galois != 1
            || inner.is_apart
            || !takes_factor
            || count > SAFE_TERMS
            || !poly.basis().starts_with(&node.basis)
        {
            continue;
        }
        let sum = result.get_or_insert_with(|| outer.clone());
        sum.terms.swap_remove(index);
        sum.terms.extend(inner.terms.iter().map(|term| match term {
            Term::Multiple(poly, own) => Term::Multiple(poly.clone(), own.times(factor, moduli)),
            product => product.clone(),
        }));
        if !matches!(inner.constant, Scalar::Integer(0)) {
            sum.constant = sum.constant.plus(&inner.constant.times(factor, moduli), moduli);
        }
    }
    result
}
