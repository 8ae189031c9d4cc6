//! The NTT, and the operations of CKKS and BFV.

use std::time::Instant;

use lockstep_fhe::rlwe::{ClientKey, Evaluator, Fhe, Number, Scheme};
use lockstep_fhe::rns::Ring;
use lockstep_fhe::tfhe::Cost;
use lockstep_fhe::{Device, Result, bfv, ckks};

use super::{Numbers, Run, repeat};
use crate::terminal::{Outcome, fail};

/// All the repetitions of a case.
pub type Case = fn(&Device) -> Outcome<Vec<Run>>;

pub const CASES: &[(&str, Case)] = &[
    ("ntt/65536/1024", ntt),
    ("ckks/S/mul", |device| reals(device, SMALL, |a, b| a * b, |a, b, i| a[i] * b[i])),
    ("ckks/M/mul", |device| reals(device, [15, 18, 40, 1], |a, b| a * b, |a, b, i| a[i] * b[i])),
    ("ckks/L/mul", |device| reals(device, LARGE, |a, b| a * b, |a, b, i| a[i] * b[i])),
    ("ckks/L/rotate", |device| reals(device, LARGE, |a, _| a.rotate(1), |a, _, i| a[(i + 1) % a.len()])),
    ("ckks/L/add", |device| reals(device, LARGE, |a, b| a + b, |a, b, i| a[i] + b[i])),
    ("bfv/M/mul", |device| {
        let params = bfv::Params::from_bits(1 << 15, &[57; 14], &[57], 65537)?;
        time(
            device,
            &params,
            params.slots(),
            |word| word % 65537,
            |a, b| a * b,
            |a, b, i, found| a[i] * b[i] % 65537 == found,
        )
    }),
];

const REPETITIONS: usize = 11;
/// log2 of the ring's size, the depth, the scale's bits, and the primes in P.
pub const LARGE: [u32; 4] = [16, 23, 50, 6];
pub const SMALL: [u32; 4] = [13, 2, 40, 1];

pub fn ckks_params([log_size, depth, bits, special]: [u32; 4]) -> Result<ckks::Params> {
    let q_bits = [vec![60], vec![bits; depth as usize]].concat();
    ckks::Params::from_bits(1 << log_size, &q_bits, &vec![60; special as usize], bits)
}

fn reals(
    device: &Device,
    sizes: [u32; 4],
    operation: fn(&ckks::Fhe, &ckks::Fhe) -> ckks::Fhe,
    clear: fn(&[f64], &[f64], usize) -> f64,
) -> Outcome<Vec<Run>> {
    let params = ckks_params(sizes)?;
    let real = |word: u64| word as i64 as f64 / i64::MAX as f64;
    time(device, &params, params.slots(), real, operation, |a, b, i, found| {
        (clear(a, b, i) - found).abs() < 1e-5
    })
}

/// The repetitions run back to back, each on its own operands, after a warm-up on others. The warm-up leaves buffers
/// for the results.
/// `right` checks slot `i` of a result against the operands.
fn time<S: Scheme, T: Number<S>>(
    device: &Device,
    params: &S,
    slots: usize,
    value: impl Fn(u64) -> T,
    operation: fn(&Fhe<S>, &Fhe<S>) -> Fhe<S>,
    right: impl Fn(&[T], &[T], usize, T) -> bool,
) -> Outcome<Vec<Run>> {
    let (client, mut numbers) = (ClientKey::generate(params), Numbers::new());
    let server = Evaluator::new(&client.server_key_with_rotations(&[1]), device)?;
    let mut operand = || -> Result<_> {
        let values: Vec<_> = (0..slots).map(|_| value(numbers.next())).collect();
        Ok((server.load(&client.encrypt(&values)?)?, values))
    };
    let pairs = (0..2 * REPETITIONS).map(|_| Ok([operand()?, operand()?])).collect::<Result<Vec<_>>>()?;
    let (warm_up, pairs) = pairs.split_at(REPETITIONS);
    let timed = |[x, y]: &[(Fhe<S>, Vec<T>); 2]| {
        let start = Instant::now();
        let result = operation(&x.0, &y.0);
        server.evaluate(&result).map(|()| (start.elapsed(), result))
    };
    let all = |pairs: &[_]| pairs.iter().map(timed).collect::<Result<Vec<_>>>();
    drop(all(warm_up)?);
    let check = |((time, result), [(_, a), (_, b)]): (_, &[(_, Vec<T>); 2])| {
        let found = client.decrypt(&server.compute(&result as &Fhe<S>)?)?;
        if (0..slots).all(|i| right(a, b, i, found[i])) {
            Ok(Run { time, cost: Cost::default() })
        } else {
            fail("a slot is wrong")
        }
    };
    all(pairs)?.into_iter().zip(pairs).map(check).collect()
}

