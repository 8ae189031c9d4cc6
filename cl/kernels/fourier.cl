// Batches of negacyclic FFTs in double-double arithmetic, and pointwise products of their spectra. `docs/kernels.md` defines them.
//
// A spectrum that fits in a tile takes one launch. A larger one takes two: an outer launch for the stages that pair points of
// different tiles, and an inner launch for the last ten stages. Points are numbered through the whole batch.

typedef struct {
  // The logarithm of the number of points in a spectrum.
  uint log_points;
  // The 32-bit words in an integer coefficient, or 0 if the coefficients are double-doubles.
  uint words;
  // An outer launch reads or writes coefficients, and an inner launch finished spectra. A single launch is both.
  uint outer, inner;
} Launch;

// Finds the stages that this work-group does. Returning the struct would make clang emit a hint that Oclgrind cannot run.
INLINE void find_stages(Stages *stages, Launch launch) {
  const int spare = launch.log_points - 10;
  if (!launch.inner) *stages = (Stages){10 - spare, 10, 1};
  else if (launch.outer) *stages = (Stages){0, launch.log_points, 1};
  else *stages = (Stages){0, 10, (1 << spare) + get_group_id(0) % (1 << spare)};
}

// The number of the point at a place in this work-group's tile. An outer launch sees a spectrum as rows of TILE points, and
// its tile takes a few columns from every row.
INLINE size_t point_at(Launch launch, int place) {
  const size_t tile = get_group_id(0);
  if (launch.inner) return tile * TILE + place;
  const int spare = launch.log_points - 10, columns = TILE >> spare;
  return (tile >> spare << launch.log_points) + place / columns * TILE + tile % (1 << spare) * columns + place % columns;
}

// The index of the coefficient that is a point's real part. Its imaginary part is half a polynomial later.
INLINE size_t coefficient_of(Launch launch, size_t point) {
  return point + (point >> launch.log_points << launch.log_points);
}

// Transforms the coefficients in `from`, times `scale`, and writes `spectra` from point `first` on. The batch has `points`
// points. A launch that is only inner continues from what the outer one left in `spectra`.
kernel ITEMS_IN_GROUP(ITEMS)
void forward(global const uint *restrict from, global double *spectra, global const double4 *restrict nodes,
             Launch launch, double scale, ulong points, ulong first) {
  local double2 cells[2 * TILE];
  double4 z[4];
  UNROLL for (int e = 0; e < 4; e++) {
    const size_t point = point_at(launch, place(8, e)), i = coefficient_of(launch, point);
    if (point >= points) z[e] = 0;
    else if (!launch.outer) z[e] = load_point(spectra, first + point);
    else z[e] = scale * (double4)(read_coefficient(from, i, launch.words),
                                  read_coefficient(from, i + (1 << launch.log_points), launch.words));
  }
  // An inner launch may work in place, and a work-item writes points that others have read.
  barrier(CLK_GLOBAL_MEM_FENCE);
  Stages stages;
  find_stages(&stages, launch);
  forward_tile(z, stages, nodes, cells);
  UNROLL for (int e = 0; e < 4; e++) {
    const size_t point = point_at(launch, place(0, e));
    if (point < points) store_point(spectra, first + point, launch.inner ? settle(z[e]) : z[e]);
  }
}

// Transforms spectra back to coefficients, times `scale`. A launch that is only inner writes points to `to`, for the outer
// launch to finish.
kernel ITEMS_IN_GROUP(ITEMS)
void inverse(global const double *restrict spectra, global uint *restrict to, global const double4 *restrict nodes,
             Launch launch, double scale, ulong points) {
  local double2 cells[2 * TILE];
  double4 z[4];
  UNROLL for (int e = 0; e < 4; e++) {
    const size_t point = point_at(launch, place(0, e));
    z[e] = point < points ? load_point(spectra, point) : (double4)0;
  }
  Stages stages;
  find_stages(&stages, launch);
  inverse_tile(z, stages, nodes, cells);
  UNROLL for (int e = 0; e < 4; e++) {
    const size_t point = point_at(launch, place(8, e)), i = coefficient_of(launch, point);
    if (point >= points) continue;
    if (launch.outer) {
      const double4 value = scale * settle(z[e]);
      write_coefficient(to, i, launch.words, value.lo);
      write_coefficient(to, i + (1 << launch.log_points), launch.words, value.hi);
    } else {
      store_point((global double *)to, point, z[e]);
    }
  }
}

// The pointwise product of two batches of spectra. With `accumulate`, it is added to what `to` holds.
kernel void multiply(global const double *a, global const double *b, global double *to, uint accumulate, ulong points) {
  const size_t point = get_global_id(0);
  if (point >= points) return;
  const double4 z = product(load_point(a, point), load_point(b, point));
  store_point(to, point, settle(accumulate ? sum(load_point(to, point), z) : z));
}

// Exposes the real operations to tests. A point's two parts are the operands, and each spectrum in turn gets another two
// of the operations.
kernel void probe(global const double *from, global double *to, uint log_points, ulong points) {
  const size_t point = get_global_id(0);
  if (point >= points) return;
  const double2 a = load_point(from, point).lo, b = load_point(from, point).hi;
  const uint row = (point >> log_points) % 4;
  store_point(to, point, row == 0   ? (double4)(two_sum(a.x, b.x), two_diff(a.x, b.x))
                         : row == 1 ? (double4)(add(a, b), sub(a, b))
                         : row == 2 ? (double4)(quick_add(a, b), quick_sub(a, b))
                                    : (double4)(two_product(a.x, b.x), mul(a, b)));
}
