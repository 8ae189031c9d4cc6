//! The operations: their names, and the types that they take and give.

use std::str::FromStr;

use super::Type;
use crate::{Error, Result};

/// What an operation takes at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A value of the operation's type.
    Value,
    /// A `bool`.
    Condition,
    /// A value of any unsigned type: a distance, an index or an exponent.
    Amount,
    /// A `u8`.
    Byte,
    /// A value of any type, which goes with the key before it.
    Payload,
}

macro_rules! operations {
    ($($variant:ident $name:literal ($($role:ident)*),)*) => {
        /// An operation on values. Each is named as on the command line, and gives what the operator or the method of
        /// [`Fhe`](crate::tfhe::Fhe) of that name does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Operation {
            $(#[doc = concat!("`", $name, "`, with the operands `", stringify!($($role),*), "`.")] $variant,)*
            /// `cast`, to this type.
            Cast(Type),
        }

        impl Operation {
            /// Every operation but the casts.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The operation's name.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Cast(_) => "cast",
                }
            }

            /// The operands that it must have. Some operations take further ones.
            #[doc(hidden)]
            pub fn roles(self) -> &'static [Role] {
                match self {
                    $(Self::$variant => &[$(Role::$role),*],)*
                    Self::Cast(_) => &[Role::Value],
                }
            }
        }
    };
}

operations! {
    Add "add" (Value Value),
    Sub "sub" (Value Value),
    Mul "mul" (Value Value),
    Neg "neg" (Value),
    Abs "abs" (Value),
    Sum "sum" (Value),
    OverflowingAdd "overflowing_add" (Value Value),
    OverflowingSub "overflowing_sub" (Value Value),
    OverflowingMul "overflowing_mul" (Value Value),
    SaturatingAdd "saturating_add" (Value Value),
    SaturatingSub "saturating_sub" (Value Value),
    Div "div" (Value Value),
    Rem "rem" (Value Value),
    DivRem "div_rem" (Value Value),
    CheckedDivRem "checked_div_rem" (Value Value),
    Shl "shl" (Value Amount),
    Shr "shr" (Value Amount),
    Rotl "rotl" (Value Amount),
    Rotr "rotr" (Value Amount),
    And "and" (Value Value),
    Or "or" (Value Value),
    Xor "xor" (Value Value),
    Not "not" (Value),
    LeadingZeros "leading_zeros" (Value),
    TrailingZeros "trailing_zeros" (Value),
    CountOnes "count_ones" (Value),
    CheckedIlog2 "checked_ilog2" (Value),
    Eq "eq" (Value Value),
    Ne "ne" (Value Value),
    Lt "lt" (Value Value),
    Le "le" (Value Value),
    Gt "gt" (Value Value),
    Ge "ge" (Value Value),
    Min "min" (Value Value),
    Max "max" (Value Value),
    Select "select" (Condition Value Value),
    Get "get" (Amount),
    AbsDiff "abs_diff" (Value Value),
    Signum "signum" (Value),
    Midpoint "midpoint" (Value Value),
    Clamp "clamp" (Value Value Value),
    CarryingAdd "carrying_add" (Value Value Condition),
    BorrowingSub "borrowing_sub" (Value Value Condition),
    SaturatingMul "saturating_mul" (Value Value),
    WideningMul "widening_mul" (Value Value),
    CarryingMul "carrying_mul" (Value Value Value),
    DivEuclid "div_euclid" (Value Value),
    RemEuclid "rem_euclid" (Value Value),
    DivCeil "div_ceil" (Value Value),
    DivRemFloor "div_rem_floor" (Value Value),
    MulDiv "mul_div" (Value Value Value),
    CheckedMulDiv "checked_mul_div" (Value Value Value),
    Pow "pow" (Value Amount),
    OverflowingPow "overflowing_pow" (Value Amount),
    SaturatingPow "saturating_pow" (Value Amount),
    Isqrt "isqrt" (Value),
    CheckedIlog10 "checked_ilog10" (Value),
    IsPowerOfTwo "is_power_of_two" (Value),
    CheckedNextPowerOfTwo "checked_next_power_of_two" (Value),
    WrappingShl "wrapping_shl" (Value Amount),
    WrappingShr "wrapping_shr" (Value Amount),
    ReverseBits "reverse_bits" (Value),
    SwapBytes "swap_bytes" (Value),
    ToLeBytes "to_le_bytes" (Value),
    FromLeBytes "from_le_bytes" (Byte),
    ToBits "to_bits" (Value),
    FromBits "from_bits" (Condition),
    Set "set" (Amount Value),
    Contains "contains" (Value),
    Position "position" (Value),
    Argmax "argmax" (Value),
    Argmin "argmin" (Value),
    Sort "sort" (Value),
    SortByKey "sort_by_key" (Value Payload),
}

