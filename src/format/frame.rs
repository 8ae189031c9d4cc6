//! What every file has around its body: the header, the description and two checksums.

use std::io::{ErrorKind, Read, Write};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use zeroize::Zeroizing;

use super::kind::NEWEST_VERSION;
use super::{Fields, Kind, Record, Sizes, Version, malformed};
use crate::fallible::reserve;
use crate::{Error, Result};

pub(super) const MAGIC: &[u8; 8] = b"LOCKSTEP";
/// Where the item's number is: after the magic, the version and the scheme.
pub(super) const ITEM_OFFSET: usize = 11;
/// Bytes before the description.
const HEADER: usize = 56;
const CHECKSUM: u64 = 32;
const MAX_DESCRIPTION: u32 = 1 << 16;
const MAX_BODY: u64 = 1 << 38;
/// Bytes that are read or written at a time. No secret key is larger, so no buffer grows while it holds one, which
/// would leave a copy behind.
const CHUNK: usize = 1 << 20;

/// Tells one key set from another. It is public, and tells nothing about the secrets.
pub type KeyId = [u8; 32];

/// Turns words from the host's byte order to little-endian, or back.
fn swap_if_needed<W: Pod>(bytes: &mut [u8]) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(size_of::<W>()).for_each(<[u8]>::reverse);
    }
}

/// A file that is being written.
pub struct Sink<'a> {
    stream: &'a mut dyn Write,
    kind: Kind,
    version: Version,
    hasher: Zeroizing<blake3::Hasher>,
    /// Bytes that are hashed, but not yet written to the stream.
    buffer: Zeroizing<Vec<u8>>,
    /// Bytes of the body that are still to come.
    owed: u64,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(stream: &'a mut dyn Write, kind: Kind, version: Version) -> Self {
        Self { stream, kind, version, hasher: Zeroizing::default(), buffer: Zeroizing::default(), owed: 0 }
    }

    /// Writes all that comes before a body of `length` bytes.
    pub fn start(&mut self, id: &KeyId, description: &Record, length: u64) -> Result<()> {
        if length > MAX_BODY || description.0.len() > MAX_DESCRIPTION as usize {
            return Err(Error::Invalid(format!("this {} is past the limits of a file", self.kind)));
        }
        let mut head = Record::default();
        head.bytes(MAGIC).bytes(&self.version.to_le_bytes()).bytes(&[self.kind.0 as u8, self.kind.1 as u8]);
        head.bytes(&(description.0.len() as u32).to_le_bytes())
            .number(length)
            .bytes(id)
            .bytes(&description.0);
        let checksum = blake3::hash(&head.0);
        self.owed = head.bytes(checksum.as_bytes()).0.len() as u64 + length;
        reserve(&mut self.buffer, (self.owed.min(CHUNK as u64) + CHECKSUM) as usize)?;
        self.words(&head.0)
    }

    /// Adds to the body.
    pub fn words<W: Pod>(&mut self, words: &[W]) -> Result<()> {
        self.owed = self.owed.wrapping_sub(size_of_val(words) as u64);
        for bytes in cast_slice::<W, u8>(words).chunks(CHUNK) {
            if self.buffer.len() + bytes.len() > CHUNK {
                self.send()?;
            }
            let start = self.buffer.len();
            self.buffer.extend_from_slice(bytes);
            swap_if_needed::<W>(&mut self.buffer[start..]);
            self.hasher.update(&self.buffer[start..]);
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        self.stream.write_all(&self.buffer).map_err(|error| Error::io("could not write", &error))?;
        self.buffer.clear();
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if self.owed != 0 {
            return Err(Error::Internal(format!(
                "a {} did not have the length that it announced",
                self.kind
            )));
        }
        self.buffer.extend_from_slice(self.hasher.finalize().as_bytes());
        self.send()?;
        self.stream.flush().map_err(|error| Error::io("could not write", &error))
    }
}

/// A file whose header and description have been read, and have passed their checksum.
pub struct Head<'a> {
    pub kind: Kind,
    pub version: Version,
    pub id: KeyId,
    pub fields: Fields,
    /// Bytes in the whole file.
    pub size: u64,
    /// The most memory that the reader lets the file take.
    pub(super) memory_limit: u64,
    /// Bytes in the body.
    length: u64,
    body: Body<'a>,
}

