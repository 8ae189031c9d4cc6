//! The keys that relinearise and rotate, by hybrid key switching (Han and Ki, "Better bootstrapping for approximate
//! homomorphic encryption").

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytemuck::cast_slice;
use lockstep_reference::rns::galois_source;

use super::chain::Chain;
use super::gadget::Gadget;
use super::keys::Secrets;
use super::pair::Pairs;
use super::{ClientKey, Scheme};
use crate::Result;
use crate::fallible::Words;
use crate::format::KeyId;
use crate::random::Seed;

/// What an [`Evaluator`](super::Evaluator) needs to compute. It cannot decrypt. Clones share their memory.
#[derive(Clone)]
pub struct ServerKey<S> {
    pub(super) params: S,
    pub(super) made: Result<Arc<Parts>>,
}

pub(super) struct Parts {
    pub id: KeyId,
    pub layout: KeyLayout,
    /// In the layout's order, each with a pair for every digit.
    pub switches: Vec<Arc<Pairs>>,
}

/// Which switching keys a server key has, and their shapes.
#[derive(Clone)]
pub(super) struct KeyLayout {
    /// The primes of Q in each key, by Galois element. Element 1 needs no key, and stands for the relinearisation's.
    pub limbs: BTreeMap<u32, usize>,
    /// The gadget of every key but the relinearisation's, which has the standard one.
    pub rotations: Gadget,
}

/// The shape of one switching key.
pub(super) struct KeyShape {
    pub galois: u32,
    pub limbs: usize,
    pub gadget: Gadget,
}

impl KeyLayout {
    /// Keys with every prime, which are all that the first version of the format has.
    pub fn whole(chain: &Chain, elements: impl IntoIterator<Item = u32>) -> Self {
        let limbs = elements.into_iter().chain([1]).map(|galois| (galois, chain.limbs)).collect();
        Self { limbs, rotations: Gadget::standard(chain) }
    }

    pub fn is_whole(&self, chain: &Chain) -> bool {
        self.rotations == Gadget::standard(chain) && self.limbs.values().all(|&limbs| limbs == chain.limbs)
    }

    pub fn shapes(&self, chain: &Chain) -> impl Iterator<Item = KeyShape> {
        self.limbs.iter().map(move |(&galois, &limbs)| KeyShape {
            galois,
            limbs,
            gadget: if galois == 1 { Gadget::standard(chain) } else { self.rotations.clone() },
        })
    }
}

/// A step to make a rotation key for, and the most depth that a value has left when it is rotated by that step.
///
/// A key with less depth is smaller and quicker. [`DryRun::rotations`](crate::ckks::DryRun::rotations) lists those of a
/// computation. In BFV, a value's depth here is one less than its number of primes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Rotation {
    /// The slots move this far to the left.
    pub step: isize,
    /// A depth past the parameters' stands for theirs.
    pub depth: usize,
}

impl Rotation {
    /// A rotation of values that have at most this depth left.
    pub fn new(step: isize, depth: usize) -> Self {
        Self { step, depth }
    }
}

/// A rotation of any value.
impl From<isize> for Rotation {
    fn from(step: isize) -> Self {
        Self::new(step, usize::MAX)
    }
}

impl<S: Scheme> ServerKey<S> {
    /// The key's parameters.
    pub fn params(&self) -> &S {
        &self.params
    }
}

impl<S: Scheme> fmt::Debug for ServerKey<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerKey").field("params", &self.params).finish_non_exhaustive()
    }
}

impl<S: Scheme> ClientKey<S> {
    /// Makes the key for arithmetic, without rotations.
    pub fn server_key(&self) -> ServerKey<S> {
        self.server_key_with(KeyLayout::whole(self.params.chain(), []))
    }

    /// Makes the key for arithmetic, for rotations by these steps and their sums, and for conjugating or swapping rows.
    /// Each step adds as much to the key as the arithmetic takes. If memory runs out, the key's first use says so.
    pub fn server_key_with_rotations(&self, steps: &[isize]) -> ServerKey<S> {
        let chain = self.params.chain();
        let elements = steps.iter().map(|&step| chain.galois(step)).chain([chain.conjugation()]);
        self.server_key_with(KeyLayout::whole(chain, elements))
    }

    /// [`server_key_with_rotations`](Self::server_key_with_rotations), with each key cut to the depth that uses it, and with
    /// the digits that cost least there. Conjugating or swapping rows works to the greatest of those depths.
    pub fn server_key_for(&self, rotations: &[Rotation]) -> ServerKey<S> {
        self.server_key_with(self.layout_for(rotations))
    }

    pub(super) fn layout_for(&self, rotations: &[Rotation]) -> KeyLayout {
        let chain = self.params.chain();
        let mut limbs = BTreeMap::new();
        for rotation in rotations.iter().filter(|rotation| chain.galois(rotation.step) != 1) {
            let own = rotation.depth.saturating_add(self.params.fewest_limbs()).min(chain.limbs);
            for galois in [chain.galois(rotation.step), chain.conjugation()] {
                limbs.entry(galois).and_modify(|limbs| *limbs = own.max(*limbs)).or_insert(own);
            }
        }
        let most = limbs.values().copied().max();
        limbs.insert(1, chain.limbs);
        KeyLayout {
            limbs,
            rotations: most.map_or(Gadget::standard(chain), |most| Gadget::cheapest(chain, most)),
        }
    }

