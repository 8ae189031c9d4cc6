//! Which switching keys a server key has, their shapes, and their size.

use std::collections::BTreeMap;

use super::chain::Chain;
use super::encapsulation::BootstrapLayout;
use super::gadget::Gadget;
use super::pair::Pairs;
use super::{Rotation, Scheme};
use crate::ring::Basis;

/// The secrets that a key switches between.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Switch {
    /// From s² to s.
    Relinearisation,
    /// From s to the secret that this automorphism takes to s. So the automorphism comes last, and rotations of one value can
    /// share its digits.
    Galois(u32),
    /// From s to the sparse secret of ModRaise.
    ToSparse,
    FromSparse,
}

/// The shape of one switching key.
pub(super) struct KeyShape {
    pub switch: Switch,
    pub limbs: usize,
    pub gadget: Gadget,
}

impl KeyShape {
    /// Its primes of Q, and then P's.
    pub fn basis(&self) -> Basis {
        self.gadget.basis(self.limbs)
    }

    pub fn digits(&self) -> usize {
        self.gadget.digits(self.limbs)
    }
}

/// How large a server key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeySize {
    /// The bytes in its file, but for a few thousand that describe and check them.
    pub file_bytes: u64,
    /// The bytes that it takes in memory, on the host or on a device. An evaluator on the CPU has a copy of its own.
    pub memory_bytes: u64,
}

#[derive(Clone)]
pub(crate) struct KeyLayout {
    /// The primes of Q in each key, by Galois element. Element 1 needs no key, and stands for the relinearisation's.
    pub(super) limbs: BTreeMap<u32, usize>,
    /// The gadget of each of those but the relinearisation's, which has the standard one.
    pub(super) rotations: Gadget,
    pub(super) bootstrap: Option<BootstrapLayout>,
}

impl KeyLayout {
    /// Keys for any value. Without bootstrapping they have every prime, as all do in the first version of the format.
    pub fn whole<S: Scheme>(params: &S, elements: impl IntoIterator<Item = u32>) -> Self {
        let limbs = elements.into_iter().map(|galois| (galois, params.most_limbs())).collect();
        match Self::with_limbs(params, limbs) {
            layout if layout.bootstrap.is_some() => layout,
            layout => Self { rotations: Gadget::standard(params.chain()), ..layout },
        }
    }

    /// Keys that are each cut to the depth that uses them.
    pub fn cut<S: Scheme>(params: &S, rotations: &[Rotation]) -> Self {
        let chain = params.chain();
        let mut limbs = BTreeMap::new();
        for rotation in rotations.iter().filter(|rotation| chain.galois(rotation.step) != 1) {
            let own = rotation.depth.saturating_add(params.fewest_limbs()).min(params.most_limbs());
            for galois in [chain.galois(rotation.step), chain.conjugation()] {
                limbs.entry(galois).and_modify(|limbs| *limbs = own.max(*limbs)).or_insert(own);
            }
        }
        Self::with_limbs(params, limbs)
    }

    /// Adds the keys that the parameters always have, and takes the digits that cost least.
    fn with_limbs<S: Scheme>(params: &S, mut limbs: BTreeMap<u32, usize>) -> Self {
        let (chain, most) = (params.chain(), limbs.values().copied().max());
        limbs.insert(1, chain.limbs);
        Self {
            limbs,
            rotations: most.map_or(Gadget::standard(chain), |most| Gadget::cheapest(chain, most)),
            bootstrap: params.bootstrap_layout(),
        }
    }

    /// Whether the first version of the format can hold it.
    pub(super) fn is_whole(&self, chain: &Chain) -> bool {
        self.bootstrap.is_none()
            && self.rotations == Gadget::standard(chain)
            && self.limbs.values().all(|&limbs| limbs == chain.limbs)
    }

    /// Every key: the relinearisation's, the user's rotations', and then a bootstrap's.
    pub(super) fn shapes(&self, chain: &Chain) -> impl Iterator<Item = KeyShape> {
        let usual = self.limbs.iter().map(move |(&galois, &limbs)| match galois {
            1 => KeyShape { switch: Switch::Relinearisation, limbs, gadget: Gadget::standard(chain) },
            _ => KeyShape { switch: Switch::Galois(galois), limbs, gadget: self.rotations.clone() },
        });
        usual.chain(self.bootstrap.iter().flat_map(|layout| layout.shapes(chain)))
    }

    pub fn size(&self, chain: &Chain) -> KeySize {
        let [file_bytes, memory_bytes] = [true, false].map(|seeded| {
            let words = |key: KeyShape| key.digits() * Pairs::stored_words(chain, key.basis().len(), seeded);
            self.shapes(chain).map(|key| 8 * words(key) as u64).sum()
        });
        KeySize { file_bytes, memory_bytes }
    }
}
