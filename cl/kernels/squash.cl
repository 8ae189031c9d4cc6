// Noise squashing: a programmable bootstrap modulo 2^128, with a double-double FFT. `docs/kernels.md` defines it.
//
// Each step of the blind rotation takes three launches, so that even one ciphertext is spread over many compute units.
// `squash_forward` transforms the gadget digits, `squash_multiply` multiplies them by the key, and `squash_inverse` transforms
// the products back and takes the next step's digits. With few ciphertexts the launches take most of the time, so `squash_between`
// does one step's inverse and the next step's forward transform. A whole step in one kernel would need synchronisation that
// OpenCL does not promise.
//
// An accumulator is a GLWE ciphertext of PARTS polynomials with 128-bit coefficients, the body last. Ciphertext c of a launch
// is row `first + c` of `from`.

// The rows of a GGSW ciphertext, ordered by level from the least significant, and then by polynomial.
#define ROWS (SQUASH_LEVELS * PARTS)
#define WHOLE_TILE ((Stages){0, 10, 1})

// The spectra that pass between launches are in the FFT's own order, so that neither transform needs another exchange. A spectrum has
// the real parts and then the imaginary ones, and each has the first of every work-item's four points, then the second, and so on.
INLINE int spectrum_place(int point) { return point % 4 * ITEMS + point / 4; }
INLINE double4 read_point(global const double2 *point) { return (double4)(point[0], point[TILE]); }
INLINE void write_point(global double2 *point, double4 z) { point[0] = z.lo, point[TILE] = z.hi; }

// One signed gadget digit of a 128-bit value, where level 0 is the least significant. One addition rounds off the low
// SQUASH_DROPPED bits, ties to even, and adds half the base to every digit. That settles all carries between digits, so a digit
// is then its own bits less half the base.
INLINE int gadget_digit(ulong2 word, int level) {
  ulong centre = 0;
  UNROLL for (int i = 1; i <= SQUASH_LEVELS; i++) centre += 1ul << (SQUASH_DROPPED + SQUASH_BITS * i - 65);
  word = add128(word, (ulong2)((1ul << (SQUASH_DROPPED - 1)) - 1 + (word.x >> SQUASH_DROPPED & 1), centre));
  const int shift = SQUASH_DROPPED + SQUASH_BITS * level;
  const uint bits = level ? word.y >> (shift - 64) : word.x >> SQUASH_DROPPED | word.y << (64 - SQUASH_DROPPED);
  return (int)(bits % (1 << SQUASH_BITS)) - (1 << (SQUASH_BITS - 1));
}

// A work-item's part of a polynomial: for each of its four points, the coefficients that are the real and the imaginary part.
#define EACH_WORD UNROLL for (int e = 0; e < 4; e++) UNROLL for (int part = 0; part < 2; part++)
#define COEFFICIENT (place(8, e) + part * TILE)

// Replaces a polynomial of an accumulator by what a step decomposes. That is the polynomial p itself for multi-bit. For classic it
// is X^power * p - p, where `word` is the step's word of the input's mask.
INLINE void product_input(ulong2 words[4][2], global const uint *word, local double2 *cells) {
#if !MULTI_BIT
  // The polynomial is rotated through local memory. A work-item writes the cells that it last read.
  EACH_WORD cells[part * TILE + own_cell(8, e)] = as_double2(words[e][part]);
  SYNC();
  const uint power = mod_switch(*word);
  EACH_WORD {
    const uint j = COEFFICIENT - power;
    const ulong2 moved = as_ulong2(cells[(j & TILE) + cell(j % TILE)]);
    words[e][part] = add128(j & N ? neg128(moved) : moved, neg128(words[e][part]));
  }
#endif
}

