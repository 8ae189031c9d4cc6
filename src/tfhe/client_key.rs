//! The secret key: encryption and decryption.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use lockstep_reference::squash;
use lockstep_reference::tfhe::{LARGE, N};
use zeroize::Zeroizing;

use super::ciphertext::{Encrypted, KeyId};
use super::params::{GLWE_NOISE, LOG_DELTA};
use super::radix::Type;
use super::server_key::server_key_with_progress;
use super::{Ciphertext, Params, Plain, ServerKey, plain};
use crate::random::{Seed, Stream};
use crate::{Error, Result};

/// The secret key, which encrypts and decrypts. It never goes to a device, and is wiped on drop.
pub struct ClientKey {
    pub(super) params: Params,
    /// Absent if the operating system gave no randomness.
    pub(super) secrets: Option<Secrets>,
    /// Whether encryptions leave the operating system's randomness out, so that a run can be repeated.
    repeatable: bool,
    encryptions: AtomicU64,
}

pub(super) struct Secrets {
    pub id: KeyId,
    pub seed: Seed,
    pub small: Zeroizing<Vec<u64>>,
    pub large: Zeroizing<Vec<u64>>,
    pub squashing: Zeroizing<Vec<u64>>,
}

impl ClientKey {
    /// Makes a key from the operating system's randomness.
    ///
    /// Should the system have none, the key and its ciphertexts are empty, and any use of them gives
    /// [`Error::NoRandomness`].
    pub fn generate(params: &Params) -> Self {
        Self::new(params, Seed::from_os(), false)
    }

    /// Makes the same key, and then the same ciphertexts, whenever it is given the same seed. This is for
    /// tests: anyone can guess such a key.
    pub fn insecure_from_seed(params: &Params, seed: u64) -> Self {
        let set = format!("{params} {}", params.shape().dimension);
        Self::new(params, Some(Seed::from_number(seed).derive(&set, &[])), true)
    }

    fn new(params: &Params, seed: Option<Seed>, repeatable: bool) -> Self {
        let secrets = seed.map(|seed| Secrets {
            id: *seed.derive("key id", &[]).bytes(),
            small: seed.derive("small key", &[]).stream(0).bits(params.shape().dimension),
            large: seed.derive("large key", &[]).stream(0).bits(N),
            squashing: seed.derive("squashing key", &[]).stream(0).bits(squash::DIMENSION),
            seed,
        });
        Self { params: *params, secrets, repeatable, encryptions: AtomicU64::new(0) }
    }

    /// The key's parameters.
    pub fn params(&self) -> &Params {
        &self.params
    }

    /// Makes the public key that an [`Evaluator`](super::Evaluator) computes with, on all cores. Every call
    /// gives the same one. If memory runs out, [`Evaluator::new`](super::Evaluator::new) says so.
    pub fn server_key(&self) -> ServerKey {
        server_key_with_progress(self, &|_| {})
    }

    /// Encrypts a value, with fresh randomness each time.
    pub fn encrypt<T: Plain>(&self, value: T) -> Ciphertext<T> {
        Ciphertext::new(encrypt(self, T::TYPE, plain::digits(value)))
    }

    /// Decrypts a value. A ciphertext of other keys is an error.
    pub fn decrypt<T: Plain>(&self, ciphertext: &Ciphertext<T>) -> Result<T> {
        Ok(plain::from_digits(&decrypt(self, &ciphertext.raw)?))
    }
}

impl fmt::Debug for ClientKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientKey").field("params", &self.params).finish_non_exhaustive()
    }
}

/// `⟨mask, secret⟩` modulo 2^64.
fn dot(mask: &[u64], secret: &[u64]) -> u64 {
    mask.iter().zip(secret).fold(0, |sum, (a, s)| sum.wrapping_add(a.wrapping_mul(*s)))
}

/// Fills `to` with a mask, and the body that hides `noisy_message` under it.
pub(super) fn encrypt_lwe(secret: &[u64], masks: &mut Stream, noisy_message: u64, to: &mut [u64]) {
    let (mask, body) = to.split_at_mut(secret.len());
    masks.fill(mask);
    body[0] = dot(mask, secret).wrapping_add(noisy_message);
}

/// Encrypts a value of any type, given as its digits.
pub fn encrypt(key: &ClientKey, ty: Type, digits: impl IntoIterator<Item = u8>) -> Encrypted {
    let Some(secrets) = &key.secrets else { return Encrypted { key: None, ty, words: Vec::new() } };
    // The count alone never repeats in one process. The system's randomness covers forks and snapshots.
    let count = key.encryptions.fetch_add(1, Ordering::Relaxed).to_le_bytes();
    let fresh = if key.repeatable { None } else { Seed::from_os() };
    let seed = secrets.seed.derive("encryption", &[&count, fresh.as_ref().map_or(&[], |seed| seed.bytes())]);
    let (mut masks, mut noise) = (seed.derive("masks", &[]).stream(0), seed.derive("noise", &[]).stream(0));
    let mut words = vec![0; ty.digits() * LARGE];
    for (block, digit) in words.chunks_mut(LARGE).zip(digits) {
        let message = (u64::from(digit) << LOG_DELTA).wrapping_add(noise.noise(GLWE_NOISE));
        encrypt_lwe(&secrets.large, &mut masks, message, block);
    }
    Encrypted { key: Some(secrets.id), ty, words }
}

/// Decrypts a value of any type to its digits.
pub fn decrypt(key: &ClientKey, ciphertext: &Encrypted) -> Result<Zeroizing<Vec<u8>>> {
    let secrets = key.secrets.as_ref().ok_or(Error::NoRandomness)?;
    ciphertext.check(&secrets.id)?;
    let digit = |block: &[u64]| {
        let phase = block[N].wrapping_sub(dot(block, &secrets.large));
        (phase.wrapping_add(1 << (LOG_DELTA - 1)) >> LOG_DELTA) as u8
    };
    let digits = Zeroizing::new(ciphertext.words.chunks(LARGE).map(digit).collect::<Vec<_>>());
    let all = digits.iter().fold(0, |all, digit| all | digit);
    if all > ciphertext.ty.largest_digit() { Err(Error::Damaged) } else { Ok(digits) }
}

/// The small, the large and the squashing secret, for tests that measure noise.
pub fn secret_bits(key: &ClientKey) -> Result<[&[u64]; 3]> {
    key.secrets
        .as_ref()
        .map(|secrets| [&secrets.small[..], &secrets.large[..], &secrets.squashing[..]])
        .ok_or(Error::NoRandomness)
}
