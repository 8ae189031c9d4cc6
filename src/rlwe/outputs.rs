//! The shapes that `compute` takes and gives.

use std::vec::IntoIter;

use super::{Ciphertext, Fhe};
use crate::Result;
use crate::nested_outputs::nested_outputs;

pub(crate) mod sealed {
    pub trait Sealed<S> {}
}

/// What [`Evaluator::compute`](super::Evaluator::compute) takes: an [`Fhe`] or an
/// [`Array`](crate::ckks::Array), or a reference, tuple, slice, array or `Vec` of
/// outputs.
pub trait Outputs<S>: sealed::Sealed<S> {
    /// The same shape, with a [`Ciphertext`] for each value. A slice gives a `Vec`.
    type Ciphertexts;
    #[doc(hidden)]
    fn list(&self, to: &mut Vec<Result<Fhe<S>>>);
    #[doc(hidden)]
    fn assemble(&self, from: &mut IntoIter<Ciphertext<S>>) -> Option<Self::Ciphertexts>;
}

impl<S> sealed::Sealed<S> for Fhe<S> {}
impl<S: Clone> Outputs<S> for Fhe<S> {
    type Ciphertexts = Ciphertext<S>;

    fn list(&self, to: &mut Vec<Result<Self>>) {
        to.push(Ok(self.clone()));
    }

    fn assemble(&self, from: &mut IntoIter<Ciphertext<S>>) -> Option<Ciphertext<S>> {
        from.next()
    }
}
nested_outputs!(<S> Vec<Result<Fhe<S>>>, IntoIter<Ciphertext<S>>);

/// The values in some outputs, in order.
pub(super) fn listed<S>(outputs: &impl Outputs<S>) -> Vec<Result<Fhe<S>>> {
    let mut values = Vec::new();
    outputs.list(&mut values);
    values
}
