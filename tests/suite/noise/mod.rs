//! The noise after each step, with real keys, against the formulas of `docs/security.md`.
//!
//! A wrong sign or tie rule decrypts rightly nearly always, so only these tests would notice one.

mod failure;
mod freshness;
mod packing;

use lockstep_fhe::tfhe::{ClientKey, Params};
use lockstep_fhe::unstable::{backend, encrypt, host_key, secret_bits};
use lockstep_reference::cpu::accumulator::{body_power, power, subset_powers};
use lockstep_reference::kernels::{Bootstrap, Keyswitch};
use lockstep_reference::tfhe::{Kind, LARGE, Lookup, N, narrow};
use lockstep_reference::{Kernel, Source};

use crate::common::{CPU, size, ty};

/// The variance of TU(`bound`), on the real torus.
fn uniform(bound: i32) -> f64 {
    (2f64.powi(2 * bound + 1) + 1.0) / 6.0 / 2f64.powi(128)
}

/// The variances that the parameters are chosen for.
struct Formulas {
    keyswitch: f64,
    modulus_switch: f64,
    bootstrap: f64,
}

impl Formulas {
    fn new(kind: Kind, n: f64) -> Self {
        let (big, digits) = (N as f64, kind.keyswitch());
        let (base, levels) = (2f64.powi(digits.bits as i32), digits.levels as f64);
        let keyswitch =
            big * (levels * uniform(45) * (base * base + 2.0) / 12.0 + base.powf(-2.0 * levels) / 24.0);
        let square = 4f64.powi(kind.digit_bits() as i32);
        let (key, rounding) = (2.0 * big * uniform(17) * square / 12.0, (big / 2.0 + 1.0) / 12.0 / square);
        let fft = |factor: f64, exponent: f64| factor * square * 2f64.powi(-105) * big.powf(exponent);
        let (steps, bootstrap) = match kind {
            Kind::Classic => (n / 4.0 + 1.0, n * (key + rounding / 2.0 + fft(0.00714, 2.22003))),
            Kind::MultiBit => {
                (n / 4.0 * 15.0 / 16.0 + 1.0, n / 4.0 * (16.0 * key + rounding + fft(0.00859, 2.90759)))
            }
        };
        Self { keyswitch, modulus_switch: steps / 12.0 / (4.0 * big * big), bootstrap }
    }
}

/// Checks that errors have mean zero, and a variance between these multiples of the formula's, with four
/// standard errors of room for the sample.
fn check(what: &str, errors: &[f64], formula: f64, [low, high]: [f64; 2]) {
    let count = errors.len() as f64;
    let mean = errors.iter().sum::<f64>() / count;
    let variance = errors.iter().map(|error| error * error).sum::<f64>() / count;
    let (ratio, room) = (variance / formula, 4.0 * (2.0 / count).sqrt());
    println!("{what}: 2^{:.2} against 2^{:.2}, {count} samples", variance.log2(), formula.log2());
    assert!(mean.abs() < 4.0 * (variance / count).sqrt(), "{what} has a mean of {mean:e}");
    assert!(
        low * (1.0 - room) < ratio && ratio < high * (1.0 + room),
        "{what} has {ratio} times the variance"
    );
}

/// A ciphertext's phase, on the real torus.
fn phase(words: &[u32], secret: &[u64]) -> f64 {
    let dot = words.iter().zip(secret).fold(0u32, |sum, (a, &s)| sum.wrapping_add(a * s as u32));
    f64::from(words[secret.len()].wrapping_sub(dot) as i32) / 2f64.powi(32)
}

/// The phase that a blind rotation acts on: the middle of the step that it lands on.
fn switched_phase(kind: Kind, words: &[u32], secret: &[u64]) -> f64 {
    let subset = |bits: &[u64]| bits.iter().fold(0, |subset, &bit| 2 * subset + bit as usize);
    let dot: usize = match kind {
        Kind::Classic => words.iter().zip(secret).map(|(&a, &s)| power(a) * s as usize).sum(),
        Kind::MultiBit => {
            (words.as_chunks().0.iter().zip(secret.chunks(4))).map(|(a, s)| subset_powers(a)[subset(s)]).sum()
        }
    };
    let steps = (body_power(kind, words) as i64 - dot as i64 + N as i64).rem_euclid(2 * N as i64) - N as i64;
    (steps as f64 + 0.5) / (2 * N) as f64
}

