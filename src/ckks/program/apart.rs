//! A model is recorded with a batch of one, which is only right if it keeps its samples apart. So it is also tried on true batches.

use super::Model;
use super::client::rows_of;
use super::samples::{Rows, evaluate};
use crate::Result;
use crate::ckks::Tensor;
use crate::ckks::graph::{Graph, Id, invalid};

/// About this many of the calibration's samples are tried.
const SAMPLES: usize = 24;
/// The share of an element's largest magnitude by which rounding may change it.
const ROUNDING: f64 = 1e-9;

/// Some whole batches, one after another. The samples of each come from far apart, since neighbours are often alike.
fn trial_batches(rows: Rows<'_>, batch: usize) -> Vec<f64> {
    let all = || rows.values.chunks(rows.width);
    let extreme = |choose: fn(f64, f64) -> f64| {
        all().fold(rows.values[..rows.width].to_vec(), |mut extremes, row| {
            extremes.iter_mut().zip(row).for_each(|(extreme, &x)| *extreme = choose(*extreme, x));
            extremes
        })
    };
    // The first has each element's least and greatest value in turn, so that it varies even a feature that is rare.
    let extremes = [extreme(f64::min), extreme(f64::max)];
    let mut values: Vec<_> = extremes.iter().cycle().take(batch).flatten().copied().collect();
    let batches = SAMPLES.div_ceil(batch);
    for first in 0..batches {
        let places = (0..batch).map(|i| (first + i * batches) * rows.len() / (batch * batches));
        values.extend(places.filter_map(|place| all().nth(place)).flatten());
    }
    values
}

/// Whether two lists of rows of this width are equal but for rounding. Each column has its own scale.
fn agree(alone: &[f64], together: &[f64], width: usize) -> bool {
    let column_agrees = |column: usize| {
        let pairs = || alone.iter().zip(together).skip(column).step_by(width);
        let largest = pairs().map(|(a, _)| a.abs()).filter(|a| a.is_finite()).fold(0.0, f64::max);
        pairs().all(|(a, b)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= ROUNDING * largest)
    };
    alone.len() == together.len() && (0..width).all(column_agrees)
}

impl Model {
    /// Checks that a batch gives what each of its samples gives alone. `together` and its `outputs` are the same model, recorded with a
    /// batch of two or more. A refusal ends with the advice.
    pub fn check_apart(
        &self,
        together: &Graph,
        outputs: &[Id],
        samples: &Tensor,
        advice: &str,
    ) -> Result<()> {
        if outputs.len() != self.outputs.len() {
            return invalid(format!("the number of outputs depends on the size of the batch; {advice}"));
        }
        let rows = rows_of(&self.graph[0].shape[1..], samples)?;
        if rows.values.is_empty() {
            return Ok(());
        }
        let batch = together[0].shape[0];
        let values = &trial_batches(rows, batch);
        for ((own, output), &other) in self.outputs.iter().zip(outputs) {
            // The compiler refuses an output that is constant or empty.
            let width = self.graph[*own].size();
            if width == 0 || self.graph.constant_of(*own).is_some() {
                continue;
            }
            let found = evaluate(&self.graph, *own, Rows { values, width: rows.width })?;
            let wanted = evaluate(together, other, Rows { values, width: batch * rows.width })?;
            if !agree(&found, &wanted, width) {
                return invalid(format!(
                    "a sample's output `{}` depends on the rest of the batch; {advice}",
                    output.name
                ));
            }
        }
        Ok(())
    }
}
