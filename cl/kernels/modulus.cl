// Arithmetic modulo a prime q of at most 61 bits. It mirrors the reference's `rns/modulus.rs`, and uses its names.
//
// A factor is a residue w that is prepared for Shoup's multiplication: the ulong2 (w, floor(w * 2^64 / q)).

#define SIZE (1 << LOG_SIZE)

typedef struct {
  ulong q;
  // floor(2^64 / q), for Barrett's reduction.
  ulong ratio;
  // 2^64 modulo q, as a factor. Its quotient is also the next 64 bits of the ratio.
  ulong wrap, wrap_quotient;
} Modulus;

// A source prime of a base conversion, and the factor by which its residues are multiplied first.
typedef struct {
  Modulus m;
  ulong2 factor;
} Source;

// The conditional subtraction, which takes x from [0, 2 * bound) to [0, bound). The bound is at most 2^63.
INLINE ulong under(ulong x, ulong bound) { return (long)(x - bound) < 0 ? x : x - bound; }

// Shoup's product of any word with a factor. `mul_lazy` leaves it in [0, 2q), and `scale` in [0, q).
INLINE ulong mul_lazy(ulong x, ulong2 w, ulong q) { return x * w.x - mul_hi(x, w.y) * q; }
INLINE ulong scale(ulong x, ulong2 w, ulong q) { return under(mul_lazy(x, w, q), q); }

// Barrett's reduction of any word to [0, q).
INLINE ulong reduce(ulong x, Modulus m) { return scale(x, (ulong2)(1, m.ratio), m.q); }

// Returns sum + a * b in 128 bits, low half first.
INLINE ulong2 mul_add_wide(ulong2 sum, ulong a, ulong b) {
  const ulong low = sum.x + a * b;
  return (ulong2)(low, sum.y + mul_hi(a, b) + (low < sum.x));
}

// Reduces a 128-bit value to [0, q).
INLINE ulong reduce_wide(ulong2 x, Modulus m) {
  return under(scale(x.y, (ulong2)(m.wrap, m.wrap_quotient), m.q) + reduce(x.x, m), m.q);
}

// The fraction x / q of a residue, in units of 2^-56.
INLINE ulong fraction(ulong x, Modulus m) { return (x * m.ratio + mul_hi(x, m.wrap_quotient)) >> 8; }
