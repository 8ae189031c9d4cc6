//! The bootstrap key in the Fourier domain. The host computes it for every backend.

use rayon::prelude::*;

use super::Cpu;
use super::complex::{Complex, vector};
use super::fft::{Fft, Matrix, Tables, point};
use super::simd::{Kernel, Lanes, Prefetch};
use crate::Result;
use crate::tfhe::{GGSW, HostKey, Kind, N, SUBSETS};
use crate::twiddles::POINTS;

/// Takes a 64-bit torus value to the real torus, and undoes the inverse transform's factor of 1024.
/// Multi-bit digits are fractions, so there the key carries the digit's base as well.
fn scale(kind: Kind) -> f64 {
    let base = if kind == Kind::MultiBit { 1u64 << kind.digit_bits() } else { 1 };
    base as f64 / (1u128 << 64) as f64 / POINTS as f64
}

/// Transforms GGSW ciphertexts, and interleaves them as a step reads them: by vector, then entry.
struct Transform<'a> {
    tables: &'a Tables,
    entries: &'a [u64],
    scale: f64,
    spectrum: &'a mut [f64],
    to: &'a mut [f64],
}

impl Kernel for Transform<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let fft = Fft::new(simd, self.tables);
        let spectrum: &mut [Complex<S>] = bytemuck::cast_slice_mut(self.spectrum);
        let to: &mut [Matrix<S>] = bytemuck::cast_slice_mut(self.to);
        let entries = self.entries.len() / GGSW;
        let real = |word: u64| word as i64 as f64 * self.scale;
        for (index, polynomial) in self.entries.chunks_exact(N).enumerate() {
            let words = polynomial.as_chunks::<L>().0;
            fft.head(spectrum, &mut Prefetch::new::<u8>(&[]), |i, _| {
                [vector::<S, _, L>(&words[i], real), vector::<S, _, L>(&words[i + POINTS / L], real)]
            });
            for (block, &z) in spectrum.as_chunks::<L>().0.iter().enumerate() {
                for (i, z) in fft.tail(block, z).into_iter().enumerate() {
                    to[(block * L + i) * entries + index / 4][index % 4] = z;
                }
            }
        }
    }
}

impl Cpu {
    /// Writes the key in this backend's own layout.
    pub(super) fn transform_key(&self, key: &HostKey, to: &mut [f64]) -> Result<()> {
        let kind = key.shape().kind;
        let step = if kind == Kind::MultiBit { SUBSETS * GGSW } else { GGSW };
        self.workers.run(|| {
            key.bootstrap().par_chunks(step).zip(to.par_chunks_mut(step)).try_for_each(|(entries, to)| {
                self.workers.with_scratch(|stack| {
                    let (spectrum, _) = stack.make_aligned_raw(N, super::ALIGN);
                    self.level.run(Transform {
                        tables: &self.tables,
                        entries,
                        scale: scale(kind),
                        spectrum,
                        to,
                    });
                })
            })
        })
    }

    /// Writes the spectra of the key's polynomials from number `first` on, until `to` is full. Each has
    /// [`POINTS`] complex numbers, with point `p` at `place(p)`. Both counts are multiples of 4.
    pub fn key_spectra(
        &self,
        key: &HostKey,
        first: usize,
        place: fn(usize) -> usize,
        to: &mut [[f64; 2]],
    ) -> Result<()> {
        let (lanes, scale) = (self.level.lanes(), scale(key.shape().kind));
        let places: Vec<usize> = (0..POINTS).map(|i| place(point(lanes, i / lanes, i % lanes))).collect();
        let entries = key.bootstrap()[first * N..].par_chunks(GGSW);
        self.workers.run(|| {
            entries.zip(to.par_chunks_mut(4 * POINTS)).try_for_each(|(entries, spectra)| {
                self.workers.with_scratch(|stack| {
                    let (spectrum, stack) = stack.make_aligned_raw(N, super::ALIGN);
                    let (to, _) = stack.make_aligned_raw(GGSW, super::ALIGN);
                    self.level.run(Transform { tables: &self.tables, entries, scale, spectrum, to });
                    for (index, z) in to.chunks_exact(2 * lanes).enumerate() {
                        for (lane, &place) in places[index / 4 * lanes..][..lanes].iter().enumerate() {
                            spectra[index % 4 * POINTS + place] = [z[lane], z[lanes + lane]];
                        }
                    }
                })
            })
        })
    }
}
