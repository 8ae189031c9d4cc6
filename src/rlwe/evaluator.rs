//! The server's side: loading ciphertexts, and bringing results back.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::chain::Words;
use super::server::{Server, first};
use super::{Ciphertext, Fhe, Scheme, ServerKey};
use crate::{Device, Error, Result};

/// A server key on a device. Clones share it, and their values.
#[derive(Clone)]
pub struct Evaluator<S> {
    server: Arc<Server<S>>,
}

impl<S: Scheme> Evaluator<S> {
    /// Puts the key on the device.
    pub fn new(key: &ServerKey<S>, device: &Device) -> Result<Self> {
        Ok(Self { server: Arc::new(Server::new(key, device)?) })
    }

    /// Puts a ciphertext on the device. One of other keys or parameters is an error.
    pub fn load(&self, ciphertext: &Ciphertext<S>) -> Result<Fhe<S>> {
        if ciphertext.key != self.server.id {
            return Err(Error::OtherKeys);
        }
        let (ring, words) = (&self.server.ring, &ciphertext.words.0);
        let poly = ring.upload(&first(words.len() / (2 * self.server.params.chain().size)), words)?;
        ring.finish()?;
        Ok(Fhe { server: self.server.clone(), poly: Ok(Arc::new(poly)) })
    }

    /// Brings one value, or a tuple, slice or `Vec` of them, to the host as ciphertexts in the same shape. If a value was
    /// spoilt by a mistake, the error names the operation.
    pub fn compute<O: Outputs<S>>(&self, values: O) -> Result<O::Ciphertexts> {
        values.fetch(self)
    }

    /// Waits until a value is computed, and leaves it on the device.
    pub fn evaluate(&self, value: &Fhe<S>) -> Result<()> {
        value.poly_of(&self.server).map_err(|error| error.within("evaluate"))?;
        self.server.ring.finish()
    }
}

impl<S: Scheme> fmt::Debug for Evaluator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator").field("params", &self.server.params).finish_non_exhaustive()
    }
}

mod sealed {
    pub trait Sealed {}
}

/// What [`Evaluator::compute`] takes: an [`Fhe`], or a reference, tuple, slice or `Vec` of outputs.
pub trait Outputs<S>: sealed::Sealed {
    /// The same shape, with a [`Ciphertext`] for each value. A slice gives a `Vec`.
    type Ciphertexts;
    #[doc(hidden)]
    fn fetch(&self, evaluator: &Evaluator<S>) -> Result<Self::Ciphertexts>;
}

macro_rules! outputs {
    ($([$($part:ident)*] $shape:ty => $ciphertexts:ty, |$this:ident, $evaluator:ident| $fetch:expr;)+) => {$(
        impl<$($part),*> sealed::Sealed for $shape {}
        impl<S, $($part: Outputs<S>),*> Outputs<S> for $shape {
            type Ciphertexts = $ciphertexts;
            fn fetch(&$this, $evaluator: &Evaluator<S>) -> Result<$ciphertexts> {
                $fetch
            }
        }
    )+};
}

outputs! {
    [A] &A => A::Ciphertexts, |self, from| A::fetch(self, from);
    [A] &[A] => Vec<A::Ciphertexts>, |self, from| self.iter().map(|value| value.fetch(from)).collect();
    [A] Vec<A> => Vec<A::Ciphertexts>, |self, from| (&self[..]).fetch(from);
    [A B] (A, B) => (A::Ciphertexts, B::Ciphertexts), |self, from| Ok((self.0.fetch(from)?, self.1.fetch(from)?));
    [A B C] (A, B, C) => (A::Ciphertexts, B::Ciphertexts, C::Ciphertexts),
        |self, from| Ok((self.0.fetch(from)?, self.1.fetch(from)?, self.2.fetch(from)?));
}

impl<S> sealed::Sealed for Fhe<S> {}
impl<S: Scheme> Outputs<S> for Fhe<S> {
    type Ciphertexts = Ciphertext<S>;

    fn fetch(&self, Evaluator { server }: &Evaluator<S>) -> Result<Ciphertext<S>> {
        let poly = self.poly_of(server).map_err(|error| error.within("compute"))?;
        let mut words = Words::zeros(2 * poly.basis.len() * server.params.chain().size);
        server.ring.download(poly, &mut words.0)?;
        Ok(Ciphertext { key: server.id, words, scheme: PhantomData })
    }
}
