// Pointwise work on limbs, and base conversion. The second dimension of a grid counts the jobs.

typedef struct {
  uint from[2], to, prime;
  ulong factors[2][2], addend;
} Linear;

typedef struct {
  uint from[3];
  int steps[2];
  uint terms, to, prime;
  ulong factor;
} Dot;

INLINE uint reversed(uint x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
  return as_uint(as_uchar4(x).wzyx) >> (32 - LOG_SIZE);
}

// A work-item's word e. It takes neighbouring pairs, so that it reads and writes 16 bytes at a time.
INLINE uint held(int e) { return 2 * get_global_id(0) + e % 2 + e / 2 * (2 * SIZE / HELD); }

INLINE ulong2 read_pair(global const ulong *row, int e, uint galois) {
  if (galois == 1) return *(global const ulong2 *)(row + held(e));
  return (ulong2)(row[reversed((2 * reversed(held(e)) + 1) * galois / 2 % SIZE)],
                  row[reversed((2 * reversed(held(e + 1)) + 1) * galois / 2 % SIZE)]);
}

// A work-item takes HELD words, and reads them all before it writes any, since it may work in place.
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
    *(global ulong2 *)(to + (size_t)job.to * SIZE + held(e)) = sum;
  }
}

// A work-item takes a pair of words.
kernel void dot_product(global const ulong2 *restrict a, global const ulong2 *restrict b, global const ulong2 *restrict c,
                        global ulong2 *restrict to, global const Dot *restrict jobs,
                        global const Modulus *restrict moduli) {
  const Dot job = jobs[get_group_id(1)];
  const Modulus m = moduli[job.prime];
  const long i = get_global_id(0), row = SIZE / 2;
  a += job.from[0] * row + i, b += job.from[1] * row + i;
  const ulong2 added = job.factor ? c[job.from[2] * row + i] : (ulong2)0;
  ulong2 sums[2] = {0, 0};
  _Pragma("unroll 4") for (long k = 0; k < job.terms; k++) {
    const ulong2 x = a[k * job.steps[0] * row], y = b[k * job.steps[1] * row];
    sums[0] = accumulate(sums[0], x.x, y.x), sums[1] = accumulate(sums[1], x.y, y.y);
  }
  to[job.to * row + i] = (ulong2)(reduce_wide(accumulate(sums[0], job.factor, added.x), m),
                                  reduce_wide(accumulate(sums[1], job.factor, added.y), m));
}

// `how` has the sources, and then each target's modulus and weights. A work-item keeps a coefficient's scaled sources in local
// memory, and walks over the targets.
kernel ITEMS_IN_GROUP(CONVERT_ITEMS)
void convert(global const ulong *restrict from, global ulong *restrict to, global const Source *restrict how,
             global const uint2 *restrict jobs, uint sources, uint targets, local ulong *scaled) {
  const uint2 job = jobs[get_group_id(1)];
  from += (size_t)job.x * SIZE + get_global_id(0), to += (size_t)job.y * SIZE + get_global_id(0), scaled += get_local_id(0);
  ulong overflow = 1ul << 55;
  _Pragma("unroll 4") for (uint k = 0; k < sources; k++) {
    const ulong word = scale(from[k * SIZE], how[k].factor, how[k].m.q);
    scaled[k * CONVERT_ITEMS] = word;
    overflow += fraction(word, how[k].m);
  }
  global const Modulus *target = (global const Modulus *)(how + sources);
  for (uint j = 0; j < targets; j++) {
    global const ulong *weights = (global const ulong *)(target + 1);
    ulong2 sum = accumulate((ulong2)0, overflow >> 56, weights[sources]);
    _Pragma("unroll 4") for (uint k = 0; k < sources; k++) sum = accumulate(sum, scaled[k * CONVERT_ITEMS], weights[k]);
    to[(size_t)j * SIZE] = reduce_wide(sum, *target);
    target = (global const Modulus *)(weights + sources + 1);
  }
}
