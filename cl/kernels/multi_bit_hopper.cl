// A wave of multi-bit blind rotations in one launch, with a work-group on each compute unit. The first `count` groups run a chain
// each. The other groups' warps, and `beside` more in each of those, make the bundles a few steps ahead, into a ring that stays
// in the cache.
//
// Work-groups wait for each other, so all must run at once. OpenCL does not promise that, but NVIDIA's GPUs start a group
// wherever there is room.

// A job is one quad of one step's bundles.
#define JOBS (POINTS / 4)
// Whoever has asked this often has waited for seconds. It then faults, so that the host gets an error and not a hang.
#define PATIENCE (1 << 23)

// `made` counts a step's finished jobs, and `copied` the chains that have its bundles. The first step's `taken` counts the jobs
// of all steps that have been started. Each count has its own line of the cache.
typedef struct {
  uint made[32], copied[32], taken[32];
} Progress;

// Zeroes the progress, and lists the powers by step, ciphertext and half. The second dimension counts the steps.
kernel void multi_bit_prepare(global const uint *restrict from, global ushort8 *restrict powers, global Progress *progress,
                              uint dimension, uint first, uint count) {
  const uint i = get_global_id(0), step = get_group_id(1);
  from += (size_t)(first + min(i / 2, count - 1)) * (dimension + 1);
  powers[step * get_global_size(0) + i] = half_of_powers(vload4(step, from), i % 2);
  if (i == 0) progress[step].made[0] = progress[step].copied[0] = progress[step].taken[0] = 0;
}

INLINE void lose_patience(uint asked) { if (asked == PATIENCE) __asm__ volatile("trap;"); }

INLINE uint from_first_lane(uint x) {
  __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(x));
  return x;
}

// Counts a job, once all that the warp has written can be seen.
INLINE void announce(volatile global Progress *progress) {
  SYNC_WARP();
  if (LANE == 0) __asm__ volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(progress->made) : "memory");
}

// A warp takes jobs in order until none is left. It announces each while the key for the next is on its way.
INLINE void make_bundles(global const uint4 *restrict all_powers, global const double2 *restrict key, local const double2 *roots,
                         global double2 *ring, volatile global Progress *progress, uint steps, uint count, uint depth) {
  const uint tiles = (count + 15) / 16;
  uint job = LANE ? 0 : atomic_inc(progress->taken), finished = steps;
  while ((job = from_first_lane(job)) < steps * JOBS) {
    const uint step = job / JOBS, quad = job % JOBS;
    global const uint4 *powers = all_powers + step * tiles * 32 + LANE / 2;
    uint4 next[2] = {powers[0], powers[16]};
    Fragments fragments;
    load_fragments(&fragments, key, step, quad);
    uint copied = step < depth ? count : progress[step - depth].copied[0];
    if (finished < steps) announce(progress + finished);
    for (uint asked = 0; copied < count; copied = progress[step - depth].copied[0]) {
      lose_patience(asked++);
      __asm__ volatile("nanosleep.u32 200;" ::: "memory");
    }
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

// `copied` has no release or acquire, which PTX's model asks for and which cost 8%. It relies on the hardware: a copy has ended
// before it is counted, and a maker's stores cannot start before it has seen the count.
INLINE void feed_bundles(local Stage *stage, global const double2 *ring, volatile global Progress *progress, uint steps,
                         uint count, uint depth) {
  for (uint step = 0; step < steps; step++) {
    for (uint asked = 0, made = 0; made < JOBS; lose_patience(asked++))
      __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(made) : "l"(progress[step].made) : "memory");
    __asm__ volatile("fence.proxy.async.global;" ::: "memory");
    feed(stage, step, ring + (step % depth * count + get_group_id(0)) * ENTRY);
    atomic_inc(progress[step].copied);
  }
}

// The ring has the bundles of `depth` steps. The makers' roots take the second slot, so a build with two has no makers beside.
kernel void multi_bit(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
                      global double2 *ring, global const double2 *restrict nodes, FirstPass first_pass, uint dimension,
                      uint first, uint count, uint depth, uint beside, global const double2 *restrict key,
                      global const double2 *restrict roots, global const uint4 *restrict powers,
                      volatile global Progress *progress) {
  local Stage stage;
  local double2 cells[2 * CELLS];
  const uint steps = dimension / GROUP, id = get_local_id(0);
  const bool has_chain = get_group_id(0) < count;
  open_stage(&stage);
  if (SLOTS == 2) beside = 0;
  if (!has_chain || beside) _Pragma("unroll 8") for (uint i = id; i < 2 * N; i += get_local_size(0)) stage.slots[1][i] = roots[i];
  SYNC();

  if (!has_chain || id - (FEEDER + 32) < 32 * beside) {
    make_bundles(powers, key, stage.slots[1], ring, progress, steps, count, depth);
  } else if (id == FEEDER) {
    feed_bundles(&stage, ring, progress, steps, count, depth);
  } else if (id < FEEDER) {
    const size_t ciphertext = first + get_group_id(0);
    Twiddles w;
    load_twiddles(&w, &first_pass, nodes);
    double2 z[HELD];
    start_chain(z, lookups + ciphertext, from[ciphertext * (dimension + 1) + dimension]);
    for (uint step = 0; step < steps; step++) {
      take_digits(z);
      external_product(z, &stage, step, &w, cells);
    }
    end_chain(z, lookups + ciphertext, to);
  }
}
