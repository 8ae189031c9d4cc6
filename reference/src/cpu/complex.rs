//! The floating-point graph's complex operations, on vectors. `docs/arithmetic.md` defines them.

use pulp::Simd;

/// A vector of complex numbers: the real parts, then the imaginary parts.
pub(super) type Complex<S> = [<S as Simd>::f64s; 2];

/// Doubles of this size have no fraction.
const WHOLE: f64 = 1.5 * (1u64 << 52) as f64;

#[inline(always)]
pub(super) fn splat<S: Simd>(s: S, [re, im]: [f64; 2]) -> Complex<S> {
    [s.splat_f64s(re), s.splat_f64s(im)]
}

/// `i * a`.
#[inline(always)]
pub(super) fn turn<S: Simd>(s: S, [re, im]: Complex<S>) -> Complex<S> {
    [s.neg_f64s(im), re]
}

/// `a * b`.
#[inline(always)]
pub(super) fn mul<S: Simd>(s: S, a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [
        s.negate_mul_add_f64s(a[1], b[1], s.mul_f64s(a[0], b[0])),
        s.mul_add_f64s(a[1], b[0], s.mul_f64s(a[0], b[1])),
    ]
}

/// `a * b + c`.
#[inline(always)]
pub(super) fn mul_add<S: Simd>(s: S, a: Complex<S>, b: Complex<S>, c: Complex<S>) -> Complex<S> {
    [
        s.negate_mul_add_f64s(a[1], b[1], s.mul_add_f64s(a[0], b[0], c[0])),
        s.mul_add_f64s(a[1], b[0], s.mul_add_f64s(a[0], b[1], c[1])),
    ]
}

/// `(u + w * v, u - w * v)`, the second as twice `u` less the first.
#[inline(always)]
pub(super) fn butterfly<S: Simd>(s: S, u: Complex<S>, v: Complex<S>, w: Complex<S>) -> [Complex<S>; 2] {
    let (x, two) = (mul_add(s, w, v, u), s.splat_f64s(2.0));
    [x, [s.mul_add_f64s(two, u[0], s.neg_f64s(x[0])), s.mul_add_f64s(two, u[1], s.neg_f64s(x[1]))]]
}

/// `(u + v, (u - v) / w)`, for `w` on the unit circle: twice the inverse of [`butterfly`].
#[inline(always)]
pub(super) fn unbutterfly<S: Simd>(s: S, u: Complex<S>, v: Complex<S>, w: Complex<S>) -> [Complex<S>; 2] {
    let (re, im) = (s.sub_f64s(u[0], v[0]), s.sub_f64s(u[1], v[1]));
    [
        [s.add_f64s(u[0], v[0]), s.add_f64s(u[1], v[1])],
        [
            s.mul_add_f64s(im, w[1], s.mul_f64s(re, w[0])),
            s.negate_mul_add_f64s(re, w[1], s.mul_f64s(im, w[0])),
        ],
    ]
}

/// The double whose last place is 2^-`bits`.
#[inline(always)]
fn anchor(bits: u32) -> f64 {
    WHOLE / (1u64 << bits) as f64
}

/// `anchor(bits)` plus the signed fraction of `x`, which that sum rounds to `bits` bits, ties to even.
#[inline(always)]
fn anchored_fraction<S: Simd>(s: S, x: S::f64s, bits: u32) -> S::f64s {
    let whole = s.add_f64s(x, s.splat_f64s(WHOLE));
    s.sub_f64s(x, s.sub_f64s(whole, s.splat_f64s(WHOLE + anchor(bits))))
}

/// The signed fraction of `x`, rounded to `bits` bits.
#[inline(always)]
pub(super) fn fraction<S: Simd>(s: S, x: S::f64s, bits: u32) -> S::f64s {
    s.sub_f64s(anchored_fraction(s, x, bits), s.splat_f64s(anchor(bits)))
}

/// `x` modulo 1, as 32-bit torus values.
#[inline(always)]
pub(super) fn torus<S: Simd, const L: usize>(s: S, x: S::f64s) -> [u32; L] {
    let bits: [u64; L] = bytemuck::cast(anchored_fraction(s, x, 32));
    let mut words = [0; L];
    for (word, bits) in words.iter_mut().zip(bits) {
        *word = bits as u32;
    }
    words
}

/// The vector of `convert` applied to each of `values`.
#[inline(always)]
pub(super) fn vector<S: Simd, T: Copy, const L: usize>(
    values: &[T; L],
    convert: impl Fn(T) -> f64,
) -> S::f64s {
    let mut lanes = [0.0; L];
    for (lane, &value) in lanes.iter_mut().zip(values) {
        *lane = convert(value);
    }
    bytemuck::cast(lanes)
}
