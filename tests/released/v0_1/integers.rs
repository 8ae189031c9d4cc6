//! The types that TFHE encrypts, and the methods of its values.

use lockstep_fhe::Result;
use lockstep_fhe::tfhe::{Amount, Fhe, I256, Integer, Operand, U256, Unsigned};

use super::QuickKeys;

#[test]
fn every_type_is_encrypted_and_computed_on() -> Result<()> {
    let keys = QuickKeys::new()?;
    macro_rules! complement {
        ($($t:ty)+) => {$(
            assert_eq!(keys.reveal(!keys.load(<$t>::MAX)), <$t>::MIN);
        )+};
    }
    complement!(u8 u16 u32 u64 u128 U256 i8 i16 i32 i64 i128 I256);
    assert!(keys.reveal(!keys.load(false)));
    Ok(())
}

#[test]
fn the_traits_bound_generic_code() -> Result<()> {
    fn scale<T: Integer>(x: &Fhe<T>, factor: impl Operand<T>, shift: impl Amount) -> Fhe<T> {
        (x * factor) >> shift
    }
    fn shift<T: Integer, U: Unsigned>(x: &Fhe<T>, amount: &Fhe<U>) -> Fhe<T> {
        x << amount
    }
    let keys = QuickKeys::new()?;
    let x = keys.load(-6i8);
    assert_eq!(keys.reveal(scale(&x, 5, 1)), -15);
    assert_eq!(keys.reveal(shift(&x, &keys.load(2u16))), -24);
    Ok(())
}

#[test]
fn values_are_compared_and_chosen() -> Result<()> {
    let keys = QuickKeys::new()?;
    let a = keys.load(-100i8);
    for clear in [-101, -100, 7] {
        let b = keys.load(clear);
        let found = [a.eq(&b), a.ne(&b), a.lt(&b), a.le(clear), a.gt(clear), a.ge(b.clone())];
        let wanted = [-100 == clear, -100 != clear, -100 < clear, -100 <= clear, -100 > clear, -100 >= clear];
        assert_eq!(found.map(|flag| keys.reveal(flag)), wanted);
        assert_eq!(keys.reveal_pair((a.min(&b), a.max(clear))), (clear.min(-100), clear.max(-100)));
    }
    assert_eq!([true, false].map(|flag| keys.reveal(keys.load(flag).select(&a, 5))), [-100, 5]);

    let values = [a.clone(), Fhe::trivial(9)];
    assert_eq!(keys.reveal_pair(Fhe::get(&values, &keys.load(1u8))), (9, true));
    assert_eq!(keys.reveal_pair(Fhe::get::<u8>(&[&a, &a], &keys.load(2))), (0, false));
    Ok(())
}

#[test]
fn arithmetic_reports_overflow_and_is_total() -> Result<()> {
    let keys = QuickKeys::new()?;
    let [a, b, least, zero] = [-100i8, 7, i8::MIN, 0].map(|value| keys.load(value));
    assert_eq!(keys.reveal_pair((a.abs(), least.abs())), (100, i8::MIN));
    assert_eq!(keys.reveal_pair(a.overflowing_add(&a)), (56, true));
    assert_eq!(keys.reveal_pair(a.overflowing_sub(7)), (-107, false));
    assert_eq!(keys.reveal_pair(a.overflowing_mul(&b)), (-100i8).overflowing_mul(7));
    assert_eq!(keys.reveal_pair((a.saturating_add(-100), b.saturating_sub(&least))), (i8::MIN, i8::MAX));

    assert_eq!(keys.reveal_pair(a.div_rem(&b)), (-14, -2));
    assert_eq!(keys.reveal_pair(least.div_rem(-1)), (i8::MIN, 0));
    assert_eq!(keys.reveal_pair(a.div_rem(&zero)), (1, -100));
    assert_eq!(keys.reveal_pair(keys.load(9u8).div_rem(Fhe::trivial(0))), (u8::MAX, 9));
    let (quotient, remainder, is_some) = b.checked_div_rem(&zero);
    assert_eq!(keys.reveal_pair((quotient, remainder)), (-1, 7));
    assert!(!keys.reveal(is_some));

    assert_eq!(keys.reveal([&a, &b, &b].into_iter().sum::<Fhe<i8>>()), -86);
    assert_eq!(keys.reveal([a, b].into_iter().sum::<Fhe<i8>>()), -93);
    Ok(())
}

#[test]
fn bits_are_counted_rotated_cast_and_mapped() -> Result<()> {
    let keys = QuickKeys::new()?;
    let x = keys.load(0b0010_1100u8);
    let counts: [Fhe<u32>; 3] = [x.leading_zeros(), x.trailing_zeros(), x.count_ones()];
    assert_eq!(counts.map(|count| keys.reveal(count)), [2, 2, 3]);
    assert_eq!(keys.reveal_pair(x.checked_ilog2()), (5u32, true));
    assert_eq!(keys.reveal(x.rotate_left(11)), 0b0110_0001);
    assert_eq!(keys.reveal(x.rotate_right(keys.load(3u8))), 0b1000_0101);
    assert_eq!(keys.reveal(x.map(|byte: u8| u16::from(byte) * 100)), 4400);

    let negative = keys.load(-3i8);
    assert_eq!(keys.reveal_pair(negative.checked_ilog2()), (0, false));
    assert_eq!(keys.reveal_pair((&x << 8, &negative >> 200)), (0, -1));
    assert_eq!(keys.reveal(negative.cast::<u16>()), 65533);
    assert_eq!(keys.reveal(keys.load(true).cast::<i8>()), 1);
    assert!(keys.reveal(negative.map::<bool>(i8::is_negative)));
    Ok(())
}
