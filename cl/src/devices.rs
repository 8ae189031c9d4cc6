//! Finds the machine's OpenCL devices, and says which of them can run the kernels.

use std::sync::OnceLock;

use lockstep_reference::{Fault, Result};
use ocl::core::{
    self, DeviceId, DeviceInfo as Ask, DeviceInfoResult as Told, DeviceType, PlatformId, Status,
};

use crate::driver::{call, refuse_if_forked};

/// The most work-items in any kernel's group.
const ITEMS: usize = 256;
/// The most local memory that any kernel declares, rounded up.
const LOCAL_BYTES: u64 = 40 << 10;

/// An OpenCL device, as its driver describes it.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The device's name.
    pub name: String,
    /// The platform's name and the driver's version.
    pub driver: String,
    /// Whether it is a GPU.
    pub gpu: bool,
    /// Whether it has double precision. TFHE and the double-double FFT need that, and BFV and CKKS do not.
    pub has_doubles: bool,
    /// Why it cannot run the kernels, if it cannot.
    pub unusable: Option<String>,
    pub(crate) platform: PlatformId,
    pub(crate) id: DeviceId,
    /// Its compute capability, if it is NVIDIA's.
    pub(crate) capability: Option<[u32; 2]>,
    pub(crate) units: usize,
    pub(crate) memory: u64,
    pub(crate) largest_buffer: u64,
}

/// Every device of every platform, in the drivers' order. Without any, the fault says why.
///
/// The list is made once: some drivers crash when two threads ask for it together.
pub fn devices() -> Result<&'static [DeviceInfo]> {
    static DEVICES: OnceLock<Result<Vec<DeviceInfo>>> = OnceLock::new();
    refuse_if_forked()?;
    DEVICES.get_or_init(enumerate).as_deref().map_err(Fault::clone)
}

fn enumerate() -> Result<Vec<DeviceInfo>> {
    // Asked directly, because `ocl` sleeps for ten seconds when there is no platform.
    let mut platforms = 0;
    // SAFETY: with no entries asked for, the call writes only the count.
    let status = unsafe { ocl::ffi::clGetPlatformIDs(0, std::ptr::null_mut(), &raw mut platforms) };
    if status != 0 || platforms == 0 {
        return Err(Fault::Device(format!("no OpenCL driver is installed (clGetPlatformIDs gave {status})")));
    }
    let mut found = Vec::new();
    let mut cause = Fault::Device("no OpenCL platform has a device".into());
    for platform in call("list its platforms", core::get_platform_ids)? {
        let ids = call("list a platform's devices", || match core::get_device_ids(platform, None, None) {
            Err(error) if error.api_status() == Some(Status::CL_DEVICE_NOT_FOUND) => Ok(Vec::new()),
            ids => ids,
        });
        match ids.and_then(|ids| ids.into_iter().map(|id| describe(platform, id)).collect::<Result<Vec<_>>>())
        {
            Ok(devices) => found.extend(devices),
            Err(fault) => {
                log::warn!("skipping a platform: {fault}");
                cause = fault;
            }
        }
    }
    if found.is_empty() { Err(cause) } else { Ok(found) }
}

fn describe(platform: PlatformId, id: DeviceId) -> Result<DeviceInfo> {
    macro_rules! ask {
        ($what:ident) => {
            match call("describe a device", || core::get_device_info(id, Ask::$what))? {
                Told::$what(value) => value,
                other => return Err(Fault::Device(format!("OpenCL described a device as {other:?}"))),
            }
        };
    }
    let platform_name =
        call("describe a platform", || core::get_platform_info(platform, core::PlatformInfo::Name))?;
    let extensions = ask!(Extensions);
    let abilities = Abilities {
        available: ask!(Available),
        compiler: ask!(CompilerAvailable),
        little_endian: ask!(EndianLittle),
        is_recent: ask!(Version) >= [1, 2].into(),
        items: ask!(MaxWorkGroupSize),
        local_bytes: ask!(LocalMemSize),
    };
    Ok(DeviceInfo {
        name: ask!(Name).trim().into(),
        driver: format!("{platform_name} {}", ask!(DriverVersion)),
        // Oclgrind claims every type at once.
        gpu: (ask!(Type) & (DeviceType::GPU | DeviceType::CPU)) == DeviceType::GPU,
        has_doubles: extensions.contains("cl_khr_fp64"),
        unusable: abilities.lack().map(String::from),
        platform,
        id,
        capability: capability(id, &extensions),
        units: ask!(MaxComputeUnits).max(1) as usize,
        memory: ask!(GlobalMemSize),
        largest_buffer: ask!(MaxMemAllocSize),
    })
}

fn capability(id: DeviceId, extensions: &str) -> Option<[u32; 2]> {
    const MAJOR_AND_MINOR: [u32; 2] = [0x4000, 0x4001];
    let ask = |what: u32| {
        Some(u32::from_ne_bytes(
            call("describe a device", || core::get_device_info_raw(id, what)).ok()?.try_into().ok()?,
        ))
    };
    let is_nvidia = ["cl_nv_device_attribute_query", "cl_nv_compiler_options"]
        .iter()
        .all(|name| extensions.contains(name));
    is_nvidia.then(|| Some([ask(MAJOR_AND_MINOR[0])?, ask(MAJOR_AND_MINOR[1])?]))?
}

impl DeviceInfo {
    pub(crate) fn require_doubles(&self) -> Result<()> {
        if self.has_doubles {
            return Ok(());
        }
        Err(Fault::Device(format!(
            "{} has no double precision (cl_khr_fp64), so it runs only BFV and CKKS; use `auto` or `cpu` for TFHE and the FFT",
            self.name
        )))
    }
}

/// What all kernels need of a device.
struct Abilities {
    available: bool,
    compiler: bool,
    little_endian: bool,
    is_recent: bool,
    items: usize,
    local_bytes: u64,
}

impl Abilities {
    fn lack(&self) -> Option<&'static str> {
        let needs = [
            (self.available, "its driver says that it is not available"),
            (self.compiler, "its driver has no compiler"),
            (self.little_endian && cfg!(target_endian = "little"), "it or the host is big-endian"),
            (self.is_recent, "its OpenCL is older than version 1.2"),
            (self.items >= ITEMS, "its work-groups hold fewer than 256 work-items"),
            (self.local_bytes >= LOCAL_BYTES, "it has less than 40 KiB of local memory"),
        ];
        needs.into_iter().find(|need| !need.0).map(|need| need.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OpenCl, Options};

    #[test]
    fn a_device_that_is_too_small_is_refused_with_that_reason() {
        let with = |local_bytes| Abilities {
            available: true,
            compiler: true,
            little_endian: true,
            is_recent: true,
            items: 256,
            local_bytes,
        };
        assert_eq!(with(48 << 10).lack(), None);
        let device =
            DeviceInfo { unusable: with(32 << 10).lack().map(String::from), ..devices().unwrap()[0].clone() };
        let refusal = OpenCl::open(Box::leak(Box::new(device)), Options::default()).err().unwrap();
        assert!(refusal.to_string().contains("less than 40 KiB"));
    }
}
