//! Signs: reading them, extending them, and negating on a condition.

use super::Number;
use super::add::exact;
use super::carries::Carries;
use super::compare::any_nonzero;
use crate::tfhe::circuit::{Block, Circuit};

/// The weight of the condition that [`negate_if`] takes.
pub(super) const NEGATE: i32 = 8;

/// `weight` if the number is negative, or else 0.
pub(super) fn is_negative(c: &mut Circuit<'_>, x: Number<'_>, weight: i32) -> Block {
    c.lookup(x.top(), |top| if x.signed && top >= 2 { weight } else { 0 })
}

/// The digit that extends a number upward.
pub(super) fn extension(c: &mut Circuit<'_>, x: Number<'_>) -> Block {
    is_negative(c, x, 3)
}

/// The same value in at least as many digits.
pub(crate) fn extend(c: &mut Circuit<'_>, x: Number<'_>, width: usize) -> Vec<Block> {
    let fill = extension(c, x);
    x.digits.iter().copied().chain(std::iter::repeat(fill)).take(width).collect()
}

/// `-x` if the condition is [`NEGATE`], and `x` if it is 0. Negation flips every bit above the lowest one.
pub(super) fn negate_if(c: &mut Circuit<'_>, x: &[Block], condition: Block) -> Vec<Block> {
    if condition.known() == Some(0) {
        return x.to_vec();
    }
    let mut lower_nonzero = Carries::of_nonzero(c, x);
    let digit = |(i, &digit): (usize, &Block)| {
        let packed = digit + lower_nonzero.carry(c, i, 4) + condition;
        c.lookup(packed, |packed| if packed < NEGATE { packed } else { -packed - (packed >> 2 & 1) } & 3)
    };
    x.iter().enumerate().map(digit).collect()
}

/// The absolute value. Read as unsigned, it is right even for the most negative number.
pub(crate) fn abs(c: &mut Circuit<'_>, x: Number<'_>) -> Vec<Block> {
    let negative = is_negative(c, x, NEGATE);
    negate_if(c, x.digits, negative)
}

/// The distance between two numbers, which is unsigned.
pub(crate) fn abs_diff(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>) -> Vec<Block> {
    let difference = exact(c, a, b, -1);
    let negative = is_negative(c, Number { digits: &difference, signed: true }, NEGATE);
    negate_if(c, &difference[..a.len()], negative)
}

/// The sign, as one block from -1 to 1.
pub(super) fn sign_of(c: &mut Circuit<'_>, x: Number<'_>) -> Block {
    let (nonzero, negative) = (any_nonzero(c, x.digits.to_vec()), is_negative(c, x, 1));
    c.lookup2(nonzero, negative, |nonzero, negative| if negative == 1 { -1 } else { nonzero })
}

/// The sign, as a number of the same width.
pub(crate) fn signum(c: &mut Circuit<'_>, x: Number<'_>) -> Vec<Block> {
    let (sign, mut digits) = (sign_of(c, x), vec![extension(c, x); x.len()]);
    digits[0] = c.lookup(sign, |sign| sign & 3);
    digits
}
