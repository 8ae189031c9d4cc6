//! The shapes that `compute` takes and gives.

use std::vec::IntoIter;

use super::{Ciphertext, Fhe};

mod sealed {
    pub trait Sealed<S> {}
}

/// What [`Evaluator::compute`](super::Evaluator::compute) takes: an [`Fhe`], or a reference, tuple, slice, array or `Vec` of
/// outputs.
pub trait Outputs<S>: sealed::Sealed<S> {
    /// The same shape, with a [`Ciphertext`] for each value. A slice gives a `Vec`.
    type Ciphertexts;
    #[doc(hidden)]
    fn listed(&self) -> Vec<&Fhe<S>>;
    #[doc(hidden)]
    fn assemble(&self, from: &mut IntoIter<Ciphertext<S>>) -> Option<Self::Ciphertexts>;
}

/// Implements [`Outputs`], given the two methods' bodies.
macro_rules! outputs {
    ([$($generics:tt)*] $shape:ty => $ciphertexts:ty, |$this:ident| $listed:expr, |$from:ident| $assemble:expr) => {
        impl<S, $($generics)*> sealed::Sealed<S> for $shape {}
        impl<S, $($generics)*> Outputs<S> for $shape {
            type Ciphertexts = $ciphertexts;

            fn listed(&$this) -> Vec<&Fhe<S>> {
                $listed
            }

            fn assemble(&$this, $from: &mut IntoIter<Ciphertext<S>>) -> Option<$ciphertexts> {
                $assemble
            }
        }
    };
}

outputs!([] Fhe<S> => Ciphertext<S>, |self| vec![self], |from| from.next());
outputs!([O: Outputs<S> + ?Sized] &O => O::Ciphertexts, |self| O::listed(self), |from| O::assemble(self, from));
outputs!([O: Outputs<S>] [O] => Vec<O::Ciphertexts>,
    |self| self.iter().flat_map(O::listed).collect(),
    |from| self.iter().map(|output| output.assemble(from)).collect());
outputs!([O: Outputs<S>] Vec<O> => Vec<O::Ciphertexts>, |self| self[..].listed(), |from| self[..].assemble(from));
outputs!([O: Outputs<S>, const N: usize] [O; N] => [O::Ciphertexts; N],
    |self| self[..].listed(),
    |from| self[..].assemble(from)?.try_into().ok());

macro_rules! tuples {
    ($([$($part:ident $index:tt)+])+) => {$(
        outputs!([$($part: Outputs<S>),+] ($($part,)+) => ($($part::Ciphertexts,)+),
            |self| [$(self.$index.listed()),+].concat(),
            |from| Some(($(self.$index.assemble(from)?,)+)));
    )+};
}
tuples! {
    [A 0] [A 0 B 1] [A 0 B 1 C 2] [A 0 B 1 C 2 D 3] [A 0 B 1 C 2 D 3 E 4] [A 0 B 1 C 2 D 3 E 4 F 5]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6] [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7]
}
