//! Each backend's kernels against exact oracles, and their refusal of bad arguments.

use std::sync::Arc;

use lockstep_fhe::Device;
use lockstep_fhe::unstable::backend;
use lockstep_reference::cpu::{Level, SecretFactor};
use lockstep_reference::kernels::{Bootstrap, Combine, Keyswitch};
use lockstep_reference::samples::{Case, Family};
use lockstep_reference::tfhe::{GGSW, HostKey, Kind, LARGE, Lookup, N, Shape, Sum};
use lockstep_reference::{Call, Fault, HostCall, Inputs, Kernel, Result, Source};

use crate::common::{CPU, Numbers, OPENCL, on_every_backend};
use crate::oracle::torus;

on_every_backend! {
    gives_the_known_answers,
    combines_exactly,
    keyswitches_exactly,
    bootstraps_exactly_with_a_small_key,
    one_product_is_close_to_the_schoolbook_one,
    refuses_bad_arguments,
}

const SHAPES: [Shape; 2] =
    [Shape { kind: Kind::Classic, dimension: 5 }, Shape { kind: Kind::MultiBit, dimension: 12 }];

fn case(shape: Shape, batch: usize) -> Case {
    Case { shape, size: LARGE, batch, seed: batch as u64 }
}

/// Puts some words at the start of the sample's source, and returns all of that source and the result.
fn run(device: &Device, key: Option<&Arc<HostKey>>, sample: &mut HostCall, start: &[u32]) -> [Vec<u32>; 2] {
    let backend = &**backend(device);
    let tables = key.map(|key| backend.load(&Source::Key(key.clone())).unwrap());
    let from = sample.from[0].as_mut().unwrap();
    from.rows_mut().next().unwrap()[..start.len()].copy_from_slice(start);
    [from.words().to_vec(), sample.run(backend, tables.as_ref()).unwrap().words().to_vec()]
}

fn gives_the_known_answers(device: &Device) {
    let wrong: Vec<_> = Call::KERNELS
        .iter()
        .filter_map(|kernel| kernel.check_known_answer(&**backend(device)).err())
        .collect();
    assert_eq!(wrong, []);
}

/// Words at which a sum wraps, or a digit has a tie.
const EDGES: [u32; 9] =
    [0, 1 << 31, u32::MAX, (1 << 31) - 1, 1 << 15, 1 << 16, 0x8888_8000, 0x7777_8000, 0x4925_0000];

fn combines_exactly(device: &Device) {
    let mut sample = Combine::samples(&case(SHAPES[0], 3)).remove(0);
    let [from, combined] = run(device, None, &mut sample, &EDGES);
    let Call::Combine(Combine { sums }) = sample.call else { unreachable!() };
    for (sum, found) in sums.iter().zip(combined.chunks(LARGE)) {
        let term = |t: usize, i: usize| {
            i64::from(sum.weights[t]) * i64::from(from[sum.rows[t] as usize * LARGE + i])
        };
        let word = |i: usize| {
            ((0..5).map(|t| term(t, i)).sum::<i64>() + i64::from(sum.constant) * i64::from(i == N)) as u32
        };
        assert_eq!(found, (0..LARGE).map(word).collect::<Vec<_>>());
    }
}

fn keyswitches_exactly(device: &Device) {
    for case in SHAPES.map(|shape| case(shape, 3)) {
        let Ok(Some(Source::Key(key))) = Family::Tfhe.source(&case) else { unreachable!() };
        let [from, switched] = run(device, Some(&key), &mut Keyswitch::samples(&case)[0], &EDGES);
        assert_eq!(
            switched,
            from.chunks(LARGE).flat_map(|row| torus::keyswitch(&key, row)).collect::<Vec<_>>()
        );
    }
}

/// The distance, in 32-bit words, of each result from the oracle's, for a key whose words `word` makes.
fn bootstrap_errors(device: &Device, shape: Shape, word: impl Fn(i64) -> i64) -> Vec<f64> {
    let words = Numbers::new(2).words(shape.entries() * GGSW).into_iter().map(|x| word(x as i64) as u64);
    let key = Arc::new(
        HostKey::new(shape, vec![0; shape.keyswitch_rows() * shape.small()], words.collect()).unwrap(),
    );
    let mut sample = Bootstrap::samples(&case(shape, 3)).remove(0);
    let Call::Bootstrap(Bootstrap { lookups }) = &mut sample.call else { unreachable!() };
    // A table entry that is a tie for the first digit, and a power of zero.
    lookups[0].table[3] = 0x1234_5600;
    let lookups = lookups.clone();
    let [from, found] = run(device, Some(&key), &mut sample, &[0]);
    let rows = from.chunks(shape.small()).zip(&lookups);
    let samples = rows.flat_map(|(from, lookup)| lookup.samples().map(move |sample| (from, lookup, sample)));
    let errors = samples.flat_map(|(from, lookup, (sample, row))| {
        let expected = torus::bootstrap(&key, from, lookup, sample).into_iter();
        expected.zip(&found[row as usize * LARGE..]).map(|(a, b)| f64::from(a.wrapping_sub(*b) as i32))
    });
    errors.collect()
}

