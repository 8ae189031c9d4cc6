// TFHE's external product, with a GGSW ciphertext in global memory. `product_hopper.cl` has the variant for Hopper.

// A barrier for the work-items that share an accumulator. Here those are the whole work-group.
#define SYNC_CHAIN() SYNC()

// A work-item's quads of the four spectra of a GGSW ciphertext. The first QUADS_AHEAD are loaded a whole step before they are
// needed. That takes registers, but hides their latency when the compute unit has no other work-group to run.
typedef struct {
  double2 at[QUADS][4][4];
} Quads;

INLINE void load_quad(Quads *key, global const double2 *entry, int q) {
  UNROLL for (int point = 0; point < 4; point++)
    UNROLL for (int k = 0; k < 4; k++) key->at[q][point][k] = entry[k * POINTS + place(point) + own_quad(q)];
}

INLINE void read_ahead(Quads *key, global const double2 *entry) {
  UNROLL for (int q = 0; q < QUADS_AHEAD; q++) load_quad(key, entry, q);
}

// Multiplies the accumulator by the GGSW ciphertext `entry`. z[e] is point own_item() + e * ITEMS of this work-item's
// polynomial. It holds gadget digits on entry, and on return the product, which is not yet reduced modulo 1.
//
// `key` must have been through `read_ahead` for `entry`, and on return it has been for `next`. `borrowed` says that other
// work-items may still be reading `cells`, which the caller has used for something else.
INLINE void external_product(double2 *z, global const double2 *entry, global const double2 *next, Quads *key,
                             const Twiddles *w, local double2 *cells, bool borrowed) {
  UNROLL for (int pass = 0; pass < PASSES; pass++) {
    if (pass) take(z, cells, pass);
    outer_stages(z, pass, w, true);
    if (pass == 0 && borrowed) SYNC();
    put(z, cells, pass);
    if (pass == PASSES - 1 && QUADS_AHEAD < QUADS) load_quad(key, entry, QUADS_AHEAD % QUADS);
    SYNC();
  }
  UNROLL for (int q = 0; q < QUADS; q++) {
    if (q > QUADS_AHEAD) load_quad(key, entry, q);
    double2 quad[2][4];
    take_quad(quad, cells, q, w);
    put_product(quad, key->at[q], cells, q, w);
  }
  UNROLL for (int pass = PASSES - 1; pass >= 0; pass--) {
    SYNC();
    if (pass == PASSES - 1) read_ahead(key, next);
    take(z, cells, pass);
    outer_stages(z, pass, w, false);
    if (pass) put(z, cells, pass);
  }
}
