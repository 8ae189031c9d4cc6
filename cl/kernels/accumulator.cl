// The two ends of a blind rotation: the modulus switch and the table going in, a sample coming out.

// Bits of a 32-bit torus value that the switch to modulus 2N drops.
#define DROPPED 20
#define HALF_STEP (1u << (DROPPED - 1))
#define BOX (N / 16)

typedef struct {
  uint table[16];
  uint offset;
  uint row;
} Lookup;

// The power of X nearest to a torus value.
INLINE uint power(uint word) { return (word + HALF_STEP) >> DROPPED; }

// Coefficient j of the first accumulator's mask (polynomial 0) or body, for a ciphertext with this body.
INLINE uint start(global const Lookup *lookup, uint body, int polynomial, int j) {
  const uint input = (j + power(body - HALF_STEP) + BOX / 2) / BOX;
  const uint word = polynomial ? lookup->table[input % 16] : 0;
  return input & 16 ? -word : word;
}

// Writes what coefficient j of the last accumulator's mask or body gives to the result.
INLINE void extract(global const Lookup *lookup, int polynomial, int j, uint word, global uint *to) {
  to += (size_t)lookup->row * LARGE;
  if (polynomial == 0) to[(N - j) % N] = j ? -word : word;
  else if (j == 0) to[N] = word + lookup->offset;
}
