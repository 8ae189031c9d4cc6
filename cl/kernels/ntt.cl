// The negacyclic number-theoretic transform.
//
// A tile of up to 4096 words goes through its stages in local memory, four at a time in registers. Larger limbs take one
// more launch, for the OUTER stages that span several tiles. Between launches values stay in their arithmetic's own form.
// The second dimension of a grid counts the jobs.
//
// A table has each node's twiddle, and 1/N for node 0. Those of the last round are ordered by node within a work-item's
// subtree, and then by work-item, so that neighbours read neighbouring entries.

#define OUTER (LOG_SIZE - LOG_TILE)
#define TILE (1 << LOG_TILE)
#define ITEMS (TILE / 16)
// A round holds the words that differ in four bits from this one up.
#define LOW_BIT(round) max(LOG_TILE - 4 * (round) - 4, 0)

typedef struct {
  uint from, from_prime, to, prime;
} Transform;

// The stages of 2^count words under node `root`, but for the first `skip`. `last` says that they end at single words.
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

// A source word as a value of at most 2q, through its representative nearest to zero.
INLINE ulong lift(ulong x, ulong from, Modulus m) {
  const bool negative = x > from / 2;
  ulong magnitude = negative ? from - x : x;
  if (from / 4 >= m.q) magnitude = mul_lazy(magnitude, (ulong2)(1, m.ratio), m.q);
  return negative ? 2 * m.q - magnitude : magnitude;
}

#define ARGUMENTS                                                                      \
  global const ulong *from, global ulong *to, global const Transform *restrict jobs,   \
      global const Modulus *restrict moduli, global const ulong *restrict table
// Points the arguments at a job, and does some work in its prime's arithmetic, `a`.
#define FOR_JOB(index, work)                                                                         \
  const Transform job = jobs[index];                                                                 \
  const Modulus m = moduli[job.prime];                                                               \
  from += (size_t)job.from * SIZE, to += (size_t)job.to * SIZE, table += (size_t)job.prime * 2 * SIZE; \
  if (DOUBLE_BITS && m.q >> DOUBLE_BITS == 0) {                                                      \
    const Arithmetic a = {m, table, true, (double)m.q, as_double(table[SIZE])};                      \
    work;                                                                                            \
  } else {                                                                                           \
    const Arithmetic a = {m, table, false, 0, 0};                                                    \
    work;                                                                                            \
  }

// `source` is the prime of a forward transform's input.
INLINE void outer(global const ulong *from, global ulong *to, ulong source, const Arithmetic *a, bool forward) {
  ulong z[1 << OUTER];
  UNROLL for (int e = 0; e < 1 << OUTER; e++) z[e] = from[get_global_id(0) + e * TILE];
  if (forward) UNROLL for (int e = 0; e < 1 << OUTER; e++) z[e] = enter(lift(z[e], source, a->m), a);
  stages(z, OUTER, 0, 1, false, a, forward);
  UNROLL for (int e = 0; e < 1 << OUTER; e++) to[get_global_id(0) + e * TILE] = forward ? z[e] : leave(z[e], a, false);
}

kernel ITEMS_IN_GROUP(ITEMS) void forward_outer(ARGUMENTS) {
  FOR_JOB(get_group_id(1), outer(from, to, moduli[job.from_prime].q, &a, true))
}

kernel ITEMS_IN_GROUP(ITEMS) void inverse_outer(ARGUMENTS) { FOR_JOB(get_group_id(1), outer(to, to, 0, &a, false)) }

// The place in the tile of this work-item's word e.
INLINE int place(int round, int e) {
  const int item = get_local_id(0), low = LOW_BIT(round);
  return (item >> low << (low + 4)) + item % (1 << low) + (e << low);
}

INLINE int cell(int round, int e) {
  return place(round, 0) + place(round, 0) / 16 + (e << LOW_BIT(round)) + (e << LOW_BIT(round)) / 16;
}

// A work-item writes the cells that it last read, so one barrier is enough.
INLINE void exchange(ulong *z, local ulong *cells, int from, int to) {
  UNROLL for (int e = 0; e < 16; e++) cells[cell(from, e)] = z[e];
  SYNC();
  UNROLL for (int e = 0; e < 16; e++) z[e] = cells[cell(to, e)];
}

// In a small tile, the last round leaves out the stages that the one before has done.
INLINE void tile_round(ulong *z, int round, const Arithmetic *a, bool forward) {
  const uint root = (SIZE + get_group_id(0) * TILE + place(round, 0)) >> (LOW_BIT(round) + 4);
  stages(z, 4, round == 2 ? 12 - LOG_TILE : 0, root, round == 2, a, forward);
}

INLINE void forward_rounds(global const ulong *from, global ulong *to, ulong source, const Arithmetic *a, local ulong *cells) {
  to += get_group_id(0) * TILE;
  ulong z[16];
  UNROLL for (int e = 0; e < 16; e++) z[e] = OUTER ? to[place(0, e)] : enter(lift(from[place(0, e)], source, a->m), a);
  UNROLL for (int round = 0; round < 3; round++) {
    tile_round(z, round, a, true);
    exchange(z, cells, round, (round + 1) % 3);
  }
  UNROLL for (int e = 0; e < 16; e++) to[place(0, e)] = leave(z[e], a, true);
}

INLINE void inverse_rounds(global const ulong *from, global ulong *to, const Arithmetic *a, local ulong *cells) {
  from += get_group_id(0) * TILE, to += get_group_id(0) * TILE;
  ulong z[16];
  UNROLL for (int e = 0; e < 16; e++) z[e] = enter(from[place(0, e)], a);
  UNROLL for (int round = 2; round >= 0; round--) {
    exchange(z, cells, (round + 1) % 3, round);
    tile_round(z, round, a, false);
  }
  UNROLL for (int e = 0; e < 16; e++) to[place(0, e)] = OUTER ? z[e] : leave(z[e], a, false);
}

// Tiles take the jobs from the last, so each launch starts with what the one before has left in the cache.
#define BACKWARDS (get_num_groups(1) - 1 - get_group_id(1))

kernel ITEMS_IN_GROUP(ITEMS) void forward_tile(ARGUMENTS) {
  local ulong cells[TILE + TILE / 16];
  FOR_JOB(BACKWARDS, forward_rounds(from, to, moduli[job.from_prime].q, &a, cells))
}

kernel ITEMS_IN_GROUP(ITEMS) void inverse_tile(ARGUMENTS) {
  local ulong cells[TILE + TILE / 16];
  FOR_JOB(BACKWARDS, inverse_rounds(from, to, &a, cells))
}
