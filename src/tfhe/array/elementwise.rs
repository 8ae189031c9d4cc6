//! Operations element by element, with NumPy's broadcasting and promotion.

use std::ops;

use num_bigint::BigInt;

use super::{Array, Dense, Tensor};
use crate::shape::broadcast;
use crate::tfhe::radix::{Operation, Radix, Role, Type};
use crate::tfhe::{Fhe, Plain};
use crate::{Error, Result};

/// NumPy's promotion: the wider of two types, or a signed one of twice its width if it lacks the other's negative values. For `u64`
/// and `i64`, where NumPy turns to floats, that is `i128`.
pub(super) fn promoted(a: Type, b: Type) -> Result<Type> {
    let (narrow, wide) =
        if a.bits() < b.bits() || (a.bits() == b.bits() && a.is_signed()) { (a, b) } else { (b, a) };
    if narrow.is_signed() && !wide.is_signed() { Type::integer(2 * wide.bits(), true) } else { Ok(wide) }
}

/// The first result of an operation on values of the last operand's type.
pub(super) fn first_result(operation: Operation, operands: &[&Radix]) -> Radix {
    Radix::apply(operation, operands[operands.len() - 1].ty(), operands).swap_remove(0)
}

fn zero(ty: Type) -> Radix {
    Radix::trivial(ty, &BigInt::ZERO)
}

/// A cast, in which every integer but 0 is true.
pub(super) fn cast(value: &Radix, to: Type) -> Radix {
    match value.ty() {
        from if from == to => value.clone(),
        from if to == Type::BOOL => first_result(Operation::Ne, &[value, &zero(from)]),
        _ => first_result(Operation::Cast(to), &[value]),
    }
}

/// The operation that is meant on values of a type: NumPy's sum and product of booleans are their `or` and their `and`.
pub(super) fn for_type(ty: Type, operation: Operation) -> Operation {
    match operation {
        Operation::Add if ty == Type::BOOL => Operation::Or,
        Operation::Mul if ty == Type::BOOL => Operation::And,
        _ => operation,
    }
}

/// The unsigned type that an amount is cast to, in an operation on values of type `ty`. A negative distance or index must become
/// one that is out of range, as a distance does in NumPy. So a signed type is widened until its sign bit alone is past the range.
fn amount_type(operation: Operation, ty: Type, operands: usize, amount: Type) -> Result<Type> {
    let range = match operation {
        Operation::Shl | Operation::Shr if amount.is_signed() => ty.bits(),
        Operation::Get | Operation::Set if amount.is_signed() => operands - operation.roles().len(),
        _ => 0,
    };
    let least_bits = range.next_power_of_two().ilog2() as usize + 1;
    Type::integer(amount.bits().max(least_bits).next_multiple_of(2), false)
}

/// Applies an operation, with NumPy's rule that a zero divisor makes every result zero. A constant divisor needs no test.
fn zero_for_zero(operation: Operation, ty: Type, operands: &[&Radix]) -> Vec<Radix> {
    let results = Radix::apply(operation, ty, operands);
    let Some(divisor) = operation.divisor().map(|position| operands[position]) else { return results };
    let is_defined = cast(divisor, Type::BOOL);
    let chosen = |result: Radix| match is_defined.constant_digits() {
        Ok(Some(digits)) if digits == [0] => zero(result.ty()),
        Ok(Some(_)) => result,
        _ => first_result(Operation::Select, &[&is_defined, &result, &zero(result.ty())]),
    };
    results.into_iter().map(chosen).collect()
}

impl Dense {
    pub(super) fn cast(&self, to: Type) -> Result<Self> {
        if self.form.ty == to {
            return Ok(self.clone());
        }
        Self::from_fn(to, &self.form.shape, |index| cast(self.at(index), to))
    }

    /// NumPy refuses a negative exponent, which cannot be seen in an encrypted one.
    fn check_exponent(&self) -> Result<()> {
        // The sign is the high bit of the last digit.
        let is_safe = |element: &Radix| {
            element
                .constant_digits()
                .is_ok_and(|digits| digits.is_some_and(|digits| digits.last() < Some(&2)))
        };
        if !self.form.ty.is_signed() || self.elements.iter().all(is_safe) {
            return Ok(());
        }
        Err(Error::Invalid("an exponent is or may be negative; give it an unsigned type".into()))
    }

    fn apply(operation: Operation, operands: &[&Self]) -> Result<Vec<Self>> {
        let roles: Vec<_> = operation.roles_of(operands.len())?.collect();
        let mut types =
            operands.iter().zip(&roles).filter(|pair| *pair.1 == Role::Value).map(|pair| pair.0.form.ty);
        let ty = types.try_fold(Type::BOOL, promoted)?;
        let shape =
            operands.iter().try_fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.form.shape))?;
        if matches!(operation, Operation::Pow | Operation::OverflowingPow | Operation::SaturatingPow) {
            operands[1].check_exponent()?;
        }
        let converted = |(operand, role): (&&Self, &Role)| match role {
            Role::Value => operand.cast(ty),
            Role::Condition => operand.cast(Type::BOOL),
            Role::Amount => operand.cast(amount_type(operation, ty, operands.len(), operand.form.ty)?),
            Role::Byte | Role::Payload => Ok(Self::clone(operand)),
        };
        let operands = operands.iter().zip(&roles).map(converted).collect::<Result<Vec<_>>>()?;
        let operation = for_type(ty, operation);
        let results = operation
            .result_types(ty, &operands.iter().map(|operand| operand.form.ty).collect::<Vec<_>>())?;
        Self::several(&results, &shape, |index| {
            zero_for_zero(
                operation,
                ty,
                &operands.iter().map(|operand| operand.at(index)).collect::<Vec<_>>(),
            )
        })
    }
}

