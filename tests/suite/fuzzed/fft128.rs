//! Compares the backends' double-double arithmetic, transforms and 128-bit bootstraps, bit for bit.

use arbitrary::Arbitrary;
use lockstep_fhe::unstable::FourierSample;
use lockstep_reference::Backend;
use lockstep_reference::fourier::Format;
use lockstep_reference::tfhe::{Kind, Shape};

use super::backends::assert_alike;

/// A seeded batch that starts with the fuzzer's own words and doubles, NaNs and subnormals among them.
#[derive(Arbitrary, Debug)]
struct Input {
    format: u8,
    size: u8,
    count: u8,
    seed: u64,
    /// A ciphertext to squash, if the first byte is 0 for classic or 1 for multi-bit.
    squash: (u8, [u32; 5]),
    doubles: [f64; 16],
    words: Vec<u32>,
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    // Large sizes are slow, so they are rare.
    let size = 64 << (input.size % if input.size < 232 { 5 } else { 11 });
    let format = Format::ALL[usize::from(input.format) % Format::ALL.len()];
    let mut sample =
        FourierSample::new(format, size, usize::from(input.count) % (2 + 512 / size), input.seed);
    sample.polynomials.iter_mut().zip(&input.words).for_each(|(to, word)| *to = *word);
    for spectrum in sample.points.chunks_mut(size / 2) {
        bytemuck::cast_slice_mut(spectrum)[..16].copy_from_slice(&input.doubles);
    }
    let kind = [Kind::Classic, Kind::MultiBit].get(usize::from(input.squash.0));
    let run = |backend: &dyn Backend| {
        let squash = |&kind| {
            FourierSample::squash(backend, Shape { kind, dimension: 4 }, input.seed, &input.squash.1).unwrap()
        };
        (sample.run(backend).unwrap(), kind.map(squash))
    };
    assert_alike(|_, backend| run(&**backend));
}
