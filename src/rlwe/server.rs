//! An evaluator's core: its ring and keys on a device, and key switching.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::cipher::Cipher;
use super::gadget::Gadget;
use super::routes::Routes;
use super::sealed::Scheme;
use super::server_key::ServerKey;
use crate::format::KeyId;
use crate::ring::{Basis, DeviceRing, Poly, Sum, Term};
use crate::{Device, Error, Result};

/// The most keyed rotations that one rotation is made from. Each takes time and adds noise.
const HOPS: usize = 32;

/// A switching key on the device.
struct Key {
    /// The most primes of Q that it can switch.
    limbs: usize,
    /// A body and a mask for each digit.
    polys: Vec<Poly>,
}

/// The digits of a polynomial, from [`DeviceRing::mod_up`].
pub(crate) struct Digits {
    /// The polynomial's primes, and then P's.
    basis: Basis,
    digits: Vec<[Poly; 2]>,
}

pub struct Server<S> {
    pub(crate) params: S,
    pub(crate) ring: DeviceRing,
    pub(super) id: KeyId,
    /// By Galois element; 1 has the relinearisation's.
    keys: BTreeMap<u32, Key>,
    pub(crate) relinearisation: Gadget,
    pub(crate) rotations: Gadget,
    /// The step of each rotation key, with its primes.
    steps: Vec<(usize, usize)>,
    /// By period and number of keys.
    routes: Mutex<HashMap<(usize, usize), Arc<Routes>>>,
    /// The matrices that have been prepared here, and may be alive.
    pub(super) matrices: Mutex<Vec<Weak<dyn Any + Send + Sync>>>,
}

impl<S: Scheme> Server<S> {
    pub(super) fn new(key: &ServerKey<S>, device: &Device) -> Result<Self> {
        let (parts, chain) = (key.made.clone()?, key.params.chain());
        let ring = DeviceRing::new(device, chain.size, &chain.primes(chain.moduli.len()))?;
        let mut keys = BTreeMap::new();
        for ((&galois, &limbs), pairs) in parts.layout.limbs.iter().zip(&parts.switches) {
            let polys = ring.upload(&pairs.basis, 2 * pairs.count(chain), 0, pairs.clone())?;
            keys.insert(galois, Key { limbs, polys });
        }
        ring.finish(keys.values().map(|key| &key.polys[0]))?;
        let with_key = |(step, galois): (usize, usize)| Some((step, keys.get(&(galois as u32))?.limbs));
        Ok(Self {
            steps: super::chain::slot_exponents(chain.size)
                .enumerate()
                .skip(1)
                .filter_map(with_key)
                .collect(),
            params: key.params.clone(),
            ring,
            id: parts.id,
            keys,
            relinearisation: Gadget::standard(chain),
            rotations: parts.layout.rotations.clone(),
            routes: Mutex::default(),
            matrices: Mutex::default(),
        })
    }

    /// Slots in a row.
    pub(crate) fn row_length(&self) -> usize {
        self.ring.size() / 2
    }

    /// The digits of a polynomial in NTT form. Its coefficients may be known already.
    pub(crate) fn digits(&self, gadget: &Gadget, poly: &Poly, coefficients: Option<&Poly>) -> Digits {
        let basis = poly.basis().joined(&gadget.special);
        let coefficients = coefficients.cloned().unwrap_or_else(|| self.ring.inverse_ntt(poly));
        Digits { digits: self.ring.mod_up(poly, &coefficients, gadget.digit_limbs, &basis), basis }
    }

    fn key(&self, galois: u32, limbs: usize) -> Result<&Key> {
        match self.keys.get(&galois) {
            Some(key) if key.limbs >= limbs => Ok(key),
            Some(_) => Err(Error::Invalid(format!(
                "the server key is cut below this value's depth; give `server_key_for` a rotation with a depth of {}",
                limbs - self.params.fewest_limbs()
            ))),
            None => Err(Error::Invalid(
                "the server key has no rotation keys; make it with `server_key_with_rotations`".into(),
            )),
        }
    }

