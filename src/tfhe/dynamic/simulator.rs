//! The circuits of an evaluator, on clear numbers.

use std::fmt;
use std::sync::Arc;

use super::{Clear, Dynamic};
use crate::Result;
use crate::tfhe::engine::Engine;
use crate::tfhe::outputs::Wanted;
use crate::tfhe::{Cost, Fhe, Outputs, Plan};

/// Runs the circuits that an [`Evaluator`](crate::tfhe::Evaluator) would, on clear numbers. It needs no keys and no device,
/// and gives the same values, the same mistakes and the same number of bootstraps. Clones share their values.
///
/// ```
/// use lockstep_fhe::tfhe::Plan;
/// use lockstep_fhe::tfhe::dynamic::{Clear, Operation, Simulator, Type};
///
/// let simulator = Simulator::new(Plan::Lean);
/// let ty = Type::of::<u64>();
/// let a = simulator.load(&Clear::from_i128(ty, 21)?)?;
/// let sum = Operation::Add.apply(ty, &[&a, &a]);
/// assert_eq!(simulator.evaluate(&sum)?.levels, 32);
/// assert_eq!(simulator.compute(&sum[0])?, Clear::from_i128(ty, 42)?);
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Simulator {
    engine: Arc<Engine>,
}

impl Simulator {
    /// A simulator that builds the circuits of a plan.
    pub fn new(plan: Plan) -> Self {
        Self { engine: Engine::simulator(plan, 1) }
    }

    /// A value that circuits treat as encrypted.
    pub fn load(&self, value: &Clear) -> Result<Fhe<Dynamic>> {
        self.engine.assume(value.ty(), &[value.number()]).map(Fhe::new)
    }

    /// Computes values side by side, as [`Evaluator::evaluate`](crate::tfhe::Evaluator::evaluate) does, and gives the cost.
    pub fn evaluate(&self, values: impl Outputs) -> Result<Cost> {
        self.engine.evaluate(&Wanted::of(&values)?.all()?, None)
    }

    /// Computes a value, and gives what it would decrypt to.
    pub fn compute(&self, value: &Fhe<Dynamic>) -> Result<Clear> {
        Clear::from_number(value.ty(), &self.engine.reveal(&value.radix)?[0])
    }
}

impl fmt::Debug for Simulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulator").field("plan", &self.engine.plan).finish_non_exhaustive()
    }
}
