// The double-double FFT on a tile of 1024 points. A work-group of 256 does it, and each work-item holds four points.
//
// A point's place is its index in the tile, and the stage of bit b pairs the places that differ in that bit. A pass does the
// stages of two neighbouring bits in registers, and passes exchange their points through local memory.
//
// A tile may hold one whole spectrum, or several small ones. Of a larger spectrum it holds either 1024 consecutive points, for
// the last ten stages, or the points that the earlier stages pair with each other.

#define TILE 1024
#define ITEMS (TILE / 4)

typedef struct {
  // The stages to do are those of the tile's bits from `low` up to, but not including, `high`.
  int low, high;
  // The twiddles form a binary tree, in which node n has the children 2n and 2n + 1. This is the first stage's node.
  uint root;
} Stages;

// The place of this work-item's point e, in the pass of bits `bit` and `bit + 1`.
INLINE int place(int bit, int e) {
  const int item = get_local_id(0);
  return (item >> bit << (bit + 2)) + (e << bit) + item % (1 << bit);
}

// The cell of local memory for a place. The permutation keeps eight neighbouring work-items in different banks.
INLINE int cell(int place) { return place ^ (place >> 3 & 3) ^ (place >> 2 & 4); }

// The cell of this work-item's point e. The permutation is linear, so the cells of a pass differ from the first by constants. Above
// the bits that it reads, those are plain offsets.
INLINE int own_cell(int bit, int e) {
  const int first = cell(place(bit, 0));
  return bit > 4 ? first + (e << bit) : first ^ cell(e << bit);
}

// Trades the points of the pass at bit `from` for those of the pass at bit `to`. A work-item writes only the cells that it last
// read, so no barrier is needed before the writes.
INLINE void exchange(double4 *z, local double2 *cells, int from, int to) {
  UNROLL for (int e = 0; e < 4; e++) {
    cells[own_cell(from, e)] = z[e].lo;
    cells[TILE + own_cell(from, e)] = z[e].hi;
  }
  SYNC();
  UNROLL for (int e = 0; e < 4; e++) z[e] = (double4)(cells[own_cell(to, e)], cells[TILE + own_cell(to, e)]);
}

// Does the stage of bit `pass_bit + upper`, where `upper` is 0 or 1, unless that is not among `stages`.
INLINE void stage(double4 *z, int pass_bit, int upper, Stages stages, global const double4 *restrict nodes,
                  bool forward) {
  const int bit = pass_bit + upper, depth = stages.high - 1 - bit;
  if (bit < stages.low || depth < 0) return;
  const double4 first = nodes[(stages.root << depth) + (place(pass_bit, 0) >> (bit + 1) & ((1 << depth) - 1))];
  UNROLL for (int pair = 0; pair < 2; pair++) {
    const int u = upper ? pair : 2 * pair, v = u + 1 + upper;
    // Where the second pair has a node of its own, that is the first one's odd sibling, whose twiddle is i times as much.
    const double4 w = pair && !upper && depth ? (double4)(NEGATE_PAIR(first.hi), first.lo) : first;
    if (forward) butterfly(&z[u], &z[v], w);
    else inverse_butterfly(&z[u], &z[v], w);
  }
}

// The forward FFT. z[e] is the point at place(8, e) on entry, and the one at place(0, e) on return.
INLINE void forward_tile(double4 *z, Stages stages, global const double4 *restrict nodes, local double2 *cells) {
  UNROLL for (int bit = 8; bit >= 0; bit -= 2) {
    stage(z, bit, 1, stages, nodes, true);
    stage(z, bit, 0, stages, nodes, true);
    if (bit > 0) exchange(z, cells, bit, bit - 2);
  }
}

// The inverse FFT, unscaled. z[e] is the point at place(0, e) on entry, and the one at place(8, e) on return.
INLINE void inverse_tile(double4 *z, Stages stages, global const double4 *restrict nodes, local double2 *cells) {
  UNROLL for (int bit = 0; bit <= 8; bit += 2) {
    if (bit > 0) exchange(z, cells, bit - 2, bit);
    stage(z, bit, 0, stages, nodes, false);
    stage(z, bit, 1, stages, nodes, false);
  }
}