// Stores this work-group's polynomial of an accumulator, and every level of the digits that the next step takes from it.
INLINE void store_polynomial(ulong2 words[4][2], global const uint *word, global ulong2 *accumulators,
                             global int *restrict digits, local double2 *cells) {
  const uint polynomial = get_group_id(0), row = polynomial / PARTS * ROWS + polynomial % PARTS;
  EACH_WORD accumulators[polynomial * N + COEFFICIENT] = words[e][part];
  product_input(words, word, cells);
  UNROLL for (int level = 0; level < SQUASH_LEVELS; level++)
    EACH_WORD digits[(row + level * PARTS) * N + COEFFICIENT] = gadget_digit(words[e][part], level);
}

// Sets up the accumulators. A work-group takes one polynomial. The table takes each input m below 16 to m * 2^SQUASH_LOG_DELTA.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_start(global const uint *restrict from, global ulong2 *restrict accumulators, global int *restrict digits,
                  uint dimension, uint first) {
  local double2 cells[2 * TILE];
  local int error;
  from += (size_t)(first + get_group_id(0) / PARTS) * (dimension + 1);
  const uint body = MULTI_BIT ? from[dimension] : centred_body(from, dimension, &error);
  ulong2 words[4][2];
  EACH_WORD {
    const uint input = table_index(COEFFICIENT, body);
    const ulong message = get_group_id(0) % PARTS < PARTS - 1 ? 0 : (ulong)(input % 16) << (SQUASH_LOG_DELTA - 64);
    words[e][part] = (ulong2)(0, input & 16 ? -message : message);
  }
  store_polynomial(words, from, accumulators, digits, cells);
}

// Transforms one row of digits into this work-group's spectrum.
INLINE void forward_digits(int row[4][2], global double2 *restrict spectra, global const double4 *restrict nodes,
                           local double2 *cells) {
  double4 z[4];
  UNROLL for (int e = 0; e < 4; e++) z[e] = (double4)(row[e][0], 0, row[e][1], 0);
  forward_tile(z, WHOLE_TILE, nodes, cells);
  UNROLL for (int e = 0; e < 4; e++) write_point(spectra + get_group_id(0) * N + spectrum_place(place(0, e)), settle(z[e]));
}

// Starts a step. A work-group takes one level of one polynomial of one accumulator.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_forward(global const int *restrict digits, global double2 *restrict spectra, global const double4 *restrict nodes) {
  local double2 cells[2 * TILE];
  int row[4][2];
  EACH_WORD row[e][part] = digits[get_group_id(0) * N + COEFFICIENT];
  forward_digits(row, spectra, nodes, cells);
}

// The inner product of the digits' spectra with one column of a GGSW ciphertext. Both pointers are at one point.
INLINE double4 gadget_product(global const double2 *restrict spectra, global const double *restrict column) {
  double4 total = product(read_point(spectra), load_point(column, 0));
  UNROLL_BY("unroll", "unroll 1") for (int row = 1; row < ROWS; row++)
    total = sum(total, product(read_point(spectra + row * N), load_point(column, row * PARTS * TILE)));
  return total;
}

// A work-item computes one point of one polynomial of the external product. Its work-group spans SHARERS ciphertexts, which
// read the same points of the key. A multi-bit step sums the products with each subset's GGSW ciphertext, each times the
// subset's power of X.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_multiply(global const uint *restrict from, global const double2 *restrict spectra,
                     global const double *restrict key, global const double4 *restrict roots,
                     global double2 *restrict products, uint dimension, uint first, uint step, uint count,
                     uint step_in_key) {
  const uint span = ITEMS / SHARERS, part = get_group_id(0) % PARTS;
  // The last spectra that were made are still in the cache, so they go first.
  const uint c = (get_num_groups(1) - 1 - get_group_id(1)) * SHARERS + get_local_id(0) / span;
  const uint point = get_group_id(0) / PARTS * span + get_local_id(0) % span;
  if (c >= count) return;
  const size_t entry = ROWS * PARTS * 4 * TILE;
  spectra += (size_t)c * ROWS * N + spectrum_place(point);
  key += step_in_key * (MULTI_BIT ? SUBSETS : 1) * entry + part * 4 * TILE + first_double(point);
  double4 total = gadget_product(spectra, key);
  if (MULTI_BIT) {
    const uint4 mask = vload4(step, from + (size_t)(first + c) * (dimension + 1));
    for (int subset = 1; subset < SUBSETS; subset++) {
      const double4 root = roots[subset_power(mask, subset) * exponent(point) % (2 * N)];
      total = sum(total, product(root, gadget_product(spectra, key + subset * entry)));
    }
  }
  write_point(products + (c * PARTS + part) * N + spectrum_place(point), total);
}

