//! The circuit builder. A node is a linear combination of blocks, and a table that one bootstrap applies.
//!
//! The builder knows each block's possible values and its noise. It refuses what a bootstrap could get
//! wrong, folds what needs no bootstrap, and merges equal nodes.

mod block;
mod graph;
mod table;
mod values;

pub(super) use block::{Block, Linear, MAX_WEIGHT};
pub(super) use graph::{Graph, NodeId, Slot, State};
pub(super) use table::{SECOND, SHIFT, Table, members};
use values::ValueSet;

use crate::fallible::{Margin, grow};
use crate::{Error, Result};

/// A bound on the bytes that an operation takes for each block of its operands, in copies of them and in its results. What
/// grows faster than that, as a product's terms do, is under 16 MB for the widest type, and fits the margin of recording.
const BYTES_PER_BLOCK: usize = 6 * size_of::<Block>();

/// What circuits save first. A result's value never depends on the plan, but its bytes do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Plan {
    /// Few bootstraps: best on a CPU, or with enough independent work to fill a GPU.
    Lean,
    /// Few levels of bootstraps: best for the latency of an operation on a GPU.
    Shallow,
}

/// How a function of a block is computed.
enum Function {
    /// With no bootstrap. This is its result.
    Free(Block),
    /// By a table, which can give these values.
    Table(Table, ValueSet),
}

/// Adds one operation's nodes to a graph.
pub(super) struct Circuit<'a> {
    graph: &'a mut Graph,
    pub plan: Plan,
    /// The memory that building must leave free on the host.
    margin: &'a Margin,
    /// A reference to each node built, so that none is freed before the operation ends.
    built: Vec<NodeId>,
    /// The first thing refused. From then on the circuit is nonsense, and must not be used.
    refusal: Option<&'static str>,
    /// Set if the graph could not grow. The circuit is then finished without nodes, and must not be used either.
    shortage: Option<Error>,
    /// The last number that stood in for a node. These count down from the top, where no real node is.
    unbuilt: NodeId,
}

impl<'a> Circuit<'a> {
    pub fn new(graph: &'a mut Graph, plan: Plan, margin: &'a Margin) -> Self {
        Self { graph, plan, margin, built: Vec::new(), refusal: None, shortage: None, unbuilt: NodeId::MAX }
    }

    /// Checks that the host has room to build an operation on this many blocks.
    pub fn check_room(&mut self, blocks: usize) -> Result<()> {
        self.margin.check((blocks + 1) * BYTES_PER_BLOCK).inspect_err(|_| self.graph.memory_ran_out())
    }

    fn refuse(&mut self, reason: &'static str) -> Block {
        self.refusal.get_or_insert(reason);
        Block::zero()
    }

    /// A programmable bootstrap: `f(x)`, with no more noise than one bootstrap leaves.
    pub fn lookup(&mut self, x: Block, f: impl Fn(i32) -> i32) -> Block {
        let function = self.function(x, f);
        self.apply(x, function)
    }

    /// `f(x)` and `g(x)`. They take only one bootstrap if `x` has at most eight values in a row.
    pub fn lookup_pair(&mut self, x: Block, f: impl Fn(i32) -> i32, g: impl Fn(i32) -> i32) -> [Block; 2] {
        let mut functions = [self.function(x, f), self.function(x, g)];
        if let [Function::Table(first, _), Function::Table(second, _)] = &mut functions
            && let Some(pair) = Table::pair([*first, *second])
        {
            [*first, *second] = pair;
        }
        functions.map(|function| self.apply(x, function))
    }

    fn apply(&mut self, x: Block, function: Function) -> Block {
        match function {
            Function::Free(result) => result,
            Function::Table(table, outputs) => Block::node(self.bootstrap(x.linear, table), outputs),
        }
    }

