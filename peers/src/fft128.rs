//! A forward and an inverse double-double transform of 2048 real coefficients, on one thread.

use std::time::Duration;

use lockstep_fhe::f128::F128;
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::fourier::{Format, SPECTRUM_WORDS};
use lockstep_reference::kernels::{Forward, Inverse};
use lockstep_reference::{Backend, Kernel};
use tfhe_fft::fft128::Plan;

use crate::{Result, ensure, medians, timed};

const SIZE: usize = 2048;
/// Polynomials in a round, few enough for the cache; the times are for one.
const BATCH: usize = 4;

pub fn compare() -> Result<[Duration; 2]> {
    let (cpu, plan) = (Cpu::with(Level::detect()?, 1)?, Plan::new(SIZE / 2));
    let (mut polynomials, mut spectra) =
        (cpu.alloc(BATCH, SIZE * Format::Real.words())?, cpu.alloc(BATCH, SIZE * SPECTRUM_WORDS)?);
    let close = |a: F128, b: F128| (a - b).hi().abs() < 2f64.powi(-95);
    medians(2001, |seed| {
        let reals: Vec<_> = (0..(BATCH * SIZE) as u128)
            .map(|i| F128::from_torus((u128::from(seed) + i).wrapping_pow(7)))
            .collect();
        let mut back = reals.clone();
        cpu.write(&mut polynomials, 0, bytemuck::cast_slice(&reals))?;
        let (done, ours) = timed(|| {
            Forward(Format::Real).run(&cpu, None, [&polynomials], &mut spectra)?;
            Inverse(Format::Real).run(&cpu, None, [&spectra], &mut polynomials)
        });
        done.and_then(|()| cpu.read(&polynomials, 0, bytemuck::cast_slice_mut(&mut back)))?;
        ensure(reals.iter().zip(back).all(|(&a, b)| close(a, b)), "Lockstep")?;

        // The peer works in place, on planes of high and low parts, and leaves its inverse unscaled.
        let planes = |half: &[F128]| {
            [F128::hi, F128::lo].map(|part| half.iter().copied().map(part).collect::<Vec<_>>())
        };
        let mut halves: Vec<_> = reals.chunks(SIZE / 2).map(planes).collect();
        let ((), theirs) = timed(|| {
            for transform in [Plan::fwd, Plan::inv] {
                for [[re_hi, re_lo], [im_hi, im_lo]] in halves.as_chunks_mut().0 {
                    transform(&plan, re_hi, re_lo, im_hi, im_lo);
                }
            }
        });
        let back = halves
            .iter()
            .flat_map(|[hi, lo]| hi.iter().zip(lo))
            .map(|(&hi, &lo)| F128::two_sum(hi, lo) * F128::from(2.0 / SIZE as f64));
        ensure(reals.iter().zip(back).all(|(&a, b)| close(a, b)), "tfhe-fft")?;
        Ok([ours, theirs].map(|time| time / BATCH as u32))
    })
}
