//! Multiplies two polynomials modulo X^N + 1 and 2^128: first with the FFT's small error, and then exactly.

use lockstep_fhe::Device;
use lockstep_fhe::f128::Fft;

const N: usize = 2048;

/// The schoolbook product, to compare with.
fn schoolbook(a: &[u128], b: &[u32]) -> Vec<u128> {
    let term = |i: usize, k: usize| {
        let product = a[i].wrapping_mul(b[(N + k - i) % N] as i32 as u128);
        if i <= k { product } else { product.wrapping_neg() }
    };
    (0..N).map(|k| (0..N).map(|i| term(i, k)).fold(0, u128::wrapping_add)).collect()
}

fn main() -> lockstep_fhe::Result<()> {
    let torus: Vec<u128> = (1..=N as u128).map(|i| (2 * i + 1).wrapping_pow(99)).collect();
    // Integers are read as signed, so these are from -32768 to 32767.
    let integers: Vec<u32> = torus.iter().map(|&word| (word >> 70) as i16 as u32).collect();
    let (fft, wanted) = (Fft::new(&Device::auto()?, N)?, schoolbook(&torus, &integers));

    let product = fft.product(&torus, &integers)?;
    let errors = product
        .iter()
        .zip(&wanted)
        .map(|(found, wanted)| (found.wrapping_sub(*wanted) as i128).unsigned_abs());
    println!("one call: the top {} of 128 bits are right", errors.max().unwrap_or(0).leading_zeros());

    // A 64-bit half times a 16-bit integer, summed 2048 times, is well within a double-double's 106 bits.
    let factor = fft.forward_integer(&fft.upload(&integers)?)?;
    let mut exact = vec![0u128; N];
    for shift in [0, 64] {
        let half: Vec<u128> = torus.iter().map(|&word| u128::from((word >> shift) as u64)).collect();
        let spectrum = fft.multiply(&fft.forward_integer(&fft.upload(&half)?)?, &factor)?;
        for (sum, part) in exact.iter_mut().zip(fft.inverse_integer::<u128>(&spectrum)?.download()?) {
            *sum = sum.wrapping_add(part << shift);
        }
    }
    assert_eq!(exact, wanted);
    println!("in two halves: exact");
    Ok(())
}
