//! The server's side: loading ciphertexts, and bringing results back.

use std::fmt;
use std::sync::Arc;

use super::outputs::listed;
use super::pair::Pair;
use super::server::{Server, first};
use super::{Ciphertext, Fhe, Outputs, Scheme, ServerKey};
use crate::fallible::Words;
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
        let (Server { params, ring, id, .. }, pair) = (&*self.server, &ciphertext.pair);
        ciphertext.check(params, id)?;
        let poly = ring.upload(&first(pair.limbs(params.chain())), &[&pair.words.0])?;
        ring.finish([&poly])?;
        Ok(Fhe { server: self.server.clone(), poly: Ok(Arc::new(poly)), gain: ciphertext.gain.clone() })
    }

    /// Brings one value, or a tuple, slice, array or `Vec` of them, to the host as ciphertexts in the same shape. If a value was
    /// spoilt by a mistake, the error names the operation.
    pub fn compute<O: Outputs<S>>(&self, values: O) -> Result<O::Ciphertexts> {
        let fetch = |value: &Fhe<S>| {
            let Server { params, ring, id, .. } = &*self.server;
            let poly = value.poly_of(&self.server).map_err(|error| error.within("compute"))?;
            let mut words = Words::zeros(2 * poly.basis.len() * params.chain().size)?;
            ring.download(poly, &mut words.0)?;
            let pair = Arc::new(Pair { words, masks: None });
            Ok(Ciphertext { params: params.clone(), key: *id, pair, gain: value.gain.clone() })
        };
        let ciphertexts = listed(&values).iter().map(fetch).collect::<Result<Vec<_>>>()?;
        values
            .assemble(&mut ciphertexts.into_iter())
            .ok_or_else(|| Error::Internal("a result is missing".into()))
    }

    /// Waits until values are computed, and leaves them on the device.
    pub fn evaluate(&self, values: impl Outputs<S>) -> Result<()> {
        let values = listed(&values);
        let polys = values.iter().map(|value| value.poly_of(&self.server).map(Arc::as_ref));
        self.server.ring.finish(polys.collect::<Result<Vec<_>>>().map_err(|error| error.within("evaluate"))?)
    }
}

impl<S: Scheme> fmt::Debug for Evaluator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator").field("params", &self.server.params).finish_non_exhaustive()
    }
}
