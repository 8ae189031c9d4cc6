//! Hybrid key switching on a device (Han and Ki, "Better bootstrapping for approximate homomorphic encryption").

use super::cipher::Cipher;
use super::gadget::Gadget;
use crate::ring::{Basis, DeviceRing, Poly, Sum, Term};

/// A switching key on the device.
pub(crate) struct Key {
    /// The most primes of Q that it can switch.
    pub limbs: usize,
    /// A body and a mask for each digit.
    pub polys: Vec<Poly>,
}

/// The digits of a polynomial, from [`DeviceRing::mod_up`].
pub(crate) struct Digits {
    /// The polynomial's primes, and then P's.
    basis: Basis,
    digits: Vec<[Poly; 2]>,
}

impl Gadget {
    /// The digits of a polynomial in NTT form. Its coefficients may be known already.
    pub fn decompose(&self, ring: &DeviceRing, poly: &Poly, coefficients: Option<&Poly>) -> Digits {
        let basis = poly.basis().joined(&self.special);
        let coefficients = coefficients.cloned().unwrap_or_else(|| ring.inverse_ntt(poly));
        Digits { digits: ring.mod_up(poly, &coefficients, self.digit_limbs, &basis), basis }
    }

    /// P times a polynomial, which the ModDown of a key switch takes back to that polynomial.
    pub fn raised(&self, ring: &DeviceRing, poly: &Poly) -> Term {
        Term::Multiple(poly.clone(), ring.product_of(&self.special).product)
    }

    /// Switches the secret of a ciphertext of two parts. X then becomes X^`galois`.
    pub fn switch(&self, ring: &DeviceRing, key: &Key, cipher: &Cipher, galois: u32) -> Cipher {
        let addends = [Some(self.raised(ring, &cipher.0[0])), None];
        let parts = key.product(ring, &self.decompose(ring, &cipher.0[1], None), addends, galois);
        Cipher(parts.into()).mod_down(ring, cipher.limbs())
    }
}

impl Key {
    /// The gadget product: for a body and a mask, the sum of the digits times the key's, modulo QP.
    ///
    /// `addends` are added to them, and X then becomes X^`galois`.
    pub fn product(
        &self,
        ring: &DeviceRing,
        digits: &Digits,
        addends: [Option<Term>; 2],
        galois: u32,
    ) -> [Poly; 2] {
        let mut part = 0;
        addends.map(|addend| {
            let pairs = digits.digits.iter().zip(self.polys[part..].iter().step_by(2));
            let mut terms = Vec::with_capacity(2 * digits.digits.len() + 1);
            pairs.for_each(|(digit, key)| {
                terms.extend(digit.clone().map(|digit| Term::Product(digit, key.clone())))
            });
            terms.extend(addend);
            part += 1;
            ring.sum(&digits.basis, Sum { galois, ..terms.into() })
        })
    }
}
