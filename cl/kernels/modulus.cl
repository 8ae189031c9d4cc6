// Arithmetic modulo a prime of at most 61 bits, as in the reference's `rns/modulus.rs`.
// A factor is a ulong2: a residue, and its Shoup quotient.

#define SIZE (1 << LOG_SIZE)

typedef struct {
  ulong q, ratio, wrap, wrap_quotient;
} Modulus;

// A prime that a conversion starts from, and what its residues are multiplied by first.
typedef struct {
  Modulus m;
  ulong2 factor;
} Source;

// x - bound if that is not negative, or else x.
INLINE ulong under(ulong x, ulong bound) { return (long)(x - bound) < 0 ? x : x - bound; }

// x * w, in [0, 2q), for any x.
INLINE ulong mul_lazy(ulong x, ulong2 w, ulong q) { return x * w.x - mul_hi(x, w.y) * q; }
INLINE ulong scale(ulong x, ulong2 w, ulong q) { return under(mul_lazy(x, w, q), q); }
INLINE ulong reduce(ulong x, Modulus m) { return scale(x, (ulong2)(1, m.ratio), m.q); }

// Sums of products are 128 bits wide, low half first.
INLINE ulong2 accumulate(ulong2 sum, ulong a, ulong b) {
  const ulong low = sum.x + a * b;
  return (ulong2)(low, sum.y + mul_hi(a, b) + (low < sum.x));
}

INLINE ulong reduce_wide(ulong2 x, Modulus m) {
  return under(scale(x.y, (ulong2)(m.wrap, m.wrap_quotient), m.q) + reduce(x.x, m), m.q);
}

// x / q in units of 2^-56.
INLINE ulong fraction(ulong x, Modulus m) { return (x * m.ratio + mul_hi(x, m.wrap_quotient)) >> 8; }
