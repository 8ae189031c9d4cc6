//! Chebyshev series on [-1, 1], in clear numbers: interpolation and evaluation.

use lockstep_reference::f128::{Complex, F128};

/// A coefficient under this share of the largest is only the fit's rounding, as every second one of an odd function is.
const NEGLIGIBLE: f64 = 1e-14;

/// cos(πi / `steps`) for each i up to `steps`, the same on every machine.
pub(in crate::ckks) fn cosines(steps: usize) -> Vec<f64> {
    let (sin, cos) = (F128::PI / F128::from(steps as f64)).sin_cos();
    let turn = Complex::new(cos, sin);
    let powers =
        std::iter::successors(Some(Complex::new(F128::ONE, F128::ZERO)), |&power| Some(power * turn));
    powers.take(steps + 1).map(|power| power.re.hi().clamp(-1.0, 1.0)).collect()
}

/// The Chebyshev points for a series of a degree, in the order in which [`fit`] asks for them.
pub(in crate::ckks) fn points(degree: usize) -> impl Iterator<Item = f64> {
    cosines(2 * (degree + 1)).into_iter().skip(1).step_by(2)
}

/// The coefficients of the series that equals `f` at the Chebyshev points.
pub(in crate::ckks) fn fit(f: impl FnMut(f64) -> f64, degree: usize) -> Vec<f64> {
    let count = degree + 1;
    let half = cosines(2 * count);
    let cosine = |i: usize| half[i.min(4 * count - i)];
    let values: Vec<f64> = points(degree).map(f).collect();
    let coefficient = |k: usize| {
        let sum: f64 =
            values.iter().enumerate().map(|(j, value)| value * cosine(k * (2 * j + 1) % (4 * count))).sum();
        sum * if k == 0 { 1.0 } else { 2.0 } / count as f64
    };
    let mut coefficients: Vec<f64> = (0..count).map(coefficient).collect();
    let least = NEGLIGIBLE * coefficients.iter().fold(0.0, |most: f64, c| most.max(c.abs()));
    coefficients.iter_mut().filter(|c| c.abs() < least).for_each(|c| *c = 0.0);
    coefficients
}

/// A series at a few points side by side, by Clenshaw's recurrence.
fn clenshaw<const POINTS: usize>(coefficients: &[f64], x: [f64; POINTS]) -> [f64; POINTS] {
    let (mut next, mut after) = ([0.0; POINTS], [0.0; POINTS]);
    for c in coefficients.iter().rev() {
        (next, after) = (std::array::from_fn(|i| c - after[i] + 2.0 * x[i] * next[i]), next);
    }
    std::array::from_fn(|i| next[i] - x[i] * after[i])
}

/// A series at one point.
pub(in crate::ckks) fn evaluate(coefficients: &[f64], x: f64) -> f64 {
    clenshaw(coefficients, [x])[0]
}

/// Replaces each point by the series' value there. It takes several at once, so that the compiler can use vectors.
pub(in crate::ckks) fn evaluate_in_place(coefficients: &[f64], points: &mut [f64]) {
    const TOGETHER: usize = 16;
    for points in points.chunks_mut(TOGETHER) {
        let mut padded = [0.0; TOGETHER];
        padded[..points.len()].copy_from_slice(points);
        points.copy_from_slice(&clenshaw(coefficients, padded)[..points.len()]);
    }
}
