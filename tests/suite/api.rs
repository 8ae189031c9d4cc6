//! The public interface, as a user's program sees it.

use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Fhe, I256, Params, ServerKey, U256};
use lockstep_fhe::unstable::{INSECURE_CLASSIC, decrypt, encrypt};
use lockstep_fhe::{Device, Error, Result};

use crate::common::{CPU, quick_keys, ty};

/// Checks that each encrypted expression decrypts to the clear one.
macro_rules! same {
    ($client:ident, $server:ident: $($encrypted:expr => $clear:expr,)+) => {$(
        assert_eq!($client.decrypt(&$server.compute($encrypted)?)?, $clear, "{}", stringify!($encrypted));
    )+};
}

#[test]
fn operators_take_values_references_and_clear_operands() -> Result<()> {
    let (client, server) = quick_keys();
    let (a, b) = (server.load(&client.encrypt(-100i8))?, server.load(&client.encrypt(7i8))?);
    let (three, yes) = (server.load(&client.encrypt(3u16))?, server.load(&client.encrypt(true))?);
    same! { client, server:
        &a + &b => -93, a.clone() - &b => -107, &a * b.clone() => 68, a.clone() / b.clone() => -14, &a % &b => -2,
        &a + 1 => -99, 1 - &a => 101, 100 / b.clone() => 14, 100 % &b => 2, 3 * &b => 21, &a / -3 => 33,
        -&a => 100, -b.clone() => -7, !&a => 99, &a & &b => 4, &a | 3 => -97, 5 ^ &b => 2,
        &b << 3 => 56, &a >> 2u64 => -25, &b << &three => 56, &a >> three.clone() => -13, 1u8 << &three => 8,
        &a >> u128::MAX => -1, &b << 8usize => 0, a.rotate_left(&three) => (-100i8).rotate_left(3),
        a.rotate_right(11) => (-100i8).rotate_right(11), &b + Fhe::trivial(1) => 8, &b / Fhe::trivial(0) => -1,
        !&yes => false, &yes & a.lt(&b) => true, &yes ^ true => false, false | &yes => true,
        Fhe::trivial(6u8) * 7 => 42,
    }
    let mut x = a.clone();
    x += &b;
    x -= 7;
    x *= b.clone();
    x /= 3;
    x %= 15;
    x <<= 4;
    x >>= &three;
    x |= 1;
    x &= &b;
    x ^= &a;
    same!(client, server: &x => ((68 / 3 % 15) << 4 >> 3 | 1) & 7 ^ -100,);
    Ok(())
}

#[test]
fn methods_follow_rusts() -> Result<()> {
    let (client, server) = quick_keys();
    let (a, b) = (server.load(&client.encrypt(-100i8))?, server.load(&client.encrypt(48i8))?);
    let (list, one) = (vec![a.clone(), b.clone(), b.clone()], server.load(&client.encrypt(1u8))?);
    same! { client, server:
        a.abs() => 100, a.min(&b) => -100, a.max(0) => 0, a.eq(-100) => true, a.ne(&a) => false,
        a.lt(&b) => true, a.le(-101) => false, a.gt(&b) => false, b.ge(48) => true,
        a.overflowing_add(&a).0 => 56, a.overflowing_sub(&b).1 => true, b.overflowing_mul(2).1 => false,
        a.saturating_add(&a) => -128, b.saturating_sub(&a) => 127, a.div_rem(&b).1 => -4, a.checked_div_rem(&b).2 => true,
        b.leading_zeros() => 2, b.trailing_zeros() => 4, a.count_ones() => 4, b.checked_ilog2().0 => 5, a.checked_ilog2().1 => false,
        a.cast::<u16>() => 65436, a.cast::<u8>() => 156, a.lt(&b).cast::<i32>() => 1, a.lt(&b).select(&a, 3) => -100,
        a.gt(&b).select(1u32, 2) => 2, list.iter().sum::<Fhe<i8>>() => -4, list.iter().map(|x| x * 2).sum::<Fhe<i8>>() => -8,
        list[..0].iter().sum::<Fhe<i8>>() => 0, Fhe::get(&list, &one).0 => 48, Fhe::get(&[&a], &one).1 => false,
        a.map(|x| i32::from(x).pow(3)) => -1_000_000, one.map(|x| b"abc".get(usize::from(x)) == Some(&b'b')) => true,
    }
    Ok(())
}

