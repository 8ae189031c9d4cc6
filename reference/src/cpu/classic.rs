//! The classic blind rotation: for each bit of the key, `acc += key ⊡ (X^a · acc − acc)`.

use dyn_stack::PodStack;

use super::ALIGN;
use super::accumulator::power;
use super::complex::{Complex, torus, vector};
use super::fft::{Fft, Matrix, Tables};
use super::simd::{Kernel, Lanes, Prefetch};
use crate::tfhe::{GGSW, Kind, N, Shape};
use crate::twiddles::POINTS;

/// Rotates a few accumulators, taking them through each key entry together while it is in the cache.
pub(super) struct Classic<'a> {
    pub tables: &'a Tables,
    pub shape: Shape,
    pub key: &'a [f64],
    pub from: &'a [u32],
    pub accumulators: &'a mut [u32],
    pub stack: &'a mut PodStack,
}

/// The top bits of a torus value as a signed integer, ties to even.
#[inline(always)]
fn digit(word: u32) -> i32 {
    const DROPPED: u32 = 32 - Kind::Classic.digit_bits();
    word.wrapping_add((1 << (DROPPED - 1)) - 1 + (word >> DROPPED & 1)) as i32 >> DROPPED
}

/// The digits of `X^power · polynomial − polynomial`.
#[inline(always)]
fn rotated_digits(polynomial: &[u32], power: usize, digits: &mut [i32]) {
    let shift = power % N;
    let wrapped_sign = if power < N { u32::MAX } else { 0 };
    for (to, from, sign) in [(0..shift, N - shift, wrapped_sign), (shift..N, 0, !wrapped_sign)] {
        let words = polynomial[to.clone()].iter().zip(&polynomial[from..]);
        for (to, (&old, &moved)) in digits[to].iter_mut().zip(words) {
            *to = digit((moved ^ sign).wrapping_sub(sign).wrapping_sub(old));
        }
    }
}

impl Kernel for Classic<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let (fft, vectors) = (Fft::new(simd, self.tables), POINTS / L);
        let (spectra, stack) = self.stack.make_aligned_raw::<Complex<S>>(2 * vectors, ALIGN);
        let (digits, _) = stack.make_aligned_raw::<i32>(N, ALIGN);
        for step in 0..self.shape.dimension {
            let (entry, later) = self.key[step * GGSW..].split_at(GGSW);
            let entry = bytemuck::cast_slice::<_, Matrix<S>>(entry).as_chunks::<L>().0;
            let ahead = &mut Prefetch::new(&later[..later.len().min(GGSW)]);
            let ciphertexts = self.from.chunks_exact(self.shape.small());
            for (from, pair) in ciphertexts.zip(self.accumulators.chunks_exact_mut(2 * N)) {
                for (polynomial, spectrum) in pair.chunks_exact(N).zip(spectra.chunks_exact_mut(vectors)) {
                    rotated_digits(polynomial, power(from[step]), digits);
                    let digits = &digits.as_chunks::<L>().0[..2 * vectors];
                    fft.head(
                        spectrum,
                        ahead,
                        #[inline(always)]
                        |i, _| {
                            [
                                vector::<S, _, L>(&digits[i], f64::from),
                                vector::<S, _, L>(&digits[i + vectors], f64::from),
                            ]
                        },
                    );
                }
                for (block, key) in entry.iter().enumerate() {
                    fft.multiply_block(block, spectra, key, ahead);
                }
                for (polynomial, spectrum) in pair.chunks_exact_mut(N).zip(spectra.chunks_exact_mut(vectors))
                {
                    let words = polynomial.as_chunks_mut::<L>().0;
                    fft.inverse_head(
                        spectrum,
                        ahead,
                        #[inline(always)]
                        |i, z, _| {
                            add(&mut words[i], torus(simd, z[0]));
                            add(&mut words[i + vectors], torus(simd, z[1]));
                        },
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn add<const L: usize>(to: &mut [u32; L], words: [u32; L]) {
    let mut sums = *to;
    for (sum, word) in sums.iter_mut().zip(words) {
        *sum = sum.wrapping_add(word);
    }
    *to = sums;
}
