//! The choice of CKKS's parameters.

use lockstep_reference::rns::{MAX_SIZE, ring_primes};

use super::Params;
use super::bootstrap::settings::{self, Settings, UPPER_LIMBS, widest_digit};
use super::params::GUARD_BITS;
use super::precision::bits_in;
use crate::rlwe::chain::{Layout, PRIME_BITS, secure_bits, sizes, special_bits};
use crate::rlwe::encapsulation::LEAST_SECURE_SIZE;
use crate::{Error, Result};

/// The first prime is this share of a power of two: 1 less the golden ratio to the power −7. Round numbers that wrap round a
/// modulus near a power of two would land under the guard bits.
const FIRST_PRIME_SHARE: f64 = 0.965_558_146_251_367;
/// The most primes in Q.
const MOST_LIMBS: usize = 60;
/// The most digits in a bootstrap's keys, unless the ring is the largest.
const MOST_DIGITS: usize = 6;

/// The size of a ring, and those of the primes of Q and P.
type Sizes = (usize, Vec<u32>, Vec<u32>);

/// Chooses the smallest secure [`Params`] that do what is asked.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) depth: usize,
    pub(super) scale_bits: u32,
    pub(super) magnitude_bits: u32,
    pub(super) slots: usize,
    pub(super) bound: Option<f64>,
    pub(super) few_keys: bool,
    pub(super) double_precision: bool,
    /// A ring to take, however little security it gives.
    pub(super) insecure_size: Option<usize>,
}

