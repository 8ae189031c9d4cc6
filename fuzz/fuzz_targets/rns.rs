//! Compares the backends' RNS kernels, bit for bit.

#![no_main]

mod backends;

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use lockstep_fhe::unstable::RnsSample;
use lockstep_reference::Backend;

static BACKENDS: LazyLock<Vec<Box<dyn Backend>>> = LazyLock::new(backends::all);

/// A seeded sample, each of whose limbs starts with the fuzzer's own words, counted down from the prime.
#[derive(Arbitrary, Debug)]
struct Input {
    size: u8,
    seed: u64,
    factors: [u64; 3],
    words: Vec<u64>,
}

fuzz_target!(|input: Input| {
    let size = 1024 << (input.size % if input.size < 240 { 2 } else { 4 });
    let mut sample = RnsSample { factors: input.factors, ..RnsSample::new(size, input.seed) };
    for (limb, m) in sample.residues.chunks_mut(size).zip(sample.moduli.iter().cycle()) {
        limb.iter_mut().zip(&input.words).for_each(|(to, word)| *to = m.q - 1 - word % m.q);
    }
    let expected = sample.run(&*BACKENDS[0]).unwrap();
    for other in &BACKENDS[1..] {
        assert!(sample.run(&**other).unwrap() == expected, "{} differs from the reference", other.name());
    }
});
