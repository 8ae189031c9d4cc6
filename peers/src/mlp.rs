//! A network of three dense layers with squares between them, beside TenSEAL, which `mlp.py` runs. Both use every core.

use std::time::Duration;

use lockstep_fhe::Device;
use lockstep_fhe::ckks::{ClientKey, Evaluator, Params, Tensor};
use serde_json::json;

use crate::script::Script;
use crate::seal::{largest_error, reals};
use crate::{Result, ensure, medians, timed};

const LAYERS: [usize; 4] = [784, 128, 128, 10];

/// A layer's weights, by rows, and its bias.
type Layer = (Vec<Vec<f64>>, Vec<f64>);

fn layer(seed: u64, inputs: usize, outputs: usize) -> Layer {
    let [weights, biases] = reals(seed, inputs * outputs);
    let row = |row: &[f64]| row.iter().map(|weight| weight * (3.0 / inputs as f64).sqrt()).collect();
    (weights.chunks(inputs).map(row).collect(), biases[..outputs].iter().map(|bias| bias / 2.0).collect())
}

fn in_the_clear(layers: &[Layer], input: &[f64]) -> Vec<f64> {
    layers.iter().enumerate().fold(input.to_vec(), |x, (index, (weights, biases))| {
        let dot = |row: &Vec<f64>| {
            row.iter().zip(&x).map(|(w, x)| w * if index == 0 { *x } else { x * x }).sum::<f64>()
        };
        weights.iter().zip(biases).map(|(row, bias)| dot(row) + bias).collect()
    })
}

pub fn compare() -> Result<[Duration; 2]> {
    let layers: Vec<Layer> =
        (1..).zip(LAYERS.windows(2)).map(|(seed, pair)| layer(seed << 32, pair[0], pair[1])).collect();
    let mut tenseal = Script::start("mlp.py", &json!(layers))?;
    let params = Params::builder().depth(5).build()?;
    let client = ClientKey::generate(&params);
    let key = client.server_key_with_rotations(&params.rotations_for_matrix(LAYERS[1], LAYERS[0]));
    let server = Evaluator::new(&key, &Device::open("cpu")?)?;
    let prepare =
        |(weights, biases): &Layer| Ok((server.prepare_matrix(weights)?, Tensor::from(biases.clone())));
    let prepared = layers.iter().map(prepare).collect::<Result<Vec<_>>>()?;
    // TenSEAL takes about a minute, so there is one repetition.
    medians(1, |seed| {
        let [input, _] = reals(seed, LAYERS[0]);
        let x = server.load_array(&client.encrypt_array(&input[..].into())?)?;
        let (result, time) = timed(|| {
            let first = prepared[0].0.matmul(&x) + &prepared[0].1;
            let result =
                prepared[1..].iter().fold(first, |x, (weights, bias)| weights.matmul(&(&x * &x)) + bias);
            server.evaluate(&result).map(|()| result)
        });
        let (ours, answer) = (client.decrypt_array(&server.compute(result?)?)?, tenseal.ask(json!(input))?);
        let (theirs, wanted): (Vec<f64>, _) =
            (serde_json::from_value(answer["values"].clone())?, in_the_clear(&layers, &input));
        ensure(largest_error(ours.values(), |i| wanted[i]) < 1e-5, "Lockstep")?;
        ensure(theirs.len() == wanted.len() && largest_error(&theirs, |i| wanted[i]) < 1e-2, "TenSEAL")?;
        Ok([time, Duration::from_secs_f64(answer["seconds"].as_f64().ok_or("TenSEAL gave no time")?)])
    })
}
