//! OpenCL devices by number.

use std::sync::Arc;

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_reference::samples::Family;
use lockstep_reference::{Backend, Call};

use super::{Device, DeviceListing, Fallback, Kind};
use crate::{Error, Result};

fn backend(number: usize, options: Options) -> Result<Arc<dyn Backend>> {
    let devices = devices()?;
    let device = devices.get(number).ok_or_else(|| {
        Error::Device(format!("there is no device opencl:{number}; the last is opencl:{}", devices.len() - 1))
    })?;
    Ok(Arc::new(OpenCl::open(device, options)?))
}

/// Without a number, takes usable devices before others, and among those GPUs first.
pub fn open(number: Option<usize>) -> Result<Device> {
    let best =
        devices()?.iter().enumerate().min_by_key(|(_, device)| (device.unusable.is_some(), !device.gpu));
    let number = number.or(best.map(|best| best.0)).unwrap_or(0);
    Ok(Device { backend: backend(number, Options::default())?, kind: Kind::OpenCl(number) })
}

/// A test that is never remembered, since a card can go bad. It runs the kernels that work a GPU hardest.
fn known_answer(backend: &dyn Backend) -> Result<()> {
    let mut kernels = Call::KERNELS.iter().filter(|kernel| kernel.family == Family::Tfhe);
    Ok(kernels.try_for_each(|kernel| kernel.check_known_answer(backend))?)
}

/// The first GPU that gives the known answers, with the CPU behind it.
pub fn first_sound_gpu() -> Result<Device> {
    let mut reason = "no OpenCL device is a GPU";
    for (number, gpu) in devices()?.iter().enumerate().filter(|(_, device)| device.gpu) {
        match open(Some(number)).and_then(|device| known_answer(&*device.backend).map(|()| device)) {
            Ok(Device { backend, kind }) => {
                return Ok(Device { backend: Arc::new(Fallback::new(backend)), kind });
            }
            Err(error) => log::warn!("passing over opencl:{number} ({}): {error}", gpu.name),
        }
        reason = "no GPU passed its known-answer test";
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
    variants.into_iter().map(|(name, options)| Ok((name.into(), backend(number, options)?))).collect()
}

pub fn list() -> Result<Vec<DeviceListing>> {
    let listings = devices()?.iter().enumerate().map(|(number, device)| DeviceListing {
        name: format!("opencl:{number}"),
        device: format!("opencl:{number} ({})", device.name),
        details: format!("{}; {}", if device.gpu { "GPU" } else { "not a GPU" }, device.driver),
        unusable: device.unusable.clone(),
    });
    Ok(listings.collect())
}
