//! Typed encrypted values, and their methods.

#[macro_use]
mod macros;

mod arithmetic;
mod bits;
mod operand;
mod operators;
mod slices;

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

pub use operand::{Amount, Operand};

use super::radix::{Operation, Radix};
use super::{Integer, Plain, plain};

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
/// | A shift by the width or more | 0, or -1 for a negative value shifted right. [`wrapping_shl`](Self::wrapping_shl) takes the amount modulo the width. |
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

impl<T> Results for Vec<Fhe<T>> {
    fn typed(results: &[Radix]) -> Self {
        results.iter().cloned().map(Fhe::new).collect()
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

fn zero<T: Plain>() -> Fhe<T> {
    Fhe::trivial(T::from_padded_bytes(&Default::default()))
}

/// The operands of an operation on a list: those that come first, and then the list's values.
fn radixes<'a, T: 'a>(first: &[&'a Radix], list: &'a [impl Borrow<Fhe<T>>]) -> Vec<&'a Radix> {
    first.iter().copied().chain(list.iter().map(|value| &value.borrow().radix)).collect()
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
        /// `max` if `self` is greater, or else `min` if `self` is less, or else `self`.
        clamp(min: impl Operand<T>, operand; max: impl Operand<T>, operand) -> Self = Clamp;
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
