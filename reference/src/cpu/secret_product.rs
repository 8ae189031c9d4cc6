//! Exact products with a binary polynomial modulo 2^64 or 2^128, for key generation.
//!
//! The other factor is cut into limbs of 22 bits. A limb's product is under 2^33, so the FFT's
//! error is far under a half, and rounding gives the exact integer. Nothing branches on the secret.

use aligned_vec::{ABox, avec};
use zeroize::Zeroize;

use super::complex::{Complex, mul, vector};
use super::fft::{Fft, Tables};
use super::simd::{Kernel, Lanes, Level, Prefetch};
use crate::f128::Word;
use crate::tfhe::N;
use crate::twiddles::POINTS;

const LIMB: u32 = 22;
/// Adding this leaves an integer of either sign in a double's low bits.
const WHOLE: f64 = 1.5 * (1u64 << 52) as f64;

/// A secret binary polynomial, ready to multiply. It is wiped on drop.
pub struct SecretFactor {
    level: Level,
    tables: Tables,
    spectrum: ABox<[f64]>,
}

impl SecretFactor {
    /// Transforms a polynomial whose coefficients are 0 or 1.
    pub fn new(level: Level, secret: &[u64; N]) -> Self {
        let (tables, mut spectrum) = (Tables::new(level), avec![0.0; N].into_boxed_slice());
        level.run(Prepare { tables: &tables, secret, spectrum: &mut spectrum });
        Self { level, tables, spectrum }
    }

    /// Adds `mask` times the secret to `body`, modulo X^N + 1.
    pub fn add_product<W: Word>(&self, mask: &[W; N], body: &mut [W; N]) {
        #[repr(align(64))]
        struct Aligned([f64; N]);
        let mut scratch = Aligned([0.0; N]);
        self.level.run(Product { factor: self, mask, body, scratch: &mut scratch.0 });
        scratch.0.zeroize();
    }
}

impl Drop for SecretFactor {
    fn drop(&mut self) {
        self.spectrum.iter_mut().zeroize();
    }
}

#[inline(always)]
fn head<S: Lanes<L>, W: Copy, const L: usize>(
    fft: Fft<'_, S, L>,
    words: &[W; N],
    real: impl Fn(W) -> f64 + Copy,
    to: &mut [Complex<S>],
) {
    let words = words.as_chunks::<L>().0;
    fft.head(to, &mut Prefetch::new::<u8>(&[]), |i, _| {
        [vector::<S, _, L>(&words[i], real), vector::<S, _, L>(&words[i + POINTS / L], real)]
    });
}

struct Prepare<'a> {
    tables: &'a Tables,
    secret: &'a [u64; N],
    spectrum: &'a mut [f64],
}

impl Kernel for Prepare<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let (fft, spectrum) = (Fft::new(simd, self.tables), bytemuck::cast_slice_mut(self.spectrum));
        head(fft, self.secret, |bit| f64::from(bit as i32) / POINTS as f64, spectrum);
        for (block, z) in spectrum.as_chunks_mut::<L>().0.iter_mut().enumerate() {
            *z = fft.tail(block, *z);
        }
    }
}

struct Product<'a, W> {
    factor: &'a SecretFactor,
    mask: &'a [W; N],
    body: &'a mut [W; N],
    scratch: &'a mut [f64],
}

impl<W: Word> Kernel for Product<'_, W> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) {
        let (fft, data) = (Fft::new(simd, &self.factor.tables), bytemuck::cast_slice_mut(self.scratch));
        let secret = bytemuck::cast_slice::<_, Complex<S>>(&self.factor.spectrum).as_chunks::<L>().0;
        for shift in (0..W::BITS).step_by(LIMB as usize) {
            head(fft, self.mask, |word| f64::from((word.signed() >> shift) as i32 & ((1 << LIMB) - 1)), data);
            for (block, z) in data.as_chunks_mut::<L>().0.iter_mut().enumerate() {
                let mut product = fft.tail(block, *z);
                for (z, &factor) in product.iter_mut().zip(&secret[block]) {
                    *z = mul(simd, *z, factor);
                }
                *z = fft.inverse_tail(block, product);
            }
            fft.inverse_head(data, &mut Prefetch::new::<u8>(&[]), |_, z, to| *to = z);
            for (index, reals) in bytemuck::cast_slice::<_, [f64; L]>(data).iter().enumerate() {
                for (word, real) in self.body[index % 2 * POINTS + index / 2 * L..].iter_mut().zip(reals) {
                    let limb = (real + WHOLE).to_bits().wrapping_sub(WHOLE.to_bits()) as i64;
                    *word = W::wrap(word.signed().wrapping_add(i128::from(limb) << shift) as u128);
                }
            }
        }
    }
}
