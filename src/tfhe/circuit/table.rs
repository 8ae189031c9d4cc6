//! The function that one bootstrap computes.

use bytemuck::{Pod, Zeroable};
use lockstep_reference::tfhe::Lookup;

use super::values::ValueSet;
use crate::tfhe::params::LOG_DELTA;

/// On a device, a block's value sits above this many bits of a 32-bit word.
pub(crate) const SHIFT: u32 = LOG_DELTA - 32;

/// A negacyclic lookup table, and an offset that is added after the bootstrap.
///
/// A bootstrap reads its input modulo 32, and its table has `t(x + 16) = -t(x)`. With `f = t + offset`, it computes any `f`
/// for which `f(x) + f(x + 16)` is the same wherever both inputs can occur. The offset is half of that sum, so it and the
/// entries are counted in halves.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Table {
    halves: [i8; 16],
    offset: i32,
    /// A bit for each input, modulo 32, that the circuit allows for.
    pub reachable: u32,
}

impl Table {
    /// The words that it takes in a file.
    pub const WORDS: usize = 6;

    /// The table for `f` on these inputs, if there is one. `f` gives values from -32 to 31.
    pub fn new(inputs: ValueSet, f: impl Fn(i32) -> i32) -> Option<Self> {
        let offset = inputs.iter().find(|&x| inputs.contains(x + 16)).map_or(0, |x| f(x) + f(x + 16));
        let mut halves = [None; 16];
        for x in inputs.iter() {
            let entry = if x & 16 == 0 { 2 * f(x) - offset } else { offset - 2 * f(x) } & 63;
            if *halves[(x & 15) as usize].get_or_insert(entry) != entry {
                return None;
            }
        }
        Some(Self {
            halves: halves.map(|entry| entry.unwrap_or(0) as i8),
            offset,
            reachable: inputs.residues(),
        })
    }

    /// The table that keeps a digit as it is. `largest` is 1 or 3.
    pub fn keeping(largest: u8) -> Self {
        Self {
            halves: std::array::from_fn(|x| 2 * (x as u8 & largest) as i8),
            offset: 0,
            reachable: (2 << largest) - 1,
        }
    }

    /// The [whole](Self::whole) table for a function of some residues modulo 32, if there is one.
    pub fn of_residues(inputs: impl Iterator<Item = u8>, f: impl Fn(u8) -> u8) -> Option<Self> {
        Self::new(ValueSet::of(inputs), |x| f(x as u8).into()).map(Self::whole)
    }

    /// What it gives for a residue modulo 32.
    pub fn at(&self, x: u8) -> u8 {
        let entry = i32::from(self.halves[usize::from(x % 16)]);
        ((self.offset.wrapping_add(if x < 16 { entry } else { -entry }) & 63) / 2) as u8
    }

    /// Whether it gives a whole number for every input. Half of one would be on the edge between two values, where the least
    /// noise decides what the next bootstrap reads.
    pub fn is_whole(&self) -> bool {
        self.halves.iter().all(|&entry| (i32::from(entry) ^ self.offset) & 1 == 0)
    }

    /// The same table, with whole numbers for the inputs that it is not meant for too.
    pub fn whole(self) -> Self {
        Self { halves: self.halves.map(|entry| entry | (self.offset & 1) as i8), ..self }
    }

    /// The entries in a byte each, the offset, and the inputs that it is meant for.
    pub fn to_words(self) -> [u32; Self::WORDS] {
        let entries =
            |word: usize| u32::from_le_bytes(std::array::from_fn(|i| self.halves[4 * word + i] as u8));
        [entries(0), entries(1), entries(2), entries(3), self.offset as u32, self.reachable]
    }

    pub fn from_words(words: &[u32]) -> Self {
        let halves = std::array::from_fn(|i| (words[i / 4] >> (i % 4 * 8)) as i8);
        Self { halves, offset: words[4] as i32, reachable: words[5] }
    }

    /// The table as a backend takes it.
    pub fn lookup(&self, row: u32) -> Lookup {
        let torus = |halves: i32| (halves as u32) << (SHIFT - 1);
        Lookup { table: self.halves.map(|entry| torus(entry.into())), offset: torus(self.offset), row }
    }
}
