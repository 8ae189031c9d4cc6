//! Compiles programs, or takes them from the cache.

use std::ffi::CString;
use std::path::Path;

use lockstep_reference::{Fault, Result};
use ocl::core::{
    self, Context, ProgramBuildInfo, ProgramBuildInfoResult, ProgramBuildStatus, ProgramInfoResult,
};

use crate::cache::Entry;
use crate::devices::DeviceInfo;
use crate::driver::{Handle, call};
use crate::programs::Program;
use crate::tuning::Target;

/// Builds kernels for one device.
pub(crate) struct Compiler<'a> {
    pub context: &'a Context,
    pub device: &'a DeviceInfo,
    pub target: Target,
    pub cache: Option<&'a Path>,
}

impl Compiler<'_> {
    /// The program, from the cache if a good binary is there.
    pub fn compile(&self, program: Program) -> Result<Handle<core::Program>> {
        let (source, options) = (program.source(), program.options(self.target));
        let inputs = [&self.device.name, &self.device.driver, &options, source];
        let entry = self.cache.map(|folder| Entry::new(folder, &inputs));
        if let Some(binary) = entry.as_ref().and_then(Entry::load) {
            let load = || core::create_program_with_binary(self.context, &[self.device.id], &[&binary]);
            match Handle::create("load a cached program", load).and_then(|cached| self.build(cached, program))
            {
                Ok(built) => return Ok(built),
                Err(fault) => log::info!("rebuilding a program: {fault}"),
            }
        }
        let create = || core::create_program_with_source(self.context, &[CString::new(source)?]);
        let built = self.build(Handle::create("take a program's source", create)?, program)?;
        if let Some(entry) = entry
            && let Ok(ProgramInfoResult::Binaries(binaries)) =
                call("export a program", || core::get_program_info(&built, core::ProgramInfo::Binaries))
            && let [binary] = &binaries[..]
        {
            entry.store(binary);
        }
        Ok(built)
    }

    fn build(&self, handle: Handle<core::Program>, program: Program) -> Result<Handle<core::Program>> {
        let (action, id) = (format!("build the program {program:?}"), self.device.id);
        // A failed build with an empty log returns `Ok`, so the status is asked for too.
        let status = call(&action, || {
            core::build_program(
                &handle,
                Some(&[id]),
                &CString::new(program.options(self.target))?,
                None,
                None,
            )?;
            core::get_program_build_info(&handle, id, ProgramBuildInfo::BuildStatus)
        })?;
        match status {
            ProgramBuildInfoResult::BuildStatus(ProgramBuildStatus::Success) => Ok(handle),
            _ => Err(Fault::Device(format!("OpenCL could not {action}: its status is {status}"))),
        }
    }
}
