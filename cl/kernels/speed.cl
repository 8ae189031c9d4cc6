// Keeps a device busy with multiply-adds and nothing else, so that the host can compare its floats and its doubles.

#define SPIN(name, real, vector)                                        \
  kernel void name(global float *sink, uint rounds) {                   \
    const real step = (real)get_global_id(0) / get_global_size(0);      \
    vector x = (vector)(1, 2, 3, 4, 5, 6, 7, 8);                        \
    for (uint i = 0; i < rounds; i++) x = fma(x, (vector)step, (vector)step); \
    sink[get_global_id(0)] = dot(x.lo, x.hi);                           \
  }

SPIN(spin_floats, float, float8)
SPIN(spin_doubles, double, double8)
