//! The primes of a polynomial's limbs.

use std::ops::Deref;
use std::sync::Arc;

/// Some of a ring's primes, by their positions in it. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Basis(Arc<[u32]>);

impl Basis {
    /// The first `count` primes.
    pub fn first(count: usize) -> Self {
        (0..count as u32).collect()
    }

    /// These primes, and then the other's.
    pub fn joined(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).copied().collect()
    }

    /// These primes, but for those that the other has.
    pub fn without(&self, other: &Self) -> Self {
        self.iter().copied().filter(|&prime| other.limb(prime).is_none()).collect()
    }

    /// Whether the two are one object, which is quicker to tell than whether they are equal.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Which limb has this prime.
    pub fn limb(&self, prime: u32) -> Option<usize> {
        // Most bases are the first primes of Q, and then a few of P.
        if self.0.get(prime as usize) == Some(&prime) {
            return Some(prime as usize);
        }
        // Others are one run, or lack a digit's run.
        let guess = |limb: usize| (self.0.get(limb) == Some(&prime)).then_some(limb);
        let (first, last) = (*self.0.first()?, *self.0.last()?);
        if self.0.len() <= 2 {
            return guess(0).or_else(|| guess(1));
        }
        (guess(prime.wrapping_sub(first) as usize))
            .or_else(|| guess((self.0.len() - 1).wrapping_sub(last.wrapping_sub(prime) as usize)))
            .or_else(|| self.0.iter().rposition(|&own| own == prime))
    }
}

impl Deref for Basis {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

impl From<&[u32]> for Basis {
    fn from(primes: &[u32]) -> Self {
        Self(primes.into())
    }
}

impl FromIterator<u32> for Basis {
    fn from_iter<I: IntoIterator<Item = u32>>(primes: I) -> Self {
        Self(primes.into_iter().collect())
    }
}
