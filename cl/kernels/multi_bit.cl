// The multi-bit blind rotation: for each group of key bits, acc = bundle * acc. A work-group takes one ciphertext.

INLINE void start_chain(double2 *z, global const Lookup *lookup, uint body) {
  const int item = get_local_id(0) % ITEMS, polynomial = get_local_id(0) / ITEMS;
  UNROLL for (int e = 0; e < HELD; e++) {
    const int j = item + e * ITEMS;
    const int2 words = (int2)(start(lookup, body, polynomial, j), start(lookup, body, polynomial, j + POINTS));
    z[e] = convert_double2(words) * 0x1p-32;
  }
}

// `wanted` is a bundle that is worth bringing into the cache now.
INLINE void chain_step(double2 *z, global const double2 *bundle, global const double2 *wanted, const Twiddles *w,
                       local double2 *cells) {
  UNROLL for (int e = 0; e < HELD; e++) z[e] = (double2)(fraction(z[e].x), fraction(z[e].y));
  prefetch_entry(wanted);
  external_product(z, bundle, w, cells, false);
}

INLINE void end_chain(const double2 *z, global const Lookup *lookup, global uint *to) {
  const int item = get_local_id(0) % ITEMS, polynomial = get_local_id(0) / ITEMS;
  UNROLL for (int e = 0; e < HELD; e++) {
    extract(lookup, polynomial, item + e * ITEMS, torus(z[e].x), to);
    extract(lookup, polynomial, item + e * ITEMS + POINTS, torus(z[e].y), to);
  }
}

// Takes the ciphertexts from number `first` on through `steps` bundles. When the bundles of all their steps do not fit in
// memory, the accumulators wait in `states` between launches.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void multi_bit(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
               global const double2 *restrict bundles, global const double2 *restrict nodes, FirstPass first_pass,
               uint dimension, uint first, uint first_step, uint steps, global double2 *restrict states) {
  local double2 cells[2 * CELLS];
  const size_t ciphertext = first + get_group_id(0);
  bundles += get_group_id(0) * 4 * POINTS, states += get_group_id(0) * 2 * POINTS + get_local_id(0);
  Twiddles w;
  load_twiddles(&w, &first_pass, nodes);

  double2 z[HELD];
  start_chain(z, lookups + ciphertext, from[ciphertext * (dimension + 1) + dimension]);
  if (first_step) UNROLL for (int e = 0; e < HELD; e++) z[e] = states[e * 2 * ITEMS];
  const uint stride = get_num_groups(0) * 4 * POINTS;
  for (uint i = 0; i < steps; i++, bundles += stride) chain_step(z, bundles, bundles + (i + 1 < steps) * stride, &w, cells);
  if (first_step + steps == dimension / GROUP) end_chain(z, lookups + ciphertext, to);
  else UNROLL for (int e = 0; e < HELD; e++) states[e * 2 * ITEMS] = z[e];
}
