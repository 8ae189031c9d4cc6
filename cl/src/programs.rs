//! The kernels' sources, sizes and options.

use lockstep_reference::fourier::RUN;
use lockstep_reference::packing;
use lockstep_reference::rns::{MAX_SIZE, MIN_SIZE};
use lockstep_reference::squash::{DROPPED, LOG_DELTA, PARTS, decomposition};
use lockstep_reference::tfhe::{Decomposition, GROUP, Kind, MAX_DIMENSION, N, TERMS};

use crate::tuning::Target;
use crate::{bootstrap, conversion, hopper, keyswitch, rns, squash, sum};

/// A build of the blind rotation. Both give the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// For few ciphertexts: it reads the key early, into more registers or, on Hopper, into local memory. Radeons have too few
    /// registers for that, but also slow doubles, and so never choose it. Squashing takes fewer launches, on any device.
    Latency,
    /// For more: it takes fewer registers, so that work-groups hide each other's waits.
    Throughput,
}

/// The quads of the key that a work-item loads a step ahead: as many as its registers hold.
fn quads_ahead(kind: Kind, variant: Variant) -> usize {
    match (variant, kind) {
        (Variant::Latency, Kind::Classic) => 1,
        (Variant::Latency, Kind::MultiBit) => 2,
        (Variant::Throughput, _) => 0,
    }
}

/// Kernels that are compiled together. A device compiles only what it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    Combine,
    Keyswitch(Decomposition),
    TensorKeyswitch(Decomposition),
    Packing,
    Rotation(Kind, Variant),
    /// Hopper's rotations, whose key entries are staged in local memory.
    Staged(Kind, Variant),
    /// What redoes Hopper's multi-bit rotations if they stall.
    Rescue,
    Fourier,
    Squash(Kind, Variant),
    /// For limbs whose size has this logarithm, and with or without transforms in doubles.
    Rns(u32, bool),
    TensorConvert,
    /// The measure of how fast doubles are.
    Speed,
}

macro_rules! sources {
    ($($file:literal),+) => {
        concat!(include_str!("../kernels/common.cl"), $(include_str!(concat!("../kernels/", $file, ".cl"))),+)
    };
}

