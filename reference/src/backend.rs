//! The backend trait, and the buffers that it works on.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::fault::require;
use crate::{Call, Fault, Inputs, Result, RunsAll, Source, Tables};

/// Words on the host that never change.
pub type SharedWords = Arc<dyn AsRef<[u32]> + Send + Sync>;

/// A device: it holds buffers and tables, and runs calls on them.
///
/// Calls take effect in order. A backend may queue them, so a fault can surface at a later call;
/// [`read`](Self::read) and [`finish`](Self::finish) wait for everything before them.
pub trait Backend: Send + Sync {
    /// The device's name, as its driver gives it.
    fn name(&self) -> String;
    /// How many bootstraps run side by side. Batches should be multiples of this.
    fn lanes(&self) -> usize;
    /// Puts a key or a ring's tables on the device.
    fn load(&self, source: &Source) -> Result<Tables>;
    /// Makes a call. If its arguments are wrong, nothing is changed.
    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()>;
    /// Makes room for `rows` rows of `width` words. Their contents are unspecified.
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows>;
    /// Overwrites whole rows, from row `first` on.
    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()>;
    /// Overwrites the first rows. A backend that must keep the words shares them, and so need not copy a whole key.
    fn write_shared(&self, to: &mut Rows, words: &SharedWords) -> Result<()> {
        self.write(to, 0, (**words).as_ref())
    }
    /// Reads whole rows, from row `first` on.
    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()>;
    /// Says that a buffer's contents no longer matter, so that no backend need move or keep them.
    fn discard(&self, _: &mut Rows) {}
    /// Waits until every earlier call has taken effect.
    fn finish(&self) -> Result<()>;
    /// How many faults may have lost queued work. Only the call that meets a fault gets its error, and that may be another
    /// thread's.
    fn faults(&self) -> u64 {
        0
    }

    /// Checks, after a wait, that no work was lost since [`faults`](Self::faults) gave this count.
    fn unbroken_since(&self, faults: u64) -> Result<()> {
        if self.faults() == faults {
            return Ok(());
        }
        Err(Fault::Device(
            "a value was lost in an earlier fault of its device; compute it again from its inputs".into(),
        ))
    }
}

/// A device whose calls go straight to its kernels. The device uses this to run the samples that it must get right
/// before it runs anything else.
pub struct OnTrial<'a, D>(pub &'a D);

impl<D: Backend + RunsAll> Backend for OnTrial<'_, D> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn lanes(&self) -> usize {
        self.0.lanes()
    }

    fn load(&self, source: &Source) -> Result<Tables> {
        self.0.load(source)
    }

    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        call.dispatch(self.0, inputs, to)
    }

    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        self.0.alloc(rows, width)
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        self.0.write(to, first, words)
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        self.0.read(from, first, words)
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }

    fn faults(&self) -> u64 {
        self.0.faults()
    }
}

/// Rows of 32-bit words on a device. A row is a polynomial, a spectrum, a limb, or an LWE ciphertext, which is its mask
/// and then its body.
pub struct Rows {
    rows: usize,
    width: usize,
    storage: Box<dyn Any + Send + Sync>,
}

impl Rows {
    /// Wraps the storage that `alloc` makes for the given number of words.
    pub fn new<T: Any + Send + Sync>(
        rows: usize,
        width: usize,
        alloc: impl FnOnce(usize) -> Result<T>,
    ) -> Result<Self> {
        require!(width > 0, "a row has at least one word");
        let words = (rows.checked_mul(width))
            .filter(|&words| words <= isize::MAX as usize / 4 && u32::try_from(rows).is_ok())
            .ok_or_else(|| Fault::OutOfMemory(format!("{rows} rows cannot be addressed")))?;
        Ok(Self { rows, width, storage: Box::new(alloc(words)?) })
    }

    /// Moves the buffer out, and leaves one with no rows.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self { rows: 0, width: self.width, storage: Box::new(()) })
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The words in one row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The storage, for the backend that made it.
    pub fn storage<T: Any>(&self) -> Result<&T> {
        self.storage.downcast_ref().ok_or_else(foreign)
    }

    /// The storage, for the backend that made it to change.
    pub fn storage_mut<T: Any>(&mut self) -> Result<&mut T> {
        self.storage.downcast_mut().ok_or_else(foreign)
    }

    /// Where `words` words lie from row `first` on. They must be whole rows inside the buffer.
    pub fn span(&self, first: usize, words: usize) -> Result<Range<usize>> {
        let (rows, width) = (self.rows, self.width);
        require!(words.is_multiple_of(width), "{words} words are not whole rows of {width}");
        require!(
            first <= rows && words / width <= rows - first,
            "{} rows from row {first} do not fit a buffer of {rows}",
            words / width
        );
        Ok(first * width..first * width + words)
    }

    /// Checks that the buffer has at least `rows` rows, of exactly `width` words.
    pub fn holds(&self, rows: usize, width: usize) -> Result<()> {
        require!(self.width == width, "rows have {} words where {width} are needed", self.width);
        require!(rows <= self.rows, "{rows} rows do not fit a buffer of {}", self.rows);
        Ok(())
    }
}

/// Zeros on the host, for which a lack of memory is an error and not an abort.
pub fn host_words<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| {
        Fault::OutOfMemory(format!("the host has no room for {} bytes", count.saturating_mul(size_of::<T>())))
    })
}

/// The fault of a buffer or key that another backend made.
pub fn foreign() -> Fault {
    Fault::Argument("a buffer or key belongs to another backend".into())
}
