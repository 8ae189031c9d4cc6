//! The choice of a device at run time.

#[cfg(feature = "opencl")]
mod opencl;

use std::fmt;
use std::sync::Arc;

use lockstep_reference::Backend;
use lockstep_reference::cpu::{Cpu, Level};

use crate::{Error, Result};

/// The environment variable that names the device for [`Device::auto`].
const CHOICE: &str = "LOCKSTEP_DEVICE";

/// Where an evaluator computes. Every device gives the same bytes. Clones share the device.
///
/// ```
/// let device = lockstep_fhe::Device::open("cpu")?;
/// assert!(device.name().starts_with("cpu"));
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    backend: Arc<dyn Backend>,
    /// Its number among the OpenCL devices, if it is one.
    opencl: Option<usize>,
}

impl Device {
    /// The device that `LOCKSTEP_DEVICE` names, if it is set. Otherwise the first GPU that passes a short
    /// known-answer test, or else the CPU, and then the reason goes to the [`log`] crate.
    pub fn auto() -> Result<Self> {
        let chosen = std::env::var_os(CHOICE).unwrap_or_default().to_string_lossy().into_owned();
        if !matches!(chosen.trim().to_lowercase().as_str(), "" | "auto") {
            return Self::open(&chosen).map_err(|error| match error {
                Error::Invalid(cause) => Error::Invalid(format!("{CHOICE} is set: {cause}")),
                Error::Device(cause) => Error::Device(format!("{CHOICE} is set: {cause}")),
                other => other,
            });
        }
        opencl::first_sound_gpu().or_else(|reason| {
            log::info!("using the CPU: {reason}");
            Self::open("cpu")
        })
    }

    /// Opens a device by name. A named device never falls back to another.
    ///
    /// | Name | Device |
    /// |---|---|
    /// | `cpu` | The processor |
    /// | `opencl` | The first OpenCL GPU, or else any OpenCL device |
    /// | `opencl:1` | That OpenCL device, as `lockstep devices` numbers them |
    /// | `auto` | What [`Device::auto`] picks |
    pub fn open(name: &str) -> Result<Self> {
        let plain: String = name.to_lowercase().split_whitespace().collect();
        let number = plain.strip_prefix("opencl:");
        match (plain.as_str(), number.and_then(|number| number.parse().ok())) {
            ("auto", _) => Self::auto(),
            ("cpu", _) => Ok(device_on(Arc::new(Cpu::new()?))),
            ("opencl", _) => opencl::open(None),
            (_, Some(number)) => opencl::open(Some(number)),
            _ if number.is_some_and(|number| number.contains(',')) => Err(Error::Invalid(format!(
                "`{name}` names several devices, but an evaluator runs on one; use a name such as opencl:0"
            ))),
            _ => Err(Error::Invalid(format!(
                "unknown device `{name}`; use auto, cpu, opencl or opencl:NUMBER"
            ))),
        }
    }

    /// The device's name as its driver gives it, after the name that opens it.
    pub fn name(&self) -> String {
        match self.opencl {
            Some(number) => format!("opencl:{number} ({})", self.backend.name()),
            None => self.backend.name(),
        }
    }

    /// The device with each of its kernel variants forced in turn, and their names.
    pub(crate) fn variants(&self) -> Result<Vec<(String, Arc<dyn Backend>)>> {
        match self.opencl {
            Some(number) => opencl::variants(number),
            None => (Level::available().into_iter())
                .map(|level| Ok((level.to_string(), Arc::new(Cpu::with(level, 0)?) as _)))
                .collect(),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}

/// A device's backend.
pub fn backend(device: &Device) -> &Arc<dyn Backend> {
    &device.backend
}

/// The device that runs on a given backend.
pub fn device_on(backend: Arc<dyn Backend>) -> Device {
    Device { backend, opencl: None }
}

/// A line of the list of devices.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The name that opens it.
    pub name: String,
    /// What [`Device::name`] gives for it.
    pub device: String,
    /// Its kind and its driver.
    pub details: String,
    /// Why it cannot be used, if it cannot.
    pub unusable: Option<String>,
}

/// The CPU and every OpenCL device. If there is none of those, one line says why.
pub fn list_devices() -> Result<Vec<Listing>> {
    let (name, details) = ("cpu".into(), "the reference backend".into());
    let cpu = Listing { name, device: Cpu::new()?.name(), details, unusable: None };
    let others = opencl::list().unwrap_or_else(|error| {
        let (name, unusable) = (String::from("opencl"), Some(error.to_string()));
        vec![Listing { device: name.clone(), name, details: "no device".into(), unusable }]
    });
    Ok([cpu].into_iter().chain(others).collect())
}

/// In a build without OpenCL, whatever asks for it gets an error.
#[cfg(not(feature = "opencl"))]
mod opencl {
    use super::{Arc, Backend, Device, Error, Listing, Result};

    fn absent<T>() -> Result<T> {
        Err(Error::Device("this build of Lockstep has no OpenCL; turn on its `opencl` feature".into()))
    }

    pub fn open(_: Option<usize>) -> Result<Device> {
        absent()
    }

    pub fn first_sound_gpu() -> Result<Device> {
        absent()
    }

    pub fn variants(_: usize) -> Result<Vec<(String, Arc<dyn Backend>)>> {
        absent()
    }

    pub fn list() -> Result<Vec<Listing>> {
        absent()
    }
}
