// Sample extraction, which ends a programmable bootstrap. From the final accumulator's mask A and body B, the sample at
// coefficient h is the LWE ciphertext (A[h], ..., A[0], -A[N - 1], ..., -A[h + 1], B[h] + offset).

// Writes one work-item's share of a lookup's samples. words[e] is coefficient `item + e * ITEMS` of one polynomial.
INLINE void sample_extract(global const Lookup *lookup, int polynomial, int item, const uint *words, global uint *to) {
  const uint rows[2] = {lookup->rows[0], lookup->rows[1]}, offset = lookup->offset;
  UNROLL for (int sample = 0; sample < 2; sample++) {
    if (rows[sample] == UNUSED) continue;
    const int h = sample * N / 2;
    global uint *row = to + (size_t)rows[sample] * LARGE;
    if (polynomial == 0) {
      UNROLL for (int e = 0; e < N / ITEMS; e++) {
        const int j = item + e * ITEMS;
        row[(N + h - j) % N] = j > h ? -words[e] : words[e];
      }
    } else if (item == 0) {
      row[N] = words[h / ITEMS] + offset;
    }
  }
}
