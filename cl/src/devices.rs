//! Finds the machine's OpenCL devices, and says which of them can run the kernels.

use std::sync::OnceLock;

use lockstep_reference::{Fault, Result};
use ocl::core::{
    self, DeviceId, DeviceInfo as Ask, DeviceInfoResult as Told, DeviceType, PlatformId, Status,
};

use crate::driver::call;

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
    /// Why it cannot run the kernels, if it cannot.
    pub unusable: Option<String>,
    pub(crate) platform: PlatformId,
    pub(crate) id: DeviceId,
    /// Whether its compiler takes NVIDIA's options.
    pub(crate) nvidia: bool,
    pub(crate) units: usize,
    pub(crate) memory: u64,
    pub(crate) largest_buffer: u64,
}

/// Every device of every platform, in the drivers' order. Without any, the fault says why.
///
/// The list is made once: some drivers crash when two threads ask for it together.
pub fn devices() -> Result<&'static [DeviceInfo]> {
    static DEVICES: OnceLock<Result<Vec<DeviceInfo>>> = OnceLock::new();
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
    let needs = [
        (ask!(Available), "its driver says that it is not available"),
        (ask!(CompilerAvailable), "its driver has no compiler"),
        (ask!(Extensions).contains("cl_khr_fp64"), "it has no double precision (cl_khr_fp64)"),
        (ask!(EndianLittle) == cfg!(target_endian = "little"), "its byte order is not the host's"),
        (ask!(MaxWorkGroupSize) >= ITEMS, "its work-groups hold fewer than 256 work-items"),
        (ask!(LocalMemSize) >= LOCAL_BYTES, "it has less than 40 KiB of local memory"),
    ];
    Ok(DeviceInfo {
        name: ask!(Name).trim().into(),
        driver: format!("{platform_name} {}", ask!(DriverVersion)),
        // Oclgrind claims every type at once.
        gpu: (ask!(Type) & (DeviceType::GPU | DeviceType::CPU)) == DeviceType::GPU,
        unusable: needs.iter().find(|need| !need.0).map(|need| need.1.into()),
        platform,
        id,
        nvidia: ask!(Extensions).contains("cl_nv_compiler_options"),
        units: ask!(MaxComputeUnits).max(1) as usize,
        memory: ask!(GlobalMemSize),
        largest_buffer: ask!(MaxMemAllocSize),
    })
}
