//! The multi-bit blind rotation: for each group of key bits, `acc = bundle ⊡ acc`.
//!
//! Between steps an accumulator stays as the inverse transform left it, in doubles on the real torus.

use dyn_stack::PodStack;
use rayon::prelude::*;

use super::accumulator::subset_powers;
use super::bundle::{Bundle, bundle_block};
use super::complex::{Complex, fraction};
use super::fft::{Fft, Matrix, Tables};
use super::simd::{Kernel, Lanes, Level, Prefetch};
use super::{ALIGN, MAX_GROUP};
use crate::tfhe::{GGSW, GROUP, Kind, N, SUBSETS, Shape};
use crate::twiddles::POINTS;

/// Bundles that idle threads make while the chain works through as many earlier ones.
pub(super) const AHEAD: usize = 8;
/// Doubles in one step's key.
const STEP: usize = SUBSETS * GGSW;

/// Rotates a few accumulators.
pub(super) struct MultiBit<'a> {
    pub tables: &'a Tables,
    pub shape: Shape,
    pub key: &'a [f64],
    pub from: &'a [u32],
}

impl MultiBit<'_> {
    /// With `share`, a lone ciphertext's bundles go to any threads that are idle.
    pub fn rotate(&self, level: Level, share: bool, accumulators: &mut [u32], stack: &mut PodStack) {
        let (states, stack) = stack.make_aligned_raw::<f64>(accumulators.len(), ALIGN);
        level.run(Convert { words: accumulators, states, to_words: false });
        if share && states.len() == 2 * N {
            self.pipeline(level, states, stack);
        } else {
            level.run(Together { rotation: self, states });
        }
        level.run(Convert { words: accumulators, states, to_words: true });
    }

    fn pipeline(&self, level: Level, state: &mut [f64], stack: &mut PodStack) {
        let (mut ready, stack) = stack.make_aligned_raw::<f64>(AHEAD * GGSW, ALIGN);
        let (mut next, _) = stack.make_aligned_raw::<f64>(AHEAD * GGSW, ALIGN);
        let masks = self.from[..self.shape.dimension].as_chunks::<GROUP>().0;
        let mut count = 0;
        for (key, masks) in self.key.chunks(AHEAD * STEP).zip(masks.chunks(AHEAD)).chain([(&[][..], &[][..])])
        {
            let work = key.par_chunks(STEP).zip(masks).zip(next.par_chunks_mut(GGSW));
            rayon::join(
                || level.run(Chain { tables: self.tables, bundles: &ready[..count * GGSW], state }),
                || work.with_max_len(1).for_each(|((key, mask), to)| level.run(Bundle { key, mask, to })),
            );
            (ready, next, count) = (next, ready, masks.len());
        }
    }
}

/// Takes accumulators from 32-bit words to folded doubles, or back.
struct Convert<'a> {
    words: &'a mut [u32],
    states: &'a mut [f64],
    to_words: bool,
}

impl Kernel for Convert<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        use super::complex::{torus, vector};
        for (words, state) in self.words.chunks_exact_mut(N).zip(self.states.chunks_exact_mut(N)) {
            for (index, real) in bytemuck::cast_slice_mut(state).iter_mut().enumerate() {
                let words = &mut words.as_chunks_mut::<L>().0[index % 2 * POINTS / L + index / 2];
                if self.to_words {
                    *words = torus(simd, *real);
                } else {
                    *real = vector::<S, _, L>(words, |word| f64::from(word as i32) / (1u64 << 32) as f64);
                }
            }
        }
    }
}

/// Rounds polynomials to their digits, and runs the forward heads.
#[inline(always)]
fn heads<S: Lanes<L>, const L: usize>(simd: S, fft: Fft<'_, S, L>, states: &mut [Complex<S>]) {
    const BITS: u32 = Kind::MultiBit.digit_bits();
    for state in states.chunks_exact_mut(POINTS / L) {
        fft.head(
            state,
            &mut Prefetch::new::<u8>(&[]),
            #[inline(always)]
            |_, [re, im]| [fraction(simd, re, BITS), fraction(simd, im, BITS)],
        );
    }
}

#[inline(always)]
fn inverse_heads<S: Lanes<L>, const L: usize>(fft: Fft<'_, S, L>, states: &mut [Complex<S>]) {
    for state in states.chunks_exact_mut(POINTS / L) {
        fft.inverse_head(state, &mut Prefetch::new::<u8>(&[]), |_, z, to| *to = z);
    }
}

/// Every step for a few ciphertexts, which use each block of the key while it is in the cache.
struct Together<'a> {
    rotation: &'a MultiBit<'a>,
    states: &'a mut [f64],
}

impl Kernel for Together<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let MultiBit { tables, shape, key, from } = *self.rotation;
        let (fft, states) = (Fft::new(simd, tables), bytemuck::cast_slice_mut(self.states));
        let mut powers = [[0; SUBSETS]; MAX_GROUP];
        let mut bundle = [[[simd.splat_f64s(0.0); 2]; 4]; L];
        for (step, key) in key.chunks_exact(STEP).enumerate() {
            for (powers, from) in powers.iter_mut().zip(from.chunks_exact(shape.small())) {
                *powers = subset_powers(&from.as_chunks().0[step]);
            }
            heads(simd, fft, states);
            for (block, key) in bytemuck::cast_slice(key).iter().enumerate() {
                for (state, powers) in states.chunks_exact_mut(2 * POINTS / L).zip(&powers) {
                    bundle_block(simd, block, key, powers, &mut bundle);
                    fft.multiply_block(block, state, &bundle, &mut Prefetch::new::<u8>(&[]));
                }
            }
            inverse_heads(fft, states);
        }
    }
}

/// One ciphertext through bundles that are already made.
struct Chain<'a> {
    tables: &'a Tables,
    bundles: &'a [f64],
    state: &'a mut [f64],
}

impl Kernel for Chain<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let (fft, state) = (Fft::new(simd, self.tables), bytemuck::cast_slice_mut(self.state));
        for bundle in self.bundles.chunks_exact(GGSW) {
            heads(simd, fft, state);
            for (block, key) in bytemuck::cast_slice::<_, [Matrix<S>; L]>(bundle).iter().enumerate() {
                fft.multiply_block(block, state, key, &mut Prefetch::new::<u8>(&[]));
            }
            inverse_heads(fft, state);
        }
    }
}
