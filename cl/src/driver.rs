//! Turns what `ocl` reports, or panics with, into faults.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lockstep_reference::{Fault, Result};
use ocl::core::Status;

/// Calls `ocl`. `action` finishes the sentence "OpenCL could not ...".
pub(crate) fn call<T>(action: impl Display, call: impl FnOnce() -> ocl::core::Result<T>) -> Result<T> {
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
    pub fn create(action: &str, create: impl FnOnce() -> ocl::core::Result<T>) -> Result<Self> {
        call(action, create).map(|object| Self(ManuallyDrop::new(object)))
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
        // SAFETY: the object is not touched again.
        let object = unsafe { ManuallyDrop::take(&mut self.0) };
        if catch_unwind(AssertUnwindSafe(|| drop(object))).is_err() {
            log::warn!("OpenCL could not release an object");
        }
    }
}
