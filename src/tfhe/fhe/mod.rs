//! Typed encrypted values, and their methods.

mod operand;
mod operators;

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

pub use operand::{Amount, Operand};

use super::radix::{Operation, Radix};
use super::{Integer, Plain, Unsigned, plain};

/// An encrypted `T` to compute on, from [`Evaluator::load`](super::Evaluator::load). Cloning is cheap.
///
/// Rust's operators work on values and references, and with a clear `T` on either side. They and the methods
/// only record: nothing runs until [`compute`](super::Evaluator::compute). So they cannot fail, and a mistake
/// such as a clear zero divisor is carried in the result, to be returned from there.
///
/// Results are those of Rust's wrapping integers, made total:
///
/// | Case | Result |
/// |---|---|
/// | `MIN / -1` | `MIN`, remainder 0 |
/// | An encrypted or trivial zero divisor | The remainder is the dividend. The quotient is `MAX` if unsigned; if signed, 1 for a negative dividend, or else -1. |
/// | A shift by the width or more | 0, or -1 for a negative value shifted right |
/// | A `checked_` operation | Gives a flag too, which is true where Rust would give `Some` |
pub struct Fhe<T> {
    pub(super) radix: Radix,
    plain: PhantomData<T>,
}

impl<T> Fhe<T> {
    pub(super) fn new(radix: Radix) -> Self {
        Self { radix, plain: PhantomData }
    }
}

impl<T> Clone for Fhe<T> {
    fn clone(&self) -> Self {
        Self::new(self.radix.clone())
    }
}

impl<T> fmt::Debug for Fhe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fhe<{}>", self.radix.ty())
    }
}

/// The typed results of an operation, in the order of [`Operation::results`].
trait Results {
    fn typed(results: &[Radix]) -> Self;
}

impl<T> Results for Fhe<T> {
    fn typed(results: &[Radix]) -> Self {
        Self::new(results[0].clone())
    }
}

impl<A, B> Results for (Fhe<A>, Fhe<B>) {
    fn typed(results: &[Radix]) -> Self {
        (Fhe::typed(results), Fhe::typed(&results[1..]))
    }
}

impl<A, B, C> Results for (Fhe<A>, Fhe<B>, Fhe<C>) {
    fn typed(results: &[Radix]) -> Self {
        (Fhe::typed(results), Fhe::typed(&results[1..]), Fhe::typed(&results[2..]))
    }
}

/// Records an operation on values of type `T`.
fn apply<T: Plain, R: Results>(operation: Operation, operands: &[&Radix]) -> R {
    R::typed(&Radix::apply(operation, T::TYPE, operands))
}

