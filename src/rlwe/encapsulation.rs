//! The keys of a bootstrap: their shapes, the sparse secret, and ModRaise.
//!
//! The secret is dense. For ModRaise alone, a ciphertext is switched to a sparse one and back (Bossuat, Troncoso-Pastoriza and
//! Hubaux, "Bootstrapping for approximate homomorphic encryption with negligible failure-probability by using sparse-secret
//! encapsulation").

use std::collections::BTreeSet;

use zeroize::Zeroizing;

use super::chain::Chain;
use super::cipher::Cipher;
use super::gadget::Gadget;
use super::galois::{GaloisKeys, Order};
use super::key_layout::{KeyShape, Switch};
use super::switching::Key;
use crate::random::Seed;
use crate::ring::{Basis, DeviceRing, Term};

/// The coefficients of the sparse secret that are not zero.
pub(crate) const WEIGHT: usize = 32;
/// By Lattigo's estimate, a secret of that weight has 128 bits of security in a ring of at least this size, under a modulus of
/// at most [`MOST_SECURE_BITS`].
pub(crate) const LEAST_SECURE_SIZE: usize = 1 << 16;
const MOST_SECURE_BITS: u32 = 121;

/// The rotations that a bootstrap has keys for, in the [twisted order](Order::Twisted). It can also conjugate.
#[derive(Clone)]
pub struct BootstrapLayout {
    pub(crate) steps: Vec<isize>,
    /// The most primes that a value has before ModRaise.
    pub(crate) low_limbs: usize,
}

/// The gadget of the key to the sparse secret, and of the one back. Each has one digit, and the first prime of P alone.
fn one_digit(chain: &Chain, limbs: usize) -> Gadget {
    Gadget { digit_limbs: limbs, special: Basis::from(&[chain.limbs as u32][..]) }
}

/// The only encryption under the sparse secret. It has the first prime of Q and the first of P, and no others.
fn to_sparse(chain: &Chain) -> KeyShape {
    KeyShape { switch: Switch::ToSparse, limbs: 1, gadget: one_digit(chain, 1) }
}

/// Whether the key to the sparse secret gives 128-bit security.
pub(crate) fn is_secure(chain: &Chain) -> bool {
    let shape = to_sparse(chain);
    let bits = shape.basis().iter().map(|&prime| chain.moduli[prime as usize].q.ilog2() + 1).sum::<u32>();
    chain.size >= LEAST_SECURE_SIZE && bits <= MOST_SECURE_BITS
}

impl BootstrapLayout {
    fn elements(&self, chain: &Chain) -> BTreeSet<u32> {
        let rotations = self.steps.iter().map(|&step| Order::Twisted.galois(chain, step));
        rotations.chain([chain.conjugation()]).collect()
    }

    /// The primes of Q and the gadget of the Galois keys before ModRaise, and of those after it.
    fn sides(&self, chain: &Chain) -> [(usize, Gadget); 2] {
        [(self.low_limbs, Gadget::cheapest(chain, self.low_limbs)), (chain.limbs, Gadget::standard(chain))]
    }

    /// Every key, in the order of a file.
    pub(super) fn shapes(&self, chain: &Chain) -> Vec<KeyShape> {
        let back = KeyShape {
            switch: Switch::FromSparse,
            limbs: chain.limbs,
            gadget: one_digit(chain, chain.limbs),
        };
        let mut shapes = vec![to_sparse(chain), back];
        for (limbs, gadget) in self.sides(chain) {
            let shape = |galois| KeyShape { switch: Switch::Galois(galois), limbs, gadget: gadget.clone() };
            shapes.extend(self.elements(chain).into_iter().map(shape));
        }
        shapes
    }

