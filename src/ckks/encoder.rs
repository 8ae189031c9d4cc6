//! Between slots and a real polynomial's coefficients: the canonical embedding, by a negacyclic FFT in doubles.

use std::sync::OnceLock;

use lockstep_reference::rns::reversed;
use lockstep_reference::twiddles::root;
use num_complex::Complex64;
use rayon::prelude::*;

use crate::rlwe::chain::Chain;

/// The twiddles, which are made on first use, and are the same on every machine.
#[derive(Default)]
pub(super) struct Encoder(OnceLock<Vec<Complex64>>);

impl std::fmt::Debug for Encoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Encoder {
    /// Calls `butterfly` on each pair of points and its twiddle, stage by stage.
    fn transform(
        &self,
        points: &mut [Complex64],
        stages: impl Iterator<Item = u32>,
        butterfly: impl Fn(Complex64, Complex64, Complex64) -> [Complex64; 2],
    ) {
        let size = points.len();
        let nodes = self.0.get_or_init(|| {
            let even = (0..size / 2).into_par_iter().map(|pair| root(reversed(2 * pair, size), size));
            even.flat_map_iter(|w| {
                [Complex64::new(w.re.hi(), w.im.hi()), Complex64::new(-w.im.hi(), w.re.hi())]
            })
            .collect()
        });
        for stage in stages {
            for (run, &w) in points.chunks_mut(size >> stage).zip(&nodes[1 << stage..]) {
                let (first, second) = run.split_at_mut(run.len() / 2);
                first.iter_mut().zip(second).for_each(|(u, v)| [*u, *v] = butterfly(*u, *v, w));
            }
        }
    }

    pub fn coefficients(&self, chain: &Chain, slots: &[Complex64]) -> Vec<f64> {
        let mut points = vec![Complex64::default(); chain.size];
        for (word, slot) in chain.slot_words().zip(slots) {
            (points[word], points[chain.size - 1 - word]) = (*slot, slot.conj());
        }
        self.transform(&mut points, (0..chain.size.ilog2()).rev(), |u, v, w| [u + v, (u - v) * w.conj()]);
        points.into_iter().map(|point| point.re / chain.size as f64).collect()
    }

    pub fn slots(&self, chain: &Chain, coefficients: &[f64]) -> Vec<Complex64> {
        let mut points: Vec<_> = coefficients.iter().map(Complex64::from).collect();
        self.transform(&mut points, 0..chain.size.ilog2(), |u, v, w| [u + v * w, u - v * w]);
        chain.slot_words().map(|word| points[word]).collect()
    }
}
