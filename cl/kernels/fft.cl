// The pieces of TFHE's external product: the negacyclic FFTs of the accumulator's two polynomials, their product with a GGSW
// ciphertext, and two inverse FFTs. `product.cl` and `product_hopper.cl` put them together.
//
// A ciphertext has ITEMS work-items for its mask and as many for its body, and each holds HELD points in registers. The ten
// stages of a transform are done in three passes, between which the points are exchanged through local memory:
//
// - Each of the two outer passes does four stages on the points that a work-item holds.
// - In the middle pass a work-item takes a quad, which is four consecutive points, from both polynomials. It does their last
//   two stages, the product with the key, and the first two inverse stages.
//
// Warp shuffles could replace the middle exchanges, but for this much traffic they are slower than local memory.

#define LOG_HELD 4
#define HELD (1 << LOG_HELD)
#define ITEMS (POINTS / HELD)
#define PASSES 2
// The quads that each work-item takes in the middle pass.
#define QUADS (HELD / 8)
// In an outer pass, the indices of a work-item's points differ only in the LOG_HELD bits from this one up.
#define LOW_BIT(pass) (6 - 4 * (pass))

// Work-items are arranged in teams: TEAM work-items of the mask, and then as many of the body. From the forward transform's
// second pass to the inverse's, a team exchanges points only within itself. So where a team is one warp, that part needs no
// barrier across the work-group.
INLINE int own_team(void) { return get_local_id(0) % (2 * ITEMS) / (2 * TEAM); }
INLINE int own_item(void) { return own_team() * TEAM + get_local_id(0) % TEAM; }
INLINE int own_polynomial(void) { return get_local_id(0) / TEAM % 2; }
INLINE int own_quad(int q) { return (own_team() * QUADS + q) * 2 * TEAM + get_local_id(0) % (2 * TEAM); }

// Local memory has CELLS cells for each polynomial, and `cell` says which one holds a point. The order and the padding keep
// eight neighbouring work-items in different banks, in every pass.
#define QUARTER (POINTS / 4 + (POINTS / 4 >> LOG_HELD) + 2)
#define CELLS (4 * QUARTER)
INLINE int cell(int point) { return point % 4 * QUARTER + point / 4 + (point / 4 >> LOG_HELD); }

// A work-item needs the same twiddles at every step of a blind rotation, so it keeps them in registers or local memory.
//
// Twiddles form a binary tree: block b of stage s has node 2^s + b. An odd node's twiddle is i times its even sibling's, so
// only half are kept. Within a pass's subtree, entry 0 is the root, and entry n / 2 serves any other node n.
typedef struct {
  double2 outer[PASSES][HELD / 2];
  double2 middle[QUADS][2];
  // Only a STAGED build has registers to spare for the second pass's twiddles. Others find them here, SUBTREES apart.
  local double2 *second;
} Twiddles;

// The subtrees of the second pass, and the cells of local memory that a build needs for their twiddles.
#define SUBTREES (ITEMS >> LOW_BIT(1))
#define TWIDDLE_CELLS (STAGED ? 0 : SUBTREES * HELD / 2)

// The first pass's twiddles, which are the same for all work-items. They are a kernel's argument, so they take no registers.
typedef struct {
  double2 nodes[HELD / 2];
} FirstPass;

// Gathers this work-item's twiddles. `nodes` is the whole tree, and `room` has TWIDDLE_CELLS cells.
INLINE void load_twiddles(Twiddles *w, const FirstPass *first, global const double2 *restrict nodes, local double2 *room) {
  UNROLL for (int pass = 0; pass < PASSES; pass++)
    UNROLL for (int entry = 0; entry < HELD / 2; entry++) {
      const int root = (ITEMS + own_item()) >> LOW_BIT(pass), node = max(2 * entry, 1);
      w->outer[pass][entry] = pass ? nodes[node + ((root - 1) << (31 - clz(node)))] : first->nodes[entry];
    }
  UNROLL for (int q = 0; q < QUADS; q++)
    UNROLL for (int entry = 0; entry < 2; entry++)
      w->middle[q][entry] = nodes[(POINTS / 4 + own_quad(q)) << entry];
  w->second = room + (own_item() >> LOW_BIT(1));
  if (!STAGED && own_polynomial() == 0 && own_item() % (1 << LOW_BIT(1)) == 0)
    UNROLL for (int entry = 0; entry < HELD / 2; entry++) w->second[entry * SUBTREES] = w->outer[1][entry];
}

