//! BFV's parameters, and their choice.

use std::sync::Arc;

use lockstep_reference::rns::{is_prime, ring_primes};

use crate::rlwe::chain::{Chain, Layout, PRIME_BITS, secure_bits, sizes, special_bits};
use crate::rlwe::linear_algebra::{rotations_for_matrix, rotations_for_sums};
use crate::{Error, Result};

/// The most bits in a plaintext modulus.
const PLAIN_BITS: u32 = 50;

/// A ring, its primes, and a plaintext modulus. They give 128-bit security, unless they come from an `insecure`
/// method, or from a key that was made by one.
#[derive(Clone, Debug)]
pub struct Params {
    pub(super) chain: Arc<Chain>,
    plain_modulus: u64,
}

impl Params {
    /// Chooses parameters from what they must do.
    pub fn builder() -> Builder {
        Builder { depth: 1, plain_modulus: 65537, slots: 0 }
    }

    /// Takes the ring's size, and the bits in each prime of the ciphertext modulus Q and of the key-switching modulus P.
    /// Keys are switched on as many primes of Q at a time as P has.
    pub fn from_bits(size: usize, q_bits: &[u32], p_bits: &[u32], plain_modulus: u64) -> Result<Self> {
        Self::new(&Layout::new(size, q_bits, p_bits, true), plain_modulus)
    }

    /// [`from_bits`](Self::from_bits), however little security the sizes give.
    pub fn insecure_from_bits(
        size: usize,
        q_bits: &[u32],
        p_bits: &[u32],
        plain_modulus: u64,
    ) -> Result<Self> {
        Self::new(&Layout::new(size, q_bits, p_bits, false), plain_modulus)
    }

    pub(super) fn new(layout: &Layout<'_>, t: u64) -> Result<Self> {
        layout.check()?;
        check_batching(layout.size, t)?;
        let (q_bits, t_bits) = (layout.q_bits.iter().sum::<u32>(), t.ilog2() + 1);
        if q_bits < t_bits + 10 {
            return Err(Error::Invalid(format!(
                "Q has {q_bits} bits, which leaves no room for noise; it needs at least {}",
                t_bits + 10
            )));
        }
        // A product, scaled by t/Q, must fit the spare primes.
        let spare = (q_bits + t_bits + layout.size.ilog2() + 2).div_ceil(PRIME_BITS) as usize;
        Ok(Self { chain: Chain::new(layout, spare, Some(t))?, plain_modulus: t })
    }

    /// How many values a ciphertext holds, in two rows.
    pub fn slots(&self) -> usize {
        self.chain.size
    }

    /// The prime that slots are taken modulo.
    pub fn plain_modulus(&self) -> u64 {
        self.plain_modulus
    }

    /// Whether these give 128-bit security. Ask before making keys from the parameters of someone else's key.
    pub fn is_secure(&self) -> bool {
        self.chain.is_secure()
    }

    /// The primes of Q.
    pub fn primes(&self) -> Vec<u64> {
        self.chain.primes(self.chain.limbs)
    }

    /// The steps that [`sum_slots`](super::Fhe::sum_slots) and [`dot`](super::Fhe::dot) rotate by.
    pub fn rotations_for_sums(&self) -> Vec<isize> {
        rotations_for_sums(&self.chain)
    }

    /// The steps that [`matrix_product`](super::Fhe::matrix_product) rotates by, for a matrix of this shape.
    pub fn rotations_for_matrix(&self, rows: usize, columns: usize) -> Vec<isize> {
        rotations_for_matrix(&self.chain, rows, columns)
    }
}

fn check_batching(size: usize, t: u64) -> Result<()> {
    let step = 2 * size as u64;
    if t >> PLAIN_BITS == 0 && t % step == 1 && is_prime(t) {
        return Ok(());
    }
    let near = ring_primes(size, t.min(1 << (PLAIN_BITS - 1))..1 << PLAIN_BITS).next();
    Err(Error::Invalid(format!(
        "the plaintext modulus {t} cannot make slots in a ring of size {size}; use a prime under 2^{PLAIN_BITS} that is 1 modulo {step}, such as {}",
        near.unwrap_or_default()
    )))
}

/// Chooses the smallest secure [`Params`] that do what is asked.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    depth: usize,
    plain_modulus: u64,
    slots: usize,
}

impl Builder {
    /// The longest chain of products, with ciphertexts or plaintexts. The default is 1.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// The prime that slots are taken modulo. The default is 65537, which serves rings up to 2^15.
    pub fn plain_modulus(self, plain_modulus: u64) -> Self {
        Self { plain_modulus, ..self }
    }

    /// The fewest slots.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// The parameters, or why no ring holds them.
    pub fn build(self) -> Result<Params> {
        let t_bits = self.plain_modulus.max(1).ilog2() + 1;
        for size in sizes().filter(|&size| size >= self.slots) {
            // A product multiplies the noise by about tN. A public key's noise, or a rotation's, is about 16√N, and a sum
            // of slots multiplies that by N.
            let log = size.ilog2();
            let needed = t_bits + log / 2 + 8 + log + self.depth.min(1000) as u32 * (t_bits + log + 2);
            for limbs in
                (needed.div_ceil(PRIME_BITS)..needed.div_ceil(PRIME_BITS) + 2).filter(|&limbs| limbs <= 60)
            {
                let bits = needed.div_ceil(limbs).max(30);
                let p_bits =
                    special_bits(limbs as usize, bits, secure_bits(size).saturating_sub(limbs * bits));
                if !p_bits.is_empty() {
                    return Params::from_bits(size, &vec![bits; limbs as usize], &p_bits, self.plain_modulus);
                }
            }
        }
        let Self { depth, slots, .. } = self;
        Err(Error::Invalid(format!(
            "no ring holds a depth of {depth} and {slots} slots at {t_bits} bits; ask for less depth, a smaller modulus, or at most 131072 slots"
        )))
    }
}
