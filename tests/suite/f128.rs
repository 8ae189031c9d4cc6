//! Double-double arithmetic, its conversions and its twiddles, against big numbers.

use std::hint::black_box;

use bytemuck::cast_slice;
use lockstep_fhe::Device;
use lockstep_fhe::f128::{Complex, F128};
use lockstep_fhe::unstable::{BigInt, backend};
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::fourier::interleave;
use lockstep_reference::kernels::Probe;
use lockstep_reference::twiddles::{WIDE_NODES, WIDE_ROOTS};
use lockstep_reference::{HostCall, HostRows};

use crate::common::{Numbers, on_every_backend, size};
use crate::oracle::reals::{PI, POINT, exact, mul, of_double, one, sin_cos, units};

on_every_backend!(the_devices_arithmetic_has_the_scalar_types_bits);

/// Pairs of operands: of any sizes, with the largest low parts, and nearly cancelling.
fn operands(count: usize) -> Vec<[F128; 2]> {
    let mut numbers = Numbers::new(20);
    let mut real = || {
        let [hi, lo] = [(); 2]
            .map(|()| f64::from_bits(1023 << 52 | numbers.word() >> [12, 12, 20, 60][numbers.below(4)]));
        let sign = |bit: usize| if bit == 0 { 1.0 } else { -1.0 };
        let lo = sign(numbers.below(2)) * (3.0 - lo) * 2f64.powi(-54 - [0, 0, 1, 30][numbers.below(4)]);
        let scale = sign(numbers.below(2)) * 2f64.powi([0, 0, 1, 20, -53][numbers.below(5)]);
        F128::two_sum(hi * scale, lo * scale)
    };
    let pair = |i: usize| {
        let (a, b) = (real(), real());
        [
            a,
            if i.is_multiple_of(4) {
                F128::two_sum(-a.hi(), a.hi() * b.hi().fract() * 2f64.powi(-52))
            } else {
                b
            },
        ]
    };
    (0..count).map(pair).collect()
}

/// Checks an operation's largest error, which `error` gives in units of 2^-106.
fn bound(name: &str, limit: f64, error: impl Fn(F128, F128, &BigInt, &BigInt) -> f64) {
    let errors = operands(size(40_000, 400_000)).into_iter().map(|[a, b]| error(a, b, &exact(a), &exact(b)));
    let largest = errors.fold(0.0, f64::max);
    println!("{name}: {largest:.2} of {limit}");
    assert!(largest <= limit, "{name} is off by {largest}");
}

/// The error of a result, which must be tidy, relative to a size.
fn off(found: F128, wanted: &BigInt, size: &BigInt) -> f64 {
    assert_eq!(found.hi() + found.lo(), found.hi());
    units(&(exact(found) - wanted), size)
}

fn relative(found: F128, wanted: BigInt) -> f64 {
    off(found, &wanted, &wanted)
}

#[test]
fn each_operation_keeps_its_stated_bound() {
    let both = |x: &BigInt, y: &BigInt| BigInt::from(x.magnitude() + y.magnitude());
    bound("two_sum", 0.0, |a, b, _, _| {
        relative(F128::two_sum(a.hi(), b.lo()), of_double(a.hi()) + of_double(b.lo()))
    });
    bound("two_diff", 0.0, |a, b, _, _| {
        relative(F128::two_diff(a.lo(), b.hi()), of_double(a.lo()) - of_double(b.hi()))
    });
    bound("two_product", 0.0, |a, b, _, _| {
        relative(F128::two_product(a.hi(), b.hi()), mul(&of_double(a.hi()), &of_double(b.hi())))
    });
    bound("+", 4.0, |a, b, x, y| relative(a + b, x + y));
    bound("-", 4.0, |a, b, x, y| relative(a - -b, x + y));
    bound("quick_add", 4.0, |a, b, x, y| off(a.quick_add(b), &(x + y), &both(x, y)));
    bound("quick_sub", 4.0, |a, b, x, y| off(a.quick_sub(-b), &(x + y), &both(x, y)));
    bound("*", 7.0, |a, b, x, y| relative(a * b, mul(x, y)));
    bound("/", 12.0, |a, b, x, y| relative(a / b, (x << POINT) / y));
    bound("sqrt", 4.0, |a, _, x, _| relative(a.abs().sqrt(), (x.magnitude() << POINT).sqrt().into()));
    bound("complex *", 12.0, |a, b, x, y| {
        let found = Complex::new(a, b) * Complex::new(b, -a).conj();
        let size = mul(x, x) + mul(y, y);
        off(found.re, &BigInt::ZERO, &size).max(off(found.im, &size, &size))
    });
}

