//! Opening a file in steps, for callers who do not know its kind, or who limit its memory.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Head, Stored, malformed};
use crate::{Error, Result};

/// A file of which only the header has been read. It tells what the file holds, and then reads or inspects it.
///
/// Keys and fresh ciphertexts are stored with seeds in place of their masks, so a small file can take much memory. Set a
/// [`memory_limit`](Self::memory_limit) for files from strangers.
///
/// ```
/// use lockstep_fhe::Stored;
/// use lockstep_fhe::files::Reader;
/// use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Params};
///
/// let bytes = ClientKey::generate(&Params::CLASSIC).encrypt(42u64).to_bytes()?;
/// let memory = Reader::from_bytes(&bytes)?.inspect()?.memory;
/// assert!(Reader::from_bytes(&bytes)?.memory_limit(memory).read::<Ciphertext<u64>>().is_ok());
/// assert!(Reader::from_bytes(&bytes)?.memory_limit(memory - 1).read::<Ciphertext<u64>>().is_err());
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
pub struct Reader<'a> {
    head: Head<'a>,
    /// The path that errors name, if the file has one.
    path: Option<PathBuf>,
}

impl Reader<'static> {
    /// Starts to read a file, or a pipe or a device.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io("could not open", &error).about(path))?;
        let size = file.metadata().ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len());
        let head = Head::read(Box::new(file), size).map_err(|error| error.about(path))?;
        Ok(Self { head, path: Some(path.into()) })
    }
}

impl<'a> Reader<'a> {
    /// Starts to read one item from a stream. No byte past its end will be read.
    pub fn new(stream: impl Read + 'a) -> Result<Self> {
        Self::with_size(stream, None)
    }

    /// Starts to read an item that takes up all the bytes.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::with_size(bytes, Some(bytes.len() as u64))
    }

    pub(crate) fn with_size(stream: impl Read + 'a, size: Option<u64>) -> Result<Self> {
        Ok(Self { head: Head::read(Box::new(stream), size)?, path: None })
    }

    /// Refuses the file, before its body is read, if its [`memory`](crate::files::Summary::memory) is over this many bytes.
    /// The error is an [`Error::Format`]. By default there is no limit, so whatever a release can write is admitted.
    #[must_use]
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.head.memory_limit = bytes;
        self
    }

    /// What the file holds, in words, such as `TFHE server key`.
    pub fn kind(&self) -> String {
        self.head.kind.to_string()
    }

    /// Whether the file is of the scheme and the kind of a `T`. The type of a ciphertext's value is not compared.
    pub fn holds<T: Stored>(&self) -> bool {
        self.head.kind == T::KIND
    }

    /// Reads and checks the rest of the file.
    pub fn read<T: Stored>(self) -> Result<T> {
        self.finish(|head| match head.kind {
            kind if kind == T::KIND => T::decode(head)?.expand(),
            kind => malformed(format!("this is a {kind}, not a {}", T::KIND)),
        })
    }

    /// Hands the file to `read`, and names it in any error.
    pub(crate) fn finish<T>(self, read: impl FnOnce(Head<'a>) -> Result<T>) -> Result<T> {
        read(self.head).map_err(|error| match &self.path {
            Some(path) => error.about(path),
            None => error,
        })
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("kind", &self.kind()).field("path", &self.path).finish_non_exhaustive()
    }
}
