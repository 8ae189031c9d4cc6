//! One in-order command queue, with the kernels and the working buffers that it uses.

use std::cell::Cell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::Pod;
use lockstep_reference::tfhe::N;
use lockstep_reference::twiddles::{POINTS, ROOTS, WIDE_NODES, WIDE_ROOTS, twiddle};
use lockstep_reference::{Fault, Result, foreign};
use ocl::core::{self, ArgVal, CommandQueue, Context, ContextProperties, Event, Kernel, Mem};

use crate::compiler::Compiler;
use crate::devices::DeviceInfo;
use crate::driver::{Handle, call};
use crate::programs::Program;
use crate::tuning::Tuning;

const NO_WAIT: Option<&Event> = None;
const NO_EVENT: Option<&mut Event> = None;
/// Words of uploads in flight at which the host waits for the device to catch up.
const IN_FLIGHT: usize = 16 << 20;
/// Words in a write that is quicker to wait for than to copy.
const LARGE_WRITE: usize = 1 << 18;

/// The most lists of descriptors that are kept on the device.
const REMEMBERED: usize = 2048;
/// Words in a buffer whose allocation is checked at once.
const LARGE_BUFFER: usize = 4 << 20;

/// Words on a device.
pub(crate) struct Buffer {
    memory: Handle<Mem>,
    words: usize,
    context: Arc<Handle<Context>>,
}

impl Buffer {
    pub fn argument(&self) -> ArgVal<'_> {
        ArgVal::mem(&self.memory)
    }
}

/// A kernel's arguments, if they are buffers and then sizes.
pub(crate) fn arguments<'a>(buffers: &[&'a Buffer], sizes: &'a [u32]) -> Vec<ArgVal<'a>> {
    buffers.iter().map(|buffer| buffer.argument()).chain(sizes.iter().map(ArgVal::scalar)).collect()
}

/// A buffer that the queue keeps from call to call. Commands run in order, so the next may overwrite it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scratch {
    Descriptors,
    /// Bundles, spectra of digits, or whatever else is the largest thing that a call needs.
    Large,
    States,
    Products,
}

/// Roots of unity, which are uploaded when they are first needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Table {
    /// The twiddles in doubles, by node.
    Nodes,
    /// All the roots in doubles.
    Roots,
    /// The first half of them, with those an eighth of it apart side by side.
    HalfRoots,
    WideNodes,
    WideRoots,
}

pub(crate) struct Queue {
    pub device: &'static DeviceInfo,
    pub tuning: Tuning,
    /// Commands that have failed. A driver may report an earlier command's fault at any later one.
    pub faults: Cell<u64>,
    cache: Option<PathBuf>,
    programs: HashMap<Program, Handle<core::Program>>,
    kernels: HashMap<(Program, &'static str), Handle<Kernel>>,
    tables: HashMap<Table, Arc<Buffer>>,
    scratch: HashMap<Scratch, Arc<Buffer>>,
    remembered: HashMap<u128, Arc<Buffer>>,
    /// The count of faults when the remembered descriptors were uploaded.
    remembered_since: u64,
    /// What queued writes will read. It must outlive them.
    uploads: Vec<Vec<u32>>,
    uploaded_words: usize,
    queue: Handle<CommandQueue>,
    context: Arc<Handle<Context>>,
}

/// Makes a call on the queue, and counts it if it fails.
fn counted(
    faults: &Cell<u64>,
    action: impl Display,
    command: impl FnOnce() -> core::Result<()>,
) -> Result<()> {
    call(action, command).inspect_err(|_| faults.set(faults.get() + 1))
}

impl Queue {
    pub fn new(device: &'static DeviceInfo, tuning: Tuning, cache: Option<PathBuf>) -> Result<Self> {
        let properties = ContextProperties::new().platform(device.platform);
        let context = Handle::create("open the device", || {
            core::create_context(Some(&properties), &[device.id], None, None)
        })?;
        let queue =
            Handle::create("make a queue", || core::create_command_queue(&*context, device.id, None))?;
        let (programs, kernels, tables, scratch, remembered, uploads) = Default::default();
        Ok(Self {
            device,
            tuning,
            cache,
            programs,
            kernels,
            tables,
            scratch,
            remembered,
            remembered_since: 0,
            faults: Cell::new(0),
            uploads,
            uploaded_words: 0,
            queue,
            context: Arc::new(context),
        })
    }

