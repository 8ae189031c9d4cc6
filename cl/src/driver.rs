//! Turns what `ocl` reports, or panics with, into faults.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use lockstep_reference::fork::Process;
use lockstep_reference::{Fault, Result};
use ocl::core::{Event, Status};
use ocl::ffi;

/// Refuses a child that was forked after OpenCL had started. The drivers' threads and mappings do not survive a fork, so
/// any call to them may hang.
pub(crate) fn refuse_if_forked() -> Result<()> {
    static STARTED_IN: OnceLock<Process> = OnceLock::new();
    if STARTED_IN.get_or_init(Process::current).is_ancestor() {
        return Err(Fault::Device(
            "OpenCL was started before this process was forked, and cannot be used in the child; use the CPU there, \
             or fork before any OpenCL device is opened or listed"
                .into(),
        ));
    }
    Ok(())
}

/// Checks the event of a command that has ended.
pub(crate) fn check_event(event: &Event) -> Result<()> {
    const OUT_OF_MEMORY: [i32; 2] = [ffi::CL_MEM_OBJECT_ALLOCATION_FAILURE, ffi::CL_OUT_OF_HOST_MEMORY];
    let mut status = 0i32;
    // SAFETY: the event is alive, and the answer is one `cl_int`. `ocl` is passed by because it cannot give a negative one.
    let asked = unsafe {
        let (what, answer) = (ffi::CL_EVENT_COMMAND_EXECUTION_STATUS, (&raw mut status).cast());
        ffi::clGetEventInfo(*event.as_ptr_ref(), what, size_of::<i32>(), answer, std::ptr::null_mut())
    };
    let failed = |status: i32| format!("an OpenCL command failed with status {status}");
    match asked.min(status) {
        0.. => Ok(()),
        status if OUT_OF_MEMORY.contains(&status) => Err(Fault::OutOfMemory(failed(status))),
        status => Err(Fault::Device(failed(status))),
    }
}

/// Calls `ocl`. `action` finishes the sentence "OpenCL could not ...".
pub(crate) fn call<T>(action: impl Display, call: impl FnOnce() -> ocl::core::Result<T>) -> Result<T> {
    refuse_if_forked()?;
    let fault = |cause: &str| format!("OpenCL could not {action}: {cause}");
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(match error.api_status() {
            Some(status @ (Status::CL_MEM_OBJECT_ALLOCATION_FAILURE | Status::CL_OUT_OF_HOST_MEMORY)) => {
                Fault::OutOfMemory(fault(&format!("{status:?}")))
            }
            Some(status) => Fault::Device(fault(&format!("{status:?}"))),
            None => Fault::Device(fault(error.to_string().trim())),
        }),
        // `ocl` panics on a status code that it does not know, such as NVIDIA's -9999.
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(Fault::Device(fault(
                text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("`ocl` panicked"),
            )))
        }
    }
}

/// An OpenCL object. `ocl` panics when releasing one fails, as it can after a device is lost.
pub(crate) struct Handle<T>(ManuallyDrop<T>);

impl<T> Handle<T> {
    pub fn new(object: T) -> Self {
        Self(ManuallyDrop::new(object))
    }

    pub fn create(action: &str, create: impl FnOnce() -> ocl::core::Result<T>) -> Result<Self> {
        call(action, create).map(Self::new)
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        if refuse_if_forked().is_err() {
            return;
        }
        // SAFETY: the object is not touched again.
        let object = unsafe { ManuallyDrop::take(&mut self.0) };
        if catch_unwind(AssertUnwindSafe(|| drop(object))).is_err() {
            log::warn!("OpenCL could not release an object");
        }
    }
}
