//! The proof, for decryption, that every bootstrap in a value's past was right.
//!
//! A bootstrap's input and output can be subtracted at the last level, which gives its error exactly. The witness is the sum of
//! the squares of those errors, slot by slot. It costs no level, and no two errors can cancel.
//!
//! Each bootstrap must count once, however many paths lead from it to a value. So the bootstraps are threaded into chains, in
//! which each has all the earlier ones in its past, and a value keeps the last link that it has of each chain. Which chains are
//! formed may depend on the order of recording, but the total does not.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::ckks::level::Server;
use crate::ring::Scalar;
use crate::rlwe::cipher::Cipher;

/// A chain, up to one of its bootstraps.
pub(super) struct Link {
    /// The links of the chain that may be alive.
    chain: Arc<Mutex<Vec<Weak<Link>>>>,
    /// How many squares are in the sum.
    count: u64,
    sum: Cipher,
}

impl Link {
    /// Whether it is this link, or a later one of its chain.
    fn follows(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.chain, &other.chain) && self.count >= other.count
    }

    /// The polynomials of its sum.
    pub fn sum(&self) -> &Cipher {
        &self.sum
    }

    /// The next link, unless the chain has one already.
    fn extended(&self, server: &Server, square: &Cipher) -> Option<Arc<Self>> {
        let mut alive = self.chain.lock();
        alive.retain(|link| link.strong_count() > 0);
        if alive.iter().filter_map(Weak::upgrade).any(|link| link.count > self.count) {
            return None;
        }
        let sum = total(server, [&self.sum, square])?;
        let link = Arc::new(Self { chain: self.chain.clone(), count: self.count + 1, sum });
        alive.push(Arc::downgrade(&link));
        Some(link)
    }
}

fn total<'a>(server: &Server, sums: impl IntoIterator<Item = &'a Cipher>) -> Option<Cipher> {
    let add = |a: Cipher, b: Cipher| {
        Cipher::combination(&server.ring, a.basis(), &[(&a, Scalar::ONE), (&b, Scalar::ONE)])
    };
    sums.into_iter().cloned().reduce(add)
}

/// The last link of each chain in a value's past.
#[derive(Clone, Default)]
pub(super) struct Witness(Vec<Arc<Link>>);

impl Witness {
    /// A new chain, whose first link has the sum of `count` squares.
    pub fn of(sum: Cipher, count: u64) -> Self {
        Self(vec![Arc::new(Link { chain: Arc::default(), count, sum })])
    }

    /// Whether a link's bootstrap is in this past.
    pub fn has(&self, link: &Link) -> bool {
        self.0.iter().any(|own| own.follows(link))
    }

    /// The bootstraps that are in either past.
    pub fn union(&self, other: &Self) -> Self {
        let new: Vec<_> = other.0.iter().filter(|link| !self.has(link)).collect();
        let kept = self.0.iter().filter(|own| !new.iter().any(|link| link.follows(own)));
        Self(kept.chain(new.iter().copied()).cloned().collect())
    }

    /// This past and one more bootstrap, with the link that has it.
    pub fn extended(&self, server: &Server, square: Cipher) -> (Self, Arc<Link>) {
        let next = self.0.iter().find_map(|link| link.extended(server, &square));
        let next = next.map_or_else(|| Self::of(square, 1), |link| Self(vec![link]));
        (self.union(&next), next.0[0].clone())
    }

    /// How many bootstraps there are.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|link| link.count).sum()
    }

    /// The sum of all their squares, if there are any, in two parts.
    pub fn total(&self, server: &Server) -> Option<Cipher> {
        let sum = total(server, self.0.iter().map(|link| &link.sum))?;
        Some(server.relinearise(&sum, None, sum.limbs()))
    }
}
