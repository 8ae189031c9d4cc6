// The multi-bit blind rotation: for each group of key bits, acc = bundle * acc. A work-group takes one ciphertext.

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
  for (uint i = 0; i < steps; i++, bundles += stride) {
    take_digits(z);
    external_product(z, bundles, &w, cells, false);
  }
  if (first_step + steps == dimension / GROUP) end_chain(z, lookups + ciphertext, to);
  else UNROLL for (int e = 0; e < HELD; e++) states[e * 2 * ITEMS] = z[e];
}