#[test]
fn sines_and_cosines_keep_their_stated_bound() {
    let near_turns = (-200..200).map(|k| F128::PI * F128::from(f64::from(k) * 1234.25));
    let angles =
        operands(3000).into_iter().flat_map(|[a, b]| [a * F128::from(0.4), b * F128::from(2f64.powi(18))]);
    let errors = angles.chain(near_turns).flat_map(|angle| {
        let found: [F128; 2] = angle.sin_cos().into();
        assert_eq!(found, [angle.sin(), angle.cos()]);
        found.into_iter().zip(sin_cos(&exact(angle))).map(|(found, wanted)| off(found, &wanted, &one()))
    });
    let largest = errors.fold(0.0, f64::max);
    println!("sin_cos: {largest:.2} of 8");
    assert!(largest <= 8.0 && relative(F128::PI, PI.clone()) < 1.0);
}

#[test]
fn every_twiddle_is_right_to_104_bits() {
    // Node n of stage s is at the angle π (1/4 + its other bits, reversed) / 2^s.
    let nodes = WIDE_NODES.iter().zip(0u32..).skip(1).map(|(&node, n)| {
        (
            node,
            (&*PI * (1 + 4 * (n - (1 << n.ilog2())).reverse_bits().unbounded_shr(32 - n.ilog2())))
                >> (n.ilog2() + 2),
        )
    });
    let roots = WIDE_ROOTS.iter().zip(0u32..).map(|(&root, k)| (root, &*PI * k / 2048));
    let errors = nodes.chain(roots).map(|(found, angle)| {
        let [sin, cos] = sin_cos(&angle);
        off(found.re, &cos, &one()).max(off(found.im, &sin, &one()))
    });
    let largest = errors.fold(0.0, f64::max);
    println!("twiddles: {largest:.2} of 4");
    assert!(largest <= 4.0);
}

#[test]
fn order_and_the_assigning_operators_follow_the_exact_values() {
    for [a, b] in operands(4000) {
        assert_eq!(a.partial_cmp(&-b), exact(a).partial_cmp(&-exact(b)));
        let mut x = a;
        x += b;
        x *= b;
        x -= a;
        x /= b;
        assert_eq!(x, ((a + b) * b - a) / b);
        let (z, w) = (Complex::new(a, b), Complex::new(b, b));
        assert_eq!((z + w, z - w), (Complex::new(a + b, b + b), -Complex::new(b - a, F128::ZERO)));
    }
}

#[test]
fn values_that_are_not_finite_stay_so_and_convert_to_zero() {
    let (one, huge) = (F128::ONE, F128::from(f64::MAX));
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(F128::from);
    let results =
        odd.into_iter().flat_map(|x| [x, x + one, one - x, x * one, x / one, one / x, x.sqrt(), x.sin()]);
    for x in
        results.chain([huge + huge, huge * huge, one / F128::ZERO, (-one).sqrt(), F128::from(1e13).cos()])
    {
        assert!(!x.is_finite() && x.to_integer::<u128>() == 0 && x.to_torus::<u32>() == 0, "{x:?}");
    }
    let tiny = F128::from(black_box(5e-324));
    assert_eq!(((tiny + tiny).hi(), F128::ZERO.sqrt()), (1e-323, F128::ZERO));
}

/// -1, the bounds, and every power of two with its neighbours, of either sign.
pub fn edge_words() -> impl Iterator<Item = u128> {
    (0..128)
        .flat_map(|bit| [(1u128 << bit) - 1, 1 << bit, (1 << bit) + 1])
        .flat_map(|word| [word, word.wrapping_neg()])
}

