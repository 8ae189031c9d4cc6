//! Compares the backends' double-double arithmetic, transforms and 128-bit bootstraps, bit for bit.

use arbitrary::Arbitrary;
use lockstep_reference::samples::{Case, Family};

use super::backends::{compare, overwrite};
use crate::samples::keyed;

/// A seeded batch whose rows start with the fuzzer's own words. As doubles, they may be NaNs or subnormal.
#[derive(Arbitrary, Debug)]
struct Input {
    size: u8,
    batch: u8,
    seed: u64,
    /// A ciphertext is squashed too, if this is 0 for classic or 1 for multi-bit.
    squash: u8,
    words: Vec<u32>,
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    // Large sizes are slow, so they are rare.
    let size = 64 << (input.size % if input.size < 232 { 5 } else { 11 });
    let case =
        Case { seed: input.seed, ..Case::with_size(size, usize::from(input.batch) % (2 + 512 / size)) };
    let squash = (input.squash < 2).then(|| (Family::Squash, keyed(input.squash == 1, 1, 1, input.seed)));
    for (family, case) in [(Family::Fourier, case)].into_iter().chain(squash) {
        compare(family, &case, |sample| {
            // Each source gets other words, so that products are not all squares.
            for (index, source) in sample.from.iter_mut().flatten().enumerate() {
                let words = &input.words[index * input.words.len() / 2..];
                source.rows_mut().for_each(|row| overwrite(row, words));
            }
        });
    }
}
