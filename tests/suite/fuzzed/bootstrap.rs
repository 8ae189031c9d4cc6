//! Compares the backends' linear combinations, keyswitches and bootstraps, bit for bit.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use lockstep_fhe::unstable::Sample;
use lockstep_reference::tfhe::{DeviceKey, Kind, Shape};

use super::backends::{BACKENDS, assert_alike};

const SHAPES: [Shape; 2] =
    [Shape { kind: Kind::Classic, dimension: 3 }, Shape { kind: Kind::MultiBit, dimension: 8 }];

/// A key of each shape on each backend.
static KEYS: LazyLock<Vec<[DeviceKey; 2]>> = LazyLock::new(|| {
    let keys = SHAPES.map(|shape| Sample::key(shape, 0).unwrap());
    BACKENDS.iter().map(|backend| keys.each_ref().map(|key| backend.load_key(key).unwrap())).collect()
});

/// A seeded batch, whose first ciphertexts and table are the fuzzer's own words, so that it can find ties.
#[derive(Arbitrary, Debug)]
struct Input {
    multi_bit: bool,
    batch: u8,
    seed: u64,
    table: [u32; 16],
    small: [u32; 9],
    large: Vec<u32>,
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    let set = usize::from(input.multi_bit);
    let mut sample = Sample::new(
        SHAPES[set],
        if input.batch < 248 { 1 + input.batch % 3 } else { input.batch - 234 }.into(),
        input.seed,
    );
    sample.lookups[0].table = input.table;
    sample.small.iter_mut().zip(input.small).for_each(|(to, word)| *to = word);
    sample.large.iter_mut().zip(input.large).for_each(|(to, word)| *to = word);
    assert_alike(|index, backend| sample.run(&**backend, &KEYS[index][set]).unwrap());
}
