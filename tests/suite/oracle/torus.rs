//! The TFHE kernels in exact integer arithmetic, with schoolbook products.

use lockstep_reference::tfhe::{GGSW, HostKey, Kind, Lookup, N};

/// `a * b` modulo 2^128, and X to their length plus 1.
pub fn wide_product(a: &[u128], b: &[u128]) -> Vec<u128> {
    let mut wide = vec![0u128; 2 * a.len()];
    for (i, a) in a.iter().enumerate() {
        for (to, b) in wide[i..].iter_mut().zip(b) {
            *to = to.wrapping_add(a.wrapping_mul(*b));
        }
    }
    (0..a.len()).map(|i| wide[i].wrapping_sub(wide[i + a.len()])).collect()
}

/// `a * b` modulo X^N + 1 and 2^64.
pub fn product(a: &[u64], b: &[u64]) -> Vec<u64> {
    let [a, b] = [a, b].map(|words| words.iter().copied().map(u128::from).collect::<Vec<_>>());
    wide_product(&a, &b).into_iter().map(|word| word as u64).collect()
}

fn sum(a: &[u64], b: &[u64]) -> Vec<u64> {
    a.iter().zip(b).map(|(a, b)| a.wrapping_add(*b)).collect()
}

/// `polynomial * X^power`.
fn rotated(polynomial: &[u64], power: i64) -> Vec<u64> {
    let source = |i: usize| (i as i64 - power).rem_euclid(2 * N as i64) as usize;
    (0..N).map(source).map(|j| if j < N { polynomial[j] } else { polynomial[j - N].wrapping_neg() }).collect()
}

/// Each coefficient's top `bits` bits, ties to even, times the rows of a GGSW ciphertext.
fn external_product(pair: &[Vec<u64>; 2], ggsw: &[u64], bits: u32) -> [Vec<u64>; 2] {
    let digit =
        |word: &u64| (*word as i64 as f64 / 2f64.powi(64 - bits as i32)).round_ties_even() as i64 as u64;
    let digits = pair.each_ref().map(|polynomial| polynomial.iter().map(digit).collect::<Vec<_>>());
    let part = |row: usize, column: usize| product(&digits[row], &ggsw[(2 * row + column) * N..][..N]);
    [0, 1].map(|column| sum(&part(0, column), &part(1, column)))
}

pub fn keyswitch(key: &HostKey, from: &[u32]) -> Vec<u32> {
    let (width, digits) = (key.shape().small(), key.shape().kind.keyswitch());
    let base = 1i64 << digits.bits;
    let mut to = vec![0u32; width];
    to[width - 1] = from[N];
    for (&word, rows) in from.iter().zip(key.keyswitch().chunks(digits.levels * width)) {
        let real = f64::from(word as i32) / 2f64.powi(32);
        let mut rest = (real.abs() * (base as f64).powi(digits.levels as i32)).round() as i64;
        for row in rows.chunks(width) {
            let digit = (rest + base / 2) % base - base / 2;
            rest = (rest - digit) / base;
            for (to, &entry) in to.iter_mut().zip(row) {
                let entry = ((u128::from(entry) + (1 << 31)) >> 32) as u32;
                *to = to.wrapping_sub(entry.wrapping_mul((digit * real.signum() as i64) as u32));
            }
        }
    }
    to
}

pub fn bootstrap(key: &HostKey, from: &[u32], lookup: &Lookup, sample: usize) -> Vec<u32> {
    const STEP: f64 = (1 << 20) as f64;
    let nearest = |word: f64| (word / STEP + 0.5).floor();
    let (kind, (mask, body)) = (key.shape().kind, from.split_at(from.len() - 1));
    let mask: Vec<f64> = mask.iter().copied().map(f64::from).collect();
    let drift: f64 = mask.iter().map(|&a| nearest(a) * STEP - a).sum();
    let body = f64::from(body[0]) + if kind == Kind::Classic { (drift / 2.0).floor() } else { 0.0 };
    let table: Vec<u64> = (0..N).map(|j| u64::from(lookup.table[j / 128]) << 32).collect();
    let mut acc = [vec![0; N], rotated(&table, -64 - nearest(body - STEP / 2.0) as i64)];
    match kind {
        Kind::Classic => {
            for (&a, ggsw) in mask.iter().zip(key.bootstrap().chunks(GGSW)) {
                let change =
                    acc.each_ref().map(|p| sum(&rotated(p, nearest(a) as i64), &rotated(p, N as i64)));
                let change = external_product(&change, ggsw, 23);
                acc = [0, 1].map(|p| sum(&acc[p], &change[p]));
            }
        }
        Kind::MultiBit => {
            for (a, entries) in mask.chunks(4).zip(key.bootstrap().chunks(16 * GGSW)) {
                let bundle =
                    entries.chunks(GGSW).enumerate().fold(vec![0; GGSW], |bundle, (subset, ggsw)| {
                        let power =
                            nearest((0..4).filter(|i| subset >> (3 - i) & 1 == 1).map(|i| a[i]).sum());
                        sum(
                            &bundle,
                            &ggsw.chunks(N).flat_map(|p| rotated(p, power as i64)).collect::<Vec<_>>(),
                        )
                    });
                acc = external_product(&acc, &bundle, 22);
            }
        }
    }
    let acc = acc.map(|p| rotated(&p, -((sample * N / 2) as i64)));
    let words = (0..N)
        .map(|j| rotated(&acc[0], j as i64)[0])
        .chain([acc[1][0].wrapping_add(u64::from(lookup.offset) << 32)]);
    words.map(|word| (word.wrapping_add(1 << 31) >> 32) as u32).collect()
}