// Transforms a polynomial of the products back, and gives that of the next accumulator. Classic adds it to the last one's, and
// multi-bit replaces that.
INLINE void accumulate(ulong2 words[4][2], uint polynomial, global const double2 *restrict products,
                       global const ulong2 *accumulators, global const double4 *restrict nodes, local double2 *cells) {
  double4 z[4];
  UNROLL for (int e = 0; e < 4; e++) z[e] = read_point(products + polynomial * N + spectrum_place(place(0, e)));
  inverse_tile(z, WHOLE_TILE, nodes, cells);
  UNROLL for (int e = 0; e < 4; e++) z[e] = settle(z[e]) * (0x1p128 / TILE);
  EACH_WORD {
    const ulong2 word = to_integer(part ? z[e].hi : z[e].lo);
    words[e][part] = MULTI_BIT ? word : add128(word, accumulators[polynomial * N + COEFFICIENT]);
  }
}

// Ends a step, and takes the digits of the next, which is number `step`. A work-group takes one polynomial of one accumulator.
// After the last step, the input's body stands in for a word of its mask, and nothing reads the digits.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_inverse(global const uint *restrict from, global const double2 *restrict products, global ulong2 *accumulators,
                    global int *restrict digits, global const double4 *restrict nodes, uint dimension, uint first, uint step) {
  local double2 cells[2 * TILE];
  from += (size_t)(first + get_group_id(0) / PARTS) * (dimension + 1);
  ulong2 words[4][2];
  accumulate(words, get_group_id(0), products, accumulators, nodes, cells);
  store_polynomial(words, from + step, accumulators, digits, cells);
}

// Ends a step and starts the next, which is number `step`. It has the work-groups of `squash_forward`, so each level repeats its
// polynomial's inverse transform. They all read the last accumulator, and so the next one goes to another buffer.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_between(global const uint *restrict from, global const double2 *restrict products,
                    global const ulong2 *restrict accumulators, global ulong2 *restrict next, global double2 *restrict spectra,
                    global const double4 *restrict nodes, uint dimension, uint first, uint step) {
  local double2 cells[2 * TILE];
  const uint c = get_group_id(0) / ROWS, level = get_group_id(0) % ROWS / PARTS, polynomial = c * PARTS + get_group_id(0) % PARTS;
  from += (size_t)(first + c) * (dimension + 1);
  ulong2 words[4][2];
  accumulate(words, polynomial, products, accumulators, nodes, cells);
  if (!MULTI_BIT && level == 0) EACH_WORD next[polynomial * N + COEFFICIENT] = words[e][part];
  product_input(words, from + step, cells);
  if (!MULTI_BIT) SYNC();
  int row[4][2];
  EACH_WORD row[e][part] = gadget_digit(words[e][part], level);
  forward_digits(row, spectra, nodes, cells);
}

// Sample extraction. A work-group turns one accumulator into the LWE ciphertext of its constant coefficient.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_extract(global const ulong2 *restrict accumulators, global ulong2 *restrict to, uint first) {
  accumulators += get_group_id(0) * PARTS * N;
  to += (first + get_group_id(0)) * ((PARTS - 1) * N + 1);
  for (uint j = get_local_id(0); j <= (PARTS - 1) * N; j += ITEMS) {
    const ulong2 word = accumulators[j / N * N + -j % N];
    to[j] = j % N ? neg128(word) : word;
  }
}
