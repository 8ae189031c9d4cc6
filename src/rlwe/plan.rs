//! Cuts a linear transform's diagonals into baby steps and giant steps, in the way that costs least with the keys at hand.

use std::collections::BTreeSet;

use super::routes::{Routes, Tree};

/// The cost of a gadget product.
const GADGET_PRODUCT: usize = 2;
/// The cost of the ModDown and ModUp that give a rotated value's digits.
const DECOMPOSITION: usize = 7;

/// A way to write each diagonal's number as a baby step plus a giant step.
#[derive(Clone, Copy)]
pub struct Split {
    /// Giant steps are multiples of this.
    stride: isize,
    /// The least baby step.
    first: isize,
}

impl Split {
    pub fn baby(self, diagonal: isize) -> isize {
        (diagonal - self.first).rem_euclid(self.stride) + self.first
    }

    pub fn giant(self, diagonal: isize) -> isize {
        diagonal - self.baby(diagonal)
    }
}

/// The rotations of a linear transform. Its outputs share their baby steps.
pub struct Plan {
    pub split: Split,
    pub babies: Tree,
    /// For each output.
    pub giants: Vec<Tree>,
}

impl Plan {
    /// The cheapest plan for the diagonals of each output, if the keys allow any. Powers of two are tried as strides, and
    /// so is `stride`.
    pub fn cheapest(outputs: &[Vec<isize>], stride: usize, babies: &Routes, giants: &Routes) -> Option<Self> {
        let reach = outputs.iter().flatten().map(|diagonal| diagonal.unsigned_abs()).max().unwrap_or(0);
        let strides = (0..=(4 * reach + 1).ilog2()).map(|log| 1 << log).chain([stride.max(1) as isize]);
        let splits = strides.flat_map(|stride| [0, -stride / 2].map(|first| Split { stride, first }));
        let mut candidates: Vec<_> = splits
            .map(|split| {
                let baby_steps = distinct(outputs.iter().flatten().map(|&k| split.baby(k)), babies);
                let of_output = |own: &Vec<isize>| distinct(own.iter().map(|&k| split.giant(k)), giants);
                let giant_steps: Vec<_> = outputs.iter().map(of_output).collect();
                let least = cost(baby_steps.len(), 0, giant_steps.iter().map(Vec::len).sum());
                (least, split, baby_steps, giant_steps)
            })
            .collect();
        candidates.sort_by_key(|candidate| candidate.0);
        let mut best: Option<Self> = None;
        for (least, split, baby_steps, giant_steps) in candidates {
            if best.as_ref().is_some_and(|best| best.cost() <= least) {
                break;
            }
            let plan = babies.tree(baby_steps, true).and_then(|babies| {
                let giants =
                    giant_steps.into_iter().map(|steps| giants.tree(steps, false)).collect::<Option<_>>()?;
                Some(Self { split, babies, giants })
            });
            best = best.into_iter().chain(plan).min_by_key(Self::cost);
        }
        best
    }

    fn cost(&self) -> usize {
        cost(
            self.babies.edges.len(),
            self.babies.parents(),
            self.giants.iter().map(|tree| tree.edges.len()).sum(),
        )
    }

    /// The steps of the keys that it uses.
    pub fn steps(&self) -> impl Iterator<Item = usize> {
        [&self.babies].into_iter().chain(&self.giants).flat_map(|tree| &tree.edges).map(|edge| edge.step)
    }
}

/// The different rotations among some steps, but for the one by zero.
fn distinct(steps: impl Iterator<Item = isize>, routes: &Routes) -> Vec<isize> {
    let rotations: BTreeSet<_> = steps.map(|step| routes.reduce(step) as isize).collect();
    rotations.into_iter().filter(|&step| step != 0).collect()
}

fn cost(babies: usize, decomposed_babies: usize, giants: usize) -> usize {
    GADGET_PRODUCT * (babies + giants) + DECOMPOSITION * (decomposed_babies + giants)
}

/// The smallest steps that are worth a key each, for a transform with this many diagonals. Further baby steps start from a
/// rotation by a power of two, which costs a little more time than a key for each would, and far less memory.
pub fn direct_steps(diagonals: usize) -> std::ops::Range<isize> {
    1..(diagonals.isqrt().next_power_of_two() / 2).clamp(2, 16) as isize
}
