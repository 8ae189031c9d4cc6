//! An opened device, its options, and its memory.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use lockstep_reference::cpu::Cpu;
use lockstep_reference::{Backend, Fault, Memory, Result, Rows};

use crate::cache;
use crate::devices::DeviceInfo;
use crate::programs::Variant;
use crate::queue::{Buffer, Queue};
use crate::tuning::Tuning;

/// Choices that change how the kernels run, but never their bytes.
#[derive(Clone, Debug)]
pub struct Options {
    /// The blind rotation to use at every batch size, in place of the one that suits the size.
    pub variant: Option<Variant>,
    /// Whether to leave out every vendor's own path, and so run what AMD's GPUs do. `LOCKSTEP_PORTABLE=1` sets it.
    pub portable: bool,
    /// Whether to transform small primes in doubles, in place of what suits the device.
    pub doubles: Option<bool>,
    /// The most memory that multi-bit bundles may take. They never take over an eighth of the device's. Hopper's
    /// fit its cache, and ignore this.
    pub bundle_bytes: u64,
    /// Where compiled programs are kept.
    pub cache: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        let portable =
            std::env::var_os("LOCKSTEP_PORTABLE").is_some_and(|value| !value.is_empty() && value != "0");
        Self { variant: None, portable, doubles: None, bundle_bytes: 2 << 30, cache: cache::default_folder() }
    }
}

/// An OpenCL device, opened.
pub struct OpenCl {
    pub(crate) device: &'static DeviceInfo,
    pub(crate) options: Options,
    queue: Mutex<Queue>,
    /// It transforms keys. Its threads start with the first.
    pub(crate) host: OnceLock<Result<Cpu>>,
}

impl OpenCl {
    /// Opens one of [`devices`](crate::devices). Kernels are built when they are first needed.
    pub fn open(device: &'static DeviceInfo, options: Options) -> Result<Self> {
        if let Some(reason) = &device.unusable {
            return Err(Fault::Device(format!("{} cannot be used: {reason}", device.name)));
        }
        let queue = Mutex::new(Queue::new(device, Tuning::new(device, &options), options.cache.clone())?);
        Ok(Self { device, options, queue, host: OnceLock::new() })
    }

    pub(crate) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn buffer<'a>(&self, buffer: &'a Rows) -> Result<&'a Buffer> {
        self.queue().own(buffer.storage()?)
    }
}

impl Backend for OpenCl {
    fn name(&self) -> String {
        self.device.name.clone()
    }

    fn copy(&self, from: &Rows, to: &mut Rows) -> Result<()> {
        to.holds(from.rows(), from.width())?;
        let (from, to) = (self.buffer(from)?, self.buffer(to)?);
        self.queue().copy(from, to)
    }
}

impl Memory for OpenCl {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        Rows::new(rows, width, |words| self.queue().alloc(words))
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        let (buffer, span) = (self.buffer(to)?, to.span(first, words.len())?);
        self.queue().write(buffer, span.start, words)
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        let (buffer, span) = (self.buffer(from)?, from.span(first, words.len())?);
        self.queue().read(buffer, span.start, words)
    }

    fn finish(&self) -> Result<()> {
        self.queue().finish()
    }

    fn faults(&self) -> u64 {
        self.queue().faults.get()
    }
}
