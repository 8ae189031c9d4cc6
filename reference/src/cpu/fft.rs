//! The negacyclic FFT of 2048 coefficients, folded into 1024 complex points.
//!
//! With vectors of `L` doubles, the *head* does the stages whose butterflies span `L * L` points or
//! more, two stages a pass. The *tail* does the rest on one block of `L` vectors in registers, and
//! transposes it half way, so that no butterfly mixes lanes. Spectra stay transposed: see [`point`].

use aligned_vec::{ABox, AVec, CACHELINE_ALIGN};

use super::complex::{Complex, butterfly, mul, mul_add, splat, turn, unbutterfly};
use super::simd::{Lanes, Level, Prefetch, unroll};
use crate::twiddles::{POINTS, twiddle};

/// The point that a lane of a spectrum's vector holds.
pub(super) fn point(lanes: usize, vector: usize, lane: usize) -> usize {
    (vector / lanes * lanes + lane) * lanes + vector % lanes
}

/// The twiddles, laid out for one level.
pub(super) struct Tables {
    /// By node.
    nodes: Vec<[f64; 2]>,
    /// For each block, the vectors of twiddles after its transposition; odd nodes are left out.
    lanes: ABox<[f64]>,
}

impl Tables {
    pub fn new(level: Level) -> Self {
        let l = level.lanes();
        let mut lanes = AVec::new(CACHELINE_ALIGN);
        for (block, slot) in (0..POINTS / (l * l)).flat_map(|block| (0..l / 2).map(move |slot| (block, slot)))
        {
            let local = (2 * slot).max(1);
            for (part, lane) in (0..2).flat_map(|part| (0..l).map(move |lane| (part, lane))) {
                lanes.push(twiddle(descendant(POINTS / l + block * l + lane, local))[part]);
            }
        }
        Self {
            nodes: (0..POINTS).map(|node| twiddle(node.max(1))).collect(),
            lanes: lanes.into_boxed_slice(),
        }
    }
}

/// The node that is number `local` in the subtree of `root`, which is number 1.
#[inline(always)]
pub(super) fn descendant(root: usize, local: usize) -> usize {
    local + ((root - 1) << local.ilog2())
}

/// The transform at one level.
#[derive(Clone, Copy)]
pub(super) struct Fft<'a, S: Lanes<L>, const L: usize> {
    simd: S,
    nodes: &'a [[f64; 2]],
    lanes: &'a [Complex<S>],
}

/// The four polynomials of a GGSW ciphertext at one vector of points, by row and then column.
pub(super) type Matrix<S> = [Complex<S>; 4];

impl<'a, S: Lanes<L>, const L: usize> Fft<'a, S, L> {
    pub const VECTORS: usize = POINTS / L;
    pub const BLOCKS: usize = Self::VECTORS / L;
    const PASSES: usize = Self::BLOCKS.ilog2() as usize / 2;

    #[inline(always)]
    pub fn new(simd: S, tables: &'a Tables) -> Self {
        Self { simd, nodes: &tables.nodes[..POINTS], lanes: bytemuck::cast_slice(&tables.lanes) }
    }

    /// All the stages of `R` vectors. Local node `n` takes `twiddles[n / 2]`, turned if `n` is odd.
    #[inline(always)]
    fn stages<const R: usize, const FORWARD: bool>(self, z: &mut [Complex<S>; R], twiddles: &[Complex<S>]) {
        let count = R.ilog2() as usize;
        unroll!(step in R.ilog2() => {
            let stage = if FORWARD { step } else { count - 1 - step };
            let half = R >> (stage + 1);
            unroll!(pair in R / 2 => {
                let (group, i) = (pair / half, pair / half * half + pair);
                let w = twiddles[((1 << stage) + group) / 2];
                let w = if group % 2 == 1 { turn(self.simd, w) } else { w };
                [z[i], z[i + half]] = if FORWARD {
                    butterfly(self.simd, z[i], z[i + half], w)
                } else {
                    unbutterfly(self.simd, z[i], z[i + half], w)
                };
            });
        });
    }

    /// The twiddles of the subtree of `root`, the same in every lane, as `stages` takes them.
    #[inline(always)]
    fn subtree<const R: usize>(self, root: usize) -> [Complex<S>; R] {
        let mut twiddles = [splat(self.simd, [0.0; 2]); R];
        unroll!(slot in R / 2 => {
            twiddles[slot] = splat(self.simd, self.nodes[descendant(root, (2 * slot).max(1))]);
        });
        twiddles
    }

