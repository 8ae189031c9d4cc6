//! The shapes that `compute` takes and gives.

use super::ciphertext::Encrypted;
use super::radix::Radix;
use super::squash::Wide;
use super::{Ciphertext, Compress, Fhe, Plain, Squash, Squashed};

/// The values in some outputs, in order.
#[derive(Default)]
pub struct Wanted {
    pub(super) plain: Vec<Radix>,
    pub(super) compressed: Vec<Radix>,
    pub(super) squashed: Vec<Radix>,
}

impl Wanted {
    pub(super) fn of(outputs: &impl Outputs) -> Self {
        let mut wanted = Self::default();
        outputs.list(&mut wanted);
        wanted
    }

    pub(super) fn all(self) -> Vec<Radix> {
        self.plain.into_iter().chain(self.compressed).chain(self.squashed).collect()
    }
}

/// The ciphertexts of what was wanted.
pub struct Computed {
    pub(super) plain: std::vec::IntoIter<Encrypted>,
    pub(super) compressed: std::vec::IntoIter<Encrypted>,
    pub(super) squashed: std::vec::IntoIter<Wide>,
}

mod sealed {
    pub trait Sealed {}
}

/// What [`Evaluator::compute`](super::Evaluator::compute) takes: an [`Fhe`], a [`Compress`], a [`Squash`], or a reference, tuple,
/// slice, array or `Vec` of outputs.
pub trait Outputs: sealed::Sealed {
    /// The same shape, with a [`Ciphertext`] or a [`Squashed`] for each value. A slice gives a `Vec`.
    type Ciphertexts;
    #[doc(hidden)]
    fn list(&self, to: &mut Wanted);
    #[doc(hidden)]
    fn assemble(&self, from: &mut Computed) -> Option<Self::Ciphertexts>;
}

/// Implements [`Outputs`], given the two methods' bodies.
macro_rules! outputs {
    ([$($generics:tt)*] $shape:ty => $ciphertexts:ty, |$this:ident, $to:ident| $list:expr, |$from:ident| $assemble:expr) => {
        impl<$($generics)*> sealed::Sealed for $shape {}
        impl<$($generics)*> Outputs for $shape {
            type Ciphertexts = $ciphertexts;

            fn list(&$this, $to: &mut Wanted) {
                $list
            }

            fn assemble(&$this, $from: &mut Computed) -> Option<$ciphertexts> {
                $assemble
            }
        }
    };
}

outputs!([T: Plain] Fhe<T> => Ciphertext<T>,
    |self, to| to.plain.push(self.radix.clone()),
    |from| from.plain.next().map(Ciphertext::new));
outputs!([T: Plain] Compress<T> => Ciphertext<T>,
    |self, to| to.compressed.push(self.0.radix.clone()),
    |from| from.compressed.next().map(Ciphertext::new));
outputs!([T: Plain] Squash<T> => Squashed<T>,
    |self, to| to.squashed.push(self.0.radix.clone()),
    |from| from.squashed.next().map(Squashed::new));
outputs!([O: Outputs + ?Sized] &O => O::Ciphertexts,
    |self, to| O::list(self, to),
    |from| O::assemble(self, from));
outputs!([O: Outputs] [O] => Vec<O::Ciphertexts>,
    |self, to| self.iter().for_each(|output| output.list(to)),
    |from| self.iter().map(|output| output.assemble(from)).collect());
outputs!([O: Outputs] Vec<O> => Vec<O::Ciphertexts>,
    |self, to| self[..].list(to),
    |from| self[..].assemble(from));
outputs!([O: Outputs, const N: usize] [O; N] => [O::Ciphertexts; N],
    |self, to| self[..].list(to),
    |from| self[..].assemble(from)?.try_into().ok());

macro_rules! tuples {
    ($([$($part:ident $index:tt)+])+) => {$(
        outputs!([$($part: Outputs),+] ($($part,)+) => ($($part::Ciphertexts,)+),
            |self, to| { $(self.$index.list(to);)+ },
            |from| Some(($(self.$index.assemble(from)?,)+)));
    )+};
}
tuples! {
    [A 0] [A 0 B 1] [A 0 B 1 C 2] [A 0 B 1 C 2 D 3] [A 0 B 1 C 2 D 3 E 4] [A 0 B 1 C 2 D 3 E 4 F 5]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6] [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7]
}
