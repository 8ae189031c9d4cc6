// Complex arithmetic for TFHE's FFT, and rounding between doubles and the torus. A double2 is a real and an imaginary part.
//
// Every backend must give the same bits, so each operation and its order are fixed. `docs/arithmetic.md` defines them.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// A polynomial's N real coefficients are folded into this many complex points. Its FFT, or spectrum, has as many.
#define POINTS (N / 2)
// The last place of this double is 1. Adding it to a value under 2^51 in magnitude rounds that to an integer, ties to even.
#define ROUNDER 0x1.8p52
// The last place of this double is 2^-bits, so adding it rounds a value to that many bits after the point.
#define ANCHOR(bits) (ROUNDER / (1ul << (bits)))

INLINE double2 times_i(double2 a) { return (double2)(NEGATE(a.y), a.x); }

// a * b.
INLINE double2 mul(double2 a, double2 b) {
  return (double2)(fma(NEGATE(a.y), b.y, a.x * b.x), fma(a.y, b.x, a.x * b.y));
}

// a * b + c.
INLINE double2 mul_add(double2 a, double2 b, double2 c) {
  return (double2)(fma(NEGATE(a.y), b.y, fma(a.x, b.x, c.x)), fma(a.y, b.x, fma(a.x, b.y, c.y)));
}

// The Cooley-Tukey butterfly, (u + w * v, u - w * v). The second result is 2u less the first, which saves two operations.
INLINE void butterfly(double2 *u, double2 *v, double2 w) {
  const double2 x = mul_add(w, *v, *u);
  *v = (double2)(fma(2.0, (*u).x, NEGATE(x.x)), fma(2.0, (*u).y, NEGATE(x.y)));
  *u = x;
}

// The Gentleman-Sande butterfly, (u + v, (u - v) * conj(w)). It undoes `butterfly`, but for a factor of 2.
INLINE void inverse_butterfly(double2 *u, double2 *v, double2 w) {
  const double2 d = *u - *v;
  *u = *u + *v;
  *v = (double2)(fma(d.y, w.y, d.x * w.x), fma(NEGATE(d.x), w.y, d.y * w.x));
}

// Returns anchor + (x - round(x)). That reduces x modulo 1 into [-1/2, 1/2], and rounds it to the anchor's last place.
// Both roundings take ties to even.
INLINE double wrap(double x, double anchor) { return x - ((x + ROUNDER) - (ROUNDER + anchor)); }

// The gadget decomposition of x modulo 1, which has a single level: a multiple of 2^-DIGIT_BITS in [-1/2, 1/2].
INLINE double torus_digit(double x) { return wrap(x, ANCHOR(DIGIT_BITS)) - ANCHOR(DIGIT_BITS); }

// Returns x modulo 1 in units of 2^-32. The anchor leaves that in the low word of the double.
INLINE uint to_torus32(double x) { return (uint)as_ulong(wrap(x, ANCHOR(32))); }

// The index at which a bootstrap key or a bundle stores a point of a spectrum. A work-item reads four consecutive points, a
// quad. The first points of all quads come first, then the second points, and so on, so neighbouring work-items read
// neighbouring addresses.
INLINE int place(int point) { return point % 4 * (POINTS / 4) + point / 4; }
