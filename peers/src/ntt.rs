//! A forward and a scaled inverse NTT of 32768 residues modulo a 50-bit prime, on one thread.

use std::time::Duration;

use lockstep_fhe::ckks::Params;
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::kernels::Ntt;
use lockstep_reference::rns::{NttJob, RingSpec};
use lockstep_reference::{Backend, Kernel, Source};
use tfhe_ntt::prime64::Plan;

use crate::{Result, ensure, medians, timed};

const SIZE: usize = 1 << 15;

pub fn compare() -> Result<[Duration; 2]> {
    let (q, cpu) = (Params::from_bits(SIZE, &[50], &[50], 40)?.primes()[0], Cpu::with(Level::detect()?, 1)?);
    let (ring, plan) = (
        cpu.load(&Source::Ring(RingSpec::new(SIZE, &[q])?))?,
        Plan::try_new(SIZE, q).ok_or("tfhe-ntt refused the prime")?,
    );
    let (mut limb, job) = (cpu.alloc(1, 2 * SIZE)?, [NttJob { from: 0, from_prime: 0, to: 0, prime: 0 }]);
    medians(1001, |seed| {
        let residues: Vec<u64> = (0..SIZE as u64).map(|i| seed.wrapping_add(i).wrapping_pow(5) % q).collect();
        let mut words = residues.clone();
        cpu.write(&mut limb, 0, bytemuck::cast_slice(&words))?;
        let (done, ours) = timed(|| {
            [false, true].into_iter().try_for_each(|inverse| {
                Ntt { inverse, jobs: job.into(), ..Ntt::default() }.run(&cpu, Some(&ring), [None], &mut limb)
            })
        });
        done.and_then(|()| cpu.read(&limb, 0, bytemuck::cast_slice_mut(&mut words)))?;
        ensure(words == residues, "Lockstep")?;
        // The peer leaves its inverse unscaled, and its scaling is not timed.
        let ((), theirs) =
            timed(|| [Plan::fwd, Plan::inv].into_iter().for_each(|transform| transform(&plan, &mut words)));
        plan.normalize(&mut words);
        ensure(words == residues, "tfhe-ntt")?;
        Ok([ours, theirs])
    })
}
