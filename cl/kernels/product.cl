// TFHE's external product, with a GGSW ciphertext in global memory. `product_hopper.cl` has the variant for Hopper.

// A barrier for the work-items that share an accumulator. Here those are the whole work-group.
#define SYNC_CHAIN() SYNC()

// Loads this work-item's quad q from each of the four spectra of a GGSW ciphertext.
INLINE void load_quad(double2 key[4][4], global const double2 *entry, int q) {
  UNROLL for (int point = 0; point < 4; point++)
    UNROLL for (int k = 0; k < 4; k++) key[point][k] = entry[k * POINTS + place(point) + own_quad(q)];
}

// Multiplies the accumulator by the GGSW ciphertext `entry`. z[e] is point own_item() + e * ITEMS of this work-item's
// polynomial. It holds gadget digits on entry, and on return the product, which is not yet reduced modulo 1.
//
// `borrowed` says that other work-items may still be reading `cells`, which the caller has used for something else.
//
// The first EARLY_QUADS quads of the key are loaded before the forward FFT. That hides their latency when the compute unit has
// no other work-group to run. A LEAN build loads each quad only when it is needed, and its extra barrier keeps the compiler
// from holding two at once.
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
