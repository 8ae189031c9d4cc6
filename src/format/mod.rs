//! The one file format of parameters, keys and ciphertexts. `docs/files.md` specifies it.

mod fields;
mod frame;
mod path;

use std::io::{Read, Write};
use std::path::Path;

pub(crate) use fields::{Fields, Record};
pub(crate) use frame::{Family, Head, Item, KeyId, Kind, Sink};
pub use path::{Staged, check_target, is_key, open_with};

use crate::{Error, Result};

/// Parameters, keys and ciphertexts of every scheme, as files, streams or bytes. What one release writes, every later
/// one reads.
///
/// Reading is safe on data from strangers: whatever is cut short, altered, of another kind or past a limit is an
/// [`Error::Format`] that says so. With the feature `serde`, these types are also `Serialize` and `Deserialize`.
///
/// ```
/// use lockstep_fhe::Stored;
/// use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Params};
///
/// let client = ClientKey::generate(&Params::CLASSIC);
/// let bytes = client.encrypt(42u64).to_bytes()?;
/// assert!(bytes.len() < 1000);
/// assert_eq!(client.decrypt(&Ciphertext::<u64>::from_bytes(&bytes)?)?, 42);
/// assert!(Ciphertext::<u32>::from_bytes(&bytes).is_err());
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
pub trait Stored: sealed::Stored {
    /// Writes it to a stream, which needs no buffer.
    fn write_to(&self, mut stream: impl Write) -> Result<()> {
        let mut sink = Sink::new(&mut stream, Self::KIND);
        self.encode(&mut sink)?;
        sink.finish()
    }

    /// Reads one from a stream, and no byte past its end.
    fn read_from(mut stream: impl Read) -> Result<Self> {
        Self::decode(Head::read(&mut stream, None)?.expect(Self::KIND)?)
    }

    /// The bytes of its file. Those of a secret key are the caller's to wipe.
    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads one that takes up all the bytes.
    fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let length = bytes.len() as u64;
        Self::decode(Head::read(&mut bytes, Some(length))?.expect(Self::KIND)?)
    }

    /// Saves it as a file, all at once: whatever goes wrong, the path holds the old file or the new one, whole.
    ///
    /// A secret key is readable by its owner alone. It never replaces a file, and no file replaces it: that takes
    /// [`save_replacing`](Self::save_replacing).
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Staged::new(self, path.as_ref(), false)?.commit()
    }

    /// [`save`](Self::save), whatever the path holds now.
    fn save_replacing(&self, path: impl AsRef<Path>) -> Result<()> {
        Staged::new(self, path.as_ref(), true)?.commit()
    }

    /// Reads a file.
    fn open(path: impl AsRef<Path>) -> Result<Self> {
        open_with(path.as_ref(), |stream, length| {
            Self::decode(Head::read(stream, length)?.expect(Self::KIND)?)
        })
    }
}

impl<T: sealed::Stored> Stored for T {}

pub(crate) mod sealed {
    use super::{Head, Kind, Result, Sink};

    /// A type's own part of the format.
    pub trait Stored: Sized {
        const KIND: Kind;
        /// Starts the sink, and then gives it the body.
        fn encode(&self, sink: &mut Sink<'_>) -> Result<()>;
        /// Checks the description, reads the body, and expands nothing until its checksum has passed.
        fn decode(head: Head<'_>) -> Result<Self>;
        /// What a person would ask about it. Nothing secret.
        fn facts(&self) -> Vec<(&'static str, String)>;
    }
}

/// Reads a file that may be of either of two kinds.
pub fn open_either<A: Stored, B: Stored>(path: &Path) -> Result<std::result::Result<A, B>> {
    open_with(path, |stream, size| match Head::read(stream, size)? {
        head if head.kind == A::KIND => A::decode(head).map(Ok),
        head if head.kind == B::KIND => B::decode(head).map(Err),
        head => malformed(format!("this is a {}, not a {} or a {}", head.kind, A::KIND, B::KIND)),
    })
}

/// An error about what a file holds.
pub(crate) fn malformed<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Format(cause.into()))
}

/// Whoever opens a parameter set will make keys from it, so a stranger must not be able to pass off a weak one.
pub(crate) fn refuse_insecure(secure: bool) -> Result<()> {
    if secure {
        Ok(())
    } else {
        malformed("these parameters are insecure, and a file holds only secure ones by themselves")
    }
}
