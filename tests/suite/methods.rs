//! The methods of `Fhe`, in the simulator, against those of Rust's own integers and slices.

use lockstep_fhe::tfhe::dynamic::{Clear, Simulator, Type};
use lockstep_fhe::tfhe::{Fhe, Plain, Plan};

struct Bench(Simulator);

impl Bench {
    fn load<T: Plain + Into<i128>>(&self, value: T) -> Fhe<T> {
        self.0.load(&Clear::from_i128(Type::of::<T>(), value.into()).unwrap()).unwrap().into_typed().unwrap()
    }

    fn list<T: Plain + Into<i128>>(&self, values: &[T]) -> Vec<Fhe<T>> {
        values.iter().map(|&value| self.load(value)).collect()
    }
}

/// Results as text, in which a flag that is false stands for `None`.
trait Shown {
    fn shown(&self, bench: &Bench) -> String;
}

impl<T: Plain> Shown for Fhe<T> {
    fn shown(&self, bench: &Bench) -> String {
        bench
            .0
            .compute(&self.clone().into_dynamic())
            .map_or_else(|error| error.to_string(), |value| value.to_string())
    }
}

impl<A: Shown, B: Shown> Shown for (A, B) {
    fn shown(&self, bench: &Bench) -> String {
        format!("({}, {})", self.0.shown(bench), self.1.shown(bench))
    }
}

impl<T: Shown> Shown for Vec<T> {
    fn shown(&self, bench: &Bench) -> String {
        format!("[{}]", self.iter().map(|value| value.shown(bench)).collect::<Vec<_>>().join(", "))
    }
}

struct Checked<T>((Fhe<T>, Fhe<bool>));

impl<T: Plain> Shown for Checked<T> {
    fn shown(&self, bench: &Bench) -> String {
        let (value, is_some) = &self.0;
        if is_some.shown(bench) == "true" { format!("Some({})", value.shown(bench)) } else { "None".into() }
    }
}

/// Calls each method on clear and on encrypted operands.
macro_rules! alike {
    ($bench:ident, $wrap:expr, $x:ident $arguments:tt: $($method:ident)+) => {$(alike!(@one $bench, $wrap, $x $arguments $method);)+};
    (@one $bench:ident, $wrap:expr, $x:ident ($($y:ident),*) $method:ident) => {
        let found = $wrap($bench.load($x).$method($($bench.load($y)),*)).shown(&$bench);
        assert_eq!(found, format!("{:?}", $x.$method($($y),*)), "{} of {:?}", stringify!($method), ($x, $($y),*));
    };
}

macro_rules! alike_for_both_signs {
    ($bench:ident, $x:ident, $y:ident, $n:ident) => {
        alike!($bench, |r| r, $x(): wrapping_neg overflowing_neg count_zeros leading_ones trailing_ones reverse_bits swap_bytes);
        alike!($bench, |r| r, $x(): to_le_bytes to_be_bytes);
        alike!($bench, |r| r, $x($y): wrapping_add wrapping_sub wrapping_mul saturating_mul abs_diff midpoint);
        alike!($bench, |r| r, $x($n): wrapping_pow overflowing_pow saturating_pow wrapping_shl wrapping_shr);
        alike!($bench, |r| r, $x($n): overflowing_shl overflowing_shr unbounded_shl unbounded_shr);
        alike!($bench, Checked, $x(): checked_neg checked_ilog10);
        alike!($bench, Checked, $x($y): checked_add checked_sub checked_mul checked_div checked_rem);
        alike!($bench, Checked, $x($n): checked_pow checked_shl checked_shr);
        if $x.checked_div($y).is_some() {
            alike!($bench, |r| r, $x($y): wrapping_div wrapping_rem div_euclid rem_euclid);
        }
        if $x > 0 {
            alike!($bench, |r| r, $x(): isqrt ilog2 ilog10);
        }
        let value = $bench.load($x);
        let same = [Fhe::from_le_bytes(&value.to_le_bytes()), Fhe::from_be_bytes(&value.to_be_bytes()), Fhe::from_bits(&value.to_bits())];
        assert!(same.iter().all(|same| value.eq(same).shown(&$bench) == "true"));
        assert_eq!((value.is_odd(), value.is_even()).shown(&$bench), format!("{:?}", ($x % 2 != 0, $x % 2 == 0)));
    };
}

