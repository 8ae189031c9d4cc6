//! The double-double family of kernels, and the checks of their arguments that all backends share.
//!
//! A row is one polynomial or one spectrum. `docs/f128.md` defines what each kernel computes, to the bit.

use crate::f128::Complex;
use crate::fault::require;
use crate::{Result, Rows};

/// The fewest coefficients in a polynomial.
pub const MIN_SIZE: usize = 1 << 6;
/// The most coefficients in a polynomial.
pub const MAX_SIZE: usize = 1 << 16;
/// Words in a spectrum, for each coefficient of its polynomial.
pub const SPECTRUM_WORDS: usize = 4;
/// A spectrum is stored in runs of this many points: the high real parts, the low real parts, the high
/// imaginary parts, and the low imaginary parts.
pub const RUN: usize = 8;

/// Batched negacyclic transforms in double-double arithmetic. Each call takes all the rows of its buffers.
pub trait Fourier {
    /// Transforms polynomials.
    fn forward(&self, format: Format, from: &Rows, to: &mut Rows) -> Result<()>;
    /// Transforms spectra back, and rounds them to the format.
    fn inverse(&self, format: Format, from: &Rows, to: &mut Rows) -> Result<()>;
    /// Multiplies spectra point by point. With `accumulate`, the products are added to `to`.
    fn multiply(&self, a: &Rows, b: &Rows, accumulate: bool, to: &mut Rows) -> Result<()>;
    /// Shows the device's arithmetic, for tests. Each point of `from` is taken as two real operands, and row `i`
    /// gets the two results of case `i % 4`: the exact sum and difference of the high parts; the accurate sum and
    /// difference; the quick sum and difference; the exact product of the high parts and the product.
    fn probe(&self, from: &Rows, to: &mut Rows) -> Result<()>;
}

/// How a polynomial's coefficients are stored and read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Signed integers.
    Integer(Width),
    /// Torus values, from -1/2 to 1/2.
    Torus(Width),
    /// Double-doubles.
    Real,
}

/// The size of an integer, counted in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// `u32`.
    U32 = 1,
    /// `u64`.
    U64 = 2,
    /// `u128`.
    U128 = 4,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 7] = {
        use Width::{U32, U64, U128};
        let (i, t) = (
            [Self::Integer(U32), Self::Integer(U64), Self::Integer(U128)],
            [Self::Torus(U32), Self::Torus(U64), Self::Torus(U128)],
        );
        [i[0], i[1], i[2], t[0], t[1], t[2], Self::Real]
    };

    /// Words in a coefficient.
    pub const fn words(self) -> usize {
        match self {
            Self::Integer(width) | Self::Torus(width) => width as usize,
            Self::Real => 4,
        }
    }

    /// What a coefficient is multiplied by when it is read.
    pub fn unit(self) -> f64 {
        crate::f128::convert::power_of_two(if let Self::Torus(width) = self { -32 * width as i32 } else { 0 })
    }
}

/// Checks a polynomial's number of coefficients.
pub fn check_size(size: usize) -> Result<usize> {
    require!(
        size.is_power_of_two() && (MIN_SIZE..=MAX_SIZE).contains(&size),
        "a polynomial of {size} coefficients is not supported; use a power of two from {MIN_SIZE} to {MAX_SIZE}"
    );
    Ok(size)
}

/// Checks that polynomials and spectra are as many and of one size, and gives that size.
pub fn check_transform(format: Format, polynomials: &Rows, spectra: &Rows) -> Result<usize> {
    let size = check_size(spectra.width() / SPECTRUM_WORDS)?;
    spectra.holds(0, size * SPECTRUM_WORDS)?;
    polynomials.holds(0, size * format.words())?;
    let (first, second) = (polynomials.rows(), spectra.rows());
    require!(first == second, "the batches have unequal lengths: {first} and {second} polynomials");
    Ok(size)
}

/// Checks that buffers are as many spectra of one size.
pub fn check_spectra(first: &Rows, others: &[&Rows]) -> Result<()> {
    others.iter().try_for_each(|other| check_transform(Format::Real, first, other).map(drop))
}

/// Takes points from their order to a spectrum's runs, or back if `to_runs` is false.
pub fn interleave(points: &mut [Complex], to_runs: bool) {
    for run in bytemuck::cast_slice_mut::<_, f64>(points).as_chunks_mut::<{ 4 * RUN }>().0 {
        let (old, stride) = (*run, if to_runs { RUN } else { 4 });
        *run = std::array::from_fn(|i| old[i % stride * (4 * RUN / stride) + i / stride]);
    }
}
