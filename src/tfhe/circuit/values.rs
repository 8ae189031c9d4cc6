//! Sets of the small integers that a block may hold.

/// A set of integers from -32 to 31. Arithmetic that leaves that range gives the empty set, which no
/// block can have, so the builder refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ValueSet(u64);

const ZERO: i32 = 32;

impl ValueSet {
    pub const NONE: Self = Self(0);

    pub fn single(value: i32) -> Self {
        Self(1u64.unbounded_shl((value + ZERO) as u32))
    }

    /// From 0 to `max`, which is at most 31.
    pub fn up_to(max: i32) -> Self {
        Self(((2 << max) - 1) << ZERO)
    }

    /// The set of some numbers from 0 to 31.
    pub fn of(members: impl Iterator<Item = u8>) -> Self {
        Self(members.fold(0, |set, member| set | Self::single(member.into()).0))
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub fn min(self) -> i32 {
        self.0.trailing_zeros() as i32 - ZERO
    }

    pub fn max(self) -> i32 {
        ZERO - 1 - self.0.leading_zeros() as i32
    }

    pub fn contains(self, value: i32) -> bool {
        self.intersect(Self::single(value)) != Self::NONE
    }

    pub fn intersect(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The residues modulo 32, a bit each.
    pub fn residues(self) -> u32 {
        (self.0 | self.0 >> 32) as u32
    }

    pub fn iter(mut self) -> impl Iterator<Item = i32> {
        std::iter::from_fn(move || {
            let value = (self != Self::NONE).then(|| self.min());
            self.0 &= self.0.wrapping_sub(1);
            value
        })
    }

    pub fn map(self, f: impl Fn(i32) -> i32) -> Self {
        let images = self.iter().map(|value| Self::single(f(value)).0);
        Self(images.into_iter().try_fold(0, |all, image| (image != 0).then_some(all | image)).unwrap_or(0))
    }

    /// Every sum of one value from each.
    pub fn plus(self, other: Self) -> Self {
        if self.min() + other.min() < -ZERO || self.max() + other.max() >= ZERO {
            return Self::NONE;
        }
        Self(other.iter().fold(0, |all, value| all | self.0.rotate_left(value.rem_euclid(64) as u32)))
    }
}
