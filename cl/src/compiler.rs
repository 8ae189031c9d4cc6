//! Builds a device's programs, or takes them from the cache, and keeps their kernels.

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;

use lockstep_reference::{Fault, Result};
use ocl::core::{
    self, Context, Kernel, ProgramBuildInfo, ProgramBuildInfoResult, ProgramBuildStatus, ProgramInfoResult,
};
use rustc_hash::FxHashMap;

use crate::cache::{Cache, Entry};
use crate::devices::DeviceInfo;
use crate::driver::{Handle, call};
use crate::programs::Program;
use crate::tuning::Target;

struct Built {
    program: Handle<core::Program>,
    /// The hash of its binary, if that is in the cache.
    binary: Option<blake3::Hash>,
}

/// Builds kernels for one device.
pub(crate) struct Compiler {
    kernels: FxHashMap<(Program, Target, &'static str), Handle<Kernel>>,
    programs: FxHashMap<(Program, Target), Built>,
    cache: Option<Cache>,
    device: &'static DeviceInfo,
    context: Arc<Handle<Context>>,
}

impl Compiler {
    pub fn new(context: Arc<Handle<Context>>, device: &'static DeviceInfo, cache: Option<&Path>) -> Self {
        let cache = cache.and_then(Cache::open);
        Self { kernels: FxHashMap::default(), programs: FxHashMap::default(), cache, device, context }
    }

    /// The place in the cache for something about this device and driver.
    pub fn entry(&self, extension: &'static str, inputs: &[&str]) -> Option<Entry> {
        let device = [self.device.name.as_str(), &self.device.driver];
        Some(self.cache.as_ref()?.entry(extension, &[&device, inputs].concat()))
    }

    /// A kernel, which is built unless that has been done.
    pub fn kernel(&mut self, program: Program, target: Target, name: &'static str) -> Result<&Kernel> {
        if !self.kernels.contains_key(&(program, target, name)) {
            let built = &self.built(program, target)?.program;
            let kernel =
                Handle::create(&format!("make the kernel `{name}`"), || core::create_kernel(built, name))?;
            self.kernels.insert((program, target, name), kernel);
        }
        Ok(&self.kernels[&(program, target, name)])
    }

    /// Builds a program, and gives the hash of its binary if that is in the cache.
    pub fn binary(&mut self, program: Program, target: Target) -> Result<Option<blake3::Hash>> {
        Ok(self.built(program, target)?.binary)
    }

    fn built(&mut self, program: Program, target: Target) -> Result<&Built> {
        if !self.programs.contains_key(&(program, target)) {
            let built = self.compile(program, &program.options(target))?;
            self.programs.insert((program, target), built);
        }
        Ok(&self.programs[&(program, target)])
    }

    fn compile(&self, program: Program, options: &str) -> Result<Built> {
        let entry = self.entry("bin", &[options, program.source()]);
        if let Some(binary) = entry.as_ref().and_then(Entry::load) {
            let load = || core::create_program_with_binary(&**self.context, &[self.device.id], &[&binary]);
            let cached = Handle::create("load a cached program", load);
            match cached.and_then(|cached| self.build(cached, program, options)) {
                Ok(built) => return Ok(Built { program: built, binary: Some(blake3::hash(&binary)) }),
                Err(fault) => log::info!("rebuilding a program: {fault}"),
            }
        }
        let create = || core::create_program_with_source(&**self.context, &[CString::new(program.source())?]);
        let built = self.build(Handle::create("take a program's source", create)?, program, options)?;
        if let Some(entry) = entry
            && let Ok(ProgramInfoResult::Binaries(binaries)) =
                call("export a program", || core::get_program_info(&built, core::ProgramInfo::Binaries))
            && let [binary] = &binaries[..]
        {
            entry.store(binary);
            return Ok(Built { program: built, binary: Some(blake3::hash(binary)) });
        }
        Ok(Built { program: built, binary: None })
    }

    fn build(
        &self,
        handle: Handle<core::Program>,
        program: Program,
        options: &str,
    ) -> Result<Handle<core::Program>> {
        let action = format!("build the program {program:?}");
        // A failed build with an empty log returns `Ok`, so the status is asked for too.
        let status = call(&action, || {
            core::build_program(&handle, Some(&[self.device.id]), &CString::new(options)?, None, None)?;
            core::get_program_build_info(&handle, self.device.id, ProgramBuildInfo::BuildStatus)
        })?;
        match status {
            ProgramBuildInfoResult::BuildStatus(ProgramBuildStatus::Success) => Ok(handle),
            _ => Err(Fault::Device(format!("OpenCL could not {action}: its status is {status}"))),
        }
    }
}
