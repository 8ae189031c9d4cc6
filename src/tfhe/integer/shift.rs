//! Shifts and rotations. The whole amount counts, whatever its width.

use num_bigint::BigInt;

use super::columns::propagate_carries;
use super::compare::any_nonzero;
use super::select::select_digit;
use super::sign::extension;
use super::{Number, div_clear};
use crate::tfhe::circuit::{Block, Circuit, MAX_WEIGHT};

/// The weight of a stage's bit, which leaves room below for the difference of two digits.
const MOVE: i32 = 8;

/// Which way bits move, and what becomes of those that leave.
#[derive(Clone, Copy)]
pub(crate) struct Motion {
    pub left: bool,
    pub rotate: bool,
}

/// A motion on one number.
struct Shifter {
    motion: Motion,
    /// The digit that a shift brings in.
    fill: Block,
}

/// `x` moved by an unsigned amount. A signed number that is shifted right keeps its sign.
pub(crate) fn shift(c: &mut Circuit<'_>, x: Number<'_>, amount: &[Block], motion: Motion) -> Vec<Block> {
    let fill = extension(c, Number { signed: x.signed && !motion.left && !motion.rotate, ..x });
    let (shifter, bits) = (Shifter { motion, fill }, 2 * x.len());
    if let Some(amount) = Number::unsigned(amount).known() {
        let amount = if motion.rotate { amount % bits } else { amount.min(bits.into()) };
        return shifter.by_clear(c, x.digits, usize::try_from(amount).unwrap_or(bits));
    }
    if motion.rotate && !bits.is_power_of_two() && BigInt::from(bits).bits() <= 2 * amount.len() as u64 {
        let amount = modulo_width(c, amount, bits);
        return shifter.by_encrypted(c, x.digits, &amount);
    }
    shifter.by_encrypted(c, x.digits, amount)
}

/// An amount modulo a width in bits.
pub(crate) fn modulo_width(c: &mut Circuit<'_>, amount: &[Block], bits: usize) -> Vec<Block> {
    if bits.is_power_of_two() {
        let masks = (0..bits.ilog2()).step_by(2).map(|place| ((bits - 1) >> place & 3) as i32);
        return amount
            .iter()
            .zip(masks)
            .map(|(&digit, mask)| c.lookup(digit, |digit| digit & mask))
            .collect();
    }
    let [_, remainder] = div_clear::div_rem(c, Number::unsigned(amount), &bits.into());
    propagate_carries(c, &remainder)
}

impl Shifter {
    /// `x` moved by whole digits, at most its width.
    fn moved(&self, x: &[Block], distance: usize) -> Vec<Block> {
        let source =
            |i: usize| if self.motion.left { i + x.len() - distance } else { i + x.len() + distance };
        let inside = |source: usize| self.motion.rotate || source / x.len() == 1;
        (0..x.len())
            .map(source)
            .map(|from| if inside(from) { x[from % x.len()] } else { self.fill })
            .collect()
    }

    /// The bit of a digit that a move by one bit pushes into the next.
    fn spill(&self, digit: i32) -> i32 {
        if self.motion.left { digit >> 1 } else { digit & 1 }
    }

    /// A digit moved by one bit, with its neighbour's spill.
    fn nudge(&self, digit: i32, spill: i32) -> i32 {
        if self.motion.left { (digit << 1 & 3) + spill } else { (digit >> 1) + 2 * spill }
    }

    fn by_clear(&self, c: &mut Circuit<'_>, x: &[Block], amount: usize) -> Vec<Block> {
        let near = self.moved(x, amount / 2);
        if amount.is_multiple_of(2) {
            return near;
        }
        let pairs = near.into_iter().zip(self.moved(x, amount / 2 + 1));
        pairs
            .map(|(digit, far)| c.lookup2(digit, far, |digit, far| self.nudge(digit, self.spill(far))))
            .collect()
    }

    /// A barrel shifter: a stage of whole digits for each bit of the amount but the lowest, and then that one.
    fn by_encrypted(&self, c: &mut Circuit<'_>, x: &[Block], amount: &[Block]) -> Vec<Block> {
        let used = ((2 * x.len()).next_power_of_two().ilog2() as usize).min(2 * amount.len());
        let bit = |c: &mut Circuit<'_>, i: usize, weight: i32| {
            c.lookup(amount[i / 2], |digit| (digit >> (i % 2) & 1) * weight)
        };
        let mut stages: Vec<usize> = (1..used).rev().collect();
        // The third stage must clean up, at two bootstraps a digit. A shift's longest has the fewest to clean.
        if !self.motion.rotate && stages.len() > 2 {
            stages.swap(0, 2);
        }
        let mut digits = x.to_vec();
        for stage in stages {
            let condition = bit(c, stage, MOVE);
            digits = self.stage(c, &digits, 1 << (stage - 1), condition);
        }

        let mut higher = if self.motion.rotate { Vec::new() } else { amount[used.div_ceil(2)..].to_vec() };
        if !self.motion.rotate && used % 2 == 1 {
            higher.push(bit(c, used, 1));
        }
        let too_far = any_nonzero(c, higher);
        self.last_stage(c, &digits, amount[0], too_far)
    }

    /// Moves by `distance` digits if the condition is not zero. While the noise allows, a digit takes one
    /// bootstrap, which gives what to add to it.
    fn stage(&self, c: &mut Circuit<'_>, x: &[Block], distance: usize, condition: Block) -> Vec<Block> {
        let moved = self.moved(x, distance);
        let mut changes: Vec<Option<Block>> = Vec::with_capacity(x.len());
        let digit = |(i, (&old, &new)): (usize, (&Block, &Block))| {
            let light = old.weight() + new.weight() < MAX_WEIGHT && old.weight() < 3;
            let change = match i.checked_sub(distance) {
                _ if !light || old.known().is_some() || new.known().is_some() => None,
                // Rotating by half swaps digits, so one change serves both.
                Some(partner)
                    if self.motion.rotate && 2 * distance == x.len() && changes[partner].is_some() =>
                {
                    changes[partner].map(|change| -change)
                }
                _ => Some(c.lookup2(new - old, condition, |change, condition| change * condition.signum())),
            };
            changes.push(change);
            change.map_or_else(
                || select_digit(c, condition, new, |new| new, old),
                |change| (old + change).within(3),
            )
        };
        x.iter().zip(&moved).enumerate().map(digit).collect()
    }

    /// Moves by the amount's lowest bit, and fills everything if the amount is too far; in two levels.
    ///
    /// Each digit is looked up beside a code from its neighbour: 0 to stay, 4 or 8 to move with a spill of 0
    /// or 1, and 12 or 28 for a fill of 0 or 3.
    fn last_stage(&self, c: &mut Circuit<'_>, x: &[Block], lowest: Block, too_far: Block) -> Vec<Block> {
        let filling = c.lookup2(self.fill, too_far, |fill, too_far| too_far * (1 + fill / 3));
        let mode = c.lookup2(lowest, filling, |digit, filling| {
            4 * if filling == 0 { digit & 1 } else { filling + 1 }
        });
        let digit = |(&digit, neighbour): (&Block, Block)| {
            let code = c.lookup2(neighbour, mode, |neighbour, mode| {
                [0, 4 + 4 * self.spill(neighbour), 12, 28][mode as usize / 4]
            });
            c.lookup2(digit, code, |digit, code| match code {
                0 => digit,
                4 | 8 => self.nudge(digit, code / 8),
                _ => 3 * (code / 16),
            })
        };
        x.iter().zip(self.moved(x, 1)).map(digit).collect()
    }
}
