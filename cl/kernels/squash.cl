// The 128-bit bootstrap. Each step is three launches, which spread even one ciphertext over many compute units:
// the digits' transforms, their products with the key, and the inverse transforms.
//
// An accumulator is PARTS polynomials of 128-bit values. Ciphertext c of a launch is row `first + c` of `from`.

#define ROWS (SQUASH_LEVELS * PARTS)
#define WHOLE_TILE ((Stages){0, 10, 1})

kernel ITEMS_IN_GROUP(ITEMS)
void squash_start(global const uint *restrict from, global ulong2 *restrict accumulators, uint dimension, uint first) {
  local int error;
  from += (size_t)(first + get_group_id(0)) * (dimension + 1);
  const uint body = MULTI_BIT ? from[dimension] : centred_body(from, dimension, &error);
  for (int j = get_local_id(0); j < PARTS * N; j += ITEMS) {
    const uint input = input_at(j % N, body);
    const ulong message = j < (PARTS - 1) * N ? 0 : (ulong)(input % 16) << (SQUASH_LOG_DELTA - 64);
    accumulators[get_group_id(0) * PARTS * N + j] = (ulong2)(0, input & 16 ? -message : message);
  }
}

// One of a value's signed digits, after rounding with ties to even.
INLINE double digit(ulong2 word, int level) {
  ulong centre = 0;
  UNROLL for (int i = 1; i <= SQUASH_LEVELS; i++) centre += 1ul << (SQUASH_DROPPED + SQUASH_BITS * i - 65);
  word = add128(word, (ulong2)((1ul << (SQUASH_DROPPED - 1)) - 1 + (word.x >> SQUASH_DROPPED & 1), centre));
  const int shift = SQUASH_DROPPED + SQUASH_BITS * level;
  const uint bits = level ? word.y >> (shift - 64) : word.x >> SQUASH_DROPPED | word.y << (64 - SQUASH_DROPPED);
  return (double)((int)(bits % (1 << SQUASH_BITS)) - (1 << (SQUASH_BITS - 1)));
}

// Coefficient j of the polynomial; or for classic, of X^power times the polynomial, less the polynomial.
INLINE ulong2 decomposed(global const ulong2 *restrict polynomial, uint j, uint power) {
  if (MULTI_BIT) return polynomial[j];
  const ulong2 moved = polynomial[(j - power) % N];
  return add128((j - power) & N ? neg128(moved) : moved, neg128(polynomial[j]));
}

// A work-group takes one level of one part of one ciphertext.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_forward(global const uint *restrict from, global const ulong2 *restrict accumulators,
                    global double *restrict digits, global const double4 *restrict nodes,
                    uint dimension, uint first, uint step) {
  local double2 cells[2 * TILE];
  const uint c = get_group_id(0) / ROWS, row = get_group_id(0) % ROWS;
  const uint rotation = power(from[(size_t)(first + c) * (dimension + 1) + step]);
  accumulators += (c * PARTS + row % PARTS) * N;
  double4 z[4];
  UNROLL for (int e = 0; e < 4; e++)
    z[e] = (double4)(digit(decomposed(accumulators, place(8, e), rotation), row / PARTS), 0,
                     digit(decomposed(accumulators, place(8, e) + TILE, rotation), row / PARTS), 0);
  forward_tile(z, WHOLE_TILE, nodes, cells);
  UNROLL for (int e = 0; e < 4; e++) z[e] = settle(z[e]);
  // One more exchange makes neighbours write neighbouring points.
  exchange(z, cells, 0, 8);
  UNROLL for (int e = 0; e < 4; e++) store_point(digits, get_group_id(0) * TILE + place(8, e), z[e]);
}

// The digits times one column of a key entry, at one point.
INLINE double4 dot128(global const double *restrict digits, global const double *restrict column, uint point) {
  double4 total = product(load_point(digits, point), load_point(column, point));
  UNROLL_BY("unroll", "unroll 1") for (int row = 1; row < ROWS; row++)
    total = sum(total, product(load_point(digits, row * TILE + point), load_point(column, row * PARTS * TILE + point)));
  return total;
}

// A work-item makes one point of one part. Its group spans SHARERS ciphertexts, which read the same key points.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_multiply(global const uint *restrict from, global const double *restrict digits,
                     global const double *restrict key, global const double4 *restrict roots,
                     global double *restrict products, uint dimension, uint first, uint step, uint count) {
  const uint span = ITEMS / SHARERS, part = get_group_id(0) % PARTS;
  const uint c = get_group_id(1) * SHARERS + get_local_id(0) / span;
  const uint point = get_group_id(0) / PARTS * span + get_local_id(0) % span;
  if (c >= count) return;
  const size_t entry = ROWS * PARTS * 4 * TILE;
  digits += (size_t)c * ROWS * 4 * TILE;
  key += step * (MULTI_BIT ? SUBSETS : 1) * entry + part * 4 * TILE;
  double4 total = dot128(digits, key, point);
  if (MULTI_BIT) {
    const uint4 mask = vload4(step, from + (size_t)(first + c) * (dimension + 1));
    for (int subset = 1; subset < SUBSETS; subset++) {
      const double4 root = roots[subset_power(mask, subset) * exponent(point) % (2 * N)];
      total = sum(total, product(root, dot128(digits, key + subset * entry, point)));
    }
  }
  store_point(products, (c * PARTS + part) * TILE + point, total);
}

// A work-group takes one part of one ciphertext.
kernel ITEMS_IN_GROUP(ITEMS)
void squash_inverse(global const double *restrict products, global ulong2 *restrict accumulators,
                    global const double4 *restrict nodes) {
  local double2 cells[2 * TILE];
  accumulators += get_group_id(0) * N;
  double4 z[4];
  UNROLL for (int e = 0; e < 4; e++) z[e] = load_point(products, get_group_id(0) * TILE + place(8, e));
  exchange(z, cells, 8, 0);
  inverse_tile(z, WHOLE_TILE, nodes, cells);
  UNROLL for (int e = 0; e < 4; e++) {
    const double4 value = settle(z[e]) * (0x1p128 / TILE);
    UNROLL for (int part = 0; part < 2; part++) {
      const int j = place(8, e) + part * TILE;
      const ulong2 word = to_integer(part ? value.hi : value.lo);
      accumulators[j] = MULTI_BIT ? word : add128(word, accumulators[j]);
    }
  }
}

kernel ITEMS_IN_GROUP(ITEMS)
void squash_extract(global const ulong2 *restrict accumulators, global ulong2 *restrict to, uint first) {
  accumulators += get_group_id(0) * PARTS * N;
  to += (first + get_group_id(0)) * ((PARTS - 1) * N + 1);
  for (uint j = get_local_id(0); j <= (PARTS - 1) * N; j += ITEMS) {
    const ulong2 word = accumulators[j / N * N + -j % N];
    to[j] = j % N ? neg128(word) : word;
  }
}
