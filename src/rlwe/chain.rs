//! A parameter set's ring and primes: their search, their checks, and their transforms on the host.

use std::sync::{Arc, OnceLock, Weak};

use lockstep_reference::cpu::{Level, Ntt};
use lockstep_reference::fork::PerProcess;
use lockstep_reference::rns::{
    Factor, MAX_BITS, MAX_SIZE, MAX_TERMS, MIN_SIZE, Modulus, RingSpec, reversed, ring_primes, twiddles,
};
use parking_lot::Mutex;

use super::gadget::{SPECIAL_MARGIN, switching_cost};
use super::parallel::for_each;
use super::plaintext::COMPACT;
use crate::{Error, Result};

/// The most bits in Q and P together that give 128-bit security, from N = 2^10 on, with a uniform ternary secret and an
/// error of σ = 3.19: "Security guidelines for implementing homomorphic encryption", as tabulated in SparseLWEkit.
const SECURE_BITS: [u32; 8] = [26, 53, 106, 214, 430, 868, 1747, 3523];
/// The most bits in a prime of Q or P.
pub(crate) const PRIME_BITS: u32 = 60;
/// A prime of P has at least this many bits if there is room. Such primes are plentiful, and still quick to transform.
const ROOMY_BITS: u32 = 49;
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

/// The sizes of the primes of P that switch keys at least cost, within `room` bits. There are none if no prime fits.
pub(crate) fn special_bits(q_bits: &[u32], room: u32) -> Vec<u32> {
    let with_count = |count: usize| {
        let digit = q_bits.chunks(count).map(|digit| digit.iter().sum::<u32>()).max()?;
        let bits = (digit + SPECIAL_MARGIN).div_ceil(count as u32).min(room / count as u32).min(PRIME_BITS);
        // A P that is hardly larger than a digit adds more noise, so it is taken only if nothing else fits.
        let is_tight = bits * (count as u32) < digit + SPECIAL_MARGIN && bits < PRIME_BITS;
        let cost = (is_tight, switching_cost(q_bits.len(), count, count));
        (bits * count as u32 >= digit)
            .then(|| (cost, vec![bits.max((room / count as u32).min(ROOMY_BITS)); count]))
    };
    (1..=q_bits.len()).filter_map(with_count).min().map(|best| best.1).unwrap_or_default()
}

/// For each slot of the first row in a ring of this size, the exponent of its root. That is also the power of X that rotates
/// that slot to the front.
pub(crate) fn slot_exponents(size: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |exponent| Some((exponent * GENERATOR) & (2 * size - 1)))
        .take(size / 2)
}

/// For each slot of the first row, its word in an NTT. Its conjugate, or the slot below it, is as far from the end.
pub(crate) fn slot_words(size: usize) -> impl Iterator<Item = usize> {
    slot_exponents(size).map(move |exponent| reversed(exponent / 2, size))
}

/// The sizes that a chain is made from.
pub struct Layout<'a> {
    pub size: usize,
    pub q_bits: &'a [u32],
    pub p_bits: &'a [u32],
    /// The primes of Q in a digit of the standard gadget.
    pub digit_limbs: usize,
    pub secure: bool,
    /// The primes themselves, if a file has given them.
    pub primes: &'a [u64],
}

impl<'a> Layout<'a> {
    pub fn new(size: usize, q_bits: &'a [u32], p_bits: &'a [u32], secure: bool) -> Self {
        Self { size, q_bits, p_bits, digit_limbs: p_bits.len(), secure, primes: &[] }
    }

    pub fn check(&self) -> Result<()> {
        let &Self { size, q_bits, p_bits, digit_limbs, secure, primes } = self;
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
        match q_bits.chunks(digit_limbs).map(|digit| digit.iter().sum::<u32>()).find(|&digit| digit > special)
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
    pub(crate) digit_limbs: usize,
    level: Level,
    transforms: Vec<OnceLock<Ntt>>,
    first_twiddles: Vec<OnceLock<Vec<Factor>>>,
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
                    "a ring of size {} has too few primes of {bits} bits; use larger ones, and in CKKS a scale to match",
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
            digit_limbs: layout.digit_limbs,
            level: Level::detect()?,
            transforms: primes.iter().map(|_| OnceLock::new()).collect(),
            first_twiddles: primes.iter().map(|_| OnceLock::new()).collect(),
        };
        Ok(chain.shared())
    }

    /// Whether two chains have the same size, primes and digits.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let sizes = |chain: &Self| (chain.size, chain.limbs, chain.special, chain.digit_limbs);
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

    /// The twiddles of the first stages of a prime's NTT, which are all that a compact plaintext needs.
    pub(crate) fn first_twiddles(&self, prime: usize) -> &[Factor] {
        let m = &self.moduli[prime];
        let all = || twiddles(m, self.size, false).into_iter();
        self.first_twiddles[prime]
            .get_or_init(|| all().take(self.size / COMPACT).map(|w| m.factor(w)).collect())
    }

    /// Calls `each` on every limb of a polynomial in the first primes, with its position and modulus, on all cores.
    pub(crate) fn for_limbs(&self, words: &mut [u64], each: impl Fn(usize, &Modulus, &mut [u64]) + Sync) {
        for_each(words.chunks_mut(self.size).enumerate().collect(), |(i, limb)| {
            each(i, &self.moduli[i], limb)
        });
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
