//! Long division. A zero divisor gives a quotient of all ones, or of 1 if the dividend is negative, and leaves the dividend as
//! the remainder.
//!
//! The remainder is worked on in place, in the dividend's top digits, so early steps are narrow.

use super::carries::{Carries, Leaf};
use super::columns::Sum;
use super::compare::any_nonzero;
use super::mul::doubled;
use super::sign::{NEGATE, abs, is_negative, negate_if};
use super::{Number, div_clear};
use crate::tfhe::Plan;
use crate::tfhe::circuit::{Block, Circuit};

/// The weight at which a trial says that its multiple fits: it leaves room below for a digit's difference.
const FITS: i32 = 8;

/// The quotient, rounded toward zero, and the remainder, which has the dividend's sign. Both are columns.
pub(crate) fn div_rem(c: &mut Circuit<'_>, dividend: Number<'_>, divisor: Number<'_>) -> [Vec<Block>; 2] {
    if let Some(divisor) = divisor.known().filter(|divisor| divisor.bits() > 0) {
        return div_clear::div_rem(c, dividend, &divisor);
    }
    // Numbers whose high digits are known to be zero are divided at the width that they have.
    let width = dividend.used().max(divisor.used());
    if width < dividend.len() {
        let [mut quotient, mut remainder] = div_rem(
            c,
            Number::unsigned(&dividend.digits[..width]),
            Number::unsigned(&divisor.digits[..width]),
        );
        let nonzero = any_nonzero(c, divisor.digits.to_vec());
        quotient.resize(dividend.len(), c.lookup(nonzero, |nonzero| 3 - 3 * nonzero));
        remainder.resize(dividend.len(), Block::zero());
        return [quotient, remainder];
    }
    let magnitudes = (abs(c, dividend), abs(c, divisor));
    let [quotient, remainder] = match c.plan {
        Plan::Lean => restoring_radix_2(c, &magnitudes.0, &magnitudes.1),
        Plan::Shallow => restoring_radix_4(c, &magnitudes.0, &magnitudes.1),
    };
    let negative = is_negative(c, dividend, NEGATE);
    let signs_differ =
        c.lookup2(dividend.top(), divisor.top(), |a, b| NEGATE * i32::from(dividend.signed && a ^ b >= 2));
    [negate_if(c, &quotient, signs_differ), negate_if(c, &remainder, negative)]
}

/// Whether Rust's `checked_div` gives a value: the divisor is not zero, and this is not `MIN / -1`.
pub(crate) fn is_defined(c: &mut Circuit<'_>, dividend: Number<'_>, divisor: Number<'_>) -> Block {
    let nonzero = any_nonzero(c, divisor.digits.to_vec());
    if !dividend.signed {
        return nonzero;
    }
    let mut distances = dividend.digits.to_vec();
    distances[dividend.len() - 1] = dividend.top() - 2;
    distances.extend(divisor.digits.iter().map(|&digit| 3 - digit));
    let fits = any_nonzero(c, distances);
    c.lookup2(nonzero, fits, |nonzero, fits| nonzero & fits)
}

/// A multiple of the divisor, ready to be tried against remainders of any width.
struct Multiple {
    digits: Vec<Block>,
    /// `tops[i]` is digit `i`, or 4 if a higher digit is not zero: more than any digit of a remainder.
    tops: Vec<Block>,
}

impl Multiple {
    /// Prepares some multiples. The first must be the divisor itself. The others are at most its triple, and have one digit more.
    fn all<const COUNT: usize>(c: &mut Circuit<'_>, multiples: [Vec<Block>; COUNT]) -> [Self; COUNT] {
        let width = multiples[0].len();
        let mut higher_nonzero = Carries::of_nonzero(c, multiples[0].iter().rev());
        multiples.map(|digits| {
            // A multiple has a digit above `i` that is not zero if the divisor has one, or if its own digit `i + 1` is not zero.
            // So one search of the divisor serves all the multiples.
            let top = |i: usize| {
                let next = if digits.len() > width { digits[i + 1] } else { Block::zero() };
                let too_large =
                    higher_nonzero.carry(c, width - 1 - i, 4) + c.lookup(next, |next| 4 * next.signum());
                c.lookup(digits[i] + too_large, |top| top.min(4))
            };
            // The search starts at the top digit. A ripple gives a carry its weight for nothing only if asked in that order.
            let mut tops: Vec<_> = (0..width).rev().map(top).collect();
            tops.reverse();
            Self { digits, tops }
        })
    }

    /// The digits to subtract from a remainder of this width.
    fn subtrahend(&self, width: usize) -> impl Iterator<Item = Block> {
        self.digits[..width - 1].iter().copied().chain([self.tops[width - 1]])
    }

