//! Polynomials in residue form.

use lockstep_fhe::rns::{Poly, Ring};
use lockstep_fhe::{Error, Result};

use super::cpu;

const SIZE: usize = 1024;
const PRIMES: [u64; 3] = [12289, 40961, 65537];

/// The residues of some polynomials, each given by its first coefficients.
fn residues(primes: &[u64], parts: &[&[i64]]) -> Vec<u64> {
    let mut words = Vec::new();
    for part in parts {
        for &prime in primes {
            words.extend((0..SIZE).map(|i| part.get(i).map_or(0, |c| c.rem_euclid(prime as i64) as u64)));
        }
    }
    words
}

fn transform(ring: &Ring, parts: &[&[i64]]) -> Result<Poly> {
    let mut poly = ring.upload(&PRIMES, &residues(&PRIMES, parts))?;
    poly.ntt()?;
    Ok(poly)
}

#[track_caller]
fn check(mut poly: Poly, parts: &[&[i64]]) {
    if poly.is_transform() {
        poly.inverse_ntt().unwrap();
    }
    assert_eq!(poly.parts(), parts.len());
    assert!(poly.download().unwrap() == residues(&poly.primes(), parts), "the polynomial is not {parts:?}");
}

#[test]
fn polynomials_are_added_and_multiplied() -> Result<()> {
    let ring: Ring = Ring::new(&cpu(), SIZE, &PRIMES)?;
    let a = transform(&ring, &[&[1, 2], &[3]])?;
    let b = transform(&ring.clone(), &[&[5, -1]])?;
    check(a.add(&b)?, &[&[6, 1], &[3]]);
    check(a.sub(&b)?, &[&[-4, 3], &[3]]);
    check(a.neg()?, &[&[-1, -2], &[-3]]);
    check(a.add_real(-7.2)?, &[&[-6, 2], &[3]]);
    check(a.mul_real(2.9)?, &[&[3, 6], &[9]]);
    check(a.tensor(&a)?, &[&[1, 4, 4], &[6, 12], &[9]]);
    check(b.inner_product(&a)?, &[&[5, 9, -2], &[15, -3]]);
    check(b.automorphism(3u32)?, &[&[5, 0, 0, -1]]);

    let mut sum = transform(&ring, &[&[100]])?;
    sum.set_zero()?;
    sum.add_assign(&b)?;
    sum.neg_assign()?;
    sum.sub_assign(&b)?;
    check(sum, &[&[-10, 2]]);
    Ok(())
}

#[test]
fn the_modulus_is_changed() -> Result<()> {
    let ring = Ring::new(&cpu(), SIZE, &PRIMES)?;
    let narrow = ring.upload(&PRIMES[..1], &residues(&PRIMES[..1], &[&[7, -8]]))?;
    assert!(!narrow.is_transform());
    assert!(matches!(narrow.rescale(1), Err(Error::Invalid(_))));
    let converted = narrow.convert(&PRIMES[1..])?;
    assert_eq!(converted.primes(), PRIMES[1..]);
    check(converted, &[&[7, -8]]);

    let rescaled = transform(&ring, &[&[5 * 65537 + 9, -3 * 65537 - 40000]])?.rescale(1usize)?;
    assert_eq!(rescaled.primes(), PRIMES[..2]);
    check(rescaled, &[&[5, -4]]);

    // 12289 · 2 / 17 is 1445.8.
    let mut plaintext = [0u64; SIZE];
    plaintext[1] = 2;
    check(ring.scaled_plaintext(&PRIMES[..1], 17u64, &plaintext)?, &[&[0, 1446]]);
    Ok(())
}

#[test]
fn a_transform_has_the_documented_order() -> Result<()> {
    let prime = PRIMES[0];
    let power = |base: u64, exponent: usize| (0..exponent).fold(1, |product, _| product * base % prime);
    let root = (2..prime).find(|&candidate| power(candidate, SIZE) == prime - 1).unwrap();
    let values = transform(&Ring::new(&cpu(), SIZE, &PRIMES)?, &[&[0, 1]])?.download()?;
    for (i, &value) in values[..SIZE].iter().enumerate() {
        let reversed = i.reverse_bits() >> (usize::BITS - SIZE.ilog2());
        assert_eq!(value, power(root, 2 * reversed + 1));
    }
    Ok(())
}
