// The transform's two kinds of arithmetic. Both keep a value in a ulong.
//
// Words take Harvey's lazy butterflies, and stay in [0, 8q) going forward and in [0, 4q) going back; a twiddle is a factor.
// Primes under 2^DOUBLE_BITS take exact `fma` products. Values are then whole doubles under 4q in magnitude, a twiddle is one
// double, and 1/q follows the last.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// Doubles of this size have no fraction.
#define WHOLE 0x1.8p52

typedef struct {
  Modulus m;
  global const ulong *restrict table;
  bool doubles;
  double q, reciprocal;
} Arithmetic;

// x less the multiple of q that is nearest, or nearly so.
INLINE double nearest(double x, const Arithmetic *a) { return fma(WHOLE - fma(x, a->reciprocal, WHOLE), a->q, x); }

// x times a node's twiddle, under q in magnitude.
INLINE double mul_doubles(double x, uint node, const Arithmetic *a) {
  const double w = as_double(a->table[node]), high = x * w;
  return nearest(high, a) + fma(x, w, NEGATE(high));
}

// x times a node's twiddle, in [0, 4q): Shoup's quotient lacks its lowest product and two carries.
INLINE ulong mul_words(ulong x, uint node, const Arithmetic *a) {
  const ulong2 w = ((global const ulong2 *)a->table)[node];
  const uint2 u = as_uint2(x), f = as_uint2(w.x), g = as_uint2(w.y), n = as_uint2(-a->m.q);
  const uint2 t = as_uint2((ulong)u.y * g.y + ((ulong)u.y * g.x >> 32) + ((ulong)u.x * g.y >> 32));
  uint2 rest = as_uint2((ulong)u.x * f.x + (ulong)t.x * n.x);
  rest.y += u.x * f.y + u.y * f.x + t.x * n.y + t.y * n.x;
  return as_ulong(rest);
}

// Doubles stay in range if every other stage is told to `reduce`.
INLINE void butterfly(ulong *u, ulong *v, uint node, const Arithmetic *a, bool forward, bool reduce) {
  const double x = as_double(*u), y = as_double(*v);
  const ulong bound = 4 * a->m.q;
  if (a->doubles && forward) {
    const double s = reduce ? nearest(x, a) : x, t = mul_doubles(y, node, a);
    *u = as_ulong(s + t), *v = as_ulong(s - t);
  } else if (a->doubles) {
    *u = as_ulong(reduce ? nearest(x + y, a) : x + y), *v = as_ulong(mul_doubles(x - y, node, a));
  } else if (forward) {
    const ulong s = under(*u, bound), t = mul_words(*v, node, a);
    *u = s + t, *v = s + bound - t;
  } else {
    const ulong difference = *u + bound - *v;
    *u = under(*u + *v, bound), *v = mul_words(difference, node, a);
  }
}

// Takes in a word of at most 2q.
INLINE ulong enter(ulong x, const Arithmetic *a) {
  return a->doubles ? as_ulong(as_double(x | as_ulong(WHOLE)) - WHOLE) : x;
}

// Gives the canonical residue, times 1/N after an inverse transform.
INLINE ulong leave(ulong x, const Arithmetic *a, bool forward) {
  const ulong q = a->m.q;
  if (!a->doubles) return under(under(forward ? under(x, 4 * q) : mul_words(x, 0, a), 2 * q), q);
  const long y = as_long((forward ? nearest(as_double(x), a) : mul_doubles(as_double(x), 0, a)) + WHOLE) - as_long(WHOLE);
  return y < 0 ? y + q : y;
}
