//! The kernels' sources and sizes, and their compilation.

use std::ffi::CString;
use std::path::Path;

use lockstep_reference::fourier::RUN;
use lockstep_reference::rns::{MAX_SIZE, MIN_SIZE};
use lockstep_reference::squash::{DROPPED, LOG_DELTA, PARTS, decomposition};
use lockstep_reference::tfhe::{GROUP, Kind, MAX_DIMENSION, N, TERMS};
use lockstep_reference::{Fault, Result};
use ocl::core::{
    self, Context, ProgramBuildInfo, ProgramBuildInfoResult, ProgramBuildStatus, ProgramInfoResult,
};

use crate::cache::Entry;
use crate::devices::DeviceInfo;
use crate::driver::{Handle, call};
use crate::{bootstrap, keyswitch, rns, squash};

/// A build of the blind rotation. Both give the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// For one or two ciphertexts on each compute unit: it reads the key early, into more registers.
    /// GPUs other than NVIDIA's build the other variant in its place.
    Latency,
    /// For more: it takes fewer registers, so that work-groups hide each other's waits.
    Throughput,
}

/// The kinds of device whose builds differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The kernels are tuned for these.
    Nvidia,
    /// Builds that fit the 256 registers of AMD's Radeons without spilling.
    OtherGpu,
    /// A processor or a simulator. It builds what other GPUs do, but keeps the latency variant so that tests reach it.
    Cpu,
}

impl Target {
    fn of(device: &DeviceInfo) -> Self {
        match (device.nvidia, device.gpu) {
            (true, _) => Self::Nvidia,
            (false, true) => Self::OtherGpu,
            (false, false) => Self::Cpu,
        }
    }
}

/// Quads of the key that a work-item asks for at the start of a step: as many as its registers hold.
fn early_quads(kind: Kind, variant: Variant) -> usize {
    match (variant, kind) {
        (Variant::Latency, Kind::Classic) => 1,
        (Variant::Latency, Kind::MultiBit) => 2,
        (Variant::Throughput, _) => 0,
    }
}

/// Kernels that are compiled together. A device compiles only what it runs, and the integer kernels need no
/// double precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    Combine,
    Keyswitch(Kind),
    Bundle,
    Rotation(Kind, Variant),
    Fourier,
    Squash(Kind),
    /// For limbs whose size has this logarithm.
    Rns(u32),
}

macro_rules! sources {
    ($($file:literal),+) => {
        concat!(include_str!("../kernels/common.cl"), $(include_str!(concat!("../kernels/", $file, ".cl"))),+)
    };
}

impl Program {
    fn source(self) -> &'static str {
        match self {
            Self::Combine => sources!("combine"),
            Self::Keyswitch(_) => sources!("keyswitch"),
            Self::Bundle => sources!("complex", "accumulator", "bundle"),
            Self::Rotation(Kind::Classic, _) => sources!("complex", "accumulator", "fft", "classic"),
            Self::Rotation(Kind::MultiBit, _) => sources!("complex", "accumulator", "fft", "multi_bit"),
            Self::Rns(_) => sources!("modulus", "ntt", "rns"),
            Self::Fourier => sources!("f128", "convert", "fft128", "fourier"),
            Self::Squash(_) => sources!("f128", "convert", "fft128", "accumulator", "squash"),
        }
    }

    /// Whether AMD's compiler runs out of registers unless the build is `LEAN`.
    fn spills_on_amd(self) -> bool {
        matches!(
            self,
            Self::Keyswitch(_)
                | Self::Rotation(Kind::Classic, Variant::Throughput)
                | Self::Squash(Kind::MultiBit)
        )
    }

    fn options(self, target: Target) -> String {
        let nvidia = target == Target::Nvidia;
        let own = match self {
            Self::Combine => vec![("TERMS", TERMS)],
            Self::Keyswitch(kind) => vec![
                ("KEYSWITCH_BITS", kind.keyswitch().bits as usize),
                ("KEYSWITCH_LEVELS", kind.keyswitch().levels),
                ("TILE", keyswitch::TILE),
                ("COLUMNS", keyswitch::COLUMNS),
                ("RUN", keyswitch::RUN),
            ],
            Self::Bundle => {
                vec![
                    ("DIGIT_BITS", Kind::MultiBit.digit_bits() as usize),
                    ("BUNDLE_ITEMS", bootstrap::ITEMS),
                    ("WALK", bootstrap::WALK),
                ]
            }
            Self::Rns(log_size) => vec![
                ("LOG_SIZE", log_size as usize),
                ("LOG_TILE", rns::LOG_TILE.min(log_size as usize)),
                ("HELD", rns::HELD),
                ("CONVERT_ITEMS", rns::CONVERT_ITEMS),
            ],
            Self::Fourier => vec![("RUN", RUN)],
            Self::Squash(kind) => vec![
                ("RUN", RUN),
                ("MULTI_BIT", usize::from(kind == Kind::MultiBit)),
                ("PARTS", PARTS),
                ("SHARERS", squash::SHARERS),
                ("SQUASH_BITS", decomposition(kind).bits as usize),
                ("SQUASH_LEVELS", decomposition(kind).levels),
                ("SQUASH_DROPPED", DROPPED as usize),
                ("SQUASH_LOG_DELTA", LOG_DELTA as usize),
            ],
            Self::Rotation(kind, Variant::Latency) if target == Target::OtherGpu => {
                return Self::Rotation(kind, Variant::Throughput).options(target);
            }
            Self::Rotation(kind, variant) => vec![
                ("DIGIT_BITS", kind.digit_bits() as usize),
                ("MAX_DIMENSION", MAX_DIMENSION),
                ("EARLY_QUADS", early_quads(kind, variant)),
            ],
        };
        let lean = !nvidia && self.spills_on_amd();
        let sizes = [("N", N), ("GROUP", GROUP), ("LEAN", lean.into())].into_iter().chain(own);
        let mut options: Vec<_> = sizes.map(|(name, value)| format!("-D{name}={value}")).collect();
        // Some drivers print warnings to the standard error of whatever program they are in.
        options.push("-cl-std=CL1.2 -w".into());
        // With 168 registers, three groups of 128 fit a compute unit.
        let registers = match self {
            Self::Rotation(_, Variant::Latency) => Some(255),
            Self::Rotation(_, Variant::Throughput) | Self::Bundle => Some(168),
            _ => None,
        };
        if let Some(registers) = registers.filter(|_| nvidia) {
            options.push(format!("-DREGISTERS_CHOSEN -cl-nv-maxrregcount={registers}"));
        }
        options.join(" ")
    }
}