    fn server_key_with(&self, layout: KeyLayout) -> ServerKey<S> {
        let chain = self.params.chain();
        let made = self.secrets().and_then(|secrets| {
            let switches =
                layout.shapes(chain).map(|shape| switching_key(chain, secrets, &shape).map(Arc::new));
            Ok(Arc::new(Parts { id: secrets.id, switches: switches.collect::<Result<_>>()?, layout }))
        });
        ServerKey { params: self.params.clone(), made }
    }
}

/// The seed of one digit's mask and noise.
///
/// Two pairs with the same mask and noise, but other messages, would give the secret away by their difference. So the seed
/// covers all that decides a pair: its purpose, both secrets, the primes and the digits. The secrets are the key's own under
/// the named maps, since the seed that it derives from is a hash of that key.
fn digit_seed(chain: &Chain, secrets: &Secrets, shape: &KeyShape, digit: usize) -> Seed {
    let (purpose, from, to) = match shape.galois {
        1 => ("relinearisation key", "s^2".into(), "s".into()),
        galois => ("Galois key", String::from("s"), format!("s(X^(1/{galois}))")),
    };
    let list = |numbers: Vec<u64>| numbers.into_iter().map(u64::to_le).collect::<Vec<_>>();
    let primes =
        list(shape.gadget.basis(shape.limbs).iter().map(|&prime| chain.moduli[prime as usize].q).collect());
    let digits =
        list([chain.size, shape.limbs, shape.gadget.digit_limbs, digit].map(|size| size as u64).into());
    secrets.seed.derive(purpose, &[from.as_bytes(), to.as_bytes(), cast_slice(&primes), cast_slice(&digits)])
}

/// A pair for each digit of Q, which holds P times the old secret in that digit's limbs, and zero in the others.
///
/// Relinearisation switches from s² to s. A rotation switches from s to the secret that its automorphism takes to s. So the
/// automorphism comes last, and rotations of one value can share its digits.
pub(super) fn switching_key(chain: &Chain, secrets: &Secrets, shape: &KeyShape) -> Result<Pairs> {
    let &KeyShape { galois, limbs, ref gadget } = shape;
    let (size, secret) = (chain.size, &secrets.secret[..]);
    let places: Vec<_> = (0..size).map(|word| galois_source(word, galois, size)).collect();
    let mut new = Words::zeros(secret.len())?;
    chain.for_limbs(&mut new, |i, _, limb| {
        secret[i * size..].iter().zip(&places).for_each(|(&word, &place)| limb[place] = word);
    });
    let seeds: Vec<_> =
        (0..gadget.digits(limbs)).map(|digit| digit_seed(chain, secrets, shape, digit)).collect();
    Pairs::encrypt(chain, &gadget.basis(limbs), &new, &seeds, &[], |limb| {
        if limb.limb < limbs && limb.limb / gadget.digit_limbs == limb.pair {
            let m = &chain.moduli[limb.prime];
            let p = m.factor(m.product(gadget.special.iter().map(|&prime| chain.moduli[prime as usize].q)));
            for (word, &s) in limb.body.iter_mut().zip(&secret[limb.prime * size..]) {
                *word = m.add(*word, m.scale(if galois == 1 { m.mul(s, s) } else { s }, p));
            }
        }
    })
}

/// What is random in one pair of a switching key.
pub struct Randomness {
    /// A hash of the whole pair.
    pub digest: [u8; 32],
    /// The seed of its mask.
    pub mask: [u8; 32],
    /// The coefficients of its noise.
    pub noise: Vec<i64>,
}

/// Recovers the randomness of every pair of a server key, for tests. Modulo a prime of P, a pair holds only noise.
pub fn key_randomness<S: Scheme>(client: &ClientKey<S>, key: &ServerKey<S>) -> Result<Vec<Randomness>> {
    let (chain, secret, parts) = (client.params.chain(), &client.secrets()?.secret, key.made.clone()?);
    let (size, mut all) = (chain.size, Vec::new());
    for (shape, pairs) in parts.layout.shapes(chain).zip(&parts.switches) {
        let prime = shape.gadget.special[0] as usize;
        let m = &chain.moduli[prime];
        for (pair, &mask) in pairs.seeds.iter().enumerate() {
            let ([body, a], mut noise) = (pairs.parts(chain, pair), Words::zeros(size)?);
            for (word, &s) in secret[prime * size..][..size].iter().enumerate() {
                let place = galois_source(word, shape.galois, size);
                noise[place] =
                    m.add(body[shape.limbs * size + place], m.mul(a[shape.limbs * size + place], s));
            }
            chain.ntt(prime).run(true, &mut noise);
            let noise = noise.iter().map(|&word| m.centred(word)).collect();
            all.push(Randomness { digest: blake3::hash(cast_slice(body)).into(), mask, noise });
        }
    }
    Ok(all)
}
