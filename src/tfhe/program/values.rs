//! The shapes in which a program takes its inputs and gives its results.

use ethnum::{I256, U256};

use crate::fallible::push;
use crate::tfhe::dynamic::{Clear, Dynamic};
use crate::tfhe::radix::Radix;
use crate::tfhe::{Fhe, Plain, plain};
use crate::{Error, Result};

mod sealed {
    use super::{Radix, Result};

    pub trait Inputs {
        fn list(&self, to: &mut Vec<Radix>) -> Result<()>;
    }

    pub trait Results: Sized {
        /// Takes its values from the front of a list, or says what the next one should have been.
        fn take(from: &mut &[Radix]) -> Result<Self, String>;
    }
}

/// A [`Program`](super::Program)'s inputs, in order: an [`Fhe`], a clear number, a [`Clear`], or a reference, tuple, slice,
/// array or `Vec` of inputs.
pub trait Inputs: sealed::Inputs {}
impl<T: sealed::Inputs + ?Sized> Inputs for T {}

/// A [`Program`](super::Program)'s results, in order: an [`Fhe`], or from a simulation a clear number or a [`Clear`]; or a
/// tuple, array or `Vec` of results. A `Vec` takes as many as have its type.
pub trait Results: sealed::Results {}
impl<T: sealed::Results> Results for T {}

pub(super) fn list(inputs: &impl Inputs) -> Result<Vec<Radix>> {
    let mut values = Vec::new();
    inputs.list(&mut values).map(|()| values)
}

/// All the values, in the shape that is asked for.
pub(super) fn take<R: Results>(name: &'static str, values: &[Radix]) -> Result<R> {
    let mut rest = values;
    let outcome = R::take(&mut rest);
    let position = values.len() - rest.len();
    Err(Error::operand(
        name,
        match (outcome, rest.first()) {
            (Ok(results), None) => return Ok(results),
            (Ok(_), Some(next)) => format!("result {position} is {}, and nothing takes it", next.ty()),
            (Err(wanted), Some(next)) => {
                format!("result {position} is {}, and cannot be taken as {wanted}", next.ty())
            }
            (Err(wanted), None) => {
                format!("there are only {position} results, and none is left to take as {wanted}")
            }
        },
    ))
}

/// Takes the next value, if `convert` accepts it.
fn next<R>(
    from: &mut &[Radix],
    convert: impl Fn(&Radix) -> Option<R>,
    wanted: impl Fn() -> String,
) -> Result<R, String> {
    let result = from.first().and_then(convert).ok_or_else(wanted)?;
    *from = &from[1..];
    Ok(result)
}

impl<T> sealed::Inputs for Fhe<T> {
    fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
        push(to, self.radix.clone())
    }
}

impl<T: Plain> sealed::Results for Fhe<T> {
    fn take(from: &mut &[Radix]) -> Result<Self, String> {
        next(
            from,
            |value| (value.ty() == T::TYPE).then(|| Self::new(value.clone())),
            || format!("Fhe<{}>", T::TYPE),
        )
    }
}

impl sealed::Results for Fhe<Dynamic> {
    fn take(from: &mut &[Radix]) -> Result<Self, String> {
        next(from, |value| Some(Self::new(value.clone())), || "an Fhe".into())
    }
}

impl sealed::Inputs for Clear {
    fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
        self.to_trivial().list(to)
    }
}

impl sealed::Results for Clear {
    fn take(from: &mut &[Radix]) -> Result<Self, String> {
        let convert =
            |value: &Radix| Some(Self::from_digits(value.ty(), value.constant_digits().ok()??.into()));
        next(from, convert, || "a clear number".into())
    }
}

macro_rules! numbers {
    ($($t:ty),*) => {$(
        impl sealed::Inputs for $t {
            fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
                Fhe::trivial(*self).list(to)
            }
        }

        impl sealed::Results for $t {
            fn take(from: &mut &[Radix]) -> Result<Self, String> {
                let ty = crate::tfhe::radix::Type::of::<$t>();
                let convert = |value: &Radix| Some(plain::from_digits(&value.constant_digits().ok()?.filter(|_| value.ty() == ty)?));
                next(from, convert, || format!("a clear {ty}"))
            }
        }
    )*};
}
numbers!(bool, u8, u16, u32, u64, u128, U256, i8, i16, i32, i64, i128, I256);

impl<I: Inputs + ?Sized> sealed::Inputs for &I {
    fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
        I::list(self, to)
    }
}

impl<I: Inputs> sealed::Inputs for [I] {
    fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
        self.iter().try_for_each(|input| input.list(to))
    }
}

impl<I: Inputs> sealed::Inputs for Vec<I> {
    fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
        self[..].list(to)
    }
}

impl<I: Inputs, const N: usize> sealed::Inputs for [I; N] {
    fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
        self[..].list(to)
    }
}

impl<R: Results> sealed::Results for Vec<R> {
    fn take(from: &mut &[Radix]) -> Result<Self, String> {
        let whole = || {
            let mut rest = *from;
            let result = R::take(&mut rest).ok().filter(|_| rest.len() < from.len())?;
            *from = rest;
            Some(result)
        };
        Ok(std::iter::from_fn(whole).collect())
    }
}

impl<R: Results, const N: usize> sealed::Results for [R; N] {
    fn take(from: &mut &[Radix]) -> Result<Self, String> {
        let results = (0..N).map(|_| R::take(from)).collect::<Result<Vec<_>, _>>()?;
        results.try_into().map_err(|_| "an array".into())
    }
}

macro_rules! tuples {
    ($([$($part:ident $index:tt)+])+) => {$(
        impl<$($part: Inputs),+> sealed::Inputs for ($($part,)+) {
            fn list(&self, to: &mut Vec<Radix>) -> Result<()> {
                $(self.$index.list(to)?;)+
                Ok(())
            }
        }

        impl<$($part: Results),+> sealed::Results for ($($part,)+) {
            fn take(from: &mut &[Radix]) -> Result<Self, String> {
                Ok(($($part::take(from)?,)+))
            }
        }
    )+};
}
tuples!([A 0] [A 0 B 1] [A 0 B 1 C 2] [A 0 B 1 C 2 D 3] [A 0 B 1 C 2 D 3 E 4] [A 0 B 1 C 2 D 3 E 4 F 5]
    [A 0 B 1 C 2 D 3 E 4 F 5 G 6] [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7]);
