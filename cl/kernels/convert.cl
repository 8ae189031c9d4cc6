// Conversions between double-doubles and integers, as in the reference's `f128/convert.rs`.
// A ulong2 is a 128-bit integer, low half first.

INLINE ulong2 add128(ulong2 a, ulong2 b) { return (ulong2)(a.x + b.x, a.y + b.y + (a.x + b.x < a.x)); }
INLINE ulong2 neg128(ulong2 a) { return (ulong2)(-a.x, -a.y - (a.x != 0)); }

// Converts a signed integer. It is split into parts of 43, 43 and 42 bits, each of which is exact as a double, and of which
// only the top one has a sign.
INLINE double2 from_integer(ulong2 a) {
  const double top = (double)((long)a.y >> 21) * 0x1p85;
  const double middle = (double)((a.y << 22 | a.x >> 42) % (1ul << 43)) * 0x1p42;
  const double2 upper = two_sum(top, middle);
  return two_sum(upper.x, upper.y + (double)(a.x % (1ul << 42)));
}

// Converts a double that is an integer, modulo 2^128. A NaN or an infinity gives 0, since its exponent shifts every bit out.
INLINE ulong2 wrapped(double whole) {
  const int shift = (int)(as_ulong(whole) >> 52 & 0x7ff) - 1075;
  const long magnitude = shift >= -52 && shift < 128 ? as_ulong(whole) % (1ul << 52) | 1ul << 52 : 0;
  const long mantissa = as_long(whole) < 0 ? -magnitude : magnitude;
  // OpenCL C takes shift counts modulo 64, so this one value serves either half. Selecting needs no branch.
  const ulong up = (ulong)mantissa << shift;
  return (ulong2)(shift < 0 ? (ulong)(mantissa >> -shift) : shift < 64 ? up : 0,
                  shift < 64 ? (ulong)(mantissa >> min(64 - shift, 63)) : up);
}

// Rounds to the nearest integer, ties to even, modulo 2^128. When the high part is halfway between two integers, the sign of
// the low part decides.
INLINE ulong2 to_integer(double2 a) {
  const double whole = rint(a.x), rest = a.x - whole;
  const bool past_the_tie = (rest == 0.5 && a.y > 0) || (rest == -0.5 && a.y < 0);
  return add128(wrapped(whole), wrapped(past_the_tie ? 2 * rest : rint(a.y)));
}

// Reads coefficient i of a buffer. `words` is 1, 2 or 4 for signed integers of that many 32-bit words, or 0 for double-doubles.
INLINE double2 read_coefficient(global const uint *from, size_t i, uint words) {
  if (words == 0) return ((global const double2 *)from)[i];
  if (words == 4) return from_integer(((global const ulong2 *)from)[i]);
  const long value = words == 2 ? ((global const long *)from)[i] : (long)(int)from[i];
  return from_integer(as_ulong2((long2)(value, value >> 63)));
}

INLINE void write_coefficient(global uint *to, size_t i, uint words, double2 value) {
  if (words == 0) ((global double2 *)to)[i] = value;
  else if (words == 4) ((global ulong2 *)to)[i] = to_integer(value);
  else if (words == 2) ((global ulong *)to)[i] = to_integer(value).x;
  else to[i] = (uint)to_integer(value).x;
}
