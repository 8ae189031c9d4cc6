//! Compares the backends' RNS kernels, bit for bit.

use arbitrary::Arbitrary;
use lockstep_reference::Call;
use lockstep_reference::samples::{Case, Family};

use super::backends::{compare, overwrite};

/// A seeded sample, each of whose limbs starts with the fuzzer's own words, counted down from the prime.
#[derive(Arbitrary, Debug)]
struct Input {
    size: u8,
    seed: u64,
    factors: [u64; 3],
    words: Vec<u64>,
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    let size = 1024 << (input.size % if input.size < 240 { 2 } else { 4 });
    let case = Case { seed: input.seed, ..Case::with_size(size, 2) };
    let moduli = case.moduli();
    let [first, second, constant] = input.factors;
    compare(Family::Rns, &case, |sample| {
        if let Call::SumOfProducts(call) = &mut sample.call {
            for job in &mut call.jobs {
                let m = moduli[job.prime as usize];
                job.constant = m.reduce(constant);
                for (term, factor) in call.terms[(job.first + job.products) as usize..]
                    .iter_mut()
                    .take(job.multiples as usize)
                    .zip([first, second])
                {
                    term.factor = m.reduce(factor);
                }
            }
        }
        for rows in sample.from.iter_mut().flatten().chain([&mut sample.to]) {
            for (limb, m) in rows.rows_mut().zip(moduli.iter().cycle()) {
                let residues: Vec<_> = input.words.iter().map(|word| m.q - 1 - word % m.q).collect();
                overwrite(limb, bytemuck::cast_slice(&residues));
            }
        }
    });
}
