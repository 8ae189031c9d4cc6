//! A ciphertext's polynomials on a device, and the steps on them that know nothing of scales or noise.

use crate::ring::{Basis, DeviceRing, Poly, Scalar, Sum, Term};

/// The coefficients of a polynomial in the secret, in NTT form, modulo the first primes of Q. It has two parts, or three
/// until it is relinearised.
#[derive(Clone)]
pub struct Cipher(pub Vec<Poly>);

impl Cipher {
    pub fn basis(&self) -> &Basis {
        self.0[0].basis()
    }

    pub fn limbs(&self) -> usize {
        self.basis().len()
    }

    /// The same ciphertext modulo some of its primes.
    pub fn modulo(&self, basis: &Basis) -> Self {
        Self(self.0.iter().map(|part| part.modulo(basis)).collect())
    }

    /// The sum of multiples of some ciphertexts, modulo `basis`. One that lacks a prime must have a multiple of that prime as
    /// its factor.
    pub fn combination(ring: &DeviceRing, basis: &Basis, terms: &[(&Self, Scalar)]) -> Self {
        let part = |degree: usize| {
            let own = terms.iter().filter_map(|(cipher, factor)| Some((cipher.0.get(degree)?, factor)));
            ring.sum(basis, own.map(|(poly, factor)| Term::Multiple(poly.clone(), factor.clone())))
        };
        Self((0..terms.iter().map(|term| term.0.0.len()).max().unwrap_or(2)).map(part).collect())
    }

    pub fn times(&self, ring: &DeviceRing, factor: Scalar) -> Self {
        Self::combination(ring, self.basis(), &[(self, factor)])
    }

    /// The sum with a multiple of a plaintext, and a constant polynomial.
    pub fn plus_plain(&self, ring: &DeviceRing, plaintext: Option<Term>, constant: Scalar) -> Self {
        let mut parts = self.0.clone();
        parts[0] = ring
            .sum(self.basis(), Sum { constant, ..[Term::of(&parts[0])].into_iter().chain(plaintext).into() });
        Self(parts)
    }

    pub fn times_plain(&self, ring: &DeviceRing, plaintext: &Poly) -> Self {
        Self(ring.tensor(&self.0, std::slice::from_ref(plaintext)))
    }

    /// Divides by the primes after the first `limbs`, and rounds.
    pub fn mod_down(&self, ring: &DeviceRing, limbs: usize) -> Self {
        Self(self.0.iter().map(|part| ring.mod_down(part, limbs)).collect())
    }
}
