//! Bootstrapping, which gives a value its levels back. `docs/architecture.md` has the method.

mod circuit;
pub(super) mod dft;
mod eval_mod;
pub(super) mod lineage;
mod refresh;
mod scaled;
pub(super) mod settings;
mod sharing;
mod witness;

use std::borrow::Borrow;

use sharing::Pairs;
use witness::Witness;

use super::arithmetic::Value;
use super::level::Server;
use super::{Evaluator, Fhe, Params};
use crate::rlwe::sealed::{Encoder, Scheme};
use crate::{Error, Result};

pub(super) fn cannot_bootstrap() -> Error {
    Error::Invalid(
        "the parameters cannot bootstrap, so the server key has no keys for it; build them with `bootstrapping(bound)`, and \
         make the keys again"
            .into(),
    )
}

/// The same values with room for a chain of products. If the parameters can bootstrap, those that lack it are refreshed.
pub(super) fn with_depth(server: &Server, values: &[&Value], depth: usize) -> Result<Vec<Value>> {
    let params = &server.params;
    let lacks = |value: &Value| Params::limbs(value) - params.base < depth;
    for &value in values {
        params.check_depth(params.bootstrap.map_or(Params::limbs(value), |_| params.most_limbs()), depth)?;
    }
    sharing::refresh_where(server, values, lacks, Pairs::Remembered)
}

/// The same values with the whole depth.
fn bootstrap(server: &Server, values: &[&Value]) -> Result<Vec<Value>> {
    server.params.bootstrap.ok_or_else(cannot_bootstrap)?;
    sharing::refresh_where(
        server,
        values,
        |value| Params::limbs(value) < server.params.most_limbs(),
        Pairs::Forgotten,
    )
}

/// The same values, each with the witness of them all. An array's file has that, so that a bootstrap counts once however often
/// its pieces are saved and mixed.
pub(super) fn with_joint_witness(server: &Server, values: &[&Value]) -> Vec<Value> {
    let joint =
        values.iter().fold(Witness::default(), |joint, value| joint.union(server, &value.lineage.witness));
    let joint = joint.total(server).map(|sum| Witness::of(sum, joint.count())).unwrap_or_default();
    values.iter().map(|value| value.with_lineage(value.lineage.with_witness(joint.clone()))).collect()
}

/// The same values, each with the first one's witness.
pub(super) fn with_first_witness(values: &[&Value]) -> Vec<Value> {
    values
        .iter()
        .map(|value| value.with_lineage(value.lineage.with_witness(values[0].lineage.witness.clone())))
        .collect()
}

impl Value {
    pub(super) fn without_witness(&self) -> Self {
        self.with_lineage(self.lineage.with_witness(Witness::default()))
    }

    pub(super) fn with_depth(&self, server: &Server, depth: usize) -> Result<Self> {
        Ok(with_depth(server, &[self], depth)?.remove(0))
    }
}

impl Fhe {
    /// The same slots without the record of their bootstraps' errors, which halves the result's size. **Decryption then cannot
    /// notice** that a value was outside the bound at one of those. It is for a state that is saved and loaded without end.
    #[must_use]
    pub fn without_witness(&self) -> Self {
        self.apply("without_witness", |_, value| Ok(value.without_witness()))
    }

    /// The same slots with the whole depth again. The parameters must come from
    /// [`Builder::bootstrapping`](super::Builder::bootstrapping), and both parts of every slot must be within its bound.
    ///
    /// An operation that lacks levels does this by itself. Call it to choose the place: where values are small, or where one
    /// bootstrap would serve many results. Slots that were encrypted as `f64`, and have met no complex number, cost less.
    #[must_use]
    pub fn bootstrap(&self) -> Self {
        self.apply("bootstrap", |server, value| Ok(bootstrap(server, &[value])?.remove(0)))
    }
}

impl Evaluator {
    /// [Bootstraps](Fhe::bootstrap) several values in one batch, in which two real ones share a bootstrap. A mistake in any
    /// spoils them all.
    pub fn bootstrap(&self, values: &[impl Borrow<Fhe>]) -> Vec<Fhe> {
        let server = &self.server;
        let inputs = values.iter().map(|value| value.borrow().value_on(server)).collect::<Result<Vec<_>>>();
        match inputs.and_then(|inputs| bootstrap(server, &inputs)) {
            Ok(results) => results.into_iter().map(|result| Fhe::new(server, Ok(result))).collect(),
            Err(error) => vec![Fhe::new(server, Err(error.within("bootstrap"))); values.len()],
        }
    }
}
