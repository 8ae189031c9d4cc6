//! EvalMod: sin(2πu), which is nearly 2π times the distance from u to the nearest integer.
//!
//! It is the cosine of 2π(u − 1/4). A polynomial gives the cosine of an eighth of that angle, which is then doubled three times
//! (Han and Ki, "Better bootstrapping for approximate homomorphic encryption"). The polynomial is even, so it is one of half the
//! degree in the second Chebyshev polynomial.

use std::f64::consts::TAU;

use lockstep_reference::f128::F128;

use super::settings::RATIO;
use crate::Result;
use crate::ckks::approximation::chebyshev;
use crate::ckks::level::{Leveled, Server};
use crate::ring::Scalar;
use crate::rlwe::cipher::Cipher;
use crate::rlwe::encapsulation::WEIGHT;
use crate::rlwe::polynomial::{Arithmetic, Series, Terms};
use crate::rlwe::sealed::Encoder;

/// The largest |u − 1/4|, if u is near an integer under half the sparse secret's weight. `docs/bootstrapping.md` derives the
/// chance that it is not.
pub(super) const REACH: f64 = (WEIGHT / 2 - 1) as f64 + 0.25 + 1.0 / 128.0;
/// The integers u at which the polynomial is exact. Only its values at integers matter, and a search chose these for the
/// least error at the others, above all at the likely ones. It is under 2^-23 of the bound.
const NODES: [i8; 16] = [0, -2, 4, -4, 6, 8, -8, -9, -11, 12, -12, -13, 14, -14, 15, -15];
const DOUBLINGS: usize = 3;
/// The sine's amplitude is this much too large, which spreads its error over the bound and makes the worst a quarter as large.
const STRETCH: f64 = 1.0 + (TAU / RATIO) * (TAU / RATIO) / 8.0;

/// The series of the cosine, in 2x² − 1, where x is (u − 1/4) / [`REACH`]. Lagrange's formula gives its values.
pub(super) fn cosine_series() -> Vec<f64> {
    let points = NODES.map(|u| {
        let offset = f64::from(u) - 0.25;
        let angle = TAU * offset / f64::from(1 << DOUBLINGS);
        (2.0 * (offset / REACH) * (offset / REACH) - 1.0, F128::from(angle).sin_cos().1.hi())
    });
    let term = |y: f64, &(node, cosine): &(f64, f64)| {
        let others = points.iter().filter(|other| other.0 != node);
        others.fold(cosine, |product, other| product * (y - other.0) / (node - other.0))
    };
    chebyshev::fit(|y| points.iter().map(|point| term(y, point)).sum(), NODES.len() - 1)
}

/// A value on the levels of EvalMod, or the error that has spoilt it.
#[derive(Clone)]
struct Slots<'a>(&'a Server, Result<Leveled>);

impl Slots<'_> {
    fn then(&self, step: impl FnOnce(&Leveled) -> Result<Leveled>) -> Self {
        Self(self.0, self.1.clone().and_then(|value| step(&value)))
    }
}

fn rounded(server: &Server, value: f64) -> Scalar {
    Scalar::of_double(value.round(), server.ring.moduli())
}

impl Arithmetic for Slots<'_> {
    type Coefficient = f64;

    fn product(&self, other: &Self) -> Self {
        self.then(|a| a.times(self.0, &other.1.clone()?))
    }

    fn sum(&self, other: &Self) -> Self {
        self.then(|a| Leveled::combination(self.0, [(a, Scalar::ONE), (&other.1.clone()?, Scalar::ONE)]))
    }

    fn multiple(&self, factor: i32) -> Self {
        self.then(|a| Ok(a.multiple(self.0, factor.into())))
    }

    fn plus_whole(&self, addend: i32) -> Self {
        self.shifted(addend.into())
    }

    fn scaled(&self, coefficient: f64, _: Option<Terms>) -> Self {
        self.then(|a| a.times_constant(self.0, coefficient))
    }

    fn shifted(&self, coefficient: f64) -> Self {
        let scales = &self.0.params.scales;
        self.then(|a| Ok(a.plus_plain(self.0, None, rounded(self.0, coefficient * scales[a.limbs() - 1]))))
    }

    fn is_free(&self, _: f64) -> bool {
        false
    }
}

/// Takes u / [`REACH`] in each slot to a value at the user's top level, which is `bound` where u is 1 / [`RATIO`] past an
/// integer.
pub(super) fn eval_mod(server: &Server, series: &[f64], input: Cipher, bound: f64) -> Result<Cipher> {
    let (params, top) = (&server.params, server.params.most_limbs());
    // The sine's amplitude at the user's scale. An integer gives most of it, and the series' coefficients the rest: if y is
    // a times a cosine, then y² − a²/2 is a²/2 times the cosine of twice the angle.
    let amplitude = bound * STRETCH * RATIO / TAU * params.scales[top - 1];
    let unit = params.scales[top] * params.scales[top] / params.chain.moduli[top].q as f64;
    let whole = (2.0 * amplitude / unit).floor().max(1.0);
    let mut sizes = [amplitude / (whole * unit); DOUBLINGS + 1];
    for index in (0..DOUBLINGS).rev() {
        sizes[index] = (2.0 * sizes[index + 1]).sqrt();
    }

    let x = Slots(server, Ok(Leveled::of(input))).shifted(-0.25 / REACH);
    let coefficients: Vec<_> = series.iter().map(|coefficient| coefficient * sizes[0]).collect();
    let cosine =
        Series::new(&x.product(&x).multiple(2).plus_whole(-1), Terms::Chebyshev, &coefficients).evaluate();
    let half = sizes[1..DOUBLINGS].iter().fold(cosine, |y, size| y.product(&y).shifted(-size));
    let square = half.product(&half).1?.multiple(server, whole as i64);
    square.plus_plain(server, None, rounded(server, -amplitude)).cipher(server)
}
