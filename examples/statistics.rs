//! The mean and the variance of encrypted measurements, in CKKS. The server is another process, and sees only their number.
//!
//! This assumes that the measurements were honestly encrypted, since nothing proves it. A raw CKKS decryption gives the key
//! away to whoever has its ciphertext, so the figures that are published here are flooded with noise.

mod processes;

use std::io::{Read, Write};

use lockstep_fhe::ckks::{Ciphertext, ClientKey, Evaluator, Params, ServerKey};
use lockstep_fhe::{Device, Stored};
use processes::Outcome;

const COUNT: usize = 1000;

fn server(from: &mut dyn Read, to: &mut dyn Write) -> Outcome {
    let server = Evaluator::new(&ServerKey::read_from(&mut *from)?, &Device::auto()?)?;
    let x = server.load(&Ciphertext::read_from(from)?)?;
    let mean = x.sum_slots() * (1.0 / COUNT as f64);
    let variance = x.dot(&x) * (1.0 / COUNT as f64) - &mean * &mean;
    Ok(server
        .compute([mean.compress(), variance.compress()])?
        .iter()
        .try_for_each(|result| result.write_to(&mut *to))?)
}

fn client(from: &mut dyn Read, to: &mut dyn Write) -> Outcome {
    let params = Params::builder().depth(2).scale_bits(55).slots(COUNT).build()?;
    let client = ClientKey::generate(&params);
    client.server_key_with_rotations(&params.rotations_for_sums()).write_to(&mut *to)?;
    let temperatures: Vec<f64> = (0..COUNT).map(|i| 36.8 + (i as f64).sin()).collect();
    client.encrypt(&temperatures)?.write_to(to)?;

    let mean = temperatures.iter().sum::<f64>() / COUNT as f64;
    let variance = temperatures.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / COUNT as f64;
    for (name, clear) in [("mean", mean), ("variance", variance)] {
        let found: f64 = client.decrypt_with_flooding(&Ciphertext::read_from(&mut *from)?, 1e-3)?[0];
        println!("the {name} is {found:.3}; in the clear, {clear:.3}");
        assert!((found - clear).abs() < 1e-2);
    }
    Ok(())
}

fn main() -> std::process::ExitCode {
    processes::main(client, server)
}
