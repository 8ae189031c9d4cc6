//! The secret and the public key: encryption and decryption.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use zeroize::Zeroizing;

use super::chain::{Chain, Words};
use super::sealed::Purpose;
use super::{Number, Scheme};
use crate::random::{Seed, Stream};
use crate::{Error, Result};

/// Tells one key set from another. It is public.
pub(super) type KeyId = [u8; 32];

/// Encrypted slots, on the host.
#[derive(Clone)]
pub struct Ciphertext<S> {
    pub(super) key: KeyId,
    /// The transforms of the body and the mask: the body plus the mask times the secret is the message.
    pub(super) words: Words,
    pub(super) scheme: PhantomData<S>,
}

impl<S> Ciphertext<S> {
    /// A hash of the ciphertext. Within one release, the same keys, inputs and program give the same on every device.
    pub fn digest(&self) -> [u8; 32] {
        blake3::hash(bytemuck::cast_slice(&self.words.0)).into()
    }

    /// The residues of the body and then the mask, as transforms. This is for tests, and may change in any release.
    #[doc(hidden)]
    pub fn residues(&self) -> &[u64] {
        &self.words.0
    }
}

impl<S> fmt::Debug for Ciphertext<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ciphertext").finish_non_exhaustive()
    }
}

/// The secret key, which encrypts and decrypts. It never goes to a device, and is wiped on drop.
pub struct ClientKey<S> {
    pub(crate) params: S,
    /// Absent if the operating system gave no randomness.
    secrets: Option<Secrets>,
    repeatable: bool,
    encryptions: AtomicU64,
}

pub(super) struct Secrets {
    pub id: KeyId,
    pub seed: Seed,
    /// The transform of the secret, in the primes of Q and P.
    pub secret: Words,
}

/// The transform of a polynomial with small coefficients, in the first `limbs` primes.
fn small(
    chain: &Chain,
    limbs: usize,
    mut sample: impl FnMut() -> i64,
    message: Option<&[u64]>,
    to: &mut [u64],
) {
    let coefficients = Zeroizing::new((0..chain.size).map(|_| sample()).collect::<Vec<_>>());
    chain.for_limbs(&mut to[..limbs * chain.size], |i, m, limb| {
        for (j, (word, &small)) in limb.iter_mut().zip(coefficients.iter()).enumerate() {
            *word = m.add(m.reduce_signed(small), message.map_or(0, |message| message[i * chain.size + j]));
        }
        chain.ntt(i).run(false, limb);
    });
}

/// Fills `to` with a body and a mask that hide a message's coefficients, or zero, under a secret's transform.
pub(super) fn encrypt(chain: &Chain, secret: &[u64], seed: &Seed, message: Option<&[u64]>, to: &mut [u64]) {
    let ((body, mask), size) = (to.split_at_mut(to.len() / 2), chain.size);
    let (masks, mut noise) = (seed.derive("masks", &[]), seed.derive("noise", &[]).stream(0));
    chain.for_limbs(mask, |i, m, limb| masks.stream(i).fill_below(m.q, limb));
    small(chain, body.len() / size, || noise.binomial(), message, body);
    chain.for_limbs(body, |i, m, limb| {
        for ((word, &a), &s) in limb.iter_mut().zip(&mask[i * size..]).zip(&secret[i * size..]) {
            *word = m.sub(*word, m.mul(a, s));
        }
    });
}

/// Some values as slots, if there are not too many.
pub(super) fn slots<S: Scheme, T: Number<S>>(params: &S, values: &[T]) -> Result<Vec<S::Slot>> {
    let slots = S::ROWS * params.chain().size / 2;
    if values.len() > slots {
        let count = values.len();
        return Err(Error::Invalid(format!(
            "{count} values do not fit {slots} slots; split them, or build the parameters with `slots({count})`"
        )));
    }
    Ok(values.iter().map(|value| value.into_slot()).collect())
}

impl<S: Scheme> ClientKey<S> {
    /// Makes a key from the operating system's randomness. Should it have none, any use gives [`Error::NoRandomness`].
    pub fn generate(params: &S) -> Self {
        Self::new(params, Seed::from_os(), false)
    }

    /// Makes the same key, and then the same ciphertexts, whenever it is given the same seed. This is for tests: anyone
    /// can guess such a key.
    pub fn insecure_from_seed(params: &S, seed: u64) -> Self {
        let chain = params.chain();
        let set = [chain.size as u64, chain.limbs as u64].into_iter().chain(chain.moduli.iter().map(|m| m.q));
        Self::new(
            params,
            Some(
                Seed::from_number(seed)
                    .derive("rlwe", &[&set.flat_map(u64::to_le_bytes).collect::<Vec<_>>()]),
            ),
            true,
        )
    }

    fn new(params: &S, seed: Option<Seed>, repeatable: bool) -> Self {
        let secrets = seed.map(|seed| {
            let (chain, mut stream) = (params.chain(), seed.derive("secret", &[]).stream(0));
            let mut secret = Words::zeros((chain.limbs + chain.special) * chain.size);
            small(chain, chain.limbs + chain.special, || stream.ternary(), None, &mut secret.0);
            Secrets { id: *seed.derive("key id", &[]).bytes(), seed, secret }
        });
        Self { params: params.clone(), secrets, repeatable, encryptions: AtomicU64::new(0) }
    }

