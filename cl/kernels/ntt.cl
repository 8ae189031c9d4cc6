// The negacyclic number-theoretic transform (NTT) of RNS limbs. A job transforms one limb of SIZE words, and the grid's second
// dimension counts the jobs.
//
// A work-group takes a tile of up to 4096 consecutive words through three rounds. In a round each work-item does four stages
// on 16 words in registers, and between rounds the words are exchanged through local memory. A limb that is larger than a tile
// takes one more launch, for the OUTER stages that pair words of different tiles. Between the two launches, values stay in the
// form that `butterflies.cl` gives them.
//
// The twiddles form a binary tree: block b of stage s has node 2^s + b. A prime's table is indexed by node, and has 1/N at
// index 0. The last round's twiddles are the exception. They are ordered by their node within a work-item's subtree, and then
// by work-item, so that neighbouring work-items read neighbouring entries.

#define OUTER (LOG_SIZE - LOG_TILE)
#define TILE (1 << LOG_TILE)
#define ITEMS (TILE / 16)
// In a round, the indices of a work-item's words differ only in the four bits from this one up.
#define LOW_BIT(round) max(LOG_TILE - 4 * (round) - 4, 0)

// A job takes row `from`, which is modulo prime number `from_prime`, to row `to`, modulo prime number `prime`. The primes may
// differ only in a forward transform. It has the layout of the reference's `NttJob`.
typedef struct {
  uint from, from_prime, to, prime;
} Transform;

// What a transform that ends a ModDown does with its result x: it stores (dividend - x) * factor. The dividend is a row.
typedef struct {
  ulong2 factor;
  ulong dividend, padding;
} Division;

// Does the `count` stages of the subtree under node `root` on the 2^count words of z, leaving out the first `skip` stages.
// `last` says that this is the last round, whose twiddles have their own order.
INLINE void stages(ulong *z, int count, int skip, uint root, bool last, const Arithmetic *a, bool forward) {
  UNROLL for (int i = 0; i < 5; i++) {
    const int stage = forward ? i : 4 - i;
    UNROLL for (int pair = 0; pair < 16; pair++) {
      if (stage < skip || stage >= count || pair >= 1 << count >> 1) continue;
      const int span = 1 << (count - 1 - stage), run = pair / span;
      const uint node = last ? ((1 << stage) + run - 1) * (SIZE / 16) + root : (root << stage) + run;
      butterfly(&z[run * span + pair], &z[run * span + pair + span], node, a, forward, (stage - skip) % 2 == 0);
    }
  }
}

// Lifts a residue modulo the prime `from` to its centred representative, and returns that modulo q, as a value of at most 2q.
INLINE ulong lift(ulong x, ulong from, Modulus m) {
  const bool negative = x > from / 2;
  ulong magnitude = negative ? from - x : x;
  if (from / 4 >= m.q) magnitude = mul_lazy(magnitude, (ulong2)(1, m.ratio), m.q);
  return negative ? 2 * m.q - magnitude : magnitude;
}

#define ARGUMENTS                                                                      \
  global const ulong *from, global ulong *to, global const Transform *restrict jobs,   \
      global const Modulus *restrict moduli, global const ulong *restrict table
#if DOUBLE_BITS
#define IF_SMALL_PRIME(work)                                                    \
  if (m.q >> DOUBLE_BITS == 0) {                                                \
    const Arithmetic a = {m, table, true, (double)m.q, as_double(table[SIZE])}; \
    work;                                                                       \
  } else
#else
#define IF_SMALL_PRIME(work)
#endif
// Moves the kernel's pointers to a job's rows and twiddles, and runs `work` with `a` as the prime's Arithmetic. Each branch has
// its own copy of `work`, so that the choice between words and doubles is a constant inside it.
#define FOR_JOB(index, work)                                                                         \
  const Transform job = jobs[index];                                                                 \
  const Modulus m = moduli[job.prime];                                                               \
  from += (size_t)job.from * SIZE, to += (size_t)job.to * SIZE, table += (size_t)job.prime * 2 * SIZE; \
  IF_SMALL_PRIME(work) {                                                                             \
    const Arithmetic a = {m, table};                                                                 \
    work;                                                                                            \
  }

// Does the OUTER stages, on the word at one place of every tile. `source` is the prime of a forward transform's input.
INLINE void outer_stages(global const ulong *from, global ulong *to, ulong source, const Arithmetic *a, bool forward) {
  ulong z[1 << OUTER];
  UNROLL for (int e = 0; e < 1 << OUTER; e++) z[e] = from[get_global_id(0) + e * TILE];
  if (forward) UNROLL for (int e = 0; e < 1 << OUTER; e++) z[e] = from_residue(lift(z[e], source, a->m), a);
  stages(z, OUTER, 0, 1, false, a, forward);
  UNROLL for (int e = 0; e < 1 << OUTER; e++)
    to[get_global_id(0) + e * TILE] = forward ? z[e] : to_residue(z[e], a, false);
}

