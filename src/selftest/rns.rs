//! The self-test of the RNS kernels.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use lockstep_reference::rns::{Conversion, Dot, Linear, MAX_SIZE, MIN_SIZE, Modulus, Transform, ring_primes};
use lockstep_reference::{Backend, Rows};

use super::{Check, arbitrary, difference};
use crate::Result;

/// Both sides of the size at which the CPU changes its arithmetic, and the least and the most.
const BITS: [u32; 5] = [61, 50, 51, 24, 40];
const LIMBS: u32 = BITS.len() as u32;
const KERNELS: [&str; 6] = ["ntt", "inverse ntt", "lifting ntt", "linear", "dot", "convert"];

/// Inputs for every RNS kernel.
#[derive(Clone, Debug)]
pub struct RnsSample {
    /// Coefficients in a polynomial.
    pub size: usize,
    /// The ring's five primes.
    pub moduli: Vec<Modulus>,
    /// Two polynomials, by part and then limb.
    pub residues: Vec<u64>,
    /// An odd power of X.
    pub galois: u32,
    /// Factors of any size.
    pub factors: [u64; 3],
}

impl RnsSample {
    /// Arbitrary residues, a quarter of them at 0, 1, or beside half the prime or the prime.
    pub fn new(size: usize, seed: u64) -> Self {
        let prime = |bits: u32| ring_primes(size, 0..1 << bits).next_back();
        let moduli: Vec<_> = BITS.into_iter().filter_map(prime).map(Modulus::new).collect();
        let mut residues: Vec<u64> = arbitrary("residues", seed, 2 * moduli.len() * size);
        for (limb, Modulus { q, .. }) in residues.chunks_mut(size).zip(moduli.iter().cycle()) {
            limb.iter_mut().for_each(|word| {
                *word = [0, 1, q / 2, q - 1].get((*word >> 60) as usize).copied().unwrap_or(*word % q)
            });
        }
        let [galois, factors @ ..] = arbitrary::<[u64; 4]>("factors", seed, 1)[0];
        Self { size, moduli, residues, galois: galois as u32 | 1, factors }
    }

    /// What a backend gives, for both parts a and b, with f the factors:
    ///
    /// 1. their transforms;
    /// 2. their inverse transforms, in place;
    /// 3. the transforms of each limb in the next limb's prime;
    /// 4. f₀a + f₁b + f₂ under the automorphism, and then that less b in place;
    /// 5. 2ab + f₂a, and a²;
    /// 6. f₀ times the first four limbs, times f₁, in all five primes.
    pub fn run(&self, backend: &dyn Backend) -> Result<[Vec<u32>; 6]> {
        let ring = backend.load_ring(self.size, &self.moduli.iter().map(|m| m.q).collect::<Vec<_>>())?;
        let (mut from, mut to) =
            (backend.alloc(2 * BITS.len(), 2 * self.size)?, backend.alloc(2 * BITS.len(), 2 * self.size)?);
        let (rows, mut results) = (0..2 * LIMBS, KERNELS.map(|_| vec![0; 2 * self.residues.len()]));
        let mut outputs = results.iter_mut();
        let mut keep =
            |rows: &Rows| outputs.next().map_or(Ok(()), |words| backend.read(rows, 0, cast_slice_mut(words)));
        backend.write(&mut from, 0, cast_slice(&self.residues))?;

        let transforms = |shift: u32| -> Vec<_> {
            rows.clone()
                .map(|to| Transform { from: to, from_prime: to % LIMBS, to, prime: (to + shift) % LIMBS })
                .collect()
        };
        backend.ntt(&ring, false, Some(&from), &transforms(0), &mut to).and_then(|()| keep(&to))?;
        backend.copy(&from, &mut to)?;
        backend.ntt(&ring, true, None, &transforms(0), &mut to).and_then(|()| keep(&to))?;
        backend.ntt(&ring, false, Some(&from), &transforms(1), &mut to).and_then(|()| keep(&to))?;

        let linear = |to: u32, first: u32, [f0, f1, f2]: [u64; 3]| {
            let (prime, m) = (to % LIMBS, self.moduli[(to % LIMBS) as usize]);
            Linear {
                from: [first, LIMBS + prime],
                to,
                prime,
                factors: [m.factor(f0), m.factor(f1)],
                constant: m.reduce(f2),
            }
        };
        let jobs: Vec<_> = rows.clone().map(|to| linear(to, to % LIMBS, self.factors)).collect();
        backend.linear(&ring, [Some(&from); 2], self.galois, &jobs, &mut to)?;
        let jobs: Vec<_> =
            (LIMBS..).zip(&self.moduli).map(|(to, m)| linear(to, to, [1, m.q - 1, 0])).collect();
        backend.linear(&ring, [None, Some(&from)], 1, &jobs, &mut to).and_then(|()| keep(&to))?;

        let dot = |to: u32| {
            let (prime, steps) = (to % LIMBS, [LIMBS as i32, -(LIMBS as i32)]);
            let (second, terms, factor) =
                if to < LIMBS { (LIMBS + prime, 2, self.factors[2]) } else { (prime, 1, 0) };
            Dot {
                from: [prime, second, prime],
                steps,
                terms,
                to,
                prime,
                factor: self.moduli[prime as usize].reduce(factor),
            }
        };
        backend
            .dot(&ring, [&from; 3], &rows.clone().map(dot).collect::<Vec<_>>(), &mut to)
            .and_then(|()| keep(&to))?;

        let how = Conversion::new(
            &self.moduli,
            &[0, 1, 2, 3],
            &[0, 1, 2, 3, 4],
            |_| self.factors[0],
            |_| self.factors[1],
        );
        backend.convert(&ring, &how, &from, &[[0, 0], [LIMBS, LIMBS]], &mut to).and_then(|()| keep(&to))?;
        Ok(results)
    }
}

/// The first variant gets every size that is asked for, and the others the smallest of each shape.
pub(super) fn compare(
    reference: &dyn Backend,
    variants: &[(String, Arc<dyn Backend>)],
    every_size: bool,
    report: &mut impl FnMut(Check),
) -> Result<()> {
    for log in (MIN_SIZE.ilog2()..=MAX_SIZE.ilog2()).filter(|log| every_size || log % 4 == 2) {
        let (size, sample) = (1 << log, RnsSample::new(1 << log, log.into()));
        let (expected, count) =
            (sample.run(reference)?, if matches!(log, 10 | 11 | 13) { variants.len() } else { 1 });
        for (variant, tested) in &variants[..count] {
            let failure = match sample.run(&**tested) {
                Err(error) => Some(error.to_string()),
                Ok(found) => {
                    (KERNELS.iter().zip(found).zip(&expected)).find_map(|((kernel, found), expected)| {
                        Some(format!("{kernel}: {}", difference(2 * BITS.len(), &found, expected)?))
                    })
                }
            };
            report(Check { kernel: "rns", case: format!("every kernel, size {size}, {variant}"), failure });
        }
    }
    Ok(())
}
