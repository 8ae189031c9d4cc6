// The base conversion of `conversion.cl` on NVIDIA's tensor cores, which multiply matrices of bytes.
//
// Each scaled residue y[k] is split into eight bytes. Byte i has its own weight, 2^(8i) * weights[j][k] modulo target prime j,
// which the host has split into bytes too. The matrix product gives one sum for each byte of the weights, and `join_bytes` puts
// those together. The overflow v is treated as one more source.
//
// One `mma` instruction of a warp takes 16 coefficients and one step, which is four sources. It adds to two of the eight sums
// of four targets. Four neighbouring lanes share a pair of coefficients. Each of them holds one source of every step, and one
// of every four targets.

// A target prime. The low word of `reciprocal` is a float a little under 1/q, so a quotient from it is never too large.
typedef struct {
  ulong q, reciprocal;
} Target;

// The sum over four neighbouring lanes.
INLINE ulong sum_of_four(ulong x) {
  UNROLL for (int distance = 1; distance < 4; distance *= 2) {
    uint halves[2] = {x, x >> 32};
    UNROLL for (int i = 0; i < 2; i++)
      __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(halves[i]) : "r"(distance));
    x += upsample(halves[1], halves[0]);
  }
  return x;
}

// Adds the product of a 16 by 32 and a 32 by 8 matrix of bytes to `sums`. Each lane of the warp holds a part of all three.
INLINE void multiply_bytes(uint *sums, uint4 a, uint2 b) {
  __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                   : "r"(a.x), "r"(a.z), "r"(a.y), "r"(a.w), "r"(b.x), "r"(b.y));
}

// Puts one coefficient's eight sums together, and reduces the total modulo the target. The total is under 2^17 q, so a quotient
// that is estimated in single precision is at most one too small.
INLINE ulong join_bytes(uint sums[4][4], int coefficient, Target target) {
  ulong halves[2] = {0, 0};
  UNROLL for (int byte = 0; byte < 8; byte++)
    halves[byte / 4] += (ulong)sums[byte / 2][2 * coefficient + byte % 2] << byte % 4 * 8;
  const uint quotient = fma((float)halves[1], 0x1p32f, (float)halves[0]) * as_float((uint)target.reciprocal);
  return under(halves[0] + (halves[1] << 32) - quotient * target.q, target.q);
}

// A job's constants start with its Sources, padded to whole steps. Then, for every four targets, they have four Targets and their
// weights, ordered by step, byte and lane. The last four are padded too.
kernel void convert(global const ulong2 *restrict from, global ulong2 *restrict to, global const ulong2 *restrict constants,
                    global const ConvertJob *restrict jobs, local ulong2 *scaled) {
  const ConvertJob job = jobs[get_group_id(1)];
  const uint sources = job.sources, targets = job.targets;
  const uint own = get_local_id(0) % 4, steps = sources / 4 + 1, pairs = get_global_size(0) / 4;
  global const Source *how = (global const Source *)(constants + job.constants);
  from += (size_t)job.from * pairs + get_global_id(0) / 4;
  to += (size_t)job.to * pairs + get_global_id(0) / 4;
  scaled += get_local_id(0);

  ulong2 overflow = 0;
  _Pragma("unroll 2") for (uint step = 0; step < steps; step++) {
    const Source source = how[4 * step + own];
    ulong2 words = 4 * step + own < sources ? from[(4 * step + own) * pairs] : (ulong2)0;
    words = (ulong2)(scale(words.x, source.factor, source.m.q), scale(words.y, source.factor, source.m.q));
    scaled[step * CONVERT_ITEMS] = words;
    overflow += (ulong2)(fraction(words.x, source.m), fraction(words.y, source.m));
  }
  overflow = ((ulong2)(sum_of_four(overflow.x), sum_of_four(overflow.y)) + (1ul << 55)) >> 56;
  if (own == sources % 4) scaled[(steps - 1) * CONVERT_ITEMS] = overflow;

  global const uint4 *table = (global const uint4 *)(how + 4 * steps);
  for (uint first = 0; first < targets; first += 4) {
    const Target target = ((global const Target *)table)[own];
    table += 4;
    uint sums[4][4] = {{0}};
    for (uint step = 0; step < steps; step++, table += 64) {
      const uint4 a = as_uint4(scaled[step * CONVERT_ITEMS]);
      UNROLL for (int i = 0; i < 2; i++) {
        const uint4 b = table[32 * i + get_local_id(0) % 32];
        multiply_bytes(sums[2 * i], a, b.xy), multiply_bytes(sums[2 * i + 1], a, b.zw);
      }
    }
    if (first + own < targets) to[(first + own) * pairs] = (ulong2)(join_bytes(sums, 0, target), join_bytes(sums, 1, target));
  }
}
