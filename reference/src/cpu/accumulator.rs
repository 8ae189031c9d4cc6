//! The two ends of a blind rotation: the modulus switch and the table going in, a sample coming out.

use crate::tfhe::{GROUP, Kind, Lookup, N, SUBSETS};

/// Bits of a 32-bit torus value that the switch to modulus 2N drops.
const DROPPED: u32 = 32 - (2 * N).ilog2();
const HALF_STEP: u32 = 1 << (DROPPED - 1);

/// The power of X nearest to a torus value, in `[0, 2N)`.
#[inline(always)]
pub fn power(torus: u32) -> usize {
    (torus.wrapping_add(HALF_STEP) >> DROPPED) as usize
}

/// The power of a ciphertext's body, less half a step, which centres the table's boxes on their messages.
///
/// Classic ciphertexts get the centred-mean correction first: half of each mask word's rounding error,
/// which is its mean effect under a binary key, moves into the body.
pub fn body_power(kind: Kind, ciphertext: &[u32]) -> usize {
    let (mask, body) = ciphertext.split_at(ciphertext.len() - 1);
    let error: i32 = match kind {
        Kind::Classic => mask.iter().map(|&a| ((power(a) as u32) << DROPPED).wrapping_sub(a) as i32).sum(),
        Kind::MultiBit => 0,
    };
    power(body[0].wrapping_add_signed(error >> 1).wrapping_sub(HALF_STEP))
}

/// The power of each subset's sum, for the mask words of one multi-bit step. A subset's top bit stands
/// for the first word.
#[inline(always)]
pub fn subset_powers(mask: &[u32; GROUP]) -> [usize; SUBSETS] {
    let mut sums = [0u32; SUBSETS];
    for subset in 1..SUBSETS {
        let word = mask[GROUP - 1 - subset.trailing_zeros() as usize];
        sums[subset] = sums[subset & (subset - 1)].wrapping_add(word);
    }
    sums.map(power)
}

/// The input, from 0 to 31, whose entry is coefficient `j` of a table divided by X^`power`.
pub(super) fn input_at(j: usize, power: usize) -> usize {
    const BOX: usize = N / 16;
    (j + power + BOX / 2) / BOX % 32
}

/// Sets a mask and a body to the noiseless encryption of the table divided by X^`power`.
pub(super) fn start(lookup: &Lookup, power: usize, pair: &mut [u32]) {
    let (mask, body) = pair.split_at_mut(N);
    mask.fill(0);
    for (j, word) in body.iter_mut().enumerate() {
        let input = input_at(j, power);
        *word = if input < 16 { lookup.table[input] } else { lookup.table[input - 16].wrapping_neg() };
    }
}

/// Writes one coefficient of a mask and a body as an LWE ciphertext, and adds an offset to it.
pub(super) fn extract(pair: &[u32], coefficient: usize, offset: u32, to: &mut [u32]) {
    let (low, high) = pair[..N].split_at(coefficient + 1);
    let words = low.iter().rev().copied().chain(high.iter().rev().map(|word| word.wrapping_neg()));
    to.iter_mut().zip(words).for_each(|(to, word)| *to = word);
    to[N] = pair[N + coefficient].wrapping_add(offset);
}
