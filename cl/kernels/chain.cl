// A multi-bit accumulator, which stays in registers as doubles from the first step to the last.

INLINE void start_chain(double2 *z, global const Lookup *lookup, uint body) {
  const int item = own_item(), polynomial = own_polynomial();
  UNROLL for (int e = 0; e < HELD; e++) {
    const int j = item + e * ITEMS;
    const int2 words = (int2)(start(lookup, body, polynomial, j), start(lookup, body, polynomial, j + POINTS));
    z[e] = convert_double2(words) * 0x1p-32;
  }
}

INLINE void take_digits(double2 *z) {
  UNROLL for (int e = 0; e < HELD; e++) z[e] = (double2)(fraction(z[e].x), fraction(z[e].y));
}

INLINE void end_chain(const double2 *z, global const Lookup *lookup, global uint *to) {
  const int item = own_item(), polynomial = own_polynomial();
  UNROLL for (int e = 0; e < HELD; e++) {
    extract(lookup, polynomial, item + e * ITEMS, torus(z[e].x), to);
    extract(lookup, polynomial, item + e * ITEMS + POINTS, torus(z[e].y), to);
  }
}
