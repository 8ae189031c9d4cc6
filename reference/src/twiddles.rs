//! The roots of unity that every backend's FFT uses.

use std::sync::LazyLock;

use crate::double_double::DoubleDouble;
use crate::tfhe::N;

/// Complex points in the spectrum of a polynomial.
pub const POINTS: usize = N / 2;

/// `ROOTS[k]` is ω^k for ω = exp(iπ/N), as real and imaginary part. Only the first octant is
/// computed, so turning a root by a quarter gives another entry exactly.
pub static ROOTS: LazyLock<Box<[[f64; 2]]>> = LazyLock::new(|| {
    let octant = |k: usize| {
        let (sin, cos) = (DoubleDouble::PI * DoubleDouble::from(k as f64 / N as f64)).sin_cos();
        [cos.hi, sin.hi]
    };
    let mut roots: Vec<[f64; 2]> = (0..=N / 4).map(octant).collect();
    for k in N / 4 + 1..2 * N {
        roots.push(if k < N / 2 {
            let [re, im] = roots[N / 2 - k];
            [im, re]
        } else {
            let [re, im] = roots[k - N / 2];
            [-im, re]
        });
    }
    roots.into()
});

/// The twiddle of a node in the tree of butterflies. Node 1 is the first stage, and node `n` splits
/// into `2n` and `2n + 1`. An odd node's twiddle is i times its even neighbour's.
pub fn twiddle(node: usize) -> [f64; 2] {
    let stage = node.ilog2();
    ROOTS[(N / 4 + N * reverse(node, stage)) >> stage]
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
