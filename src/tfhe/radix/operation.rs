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
    /// A value of any unsigned type: a distance or an index.
    Amount,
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

            /// The operands that it must have. `sum` and `get` take any number of further values.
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
}

impl Operation {
    /// The role of each of `count` operands, if the operation takes that many. `sum` and `get` take any number of further values.
    pub fn roles_of(self, count: usize) -> Result<impl Iterator<Item = Role>> {
        let roles = self.roles();
        let takes_more = matches!(self, Self::Sum | Self::Get);
        if count < roles.len() || (count > roles.len() && !takes_more) {
            let least = if takes_more { "at least " } else { "" };
            let plural = if roles.len() == 1 { "" } else { "s" };
            return Err(Error::operand(
                self.name(),
                format!("takes {least}{} operand{plural}, not {count}", roles.len()),
            ));
        }
        Ok(roles.iter().copied().chain(std::iter::repeat(Role::Value)).take(count))
    }

    /// Checks the number and the types of the operands, for values of type `ty`, and gives the types of the results.
    pub fn result_types(self, ty: Type, operands: &[Type]) -> Result<Vec<Type>> {
        self.check(ty, operands.iter().copied()).map(|()| self.results(ty))
    }

    /// The types of the results, whether or not the operands are right.
    #[doc(hidden)]
    pub fn results(self, ty: Type) -> Vec<Type> {
        use Operation::*;
        match self {
            OverflowingAdd | OverflowingSub | OverflowingMul | Get => vec![ty, Type::BOOL],
            DivRem => vec![ty, ty],
            CheckedDivRem => vec![ty, ty, Type::BOOL],
            LeadingZeros | TrailingZeros | CountOnes => vec![Type::COUNT],
            CheckedIlog2 => vec![Type::COUNT, Type::BOOL],
            Eq | Ne | Lt | Le | Gt | Ge => vec![Type::BOOL],
            Cast(to) => vec![to],
            _ => vec![ty],
        }
    }

    /// Checks the types of the operands, for values of type `ty`.
    pub(super) fn check(self, ty: Type, operands: impl ExactSizeIterator<Item = Type>) -> Result<()> {
        use Operation::*;
        let refuse = |cause: String| Err(Error::operand(self.name(), cause));
        let logical = matches!(
            self,
            And | Or | Xor | Not | Eq | Ne | Lt | Le | Gt | Ge | Min | Max | Select | Get | Cast(_)
        );
        if ty == Type::BOOL && !logical {
            return refuse("takes integers, not bool".into());
        }
        if self == Cast(Type::BOOL) && ty != Type::BOOL {
            return refuse("an integer does not cast to bool; compare it with 0".into());
        }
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
                _ => {}
            }
        }
        Ok(())
    }
}

impl FromStr for Operation {
    type Err = Error;

    /// Takes any letter case, `-` for `_`, and Rust's names for the rotations. A cast also needs its type,
    /// so it is not read here.
    fn from_str(name: &str) -> Result<Self> {
        let plain = name
            .to_lowercase()
            .replace('-', "_")
            .replace("rotate_left", "rotl")
            .replace("rotate_right", "rotr");
        Self::ALL.iter().copied().find(|operation| operation.name() == plain).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|operation| operation.name()).collect();
            Error::Invalid(format!("unknown operation `{name}`; use one of {}, cast", names.join(", ")))
        })
    }
}
