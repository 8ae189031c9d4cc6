//! The noise at the worst input that a circuit may give a bootstrap, on several keys, and the chance of failure from it.

use lockstep_fhe::Device;
use lockstep_fhe::tfhe::{ClientKey, Params};
use lockstep_fhe::unstable::{backend, encrypt, host_key, secret_bits};
use lockstep_reference::kernels::{Bootstrap, Combine, Keyswitch};
use lockstep_reference::tfhe::{LARGE, Lookup, Sum, narrow};
use lockstep_reference::{Kernel, Result, Source};
use rayon::prelude::*;

use super::{Formulas, phase, switched_phase};
use crate::common::{CPU, OPENCL, soak, ty};

const STEPS: [&str; 4] = ["bootstrap", "keyswitch", "modulus switch", "in all"];
/// A message is a multiple of this, and half of it is the error that makes a bootstrap fail.
const DELTA: f64 = 1.0 / 32.0;

/// For each step, the mean error and the mean of its square.
type Moments = [[f64; 2]; 4];

/// Round after round, five times each output goes through the next bootstrap. Every output is decrypted and checked.
fn one_key(params: &Params, seed: u64, device: &Device, batch: usize, rounds: usize) -> Result<Moments> {
    let client = ClientKey::insecure_from_seed(params, seed);
    let [small, large, _] = secret_bits(&client).unwrap();
    let host = host_key(&client.server_key()).unwrap();
    let (shape, width) = (host.shape(), host.shape().small());
    let on = &**backend(device);
    let key = on.load(&Source::Key(host))?;
    let (mut outputs, mut combined, mut switched) =
        (on.alloc(batch, LARGE)?, on.alloc(batch, LARGE)?, on.alloc(batch, width)?);
    let fresh = |i: usize| encrypt(&client, ty("u2"), [i as u8 % 4]).words.into_iter().map(narrow);
    let (mut before, mut after): (Vec<_>, _) = ((0..batch).flat_map(fresh).collect(), vec![0; batch * width]);
    on.write(&mut outputs, 0, &before)?;
    let table: [u32; 16] = std::array::from_fn(|x| ((x as u32 / 5 + 1) % 4) << 27);
    // Every other result is the second sample of its blind rotation, which reads the table 8 entries on.
    let moved = std::array::from_fn(|x| if x < 8 { table[x + 8].wrapping_neg() } else { table[x - 8] });
    let job = |row: u32| {
        let second = Lookup { table: moved, offset: 0, rows: [Lookup::UNUSED, row] };
        let lookup = if row.is_multiple_of(2) { Lookup::single(table, row) } else { second };
        (Sum { rows: [row; 5], weights: [5, 0, 0, 0, 0], constant: 0 }, lookup)
    };
    let ((sums, lookups), mut total): ((Vec<_>, Vec<_>), _) =
        ((0..batch as u32).map(job).unzip(), Moments::default());
    for round in 0..=rounds {
        Combine { sums: sums.clone() }.run(on, None, [&outputs], &mut combined)?;
        Keyswitch { count: batch }.run(on, Some(&key), [&combined], &mut switched)?;
        on.read(&outputs, 0, &mut before).and_then(|()| on.read(&switched, 0, &mut after))?;
        if round < rounds {
            Bootstrap { lookups: lookups.clone() }.run(on, Some(&key), [&switched], &mut outputs)?;
        }
        let errors = |(i, (before, after)): (usize, (&[u32], &[u32]))| {
            let message = ((i + round) % 4) as f64 * DELTA;
            let (own, small_phase) = (phase(before, large) - message, phase(after, small));
            let last = switched_phase(shape.kind, after, small);
            assert!(own.abs() < DELTA / 2.0, "a bootstrap gave a wrong result");
            [own, small_phase - 5.0 * (message + own), last - small_phase, last - 5.0 * message]
        };
        let errors: Vec<_> =
            before.par_chunks(LARGE).zip(after.par_chunks(width)).enumerate().map(errors).collect();
        for (moments, error) in errors.iter().filter(|_| round > 0).flat_map(|errors| (0..).zip(errors)) {
            total[moments] = [total[moments][0] + error, total[moments][1] + error * error];
        }
    }
    Ok(total.map(|sums| sums.map(|sum| sum / (batch * rounds) as f64)))
}

