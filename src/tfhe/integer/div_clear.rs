//! Division by a clear value, as a product and a shift: Granlund and Montgomery, "Division by invariant
//! integers using multiplication", theorems 4.2 and 5.1.

use num_bigint::{BigInt, BigUint, Sign};

use super::Number;
use super::columns::Sum;
use super::mul::times_clear;
use super::sign::{extend, is_negative};
use crate::tfhe::circuit::{Block, Circuit};

/// The fewest digits `s`, and the `m`, such that `m * n / 4^s` is close enough to `n / divisor` for every
/// `|n| <= 2^bits`. A signed dividend needs `m` strictly above the true ratio.
fn reciprocal(divisor: &BigUint, bits: usize, signed: bool) -> (BigUint, usize) {
    let mut shift = 0;
    loop {
        let power = BigUint::from(1u32) << (2 * shift);
        let multiplier = (&power - u32::from(!signed)) / divisor + 1u32;
        if (&multiplier * divisor - &power) << bits <= power {
            return (multiplier, shift);
        }
        shift += 1;
    }
}

/// The quotient and the remainder, as columns. The divisor is not zero.
pub(super) fn div_rem(c: &mut Circuit<'_>, dividend: Number<'_>, divisor: &BigInt) -> [Vec<Block>; 2] {
    let (width, signed, magnitude) = (dividend.len(), dividend.signed, divisor.magnitude());
    let (multiplier, shift) = reciprocal(magnitude, 2 * width - usize::from(signed), signed);
    let mut product = times_clear(c, dividend, &multiplier.into(), shift + width);
    // The shift rounds down, and a negative quotient must round up.
    product.push(shift, is_negative(c, dividend, 1));
    let quotient = product.digits(c).split_off(shift);

    // The remainder is no wider than the divisor, and a sign.
    let narrow = ((magnitude - 1u32).bits() as usize + usize::from(signed)).div_ceil(2).clamp(1, width);
    let mut remainder =
        times_clear(c, Number::unsigned(&quotient), &-BigInt::from(magnitude.clone()), narrow);
    remainder.add(0, dividend.digits, 1);
    let remainder = remainder.digits(c);

    let mut signed_quotient = Sum::new(width);
    signed_quotient.add(0, &quotient, if divisor.sign() == Sign::Minus { -1 } else { 1 });
    [signed_quotient.columns(c), extend(c, Number { digits: &remainder, signed }, width)]
}