mod sealed {
    pub trait Operand {
        fn array(self) -> super::Array;
    }
}

/// The other operand of an array's operators: an [`Array`], an [`Fhe`], a [`Tensor`], a reference to one of those, or a number.
/// A number has its own type, so `a + 1u8` keeps an array of `u8`, and `a + 1` makes it `i32`.
pub trait ArrayOperand: sealed::Operand {}
impl<T: sealed::Operand> ArrayOperand for T {}

macro_rules! operands {
    ($([$($generics:tt)*] $t:ty, |$this:ident| $array:expr;)+) => {$(
        impl<$($generics)*> sealed::Operand for $t {
            fn array($this) -> Array {
                $array
            }
        }
    )+};
}

operands! {
    [] Array, |self| self;
    [] &Array, |self| self.clone();
    [] Tensor, |self| Array::from(&self);
    [] &Tensor, |self| Array::from(self);
    [T] Fhe<T>, |self| Array::from(self);
    [T] &Fhe<T>, |self| Array::from(self.clone());
    [T: Plain] T, |self| Array::from(Fhe::trivial(self));
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident $operation:ident;)+) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method(&self, other: impl ArrayOperand) -> Self {
            Self::apply(Operation::$operation, &[self, &other.array()]).swap_remove(0)
        }
    )+};
}

impl Array {
    /// Any operation on each element, which gives an array for each of its results. Operands broadcast, values are promoted to one
    /// type, and every integer but 0 is a true condition. A zero divisor gives 0. After a mistake there is one result, which carries it.
    #[must_use]
    pub fn apply(operation: Operation, operands: &[&Self]) -> Vec<Self> {
        let operands = operands.iter().map(|operand| operand.dense()).collect::<Result<Vec<_>>>();
        match operands.and_then(|operands| Dense::apply(operation, &operands)) {
            Ok(results) => results.into_iter().map(|result| Self { dense: Ok(result) }).collect(),
            Err(error) => vec![Self::of(operation.name(), Err(error))],
        }
    }

    /// The elements as another type, as with Rust's `as`. Every integer but 0 is a true `bool`.
    #[must_use]
    pub fn cast(&self, to: Type) -> Self {
        self.derive("cast", |a| a.cast(to))
    }

    /// NumPy's `where`: the first operand's element where this array's is true, and the second's elsewhere.
    #[must_use]
    pub fn select(&self, if_true: impl ArrayOperand, if_false: impl ArrayOperand) -> Self {
        Self::apply(Operation::Select, &[self, &if_true.array(), &if_false.array()]).swap_remove(0)
    }

    methods! {
        /// Where the elements are equal.
        eq Eq;
        /// Where they differ.
        ne Ne;
        /// Where this array's is less.
        lt Lt;
        /// Where it is less or equal.
        le Le;
        /// Where it is greater.
        gt Gt;
        /// Where it is greater or equal.
        ge Ge;
        /// The lesser of each two elements.
        min Min;
        /// The greater of each two elements.
        max Max;
    }
}

/// Each operator is a result of an operation, by its position.
macro_rules! operators {
    ($($trait:ident $method:ident $operation:ident $result:literal,)+) => {$(
        impl<R: ArrayOperand> ops::$trait<R> for &Array {
            type Output = Array;
            fn $method(self, right: R) -> Array {
                let results = Array::apply(Operation::$operation, &[self, &right.array()]);
                results.get($result).unwrap_or(&results[0]).clone()
            }
        }

        impl<R: ArrayOperand> ops::$trait<R> for Array {
            type Output = Self;
            fn $method(self, right: R) -> Self {
                ops::$trait::$method(&self, right)
            }
        }
    )+};
    (unary $($trait:ident $method:ident for $array:ty,)+) => {$(
        impl ops::$trait for $array {
            type Output = Array;
            fn $method(self) -> Array {
                Array::apply(Operation::$trait, &[&self]).swap_remove(0)
            }
        }
    )+};
}

operators! {
    Add add Add 0, Sub sub Sub 0, Mul mul Mul 0, Div div DivRemFloor 0, Rem rem DivRemFloor 1,
    BitAnd bitand And 0, BitOr bitor Or 0, BitXor bitxor Xor 0, Shl shl Shl 0, Shr shr Shr 0,
}
operators!(unary Neg neg for Array, Neg neg for &Array, Not not for Array, Not not for &Array,);
