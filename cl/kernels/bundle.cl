// The key bundles of the multi-bit blind rotation. A step has a GGSW ciphertext for each of the 16 subsets of its key bits.
// The step's bundle for one input is the sum of X^subset_power(mask, s) * key[s] over the subsets s. It is computed on
// spectra, where multiplying by a power of X multiplies each point by a root of unity.
//
// Bundles are stored by step, and then by ciphertext.

// The work-groups that make one bundle: a work-item for each point of each of a GGSW ciphertext's two rows.
#define MAKERS (POINTS / ITEMS)

// The local memory of a work-group that makes bundles.
typedef struct {
  // The first N of the 2N roots. Neighbouring work-items need roots that are N / 8 apart, so those are side by side, in different
  // banks.
  double2 roots[N];
  // For each ciphertext, the powers of its subsets, two to a word.
  uint8 powers[WALK];
} Maker;

// Returns exp(i * pi * k / N), where k is the top 12 bits of `turn`. The second N roots are the negations of the first.
INLINE double2 root(local const Maker *maker, uint turn) {
  const uint k = turn >> DROPPED, sign = turn & 1u << 31;
  return as_double2(as_uint4(maker->roots[k % (N / 8) * 8 | k / (N / 8) % 8]) ^ (uint4)(0, sign, 0, sign));
}

// Does one work-group's share of the bundles of `count` ciphertexts, for the steps from `first_step` on. A work-item keeps one
// point of one row of a step's key in registers, and reuses it for a walk over at most WALK ciphertexts. The groups are numbered
// by step, then by their part of a bundle, and then by walk.
INLINE void make_bundles(global const uint *restrict from, global const double2 *restrict key,
                         global const double2 *restrict roots, global double2 *restrict bundles, uint dimension, uint count,
                         uint first_step, uint group, local Maker *maker) {
  const uint walks = (count - 1) / WALK + 1, walk = group % walks;
  const uint begin = count * walk / walks, length = count * (walk + 1) / walks - begin;
  const uint own_step = group / walks / MAKERS, step = first_step + own_step;
  const uint item = get_local_id(0), index = group / walks % MAKERS * 2 * ITEMS + item;
  const uint at = index / POINTS * 2 * POINTS + place(index % POINTS), own_exponent = exponent(index % POINTS);
  from += (size_t)begin * (dimension + 1);
  key += step * SUBSETS * 4 * POINTS + at;
  bundles += ((size_t)own_step * count + begin) * 4 * POINTS + at;

  double2 entries[SUBSETS][2];
  UNROLL for (int subset = 0; subset < SUBSETS; subset++)
    UNROLL for (int p = 0; p < 2; p++) entries[subset][p] = key[(subset * 4 + p) * POINTS];
  UNROLL for (int i = 0; i < N; i += 2 * ITEMS) maker->roots[i + item] = roots[i + item];
  uint powers[SUBSETS / 2];
  for (uint c = item; c < length; c += 2 * ITEMS) {
    const uint4 mask = vload4(step, from + c * (dimension + 1));
    UNROLL for (int i = 0; i < SUBSETS / 2; i++) powers[i] = subset_power(mask, 2 * i) | subset_power(mask, 2 * i + 1) << 16;
    maker->powers[c] = vload8(0, powers);
  }
  SYNC();

  for (uint c = 0; c < length; c++, bundles += 4 * POINTS) {
    vstore8(maker->powers[c], 0, powers);
    double2 sums[2] = {entries[0][0], entries[0][1]};
    UNROLL for (int subset = 1; subset < SUBSETS; subset++) {
      // The product is in the word's top bits, so it wraps modulo 2N, and the other power of the pair drops out.
      const double2 w = root(maker, (powers[subset / 2] >> subset % 2 * 16) * (own_exponent << DROPPED));
      UNROLL for (int p = 0; p < 2; p++) sums[p] = mul_add(w, entries[subset][p], sums[p]);
    }
    UNROLL for (int p = 0; p < 2; p++) bundles[p * POINTS] = sums[p];
  }
}
