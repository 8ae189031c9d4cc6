// Multi-bit bundles: a step's 16 key entries, each times its subset's power of X, summed as spectra.

// Root number k modulo 2N. Eight neighbouring points need roots that are eighths of a turn apart, so the
// table keeps those in one cache line.
INLINE double2 root(global const double2 *restrict roots, uint k) {
  return roots[k % (N / 4) * 8 + k / (N / 4) % 8];
}

// A work-item keeps one point of one row of a step's key in registers, and walks over the ciphertexts.
// The first dimension counts steps, rows and points; groups along the second take at most WALK ciphertexts each.
kernel ITEMS_IN_GROUP(BUNDLE_ITEMS)
void bundle(global const uint *restrict from, global const double2 *restrict key,
            global const double2 *restrict roots, global double2 *restrict bundles,
            uint dimension, uint first, uint count, uint first_step, uint steps) {
  const uint index = get_global_id(0), own_step = index / (2 * POINTS);
  const uint row = index / POINTS % 2, point = index % POINTS;
  const uint at = row * 2 * POINTS + place(point), own_exponent = exponent(point);
  key += (first_step + own_step) * SUBSETS * 4 * POINTS + at;
  const uint begin = count * get_group_id(1) / get_num_groups(1);
  const uint walk = count * (get_group_id(1) + 1) / get_num_groups(1) - begin;
  from += (size_t)(first + begin) * (dimension + 1) + (first_step + own_step) * GROUP;
  bundles += ((size_t)begin * steps + own_step) * 4 * POINTS + at;

  double2 entries[SUBSETS][2];
  UNROLL for (int subset = 0; subset < SUBSETS; subset++)
    UNROLL for (int p = 0; p < 2; p++) entries[subset][p] = key[(subset * 4 + p) * POINTS];

  // Read from global memory inside the loop, these would hold up every root behind them.
  local uint4 masks[WALK];
  for (uint c = get_local_id(0); c < walk; c += BUNDLE_ITEMS) masks[c] = vload4(0, from + c * (dimension + 1));
  SYNC();

  for (uint c = 0; c < walk; c++) {
    const uint4 mask = masks[c];
    double2 sums[2] = {entries[0][0], entries[0][1]};
    UNROLL for (int subset = 1; subset < SUBSETS; subset++) {
      const double2 w = root(roots, subset_power(mask, subset) * own_exponent);
      UNROLL for (int p = 0; p < 2; p++) sums[p] = mul_add(w, entries[subset][p], sums[p]);
    }
    UNROLL for (int p = 0; p < 2; p++) bundles[p * POINTS] = sums[p];
    bundles += steps * 4 * POINTS;
  }
}
