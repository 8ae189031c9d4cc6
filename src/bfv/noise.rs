//! A public bound on BFV's noise, which is exceeded with a chance under 2^-40. `docs/noise.md` derives it.
//!
//! Noise is measured as a share of Q/t, so a value decrypts rightly if no coefficient of it reaches a half. It is a sum of
//! *terms*. Each is a random error, times the secrets, masks and plaintexts that later products have brought in, and under some
//! automorphism. What is carried is the sum over the terms of their sizes' moments. Minkowski's inequality makes that a bound
//! however the terms are correlated, and Markov's turns it into a tail bound. Only `+`, `*`, `/` and `sqrt` are used, so it is the
//! same on every machine.

use std::array::from_fn;

use crate::rlwe::chain::Chain;
use crate::rlwe::gadget::Gadget;

/// The moments are those of the orders 2, 4, and so on to 2^`ORDERS`.
const ORDERS: usize = 6;
/// The inverse of the chance that the bound is exceeded.
const ODDS: f64 = (1u64 << 40) as f64;
/// The variance of a key's or an encryption's error.
const ERROR_VARIANCE: f64 = 10.5;
/// The constant in Rosenthal's inequality for positive terms (Boucheron, Lugosi and Massart, "Concentration inequalities",
/// theorem 15.10).
const KAPPA: f64 = 1.271;
/// The depth stops counting here. No modulus holds this many products.
const MAX_DEPTH: u32 = 250;
/// The exponent stays within this, which is far past every modulus.
const MAX_EXPONENT: i32 = 1 << 20;

/// A number for each order p: the p-th root of a p-th moment.
type Norms = [f64; ORDERS];

fn order(index: usize) -> u32 {
    2 << index
}

fn root(index: usize, x: f64) -> f64 {
    (0..=index).fold(x, |x, _| x.sqrt())
}

/// By how much the norms of the j-th power of a complex Gaussian of variance 1 grow with one more factor.
fn next_power(j: u32) -> Norms {
    from_fn(|i| root(i, (1..=order(i) / 2).map(|k| f64::from(j * order(i) / 2 + k)).product()))
}

/// The norms of a real Gaussian of variance 1.
fn real_gaussian() -> Norms {
    from_fn(|i| root(i, (1..order(i)).step_by(2).map(f64::from).product()))
}

/// 2 to a power, which is raised if a double cannot hold that.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent.clamp(-1000, 1024) + 1023) as u64) << 52)
}

/// What is known of a value's noise.
#[derive(Clone, Copy)]
pub struct Noise {
    /// The sum over the terms of the error's deviation times the norms of its factors at a root of unity.
    norms: Norms,
    /// They are times 2 to this power.
    exponent: i32,
    /// The longest chain of products of ciphertexts behind it. A term has at most one more factor of the secret than that.
    depth: u32,
}

impl Noise {
    /// Brings the first norm between 1 and 2.
    fn new(norms: Norms, exponent: i32, depth: u32) -> Self {
        let shift = ((norms[0].to_bits() >> 52) as i32 - 1023).clamp(-1000, 1000);
        let exponent = (exponent + shift).clamp(-MAX_EXPONENT, MAX_EXPONENT);
        Self { norms: norms.map(|norm| norm * power_of_two(-shift)), exponent, depth: depth.min(MAX_DEPTH) }
    }

    fn combine(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        let exponent = self.exponent.max(other.exponent);
        let [a, b] = [self, other].map(|noise| power_of_two(noise.exponent - exponent));
        Self::new(
            from_fn(|i| combine(self.norms[i] * a, other.norms[i] * b)),
            exponent,
            self.depth.max(other.depth),
        )
    }

    /// The noise of a sum.
    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    /// A bound for either of two noises.
    fn or(&self, other: &Self) -> Self {
        self.combine(other, f64::max)
    }

    /// The noise times a number, or times a polynomial whose values at the roots of unity are no larger than that.
    pub fn times(&self, factor: f64) -> Self {
        Self::new(self.norms.map(|norm| norm * factor), self.exponent, self.depth)
    }

    /// The bound on every coefficient, in a ring of this size, before it is multiplied by 2^`exponent`.
    ///
    /// Given its factors, a term's coefficient is no worse than a Gaussian, whose deviation is the error's times the factors'
    /// root mean square over all roots of unity. That mean has smaller moments than the value at one root. Automorphisms let two
    /// roots share a random factor, so only a share of them count as independent.
    fn mantissa(&self, size: usize) -> f64 {
        let (gaussian, independent) =
            (real_gaussian(), size as f64 / 2.0 / f64::from((self.depth + 1).pow(2)));
        let bound = |i: usize| {
            let outliers = (KAPPA * f64::from(order(i)) / 2.0 / independent).sqrt() * root(i, independent);
            gaussian[i]
                * self.norms[i].min(self.norms[0] + outliers * self.norms[i])
                * root(i, ODDS * size as f64)
        };
        (0..ORDERS).map(bound).fold(f64::INFINITY, f64::min)
    }

