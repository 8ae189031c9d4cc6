// Pointwise arithmetic on RNS limbs, and base conversion. A limb is a row of SIZE residues modulo one prime. A job makes one
// limb, or converts one polynomial, and the grid's second dimension counts the jobs.

// to = factors[0] * a[from[0]] + factors[1] * b[from[1]] + addend, where the indices are rows and the factors are Shoup's.
// A row whose factor is zero is not read. It has the layout of the reference's `Linear`.
typedef struct {
  uint from[2], to, prime;
  ulong factors[2][2], addend;
} Linear;

// to = factor * c[from[2]] + the sum over k < terms of a[from[0] + k * steps[0]] * b[from[1] + k * steps[1]], where the
// indices are rows. If the factor is zero, c is not read. It has the layout of the reference's `Dot`.
typedef struct {
  uint from[3];
  int steps[2];
  uint terms, to, prime;
  ulong factor;
} Dot;

// Reverses the low LOG_SIZE bits of x.
INLINE uint reverse_bits(uint x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
  return as_uint(as_uchar4(x).wzyx) >> (32 - LOG_SIZE);
}

// The index in a limb of this work-item's word e. Words come in consecutive pairs, so that an access moves 16 bytes.
INLINE uint word_index(int e) { return 2 * get_global_id(0) + e % 2 + e / 2 * (2 * SIZE / HELD); }

// Reads words e and e + 1 of a limb after the automorphism X -> X^galois. In NTT form that is a permutation, because word i is
// the polynomial's value at the root with the exponent 2 * reverse_bits(i) + 1.
INLINE ulong2 read_pair(global const ulong *row, int e, uint galois) {
  if (galois == 1) return *(global const ulong2 *)(row + word_index(e));
  return (ulong2)(row[reverse_bits((2 * reverse_bits(word_index(e)) + 1) * galois / 2 % SIZE)],
                  row[reverse_bits((2 * reverse_bits(word_index(e + 1)) + 1) * galois / 2 % SIZE)]);
}

// A linear combination of two limbs, after an automorphism of both. A work-item takes HELD words. It reads them all before it
// writes any, because `to` may be one of the sources.
kernel void linear(global const ulong *a, global const ulong *b, global ulong *to, global const Linear *restrict jobs,
                   global const Modulus *restrict moduli, uint galois) {
  const Linear job = jobs[get_group_id(1)];
  const ulong q = moduli[job.prime].q;
  ulong2 words[HELD / 2][2];
  UNROLL for (int e = 0; e < HELD; e += 2)
    UNROLL for (int side = 0; side < 2; side++)
      words[e / 2][side] =
          job.factors[side][0] ? read_pair((side ? b : a) + (size_t)job.from[side] * SIZE, e, galois) : (ulong2)0;
  UNROLL for (int e = 0; e < HELD; e += 2) {
    ulong2 sum = job.addend;
    UNROLL for (int side = 0; side < 2; side++) {
      const ulong2 factor = (ulong2)(job.factors[side][0], job.factors[side][1]);
      ulong2 term = words[e / 2][side];
      if (factor.x > 1) term = (ulong2)(scale(term.x, factor, q), scale(term.y, factor, q));
      sum = (ulong2)(under(sum.x + term.x, q), under(sum.y + term.y, q));
    }
    *(global ulong2 *)(to + (size_t)job.to * SIZE + word_index(e)) = sum;
  }
}

// A sum of pointwise products, such as the gadget product of key switching. It is summed in 128 bits and reduced once. A
// work-item takes two consecutive words.
kernel void dot_product(global const ulong2 *restrict a, global const ulong2 *restrict b, global const ulong2 *restrict c,
                        global ulong2 *restrict to, global const Dot *restrict jobs,
                        global const Modulus *restrict moduli) {
  const Dot job = jobs[get_group_id(1)];
  const Modulus m = moduli[job.prime];
  const long i = get_global_id(0), row = SIZE / 2;
  a += job.from[0] * row + i;
  b += job.from[1] * row + i;
  const ulong2 added = job.factor ? c[job.from[2] * row + i] : (ulong2)0;
  ulong2 sums[2] = {0, 0};
  _Pragma("unroll 4") for (long k = 0; k < job.terms; k++) {
    const ulong2 x = a[k * job.steps[0] * row], y = b[k * job.steps[1] * row];
    sums[0] = mul_add_wide(sums[0], x.x, y.x), sums[1] = mul_add_wide(sums[1], x.y, y.y);
  }
  to[job.to * row + i] = (ulong2)(reduce_wide(mul_add_wide(sums[0], job.factor, added.x), m),
                                  reduce_wide(mul_add_wide(sums[1], job.factor, added.y), m));
}

// The base conversion of Halevi, Polyakov and Shoup ("An improved RNS variant of the BFV homomorphic encryption scheme"), with
// fixed point in place of its floating point. For each coefficient:
//
//     y[k] = x[k] * factor[k] modulo source prime k
//     v = round(sum of y[k] / q[k]), the overflow: how many times the CRT sum exceeds the product of the source primes
//     result[j] = (sum of y[k] * weights[j][k]) + v * weights[j][sources], modulo target prime j
//
// `how` has the Sources, and then for each target its Modulus and `sources + 1` weights. A job is the first row to read and the
// first row to write. A work-item takes one coefficient, and keeps its y in `scaled`.
kernel ITEMS_IN_GROUP(CONVERT_ITEMS)
void convert(global const ulong *restrict from, global ulong *restrict to, global const Source *restrict how,
             global const uint2 *restrict jobs, uint sources, uint targets, local ulong *scaled) {
  const uint2 job = jobs[get_group_id(1)];
  from += (size_t)job.x * SIZE + get_global_id(0);
  to += (size_t)job.y * SIZE + get_global_id(0);
  scaled += get_local_id(0);
  // The sum is in units of 2^-56. It starts at one half, so that the shift below rounds it.
  ulong overflow = 1ul << 55;
  _Pragma("unroll 4") for (uint k = 0; k < sources; k++) {
    const ulong word = scale(from[k * SIZE], how[k].factor, how[k].m.q);
    scaled[k * CONVERT_ITEMS] = word;
    overflow += fraction(word, how[k].m);
  }
  global const Modulus *target = (global const Modulus *)(how + sources);
  for (uint j = 0; j < targets; j++) {
    global const ulong *weights = (global const ulong *)(target + 1);
    ulong2 sum = mul_add_wide((ulong2)0, overflow >> 56, weights[sources]);
    _Pragma("unroll 4") for (uint k = 0; k < sources; k++) sum = mul_add_wide(sum, scaled[k * CONVERT_ITEMS], weights[k]);
    to[(size_t)j * SIZE] = reduce_wide(sum, *target);
    target = (global const Modulus *)(weights + sources + 1);
  }
}
