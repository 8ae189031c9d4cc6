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

// One polynomial's base conversion: the first row to read and the first to write, where its constants start in the call's table,
// in units of 16 bytes, and the numbers of its source and target primes.
typedef struct {
  uint from, to, constants, sources, targets;
} ConvertJob;

// The conditional subtraction, which takes x from [0, 2 * bound) to [0, bound). The bound is at most 2^63.
INLINE ulong under(ulong x, ulong bound) { return (long)(x - bound) < 0 ? x : x - bound; }

// Shoup's product of any word with a factor. `mul_lazy` leaves it in [0, 2q), and `scale` in [0, q).
INLINE ulong mul_lazy(ulong x, ulong2 w, ulong q) { return x * w.x - mul_hi(x, w.y) * q; }
INLINE ulong scale(ulong x, ulong2 w, ulong q) { return under(mul_lazy(x, w, q), q); }

// Barrett's reduction of any word to [0, q).
INLINE ulong reduce(ulong x, Modulus m) { return scale(x, (ulong2)(1, m.ratio), m.q); }

// Returns sum + a * b in 128 bits, low half first. Both factors are under 2^61, so no column of their 32-bit halves overflows, and
// four products are enough. `mul_hi` and a comparison for the carry would take twice as long.
INLINE ulong2 mul_add_wide(ulong2 sum, ulong a, ulong b) {
  const uint2 x = as_uint2(a), y = as_uint2(b), low = as_uint2(sum.x);
  const uint2 first = as_uint2((ulong)x.x * y.x + low.x);
  const uint2 second = as_uint2((ulong)x.x * y.y + (ulong)x.y * y.x + first.y + low.y);
  return (ulong2)(as_ulong((uint2)(first.x, second.x)), sum.y + (ulong)x.y * y.y + second.y);
}

// Reduces a 128-bit value to [0, q).
INLINE ulong reduce_wide(ulong2 x, Modulus m) {
  return under(scale(x.y, (ulong2)(m.wrap, m.wrap_quotient), m.q) + reduce(x.x, m), m.q);
}

// The fraction x / q of a residue, in units of 2^-56.
INLINE ulong fraction(ulong x, Modulus m) { return (x * m.ratio + mul_hi(x, m.wrap_quotient)) >> 8; }