kernel ITEMS_IN_GROUP(ITEMS) void forward_outer(ARGUMENTS) {
  FOR_JOB(get_group_id(1), outer_stages(from, to, moduli[job.from_prime].q, &a, true))
}

kernel ITEMS_IN_GROUP(ITEMS) void inverse_outer(ARGUMENTS) {
  FOR_JOB(get_group_id(1), outer_stages(to, to, 0, &a, false))
}

// The index in the tile of this work-item's word e, in a round.
INLINE int place(int round, int e) {
  const int item = get_local_id(0), low = LOW_BIT(round);
  return (item >> low << (low + 4)) + item % (1 << low) + (e << low);
}

// That word's cell in local memory. One cell of padding after every 16 spreads neighbouring work-items over the banks.
INLINE int cell(int round, int e) {
  return place(round, 0) + place(round, 0) / 16 + (e << LOW_BIT(round)) + (e << LOW_BIT(round)) / 16;
}

// Trades the words of round `from` for those of round `to`. A work-item writes only the cells that it last read, so no barrier
// is needed before the writes.
INLINE void exchange(ulong *z, local ulong *cells, int from, int to) {
  UNROLL for (int e = 0; e < 16; e++) cells[cell(from, e)] = z[e];
  SYNC();
  UNROLL for (int e = 0; e < 16; e++) z[e] = cells[cell(to, e)];
}

// Does a round's stages. A tile of under 4096 words has fewer than 12, so its last round skips those that are already done.
INLINE void tile_round(ulong *z, int round, const Arithmetic *a, bool forward) {
  const uint root = (SIZE + get_group_id(0) * TILE + place(round, 0)) >> (LOW_BIT(round) + 4);
  stages(z, 4, round == 2 ? 12 - LOG_TILE : 0, root, round == 2, a, forward);
}

// The forward stages within a tile. The last exchange returns to the first round's order, in which neighbouring work-items
// write neighbouring words.
INLINE void forward_rounds(ulong *z, global const ulong *from, global const ulong *to, ulong source, const Arithmetic *a,
                           local ulong *cells) {
  to += get_group_id(0) * TILE;
  UNROLL for (int e = 0; e < 16; e++)
    z[e] = OUTER ? to[place(0, e)] : from_residue(lift(from[place(0, e)], source, a->m), a);
  UNROLL for (int round = 0; round < 3; round++) {
    tile_round(z, round, a, true);
    exchange(z, cells, round, (round + 1) % 3);
  }
  UNROLL for (int e = 0; e < 16; e++) z[e] = to_residue(z[e], a, true);
}

INLINE void inverse_rounds(global const ulong *from, global ulong *to, const Arithmetic *a, local ulong *cells) {
  from += get_group_id(0) * TILE, to += get_group_id(0) * TILE;
  ulong z[16];
  UNROLL for (int e = 0; e < 16; e++) z[e] = from_residue(from[place(0, e)], a);
  UNROLL for (int round = 2; round >= 0; round--) {
    exchange(z, cells, (round + 1) % 3, round);
    tile_round(z, round, a, false);
  }
  UNROLL for (int e = 0; e < 16; e++) to[place(0, e)] = OUTER ? z[e] : to_residue(z[e], a, false);
}

// The tile kernels take the jobs in the opposite order to the outer kernels. So the second launch of a transform starts with
// the limbs that the first has just left in the cache.
#define BACKWARDS (get_num_groups(1) - 1 - get_group_id(1))

// `dividends` and `divisions` are read only if `divides`. There is then a Division for each job.
kernel ITEMS_IN_GROUP(ITEMS)
void forward_tile(ARGUMENTS, global const ulong *restrict dividends, global const Division *restrict divisions, uint divides) {
  local ulong cells[TILE + TILE / 16];
  ulong z[16];
  FOR_JOB(BACKWARDS, forward_rounds(z, from, to, moduli[job.from_prime].q, &a, cells))
  const uint start = get_group_id(0) * TILE;
  if (divides) {
    const Division division = divisions[BACKWARDS];
    dividends += division.dividend * SIZE + start;
    UNROLL for (int e = 0; e < 16; e++) z[e] = scale(dividends[place(0, e)] + m.q - z[e], division.factor, m.q);
  }
  UNROLL for (int e = 0; e < 16; e++) to[start + place(0, e)] = z[e];
}

kernel ITEMS_IN_GROUP(ITEMS) void inverse_tile(ARGUMENTS) {
  local ulong cells[TILE + TILE / 16];
  FOR_JOB(BACKWARDS, inverse_rounds(from, to, &a, cells))
}
