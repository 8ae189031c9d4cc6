// The passes of an external product: two forward transforms, the product with a key entry, two inverse transforms.
//
// A ciphertext has ITEMS work-items for the mask and as many for the body, and each holds HELD points.
// Two outer passes do four stages each. The middle pass takes a quad of neighbouring points from
// both polynomials, and does their last two stages, the product and the first two inverse stages.

#define LOG_HELD 4
#define HELD (1 << LOG_HELD)
#define ITEMS (POINTS / HELD)
#define PASSES 2
#define QUADS (HELD / 8)
// An outer pass holds the points that differ in LOG_HELD bits from this one up.
#define LOW_BIT(pass) (6 - 4 * (pass))

// A team is TEAM work-items of the mask and then as many of the body. Between the two runs of the second pass, its points stay
// its own.
INLINE int own_team(void) { return get_local_id(0) % (2 * ITEMS) / (2 * TEAM); }
INLINE int own_item(void) { return own_team() * TEAM + get_local_id(0) % TEAM; }
INLINE int own_polynomial(void) { return get_local_id(0) / TEAM % 2; }
INLINE int own_quad(int q) { return (own_team() * QUADS + q) * 2 * TEAM + get_local_id(0) % (2 * TEAM); }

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
      const int root = (ITEMS + own_item()) >> LOW_BIT(pass), node = max(2 * entry, 1);
      w->outer[pass][entry] = pass ? nodes[node + ((root - 1) << (31 - clz(node)))] : first->nodes[entry];
    }
  UNROLL for (int q = 0; q < QUADS; q++)
    UNROLL for (int entry = 0; entry < 2; entry++)
      w->middle[q][entry] = nodes[(POINTS / 4 + own_quad(q)) << entry];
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
  const int item = own_item(), low = LOW_BIT(pass);
  return cells + own_polynomial() * CELLS + cell((item >> low << (low + LOG_HELD)) + item % (1 << low));
}

// A work-item writes only the cells that it last read, so one barrier an exchange is enough.
INLINE void put(const double2 *z, local double2 *cells, int pass) {
  UNROLL for (int e = 0; e < HELD; e++) own_cells(cells, pass)[cell(e << LOW_BIT(pass))] = z[e];
}

INLINE void take(double2 *z, local double2 *cells, int pass) {
  UNROLL for (int e = 0; e < HELD; e++) z[e] = own_cells(cells, pass)[cell(e << LOW_BIT(pass))];
}

// Takes quad number q of both polynomials through its last two stages.
INLINE void take_quad(double2 z[2][4], local const double2 *cells, int q, const Twiddles *w) {
  UNROLL for (int p = 0; p < 2; p++) {
    UNROLL for (int point = 0; point < 4; point++) z[p][point] = cells[cell(4 * own_quad(q)) + p * CELLS + cell(point)];
    stages(z[p], 2, w->middle[q], true);
  }
}

// Multiplies it by a key entry's four polynomials at its points, and puts it back after two inverse stages.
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
