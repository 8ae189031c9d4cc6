//! Powers, square roots and logarithms.

use num_bigint::BigUint;

use super::add::{self, bound, exact_sum};
use super::bits::{count, from_bits, leading_zeros};
use super::compare::{any_nonzero, less};
use super::mul::{self, product};
use super::select::select;
use super::shift::{Motion, shift};
use super::sign::is_negative;
use super::{Number, constant};
use crate::tfhe::circuit::{Block, Circuit};

/// How many low bits of an exponent each take a square and a product. Past the width, every square is the lowest bit.
pub(crate) fn exponent_bits(x: Number<'_>, exponent: &[Block]) -> usize {
    2 * exponent.iter().rposition(|digit| digit.known() != Some(0)).map_or(0, |last| last + 1).min(x.len())
}

/// The wrapped `x` to an unsigned power, by squaring and multiplying, and whether it overflowed.
pub(crate) fn overflowing_pow(c: &mut Circuit<'_>, x: Number<'_>, exponent: &[Block]) -> (Vec<Block>, Block) {
    let (one, used) = (constant(&1u32.into(), x.len()), exponent_bits(x, exponent));
    let (mut power, mut square) = (one.clone(), x.digits.to_vec());
    let (mut overflows, mut is_square_wrapped) = (Vec::new(), Block::zero());
    for i in 0..=used {
        // A square that has not overflowed when its power reaches the width is 0 or 1, so nothing can overflow later.
        let times = |c: &mut Circuit<'_>, a: &[Block], b: &[Block]| match [a, b]
            .map(|digits| Number { digits, ..x })
        {
            [a, b] if i <= (2 * x.len() - 1).ilog2() as usize => mul::overflowing(c, a, b),
            [a, b] => (product(c, a, b, x.len()).digits(c), Block::zero()),
        };
        let bit = match i {
            _ if i < used => c.lookup(exponent[i / 2], |digit| digit >> (i % 2) & 1),
            _ => any_nonzero(c, exponent[used / 2..].to_vec()),
        };
        if bit.known() != Some(0) {
            let factor = select(c, bit, &square, &one);
            let (next, overflow) = times(c, &power, &factor);
            overflows.extend([overflow, c.lookup2(bit, is_square_wrapped, |bit, wrapped| bit & wrapped)]);
            power = next;
        }
        if i < used {
            let (next, overflow) = times(c, &square, &square);
            (square, is_square_wrapped) = (next, any_nonzero(c, vec![is_square_wrapped, overflow]));
        }
    }
    (power, any_nonzero(c, overflows))
}

/// `x` to an unsigned power, or the bound of the type that it would pass.
pub(crate) fn saturating_pow(c: &mut Circuit<'_>, x: Number<'_>, exponent: &[Block]) -> Vec<Block> {
    let (wrapped, overflow) = overflowing_pow(c, x, exponent);
    let negative = c.lookup2(x.top(), exponent[0], |top, low| i32::from(x.signed && top >= 2) & low);
    let bound = bound(c, x, negative);
    select(c, overflow, &bound, &wrapped)
}

/// The square root, rounded down, or 0 for a negative number. Each step brings down a digit, and finds a bit of the root.
pub(crate) fn isqrt(c: &mut Circuit<'_>, x: Number<'_>) -> Vec<Block> {
    let (mut root, mut remainder) = (Vec::new(), Vec::new());
    for &digit in x.digits.iter().rev() {
        // The remainder is at most twice the root.
        let width = (root.len() + 3).div_ceil(2);
        let mut trial = [vec![Block::constant(1)], from_bits(c, &root)].concat();
        remainder.insert(0, digit);
        remainder.resize(width, Block::zero());
        trial.resize(width, Block::zero());
        let (rest, borrow) = add::overflowing(c, Number::unsigned(&remainder), Number::unsigned(&trial), -1);
        remainder = select(c, borrow, &remainder, &rest);
        root.insert(0, 1 - borrow);
    }
    root.resize(2 * x.len(), Block::zero());
    let (negative, root) = (is_negative(c, x, 1), from_bits(c, &root));
    select(c, negative, &vec![Block::zero(); x.len()], &root)
}

/// How many powers of ten from 10 on are at most the number, and 1; or 0 and 0 unless it is positive.
pub(crate) fn checked_ilog10(c: &mut Circuit<'_>, x: Number<'_>) -> (Vec<Block>, Block) {
    let powers = std::iter::successors(Some(BigUint::from(1u32)), |power| Some(power * 10u32));
    let fitting = powers.take_while(|power| power.bits() <= (2 * x.len() - usize::from(x.signed)) as u64);
    let mut reached: Vec<_> =
        fitting.map(|power| 1 - less(c, x, Number { digits: &constant(&power, x.len()), ..x })).collect();
    let is_positive = reached.remove(0);
    (count(c, reached, x.len()), is_positive)
}

/// The least power of two that is at least the number, wrapped, and whether it fits.
pub(crate) fn checked_next_power_of_two(c: &mut Circuit<'_>, x: Number<'_>) -> (Vec<Block>, Block) {
    let (one, bits) = (constant(&1u32.into(), x.len()), constant(&(2 * x.len()).into(), 6));
    let is_large = less(c, Number { digits: &one, ..x }, x);
    let below = exact_sum(c, x.len(), &[(x, 1), (Number::unsigned(&one), -1)]);
    let below = select(c, is_large, &below, &vec![Block::zero(); x.len()]);
    let zeros = leading_zeros(c, &below);
    let width = (2 * x.len()).ilog(4) as usize + 1;
    let exponent = exact_sum(c, width, &[(Number::unsigned(&bits), 1), (Number::unsigned(&zeros), -1)]);
    let power = shift(c, Number::unsigned(&one), &exponent, Motion { left: true, rotate: false });
    (power, c.lookup(below[x.len() - 1], |top| i32::from(top < if x.signed { 1 } else { 2 })))
}
