// The external product: two forward transforms, the product with a key entry, two inverse transforms.
//
// A work-group has ITEMS work-items for the mask and as many for the body, and each holds HELD points.
// Two outer passes do four stages each. The middle pass takes a quad of neighbouring points from
// both polynomials, and does their last two stages, the product and the first two inverse stages.

#define LOG_HELD 4
#define HELD (1 << LOG_HELD)
#define ITEMS (POINTS / HELD)
#define PASSES 2
#define QUADS (HELD / 8)
// An outer pass holds the points that differ in LOG_HELD bits from this one up.
#define LOW_BIT(pass) (6 - 4 * (pass))

// Points pass through local memory in cells, padded so that eight neighbouring work-items never share a bank.
#define QUARTER (POINTS / 4 + (POINTS / 4 >> LOG_HELD) + 2)
#define CELLS (4 * QUARTER)
INLINE int cell(int point) { return point % 4 * QUARTER + point / 4 + (point / 4 >> LOG_HELD); }

// A work-item's twiddles never change, so it keeps them. Node n of a pass takes entry n / 2, turned if n is odd.
typedef struct {
  double2 outer[PASSES][HELD / 2];
  double2 middle[QUADS][2];
} Twiddles;

// The first pass's twiddles, which all work-items share. As a kernel's argument they need no registers.
typedef struct {
  double2 nodes[HELD / 2];
} FirstPass;

INLINE void load_twiddles(Twiddles *w, const FirstPass *first, global const double2 *restrict nodes) {
  UNROLL for (int pass = 0; pass < PASSES; pass++)
    UNROLL for (int entry = 0; entry < HELD / 2; entry++) {
      const int root = (ITEMS + get_local_id(0) % ITEMS) >> LOW_BIT(pass), node = max(2 * entry, 1);
      w->outer[pass][entry] = pass ? nodes[node + ((root - 1) << (31 - clz(node)))] : first->nodes[entry];
    }
  UNROLL for (int q = 0; q < QUADS; q++)
    UNROLL for (int entry = 0; entry < 2; entry++)
      w->middle[q][entry] = nodes[(POINTS / 4 + q * 2 * ITEMS + get_local_id(0)) << entry];
}

// The stages of 2^count points.
INLINE void stages(double2 *z, int count, const double2 *twiddles, bool forward) {
  UNROLL for (int i = 0; i < LOG_HELD; i++) {
    const int stage = forward ? i : LOG_HELD - 1 - i;
    UNROLL for (int pair = 0; pair < HELD / 2; pair++) {
      if (stage >= count || pair >= 1 << (count - 1)) continue;
      const int span = 1 << (count - 1 - stage), group = pair / span, at = group * span + pair;
      const double2 even = twiddles[((1 << stage) + group) / 2], w = group % 2 ? turn(even) : even;
      if (forward) butterfly(&z[at], &z[at + span], w);
      else unbutterfly(&z[at], &z[at + span], w);
    }
  }
}

// The first of this work-item's cells in an outer pass.
INLINE local double2 *own_cells(local double2 *cells, int pass) {
  const int item = get_local_id(0) % ITEMS, low = LOW_BIT(pass);
  return cells + get_local_id(0) / ITEMS * CELLS + cell((item >> low << (low + LOG_HELD)) + item % (1 << low));
}

INLINE void put(const double2 *z, local double2 *cells, int pass) {
  UNROLL for (int e = 0; e < HELD; e++) own_cells(cells, pass)[cell(e << LOW_BIT(pass))] = z[e];
}

INLINE void take(double2 *z, local double2 *cells, int pass) {
  UNROLL for (int e = 0; e < HELD; e++) z[e] = own_cells(cells, pass)[cell(e << LOW_BIT(pass))];
}

// A key entry's four polynomials at the points of this work-item's quad number q.
INLINE void load_quad(double2 key[4][4], global const double2 *entry, int q) {
  UNROLL for (int point = 0; point < 4; point++)
    UNROLL for (int k = 0; k < 4; k++)
      key[point][k] = entry[k * POINTS + place(point) + q * 2 * ITEMS + get_local_id(0)];
}

// Hopper can bring a whole entry into its cache with one instruction. The branch also keeps its compiler from moving the
// early reads of `external_product` later.
INLINE void prefetch_entry(global const double2 *entry) {
#if BULK_PREFETCH
  if (get_local_id(0) == 0) __asm__ volatile("cp.async.bulk.prefetch.L2.global [%0], 65536;" ::"l"(entry));
#endif
}

INLINE void middle_pass(local double2 *cells, int q, double2 key[4][4], const Twiddles *w) {
  cells += cell(4 * (q * 2 * ITEMS + get_local_id(0)));
  double2 z[2][4];
  UNROLL for (int p = 0; p < 2; p++) {
    UNROLL for (int point = 0; point < 4; point++) z[p][point] = cells[p * CELLS + cell(point)];
    stages(z[p], 2, w->middle[q], true);
  }
  UNROLL for (int point = 0; point < 4; point++) {
    const double2 mask = z[0][point], body = z[1][point];
    UNROLL for (int p = 0; p < 2; p++) z[p][point] = mul_add(body, key[point][2 + p], mul(mask, key[point][p]));
  }
  UNROLL for (int p = 0; p < 2; p++) {
    stages(z[p], 2, w->middle[q], false);
    UNROLL for (int point = 0; point < 4; point++) cells[p * CELLS + cell(point)] = z[p][point];
  }
}

// z[e] is point item + e * ITEMS: digits going in, and the product on the real torus coming out.
//
// A work-item writes only the cells that it last read, so one barrier an exchange is enough. `borrowed`
// says that the caller has been reading the cells for something else. EARLY_QUADS quads of the key are
// asked for at the start, which hides their latency when no other work-group is there to do so. A LEAN
// build asks for no quad until it is needed, and its extra barrier keeps the compiler from holding two at once.
INLINE void external_product(double2 *z, global const double2 *entry, const Twiddles *w,
                             local double2 *cells, bool borrowed) {
  double2 key[QUADS][4][4];
  UNROLL for (int q = 0; q < EARLY_QUADS; q++) load_quad(key[q], entry, q);
  UNROLL for (int pass = 0; pass < PASSES; pass++) {
    if (pass) take(z, cells, pass);
    stages(z, LOG_HELD, w->outer[pass], true);
    if (pass == 0 && borrowed) SYNC();
    put(z, cells, pass);
    if (!LEAN && EARLY_QUADS < QUADS && pass == PASSES - 1) load_quad(key[EARLY_QUADS % QUADS], entry, EARLY_QUADS);
    SYNC();
  }
  UNROLL for (int q = 0; q < QUADS; q++) {
    if (LEAN && q) SYNC();
    if (LEAN || q > EARLY_QUADS) load_quad(key[q], entry, q);
    middle_pass(cells, q, key[q], w);
  }
  UNROLL for (int pass = PASSES - 1; pass >= 0; pass--) {
    SYNC();
    take(z, cells, pass);
    stages(z, LOG_HELD, w->outer[pass], false);
    if (pass) put(z, cells, pass);
  }
}
