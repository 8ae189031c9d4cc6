//! Multi-bit bundles: a step's 16 key entries, each times its subset's power of X, summed as spectra.

use super::accumulator::subset_powers;
use super::complex::{mul_add, vector};
use super::fft::{Matrix, point};
use super::simd::{Kernel, Lanes, unroll};
use crate::tfhe::{GROUP, N, SUBSETS};
use crate::twiddles::{ROOTS, exponent};

/// One block of a bundle, from that block of the step's key.
///
/// Four neighbouring points differ by quarter turns, so their roots are looked up once.
#[inline(always)]
pub(super) fn bundle_block<S: Lanes<L>, const L: usize>(
    simd: S,
    block: usize,
    key: &[[Matrix<S>; SUBSETS]; L],
    powers: &[usize; SUBSETS],
    to: &mut [Matrix<S>; L],
) {
    let roots = &ROOTS[..2 * N];
    for first in (0..L).step_by(4) {
        let exponents: [usize; L] = std::array::from_fn(|lane| exponent(point(L, block * L + first, lane)));
        let mut turns = [[simd.splat_f64s(0.0); 4]; SUBSETS];
        for (turns, &power) in turns.iter_mut().zip(powers).skip(1) {
            let re = vector::<S, _, L>(&exponents, |e| roots[power * e % (2 * N)][0]);
            let im = vector::<S, _, L>(&exponents, |e| roots[power * e % (2 * N)][1]);
            *turns = [re, simd.neg_f64s(im), simd.neg_f64s(re), im];
        }
        for (i, quarters) in (first..L).zip([0, 2, 1, 3]) {
            let mut sum = key[i][0];
            for subset in 1..SUBSETS {
                let turn = powers[subset] * quarters;
                let root = [turns[subset][turn % 4], turns[subset][(turn + 3) % 4]];
                unroll!(k in 4 => { sum[k] = mul_add(simd, root, key[i][subset][k], sum[k]) });
            }
            to[i] = sum;
        }
    }
}

/// A whole bundle, for a thread that works ahead of the chain.
pub(super) struct Bundle<'a> {
    pub key: &'a [f64],
    pub mask: &'a [u32; GROUP],
    pub to: &'a mut [f64],
}

impl Kernel for Bundle<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let powers = subset_powers(self.mask);
        let blocks = bytemuck::cast_slice(self.key).iter().zip(bytemuck::cast_slice_mut(self.to));
        for (block, (key, to)) in blocks.enumerate() {
            bundle_block(simd, block, key, &powers, to);
        }
    }
}
