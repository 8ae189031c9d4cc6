// The key bundles of the multi-bit blind rotation. A step has a GGSW ciphertext for each of the 16 subsets of its key bits.
// The step's bundle for one input is the sum of X^subset_power(mask, s) * key[s] over the subsets s. It is computed on
// spectra, where multiplying by a power of X multiplies each point by a root of unity.
//
// Bundles are stored by step, and then by ciphertext.

// The work-groups that make one step's bundles: a work-item for each point of each of a GGSW ciphertext's two rows.
#define MAKERS (2 * POINTS / BUNDLE_ITEMS)

// Returns exp(i * pi * k / N), for any k. The table has the first N roots, and the other N are their negations. Neighbouring
// work-items need roots that are N / 8 apart, so the table stores those side by side, in different banks.
INLINE double2 root(local const double2 *roots, uint k) {
  const uint sign = k / N << 31;
  return as_double2(as_uint4(roots[k % (N / 8) * 8 + k / (N / 8) % 8]) ^ (uint4)(0, sign, 0, sign));
}

// Makes the bundles of `count` ciphertexts, from number `first` on. A work-item keeps one point of one row of a step's key
// in registers, and reuses it for up to WALK ciphertexts. The grid's first dimension has MAKERS work-groups for each step from
// `first_step` on, and its second divides the ciphertexts evenly.
kernel ITEMS_IN_GROUP(BUNDLE_ITEMS)
void bundle(global const uint *restrict from, global const double2 *restrict key, global const double2 *restrict all_roots,
            global double2 *restrict bundles, uint dimension, uint first, uint count, uint first_step) {
  local double2 roots[N];
  local uint4 masks[WALK];
  const uint own_step = get_group_id(0) / MAKERS, step = first_step + own_step;
  const uint begin = count * get_group_id(1) / get_num_groups(1);
  const uint walk = count * (get_group_id(1) + 1) / get_num_groups(1) - begin;
  const uint index = get_global_id(0) % (2 * POINTS), point = index % POINTS;
  const uint at = index / POINTS * 2 * POINTS + place(point);
  const uint own_exponent = exponent(point);
  from += (size_t)(first + begin) * (dimension + 1);
  key += step * SUBSETS * 4 * POINTS + at;
  bundles += ((size_t)own_step * count + begin) * 4 * POINTS + at;

  double2 entries[SUBSETS][2];
  UNROLL for (int subset = 0; subset < SUBSETS; subset++)
    UNROLL for (int p = 0; p < 2; p++) entries[subset][p] = key[(subset * 4 + p) * POINTS];
  UNROLL for (int i = 0; i < N; i += BUNDLE_ITEMS) roots[i + get_local_id(0)] = all_roots[i + get_local_id(0)];
  for (uint c = get_local_id(0); c < walk; c += BUNDLE_ITEMS) masks[c] = vload4(step, from + c * (dimension + 1));
  SYNC();

  for (uint c = 0; c < walk; c++, bundles += 4 * POINTS) {
    const uint4 mask = masks[c];
    double2 sums[2] = {entries[0][0], entries[0][1]};
    UNROLL for (int subset = 1; subset < SUBSETS; subset++) {
      const double2 w = root(roots, subset_power(mask, subset) * own_exponent);
      UNROLL for (int p = 0; p < 2; p++) sums[p] = mul_add(w, entries[subset][p], sums[p]);
    }
    UNROLL for (int p = 0; p < 2; p++) bundles[p * POINTS] = sums[p];
  }
}
