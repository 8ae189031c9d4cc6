//! The backend's traits: each call checks its arguments, and then queues its work.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use lockstep_reference::cpu::Cpu;
use lockstep_reference::tfhe::{self, DeviceKey, HostKey, Kind, Lookup, Sum, Tfhe};
use lockstep_reference::{Backend, Fault, Memory, Result, Rows};
use ocl::core::ArgVal;

use crate::bootstrap::{self, Batch};
use crate::devices::DeviceInfo;
use crate::programs::{Program, Variant};
use crate::queue::{Buffer, Queue};
use crate::tuning::Tuning;
use crate::{cache, keyswitch};

/// Choices that change how the kernels run, but never their bytes.
#[derive(Clone, Debug)]
pub struct Options {
    /// The blind rotation to use at every batch size, in place of the one that suits the size.
    pub variant: Option<Variant>,
    /// Whether to leave out every vendor's own path, and so run what AMD's GPUs do. `LOCKSTEP_PORTABLE=1` sets it.
    pub portable: bool,
    /// Whether to transform small primes in doubles, in place of what suits the device.
    pub doubles: Option<bool>,
    /// The most memory that multi-bit bundles may take. They never take over an eighth of the device's.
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
    device: &'static DeviceInfo,
    options: Options,
    queue: Mutex<Queue>,
    /// It transforms keys. Its threads start with the first.
    host: OnceLock<Result<Cpu>>,
}

struct Key {
    keyswitch: Buffer,
    bootstrap: Buffer,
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

    fn key<'a>(&self, key: &'a DeviceKey) -> Result<&'a Key> {
        let key: &Key = key.storage()?;
        self.queue().own(&key.keyswitch).map(|_| key)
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

impl Tfhe for OpenCl {
    fn load_key(&self, key: &Arc<HostKey>) -> Result<DeviceKey> {
        let (host, queue) =
            (self.host.get_or_init(Cpu::new).as_ref().map_err(Fault::clone)?, &mut *self.queue());
        let loaded = Key {
            keyswitch: keyswitch::upload(queue, key)?,
            bootstrap: bootstrap::upload(queue, host, key)?,
        };
        queue.finish()?;
        Ok(DeviceKey::new(key.shape(), loaded))
    }

    fn combine(&self, from: &Rows, sums: &[Sum], to: &mut Rows) -> Result<()> {
        tfhe::check_combine(from, sums, to)?;
        let (width, from, to) = (from.width() as u32, self.buffer(from)?, self.buffer(to)?);
        if sums.is_empty() {
            return Ok(());
        }
        let mut queue = self.queue();
        let descriptors = queue.descriptors(sums)?;
        let arguments = [from.argument(), descriptors.argument(), to.argument(), ArgVal::scalar(&width)];
        // SAFETY: `check_combine` has seen every row that is read or written.
        unsafe { queue.launch((Program::Combine, "combine"), [sums.len(), 1], 256, &arguments) }
    }

    fn keyswitch(&self, key: &DeviceKey, from: &Rows, count: usize, to: &mut Rows) -> Result<()> {
        tfhe::check_keyswitch(key, from, count, to)?;
        let (shape, key, from, to) = (key.shape(), self.key(key)?, self.buffer(from)?, self.buffer(to)?);
        if count == 0 {
            return Ok(());
        }
        // SAFETY: `check_keyswitch` has seen the buffers' sizes, and `load_key` made the key for its shape.
        unsafe { keyswitch::launch(&mut self.queue(), shape, &key.keyswitch, from, count, to) }
    }

    fn bootstrap(&self, key: &DeviceKey, from: &Rows, lookups: &[Lookup], to: &mut Rows) -> Result<()> {
        tfhe::check_bootstrap(key, from, lookups, to)?;
        let (shape, key, from, to) = (key.shape(), self.key(key)?, self.buffer(from)?, self.buffer(to)?);
        let mut queue = self.queue();
        let descriptors = queue.descriptors(lookups)?;
        let batch = Batch { shape, key: &key.bootstrap, from, lookups: &descriptors, to };
        // SAFETY: `check_bootstrap` has seen every row, and `load_key` made the key for its shape.
        unsafe { batch.launch(&mut queue, lookups.len(), &self.options) }?;
        queue.flush()
    }

    fn lanes(&self, _: Kind) -> usize {
        self.device.units
    }
}