    fn function(&mut self, x: Block, f: impl Fn(i32) -> i32) -> Function {
        let outputs = x.values.map(&f);
        let first = x.min();
        if !x.is_sound() || outputs == ValueSet::NONE {
            return Function::Free(self.refuse("a block is past the limits on range or noise"));
        }
        if outputs.len() == 1 {
            return Function::Free(Block::constant(outputs.min()));
        }
        // A function that only adds a constant, or negates and adds one, needs no bootstrap.
        let is_linear =
            |slope: &i32| x.values.iter().all(|value| f(value) - f(first) == slope * (value - first));
        if let Some(slope) = [1, -1].iter().filter(|_| x.weight() == 1).find(|slope| is_linear(slope)) {
            return Function::Free((x - first) * *slope + f(first));
        }
        match Table::new(x.values, f) {
            Some(table) => Function::Table(table, outputs),
            None => Function::Free(self.refuse("no bootstrap has this table")),
        }
    }

    /// A bootstrap of a program, which has been verified.
    pub fn replay(&mut self, input: Linear, table: Table) -> Linear {
        Linear::of(self.bootstrap(input, table))
    }

    /// The level at which all of some blocks are ready.
    pub fn level<'b>(&self, blocks: impl IntoIterator<Item = &'b Block>) -> u32 {
        let nodes = blocks.into_iter().flat_map(|block| block.linear.nodes()).filter(|&id| id < self.unbuilt);
        nodes.map(|id| self.graph.node(id).level).max().unwrap_or(0)
    }

    /// The nodes in the graph.
    pub fn nodes(&self) -> usize {
        self.graph.live_nodes()
    }

    /// The node for a bootstrap. Once memory has run out, this is a number that names no node. Blocks then keep their
    /// ranges and their noise, which the rest of the circuit relies on, and [`keep`](Self::keep) refuses the results.
    fn bootstrap(&mut self, input: Linear, table: Table) -> NodeId {
        if self.shortage.is_none() {
            match grow(&mut self.built, 1).and_then(|()| self.graph.bootstrap(input, table, self.margin)) {
                Ok(node) => {
                    self.built.push(node);
                    return node;
                }
                Err(error) => self.shortage = Some(error),
            }
        }
        self.unbuilt -= 1;
        self.unbuilt
    }

    /// A bivariate bootstrap: `f(a, b)`. The two are packed as `i * a + j * b`, with the least noisy factors that give
    /// every pair of values its own sum.
    pub fn lookup2(&mut self, a: Block, b: Block, f: impl Fn(i32, i32) -> i32) -> Block {
        let pairs = a.values.len() * b.values.len();
        let packing = |(a0, b0): (i32, i32)| {
            let fits = |&(i, j): &(i32, i32)| {
                i as u32 * a.weight() + j as u32 * b.weight() <= MAX_WEIGHT
                    && (i * (a.max() - a.min()) + j * (b.max() - b.min())) as u32 + 1 >= pairs
                    && a.values.map(|x| i * (x - a0)).plus(b.values.map(|y| j * (y - b0))).len() == pairs
            };
            let (i, j) = [(1, 1), (2, 1), (1, 2), (3, 1), (1, 3), (4, 1), (1, 4)].into_iter().find(fits)?;
            Some((i, j, a0, b0))
        };
        // Large values would leave a block's range when scaled, so those are counted from their least. Doing that for all
        // would change the bytes of every result.
        let Some((i, j, a0, b0)) = [(0, 0), (a.min(), b.min())].into_iter().find_map(packing) else {
            return self.refuse("two blocks do not fit in one");
        };
        let mut outputs = [0; 64];
        for x in a.values.iter() {
            b.values.iter().for_each(|y| outputs[(i * (x - a0) + j * (y - b0)) as usize % 64] = f(x, y));
        }
        self.lookup((a - a0) * i + (b - b0) * j, |packed| outputs[packed as usize % 64])
    }

    /// The same value, with no more noise than one bootstrap leaves.
    pub fn refresh(&mut self, x: Block) -> Block {
        self.lookup(x, |value| value)
    }

    /// Takes a reference to the nodes of some results, so that they outlive the operation.
    pub fn keep(&mut self, operation: &str, blocks: &[Block]) -> Result<()> {
        if let Some(error) = &self.shortage {
            return Err(error.clone());
        }
        if !blocks.iter().all(Block::is_sound) {
            self.refuse("a result is past the limits on range or noise");
        }
        if let Some(reason) = self.refusal {
            return Err(Error::Internal(format!("in the circuit for `{operation}`, {reason}")));
        }
        self.graph.retain(blocks.iter().flat_map(|block| block.linear.nodes()));
        Ok(())
    }
}

