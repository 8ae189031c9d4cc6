//! A model is imported with a batch of one, which is only right if it keeps its samples apart. So it is also tried on a true batch.

use crate::Result;
use crate::ckks::Tensor;
use crate::ckks::graph::{Graph, Id, Values, invalid};
use crate::ckks::program::Model;

/// A graph's first node.
const INPUT: Id = 0;
/// The share of an output's largest magnitude by which rounding may change it.
const ROUNDING: f64 = 1e-9;

/// The values of some nodes. Each element has all its samples side by side, as it has in `input`.
fn values_of(graph: &Graph, targets: &[Id], input: Vec<f64>, samples: usize) -> Result<Values> {
    let mut known = Values::from([(INPUT, input)]);
    let region = graph.region(targets, |id| id == INPUT);
    graph.run(&region, samples, &mut known, |id| targets.contains(&id), |_, _| {})?;
    Ok(known)
}

/// The transpose of a matrix that has this many rows.
fn transposed(values: &[f64], rows: usize) -> Vec<f64> {
    let columns = values.len() / rows;
    (0..values.len()).map(|position| values[position % rows * columns + position / rows]).collect()
}

/// Checks that a batch gives what each of its samples gives alone. `together` is the same model, imported with a batch of two or more.
pub(super) fn check_apart(alone: &Model, together: &Graph, outputs: &[Id], samples: &Tensor) -> Result<()> {
    if samples.values().is_empty() {
        return Ok(());
    }
    let batch = together[INPUT].shape[0];
    let rows: Vec<_> = samples.values().chunks(alone.graph[INPUT].size()).collect();
    let spread: Vec<_> = (0..batch).flat_map(|i| rows[i * (rows.len() - 1) / (batch - 1)]).copied().collect();

    let targets: Vec<_> = alone.outputs.iter().map(|(id, _)| *id).collect();
    let found = values_of(&alone.graph, &targets, transposed(&spread, batch), batch)?;
    let wanted = values_of(together, outputs, spread, 1)?;
    for ((own, output), other) in alone.outputs.iter().zip(outputs) {
        // The compiler refuses an output that is constant or empty.
        let Some(found) = found.get(own).filter(|values| !values.is_empty()) else { continue };
        let found = transposed(found, found.len() / batch);
        let wanted = wanted.get(other).map_or(&[][..], Vec::as_slice);
        let largest = found.iter().filter(|x| x.is_finite()).fold(0.0, |largest, x| x.abs().max(largest));
        if found.len() != wanted.len()
            || found.iter().zip(wanted).any(|(a, b)| (a - b).abs() > ROUNDING * largest)
        {
            return invalid(format!(
                "a sample's output `{}` depends on the rest of the batch; keep each sample to itself, or export the model with a batch of 1",
                output.name
            ));
        }
    }
    Ok(())
}
