//! The methods of Rust's integers that move, count and convert bits and bytes.

use std::borrow::Borrow;

use super::{Amount, Fhe, apply, radixes};
use crate::tfhe::radix::{Operation, Radix, Type};
use crate::tfhe::{Integer, U256};

impl<T: Integer> Fhe<T> {
    methods! {
        /// The bits rotated to the left, by the amount modulo the width.
        rotate_left(amount: impl Amount, amount) -> Self = Rotl;
        /// The bits rotated to the right, by the amount modulo the width.
        rotate_right(amount: impl Amount, amount) -> Self = Rotr;
        /// A shift to the left by the amount modulo the width, where `<<` would give 0.
        wrapping_shl(amount: impl Amount, amount) -> Self = WrappingShl;
        /// A shift to the right by the amount modulo the width, where `>>` would give 0 or −1.
        wrapping_shr(amount: impl Amount, amount) -> Self = WrappingShr;
        /// `self << amount`.
        unbounded_shl(amount: impl Amount, amount) -> Self = Shl;
        /// `self >> amount`.
        unbounded_shr(amount: impl Amount, amount) -> Self = Shr;
        /// The zeros above the highest one.
        leading_zeros() -> Fhe<u32> = LeadingZeros;
        /// The zeros below the lowest one.
        trailing_zeros() -> Fhe<u32> = TrailingZeros;
        /// The bits that are one.
        count_ones() -> Fhe<u32> = CountOnes;
        /// Whether the value is positive, and has one bit set.
        is_power_of_two() -> Fhe<bool> = IsPowerOfTwo;
        /// The bits in reverse order.
        reverse_bits() -> Self = ReverseBits;
        /// The bytes in reverse order.
        swap_bytes() -> Self = SwapBytes;
        /// The bytes, least significant first.
        to_le_bytes() -> Vec<Fhe<u8>> = ToLeBytes;
        /// The bits, least significant first. One that is not used costs nothing.
        to_bits() -> Vec<Fhe<bool>> = ToBits;
    }

    derived! {
        /// The ones above the highest zero.
        leading_ones(&self) -> Fhe<u32> = (!self).leading_zeros();
        /// The ones below the lowest zero.
        trailing_ones(&self) -> Fhe<u32> = (!self).trailing_zeros();
        /// The bits that are zero.
        count_zeros(&self) -> Fhe<u32> = (!self).count_ones();
        /// Whether the lowest bit is 1.
        is_odd(&self) -> Fhe<bool> = self.bit(0);
        /// Whether the lowest bit is 0.
        is_even(&self) -> Fhe<bool> = !self.bit(0);
        /// [`wrapping_shl`](Self::wrapping_shl), and whether the amount is the width or more.
        overflowing_shl(&self, amount: impl Amount) -> (Self, Fhe<bool>) = self.shifted(Operation::WrappingShl, Operation::Ge, &amount.amount());
        /// [`wrapping_shr`](Self::wrapping_shr), and whether the amount is the width or more.
        overflowing_shr(&self, amount: impl Amount) -> (Self, Fhe<bool>) = self.shifted(Operation::WrappingShr, Operation::Ge, &amount.amount());
        /// `self << amount`, and whether the amount is under the width.
        checked_shl(&self, amount: impl Amount) -> (Self, Fhe<bool>) = self.shifted(Operation::Shl, Operation::Lt, &amount.amount());
        /// `self >> amount`, and whether the amount is under the width.
        checked_shr(&self, amount: impl Amount) -> (Self, Fhe<bool>) = self.shifted(Operation::Shr, Operation::Lt, &amount.amount());
        /// The bytes, most significant first.
        to_be_bytes(&self) -> Vec<Fhe<u8>> = self.swap_bytes().to_le_bytes();
        /// The value with these bytes, least significant first. There must be as many as `T` has.
        from_le_bytes(bytes: &[impl Borrow<Fhe<u8>>]) -> Self = apply::<T, _>(Operation::FromLeBytes, &radixes(&[], bytes));
        /// The value with these bytes, most significant first. There must be as many as `T` has.
        from_be_bytes(bytes: &[impl Borrow<Fhe<u8>>]) -> Self = Self::from_le_bytes(bytes).swap_bytes();
        /// The value with these bits, least significant first. There must be as many as `T` has.
        from_bits(bits: &[impl Borrow<Fhe<bool>>]) -> Self = apply::<T, _>(Operation::FromBits, &radixes(&[], bits));
    }

    pub(super) fn bit(&self, index: usize) -> Fhe<bool> {
        self.to_bits().swap_remove(index)
    }

    /// A shift, and a comparison of its amount with the width. A `u8` cannot hold every width, so the amount is widened.
    fn shifted(&self, shift: Operation, comparison: Operation, amount: &Radix) -> (Self, Fhe<bool>) {
        let wide = Type::of::<U256>();
        let widened = Radix::apply(Operation::Cast(wide), amount.ty(), &[amount]).swap_remove(0);
        let flag = Radix::apply(comparison, wide, &[&widened, &Radix::clear(wide, &T::TYPE.bits().into())])
            .swap_remove(0);
        (apply::<T, _>(shift, &[&self.radix, amount]), Fhe::new(flag))
    }
}
