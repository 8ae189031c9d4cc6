//! EvalMod: sin(2πu), which is nearly 2π times the distance from u to the nearest integer.
//!
//! It is the cosine of 2π(u − 1/4). A polynomial gives the cosine of an eighth of that angle, which is then doubled three times
//! (Han and Ki, "Better bootstrapping for approximate homomorphic encryption"). The polynomial is even, so it is one of half the
//! degree in the second Chebyshev polynomial.

use std::f64::consts::TAU;

use lockstep_reference::f128::F128;

use super::scaled::Scaled;
use super::settings::RATIO;
use crate::ckks::Params;
use crate::ckks::approximation::chebyshev;
use crate::ckks::level::Server;
use crate::rlwe::cipher::Cipher;
use crate::rlwe::encapsulation::WEIGHT;
use crate::rlwe::polynomial::divide_chebyshev;
use crate::rlwe::sealed::Encoder;

/// The largest |u − 1/4|, if u is near an integer under half the sparse secret's weight. `docs/security.md` derives the
/// chance that it is not.
pub(super) const REACH: f64 = (WEIGHT / 2 - 1) as f64 + 0.25 + 1.0 / 128.0;
/// The integers u at which the polynomial is exact. Only its values at integers matter, and a search chose these for the
/// least error at the others, above all at the likely ones. It is under 2^-23 of the bound.
const NODES: [i8; 16] = [0, -2, 4, -4, 6, 8, -8, -9, -11, 12, -12, -13, 14, -14, 15, -15];
const DOUBLINGS: usize = 3;
/// The sine's amplitude is this much too large, which spreads its error over the bound and makes the worst a quarter as large.
const STRETCH: f64 = 1.0 + (TAU / RATIO) * (TAU / RATIO) / 8.0;
/// The scale of the series' eighth term, and the least that the last product has. The primes give all the others from these.
const LAST_TERM_SCALE: f64 = (1u64 << 54) as f64;
const LEAST_SINE_SCALE: f64 = (1u64 << 48) as f64;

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

/// The quotient and the remainder of a Chebyshev series by the term of half its length.
fn halves(series: &[f64]) -> [Vec<f64>; 2] {
    let (mut low, mut high) = (series[..series.len() / 2].to_vec(), series[series.len() / 2..].to_vec());
    divide_chebyshev(&mut low, &mut high);
    [high, low]
}

/// The scale from which some Chebyshev doublings lead to this one, if they end with `limbs` primes.
fn scale_before(params: &Params, doublings: usize, limbs: usize, scale: f64) -> f64 {
    params.chain.moduli[limbs..][..doublings].iter().fold(scale, |scale, m| (2.0 * scale * m.q as f64).sqrt())
}

/// The scale that [`eval_mod`] takes its input at. Four doublings lead from there to the last term of the series.
pub(super) fn input_scale(params: &Params) -> f64 {
    scale_before(params, 4, params.most_limbs() + DOUBLINGS + 1, LAST_TERM_SCALE)
}

/// The series at this scale, by Paterson and Stockmeyer's method, in four levels and seven key switches.
fn evaluate<'a>(series: &[f64], t1: &Scaled<'a>, scale: f64) -> Scaled<'a> {
    let t2 = t1.doubled();
    let (t3, t4) = (t2.times(t1).twice().plus(&[0.0, -1.0], &[t1]).rescaled(), t2.doubled());
    let t8 = t4.doubled();
    let [[top, upper], [lower, bottom]] = halves(series).map(|half| halves(&half));
    let ([leading, rest], babies) = (halves(&top), [t1, &t2, &t3]);
    // The two factors that are sums of terms may have any scale, so the result gets the one that is wanted.
    let high_scale = t8.cofactor_scale(scale);
    let leading = Scaled::sum(&leading, &babies[..1], t2.cofactor_scale(t4.cofactor_scale(high_scale)));
    let top = leading.times(&t2).plus(&rest, &babies).rescaled();
    let high = top.times(&t4).plus(&upper, &babies).rescaled().times(&t8);
    let low = Scaled::sum(&lower, &babies, high.scale / t4.scale).times(&t4);
    high.plus(&[0.0, 1.0], &[&low]).plus(&bottom, &babies).rescaled()
}

/// Takes u / [`REACH`] in each slot to a value at the user's top level, which is `bound` where u is 1 / [`RATIO`] past an
/// integer.
pub(super) fn eval_mod(server: &Server, series: &[f64], inputs: Vec<Cipher>, bound: f64) -> Vec<Cipher> {
    let (params, top) = (&server.params, server.params.most_limbs());
    // The sine must have this scale to be the value at the user's. An integer gives what the primes could not.
    let amplitude = bound * STRETCH * RATIO / TAU * params.scales[top - 1];
    let whole = (amplitude / LEAST_SINE_SCALE).floor().max(1.0);
    let x = Scaled { server, ciphers: inputs, scale: input_scale(params) }.plus(&[-0.25 / REACH], &[]);
    let cosine = evaluate(series, &x.doubled(), scale_before(params, DOUBLINGS, top, amplitude / whole));
    let half = (1..DOUBLINGS).fold(cosine, |cosine, _| cosine.doubled());
    half.times(&half).twice().finer(whole).plus(&[-1.0], &[]).rescaled().ciphers
}
