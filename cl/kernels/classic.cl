// The classic blind rotation: for each bit of the key, acc += key * (X^a * acc - acc).

// The top bits of a torus value as a signed integer, ties to even. Doubles do this in fewer instructions than words. The word
// becomes the low half of one, with a bias that wraps whatever would round up out of range. A sum takes that off and rounds.
INLINE double digit(uint word) {
  const double base = 0x1p20 * (1 << DIGIT_BITS), bias = (1 << (DIGIT_BITS - 1)) + 0.5;
  const double biased = as_double(as_ulong(base) | (word + (1u << 31) + (1 << (31 - DIGIT_BITS))));
  return (biased + (0x1p52 - base / 2 - bias)) - (0x1p52 + base / 2);
}

// Coefficient j of a polynomial, for any j: X^N is -1.
INLINE uint coefficient(local const uint *polynomial, uint j) {
  const uint word = polynomial[j % N];
  return j & N ? -word : word;
}

// A work-group takes one ciphertext, from number `first` on. A STAGED build has a feeder too, and room for the accumulator's
// copy. Other builds borrow the cells for that.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void classic(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
             global const double2 *restrict key, global const double2 *restrict nodes, FirstPass first_pass,
             uint dimension, uint first) {
  local double2 cells[(2 + STAGED) * CELLS];
  local ushort powers[MAX_DIMENSION];
  local int error;
#if STAGED
  local Stage stage;
  open_stage(&stage);
#endif
  const int item = own_item(), polynomial = own_polynomial();
  const size_t ciphertext = first + get_group_id(0);
  local uint *copy = (local uint *)(cells + STAGED * 2 * CELLS) + polynomial * (N + TEAM);
  Twiddles w;
  load_twiddles(&w, &first_pass, nodes);

  from += ciphertext * (dimension + 1);
  for (uint i = get_local_id(0); i < dimension; i += get_local_size(0)) powers[i] = power(from[i]);
  const uint body = centred_body(from, dimension, &error);
#if STAGED
  if (get_local_id(0) == FEEDER) for (uint i = 0; i < dimension; i++) feed(&stage, i, key + i * ENTRY);
  if (get_local_id(0) >= FEEDER) return;
#endif
  uint acc[2 * HELD];
  UNROLL for (int e = 0; e < 2 * HELD; e++) acc[e] = start(lookups + ciphertext, body, polynomial, item + e * ITEMS);

  for (uint i = 0; i < dimension; i++) {
    const uint moved = item - powers[i];
    UNROLL for (int e = 0; e < 2 * HELD; e++) copy[item + e * ITEMS] = acc[e];
    SYNC_CHAIN();
    double2 z[HELD];
    UNROLL for (int e = 0; e < HELD; e++)
      z[e] = (double2)(digit(coefficient(copy, moved + e * ITEMS) - acc[e]),
                       digit(coefficient(copy, moved + e * ITEMS + POINTS) - acc[e + HELD]));
#if STAGED
    external_product(z, &stage, i, &w, cells);
#else
    external_product(z, key + i * 4 * POINTS, &w, cells, true);
#endif
    UNROLL for (int e = 0; e < HELD; e++) {
      acc[e] += torus(z[e].x);
      acc[e + HELD] += torus(z[e].y);
    }
    if (!STAGED) SYNC();
  }
  UNROLL for (int e = 0; e < 2 * HELD; e++) extract(lookups + ciphertext, polynomial, item + e * ITEMS, acc[e], to);
}
