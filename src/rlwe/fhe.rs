//! Encrypted slots on a device, and their arithmetic and rotations.

use std::fmt;
use std::sync::Arc;

use super::Scheme;
use super::gain::Gain;
use super::operators::Side;
use super::sealed::Purpose;
use super::server::Server;
use crate::ring::{Automorphism, Poly, Term, minus_one, one};
use crate::{Error, Result};

/// Encrypted slots to compute on, from [`Evaluator::load`](super::Evaluator::load). Cloning is cheap.
///
/// `+`, `-` and `*` work slot by slot, with another value, a scalar, or a slice of clear numbers. They queue their work on
/// the device, and take care of relinearisation, rescaling and levels. They cannot fail: a mistake is carried in the
/// result, to be returned from [`compute`](super::Evaluator::compute).
#[derive(Clone)]
pub struct Fhe<S> {
    pub(crate) server: Arc<Server<S>>,
    pub(super) poly: Result<Arc<Poly>>,
    pub(super) gain: Gain,
}

impl<S> fmt::Debug for Fhe<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fhe").finish_non_exhaustive()
    }
}

impl<S: Scheme> Fhe<S> {
    pub(super) fn poly_of(&self, server: &Arc<Server<S>>) -> Result<&Arc<Poly>> {
        let poly = self.poly.as_ref().map_err(Error::clone)?;
        if Arc::ptr_eq(&self.server, server) {
            Ok(poly)
        } else {
            Err(Error::Invalid("a value belongs to another evaluator".into()))
        }
    }

    /// The result of an operation on this value. A mistake of its own gets the operation's name.
    pub(crate) fn apply<P: Into<Arc<Poly>>>(
        &self,
        name: &'static str,
        operation: impl FnOnce(&Server<S>, &Arc<Poly>) -> Result<P>,
    ) -> Self {
        self.apply_with_gain(name, self.gain.clone(), operation)
    }

    /// [`apply`](Self::apply), for an operation that multiplies the noise.
    pub(super) fn apply_with_gain<P: Into<Arc<Poly>>>(
        &self,
        name: &'static str,
        gain: Gain,
        operation: impl FnOnce(&Server<S>, &Arc<Poly>) -> Result<P>,
    ) -> Self {
        let poly = self.poly_of(&self.server).and_then(|poly| operation(&self.server, poly)).map(Into::into);
        let fresh =
            poly.as_ref().map(|poly| Gain::fresh(&self.server.params, poly.basis.len())).unwrap_or_default();
        Self {
            server: self.server.clone(),
            poly: poly.map_err(|error| error.within(name)),
            gain: gain.max(fresh),
        }
    }

    /// The primes that the value has left.
    pub(crate) fn limbs(&self) -> Option<usize> {
        self.poly.as_ref().ok().map(|poly| poly.basis.len())
    }

    /// This value and another, at the lower of their levels.
    fn aligned(&self, other: &Self) -> Result<[Arc<Poly>; 2]> {
        let (a, b) = (self.poly_of(&self.server)?, other.poly_of(&self.server)?);
        let limbs = a.basis.len().min(b.basis.len());
        let lower = |x: &Arc<Poly>| {
            if x.basis.len() == limbs {
                Ok(x.clone())
            } else {
                S::lower(&self.server, x, limbs).map(Arc::new)
            }
        };
        Ok([lower(a)?, lower(b)?])
    }

    /// One value in every slot, or some in the first slots.
    fn plain(&self, side: &Side<'_, S>) -> Result<Vec<S::Slot>> {
        match side {
            Side::Scalar(value) => Ok(vec![*value; S::ROWS * self.server.params.chain().size / 2]),
            Side::Slots(values) => values.clone(),
            Side::Encrypted(_) => Err(Error::Internal("a ciphertext was taken for a plaintext".into())),
        }
    }

    fn constant(&self, side: &Side<'_, S>, limbs: usize, purpose: Purpose) -> Result<Option<Vec<u64>>> {
        if let Side::Scalar(value) = side {
            self.server.params.constant(*value, limbs, purpose)
        } else {
            Ok(None)
        }
    }

