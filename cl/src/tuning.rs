//! Which builds and which paths suit a device. None of them changes a result's bytes.

use crate::backend::Options;
use crate::devices::DeviceInfo;

/// The kinds of device whose builds differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// NVIDIA's H100 and its kin, which the kernels are tuned on.
    Hopper,
    /// NVIDIA's other GPUs.
    Nvidia,
    /// Builds that fit the 256 registers of AMD's Radeons without spilling.
    OtherGpu,
    /// A processor or a simulator. It builds what other GPUs do, but keeps the latency variant so that tests reach it.
    Cpu,
}

impl Target {
    pub(crate) fn is_nvidia(self) -> bool {
        matches!(self, Self::Hopper | Self::Nvidia)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub target: Target,
    /// Whether the keyswitch and base conversion run on tensor cores.
    pub tensor_cores: bool,
    /// Whether small primes are transformed in doubles.
    pub doubles: bool,
}

impl Tuning {
    pub fn new(device: &DeviceInfo, options: &Options) -> Self {
        // OpenCL does not say how quick doubles are. They are on NVIDIA's first chip of each generation up to the tenth, and
        // on AMD's Instincts.
        let instinct =
            ["gfx906", "gfx908", "gfx90a", "gfx94", "gfx95"].iter().any(|chip| device.name.starts_with(chip));
        let doubles = options.doubles.unwrap_or(instinct || matches!(device.capability, Some([6..=10, 0])));
        let capability = device.capability.filter(|_| !options.portable);
        let target = match (capability, device.gpu) {
            (Some([9, 0]), _) => Target::Hopper,
            (Some(_), _) => Target::Nvidia,
            (None, true) => Target::OtherGpu,
            (None, false) => Target::Cpu,
        };
        Self { target, tensor_cores: capability.is_some_and(|[major, _]| major >= 8), doubles }
    }
}
