//! Buffers on a device, and those that a queue keeps from call to call.

use std::sync::Arc;

use bytemuck::Pod;
use lockstep_reference::tfhe::N;
use lockstep_reference::twiddles::{POINTS, ROOTS, WIDE_NODES, WIDE_ROOTS, twiddle};
use lockstep_reference::{Fault, Result, foreign};
use ocl::core::{self, ArgVal, Context, Mem};
use rustc_hash::FxHashMap;

use crate::driver::Handle;
use crate::queue::Queue;

/// The most lists of descriptors that are kept on the device.
const REMEMBERED: usize = 2048;
/// A buffer of this many words is checked as soon as it is allocated.
const LARGE_BUFFER: usize = 4 << 20;

/// Words on a device.
pub(crate) struct Buffer {
    pub memory: Handle<Mem>,
    pub words: usize,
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

/// A working buffer. Commands run in order, so the next call may overwrite it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scratch {
    Descriptors,
    /// Bundles, spectra of digits, or whatever else is the largest thing that a call needs.
    Large,
    States,
    NextStates,
    Products,
    Digits,
}

/// A buffer that is filled when it is first needed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Table {
    /// The twiddles in doubles, by node.
    Nodes,
    /// All the roots of unity in doubles.
    Roots,
    /// The first N of the 2N roots, in the order of `bundle.cl`: those that are N / 8 apart are side by side.
    HalfRoots,
    /// The twiddles in double-doubles.
    WideNodes,
    /// The roots in double-doubles.
    WideRoots,
    /// One word, which Hopper's multi-bit kernel sets if its work-groups could not all run at once.
    Stalled,
    /// The same flag, already set.
    Raised,
}

/// The buffers that a queue keeps.
#[derive(Default)]
pub(crate) struct Kept {
    tables: FxHashMap<Table, Arc<Buffer>>,
    scratch: FxHashMap<Scratch, Arc<Buffer>>,
    remembered: FxHashMap<u128, Arc<Buffer>>,
}

impl Kept {
    /// Forgets the uploaded descriptors, which may not have arrived if a command has failed.
    pub fn forget_descriptors(&mut self) {
        self.remembered.clear();
    }
}

impl Queue {
    /// Refuses a buffer of another context, which a driver need not notice.
    pub fn own<'a>(&self, buffer: &'a Buffer) -> Result<&'a Buffer> {
        if Arc::ptr_eq(&buffer.context, &self.context) { Ok(buffer) } else { Err(foreign()) }
    }

    /// The words in the largest buffer that the device allows.
    pub fn largest_buffer(&self) -> usize {
        usize::try_from(self.device.largest_buffer / 4).unwrap_or(usize::MAX)
    }

    pub fn alloc(&mut self, words: usize) -> Result<Buffer> {
        let bytes = 4 * words as u64;
        if words > self.largest_buffer() {
            let (name, limit) = (&self.device.name, self.device.largest_buffer);
            return Err(Fault::OutOfMemory(format!("{name} allows buffers of {limit} bytes, not {bytes}")));
        }
        let memory = Handle::create(&format!("allocate {bytes} bytes"), || {
            // SAFETY: no host memory is passed. OpenCL has no empty buffers, hence the one word.
            unsafe {
                core::create_buffer::<_, u32>(&**self.context, core::MEM_READ_WRITE, words.max(1), None)
            }
        })?;
        let buffer = Buffer { memory, words, context: self.context.clone() };
        // Drivers allocate at first use. Using a large buffer now lets the caller try a smaller one.
        if words >= LARGE_BUFFER {
            self.finish()?;
            let faults = self.faults();
            let touched = self.clear(&buffer, 1).and_then(|()| self.finish());
            self.forgive_since(faults);
            touched.map_err(|fault| match fault {
                Fault::OutOfMemory(cause) => {
                    Fault::OutOfMemory(format!("no room for {bytes} bytes: {cause}"))
                }
                other => other,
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

    /// A working buffer of at least `words` words.
    pub fn scratch(&mut self, which: Scratch, words: usize) -> Result<Arc<Buffer>> {
        self.scratch_up_to(which, words, words)
    }

    /// The same, but if the buffer must grow, it takes the next power of two, so that it seldom grows again.
    pub fn growing_scratch(&mut self, which: Scratch, words: usize) -> Result<Arc<Buffer>> {
        self.scratch_up_to(which, words, usize::MAX)
    }

    /// The same, but the buffer grows past `most` words only as far as it must.
    pub fn scratch_up_to(&mut self, which: Scratch, words: usize, most: usize) -> Result<Arc<Buffer>> {
        let roomy = words.next_power_of_two().min(most).min(self.largest_buffer()).max(words);
        let kept = self.kept.scratch.remove(&which).filter(|buffer| buffer.words >= words);
        let buffer = kept.map_or_else(|| self.alloc(roomy).map(Arc::new), Ok)?;
        self.kept.scratch.insert(which, buffer.clone());
        Ok(buffer)
    }

    pub fn table(&mut self, which: Table) -> Result<Arc<Buffer>> {
        if let Some(table) = self.kept.tables.get(&which) {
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
            Table::Stalled => self.constant(&[0u32]),
            Table::Raised => self.constant(&[1u32]),
        }?);
        self.finish()?;
        self.kept.tables.insert(which, table.clone());
        Ok(table)
    }

    /// Uploads a batch's descriptors.
    pub fn descriptors<T: Pod>(&mut self, data: &[T]) -> Result<Arc<Buffer>> {
        let buffer = self.growing_scratch(Scratch::Descriptors, size_of_val(data) / 4)?;
        self.write(&buffer, 0, data)?;
        Ok(buffer)
    }

    /// Descriptors that are likely to come again, as a key switch's do. Those that have come before are not uploaded.
    pub fn remembered<T: Pod>(&mut self, data: &[T]) -> Result<Arc<Buffer>> {
        self.remembered_as(bytemuck::cast_slice(data), || data.to_vec())
    }

    /// The same for descriptors that take long to make. `name` must determine them.
    pub fn remembered_as<T: Pod>(
        &mut self,
        name: &[u8],
        make: impl FnOnce() -> Vec<T>,
    ) -> Result<Arc<Buffer>> {
        let hash = xxhash_rust::xxh3::xxh3_128(name);
        if self.kept.remembered.len() >= REMEMBERED {
            self.kept.forget_descriptors();
        }
        if let Some(buffer) = self.kept.remembered.get(&hash) {
            return Ok(buffer.clone());
        }
        let buffer = Arc::new(self.constant(&make())?);
        self.kept.remembered.insert(hash, buffer.clone());
        Ok(buffer)
    }
}
