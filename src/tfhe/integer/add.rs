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

/// `a + factor * b`, with one more digit, so exactly. `factor` is 1 or -1.
fn exact(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, factor: i32) -> Vec<Block> {
    let mut sum = Sum::new(a.len() + 1);
    sum.add(0, &terms(c, a), 1);
    sum.add(0, &terms(c, b), factor);
    sum.digits(c)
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