    /// The bound on every coefficient.
    pub fn bound(&self, size: usize) -> f64 {
        self.mantissa(size) * power_of_two(self.exponent)
    }

    /// The whole bits by which the bound may grow and stay under a half. It is negative if the bound has passed that.
    pub fn bits_left(&self, size: usize) -> i64 {
        1021 - (self.mantissa(size).to_bits() >> 52) as i64 - i64::from(self.exponent)
    }

    pub fn words(&self) -> impl Iterator<Item = u64> {
        [self.depth.into(), i64::from(self.exponent) as u64].into_iter().chain(self.norms.map(f64::to_bits))
    }

    /// The noise that a file's words stand for, if they are in range.
    pub fn from_words(words: &[u64]) -> Option<Self> {
        let (&[depth, exponent], norms) = words.split_first_chunk()?;
        let norms = <[u64; ORDERS]>::try_from(norms).ok()?.map(f64::from_bits);
        let noise =
            Self { norms, exponent: (exponent as i64).try_into().ok()?, depth: depth.try_into().ok()? };
        let is_normal = (1.0..2.0).contains(&norms[0]) && norms.iter().all(|&norm| norm > 1e-3);
        (is_normal && (-MAX_EXPONENT..=MAX_EXPONENT).contains(&noise.exponent) && noise.depth <= MAX_DEPTH)
            .then_some(noise)
    }
}

/// The noise that each step makes, for a ring, a plaintext modulus and some primes.
pub struct Model {
    size: f64,
    t: f64,
    /// Q's, and then P's.
    primes: Vec<f64>,
    limbs: usize,
}

impl Model {
    pub fn of(chain: &Chain, t: u64) -> Self {
        let primes = chain.primes(chain.limbs + chain.special).into_iter().map(|q| q as f64).collect();
        Self { size: chain.size as f64, t: t as f64, primes, limbs: chain.limbs }
    }

    /// The model for primes that have not been found yet, and are as large as their sizes allow.
    pub fn estimate(size: usize, t: u64, q_bits: &[u32], p_bits: &[u32]) -> Self {
        let primes = q_bits.iter().chain(p_bits).map(|&bits| (1u64 << bits) as f64).collect();
        Self { size: size as f64, t: t as f64, primes, limbs: q_bits.len() }
    }

    /// An error of a ciphertext with `limbs` primes, as a share of Q/t.
    fn share(&self, limbs: usize, norms: Norms) -> Noise {
        self.primes[..limbs]
            .iter()
            .fold(Noise::new(norms, 0, 0).times(self.t), |noise, q| noise.times(1.0 / q))
    }

    /// The norms, at a root of unity, of 1 plus a secret that has been a factor `earlier` times.
    fn secret(&self, earlier: u32) -> Norms {
        next_power(earlier).map(|norm| 1.0 + (self.size * 2.0 / 3.0).sqrt() * norm)
    }

    /// The same for a polynomial whose coefficients are uniform within a half of zero.
    fn uniform(&self, earlier: u32) -> Norms {
        next_power(earlier).map(|norm| (self.size / 12.0).sqrt() * norm)
    }

    /// The rounding of a plaintext that is added. It is not random, so it gets the bound of Cauchy and Schwarz.
    pub fn encoding(&self, limbs: usize) -> Noise {
        self.share(limbs, real_gaussian().map(|norm| self.size.sqrt() / 2.0 / norm))
    }

    /// The rounding of a body and a mask, after a division.
    pub fn rounding(&self, limbs: usize) -> Noise {
        self.share(limbs, self.secret(0).map(|norm| norm / 12f64.sqrt()))
    }

    pub fn secret_encryption(&self) -> Noise {
        self.share(self.limbs, [ERROR_VARIANCE.sqrt(); ORDERS]).plus(&self.encoding(self.limbs))
    }

    /// The errors of a public key's encryption meet ternary polynomials, and are then divided by the first prime of P.
    pub fn public_encryption(&self) -> Noise {
        let errors = self.share(
            self.limbs,
            [ERROR_VARIANCE.sqrt() * (2.0 * self.size + 1.0) / self.primes[self.limbs]; ORDERS],
        );
        errors.plus(&self.rounding(self.limbs)).plus(&self.encoding(self.limbs))
    }

