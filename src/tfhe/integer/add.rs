//! Sums and differences that notice overflow. Wrapping ones are just a [`Sum`].

use super::Number;
use super::columns::Sum;
use super::compare::any_nonzero;
use super::select::select;
use super::sign::extension;
use crate::tfhe::circuit::{Block, Circuit};

/// A number's blocks, with the top one at its true worth, so that they can join a wider sum.
pub(super) fn terms(c: &mut Circuit<'_>, x: Number<'_>) -> Vec<Block> {
    x.digits.iter().enumerate().map(|(i, &digit)| c.lookup(digit, |value| x.worth(i, value))).collect()
}

/// The digits of a sum, in which each number has a factor of 1 or -1.
pub(super) fn exact_sum(c: &mut Circuit<'_>, width: usize, numbers: &[(Number<'_>, i32)]) -> Vec<Block> {
    let mut sum = Sum::new(width);
    numbers.iter().for_each(|&(number, factor)| sum.add(0, &terms(c, number), factor));
    sum.digits(c)
}

/// `a + factor * b`, with one more digit, so exactly.
pub(super) fn exact(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, factor: i32) -> Vec<Block> {
    exact_sum(c, a.len() + 1, &[(a, 1), (b, factor)])
}

/// The least value of a number's type if the bit is 1, or else the greatest.
pub(super) fn bound(c: &mut Circuit<'_>, like: Number<'_>, is_least: Block) -> Vec<Block> {
    let mut digits = vec![c.lookup(is_least, |is_least| 3 - 3 * is_least); like.len()];
    if like.signed {
        digits[like.len() - 1] = is_least + 1;
    }
    digits
}

/// Cuts an exact result to `width` digits. The bit says whether that changed its value.
pub(super) fn truncate(
    c: &mut Circuit<'_>,
    exact: &[Block],
    width: usize,
    signed: bool,
) -> (Vec<Block>, Block) {
    let (digits, lost) = exact.split_at(width);
    let fill = extension(c, Number { digits, signed });
    (digits.to_vec(), any_nonzero(c, lost.iter().map(|&digit| digit - fill).collect()))
}

/// The wrapped `a + factor * b`, and whether it overflowed.
pub(crate) fn overflowing(
    c: &mut Circuit<'_>,
    a: Number<'_>,
    b: Number<'_>,
    factor: i32,
) -> (Vec<Block>, Block) {
    let exact = exact(c, a, b, factor);
    truncate(c, &exact, a.len(), a.signed)
}

/// The wrapped `a + factor * (b + bit)`, and whether it overflowed.
pub(crate) fn carrying(
    c: &mut Circuit<'_>,
    a: Number<'_>,
    b: Number<'_>,
    bit: Number<'_>,
    factor: i32,
) -> (Vec<Block>, Block) {
    let exact = exact_sum(c, a.len() + 1, &[(a, 1), (b, factor), (bit, factor)]);
    truncate(c, &exact, a.len(), a.signed)
}

/// `a + factor * b`, or the bound of the type that it would pass.
pub(crate) fn saturating(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, factor: i32) -> Vec<Block> {
    let exact = exact(c, a, b, factor);
    let (wrapped, overflow) = truncate(c, &exact, a.len(), a.signed);
    let maximum = match (a.signed, factor) {
        (true, _) => c.lookup(exact[a.len()], |top| if top < 2 { 3 } else { 0 }),
        (false, 1) => Block::constant(3),
        (false, _) => Block::zero(),
    };
    let mut bound = vec![maximum; a.len()];
    if a.signed {
        bound[a.len() - 1] = c.lookup(exact[a.len()], |top| if top < 2 { 1 } else { 2 });
    }
    select(c, overflow, &bound, &wrapped)
}
