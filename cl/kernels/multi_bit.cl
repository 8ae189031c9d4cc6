// The multi-bit blind rotation (Joye and Paillier, "Blind rotation in fully homomorphic encryption with extended keys"). Each
// step takes GROUP bits of the key, and replaces the accumulator by its external product with a bundle from `bundle.cl`.

// Work-group g takes ciphertext `first + g` through `steps` steps, from `first_step` on. When the bundles of all the steps do
// not fit in memory, the host launches this several times, and the accumulators wait in `states` between the launches.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void multi_bit(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
               global const double2 *restrict bundles, global const double2 *restrict nodes, FirstPass first_pass,
               uint dimension, uint first, uint first_step, uint steps, global double2 *restrict states) {
  local double2 cells[2 * CELLS];
  const size_t ciphertext = first + get_group_id(0);
  bundles += get_group_id(0) * 4 * POINTS;
  states += get_group_id(0) * 2 * POINTS + get_local_id(0);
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
