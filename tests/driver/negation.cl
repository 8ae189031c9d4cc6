// A fault of Intel's OpenCL compiler for CPUs (2026.2), and the reason for `NEGATE` in `cl/kernels/common.cl`.
//
// Each work-item writes only its own elements, so `before` and `after` must be equal. Give one work-group the input 1, 2, 3, 4.
// If NEGATE(x) is -x, that compiler gives -1, -2, -3, -4 before the barrier, and -4, -4, -4, -4 after it.
// `negation.c` runs the kernel both ways.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

kernel void negation(global const double *input, global double *before, global double *after) {
  const size_t i = get_local_id(0);
  const double negated = NEGATE(input[i]);
  before[i] = negated;
  barrier(CLK_LOCAL_MEM_FENCE);
  after[i] = negated;
}