/// `bootstrap_range` holds the bootstrap's variance, as multiples of the formula's.
fn measure(params: Params, bootstrap_range: [f64; 2]) {
    let (client, cpu) = (ClientKey::insecure_from_seed(&params, 11), &**backend(&CPU));
    let host = host_key(&client.server_key()).unwrap();
    let shape = host.shape();
    let key = cpu.load(&Source::Key(host)).unwrap();
    let [small, large, _] = secret_bits(&client).unwrap();
    let formulas = Formulas::new(shape.kind, shape.dimension as f64);
    let (count, bootstraps) = size((16_384, 1024), (65_536, 8192));

    let fresh: Vec<u64> =
        (0..count / 256).flat_map(|_| encrypt(&client, ty("u512"), [0; 256]).words).collect();
    let error = |words: &[u64]| {
        words.iter().zip(large).fold(words[N], |b, (a, s)| b.wrapping_sub(a * s)) as i64 as f64
    };
    let errors: Vec<_> = fresh.chunks(LARGE).map(|words| error(words) / 2f64.powi(64)).collect();
    check(&format!("{params}, fresh"), &errors, uniform(17), [1.0, 1.0]);

    let (mut inputs, mut switched) =
        (cpu.alloc(count, LARGE).unwrap(), cpu.alloc(count, shape.small()).unwrap());
    cpu.write(&mut inputs, 0, &fresh.into_iter().map(narrow).collect::<Vec<_>>()).unwrap();
    Keyswitch { count }.run(cpu, Some(&key), [&inputs], &mut switched).unwrap();
    let mut words = vec![0; count * shape.small()];
    cpu.read(&switched, 0, &mut words).unwrap();
    let before: Vec<_> = words.chunks(shape.small()).map(|words| phase(words, small)).collect();
    // One key's own bits and noise move these by a few hundredths.
    check(&format!("{params}, keyswitch"), &before, formulas.keyswitch, [0.96, 1.04]);
    let after = words.chunks(shape.small()).map(|words| switched_phase(shape.kind, words, small));
    let errors: Vec<_> = after.zip(before).map(|(after, before)| after - before).collect();
    check(&format!("{params}, modulus switch"), &errors, formulas.modulus_switch, [0.97, 1.03]);

    // With one key and one table, the error has a small mean, which changes its sign with the table. Half of the tables are
    // negated to cancel that. A rounding that leans one way would not cancel.
    let table =
        |row: u32| std::array::from_fn(|i| (((i % 8) as i32 * [1, -1][row as usize % 2]) << 27) as u32);
    let lookup = |row| Lookup { table: table(row), offset: 0, rows: [row, bootstraps + row] };
    let lookups: Vec<_> = (0..bootstraps).map(lookup).collect();
    let mut results = cpu.alloc(2 * lookups.len(), LARGE).unwrap();
    let mut words = vec![0; results.rows() * LARGE];
    Bootstrap { lookups }.run(cpu, Some(&key), [&switched], &mut results).unwrap();
    cpu.read(&results, 0, &mut words).unwrap();
    for (sample, words) in words.chunks(words.len() / 2).enumerate() {
        let errors: Vec<_> = words.chunks(LARGE).map(|words| phase(words, large)).collect();
        check(&format!("{params}, bootstrap, sample {sample}"), &errors, formulas.bootstrap, bootstrap_range);
    }
}

#[test]
fn classic_noise_follows_the_formulas() {
    measure(Params::CLASSIC, [0.9, 1.1]);
}

/// Ties to even leave the bootstrap well under its formula. Rounded upward, they would put it above.
#[test]
fn multi_bit_noise_follows_the_formulas() {
    measure(Params::MULTI_BIT, [0.3, 0.45]);
}
