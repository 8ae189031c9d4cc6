//! Order and equality.

use super::carries::{Carries, Leaf};
use super::{Number, signed_digit};
use crate::tfhe::Plan;
use crate::tfhe::circuit::{Block, Circuit, MAX_WEIGHT};

/// The digits' differences. Two neighbours share a block where the noise allows, as with a clear operand.
fn differences(a: &[Block], b: &[Block]) -> Vec<Block> {
    let mut blocks = Vec::with_capacity(a.len());
    for (a, b) in a.chunks(2).zip(b.chunks(2)) {
        let (low, high) = (a[0] - b[0], a.get(1).zip(b.get(1)).map(|(&a, &b)| a - b));
        match high {
            Some(high) if low.weight() + 4 * high.weight() <= MAX_WEIGHT => blocks.push(high * 4 + low),
            _ => blocks.extend([low].into_iter().chain(high)),
        }
    }
    blocks
}

/// Whether `a < b`.
pub(crate) fn less(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>) -> Block {
    less_as(c, a, b, 1)
}

/// `weight` if `a < b`, or else 0: the carry out of `b - a - 1`. Unsigned digits may have twice the noise of clean ones.
pub(super) fn less_as(c: &mut Circuit<'_>, a: Number<'_>, b: Number<'_>, weight: i32) -> Block {
    let plain = a.len() - usize::from(a.signed);
    let mut leaves: Vec<_> =
        differences(&b.digits[..plain], &a.digits[..plain]).into_iter().map(Leaf::sign_of).collect();
    if a.signed {
        let state = |both: i32| (signed_digit(both >> 2) - signed_digit(both & 3)).signum();
        leaves.push(Leaf { block: b.top() * 4 + a.top(), state });
    }
    // A ripple saves bootstraps only while a carry fits beside each leaf.
    let (count, is_noisy) = (leaves.len(), a.digits.iter().chain(b.digits).any(|digit| digit.weight() > 1));
    let mut carries =
        if count < a.len() || is_noisy { Carries::tree(leaves) } else { Carries::new(c, leaves) };
    carries.carry(c, count, weight)
}

/// Whether `a != b`.
pub(crate) fn differ(c: &mut Circuit<'_>, a: &[Block], b: &[Block]) -> Block {
    any_nonzero(c, differences(a, b))
}

/// Whether any of the blocks, each from -15 to 15, is not zero.
pub(crate) fn any_nonzero(c: &mut Circuit<'_>, mut blocks: Vec<Block>) -> Block {
    loop {
        let mut flags: Vec<Block> = Vec::new();
        let mut blocks_left =
            blocks.into_iter().map(|block| if block.max() <= 0 { -block } else { block }).peekable();
        while let Some(mut group) = blocks_left.next() {
            // Only blocks that cannot cancel may be added up.
            while let Some(next) = blocks_left.next_if(|next| {
                group.min() >= 0
                    && next.min() >= 0
                    && group.max() + next.max() <= 15
                    && group.weight() + next.weight() <= MAX_WEIGHT
            }) {
                group = group + next;
            }
            let has_room = c.plan == Plan::Lean && group.weight() <= 2 && group.max() - group.min() < 8;
            let earlier = flags.pop_if(|_| has_room).unwrap_or_else(Block::zero);
            flags.push(c.lookup2(group, earlier, |value, earlier| i32::from(value != 0 || earlier != 0)));
        }
        if flags.len() <= 1 {
            return flags.pop().unwrap_or_else(Block::zero);
        }
        blocks = flags;
    }
}
