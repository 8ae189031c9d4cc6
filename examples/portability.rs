//! Not a lesson, but the program that `scripts/portability` runs under its simulators.
//!
//! `portability neon` holds the NEON level to the known answers. `portability opencl FAMILY` runs some kernels on
//! their smallest inputs, on the first OpenCL device, and compares the results with the CPU's.

use lockstep_fhe::unstable::{FourierSample, RnsSample, known_answer, known_f128_answer};
use lockstep_reference::Backend;
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::fourier::{self, Format};
use lockstep_reference::rns;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["neon"] => neon(),
        #[cfg(feature = "opencl")]
        ["opencl", family] => opencl::run(family),
        _ => Err("usage: portability neon | opencl FAMILY".into()),
    }
}

/// Fails unless both backends give the same.
fn compare<T: PartialEq>(
    case: &str,
    [reference, tested]: [&dyn Backend; 2],
    run: impl Fn(&dyn Backend) -> lockstep_fhe::Result<T>,
) -> Result {
    if run(reference)? != run(tested)? {
        return Err(format!("{case}: {} differs from {}", tested.name(), reference.name()).into());
    }
    println!("ok  {case}");
    Ok(())
}

fn transforms(backends: [&dyn Backend; 2], format: Format, size: usize, count: usize) -> Result {
    let sample = FourierSample::new(format, size, count, 0);
    compare(&format!("f128, {format:?}, size {size}"), backends, |backend| sample.run(backend))
}

fn limbs(backends: [&dyn Backend; 2], size: usize) -> Result {
    let sample = RnsSample::new(size, 0);
    compare(&format!("rns, size {size}"), backends, |backend| sample.run(backend))
}

fn neon() -> Result {
    let cpu = |name: &str| -> Result<Cpu> {
        let level = Level::available().into_iter().find(|level| level.to_string() == name);
        Ok(Cpu::with(level.ok_or(format!("this processor has no {name} level"))?, 2)?)
    };
    let backends: [&dyn Backend; 2] = [&cpu("scalar")?, &cpu("neon")?];
    for backend in backends {
        known_answer(backend)?;
        known_f128_answer(backend)?;
        println!("ok  known answers, {}", backend.name());
    }
    for (log, format) in
        (fourier::MIN_SIZE.ilog2()..=fourier::MAX_SIZE.ilog2()).zip(Format::ALL.iter().cycle())
    {
        transforms(backends, *format, 1 << log, 4)?;
    }
    (rns::MIN_SIZE.ilog2()..=rns::MAX_SIZE.ilog2()).try_for_each(|log| limbs(backends, 1 << log))
}

#[cfg(feature = "opencl")]
mod opencl {
    use lockstep_cl::{OpenCl, Options, Variant, devices};
    use lockstep_fhe::unstable::{FourierSample, Sample};
    use lockstep_reference::Backend;
    use lockstep_reference::cpu::Cpu;
    use lockstep_reference::fourier::{Format, Width};
    use lockstep_reference::tfhe::{GROUP, Kind, LARGE, Shape};

    use super::{Result, compare, limbs, transforms};

    fn open(options: Options) -> Result<OpenCl> {
        Ok(OpenCl::open(&devices()?[0], Options { cache: None, ..options })?)
    }

    pub fn run(family: &str) -> Result {
        if family == "integer" {
            return integer_kernels();
        }
        let backends: [&dyn Backend; 2] = [&Cpu::new()?, &open(Options::default())?];
        match family {
            "classic" => tfhe(backends, Shape { kind: Kind::Classic, dimension: 2 }),
            "multi-bit" => tfhe(backends, Shape { kind: Kind::MultiBit, dimension: 2 * GROUP }),
            "rns" => {
                // Where small primes take doubles, the larger ones still take words.
                let both = open(Options { doubles: Some(true), ..Options::default() })?;
                [1 << 10, 1 << 13].into_iter().try_for_each(|size| limbs([backends[0], &both], size))
            }
            // A part of a tile, one tile, and two.
            "f128" => {
                transforms(backends, Format::Real, 64, 5)?;
                transforms(backends, Format::Integer(Width::U32), 64, 1)?;
                transforms(backends, Format::Torus(Width::U64), 2048, 1)?;
                transforms(backends, Format::Torus(Width::U128), 4096, 2)
            }
            "classic-squash" => squash(backends, Shape { kind: Kind::Classic, dimension: 1 }),
            "multi-bit-squash" => squash(backends, Shape { kind: Kind::MultiBit, dimension: GROUP }),
            _ => Err(format!("no family of kernels is called `{family}`").into()),
        }
    }

