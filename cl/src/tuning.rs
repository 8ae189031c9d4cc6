//! Which builds and which paths suit a device. None of them changes a result's bytes.

use std::time::{Duration, Instant};

use lockstep_reference::{Fault, Result};

use crate::backend::Options;
use crate::buffers::{Scratch, arguments};
use crate::cache;
use crate::devices::DeviceInfo;
use crate::programs::{Program, Variant};
use crate::queue::Queue;

/// Doubles count as fast if they take at most this many times as long as floats. GPUs that are sold for computing take
/// 1 to 4 times as long, and the others 16 times or more.
const FAST_DOUBLES: u32 = 6;

/// The kinds of device whose builds differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// NVIDIA's GPUs that have Hopper's copy engine, and fast doubles. The kernels are tuned on the H100.
    Hopper,
    /// NVIDIA's other GPUs.
    Nvidia,
    /// Every other device. Its builds fit the registers of AMD's GPUs without spilling.
    Portable,
}

impl Target {
    pub(crate) fn is_nvidia(self) -> bool {
        matches!(self, Self::Hopper | Self::Nvidia)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub target: Target,
    /// Whether the keyswitch and basis conversion run on tensor cores.
    pub tensor_cores: bool,
    /// Whether doubles are nearly as fast as floats.
    pub fast_doubles: bool,
    /// Whether small primes are transformed in doubles.
    pub doubles: bool,
    /// The variant to use at every batch size, if one is forced.
    pub variant: Option<Variant>,
    /// Whether each command's event is checked. AMD's driver reports a failed command nowhere else. NVIDIA's fails
    /// every later wait, so there the host saves the time.
    pub events: bool,
}

impl Tuning {
    pub fn new(device: &DeviceInfo, options: &Options, fast_doubles: bool) -> Self {
        let generation = device.capability.filter(|_| !options.portable).map(|[major, _]| major);
        let target = match generation {
            Some(9..) if fast_doubles => Target::Hopper,
            Some(_) => Target::Nvidia,
            None => Target::Portable,
        };
        Self {
            target,
            tensor_cores: generation >= Some(8),
            fast_doubles,
            doubles: device.has_doubles && options.doubles.unwrap_or(fast_doubles),
            variant: options.variant,
            events: generation.is_none(),
        }
    }
}

impl Queue {
    /// Stops using a vendor's program, and logs why. Returns false if there is nothing to step down to.
    pub fn step_down(&mut self, program: Program, cause: &Fault) -> bool {
        let Tuning { target, tensor_cores, .. } = &mut self.tuning;
        match program {
            Program::TensorKeyswitch(_) | Program::TensorConvert if *tensor_cores => *tensor_cores = false,
            Program::Staged(..) | Program::Rescue if *target == Target::Hopper => *target = Target::Nvidia,
            _ if target.is_nvidia() && program.options(*target) != program.options(Target::Portable) => {
                *target = Target::Portable;
            }
            _ => return false,
        }
        self.admissions.clear();
        log::warn!("{} steps down from {program:?} to a portable kernel: {cause}", self.device.name);
        true
    }

    /// Compares the speeds of doubles and floats, which OpenCL does not report. A chip's generation does not tell
    /// either: the H20 and the H800 are Hoppers with slow doubles.
    pub fn has_fast_doubles(&mut self) -> Result<bool> {
        let entry = self.compiler.entry("speed", &[Program::Speed.source()]);
        cache::answer(entry, || self.compare_speeds())
    }

    fn compare_speeds(&mut self) -> Result<bool> {
        // The best of several runs leaves out the build, and most of any other program's share of the device.
        let mut best = [Duration::MAX; 2];
        for _ in 0..5 {
            for (best, kernel) in best.iter_mut().zip(["spin_floats", "spin_doubles"]) {
                *best = self.time(kernel)?.min(*best);
            }
        }
        let [floats, doubles] = best;
        log::info!("{} takes {doubles:?} in doubles for what takes {floats:?} in floats", self.device.name);
        Ok(doubles <= floats * FAST_DOUBLES)
    }

    fn time(&mut self, kernel: &'static str) -> Result<Duration> {
        const ITEMS: usize = 256;
        const ROUNDS: u32 = 4096;
        let groups = 8 * self.device.units;
        let sink = self.scratch(Scratch::States, groups * ITEMS)?;
        let start = Instant::now();
        // SAFETY: each work-item writes one word of `sink`.
        unsafe {
            self.launch((Program::Speed, kernel), [groups, 1], ITEMS, &arguments(&[&sink], &[ROUNDS]))
        }?;
        self.finish()?;
        Ok(start.elapsed())
    }
}
