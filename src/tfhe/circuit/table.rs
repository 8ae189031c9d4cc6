//! The function that one bootstrap computes.

use bytemuck::{Pod, Zeroable};
use lockstep_reference::tfhe::Lookup;

use super::values::ValueSet;
use crate::tfhe::params::LOG_DELTA;

/// On a device, a block's value sits above this many bits of a 32-bit word.
pub(crate) const SHIFT: u32 = LOG_DELTA - 32;

/// How many entries on from its input the second table of a pair reads.
pub(crate) const SECOND: u8 = 8;

/// A negacyclic lookup table, and an offset that is added after the bootstrap.
///
/// A bootstrap reads its input modulo 32, and its table has `t(x + 16) = -t(x)`. With `f = t + offset`, it computes any `f`
/// for which `f(x) + f(x + 16)` is the same wherever both inputs can occur. The offset is half of that sum, so it and the
/// entries are counted in halves.
///
/// Two tables of a [pair](Self::pair) have the same entries, and the second reads them 8 places on. On the same input they take
/// one bootstrap, as the two samples of a [`Lookup`]. Either one alone gives the same bytes as it does then.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Table {
    halves: [i8; 16],
    offset: i16,
    /// 1 for the second table of a pair, or else 0.
    sample: u16,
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
            offset: offset as i16,
            sample: 0,
            reachable: inputs.residues(),
        })
    }

    /// The table that keeps a digit as it is. `largest` is 1 or 3.
    pub fn keeping(largest: u8) -> Self {
        Self {
            halves: std::array::from_fn(|x| 2 * (x as u8 & largest) as i8),
            offset: 0,
            sample: 0,
            reachable: (2 << largest) - 1,
        }
    }

    /// The [whole](Self::whole) table for a function of some residues modulo 32, if there is one.
    pub fn of_residues(inputs: impl Iterator<Item = u8>, f: impl Fn(u8) -> u8) -> Option<Self> {
        Self::new(ValueSet::of(inputs), |x| f(x as u8).into()).map(Self::whole)
    }

    /// The same two functions of one input, as a pair of whole tables, if the entries have room for both.
    pub fn pair([first, second]: [Self; 2]) -> Option<[Self; 2]> {
        let moved = second.reachable.rotate_left(SECOND.into());
        if first.reachable & moved != 0 {
            return None;
        }
        let entry = |x: u8| if moved >> x & 1 == 1 { second.at((x + 32 - SECOND) % 32) } else { first.at(x) };
        let both = Self::of_residues(members(first.reachable | moved), entry)?;
        Some([
            Self { reachable: first.reachable, ..both },
            Self { reachable: second.reachable, sample: 1, ..both },
        ])
    }

    /// Whether these are the first and the second table of a pair.
    pub fn is_pair([first, second]: [&Self; 2]) -> bool {
        (first.sample, second.sample) == (0, 1)
            && (first.halves, first.offset) == (second.halves, second.offset)
    }

    /// Which of a blind rotation's two samples is the result.
    pub fn sample(&self) -> usize {
        self.sample.into()
    }

    /// What it gives for a residue modulo 32.
    pub fn at(&self, x: u8) -> u8 {
        let x = (x + SECOND * self.sample as u8) % 32;
        let entry = i32::from(self.halves[usize::from(x % 16)]);
        (((i32::from(self.offset) + if x < 16 { entry } else { -entry }) & 63) / 2) as u8
    }

    /// Whether it gives a whole number for every input. Half of one would be on the edge between two values, where the least
    /// noise decides what the next bootstrap reads.
    pub fn is_whole(&self) -> bool {
        self.halves.iter().all(|&entry| (i16::from(entry) ^ self.offset) & 1 == 0)
    }

    /// The same table, with whole numbers for the inputs that it is not meant for too.
    pub fn whole(self) -> Self {
        Self { halves: self.halves.map(|entry| entry | (self.offset & 1) as i8), ..self }
    }

    /// The entries in a byte each, the offset and the sample in two each, and the inputs that it is meant for.
    pub fn to_words(self) -> [u32; Self::WORDS] {
        let entries =
            |word: usize| u32::from_le_bytes(std::array::from_fn(|i| self.halves[4 * word + i] as u8));
        let offset_and_sample = u32::from(self.offset as u16) | u32::from(self.sample) << 16;
        [entries(0), entries(1), entries(2), entries(3), offset_and_sample, self.reachable]
    }

    /// The table that has these words, if any has.
    pub fn from_words(words: &[u32]) -> Option<Self> {
        let halves = std::array::from_fn(|i| (words[i / 4] >> (i % 4 * 8)) as i8);
        let sample = (words[4] >> 16) as u16;
        (sample < 2).then_some(Self { halves, offset: words[4] as i16, sample, reachable: words[5] })
    }

    /// The table as a backend takes it.
    pub fn lookup(&self, row: u32) -> Lookup {
        let torus = |halves: i32| (halves as u32) << (SHIFT - 1);
        let mut rows = [Lookup::UNUSED; 2];
        rows[self.sample()] = row;
        Lookup {
            table: self.halves.map(|entry| torus(entry.into())),
            offset: torus(self.offset.into()),
            rows,
        }
    }
}

/// The members of a set of residues modulo 32, which has a bit for each.
pub(crate) fn members(set: u32) -> impl Iterator<Item = u8> {
    (0..32).filter(move |x| set >> x & 1 == 1)
}
