//! The one file format of parameters, keys and ciphertexts. `docs/files.md` specifies it.

mod draft;
mod fields;
mod frame;
mod kind;
mod packed;
mod reader;
mod target;
mod transaction;

use std::io::{self, Read, Write};
use std::path::Path;

pub(crate) use fields::{Fields, Record};
pub(crate) use frame::{Head, KeyId, Sink};
pub(crate) use kind::{FIRST_VERSION, Family, Item, Kind, Version};
pub(crate) use packed::{Facts, Packed, Sizes};
pub use reader::Reader;
pub use target::Replace;
pub use transaction::Transaction;

use crate::fallible::grow;
use crate::{Error, Result};

/// Parameters, keys and ciphertexts of every scheme, as files, streams or bytes. What one release writes, every later
/// one reads. A file is written in the lowest version of the format that can hold it, so earlier releases read it too
/// wherever they can.
///
/// Reading is safe on data from strangers: whatever is cut short, altered, of another kind or past a limit is an
/// [`Error::Format`] that says so. With the feature `serde`, these types are also `Serialize` and `Deserialize`.
/// [`Reader`] also limits the memory that a file may take, and [`Transaction`] saves several files together.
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
        let version = self.lowest_version().max(Self::KIND.first_version());
        let mut sink = Sink::new(&mut stream, Self::KIND, version);
        self.encode(&mut sink)?;
        sink.finish()
    }

    /// Reads one from a stream, and no byte past its end.
    fn read_from(stream: impl Read) -> Result<Self> {
        Reader::new(stream)?.read()
    }

    /// The bytes of its file. Those of a secret key are the caller's to wipe.
    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut buffer = FallibleBuffer::default();
        match self.write_to(&mut buffer) {
            Ok(()) => Ok(buffer.bytes),
            Err(error) => Err(buffer.shortage.unwrap_or(error)),
        }
    }

    /// Reads one that takes up all the bytes.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Reader::from_bytes(bytes)?.read()
    }

    /// Saves it as a file, all at once: whatever goes wrong, the path holds the old file or the new one, whole.
    ///
    /// A secret key is readable by its owner alone. It never replaces a file, and no file replaces it: that takes
    /// [`save_replacing`](Self::save_replacing).
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_alone(self, path.as_ref(), Replace::AllButSecretKeys)
    }

    /// [`save`](Self::save), whatever the path holds now.
    fn save_replacing(&self, path: impl AsRef<Path>) -> Result<()> {
        save_alone(self, path.as_ref(), Replace::All)
    }

    /// Reads a file.
    fn open(path: impl AsRef<Path>) -> Result<Self> {
        Reader::open(path)?.read()
    }
}

impl<T: sealed::Stored> Stored for T {}

pub(crate) mod sealed {
    use super::{FIRST_VERSION, Head, Kind, Packed, Result, Sink, Version};

    /// A type's own part of the format.
    pub trait Stored: Sized + 'static {
        const KIND: Kind;
        /// The lowest version that can hold this value. A type overrides this when it gains a form or a field, and gives
        /// the new version only for the values that use it.
        fn lowest_version(&self) -> Version {
            FIRST_VERSION
        }
        /// Starts the sink, and then gives it the body.
        fn encode(&self, sink: &mut Sink<'_>) -> Result<()>;
        /// Reads and checks the description and the body, in the layout of the head's version.
        fn decode(head: Head<'_>) -> Result<Packed<Self>>;
    }
}

fn save_alone(item: &impl Stored, path: &Path, replace: Replace) -> Result<()> {
    let mut transaction = Transaction::new(replace);
    transaction.add(item, path)?;
    transaction.commit()
}

/// A stream into memory. Writing to a plain `Vec` would abort if memory ran out.
#[derive(Default)]
struct FallibleBuffer {
    bytes: Vec<u8>,
    shortage: Option<Error>,
}

impl Write for FallibleBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.shortage = grow(&mut self.bytes, bytes.len()).err();
        if self.shortage.is_some() { Err(io::ErrorKind::OutOfMemory.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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

#[cfg(test)]
mod tests {
    use super::kind::NEWEST_VERSION;
    use super::*;

    /// A number, as a later release might store it: only the next version has the values from 256 on.
    #[derive(Debug, PartialEq)]
    struct Widened(u64);

    impl sealed::Stored for Widened {
        const KIND: Kind = Kind(Family::Tfhe, Item::Params);

        fn lowest_version(&self) -> Version {
            if self.0 < 256 { FIRST_VERSION } else { NEWEST_VERSION + 1 }
        }

        fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
            sink.start(&KeyId::default(), Record::default().number(self.0), 0)
        }

        fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
            let number = head.fields.word()?;
            head.body(Sizes::default(), |_| Ok(()))?;
            Ok(Packed::new(Sizes::default(), Facts::new(), move || Ok(Self(number))))
        }
    }

    #[test]
    fn only_a_value_that_needs_a_newer_version_is_closed_to_older_readers() -> Result<()> {
        let [old, new] = [Widened(255).to_bytes()?, Widened(256).to_bytes()?];
        assert_eq!(old[8..10], FIRST_VERSION.to_le_bytes());
        assert_eq!(new[8..10], (NEWEST_VERSION + 1).to_le_bytes());
        assert_eq!(Widened::from_bytes(&old), Ok(Widened(255)));
        assert!(Widened::from_bytes(&new).unwrap_err().to_string().ends_with("upgrade it"));
        Ok(())
    }
}