impl Program {
    pub fn source(self) -> &'static str {
        match self {
            Self::Combine => sources!("combine"),
            Self::Keyswitch(_) => sources!("keyswitch"),
            Self::TensorKeyswitch(_) => sources!("keyswitch", "keyswitch_nvidia"),
            Self::Packing => sources!("packing"),
            Self::Rotation(Kind::Classic, _) => {
                sources!("complex", "accumulator", "fft", "extraction", "product", "classic")
            }
            Self::Rotation(Kind::MultiBit, _) => {
                sources!(
                    "complex",
                    "accumulator",
                    "fft",
                    "extraction",
                    "product",
                    "chain",
                    "bundle",
                    "multi_bit"
                )
            }
            Self::Staged(Kind::Classic, _) => {
                sources!("complex", "accumulator", "fft", "extraction", "product_hopper", "classic")
            }
            Self::Staged(Kind::MultiBit, _) => {
                sources!(
                    "complex",
                    "accumulator",
                    "fft",
                    "extraction",
                    "product_hopper",
                    "chain",
                    "bundle_hopper",
                    "multi_bit_hopper"
                )
            }
            Self::Rescue => {
                sources!("complex", "accumulator", "fft", "extraction", "product", "chain", "rescue")
            }
            Self::Speed => sources!("speed"),
            Self::Rns(..) => sources!("modulus", "butterflies", "ntt", "sum", "conversion"),
            Self::TensorConvert => sources!("modulus", "conversion_nvidia"),
            Self::Fourier => sources!("f128", "convert", "fft128", "fourier"),
            Self::Squash(..) => sources!("f128", "convert", "fft128", "accumulator", "squash"),
        }
    }

    /// The kind of key that the program is built for, if it is built for one.
    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Keyswitch(digits) | Self::TensorKeyswitch(digits) => {
                [Kind::Classic, Kind::MultiBit].into_iter().find(|kind| kind.keyswitch() == digits)
            }
            Self::Rotation(kind, _) | Self::Staged(kind, _) | Self::Squash(kind, _) => Some(kind),
            Self::Rescue => Some(Kind::MultiBit),
            _ => None,
        }
    }

    /// The program's variant, if it has more than one.
    pub fn variant(self) -> Option<Variant> {
        match self {
            Self::Rotation(_, variant) | Self::Staged(_, variant) | Self::Squash(_, variant) => Some(variant),
            _ => None,
        }
    }

    /// Whether AMD's compiler runs out of registers unless the build is `LEAN`.
    fn spills_on_amd(self) -> bool {
        matches!(self, Self::Squash(Kind::MultiBit, _))
    }

    fn sizes(self) -> Vec<(&'static str, usize)> {
        match self {
            Self::Combine => vec![("TERMS", TERMS)],
            Self::Keyswitch(digits) | Self::TensorKeyswitch(digits) => vec![
                ("KEYSWITCH_BITS", digits.bits as usize),
                ("KEYSWITCH_LEVELS", digits.levels),
                ("TILE", keyswitch::TILE),
                ("RUN", keyswitch::RUN),
                ("OCTETS", keyswitch::OCTETS),
            ],
            Self::Rns(log_size, doubles) => vec![
                ("DOUBLE_BITS", if doubles { rns::DOUBLE_BITS as usize } else { 0 }),
                ("LOG_SIZE", log_size as usize),
                ("LOG_TILE", rns::tile(1 << log_size).ilog2() as usize),
                ("PAIRS", sum::PAIRS),
                ("SUM_ITEMS", sum::ITEMS),
                ("CONVERT_ITEMS", conversion::ITEMS),
            ],
            Self::TensorConvert => vec![("CONVERT_ITEMS", conversion::TENSOR_ITEMS)],
            Self::Rescue => Self::Rotation(Kind::MultiBit, Variant::Throughput).sizes(),
            Self::Speed | Self::Packing => Vec::new(),
            Self::Fourier => vec![("RUN", RUN)],
            Self::Squash(kind, _) => vec![
                ("RUN", RUN),
                ("MULTI_BIT", usize::from(kind == Kind::MultiBit)),
                ("PARTS", PARTS),
                ("SHARERS", squash::SHARERS),
                ("SQUASH_BITS", decomposition(kind).bits as usize),
                ("SQUASH_LEVELS", decomposition(kind).levels),
                ("SQUASH_DROPPED", DROPPED as usize),
                ("SQUASH_LOG_DELTA", LOG_DELTA as usize),
            ],
            Self::Rotation(kind, variant) => vec![
                ("DIGIT_BITS", kind.digit_bits() as usize),
                ("MAX_DIMENSION", MAX_DIMENSION),
                ("STAGED", 0),
                ("TEAM", bootstrap::ITEMS / 2),
                ("QUADS_AHEAD", quads_ahead(kind, variant)),
                ("WALK", bootstrap::WALK),
            ],
            Self::Staged(kind, variant) => vec![
                ("DIGIT_BITS", kind.digit_bits() as usize),
                ("MAX_DIMENSION", MAX_DIMENSION),
                ("STAGED", 1),
                ("TEAM", hopper::WARP / 2),
                ("MULTI_BIT", usize::from(kind == Kind::MultiBit)),
                ("SLOTS", if variant == Variant::Latency { 2 } else { 1 }),
            ],
        }
    }

    pub fn options(self, target: Target) -> String {
        let nvidia = target.is_nvidia();
        let shared = [("N", N), ("GROUP", GROUP), ("LEAN", (!nvidia && self.spills_on_amd()).into())];
        let sizes = shared.into_iter().chain(self.sizes());
        let mut options: Vec<_> = sizes.map(|(name, value)| format!("-D{name}={value}")).collect();
        // Some drivers print warnings to the standard error of whatever program they are in.
        options.push("-cl-std=CL1.2 -w".into());
        // With 168 registers, three groups of 128 fit a compute unit.
        let registers = match self {
            Self::Rotation(_, variant) | Self::Staged(_, variant) => {
                Some(if variant == Variant::Latency { 255 } else { 168 })
            }
            // With the compiler's own choice of 168 or fewer, a classic step takes a fifth longer, and a multi-bit one a third.
            Self::Squash(Kind::Classic, Variant::Latency) | Self::Squash(Kind::MultiBit, _) => Some(255),
            // Three groups of 256 then fit, and the product with the key has more loads in flight than the compiler would give it.
            Self::Squash(Kind::Classic, Variant::Throughput) => Some(80),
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
    let mut programs = vec![Program::Combine, Program::Fourier, Program::Speed, Program::Packing];
    let switches = [Kind::Classic.keyswitch(), Kind::MultiBit.keyswitch(), packing::DIGITS];
    programs.extend(switches.map(Program::Keyswitch));
    for kind in [Kind::Classic, Kind::MultiBit] {
        for variant in [Variant::Latency, Variant::Throughput] {
            programs.extend([Program::Rotation(kind, variant), Program::Squash(kind, variant)]);
        }
    }
    programs.extend(
        (MIN_SIZE.ilog2()..=MAX_SIZE.ilog2())
            .flat_map(|log| [false, true].map(|doubles| Program::Rns(log, doubles))),
    );
    if target.is_nvidia() {
        programs.extend(switches.map(Program::TensorKeyswitch));
        programs.push(Program::TensorConvert);
    }
    if target == Target::Hopper {
        programs.extend([Program::Staged(Kind::Classic, Variant::Latency), Program::Rescue]);
        programs.extend(
            [Variant::Latency, Variant::Throughput].map(|variant| Program::Staged(Kind::MultiBit, variant)),
        );
    }
    let source = |program: Program| Source {
        name: format!("{program:?}"),
        text: program.source(),
        options: program.options(target),
    };
    programs.into_iter().map(source).collect()
}
