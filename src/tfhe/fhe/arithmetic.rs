//! The arithmetic methods of Rust's integers.

use super::{Amount, Fhe, Operand, apply, zero};
use crate::tfhe::Integer;
use crate::tfhe::radix::Operation;

/// Turns "it overflowed" into "it is right".
fn checked<T>((value, overflow): (Fhe<T>, Fhe<bool>)) -> (Fhe<T>, Fhe<bool>) {
    (value, !overflow)
}

impl<T: Integer> Fhe<T> {
    methods! {
        /// The absolute value. That of `MIN` is `MIN`.
        abs() -> Self = Abs;
        /// The distance between the two.
        abs_diff(other: impl Operand<T>, operand) -> Fhe<T::Unsigned> = AbsDiff;
        /// −1, 0 or 1.
        signum() -> Self = Signum;
        /// Half the sum, rounded toward zero. It cannot overflow.
        midpoint(other: impl Operand<T>, operand) -> Self = Midpoint;
        /// The wrapped sum, and whether it overflowed.
        overflowing_add(other: impl Operand<T>, operand) -> (Self, Fhe<bool>) = OverflowingAdd;
        /// The wrapped difference, and whether it overflowed.
        overflowing_sub(other: impl Operand<T>, operand) -> (Self, Fhe<bool>) = OverflowingSub;
        /// The wrapped product, and whether it overflowed.
        overflowing_mul(other: impl Operand<T>, operand) -> (Self, Fhe<bool>) = OverflowingMul;
        /// The wrapped power, and whether it overflowed.
        overflowing_pow(exponent: impl Amount, amount) -> (Self, Fhe<bool>) = OverflowingPow;
        /// The sum, or the bound of `T` that it would pass.
        saturating_add(other: impl Operand<T>, operand) -> Self = SaturatingAdd;
        /// The difference, or the bound of `T` that it would pass.
        saturating_sub(other: impl Operand<T>, operand) -> Self = SaturatingSub;
        /// The product, or the bound of `T` that it would pass.
        saturating_mul(other: impl Operand<T>, operand) -> Self = SaturatingMul;
        /// The power, or the bound of `T` that it would pass.
        saturating_pow(exponent: impl Amount, amount) -> Self = SaturatingPow;
        /// The wrapped `self + other + carry`, and whether it overflowed.
        carrying_add(other: impl Operand<T>, operand; carry: impl Operand<bool>, operand) -> (Self, Fhe<bool>) = CarryingAdd;
        /// The wrapped `self - other - borrow`, and whether it overflowed.
        borrowing_sub(other: impl Operand<T>, operand; borrow: impl Operand<bool>, operand) -> (Self, Fhe<bool>) = BorrowingSub;
        /// The low half and the high half of the whole product.
        widening_mul(other: impl Operand<T>, operand) -> (Fhe<T::Unsigned>, Self) = WideningMul;
        /// The low half and the high half of `self * other + carry`.
        carrying_mul(other: impl Operand<T>, operand; carry: impl Operand<T>, operand) -> (Fhe<T::Unsigned>, Self) = CarryingMul;
        /// The wrapped power. It takes two products for each bit of an encrypted exponent, so give that a narrow type.
        pow(exponent: impl Amount, amount) -> Self = Pow;
        /// The quotient, rounded toward zero, and the remainder, which has the sign of `self`.
        div_rem(divisor: impl Operand<T>, operand) -> (Self, Self) = DivRem;
        /// [`div_rem`](Self::div_rem), and a flag that is false for a zero divisor and for `MIN / -1`.
        checked_div_rem(divisor: impl Operand<T>, operand) -> (Self, Self, Fhe<bool>) = CheckedDivRem;
        /// The quotient, rounded down, and the remainder, which has the divisor's sign.
        div_rem_floor(divisor: impl Operand<T>, operand) -> (Self, Self) = DivRemFloor;
        /// The quotient, rounded up.
        div_ceil(divisor: impl Operand<T>, operand) -> Self = DivCeil;
        /// The quotient that leaves a remainder that is not negative.
        div_euclid(divisor: impl Operand<T>, operand) -> Self = DivEuclid;
        /// The remainder that is not negative.
        rem_euclid(divisor: impl Operand<T>, operand) -> Self = RemEuclid;
        /// `self * factor / divisor`, with no overflow in between. The quotient is rounded toward zero, and wraps.
        mul_div(factor: impl Operand<T>, operand; divisor: impl Operand<T>, operand) -> Self = MulDiv;
        /// [`mul_div`](Self::mul_div), and a flag that is false for a zero divisor and for a quotient that does not fit.
        checked_mul_div(factor: impl Operand<T>, operand; divisor: impl Operand<T>, operand) -> (Self, Fhe<bool>) = CheckedMulDiv;
        /// The square root, rounded down, or 0 for a negative value.
        isqrt() -> Self = Isqrt;
        /// The base-2 logarithm, rounded down, and true; or 0 and false, unless the value is positive.
        checked_ilog2() -> (Fhe<u32>, Fhe<bool>) = CheckedIlog2;
        /// The base-10 logarithm, rounded down, and true; or 0 and false, unless the value is positive.
        checked_ilog10() -> (Fhe<u32>, Fhe<bool>) = CheckedIlog10;
        /// The least power of two that is at least the value, wrapped, and whether it fits.
        checked_next_power_of_two() -> (Self, Fhe<bool>) = CheckedNextPowerOfTwo;
    }

