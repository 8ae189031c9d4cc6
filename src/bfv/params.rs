//! BFV's parameters, and their choice.

use std::sync::Arc;

use lockstep_reference::rns::{is_prime, ring_primes};

use super::noise::Model;
use crate::rlwe::chain::{Chain, Layout, PRIME_BITS, secure_bits, sizes, special_bits};
use crate::rlwe::gadget::Gadget;
use crate::rlwe::matrix::{rotations_for_matrix, rotations_for_sums};
use crate::{Error, Result};

/// The most bits in a plaintext modulus.
const PLAIN_BITS: u32 = 50;
/// The builder leaves this many bits for sums and rotations past its promise, where that takes no further prime.
const SPARE_BITS: i64 = 12;
/// Primes of up to this many bits are quicker.
const QUICK_BITS: u32 = 50;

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
        if !can_batch(layout.size, t) {
            return Err(cannot_batch(layout.size, t, batching_primes(layout.size, t).next()));
        }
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

    pub(super) fn model(&self) -> Model {
        Model::of(&self.chain, self.plain_modulus)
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

fn can_batch(size: usize, t: u64) -> bool {
    t >> PLAIN_BITS == 0 && t % (2 * size as u64) == 1 && is_prime(t)
}

/// The plaintext moduli for a ring, from about `t` up.
fn batching_primes(size: usize, t: u64) -> impl Iterator<Item = u64> {
    ring_primes(size, t.min(1 << (PLAIN_BITS - 1))..1 << PLAIN_BITS)
}

fn cannot_batch(size: usize, t: u64, better: Option<u64>) -> Error {
    Error::Invalid(format!(
        "the plaintext modulus {t} cannot make slots in a ring of size {size}; use a prime under 2^{PLAIN_BITS} that is 1 modulo {}{}",
        2 * size,
        better.map_or(String::new(), |better| format!(", such as {better}"))
    ))
}

/// Chooses the smallest secure [`Params`] that do what is asked.
///
/// They hold the depth and one sum of slots, in any order, with `compress` after the last product. No such result is refused.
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
        let Self { depth, slots, plain_modulus: t } = self;
        let Some(size) = self.ring() else {
            let works = |depth: &usize| Self { depth: *depth, ..self }.ring().is_some();
            return Err(Error::Invalid(match (0..depth.min(200)).rev().find(works) {
                Some(most) => format!(
                    "no ring holds a depth of {depth} with a plaintext modulus of {t}; the most is {most}"
                ),
                None => format!("no ring holds {slots} slots; the most are 131072"),
            }));
        };
        if !can_batch(size, t) {
            // A larger modulus may need a larger ring, which it must suit too.
            let works =
                |&t: &u64| Self { plain_modulus: t, ..self }.ring().is_some_and(|size| can_batch(size, t));
            let mut candidates =
                sizes().filter(|&own| own >= size).flat_map(|size| batching_primes(size, t).take(1));
            return Err(cannot_batch(size, t, candidates.find(works)));
        }
        self.in_ring(size)
    }

    /// The bits in Q by a rule of thumb, which chooses the ring.
    ///
    /// A product multiplies the noise by about tN. A public key's noise, or a rotation's, is about 16√N, and a sum of slots
    /// multiplies that by N.
    fn estimate(&self, size: usize) -> u32 {
        let (t_bits, log) = (self.plain_modulus.max(1).ilog2() + 1, size.ilog2());
        t_bits + log / 2 + 8 + log + self.depth.min(1000) as u32 * (t_bits + log + 2)
    }

    /// The smallest ring that holds the estimate and one prime of P.
    fn ring(&self) -> Option<usize> {
        sizes().find(|&size| {
            let needed = self.estimate(size);
            let fits =
                |limbs: u32| limbs <= 60 && (limbs + 1) * needed.div_ceil(limbs).max(30) <= secure_bits(size);
            size >= self.slots && (fits(needed.div_ceil(PRIME_BITS)) || fits(needed.div_ceil(PRIME_BITS) + 1))
        })
    }

    /// The bits by which the noise of what is promised may grow, with primes of these sizes.
    fn bits_left(&self, size: usize, model: &Model, [limbs, special]: [usize; 2]) -> i64 {
        let gadget = Gadget {
            digit_limbs: special,
            special: (limbs..limbs + special).map(|prime| prime as u32).collect(),
        };
        model.promised(self.depth, &gadget).bits_left(size)
    }

    /// The fewest primes whose bound on the noise keeps the promise; or else those that come nearest.
    fn in_ring(&self, size: usize) -> Result<Params> {
        let (t, estimate) = (self.plain_modulus, self.estimate(size));
        let mut nearest: Option<(i64, Params)> = None;
        for limbs in estimate.div_ceil(PRIME_BITS)..=60 {
            let mut best: Option<(i64, Vec<u32>, Vec<u32>)> = None;
            for bits in estimate.div_ceil(limbs).max(size.ilog2() + 8)..=PRIME_BITS {
                let q_bits = vec![bits; limbs as usize];
                let p_bits = special_bits(&q_bits, secure_bits(size).saturating_sub(limbs * bits));
                if p_bits.is_empty() {
                    break;
                }
                let left = self.bits_left(
                    size,
                    &Model::estimate(size, t, &q_bits, &p_bits),
                    [q_bits.len(), p_bits.len()],
                );
                if left >= best.as_ref().map_or(i64::MIN, |(left, ..)| *left) {
                    best = Some((left, q_bits, p_bits));
                }
                if left >= SPARE_BITS || (left >= SPARE_BITS / 2 && bits == QUICK_BITS) {
                    break;
                }
            }
            let is_better = |left: i64| nearest.as_ref().is_none_or(|nearest| left > nearest.0);
            let Some((_, q_bits, p_bits)) = best.filter(|best| is_better(best.0)) else { continue };
            let Ok(params) = Params::from_bits(size, &q_bits, &p_bits, t) else { continue };
            match self.bits_left(size, &params.model(), [q_bits.len(), p_bits.len()]) {
                0.. => return Ok(params),
                left if is_better(left) => nearest = Some((left, params)),
                _ => {}
            }
        }
        nearest
            .map(|nearest| nearest.1)
            .ok_or_else(|| Error::Internal(format!("a ring of size {size} has no primes for {self:?}")))
    }
}

/// For tests: the bits by which the noise of what the builder promises for a depth may grow, under any parameters.
pub fn promised_bits_left(params: &Params, depth: usize) -> i64 {
    Params::builder().depth(depth).bits_left(
        params.slots(),
        &params.model(),
        [params.chain.limbs, params.chain.special],
    )
}
