//! The launches of the pointwise kernel on RNS limbs.

use std::ops::Range;

use bytemuck::{cast, cast_slice};
use lockstep_reference::kernels::{SumJob, SumOfProducts};
use lockstep_reference::rns::Modulus;
use lockstep_reference::{Inputs, MAX_SOURCES, Result, Rows, Runs};
use ocl::core::ArgVal;

use crate::OpenCl;
use crate::buffers::arguments;
use crate::rns::JOBS;

/// Pairs of words that a work-item takes.
pub(crate) const PAIRS: usize = 2;
/// Work-items in a group. With twice as many, a small ring leaves compute units idle.
pub(crate) const ITEMS: usize = 128;
/// The sources of the kernel that has fewer arguments, and so is quicker to launch.
const FEW: usize = 4;
/// The most jobs whose work-groups are interleaved.
const TOGETHER: usize = 64;

impl Runs<SumOfProducts> for OpenCl {
    fn execute(&self, call: &SumOfProducts, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let tables = self.tables(inputs)?;
        let ring = inputs.ring()?;
        let columns = ring.size() / (2 * PAIRS * ITEMS);
        let to = self.buffer(to)?;
        let sources = (0..inputs.from.len()).map(|source| self.buffer(inputs.source(source)?));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let (kernel, places) =
            if sources.len() <= FEW { ("sum_of_few", FEW) } else { ("sum_of_many", MAX_SOURCES) };

        let together = together(call);
        let mut queue = self.queue()?;
        let fingerprint = call.fingerprint();
        let chunk = JOBS / together * together;
        for first in (0..call.jobs.len()).step_by(chunk) {
            let jobs = first..call.jobs.len().min(first + chunk);
            let name = [fingerprint[0], fingerprint[1], tables.fingerprint, first as u128];
            let descriptors =
                queue.remembered_as(cast_slice(&name), || descriptors(call, ring.moduli(), jobs.clone()))?;
            let sizes = [jobs.len(), together].map(|size| size as u32);
            let mut arguments = arguments(&[to, &descriptors], &sizes);
            arguments.extend(
                (0..places).map(|i| sources.get(i).map_or(ArgVal::mem_null(), |source| source.argument())),
            );
            let groups = [columns * together, jobs.len().div_ceil(together)];
            // SAFETY: the call's check has seen every row, prime and term, and no term names an unused argument.
            unsafe { queue.launch((tables.program, kernel), groups, ITEMS, &arguments) }?;
        }
        Ok(())
    }
}

/// How many jobs are interleaved. Products modulo one prime share their operands, such as a key switch's digits.
fn together(call: &SumOfProducts) -> usize {
    let shares = |job: &&SumJob| job.prime == call.jobs[0].prime && job.products > 0;
    call.jobs.iter().filter(shares).count().clamp(1, TOGETHER)
}

/// Some of the jobs in the order in which they run, each with its modulus, and then their terms.
fn descriptors(call: &SumOfProducts, moduli: &[Modulus], range: Range<usize>) -> Vec<u64> {
    let mut jobs = call.jobs.clone();
    if together(call) > 1 {
        jobs.sort_by_key(|job| job.prime);
    }
    let (mut words, mut terms) = (Vec::new(), Vec::new());
    for &job in &jobs[range] {
        words.extend(cast::<_, [u64; 4]>(SumJob { first: terms.len() as u32, ..job }));
        words.extend(cast::<_, [u64; 4]>(moduli[job.prime as usize]));
        terms.extend_from_slice(&call.terms[job.first as usize..][..(job.products + job.multiples) as usize]);
    }
    words.extend_from_slice(cast_slice(&terms));
    words
}