/// Methods that record one operation on `self`, and on an operand or an amount if they take one.
macro_rules! methods {
    ($($(#[$doc:meta])+ $name:ident($($other:ident: $kind:ty, $into:ident)?) -> $results:ty = $operation:ident;)+) => {$(
        $(#[$doc])+
        #[must_use]
        pub fn $name(&self $(, $other: $kind)?) -> $results {
            apply::<T, _>(Operation::$operation, &[&self.radix $(, &$other.$into())?])
        }
    )+};
}

impl<T: Plain> Fhe<T> {
    /// A public constant, which hides nothing and works with any evaluator.
    pub fn trivial(value: T) -> Self {
        Self::new(Radix::constant(T::TYPE, plain::digits(value), false))
    }

    /// The value as another type, as Rust's `as` gives it.
    #[must_use]
    pub fn cast<U: Integer>(&self) -> Fhe<U> {
        apply::<T, _>(Operation::Cast(U::TYPE), &[&self.radix])
    }

    /// `values[index]` and true; or zero and false, if the index is past the end.
    #[must_use]
    pub fn get<I: Unsigned>(values: &[impl Borrow<Self>], index: &Fhe<I>) -> (Self, Fhe<bool>) {
        let operands: Vec<_> =
            [&index.radix].into_iter().chain(values.iter().map(|value| &value.borrow().radix)).collect();
        apply::<T, _>(Operation::Get, &operands)
    }

    methods! {
        /// Whether `self == other`.
        eq(other: impl Operand<T>, operand) -> Fhe<bool> = Eq;
        /// Whether `self != other`.
        ne(other: impl Operand<T>, operand) -> Fhe<bool> = Ne;
        /// Whether `self < other`.
        lt(other: impl Operand<T>, operand) -> Fhe<bool> = Lt;
        /// Whether `self <= other`.
        le(other: impl Operand<T>, operand) -> Fhe<bool> = Le;
        /// Whether `self > other`.
        gt(other: impl Operand<T>, operand) -> Fhe<bool> = Gt;
        /// Whether `self >= other`.
        ge(other: impl Operand<T>, operand) -> Fhe<bool> = Ge;
        /// The lesser of the two.
        min(other: impl Operand<T>, operand) -> Self = Min;
        /// The greater of the two.
        max(other: impl Operand<T>, operand) -> Self = Max;
    }
}

impl<T: Integer> Fhe<T> {
    methods! {
        /// The absolute value. That of `MIN` is `MIN`.
        abs() -> Self = Abs;
        /// The wrapped sum, and whether it overflowed.
        overflowing_add(other: impl Operand<T>, operand) -> (Self, Fhe<bool>) = OverflowingAdd;
        /// The wrapped difference, and whether it overflowed.
        overflowing_sub(other: impl Operand<T>, operand) -> (Self, Fhe<bool>) = OverflowingSub;
        /// The wrapped product, and whether it overflowed.
        overflowing_mul(other: impl Operand<T>, operand) -> (Self, Fhe<bool>) = OverflowingMul;
        /// The sum, or the bound of `T` that it would pass.
        saturating_add(other: impl Operand<T>, operand) -> Self = SaturatingAdd;
        /// The difference, or the bound of `T` that it would pass.
        saturating_sub(other: impl Operand<T>, operand) -> Self = SaturatingSub;
        /// The quotient, rounded toward zero, and the remainder, which has the sign of `self`.
        div_rem(divisor: impl Operand<T>, operand) -> (Self, Self) = DivRem;
        /// [`div_rem`](Self::div_rem), and a flag that is false for a zero divisor and for `MIN / -1`.
        checked_div_rem(divisor: impl Operand<T>, operand) -> (Self, Self, Fhe<bool>) = CheckedDivRem;
        /// The bits rotated to the left, by the amount modulo the width.
        rotate_left(amount: impl Amount, amount) -> Self = Rotl;
        /// The bits rotated to the right, by the amount modulo the width.
        rotate_right(amount: impl Amount, amount) -> Self = Rotr;
        /// The zeros above the highest one.
        leading_zeros() -> Fhe<u32> = LeadingZeros;
        /// The zeros below the lowest one.
        trailing_zeros() -> Fhe<u32> = TrailingZeros;
        /// The bits that are one.
        count_ones() -> Fhe<u32> = CountOnes;
        /// The base-2 logarithm, rounded down, and true; or 0 and false, unless the value is positive.
        checked_ilog2() -> (Fhe<u32>, Fhe<bool>) = CheckedIlog2;
    }
}

impl Fhe<bool> {
    /// `if_true` if this is true, or else `if_false`.
    #[must_use]
    pub fn select<T: Plain>(&self, if_true: impl Operand<T>, if_false: impl Operand<T>) -> Fhe<T> {
        apply::<T, _>(Operation::Select, &[&self.radix, &if_true.operand(), &if_false.operand()])
    }
}

macro_rules! maps {
    ($($byte:ty),*) => {$(
        impl Fhe<$byte> {
            /// `f(self)`, for any function: it is called on all 256 values, in the clear, to make a table. For a
            /// table of your own, pass `|x| table[x as usize]`.
            #[must_use]
            pub fn map<U: Plain>(&self, mut f: impl FnMut($byte) -> U) -> Fhe<U> {
                let table: Vec<_> = (0..=u8::MAX).map(|x| plain::digits(f(<$byte>::from_le_bytes([x]))).collect()).collect();
                Fhe::new(self.radix.map(U::TYPE, &table))
            }
        }
    )*};
}
maps!(u8, i8);
