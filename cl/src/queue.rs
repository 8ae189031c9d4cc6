//! One in-order command queue, and the count of its commands that have failed.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;
use lockstep_reference::Result;
use ocl::core::{self, ArgVal, CommandQueue, Context, ContextProperties, Event};

use crate::backend::Options;
use crate::buffers::{Buffer, Kept};
use crate::compiler::Compiler;
use crate::devices::DeviceInfo;
use crate::driver::{self, Handle, call};
use crate::programs::Program;
use crate::trial::Admissions;
use crate::tuning::Tuning;

/// The host waits for the device once this many words of uploads are in flight.
const IN_FLIGHT: usize = 16 << 20;
/// A write of this many words is quicker to wait for than to copy.
const LARGE_WRITE: usize = 1 << 18;
/// The host waits for the device once this many events are unchecked.
const EVENTS: usize = 4096;

pub(crate) struct Queue {
    pub device: &'static DeviceInfo,
    pub tuning: Tuning,
    pub compiler: Compiler,
    pub admissions: Admissions,
    pub kept: Kept,
    /// The calls that Hopper's multi-bit kernel has had.
    pub hopper_calls: u64,
    /// How many commands have failed. A driver may report an earlier command's fault at any later one.
    faults: Arc<AtomicU64>,
    /// The events of the commands that have been queued since the last wait.
    events: Vec<Handle<Event>>,
    /// The words that queued writes will read, which must outlive them.
    uploads: Vec<Vec<u32>>,
    uploaded_words: usize,
    queue: Handle<CommandQueue>,
    pub context: Arc<Handle<Context>>,
}

impl Queue {
    pub fn new(device: &'static DeviceInfo, options: &Options, faults: Arc<AtomicU64>) -> Result<Self> {
        let properties = ContextProperties::new().platform(device.platform);
        let context = Arc::new(Handle::create("open the device", || {
            core::create_context(Some(&properties), &[device.id], None, None)
        })?);
        let queue =
            Handle::create("make a queue", || core::create_command_queue(&**context, device.id, None))?;
        Ok(Self {
            device,
            tuning: Tuning::new(device, options, false),
            compiler: Compiler::new(context.clone(), device, options.cache.as_deref()),
            admissions: Admissions::default(),
            kept: Kept::default(),
            hopper_calls: 0,
            faults,
            events: Vec::new(),
            uploads: Vec::new(),
            uploaded_words: 0,
            queue,
            context,
        })
    }

    pub fn faults(&self) -> u64 {
        self.faults.load(Ordering::Relaxed)
    }

    /// Stops counting the faults since [`faults`](Self::faults) gave this count. The caller must have waited just before
    /// that, and queued nothing since whose results it keeps.
    pub fn forgive_since(&mut self, faults: u64) {
        if self.faults() != faults && self.finish().is_ok() {
            self.faults.store(faults, Ordering::Relaxed);
        }
    }

