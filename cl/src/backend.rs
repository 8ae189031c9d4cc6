//! An opened device, its options, and its memory.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use lockstep_reference::cpu::Cpu;
use lockstep_reference::{About, Backend, Call, Fault, Inputs, Result, Rows, Runs, Source, Tables, kernels};
use parking_lot::{Mutex, MutexGuard, ReentrantMutex, ReentrantMutexGuard};

use crate::buffers::Buffer;
use crate::devices::DeviceInfo;
use crate::programs::Variant;
use crate::queue::Queue;
use crate::tuning::Tuning;
use crate::{cache, driver, packing};

/// Choices that change how the kernels run, but never their bytes.
#[derive(Clone, Debug)]
pub struct Options {
    /// The variant of blind rotations and of squashing to use at every batch size, in place of the one that suits the size.
    pub variant: Option<Variant>,
    /// Whether to leave out every vendor's own path, and so run what AMD's GPUs do. `LOCKSTEP_PORTABLE=1` sets it.
    pub portable: bool,
    /// Whether to transform small primes in doubles, in place of what suits the device.
    pub doubles: Option<bool>,
    /// The most memory that multi-bit bundles may take. They never take over an eighth of the device's. Hopper's
    /// fit its cache, and ignore this.
    pub bundle_bytes: u64,
    /// Whether Hopper's multi-bit kernel gets more work-groups than can run at once, which tests its recovery.
    pub crowded: bool,
    /// Whether each program is tested before its first use. Tests turn this off, to see a program's own results.
    pub trials: bool,
    /// Where compiled programs are kept.
    pub cache: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        let portable =
            std::env::var_os("LOCKSTEP_PORTABLE").is_some_and(|value| !value.is_empty() && value != "0");
        Self {
            variant: None,
            portable,
            doubles: None,
            bundle_bytes: 2 << 30,
            crowded: false,
            trials: true,
            cache: cache::default_folder(),
        }
    }
}

/// An OpenCL device, opened.
pub struct OpenCl {
    pub(crate) device: &'static DeviceInfo,
    pub(crate) options: Options,
    /// Held for the whole of a call, so that no other thread's commands come between a trial's.
    turn: ReentrantMutex<()>,
    queue: Mutex<Queue>,
    faults: Arc<AtomicU64>,
    host: OnceLock<Cpu>,
}

impl OpenCl {
    /// Opens one of [`devices`](crate::devices). Kernels are built when they are first needed.
    pub fn open(device: &'static DeviceInfo, options: Options) -> Result<Self> {
        if let Some(reason) = &device.unusable {
            return Err(Fault::Device(format!("{} cannot be used: {reason}", device.name)));
        }
        let faults = Arc::new(AtomicU64::new(0));
        let mut queue = Queue::new(device, &options, faults.clone())?;
        if device.gpu && device.has_doubles {
            queue.tuning = Tuning::new(device, &options, queue.has_fast_doubles()?);
        }
        let queue = Mutex::new(queue);
        Ok(Self { device, options, turn: ReentrantMutex::new(()), queue, faults, host: OnceLock::new() })
    }

    /// The answer to a question about this device and its driver, which is found once and then kept in the cache.
    pub fn answer(&self, question: &str, find: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let entry = self.queue()?.compiler.entry("answer", &[question]);
        cache::answer(entry, find)
    }

    /// A forked child is refused before it locks anything, since its parent's threads may have held the lock.
    pub(crate) fn turn(&self) -> Result<ReentrantMutexGuard<'_, ()>> {
        driver::refuse_if_forked().map(|()| self.turn.lock())
    }

    pub(crate) fn queue(&self) -> Result<MutexGuard<'_, Queue>> {
        self.turn().map(|_| self.queue.lock())
    }

    /// The CPU backend, which transforms keys and judges trials. Its threads start when it is first needed.
    pub(crate) fn host(&self) -> Result<&Cpu> {
        match self.host.get() {
            Some(host) => Ok(host),
            None => Cpu::new().map(|host| self.host.get_or_init(|| host)),
        }
    }

    pub(crate) fn buffer<'a>(&self, buffer: &'a Rows) -> Result<&'a Buffer> {
        self.queue()?.own(buffer.storage()?)
    }
}

impl Backend for OpenCl {
    fn name(&self) -> String {
        self.device.name.clone()
    }

    fn lanes(&self) -> usize {
        self.device.units
    }

    fn load(&self, source: &Source) -> Result<Tables> {
        if let Source::Key(_) | Source::Squashing(_) = source {
            self.device.require_doubles()?;
        }
        Ok(match source {
            Source::Key(key) => Tables::new(source, self.load_key(key)?),
            // This key is transformed on the device, by a program that must be tested too.
            Source::Squashing(key) => Tables::new(
                source,
                self.with_tested_programs(About::of::<kernels::Squash>(), || self.load_squash_key(key))?,
            ),
            Source::Packing(key) => Tables::new(source, packing::Key::new(&mut *self.queue()?, key)?),
            Source::Ring(ring) => Tables::new(source, self.load_ring(ring)?),
        })
    }

    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        if call.about().family.needs_doubles() {
            self.device.require_doubles()?;
        }
        self.with_tested_programs(call.about(), || call.dispatch(self, inputs, to))
    }

    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        Rows::new(rows, width, |words| self.queue()?.alloc(words))
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        let span = to.span(first, words.len())?;
        let buffer = self.buffer(to)?;
        self.queue()?.write(buffer, span.start, words)
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        let span = from.span(first, words.len())?;
        let buffer = self.buffer(from)?;
        self.queue()?.read(buffer, span.start, words)
    }

    fn finish(&self) -> Result<()> {
        self.queue()?.finish()
    }

    fn faults(&self) -> u64 {
        // A fault may yet be forgiven, so the count is read only between other threads' calls.
        let _queue = self.queue();
        self.faults.load(Ordering::Relaxed)
    }
}

impl Runs<kernels::CopyRows> for OpenCl {
    fn execute(&self, _: &kernels::CopyRows, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        self.queue()?.copy(from, to)
    }
}
