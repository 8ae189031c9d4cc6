//! The keys that relinearise and rotate, by hybrid key switching (Han and Ki, "Better bootstrapping for approximate
//! homomorphic encryption").

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use lockstep_reference::rns::galois_source;

use super::chain::Chain;
use super::keys::Secrets;
use super::pair::Pair;
use super::{ClientKey, Scheme};
use crate::Result;
use crate::fallible::Words;
use crate::format::KeyId;

/// What an [`Evaluator`](super::Evaluator) needs to compute. It cannot decrypt. Clones share their memory.
#[derive(Clone)]
pub struct ServerKey<S> {
    pub(super) params: S,
    pub(super) made: Result<Arc<Parts>>,
}

pub(super) struct Parts {
    pub id: KeyId,
    /// By Galois element. Element 1 needs no key, and stands for the relinearisation's.
    pub switches: Vec<(u32, Vec<Pair>)>,
}

impl<S: Scheme> ServerKey<S> {
    /// The key's parameters.
    pub fn params(&self) -> &S {
        &self.params
    }
}

impl<S: Scheme> fmt::Debug for ServerKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerKey").field("params", &self.params).finish_non_exhaustive()
    }
}

impl<S: Scheme> ClientKey<S> {
    /// Makes the key for arithmetic, without rotations.
    pub fn server_key(&self) -> ServerKey<S> {
        self.server_key_for([])
    }

    /// Makes the key for arithmetic, for rotations by these steps and their sums, and for conjugating or swapping rows.
    /// Each step adds as much to the key as the arithmetic takes. If memory runs out, the key's first use says so.
    pub fn server_key_with_rotations(&self, steps: &[isize]) -> ServerKey<S> {
        let chain = self.params.chain();
        self.server_key_for(steps.iter().map(|&step| chain.galois(step)).chain([chain.conjugation()]))
    }

    fn server_key_for(&self, elements: impl IntoIterator<Item = u32>) -> ServerKey<S> {
        let elements: BTreeSet<u32> = elements.into_iter().chain([1]).collect();
        let made = self.secrets().and_then(|secrets| {
            let switch = |galois: u32| Ok((galois, switching_key(self.params.chain(), secrets, galois)?));
            Ok(Arc::new(Parts {
                id: secrets.id,
                switches: elements.into_iter().map(switch).collect::<Result<_>>()?,
            }))
        });
        ServerKey { params: self.params.clone(), made }
    }
}

/// A pair for each digit of Q, which holds P times the old secret in that digit's limbs, and zero in the others.
///
/// Relinearisation switches from s² to s. A rotation switches from s to the secret that its automorphism takes to s. So the
/// automorphism comes last, and rotations of one value can share its digits.
fn switching_key(chain: &Chain, secrets: &Secrets, galois: u32) -> Result<Vec<Pair>> {
    let (size, secret) = (chain.size, &secrets.secret.0[..]);
    let mut new = Words::zeros(secret.len())?;
    chain.for_limbs(&mut new.0, |i, _, limb| {
        secret[i * size..][..size]
            .iter()
            .enumerate()
            .for_each(|(j, &word)| limb[galois_source(j, galois, size)] = word);
    });
    let special = &chain.primes(chain.limbs + chain.special)[chain.limbs..];
    let pair = |digit: usize| {
        let seed =
            secrets.seed.derive("switching key", &[&galois.to_le_bytes(), &(digit as u64).to_le_bytes()]);
        let mut pair = Pair::encrypt(chain, chain.limbs + chain.special, &new.0, &seed, &[])?;
        for i in digit * chain.special..chain.limbs.min((digit + 1) * chain.special) {
            let m = &chain.moduli[i];
            let p = m.factor(m.product(special.iter().copied()));
            for (word, &s) in pair.words.0[i * size..][..size].iter_mut().zip(&secret[i * size..]) {
                *word = m.add(*word, m.scale(if galois == 1 { m.mul(s, s) } else { s }, p));
            }
        }
        Ok(pair)
    };
    (0..chain.digits()).map(pair).collect()
}