    /// Subtracts the multiple if it is at most the remainder, and gives [`FITS`] if so, or else 0.
    ///
    /// One bootstrap gives both a digit of the difference and its borrow. Another gives what must be added to that digit to restore
    /// the remainder's, or zero. So the remainder's digits have twice the noise of clean ones.
    fn subtract_if_it_fits(&self, c: &mut Circuit<'_>, remainder: &mut [Block]) -> Block {
        let (mut borrow, mut difference) = (Block::zero(), Vec::with_capacity(remainder.len()));
        for (i, (&own, other)) in remainder.iter().zip(self.subtrahend(remainder.len())).enumerate() {
            let weight = if i + 1 == remainder.len() { FITS } else { 1 };
            let [digit, out] = c.lookup_pair(own - other - borrow, |x| x & 3, |x| weight * i32::from(x < 0));
            difference.push(digit);
            borrow = out;
        }
        for (own, digit) in remainder.iter_mut().zip(difference) {
            *own = match borrow.known() {
                Some(0) => digit,
                Some(_) => *own,
                None => (digit + c.lookup2(*own - digit, borrow, |change, borrow| change * borrow.signum()))
                    .within(3),
            };
        }
        FITS - borrow
    }

    /// Starts on `remainder - self`, with a tree of borrows.
    fn trial(&self, c: &mut Circuit<'_>, remainder: &[Block]) -> Trial {
        let top = remainder.len() - 1;
        let leaves = remainder.iter().zip(self.subtrahend(top + 1)).map(|(&r, d)| Leaf::sign_of(d - r));
        let mut carries = Carries::tree(leaves).all_at_once().with_by_product(|shortfall| -shortfall & 3);
        let borrows = (0..=top).map(|i| carries.carry(c, i, 1)).collect();
        let fits = FITS - carries.carry(c, top + 1, FITS);
        Trial { differences: carries.by_products(c), borrows, fits }
    }
}

struct Trial {
    /// The difference of each two digits modulo 4, and the borrow that is still to be taken from it.
    differences: Vec<Block>,
    borrows: Vec<Block>,
    /// [`FITS`] if the multiple is at most the remainder, or else 0.
    fits: Block,
}

/// Restoring division with one bit of the quotient a step, at two bootstraps for each digit of the remainder.
fn restoring_radix_2(c: &mut Circuit<'_>, dividend: &[Block], divisor: &[Block]) -> [Vec<Block>; 2] {
    let twice = doubled(c, Number::unsigned(divisor));
    let [once, twice] = Multiple::all(c, [divisor.to_vec(), twice]);
    let (mut quotient, mut remainder) = (dividend.to_vec(), dividend.to_vec());
    for step in (0..dividend.len()).rev() {
        let [high, low] =
            [&twice, &once].map(|multiple| multiple.subtract_if_it_fits(c, &mut remainder[step..]));
        let high = c.lookup(high, |high| 2 * high / FITS);
        quotient[step] = c.lookup2(high, low, |high, low| high + low / FITS);
    }
    [quotient, remainder.into_iter().map(|digit| c.refresh(digit)).collect()]
}

/// Restoring division with two bits a step, against the divisor, its double and its triple at once. The level that
/// finishes the three differences also masks all but the right one, so the new remainder is their sum.
fn restoring_radix_4(c: &mut Circuit<'_>, dividend: &[Block], divisor: &[Block]) -> [Vec<Block>; 2] {
    let twice = doubled(c, Number::unsigned(divisor));
    let mut thrice = Sum::new(twice.len());
    thrice.add(0, divisor, 1);
    thrice.add(0, &twice, 1);
    let thrice = thrice.digits(c);
    let multiples = Multiple::all(c, [divisor.to_vec(), twice, thrice]);
    let (mut quotient, mut remainder) = (dividend.to_vec(), dividend.to_vec());
    for step in (0..dividend.len()).rev() {
        let trials = multiples.each_ref().map(|multiple| multiple.trial(c, &remainder[step..]));
        let fits = [trials[0].fits, trials[1].fits, trials[2].fits, Block::zero()];
        for (i, digit) in remainder[step..].iter_mut().enumerate() {
            let mut sum = masked(c, *digit, fits[0]);
            for (k, trial) in trials.iter().enumerate() {
                let difference = trial.differences[i] - trial.borrows[i];
                sum = sum + masked(c, difference, (fits[k + 1] - fits[k] + FITS).within(FITS));
            }
            *digit = sum.within(3);
        }
        // The quotient's digits 0, 1, 2 and 3 get the codes 0, 8, 24 and 16. Codes that are 16 apart then have the same sum of
        // digits, as a negacyclic table needs.
        let code = (fits[0] - fits[2]).within(FITS) + fits[1] * 2;
        quotient[step] = c.lookup(code, |code| [0, 1, 3, 2][(code / FITS) as usize]);
    }
    [quotient, remainder.into_iter().map(|digit| c.refresh(digit)).collect()]
}

/// `x` modulo 4 if `hidden` is 0, or else 0.
fn masked(c: &mut Circuit<'_>, x: Block, hidden: Block) -> Block {
    c.lookup2(x, hidden, |x, hidden| if hidden == 0 { x & 3 } else { 0 })
}
