//! Seeds, and the ChaCha20 streams that secrets, masks and noise are drawn from.

use std::sync::atomic::{AtomicU64, Ordering};

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

use crate::{Error, Result};

/// 256 bits from which streams and further seeds grow. It is wiped on drop.
pub(crate) struct Seed(Zeroizing<[u8; 32]>);

impl Seed {
    /// A seed from the operating system, if it gives one.
    pub fn from_os() -> Option<Self> {
        let mut seed = Self(Zeroizing::default());
        getrandom::fill(&mut seed.0[..]).ok().map(|()| seed)
    }

    /// A seed that is no secret, such as that of some masks.
    pub fn public(bytes: &[u8; 32]) -> Self {
        Self(Zeroizing::new(*bytes))
    }

    /// The seed that a key's other parts grow from. It is a hash of the secret, so a key's file needs to hold nothing else.
    pub fn of_secret(parts: &[&[u8]]) -> Self {
        Self(Zeroizing::default()).derive("secret", parts)
    }

    /// A guessable seed.
    pub fn from_number(number: u64) -> Self {
        Self(Zeroizing::default()).derive("insecure seed", &[&number.to_le_bytes()])
    }

    /// A seed for one purpose. It tells nothing about this one, or about those for other purposes.
    pub fn derive(&self, purpose: &str, inputs: &[&[u8]]) -> Self {
        let mut hasher = Zeroizing::new(blake3::Hasher::new_keyed(&self.0));
        for part in [purpose.as_bytes()].iter().chain(inputs) {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Self(Zeroizing::new(hasher.finalize().into()))
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// One of this seed's independent streams, so that threads need not share one.
    pub fn stream(&self, number: usize) -> Stream {
        let mut generator = ChaCha20Rng::from_seed(*self.0);
        generator.set_stream(number as u64);
        Stream(generator)
    }
}

/// Gives a key's encryptions their seeds.
pub(crate) struct Freshness {
    /// Whether the operating system's randomness is left out, so that a run can be repeated.
    repeatable: bool,
    count: AtomicU64,
}

impl Freshness {
    pub fn new(repeatable: bool) -> Self {
        Self { repeatable, count: AtomicU64::new(0) }
    }

    /// A seed that has not been used before, in this process or in another with the same key.
    pub fn next(&self, key: &Seed) -> Result<Seed> {
        let count = self.count.fetch_add(1, Ordering::Relaxed).to_le_bytes();
        let fresh = if self.repeatable { Some(Seed::from_number(0)) } else { Seed::from_os() };
        Ok(key.derive("encryption", &[&count, fresh.ok_or(Error::NoRandomness)?.bytes()]))
    }
}

/// A stream of random words. It is wiped on drop.
pub(crate) struct Stream(ChaCha20Rng);

impl Stream {
    /// Each word is the stream's next bytes, least significant first.
    pub fn fill<W: bytemuck::Pod>(&mut self, words: &mut [W]) {
        let bytes = bytemuck::cast_slice_mut(words);
        self.0.fill_bytes(bytes);
        if cfg!(target_endian = "big") {
            bytes.chunks_mut(size_of::<W>()).for_each(<[u8]>::reverse);
        }
    }

    /// `count` words that are 0 or 1.
    pub fn bits(&mut self, count: usize) -> Zeroizing<Vec<u64>> {
        Zeroizing::new((0..count).map(|_| u64::from(self.0.next_u32() & 1)).collect())
    }

    /// Words that are uniform below a bound. The time depends on the stream, so they must be public.
    pub fn fill_below(&mut self, bound: u64, words: &mut [u64]) {
        for word in words {
            *word = std::iter::repeat_with(|| self.0.next_u64() >> bound.leading_zeros())
                .find(|&word| word < bound)
                .unwrap_or(0);
        }
    }

    /// -1, 0 or 1, each as likely to within 2^-63.
    pub fn ternary(&mut self) -> i64 {
        ((u128::from(self.0.next_u64()) * 3) >> 64) as i64 - 1
    }

    /// The difference of two counts of 21 coins, whose standard deviation is 3.24.
    pub fn binomial(&mut self) -> i64 {
        let coins = self.0.next_u64();
        i64::from((coins % (1 << 21)).count_ones()) - i64::from((coins >> 43).count_ones())
    }

    /// A standard normal value, by Box and Muller's method.
    pub fn gaussian(&mut self) -> f64 {
        let [a, b] = [(); 2].map(|()| (self.0.next_u64() as f64 + 0.5) / 2f64.powi(64));
        (-2.0 * a.ln()).sqrt() * (std::f64::consts::TAU * b).cos()
    }

    /// Uniform on `[-2^bound, 2^bound]`, with half weight at both ends, modulo 2^64.
    pub fn noise(&mut self, bound: u32) -> u64 {
        let bits = self.0.next_u64() >> (62 - bound);
        ((bits + 1) >> 1).wrapping_sub(1 << bound)
    }
}

#[cfg(test)]
mod tests {
    use super::Seed;

    #[test]
    fn the_ring_samplers_have_their_means_and_variances() {
        let mut stream = Seed::from_number(2).stream(0);
        let mut check = |variance: f64, sample: &dyn Fn(&mut super::Stream) -> f64| {
            let values: Vec<f64> = (0..100_000).map(|_| sample(&mut stream) / variance.sqrt()).collect();
            let [mean, square] = [1, 2].map(|power| values.iter().map(|x| x.powi(power)).sum::<f64>() / 1e5);
            assert!(mean.abs() < 0.015 && (square - 1.0).abs() < 0.02, "{variance}: {mean} {square}");
        };
        check(2.0 / 3.0, &|stream| stream.ternary() as f64);
        check(10.5, &|stream| stream.binomial() as f64);
        check(1.0, &|stream| stream.gaussian());
        check(2.0, &|stream| {
            let mut word = [0];
            stream.fill_below(5, &mut word);
            word[0] as f64 - 2.0
        });
    }

    #[test]
    fn noise_is_uniform_with_half_weight_at_the_ends() {
        let (mut stream, mut counts) = (Seed::from_number(1).stream(0), [0i32; 5]);
        (0..80_000).for_each(|_| counts[stream.noise(1).wrapping_add(2) as usize] += 1);
        for (count, expected) in counts.into_iter().zip([10_000, 20_000, 20_000, 20_000, 10_000]) {
            assert!((count - expected).abs() < 500, "{counts:?}");
        }
    }
}