/// All that a compiler is given for one program.
#[derive(Clone, Debug)]
pub struct Source {
    /// The program and its variant.
    pub name: String,
    /// Its OpenCL C.
    pub text: &'static str,
    /// The compiler's options.
    pub options: String,
}

/// Every program that the backend may build for a kind of device.
pub fn sources(target: Target) -> Vec<Source> {
    let mut programs = vec![Program::Combine, Program::Bundle, Program::Fourier];
    for kind in [Kind::Classic, Kind::MultiBit] {
        programs.extend([Program::Keyswitch(kind), Program::Squash(kind)]);
        programs
            .extend([Variant::Latency, Variant::Throughput].map(|variant| Program::Rotation(kind, variant)));
    }
    programs.extend((MIN_SIZE.ilog2()..=MAX_SIZE.ilog2()).map(Program::Rns));
    let source = |program: Program| Source {
        name: format!("{program:?}"),
        text: program.source(),
        options: program.options(target),
    };
    programs.into_iter().map(source).collect()
}

/// Builds kernels for one device.
pub(crate) struct Compiler<'a> {
    pub context: &'a Context,
    pub device: &'a DeviceInfo,
    pub cache: Option<&'a Path>,
}

impl Compiler<'_> {
    /// The program, from the cache if a good binary is there.
    pub fn compile(&self, program: Program) -> Result<Handle<core::Program>> {
        let (source, options) = (program.source(), program.options(Target::of(self.device)));
        let inputs = [&self.device.name, &self.device.driver, &options, source];
        let entry = self.cache.map(|folder| Entry::new(folder, &inputs));
        if let Some(binary) = entry.as_ref().and_then(Entry::load) {
            let load = || core::create_program_with_binary(self.context, &[self.device.id], &[&binary]);
            match Handle::create("load a cached program", load).and_then(|cached| self.build(cached, program))
            {
                Ok(built) => return Ok(built),
                Err(fault) => log::info!("rebuilding a program: {fault}"),
            }
        }
        let create = || core::create_program_with_source(self.context, &[CString::new(source)?]);
        let built = self.build(Handle::create("take a program's source", create)?, program)?;
        if let Some(entry) = entry
            && let Ok(ProgramInfoResult::Binaries(binaries)) =
                call("export a program", || core::get_program_info(&built, core::ProgramInfo::Binaries))
            && let [binary] = &binaries[..]
        {
            entry.store(binary);
        }
        Ok(built)
    }

    fn build(&self, handle: Handle<core::Program>, program: Program) -> Result<Handle<core::Program>> {
        let (action, id) = (format!("build the program {program:?}"), self.device.id);
        // A failed build with an empty log returns `Ok`, so the status is asked for too.
        let status = call(&action, || {
            core::build_program(
                &handle,
                Some(&[id]),
                &CString::new(program.options(Target::of(self.device)))?,
                None,
                None,
            )?;
            core::get_program_build_info(&handle, id, ProgramBuildInfo::BuildStatus)
        })?;
        match status {
            ProgramBuildInfoResult::BuildStatus(ProgramBuildStatus::Success) => Ok(handle),
            _ => Err(Fault::Device(format!("OpenCL could not {action}: its status is {status}"))),
        }
    }
}
