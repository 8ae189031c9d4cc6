// The accumulator of a multi-bit blind rotation, which is a chain of external products. It stays in registers, as doubles,
// from the first step to the last. z[e] holds coefficients j and j + POINTS of one polynomial, for j = own_item() + e * ITEMS.

// Sets z to the initial accumulator, for an input ciphertext with this body.
INLINE void start_chain(double2 *z, global const Lookup *lookup, uint body) {
  const int item = own_item(), polynomial = own_polynomial();
  UNROLL for (int e = 0; e < HELD; e++) {
    const int j = item + e * ITEMS;
    const int2 words = (int2)(initial_coefficient(lookup, body, polynomial, j),
                              initial_coefficient(lookup, body, polynomial, j + POINTS));
    z[e] = convert_double2(words) * 0x1p-32;
  }
}

// Replaces z by its gadget decomposition, which an external product takes.
INLINE void take_digits(double2 *z) {
  UNROLL for (int e = 0; e < HELD; e++) z[e] = (double2)(torus_digit(z[e].x), torus_digit(z[e].y));
}

// Rounds the final accumulator to 32-bit torus values, and extracts the results from it.
INLINE void end_chain(const double2 *z, global const Lookup *lookup, global uint *to) {
  uint words[2 * HELD];
  UNROLL for (int e = 0; e < HELD; e++) words[e] = to_torus32(z[e].x), words[HELD + e] = to_torus32(z[e].y);
  sample_extract(lookup, own_polynomial(), own_item(), words, to);
}
