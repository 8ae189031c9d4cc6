//! A body and a mask on the host: what every ciphertext and key is made of.

use zeroize::Zeroizing;

use super::chain::Chain;
use super::parallel::for_each;
use crate::Result;
use crate::fallible::Words;
use crate::format::Sink;
use crate::random::Seed;
use crate::ring::Basis;

/// Some bodies, each with its mask. A body plus its mask times the secret is a message.
pub struct Pairs {
    pub basis: Basis,
    /// Each body and then its mask, by limb, in NTT form.
    pub words: Words,
    /// The seed of each mask's coefficients, while they are fresh; or else none.
    pub seeds: Vec<[u8; 32]>,
}

impl AsRef<[u64]> for Pairs {
    fn as_ref(&self) -> &[u64] {
        &self.words
    }
}

/// One limb of one pair.
pub(super) struct Limb<'a> {
    /// The pair's position.
    pub pair: usize,
    /// The limb's position, and that of its prime.
    pub limb: usize,
    pub prime: usize,
    pub body: &'a mut [u64],
    pub mask: &'a mut [u64],
}

/// Sets `to` to the NTT of a polynomial with small coefficients, plus a message's.
pub(super) fn small(chain: &Chain, mut sample: impl FnMut() -> i64, message: &[u64], to: &mut [u64]) {
    let coefficients = Zeroizing::new((0..chain.size).map(|_| sample()).collect::<Vec<_>>());
    chain.for_limbs(to, |i, m, limb| {
        for ((word, &small), j) in limb.iter_mut().zip(coefficients.iter()).zip(i * chain.size..) {
            *word = m.add(m.reduce_signed(small), message.get(j).copied().unwrap_or(0));
        }
        chain.ntt(i).run(false, limb);
    });
}

impl Pairs {
    /// Room for `count` pairs, which are public.
    pub fn zeros(chain: &Chain, basis: &Basis, count: usize) -> Result<Self> {
        let words = Words::public_zeros(2 * count * basis.len() * chain.size)?;
        Ok(Self { basis: basis.clone(), words, seeds: Vec::new() })
    }

    /// Calls `each` on every limb of every pair, on all cores. A mask that has a seed is expanded first.
    fn fill(&mut self, chain: &Chain, each: impl Fn(Limb<'_>) + Sync) {
        let (size, part) = (chain.size, self.basis.len() * chain.size);
        let mut limbs = Vec::new();
        for (pair, words) in self.words.chunks_mut(2 * part).enumerate() {
            let (bodies, masks) = words.split_at_mut(part);
            let own = bodies.chunks_mut(size).zip(masks.chunks_mut(size)).zip(self.basis.iter()).enumerate();
            limbs.extend(own.map(|(limb, ((body, mask), &prime))| Limb {
                pair,
                limb,
                prime: prime as usize,
                body,
                mask,
            }));
        }
        let seeds = &self.seeds;
        for_each(limbs, |limb| {
            if let Some(seed) = seeds.get(limb.pair) {
                Seed::public(seed).stream(limb.prime).fill_below(chain.moduli[limb.prime].q, limb.mask);
                chain.ntt(limb.prime).run(false, limb.mask);
            }
            each(limb);
        });
    }

    /// Makes a pair from each seed, under a secret that is in NTT form in the primes of Q and P.
    ///
    /// Each hides `message`, which is coefficients by limb, or zero if that is empty. `finish` may then add to its body.
    pub(super) fn encrypt(
        chain: &Chain,
        basis: &Basis,
        secret: &[u64],
        seeds: &[Seed],
        message: &[u64],
        finish: impl Fn(Limb<'_>) + Sync,
    ) -> Result<Self> {
        let size = chain.size;
        let mut pairs = Self::zeros(chain, basis, seeds.len())?;
        pairs.seeds = seeds.iter().map(|seed| *seed.derive("masks", &[]).bytes()).collect();
        let mut noises = Zeroizing::new(vec![0i8; seeds.len() * size]);
        for_each(noises.chunks_mut(size).zip(seeds).collect(), |(noise, seed)| {
            let mut stream = seed.derive("noise", &[]).stream(0);
            noise.fill_with(|| stream.binomial() as i8);
        });
        pairs.fill(chain, |limb| {
            let m = chain.moduli[limb.prime];
            for (word, &noise) in limb.body.iter_mut().zip(&noises[limb.pair * size..]) {
                *word = m.reduce_small(noise.into());
            }
            for (word, &plain) in
                limb.body.iter_mut().zip(message.get(limb.limb * size..).unwrap_or_default())
            {
                *word = m.add(*word, plain);
            }
            chain.ntt(limb.prime).run(false, limb.body);
            for ((word, &a), &s) in limb.body.iter_mut().zip(&*limb.mask).zip(&secret[limb.prime * size..]) {
                *word = m.sub(*word, m.mul(a, s));
            }
            finish(limb);
        });
        Ok(pairs)
    }

    /// How many pairs there are.
    pub fn count(&self, chain: &Chain) -> usize {
        self.words.len() / (2 * self.basis.len() * chain.size)
    }

    /// The body and the mask of one pair.
    pub fn parts(&self, chain: &Chain, pair: usize) -> [&[u64]; 2] {
        let part = self.basis.len() * chain.size;
        self.words[2 * pair * part..][..2 * part].split_at(part).into()
    }

    /// The words of one pair in a file: the body's coefficients, and then the mask's or their seed.
    pub fn stored_words(chain: &Chain, limbs: usize, seeded: bool) -> usize {
        limbs * chain.size + if seeded { 4 } else { limbs * chain.size }
    }

    /// The bytes of all these pairs in a file.
    pub fn stored_bytes(&self, chain: &Chain) -> u64 {
        8 * (self.count(chain) * Self::stored_words(chain, self.basis.len(), !self.seeds.is_empty())) as u64
    }

    pub fn write(&self, chain: &Chain, sink: &mut Sink<'_>) -> Result<()> {
        let mut coefficients = Words::public_zeros(self.basis.len() * chain.size)?;
        for pair in 0..self.count(chain) {
            let seed = self.seeds.get(pair);
            for part in self.parts(chain, pair).into_iter().take(if seed.is_some() { 1 } else { 2 }) {
                let limbs =
                    coefficients.chunks_mut(chain.size).zip(part.chunks(chain.size)).zip(self.basis.iter());
                for_each(limbs.collect(), |((to, from), &prime)| {
                    to.copy_from_slice(from);
                    chain.ntt(prime as usize).run(true, to);
                });
                sink.words(&coefficients)?;
            }
            sink.words(seed.map_or(&[][..], |seed| seed))?;
        }
        Ok(())
    }

    /// The pairs that a file's words stand for. Their residues must be under their primes.
    pub fn expand(chain: &Chain, basis: &Basis, seeded: bool, stored: &[Vec<u64>]) -> Result<Self> {
        let (size, part) = (chain.size, basis.len() * chain.size);
        let mut pairs = Self::zeros(chain, basis, stored.len())?;
        if seeded {
            let seed = |words: &Vec<u64>| std::array::from_fn(|i| words[part + i / 8].to_le_bytes()[i % 8]);
            pairs.seeds = stored.iter().map(seed).collect();
        }
        pairs.fill(chain, |limb| {
            let parts = [limb.body, limb.mask].into_iter().zip(stored[limb.pair].chunks_exact(part));
            for (to, from) in parts {
                to.copy_from_slice(&from[limb.limb * size..][..size]);
                chain.ntt(limb.prime).run(false, to);
            }
        });
        Ok(pairs)
    }
}