impl<'a> Head<'a> {
    /// `size` is how many bytes the stream has, if that is known.
    pub(super) fn read(mut stream: Box<dyn Read + 'a>, size: Option<u64>) -> Result<Self> {
        let mut start = Vec::with_capacity(HEADER);
        (&mut stream)
            .take(HEADER as u64)
            .read_to_end(&mut start)
            .map_err(|error| Error::io("could not read", &error))?;
        if start.is_empty() || !start.iter().zip(MAGIC).all(|pair| pair.0 == pair.1) {
            return malformed(if start.is_empty() {
                "the file is empty"
            } else {
                "this is not a Lockstep file"
            });
        }
        let mut body = Body { stream, hasher: Zeroizing::default() };
        body.hasher.update(&start);
        let mut header = Fields(start.into_iter());
        if header.0.len() < HEADER {
            return malformed("the file is cut short in its header");
        }
        let _magic = header.word()?;
        let version = Version::from_le_bytes(header.bytes()?);
        if version > NEWEST_VERSION {
            return malformed(format!(
                "the file has format version {version}, and this Lockstep reads up to {NEWEST_VERSION}; upgrade it"
            ));
        }
        let [family, item] = header.bytes()?;
        let described = u32::from_le_bytes(header.bytes()?);
        let length = header.word()?;
        let id = header.bytes()?;
        if described > MAX_DESCRIPTION || length > MAX_BODY {
            return malformed(format!(
                "the file claims {described} and {length} bytes, past the limits of {MAX_DESCRIPTION} and {MAX_BODY}"
            ));
        }
        let fields = Fields(body.words(described as usize)?.into_iter());
        body.check("header")?;
        let Some(kind) = Kind::from_numbers(family, item, version) else {
            return malformed(format!("format version {version} has no kind {family}.{item}"));
        };
        if !kind.1.has_keys() && id != KeyId::default() {
            return malformed(format!("a {kind} has the id of a key set"));
        }
        let whole = HEADER as u64 + u64::from(described) + length + 2 * CHECKSUM;
        match size.unwrap_or(whole) {
            size if size < whole => {
                malformed(format!("the file is cut short: it has {size} of {whole} bytes"))
            }
            size if size > whole => malformed(format!("the file has {} bytes after its end", size - whole)),
            size => Ok(Self { kind, version, id, fields, size, memory_limit: u64::MAX, length, body }),
        }
    }

    /// Logs a warning if the file's parameters are not secure.
    pub fn note_security(&self, secure: bool) {
        if !secure {
            log::warn!("this {} has insecure parameters, which are only for tests", self.kind);
        }
    }

    /// Reads the body, whose size follows from the description, and checks its checksum.
    pub fn body<T>(mut self, sizes: Sizes, read: impl FnOnce(&mut Body<'_>) -> Result<T>) -> Result<T> {
        if self.fields.0.len() > 0 {
            return malformed("the description has a field too many");
        }
        if sizes.body != self.length {
            return malformed(format!(
                "the body has {} bytes, but such a {} has {}",
                self.length, self.kind, sizes.body
            ));
        }
        if sizes.memory() > self.memory_limit {
            return malformed(format!(
                "this {} takes {} bytes of memory to open, past the limit of {}",
                self.kind,
                sizes.memory(),
                self.memory_limit
            ));
        }
        let words = read(&mut self.body)?;
        self.body.check("body").map(|()| words)
    }
}

/// The rest of a file that is being read.
pub struct Body<'a> {
    stream: Box<dyn Read + 'a>,
    hasher: Zeroizing<blake3::Hasher>,
}

impl Body<'_> {
    /// The next words. Memory is taken as they arrive, so a length that is only claimed costs none.
    pub fn words<W: Pod>(&mut self, count: usize) -> Result<Vec<W>> {
        let mut words = Vec::new();
        while words.len() < count {
            let start = words.len();
            let more = (count - start).min(CHUNK / size_of::<W>());
            if words.capacity() < start + more {
                reserve(&mut words, (count - start).min(start.max(more)))?;
            }
            words.resize(start + more, W::zeroed());
            self.fill(&mut words[start..])?;
        }
        Ok(words)
    }

    /// Overwrites words with the next ones.
    pub fn fill<W: Pod>(&mut self, words: &mut [W]) -> Result<()> {
        let bytes = cast_slice_mut(words);
        self.stream.read_exact(bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::Format("the file is cut short".into()),
            _ => Error::io("could not read", &error),
        })?;
        self.hasher.update(bytes);
        swap_if_needed::<W>(bytes);
        Ok(())
    }

    /// Reads a checksum, and compares it with the hash of every byte before it.
    fn check(&mut self, part: &str) -> Result<()> {
        let expected = self.hasher.finalize();
        let mut found = [0u8; CHECKSUM as usize];
        self.fill(&mut found)?;
        if expected == found {
            Ok(())
        } else {
            malformed(format!("the file is damaged: its {part} fails its checksum"))
        }
    }
}
