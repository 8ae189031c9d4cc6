//! Rust's operators on TFHE's values, in every form.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Rem, Shl, Shr, Sub};

use lockstep_fhe::Result;
use lockstep_fhe::tfhe::{Fhe, I256, U256};

use super::QuickKeys;

/// Checks each operator, with values, references and clear numbers on either side, against Rust's own result.
macro_rules! check_forms {
    ($keys:ident, $left:expr, $right:expr, $($operator:tt $assign:tt),+) => {{
        let a = $keys.load($left);
        let b = $keys.load($right);
        $(
            let mut assigned = [a.clone(), a.clone(), a.clone()];
            assigned[0] $assign &b;
            assigned[1] $assign b.clone();
            assigned[2] $assign $right;
            let from_reference = [&a $operator &b, &a $operator b.clone(), &a $operator $right];
            let from_value = [a.clone() $operator &b, a.clone() $operator b.clone(), a.clone() $operator $right];
            let from_clear = [$left $operator &b, $left $operator b.clone()];
            for found in [&assigned[..], &from_reference, &from_value, &from_clear].concat() {
                assert_eq!($keys.reveal(found), $left $operator $right, stringify!($operator));
            }
        )+
    }};
}

#[test]
fn arithmetic_operators_take_every_form() -> Result<()> {
    let keys = QuickKeys::new()?;
    check_forms!(keys, -23i8, 5i8, + +=, - -=, * *=, / /=, % %=);
    let x = keys.load(23i8);
    assert_eq!(keys.reveal_pair((-&x, -x)), (-23, -23));
    Ok(())
}

#[test]
fn bit_operators_take_every_form() -> Result<()> {
    let keys = QuickKeys::new()?;
    check_forms!(keys, 0x5cu8, 0x36u8, & &=, | |=, ^ ^=);
    check_forms!(keys, true, false, & &=, | |=, ^ ^=);
    check_forms!(keys, -23i8, 2u8, << <<=, >> >>=);
    let x = keys.load(0x0fu8);
    assert_eq!(keys.reveal_pair((!&x, !x)), (0xf0, 0xf0));
    Ok(())
}

#[test]
fn any_integer_is_a_clear_amount_or_a_left_operand() -> Result<()> {
    // Running every operator at every width would be slow, so the compiler checks that each one exists.
    fn stands_on_the_left<T, Right, Distance>()
    where
        T: Add<Right, Output = Fhe<T>> + Sub<Right, Output = Fhe<T>> + Mul<Right, Output = Fhe<T>>,
        T: Div<Right, Output = Fhe<T>> + Rem<Right, Output = Fhe<T>>,
        T: BitAnd<Right, Output = Fhe<T>> + BitOr<Right, Output = Fhe<T>> + BitXor<Right, Output = Fhe<T>>,
        T: Shl<Distance, Output = Fhe<T>> + Shr<Distance, Output = Fhe<T>>,
    {
    }
    let keys = QuickKeys::new()?;
    let x = keys.load(3u8);
    macro_rules! check {
        ($($t:ty)+) => {$(
            stands_on_the_left::<$t, Fhe<$t>, Fhe<u8>>();
            stands_on_the_left::<$t, &Fhe<$t>, &Fhe<U256>>();
            assert_eq!(keys.reveal(&x << <$t>::from(true)), 6);
        )+};
    }
    check!(u8 u16 u32 u64 u128 U256 i8 i16 i32 i64 i128 I256);
    assert_eq!(keys.reveal_pair((&x << 2usize, &x << 2isize)), (12, 12));
    Ok(())
}
