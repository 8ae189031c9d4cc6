//! The ways in which one bootstrap computes a function of some nodes: a weighted sum of them, and a table.
//!
//! A bootstrap can give a node in either of two *forms*, with the same noise. The *wide* form of a bit is twice the bit, which
//! saves its reader a weight. That of a digit has its bits two places apart, so that three can be added lane by lane.

use rustc_hash::FxHashMap;

use super::cuts::{Cut, MOST_LEAVES};
use crate::tfhe::circuit::MAX_WEIGHT;

/// A node's value in a form.
pub(super) fn encoded(value: u8, is_digit: bool, is_wide: bool) -> i32 {
    i32::from(match (is_wide, is_digit) {
        (false, _) => value,
        (true, false) => 2 * value,
        (true, true) => value % 2 + value / 2 * 4,
    })
}

/// A leaf's weight in the sum, and whether it is taken in its wide form.
pub(super) type Term = (i32, bool);

#[derive(Clone)]
pub(super) struct Recipe {
    pub terms: Vec<Term>,
    /// For each leaf, 1 if it is taken in its wide form.
    pub forms: [u32; MOST_LEAVES],
    /// The node's value, by the sum modulo 16.
    table: [Option<u8>; 16],
}

impl Recipe {
    /// The recipe with these terms, if their sum decides the function. `f` takes the leaves' values, packed lowest first.
    fn new(terms: &[Term], of_digits: bool, f: impl Fn(usize) -> u8) -> Option<Self> {
        let (bits, mut table) = (1 + usize::from(of_digits), [None; 16]);
        for packed in 0..1 << (bits * terms.len()) {
            let value = |leaf: usize| (packed >> (bits * leaf) & ((1 << bits) - 1)) as u8;
            let sum: i32 = terms
                .iter()
                .enumerate()
                .map(|(leaf, &(weight, is_wide))| weight * encoded(value(leaf), of_digits, is_wide))
                .sum();
            if *table[(sum & 15) as usize].get_or_insert(f(packed)) != f(packed) {
                return None;
            }
        }
        let forms = std::array::from_fn(|leaf| terms.get(leaf).is_some_and(|term| term.1).into());
        Some(Self { terms: terms.into(), forms, table })
    }

    /// The node's value for a sum, or 0 for one that cannot occur.
    pub fn at(&self, sum: i32) -> u8 {
        self.table[(sum & 15) as usize].unwrap_or(0)
    }
}

/// What a recipe is wanted for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Function {
    /// A truth table of `count` bits.
    OfBits { truth: u32, count: usize },
    /// The same in each lane of `count` digits.
    OfLanes { truth: u32, count: usize },
    /// Any function of one or two digits, by four times the second plus the first.
    OfDigits { values: [u8; 16], count: usize },
    /// The digit that some bits make: for each lane, the leaf that it has if any, and whether that is flipped.
    Join([(Option<usize>, bool); 2]),
}

impl Function {
    pub fn of(cut: &Cut, is_digit: bool) -> Self {
        let Cut { truth, count, .. } = *cut;
        if is_digit { Self::OfLanes { truth, count } } else { Self::OfBits { truth, count } }
    }

    /// One recipe for each useful choice of the leaves' forms.
    fn recipes(self) -> Vec<Recipe> {
        let packing = |count: usize| [(1, false), (4, false)][..count].to_vec();
        match self {
            Self::OfBits { truth, count } => search(count, false, |packed| (truth >> packed & 1) as u8),
            Self::OfLanes { truth, count } => {
                let lane = |packed: usize, lane: usize| {
                    (truth >> (0..count).map(|leaf| (packed >> (2 * leaf + lane) & 1) << leaf).sum::<usize>()
                        & 1) as u8
                };
                let f = |packed: usize| lane(packed, 0) + 2 * lane(packed, 1);
                if count <= 2 {
                    Recipe::new(&packing(count), true, f).into_iter().collect()
                } else {
                    search(count, true, f)
                }
            }
            Self::OfDigits { values, count } => {
                Recipe::new(&packing(count), true, |packed| values[packed]).into_iter().collect()
            }
            Self::Join(lanes) => {
                let bit = |packed: usize, (leaf, flip): (Option<usize>, bool)| {
                    u8::from(leaf.is_some_and(|leaf| packed >> leaf & 1 == 1) != flip)
                };
                let count = lanes.iter().filter_map(|lane| lane.0).max().map_or(0, |last| last + 1);
                search(count, false, |packed| bit(packed, lanes[0]) + 2 * bit(packed, lanes[1]))
            }
        }
    }
}

/// Tries all weights within the limit on noise. Digits are added only in their wide forms, and with no other weight than ±1.
fn search(count: usize, of_digits: bool, f: impl Fn(usize) -> u8 + Copy) -> Vec<Recipe> {
    let most = if of_digits { count as i32 } else { MAX_WEIGHT as i32 };
    // The first weight is positive, since negating them all changes nothing.
    let mut weights = vec![Vec::new()];
    for leaf in 0..count {
        let longer = |earlier: &Vec<i32>| {
            let spare = most
                - earlier.iter().map(|weight: &i32| weight.abs()).sum::<i32>()
                - (count - leaf - 1) as i32;
            let next =
                (1..=spare).flat_map(|weight| [weight, -weight]).filter(|&weight| leaf > 0 || weight > 0);
            next.map(|weight| [&earlier[..], &[weight]].concat()).collect::<Vec<_>>()
        };
        weights = weights.iter().flat_map(longer).collect();
    }
    let with_forms = |wide: usize| {
        weights.iter().find_map(|weights| {
            let terms: [Term; MOST_LEAVES] =
                std::array::from_fn(|leaf| (weights.get(leaf).copied().unwrap_or(0), wide >> leaf & 1 == 1));
            Recipe::new(&terms[..count], of_digits, f)
        })
    };
    // More wide leaves than are needed seldom help, unless they all are.
    let (all, mut found) = ((1 << count) - 1, Vec::<(usize, Recipe)>::new());
    for wide in if of_digits { all } else { 0 }..=all {
        if wide == all || found.iter().all(|(fewer, _)| fewer & !wide != 0) {
            found.extend(with_forms(wide).map(|recipe| (wide, recipe)));
        }
    }
    found.into_iter().map(|(_, recipe)| recipe).collect()
}

/// The recipes that have been found, by number.
#[derive(Default)]
pub(super) struct Cookbook {
    pub recipes: Vec<Recipe>,
    known: FxHashMap<Function, std::ops::Range<u32>>,
}

impl Cookbook {
    /// The numbers of a function's recipes, which are searched for only once. There are none if no bootstrap computes it.
    pub fn find(&mut self, function: Function) -> std::ops::Range<u32> {
        self.known.get(&function).cloned().unwrap_or_else(|| {
            let first = self.recipes.len() as u32;
            self.recipes.extend(function.recipes());
            self.known.insert(function, first..self.recipes.len() as u32);
            first..self.recipes.len() as u32
        })
    }
}
