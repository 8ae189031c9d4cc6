//! The backends that a differential target compares.

use std::sync::{Arc, LazyLock};

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_reference::Backend;
use lockstep_reference::cpu::{Cpu, Level};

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
