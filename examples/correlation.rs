//! The means, variances and correlations of 100,000 encrypted rows of 8 columns. An argument gives another number of rows.

use std::error::Error;

use lockstep_fhe::Device;
use lockstep_fhe::ckks::{Array, ClientKey, Evaluator, Params, Tensor};

const COLUMNS: usize = 8;

/// What the server computes. It must know the number of rows, and a range for the variances.
fn statistics(table: &Array, rows: usize) -> [Array; 3] {
    let means = table.mean_axis(0);
    let centred = table - &means;
    let variances = (&centred * &centred).mean_axis(0);
    let covariances = centred.transpose().matmul(&centred) / rows as f64;
    let scales = variances.inverse_sqrt(0.25..=4.0, 1e-5);
    let correlations = covariances * scales.reshape(&[COLUMNS, 1]) * scales;
    [means, variances, correlations]
}

/// Made-up rows, whose columns share more and more of one signal.
fn table(rows: usize) -> Vec<[f64; COLUMNS]> {
    let noise = |seed: usize| ((seed as f64 * 12.9898).sin() * 43_758.545).rem_euclid(2.0) - 1.0;
    let row = |i: usize| {
        std::array::from_fn(|j| j as f64 + 1.2 * noise(9 * i + j) + 0.3 * j as f64 * noise(9 * i + 8))
    };
    (0..rows).map(row).collect()
}

/// The same statistics of the clear rows.
fn in_the_clear(rows: &[[f64; COLUMNS]]) -> [Vec<f64>; 3] {
    let mean = |of: &dyn Fn(&[f64; COLUMNS]) -> f64| rows.iter().map(of).sum::<f64>() / rows.len() as f64;
    let means: Vec<f64> = (0..COLUMNS).map(|j| mean(&|row| row[j])).collect();
    let covariance = |i: usize, j: usize| mean(&|row| (row[i] - means[i]) * (row[j] - means[j]));
    let variances: Vec<f64> = (0..COLUMNS).map(|j| covariance(j, j)).collect();
    let correlation = |i: usize, j: usize| covariance(i, j) / (variances[i] * variances[j]).sqrt();
    let correlations = (0..COLUMNS * COLUMNS).map(|at| correlation(at / COLUMNS, at % COLUMNS)).collect();
    [means, variances, correlations]
}

fn main() -> Result<(), Box<dyn Error>> {
    let rows = table(std::env::args().nth(1).map_or(Ok(100_000), |count| count.parse())?);
    let clear = Tensor::from_rows(&rows)?;

    // A dry run on a sample of the same shape finds the depth and the rotations.
    let plan = Params::builder().dry_run(&[&clear], |inputs| statistics(&inputs[0], rows.len()))?;
    let client = ClientKey::generate(plan.params());
    let server = Evaluator::new(&client.server_key_for(plan.rotations()), &Device::auto()?)?;

    let encrypted = server.load_array(&client.encrypt_array(&clear)?)?;
    let results = server.compute(statistics(&encrypted, rows.len()))?;

    println!("{} rows, a depth of {}, {} rotation keys", rows.len(), plan.depth(), plan.rotations().len());
    for ((name, result), wanted) in
        ["means", "variances", "correlations"].iter().zip(&results).zip(in_the_clear(&rows))
    {
        let found = client.decrypt_array(result)?;
        let error = found.values().iter().zip(&wanted).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(found.values().len() == wanted.len() && error < 1e-4);
        println!("{name}, within {error:.0e} of the clear ones:");
        found.values().chunks(COLUMNS).for_each(|row| println!("  {row:6.3?}"));
    }
    Ok(())
}
