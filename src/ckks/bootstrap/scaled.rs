//! The arithmetic of EvalMod, in which each value has a scale of its own.
//!
//! A user's values all have their level's scale, which takes a rescaling to change levels. Here a value simply drops primes,
//! and a factor of two is only a change of scale.

use crate::ckks::level::Server;
use crate::ring::Scalar;
use crate::rlwe::cipher::Cipher;

/// Ciphertexts that go through the same steps, side by side, so that they share launches and the reading of keys.
pub(super) struct Scaled<'a> {
    pub server: &'a Server,
    pub ciphers: Vec<Cipher>,
    pub scale: f64,
}

impl Scaled<'_> {
    fn limbs(&self) -> usize {
        self.ciphers[0].limbs()
    }

    /// The prime that a rescaling divides by.
    fn last_prime(&self) -> f64 {
        self.server.params.chain.moduli[self.limbs() - 1].q as f64
    }

    fn rounded(&self, value: f64) -> Scalar {
        Scalar::of_double(value.round(), self.server.ring.moduli())
    }

    fn map(&self, scale: f64, each: impl Fn(usize, &Cipher) -> Cipher) -> Self {
        let ciphers = self.ciphers.iter().enumerate().map(|(index, cipher)| each(index, cipher)).collect();
        Self { server: self.server, ciphers, scale }
    }

    /// The product with a value that has no fewer primes. It is not yet relinearised or rescaled.
    pub fn times(&self, other: &Self) -> Self {
        self.map(self.scale * other.scale, |index, own| {
            Cipher(self.server.ring.tensor(&own.0, &other.ciphers[index].0))
        })
    }

    /// The scale that another factor needs for its product with this value to have `scale`, once that is rescaled.
    pub fn cofactor_scale(&self, scale: f64) -> f64 {
        scale * self.last_prime() / self.scale
    }

    pub fn twice(self) -> Self {
        Self { scale: self.scale / 2.0, ..self }
    }

    /// The same slots, at a scale that is a whole number of times as large.
    pub fn finer(self, whole: f64) -> Self {
        if whole == 1.0 {
            self
        } else {
            self.map(self.scale * whole, |_, own| own.times(&self.server.ring, self.rounded(whole)))
        }
    }

    /// The sum with a series, whose first coefficient is the constant. Each other is rounded, at this scale over its term's.
    pub fn plus(&self, series: &[f64], terms: &[&Self]) -> Self {
        self.with_series(Some(self), self.scale, series, terms)
    }

    /// A series alone, at any scale. It takes one level of its last term, which must have the fewest.
    pub fn sum(series: &[f64], terms: &[&Self], scale: f64) -> Self {
        let last = terms[terms.len() - 1];
        last.with_series(None, scale * last.last_prime(), series, terms).rescaled()
    }

    /// A series plus any addend, modulo this value's primes.
    fn with_series(&self, addend: Option<&Self>, scale: f64, series: &[f64], terms: &[&Self]) -> Self {
        let ring = &self.server.ring;
        let factors =
            terms.iter().zip(&series[1..]).map(|(&term, c)| (term, self.rounded(c * scale / term.scale)));
        let all: Vec<_> = addend.map(|addend| (addend, Scalar::ONE)).into_iter().chain(factors).collect();
        self.map(scale, |index, own| {
            let all: Vec<_> =
                all.iter().map(|(term, factor)| (&term.ciphers[index], factor.clone())).collect();
            let sum =
                if terms.is_empty() { own.clone() } else { Cipher::combination(ring, own.basis(), &all) };
            sum.plus_plain(ring, None, self.rounded(series[0] * scale))
        })
    }

    /// The same slots in two parts, with a prime fewer.
    pub fn rescaled(self) -> Self {
        self.map(self.scale / self.last_prime(), |_, own| {
            self.server.relinearise(own, None, self.limbs() - 1)
        })
    }

    /// 2x² − 1, which is the cosine of twice the angle, and the Chebyshev polynomial of twice the degree.
    pub fn doubled(&self) -> Self {
        self.times(self).twice().plus(&[-1.0], &[]).rescaled()
    }
}
