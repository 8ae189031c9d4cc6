//! The circuits of the integer operations, written once for every backend and width.
//!
//! A number is a slice of blocks, two bits each and least significant first. *Digits* are clean: from 0 to
//! 3, with the noise of one bootstrap at most. A *bit* is a clean block that is 0 or 1. *Columns* are sums
//! whose carries have not been propagated. A clear operand is just digits that are known, and the builder's
//! folding or a branch here gives it its cheaper circuit. `docs/circuits.md` explains the methods.

pub(super) mod add;
pub(super) mod bits;
mod carries;
pub(super) mod columns;
pub(super) mod compare;
pub(super) mod div;
mod div_clear;
pub(super) mod list;
pub(super) mod mul;
pub(super) mod power;
pub(super) mod rounding;
pub(super) mod select;
pub(super) mod shift;
pub(super) mod sign;
pub(super) mod table;

use num_bigint::{BigInt, BigUint};

use super::circuit::Block;

/// Digits, and how to read the top one.
#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    pub digits: &'a [Block],
    pub signed: bool,
}

impl<'a> Number<'a> {
    pub fn unsigned(digits: &'a [Block]) -> Self {
        Self { digits, signed: false }
    }

    pub fn len(&self) -> usize {
        self.digits.len()
    }

    /// How many digits there are up to the last that is not known to be zero. It is at least one.
    pub fn used(&self) -> usize {
        self.digits.iter().rposition(|digit| digit.known() != Some(0)).map_or(1, |last| last + 1)
    }

    pub fn top(&self) -> Block {
        self.digits[self.len() - 1]
    }

    /// What digit `i` is worth when it holds `value`: the top digit of a signed number is from -2 to 1.
    pub fn worth(&self, i: usize, value: i32) -> i32 {
        if self.signed && i == self.len() - 1 { signed_digit(value) } else { value }
    }

    /// The value, if all of it is known in the clear.
    pub fn known(&self) -> Option<BigInt> {
        let mut digits = self.digits.iter().enumerate().rev();
        digits.try_fold(BigInt::ZERO, |high, (i, digit)| Some(high * 4 + self.worth(i, digit.known()?)))
    }
}

fn signed_digit(value: i32) -> i32 {
    (value ^ 2) - 2
}

/// The low `count` digits of a clear number.
fn constant(value: &BigUint, count: usize) -> Vec<Block> {
    let bit = |i: usize| i32::from(value.bit(i as u64));
    (0..count).map(|i| Block::constant(bit(2 * i) + 2 * bit(2 * i + 1))).collect()
}
