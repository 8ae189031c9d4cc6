// A narrow multi-bit level in one launch: the first `count` work-groups run the chains, while the compute units that they
// leave idle make the bundles.
//
// A chain waits for other work-groups, which OpenCL does not promise to allow. NVIDIA's GPUs start a group whenever there is
// room for one, the chains take under half of the room, and a maker waits for nobody.

// Steps that share a count of the makers that have finished.
#define STRETCH 8
// A chain that has asked this often has waited for seconds. It then faults, so that the host gets an error and not a hang.
#define PATIENCE (1 << 26)

INLINE void fence(void) { __asm__ volatile("fence.acq_rel.gpu;" ::: "memory"); }

// `made` starts as zeros.
kernel void multi_bit_overlapped(global const uint *restrict from, global const Lookup *restrict lookups,
                                 global uint *restrict to, global double2 *bundles, global const double2 *restrict nodes,
                                 FirstPass first_pass, uint dimension, uint first, uint count,
                                 global const double2 *restrict key, global const double2 *restrict roots,
                                 volatile global uint *made) {
  local double2 cells[2 * CELLS];
  from += (size_t)first * (dimension + 1);
  if (get_group_id(0) >= count) {
    const uint maker = get_group_id(0) - count, step = maker / MAKERS;
    make_bundles(from + step * GROUP, dimension + 1, count, key + step * SUBSETS * 4 * POINTS, roots,
                 bundles + (size_t)step * count * 4 * POINTS, maker % MAKERS, cells);
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) fence(), atomic_inc(&made[step / STRETCH]);
    return;
  }

  const uint c = get_group_id(0), steps = dimension / GROUP;
  Twiddles w;
  load_twiddles(&w, &first_pass, nodes);
  double2 z[HELD];
  start_chain(z, lookups + first + c, from[c * (dimension + 1) + dimension]);
  for (uint i = 0; i < steps; i++) {
    if (i % STRETCH == 0) {
      if (get_local_id(0) == 0) {
        for (uint asked = 0; made[i / STRETCH] < min(steps - i, (uint)STRETCH) * MAKERS; asked++)
          if (asked == PATIENCE) __asm__ volatile("trap;");
        fence();
      }
      barrier(CLK_GLOBAL_MEM_FENCE);
    }
    global const double2 *bundle = bundles + ((size_t)i * count + c) * 4 * POINTS;
    chain_step(z, bundle, bundle, &w, cells);
  }
  end_chain(z, lookups + first + c, to);
}
