// Batched double-double transforms of any size, and pointwise work.
//
// Spectra of up to a tile take one launch, which is both outer and inner. Larger ones take an outer launch for the
// stages that span more than a tile, and an inner one for the last ten. Points are counted through the whole batch.

typedef struct {
  uint log_points;
  // Words in an integer coefficient, or 0 for double-doubles.
  uint words;
  // Whether this launch has the stages next to the coefficients, and whether those next to the spectrum.
  uint outer, inner;
} Launch;

// Returning the struct would make clang emit a hint that Oclgrind cannot run.
INLINE void find_stages(Stages *stages, Launch launch) {
  const int spare = launch.log_points - 10;
  if (!launch.inner) *stages = (Stages){10 - spare, 10, 1};
  else if (launch.outer) *stages = (Stages){0, launch.log_points, 1};
  else *stages = (Stages){0, 10, (1 << spare) + get_group_id(0) % (1 << spare)};
}

// The point at a place in this work-group's tile.
INLINE size_t point_at(Launch launch, int place) {
  const size_t tile = get_group_id(0);
  if (launch.inner) return tile * TILE + place;
  const int spare = launch.log_points - 10, columns = TILE >> spare;
  return (tile >> spare << launch.log_points) + place / columns * TILE + tile % (1 << spare) * columns + place % columns;
}

// The coefficient that is a point's real part. Its imaginary part is half a polynomial later.
INLINE size_t coefficient_of(Launch launch, size_t point) {
  return point + (point >> launch.log_points << launch.log_points);
}

// The results go to `spectra` from point `first` on.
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

// Unless the launch is outer, `to` gets points and not coefficients.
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

kernel void multiply(global const double *a, global const double *b, global double *to, uint accumulate, ulong points) {
  const size_t point = get_global_id(0);
  if (point >= points) return;
  const double4 z = product(load_point(a, point), load_point(b, point));
  store_point(to, point, settle(accumulate ? sum(load_point(to, point), z) : z));
}

// Shows each real operation, for tests.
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
