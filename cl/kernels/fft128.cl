// Stages of the double-double FFT on a tile of 1024 points, by a work-group of 256 that holds four points each.
//
// A pass does the stages of two neighbouring bits of a point's place in the tile. A tile may be one spectrum,
// several small ones, a run of a large one, or the rows of a large one that its first stages pair.

#define TILE 1024
#define ITEMS (TILE / 4)

typedef struct {
  // The stages to do are those of the tile's bits from `low` up to, but not including, `high`.
  int low, high;
  // The node of the tile's first stage, in the tree of twiddles.
  uint root;
} Stages;

// The place of this work-item's point e, in the pass of bits `bit` and `bit + 1`.
INLINE int place(int bit, int e) {
  const int item = get_local_id(0);
  return (item >> bit << (bit + 2)) + (e << bit) + item % (1 << bit);
}

// Shuffled so that eight neighbouring work-items never share a bank.
INLINE int cell(int place) { return place ^ (place >> 3 & 3) ^ (place >> 2 & 4); }

// A work-item writes the cells that it last read, so one barrier is enough.
INLINE void exchange(double4 *z, local double2 *cells, int from, int to) {
  UNROLL for (int e = 0; e < 4; e++) {
    cells[cell(place(from, e))] = z[e].lo;
    cells[TILE + cell(place(from, e))] = z[e].hi;
  }
  SYNC();
  UNROLL for (int e = 0; e < 4; e++) z[e] = (double4)(cells[cell(place(to, e))], cells[TILE + cell(place(to, e))]);
}

// The stage of a pass's upper bit, or of its lower one.
INLINE void stage(double4 *z, int pass_bit, int upper, Stages stages, global const double4 *restrict nodes,
                  bool forward) {
  const int bit = pass_bit + upper, depth = stages.high - 1 - bit;
  if (bit < stages.low || depth < 0) return;
  UNROLL for (int pair = 0; pair < 2; pair++) {
    const int u = upper ? pair : 2 * pair, v = u + 1 + upper;
    const double4 w = nodes[(stages.root << depth) + (place(pass_bit, u) >> (bit + 1) & ((1 << depth) - 1))];
    if (forward) butterfly(&z[u], &z[v], w);
    else unbutterfly(&z[u], &z[v], w);
  }
}

// Takes the points at place(8, e) to those at place(0, e).
INLINE void forward_tile(double4 *z, Stages stages, global const double4 *restrict nodes, local double2 *cells) {
  UNROLL for (int bit = 8; bit >= 0; bit -= 2) {
    stage(z, bit, 1, stages, nodes, true);
    stage(z, bit, 0, stages, nodes, true);
    if (bit > 0) exchange(z, cells, bit, bit - 2);
  }
}

// Takes the points at place(0, e) to those at place(8, e).
INLINE void inverse_tile(double4 *z, Stages stages, global const double4 *restrict nodes, local double2 *cells) {
  UNROLL for (int bit = 0; bit <= 8; bit += 2) {
    if (bit > 0) exchange(z, cells, bit - 2, bit);
    stage(z, bit, 0, stages, nodes, false);
    stage(z, bit, 1, stages, nodes, false);
  }
}
