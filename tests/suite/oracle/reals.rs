//! Real numbers in fixed point, on big integers.

use std::sync::LazyLock;

use lockstep_fhe::f128::F128;
use lockstep_fhe::unstable::BigInt;

/// Bits after the point.
pub const POINT: usize = 400;

/// A double, which must be a multiple of 2^-400.
pub fn of_double(x: f64) -> BigInt {
    let (mantissa, exponent) = (x.to_bits() % (1 << 52) + (1 << 52), (x.to_bits() >> 52 & 0x7ff) as usize);
    (BigInt::from(mantissa) << (POINT + exponent) >> 1075) * x.signum() as i32
}

pub fn exact(x: F128) -> BigInt {
    of_double(x.hi()) + of_double(x.lo())
}

pub fn one() -> BigInt {
    BigInt::from(1) << POINT
}

pub fn mul(a: &BigInt, b: &BigInt) -> BigInt {
    (a * b) >> POINT
}

/// `|error / size|`, in units of 2^-106.
pub fn units(error: &BigInt, size: &BigInt) -> f64 {
    if error.bits() == 0 {
        0.0
    } else {
        u128::try_from((error.magnitude() << 122) / size.magnitude()).unwrap() as f64 / 65536.0
    }
}

/// By Machin's formula.
pub static PI: LazyLock<BigInt> = LazyLock::new(|| {
    let arccot = |x: u32| {
        (0..100)
            .map(|k| one() / BigInt::from(x).pow(2 * k + 1) / (2 * k + 1) * (1 - k as i32 % 2 * 2))
            .sum::<BigInt>()
    };
    arccot(5) * 16 - arccot(239) * 4
});

/// The sine and cosine, to about 2^-150.
pub fn sin_cos(angle: &BigInt) -> [BigInt; 2] {
    let (angle, mut term, mut sums) = (angle % (&*PI * 2), one(), [BigInt::ZERO, BigInt::ZERO]);
    for k in 0..80 {
        sums[(k + 1) % 2] += &term * if k % 4 < 2 { 1 } else { -1 };
        term = mul(&term, &angle) / (k + 1);
    }
    sums
}
