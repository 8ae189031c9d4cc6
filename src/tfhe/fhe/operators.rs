//! Rust's operators, on values and references, with a clear value on either side.

use std::borrow::Borrow;
use std::iter::{Product, Sum};
use std::ops::*;

use ethnum::{I256, U256};

use super::operand::sealed;
use super::{Amount, Fhe, Operand, apply, zero};
use crate::fallible::{collect, push};
use crate::tfhe::radix::{Operation, Radix};
use crate::tfhe::{Integer, Plain};

/// An operator whose left side is encrypted, and its assigning form.
macro_rules! binary {
    ($bound:ident, $right:path, $into:ident: $($trait:ident $method:ident $assign_trait:ident $assign:ident $operation:ident,)+) => {$(
        impl<T: $bound, R: $right> $trait<R> for &Fhe<T> {
            type Output = Fhe<T>;
            fn $method(self, right: R) -> Fhe<T> {
                apply::<T, _>(Operation::$operation, &[&self.radix, &right.$into()])
            }
        }

        impl<T: $bound, R: $right> $trait<R> for Fhe<T> {
            type Output = Fhe<T>;
            fn $method(self, right: R) -> Fhe<T> {
                $trait::$method(&self, right)
            }
        }

        impl<T: $bound, R: $right> $assign_trait<R> for Fhe<T> {
            fn $assign(&mut self, right: R) {
                *self = $trait::$method(&*self, right);
            }
        }
    )+};
}

binary! { Integer, Operand<T>, operand:
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div,
    Rem rem RemAssign rem_assign Rem,
}
binary! { Plain, Operand<T>, operand:
    BitAnd bitand BitAndAssign bitand_assign And,
    BitOr bitor BitOrAssign bitor_assign Or,
    BitXor bitxor BitXorAssign bitxor_assign Xor,
}
binary! { Integer, Amount, amount:
    Shl shl ShlAssign shl_assign Shl,
    Shr shr ShrAssign shr_assign Shr,
}

/// Operators whose left side is a clear `$t`.
macro_rules! clear_left {
    (@one $t:ty, [$($generics:tt)*] $right:ty: $($trait:ident $method:ident)+) => {
        clear_left!(@each $t, [$($generics)*] $right: $($trait $method)+);
        clear_left!(@each $t, [$($generics)*] &$right: $($trait $method)+);
    };
    (@each $t:ty, $generics:tt $right:ty:) => {};
    (@each $t:ty, [$($generics:tt)*] $right:ty: $trait:ident $method:ident $($rest:ident)*) => {
        impl<$($generics)*> $trait<$right> for $t {
            type Output = Fhe<$t>;
            fn $method(self, right: $right) -> Fhe<$t> {
                $trait::$method(Fhe::<$t>::new(sealed::Operand::operand(self)), right)
            }
        }
        clear_left!(@each $t, [$($generics)*] $right: $($rest)*);
    };
    ($($t:ty),*) => {$(
        clear_left!(@one $t, [] Fhe<$t>: Add add Sub sub Mul mul Div div Rem rem BitAnd bitand BitOr bitor BitXor bitxor);
        clear_left!(@one $t, [A: crate::tfhe::Unsigned] Fhe<A>: Shl shl Shr shr);
    )*};
}
clear_left!(u8, u16, u32, u64, u128, U256, i8, i16, i32, i64, i128, I256);
clear_left!(@one bool, [] Fhe<bool>: BitAnd bitand BitOr bitor BitXor bitxor);

macro_rules! unary {
    ($($bound:ident $trait:ident $method:ident $value:ty,)+) => {$(
        impl<T: $bound> $trait for $value {
            type Output = Fhe<T>;
            fn $method(self) -> Fhe<T> {
                apply::<T, _>(Operation::$trait, &[&self.radix])
            }
        }
    )+};
}
unary! {
    Integer Neg neg Fhe<T>,
    Integer Neg neg &Fhe<T>,
    Plain Not not Fhe<T>,
    Plain Not not &Fhe<T>,
}

/// Adds by columns, and propagates the carries once.
impl<T: Integer, V: Borrow<Fhe<T>>> Sum<V> for Fhe<T> {
    fn sum<I: Iterator<Item = V>>(values: I) -> Self {
        let sum = || {
            let mut terms = Vec::new();
            for term in values.map(|value| value.borrow().radix.clone()).chain([zero::<T>().radix]) {
                push(&mut terms, term)?;
            }
            Ok(apply::<T, _>(Operation::Sum, &collect(terms.len(), &terms)?))
        };
        sum().unwrap_or_else(|error| Self::new(Radix::spoilt(T::TYPE, error)))
    }
}

/// Multiplies in a tree, so that the levels grow with the logarithm of the count.
impl<T: Integer, V: Borrow<Fhe<T>>> Product<V> for Fhe<T> {
    fn product<I: Iterator<Item = V>>(values: I) -> Self {
        // The partial products follow the bits of the count: each has a power of two of the factors, and more than the next.
        let mut partial: Vec<Self> = Vec::new();
        for (count, value) in (1usize..).zip(values) {
            let merged = partial.split_off(partial.len() - count.trailing_zeros() as usize);
            partial.push(merged.iter().rfold(value.borrow().clone(), |product, earlier| earlier * product));
        }
        partial
            .into_iter()
            .rev()
            .reduce(|product, earlier| earlier * product)
            .unwrap_or_else(|| Fhe::trivial(true).cast())
    }
}
