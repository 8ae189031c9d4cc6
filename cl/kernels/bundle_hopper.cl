// Bundles on Hopper's tensor cores. At one point, the bundles of a tile of 16 ciphertexts are a real matrix product: their 16 by
// 32 parts of roots, times the key's 32 by 8. The hardware sums it with one `fma` a term, in order, exactly as `bundle.cl` does.
// PTX does not promise that order: the known answers and `selftest` check it.
//
// A lane has one part of the roots of every other subset, for ciphertexts LANE / 4 and LANE / 4 + 8 of a tile. It gets one
// polynomial of their bundles.

#define LANE (get_local_id(0) % 32)

// A warp's share of a step's key: one quad of points, by point and four subsets.
typedef struct {
  double2 at[4][4];
} Fragments;

// The powers of a ciphertext's even subsets, or of its odd ones.
INLINE ushort8 half_of_powers(uint4 mask, int odd) {
  ushort powers[8];
  UNROLL for (int i = 0; i < 8; i++) powers[i] = subset_power(mask, 2 * i + odd);
  return vload8(0, powers);
}

// `hopper.rs` has the key's order.
INLINE void load_fragments(Fragments *to, global const double2 *restrict key, uint step, uint quad) {
  key += (step * (POINTS / 4) + quad) * 256 + LANE % 4 / 2 * 8 + (LANE / 4 ^ LANE % 2);
  UNROLL for (int i = 0; i < 16; i++) to->at[i / 4][i % 4] = key[16 * i];
}

INLINE double flipped(double x, uint odd) { return as_double(as_ulong(x) ^ (ulong)odd << 63); }

// The product of two imaginary parts is taken from the real sum. The empty statement hides the sign from the compiler,
// which would otherwise apply it at every use.
INLINE void sign_fragments(Fragments *key) {
  double sign = flipped(1, LANE & ~(LANE / 4));
  __asm__("" : "+d"(sign));
  UNROLL for (int i = 0; i < 16; i++) key->at[i / 4][i % 4] *= sign;
}

INLINE void multiply_doubles(double *sums, const double *a, double2 b) {
  __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
                   : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b.x), "d"(b.y));
}

// Makes one quad of the bundles of a tile, of which only the first `count` are stored. `roots` has all 2N.
INLINE void make_tile(const uint4 *halves, const Fragments *key, local const double2 *roots, uint quad,
                      global double2 *bundles, uint count) {
  const uint powers[4][2] = {{halves[0].x, halves[1].x}, {halves[0].y, halves[1].y},
                             {halves[0].z, halves[1].z}, {halves[0].w, halves[1].w}};
  double sums[4][4] = {{0}};
  SYNC_WARP();
  UNROLL for (int four = 0; four < 4; four++)
    UNROLL for (int point = 0; point < 4; point += 2) {
      double parts[2][4];
      UNROLL for (int i = 0; i < 4; i++) {
        // The upper power of a pair changes nothing modulo 2N. The next point's exponent is N more.
        const uint power = powers[four][i % 2] >> i / 2 * 16, byte = power * (16 * exponent(4 * quad + point)) + LANE % 2 * 8;
        parts[0][i] = *(local const double *)((local const char *)roots + byte % (32 * N));
        parts[1][i] = flipped(parts[0][i], power);
      }
      UNROLL for (int i = 0; i < 2; i++) multiply_doubles(sums[point + i], parts[i], key->at[point + i][four]);
    }
  UNROLL for (int i = 0; i < 2; i++)
    UNROLL for (int point = 0; point < 4; point++)
      if (LANE / 4 + 8 * i < count)
        bundles[(LANE / 4 + 8 * i) * ENTRY + in_bundle(quad, 4 * point + LANE % 4)] = vload2(i, sums[point]);
}
