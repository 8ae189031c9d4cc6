//! A server trains a logistic regression on encrypted records, in CKKS, and never sees the weights.
//!
//! The loop says nothing of levels: values are refreshed where they must be. It needs 8 GB of memory.

use lockstep_fhe::Device;
use lockstep_fhe::ckks::{Array, ClientKey, Evaluator, Params, Tensor};

const RECORDS: usize = 200;
const STEPS: usize = 30;
const RATE: f64 = 2.0;
/// The weights that the made-up labels follow. The first is the bias.
const TRUTH: [f64; 5] = [0.4, 1.5, -2.0, 0.7, 0.0];

/// Gradient descent on records, their labels and the first weights.
fn train(inputs: &[Array]) -> Array {
    let (records, labels, mut weights) = (&inputs[0], &inputs[1], inputs[2].clone());
    for _ in 0..STEPS {
        let errors = records.matmul(&weights).sigmoid(-8.0..=8.0, 2e-3) - labels;
        weights = &weights - (errors.reshape(&[RECORDS, 1]) * records).mean_axis(0) * RATE;
    }
    weights
}

fn sigmoid(record: &[f64; 5], weights: &[f64; 5]) -> f64 {
    1.0 / (1.0 + (-record.iter().zip(weights).map(|(x, w)| x * w).sum::<f64>()).exp())
}

fn train_in_the_clear(records: &[[f64; 5]], labels: &[f64]) -> [f64; 5] {
    (0..STEPS).fold([0.0; 5], |weights, _| {
        let slope = |i: usize| {
            records.iter().zip(labels).map(|(x, y)| (sigmoid(x, &weights) - y) * x[i]).sum::<f64>()
        };
        std::array::from_fn(|i| weights[i] - RATE * slope(i) / RECORDS as f64)
    })
}

fn main() -> lockstep_fhe::Result<()> {
    let mut numbers =
        (1u64..).map(|i| i.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_pow(3) as f64 / u64::MAX as f64);
    let mut uniform = || numbers.next().unwrap_or_default();
    let records: Vec<[f64; 5]> = (0..RECORDS)
        .map(|_| std::array::from_fn(|i| if i == 0 { 1.0 } else { 2.0 * uniform() - 1.0 }))
        .collect();
    let labels: Vec<f64> =
        records.iter().map(|record| f64::from(uniform() < sigmoid(record, &TRUTH))).collect();
    let inputs = [&Tensor::from_rows(&records)?, &labels[..].into(), &vec![0.0; TRUTH.len()].into()];

    // No weight or score will be past 8.
    let plan = Params::builder().depth(10).bootstrapping(8.0).few_keys(true).dry_run(&inputs, train)?;
    println!("{STEPS} steps take {} bootstraps", plan.bootstraps());
    let client = ClientKey::generate(plan.params());
    let server = Evaluator::new(&client.server_key_for(plan.rotations()), &Device::auto()?)?;
    let loaded = inputs.iter().map(|input| server.load_array(&client.encrypt_array(input)?));
    let weights = server.compute(train(&loaded.collect::<Result<Vec<_>, _>>()?))?;

    for (found, clear) in
        client.decrypt_array(&weights)?.values().iter().zip(train_in_the_clear(&records, &labels))
    {
        println!("encrypted {found:8.5}, clear {clear:8.5}");
        assert!((found - clear).abs() < 0.01);
    }
    Ok(())
}
