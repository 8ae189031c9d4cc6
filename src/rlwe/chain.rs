//! A parameter set's ring and primes: their search, their checks, and their transforms on the host.

use std::sync::{Arc, OnceLock, Weak};

use lockstep_reference::cpu::{Level, Ntt, Workers};
use lockstep_reference::fork::PerProcess;
use lockstep_reference::rns::{
    MAX_BITS, MAX_SIZE, MAX_TERMS, MIN_SIZE, Modulus, RingSpec, reversed, ring_primes,
};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::{Error, Result};

/// The most bits in Q and P together that give 128-bit security, from N = 2^10 on, with a uniform ternary secret and an
/// error of σ = 3.19: "Security guidelines for implementing homomorphic encryption", as tabulated in SparseLWEkit.
const SECURE_BITS: [u32; 8] = [26, 53, 106, 214, 430, 868, 1747, 3523];
/// The most bits in a prime of Q or P.
pub(crate) const PRIME_BITS: u32 = 60;
/// The slots of a row are the values at this number's powers of the root.
const GENERATOR: usize = 3;

/// The most bits that a ring of a supported size holds securely.
pub(crate) fn secure_bits(size: usize) -> u32 {
    SECURE_BITS[(size / MIN_SIZE).ilog2() as usize]
}

/// The supported sizes of ring, smallest first.
pub(crate) fn sizes() -> impl Iterator<Item = usize> {
    (MIN_SIZE.ilog2()..=MAX_SIZE.ilog2()).map(|log| 1 << log)
}

/// The sizes of P's primes for a Q with `limbs` primes of at most `bits` bits: as many as fit in `room` bits, up to a
/// third as many as Q has. More make keys smaller and key switching quicker.
pub(crate) fn special_bits(limbs: usize, bits: u32, room: u32) -> Vec<u32> {
    vec![bits; ((room / bits) as usize).min(limbs.div_ceil(3))]
}

/// The sizes that a chain is made from.
pub struct Layout<'a> {
    pub size: usize,
    pub q_bits: &'a [u32],
    pub p_bits: &'a [u32],
    pub secure: bool,
    /// The primes themselves, if a file has given them.
    pub primes: &'a [u64],
}

impl<'a> Layout<'a> {
    pub fn new(size: usize, q_bits: &'a [u32], p_bits: &'a [u32], secure: bool) -> Self {
        Self { size, q_bits, p_bits, secure, primes: &[] }
    }

    pub fn check(&self) -> Result<()> {
        let &Self { size, q_bits, p_bits, secure, primes } = self;
        RingSpec::new(size, primes)?;
        let refuse = |cause: String| Err(Error::Invalid(cause));
        if [q_bits, p_bits].iter().any(|bits| !(1..MAX_TERMS - 2).contains(&bits.len())) {
            return refuse(format!(
                "Q has {} primes and P has {}; each needs from 1 to 60",
                q_bits.len(),
                p_bits.len()
            ));
        }
        if let Some(bits) = q_bits.iter().chain(p_bits).find(|bits| !(20..=PRIME_BITS).contains(bits)) {
            return refuse(format!("a prime cannot have {bits} bits; use 20 to {PRIME_BITS}"));
        }
        let (total, special): (u32, u32) = (q_bits.iter().chain(p_bits).sum(), p_bits.iter().sum());
        if secure && total > secure_bits(size) {
            let remedy = sizes()
                .find(|&size| total <= secure_bits(size))
                .map_or("fewer bits".into(), |size| format!("a ring of size {size}"));
            return refuse(format!(
                "a ring of size {size} holds {} bits securely, not {total}; use {remedy}",
                secure_bits(size)
            ));
        }
        match q_bits
            .chunks(p_bits.len())
            .map(|digit| digit.iter().sum::<u32>())
            .find(|&digit| digit > special)
        {
            Some(digit) => refuse(format!(
                "P has {special} bits, too few to switch keys on {digit} bits of Q at a time; make its primes as large as Q's"
            )),
            None => Ok(()),
        }
    }
}

/// A ring and its primes: Q's, then P's, then any that the scheme adds.
pub struct Chain {
    pub(crate) size: usize,
    pub(crate) moduli: Vec<Modulus>,
    /// Primes in Q, and in P.
    pub(crate) limbs: usize,
    pub(crate) special: usize,
    level: Level,
    transforms: Vec<OnceLock<Ntt>>,
}

