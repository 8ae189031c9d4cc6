//! Encrypted values as the host holds them.

use std::fmt;
use std::marker::PhantomData;

use lockstep_reference::tfhe::LARGE;

use super::radix::Type;
use crate::{Error, Result};

/// Tells one key set from another. It is public, and tells nothing about the secrets.
pub(super) type KeyId = [u8; 32];

/// An encrypted value of any type.
#[derive(Clone)]
pub struct Encrypted {
    /// Absent, like the words, if the keys could not be made.
    pub(super) key: Option<KeyId>,
    /// The value's type.
    pub ty: Type,
    /// One LWE ciphertext modulo 2^64 for each two bits, least significant first.
    pub words: Vec<u64>,
}

impl Encrypted {
    /// Checks that this is a whole ciphertext of the given keys.
    pub(super) fn check(&self, key: &KeyId) -> Result<()> {
        match self.key {
            None => Err(Error::NoRandomness),
            Some(own) if own != *key => Err(Error::OtherKeys),
            _ if self.words.len() != self.ty.digits() * LARGE => Err(Error::Damaged),
            _ => Ok(()),
        }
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
