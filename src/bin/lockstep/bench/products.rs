//! Polynomial products through the double-double FFT.

use std::time::Instant;

use lockstep_fhe::Device;
use lockstep_fhe::f128::Fft;
use lockstep_fhe::tfhe::Cost;

use super::{Numbers, Run};
use crate::terminal::{Outcome, fail};

/// Products modulo 2^64 with 16-bit integers: two forward transforms, the pointwise product and the inverse. One
/// coefficient of each is checked against the schoolbook's.
pub fn time(device: &Device, size: usize, count: usize, numbers: &mut Numbers) -> Outcome<Run> {
    let torus: Vec<u64> = (0..size * count).map(|_| numbers.next()).collect();
    let integers: Vec<u64> = (0..size * count).map(|_| numbers.next() as i16 as u64).collect();
    let fft = Fft::new(device, size)?;
    let (a, b) = (fft.upload(&torus)?, fft.upload(&integers)?);
    device.wait()?;

    let start = Instant::now();
    let product =
        fft.inverse_torus::<u64>(&fft.multiply(&fft.forward_torus(&a)?, &fft.forward_integer(&b)?)?)?;
    device.wait()?;
    let time = start.elapsed();

    for ((a, b), found) in torus.chunks(size).zip(integers.chunks(size)).zip(product.download()?.chunks(size))
    {
        let k = numbers.next() as usize % size;
        let term = |i: usize| {
            if i <= k {
                a[i].wrapping_mul(b[k - i])
            } else {
                a[i].wrapping_mul(b[size + k - i]).wrapping_neg()
            }
        };
        if (0..size).map(term).fold(0, u64::wrapping_add) != found[k] {
            return fail("a product is wrong");
        }
    }
    Ok(Run { time, cost: Cost::default() })
}