    pub(super) fn add_side(&self, side: &Side<'_, S>, subtract: bool) -> Self {
        let gain =
            if let Side::Encrypted(other) = side { self.gain.plus(&other.gain) } else { self.gain.clone() };
        self.apply_with_gain(if subtract { "sub" } else { "add" }, gain, |server, a| {
            let (ring, limbs, sign) = (&server.ring, a.basis.len(), if subtract { minus_one } else { one });
            if let Side::Encrypted(other) = side {
                let [a, b] = self.aligned(other)?;
                return ring.combine(a.basis.len(), &[Term(&a, &one), Term(&b, &sign)]);
            }
            if let Some(residues) = self.constant(side, limbs, Purpose::Sum)? {
                let signed: Vec<_> = residues
                    .iter()
                    .zip(&server.params.chain().moduli)
                    .map(|(&x, m)| m.mul(x, sign(m)))
                    .collect();
                return ring.linear(limbs, &[Term(a, &one)], Some(&signed), Automorphism::IDENTITY);
            }
            let plaintext = server.plaintext(&self.plain(side)?, limbs, Purpose::Sum)?;
            ring.combine(limbs, &[Term(a, &one), Term(&plaintext, &sign)])
        })
    }

    pub(super) fn mul_side(&self, side: &Side<'_, S>) -> Self {
        let params = &self.server.params;
        let integer = if let Side::Scalar(value) = side { params.integer(*value) } else { None };
        let gain = match (side, integer) {
            (Side::Encrypted(other), _) => (&self.gain).max(&other.gain).after_product(params),
            (_, Some(integer)) => self.gain.times(integer.unsigned_abs()),
            _ => self.gain.after_product(params),
        };
        self.apply_with_gain("mul", gain, |server, a| {
            let (ring, limbs) = (&server.ring, a.basis.len());
            if let Side::Encrypted(other) = side {
                let [a, b] = self.aligned(other)?;
                return S::multiply(server, &a, &b);
            }
            if let Some(integer) = integer {
                return ring.combine(limbs, &[Term(a, &|m| m.reduce_signed(integer))]);
            }
            let product = match self.constant(side, limbs, Purpose::Product)? {
                Some(residues) => {
                    let moduli = &server.params.chain().moduli;
                    let residue = |m: &_| {
                        moduli.iter().zip(&residues).find(|pair| pair.0 == m).map_or(0, |pair| *pair.1)
                    };
                    ring.combine(limbs, &[Term(a, &residue)])?
                }
                None => {
                    ring.tensor(a, &server.plaintext(&self.plain(side)?, limbs, Purpose::Product)?, None)?
                }
            };
            S::rescale(server, product)
        })
    }

    pub(super) fn negated(&self) -> Self {
        self.apply("neg", |server, a| server.ring.combine(a.basis.len(), &[Term(a, &minus_one)]))
    }

    /// The slots rotated to the left: slot `i` gets slot `i + step`, in a cycle. In BFV, each of the two rows rotates.
    ///
    /// A step without its own key is made from up to 32 that have one.
    #[must_use]
    pub fn rotate(&self, step: isize) -> Self {
        self.apply("rotate", |server, a| automorphisms(server, a, None, &server.route(step)?))
    }

    /// The same values at the last level, which makes a result's file the smallest. It can still be added to and rotated.
    #[must_use]
    pub fn compress(&self) -> Self {
        self.apply("compress", |server, a| match server.params.last_level() {
            limbs if limbs < a.basis.len() => S::lower(server, a, limbs).map(Arc::new),
            _ => Ok(a.clone()),
        })
    }

    /// Conjugates the slots, or swaps their rows.
    pub(crate) fn reflect(&self, name: &'static str) -> Self {
        self.apply(name, |server, a| automorphisms(server, a, None, &[server.params.chain().conjugation()]))
    }
}

/// Applies automorphisms in turn. `digits` are those of the ciphertext's mask, if they are known.
pub(super) fn automorphisms<S: Scheme>(
    server: &Server<S>,
    poly: &Arc<Poly>,
    mut digits: Option<&Poly>,
    route: &[u32],
) -> Result<Arc<Poly>> {
    route.iter().try_fold(poly.clone(), |poly, &galois| {
        let switch = |digits: &Poly| server.switch(&poly, digits, galois, poly.basis.len()).map(Arc::new);
        digits.take().map_or_else(|| switch(&server.last_digits(&poly)?), switch)
    })
}
