//! Choosing between values: by a bit, and by an index.

use super::compare::{any_nonzero, differ, less};
use super::{Number, constant};
use crate::tfhe::circuit::{Block, Circuit, MAX_WEIGHT};

/// The first bootstrap of a selection gives one of these for a chosen digit, or [`PASS`]. The second sees
/// that plus the other digit. Codes 16 apart stand for digits that add up to 3, as its table needs.
const CODES: [i32; 4] = [0, 4, 20, 16];
const PASS: i32 = 8;

/// `f(x)`, a digit, if the condition is not zero, or else the digit `other`; clean in either case.
pub(super) fn select_digit(
    c: &mut Circuit<'_>,
    condition: Block,
    x: Block,
    f: impl Fn(i32) -> i32,
    other: Block,
) -> Block {
    if let Some(other) = other.known() {
        return c.lookup2(x, condition, |x, condition| if condition != 0 { f(x) } else { other });
    }
    if let Some(x) = x.known() {
        return c.lookup2(other, condition, |other, condition| if condition != 0 { f(x) } else { other });
    }
    let code =
        c.lookup2(x, condition, |x, condition| if condition != 0 { CODES[f(x) as usize] } else { PASS });
    c.lookup2(code, other, |code, other| {
        (0..).zip(CODES).find(|pair| pair.1 == code).map_or(other, |pair| pair.0)
    })
}

/// `a` if the bit is 1, or else `b`.
pub(crate) fn select(c: &mut Circuit<'_>, condition: Block, a: &[Block], b: &[Block]) -> Vec<Block> {
    if let Some(condition) = condition.known() {
        return if condition != 0 { a } else { b }.to_vec();
    }
    let digit = |(&a, &b): (&Block, &Block)| match (a - b).known() {
        Some(0) => a,
        _ => select_digit(c, condition, a, |a| a, b),
    };
    a.iter().zip(b).map(digit).collect()
}

/// The one of the digits that is not zero, if any is.
pub(super) fn only(c: &mut Circuit<'_>, mut digits: Vec<Block>) -> Block {
    digits.retain(|digit| digit.known() != Some(0));
    while digits.len() > 1 {
        let groups = digits.chunks(MAX_WEIGHT as usize);
        digits = groups.map(|group| c.refresh(group.iter().copied().sum::<Block>().within(3))).collect();
    }
    digits.pop().unwrap_or_else(Block::zero)
}

/// The option whose bit is 1, or zeros. At most one bit is 1.
fn by_one_hot(c: &mut Circuit<'_>, bits: &[Block], options: &[&[Block]], width: usize) -> Vec<Block> {
    let digit = |i: usize| {
        let masked =
            bits.iter().zip(options).map(|(&bit, option)| c.lookup2(option[i], bit, |x, bit| x * bit));
        let masked = masked.collect();
        only(c, masked)
    };
    (0..width).map(digit).collect()
}

/// A bit for each of the first `length` values that an index can have, and one that says whether it has any of those.
fn one_hot(c: &mut Circuit<'_>, index: &[Block], length: usize) -> (Vec<Block>, Block) {
    // Enough digits for the length itself; the rest must be zero.
    let needed = (usize::BITS - length.leading_zeros()).div_ceil(2) as usize;
    let (low, high) = index.split_at(needed.min(index.len()));
    let mut index = low.to_vec();
    index.push(any_nonzero(c, high.to_vec()));
    let reachable = length.min(1usize.checked_shl(2 * low.len() as u32).unwrap_or(usize::MAX));
    let number = |value: usize| constant(&value.into(), index.len());
    let bits = (0..reachable).map(|i| 1 - differ(c, &index, &number(i))).collect();
    (bits, less(c, Number::unsigned(&index), Number::unsigned(&number(reachable))))
}

/// `options[index]` and 1; or zeros and 0, if the index is past the end.
pub(crate) fn get(
    c: &mut Circuit<'_>,
    options: &[&[Block]],
    width: usize,
    index: &[Block],
) -> (Vec<Block>, Block) {
    let (bits, inside) = one_hot(c, index, options.len());
    (by_one_hot(c, &bits, options, width), inside)
}

/// The values with `new` at an index, and 1; or the same values and 0, if the index is past the end.
pub(crate) fn set(
    c: &mut Circuit<'_>,
    values: &[&[Block]],
    index: &[Block],
    new: &[Block],
) -> (Vec<Vec<Block>>, Block) {
    let (bits, inside) = one_hot(c, index, values.len());
    let bits = bits.into_iter().chain(std::iter::repeat(Block::zero()));
    (values.iter().zip(bits).map(|(old, bit)| select(c, bit, new, old)).collect(), inside)
}
