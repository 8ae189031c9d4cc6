// Linear combinations of LWE ciphertexts, modulo 2^32.

// The sum of weights[t] times the ciphertext in row rows[t], with `addend` added to its body. A row whose weight is zero is
// not read. It has the layout of the reference's `Sum`.
typedef struct {
  uint rows[TERMS];
  int weights[TERMS];
  uint addend;
} Sum;

// Work-group g writes sums[g] to row g. A ciphertext has `width` words, of which the body is the last.
kernel void combine(global const uint *restrict from, global const Sum *restrict sums,
                    global uint *restrict to, uint width) {
  const Sum sum = sums[get_group_id(0)];
  to += get_group_id(0) * width;
  for (uint i = get_local_id(0); i < width; i += get_local_size(0)) {
    uint word = i == width - 1 ? sum.addend : 0;
    UNROLL for (int term = 0; term < TERMS; term++)
      if (sum.weights[term]) word += (uint)sum.weights[term] * from[(size_t)sum.rows[term] * width + i];
    to[i] = word;
  }
}
