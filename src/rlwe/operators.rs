//! Rust's operators, and what they accept on their other side.

use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::keys::slots;
use super::plaintext::Clear;
use super::sealed::ClearOperand;
use super::server::Server;
use super::{Fhe, Number, Prepared, Scheme};
use crate::{Error, Result};

/// The other operand of a sum or a product.
pub enum Side<'a, S: Scheme> {
    Encrypted(&'a Fhe<S>),
    Scalar(S::Slot),
    Slots(Result<Clear<S>>),
    Prepared(&'a Prepared<S>),
}

impl<S: Scheme> Side<'_, S> {
    fn of_slice<T: Number<S>>(params: &S, values: &[T]) -> Self {
        Self::Slots(slots(params, values).map(|slots| Clear::new(slots, params.chain().size / 2)))
    }

    pub(super) fn clear(&self, server: &Server<S>) -> Result<ClearOperand<'_, S>> {
        match self {
            Self::Scalar(value) => Ok(ClearOperand::Scalar(*value)),
            Self::Slots(clear) => clear.as_ref().map(ClearOperand::Slots).map_err(Error::clone),
            Self::Prepared(own) if std::ptr::eq(own.owner.as_ptr(), server) => {
                Ok(ClearOperand::Slots(&own.clear))
            }
            Self::Prepared(_) => Err(Error::Invalid("the slots were prepared by another evaluator".into())),
            Self::Encrypted(_) => Err(Error::Internal("a ciphertext was taken for a plaintext".into())),
        }
    }

    /// In each row, its slots from this one on are known to be zero.
    pub(super) fn used(&self) -> usize {
        let of_slots = |clear: &Clear<S>| {
            if clear.values.len() < clear.period { clear.values.len() } else { usize::MAX }
        };
        match self {
            Self::Encrypted(value) => value.used,
            Self::Slots(Ok(clear)) => of_slots(clear),
            Self::Prepared(prepared) => of_slots(&prepared.clear),
            _ => usize::MAX,
        }
    }
}

pub(crate) mod sealed {
    pub trait Operand<S: super::Scheme> {
        fn side(&self, params: &S) -> super::Side<'_, S>;
    }
}

/// The other operand of `+`, `-` or `*`: an [`Fhe`] or a reference to one; a [`Number`], which goes to every slot; or a
/// reference to a slice, array or `Vec` of numbers or to [`Prepared`] ones, which go to the first slots.
pub trait Operand<S: Scheme>: sealed::Operand<S> {}

macro_rules! operands {
    ($([$($generics:tt)*] $t:ty, |$this:ident, $params:pat_param| $side:expr;)+) => {$(
        impl<S: Scheme, $($generics)*> Operand<S> for $t {}
        impl<S: Scheme, $($generics)*> sealed::Operand<S> for $t {
            fn side(&$this, $params: &S) -> Side<'_, S> {
                $side
            }
        }
    )+};
}

operands! {
    [] Fhe<S>, |self, _| Side::Encrypted(self);
    [] &Fhe<S>, |self, _| Side::Encrypted(self);
    [T: Number<S>] &[T], |self, params| Side::of_slice(params, self);
    [T: Number<S>] &Vec<T>, |self, params| Side::of_slice(params, self);
    [T: Number<S>, const N: usize] &[T; N], |self, params| Side::of_slice(params, *self);
    [] &Prepared<S>, |self, _| Side::Prepared(self);
}

/// Makes a scheme's clear numbers operands, on either side.
macro_rules! scalars {
    ($scheme:ty: $($t:ty),+) => {$(
        impl $crate::rlwe::Number<$scheme> for $t {}
        impl $crate::rlwe::Operand<$scheme> for $t {}
        impl $crate::rlwe::operators::sealed::Operand<$scheme> for $t {
            fn side(&self, _: &$scheme) -> $crate::rlwe::operators::Side<'_, $scheme> {
                $crate::rlwe::operators::Side::Scalar(<$t as $crate::rlwe::sealed::Number<$scheme>>::into_slot(*self))
            }
        }
        $crate::rlwe::operators::scalars!(@left $scheme, $t, $crate::rlwe::Fhe<$scheme>);
        $crate::rlwe::operators::scalars!(@left $scheme, $t, &$crate::rlwe::Fhe<$scheme>);
    )+};
    (@left $scheme:ty, $t:ty, $right:ty) => {
        $crate::rlwe::operators::scalars!(@one $scheme, $t, $right, Add add, |a, b| b + a);
        $crate::rlwe::operators::scalars!(@one $scheme, $t, $right, Sub sub, |a, b| -b + a);
        $crate::rlwe::operators::scalars!(@one $scheme, $t, $right, Mul mul, |a, b| b * a);
    };
    (@one $scheme:ty, $t:ty, $right:ty, $trait:ident $method:ident, $result:expr) => {
        impl std::ops::$trait<$right> for $t {
            type Output = $crate::rlwe::Fhe<$scheme>;
            fn $method(self, right: $right) -> Self::Output {
                let result: fn($t, $right) -> Self::Output = $result;
                result(self, right)
            }
        }
    };
}
pub(crate) use scalars;

macro_rules! binary {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident, $work:ident($($flag:literal)?);)+) => {$(
        impl<S: Scheme, R: Operand<S>> $trait<R> for &Fhe<S> {
            type Output = Fhe<S>;
            fn $method(self, right: R) -> Fhe<S> {
                self.$work(&right.side(&self.server.params) $(, $flag)?)
            }
        }

        impl<S: Scheme, R: Operand<S>> $trait<R> for Fhe<S> {
            type Output = Fhe<S>;
            fn $method(self, right: R) -> Fhe<S> {
                $trait::$method(&self, right)
            }
        }

        impl<S: Scheme, R: Operand<S>> $assign_trait<R> for Fhe<S> {
            fn $assign(&mut self, right: R) {
                *self = $trait::$method(&*self, right);
            }
        }
    )+};
}

binary! {
    Add add AddAssign add_assign, add_side(false);
    Sub sub SubAssign sub_assign, add_side(true);
    Mul mul MulAssign mul_assign, mul_side();
}

impl<S: Scheme> Neg for &Fhe<S> {
    type Output = Fhe<S>;
    fn neg(self) -> Fhe<S> {
        self.negated()
    }
}

impl<S: Scheme> Neg for Fhe<S> {
    type Output = Fhe<S>;
    fn neg(self) -> Fhe<S> {
        self.negated()
    }
}
