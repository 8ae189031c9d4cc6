//! An evaluator's core: its ring and keys on a device, and key switching.

use std::collections::{BTreeMap, HashMap};

use super::pair::Pair;
use super::sealed::{Purpose, Scheme};
use super::server_key::ServerKey;
use crate::format::KeyId;
use crate::ring::{Automorphism, Basis, DeviceRing, Poly};
use crate::{Device, Error, Result};

/// The most keyed rotations that one rotation is made from. Each takes time and adds noise.
const HOPS: usize = 32;

pub struct Server<S> {
    pub(crate) params: S,
    pub(crate) ring: DeviceRing,
    pub(super) id: KeyId,
    /// By Galois element; 1 has the relinearisation's.
    keys: BTreeMap<u32, Poly>,
}

/// The basis of the first `limbs` primes.
pub(crate) fn first(limbs: usize) -> Basis {
    (0..limbs as u32).collect()
}

impl<S: Scheme> Server<S> {
    pub(super) fn new(key: &ServerKey<S>, device: &Device) -> Result<Self> {
        let (parts, chain) = (key.made.clone()?, key.params.chain());
        let ring = DeviceRing::new(device, chain.size, &chain.primes(chain.moduli.len()))?;
        let upload = |(galois, pairs): &(u32, Vec<Pair>)| {
            let pairs: Vec<_> = pairs.iter().map(|pair| &pair.words.0[..]).collect();
            Ok((*galois, ring.upload(&first(chain.limbs + chain.special), &pairs)?))
        };
        let keys: BTreeMap<_, _> = parts.switches.iter().map(upload).collect::<Result<_>>()?;
        ring.finish(keys.values())?;
        Ok(Self { params: key.params.clone(), ring, id: parts.id, keys })
    }

    /// A plaintext's transform.
    pub(super) fn plaintext(&self, values: &[S::Slot], limbs: usize, purpose: Purpose) -> Result<Poly> {
        let mut poly =
            self.ring.upload(&first(limbs), &[&self.params.to_coefficients(values, limbs, purpose)?])?;
        self.ring.transform(&mut poly, false)?;
        Ok(poly)
    }

    /// The digits of one part of some coefficients, as transforms in its primes and P's.
    pub(crate) fn digits(&self, coefficients: &Poly, part: usize) -> Result<Poly> {
        let chain = self.params.chain();
        let special = (chain.limbs..chain.limbs + chain.special).map(|prime| prime as u32);
        let basis: Basis = coefficients.basis.iter().copied().chain(special).collect();
        self.ring.mod_up(coefficients, part..part + 1, chain.special, &basis)
    }

    /// The digits of a transform's last part.
    pub(crate) fn last_digits(&self, poly: &Poly) -> Result<Poly> {
        self.digits(&self.ring.coefficients(poly, poly.parts - 1..poly.parts, 0)?, 0)
    }

    /// Switches the key of a ciphertext's last part, whose digits these are, and keeps `limbs` limbs. Keeping fewer than it
    /// has rescales in the same division. With `galois` 1 this relinearises; otherwise it applies that automorphism.
    pub(crate) fn switch(&self, poly: &Poly, digits: &Poly, galois: u32, limbs: usize) -> Result<Poly> {
        let key = self.keys.get(&galois).ok_or_else(|| {
            Error::Invalid(
                "the server key has no rotation keys; make it with `server_key_with_rotations`".into(),
            )
        })?;
        self.ring.mod_down(
            &self.ring.gadget_product(digits, key, poly, poly.parts - 1)?,
            limbs,
            Automorphism { galois },
        )
    }

    /// The fewest keyed automorphisms that make up a rotation.
    pub(super) fn route(&self, step: isize) -> Result<Vec<u32>> {
        let chain = self.params.chain();
        let (target, order) = (chain.galois(step), 2 * chain.size as u32);
        let hops: Vec<u32> = self
            .keys
            .keys()
            .copied()
            .filter(|&galois| galois != 1 && galois != chain.conjugation())
            .collect();
        let (mut routes, mut frontier) = (HashMap::from([(1, Vec::new())]), vec![1u32]);
        for _ in 0..=HOPS {
            if let Some(route) = routes.remove(&target) {
                return Ok(route);
            }
            for from in std::mem::take(&mut frontier) {
                for &hop in &hops {
                    let to = from.wrapping_mul(hop) % order;
                    if !routes.contains_key(&to) {
                        routes.insert(to, [&routes[&from][..], &[hop]].concat());
                        frontier.push(to);
                    }
                }
            }
        }
        Err(Error::Invalid(format!(
            "the rotation keys cannot make a step of {step} in {HOPS} rotations; add {step} to `server_key_with_rotations`"
        )))
    }
}