    /// Stages `2 * pass` and the next. Each vector goes through `enter` before and `leave` after.
    #[inline(always)]
    fn pass<const FORWARD: bool>(
        self,
        pass: usize,
        data: &mut [Complex<S>],
        ahead: &mut Prefetch<'_>,
        enter: impl Fn(usize, Complex<S>) -> Complex<S>,
        mut leave: impl FnMut(usize, Complex<S>, &mut Complex<S>),
    ) {
        let quarter = Self::VECTORS >> (2 * pass + 2);
        for (group, data) in data[..Self::VECTORS].chunks_exact_mut(4 * quarter).enumerate() {
            let twiddles = self.subtree::<4>((1 << (2 * pass)) + group);
            for i in 0..quarter {
                let mut z = [data[i]; 4];
                unroll!(k in 4 => { z[k] = enter(i + k * quarter, data[i + k * quarter]) });
                self.stages::<4, FORWARD>(&mut z, &twiddles);
                unroll!(k in 4 => { leave(i + k * quarter, z[k], &mut data[i + k * quarter]) });
                ahead.advance(L.div_ceil(4));
            }
        }
    }

    /// The forward head, on the vectors that `load` makes from their index and old contents.
    #[inline(always)]
    pub fn head(
        self,
        data: &mut [Complex<S>],
        ahead: &mut Prefetch<'_>,
        load: impl Fn(usize, Complex<S>) -> Complex<S>,
    ) {
        self.pass::<true>(0, data, ahead, load, |_, z, to| *to = z);
        unroll!(pass in Self::PASSES - 1 => {
            self.pass::<true>(pass + 1, data, ahead, |_, z| z, |_, z, to| *to = z);
        });
    }

    /// The inverse head. `store` gets each vector's index, its value times 1024, and its place.
    #[inline(always)]
    pub fn inverse_head(
        self,
        data: &mut [Complex<S>],
        ahead: &mut Prefetch<'_>,
        store: impl FnMut(usize, Complex<S>, &mut Complex<S>),
    ) {
        unroll!(pass in Self::PASSES - 1 => {
            self.pass::<false>(Self::PASSES - 1 - pass, data, ahead, |_, z| z, |_, z, to| *to = z);
        });
        self.pass::<false>(0, data, ahead, |_, z| z, store);
    }

    #[inline(always)]
    fn transpose(self, z: &mut [Complex<S>; L]) {
        unroll!(part in 2 => {
            let mut rows = [z[0][part]; L];
            unroll!(row in L => { rows[row] = z[row][part] });
            let rows = self.simd.transpose(rows);
            unroll!(row in L => { z[row][part] = rows[row] });
        });
    }

    /// The forward tail of one block.
    #[inline(always)]
    pub fn tail(self, block: usize, mut z: [Complex<S>; L]) -> [Complex<S>; L] {
        self.stages::<L, true>(&mut z, &self.subtree::<L>(Self::BLOCKS + block));
        self.transpose(&mut z);
        self.stages::<L, true>(&mut z, &self.lanes[block * (L / 2)..][..L / 2]);
        z
    }

    /// The inverse tail of one block.
    #[inline(always)]
    pub fn inverse_tail(self, block: usize, mut z: [Complex<S>; L]) -> [Complex<S>; L] {
        self.stages::<L, false>(&mut z, &self.lanes[block * (L / 2)..][..L / 2]);
        self.transpose(&mut z);
        self.stages::<L, false>(&mut z, &self.subtree::<L>(Self::BLOCKS + block));
        z
    }

    /// The middle of an external product, for one block of a mask and a body that lie one after the
    /// other: both tails, the product with the key, and both inverse tails.
    #[inline(always)]
    pub fn multiply_block(
        self,
        block: usize,
        pair: &mut [Complex<S>],
        key: &[Matrix<S>; L],
        ahead: &mut Prefetch<'_>,
    ) {
        let (s, blocks) = (self.simd, pair.as_chunks_mut::<L>().0);
        let mut mask = self.tail(block, blocks[block]);
        ahead.advance(L * L / 8);
        let mut body = self.tail(block, blocks[Self::BLOCKS + block]);
        ahead.advance(L * L / 8);
        unroll!(i in L => {
            let (a, b, k) = (mask[i], body[i], &key[i]);
            mask[i] = mul_add(s, b, k[2], mul(s, a, k[0]));
            body[i] = mul_add(s, b, k[3], mul(s, a, k[1]));
        });
        ahead.advance(L * L / 8);
        blocks[block] = self.inverse_tail(block, mask);
        ahead.advance(L * L / 8);
        blocks[Self::BLOCKS + block] = self.inverse_tail(block, body);
    }
}