    derived! {
        /// `self + other`.
        wrapping_add(&self, other: impl Operand<T>) -> Self = self + other;
        /// `self - other`.
        wrapping_sub(&self, other: impl Operand<T>) -> Self = self - other;
        /// `self * other`.
        wrapping_mul(&self, other: impl Operand<T>) -> Self = self * other;
        /// `self / other`.
        wrapping_div(&self, other: impl Operand<T>) -> Self = self / other;
        /// `self % other`.
        wrapping_rem(&self, other: impl Operand<T>) -> Self = self % other;
        /// `-self`.
        wrapping_neg(&self) -> Self = -self;
        /// [`abs`](Self::abs).
        wrapping_abs(&self) -> Self = self.abs();
        /// [`pow`](Self::pow).
        wrapping_pow(&self, exponent: impl Amount) -> Self = self.pow(exponent);
        /// The wrapped sum, and whether it is exact.
        checked_add(&self, other: impl Operand<T>) -> (Self, Fhe<bool>) = checked(self.overflowing_add(other));
        /// The wrapped difference, and whether it is exact.
        checked_sub(&self, other: impl Operand<T>) -> (Self, Fhe<bool>) = checked(self.overflowing_sub(other));
        /// The wrapped product, and whether it is exact.
        checked_mul(&self, other: impl Operand<T>) -> (Self, Fhe<bool>) = checked(self.overflowing_mul(other));
        /// The wrapped power, and whether it is exact.
        checked_pow(&self, exponent: impl Amount) -> (Self, Fhe<bool>) = checked(self.overflowing_pow(exponent));
        /// The wrapped negation, and whether it is exact.
        checked_neg(&self) -> (Self, Fhe<bool>) = checked(self.overflowing_neg());
        /// The wrapped absolute value, and whether it is exact.
        checked_abs(&self) -> (Self, Fhe<bool>) = checked(self.overflowing_abs());
        /// The quotient and the flag of [`checked_div_rem`](Self::checked_div_rem).
        checked_div(&self, divisor: impl Operand<T>) -> (Self, Fhe<bool>) = {
            let (quotient, _, is_defined) = self.checked_div_rem(divisor);
            (quotient, is_defined)
        };
        /// The remainder and the flag of [`checked_div_rem`](Self::checked_div_rem).
        checked_rem(&self, divisor: impl Operand<T>) -> (Self, Fhe<bool>) = {
            let (_, remainder, is_defined) = self.checked_div_rem(divisor);
            (remainder, is_defined)
        };
        /// [`isqrt`](Self::isqrt), and a flag that is false for a negative value.
        checked_isqrt(&self) -> (Self, Fhe<bool>) = (self.isqrt(), !self.is_negative());
        /// The wrapped negation, and whether it overflowed.
        overflowing_neg(&self) -> (Self, Fhe<bool>) = zero().overflowing_sub(self);
        /// The wrapped absolute value, and whether it overflowed.
        overflowing_abs(&self) -> (Self, Fhe<bool>) = (self.abs(), self.abs().is_negative());
        /// The negation, or the bound of `T` that it would pass.
        saturating_neg(&self) -> Self = zero().saturating_sub(self);
        /// The absolute value, or `MAX` for `MIN`.
        saturating_abs(&self) -> Self = self.abs() - self.abs().is_negative().cast::<T>();
        /// The absolute value, which always fits this type.
        unsigned_abs(&self) -> Fhe<T::Unsigned> = self.abs().cast();
        /// The same bits, read as unsigned.
        cast_unsigned(&self) -> Fhe<T::Unsigned> = self.cast();
        /// The same bits, read as signed.
        cast_signed(&self) -> Fhe<T::Signed> = self.cast();
        /// Whether `self < 0`.
        is_negative(&self) -> Fhe<bool> = if T::TYPE.is_signed() { self.bit(T::TYPE.bits() - 1) } else { Fhe::trivial(false) };
        /// Whether `self > 0`.
        is_positive(&self) -> Fhe<bool> = self.gt(zero());
        /// The base-2 logarithm, rounded down, or 0 unless the value is positive.
        ilog2(&self) -> Fhe<u32> = self.checked_ilog2().0;
        /// The base-10 logarithm, rounded down, or 0 unless the value is positive.
        ilog10(&self) -> Fhe<u32> = self.checked_ilog10().0;
        /// The least power of two that is at least the value, wrapped.
        next_power_of_two(&self) -> Self = self.checked_next_power_of_two().0;
        /// Whether the remainder is zero. Only zero is a multiple of an encrypted zero.
        is_multiple_of(&self, divisor: impl Operand<T>) -> Fhe<bool> = (self % divisor).eq(zero());
        /// The quotient, rounded up, times the divisor, wrapped.
        next_multiple_of(&self, divisor: impl Operand<T>) -> Self = {
            let divisor = Self::new(divisor.operand());
            self.div_ceil(&divisor) * divisor
        };
    }
}