    fn counted<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|_| {
            self.faults.fetch_add(1, Ordering::Relaxed);
            self.kept.forget_descriptors();
        })
    }

    /// Queues a command, and keeps its event if the driver may report a failure nowhere else.
    ///
    /// The command then also waits for the event before it, so that it fails with that one. Otherwise a kernel could run
    /// on descriptors that never arrived, and overwrite rows that are still needed. OpenCL leaves it to the driver what follows a
    /// failed command. We assume that a dependent command fails too, and that the queue afterwards either works or reports errors.
    fn enqueue(
        &mut self,
        action: impl Display,
        command: impl FnOnce(&CommandQueue, Option<&Event>, Option<&mut Event>) -> core::Result<()>,
    ) -> Result<()> {
        let mut event = Event::null();
        let after = self.events.last().map(Deref::deref);
        let outcome = call(action, || command(&self.queue, after, self.tuning.events.then_some(&mut event)));
        self.record(outcome, event)
    }

    fn record(&mut self, outcome: Result<()>, event: Event) -> Result<()> {
        if !event.is_null() {
            self.events.push(Handle::new(event));
        }
        if outcome.is_err() && !self.events.is_empty() {
            // The cause may be an earlier command, whose event must not fail the next attempt too.
            self.finish()?;
        }
        self.counted(outcome)?;
        if self.events.len() >= EVENTS { self.finish() } else { Ok(()) }
    }

    /// Queues a write at word `at`. Only a large one is waited for. Copying through pinned memory would be slower than the
    /// driver's own transfer.
    pub fn write<T: Pod>(&mut self, to: &Buffer, at: usize, data: &[T]) -> Result<()> {
        let words: &[u32] = bytemuck::cast_slice(data);
        if words.is_empty() {
            return Ok(());
        }
        let blocking = words.len() >= LARGE_WRITE;
        if !blocking && self.uploaded_words > IN_FLIGHT {
            self.finish()?;
        }
        let copy = if blocking { Vec::new() } else { words.to_vec() };
        let queued = self.enqueue("write to the device", |queue, after, event| {
            let words = if blocking { words } else { &copy };
            // SAFETY: either the write blocks, or `uploads` keeps the copy until the queue has finished. The driver checks
            // the range.
            unsafe { core::enqueue_write_buffer(queue, &*to.memory, blocking, at, words, after, event) }
        });
        self.uploaded_words += copy.len();
        self.uploads.push(copy);
        queued
    }

    /// Reads from word `at`, after everything queued.
    pub fn read(&mut self, from: &Buffer, at: usize, words: &mut [u32]) -> Result<()> {
        if !words.is_empty() {
            self.enqueue("read from the device", |queue, after, event| {
                // SAFETY: the read blocks, so `words` outlives it. The driver checks the range.
                unsafe { core::enqueue_read_buffer(queue, &*from.memory, true, at, words, after, event) }
            })?;
        }
        self.finish()
    }

    /// Copies all of a buffer, which has at least one word.
    pub fn copy(&mut self, from: &Buffer, to: &Buffer) -> Result<()> {
        let (source, target) = (&*from.memory, &*to.memory);
        self.enqueue("copy a buffer", |queue, after, event| {
            core::enqueue_copy_buffer::<u32, _, _, _>(queue, source, target, 0, 0, from.words, after, event)
        })
    }

    /// Sets the first `words` words, of which there is at least one, to zero.
    pub fn clear(&mut self, buffer: &Buffer, words: usize) -> Result<()> {
        self.enqueue("clear a buffer", |queue, after, event| {
            core::enqueue_fill_buffer(queue, &*buffer.memory, 0u32, 0, words, after, event, None)
        })
    }

    /// Checks that a kernel may run, and builds it unless that has been done.
    pub fn prepare(&mut self, (program, name): (Program, &'static str)) -> Result<()> {
        self.admissions.ask(program)?;
        self.compiler.kernel(program, self.tuning.target, name).map(drop)
    }

    /// Queues a kernel on a grid of `groups` work-groups of `items` work-items.
    ///
    /// # Safety
    /// The arguments must be the kernel's, and its buffers large enough for all that this grid touches.
    pub unsafe fn launch(
        &mut self,
        (program, name): (Program, &'static str),
        groups: [usize; 2],
        items: usize,
        arguments: &[ArgVal<'_>],
    ) -> Result<()> {
        self.admissions.ask(program)?;
        let kernel = self.compiler.kernel(program, self.tuning.target, name)?;
        let mut event = Event::null();
        let after = self.events.last().map(Deref::deref);
        let outcome = call(format_args!("launch the kernel `{name}`"), || {
            for (index, argument) in (0..).zip(arguments) {
                core::set_kernel_arg(kernel, index, argument.clone())?;
            }
            let (global, local) = ([groups[0] * items, groups[1], 1], Some([items, 1, 1]));
            let event = self.tuning.events.then_some(&mut event);
            // SAFETY: the caller vouches for the arguments and the grid.
            unsafe { core::enqueue_kernel(&self.queue, kernel, 2, None, &global, local, after, event) }
        });
        self.record(outcome, event)
    }

    /// Has the device start on what is queued, without waiting for it.
    pub fn flush(&mut self) -> Result<()> {
        self.counted(call("start its work", || core::flush(&self.queue)))
    }

    /// Waits for every command, and checks that none has failed.
    pub fn finish(&mut self) -> Result<()> {
        let finished = call("finish its work", || core::finish(&self.queue));
        let events = std::mem::take(&mut self.events);
        self.counted(finished)?;
        self.uploads.clear();
        self.uploaded_words = 0;
        self.counted(events.iter().try_for_each(|event| driver::check_event(event)))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.finish().is_err() {
            // A driver in an unknown state may yet read them.
            std::mem::forget(std::mem::take(&mut self.uploads));
        }
    }
}
