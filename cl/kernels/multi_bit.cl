// The multi-bit blind rotation (Joye and Paillier, "Blind rotation in fully homomorphic encryption with extended keys"). Each
// step takes GROUP bits of the key, and replaces the accumulator by its external product with a bundle from `bundle.cl`.
//
// The host cuts the steps into runs. A launch takes the chains of external products through one run, while its other work-groups
// make the bundles of the next. So no work-group waits for another, and the compute units that a few chains leave idle have work.

// The first `chains` work-groups, which are all `count` or none, take a ciphertext each from step `start` up to step `end`.
// Between launches the accumulators wait in `states`. The other work-groups make bundles from step `end` on. The buffer of
// bundles starts with those of step `first_stored`.
kernel ITEMS_IN_GROUP(2 * ITEMS)
void multi_bit(global const uint *restrict from, global const Lookup *restrict lookups, global uint *restrict to,
               global const double2 *restrict bundles, global const double2 *restrict nodes, FirstPass first_pass,
               uint dimension, uint first, uint count, uint chains, uint first_stored, uint start, uint end,
               global double2 *restrict states, global const double2 *restrict key, global const double2 *restrict roots,
               global double2 *restrict made) {
  local union {
    double2 cells[2 * CELLS + TWIDDLE_CELLS];
    Maker maker;
  } room;
  const uint group = get_group_id(0);
  const size_t stride = count * 4 * POINTS;
  from += (size_t)first * (dimension + 1);
  if (group >= chains) {
    made += (end - first_stored) * stride;
    make_bundles(from, key, roots, made, dimension, count, end, group - chains, &room.maker);
    return;
  }
  bundles += (start - first_stored) * stride + group * 4 * POINTS;
  states += group * 2 * POINTS + get_local_id(0);
  Twiddles w;
  load_twiddles(&w, &first_pass, nodes, room.cells + 2 * CELLS);
  Quads quads;
  read_ahead(&quads, bundles);

  double2 z[HELD];
  if (start == 0) start_chain(z, lookups + first + group, from[group * (dimension + 1) + dimension]);
  else UNROLL for (int e = 0; e < HELD; e++) z[e] = states[e * 2 * ITEMS];
  for (uint step = start; step < end; step++, bundles += stride) {
    take_digits(z);
    external_product(z, bundles, step + 1 < end ? bundles + stride : bundles, &quads, &w, room.cells, false);
  }
  if (end == dimension / GROUP) end_chain(z, lookups + first + group, to);
  else UNROLL for (int e = 0; e < HELD; e++) states[e * 2 * ITEMS] = z[e];
}
