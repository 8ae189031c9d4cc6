//! The transform and the basis conversion of RNS polynomials.
//!
//! A row is one *limb*: a polynomial's residues modulo one prime, as 64-bit words. A transform has a job for each limb,
//! and a conversion has one for each polynomial, so a call serves any number of either. Inputs and results are canonical
//! residues, so every exact method gives the same bytes. A job that works in place reads no other row of its target.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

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

/// The last step of a ModDown, which a forward transform takes while its result is still at hand. The transform of the remainder
/// is subtracted from the dividend, and the difference is multiplied by the divisor's inverse.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Division {
    /// The dividend's row in the call's second source.
    pub dividend: u64,
    /// The divisor's inverse modulo the job's prime.
    pub inverse: u64,
}

/// The negacyclic number-theoretic transform, or its inverse. It can work in place.
///
/// Word `i` of a transform is the polynomial's value at ψ^(2r + 1), where ψ is the smallest primitive 2N-th root of
/// unity, and `r` is `i` with its bits reversed.
#[derive(Clone, Debug, Default)]
pub struct Ntt {
    /// Whether values become coefficients.
    pub inverse: bool,
    /// One job for each limb.
    pub jobs: Vec<NttJob>,
    /// Either none, or one for each job of a forward transform.
    pub divisions: Vec<Division>,
}

impl Kernel for Ntt {
    const NAME: &str = "ntt";
    const FAMILY: Family = Family::Rns;
    const SOURCES: usize = 2;
    const VARIADIC: bool = true;
    const KNOWN_ANSWER: &str = "cf45ee2bb2875e70c3cd514d7bbdfccb6a0040cd853b0ed10ec1be77abd08d0e";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        let ring = inputs.ring()?;
        require!(!inputs.from.is_empty(), "a transform needs a source, which may be its target");
        for job in &self.jobs {
            require!(
                !self.inverse || job.from_prime == job.prime,
                "an inverse transform cannot change its prime"
            );
            check_prime(ring, job.from_prime)?;
            check_source(ring, inputs.from[0], job.from as usize, job.to)?;
        }
        check_targets(ring, self.jobs.iter().map(|job| (job.to as usize, job.prime)), to)?;
        require!(
            self.divisions.is_empty() || (self.divisions.len() == self.jobs.len() && !self.inverse),
            "divisions need a forward transform each"
        );
        for (division, job) in self.divisions.iter().zip(&self.jobs) {
            let q = ring.moduli()[job.prime as usize].q;
            require!(division.inverse < q, "a factor is not under its prime, {q}");
            inputs.source(1)?.holds((division.dividend as usize).saturating_add(1), ring.width())?;
        }
        Ok(())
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
        let jobs = pick(&self.jobs, chosen, moved);
        let moved = |division: Division| Division {
            dividend: footprint.read(1, [division.dividend as u32]).into(),
            ..division
        };
        let divisions =
            if self.divisions.is_empty() { Vec::new() } else { pick(&self.divisions, chosen, moved) };
        Self { inverse: self.inverse, jobs, divisions }
    }

    /// A transform, an inverse in place, and the transform of each limb in the next limb's prime. Then that
    /// last one with divisions, and a transform in place with them.
    fn samples(case: &Case) -> Vec<HostCall> {
        let call = |inverse: bool, shift: u32| {
            let job = |to: u32| NttJob { from: to, from_prime: to % LIMBS, to, prime: (to + shift) % LIMBS };
            Self { inverse, jobs: limbs(case).map(job).collect(), divisions: Vec::new() }
        };
        let dividing = |shift: u32| {
            let (call, moduli) = (call(false, shift), case.moduli());
            let division = |(job, word): (&NttJob, u64)| Division {
                dividend: word % case.batch as u64 * u64::from(LIMBS) + u64::from(job.prime),
                inverse: moduli[job.prime as usize].reduce(word),
            };
            let divisions =
                call.jobs.iter().zip(case.arbitrary("divisions", call.jobs.len())).map(division).collect();
            Self { divisions, ..call }
        };
        let (from, dividends) = (polynomials(case, "residues"), polynomials(case, "dividends"));
        vec![
            HostCall::new(call(false, 0), [from.clone()], blank(case)),
            HostCall::new(call(true, 0), [None], from.clone()),
            HostCall::new(call(false, 1), [from.clone()], blank(case)),
            HostCall::new(dividing(1), [from.clone(), dividends.clone()], blank(case)),
            HostCall::new(dividing(0), [None, Some(dividends)], from),
        ]
    }
}

/// One polynomial's basis conversion.
#[derive(Clone, Debug)]
pub struct ConvertJob {
    /// The primes and the constants.
    pub how: Arc<Conversion>,
    /// The first of its source rows.
    pub from: u32,
    /// The first of its target rows.
    pub to: u32,
}

/// Basis conversion: takes coefficients from some primes to others.
#[derive(Clone, Debug, Default)]
pub struct Convert {
    /// One job for each polynomial.
    pub jobs: Vec<ConvertJob>,
}

impl Kernel for Convert {
    const NAME: &str = "convert";
    const FAMILY: Family = Family::Rns;
    const KNOWN_ANSWER: &str = "772fdbca4dc73682d538950c813fe7f3edfd0bbc5d59ac54c966e81e4db665c0";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        let (ring, from) = (inputs.ring()?, inputs.source(0)?);
        for job in &self.jobs {
            let sources = job.how.sources().len();
            require!(
                (1..=MAX_TERMS).contains(&sources),
                "a conversion has {sources} source primes, not 1 to {MAX_TERMS}"
            );
            job.how.sources().iter().try_for_each(|source| check_prime(ring, source.0))?;
            from.holds(job.from as usize + sources, ring.width())?;
        }
        let targets = self
            .jobs
            .iter()
            .flat_map(|job| (job.to as usize..).zip(job.how.targets().map(|target| target.0)));
        check_targets(ring, targets, to)
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        if self.jobs.iter().all(|job| job.how.targets().len() == 0) { 0 } else { self.jobs.len() }
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        let moved = |&index: &u32| {
            let ConvertJob { how, from, to } = self.jobs[index as usize].clone();
            let from = footprint.read(0, (from..).take(how.sources().len()));
            let to = footprint.write((to..).take(how.targets().len()));
            ConvertJob { how, from, to }
        };
        Self { jobs: chosen.iter().map(moved).collect() }
    }

    /// The first four limbs of a polynomial, or its first alone, go to all five primes, with arbitrary factors. Each call has jobs
    /// of both kinds, and each polynomial is in a job of both.
    fn samples(case: &Case) -> Vec<HostCall> {
        let [inner, outer] = case.arbitrary::<[u64; 2]>("factors", 1)[0];
        let conversions = [&[0, 1, 2, 3][..], &[0]].map(|sources| {
            Arc::new(Conversion::new(&case.moduli(), sources, &[0, 1, 2, 3, 4], |_| inner, |_| outer))
        });
        let sample = |first: usize| {
            let jobs = limbs(case).step_by(LIMBS as usize).zip(conversions.iter().cycle().skip(first));
            let jobs = jobs.map(|(row, how)| ConvertJob { how: how.clone(), from: row, to: row }).collect();
            HostCall::new(Self { jobs }, [polynomials(case, "residues")], blank(case))
        };
        vec![sample(0), sample(1)]
    }
}
