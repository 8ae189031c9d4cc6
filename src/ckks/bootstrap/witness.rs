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

/// A witness keeps up to this many chains that nothing else holds.
const MOST_PRIVATE: usize = 8;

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

/// The last link of each chain in a value's past. Clones share them, and see them merged.
#[derive(Clone, Default)]
pub(super) struct Witness(Option<Arc<Mutex<Vec<Arc<Link>>>>>);

/// The first link of a new chain, with the sum of `count` squares.
fn first_link(sum: Cipher, count: u64) -> Arc<Link> {
    Arc::new(Link { chain: Arc::default(), count, sum })
}

impl Witness {
    fn new(links: Vec<Arc<Link>>) -> Self {
        Self(Some(Arc::new(Mutex::new(links))))
    }

    /// A past of its own, with the sum of `count` squares.
    pub fn of(sum: Cipher, count: u64) -> Self {
        Self::new(vec![first_link(sum, count)])
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.0.as_ref().map_or_else(Vec::new, |links| links.lock().clone())
    }

    /// Merges the chains that nothing else holds, if there are many. Any later past has all of those or none, so no total
    /// changes. A sum of many refreshed inputs would otherwise keep a link for each.
    fn merge_private(&self, server: &Server) {
        let Some(mut links) = self.0.as_ref().map(|links| links.lock()) else { return };
        let is_private =
            |link: &&Arc<Link>| Arc::strong_count(link) == 1 && Arc::strong_count(&link.chain) == 1;
        let (private, shared): (Vec<_>, Vec<_>) = links.iter().partition(is_private);
        // The old links are kept if the device fails, since their values may have been computed already.
        if private.len() > MOST_PRIVATE
            && let Some(sum) = total(server, private.iter().map(|link| &link.sum))
            && server.ring.finish(&sum.0).is_ok()
        {
            let merged = first_link(sum, private.iter().map(|link| link.count).sum());
            *links = shared.into_iter().cloned().chain([merged]).collect();
        }
    }

    /// Whether a link's bootstrap is in this past.
    pub fn has(&self, link: &Link) -> bool {
        self.links().iter().any(|own| own.follows(link))
    }

    /// The bootstraps that are in either past.
    pub fn union(&self, server: &Server, other: &Self) -> Self {
        match (&self.0, &other.0) {
            (Some(own), Some(others)) if !Arc::ptr_eq(own, others) => {}
            _ => return Self(self.0.clone().or_else(|| other.0.clone())),
        }
        [self, other].into_iter().for_each(|witness| witness.merge_private(server));
        let (mut own, mut new) = (self.links(), other.links());
        new.retain(|link| !own.iter().any(|own| own.follows(link)));
        own.retain(|own| !new.iter().any(|link| link.follows(own)));
        Self::new([own, new].concat())
    }

    /// This past and one more bootstrap, with the link that has it.
    pub fn extended(&self, server: &Server, square: Cipher) -> (Self, Arc<Link>) {
        let mut links = self.links();
        let next = links.iter().find_map(|link| link.extended(server, &square));
        let next = next.unwrap_or_else(|| first_link(square, 1));
        links.retain(|link| !next.follows(link));
        links.push(next.clone());
        (Self::new(links), next)
    }

    /// How many bootstraps there are.
    pub fn count(&self) -> u64 {
        self.links().iter().map(|link| link.count).sum()
    }

    /// The sum of all their squares, if there are any, in two parts.
    pub fn total(&self, server: &Server) -> Option<Cipher> {
        let sum = total(server, self.links().iter().map(|link| &link.sum))?;
        Some(server.relinearise(&sum, None, sum.limbs()))
    }
}
