//! The server's side: loading ciphertexts, and computing what has been recorded.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::ciphertext::Encrypted;
use super::engine::Engine;
use super::radix::Radix;
use super::{Ciphertext, Cost, Fhe, Plain, Plan, Progress, ServerKey};
use crate::{Device, Error, Result};

/// A server key on a device. Clones share it, and their values.
///
/// Any number of threads may record operations at once. Their computations take turns on the device.
#[derive(Clone)]
pub struct Evaluator {
    engine: Arc<Engine>,
}

impl Evaluator {
    /// Puts the key on the device, with its parameters' [default plan](super::Params::default_plan).
    pub fn new(key: &ServerKey, device: &Device) -> Result<Self> {
        Self::with_plan(key, device, key.params().default_plan())
    }

    /// Puts the key on the device, with a chosen plan.
    pub fn with_plan(key: &ServerKey, device: &Device, plan: Plan) -> Result<Self> {
        Ok(Self { engine: Engine::new(key, device, plan)? })
    }

    /// Puts a ciphertext on the device. One of other keys is an error.
    pub fn load<T: Plain>(&self, ciphertext: &Ciphertext<T>) -> Result<Fhe<T>> {
        self.engine.load(&ciphertext.raw).map(Fhe::new)
    }

    /// Computes one value, or a tuple, slice, array or `Vec` of them, and gives ciphertexts in the same shape.
    ///
    /// Only what they depend on runs, and nothing that has run before. Pass independent values in one call,
    /// so that they run side by side. If a value was spoilt by a mistake, the error names the operation.
    pub fn compute<O: Outputs>(&self, values: O) -> Result<O::Ciphertexts> {
        let mut computed = self.engine.compute(&list(&values))?.into_iter();
        values.assemble(&mut computed).ok_or_else(|| Error::Internal("a result is missing".into()))
    }

    /// Computes values as [`compute`](Self::compute) does, but leaves them on the device for later use. That
    /// frees what was recorded for them, so a long loop should call this now and then.
    pub fn evaluate(&self, values: impl Outputs) -> Result<Cost> {
        self.engine.evaluate(&list(&values), None)
    }

    /// [`evaluate`](Self::evaluate), with a call to `report` as the work goes on. If that breaks, the result is
    /// [`Error::Cancelled`], and the values can still be computed later.
    pub fn evaluate_with_progress(
        &self,
        values: impl Outputs,
        mut report: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Cost> {
        self.engine.evaluate(&list(&values), Some(&mut report))
    }
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator").field("plan", &self.engine.plan).finish_non_exhaustive()
    }
}

fn list(values: &impl Outputs) -> Vec<Radix> {
    let mut list = Vec::new();
    values.list(&mut list);
    list
}

mod sealed {
    pub trait Sealed {}
}

/// What [`Evaluator::compute`] takes: an [`Fhe`], or a reference, tuple, slice, array or `Vec` of outputs.
pub trait Outputs: sealed::Sealed {
    /// The same shape, with a [`Ciphertext`] for each value. A slice gives a `Vec`.
    type Ciphertexts;
    #[doc(hidden)]
    fn list(&self, to: &mut Vec<Radix>);
    #[doc(hidden)]
    fn assemble(&self, from: &mut std::vec::IntoIter<Encrypted>) -> Option<Self::Ciphertexts>;
}

/// Implements [`Outputs`], given the two methods' bodies.
macro_rules! outputs {
    ([$($generics:tt)*] $shape:ty => $ciphertexts:ty, |$this:ident, $to:ident| $list:expr, |$from:ident| $assemble:expr) => {
        impl<$($generics)*> sealed::Sealed for $shape {}
        impl<$($generics)*> Outputs for $shape {
            type Ciphertexts = $ciphertexts;

            fn list(&$this, $to: &mut Vec<Radix>) {
                $list
            }

            fn assemble(&$this, $from: &mut std::vec::IntoIter<Encrypted>) -> Option<$ciphertexts> {
                $assemble
            }
        }
    };
}

outputs!([T: Plain] Fhe<T> => Ciphertext<T>,
    |self, to| to.push(self.radix.clone()),
    |from| from.next().map(Ciphertext::new));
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