impl Operation {
    /// The roles that may follow those that it must have, any number of times.
    #[doc(hidden)]
    pub fn further_roles(self) -> &'static [Role] {
        use Operation::*;
        match self {
            Sum | Get | Set | Contains | Position | Argmax | Argmin | Sort => &[Role::Value],
            FromLeBytes | FromBits | SortByKey => self.roles(),
            _ => &[],
        }
    }

    /// The position of its divisor, if it has one.
    #[doc(hidden)]
    pub fn divisor(self) -> Option<usize> {
        use Operation::*;
        match self {
            Div | Rem | DivRem | CheckedDivRem | DivEuclid | RemEuclid | DivCeil | DivRemFloor => Some(1),
            MulDiv | CheckedMulDiv => Some(2),
            _ => None,
        }
    }

    /// The role of each of `count` operands, if the operation takes that many. Those on lists take any number of further values.
    pub fn roles_of(self, count: usize) -> Result<impl Iterator<Item = Role>> {
        let (roles, further) = (self.roles(), self.further_roles());
        let takes = match count.checked_sub(roles.len()) {
            Some(more) if more.is_multiple_of(further.len()) => {
                return Ok(roles.iter().chain(further.iter().cycle()).copied().take(count));
            }
            _ if further.len() > 1 => "pairs of a key and a value as its operands".into(),
            _ => {
                let (least, plural) = (
                    if further.is_empty() { "" } else { "at least " },
                    if roles.len() == 1 { "" } else { "s" },
                );
                format!("{least}{} operand{plural}", roles.len())
            }
        };
        Err(Error::operand(self.name(), format!("takes {takes}, not {count}")))
    }

    /// Checks the number and the types of the operands, for values of type `ty`, and gives the types of the results.
    pub fn result_types(self, ty: Type, operands: &[Type]) -> Result<Vec<Type>> {
        self.check(ty, operands.iter().copied()).map(|()| self.results(ty, operands.iter().copied()))
    }

    /// The types of the results, whether or not the operands are right. There is always at least one.
    #[doc(hidden)]
    pub fn results(self, ty: Type, operands: impl ExactSizeIterator<Item = Type>) -> Vec<Type> {
        use Operation::*;
        match self {
            OverflowingAdd | OverflowingSub | OverflowingMul | OverflowingPow | CarryingAdd
            | BorrowingSub => vec![ty, Type::BOOL],
            CheckedMulDiv | CheckedNextPowerOfTwo | Get => vec![ty, Type::BOOL],
            DivRem | DivRemFloor => vec![ty, ty],
            CheckedDivRem => vec![ty, ty, Type::BOOL],
            AbsDiff => vec![ty.unsigned()],
            WideningMul | CarryingMul => vec![ty.unsigned(), ty],
            LeadingZeros | TrailingZeros | CountOnes | Argmax | Argmin => vec![Type::COUNT],
            CheckedIlog2 | CheckedIlog10 | Position => vec![Type::COUNT, Type::BOOL],
            Eq | Ne | Lt | Le | Gt | Ge | IsPowerOfTwo | Contains => vec![Type::BOOL],
            ToLeBytes => vec![Type::of::<u8>(); ty.bits().div_ceil(8)],
            ToBits => vec![Type::BOOL; ty.bits()],
            Set => operands.skip(2).map(|_| ty).chain([Type::BOOL]).collect(),
            Sort | SortByKey if operands.len() > 0 => operands.collect(),
            Cast(to) => vec![to],
            _ => vec![ty],
        }
    }

    /// Why it is not defined on a type, with this many operands.
    fn misfit(self, ty: Type, count: usize) -> Option<String> {
        use Operation::*;
        let logical = matches!(
            self,
            And | Or | Xor | Not | Eq | Ne | Lt | Le | Gt | Ge | Min | Max | Clamp | Select | Cast(_)
        );
        let on_lists = matches!(self, Get | Set | Contains | Position | Argmax | Argmin | Sort | SortByKey);
        Some(match self {
            _ if ty == Type::BOOL && !logical && !on_lists => "takes integers, not bool".into(),
            Cast(Type::BOOL) if ty != Type::BOOL => {
                "an integer does not cast to bool; compare it with 0".into()
            }
            SwapBytes | ToLeBytes | FromLeBytes if !ty.bits().is_multiple_of(8) => {
                format!("{ty} is not whole bytes")
            }
            FromLeBytes if 8 * count != ty.bits() => {
                format!("{ty} takes {} bytes, not {count}", ty.bits() / 8)
            }
            FromBits if count != ty.bits() => format!("{ty} takes {} bits, not {count}", ty.bits()),
            _ => return None,
        })
    }

    /// Checks the types of the operands, for values of type `ty`.
    pub(super) fn check(self, ty: Type, operands: impl ExactSizeIterator<Item = Type>) -> Result<()> {
        let (refuse, mut payload) = (|cause: String| Err(Error::operand(self.name(), cause)), None);
        self.misfit(ty, operands.len()).map_or(Ok(()), refuse)?;
        for (role, found) in self.roles_of(operands.len())?.zip(operands) {
            match role {
                Role::Value if found != ty => {
                    return refuse(format!("an operand is {found}, but must be {ty}"));
                }
                Role::Condition if found != Type::BOOL => {
                    return refuse(format!("the condition is {found}, but must be bool"));
                }
                Role::Amount if found.is_signed() || found == Type::BOOL => {
                    return refuse(format!("an amount or index must be of an unsigned type, not {found}"));
                }
                Role::Byte if found != Type::of::<u8>() => {
                    return refuse(format!("a byte is {found}, but must be u8"));
                }
                Role::Payload if found != *payload.get_or_insert(found) => {
                    return refuse(format!(
                        "a value is {found}, but the first is {}",
                        payload.unwrap_or(found)
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl FromStr for Operation {
    type Err = Error;

    /// Takes any letter case, `-` for `_`, and Rust's names for the rotations and for wrapping arithmetic. A cast also needs its type,
    /// so it is not read here.
    fn from_str(name: &str) -> Result<Self> {
        let plain = name
            .to_lowercase()
            .replace('-', "_")
            .replace("rotate_left", "rotl")
            .replace("rotate_right", "rotr");
        let operators = ["add", "sub", "mul", "div", "rem", "neg", "abs", "pow"];
        let plain = plain.strip_prefix("wrapping_").filter(|rest| operators.contains(rest)).unwrap_or(&plain);
        Self::ALL.iter().copied().find(|operation| operation.name() == plain).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|operation| operation.name()).collect();
            Error::Invalid(format!("unknown operation `{name}`; use one of {}, cast", names.join(", ")))
        })
    }
}
