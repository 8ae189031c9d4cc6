//! A basis conversion's tables and launches.

use std::iter::repeat;

use bytemuck::{cast, cast_slice};
use lockstep_reference::Result;
use lockstep_reference::rns::{Conversion, Modulus, RingSpec};
use ocl::core::ArgVal;

use crate::buffers::{Buffer, arguments};
use crate::programs::Program;
use crate::queue::Queue;
use crate::rns::JOBS;

/// Work-items in a group, whose sources take up to 32 KiB of local memory.
pub(crate) const ITEMS: usize = 64;
/// The same on tensor cores.
pub(crate) const TENSOR_ITEMS: usize = 128;

/// The conversion as `conversion.cl` reads it. It names each prime by its modulus.
fn table(moduli: &[Modulus], how: &Conversion) -> Vec<u64> {
    let modulus = |prime: u32| cast::<_, [u64; 4]>(moduli[prime as usize]).into_iter();
    let sources =
        how.sources().iter().flat_map(|&(prime, factor)| modulus(prime).chain(cast::<_, [u64; 2]>(factor)));
    let targets = how.targets().flat_map(|(prime, weights)| modulus(prime).chain(weights.iter().copied()));
    sources.chain(targets).collect()
}

/// The conversion as `conversion_nvidia.cl` reads it. Its sources are those of [`table`].
fn in_fragments(moduli: &[Modulus], how: &Conversion) -> Vec<u64> {
    let (steps, mut words) = (how.sources().len() / 4 + 1, table(moduli, how));
    words.truncate(6 * how.sources().len());
    words.resize(6 * 4 * steps, 0);
    let targets: Vec<_> = how.targets().map(|(prime, weights)| (moduli[prime as usize], weights)).collect();
    for four in targets.chunks(4) {
        let reciprocal = |q: u64| ((1.0 - 1.0 / 1_048_576.0) / q as f32).to_bits().into();
        words.extend(four.iter().flat_map(|(m, _)| [m.q, reciprocal(m.q)]).chain(repeat(0)).take(8));
        words.extend((0..128 * steps).map(|i| {
            let (source, lane) = (i / 128 * 4 + i / 2 % 4, i / 2 % 32);
            let byte = i / 64 % 2 * 4 + i % 2 * 2 + lane / 4 % 2;
            let Some((m, weights)) = four.get(lane / 8) else { return 0 };
            let weight = weights.get(source).copied().unwrap_or(0);
            u64::from_le_bytes(std::array::from_fn(|k| m.mul(weight, 1 << (8 * k)).to_le_bytes()[byte]))
        }));
    }
    words
}

/// # Safety
/// `program` must be the ring's, and the arguments must have passed its check.
pub(crate) unsafe fn launch(
    queue: &mut Queue,
    (ring, program): (&RingSpec, Program),
    how: &Conversion,
    [from, to]: [&Buffer; 2],
    jobs: &[[u32; 2]],
) -> Result<()> {
    let sources = how.sources().len();
    let name =
        [how.fingerprint(), queue.tuning.tensor_cores.into(), u128::from_le_bytes(*b"basis conversion")];
    let sizes = [sources, how.targets().len()].map(|size| size as u32);
    let (table, program, threads, items, local) = if queue.tuning.tensor_cores {
        let fragments = queue.remembered_as(cast_slice(&name), || in_fragments(ring.moduli(), how))?;
        (fragments, Program::TensorConvert, 2 * ring.size(), TENSOR_ITEMS, 2 * (sources / 4 + 1))
    } else {
        (
            queue.remembered_as(cast_slice(&name), || table(ring.moduli(), how))?,
            program,
            ring.size(),
            ITEMS,
            sources,
        )
    };
    let local = local * items;
    for jobs in jobs.chunks(JOBS) {
        let descriptors = queue.remembered(jobs)?;
        let mut arguments = arguments(&[from, to, &table, &descriptors], &sizes);
        arguments.push(ArgVal::local::<u64>(&local));
        // SAFETY: the caller vouches for every row and prime, and the local memory has room for each source.
        unsafe { queue.launch((program, "convert"), [threads / items, jobs.len()], items, &arguments) }?;
    }
    Ok(())
}