#[test]
fn words_convert_exactly_as_signed_integers_and_as_torus_values() {
    macro_rules! check {
        ($($unsigned:ty, $signed:ty;)*) => {$(
            for word in edge_words().map(|word| word as $unsigned) {
                let (integer, torus, wanted) = (F128::from_integer(word), F128::from_torus(word), BigInt::from(word as $signed) << POINT);
                assert_eq!((exact(integer), exact(torus) << <$unsigned>::BITS), (wanted.clone(), wanted));
                assert_eq!((integer.to_integer(), torus.to_torus()), (word, word));
            }
        )*};
    }
    check!(u32, i32; u64, i64; u128, i128;);
    let mut numbers = Numbers::new(21);
    for word in (0..20_000).map(|i| ((numbers.wide() as i128) >> (i % 128)) as u128) {
        assert!(relative(F128::from_integer(word), BigInt::from(word as i128) << POINT) <= 2.0);
    }
}

/// Values at and beside ties, and past every word's range.
pub fn awkward_reals() -> Vec<F128> {
    let highs = [0.0, 0.5, 1.5, 2.5, 0.499_999_999_999_999_94, 7.25, 2f64.powi(51) + 0.5].into_iter();
    let highs = highs.chain([31, 32, 52, 53, 63, 64, 100, 127, 128, 150, 181, 300].map(|bit| 2f64.powi(bit)));
    let lows = [0.0, 1e-30, 0.25, 0.5, 1.0, 1.5, 2.5, 1e9 + 0.5, 3e29];
    let sums = highs
        .flat_map(|hi| lows.into_iter().flat_map(move |lo| [F128::two_sum(hi, lo), F128::two_diff(hi, lo)]));
    sums.flat_map(|x| [x, -x]).collect()
}

#[test]
fn the_way_back_rounds_to_nearest_even_and_wraps() {
    let nearest = |x: BigInt| {
        let rounded = (&x + (one() >> 1) - i32::from(!x.bit(POINT as u64))) >> POINT;
        u128::try_from(rounded & BigInt::from(u128::MAX)).unwrap()
    };
    for x in awkward_reals().into_iter().chain(operands(2000).into_iter().flatten()) {
        let wanted = nearest(exact(x));
        assert_eq!(
            (x.to_integer(), x.to_integer(), x.to_integer()),
            (wanted, wanted as u64, wanted as u32),
            "{x:?}"
        );
        let wanted = [128, 64, 32].map(|bits| nearest(exact(x) << bits));
        assert_eq!(
            (x.to_torus(), x.to_torus(), x.to_torus()),
            (wanted[0], wanted[1] as u64, wanted[2] as u32),
            "{x:?}"
        );
    }
}

fn the_devices_arithmetic_has_the_scalar_types_bits(device: &Device) {
    let mut pairs = operands(4096);
    let odd = [0.0, -0.0, 5e-324, -3e-310, 1e-300, f64::MAX, f64::INFINITY, f64::NAN].map(F128::from);
    for row in pairs.chunks_mut(128) {
        (0..64).for_each(|i| row[i] = [odd[i / 8], odd[i % 8]]);
    }
    let scalar = |(i, &[a, b]): (usize, &[F128; 2])| match i / 128 % 4 {
        0 => Complex::new(F128::two_sum(a.hi(), b.hi()), F128::two_diff(a.hi(), b.hi())),
        1 => Complex::new(a + b, a - b),
        2 => Complex::new(a.quick_add(b), a.quick_sub(b)),
        _ => Complex::new(F128::two_product(a.hi(), b.hi()), a * b),
    };
    let mut wanted: Vec<_> = pairs.iter().enumerate().map(scalar).collect();
    interleave(&mut wanted, true);
    let wanted = HostRows::new(&wanted, 1024);
    let mut points: Vec<Complex> = cast_slice(&pairs).to_vec();
    interleave(&mut points, true);
    let sample = HostCall::new(Probe, [HostRows::new(&points, 1024)], HostRows::blank(32, 1024));
    let cpus: Vec<_> = Level::available().into_iter().map(|level| Cpu::with(level, 1).unwrap()).collect();
    for backend in cpus.iter().map(|cpu| cpu as _).chain([&**backend(device)]) {
        assert_eq!(sample.run(backend, None).unwrap().difference(&wanted, true), None, "{}", backend.name());
    }
}
