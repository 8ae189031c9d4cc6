//! Encrypted values as the host holds them.

use std::fmt;
use std::marker::PhantomData;

use lockstep_reference::tfhe::LARGE;

use super::radix::Type;
use super::{Params, Plain};
use crate::format::KeyId;
use crate::{Error, Result};

/// The keys that something belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct KeySet {
    pub id: KeyId,
    pub params: Params,
}

impl KeySet {
    /// Checks the keys of a ciphertext, which has none if it could not be made.
    pub fn admit(&self, other: Option<&Self>) -> Result<()> {
        match other.ok_or(Error::NoRandomness)? {
            Self { params, .. } if *params != self.params => Err(Error::Invalid(format!(
                "the ciphertext has the parameters `{params}`, but the key has `{}`; use the keys that it was encrypted with",
                self.params
            ))),
            Self { id, .. } if *id != self.id => Err(Error::OtherKeys),
            _ => Ok(()),
        }
    }
}

/// How a ciphertext came to be, which says how little of it a file needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    /// From the secret key: the masks grow from this seed.
    Seeded([u8; 32]),
    /// From the public key: each mask is the one before it, times X.
    Compact,
    /// Under the small key, with only the top 12 bits of each word.
    Compressed,
}

/// An encrypted value of any type.
#[derive(Clone)]
pub struct Encrypted {
    /// Absent, like the words, if there was no randomness to make it.
    pub(super) keys: Option<KeySet>,
    pub(super) form: Form,
    /// The value's type.
    pub ty: Type,
    /// One LWE ciphertext modulo 2^64 for each two bits, least significant first.
    pub words: Vec<u64>,
}

impl Encrypted {
    /// Checks that this is a whole ciphertext of the given keys.
    pub(super) fn check(&self, keys: &KeySet) -> Result<()> {
        keys.admit(self.keys.as_ref())?;
        let width = if self.form == Form::Compressed { keys.params.shape().small() } else { LARGE };
        if self.words.len() == self.ty.digits() * width { Ok(()) } else { Err(Error::Damaged) }
    }

    /// The BLAKE3 hash of some values' words, in little-endian order.
    pub fn digest(values: &[Self]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for value in values {
            hasher.update(&value.words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
        }
        hasher.finalize()
    }
}

impl fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ciphertext<{}>", self.ty)
    }
}

/// An encrypted `T`, on the host. [`Evaluator::load`](super::Evaluator::load) makes it a value to compute on.
#[derive(Clone)]
pub struct Ciphertext<T> {
    pub(super) raw: Encrypted,
    plain: PhantomData<T>,
}

impl<T> Ciphertext<T> {
    pub(super) fn new(raw: Encrypted) -> Self {
        Self { raw, plain: PhantomData }
    }

    /// A hash of the ciphertext. Within one release, the same keys, inputs, program and plan give the same
    /// digest on every device.
    pub fn digest(&self) -> [u8; 32] {
        Encrypted::digest(std::slice::from_ref(&self.raw)).into()
    }
}

impl<T> fmt::Debug for Ciphertext<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}

/// A ciphertext as one of a Rust type, if it has that type.
pub fn typed<T: Plain>(raw: Encrypted) -> Result<Ciphertext<T>> {
    expect_type(raw.ty, T::TYPE).map(|()| Ciphertext::new(raw))
}

pub(super) fn expect_type(found: Type, wanted: Type) -> Result<()> {
    if found == wanted {
        Ok(())
    } else {
        Err(Error::Format(format!("this is an encrypted {found}, not {wanted}")))
    }
}

/// A ciphertext without its Rust type.
pub fn untyped<T>(ciphertext: &Ciphertext<T>) -> &Encrypted {
    &ciphertext.raw
}

/// A ciphertext from another library's blocks, which must be clean and under the large key.
pub fn whole_ciphertext(params: &Params, id: KeyId, ty: Type, words: Vec<u64>) -> Result<Encrypted> {
    let keys = KeySet { id, params: *params };
    let ciphertext = Encrypted { keys: Some(keys), form: Form::Whole, ty, words };
    ciphertext.check(&keys).map(|()| ciphertext)
}

/// A ciphertext's blocks under the large key, for another library. It must be of these keys.
pub fn whole_words<'a>(params: &Params, id: KeyId, ciphertext: &'a Encrypted) -> Result<&'a [u64]> {
    ciphertext.check(&KeySet { id, params: *params })?;
    if ciphertext.form == Form::Compressed {
        return Err(Error::Invalid(
            "the ciphertext is compressed; load it, and compute it without `compress`".into(),
        ));
    }
    Ok(&ciphertext.words)
}
