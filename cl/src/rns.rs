//! The RNS family's tables and launches.

use bytemuck::{Pod, cast};
use lockstep_reference::rns::{Factor, Modulus, RingSpec, twiddles};
use lockstep_reference::{Inputs, Result, Rows, Runs, kernels};
use ocl::core::ArgVal;

use crate::buffers::Buffer;
use crate::programs::Program;
use crate::{OpenCl, conversion};

/// Bits in the largest prime that doubles can transform.
pub(crate) const DOUBLE_BITS: u32 = 50;
/// Words that a work-item of a linear combination takes.
pub(crate) const HELD: usize = 8;
/// Work-items in a group of a pointwise kernel.
const ITEMS: usize = 256;
/// The most jobs in a launch. Drivers limit a grid's second dimension, and launches should be short.
pub(crate) const JOBS: usize = 4096;

/// The words that a work-group transforms in its local memory. Where a limb takes two launches, small tiles move stages to the
/// launch that waits for memory, which can take five.
pub(crate) fn tile(size: usize) -> usize {
    match size.ilog2() {
        ..=12 => size,
        13 | 14 => 1024,
        15 | 16 => 2048,
        _ => 4096,
    }
}

pub(crate) struct Tables {
    program: Program,
    moduli: Buffer,
    /// Forward and inverse.
    twiddles: [Buffer; 2],
}

/// A prime's twiddles, in the order of `ntt.cl`.
fn table(modulus: &Modulus, size: usize, inverse: bool, doubles: bool) -> Vec<u64> {
    let mut nodes = twiddles(modulus, size, inverse);
    nodes[0] = modulus.inverse(size as u64);
    // In a small tile, the last round starts after the stages that the one before has done.
    let first = size / 16 * (4096 / tile(size));
    let node = |i: usize| {
        let (local, root) = (i / (size / 16), size / 16 + i % (size / 16));
        if i < first { i } else { local + ((root - 1) << local.ilog2()) }
    };
    let ordered = (0..size).map(|i| nodes[node(i)]);
    if doubles && modulus.q >> DOUBLE_BITS == 0 {
        ordered.map(|w| modulus.centred(w) as f64).chain([1.0 / modulus.q as f64]).map(f64::to_bits).collect()
    } else {
        ordered.flat_map(|w| cast::<_, [u64; 2]>(modulus.factor(w))).collect()
    }
}

/// A kernel and its grid's first dimension.
struct Launch {
    kernel: &'static str,
    threads: usize,
    items: usize,
}

impl OpenCl {
    fn tables<'a>(&self, inputs: Inputs<'a>) -> Result<&'a Tables> {
        let tables: &Tables = inputs.storage()?;
        self.queue()?.own(&tables.moduli).map(|_| tables)
    }

    /// Launches kernels whose arguments are the buffers, the jobs, the moduli and the rest.
    ///
    /// # Safety
    /// The jobs must have passed their call's check for these buffers, and the rest must be the kernels' arguments.
    unsafe fn run_jobs<J: Pod>(
        &self,
        inputs: Inputs<'_>,
        launches: &[Launch],
        buffers: &[&Rows],
        jobs: &[J],
        rest: &[ArgVal<'_>],
    ) -> Result<()> {
        let tables = self.tables(inputs)?;
        let buffers = buffers.iter().map(|rows| self.buffer(rows)).collect::<Result<Vec<_>>>()?;
        let mut queue = self.queue()?;
        // A call may work in place, so all that can fail without counting as a fault comes before its first launch.
        let descriptors = jobs.chunks(JOBS).map(|jobs| queue.remembered(jobs)).collect::<Result<Vec<_>>>()?;
        launches.iter().try_for_each(|launch| queue.prepare((tables.program, launch.kernel)))?;
        for (jobs, descriptors) in jobs.chunks(JOBS).zip(descriptors) {
            let mut arguments: Vec<_> = buffers
                .iter()
                .copied()
                .chain([&*descriptors, &tables.moduli])
                .map(Buffer::argument)
                .collect();
            arguments.extend_from_slice(rest);
            for &Launch { kernel, threads, items } in launches {
                // SAFETY: a work-group touches only its job's rows, for which the caller vouches.
                unsafe {
                    queue.launch((tables.program, kernel), [threads / items, jobs.len()], items, &arguments)
                }?;
            }
        }
        Ok(())
    }

    pub(crate) fn load_ring(&self, ring: &RingSpec) -> Result<Tables> {
        let (size, moduli) = (ring.size(), ring.moduli());
        let mut queue = self.queue()?;
        let words = size * size_of::<Factor>() / 4;
        let doubles = queue.tuning.doubles;
        let twiddles = [queue.alloc(moduli.len() * words)?, queue.alloc(moduli.len() * words)?];
        for (i, modulus) in moduli.iter().enumerate() {
            for (buffer, inverse) in twiddles.iter().zip([false, true]) {
                queue.write(buffer, i * words, &table(modulus, size, inverse, doubles))?;
            }
        }
        let tables = Tables {
            program: Program::Rns(size.ilog2(), doubles),
            moduli: queue.constant(moduli)?,
            twiddles,
        };
        queue.finish()?;
        Ok(tables)
    }
}