impl Chain {
    /// Takes the largest unused prime of each size. `plain` is a prime to put last, after `spare` more of 61 bits.
    pub(crate) fn new(layout: &Layout<'_>, spare: usize, plain: Option<u64>) -> Result<Arc<Self>> {
        layout.check()?;
        let mut primes = layout.primes.to_vec();
        for &bits in
            layout.q_bits.iter().chain(layout.p_bits).chain(&vec![MAX_BITS; spare]).skip(primes.len())
        {
            let unused = |q: &u64| !primes.contains(q) && plain != Some(*q);
            let Some(prime) = ring_primes(layout.size, 1 << (bits - 1)..1 << bits).rfind(unused) else {
                return Err(Error::Invalid(format!(
                    "a ring of size {} has too few primes of {bits} bits; use larger ones",
                    layout.size
                )));
            };
            primes.push(prime);
        }
        primes.extend(plain);
        let chain = Self {
            size: layout.size,
            moduli: RingSpec::new(layout.size, &primes)?.moduli().to_vec(),
            limbs: layout.q_bits.len(),
            special: layout.p_bits.len(),
            level: Level::detect()?,
            transforms: primes.iter().map(|_| OnceLock::new()).collect(),
        };
        Ok(chain.shared())
    }

    /// Whether two chains have the same size and primes.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let sizes = |chain: &Self| (chain.size, chain.limbs, chain.special);
        std::ptr::eq(self, other) || (sizes(self) == sizes(other) && self.moduli == other.moduli)
    }

    /// Equal chains are shared, so that each ciphertext from a file does not build its own tables.
    fn shared(self) -> Arc<Self> {
        static ALIVE: PerProcess<Mutex<Vec<Weak<Chain>>>> = PerProcess::new();
        let mut alive = ALIVE.get().lock();
        alive.retain(|chain| chain.strong_count() > 0);
        alive.iter().filter_map(Weak::upgrade).find(|other| other.is_same(&self)).unwrap_or_else(|| {
            let chain = Arc::new(self);
            alive.push(Arc::downgrade(&chain));
            chain
        })
    }

    /// The bits in each of the first `count` primes.
    pub(crate) fn bits(&self, count: usize) -> impl Iterator<Item = u32> {
        self.moduli[..count].iter().map(|m| m.q.ilog2() + 1)
    }

    /// The digits that key switching cuts Q into.
    pub(crate) fn digits(&self) -> usize {
        self.limbs.div_ceil(self.special)
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.bits(self.limbs + self.special).sum::<u32>() <= secure_bits(self.size)
    }

    /// The first `count` primes.
    pub(crate) fn primes(&self, count: usize) -> Vec<u64> {
        self.moduli[..count].iter().map(|m| m.q).collect()
    }

    pub(crate) fn ntt(&self, prime: usize) -> &Ntt {
        self.transforms[prime].get_or_init(|| Ntt::new(self.level, self.size, self.moduli[prime]))
    }

    /// Calls `each` on every limb of a polynomial in the first primes, with its position and modulus: on all cores, or on
    /// this one if no thread can start.
    pub(crate) fn for_limbs(&self, words: &mut [u64], each: impl Fn(usize, &Modulus, &mut [u64]) + Sync) {
        static WORKERS: PerProcess<Workers> = PerProcess::new();
        let each = |(i, limb): (usize, &mut [u64])| each(i, &self.moduli[i], limb);
        let shared = || {
            words.par_chunks_mut(self.size).enumerate().for_each(each);
            Ok(())
        };
        if WORKERS.get_or_try_init(|| Workers::new(0)).and_then(|workers| workers.run(shared)).is_err() {
            words.chunks_mut(self.size).enumerate().for_each(each);
        }
    }

    /// Transforms every limb of a polynomial in the first primes, or takes it back.
    pub(crate) fn transform(&self, words: &mut [u64], inverse: bool) {
        self.for_limbs(words, |i, _, limb| self.ntt(i).run(inverse, limb));
    }

    /// For each slot of the first row, its word in a transform. Its conjugate, or the slot below it, is as far from the end.
    pub(crate) fn slot_words(&self) -> impl Iterator<Item = usize> {
        let exponents =
            std::iter::successors(Some(1), |exponent| Some(exponent * GENERATOR % (2 * self.size)));
        exponents.take(self.size / 2).map(|exponent| reversed(exponent / 2, self.size))
    }

    /// The power of X that rotates the rows to the left by a step of any size and sign.
    pub(crate) fn galois(&self, step: isize) -> u32 {
        let (mut step, mut power, mut square) =
            (step.rem_euclid(self.size as isize / 2), 1, GENERATOR as u32);
        while step > 0 {
            power = if step % 2 == 1 { square.wrapping_mul(power) } else { power };
            (step, square) = (step / 2, square.wrapping_mul(square));
        }
        power % (2 * self.size as u32)
    }

    /// The power of X that conjugates the slots, or swaps their rows.
    pub(crate) fn conjugation(&self) -> u32 {
        2 * self.size as u32 - 1
    }
}

impl std::fmt::Debug for Chain {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bits: Vec<_> = self.bits(self.limbs + self.special).collect();
        let (q, p) = bits.split_at(self.limbs);
        f.debug_struct("Ring").field("size", &self.size).field("q_bits", &q).field("p_bits", &p).finish()
    }
}