    /// The key's parameters.
    pub fn params(&self) -> &S {
        &self.params
    }

    pub(super) fn secrets(&self) -> Result<&Secrets> {
        self.secrets.as_ref().ok_or(Error::NoRandomness)
    }

    /// A seed that has not been used before.
    fn fresh_seed(&self) -> Result<Seed> {
        let count = self.encryptions.fetch_add(1, Ordering::Relaxed).to_le_bytes();
        let fresh = if self.repeatable {
            Seed::from_number(0)
        } else {
            Seed::from_os().ok_or(Error::NoRandomness)?
        };
        Ok(self.secrets()?.seed.derive("encryption", &[&count, fresh.bytes()]))
    }

    pub(crate) fn fresh_stream(&self) -> Result<Stream> {
        Ok(self.fresh_seed()?.stream(0))
    }

    /// Encrypts values into the first slots, and zeros into the rest.
    pub fn encrypt<T: Number<S>>(&self, values: &[T]) -> Result<Ciphertext<S>> {
        let (chain, secrets) = (self.params.chain(), self.secrets()?);
        let message =
            Zeroizing::new(self.params.encode(&slots(&self.params, values)?, chain.limbs, Purpose::Sum)?);
        let mut words = Words::zeros(2 * message.len());
        encrypt(chain, &secrets.secret.0, &self.fresh_seed()?, Some(&message), &mut words.0);
        Ok(Ciphertext { key: secrets.id, words, scheme: PhantomData })
    }

    /// The coefficients of the body plus the mask times the secret.
    pub(crate) fn phase(&self, ciphertext: &Ciphertext<S>) -> Result<Words> {
        let (chain, secrets) = (self.params.chain(), self.secrets()?);
        if ciphertext.key != secrets.id {
            return Err(Error::OtherKeys);
        }
        let (body, mask) = ciphertext.words.0.split_at(ciphertext.words.0.len() / 2);
        let mut phase = Words::zeros(body.len());
        chain.for_limbs(&mut phase.0, |i, m, limb| {
            for (word, j) in limb.iter_mut().zip(i * chain.size..) {
                *word = m.add(body[j], m.mul(mask[j], secrets.secret.0[j]));
            }
            chain.ntt(i).run(true, limb);
        });
        Ok(phase)
    }

    /// Decrypts every slot. A ciphertext of other keys is an error, and so is one that has outgrown its modulus.
    ///
    /// A CKKS decryption carries noise that gives the key away: never share one with whoever has its ciphertext. See
    /// [`decrypt_with_flooding`](crate::ckks::ClientKey::decrypt_with_flooding).
    pub fn decrypt<T: Number<S>>(&self, ciphertext: &Ciphertext<S>) -> Result<Vec<T>> {
        self.params
            .decode(&self.phase(ciphertext)?.0)?
            .into_iter()
            .map(|slot| T::from_slot(&self.params, slot))
            .collect()
    }

    /// Makes the key with which anyone can encrypt. Every call gives the same one.
    pub fn public_key(&self) -> Result<PublicKey<S>> {
        let (chain, secrets) = (self.params.chain(), self.secrets()?);
        let mut zero = Words::zeros(2 * chain.limbs * chain.size);
        encrypt(chain, &secrets.secret.0, &secrets.seed.derive("public key", &[]), None, &mut zero.0);
        Ok(PublicKey { params: self.params.clone(), id: secrets.id, zero: Arc::new(zero) })
    }
}

impl<S: Scheme> fmt::Debug for ClientKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientKey").field("params", &self.params).finish_non_exhaustive()
    }
}

/// A key that encrypts, but cannot decrypt. Its ciphertexts start with about √N times the noise of the secret key's.
#[derive(Clone)]
pub struct PublicKey<S> {
    params: S,
    id: KeyId,
    zero: Arc<Words>,
}

impl<S: Scheme> PublicKey<S> {
    /// Encrypts values into the first slots, and zeros into the rest.
    pub fn encrypt<T: Number<S>>(&self, values: &[T]) -> Result<Ciphertext<S>> {
        let (chain, mut stream) =
            (self.params.chain(), Seed::from_os().ok_or(Error::NoRandomness)?.stream(0));
        let message =
            Zeroizing::new(self.params.encode(&slots(&self.params, values)?, chain.limbs, Purpose::Sum)?);
        let (mut blind, mut words) = (Words::zeros(message.len()), Words::zeros(2 * message.len()));
        small(chain, chain.limbs, || stream.ternary(), None, &mut blind.0);
        for ((part, zero), message) in words
            .0
            .chunks_mut(message.len())
            .zip(self.zero.0.chunks(message.len()))
            .zip([Some(&message[..]), None])
        {
            small(chain, chain.limbs, || stream.binomial(), message, part);
            chain.for_limbs(part, |i, m, limb| {
                limb.iter_mut()
                    .zip(i * chain.size..)
                    .for_each(|(word, j)| *word = m.add(*word, m.mul(blind.0[j], zero[j])));
            });
        }
        Ok(Ciphertext { key: self.id, words, scheme: PhantomData })
    }
}

impl<S: Scheme> fmt::Debug for PublicKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey").field("params", &self.params).finish_non_exhaustive()
    }
}
