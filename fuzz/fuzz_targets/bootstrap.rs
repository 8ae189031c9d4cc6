//! Compares the backends' linear combinations, keyswitches and bootstraps, bit for bit.

#![no_main]

mod backends;

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use lockstep_fhe::unstable::Sample;
use lockstep_reference::Backend;
use lockstep_reference::tfhe::{DeviceKey, Kind, Shape};

const SHAPES: [Shape; 2] =
    [Shape { kind: Kind::Classic, dimension: 3 }, Shape { kind: Kind::MultiBit, dimension: 8 }];

/// Each backend, with a key of each shape.
type Loaded = (Box<dyn Backend>, [DeviceKey; 2]);
static BACKENDS: LazyLock<Vec<Loaded>> = LazyLock::new(|| {
    let load = |backend: Box<dyn Backend>| {
        let keys = SHAPES.map(|shape| backend.load_key(&Sample::key(shape, 0).unwrap()).unwrap());
        (backend, keys)
    };
    backends::all().into_iter().map(load).collect()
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

fuzz_target!(|input: Input| {
    let set = usize::from(input.multi_bit);
    let mut sample = Sample::new(
        SHAPES[set],
        if input.batch < 248 { 1 + input.batch % 3 } else { input.batch - 234 }.into(),
        input.seed,
    );
    sample.lookups[0].table = input.table;
    sample.small.iter_mut().zip(input.small).for_each(|(to, word)| *to = word);
    sample.large.iter_mut().zip(input.large).for_each(|(to, word)| *to = word);
    let run = |(backend, keys): &Loaded| sample.run(&**backend, &keys[set]).unwrap();
    let expected = run(&BACKENDS[0]);
    for other in &BACKENDS[1..] {
        assert!(run(other) == expected, "{} differs from the reference", other.0.name());
    }
});
