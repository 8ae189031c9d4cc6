// The steps of a programmable bootstrap (Chillotti, Gama, Georgieva and Izabachene, "TFHE") that precede its blind rotation:
// the modulus switch and the initial accumulator. `docs/arithmetic.md` defines each to the bit.
//
// The accumulator is a GLWE ciphertext of two polynomials. Polynomial 0 is its mask, and polynomial 1 its body.

// The switch from modulus 2^32 to modulus 2N drops this many bits.
#define DROPPED 20
// Half of a unit modulo 2N, as a 32-bit torus value.
#define HALF_STEP (1u << (DROPPED - 1))
// The test polynomial repeats each of its 16 table entries this many times.
#define BOX (N / 16)
// A multi-bit step takes GROUP bits of the key, and has a GGSW ciphertext for each subset of them.
#define SUBSETS (1 << GROUP)

// What one bootstrap computes, and where its results go. It has the layout of the reference's `Lookup`.
typedef struct {
  // The torus value for each input from 0 to 15. Inputs from 16 to 31 give their negations.
  uint table[16];
  // A torus value that is added to each result's body.
  uint offset;
  // The rows in the output buffer for the samples at coefficients 0 and N/2. A sample whose row is UNUSED is not written.
  uint rows[2];
} Lookup;

#define UNUSED 0xffffffffu

// The modulus switch: rounds a 32-bit torus value to an integer modulo 2N, which is the power of X to rotate by.
INLINE uint mod_switch(uint word) { return (word + HALF_STEP) >> DROPPED; }

// The power of X for one subset of a multi-bit step: the modulus switch of the sum of the subset's mask words. The top bit
// of `subset` selects the first word.
INLINE uint subset_power(uint4 mask, int subset) {
  return mod_switch((subset & 8 ? mask.s0 : 0) + (subset & 4 ? mask.s1 : 0) + (subset & 2 ? mask.s2 : 0) +
               (subset & 1 ? mask.s3 : 0));
}

// Point p of a spectrum is the polynomial's value at exp(i * pi * exponent(p) / N). The points are in bit-reversed order.
INLINE uint exponent(uint point) {
  uint reversed = 0;
  UNROLL for (int bit = 0; bit < 10; bit++) reversed |= (point >> bit & 1) << (9 - bit);
  return 1 + 4 * reversed;
}

// Returns a classic ciphertext's body, corrected for the mean of the modulus switch's error. The key's bits average 1/2, so
// the correction is half the sum of the mask's rounding errors. It has barriers, so the whole work-group must call it.
INLINE uint centred_body(global const uint *from, uint dimension, local int *error) {
  if (get_local_id(0) == 0) *error = 0;
  SYNC();
  int own = 0;
  for (uint i = get_local_id(0); i < dimension; i += get_local_size(0))
    own += (int)((mod_switch(from[i]) << DROPPED) - from[i]);
  atomic_add(error, own);
  SYNC();
  return from[dimension] + (*error >> 1);
}

// The initial accumulator's body is the test polynomial times X^-b, where b is the switched body of the input. This returns
// the table entry that becomes its coefficient j. Only the index modulo 32 matters.
INLINE uint table_index(int j, uint body) { return (j + mod_switch(body - HALF_STEP) + BOX / 2) / BOX; }

// Coefficient j of the initial accumulator's mask, which is zero, or of its body. `body` is that of the input ciphertext.
INLINE uint initial_coefficient(global const Lookup *lookup, uint body, int polynomial, int j) {
  const uint input = table_index(j, body);
  const uint word = polynomial ? lookup->table[input % 16] : 0;
  return input & 16 ? -word : word;
}