/// A builder that takes a ring of this size, however little security that gives. This is for tests of bootstrapping.
pub fn insecure_ring(builder: Builder, size: usize) -> Builder {
    Builder { insecure_size: Some(size), ..builder }
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            depth: 1,
            scale_bits: 40,
            magnitude_bits: 20,
            slots: 0,
            bound: None,
            few_keys: false,
            double_precision: false,
            insecure_size: None,
        }
    }

    /// The longest chain of products, or with bootstrapping the longest between two bootstraps. The default is 1.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// The precision, from 20 to 57 bits, of which noise takes about the last 15 to 20. The default is 40.
    pub fn scale_bits(self, scale_bits: u32) -> Self {
        Self { scale_bits, ..self }
    }

    /// Results may be as large as 2 to this power, up to 200. The default is 20. One that is larger still is refused when it
    /// is decrypted, but for a chance of about one in a million. Whatever is multiplied by a very small constant should be
    /// within this too.
    pub fn magnitude_bits(self, magnitude_bits: u32) -> Self {
        Self { magnitude_bits, ..self }
    }

    /// The fewest slots.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    /// Lets a value that has used up its depth be refreshed, if both parts of every slot are then within ±`bound`. The bound
    /// may be up to 10^9. An operation that lacks levels refreshes its operand by itself, and so does
    /// [`bootstrap`](super::Fhe::bootstrap).
    ///
    /// A bootstrap errs by under 2^-19 of the bound, or by 2^(20 − `scale_bits`) if that is more. Decryption refuses a result
    /// if a value outside the bound has made one wrong. The ring has at least 32,768 slots, and the server key takes gigabytes:
    /// see [`Params::server_key_size`].
    ///
    /// ```no_run
    /// use lockstep_fhe::Device;
    /// use lockstep_fhe::ckks::{ClientKey, Evaluator, Params};
    ///
    /// let client = ClientKey::generate(&Params::builder().depth(10).bootstrapping(1.0).build()?);
    /// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
    /// let x = server.load(&client.encrypt(&[0.5, -0.25])?)?;
    /// let far = (0..100).fold(x, |x, _| &x * &x * 0.5 + 0.25);
    /// assert!((client.decrypt::<f64>(&server.compute(&far)?)?[0] - 0.292_893).abs() < 1e-5);
    /// # Ok::<(), lockstep_fhe::Error>(())
    /// ```
    pub fn bootstrapping(self, bound: f64) -> Self {
        Self { bound: Some(bound), ..self }
    }

    /// Makes the bootstrapping keys less than half as large, and a bootstrap slower.
    pub fn few_keys(self, few_keys: bool) -> Self {
        Self { few_keys, ..self }
    }

    /// Makes a bootstrap run twice, the second time on the first one's error. With `scale_bits(57)` and a bound of at least 1,
    /// it then errs by under 2^-37 of the bound. A scale that has no room for more precision is an error.
    pub fn double_precision(self, double_precision: bool) -> Self {
        Self { double_precision, ..self }
    }

    fn settings(&self) -> Option<Settings> {
        let Self { few_keys, double_precision, .. } = *self;
        let magnitude_bits = |bound: f64| self.magnitude_bits.max(bits_in(bound) + 1);
        self.bound.map(|bound| Settings {
            bound,
            magnitude_bits: magnitude_bits(bound),
            few_keys,
            double_precision,
        })
    }

    fn check(&self) -> Result<()> {
        let Self { scale_bits, magnitude_bits, .. } = *self;
        if !(20..=PRIME_BITS - 3).contains(&scale_bits) || magnitude_bits > 200 {
            return Err(Error::Invalid(format!(
                "the scale has {scale_bits} bits and the magnitude {magnitude_bits}; use 20 to {}, and up to 200",
                PRIME_BITS - 3
            )));
        }
        match self.settings() {
            Some(settings) => settings.check(scale_bits, self.depth),
            None if self.few_keys || self.double_precision => Err(Error::Invalid(
                "`few_keys` and `double_precision` are choices of bootstrapping; add `bootstrapping(bound)`"
                    .into(),
            )),
            None => Ok(()),
        }
    }

    /// The parameters, or why no ring holds them.
    pub fn build(self) -> Result<Params> {
        self.check()?;
        let Self { depth, scale_bits, slots, .. } = self;
        let Some((size, q_bits, p_bits)) = self.choose() else {
            let works = |depth: &usize| Self { depth: *depth, slots: 0, ..self }.choose().is_some();
            return Err(Error::Invalid(format!(
                "no ring holds a depth of {depth} and {slots} slots at {scale_bits} bits; the most are a depth of {} and {} slots",
                (0..MOST_LIMBS).rev().find(works).unwrap_or(0),
                MAX_SIZE / 2
            )));
        };
        if !self.has_primes(size) {
            let works = |&scale_bits: &u32| {
                let other = Self { scale_bits, ..self };
                other.choose().is_some_and(|(size, ..)| other.has_primes(size))
            };
            return Err(Error::Invalid(format!(
                "a ring of size {size} has too few primes near 2^{scale_bits} for a depth of {depth}; use {}",
                (scale_bits..PRIME_BITS - 2)
                    .find(works)
                    .map_or("less depth".into(), |bits| format!("`scale_bits({bits})`"))
            )));
        }
        let top = (1u64 << q_bits[0]) as f64;
        let first = ring_primes(size, 0..(top * FIRST_PRIME_SHARE) as u64).next_back();
        let is_secure = self.insecure_size.is_none();
        let layout = Layout { primes: first.as_slice(), ..Layout::new(size, &q_bits, &p_bits, is_secure) };
        let upper = self.bound.map_or(0, |_| UPPER_LIMBS);
        Params::new(&layout, scale_bits, q_bits.len() - depth - upper, self.settings())
    }

    /// Each ring that may be taken, smallest first, with the most bits that Q and P may have in it.
    fn rings(&self, least: usize) -> impl Iterator<Item = (usize, u32)> {
        let secure = sizes().filter(move |&size| size >= least).map(|size| (size, secure_bits(size)));
        let insecure = self.insecure_size.map(|size| (size, secure_bits(MAX_SIZE)));
        insecure
            .into_iter()
            .chain(secure.filter(|_| self.insecure_size.is_none()))
            .filter(|ring| ring.0 / 2 >= self.slots)
    }

    /// The smallest ring that is secure.
    fn choose(&self) -> Option<Sizes> {
        if let Some(settings) = self.settings() {
            return self.choose_to_bootstrap(&settings);
        }
        let base_bits = self.scale_bits + self.magnitude_bits + GUARD_BITS + 2;
        let base = base_bits.div_ceil(PRIME_BITS).max(2) as usize;
        let mut q_bits = vec![base_bits.div_ceil(base as u32).max(30); base];
        q_bits.resize(base.checked_add(self.depth).filter(|&limbs| limbs <= MOST_LIMBS)?, self.scale_bits);
        self.rings(0).find_map(|(size, most)| {
            let p_bits = special_bits(&q_bits, most.saturating_sub(q_bits.iter().sum()));
            (!p_bits.is_empty()).then(|| (size, q_bits.clone(), p_bits))
        })
    }

    /// The secure ring in which a key switch costs least. A full one leaves P so little that its keys have many digits, and
    /// are larger than the next ring's.
    fn choose_to_bootstrap(&self, settings: &Settings) -> Option<Sizes> {
        let in_ring = |(size, most): (usize, u32)| {
            let q_bits = settings.q_bits(size, self.scale_bits, self.depth.min(MOST_LIMBS));
            let (cost, p_bits) = settings::special_bits(&q_bits, most.checked_sub(q_bits.iter().sum())?)?;
            let is_full = q_bits.len().div_ceil(widest_digit(&q_bits, p_bits.iter().sum())?) > MOST_DIGITS;
            (q_bits.len() <= MOST_LIMBS)
                .then_some(((is_full, cost as u64 * size as u64), (size, q_bits, p_bits)))
        };
        self.rings(LEAST_SECURE_SIZE).filter_map(in_ring).min().map(|best| best.1)
    }

    /// Whether a ring has a prime of the scale's size for each level. The first primes of Q may take two more.
    fn has_primes(&self, size: usize) -> bool {
        let needed = self.depth + if self.scale_bits < 30 { 0 } else { 2 };
        ring_primes(size, 1 << (self.scale_bits - 1)..1 << self.scale_bits).take(needed).count() == needed
    }
}
