//! A body and a mask on the host: what every ciphertext and key is made of.

use zeroize::Zeroizing;

use super::chain::Chain;
use crate::Result;
use crate::fallible::Words;
use crate::format::Sink;
use crate::random::Seed;

/// The body plus the mask times the secret is the message.
pub(super) struct Pair {
    /// The transforms of the body and then the mask, in the first primes.
    pub words: Words,
    /// The seed of the mask's coefficients, while it is fresh.
    pub masks: Option<[u8; 32]>,
}

/// Sets `to` to the transform of a polynomial with small coefficients, plus a message's.
pub(super) fn small(chain: &Chain, mut sample: impl FnMut() -> i64, message: &[u64], to: &mut [u64]) {
    let coefficients = Zeroizing::new((0..chain.size).map(|_| sample()).collect::<Vec<_>>());
    chain.for_limbs(to, |i, m, limb| {
        for ((word, &small), j) in limb.iter_mut().zip(coefficients.iter()).zip(i * chain.size..) {
            *word = m.add(m.reduce_signed(small), message.get(j).copied().unwrap_or(0));
        }
        chain.ntt(i).run(false, limb);
    });
}

impl Pair {
    /// A body of zero, and the mask of a seed.
    fn seeded(chain: &Chain, limbs: usize, masks: [u8; 32]) -> Result<Self> {
        let (mut words, seed) = (Words::zeros(2 * limbs * chain.size)?, Seed::public(&masks));
        chain.for_limbs(&mut words.0[limbs * chain.size..], |i, m, limb| {
            seed.stream(i).fill_below(m.q, limb);
            chain.ntt(i).run(false, limb);
        });
        Ok(Self { words, masks: Some(masks) })
    }

    /// Hides a message's coefficients, or zero if it has none, under a secret's transform.
    pub fn encrypt(
        chain: &Chain,
        limbs: usize,
        secret: &[u64],
        seed: &Seed,
        message: &[u64],
    ) -> Result<Self> {
        let mut pair = Self::seeded(chain, limbs, *seed.derive("masks", &[]).bytes())?;
        let ((body, mask), mut noise) =
            (pair.words.0.split_at_mut(limbs * chain.size), seed.derive("noise", &[]).stream(0));
        small(chain, || noise.binomial(), message, body);
        chain.for_limbs(body, |i, m, limb| {
            for ((word, &a), &s) in
                limb.iter_mut().zip(&mask[i * chain.size..]).zip(&secret[i * chain.size..])
            {
                *word = m.sub(*word, m.mul(a, s));
            }
        });
        Ok(pair)
    }

    pub fn limbs(&self, chain: &Chain) -> usize {
        self.words.0.len() / (2 * chain.size)
    }

    /// The body and the mask.
    pub fn parts(&self) -> [&[u64]; 2] {
        self.words.0.split_at(self.words.0.len() / 2).into()
    }

    /// The words in a file: the body's coefficients, and then the mask's or their seed.
    pub fn stored_words(chain: &Chain, limbs: usize, seeded: bool) -> usize {
        limbs * chain.size + if seeded { 4 } else { limbs * chain.size }
    }

    pub fn write(&self, chain: &Chain, sink: &mut Sink<'_>) -> Result<()> {
        for part in self.parts().into_iter().take(if self.masks.is_some() { 1 } else { 2 }) {
            let mut coefficients = Words::copy_of(part)?;
            chain.transform(&mut coefficients.0, true);
            sink.words(&coefficients.0)?;
        }
        sink.words(self.masks.as_slice().as_flattened())
    }

    /// The pair that a file's words stand for. Its residues must be under their primes.
    pub fn expand(chain: &Chain, limbs: usize, seeded: bool, stored: &[u64]) -> Result<Self> {
        let (residues, seed) = stored.split_at(stored.len() - if seeded { 4 } else { 0 });
        let mut pair = if seeded {
            Self::seeded(chain, limbs, std::array::from_fn(|i| seed[i / 8].to_le_bytes()[i % 8]))?
        } else {
            Self { words: Words::zeros(residues.len())?, masks: None }
        };
        for (part, stored) in
            pair.words.0.chunks_mut(limbs * chain.size).zip(residues.chunks(limbs * chain.size))
        {
            part.copy_from_slice(stored);
            chain.transform(part, false);
        }
        Ok(pair)
    }
}
