//! The canonical embedding, between a real polynomial's coefficients and its slots, by an FFT of half its size.
//!
//! The polynomial's two halves are the real and imaginary parts of a complex one modulo X^(n/2) − i. That has the same
//! values at the roots whose exponents are 1 modulo 4, and the values at the other roots are their conjugates.

use std::ops::{Add, Mul, Sub};
use std::sync::OnceLock;

use lockstep_reference::f128::{Complex, F128};
use lockstep_reference::rns::{MAX_SIZE, reversed};
use lockstep_reference::twiddles::root;
use num_complex::Complex64;
use zeroize::Zeroize;

use super::chain::slot_words;

/// A complex number in doubles or double-doubles. Every operation gives the same bits on every machine.
pub trait Point:
    Copy + Default + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + 'static
{
    fn conjugate(self) -> Self;
    fn twiddles(embedding: &Embedding) -> &[Self];
    fn wipe(&mut self);
}

impl Point for Complex64 {
    fn conjugate(self) -> Self {
        self.conj()
    }

    fn twiddles(embedding: &Embedding) -> &[Self] {
        &embedding.twiddles
    }

    fn wipe(&mut self) {
        self.re.zeroize();
        self.im.zeroize();
    }
}

impl Point for Complex {
    fn conjugate(self) -> Self {
        self.conj()
    }

    fn twiddles(embedding: &Embedding) -> &[Self] {
        &embedding.wide_twiddles
    }

    fn wipe(&mut self) {
        bytemuck::cast_mut::<_, [u64; 4]>(self).zeroize();
    }
}

/// Points that are wiped on drop. Those of a decryption, with its ciphertext, give the key away.
pub struct Points<P: Point>(pub Vec<P>);

impl<P: Point> Drop for Points<P> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(P::wipe);
    }
}

/// The tables for one number of slots.
pub struct Embedding {
    /// By node in the tree of butterflies.
    twiddles: Vec<Complex64>,
    wide_twiddles: Vec<Complex>,
    /// For each slot: its point, and whether it is that point's conjugate.
    places: Vec<(u32, bool)>,
}

impl Embedding {
    /// `slots` is a power of two, from 2 on.
    pub fn of(slots: usize) -> &'static Self {
        static ALL: [OnceLock<Embedding>; MAX_SIZE.ilog2() as usize] = [const { OnceLock::new() }; _];
        // Waiting for `rayon` in here could take up another job that wants the table, and hang.
        ALL[slots.ilog2() as usize].get_or_init(|| {
            let size = 2 * slots;
            // This tree is the first half of the real polynomial's. An odd node's twiddle is i times its even neighbour's.
            let twiddle = |node: usize| root(reversed(node + (1 << node.ilog2()), size), size);
            let pairs = (2..slots).step_by(2).map(twiddle).flat_map(|w| [w, Complex::new(-w.im, w.re)]);
            let wide_twiddles: Vec<_> = [Complex::default(), twiddle(1)].into_iter().chain(pairs).collect();
            let place = |word: usize| (word.min(size - 1 - word) as u32, word >= slots);
            Self {
                twiddles: wide_twiddles.iter().map(|w| Complex64::new(w.re.hi(), w.im.hi())).collect(),
                wide_twiddles,
                places: slot_words(size).map(place).collect(),
            }
        })
    }

    /// Calls `butterfly` on each pair of points and its twiddle, stage by stage.
    fn transform<P: Point>(
        &self,
        points: &mut [P],
        stages: impl Iterator<Item = u32>,
        butterfly: impl Fn(P, P, P) -> [P; 2],
    ) {
        for stage in stages {
            for (run, &w) in
                points.chunks_exact_mut(points.len() >> stage).zip(&P::twiddles(self)[1 << stage..])
            {
                let (first, second) = run.split_at_mut(run.len() / 2);
                first.iter_mut().zip(second).for_each(|(u, v)| [*u, *v] = butterfly(*u, *v, w));
            }
        }
    }

    /// The coefficients times the number of slots: the first half as real parts, and the second as imaginary ones. Slots that
    /// are missing are zero.
    pub fn coefficients<P: Point>(&self, slots: impl Iterator<Item = P>) -> Points<P> {
        let mut points = Points(vec![P::default(); self.places.len()]);
        for (&(place, conjugated), slot) in self.places.iter().zip(slots) {
            points.0[place as usize] = if conjugated { slot.conjugate() } else { slot };
        }
        let stages = (0..self.places.len().ilog2()).rev();
        self.transform(&mut points.0, stages, |u, v, w| [u + v, (u - v) * w.conjugate()]);
        points
    }

    /// The slots of some coefficients, which are paired as [`coefficients`](Self::coefficients) gives them.
    pub fn slots<P: Point>(&self, mut points: Points<P>) -> impl Iterator<Item = P> {
        self.transform(&mut points.0, 0..self.places.len().ilog2(), |u, v, w| {
            let turned = v * w;
            [u + turned, u - turned]
        });
        self.places.iter().map(move |&(place, conjugated)| {
            let point = points.0[place as usize];
            if conjugated { point.conjugate() } else { point }
        })
    }
}

/// A complex double as a double-double.
pub fn widen(point: Complex64) -> Complex {
    Complex::new(F128::from(point.re), F128::from(point.im))
}
