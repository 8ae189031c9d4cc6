//! Double-double numbers.
//!
//! They are defined in another crate, where `cargo-semver-checks` does not follow them. So this is their only guard.

use lockstep_fhe::f128::{Complex, F128, Word};

fn real(value: f64) -> F128 {
    F128::from(value)
}

fn complex(re: f64, im: f64) -> Complex {
    Complex::new(real(re), real(im))
}

#[track_caller]
fn assert_close(found: F128, wanted: F128) {
    assert!((found - wanted).abs() < real(1e-30), "{found:?} is not {wanted:?}");
}

#[test]
fn sums_and_products_of_doubles_are_exact() {
    let parts = |x: F128| -> [f64; 2] { [x.hi(), x.lo()] };
    let tiny = 1.0 / (1u64 << 60) as f64;
    let near_one = 1.0 + f64::EPSILON;
    assert_eq!(parts(F128::two_sum(1.0, tiny)), [1.0, tiny]);
    assert_eq!(parts(F128::two_diff(1.0, tiny)), [1.0, -tiny]);
    assert_eq!(
        parts(F128::two_product(near_one, near_one)),
        [1.0 + 2.0 * f64::EPSILON, f64::EPSILON * f64::EPSILON]
    );
    assert_eq!(bytemuck::cast::<F128, [f64; 2]>(F128::two_sum(1.0, tiny)), [1.0, tiny]);

    const CONSTANTS: [F128; 3] = [F128::ZERO, F128::ONE, F128::PI];
    assert_eq!(CONSTANTS.map(F128::hi), [0.0, 1.0, std::f64::consts::PI]);
    assert_eq!(F128::default(), F128::ZERO);
    assert!(F128::ONE < F128::two_sum(1.0, tiny));
    assert!(F128::ONE.is_finite() && !(F128::ONE / F128::ZERO).is_finite());
}

#[test]
fn reals_have_operators_and_functions() {
    let [a, b] = [real(6.0), real(-1.5)];
    assert_eq!([a + b, a - b, a * b, a / b], [4.5, 7.5, -9.0, -4.0].map(real));
    assert_eq!([a.quick_add(b), a.quick_sub(b), -a, b.abs()], [4.5, 7.5, -6.0, 1.5].map(real));
    let mut x = a;
    x += b;
    x *= a;
    x -= a;
    x /= b;
    assert_eq!(x, real(-14.0));

    let angle = F128::PI / a;
    let (sine, cosine) = angle.sin_cos();
    assert_close(sine, real(0.5));
    assert_close(cosine, real(0.75).sqrt());
    assert_close(cosine * cosine, real(0.75));
    assert_eq!((angle.sin(), angle.cos()), (sine, cosine));
}

#[test]
fn words_are_read_as_signed() {
    fn check<W: Word + PartialEq + std::fmt::Debug>(minus_one: W, quarter: W) {
        assert_eq!(F128::from_integer::<W>(minus_one), -F128::ONE);
        assert_eq!(real(-1.25).to_integer::<W>(), minus_one);
        assert_eq!(F128::from_torus::<W>(quarter), real(0.25));
        assert_eq!(real(3.25).to_torus::<W>(), quarter);
    }
    check(u32::MAX, 1 << 30);
    check(u64::MAX, 1 << 62);
    check(u128::MAX, 1 << 126);
    assert_eq!([2.5, 3.5].map(|tie| real(tie).to_integer::<u32>()), [2, 4]);
    assert_eq!((F128::ONE / real(3.0)).to_torus::<u64>(), u64::MAX / 3);
}

#[test]
fn complex_numbers_have_fields_and_operators() {
    const I: Complex = Complex::new(F128::ZERO, F128::ONE);
    let a = Complex { re: real(1.0), im: real(2.0) };
    let b = complex(3.0, -4.0);
    let Complex { re, im } = a * b;
    assert_eq!([re, im], [real(11.0), real(2.0)]);
    assert_eq!([a + b, a - b], [complex(4.0, -2.0), complex(-2.0, 6.0)]);
    assert_eq!([-a, a.conj()], [complex(-1.0, -2.0), complex(1.0, -2.0)]);
    assert_eq!(bytemuck::cast::<Complex, [f64; 4]>(a), [1.0, 0.0, 2.0, 0.0]);

    let mut x = Complex::default();
    x += a;
    x *= I;
    x -= b;
    assert_eq!(x, complex(-5.0, 5.0));
}
