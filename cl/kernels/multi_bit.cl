// The multi-bit blind rotation: for each group of key bits, acc = bundle * acc.

// A work-group takes one ciphertext, from number `first` on, through `steps` bundles. When the bundles of
// all its steps do not fit in memory, the accumulator waits in `states` between launches.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void multi_bit(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
               global const double2 *restrict bundles, global const double2 *restrict nodes, FirstPass first_pass,
               uint dimension, uint first, uint first_step, uint steps, global double2 *restrict states) {
  local double2 cells[2 * CELLS];
  const int item = get_local_id(0) % ITEMS, polynomial = get_local_id(0) / ITEMS;
  const size_t ciphertext = first + get_group_id(0);
  global const Lookup *lookup = lookups + ciphertext;
  bundles += get_group_id(0) * steps * 4 * POINTS;
  states += get_group_id(0) * 2 * POINTS + get_local_id(0);
  Twiddles w;
  load_twiddles(&w, &first_pass, nodes);

  const uint body = from[ciphertext * (dimension + 1) + dimension];
  double2 z[HELD];
  UNROLL for (int e = 0; e < HELD; e++) {
    const int j = item + e * ITEMS;
    const int2 words = (int2)(start(lookup, body, polynomial, j), start(lookup, body, polynomial, j + POINTS));
    z[e] = first_step ? states[e * 2 * ITEMS] : convert_double2(words) * 0x1p-32;
  }

  for (uint i = 0; i < steps; i++) {
    UNROLL for (int e = 0; e < HELD; e++) z[e] = (double2)(fraction(z[e].x), fraction(z[e].y));
    external_product(z, bundles + i * 4 * POINTS, &w, cells, false);
  }

  UNROLL for (int e = 0; e < HELD; e++) {
    if (first_step + steps < dimension / GROUP) {
      states[e * 2 * ITEMS] = z[e];
    } else {
      extract(lookup, polynomial, item + e * ITEMS, torus(z[e].x), to);
      extract(lookup, polynomial, item + e * ITEMS + POINTS, torus(z[e].y), to);
    }
  }
}
