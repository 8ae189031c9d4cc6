// The two ends of a blind rotation: the modulus switch and the table going in, a sample coming out.

// Bits of a 32-bit torus value that the switch to modulus 2N drops.
#define DROPPED 20
#define HALF_STEP (1u << (DROPPED - 1))
#define BOX (N / 16)
#define SUBSETS (1 << GROUP)

typedef struct {
  uint table[16];
  uint offset;
  uint row;
} Lookup;

// The power of X nearest to a torus value.
INLINE uint power(uint word) { return (word + HALF_STEP) >> DROPPED; }

// The power of a subset's sum, for the mask words of a multi-bit step.
INLINE uint subset_power(uint4 mask, int subset) {
  return power((subset & 8 ? mask.s0 : 0) + (subset & 4 ? mask.s1 : 0) + (subset & 2 ? mask.s2 : 0) +
               (subset & 1 ? mask.s3 : 0));
}

// Point p of a spectrum is the polynomial's value at the root with this exponent.
INLINE uint exponent(uint point) {
  uint reversed = 0;
  UNROLL for (int bit = 0; bit < 10; bit++) reversed |= (point >> bit & 1) << (9 - bit);
  return 1 + 4 * reversed;
}

// A classic ciphertext's body after the centred-mean correction. The whole work-group must call this.
INLINE uint centred_body(global const uint *from, uint dimension, local int *error) {
  if (get_local_id(0) == 0) *error = 0;
  SYNC();
  int own = 0;
  for (uint i = get_local_id(0); i < dimension; i += get_local_size(0))
    own += (int)((power(from[i]) << DROPPED) - from[i]);
  atomic_add(error, own);
  SYNC();
  return from[dimension] + (*error >> 1);
}

// The input, modulo 32, whose table entry is coefficient j of the first accumulator's body.
INLINE uint input_at(int j, uint body) { return (j + power(body - HALF_STEP) + BOX / 2) / BOX; }

// Coefficient j of the first accumulator's mask (polynomial 0) or body, for a ciphertext with this body.
INLINE uint start(global const Lookup *lookup, uint body, int polynomial, int j) {
  const uint input = input_at(j, body);
  const uint word = polynomial ? lookup->table[input % 16] : 0;
  return input & 16 ? -word : word;
}

// Writes what coefficient j of the last accumulator's mask or body gives to the result.
INLINE void extract(global const Lookup *lookup, int polynomial, int j, uint word, global uint *to) {
  to += (size_t)lookup->row * LARGE;
  if (polynomial == 0) to[(N - j) % N] = j ? -word : word;
  else if (j == 0) to[N] = word + lookup->offset;
}
