//! Models that are compiled once, with sample inputs, and then simulated, stored and run. `docs/models.md` has the method.

mod affine;
mod apart;
mod batch;
mod client;
mod compiler;
mod drafts;
mod file;
mod layers;
mod levels;
mod listing;
mod packing;
mod polynomials;
mod ranges;
mod run;
mod samples;
mod simulate;
mod split;
mod step;
mod transforms;

use std::fmt;
use std::sync::Arc;

pub use batch::{EncryptedBatch, ciphertexts_of};
pub use client::{ClientSpec, Output, ProgramKey};
pub use compiler::{Compiler, insecure_compiler};
pub use simulate::{Excursion, Simulation};
pub(crate) use split::Model;
use step::Step;

use super::Tensor;
use super::graph::Graph;
use crate::Result;

/// A model that is ready to run on encrypted samples, with its parameters, packings, polynomials and bootstraps chosen. It is
/// [`Stored`](crate::Stored), and displays as its plan. Clones share their memory.
///
/// ```
/// use lockstep_fhe::Device;
/// use lockstep_fhe::ckks::{Array, Evaluator, Function, Program, Tensor};
///
/// let weights = Tensor::from_rows(&[[0.5, -1.0], [1.0, 0.25]])?;
/// let model = |x: &Array| (x.matmul(&weights) + 0.1).function(Function::Tanh).sum_axis(1);
/// let samples = Tensor::from_rows(&[[1.0, 0.0], [-1.0, 1.0], [0.5, -2.0]])?; // the first axis is the batch
/// let program = Program::compiler().compile(&samples, model)?;
///
/// let client = program.client_spec().generate_key()?;
/// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
/// let results = client.decrypt(&server.run(&program, &client.encrypt(&samples)?)?)?;
/// assert!((results[0].values()[0] - (0.6f64.tanh() - 0.9f64.tanh())).abs() < 0.01);
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Program(Arc<Compiled>);

struct Compiled {
    /// The server's part of the model. Its first node is the input.
    graph: Graph,
    /// The first is the input, and the last is the result.
    steps: Vec<Step>,
    spec: ClientSpec,
    /// A hash of the program's file.
    digest: [u8; 32],
}

impl Program {
    /// Starts to choose how a model is compiled.
    pub fn compiler() -> Compiler {
        Compiler::default()
    }

    /// All that a client needs, which is small and has no weights.
    pub fn client_spec(&self) -> &ClientSpec {
        &self.0.spec
    }

    /// The bootstraps in one run, which serves up to [`ClientSpec::batch`] samples. Two ciphertexts of one value share each.
    pub fn bootstraps(&self) -> usize {
        self.0.steps.iter().map(|step| step.bootstraps(self.client_spec().slots_of_sample())).sum()
    }

    /// The clear model's own outputs, with its true functions and no noise. The first axis of the samples and of each output is
    /// the batch.
    pub fn evaluate(&self, samples: &Tensor) -> Result<Vec<Tensor>> {
        let Compiled { graph, steps, spec, .. } = &*self.0;
        let result = steps[steps.len() - 1].node;
        spec.outputs_of(&samples::evaluate(graph, result, spec.rows_of(samples)?)?)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("spec", self.client_spec()).finish_non_exhaustive()
    }
}