    /// The digits times the key's errors, over P, and the rounding of that division.
    pub fn key_switch(&self, limbs: usize, gadget: &Gadget) -> Noise {
        let special: Vec<_> = gadget.special.iter().map(|&prime| self.primes[prime as usize]).collect();
        // Taking the primes in pairs keeps the quotient in range.
        let ratio = |digit: &[f64]| {
            let pair = |i: usize| digit.get(i).unwrap_or(&1.0) / special.get(i).unwrap_or(&1.0);
            (0..digit.len().max(special.len())).map(pair).product::<f64>().max(1e-9)
        };
        let digits = self.primes[..limbs]
            .chunks(gadget.digit_limbs)
            .map(ratio)
            .map(|ratio| ratio * ratio)
            .sum::<f64>()
            .sqrt();
        // A digit is made of a mask. If it is the whole mask, it may come again in every product that the modulus can hold.
        let growth = self.t * self.uniform(0)[0] * self.secret(0)[0];
        let rounding = self.rounding(limbs);
        let products = std::iter::successors(Some(rounding), |noise| Some(noise.times(growth))).skip(1);
        let repeats = if limbs <= gadget.digit_limbs {
            products.take_while(|noise| noise.exponent < 0).count()
        } else {
            0
        };
        self.share(limbs, self.uniform(repeats as u32).map(|norm| norm * digits * ERROR_VARIANCE.sqrt()))
            .plus(&rounding)
    }

    /// One operand's noise, times t, times the other's body plus its mask times the secret, over Q.
    fn times_ciphertext(&self, own: &Noise, other: &Noise) -> Noise {
        // The other's mask can be a factor of this noise already, once for each product since that mask was made.
        let (secret, mask) =
            (self.secret(own.depth + 1), self.uniform(own.depth.saturating_sub(other.depth)));
        // The last term is the product of the two noises.
        let norms = from_fn(|i| own.norms[i] * (self.t * mask[i] * secret[i] + self.size / 2.0));
        Noise::new(norms, own.exponent, own.depth + 1)
    }

    /// A relinearised product of two ciphertexts.
    pub fn product(&self, limbs: usize, a: &Noise, b: &Noise, gadget: &Gadget) -> Noise {
        // Three parts are rounded, and the last meets the square of the secret.
        let [once, twice] = [0, 1].map(|earlier| self.secret(earlier));
        let rounding = self.share(limbs, from_fn(|i| once[i] * twice[i] / 12f64.sqrt()));
        self.times_ciphertext(a, b)
            .plus(&self.times_ciphertext(b, a))
            .plus(&rounding)
            .plus(&self.key_switch(limbs, gadget))
    }

    /// A sum of all slots, by rotations and additions.
    fn sum_of_slots(&self, limbs: usize, noise: &Noise, gadget: &Gadget) -> Noise {
        noise.plus(&self.key_switch(limbs, gadget)).times(self.size)
    }

    /// The fewest primes at which a sum of slots adds little noise.
    pub fn last_level(&self, gadget: &Gadget) -> usize {
        let is_enough = |&limbs: &usize| {
            self.sum_of_slots(limbs, &self.rounding(limbs), gadget).bits_left(self.size as usize) >= 6
        };
        (1..self.limbs).find(is_enough).unwrap_or(self.limbs)
    }

    /// The worst noise of what the builder promises: `depth` products and one sum of slots in any order, and `compress` after
    /// the last product.
    pub fn promised(&self, depth: usize, gadget: &Gadget) -> Noise {
        let fresh = self.secret_encryption().or(&self.public_encryption());
        let deeper = |earlier: &[Noise]| {
            let last = &earlier[earlier.len() - 1];
            // A plaintext's coefficients are within t/2 of zero, and the mean magnitude of a cosine is 2/π.
            let with_plaintext = last.times(self.t * self.size / 3.0);
            earlier
                .iter()
                .fold(with_plaintext, |worst, other| worst.or(&self.product(self.limbs, last, other, gadget)))
        };
        let (mut plain, mut summed) = (vec![fresh], vec![self.sum_of_slots(self.limbs, &fresh, gadget)]);
        for level in 1..=depth {
            plain.push(deeper(&plain));
            summed.push(deeper(&summed).or(&self.sum_of_slots(self.limbs, &plain[level], gadget)));
        }
        let last = self.last_level(gadget);
        let compressed = self.sum_of_slots(last, &plain[depth].plus(&self.rounding(last)), gadget);
        summed[depth].plus(&self.rounding(last)).or(&compressed)
    }
}
