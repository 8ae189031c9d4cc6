//! What an operation accepts beside `self`.

use ethnum::{I256, U256};

use super::Fhe;
use crate::Error;
use crate::tfhe::radix::{Radix, Type};
use crate::tfhe::{Plain, Unsigned, plain};

pub(super) mod sealed {
    use super::Radix;

    pub trait Operand<T> {
        fn operand(self) -> Radix;
    }

    pub trait Amount {
        fn amount(self) -> Radix;
    }
}

/// An operand of type `T`: an [`Fhe<T>`], a reference to one, or a clear `T`, for which most circuits are cheaper.
pub trait Operand<T>: sealed::Operand<T> {}

impl<T: Plain> Operand<T> for T {}
impl<T: Plain> sealed::Operand<T> for T {
    fn operand(self) -> Radix {
        Radix::constant(T::TYPE, plain::digits(self), true)
    }
}

/// A distance to shift or rotate by: an [`Fhe`] of any unsigned type, a reference to one, or any clear integer.
/// A negative one is an error from [`compute`](crate::tfhe::Evaluator::compute).
pub trait Amount: sealed::Amount {}

macro_rules! encrypted {
    ($($value:ty),*) => {$(
        impl<T: Plain> Operand<T> for $value {}
        impl<T: Plain> sealed::Operand<T> for $value {
            fn operand(self) -> Radix {
                self.radix.clone()
            }
        }

        impl<T: Unsigned> Amount for $value {}
        impl<T: Unsigned> sealed::Amount for $value {
            fn amount(self) -> Radix {
                self.radix.clone()
            }
        }
    )*};
}
encrypted!(Fhe<T>, &Fhe<T>);

fn clear_amount<T: TryInto<U256> + Copy + std::fmt::Display>(amount: T) -> Radix {
    match amount.try_into() {
        Ok(amount) => sealed::Operand::<U256>::operand(amount),
        Err(_) => Radix::spoilt(Type::COUNT, Error::Invalid(format!("the amount {amount} is negative"))),
    }
}

macro_rules! clear_amounts {
    ($($integer:ty),*) => {$(
        impl Amount for $integer {}
        impl sealed::Amount for $integer {
            fn amount(self) -> Radix {
                clear_amount(self)
            }
        }
    )*};
}
clear_amounts!(u8, u16, u32, u64, u128, usize, U256, i8, i16, i32, i64, i128, isize, I256);