/// log2 of the chance that a normal error of this mean and variance passes half a step, by the tail's asymptotic series.
pub fn log_failure(mean: f64, variance: f64) -> f64 {
    let tail = |z: f64| (-z * z / 2.0).exp() / z / std::f64::consts::TAU.sqrt() * (1.0 - 1.0 / (z * z));
    [mean, -mean].map(|mean| tail((DELTA / 2.0 - mean) / variance.sqrt())).iter().sum::<f64>().log2()
}

/// The mean of some values, and their standard deviation.
fn spread(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    (mean, (values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt())
}

/// A soak has enough samples to confirm the bound of 2^-128. A quick run confirms a looser one, which a fifth more variance
/// would break. Keys and encryptions are seeded, so neither fails by chance.
fn measure(params: Params, soak_keys: u64, soak_rounds: usize) {
    let (device, keys, batch, rounds) = soak((&*CPU, 2, 256, 2), (&*OPENCL, soak_keys, 8192, soak_rounds));
    let all: Vec<_> =
        (0..keys).map(|seed| one_key(&params, 100 + seed, device, batch, rounds).unwrap()).collect();
    let shape = host_key(&ClientKey::generate(&params).server_key()).unwrap().shape();
    let Formulas { keyswitch, modulus_switch, bootstrap } = Formulas::new(shape.kind, shape.dimension as f64);
    let formulas = [bootstrap, keyswitch, modulus_switch, 25.0 * bootstrap + keyswitch + modulus_switch];
    println!("{params} on {}: {keys} keys, {} samples each, none wrong", device.name(), batch * rounds);
    for (step, name) in STEPS.iter().enumerate() {
        let [(mean, _), (square, _)] = [0, 1].map(|moment| spread(all.iter().map(|key| key[step][moment])));
        println!(
            "{name}: mean {mean:+.1e}, mean square 2^{:.3}, formula 2^{:.3}",
            square.log2(),
            formulas[step].log2()
        );
    }
    let (variance, between) = spread(all.iter().map(|key| key[3][1]));
    let sampling = variance * (2.0 / (batch * rounds) as f64).sqrt();
    let (error, own) =
        (between.max(sampling) / (keys as f64).sqrt(), (between.powi(2) - sampling.powi(2)).max(0.0).sqrt());
    let [low, middle, high] = [-2.0, 0.0, 2.0].map(|errors| log_failure(0.0, variance + errors * error));
    println!(
        "two standard errors are {:.2}%; log2 failure {middle:.1}, from {low:.1} to {high:.1}",
        200.0 * error / variance
    );
    let mut each: Vec<_> =
        all.iter().map(|key| log_failure(key[3][0], key[3][1] - key[3][0].powi(2))).collect();
    each.sort_by(f64::total_cmp);
    let (best, worst, mean) = (
        each[0],
        each[each.len() - 1],
        (each.iter().map(|log| log.exp2()).sum::<f64>() / keys as f64).log2(),
    );
    println!(
        "keys differ by {:.2}%; their log2 failures are {best:.1} to {worst:.1}, and their mean's is {mean:.1}",
        100.0 * own / variance
    );
    assert!(log_failure(0.0, variance - 5.0 * error) < -128.0 && variance + 5.0 * error > 0.85 * formulas[3]);
    let (bound, precision) = soak((-110.0, 0.15), (-128.0, 0.005));
    assert!(high < bound && 2.0 * error < precision * variance);
}

#[test]
fn classic() {
    measure(Params::CLASSIC, 16, 16);
}

/// Its keys differ more, by how many of their groups are zero.
#[test]
fn multi_bit() {
    measure(Params::MULTI_BIT, 64, 4);
}
