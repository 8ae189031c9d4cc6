//! The negacyclic FFT in double-doubles.

use std::fmt::Debug;

use lockstep_fhe::f128::{Batch, Complex, Element, F128, Fft, Word};
use lockstep_fhe::{Error, Result};

use super::cpu;

const SIZE: usize = 64;

/// A polynomial, from the powers and the coefficients of its terms.
fn polynomial<W: Word>(terms: &[(usize, f64)]) -> Vec<W> {
    let mut coefficients = vec![F128::ZERO; SIZE];
    for &(power, coefficient) in terms {
        coefficients[power] = coefficient.into();
    }
    coefficients.into_iter().map(F128::to_integer).collect()
}

/// Modulo X^64 + 1, (5 + X^63) · 2X is 10X - 2.
fn multiplies<W: Word + Element + PartialEq + Debug>(fft: &Fft) -> Result<()> {
    let left = polynomial::<W>(&[(0, 5.0), (63, 1.0)]);
    let right = polynomial::<u32>(&[(1, 2.0)]);
    let product = polynomial::<W>(&[(0, -2.0), (1, 10.0)]);
    assert_eq!(fft.product::<W, u32>(&left, &right)?, product);

    let uploaded: Batch<W> = fft.upload(&left)?;
    let factor: Batch<Complex> = fft.forward_integer(&fft.upload(&right)?)?;
    let torus = fft.multiply(&fft.forward_torus(&uploaded)?, &factor)?;
    assert_eq!(fft.inverse_torus::<W>(&torus)?.download()?, product);

    let mut sum = fft.forward_integer(&uploaded)?;
    fft.multiply_add(&fft.forward_integer(&uploaded)?, &factor, &mut sum)?;
    assert_eq!(fft.inverse_integer::<W>(&sum)?.download()?, polynomial(&[(0, 3.0), (1, 10.0), (63, 1.0)]));
    Ok(())
}

#[test]
fn polynomials_of_each_word_are_multiplied() -> Result<()> {
    let fft: Fft = Fft::new(&cpu(), SIZE)?;
    multiplies::<u32>(&fft)?;
    multiplies::<u64>(&fft)?;
    multiplies::<u128>(&fft.clone())
}

#[test]
fn real_polynomials_go_to_spectra_and_back() -> Result<()> {
    let fft = Fft::new(&cpu(), SIZE)?;
    let reals: Vec<F128> = (0..2 * SIZE).map(|i| F128::from(i as f64 / 8.0)).collect();
    let spectra: Batch<Complex> = fft.forward(&fft.upload(&reals)?)?;
    assert_eq!((spectra.len(), spectra.is_empty()), (2usize, false));
    let points: Vec<Complex> = spectra.download()?;
    assert_eq!(points.len(), SIZE);

    let back: Vec<F128> = fft.inverse(&fft.upload(&points)?)?.download()?;
    assert_eq!(back.len(), reals.len());
    assert!(back.iter().zip(&reals).all(|(&found, &wanted)| (found - wanted).abs().hi() < 1e-28));
    assert!(fft.upload::<u64>(&[])?.is_empty());
    assert!(matches!(Fft::new(&cpu(), 100), Err(Error::Invalid(_))));
    Ok(())
}
