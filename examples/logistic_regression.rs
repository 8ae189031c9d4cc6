//! A server scores encrypted features with its own logistic model, in CKKS.

use lockstep_fhe::Device;
use lockstep_fhe::ckks::{ClientKey, Evaluator, Params};

/// A made-up model, with a row for each of three classes.
const WEIGHTS: [[f64; 4]; 3] = [[0.9, -1.2, 0.4, 2.0], [-0.3, 0.8, -1.5, 0.1], [1.1, 0.2, 0.6, -0.9]];
const BIASES: [f64; 3] = [0.5, -0.2, 0.0];

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn main() -> lockstep_fhe::Result<()> {
    // One level for the matrix, one to map the range, and five for a polynomial of degree 31.
    let client = ClientKey::generate(&Params::builder().depth(7).build()?);
    let server = Evaluator::new(
        &client.server_key_with_rotations(&client.params().rotations_for_matrix(3, 4)),
        &Device::auto()?,
    )?;
    let features = [0.7, -0.4, 0.1, 0.9];

    let scores = server.load(&client.encrypt(&features)?)?.matrix_product(&WEIGHTS) + &BIASES;
    let probabilities: Vec<f64> =
        client.decrypt(&server.compute(scores.approximate(sigmoid, -8.0..=8.0, 31, BIASES.len()))?)?;

    for ((weights, bias), found) in WEIGHTS.iter().zip(BIASES).zip(probabilities) {
        let clear = sigmoid(
            weights.iter().zip(features).map(|(weight, feature)| weight * feature).sum::<f64>() + bias,
        );
        println!("encrypted {found:.5}, clear {clear:.5}");
        assert!((found - clear).abs() < 1e-4);
    }
    Ok(())
}