    /// The gadget product of hybrid key switching: for a body and a mask, the sum of the digits times the key's, modulo QP.
    ///
    /// `addends` are added to them, and X then becomes X^`then_galois`.
    pub(crate) fn gadget_product(
        &self,
        digits: &Digits,
        galois: u32,
        addends: [Option<Term>; 2],
        then_galois: u32,
    ) -> Result<[Poly; 2]> {
        let limbs = digits.digits.iter().map(|[own, _]| own.basis().len()).sum();
        let key = self.key(galois, limbs)?;
        let mut part = 0;
        Ok(addends.map(|addend| {
            let pairs = digits.digits.iter().zip(key.polys[part..].iter().step_by(2));
            let products =
                pairs.flat_map(|(digit, key)| digit.clone().map(|digit| Term::Product(digit, key.clone())));
            part += 1;
            self.ring.sum(&digits.basis, Sum { galois: then_galois, ..products.chain(addend).into() })
        }))
    }

    /// P times a polynomial, which the ModDown of a key switch takes back to that polynomial.
    pub(crate) fn raised(&self, gadget: &Gadget, poly: &Poly) -> Term {
        Term::Multiple(poly.clone(), self.ring.product_of(&gadget.special).product)
    }

    /// Takes three parts to two, and keeps `limbs` limbs. Keeping fewer than it has rescales in the same division.
    /// `coefficients` are those of the last part, if they are known.
    pub(crate) fn relinearise(
        &self,
        cipher: &Cipher,
        coefficients: Option<&Poly>,
        limbs: usize,
    ) -> Result<Cipher> {
        let [body, mask, square] = &cipher.0[..] else { return Ok(cipher.mod_down(&self.ring, limbs)) };
        let gadget = &self.relinearisation;
        let addends = [body, mask].map(|part| Some(self.raised(gadget, part)));
        let parts = self.gadget_product(&self.digits(gadget, square, coefficients), 1, addends, 1)?;
        Ok(Cipher(parts.into()).mod_down(&self.ring, limbs))
    }

    /// Applies automorphisms in turn to a ciphertext of two parts.
    pub(crate) fn automorphisms(&self, cipher: &Cipher, route: &[u32]) -> Result<Cipher> {
        let gadget = &self.rotations;
        route.iter().try_fold(cipher.clone(), |Cipher(parts), &galois| {
            self.key(galois, cipher.limbs())?;
            let addends = [Some(self.raised(gadget, &parts[0])), None];
            let parts = self.gadget_product(&self.digits(gadget, &parts[1], None), galois, addends, 1)?;
            Ok(Cipher(parts.iter().map(|part| self.ring.mod_down(part, cipher.limbs(), galois)).collect()))
        })
    }

    /// The routes of rotations for a value with `limbs` primes, whose slots repeat with this period.
    pub(crate) fn routes(&self, period: usize, limbs: usize) -> Arc<Routes> {
        let usable = || self.steps.iter().filter(|step| step.1 >= limbs).map(|step| step.0);
        let mut known = self.routes.lock();
        known
            .entry((period, usable().count()))
            .or_insert_with(|| Arc::new(Routes::new(period, usable())))
            .clone()
    }

    /// The fewest keyed automorphisms that make up a rotation.
    pub(super) fn route(&self, step: isize, limbs: usize) -> Result<Vec<u32>> {
        let chain = self.params.chain();
        match chain.galois(step) {
            1 => return Ok(Vec::new()),
            galois if self.key(galois, limbs).is_ok() => return Ok(vec![galois]),
            _ => {}
        }
        let hops = self.routes(self.row_length(), limbs).hops(step).filter(|hops| hops.len() <= HOPS);
        hops.map(|hops| hops.into_iter().map(|hop| chain.galois(hop as isize)).collect()).ok_or_else(|| {
            Error::Invalid(format!(
                "the rotation keys cannot make a step of {step} in {HOPS} rotations; add {step} to {}",
                self.key_advice(limbs)
            ))
        })
    }

    /// The call that makes rotation keys for a value with `limbs` primes.
    pub(super) fn key_advice(&self, limbs: usize) -> String {
        if self.keys.values().all(|key| key.limbs >= limbs) {
            "`server_key_with_rotations`".into()
        } else {
            format!("`server_key_for`, with a depth of {}", limbs - self.params.fewest_limbs())
        }
    }
}
