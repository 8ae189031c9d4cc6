//! OpenCL devices by number.

use std::sync::Arc;

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_reference::cpu::Cpu;
use lockstep_reference::samples::{Case, Family};
use lockstep_reference::tfhe;
use lockstep_reference::{Backend, Call};

use super::speed::seconds_for;
use super::{Device, DeviceListing, Fallback, Kind, Work};
use crate::{Error, Result};

fn backend(number: usize, options: Options) -> Result<Arc<OpenCl>> {
    let devices = devices()?;
    let device = devices.get(number).ok_or_else(|| {
        Error::Device(format!("there is no device opencl:{number}; the last is opencl:{}", devices.len() - 1))
    })?;
    Ok(Arc::new(OpenCl::open(device, options)?))
}

/// Without a number, takes usable devices before others, and among those GPUs first.
pub fn open(number: Option<usize>) -> Result<Device> {
    let best = devices()?
        .iter()
        .enumerate()
        .min_by_key(|(_, device)| (device.unusable.is_some(), !device.gpu, !device.has_doubles));
    let number = number.or(best.map(|best| best.0)).unwrap_or(0);
    Ok(Device::new(
        backend(number, Options::default())?,
        Kind::OpenCl(number),
        devices()?[number].has_doubles,
    ))
}

/// A test that is never remembered, since a card can go bad. It runs the kernels that work a GPU hardest.
fn known_answer(backend: &dyn Backend) -> Result<()> {
    let mut kernels = Call::KERNELS.iter().filter(|kernel| kernel.family == Family::Tfhe);
    Ok(kernels.try_for_each(|kernel| kernel.check_known_answer(backend))?)
}

/// Whether a GPU does a batch of typical size sooner than this CPU does with its present threads and vectors.
fn is_quicker(gpu: &OpenCl, cpu: &Cpu, work: Work) -> Result<bool> {
    // These are a level of an operation on 64 bits, with a short key; a key switch of middling size; and some milliseconds of FFTs.
    let (case, jobs) = match work {
        Work::Tfhe => (Case::with_key(tfhe::Kind::Classic, 48, 1), 64),
        Work::Rings => (Case::with_size(1 << 14, 1), 256),
        Work::Fourier => (Case::with_size(tfhe::N, 1), 256),
    };
    let question = format!("is {work:?} quicker than on {} in {}", cpu.name(), env!("CARGO_PKG_VERSION"));
    Ok(gpu.answer(&question, || {
        let source = work.family().source(&case)?;
        let time = |device: &dyn Backend| {
            let tables = source.as_ref().map(|source| device.load(source)).transpose()?;
            seconds_for(device, source.as_ref().zip(tables.as_ref()), jobs)
        };
        let (on_gpu, on_cpu) = (time(gpu)?, time(cpu)?);
        log::info!(
            "a sample of {work} takes {on_gpu:.2e} s on {}, and {on_cpu:.2e} s on the CPU",
            gpu.name()
        );
        Ok(on_gpu < on_cpu)
    })?)
}

/// A GPU for the work that it can do, and is quicker at, unless there is none. The CPU does the rest, and stands behind it.
fn where_quicker(number: usize, cpu: &Arc<Cpu>) -> Result<Option<Device>> {
    let (gpu, has_doubles, mut spared) =
        (backend(number, Options::default())?, devices()?[number].has_doubles, Vec::new());
    for work in Work::ALL {
        if (work.family().needs_doubles() && !has_doubles) || !is_quicker(&gpu, cpu, work)? {
            spared.push((work, cpu.clone() as _));
        } else if work == Work::Tfhe {
            known_answer(&*gpu)?;
        }
    }
    let device = Device::new(Arc::new(Fallback::new(gpu)), Kind::OpenCl(number), has_doubles);
    Ok((spared.len() < Work::ALL.len()).then_some(Device { spared, ..device }))
}

/// The first GPU that gives right answers, and is quicker than the CPU at any work.
pub fn first_sound_gpu() -> Result<Device> {
    let mut reason = "no OpenCL device is a GPU";
    for (number, gpu) in devices()?.iter().enumerate().filter(|(_, device)| device.gpu) {
        match where_quicker(number, &Arc::new(Cpu::new()?)) {
            Ok(Some(device)) => return Ok(device),
            Ok(None) => reason = "it is quicker than the GPU",
            Err(error) => {
                log::warn!("passing over opencl:{number} ({}): {error}", gpu.name);
                reason = "no GPU passed its known-answer test";
            }
        }
    }
    Err(Error::Device(reason.into()))
}

/// The variants have no trials, so that a wrong kernel is reported and not stepped down from.
pub fn variants(number: usize) -> Result<Vec<(String, Arc<dyn Backend>)>> {
    let usual = || Options { trials: false, ..Options::default() };
    let variants = [
        ("latency", Options { variant: Some(Variant::Latency), ..usual() }),
        ("throughput", Options { variant: Some(Variant::Throughput), ..usual() }),
        ("short of memory", Options { bundle_bytes: 0, ..usual() }),
        ("crowded", Options { crowded: true, ..usual() }),
        ("portable, in words", Options { portable: true, doubles: Some(false), ..usual() }),
        ("portable, in doubles", Options { portable: true, doubles: Some(true), ..usual() }),
    ];
    variants.into_iter().map(|(name, options)| Ok((name.into(), backend(number, options)? as _))).collect()
}

pub fn list() -> Result<Vec<DeviceListing>> {
    let listings = devices()?.iter().enumerate().map(|(number, device)| DeviceListing {
        name: format!("opencl:{number}"),
        device: format!("opencl:{number} ({})", device.name),
        details: format!(
            "{}; {}{}",
            if device.gpu { "GPU" } else { "not a GPU" },
            device.driver,
            if device.has_doubles { "" } else { "; no doubles, so only for BFV and CKKS" }
        ),
        unusable: device.unusable.clone(),
    });
    Ok(listings.collect())
}