    /// Refuses a buffer of another context, which a driver need not notice.
    pub fn own<'a>(&self, buffer: &'a Buffer) -> Result<&'a Buffer> {
        if Arc::ptr_eq(&buffer.context, &self.context) { Ok(buffer) } else { Err(foreign()) }
    }

    pub fn alloc(&self, words: usize) -> Result<Buffer> {
        let (bytes, limit) = (4 * words as u64, self.device.largest_buffer);
        if bytes > limit {
            let name = &self.device.name;
            return Err(Fault::OutOfMemory(format!("{name} allows buffers of {limit} bytes, not {bytes}")));
        }
        let memory = Handle::create(&format!("allocate {bytes} bytes"), || {
            // SAFETY: no host memory is passed. OpenCL has no empty buffers, hence the one word.
            unsafe {
                core::create_buffer::<_, u32>(&**self.context, core::MEM_READ_WRITE, words.max(1), None)
            }
        })?;
        let buffer = Buffer { memory, words, context: self.context.clone() };
        // NVIDIA's driver allocates at first use. Using a large buffer now lets the caller try a smaller one.
        if words >= LARGE_BUFFER {
            counted(&self.faults, "finish its work", || core::finish(&self.queue))?;
            call(format_args!("allocate {bytes} bytes"), || {
                core::enqueue_fill_buffer(&self.queue, &*buffer.memory, 0u32, 0, 1, NO_WAIT, NO_EVENT, None)?;
                core::finish(&self.queue)
            })?;
        }
        Ok(buffer)
    }

    /// A new buffer that holds `data`.
    pub fn constant<T: Pod>(&mut self, data: &[T]) -> Result<Buffer> {
        let buffer = self.alloc(size_of_val(data) / 4)?;
        self.write(&buffer, 0, data)?;
        Ok(buffer)
    }

    /// The scratch buffer, grown if need be to `words` words.
    pub fn scratch(&mut self, which: Scratch, words: usize) -> Result<Arc<Buffer>> {
        let kept = self.scratch.remove(&which).filter(|buffer| buffer.words >= words);
        let buffer = kept.map_or_else(|| self.alloc(words).map(Arc::new), Ok)?;
        self.scratch.insert(which, buffer.clone());
        Ok(buffer)
    }

    pub fn table(&mut self, which: Table) -> Result<Arc<Buffer>> {
        if let Some(table) = self.tables.get(&which) {
            return Ok(table.clone());
        }
        let table = Arc::new(match which {
            Table::Nodes => self.constant(&(0..POINTS).map(|node| twiddle(node.max(1))).collect::<Vec<_>>()),
            Table::Roots => self.constant(&ROOTS),
            Table::HalfRoots => {
                self.constant(&(0..N).map(|i| ROOTS[i % 8 * (N / 8) + i / 8]).collect::<Vec<_>>())
            }
            Table::WideNodes => self.constant(&WIDE_NODES),
            Table::WideRoots => self.constant(&WIDE_ROOTS),
        }?);
        self.finish()?;
        self.tables.insert(which, table.clone());
        Ok(table)
    }

    /// Uploads a batch's descriptors.
    pub fn descriptors<T: Pod>(&mut self, data: &[T]) -> Result<Arc<Buffer>> {
        let buffer = self.scratch(Scratch::Descriptors, (size_of_val(data) / 4).next_power_of_two())?;
        self.write(&buffer, 0, data)?;
        Ok(buffer)
    }

    /// Descriptors that are likely to come again, as a key switch's do. Those that have come before are not uploaded.
    pub fn remembered<T: Pod>(&mut self, data: &[T]) -> Result<Arc<Buffer>> {
        self.remembered_as(bytemuck::cast_slice(data), || data.to_vec())
    }

    /// The same for descriptors that take long to make. No others may have their name.
    pub fn remembered_as<T: Pod>(
        &mut self,
        name: &[u8],
        make: impl FnOnce() -> Vec<T>,
    ) -> Result<Arc<Buffer>> {
        let hash = xxhash_rust::xxh3::xxh3_128(name);
        // After a fault, an upload may not have arrived.
        if self.remembered.len() >= REMEMBERED || self.remembered_since != self.faults.get() {
            self.remembered.clear();
            self.remembered_since = self.faults.get();
        }
        if let Some(buffer) = self.remembered.get(&hash) {
            return Ok(buffer.clone());
        }
        let buffer = Arc::new(self.constant(&make())?);
        self.remembered.insert(hash, buffer.clone());
        Ok(buffer)
    }

    /// Queues a write at word `at`. Only a large one is waited for.
    pub fn write<T: Pod>(&mut self, to: &Buffer, at: usize, data: &[T]) -> Result<()> {
        let words: &[u32] = bytemuck::cast_slice(data);
        if words.is_empty() {
            return Ok(());
        }
        if words.len() >= LARGE_WRITE {
            return counted(&self.faults, "write to the device", || {
                // SAFETY: the write blocks, so `words` outlives it. The driver checks the range.
                unsafe {
                    core::enqueue_write_buffer(&self.queue, &*to.memory, true, at, words, NO_WAIT, NO_EVENT)
                }
            });
        }
        if self.uploaded_words > IN_FLIGHT {
            self.finish()?;
        }
        self.uploaded_words += words.len();
        self.uploads.push(words.to_vec());
        let words = &self.uploads[self.uploads.len() - 1];
        counted(&self.faults, "write to the device", || {
            // SAFETY: `uploads` keeps the words until the queue has finished. The driver checks the range.
            unsafe {
                core::enqueue_write_buffer(&self.queue, &*to.memory, false, at, words, NO_WAIT, NO_EVENT)
            }
        })
    }

    /// Reads from word `at`, after everything queued.
    pub fn read(&mut self, from: &Buffer, at: usize, words: &mut [u32]) -> Result<()> {
        if !words.is_empty() {
            counted(&self.faults, "read from the device", || {
                // SAFETY: the read blocks, so `words` outlives it. The driver checks the range.
                unsafe {
                    core::enqueue_read_buffer(&self.queue, &*from.memory, true, at, words, NO_WAIT, NO_EVENT)
                }
            })?;
        }
        self.finish()
    }

    pub fn copy(&self, from: &Buffer, to: &Buffer) -> Result<()> {
        if from.words == 0 {
            return Ok(());
        }
        counted(&self.faults, "copy a buffer", || {
            let (source, target) = (&*from.memory, &*to.memory);
            core::enqueue_copy_buffer::<u32, _, _, _>(
                &self.queue,
                source,
                target,
                0,
                0,
                from.words,
                NO_WAIT,
                NO_EVENT,
            )
        })
    }

    /// Sets the first `words` words, of which there is at least one, to zero.
    pub fn clear(&self, buffer: &Buffer, words: usize) -> Result<()> {
        counted(&self.faults, "clear a buffer", || {
            core::enqueue_fill_buffer(&self.queue, &*buffer.memory, 0u32, 0, words, NO_WAIT, NO_EVENT, None)
        })
    }

    /// Builds a kernel, unless that has been done.
    pub fn prepare(&mut self, (program, name): (Program, &'static str)) -> Result<()> {
        let Entry::Vacant(entry) = self.kernels.entry((program, name)) else { return Ok(()) };
        let compiler = Compiler {
            context: &self.context,
            device: self.device,
            target: self.tuning.target,
            cache: self.cache.as_deref(),
        };
        let built = match self.programs.entry(program) {
            Entry::Occupied(built) => built.into_mut(),
            Entry::Vacant(place) => place.insert(compiler.compile(program)?),
        };
        entry.insert(Handle::create(&format!("make the kernel `{name}`"), || {
            core::create_kernel(built, name)
        })?);
        Ok(())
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
        self.prepare((program, name))?;
        let kernel = &self.kernels[&(program, name)];
        counted(&self.faults, format_args!("launch the kernel `{name}`"), || {
            for (index, argument) in (0..).zip(arguments) {
                core::set_kernel_arg(kernel, index, argument.clone())?;
            }
            let (global, local) = ([groups[0] * items, groups[1], 1], Some([items, 1, 1]));
            // SAFETY: the caller vouches for the arguments and the grid.
            unsafe { core::enqueue_kernel(&self.queue, kernel, 2, None, &global, local, NO_WAIT, NO_EVENT) }
        })
    }

    /// Has the device start on what is queued, without waiting for it.
    pub fn flush(&self) -> Result<()> {
        counted(&self.faults, "start its work", || core::flush(&self.queue))
    }

    pub fn finish(&mut self) -> Result<()> {
        counted(&self.faults, "finish its work", || core::finish(&self.queue))?;
        self.uploads.clear();
        self.uploaded_words = 0;
        Ok(())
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