/// With small words on a coarse grid the FFT's error rounds away, so even the ties must agree.
fn bootstraps_exactly_with_a_small_key(device: &Device) {
    for (shape, grid) in SHAPES.into_iter().zip([38, 42]) {
        let errors = bootstrap_errors(device, shape, |x| x >> 60 << grid);
        assert!(errors.iter().all(|&error| error == 0.0), "{shape:?}");
    }
}

/// Multi-bit sums 16 entries, at digits half as large, so its error is twice as large.
fn one_product_is_close_to_the_schoolbook_one(device: &Device) {
    for (kind, dimension, log_bound) in [(Kind::Classic, 1, -25.5), (Kind::MultiBit, 4, -24.5)] {
        let errors = bootstrap_errors(device, Shape { kind, dimension }, |x| x);
        let log_error =
            (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt().log2()
                - 32.0;
        assert!((-32.0..log_bound).contains(&log_error), "{kind:?} is off by 2^{log_error}");
    }
}

fn refuses_bad_arguments(device: &Device) {
    let (backend, shape) = (&**backend(device), SHAPES[0]);
    let refused = |result: Result<()>, cause: &str| {
        assert!(matches!(&result, Err(Fault::Argument(message)) if message.contains(cause)), "{result:?}");
    };
    let key = Family::Tfhe.load(&case(shape, 0), backend).unwrap();
    let key = key.as_ref();
    let [mut large, mut other, mut small] =
        [LARGE, LARGE, shape.small()].map(|width| backend.alloc(2, width).unwrap());
    refused(backend.write(&mut large, 2, &[0; LARGE]), "do not fit");
    refused(backend.read(&large, 0, &mut [0; 7]), "whole rows");
    let sums = vec![Sum { rows: [2; 5], weights: [1; 5], constant: 0 }];
    refused(Combine { sums }.run(backend, None, [&large], &mut other), "row 2");
    refused(Keyswitch { count: 3 }.run(backend, key, [&large], &mut small), "do not fit");
    refused(Keyswitch { count: 1 }.run(backend, key, [&large], &mut other), "words");
    refused(Keyswitch { count: 1 }.run(backend, None, [&large], &mut small), "a server key");
    refused(Keyswitch { count: 1 }.run(backend, key, [None], &mut small), "apart from its target");
    refused(
        backend.run(&Keyswitch { count: 1 }.into(), Inputs { tables: key, from: &[] }, &mut small),
        "not 0",
    );
    const UNUSED: u32 = Lookup::UNUSED;
    for (rows, cause) in [
        (&[[0, UNUSED], [0, UNUSED]][..], "same row"),
        (&[[0, 1], [1, UNUSED]], "same row"),
        (&[[1, 1]], "same row"),
        (&[[2, UNUSED]], "do not fit"),
        (&[[0, 2]], "do not fit"),
    ] {
        let lookups = rows.iter().map(|&rows| Lookup { table: [0; 16], offset: 0, rows }).collect();
        refused(Bootstrap { lookups }.run(backend, key, [&small], &mut large), cause);
    }
    let stranger = if device.name() == CPU.name() { &OPENCL } else { &CPU };
    refused(lockstep_fhe::unstable::backend(stranger).write(&mut large, 0, &[0; LARGE]), "another backend");
    assert!(matches!(backend.alloc(1 << 31, 1 << 20), Err(Fault::OutOfMemory(_))));

    assert_eq!(Combine { sums: vec![] }.run(backend, None, [&large], &mut other), Ok(()));
    assert_eq!(Keyswitch { count: 0 }.run(backend, key, [&large], &mut small), Ok(()));
    assert_eq!(Bootstrap { lookups: vec![] }.run(backend, key, [&small], &mut large), Ok(()));
    assert_eq!(backend.finish(), Ok(()));
}

#[test]
fn products_with_a_secret_are_exact_even_at_the_extremes() {
    let mut numbers = Numbers::new(3);
    let secrets = [[1; N], std::array::from_fn(|_| numbers.word() & 1)];
    let masks = [[0x8000_0800_0020_0000; N], [u64::MAX; N], std::array::from_fn(|_| numbers.word())];
    for (secret, mask) in secrets.iter().flat_map(|secret| masks.iter().map(move |mask| (secret, mask))) {
        for level in Level::available() {
            let mut body = [0; N];
            SecretFactor::new(level, secret).add_product(mask, &mut body);
            assert_eq!(body[..], torus::product(mask, secret), "{level}");
            let (wide, mut body) = (mask.map(|word| u128::from(word) << 64 | u128::from(word)), [0; N]);
            SecretFactor::new(level, secret).add_product(&wide, &mut body);
            assert_eq!(body[..], torus::wide_product(&wide, &secret.map(u128::from)), "{level}");
        }
    }
}
