//! Products.

use num_bigint::{BigInt, Sign};

use super::Number;
use super::add::{bound, terms, truncate};
use super::columns::Sum;
use super::select::select;
use crate::tfhe::Plan;
use crate::tfhe::circuit::{Block, Circuit};

/// Up to this many digits, a product's columns are too short to gain from [`partial_product`], which would cost them a level.
const FEW_DIGITS: usize = 4;

/// `a * b` in `width` columns.
pub(crate) fn product(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, width: usize) -> Sum {
    // Signs matter only to columns past the operands' own.
    let [a, b] = [a, b].map(|x| Number { signed: x.signed && width > x.len(), ..x });
    match (a.known(), b.known()) {
        (_, Some(factor)) => return times_clear(c, a, &factor, width),
        (Some(factor), _) => return times_clear(c, b, &factor, width),
        _ => {}
    }
    if a.used().min(b.used()) <= FEW_DIGITS {
        return in_halves(c, a, b, width);
    }
    // A square takes each pair of digits in one order. The terms for (i, j) and (j, i) are then equal nodes, which the
    // builder merges.
    let is_square = a.len() == b.len()
        && a.signed == b.signed
        && a.digits.iter().zip(b.digits).all(|(&x, &y)| (x - y).known() == Some(0));
    // Two copies of a number may differ in what is known of their digits, and the corrections cancel only if that is the same.
    let b = if is_square { a } else { b };
    let plan = c.plan;
    let mut sum = Sum::new(width);
    for i in 0..=a.len() {
        for j in (0..=b.len()).take(width.saturating_sub(i)) {
            let [left, right] = if is_square && i > j { [j, i] } else { [i, j] };
            let [left, right] = [Factor::new(a, left), Factor::new(b, right)];
            let mut push = |part: fn(i32) -> i32| {
                let term = |x: i32, y: i32| part(partial_product(&left, x, &right, y));
                sum.push(i + j, c.lookup2(left.digit, right.digit, term));
            };
            if i + j + 1 == width {
                push(|term| term & 3);
            } else if plan == Plan::Shallow && i % 5 == 2 {
                // A bootstrap has room for two terms and a digit, but the first level of Wallace's tree has no carries to fill
                // that room. So every fifth term is made in two halves, each as narrow as a digit, for the other four's two pairs.
                push(|term| term >> 1);
                push(|term| term - (term >> 1));
            } else {
                push(|term| term);
            }
        }
    }
    sum
}

/// `a * b`, from the low and the high digit of each product of two digits.
fn in_halves(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, width: usize) -> Sum {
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

/// A digit of one operand, or the zero above its last.
struct Factor<'a> {
    number: Number<'a>,
    index: usize,
    digit: Block,
}

impl<'a> Factor<'a> {
    fn new(number: Number<'a>, index: usize) -> Self {
        Self { number, index, digit: number.digits.get(index).copied().unwrap_or_else(Block::zero) }
    }

    /// How many times the other factor's upper bit is added to a partial product with this digit.
    ///
    /// A digit that can be 2 or 3 *carries*: its product loses that bit four times, and the next digit's product gains it once. That
    /// one is a column higher, so the corrections of all of a number's digits, and of the zero above them, cancel.
    fn correction(&self) -> i32 {
        let carries =
            |i: usize| self.number.digits.get(i).is_some_and(|x| self.number.worth(i, x.max()) >= 2);
        i32::from(self.index > 0 && carries(self.index - 1)) - 4 * i32::from(carries(self.index))
    }
}

/// The product of two digits, less a part that is carried to their neighbours' products in the next column.
///
/// A plain product is from 0 to 9, which is too wide to be summed cheaply. Each digit's upper bit is a good guess at its share of
/// the carry, and the next product of that digit can add it back for nothing. What is left is `x*y - 3*(x/2) - 3*(y/2)`,
/// from -3 to 3. So a product is one bootstrap, and two of them and a digit fit one more. The range is a little wider at an
/// operand's ends, and beside a digit that does not carry.
fn partial_product(left: &Factor<'_>, x: i32, right: &Factor<'_>, y: i32) -> i32 {
    let (x, y) = (left.number.worth(left.index, x), right.number.worth(right.index, y));
    x * y + (x >> 1) * right.correction() + (y >> 1) * left.correction()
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
