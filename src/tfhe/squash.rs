//! Noise squashing: its key, its ciphertexts, and their decryption.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use lockstep_reference::cpu::{Level, SecretFactor, Workers};
use lockstep_reference::squash::{DIMENSION, DROPPED, LOG_DELTA, PARTS, SquashKey, decomposition, rows};
use lockstep_reference::tfhe::{N, Shape};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::ciphertext::KeySet;
use super::client_key::Secrets;
use super::params::SQUASH_NOISE;
use super::radix::Type;
use super::server_key::{Parts, entry_bit};
use super::{ClientKey, Fhe, Plain, ServerKey, plain};
use crate::fallible::zeros;
use crate::random::Seed;
use crate::{Error, Result};

/// A value to be squashed when it is computed, from [`Fhe::squash`].
#[derive(Clone, Debug)]
pub struct Squash<T>(pub(super) Fhe<T>);

impl<T: Plain> Fhe<T> {
    /// Asks [`compute`](super::Evaluator::compute) for this value as a [`Squashed`] ciphertext. The evaluator's key
    /// must be from [`ClientKey::server_key_with_squashing`].
    ///
    /// ```no_run
    /// use lockstep_fhe::Device;
    /// use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
    ///
    /// let client = ClientKey::generate(&Params::CLASSIC);
    /// let server = Evaluator::new(&client.server_key_with_squashing(), &Device::auto()?)?;
    /// let a = server.load(&client.encrypt(20u8))?;
    /// let squashed = server.compute((&a + 22).squash())?;
    /// assert_eq!(client.decrypt_squashed(&squashed)?, 42);
    /// # Ok::<(), lockstep_fhe::Error>(())
    /// ```
    #[must_use]
    pub fn squash(&self) -> Squash<T> {
        Squash(self.clone())
    }
}

/// A squashed value of any type.
#[derive(Clone)]
pub struct RawSquashed {
    pub(super) keys: KeySet,
    pub(super) ty: Type,
    pub(super) words: Vec<u128>,
}

/// An encrypted `T` modulo 2^128, whose noise is about 2^-64 of the modulus. That leaves the room that threshold
/// decryption needs for flooding. It can be decrypted, but not computed on.
#[derive(Clone)]
pub struct Squashed<T> {
    pub(super) raw: RawSquashed,
    plain: PhantomData<T>,
}

impl<T> Squashed<T> {
    pub(super) fn new(raw: RawSquashed) -> Self {
        Self { raw, plain: PhantomData }
    }

    /// One LWE ciphertext for each four bits, least significant first: 4096 mask words, and then the body. The body
    /// less the mask's product with the key is the four bits times 2^123, and the noise.
    pub fn blocks(&self) -> impl ExactSizeIterator<Item = &[u128]> {
        self.raw.words.chunks(DIMENSION + 1)
    }
}

impl<T: Plain> fmt::Debug for Squashed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Squashed<{}>", T::TYPE)
    }
}

impl ClientKey {
    /// [`server_key`](Self::server_key), with the key that [`Fhe::squash`] needs. That adds 0.8 GB for the classic
    /// set and 4.3 GB for the multi-bit one, on the host and again on the device.
    pub fn server_key_with_squashing(&self) -> ServerKey {
        let mut key = self.server_key();
        key.made =
            key.made.and_then(|parts| Ok(Parts { squashing: Some(Arc::new(squash_key(self)?)), ..parts }));
        key
    }

    /// Decrypts a squashed value. One of other keys is an error.
    pub fn decrypt_squashed<T: Plain>(&self, squashed: &Squashed<T>) -> Result<T> {
        let secrets = self.secrets()?;
        secrets.keys.admit(&squashed.raw.keys)?;
        let digits = |block: &[u128]| {
            let phase = phase(block, &secrets.squashing);
            let message = (phase.wrapping_add(1 << (LOG_DELTA - 1)) >> LOG_DELTA) as u8;
            [message & 3, message >> 2]
        };
        let digits = Zeroizing::new(squashed.blocks().flat_map(digits).collect::<Vec<_>>());
        let all = digits.iter().fold(0, |all, digit| all | digit);
        if all > T::TYPE.largest_digit() { Err(Error::Damaged) } else { Ok(plain::from_digits(&digits)) }
    }
}

/// A squashed block's body less its mask's product with the secret, which leaves the message and the noise.
pub(super) fn phase(block: &[u128], secret: &[u64]) -> u128 {
    let terms = block.iter().zip(secret).map(|(mask, &bit)| mask.wrapping_mul(bit.into()));
    terms.fold(block[DIMENSION], u128::wrapping_sub)
}

/// The key of the 128-bit bootstrap, as a backend takes it.
pub fn squash_key(client: &ClientKey) -> Result<SquashKey> {
    let (shape, secrets) = (client.params.shape(), client.secrets()?);
    let (mut words, level) = (zeros(SquashKey::length(shape))?, Level::detect()?);
    Workers::new(0)?.run(|| {
        fill(shape, secrets, level, &mut words);
        Ok(())
    })?;
    Ok(SquashKey::new(shape, words)?)
}

/// Encrypts each entry's bit m as a GGSW ciphertext. Each level's rows hold −m·s₀, −m·s₁ and m at its digit's weight.
fn fill(shape: Shape, secrets: &Secrets, level: Level, key: &mut [u128]) {
    let (masks, noise) =
        (Seed::public(&secrets.mask_seeds()[2]), secrets.seed.derive("squashing noise", &[]));
    let polynomials = secrets.squashing.as_chunks::<N>().0;
    let factors: Vec<_> = polynomials.iter().map(|secret| SecretFactor::new(level, secret)).collect();
    let ciphertexts = key.as_chunks_mut::<N>().0.as_chunks_mut::<PARTS>().0;
    ciphertexts.par_iter_mut().enumerate().for_each(|(index, [mask @ .., body])| {
        let (mut masks, mut noise) = (masks.stream(index), noise.stream(index));
        body.fill_with(|| noise.noise(SQUASH_NOISE) as i64 as u128);
        for (mask, factor) in mask.iter_mut().zip(&factors) {
            masks.fill(mask);
            factor.add_product(mask, body);
        }
        let (entry, row) = (index / rows(shape.kind), index % rows(shape.kind));
        let weight = DROPPED + decomposition(shape.kind).bits * (row / PARTS) as u32;
        let message = u128::from(entry_bit(shape.kind, &secrets.small, entry)) << weight;
        match polynomials.get(row % PARTS) {
            Some(secret) => body
                .iter_mut()
                .zip(secret)
                .for_each(|(word, &bit)| *word = word.wrapping_sub(message.wrapping_mul(bit.into()))),
            None => body[0] = body[0].wrapping_add(message),
        }
    });
}