#[test]
fn every_type_keeps_its_bounds() -> Result<()> {
    let (client, server) = quick_keys();
    macro_rules! bounds {
        ($($t:ty),*) => {$(
            let (least, greatest) = (server.load(&client.encrypt(<$t>::MIN))?, server.load(&client.encrypt(<$t>::MAX))?);
            same!(client, server: &least => <$t>::MIN, &greatest => <$t>::MAX, &greatest + <$t>::from(true) => <$t>::MIN,);
        )*};
    }
    bounds!(u8, u16, u32, u64, u128, U256, i8, i16, i32, i64, i128, I256);
    Ok(())
}

#[test]
fn compute_keeps_the_shape_of_its_argument() -> Result<()> {
    let (client, server) = quick_keys();
    let list: Vec<_> = (0..3u8).map(|value| server.load(&client.encrypt(value))).collect::<Result<_>>()?;
    let (all, [last], (flag, tail)) = server.compute((&list, [&list[2]], (list[0].eq(0), &list[1..])))?;
    let open =
        |list: &[Ciphertext<u8>]| list.iter().map(|value| client.decrypt(value)).collect::<Result<Vec<_>>>();
    assert_eq!((open(&all)?, open(&tail)?), (vec![0, 1, 2], vec![1, 2]));
    assert_eq!((client.decrypt(&last)?, client.decrypt(&flag)?), (2, true));
    assert!(server.compute(&list[..0])?.is_empty());
    Ok(())
}

#[test]
fn a_mistake_names_its_operation_and_spoils_only_what_depends_on_it() -> Result<()> {
    let (client, server) = quick_keys();
    let other = Evaluator::new(&client.server_key(), &CPU)?;
    let (a, stranger) = (server.load(&client.encrypt(9u8))?, other.load(&client.encrypt(9u8))?);
    let message = |value: Fhe<u8>| server.compute(value).unwrap_err().to_string();
    assert_eq!(message(&a / 0 + &a), "`div`: the clear divisor is zero");
    assert_eq!(message(a.div_rem(0).1), "`div_rem`: the clear divisor is zero");
    assert_eq!(message((&a << -1).lt(3).select(&a, 0)), "`shl`: the amount -1 is negative");
    assert_eq!(message(&a * &stranger), "`mul`: the operands belong to two evaluators");
    assert_eq!(message(&stranger + 1), "`compute`: a value belongs to another evaluator");
    same!(client, server: &a / 2 => 4,);
    Ok(())
}

#[test]
fn ciphertexts_of_other_keys_or_with_damage_are_errors() {
    let ((client, server), stranger) = (quick_keys(), ClientKey::generate(&INSECURE_CLASSIC));
    assert_eq!(server.load(&stranger.encrypt(1u8)).unwrap_err(), Error::OtherKeys);
    assert_eq!(client.decrypt(&stranger.encrypt(1u8)), Err(Error::OtherKeys));
    let mut damaged = encrypt(&client, ty("u2"), [1]);
    damaged.words[2048] ^= 1 << 62;
    assert_eq!(decrypt(&client, &damaged), Err(Error::Damaged));
}

#[test]
fn every_encryption_is_fresh_and_a_seed_repeats_a_run() {
    let client = ClientKey::generate(&Params::CLASSIC);
    assert_ne!(client.encrypt(0u8).digest(), client.encrypt(0u8).digest());
    let [first, second, other] = [1, 1, 2].map(|seed| ClientKey::insecure_from_seed(&Params::CLASSIC, seed));
    let once = first.encrypt(5u8).digest();
    assert!(
        once == second.encrypt(5u8).digest()
            && once != other.encrypt(5u8).digest()
            && once != first.encrypt(5u8).digest()
    );
}

#[test]
fn everything_is_send_and_sync_and_debug_shows_no_secret() {
    fn shown<T: Send + Sync + std::fmt::Debug>(value: &T) -> String {
        format!("{value:?}")
    }
    fn crosses_catch_unwind<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    crosses_catch_unwind::<(Evaluator, Fhe<u8>)>();
    let (client, server) = quick_keys();
    let (key, ciphertext): (ServerKey, _) = (client.server_key(), client.encrypt(77u8));
    assert_eq!(shown(&client).replace("ClientKey", "ServerKey"), shown(&key));
    assert_eq!(shown(&ciphertext), "Ciphertext<u8>");
    assert_eq!(shown(&server.load(&ciphertext).unwrap()), "Fhe<u8>");
    assert!(shown(&server).contains("Lean") && shown::<Device>(&CPU).contains("cpu"));
}
