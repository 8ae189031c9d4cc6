//! Clear samples through a graph, in blocks and on all cores. No result depends on the number of cores.

use crate::Result;
use crate::ckks::graph::{Graph, Id, Values};
use crate::fallible::{collect, grow};
use crate::progress::checkpoint;
use crate::rlwe::parallel::map_each;

/// The most samples in a block, and the most numbers in one of its tensors.
const BLOCK: usize = 32;
const BLOCK_NUMBERS: usize = 1 << 22;
/// The blocks between two reports of progress.
const ROUND: usize = 16;

/// Some samples, one after another.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub values: &'a [f64],
    /// The numbers in each.
    pub width: usize,
}

impl Rows<'_> {
    pub fn len(self) -> usize {
        self.values.len() / self.width
    }

    /// Up to this many of them, spread evenly, since samples are often sorted by class.
    pub fn spread(self, most: usize) -> Vec<f64> {
        let count = self.len().min(most);
        (0..count)
            .flat_map(|i| &self.values[i * self.len() / count * self.width..][..self.width])
            .copied()
            .collect()
    }
}

/// Some neighbouring samples.
pub(super) struct Block {
    pub first: usize,
    pub samples: usize,
    /// As a graph takes its input.
    pub values: Vec<f64>,
}

/// A matrix with rows of this width, by columns.
pub(super) fn transposed(values: &[f64], width: usize) -> Result<Vec<f64>> {
    collect(values.len(), (0..width).flat_map(|column| values.iter().skip(column).step_by(width).copied()))
}

/// Gives `each` every block, and then `gather` their results in order.
pub(super) fn for_blocks<T: Send>(
    graph: &Graph,
    rows: Rows<'_>,
    each: impl Fn(Block) -> Result<T> + Sync,
    mut gather: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let variables = (0..graph.len()).filter(|&id| graph.constant_of(id).is_none());
    let size = (BLOCK_NUMBERS / variables.map(|id| graph[id].size()).fold(1, usize::max)).clamp(1, BLOCK);
    let blocks: Vec<_> = rows.values.chunks(size * rows.width).zip((0..).step_by(size)).collect();
    for round in blocks.chunks(ROUND) {
        checkpoint(round[0].1, rows.len())?;
        let results = map_each(round, |&(values, first)| {
            each(Block { first, samples: values.len() / rows.width, values: transposed(values, rows.width)? })
        });
        results.into_iter().try_for_each(|result| gather(result?))?;
    }
    Ok(())
}

/// Adds a block's values of one tensor to some rows.
pub(super) fn append(rows: &mut Vec<f64>, values: &[f64], samples: usize) -> Result<()> {
    grow(rows, values.len())?;
    transposed(values, samples).map(|own| rows.extend(own))
}

/// A node's true values, by sample.
pub(super) fn evaluate(graph: &Graph, result: Id, rows: Rows<'_>) -> Result<Vec<f64>> {
    let (region, mut results) = (graph.region(&[result], |id| id == 0), Vec::new());
    let each = |Block { samples, values, .. }| {
        let mut known = Values::from([(0, values)]);
        graph.run(&region, samples, &mut known, |_| false, |_, _| {})?;
        Ok((known.remove(&result).unwrap_or_default(), samples))
    };
    for_blocks(graph, rows, each, |(values, samples)| append(&mut results, &values, samples))?;
    Ok(results)
}
