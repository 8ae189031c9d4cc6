//! Any function of a real slot, by Chebyshev interpolation.

use std::ops::RangeInclusive;

use lockstep_reference::f128::F128;
use num_complex::Complex64;

use super::Fhe;
use crate::Error;

use crate::ring::Poly;

const MAX_DEGREE: usize = 4095;
/// The least that the inverse of a range's radius may be at the scale, so that rounding moves the range only a little.
const LEAST_FACTOR: f64 = 65536.0;

/// The coefficients of the series that equals `f` at the Chebyshev points of [-1, 1].
fn fit(mut f: impl FnMut(f64) -> f64, degree: usize) -> Vec<Complex64> {
    let count = degree + 1;
    let cosine = |i: usize| (F128::PI * F128::from(i as f64) / F128::from(2.0 * count as f64)).cos().hi();
    let cosines: Vec<f64> = (0..4 * count).map(cosine).collect();
    let values: Vec<f64> = (0..count).map(|j| f(cosines[2 * j + 1])).collect();
    let sum = |k: usize| {
        values
            .iter()
            .enumerate()
            .map(|(j, value)| value * cosines[k * (2 * j + 1) % (4 * count)])
            .sum::<f64>()
    };
    (0..count).map(|k| (sum(k) * if k == 0 { 1.0 } else { 2.0 } / count as f64).into()).collect()
}

impl Fhe {
    /// `f` at each of the first `used` slots, by the polynomial of this degree that meets it at the range's Chebyshev points.
    /// Outside the range the result grows very fast, and can spoil every slot. The other slots must hold zero, as they do
    /// after `encrypt`, and get the value at the middle of the range.
    ///
    /// It takes a depth of ⌈log2(degree + 1)⌉, and one more unless the range has a length of 2.
    #[must_use]
    pub fn approximate(
        &self,
        mut f: impl FnMut(f64) -> f64,
        range: RangeInclusive<f64>,
        degree: usize,
        used: usize,
    ) -> Self {
        let (params, middle) = (&self.server.params, range.start().midpoint(*range.end()));
        let (radius, scale) =
            ((range.end() - range.start()) / 2.0, params.scales[self.limbs().unwrap_or(1) - 1]);
        let (widest, slots) = (scale / LEAST_FACTOR, params.slots());
        if !(radius > 0.0 && radius <= widest) || degree > MAX_DEGREE || used > slots {
            let cause = format!(
                "needs a finite range that is not empty and at most {:.1e} long, a degree up to {MAX_DEGREE} and up to \
                 {slots} slots, not {range:?}, {degree} and {used}",
                2.0 * widest
            );
            return self.apply("approximate", |_, _| Err::<Poly, _>(Error::Invalid(cause)));
        }
        // The fit is for the factor that the product will really use, which is rounded at the scale.
        let factor = if radius <= 1.0 { 1.0 / radius } else { (scale / radius).round() / scale };
        // T(m + j) is 2 T(m) T(j) − T(m − j).
        let split = |low: &mut [Complex64], high: &mut [Complex64]| {
            for (low, high) in low.iter_mut().rev().zip(&mut high[1..]) {
                *low -= *high;
                *high *= 2.0;
            }
        };
        let coefficients = fit(|x| f(middle + x / factor), degree);
        let centred = if used == slots || middle == 0.0 { self - middle } else { self - &vec![middle; used] };
        (centred * factor).by_halves(coefficients, &|term| term * term * 2.0 - 1.0, &split)
    }
}
