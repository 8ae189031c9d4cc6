// The base conversion of Halevi, Polyakov and Shoup ("An improved RNS variant of the BFV homomorphic encryption scheme"), with
// fixed point in place of its floating point. For each coefficient:
//
//     y[k] = x[k] * factor[k] modulo source prime k
//     v = round(sum of y[k] / q[k]), the overflow: how many times the CRT sum exceeds the product of the source primes
//     result[j] = (sum of y[k] * weights[j][k]) + v * weights[j][sources], modulo target prime j
//
// A job's constants are its Sources, and then for each target its Modulus and `sources + 1` weights. A work-item takes one
// coefficient, and keeps its y in `scaled`.
kernel ITEMS_IN_GROUP(CONVERT_ITEMS)
void convert(global const ulong *restrict from, global ulong *restrict to, global const ulong2 *restrict constants,
             global const ConvertJob *restrict jobs, local ulong *scaled) {
  const ConvertJob job = jobs[get_group_id(1)];
  const uint sources = job.sources;
  global const Source *how = (global const Source *)(constants + job.constants);
  from += (size_t)job.from * SIZE + get_global_id(0);
  to += (size_t)job.to * SIZE + get_global_id(0);
  scaled += get_local_id(0);
  // The sum is in units of 2^-56. It starts at one half, so that the shift below rounds it.
  ulong overflow = 1ul << 55;
  _Pragma("unroll 4") for (uint k = 0; k < sources; k++) {
    const ulong word = scale(from[k * SIZE], how[k].factor, how[k].m.q);
    scaled[k * CONVERT_ITEMS] = word;
    overflow += fraction(word, how[k].m);
  }
  global const ulong *target = (global const ulong *)(how + sources);
  for (uint j = 0; j < job.targets; j++, target += 5 + sources) {
    global const ulong *weights = target + 4;
    ulong2 sum = mul_add_wide((ulong2)0, overflow >> 56, weights[sources]);
    _Pragma("unroll 4") for (uint k = 0; k < sources; k++) sum = mul_add_wide(sum, scaled[k * CONVERT_ITEMS], weights[k]);
    to[(size_t)j * SIZE] = reduce_wide(sum, *(global const Modulus *)target);
  }
}
