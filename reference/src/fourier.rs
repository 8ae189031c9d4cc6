//! How the double-double kernels store polynomials and spectra.

use crate::Result;
use crate::f128::Complex;
use crate::fault::require;

/// The fewest coefficients in a polynomial.
pub const MIN_SIZE: usize = 1 << 6;
/// The most coefficients in a polynomial.
pub const MAX_SIZE: usize = 1 << 16;
/// Words in a spectrum, for each coefficient of its polynomial.
pub const SPECTRUM_WORDS: usize = 4;
/// A spectrum is stored in runs of this many points: the high real parts, the low real parts, the high
/// imaginary parts, and the low imaginary parts.
pub const RUN: usize = 8;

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
    pub const ALL: [Self; 7] = [
        Self::Integer(Width::U32),
        Self::Integer(Width::U64),
        Self::Integer(Width::U128),
        Self::Torus(Width::U32),
        Self::Torus(Width::U64),
        Self::Torus(Width::U128),
        Self::Real,
    ];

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

/// Takes points from their order to a spectrum's runs, or back if `to_runs` is false.
pub fn interleave(points: &mut [Complex], to_runs: bool) {
    for run in bytemuck::cast_slice_mut::<_, f64>(points).as_chunks_mut::<{ 4 * RUN }>().0 {
        let (old, stride) = (*run, if to_runs { RUN } else { 4 });
        *run = std::array::from_fn(|i| old[i % stride * (4 * RUN / stride) + i / stride]);
    }
}
