//! The RNS family's tables and launches.

use std::sync::Arc;

use bytemuck::{cast, cast_slice};
use lockstep_reference::rns::{Factor, Modulus, RingSpec, twiddles};
use lockstep_reference::{Inputs, Result, Rows, Runs, kernels};
use ocl::core::ArgVal;
use xxhash_rust::xxh3::xxh3_128;

use crate::buffers::{Buffer, arguments};
use crate::programs::Program;
use crate::queue::Queue;
use crate::{OpenCl, conversion};

/// Bits in the largest prime that doubles can transform.
pub(crate) const DOUBLE_BITS: u32 = 50;
/// The most jobs in a launch. Drivers limit a grid's second dimension, and launches should be short.
pub(crate) const JOBS: usize = 4096;

/// The words that a work-group transforms in its local memory. Where a limb takes two launches, small tiles move stages to the
/// launch that waits for memory, which can take five. One work-group for a whole limb would save a launch, but its
/// compute unit takes longer over a 60-bit prime than that launch does.
pub(crate) fn tile(size: usize) -> usize {
    match size.ilog2() {
        ..=12 => size,
        13 | 14 => 1024,
        15 | 16 => 2048,
        _ => 4096,
    }
}

pub(crate) struct Tables {
    pub program: Program,
    /// A hash of the moduli.
    pub fingerprint: u128,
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
    pub(crate) fn tables<'a>(&self, inputs: Inputs<'a>) -> Result<&'a Tables> {
        let tables: &Tables = inputs.storage()?;
        self.queue()?.own(&tables.moduli).map(|_| tables)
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
            fingerprint: xxh3_128(cast_slice(moduli)),
            moduli: queue.constant(moduli)?,
            twiddles,
        };
        queue.finish()?;
        Ok(tables)
    }
}

impl Runs<kernels::Ntt> for OpenCl {
    fn execute(&self, call: &kernels::Ntt, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (ring, tables) = (inputs.ring()?, self.tables(inputs)?);
        let (from, to) = (self.buffer(inputs.from[0].unwrap_or(to))?, self.buffer(to)?);
        let divides = !call.divisions.is_empty();
        let dividends = if divides { Some(self.buffer(inputs.source(1)?)?) } else { None };
        let queue = &mut *self.queue()?;
        let launches = launches(ring.size(), call.inverse);
        // A call may work in place, so all that can fail without counting as a fault comes before its first launch.
        let parts =
            (0..call.jobs.len()).step_by(JOBS).map(|first| descriptors(queue, call, ring, tables, first));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        launches.iter().try_for_each(|launch| queue.prepare((tables.program, launch.kernel)))?;
        for (jobs, Descriptors { transforms, divisions }) in call.jobs.chunks(JOBS).zip(parts) {
            let twiddles = &tables.twiddles[usize::from(call.inverse)];
            let mut arguments = arguments(&[from, to, &transforms, &tables.moduli, twiddles], &[]);
            let flag = u32::from(divides);
            for &Launch { kernel, threads, items } in &launches {
                if kernel == "forward_tile" {
                    let buffers = [dividends, divisions.as_deref()];
                    arguments
                        .extend(buffers.map(|buffer| buffer.map_or(ArgVal::mem_null(), Buffer::argument)));
                    arguments.push(ArgVal::scalar(&flag));
                }
                // SAFETY: the call's check has seen every row and prime, and a work-group touches only its job's rows.
                unsafe {
                    queue.launch((tables.program, kernel), [threads / items, jobs.len()], items, &arguments)
                }?;
            }
        }
        Ok(())
    }
}

/// The jobs of one launch, on the device.
struct Descriptors {
    transforms: Arc<Buffer>,
    /// One for each transform, if they end a ModDown.
    divisions: Option<Arc<Buffer>>,
}

/// The descriptors of the launch that starts at position `first`. Jobs are ordered by prime, because those of one prime share
/// their twiddles, and a gadget product reads their results together.
fn descriptors(
    queue: &mut Queue,
    call: &kernels::Ntt,
    ring: &RingSpec,
    tables: &Tables,
    first: usize,
) -> Result<Descriptors> {
    let order = || {
        let mut order: Vec<usize> = (0..call.jobs.len()).collect();
        order.sort_by_key(|&index| call.jobs[index].prime);
        order.into_iter().skip(first).take(JOBS)
    };
    let name = [xxh3_128(cast_slice(&call.jobs)), first as u128];
    let transforms =
        queue.remembered_as(cast_slice(&name), || order().map(|index| call.jobs[index]).collect())?;
    if call.divisions.is_empty() {
        return Ok(Descriptors { transforms, divisions: None });
    }
    let division = |index: usize| {
        let (m, division) = (ring.moduli()[call.jobs[index].prime as usize], call.divisions[index]);
        [cast::<_, [u64; 2]>(m.factor(division.inverse)), [division.dividend, 0]]
    };
    let name = [
        name[0],
        name[1],
        xxh3_128(cast_slice(&call.divisions)),
        tables.fingerprint,
        u128::from_le_bytes(*b"ModDown division"),
    ];
    let divisions = queue.remembered_as(cast_slice(&name), || order().map(division).collect())?;
    Ok(Descriptors { transforms, divisions: Some(divisions) })
}

/// The launches of a transform, in order.
fn launches(size: usize, inverse: bool) -> Vec<Launch> {
    let [outer, inner] =
        if inverse { ["inverse_outer", "inverse_tile"] } else { ["forward_outer", "forward_tile"] };
    let tile = tile(size);
    let mut launches = vec![Launch { kernel: inner, threads: size / 16, items: tile / 16 }];
    if size > tile {
        launches.insert(usize::from(inverse), Launch { kernel: outer, threads: tile, items: tile / 16 });
    }
    launches
}

impl Runs<kernels::Convert> for OpenCl {
    fn execute(&self, call: &kernels::Convert, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let ring = (inputs.ring()?, self.tables(inputs)?);
        let buffers = [self.buffer(inputs.source(0)?)?, self.buffer(to)?];
        // SAFETY: the call's check has seen every row and prime.
        unsafe { conversion::launch(&mut *self.queue()?, ring, buffers, &call.jobs) }
    }
}
