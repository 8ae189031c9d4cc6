//! The transform and the basis conversion of RNS polynomials.
//!
//! A row is one *limb*: a polynomial's residues modulo one prime, as 64-bit words. A call has a job for each row that it
//! writes, so it serves any number of limbs and polynomials. Inputs and results are canonical residues, so every exact
//! method gives the same bytes. A job that works in place reads only the row that it writes.

use std::sync::Arc;

use super::pick;
use crate::fault::require;
use crate::rns::{Conversion, MAX_TERMS, Modulus, NttJob, RingSpec};
use crate::samples::{Case, Family, PRIME_BITS};
use crate::{Footprint, HostCall, HostRows, Inputs, Kernel, Result, Rows};

/// The limbs of a sample polynomial.
pub(super) const LIMBS: u32 = PRIME_BITS.len() as u32;

fn check_prime(ring: &RingSpec, prime: u32) -> Result<()> {
    let count = ring.moduli().len();
    require!((prime as usize) < count, "a job names prime {prime} of {count}");
    Ok(())
}

fn check_source(ring: &RingSpec, from: Option<&Rows>, row: usize, target: u32) -> Result<()> {
    require!(
        from.is_some() || row == target as usize,
        "a job in place reads row {row} and writes row {target}"
    );
    from.map_or(Ok(()), |from| from.holds(row.saturating_add(1), ring.width()))
}

/// Checks each job's target row and prime. The rows must grow from job to job.
pub(super) fn check_targets(
    ring: &RingSpec,
    jobs: impl Iterator<Item = (usize, u32)>,
    to: &Rows,
) -> Result<()> {
    let mut rows = 0;
    for (row, prime) in jobs {
        require!(row >= rows, "a job writes row {row} after row {}", rows - 1);
        check_prime(ring, prime)?;
        rows = row + 1;
    }
    to.holds(rows, ring.width())
}

/// A batch of polynomials with arbitrary residues, a quarter of which are 0, 1, half the prime or the prime less one.
pub(super) fn polynomials(case: &Case, label: &str) -> HostRows {
    let moduli = case.moduli();
    let mut residues: Vec<u64> = case.arbitrary(label, case.batch * moduli.len() * case.size);
    for (limb, Modulus { q, .. }) in residues.chunks_mut(case.size).zip(moduli.iter().cycle()) {
        for word in limb {
            *word = [0, 1, q / 2, q - 1].get((*word >> 60) as usize).copied().unwrap_or(*word % q);
        }
    }
    HostRows::new(&residues, 2 * case.size)
}

/// The rows of a batch of sample polynomials.
pub(super) fn limbs(case: &Case) -> std::ops::Range<u32> {
    0..case.batch as u32 * LIMBS
}

pub(super) fn blank(case: &Case) -> HostRows {
    HostRows::blank(limbs(case).len(), 2 * case.size)
}

/// The negacyclic number-theoretic transform, or its inverse. It can work in place.
///
/// Word `i` of a transform is the polynomial's value at ψ^(2r + 1), where ψ is the smallest primitive 2N-th root of
/// unity, and `r` is `i` with its bits reversed.
#[derive(Clone, Debug)]
pub struct Ntt {
    /// Whether values become coefficients.
    pub inverse: bool,
    /// One job for each limb.
    pub jobs: Vec<NttJob>,
}

impl Kernel for Ntt {
    const NAME: &str = "ntt";
    const FAMILY: Family = Family::Rns;
    const KNOWN_ANSWER: &str = "57c748b3477b1cab01da637feeab408c8efc41393cb57019aa2d13a74f12b326";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        let ring = inputs.ring()?;
        for job in &self.jobs {
            require!(
                !self.inverse || job.from_prime == job.prime,
                "an inverse transform cannot change its prime"
            );
            check_prime(ring, job.from_prime)?;
            check_source(ring, inputs.from[0], job.from as usize, job.to)?;
        }
        check_targets(ring, self.jobs.iter().map(|job| (job.to as usize, job.prime)), to)
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        self.jobs.len()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        let moved = |job: NttJob| NttJob {
            from: footprint.read(0, [job.from]),
            to: footprint.write([job.to]),
            ..job
        };
        Self { inverse: self.inverse, jobs: pick(&self.jobs, chosen, moved) }
    }

    /// A transform, an inverse in place, and the transform of each limb in the next limb's prime.
    fn samples(case: &Case) -> Vec<HostCall> {
        let call = |inverse: bool, shift: u32| {
            let job = |to: u32| NttJob { from: to, from_prime: to % LIMBS, to, prime: (to + shift) % LIMBS };
            Self { inverse, jobs: limbs(case).map(job).collect() }
        };
        let from = polynomials(case, "residues");
        vec![
            HostCall::new(call(false, 0), [from.clone()], blank(case)),
            HostCall::new(call(true, 0), [None], from.clone()),
            HostCall::new(call(false, 1), [from], blank(case)),
        ]
    }
}

/// Basis conversion: takes coefficients from some primes to others.
#[derive(Clone, Debug)]
pub struct Convert {
    /// The primes and the constants.
    pub how: Arc<Conversion>,
    /// For each polynomial, the first of its source rows and the first of its target rows.
    pub jobs: Vec<[u32; 2]>,
}

impl Kernel for Convert {
    const NAME: &str = "convert";
    const FAMILY: Family = Family::Rns;
    const KNOWN_ANSWER: &str = "f8fb8206b8c5a05e5233c275b51fd06e1f65f0fede82180d2a72cd6c728a96c4";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        let (ring, from) = (inputs.ring()?, inputs.source(0)?);
        let sources = self.how.sources().len();
        require!(
            (1..=MAX_TERMS).contains(&sources),
            "a conversion has {sources} source primes, not 1 to {MAX_TERMS}"
        );
        self.how.sources().iter().try_for_each(|source| check_prime(ring, source.0))?;
        self.jobs.iter().try_for_each(|job| from.holds(job[0] as usize + sources, ring.width()))?;
        let targets = |job: &[u32; 2]| (job[1] as usize..).zip(self.how.targets().map(|target| target.0));
        check_targets(ring, self.jobs.iter().flat_map(targets), to)
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        if self.how.targets().len() == 0 { 0 } else { self.jobs.len() }
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        let how = self.how.clone();
        let moved = |[from, to]: [u32; 2]| {
            [
                footprint.read(0, (from..).take(how.sources().len())),
                footprint.write((to..).take(how.targets().len())),
            ]
        };
        Self { jobs: pick(&self.jobs, chosen, moved), how }
    }

    /// The first four limbs of each polynomial, and its first alone, go to all five primes, with arbitrary factors.
    fn samples(case: &Case) -> Vec<HostCall> {
        let [inner, outer] = case.arbitrary::<[u64; 2]>("factors", 1)[0];
        let sample = |sources: &[u32]| {
            let how = Conversion::new(&case.moduli(), sources, &[0, 1, 2, 3, 4], |_| inner, |_| outer);
            let jobs = limbs(case).step_by(LIMBS as usize).map(|first| [first; 2]).collect();
            HostCall::new(Self { how: Arc::new(how), jobs }, [polynomials(case, "residues")], blank(case))
        };
        vec![sample(&[0, 1, 2, 3]), sample(&[0])]
    }
}
