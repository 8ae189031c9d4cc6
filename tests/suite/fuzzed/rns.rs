//! Compares the backends' RNS kernels, bit for bit.

use arbitrary::Arbitrary;
use lockstep_fhe::unstable::RnsSample;

use super::backends::assert_alike;

/// A seeded sample, each of whose limbs starts with the fuzzer's own words, counted down from the prime.
#[derive(Arbitrary, Debug)]
struct Input {
    size: u8,
    seed: u64,
    factors: [u64; 3],
    words: Vec<u64>,
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    let size = 1024 << (input.size % if input.size < 240 { 2 } else { 4 });
    let mut sample = RnsSample { factors: input.factors, ..RnsSample::new(size, input.seed) };
    for (limb, m) in sample.residues.chunks_mut(size).zip(sample.moduli.iter().cycle()) {
        limb.iter_mut().zip(&input.words).for_each(|(to, word)| *to = m.q - 1 - word % m.q);
    }
    assert_alike(|_, backend| sample.run(&**backend).unwrap());
}
