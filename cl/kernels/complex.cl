// The floating-point graph's complex operations. `docs/arithmetic.md` defines them.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// Complex points in a spectrum.
#define POINTS (N / 2)
// Doubles of this size have no fraction.
#define WHOLE 0x1.8p52
// The double whose last place is 2^-bits.
#define ANCHOR(bits) (WHOLE / (1ul << (bits)))

// i * a.
INLINE double2 turn(double2 a) { return (double2)(NEGATE(a.y), a.x); }

// a * b.
INLINE double2 mul(double2 a, double2 b) {
  return (double2)(fma(NEGATE(a.y), b.y, a.x * b.x), fma(a.y, b.x, a.x * b.y));
}

// a * b + c.
INLINE double2 mul_add(double2 a, double2 b, double2 c) {
  return (double2)(fma(NEGATE(a.y), b.y, fma(a.x, b.x, c.x)), fma(a.y, b.x, fma(a.x, b.y, c.y)));
}

// (u + w * v, u - w * v), the second as twice u less the first.
INLINE void butterfly(double2 *u, double2 *v, double2 w) {
  const double2 x = mul_add(w, *v, *u);
  *v = (double2)(fma(2.0, (*u).x, NEGATE(x.x)), fma(2.0, (*u).y, NEGATE(x.y)));
  *u = x;
}

// (u + v, (u - v) / w), for w on the unit circle.
INLINE void unbutterfly(double2 *u, double2 *v, double2 w) {
  const double2 d = *u - *v;
  *u = *u + *v;
  *v = (double2)(fma(d.y, w.y, d.x * w.x), fma(NEGATE(d.x), w.y, d.y * w.x));
}

// An anchor plus the signed fraction of x, which that sum rounds, ties to even.
INLINE double anchored_fraction(double x, double anchor) { return x - ((x + WHOLE) - (WHOLE + anchor)); }

// The signed fraction of x, rounded to a digit's bits.
INLINE double fraction(double x) { return anchored_fraction(x, ANCHOR(DIGIT_BITS)) - ANCHOR(DIGIT_BITS); }

// x modulo 1, as a 32-bit torus value.
INLINE uint torus(double x) { return (uint)as_ulong(anchored_fraction(x, ANCHOR(32))); }

// Where a key or a bundle keeps a point: neighbouring quads of points lie side by side.
INLINE int place(int point) { return point % 4 * (POINTS / 4) + point / 4; }
