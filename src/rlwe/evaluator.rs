//! The server's side: loading ciphertexts, and bringing results back.

use std::fmt;
use std::sync::Arc;

use super::cipher::Cipher;
use super::keys::Notes;
use super::outputs::listed;
use super::pair::Pairs;
use super::server::Server;
use super::{Ciphertext, Fhe, Outputs, Scheme, ServerKey};
use crate::ring::Poly;
use crate::{Device, Error, Result};

/// A server key on a device. Clones share it, and their values.
#[derive(Clone)]
pub struct Evaluator<S> {
    pub(crate) server: Arc<Server<S>>,
}

impl<S: Scheme> Evaluator<S> {
    /// Puts the key on the device.
    pub fn new(key: &ServerKey<S>, device: &Device) -> Result<Self> {
        let server = Server::new(key, device).map_err(|error| key.params.with_memory_advice(error))?;
        Ok(Self { server: Arc::new(server) })
    }

    /// Puts a ciphertext on the device. One of other keys or parameters is an error.
    pub fn load(&self, ciphertext: &Ciphertext<S>) -> Result<Fhe<S>> {
        let (Server { params, ring, id, .. }, pairs) = (&*self.server, &ciphertext.pairs);
        ciphertext.check(params, id)?;
        let polys = ring.upload(&pairs.basis, 2 * pairs.count(params.chain()), 0, pairs.clone())?;
        ring.finish(&polys)?;
        let ciphers = polys.chunks(2).map(|parts| Cipher(parts.into())).collect();
        Ok(Fhe::new(&self.server, Ok(params.value_of(ciphers, ciphertext)?)))
    }

    /// Makes some values, and gives the polynomials and notes of each.
    fn finish(&self, values: &impl Outputs<S>, name: &'static str) -> Result<Vec<(Vec<Poly>, Notes)>> {
        let settle = |value: Result<Fhe<S>>| {
            let (ciphers, notes) = S::settle(&self.server, value?.value_on(&self.server)?)?;
            Ok((ciphers.into_iter().flat_map(|cipher| cipher.0).collect(), notes))
        };
        let results = listed(values).into_iter().map(settle).collect::<Result<Vec<(Vec<Poly>, _)>>>();
        let advise = |error| self.server.params.with_memory_advice(error);
        let results = results.map_err(|error| advise(error.within(name)))?;
        self.server.ring.finish(results.iter().flat_map(|result| &result.0)).map_err(advise)?;
        Ok(results)
    }

    /// Brings one value, or a tuple, slice, array or `Vec` of them, to the host as ciphertexts in the same shape. If a value was
    /// spoilt by a mistake, the error names the operation.
    pub fn compute<O: Outputs<S>>(&self, values: O) -> Result<O::Ciphertexts> {
        let Server { params, ring, id, .. } = &*self.server;
        let fetch = |(polys, notes): (Vec<Poly>, Notes)| {
            let mut pairs = Pairs::zeros(params.chain(), polys[0].basis(), polys.len() / 2)?;
            ring.download(&polys, &mut pairs.words)?;
            Ok(Ciphertext { params: params.clone(), key: *id, pairs: Arc::new(pairs), notes })
        };
        let ciphertexts =
            self.finish(&values, "compute")?.into_iter().map(fetch).collect::<Result<Vec<_>>>()?;
        values
            .assemble(&mut ciphertexts.into_iter())
            .ok_or_else(|| Error::Internal("a result is missing".into()))
    }

    /// Waits until values are computed, and leaves them on the device.
    pub fn evaluate(&self, values: impl Outputs<S>) -> Result<()> {
        self.finish(&values, "evaluate").map(drop)
    }
}

impl<S: Scheme> fmt::Debug for Evaluator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Evaluator").field("params", &self.server.params).finish_non_exhaustive()
    }
}
