//! Seeds, and the ChaCha20 streams that secrets, masks and noise are drawn from.

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

/// 256 bits from which streams and further seeds grow. It is wiped on drop.
pub(super) struct Seed(Zeroizing<[u8; 32]>);

impl Seed {
    /// A seed from the operating system, if it gives one.
    pub fn from_os() -> Option<Self> {
        let mut seed = Self(Zeroizing::default());
        getrandom::fill(&mut seed.0[..]).ok().map(|()| seed)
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

/// A stream of random words. It is wiped on drop.
pub(super) struct Stream(ChaCha20Rng);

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
    fn noise_is_uniform_with_half_weight_at_the_ends() {
        let (mut stream, mut counts) = (Seed::from_number(1).stream(0), [0i32; 5]);
        (0..80_000).for_each(|_| counts[stream.noise(1).wrapping_add(2) as usize] += 1);
        for (count, expected) in counts.into_iter().zip([10_000, 20_000, 20_000, 20_000, 10_000]) {
            assert!((count - expected).abs() < 500, "{counts:?}");
        }
    }
}
