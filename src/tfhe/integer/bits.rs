//! Bitwise logic, and counts of bits.

use super::carries::Carries;
use super::columns::Sum;
use super::compare::differ;
use super::sign::is_negative;
use super::{Number, constant};
use crate::tfhe::circuit::{Block, Circuit};

/// Digits in a count, which is a `u32`.
const COUNT: usize = 16;

/// `f` on each pair of digits.
pub(crate) fn bitwise(c: &mut Circuit<'_>, a: &[Block], b: &[Block], f: fn(i32, i32) -> i32) -> Vec<Block> {
    let digit = |(&a, &b): (&Block, &Block)| match (a - b).known() {
        Some(0) => c.lookup(a, |a| f(a, a)),
        _ => c.lookup2(a, b, f),
    };
    a.iter().zip(b).map(digit).collect()
}

/// Adds up small blocks, as columns. The total is at most `bits`, so the columns above it are zero.
pub(super) fn count(c: &mut Circuit<'_>, parts: Vec<Block>, bits: usize) -> Vec<Block> {
    let mut sum = Sum::new(bits.ilog(4) as usize + 1);
    parts.into_iter().for_each(|part| sum.push(0, part));
    let mut digits = sum.digits(c);
    digits.resize(COUNT, Block::zero());
    digits
}

pub(crate) fn count_ones(c: &mut Circuit<'_>, x: &[Block]) -> Vec<Block> {
    let ones = |pair: &[Block]| {
        let second = pair.get(1).copied().unwrap_or_else(Block::zero);
        c.lookup2(pair[0], second, |a, b| (4 * a + b).count_ones() as i32)
    };
    let parts = x.chunks(2).map(ones).collect();
    count(c, parts, 2 * x.len())
}

pub(crate) fn is_power_of_two(c: &mut Circuit<'_>, x: Number<'_>) -> Block {
    let (ones, negative) = (count_ones(c, x.digits), is_negative(c, x, 1));
    let is_not_one = differ(c, &ones, &constant(&1u32.into(), COUNT));
    c.lookup2(is_not_one, negative, |is_not_one, negative| 1 - (is_not_one | negative))
}

pub(crate) fn reversed(c: &mut Circuit<'_>, x: &[Block]) -> Vec<Block> {
    x.iter().rev().map(|&digit| c.lookup(digit, |digit| (digit >> 1) + 2 * (digit & 1))).collect()
}

pub(crate) fn to_bits(c: &mut Circuit<'_>, x: &[Block]) -> Vec<Block> {
    x.iter().flat_map(|&digit| c.lookup_pair(digit, |digit| digit & 1, |digit| digit >> 1)).collect()
}

/// The digits that hold some bits, least significant first.
pub(crate) fn from_bits(c: &mut Circuit<'_>, bits: &[Block]) -> Vec<Block> {
    bits.chunks(2).map(|pair| c.refresh(pair.get(1).map_or(pair[0], |&high| high * 2 + pair[0]))).collect()
}

/// The zeros before the first one, where the digits come in order and `zeros` has each digit's own.
fn zeros_before_a_one(c: &mut Circuit<'_>, digits: &[Block], zeros: [i32; 4]) -> Vec<Block> {
    let mut earlier_nonzero = Carries::of_nonzero(c, digits);
    let part = |(i, &digit): (usize, &Block)| {
        let seen = earlier_nonzero.carry(c, i, 1);
        c.lookup2(digit, seen, |digit, seen| (1 - seen) * zeros[digit as usize])
    };
    let parts = digits.iter().enumerate().map(part).collect();
    count(c, parts, 2 * digits.len())
}

pub(crate) fn leading_zeros(c: &mut Circuit<'_>, x: &[Block]) -> Vec<Block> {
    zeros_before_a_one(c, &x.iter().rev().copied().collect::<Vec<_>>(), [2, 1, 0, 0])
}

pub(crate) fn trailing_zeros(c: &mut Circuit<'_>, x: &[Block]) -> Vec<Block> {
    zeros_before_a_one(c, x, [2, 0, 1, 0])
}

/// The count of bits below the highest one, and 1; or 0 and 0 unless the number is positive.
pub(crate) fn checked_ilog2(c: &mut Circuit<'_>, x: Number<'_>) -> (Vec<Block>, Block) {
    let negative = is_negative(c, x, 8);
    let mut higher_nonzero = Carries::of_nonzero(c, x.digits.iter().rev());
    let part = |(i, &digit): (usize, &Block)| {
        let packed = digit + higher_nonzero.carry(c, i, 4) + negative;
        c.lookup(packed, |packed| if packed >= 8 { 0 } else { (packed >> 1).min(2) })
    };
    let parts = x.digits.iter().rev().enumerate().map(part).collect();
    let nonzero = higher_nonzero.carry(c, x.len(), 1);
    (count(c, parts, 2 * x.len()), c.lookup(nonzero + negative, |packed| i32::from(packed == 1)))
}
