//! The backends that a differential target compares.

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_reference::Backend;
use lockstep_reference::cpu::{Cpu, Level};

/// The reference first, and then every other vector level and every variant of the best OpenCL device.
pub fn all() -> Vec<Box<dyn Backend>> {
    let device =
        devices().expect("fuzzing needs an OpenCL device").iter().min_by_key(|device| !device.gpu).unwrap();
    let cpus = Level::available()
        .into_iter()
        .rev()
        .zip(1..)
        .map(|(level, threads)| Box::new(Cpu::with(level, threads).unwrap()) as _);
    let open = |(variant, bundle_bytes)| {
        OpenCl::open(device, Options { variant: Some(variant), bundle_bytes, ..Options::default() })
    };
    let variants = [(Variant::Latency, 1 << 30), (Variant::Throughput, 0)];
    cpus.chain(variants.map(|variant| Box::new(open(variant).unwrap()) as _)).collect()
}
