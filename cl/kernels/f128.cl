// Double-double arithmetic. It mirrors the reference's `f128/lanes.rs` operation by operation, and uses its names. The
// algorithms are Dekker's and Knuth's, as analysed by Joldes, Muller and Popescu in "Tight and rigorous error bounds for basic
// building blocks of double-word arithmetic".
//
// A double2 is a real number: the unevaluated sum of a high part, `.x`, and a low part, `.y`. A double4 is a complex number,
// real part first. A pair is rough if it has not been renormalised, so that its low part may exceed the last place of its
// high part. Transforms keep pairs rough until they end.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// 2Sum: the rounded sum of a and b, and its exact error.
INLINE double2 two_sum(double a, double b) {
  const double hi = a + b, from_b = hi - a;
  return (double2)(hi, (a - (hi - from_b)) + (b - from_b));
}

INLINE double2 two_diff(double a, double b) {
  const double hi = a - b, from_b = hi - a;
  return (double2)(hi, (a - (hi - from_b)) - (b + from_b));
}

// Fast2Mult: the rounded product of a and b, and its exact error.
INLINE double2 two_product(double a, double b) {
  const double hi = a * b;
  return (double2)(hi, fma(a, b, NEGATE(hi)));
}

// Fast2Sum of a pair's two parts, which renormalises it. The high part must be the larger.
INLINE double2 tidy(double2 a) {
  const double hi = a.x + a.y;
  return (double2)(hi, a.y - (hi - a.x));
}

// These three leave their results rough.
INLINE double2 rough_add(double2 a, double2 b) {
  const double2 high = two_sum(a.x, b.x);
  return (double2)(high.x, high.y + (a.y + b.y));
}

INLINE double2 rough_sub(double2 a, double2 b) {
  const double2 high = two_diff(a.x, b.x);
  return (double2)(high.x, high.y + (a.y - b.y));
}

INLINE double2 rough_mul(double2 a, double2 b) {
  const double2 high = two_product(a.x, b.x);
  return (double2)(high.x, fma(a.x, b.y, fma(a.y, b.x, high.y)));
}

// AccurateDWPlusDW, whose relative error stays small even when the operands cancel. That of `quick_add` does not.
INLINE double2 add(double2 a, double2 b) {
  const double2 high = two_sum(a.x, b.x), low = two_sum(a.y, b.y);
  const double2 partial = tidy((double2)(high.x, high.y + low.x));
  return tidy((double2)(partial.x, partial.y + low.y));
}

INLINE double2 sub(double2 a, double2 b) { return add(a, NEGATE_PAIR(b)); }
INLINE double2 quick_add(double2 a, double2 b) { return tidy(rough_add(a, b)); }
INLINE double2 quick_sub(double2 a, double2 b) { return tidy(rough_sub(a, b)); }
INLINE double2 mul(double2 a, double2 b) { return tidy(rough_mul(a, b)); }

// Renormalises a complex number. It takes 2Sum, because after cancellation a rough pair's low part may be the larger.
INLINE double4 settle(double4 a) { return (double4)(two_sum(a.s0, a.s1), two_sum(a.s2, a.s3)); }

// The complex sum, difference and product leave their results rough.
INLINE double4 sum(double4 a, double4 b) { return (double4)(rough_add(a.lo, b.lo), rough_add(a.hi, b.hi)); }
INLINE double4 difference(double4 a, double4 b) { return (double4)(rough_sub(a.lo, b.lo), rough_sub(a.hi, b.hi)); }

// Here `.lo` and `.hi` are OpenCL's names for a vector's halves: the real and the imaginary part.
INLINE double4 product(double4 a, double4 b) {
  return (double4)(rough_sub(rough_mul(a.lo, b.lo), rough_mul(a.hi, b.hi)),
                   rough_add(rough_mul(a.lo, b.hi), rough_mul(a.hi, b.lo)));
}

// The Cooley-Tukey butterfly, (u + w * v, u - w * v).
INLINE void butterfly(double4 *u, double4 *v, double4 w) {
  const double4 turned = product(w, *v);
  *v = difference(*u, turned);
  *u = sum(*u, turned);
}

// The Gentleman-Sande butterfly, (u + v, conj(w) * (u - v)).
INLINE void inverse_butterfly(double4 *u, double4 *v, double4 w) {
  const double4 apart = difference(*u, *v);
  *u = sum(*u, *v);
  *v = product((double4)(w.lo, NEGATE_PAIR(w.hi)), apart);
}

// Spectra are stored in blocks of RUN points. A block has the first double of each of its points, then the second of each, and
// so on, so neighbouring work-items read neighbouring addresses. This returns the index of a point's first double.
INLINE size_t first_double(size_t point) { return point / RUN * 4 * RUN + point % RUN; }

INLINE double4 load_point(global const double *spectra, size_t point) {
  spectra += first_double(point);
  return (double4)(spectra[0], spectra[RUN], spectra[2 * RUN], spectra[3 * RUN]);
}

INLINE void store_point(global double *spectra, size_t point, double4 z) {
  spectra += first_double(point);
  spectra[0] = z.s0, spectra[RUN] = z.s1, spectra[2 * RUN] = z.s2, spectra[3 * RUN] = z.s3;
}
