// Double-double arithmetic, operation by operation as in the reference's `f128/lanes.rs`.
//
// A double2 is a high and a low part. A double4 is a real and an imaginary double2. A rough pair is one whose
// low part may have outgrown the last place of its high part.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

INLINE double2 negate(double2 a) { return (double2)(NEGATE(a.x), NEGATE(a.y)); }

INLINE double2 two_sum(double a, double b) {
  const double hi = a + b, from_b = hi - a;
  return (double2)(hi, (a - (hi - from_b)) + (b - from_b));
}

INLINE double2 two_diff(double a, double b) {
  const double hi = a - b, from_b = hi - a;
  return (double2)(hi, (a - (hi - from_b)) - (b + from_b));
}

INLINE double2 two_product(double a, double b) {
  const double hi = a * b;
  return (double2)(hi, fma(a, b, NEGATE(hi)));
}

INLINE double2 tidy(double2 a) {
  const double hi = a.x + a.y;
  return (double2)(hi, a.y - (hi - a.x));
}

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

INLINE double2 add(double2 a, double2 b) {
  const double2 high = two_sum(a.x, b.x), low = two_sum(a.y, b.y);
  const double2 partial = tidy((double2)(high.x, high.y + low.x));
  return tidy((double2)(partial.x, partial.y + low.y));
}

INLINE double2 sub(double2 a, double2 b) { return add(a, negate(b)); }
INLINE double2 quick_add(double2 a, double2 b) { return tidy(rough_add(a, b)); }
INLINE double2 quick_sub(double2 a, double2 b) { return tidy(rough_sub(a, b)); }
INLINE double2 mul(double2 a, double2 b) { return tidy(rough_mul(a, b)); }

INLINE double4 settle(double4 a) { return (double4)(two_sum(a.s0, a.s1), two_sum(a.s2, a.s3)); }
INLINE double4 sum(double4 a, double4 b) { return (double4)(rough_add(a.lo, b.lo), rough_add(a.hi, b.hi)); }
INLINE double4 difference(double4 a, double4 b) { return (double4)(rough_sub(a.lo, b.lo), rough_sub(a.hi, b.hi)); }

// Here `.lo` and `.hi` are OpenCL's names for a vector's halves: the real and the imaginary part.
INLINE double4 product(double4 a, double4 b) {
  return (double4)(rough_sub(rough_mul(a.lo, b.lo), rough_mul(a.hi, b.hi)),
                   rough_add(rough_mul(a.lo, b.hi), rough_mul(a.hi, b.lo)));
}

INLINE void butterfly(double4 *u, double4 *v, double4 w) {
  const double4 turned = product(w, *v);
  *v = difference(*u, turned);
  *u = sum(*u, turned);
}

INLINE void unbutterfly(double4 *u, double4 *v, double4 w) {
  const double4 apart = difference(*u, *v);
  *u = sum(*u, *v);
  *v = product((double4)(w.lo, negate(w.hi)), apart);
}

// Spectra are stored in runs of RUN points, each of the four doubles side by side.
INLINE size_t first_double(size_t point) { return point / RUN * 4 * RUN + point % RUN; }

INLINE double4 load_point(global const double *spectra, size_t point) {
  spectra += first_double(point);
  return (double4)(spectra[0], spectra[RUN], spectra[2 * RUN], spectra[3 * RUN]);
}

INLINE void store_point(global double *spectra, size_t point, double4 z) {
  spectra += first_double(point);
  spectra[0] = z.s0, spectra[RUN] = z.s1, spectra[2 * RUN] = z.s2, spectra[3 * RUN] = z.s3;
}
