//! Encrypted ASCII text, with a public or a hidden length. Its operations are ordinary code on `Fhe<u8>`, so they work in
//! programs too, and give what `str`'s methods do.
//!
//! A hidden length is kept by padding with NUL up to a public *capacity*. So NUL is not a character here, and nor is anything
//! outside ASCII.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
//!
//! let client = ClientKey::generate(&Params::CLASSIC);
//! let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
//! let name = server.load_text(&client.encrypt_padded_text("Ada", 4)?)?; // the server sees only the 4
//!
//! let (loud, has_d) = server.compute((name.to_uppercase(), name.contains("d")))?;
//! assert_eq!((client.decrypt_text(&loud)?, client.decrypt(&has_d)?), ("ADA".into(), true));
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```

mod editing;
mod encrypted;
mod searching;

use std::fmt;

pub use encrypted::EncryptedText;

use super::radix::{Radix, Type};
use super::{Fhe, ProgramBuilder};
use crate::{Error, Result};

/// The most characters in a text, padding included.
pub const MAX_CAPACITY: usize = 4096;

/// Encrypted text to compute on, from [`Evaluator::load_text`](super::Evaluator::load_text). Cloning is cheap.
///
/// As with [`Fhe`], its methods only record, and a mistake such as a pattern that is not ASCII is carried in the result.
#[derive(Clone)]
pub struct Text {
    bytes: Vec<Fhe<u8>>,
    /// Whether the bytes may end with NULs.
    is_padded: bool,
}

mod sealed {
    pub trait Pattern {
        fn text(self) -> crate::Result<super::Text>;
    }
}

/// The other operand of a [`Text`]: another one, or a clear `&str`, for which every operation is cheaper.
pub trait Pattern: sealed::Pattern {}
impl<P: sealed::Pattern> Pattern for P {}

impl sealed::Pattern for &str {
    fn text(self) -> Result<Text> {
        Text::trivial(self)
    }
}

impl sealed::Pattern for &String {
    fn text(self) -> Result<Text> {
        Text::trivial(self)
    }
}

impl sealed::Pattern for &Text {
    fn text(self) -> Result<Text> {
        self.check().map(|()| self.clone())
    }
}

fn check_capacity(capacity: usize) -> Result<()> {
    if capacity <= MAX_CAPACITY {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the text has room for {capacity} characters, past the limit of {MAX_CAPACITY}"
    )))
}

/// A text's bytes, padded to a capacity.
fn encoded(text: &str, capacity: usize) -> Result<Vec<u8>> {
    check_capacity(capacity)?;
    if let Some(position) = text.chars().position(|character| !matches!(character, '\u{1}'..='\u{7f}')) {
        return Err(Error::Invalid(format!("character {position} of the text is NUL, or is not ASCII")));
    }
    if text.len() > capacity {
        return Err(Error::Invalid(format!(
            "the text has {} characters, and its capacity is {capacity}",
            text.len()
        )));
    }
    Ok(text.bytes().chain(std::iter::repeat(0)).take(capacity).collect())
}

/// The text that some bytes are the encoding of, if there is one.
pub(super) fn decoded(mut bytes: Vec<u8>) -> Option<String> {
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    String::from_utf8(bytes).ok().filter(|text| text.is_ascii() && !text.contains('\0'))
}

impl Text {
    /// A public constant, which hides nothing and works with any evaluator.
    pub fn trivial(text: &str) -> Result<Self> {
        Ok(Self {
            bytes: encoded(text, text.len())?.into_iter().map(Fhe::trivial).collect(),
            is_padded: false,
        })
    }

    /// The text with these bytes, which must be ASCII and then any NULs. Nothing can check that before decryption.
    pub fn from_bytes(bytes: Vec<Fhe<u8>>) -> Result<Self> {
        check_capacity(bytes.len()).map(|()| Self { bytes, is_padded: true })
    }

    /// Its bytes, with any padding.
    pub fn bytes(&self) -> &[Fhe<u8>] {
        &self.bytes
    }

    /// The most characters that it can have, which is public.
    pub fn capacity(&self) -> usize {
        self.bytes.len()
    }

    /// The same text with a capacity that is no smaller, such as that of a program's input.
    pub fn padded_to(&self, capacity: usize) -> Result<Self> {
        self.check()?;
        check_capacity(capacity)?;
        if capacity < self.capacity() {
            return Err(Error::Invalid(format!(
                "the text has a capacity of {}, which is over {capacity}",
                self.capacity()
            )));
        }
        Self::from_bytes(self.window(0, capacity))
    }

    pub(super) fn is_padded(&self) -> bool {
        self.is_padded
    }

    /// Some of the bytes, with NULs past the last.
    fn window(&self, first: usize, length: usize) -> Vec<Fhe<u8>> {
        self.bytes
            .iter()
            .skip(first)
            .cloned()
            .chain(std::iter::repeat(Fhe::trivial(0)))
            .take(length)
            .collect()
    }

    /// The mistake that any of its bytes carries. A spoilt text's capacity means nothing, so an operation must ask this before it
    /// lets a capacity decide an answer, or which bytes are read.
    fn check(&self) -> Result<()> {
        self.bytes.iter().try_for_each(|byte| byte.radix.check())
    }

    /// The other operand of an operation on this text, unless either of the two has a mistake.
    fn other_operand(&self, name: &'static str, other: impl Pattern) -> Result<Self> {
        self.check().and_then(|()| other.text()).map_err(|error| error.within(name))
    }

    /// A text that gives this error wherever it is used.
    fn spoilt(error: Error) -> Self {
        Self { bytes: vec![Fhe::new(Radix::spoilt(Type::of::<u8>(), error))], is_padded: true }
    }
}

impl ProgramBuilder {
    /// The next inputs, which are the bytes of a text. A run may give it any text [padded](Text::padded_to) to this capacity.
    pub fn text_input(&mut self, capacity: usize) -> Result<Text> {
        check_capacity(capacity)?;
        Text::from_bytes((0..capacity).map(|_| self.input()).collect())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Text({}{} characters)", if self.is_padded { "up to " } else { "" }, self.capacity())
    }
}