impl Runs<kernels::Ntt> for OpenCl {
    fn execute(&self, call: &kernels::Ntt, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let inverse = call.inverse;
        let size = inputs.ring()?.size();
        let tile = tile(size);
        let [outer, inner] =
            if inverse { ["inverse_outer", "inverse_tile"] } else { ["forward_outer", "forward_tile"] };
        let mut launches = vec![Launch { kernel: inner, threads: size / 16, items: tile / 16 }];
        if size > tile {
            launches.insert(usize::from(inverse), Launch { kernel: outer, threads: tile, items: tile / 16 });
        }
        let table = self.tables(inputs)?.twiddles[usize::from(inverse)].argument();
        // The jobs of one prime share their twiddles, and `dot` reads their results together.
        let mut jobs = call.jobs.clone();
        jobs.sort_by_key(|job| job.prime);
        // SAFETY: the call's check has seen every row and prime.
        unsafe { self.run_jobs(inputs, &launches, &[inputs.from[0].unwrap_or(to), to], &jobs, &[table]) }
    }
}

impl Runs<kernels::Linear> for OpenCl {
    fn execute(&self, call: &kernels::Linear, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let threads = inputs.ring()?.size() / HELD;
        let launch = Launch { kernel: "linear", threads, items: ITEMS.min(threads) };
        let buffers = [inputs.from[0].unwrap_or(to), inputs.from[1].unwrap_or(to), to];
        // SAFETY: the call's check has seen every row and prime.
        unsafe { self.run_jobs(inputs, &[launch], &buffers, &call.jobs, &[ArgVal::scalar(&call.galois)]) }
    }
}

impl Runs<kernels::Dot> for OpenCl {
    fn execute(&self, call: &kernels::Dot, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let launch = Launch { kernel: "dot_product", threads: inputs.ring()?.size() / 2, items: ITEMS };
        let buffers = [inputs.source(0)?, inputs.source(1)?, inputs.source(2)?, to];
        // The jobs of one prime read the same digits, which are still in the cache if they run together.
        let mut jobs = call.jobs.clone();
        jobs.sort_by_key(|job| job.prime);
        // SAFETY: the call's check has seen every row and prime.
        unsafe { self.run_jobs(inputs, &[launch], &buffers, &jobs, &[]) }
    }
}

impl Runs<kernels::Convert> for OpenCl {
    fn execute(&self, call: &kernels::Convert, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let ring = (inputs.ring()?, self.tables(inputs)?.program);
        let buffers = [self.buffer(inputs.source(0)?)?, self.buffer(to)?];
        // SAFETY: the call's check has seen every row and prime.
        unsafe { conversion::launch(&mut *self.queue()?, ring, &call.how, buffers, &call.jobs) }
    }
}
