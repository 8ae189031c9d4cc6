//! Values whose type is known at run time. [`Fhe`](super::Fhe) is a thin typed layer over these.

mod operation;
mod record;
mod types;

use std::sync::{Arc, OnceLock};

use num_bigint::BigInt;

pub use operation::{Operation, Role};
pub(super) use types::MAX_BITS;
pub use types::Type;

use super::Plan;
use super::circuit::{Block, Circuit, Graph};
use super::engine::Engine;
use super::integer::columns::settle;
use crate::{Error, Result};

/// A value of any [`Type`], or the mistake that spoilt it. Clones share the value.
#[derive(Clone)]
pub struct Radix {
    ty: Type,
    value: Result<Arc<Value>>,
}

/// It holds a reference to the nodes of its blocks, and takes the graph's lock to give them up. So the last
/// handle to a value must never be dropped under that lock.
struct Value {
    /// A constant has none.
    engine: Option<Arc<Engine>>,
    /// Sums use these even once the digits are known, so that a result's bytes do not depend on what else has
    /// been computed.
    columns: Vec<Block>,
    digits: OnceLock<Vec<Block>>,
    /// A clear operand, as opposed to a trivial ciphertext: as a divisor it must not be zero.
    clear: bool,
}

impl Value {
    /// The digits, whose carries are propagated when they are first asked for.
    fn digits(&self, c: &mut Circuit<'_>) -> Result<&[Block]> {
        if self.columns.iter().all(Block::is_clean) {
            return Ok(&self.columns);
        }
        if let Some(digits) = self.digits.get() {
            return Ok(digits);
        }
        let digits = settle(c, &self.columns);
        c.keep("carry propagation", &digits)?;
        Ok(self.digits.get_or_init(|| digits))
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        if let Some(engine) = &self.engine {
            let blocks = self.columns.iter().chain(self.digits.get().into_iter().flatten());
            engine.graph().release(blocks.flat_map(|block| block.linear().nodes()));
        }
    }
}

impl Radix {
    fn new(ty: Type, engine: Option<Arc<Engine>>, columns: Vec<Block>, clear: bool) -> Self {
        Self { ty, value: Ok(Arc::new(Value { engine, columns, digits: OnceLock::new(), clear })) }
    }

    /// Takes over a reference to the node of each digit.
    pub(super) fn stored(engine: &Arc<Engine>, ty: Type, digits: Vec<Block>) -> Self {
        Self::new(ty, Some(engine.clone()), digits, false)
    }

    /// A clear operand or a trivial ciphertext, from its digits.
    pub(super) fn constant(ty: Type, digits: impl IntoIterator<Item = u8>, clear: bool) -> Self {
        Self::new(ty, None, digits.into_iter().map(|digit| Block::constant(digit.into())).collect(), clear)
    }

    /// A value that gives this error wherever it is used. An [`Error::Invalid`] takes the name of the first
    /// operation that meets it.
    pub(super) fn spoilt(ty: Type, error: Error) -> Self {
        Self { ty, value: Err(error) }
    }

    /// A clear operand. One that does not fit spoils whatever uses it.
    pub fn clear(ty: Type, value: &BigInt) -> Self {
        ty.to_digits(value)
            .map_or_else(|error| Self::spoilt(ty, error), |digits| Self::constant(ty, digits, true))
    }

    /// A constant that behaves as an encrypted value does.
    pub fn trivial(ty: Type, value: &BigInt) -> Self {
        ty.to_digits(value)
            .map_or_else(|error| Self::spoilt(ty, error), |digits| Self::constant(ty, digits, false))
    }

    /// The value's type.
    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The digits of some values that an engine is to compute, one after another. They live as long as the values.
    pub(super) fn outputs(engine: &Arc<Engine>, values: &[Self]) -> Result<Vec<Block>> {
        let mut digits = Vec::new();
        for value in values {
            let value = value.value.as_ref().map_err(Error::clone)?;
            if value.engine.as_ref().is_some_and(|own| !Arc::ptr_eq(own, engine)) {
                return Err(Error::operand("compute", "a value belongs to another evaluator"));
            }
            with_circuit(Some(engine), |c| value.digits(c).map(|own| digits.extend_from_slice(own)))?;
        }
        Ok(digits)
    }
}

/// Builds in an engine's graph. Constants need none, since everything about them folds.
fn with_circuit<T>(engine: Option<&Arc<Engine>>, build: impl FnOnce(&mut Circuit<'_>) -> T) -> T {
    match engine {
        Some(engine) => build(&mut Circuit::new(&mut engine.graph(), engine.plan)),
        None => build(&mut Circuit::new(&mut Graph::default(), Plan::Lean)),
    }
}
