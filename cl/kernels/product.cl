// The external product with a key entry in global memory.

#define SYNC_CHAIN() SYNC()

INLINE void load_quad(double2 key[4][4], global const double2 *entry, int q) {
  UNROLL for (int point = 0; point < 4; point++)
    UNROLL for (int k = 0; k < 4; k++) key[point][k] = entry[k * POINTS + place(point) + own_quad(q)];
}

// z[e] is point item + e * ITEMS: digits going in, and the product on the real torus coming out.
//
// `borrowed` says that the caller has been reading the cells for something else. EARLY_QUADS quads of the key are
// asked for at the start, which hides their latency when no other work-group is there to do so. A LEAN
// build asks for no quad until it is needed, and its extra barrier keeps the compiler from holding two at once.
INLINE void external_product(double2 *z, global const double2 *entry, const Twiddles *w,
                             local double2 *cells, bool borrowed) {
  double2 key[QUADS][4][4], quad[2][4];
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
    take_quad(quad, cells, q, w);
    put_product(quad, key[q], cells, q, w);
  }
  UNROLL for (int pass = PASSES - 1; pass >= 0; pass--) {
    SYNC();
    take(z, cells, pass);
    stages(z, LOG_HELD, w->outer[pass], false);
    if (pass) put(z, cells, pass);
  }
}
