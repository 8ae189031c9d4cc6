// Redoes Hopper's multi-bit rotations if the work-groups of a wave could not all run at once. It is launched after every batch,
// so that the host need not wait to find out, and nearly always returns at once.
//
// This is plain OpenCL C, and no work-group waits for another. Each makes its own ciphertext's bundles, as `bundle.cl` does.

// One point of one polynomial of a step's key entry, in the order that `hopper.rs` gives the key.
INLINE double2 fragment(global const double *point, int subset, int polynomial) {
  point += 2 * (subset / 4 * 16 + subset % 2 * 8 + 2 * polynomial) + subset / 2 % 2;
  return (double2)(point[0], point[2]);
}

// `bundles` has room for one bundle of each ciphertext of the launch.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void rescue(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
            global double2 *bundles, global const double2 *restrict nodes, FirstPass first_pass, uint dimension, uint first,
            global const double *restrict key, global const double2 *restrict roots, global const uint *restrict stalled) {
  local double2 cells[2 * CELLS + TWIDDLE_CELLS];
  const uint steps = dimension / GROUP;
  if (!*stalled) return;
  const size_t ciphertext = first + get_group_id(0);
  from += ciphertext * (dimension + 1);
  bundles += get_group_id(0) * 4 * POINTS;
  Twiddles w;
  load_twiddles(&w, &first_pass, nodes, cells + 2 * CELLS);

  double2 z[HELD];
  start_chain(z, lookups + ciphertext, from[dimension]);
  for (uint step = 0; step < steps; step++) {
    const uint4 mask = vload4(step, from);
    for (uint i = get_local_id(0); i < 4 * POINTS; i += 2 * ITEMS) {
      const uint point = i / 4, polynomial = i % 4;
      global const double *entries = key + ((size_t)step * POINTS + point) * 8 * SUBSETS;
      double2 sum = fragment(entries, 0, polynomial);
      for (int subset = 1; subset < SUBSETS; subset++) {
        const double2 root = roots[subset_power(mask, subset) * exponent(point) % (2 * N)];
        sum = mul_add(root, fragment(entries, subset, polynomial), sum);
      }
      bundles[polynomial * POINTS + place(point)] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    take_digits(z);
    Quads quads;
    read_ahead(&quads, bundles);
    external_product(z, bundles, bundles, &quads, &w, cells, false);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
  end_chain(z, lookups + ciphertext, to);
}
