// Sums of pointwise products and of multiples of RNS limbs, each under an automorphism. The types follow the reference's, in
// `kernels/sum.rs`. A job makes one limb, and a work-item takes PAIRS pairs of its words.

// The low word is the row. The high word has the part in 16 bits, and then the source and the shift in 8 each.
typedef uint2 Operand;
// An Operand, and then either another or a residue.
typedef uint4 Term;

// The reference's `SumJob`, and then its modulus.
typedef struct {
  uint to, prime, first, products, multiples, galois;
  ulong constant_term;
  Modulus m;
} SumJob;

typedef global const ulong *Words;

// A call's buffers. Few are chosen among by selection, and many through a table in local memory.
typedef struct {
  Words first, second, third, fourth;
  local const Words *table;
  bool many;
} Sources;

// Reverses the low LOG_SIZE bits of x.
INLINE uint reverse_bits(uint x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
  return as_uint(as_uchar4(x).wzyx) >> (32 - LOG_SIZE);
}

// The word that the automorphism X -> X^galois moves to word i. In NTT form that is a permutation, because word i is the
// polynomial's value at the root with the exponent 2 * reverse_bits(i) + 1. It keeps the words of a pair together.
INLINE uint galois_source(uint i, uint galois) {
  return galois == 1 ? i : reverse_bits((2 * reverse_bits(i) + 1) * galois / 2 % SIZE);
}

// Reads the pair of an operand's words that has word i.
INLINE ulong2 read_pair(Sources from, Operand limb, uint i) {
  const uint part = limb.y % 65536, source = (limb.y >> 16) % 256, shift = limb.y >> 24;
  const Words low = source % 2 ? from.second : from.first, high = source % 2 ? from.fourth : from.third;
  const Words words = (from.many ? from.table[source] : source < 2 ? low : high) + (size_t)limb.x * SIZE;
  // One load serves both cases. With a branch here, each load would wait for the one before it.
  const uint word = (part << (LOG_SIZE - shift)) + (i >> shift);
  const ulong2 pair = ((global const ulong2 *)words)[word / 2];
  return shift == 0 ? pair : word % 2 ? pair.yy : pair.xx;
}

// The terms come after the `count` jobs, in the same buffer.
#define SUM_ARGUMENTS global ulong2 *restrict to, global const SumJob *restrict jobs, uint count, uint together

// Sums are kept in 128 bits, and reduced once. Neighbouring work-groups take the same words of `together` neighbouring jobs, so
// the limbs that those share are read from the cache.
INLINE void sum_terms(SUM_ARGUMENTS, Sources from) {
  const uint index = get_group_id(1) * together + get_group_id(0) % together;
  if (index >= count) return;
  const SumJob job = jobs[index];
  const Modulus m = job.m;
  const uint pair = (uint)get_group_id(0) / together * PAIRS * SUM_ITEMS + get_local_id(0);
  uint words[PAIRS];
  ulong2 sums[PAIRS][2];
  UNROLL for (int e = 0; e < PAIRS; e++) {
    words[e] = galois_source(2 * (pair + e * SUM_ITEMS), job.galois);
    sums[e][0] = sums[e][1] = (ulong2)(job.constant_term, 0);
  }
  global const Term *terms = (global const Term *)(jobs + count) + job.first;
  _Pragma("unroll 2") for (uint k = 0; k < job.products; k++) {
    const Term term = terms[k];
    UNROLL for (int e = 0; e < PAIRS; e++) {
      const ulong2 x = read_pair(from, term.xy, words[e]), y = read_pair(from, term.zw, words[e]);
      sums[e][0] = mul_add_wide(sums[e][0], x.x, y.x), sums[e][1] = mul_add_wide(sums[e][1], x.y, y.y);
    }
  }
  terms += job.products;
  // Most sums have two multiples, so both are read before either is used. An odd one is read twice, and counts once.
  for (uint k = 0; k < job.multiples; k += 2) {
    const Term two[2] = {terms[k], terms[min(k + 1, job.multiples - 1)]};
    const ulong factors[2] = {as_ulong(two[0].zw), k + 1 < job.multiples ? as_ulong(two[1].zw) : 0};
    ulong2 x[2][PAIRS];
    UNROLL for (int side = 0; side < 2; side++)
      UNROLL for (int e = 0; e < PAIRS; e++) x[side][e] = read_pair(from, two[side].xy, words[e]);
    UNROLL for (int side = 0; side < 2; side++)
      UNROLL for (int e = 0; e < PAIRS; e++) {
        sums[e][0] = mul_add_wide(sums[e][0], x[side][e].x, factors[side]);
        sums[e][1] = mul_add_wide(sums[e][1], x[side][e].y, factors[side]);
      }
  }
  UNROLL for (int e = 0; e < PAIRS; e++) {
    const bool narrow = (sums[e][0].y | sums[e][1].y) == 0;
    const ulong2 sum = narrow ? (ulong2)(reduce(sums[e][0].x, m), reduce(sums[e][1].x, m))
                              : (ulong2)(reduce_wide(sums[e][0], m), reduce_wide(sums[e][1], m));
    to[(size_t)job.to * (SIZE / 2) + pair + e * SUM_ITEMS] = words[e] % 2 ? sum.yx : sum;
  }
}

kernel ITEMS_IN_GROUP(SUM_ITEMS)
void sum_of_few(SUM_ARGUMENTS, global const ulong *a, global const ulong *b, global const ulong *c, global const ulong *d) {
  const Sources from = {a, b, c, d, 0, false};
  sum_terms(to, jobs, count, together, from);
}

// Applies a macro to each number under 64, written as two octal digits.
#define EIGHT(F, high) F(high##0) F(high##1) F(high##2) F(high##3) F(high##4) F(high##5) F(high##6) F(high##7)
#define SIXTY_FOUR(F) EIGHT(F, 0) EIGHT(F, 1) EIGHT(F, 2) EIGHT(F, 3) EIGHT(F, 4) EIGHT(F, 5) EIGHT(F, 6) EIGHT(F, 7)
#define DECLARE_SOURCE(n) , global const ulong *source##n
#define LIST_SOURCE(n) table[0##n] = source##n;

kernel ITEMS_IN_GROUP(SUM_ITEMS) void sum_of_many(SUM_ARGUMENTS SIXTY_FOUR(DECLARE_SOURCE)) {
  local Words table[64];
  if (get_local_id(0) == 0) {
    SIXTY_FOUR(LIST_SOURCE)
  }
  SYNC();
  const Sources from = {0, 0, 0, 0, table, true};
  sum_terms(to, jobs, count, together, from);
}