    /// Sorts the keys that have those [`shapes`](Self::shapes).
    pub(super) fn assemble(
        &self,
        chain: &Chain,
        mut keys: impl Iterator<Item = Key>,
    ) -> Option<BootstrapKeys> {
        let (to_sparse, from_sparse) = (keys.next()?, keys.next()?);
        let [low, high] = self.sides(chain).map(|(_, gadget)| {
            let keys = self.elements(chain).into_iter().zip(&mut keys).collect();
            GaloisKeys::new(chain, gadget, Order::Twisted, keys)
        });
        Some(BootstrapKeys { low, high, to_sparse, from_sparse })
    }
}

/// The coefficients of the sparse secret, by selection sampling, in which nothing secret steers a branch or an index.
pub(super) fn sparse_secret(seed: &Seed, size: usize) -> Zeroizing<Vec<i64>> {
    let mut words = Zeroizing::new(vec![0u64; size]);
    seed.derive("sparse secret", &[]).stream(0).fill(&mut words);
    let mut wanted = WEIGHT as u64;
    let coefficient = |(&word, left): (&u64, u128)| {
        // The last bit is the sign, and the others choose one of the places that are left.
        let place = ((u128::from(word >> 1) * left) >> 63) as u64;
        let is_taken = place.wrapping_sub(wanted) >> 63;
        wanted -= is_taken;
        is_taken as i64 * (1 - 2 * (word & 1) as i64)
    };
    Zeroizing::new(words.iter().zip((1..=size as u128).rev()).map(coefficient).collect())
}

/// The keys of a bootstrap on a device.
pub(crate) struct BootstrapKeys {
    /// For the steps before ModRaise.
    pub low: GaloisKeys,
    /// For those after it.
    pub high: GaloisKeys,
    to_sparse: Key,
    from_sparse: Key,
}

impl BootstrapKeys {
    /// ModRaise, from the first prime q to `limbs` primes. Each coefficient of the plaintext gains a multiple of q, of at
    /// most half the sparse secret's weight.
    pub fn mod_raise(&self, ring: &DeviceRing, chain: &Chain, cipher: &Cipher, limbs: usize) -> Cipher {
        let gadget = one_digit(chain, 1);
        let sparse = gadget.switch(ring, &self.to_sparse, cipher, 1);
        let basis = gadget.basis(limbs);
        // The mask stays under q, so it is a single digit however many primes it has.
        let [body, mask] = [(0, &Basis::first(limbs)), (1, &basis)]
            .map(|(part, basis)| ring.extend(&ring.inverse_ntt(&sparse.0[part]), basis));
        let parts = [Some(gadget.raised(ring, &body)), None].into_iter().zip(&self.from_sparse.polys);
        let switched = parts.map(|(addend, key)| {
            ring.sum(&basis, [Term::Product(mask.clone(), key.clone())].into_iter().chain(addend))
        });
        Cipher(switched.collect()).mod_down(ring, limbs)
    }
}

#[cfg(test)]
mod tests {
    use super::{Chain, Seed, WEIGHT, is_secure, sparse_secret};
    use crate::rlwe::chain::Layout;

    #[test]
    fn a_ring_that_is_secure_for_the_dense_secret_may_be_too_small_for_the_sparse_one() {
        let secure =
            |size| is_secure(&Chain::new(&Layout::new(size, &[60, 60], &[60], true), 0, None).unwrap());
        assert_eq!([1 << 15, 1 << 16, 1 << 17].map(secure), [false, true, true]);
    }

    #[test]
    fn the_sparse_secret_has_its_weight_in_uniform_places_with_even_signs() {
        let (mut quarters, mut sum) = ([0i64; 4], 0);
        for number in 0..500 {
            let secret = sparse_secret(&Seed::from_number(number), 1024);
            assert_eq!(secret.iter().map(|c| c * c).sum::<i64>(), WEIGHT as i64);
            secret.iter().enumerate().for_each(|(place, c)| quarters[place / 256] += c.abs());
            sum += secret.iter().sum::<i64>();
        }
        // Each bound is five standard deviations.
        assert!(quarters.iter().all(|count| (count - 4000).abs() < 275), "{quarters:?}");
        assert!(sum.abs() < 635, "{sum}");
    }
}
