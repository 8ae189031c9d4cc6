//! Between slots and a real polynomial's coefficients: the canonical embedding, by a negacyclic FFT in doubles.

use std::sync::OnceLock;

use lockstep_reference::rns::{MAX_SIZE, reversed};
use lockstep_reference::twiddles::root;
use num_complex::Complex64;
use zeroize::{Zeroize, Zeroizing};

use crate::rlwe::chain::Chain;

/// The twiddles, which are made on first use, and are the same on every machine.
pub(super) struct Encoder(OnceLock<Vec<Complex64>>);

/// Points that are wiped on drop. Those of a decryption, with its ciphertext, give the key away.
struct Points(Vec<Complex64>);

impl Drop for Points {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

pub(super) fn wipe(points: &mut [Complex64]) {
    points.iter_mut().flat_map(|point| [&mut point.re, &mut point.im]).for_each(Zeroize::zeroize);
}

impl Encoder {
    pub fn of_size(size: usize) -> &'static Self {
        static ALL: [Encoder; MAX_SIZE.ilog2() as usize + 1] = [const { Encoder(OnceLock::new()) }; _];
        &ALL[size.ilog2() as usize]
    }

    /// Calls `butterfly` on each pair of points and its twiddle, stage by stage.
    fn transform(
        &self,
        points: &mut [Complex64],
        stages: impl Iterator<Item = u32>,
        butterfly: impl Fn(Complex64, Complex64, Complex64) -> [Complex64; 2],
    ) {
        let size = points.len();
        // Waiting for `rayon` in here could take up another job that wants the table, and hang.
        let nodes = self.0.get_or_init(|| {
            let even = (0..size / 2).map(|pair| root(reversed(2 * pair, size), size));
            even.flat_map(|w| [Complex64::new(w.re.hi(), w.im.hi()), Complex64::new(-w.im.hi(), w.re.hi())])
                .collect()
        });
        for stage in stages {
            for (run, &w) in points.chunks_mut(size >> stage).zip(&nodes[1 << stage..]) {
                let (first, second) = run.split_at_mut(run.len() / 2);
                first.iter_mut().zip(second).for_each(|(u, v)| [*u, *v] = butterfly(*u, *v, w));
            }
        }
    }

    pub fn coefficients(&self, chain: &Chain, slots: &[Complex64]) -> Zeroizing<Vec<f64>> {
        let Points(points) = &mut Points(vec![Complex64::default(); chain.size]);
        for (word, slot) in chain.slot_words().zip(slots) {
            (points[word], points[chain.size - 1 - word]) = (*slot, slot.conj());
        }
        self.transform(points, (0..chain.size.ilog2()).rev(), |u, v, w| [u + v, (u - v) * w.conj()]);
        Zeroizing::new(points.iter().map(|point| point.re / chain.size as f64).collect())
    }

    pub fn slots(&self, chain: &Chain, coefficients: &[f64]) -> Vec<Complex64> {
        let Points(points) = &mut Points(coefficients.iter().map(Complex64::from).collect());
        self.transform(points, 0..chain.size.ilog2(), |u, v, w| [u + v * w, u - v * w]);
        chain.slot_words().map(|word| points[word]).collect()
    }
}
