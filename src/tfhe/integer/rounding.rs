//! Quotients that are not rounded toward zero, and those of sums and products that must not overflow first.

use super::Number;
use super::add::{exact_sum, truncate};
use super::columns::{Sum, propagate_carries};
use super::compare::any_nonzero;
use super::div::div_rem;
use super::mul::product;
use super::sign::{extend, sign_of};
use crate::tfhe::circuit::{Block, Circuit};

/// What to add to a quotient that is rounded toward zero, given the signs of its remainder and of the divisor.
pub(crate) type Rounding = fn(i32, i32) -> i32;

pub(crate) const EUCLID: Rounding = |remainder, divisor| if remainder < 0 { -divisor } else { 0 };
pub(crate) const FLOOR: Rounding = |remainder, divisor| (remainder * divisor).min(0);
pub(crate) const CEILING: Rounding = |remainder, divisor| (remainder * divisor).max(0);

/// The rounded quotient, and the remainder that goes with it. Both are columns.
pub(crate) fn rounded(
    c: &mut Circuit<'_>,
    dividend: Number<'_>,
    divisor: Number<'_>,
    rounding: Rounding,
) -> [Vec<Block>; 2] {
    let [quotient, remainder] = div_rem(c, dividend, divisor);
    let remainder = propagate_carries(c, &remainder);
    let signs = [Number { digits: &remainder, ..dividend }, divisor].map(|x| sign_of(c, x));
    let step = c.lookup2(signs[0], signs[1], rounding);
    if step.known() == Some(0) {
        return [quotient, remainder];
    }
    let taken: Vec<_> =
        divisor.digits.iter().map(|&digit| c.lookup2(digit, step, |digit, step| -digit * step)).collect();
    [(quotient, vec![step]), (remainder, taken)].map(|(number, change)| {
        let mut sum = Sum::new(dividend.len());
        [number, change].iter().for_each(|term| sum.add(0, term, 1));
        sum.columns(c)
    })
}

/// `a * b / divisor` through a product of twice the width, wrapped; and whether the divisor is not zero and that fits.
pub(crate) fn mul_div(
    c: &mut Circuit<'_>,
    a: Number<'_>,
    b: Number<'_>,
    divisor: Number<'_>,
) -> (Vec<Block>, Block) {
    let wide = [product(c, a, b, 2 * a.len()).digits(c), extend(c, divisor, 2 * a.len())];
    let [quotient, _] = div_rem(c, Number { digits: &wide[0], ..a }, Number { digits: &wide[1], ..a });
    let quotient = propagate_carries(c, &quotient);
    let ((wrapped, overflow), nonzero) =
        (truncate(c, &quotient, a.len(), a.signed), any_nonzero(c, divisor.digits.to_vec()));
    (wrapped, c.lookup2(nonzero, overflow, |nonzero, overflow| nonzero & !overflow))
}

/// Half the sum, rounded toward zero, as columns.
pub(crate) fn midpoint(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>) -> Vec<Block> {
    let (exact, mut half) = (exact_sum(c, a.len() + 1, &[(a, 1), (b, 1)]), Sum::new(a.len()));
    for (i, pair) in exact.windows(2).enumerate() {
        half.push(i, c.lookup2(pair[0], pair[1], |low, high| (4 * high + low) >> 1 & 3));
    }
    half.push(0, c.lookup2(exact[0], exact[a.len()], |low, top| low & i32::from(a.signed && top >= 2)));
    half.columns(c)
}
