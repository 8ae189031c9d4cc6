//! How rotations are put together from the steps that have keys.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// A tree may pass through this many rotations that nobody wants.
const MOST_DETOURS: usize = 4096;
/// The next parent of a hoisted tree is the best of this many.
const CANDIDATES: usize = 64;

/// The shortest route to every rotation of a value whose slots repeat with some period.
pub struct Routes {
    /// The steps that have keys, one for each rotation that they give.
    keys: Vec<usize>,
    /// For each rotation that can be made: the length of its route, and the route's last step.
    last: Vec<Option<(u32, u32)>>,
}

/// One keyed rotation in a [`Tree`].
#[derive(Clone, Copy)]
pub struct Edge {
    pub parent: usize,
    pub child: usize,
    /// The key's step.
    pub step: usize,
    /// The edges from the root to the child.
    pub depth: usize,
}

/// Rotations, each of which is one keyed step from another, down to the rotation by zero. Parents come before children.
///
/// Read from the root, it rotates one value by many steps, and siblings share their parent's digits. Read towards the root, it
/// sums many values under their rotations, with one key switch for each edge.
pub struct Tree {
    pub period: usize,
    pub edges: Vec<Edge>,
}

impl Routes {
    /// Searches breadth first.
    pub fn new(period: usize, steps: impl IntoIterator<Item = usize>) -> Self {
        let mut distinct = BTreeSet::from([0]);
        let keys: Vec<_> = steps.into_iter().filter(|step| distinct.insert(step % period)).collect();
        let mut last = vec![None; period];
        last[0] = Some((0, 0));
        let mut frontier = VecDeque::from([(0, 0)]);
        while let Some((from, length)) = frontier.pop_front() {
            for &step in &keys {
                let to = (from + step) & (period - 1);
                if last[to].is_none() {
                    last[to] = Some((length + 1, step as u32));
                    frontier.push_back((to, length + 1));
                }
            }
        }
        Self { keys, last }
    }

    /// A rotation, as a number under the period.
    pub fn reduce(&self, step: isize) -> usize {
        step as usize & (self.last.len() - 1)
    }

    /// The keys' steps that add up to a rotation, if it can be made.
    pub fn hops(&self, step: isize) -> Option<Vec<usize>> {
        let (mut rest, mut hops) = (self.reduce(step), Vec::new());
        while rest != 0 {
            let hop = self.last[rest]?.1 as usize;
            hops.push(hop);
            rest = self.reduce(rest as isize - hop as isize);
        }
        Some(hops)
    }

    /// A small tree that has all these rotations, if they can be made.
    ///
    /// It grows while some rotation is one step away, and otherwise takes the shortest detour to one. A `hoisted` tree has few
    /// parents, since each needs digits of its own. Any other is shallow, so that many edges can run at once.
    pub fn tree(&self, steps: impl IntoIterator<Item = isize>, hoisted: bool) -> Option<Tree> {
        let mut wanted: BTreeSet<usize> = steps.into_iter().map(|step| self.reduce(step)).collect();
        wanted.remove(&0);
        let most = wanted.len() + MOST_DETOURS;
        let mut depths = BTreeMap::from([(0, 0)]);
        let (mut edges, mut frontier) = (Vec::new(), VecDeque::from([0]));
        while !wanted.is_empty() {
            let mut grow = |parent: usize, step: usize, depths: &mut BTreeMap<usize, usize>| {
                let (child, depth) = (self.reduce((parent + step) as isize), depths[&parent] + 1);
                depths.insert(child, depth);
                edges.push(Edge { parent, child, step, depth });
                child
            };
            let children = |parent: usize| {
                self.keys
                    .iter()
                    .filter(|&step| wanted.contains(&self.reduce((parent + step) as isize)))
                    .count()
            };
            let next = if hoisted {
                (0..frontier.len().min(CANDIDATES)).rev().max_by_key(|&i| children(frontier[i]))
            } else {
                None
            };
            if let Some(parent) = frontier.remove(next.unwrap_or(0)) {
                for &step in &self.keys {
                    if wanted.remove(&self.reduce((parent + step) as isize)) {
                        frontier.push_back(grow(parent, step, &mut depths));
                    }
                }
                continue;
            }
            let gaps = depths
                .keys()
                .flat_map(|&from| wanted.iter().map(move |&to| (from, to as isize - from as isize)));
            let (_, mut parent, gap) =
                gaps.filter_map(|(from, gap)| Some((self.last[self.reduce(gap)]?.0, from, gap))).min()?;
            for step in self.hops(gap)? {
                parent = grow(parent, step, &mut depths);
            }
            wanted.remove(&parent);
            frontier.push_back(parent);
            if edges.len() > most {
                return None;
            }
        }
        edges.sort_by_key(|edge| edge.depth);
        Some(Tree { period: self.last.len(), edges })
    }
}

impl Tree {
    /// A rotation, as the tree names it.
    pub fn node(&self, step: isize) -> usize {
        step as usize & (self.period - 1)
    }

    /// The most edges from the root to a rotation.
    pub fn depth(&self) -> usize {
        self.edges.last().map_or(0, |edge| edge.depth)
    }

    /// How many rotations have children.
    pub fn parents(&self) -> usize {
        self.edges.iter().map(|edge| edge.parent).collect::<BTreeSet<_>>().len()
    }
}
