//! Products.

use num_bigint::{BigInt, Sign};

use super::Number;
use super::add::{bound, terms, truncate};
use super::columns::Sum;
use super::select::select;
use crate::tfhe::circuit::{Block, Circuit};

/// `a * b` in `width` columns.
pub(crate) fn product(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, width: usize) -> Sum {
    // Signs matter only to columns past the operands' own.
    let [a, b] = [a, b].map(|x| Number { signed: x.signed && width > x.len(), ..x });
    match (a.known(), b.known()) {
        (_, Some(factor)) => return times_clear(c, a, &factor, width),
        (Some(factor), _) => return times_clear(c, b, &factor, width),
        _ => {}
    }
    let mut sum = Sum::new(width);
    for (i, &x) in a.digits.iter().enumerate() {
        for (j, &y) in b.digits.iter().enumerate().take(width.saturating_sub(i)) {
            let product = |x: i32, y: i32| a.worth(i, x) * b.worth(j, y);
            sum.push(i + j, c.lookup2(x, y, |x, y| product(x, y) & 3));
            if i + j + 1 < width {
                sum.push(i + j + 1, c.lookup2(x, y, |x, y| product(x, y) >> 2));
            }
        }
    }
    sum
}

/// The wrapped product, and whether it overflowed.
pub(crate) fn overflowing(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>) -> (Vec<Block>, Block) {
    let exact = product(c, a, b, 2 * a.len()).digits(c);
    truncate(c, &exact, a.len(), a.signed)
}

/// The product, or the bound of the type that it would pass.
pub(crate) fn saturating(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>) -> Vec<Block> {
    let (wrapped, overflow) = overflowing(c, a, b);
    let signs_differ = c.lookup2(a.top(), b.top(), |x, y| i32::from(a.signed && x ^ y >= 2));
    let bound = bound(c, a, signs_differ);
    select(c, overflow, &bound, &wrapped)
}

/// The low and the high half of the product, plus any addend.
pub(crate) fn widening(
    c: &mut Circuit<'_>,
    a: Number<'_>,
    b: Number<'_>,
    addend: Option<Number<'_>>,
) -> [Vec<Block>; 2] {
    let mut sum = product(c, a, b, 2 * a.len());
    addend.into_iter().for_each(|addend| sum.add(0, &terms(c, addend), 1));
    let mut low = sum.digits(c);
    let high = low.split_off(a.len());
    [low, high]
}

/// `2 * x`, with one more block.
pub(super) fn doubled(c: &mut Circuit<'_>, x: Number<'_>) -> Vec<Block> {
    let below = [Block::zero()].into_iter().chain(x.digits.iter().copied());
    let mut blocks: Vec<_> = (x.digits.iter().zip(below))
        .map(|(&digit, below)| c.lookup2(digit, below, |digit, below| (2 * digit + (below >> 1)) & 3))
        .collect();
    blocks.push(c.lookup(x.top(), |top| x.worth(x.len() - 1, top) >> 1));
    blocks
}

/// `x * factor`, as a shifted `±x` or `±2x` for each bit of the factor's non-adjacent form, which has a third
/// of its bits set on average.
pub(super) fn times_clear(c: &mut Circuit<'_>, x: Number<'_>, factor: &BigInt, width: usize) -> Sum {
    let multiples = [terms(c, x), doubled(c, x)];
    let sign = if factor.sign() == Sign::Minus { -1 } else { 1 };
    let (once, thrice) = (factor.magnitude(), factor.magnitude() * 3u32);
    let mut sum = Sum::new(width);
    for bit in 0..2 * width {
        let digit = i32::from(thrice.bit(bit as u64 + 1)) - i32::from(once.bit(bit as u64 + 1));
        if digit != 0 {
            sum.add(bit / 2, &multiples[bit % 2], sign * digit);
        }
    }
    sum
}
