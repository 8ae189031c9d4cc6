//! The negacyclic FFT in double-double arithmetic, in place on one spectrum of any size.
//!
//! A butterfly is 64 operations, so memory is not the limit. Each stage is two loops, short enough for the
//! registers: one for the products with the twiddles, and one for the sums and differences. The stages whose
//! butterflies would mix lanes run on transposed blocks of `L` vectors.

use std::ops::Range;
use std::sync::OnceLock;

use aligned_vec::{ABox, AVec, CACHELINE_ALIGN};

use super::simd::{Kernel, Lanes, unroll};
use crate::f128::lanes::{Complex, difference, neg, product, settle, sum};
use crate::fourier::{MAX_SIZE, RUN};
use crate::twiddles::WIDE_NODES;

/// Vector `index` of a spectrum.
#[inline(always)]
pub(super) fn load<S: Lanes<L>, const L: usize>(spectrum: &[S::f64s], index: usize) -> Complex<S> {
    let stride = RUN / L;
    let parts = &spectrum[index / stride * 4 * stride + index % stride..][..3 * stride + 1];
    [[parts[0], parts[stride]], [parts[2 * stride], parts[3 * stride]]]
}

#[inline(always)]
pub(super) fn store<S: Lanes<L>, const L: usize>(spectrum: &mut [S::f64s], index: usize, z: Complex<S>) {
    let stride = RUN / L;
    let parts = &mut spectrum[index / stride * 4 * stride + index % stride..][..3 * stride + 1];
    [[parts[0], parts[stride]], [parts[2 * stride], parts[3 * stride]]] = z;
}

/// For each `lanes` neighbouring nodes, a vector of twiddles for each node of their subtrees. The subtrees'
/// nodes count from 1, and number 0 is filler.
fn lane_twiddles(lanes: usize) -> &'static [f64] {
    static TABLES: [OnceLock<ABox<[f64]>>; 4] = [const { OnceLock::new() }; 4];
    TABLES[lanes.ilog2() as usize].get_or_init(|| {
        let number = |i: usize| {
            let (lane, part, local) = (i % lanes, i / lanes % 4, (i / lanes / 4 % lanes).max(1));
            let root = (i / (4 * lanes * lanes) * lanes + lane).max(1);
            bytemuck::cast::<_, [f64; 4]>(WIDE_NODES[super::fft::descendant(root, local)])[part]
        };
        AVec::from_iter(CACHELINE_ALIGN, (0..if lanes == 1 { 0 } else { 4 * MAX_SIZE }).map(number))
            .into_boxed_slice()
    })
}

/// The forward transform, whose results are tidy; or the inverse, whose results are rough and not yet divided by
/// the number of points. There must be at least `L * L` points.
pub(super) struct Transform<'a, const FORWARD: bool>(pub &'a mut [f64]);

/// Vectors that go through both loops of a stage before the next ones do, so that they stay in the cache.
const PIECE: usize = 16;

impl<const FORWARD: bool> Transform<'_, FORWARD> {
    /// The butterflies of the pairs of vectors in `pairs`, which are `half` apart. `twiddle` takes a run's number.
    #[inline(always)]
    fn butterflies<S: Lanes<L>, const L: usize>(
        s: S,
        data: &mut [S::f64s],
        half: usize,
        pairs: Range<usize>,
        twiddle: impl Fn(usize) -> Complex<S>,
    ) {
        let first = |pair: usize| pair + (pair & !(half - 1));
        unroll!(phase in 2 => {
            for pair in pairs.clone() {
                let (i, v) = (first(pair), load::<S, L>(data, first(pair) + half));
                if FORWARD == (phase == 0) {
                    let [re, im] = twiddle(pair >> half.trailing_zeros());
                    store::<S, L>(data, i + half, product(s, [re, if FORWARD { im } else { neg(s, im) }], v));
                } else {
                    let u = load::<S, L>(data, i);
                    store::<S, L>(data, i, sum(s, u, v));
                    store::<S, L>(data, i + half, difference(s, u, v));
                }
            }
        });
    }

    /// The stages that pair whole vectors.
    #[inline(always)]
    fn across_vectors<S: Lanes<L>, const L: usize>(s: S, data: &mut [S::f64s]) {
        let (vectors, nodes) = (data.len() / 4, &WIDE_NODES[..]);
        let stages = vectors.ilog2();
        for stage in (0..stages).map(|i| if FORWARD { i } else { stages - 1 - i }) {
            for start in (0..vectors / 2).step_by(PIECE) {
                let pairs = start..(start + PIECE).min(vectors / 2);
                Self::butterflies(
                    s,
                    data,
                    vectors >> (stage + 1),
                    pairs,
                    #[inline(always)]
                    |run| {
                        let [a, b, c, d]: [f64; 4] = bytemuck::cast(nodes[(1 << stage) + run]);
                        [[s.splat_f64s(a), s.splat_f64s(b)], [s.splat_f64s(c), s.splat_f64s(d)]]
                    },
                );
            }
        }
    }

    /// The stages that pair the lanes of a vector.
    #[inline(always)]
    fn within_vectors<S: Lanes<L>, const L: usize>(s: S, data: &mut [S::f64s]) {
        let twiddles = bytemuck::cast_slice::<_, [Complex<S>; L]>(lane_twiddles(L));
        let first_block = data.len() / 4 / L;
        for (piece, data) in data.chunks_mut(4 * 2 * PIECE).enumerate() {
            let (vectors, first_block) = (data.len() / 4, first_block + piece * 2 * PIECE / L);
            transpose(s, data, false);
            for stage in (0..L.ilog2()).map(|i| if FORWARD { i } else { L.ilog2() - 1 - i }) {
                Self::butterflies(
                    s,
                    data,
                    L >> (stage + 1),
                    0..vectors / 2,
                    #[inline(always)]
                    |run| twiddles[first_block + (run >> stage)][(1 << stage) + (run & ((1 << stage) - 1))],
                );
            }
            transpose(s, data, FORWARD);
        }
    }
}

/// Transposes each block, and with `tidy` settles its points.
#[inline(always)]
fn transpose<S: Lanes<L>, const L: usize>(s: S, data: &mut [S::f64s], tidy: bool) {
    for block in 0..data.len() / 4 / L {
        let mut z = [[[s.splat_f64s(0.0); 2]; 2]; L];
        unroll!(row in L => { z[row] = load::<S, L>(data, block * L + row) });
        unroll!(part in 4 => {
            let mut rows = [s.splat_f64s(0.0); L];
            unroll!(row in L => { rows[row] = z[row][part / 2][part % 2] });
            let rows = s.transpose(rows);
            unroll!(row in L => { z[row][part / 2][part % 2] = rows[row] });
        });
        unroll!(row in L => { store::<S, L>(data, block * L + row, if tidy { settle(s, z[row]) } else { z[row] }) });
    }
}

impl<const FORWARD: bool> Kernel for Transform<'_, FORWARD> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, s: S) {
        let data = bytemuck::cast_slice_mut(self.0);
        if FORWARD {
            Self::across_vectors(s, data);
            Self::within_vectors(s, data);
        } else {
            Self::within_vectors(s, data);
            Self::across_vectors(s, data);
        }
    }
}
