// A wave of multi-bit blind rotations in one launch, with a work-group on each compute unit. The first `count` groups run a chain
// each. The other groups' warps, and `beside` more in each of those, make the bundles a few steps ahead, into a ring that stays
// in the cache.
//
// Work-groups wait for each other, so all must run at once. OpenCL does not promise that. If a wait goes on too long, the
// wave is given up: every wait ends, the kernel runs to its end on wrong bundles, and `rescue.cl` then does the batch again.
//
// A place in the ring changes hands twice in each use, and both times with a release and an acquire at the scope of the GPU.
// Makers release `made` after their stores, and a feeder acquires it before its copy. A feeder's work-group releases `copied`
// after the copy, and makers acquire it before they store over the same place.

// A job is one quad of one step's bundles.
#define JOBS (POINTS / 4)
// A wait is given up after this many polls, which take a fifth of a second. A step takes microseconds.
#define PATIENCE (1 << 18)
// A count with this bit set ends every wait for it.
#define GIVEN_UP (1u << 30)

// `made` counts a step's finished jobs, and `copied` the chains that have its bundles. The first step's `taken` counts the jobs
// of all steps that have been started. Each count has its own line of the cache.
typedef struct {
  uint made[32], copied[32], taken[32];
} Progress;

// Resets the progress, and lists the powers by step, ciphertext and half. The second dimension counts the steps. Once a wave
// has stalled, later ones are given up from the start.
kernel void multi_bit_prepare(global const uint *restrict from, global ushort8 *restrict powers, global Progress *progress,
                              global const uint *stalled, uint dimension, uint first, uint count) {
  const uint i = get_global_id(0), step = get_group_id(1);
  from += (size_t)(first + min(i / 2, count - 1)) * (dimension + 1);
  powers[step * get_global_size(0) + i] = half_of_powers(vload4(step, from), i % 2);
  if (i == 0) progress[step].made[0] = progress[step].copied[0] = *stalled ? GIVEN_UP : 0, progress[step].taken[0] = 0;
}

// Where a wave's work-groups meet.
typedef struct {
  volatile global Progress *progress;
  volatile global uint *stalled;
  uint steps, count, depth;
} Wave;

INLINE void give_up(Wave wave) {
  atomic_or(wave.stalled, 1);
  _Pragma("unroll 1") for (uint step = 0; step < wave.steps; step++) {
    atomic_or(wave.progress[step].made, GIVEN_UP);
    atomic_or(wave.progress[step].copied, GIVEN_UP);
  }
}

INLINE uint load_relaxed(volatile global const uint *count) {
  uint value;
  __asm__ volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(count) : "memory");
  return value;
}

INLINE uint load_acquire(volatile global const uint *count) {
  uint value;
  __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(count) : "memory");
  return value;
}

INLINE void add_release(volatile global uint *count) {
  __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(count) : "memory");
}

INLINE uint from_first_lane(uint x) {
  __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(x));
  return x;
}

// Counts a job, once all that the warp has written can be seen.
INLINE void announce(volatile global Progress *progress) {
  SYNC_WARP();
  if (LANE == 0) add_release(progress->made);
}

// Announces the warp's last job, if it has had one, and waits until this step's place in the ring is free.
//
// One fence is both the acquire for the load before it and the release for the count after it. Only the first lane fences. The
// other lanes' stores are ordered after it by the `SYNC_WARP` in `make_tile`.
INLINE void hand_over(Wave wave, uint finished, uint step) {
  volatile global uint *copied = wave.progress[max(step, wave.depth) - wave.depth].copied;
  const uint seen = step >= wave.depth ? load_relaxed(copied) : wave.count;
  SYNC_WARP();
  if (LANE == 0) {
    __asm__ volatile("fence.acq_rel.gpu;" ::: "memory");
    if (finished < wave.steps)
      __asm__ volatile("red.relaxed.gpu.global.add.u32 [%0], 1;" ::"l"(wave.progress[finished].made) : "memory");
  }
  if (seen < wave.count) {
    for (uint asked = 0; load_relaxed(copied) < wave.count; asked++) {
      if (asked == PATIENCE) give_up(wave);
      __asm__ volatile("nanosleep.u32 200;" ::: "memory");
    }
    load_acquire(copied);
  }
}