fn mul_mod(a: u64, b: u64, q: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(q)) as u64
}

fn pow_mod(base: u64, exponent: u64, q: u64) -> u64 {
    let step = |power: u64, bit: u32| {
        mul_mod(mul_mod(power, power, q), if exponent >> bit & 1 == 1 { base } else { 1 }, q)
    };
    (0..u64::BITS).rev().fold(1, step)
}

/// The smallest primitive root of unity of order `2 * size`.
fn smallest_root(size: u64, q: u64) -> Option<u64> {
    let root = (2..q)
        .map(|base| pow_mod(base, (q - 1) / (2 * size), q))
        .find(|&root| pow_mod(root, size, q) == q - 1)?;
    let square = mul_mod(root, root, q);
    std::iter::successors(Some(root), |&odd_power| Some(mul_mod(odd_power, square, q)))
        .take(size as usize)
        .min()
}

/// Word `index` of a limb's transform, by Horner's rule.
fn evaluate(coefficients: &[u64], index: usize, root: u64, q: u64) -> u64 {
    let reversed = index.reverse_bits() >> (usize::BITS - coefficients.len().ilog2());
    let point = pow_mod(root, 2 * reversed as u64 + 1, q);
    coefficients.iter().rev().fold(0, |sum, &coefficient| (mul_mod(sum, point, q) + coefficient) % q)
}

/// 64 polynomials of 16 primes of 60 bits. For each prime, one word of one limb is checked against the definition. The inverse
/// must then give every word back.
fn ntt(device: &Device) -> Outcome<Vec<Run>> {
    const SIZE: usize = 1 << 16;
    let primes = ckks::Params::from_bits(SIZE, &[60; 16], &[60], 57)?.primes();
    let (ring, mut numbers) = (Ring::new(device, SIZE, &primes)?, Numbers::new());
    let Some(roots) = primes.iter().map(|&q| smallest_root(SIZE as u64, q)).collect::<Option<Vec<_>>>()
    else {
        return fail("a prime has no root of unity");
    };
    repeat(|| {
        let (first, step) = (numbers.next(), numbers.next() | 1);
        let words: Vec<u64> =
            (0..1024 * SIZE as u64).map(|i| first.wrapping_add(i.wrapping_mul(step)) >> 5).collect();
        let mut poly = ring.upload(&primes, &words)?;
        device.wait()?;
        let start = Instant::now();
        poly.ntt()?;
        device.wait()?;
        let time = start.elapsed();
        let values = poly.download()?;
        let is_right = |(limb, (&q, &root)): (usize, (&u64, &u64))| {
            let start = (numbers.next() as usize % 64 * primes.len() + limb) * SIZE;
            let index = numbers.next() as usize % SIZE;
            values[start + index] == evaluate(&words[start..][..SIZE], index, root, q)
        };
        poly.inverse_ntt()?;
        if primes.iter().zip(&roots).enumerate().all(is_right) && poly.download()? == words {
            Ok(Run { time, cost: Cost::default() })
        } else {
            fail("a transform is wrong")
        }
    })
}
