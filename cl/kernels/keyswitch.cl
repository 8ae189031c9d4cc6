// The LWE keyswitch: (0, body) - sum of digit * row, modulo 2^32, over the gadget digits of the mask and the rows of the key.
// For a batch of ciphertexts that is a matrix product.
//
// A work-group switches TILE ciphertexts, and each of its work-items sums one word of each. The grid's second dimension
// divides the mask's coefficients among work-groups, RUN at a time. Each adds its part to `to`, which the host has zeroed.
// Addition modulo 2^32 is associative, so the order of the atomic additions does not change the result.

// The signed gadget decomposition of a torus value, least significant digit first. It decomposes the magnitude and gives each
// digit the value's sign, so that the digits' mean is zero. The digits come out negated, so the keyswitch only has to add.
INLINE void decompose(uint word, uint *digits) {
  const uint middle = 1 << (KEYSWITCH_BITS - 1), dropped = 32 - KEYSWITCH_BITS * KEYSWITCH_LEVELS;
  const uint polarity = (int)word >> 31 | 1;
  uint rest = (word * polarity + (1 << (dropped - 1))) >> dropped;
  UNROLL for (int level = 0; level < KEYSWITCH_LEVELS; level++) {
    digits[level] = (middle - (rest + middle) % (1 << KEYSWITCH_BITS)) * polarity;
    rest = (rest + middle) >> KEYSWITCH_BITS;
  }
}

// Switches `count` ciphertexts, from row `source` on, to results of `width` words from row `first` on. A result that is too wide
// for one work-group is cut into bands, each with a group. A row of the key is padded to a word for each of their items.
kernel void keyswitch(global const uint *restrict from, global const uint *restrict key, global uint *to,
                      uint width, uint source, uint first, uint count) {
  local uint digits[RUN * KEYSWITCH_LEVELS][TILE] __attribute__((aligned(16)));
  const uint item = get_local_id(0), items = get_local_size(0), bands = (width - 1) / items + 1;
  const uint tile = get_group_id(0) / bands * TILE, own_word = get_group_id(0) % bands * items + item;
  const uint live = min(count - tile, (uint)TILE);
  from += (size_t)(source + tile) * LARGE;
  to += (size_t)(first + tile) * width;

  uint sums[TILE] = {0};
  for (uint start = get_group_id(1) * RUN; start < N; start += get_num_groups(1) * RUN) {
    for (uint i = item; i < RUN * TILE; i += items) {
      uint own[KEYSWITCH_LEVELS];
      decompose(i / RUN < live ? from[i / RUN * LARGE + start + i % RUN] : 0, own);
      UNROLL for (int level = 0; level < KEYSWITCH_LEVELS; level++)
        digits[i % RUN * KEYSWITCH_LEVELS + level][i / RUN] = own[level];
    }
    SYNC();
    global const uint *rows = key + start * KEYSWITCH_LEVELS * bands * items + own_word;
    _Pragma("unroll 4") for (uint row = 0; row < RUN * KEYSWITCH_LEVELS; row++) {
      const uint word = rows[row * bands * items];
      UNROLL for (int c = 0; c < TILE; c++) sums[c] += digits[row][c] * word;
    }
    SYNC();
  }

  UNROLL for (int c = 0; c < TILE; c++) {
    if (c >= live || own_word >= width) continue;
    const uint body = own_word == width - 1 && get_group_id(1) == 0 ? from[c * LARGE + N] : 0;
    atomic_add(&to[c * width + own_word], sums[c] + body);
  }
}
