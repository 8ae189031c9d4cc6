// TFHE's classic blind rotation. Step i is a CMux: acc += key[i] * (X^a[i] * acc - acc), where key[i] is the GGSW encryption
// of bit i of the small key, a[i] is the input's mask word i after the modulus switch, and key[i] * is the external product.

// The gadget decomposition of a torus value, which has a single level: its top DIGIT_BITS bits as a signed integer, rounded
// with ties to even.
//
// Doubles do this in fewer instructions than integers. The word becomes the low half of a double whose last place is
// 2^(DIGIT_BITS - 32). It is biased first, so that a value that would round up out of range wraps round to the lowest digit.
// One addition then removes the bias and rounds to an integer, and the subtraction leaves the digit.
INLINE double gadget_digit(uint word) {
  const double base = 0x1p20 * (1 << DIGIT_BITS), bias = (1 << (DIGIT_BITS - 1)) + 0.5;
  const double biased = as_double(as_ulong(base) | (word + (1u << 31) + (1 << (31 - DIGIT_BITS))));
  return (biased + (0x1p52 - base / 2 - bias)) - (0x1p52 + base / 2);
}

// Coefficient j of a polynomial modulo X^N + 1, for any j. Going once round the polynomial changes the sign.
INLINE uint coefficient(local const uint *polynomial, uint j) {
  const uint word = polynomial[j % N];
  return j & N ? -word : word;
}

// Work-group g bootstraps ciphertext `first + g`. Each work-item keeps 2 * HELD coefficients of the accumulator in registers,
// and rotates them through a copy in local memory.
//
// A STAGED build is Hopper's. One more work-item, the feeder, brings each key entry to local memory, and the copy has room of
// its own. In other builds the copy shares the FFT's cells, which takes two more barriers a step.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void classic(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
             global const double2 *restrict key, global const double2 *restrict nodes, FirstPass first_pass,
             uint dimension, uint first) {
  local double2 cells[(2 + STAGED) * CELLS + TWIDDLE_CELLS];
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
  load_twiddles(&w, &first_pass, nodes, cells + (2 + STAGED) * CELLS);

  from += ciphertext * (dimension + 1);
  for (uint i = get_local_id(0); i < dimension; i += get_local_size(0)) powers[i] = mod_switch(from[i]);
  const uint body = centred_body(from, dimension, &error);
#if STAGED
  if (get_local_id(0) == FEEDER) for (uint i = 0; i < dimension; i++) feed(&stage, i, key + i * ENTRY);
  if (get_local_id(0) >= FEEDER) return;
#else
  Quads quads;
  read_ahead(&quads, key);
#endif
  uint acc[2 * HELD];
  UNROLL for (int e = 0; e < 2 * HELD; e++)
    acc[e] = initial_coefficient(lookups + ciphertext, body, polynomial, item + e * ITEMS);

  for (uint i = 0; i < dimension; i++) {
    const uint moved = item - powers[i];
    UNROLL for (int e = 0; e < 2 * HELD; e++) copy[item + e * ITEMS] = acc[e];
    SYNC_CHAIN();
    double2 z[HELD];
    UNROLL for (int e = 0; e < HELD; e++)
      z[e] = (double2)(gadget_digit(coefficient(copy, moved + e * ITEMS) - acc[e]),
                       gadget_digit(coefficient(copy, moved + e * ITEMS + POINTS) - acc[e + HELD]));
#if STAGED
    external_product(z, &stage, i, &w, cells);
#else
    external_product(z, key + i * 4 * POINTS, key + min(i + 1, dimension - 1) * 4 * POINTS, &quads, &w, cells, true);
#endif
    UNROLL for (int e = 0; e < HELD; e++) {
      acc[e] += to_torus32(z[e].x);
      acc[e + HELD] += to_torus32(z[e].y);
    }
    if (!STAGED) SYNC();
  }
  sample_extract(lookups + ciphertext, polynomial, item, acc, to);
}