    /// Runs the linear combination and the keyswitch, which need no doubles and little local memory. They therefore run
    /// even on a device that the library refuses.
    fn integer_kernels() -> Result {
        let device = Box::leak(Box::new(devices()?[0].clone()));
        device.unusable = None;
        let tested = OpenCl::open(device, Options { cache: None, ..Options::default() })?;
        let backends: [&dyn Backend; 2] = [&Cpu::new()?, &tested];
        // One ciphertext more than the keyswitch's tile holds.
        let batch = 17;
        for kind in [Kind::Classic, Kind::MultiBit] {
            let shape = Shape { kind, dimension: 12 * GROUP };
            let (key, sample) = (Sample::key(shape, 0)?, Sample::new(shape, batch, 0));
            compare(&format!("combine and keyswitch, {kind:?}"), backends, |backend| {
                let mut large = backend.alloc(batch, LARGE)?;
                let mut combined = backend.alloc(batch, LARGE)?;
                let mut switched = backend.alloc(batch, shape.small())?;
                backend.write(&mut large, 0, &sample.large)?;
                backend.combine(&large, &sample.sums, &mut combined)?;
                backend.keyswitch(&backend.load_key(&key)?, &combined, batch, &mut switched)?;
                let mut words = vec![0; batch * shape.small()];
                backend.read(&switched, 0, &mut words)?;
                Ok(words)
            })?;
        }
        Ok(())
    }

    /// Two steps, so that one may race with the next, of two ciphertexts, so that work-groups may.
    fn tfhe(backends: [&dyn Backend; 2], shape: Shape) -> Result {
        let (key, sample) = (Sample::key(shape, 0)?, Sample::new(shape, 2, 0));
        compare(&format!("{:?}", shape.kind), backends, |backend| {
            sample.run(backend, &backend.load_key(&key)?)
        })?;

        let bootstrap = |backend: &dyn Backend| {
            let (mut from, mut to) = (backend.alloc(2, shape.small())?, backend.alloc(2, LARGE)?);
            let mut words = vec![0; 2 * LARGE];
            backend.write(&mut from, 0, &sample.small)?;
            backend.bootstrap(&backend.load_key(&key)?, &from, &sample.lookups, &mut to)?;
            backend.read(&to, 0, &mut words)?;
            Ok(words)
        };
        // With no memory for bundles, a multi-bit rotation stops and resumes at each step.
        let budgets: &[u64] = if shape.kind == Kind::MultiBit { &[1 << 20, 0] } else { &[0] };
        for variant in [Variant::Latency, Variant::Throughput] {
            for &bundle_bytes in budgets {
                let tested = open(Options { variant: Some(variant), bundle_bytes, ..Options::default() })?;
                let case = format!("{:?}, {variant:?}, {bundle_bytes} bytes for bundles", shape.kind);
                compare(&case, [backends[0], &tested], bootstrap)?;
            }
        }
        Ok(())
    }

    fn squash(backends: [&dyn Backend; 2], shape: Shape) -> Result {
        let ciphertexts = Sample::new(shape, 2, 0).small;
        let run = |backend: &dyn Backend| FourierSample::squash(backend, shape, 0, &ciphertexts);
        // Oclgrind's `--quick` leaves most work-groups out, so the results mean nothing.
        if std::env::var_os("OCLGRIND_QUICK").is_some() {
            run(backends[1])?;
            println!("ran squash, {:?}, without a comparison", shape.kind);
            return Ok(());
        }
        compare(&format!("squash, {:?}", shape.kind), backends, run)
    }
}
