//! Double-double arithmetic on vectors. The scalar type is the case of one lane, and `cl/kernels/f128.cl`
//! mirrors this file operation by operation.
//!
//! The algorithms are Dekker's and Knuth's, as analysed by Joldes, Muller and Popescu in "Tight and rigorous
//! error bounds for basic building blocks of double-word arithmetic". A *rough* pair is one whose low part may
//! have outgrown the last place of its high part. Transforms keep pairs rough until they end.

use pulp::Simd;

/// The high parts, and the low parts.
pub type Pair<S> = [<S as Simd>::f64s; 2];
/// The real parts, and the imaginary parts.
pub type Complex<S> = [Pair<S>; 2];

/// `a + b` exactly.
#[inline(always)]
pub fn two_sum<S: Simd>(s: S, a: S::f64s, b: S::f64s) -> Pair<S> {
    let hi = s.add_f64s(a, b);
    let from_b = s.sub_f64s(hi, a);
    [hi, s.add_f64s(s.sub_f64s(a, s.sub_f64s(hi, from_b)), s.sub_f64s(b, from_b))]
}

/// `a - b` exactly.
#[inline(always)]
pub fn two_diff<S: Simd>(s: S, a: S::f64s, b: S::f64s) -> Pair<S> {
    let hi = s.sub_f64s(a, b);
    let from_b = s.sub_f64s(hi, a);
    [hi, s.sub_f64s(s.sub_f64s(a, s.sub_f64s(hi, from_b)), s.add_f64s(b, from_b))]
}

/// `a * b` exactly.
#[inline(always)]
pub fn two_product<S: Simd>(s: S, a: S::f64s, b: S::f64s) -> Pair<S> {
    let hi = s.mul_f64s(a, b);
    [hi, s.mul_add_f64s(a, b, s.neg_f64s(hi))]
}

/// Dekker's Fast2Sum, which makes a rough pair tidy, exactly. The high part must be a multiple of the low part's last place.
#[inline(always)]
fn tidy<S: Simd>(s: S, [a, b]: Pair<S>) -> Pair<S> {
    let hi = s.add_f64s(a, b);
    [hi, s.sub_f64s(b, s.sub_f64s(hi, a))]
}

#[inline(always)]
fn rough_add<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    let [hi, lo] = two_sum(s, a[0], b[0]);
    [hi, s.add_f64s(lo, s.add_f64s(a[1], b[1]))]
}

#[inline(always)]
fn rough_sub<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    let [hi, lo] = two_diff(s, a[0], b[0]);
    [hi, s.add_f64s(lo, s.sub_f64s(a[1], b[1]))]
}

#[inline(always)]
fn rough_mul<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    let [hi, lo] = two_product(s, a[0], b[0]);
    [hi, s.mul_add_f64s(a[0], b[1], s.mul_add_f64s(a[1], b[0], lo))]
}

/// `-a`.
#[inline(always)]
pub fn neg<S: Simd>(s: S, a: Pair<S>) -> Pair<S> {
    [s.neg_f64s(a[0]), s.neg_f64s(a[1])]
}

/// `a + b`, accurate even when they cancel.
#[inline(always)]
pub fn add<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    let (high, low) = (two_sum(s, a[0], b[0]), two_sum(s, a[1], b[1]));
    let [hi, lo] = tidy(s, [high[0], s.add_f64s(high[1], low[0])]);
    tidy(s, [hi, s.add_f64s(lo, low[1])])
}

/// `a - b`, accurate even when they cancel.
#[inline(always)]
pub fn sub<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    add(s, a, neg(s, b))
}

/// `a + b`, accurate relative to the operands.
#[inline(always)]
pub fn quick_add<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    tidy(s, rough_add(s, a, b))
}

/// `a - b`, accurate relative to the operands.
#[inline(always)]
pub fn quick_sub<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    tidy(s, rough_sub(s, a, b))
}

/// `a * b`.
#[inline(always)]
pub fn mul<S: Simd>(s: S, a: Pair<S>, b: Pair<S>) -> Pair<S> {
    tidy(s, rough_mul(s, a, b))
}

/// Makes any rough complex number tidy, exactly.
#[inline(always)]
pub fn settle<S: Simd>(s: S, [re, im]: Complex<S>) -> Complex<S> {
    [two_sum(s, re[0], re[1]), two_sum(s, im[0], im[1])]
}

/// `a + b`, rough.
#[inline(always)]
pub fn sum<S: Simd>(s: S, a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [rough_add(s, a[0], b[0]), rough_add(s, a[1], b[1])]
}

/// `a - b`, rough.
#[inline(always)]
pub fn difference<S: Simd>(s: S, a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [rough_sub(s, a[0], b[0]), rough_sub(s, a[1], b[1])]
}

/// `a * b`, rough.
#[inline(always)]
pub fn product<S: Simd>(s: S, a: Complex<S>, b: Complex<S>) -> Complex<S> {
    [
        rough_sub(s, rough_mul(s, a[0], b[0]), rough_mul(s, a[1], b[1])),
        rough_add(s, rough_mul(s, a[0], b[1]), rough_mul(s, a[1], b[0])),
    ]
}