// A warp takes jobs in order until none is left. It announces each while the key for the next is on its way.
INLINE void make_bundles(global const uint4 *restrict all_powers, global const double2 *restrict key, local const double2 *roots,
                         global double2 *ring, Wave wave) {
  volatile global Progress *progress = wave.progress;
  const uint steps = wave.steps, count = wave.count, depth = wave.depth, tiles = (count + 15) / 16;
  uint job = LANE ? 0 : atomic_inc(progress->taken), finished = steps;
  while ((job = from_first_lane(job)) < steps * JOBS) {
    const uint step = job / JOBS, quad = job % JOBS;
    global const uint4 *powers = all_powers + step * tiles * 32 + LANE / 2;
    uint4 next[2] = {powers[0], powers[16]};
    Fragments fragments;
    load_fragments(&fragments, key, step, quad);
    hand_over(wave, finished, step);
    sign_fragments(&fragments);

    global double2 *bundles = ring + step % depth * count * ENTRY;
    for (int left = count; left > 0; left -= 16, bundles += 16 * ENTRY) {
      const uint4 halves[2] = {next[0], next[1]};
      if (left > 16) powers += 32, next[0] = powers[0], next[1] = powers[16];
      else if (LANE == 0) job = atomic_inc(progress->taken);
      make_tile(halves, &fragments, roots, quad, bundles, left);
    }
    finished = step;
  }
  if (finished < steps) announce(progress + finished);
}

INLINE void feed_bundles(local Stage *stage, global const double2 *ring, Wave wave) {
  for (uint step = 0; step < wave.steps; step++) {
    for (uint asked = 0; load_acquire(wave.progress[step].made) < JOBS; asked++)
      if (asked == PATIENCE) give_up(wave);
    // The copy engine's reads must come after the makers' stores.
    __asm__ volatile("fence.proxy.async.global;" ::: "memory");
    feed(stage, step, ring + (step % wave.depth * wave.count + get_group_id(0)) * ENTRY);
    add_release(wave.progress[step].copied);
  }
}

// The ring has the bundles of `depth` steps. The makers' roots take the second slot, so a build with two has no makers beside.
kernel void multi_bit(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
                      global double2 *ring, global const double2 *restrict nodes, FirstPass first_pass, uint dimension,
                      uint first, uint count, uint depth, uint beside, global const double2 *restrict key,
                      global const double2 *restrict roots, global const uint4 *restrict powers,
                      volatile global Progress *progress, volatile global uint *stalled) {
  local Stage stage;
  local double2 cells[2 * CELLS + TWIDDLE_CELLS];
  const uint steps = dimension / GROUP, id = get_local_id(0);
  const bool has_chain = get_group_id(0) < count;
  const Wave wave = {progress, stalled, steps, count, depth};
  open_stage(&stage);
  if (SLOTS == 2) beside = 0;
  if (!has_chain || beside) _Pragma("unroll 8") for (uint i = id; i < 2 * N; i += get_local_size(0)) stage.slots[1][i] = roots[i];
  SYNC();

  if (!has_chain || id - (FEEDER + 32) < 32 * beside) {
    make_bundles(powers, key, stage.slots[1], ring, wave);
  } else if (id == FEEDER) {
    feed_bundles(&stage, ring, wave);
  } else if (id < FEEDER) {
    const size_t ciphertext = first + get_group_id(0);
    Twiddles w;
    load_twiddles(&w, &first_pass, nodes, cells + 2 * CELLS);
    double2 z[HELD];
    start_chain(z, lookups + ciphertext, from[ciphertext * (dimension + 1) + dimension]);
    for (uint step = 0; step < steps; step++) {
      take_digits(z);
      external_product(z, &stage, step, &w, cells);
    }
    end_chain(z, lookups + ciphertext, to);
  }
}
