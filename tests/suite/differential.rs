//! Every backend, variant, vector level and thread count against the CPU, bit for bit.

use std::sync::LazyLock;

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_fhe::Device;
use lockstep_fhe::unstable::{FourierSample, Sample, backend, selftest};
use lockstep_reference::Backend;
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::fourier::Format;
use lockstep_reference::tfhe::{Kind, Shape};
use quickcheck::{Gen, QuickCheck};

use crate::common::{CPU, on_every_backend, size};

on_every_backend!(passes_its_selftest);

fn passes_its_selftest(device: &Device) {
    let mut checks = Vec::new();
    selftest(device, size(false, true), |check| checks.push(check)).unwrap();
    assert!(checks.len() >= 19 && checks.iter().all(|check| check.failure.is_none()), "{checks:#?}");
}

fn agree(backends: &[Box<dyn Backend>], multi_bit: bool, steps: u8, batch: u8, seed: u64) -> bool {
    let (kind, bits) = if multi_bit { (Kind::MultiBit, 4) } else { (Kind::Classic, 1) };
    // Up to 18 steps pass two of the CPU's runs of bundles, and 40 ciphertexts its largest groups.
    let shape = Shape { kind, dimension: bits * (1 + usize::from(steps) % 18) };
    let batch = if batch < 64 { 1 + batch % 3 } else { 1 + batch % 40 };
    let (key, sample) = (Sample::key(shape, seed).unwrap(), Sample::new(shape, batch.into(), seed));
    let run = |backend: &dyn Backend| sample.run(backend, &backend.load_key(&key).unwrap()).unwrap();
    let expected = run(&**backend(&CPU));
    backends.iter().all(|backend| run(&**backend) == expected)
}

fn transforms_agree(
    backends: &[Box<dyn Backend>],
    multi_bit: bool,
    log_size: u8,
    format: u8,
    seed: u64,
) -> bool {
    let (format, size) = (Format::ALL[usize::from(format) % 7], 64 << (log_size % 11));
    let sample = FourierSample::new(format, size, 1 + seed as usize % (2 + 8192 / size), seed);
    let shape = Shape { kind: if multi_bit { Kind::MultiBit } else { Kind::Classic }, dimension: 4 };
    let ciphertexts = Sample::new(shape, 2, seed).small;
    let run = |backend: &dyn Backend| {
        (sample.run(backend).unwrap(), FourierSample::squash(backend, shape, seed, &ciphertexts).unwrap())
    };
    let expected = run(&**backend(&CPU));
    backends.iter().all(|backend| run(&**backend) == expected)
}

fn check(property: fn(bool, u8, u8, u64) -> bool) {
    QuickCheck::new().rng(Gen::from_size_and_seed(255, 7)).tests(size(12, 100)).quickcheck(property);
}

#[test]
fn every_vector_level_and_thread_count_gives_the_same_bytes() {
    static CPUS: LazyLock<Vec<Box<dyn Backend>>> = LazyLock::new(|| {
        let on_threads = |level| [1, 2, 5].map(|threads| Box::new(Cpu::with(level, threads).unwrap()) as _);
        Level::available().into_iter().flat_map(on_threads).collect()
    });
    check(|multi_bit, steps, batch, seed| agree(&CPUS, multi_bit, steps, batch, seed));
    check(|multi_bit, log_size, format, seed| transforms_agree(&CPUS, multi_bit, log_size, format, seed));
}

#[test]
fn every_opencl_variant_gives_the_cpus_bytes() {
    static VARIANTS: LazyLock<Vec<Box<dyn Backend>>> = LazyLock::new(|| {
        let device = devices().unwrap().iter().min_by_key(|device| !device.gpu).unwrap();
        let variants = [(None, 1 << 20), (Some(Variant::Latency), 0), (Some(Variant::Throughput), 1 << 30)];
        let open = |(variant, bundle_bytes)| {
            OpenCl::open(device, Options { variant, bundle_bytes, ..Options::default() })
        };
        variants.map(|variant| Box::new(open(variant).unwrap()) as _).into()
    });
    check(|multi_bit, steps, batch, seed| agree(&VARIANTS, multi_bit, steps, batch, seed));
    check(|multi_bit, log_size, format, seed| {
        transforms_agree(&VARIANTS[..1], multi_bit, log_size, format, seed)
    });
}

/// A classic step's first digits are those of differences between a table's entries. These round at ties, and at the wrap.
#[test]
fn opencl_rounds_the_same_at_the_edges_of_a_digit() {
    let shape = Shape { kind: Kind::Classic, dimension: 1 };
    let edges = [0, 1 << 31].map(|centre: u32| {
        [-769, -768, -767, -257, -256, -255, -1, 0, 255, 256, 257, 768]
            .map(|by| centre.wrapping_add_signed(by))
    });
    let (key, mut sample) =
        (Sample::key(shape, 5).unwrap(), Sample::new(shape, edges.as_flattened().len(), 5));
    for (lookup, &edge) in sample.lookups.iter_mut().zip(edges.as_flattened()) {
        lookup.table = std::array::from_fn(|i| if i == 0 { edge } else { 0 });
    }
    let run = |backend: &dyn Backend| sample.run(backend, &backend.load_key(&key).unwrap()).unwrap();
    assert!(run(&**backend(&crate::common::OPENCL)) == run(&**backend(&CPU)));
}

/// The keyswitch cuts its launches at 256 ciphertexts for each compute unit.
#[test]
fn opencl_agrees_on_both_sides_of_its_longest_launch() {
    let (opencl, shape) = (&**backend(&crate::common::OPENCL), Shape { kind: Kind::Classic, dimension: 1 });
    let key = Sample::key(shape, 4).unwrap();
    for batch in [0, 1].map(|more| 256 * opencl.lanes() + more) {
        let sample = Sample::new(shape, batch, 4);
        let run = |backend: &dyn Backend| sample.run(backend, &backend.load_key(&key).unwrap()).unwrap();
        assert!(run(opencl) == run(&**backend(&CPU)), "batch {batch}");
    }
}
