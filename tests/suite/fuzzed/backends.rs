//! The backends that a differential target compares.

use std::sync::{Arc, LazyLock};

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::samples::{Case, Family};
use lockstep_reference::{Backend, HostCall};

use crate::samples;

/// The reference first, and then every other vector level and every variant of the best OpenCL device.
pub static BACKENDS: LazyLock<Vec<Arc<dyn Backend>>> = LazyLock::new(|| {
    let device =
        devices().expect("fuzzing needs an OpenCL device").iter().min_by_key(|device| !device.gpu).unwrap();
    let cpus = Level::available()
        .into_iter()
        .rev()
        .zip(1..)
        .map(|(level, threads)| Arc::new(Cpu::with(level, threads).unwrap()) as _);
    let open = |(variant, bundle_bytes, portable): (_, _, bool)| {
        OpenCl::open(
            device,
            Options {
                variant: Some(variant),
                bundle_bytes,
                portable,
                trials: false,
                doubles: Some(!portable),
                ..Options::default()
            },
        )
    };
    let variants = [(Variant::Latency, 1 << 30, false), (Variant::Throughput, 0, true)];
    cpus.chain(variants.map(|variant| Arc::new(open(variant).unwrap()) as _)).collect()
});

/// Panics unless every backend gives what the reference does.
pub fn assert_alike<T: PartialEq>(run: impl Fn(usize, &Arc<dyn Backend>) -> T) {
    let expected = run(0, &BACKENDS[0]);
    for (index, other) in BACKENDS.iter().enumerate().skip(1) {
        assert!(
            run(index, other) == expected,
            "backend {index}, {}, differs from the reference",
            other.name()
        );
    }
}

/// Panics unless every backend gives the same for the samples of every kernel of a family, once they have been edited.
pub fn compare(family: Family, case: &Case, edit: impl Fn(&mut HostCall)) {
    let mut samples = samples::samples_of(family, case);
    samples.iter_mut().for_each(edit);
    samples::assert_alike(&samples, case, BACKENDS.iter().map(|backend| &**backend));
}

/// Puts the fuzzer's words at the start of a row.
pub fn overwrite(row: &mut [u32], words: &[u32]) {
    row.iter_mut().zip(words).for_each(|(to, word)| *to = *word);
}
