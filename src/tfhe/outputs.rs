//! The shapes that `compute` takes and gives.

use super::ciphertext::Encrypted;
use super::radix::Radix;
use super::squash::Wide;
use super::{Ciphertext, Compress, Fhe, Plain, Squash, Squashed};
use crate::nested_outputs::nested_outputs;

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

/// Implements [`Outputs`] for a single value, given its list in [`Wanted`] and [`Computed`], and the path to its digits.
macro_rules! single {
    ($value:ident => $result:ident, $list:ident, $($path:tt)+) => {
        impl<T: Plain> sealed::Sealed for $value<T> {}
        impl<T: Plain> Outputs for $value<T> {
            type Ciphertexts = $result<T>;

            fn list(&self, to: &mut Wanted) {
                to.$list.push(self$(.$path)+.clone());
            }

            fn assemble(&self, from: &mut Computed) -> Option<$result<T>> {
                from.$list.next().map($result::new)
            }
        }
    };
}

single!(Fhe => Ciphertext, plain, radix);
single!(Compress => Ciphertext, compressed, 0 radix);
single!(Squash => Squashed, squashed, 0 radix);
nested_outputs!(<> Wanted, Computed);
