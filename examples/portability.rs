//! Not a lesson, but the program that `scripts/portability` runs under its simulators.
//!
//! `portability neon` holds the NEON level to the known answers. `portability opencl FAMILY` runs some kernels on
//! their smallest inputs, on the first OpenCL device, and compares the results with the CPU's.

use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::samples::{Case, Family};
use lockstep_reference::{About, Backend, Call, fourier, rns};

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

/// Fails unless both backends give the same for the kernel's samples.
fn compare(kernel: &About, case: &Case, backends: [&dyn Backend; 2]) -> Result {
    let [expected, found] =
        backends.map(|backend| kernel.results(case, backend, kernel.family.load(case, backend)?.as_ref()));
    if let Some(difference) = found?.difference(&expected?) {
        return Err(
            format!("`{}` differs on {}: {case:?}, {difference}", kernel.name, backends[1].name()).into()
        );
    }
    println!("ok  {}, {case:?}", kernel.name);
    Ok(())
}

fn compare_family(family: Family, case: &Case, backends: [&dyn Backend; 2]) -> Result {
    let mut kernels = Call::KERNELS.iter().filter(|kernel| kernel.family == family);
    kernels.try_for_each(|kernel| compare(kernel, case, backends))
}

fn neon() -> Result {
    let cpu = |name: &str| -> Result<Cpu> {
        let level = Level::available().into_iter().find(|level| level.to_string() == name);
        Ok(Cpu::with(level.ok_or(format!("this processor has no {name} level"))?, 2)?)
    };
    let backends: [&dyn Backend; 2] = [&cpu("scalar")?, &cpu("neon")?];
    for backend in backends {
        Call::KERNELS.iter().try_for_each(|kernel| kernel.check_known_answer(backend))?;
        println!("ok  known answers, {}", backend.name());
    }
    for log in fourier::MIN_SIZE.ilog2()..=fourier::MAX_SIZE.ilog2() {
        compare_family(Family::Fourier, &Case::with_size(1 << log, if log < 12 { 4 } else { 1 }), backends)?;
    }
    (rns::MIN_SIZE.ilog2()..=rns::MAX_SIZE.ilog2())
        .try_for_each(|log| compare_family(Family::Rns, &Case::with_size(1 << log, 2), backends))
}

#[cfg(feature = "opencl")]
mod opencl {
    use lockstep_cl::{OpenCl, Options, Variant, devices};
    use lockstep_reference::cpu::Cpu;
    use lockstep_reference::kernels::{Bootstrap, Combine, Convert, Keyswitch, Ntt, Squash, SumOfProducts};
    use lockstep_reference::samples::{Case, Family};
    use lockstep_reference::tfhe::{GROUP, Kind, LARGE};
    use lockstep_reference::{About, Backend};

    use super::{Result, compare, compare_family};

    /// A trial would only repeat these comparisons, which take a simulator minutes.
    fn bare(options: Options) -> Options {
        Options { cache: None, trials: false, ..options }
    }

    fn open(options: Options) -> Result<OpenCl> {
        Ok(OpenCl::open(&devices()?[0], bare(options))?)
    }

    pub fn run(family: &str) -> Result {
        if family == "integer" {
            return integer_kernels();
        }
        let backends: [&dyn Backend; 2] = [&Cpu::new()?, &open(Options::default())?];
        match family {
            "classic" => tfhe(backends, Case::with_key(Kind::Classic, 2, 2)),
            "multi-bit" => tfhe(backends, Case::with_key(Kind::MultiBit, 2 * GROUP, 2)),
            // A short GLWE ends the batch.
            "packing" => compare_family(Family::Packing, &Case::with_size(2, 3), backends),
            "rns" => {
                // Where small primes take doubles, the larger ones still take words.
                let both = open(Options { doubles: Some(true), ..Options::default() })?;
                [1 << 10, 1 << 13].into_iter().try_for_each(|size| {
                    compare_family(Family::Rns, &Case::with_size(size, 2), [backends[0], &both])
                })
            }
            // A part of a tile, one tile, and two.
            "f128" => [(64, 5), (2048, 1), (4096, 1)].into_iter().try_for_each(|(size, batch)| {
                compare_family(Family::Fourier, &Case::with_size(size, batch), backends)
            }),
            "classic-squash" => squash(backends[0], Case::with_key(Kind::Classic, 2, 1)),
            "multi-bit-squash" => squash(backends[0], Case::with_key(Kind::MultiBit, 2 * GROUP, 1)),
            _ => Err(format!("no family of kernels is called `{family}`").into()),
        }
    }

    /// Runs the linear combination, the keyswitch and a small ring's kernels, which need no doubles and little local memory. They therefore run
    /// even on a device that the library refuses.
    fn integer_kernels() -> Result {
        let device = Box::leak(Box::new(devices()?[0].clone()));
        // A TFHE key is otherwise refused without doubles, although its keyswitch needs none.
        (device.unusable, device.has_doubles) = (None, true);
        let tested = OpenCl::open(device, bare(Options::default()))?;
        let backends: [&dyn Backend; 2] = [&Cpu::new()?, &tested];
        // One ciphertext more than the keyswitch's tile holds.
        let batch = 17;
        compare(&About::of::<Combine>(), &Case::with_size(LARGE, batch), backends)?;
        [About::of::<Ntt>(), About::of::<SumOfProducts>(), About::of::<Convert>()]
            .iter()
            .try_for_each(|kernel| compare(kernel, &Case::with_size(1024, 2), backends))?;
        [Kind::Classic, Kind::MultiBit].into_iter().try_for_each(|kind| {
            compare(&About::of::<Keyswitch>(), &Case::with_key(kind, 12 * GROUP, batch), backends)
        })
    }

    /// The case has two steps, so that one may race with the next, and two ciphertexts, so that work-groups may.
    fn tfhe(backends: [&dyn Backend; 2], case: Case) -> Result {
        compare_family(Family::Rows, &Case::with_size(LARGE, case.batch), backends)?;
        compare(&About::of::<Keyswitch>(), &case, backends)?;
        // With no memory for bundles, a multi-bit rotation stops and resumes at each step.
        let budgets: &[u64] = if case.shape.kind == Kind::MultiBit { &[1 << 20, 0] } else { &[0] };
        for variant in [Variant::Latency, Variant::Throughput] {
            for &bundle_bytes in budgets {
                let tested = open(Options { variant: Some(variant), bundle_bytes, ..Options::default() })?;
                println!("{variant:?}, with {bundle_bytes} bytes for bundles:");
                compare(&About::of::<Bootstrap>(), &case, [backends[0], &tested])?;
            }
        }
        if case.shape.kind == Kind::MultiBit {
            println!("with enough steps for a launch to make bundles beside a chain:");
            compare(&About::of::<Bootstrap>(), &Case::with_key(Kind::MultiBit, 7 * GROUP, 1), backends)?;
        }
        Ok(())
    }

    /// With two steps, the latency variant runs every kernel.
    fn squash(cpu: &dyn Backend, case: Case) -> Result {
        let backends: [&dyn Backend; 2] =
            [cpu, &open(Options { variant: Some(Variant::Latency), ..Options::default() })?];
        let kernel = About::of::<Squash>();
        // Oclgrind's `--quick` leaves most work-groups out, so the results mean nothing.
        if std::env::var_os("OCLGRIND_QUICK").is_some() {
            kernel.results(&case, backends[1], kernel.family.load(&case, backends[1])?.as_ref())?;
            println!("ran squash, {:?}, without a comparison", case.shape.kind);
            return Ok(());
        }
        compare(&kernel, &case, backends)
    }
}
