//! Kernels on rows of any width.

use super::pick;
use crate::fault::require;
use crate::samples::{Case, Family};
use crate::tfhe::Sum;
use crate::{Footprint, HostCall, HostRows, Inputs, Kernel, Result, Rows};

/// Copies all the rows of the source to the first rows of the target.
#[derive(Clone, Copy, Debug)]
pub struct CopyRows;

impl Kernel for CopyRows {
    const NAME: &str = "copy";
    const FAMILY: Family = Family::Rows;
    const KNOWN_ANSWER: &str = "bcaf59960816c74bada44c92c0ac9892ca81c652cab45f705bc51dc8542b45aa";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        to.holds(inputs.rows(), inputs.source(0)?.width())
    }

    fn jobs(&self, inputs: Inputs<'_>) -> usize {
        inputs.rows()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.row_by_row(chosen);
        Self
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        vec![HostCall::new(Self, [case.rows("rows", case.size)], HostRows::blank(case.batch, case.size))]
    }
}

/// Sets row `i` of the target to `sums[i]`, a linear combination of the source's LWE ciphertexts.
#[derive(Clone, Debug)]
pub struct Combine {
    /// One sum for each row that is written.
    pub sums: Vec<Sum>,
}

impl Kernel for Combine {
    const NAME: &str = "combine";
    const FAMILY: Family = Family::Rows;
    const KNOWN_ANSWER: &str = "74f8f4dffb27a7e69c8b174c3b0392332d63562e1e1b5c80b9f1e44889aef3c7";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        let from = inputs.source(0)?;
        to.holds(self.sums.len(), from.width())?;
        for (&row, &weight) in self.sums.iter().flat_map(|sum| sum.rows.iter().zip(&sum.weights)) {
            require!(weight == 0 || (row as usize) < from.rows(), "a sum reads row {row} of {}", from.rows());
        }
        Ok(())
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        self.sums.len()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.write(chosen.iter().copied());
        let moved = |sum: Sum| {
            let row = |term: usize| footprint.read(0, (sum.weights[term] != 0).then_some(sum.rows[term]));
            Sum { rows: std::array::from_fn(row), ..sum }
        };
        Self { sums: pick(&self.sums, chosen, moved) }
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let mut sums = case.arbitrary::<Sum>("sums", case.batch);
        for sum in &mut sums {
            sum.rows = sum.rows.map(|row| row % case.batch as u32);
            sum.weights = sum.weights.map(|weight| weight % 6);
        }
        let to = HostRows::blank(case.batch, case.size);
        vec![HostCall::new(Self { sums }, [case.rows("large", case.size)], to)]
    }
}