impl Drop for Circuit<'_> {
    fn drop(&mut self) {
        self.graph.release(self.built.drain(..));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fallible::MARGIN;

    fn refuses(build: impl FnOnce(&mut Circuit<'_>, [Block; 2]) -> Block) -> bool {
        let mut graph = Graph::default();
        let inputs = [0, 1].map(|slot| graph.input(slot, 3));
        let mut c = Circuit::new(&mut graph, Plan::Lean, &MARGIN);
        let result = build(&mut c, inputs);
        c.keep("test", &[result]).is_err()
    }

    #[test]
    fn noise_past_five_is_refused_even_from_one_ciphertext() {
        assert!(!refuses(|c, [a, b]| c.lookup(a * 4 + b, |x| x & 1)));
        assert!(refuses(|c, [a, b]| c.lookup(a * 3 - b * 3, |x| x.signum())));
        assert!(refuses(|c, [a, _]| c.lookup((a + a + a + a + a + a).within(12), |x| x & 1)));
    }

    #[test]
    fn a_table_past_sixteen_inputs_must_be_negacyclic() {
        let wide = |c: &mut Circuit<'_>, a: Block, b: Block| c.lookup(a, |x| 8 * x) + b;
        assert!(!refuses(|c, [a, b]| {
            let x = wide(c, a, b);
            c.lookup(x, |x| i32::from(x >= 16))
        }));
        assert!(refuses(|c, [a, b]| {
            let x = wide(c, a, b);
            c.lookup(x, |x| x & 3)
        }));
    }

    #[test]
    fn two_functions_share_a_bootstrap_only_if_their_input_has_eight_values_at_most() {
        let mut graph = Graph::default();
        let [a, b, bit] = [3, 3, 1].map(|max| graph.input(0, max));
        let mut c = Circuit::new(&mut graph, Plan::Lean, &MARGIN);
        for (x, fits) in [(a + b + bit, true), (a - b - bit, true), (a + b + bit * 2, false)] {
            let tables = c.lookup_pair(x, |x| x & 3, |x| x >> 2).map(|result| {
                match c.graph.node(result.linear.nodes().next().unwrap()).state {
                    State::Pending { table, .. } => table,
                    State::Stored(_) => unreachable!(),
                }
            });
            assert_eq!(Table::is_pair(tables.each_ref()), fits);
            for value in x.values.iter() {
                let found = tables.map(|table| i32::from(table.at((value & 31) as u8)));
                assert_eq!(found, [value & 3, value >> 2 & 31]);
            }
        }
    }

    #[test]
    fn constants_fold_equal_nodes_merge_and_unused_nodes_are_freed() {
        let mut graph = Graph::default();
        let [a, b] = [0, 1].map(|slot| graph.input(slot, 3));
        let mut c = Circuit::new(&mut graph, Plan::Lean, &MARGIN);
        assert_eq!(c.lookup(a, |x| x >> 2).known(), Some(0));
        assert_eq!((c.lookup(a, |x| x ^ 3) + a).known(), Some(3));
        assert_eq!((c.lookup(a + b, |x| x & 3) - c.lookup(b + a, |x| x % 4)).known(), Some(0));
        assert_eq!(c.graph.live_nodes(), 3);
        drop(c);
        assert_eq!(graph.live_nodes(), 2);
    }
}