#[test]
fn integers_follow_rusts() {
    let bench = Bench(Simulator::new(Plan::Lean));
    let cases = [
        (0i16, 0i16, 0u32),
        (i16::MIN, -1, 1),
        (-2, 7, 15),
        (-301, -17, 16),
        (1000, -3, 2),
        (i16::MAX, 128, 70_001),
        (64, 8, 3),
    ];
    for (x, y, n) in cases {
        alike_for_both_signs!(bench, x, y, n);
        alike!(bench, |r| r, x(): signum is_negative is_positive wrapping_abs overflowing_abs saturating_abs saturating_neg);
        alike!(bench, |r| r, x(): unsigned_abs cast_unsigned);
        alike!(bench, Checked, x(): checked_abs checked_isqrt);

        let (x, y) = (x as u16, y as u16);
        alike_for_both_signs!(bench, x, y, n);
        alike!(bench, |r| r, x(): is_power_of_two cast_signed);
        alike!(bench, |r| r, x(y): is_multiple_of);
        alike!(bench, Checked, x(): checked_next_power_of_two);
        if x.checked_next_multiple_of(y).is_some() {
            alike!(bench, |r| r, x(y): div_ceil next_multiple_of);
        }
    }
}

#[test]
fn wide_products_and_carries_lose_nothing() {
    let bench = Bench(Simulator::new(Plan::Shallow));
    let (x, y) = (bench.load(200u8), bench.load(-100i8));
    let results: [(&dyn Shown, &str); 11] = [
        (&x.widening_mul(&x), "(64, 156)"),
        (&y.carrying_mul(3, -1), "(211, -2)"),
        (&x.carrying_add(55, true), "(0, true)"),
        (&y.borrowing_sub(28, x.gt(0)), "(127, true)"),
        (&x.mul_div(&x, 250), "160"),
        (&x.checked_mul_div(&x, 100), "(144, false)"),
        (&y.div_rem_floor(7), "(-15, 5)"),
        (&y.clamp(-5, 5), "-5"),
        (&(&x >> 15, x.wrapping_shr(15)), "(0, 1)"),
        (&bench.list(&[2i16, -3, 5, 7, 11]).iter().product::<Fhe<i16>>(), "-2310"),
        (&[&x; 0].into_iter().product::<Fhe<u8>>(), "1"),
    ];
    results.iter().for_each(|(found, wanted)| assert_eq!(found.shown(&bench), *wanted));
}

#[test]
fn slices_are_searched_written_and_sorted() {
    let bench = Bench(Simulator::new(Plan::Lean));
    let (keys, mut names) = (bench.list(&[5i8, -3, 9, -3, 9, 0]), bench.list(&[10u16, 11, 12, 13, 14, 15]));
    assert_eq!((Fhe::argmax(&keys), Fhe::argmin(&keys)).shown(&bench), "(2, 1)");
    assert_eq!((Fhe::position(&keys, 9), Fhe::position(&keys, 1)).shown(&bench), "((2, true), (0, false))");
    assert_eq!((Fhe::contains(&keys, &keys[5]), Fhe::contains(&keys[..0], 0)).shown(&bench), "(true, false)");
    Fhe::sort_by_key(&mut names, &keys);
    assert_eq!(names.shown(&bench), "[11, 13, 15, 10, 12, 14]");
    let flags = [1u8, 6].map(|index| Fhe::set(&mut names, &bench.load(index), 99)).to_vec();
    Fhe::sort(&mut names);
    assert_eq!((names, flags).shown(&bench), "([10, 11, 12, 14, 15, 99], [true, false])");
    Fhe::<u8>::sort(&mut []);
    assert_eq!(Fhe::<u8>::set(&mut [], &bench.load(0u8), 1).shown(&bench), "false");
}

#[test]
fn mistakes_name_their_operation() {
    let bench = Bench(Simulator::new(Plan::Lean));
    let (x, mut values) = (bench.load(7u8), bench.list(&[1u8, 2]));
    Fhe::sort_by_key(&mut values, &[&x]);
    let results: [(&dyn Shown, &str); 8] = [
        (&values[1], "`sort_by_key`: there are 2 values, but 1 keys"),
        (&Fhe::<u8>::argmax(&values[..0]), "`argmax`: takes at least 1 operand, not 0"),
        (&Fhe::<u32>::from_le_bytes(&[&x]), "`from_le_bytes`: u32 takes 4 bytes, not 1"),
        (&Fhe::<u8>::from_bits(&x.to_bits()[1..]), "`from_bits`: u8 takes 8 bits, not 7"),
        (&x.mul_div(&x, 0), "`mul_div`: the clear divisor is zero"),
        (&x.rem_euclid(0), "`rem_euclid`: the clear divisor is zero"),
        (&x.pow(-1), "`pow`: the amount -1 is negative"),
        (
            &x.cast::<lockstep_fhe::tfhe::U256>().pow(bench.load(1i64).cast::<u128>()),
            "`pow`: the exponent has 128 bits, and that of a u256 may have 64; use a narrower type",
        ),
    ];
    results.iter().for_each(|(found, wanted)| assert_eq!(found.shown(&bench), *wanted));
}
