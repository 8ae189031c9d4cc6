//! The roots of unity that every backend's FFT uses.

use std::sync::LazyLock;

use crate::f128::{Complex, F128};
use crate::fourier::MAX_SIZE;
use crate::tfhe::N;

/// Complex points in the spectrum of a polynomial of [`N`] coefficients.
pub const POINTS: usize = N / 2;

/// exp(iπk/`size`). Only angles in the first octant are computed, so turning a root by a quarter gives another
/// exactly.
pub fn root(k: usize, size: usize) -> Complex {
    if k >= size / 2 {
        let Complex { re, im } = root(k - size / 2, size);
        Complex::new(-im, re)
    } else if k > size / 4 {
        let Complex { re, im } = root(size / 2 - k, size);
        Complex::new(im, re)
    } else {
        let (sin, cos) = (F128::PI * F128::from(k as f64 / size as f64)).sin_cos();
        Complex::new(cos, sin)
    }
}

/// `WIDE_ROOTS[k]` is ω^k for ω = exp(iπ/N). Each part is within 2^-104.
pub static WIDE_ROOTS: LazyLock<Box<[Complex]>> = LazyLock::new(|| (0..2 * N).map(|k| root(k, N)).collect());

/// [`WIDE_ROOTS`] rounded to doubles, as real and imaginary part.
pub static ROOTS: LazyLock<Box<[[f64; 2]]>> =
    LazyLock::new(|| WIDE_ROOTS.iter().map(|root| [root.re.hi(), root.im.hi()]).collect());

/// The twiddle of each node in the tree of butterflies, which is the same for every size. Node 1 is the first
/// stage, and node `n` splits into `2n` and `2n + 1`. An odd node's twiddle is i times its even neighbour's.
pub static WIDE_NODES: LazyLock<Box<[Complex]>> = LazyLock::new(|| {
    (0..MAX_SIZE / 2).map(|node| root(node_exponent(node.max(1), MAX_SIZE), MAX_SIZE)).collect()
});

/// A node's twiddle in doubles.
pub fn twiddle(node: usize) -> [f64; 2] {
    ROOTS[node_exponent(node, N)]
}

/// A node's twiddle is exp(iπ/`size`) to this power.
fn node_exponent(node: usize, size: usize) -> usize {
    let stage = node.ilog2();
    (size / 4 + size * reverse(node, stage)) >> stage
}

/// Point `p` of a spectrum is the polynomial's value at ω to this power.
pub fn exponent(point: usize) -> usize {
    1 + 4 * reverse(point, POINTS.ilog2())
}

/// The low `bits` bits of `value`, in reverse order.
fn reverse(value: usize, bits: u32) -> usize {
    value.reverse_bits().unbounded_shr(usize::BITS - bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_agree_with_the_platform_to_its_accuracy() {
        for (k, [re, im]) in ROOTS.iter().enumerate() {
            let (sin, cos) = (std::f64::consts::PI * k as f64 / N as f64).sin_cos();
            assert!((re - cos).abs() < 1e-15 && (im - sin).abs() < 1e-15, "root {k}");
        }
    }

    #[test]
    fn odd_twiddles_are_their_neighbours_turned() {
        for node in (2..POINTS).step_by(2) {
            let [re, im] = twiddle(node);
            assert_eq!(twiddle(node + 1), [-im, re]);
        }
    }
}