// Does `count` stages of the forward or the inverse FFT on the 2^count points of z.
INLINE void stages(double2 *z, int count, const double2 *twiddles, bool forward) {
  UNROLL for (int i = 0; i < LOG_HELD; i++) {
    const int stage = forward ? i : LOG_HELD - 1 - i;
    UNROLL for (int pair = 0; pair < HELD / 2; pair++) {
      if (stage >= count || pair >= 1 << (count - 1)) continue;
      const int span = 1 << (count - 1 - stage), group = pair / span, at = group * span + pair;
      const double2 even = twiddles[((1 << stage) + group) / 2], w = group % 2 ? times_i(even) : even;
      if (forward) butterfly(&z[at], &z[at + span], w);
      else inverse_butterfly(&z[at], &z[at + span], w);
    }
  }
}

// Does the stages of an outer pass. A barrier must have come between `load_twiddles` and the second pass.
INLINE void outer_stages(double2 *z, int pass, const Twiddles *w, bool forward) {
  double2 twiddles[HELD / 2];
  UNROLL for (int entry = 0; entry < HELD / 2; entry++)
    twiddles[entry] = !STAGED && pass ? w->second[entry * SUBTREES] : w->outer[pass][entry];
  stages(z, LOG_HELD, twiddles, forward);
}

// The first of this work-item's cells in an outer pass.
INLINE local double2 *own_cells(local double2 *cells, int pass) {
  const int item = own_item(), low = LOW_BIT(pass);
  return cells + own_polynomial() * CELLS + cell((item >> low << (low + LOG_HELD)) + item % (1 << low));
}

// `put` stores the points that this work-item holds in an outer pass, and `take` loads them. A work-item puts only to the
// cells that it last took from, so an exchange needs a barrier between `put` and `take`, but none before `put`.
INLINE void put(const double2 *z, local double2 *cells, int pass) {
  UNROLL for (int e = 0; e < HELD; e++) own_cells(cells, pass)[cell(e << LOW_BIT(pass))] = z[e];
}

INLINE void take(double2 *z, local double2 *cells, int pass) {
  UNROLL for (int e = 0; e < HELD; e++) z[e] = own_cells(cells, pass)[cell(e << LOW_BIT(pass))];
}

// Starts the middle pass: loads this work-item's quad q of both polynomials, and does its last two forward stages.
INLINE void take_quad(double2 z[2][4], local const double2 *cells, int q, const Twiddles *w) {
  UNROLL for (int p = 0; p < 2; p++) {
    UNROLL for (int point = 0; point < 4; point++) z[p][point] = cells[cell(4 * own_quad(q)) + p * CELLS + cell(point)];
    stages(z[p], 2, w->middle[q], true);
  }
}

// Ends the middle pass: multiplies the quad by a GGSW ciphertext, does the first two inverse stages, and stores the result.
// key[point][2 * r + p] multiplies input polynomial r, for output polynomial p.
INLINE void put_product(double2 z[2][4], double2 key[4][4], local double2 *cells, int q, const Twiddles *w) {
  UNROLL for (int point = 0; point < 4; point++) {
    const double2 mask = z[0][point], body = z[1][point];
    UNROLL for (int p = 0; p < 2; p++) z[p][point] = mul_add(body, key[point][2 + p], mul(mask, key[point][p]));
  }
  UNROLL for (int p = 0; p < 2; p++) {
    stages(z[p], 2, w->middle[q], false);
    UNROLL for (int point = 0; point < 4; point++) cells[cell(4 * own_quad(q)) + p * CELLS + cell(point)] = z[p][point];
  }
}
