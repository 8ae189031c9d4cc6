//! Encryption by anyone. It works in one prime more than Q has, and divides by that, which leaves only a rounding's noise.

use std::fmt;
use std::sync::Arc;

use super::keys::message;
use super::pair::{Pairs, small};
use super::{Ciphertext, ClientKey, Number, Scheme};
use crate::fallible::Words;
use crate::format::KeyId;
use crate::random::Seed;
use crate::ring::Basis;
use crate::{Error, Result};

/// A key that encrypts, but cannot decrypt. Its ciphertexts start with about √N / 14 times the noise of the secret key's.
#[derive(Clone)]
pub struct PublicKey<S> {
    pub(super) params: S,
    pub(super) id: KeyId,
    /// In the primes of Q, and the first of P.
    pub(super) zero: Arc<Pairs>,
}

impl<S: Scheme> ClientKey<S> {
    /// Makes the key with which anyone can encrypt. Every call gives the same one.
    pub fn public_key(&self) -> Result<PublicKey<S>> {
        let (chain, secrets) = (self.params.chain(), self.secrets()?);
        let seed = [secrets.seed.derive("public key", &[])];
        let basis = Basis::first(self.params.most_limbs() + 1);
        let zero = Pairs::encrypt(chain, &basis, &secrets.secret, &seed, &[], |_| {})?;
        Ok(PublicKey { params: self.params.clone(), id: secrets.id, zero: Arc::new(zero) })
    }
}

impl<S: Scheme> PublicKey<S> {
    /// The key's parameters.
    pub fn params(&self) -> &S {
        &self.params
    }

    /// Encrypts values into the first slots, and zeros into the rest.
    pub fn encrypt<T: Number<S>>(&self, values: &[T]) -> Result<Ciphertext<S>> {
        let (chain, mut message) = (self.params.chain(), message(&self.params, values)?);
        let limbs = self.params.most_limbs();
        let (size, kept, last) = (chain.size, message.len(), &chain.moduli[limbs]);
        let mut stream = Seed::from_os().ok_or(Error::NoRandomness)?.stream(0);
        let (mut blind, mut wide) = (Words::zeros(kept + size)?, Words::zeros(kept + size)?);
        let mut pairs = Pairs::zeros(chain, &Basis::first(limbs), 1)?;
        small(chain, || stream.ternary(), &[], &mut blind);
        chain.for_limbs(&mut message, |_, m, limb| {
            limb.iter_mut().for_each(|word| *word = m.mul(*word, last.q))
        });
        for ((part, zero), message) in
            pairs.words.chunks_mut(kept).zip(self.zero.parts(chain, 0)).zip([&message[..], &[]])
        {
            small(chain, || stream.binomial(), message, &mut wide);
            chain.for_limbs(&mut wide, |i, m, limb| {
                limb.iter_mut()
                    .zip(i * size..)
                    .for_each(|(word, j)| *word = m.add(*word, m.mul(blind[j], zero[j])));
            });
            let (wide, remainder) = wide.split_at_mut(kept);
            chain.ntt(limbs).run(true, remainder);
            let mut remainder = remainder.iter().map(|&word| last.centred(word));
            small(chain, || remainder.next().unwrap_or(0), &[], part);
            chain.for_limbs(part, |i, m, limb| {
                let inverse = m.factor(m.inverse(last.q));
                limb.iter_mut()
                    .zip(&wide[i * size..])
                    .for_each(|(word, &wide)| *word = m.scale(m.sub(wide, *word), inverse));
            });
        }
        Ok(Ciphertext::fresh::<T>(&self.params, self.id, pairs))
    }
}

impl<S: Scheme> fmt::Debug for PublicKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey").field("params", &self.params).finish_non_exhaustive()
    }
}
