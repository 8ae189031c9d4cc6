//! A basis conversion's tables and launches.

use std::iter::repeat;

use bytemuck::{cast, cast_slice};
use lockstep_reference::Result;
use lockstep_reference::kernels::ConvertJob;
use lockstep_reference::rns::{Conversion, Modulus, RingSpec};
use ocl::core::ArgVal;

use crate::buffers::{Buffer, arguments};
use crate::programs::Program;
use crate::queue::Queue;
use crate::rns::{JOBS, Tables};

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

/// The constants of some conversions, one after another. Each starts at a multiple of 16 bytes.
fn constants(moduli: &[Modulus], conversions: &[&Conversion], tensor_cores: bool) -> Vec<u64> {
    let mut words = Vec::new();
    for how in conversions {
        let end = words.len() + 2 * length(how, tensor_cores);
        words.extend(if tensor_cores { in_fragments(moduli, how) } else { table(moduli, how) });
        words.resize(end, 0);
    }
    words
}

/// The room that a conversion's constants take, in units of 16 bytes.
fn length(how: &Conversion, tensor_cores: bool) -> usize {
    let (sources, targets) = (how.sources().len(), how.targets().len());
    let steps = sources / 4 + 1;
    if tensor_cores {
        12 * steps + targets.div_ceil(4) * (4 + 64 * steps)
    } else {
        (6 * sources + targets * (5 + sources)).div_ceil(2)
    }
}

/// # Safety
/// `tables` must be the ring's, and the arguments must have passed its check.
pub(crate) unsafe fn launch(
    queue: &mut Queue,
    (ring, tables): (&RingSpec, &Tables),
    [from, to]: [&Buffer; 2],
    jobs: &[ConvertJob],
) -> Result<()> {
    let tensor_cores = queue.tuning.tensor_cores;
    let mut conversions: Vec<&Conversion> = jobs.iter().map(|job| &*job.how).collect();
    conversions.sort_by_key(|how| how.fingerprint());
    conversions.dedup_by_key(|how| how.fingerprint());
    let mut name: Vec<u128> = conversions.iter().map(|how| how.fingerprint()).collect();
    name.extend([tables.fingerprint, tensor_cores.into(), u128::from_le_bytes(*b"basis conversion")]);
    let table =
        queue.remembered_as(cast_slice(&name), || constants(ring.moduli(), &conversions, tensor_cores))?;

    let descriptor = |ConvertJob { how, from, to }: &ConvertJob| {
        let earlier = conversions.iter().take_while(|other| other.fingerprint() < how.fingerprint());
        let start: usize = earlier.map(|other| length(other, tensor_cores)).sum();
        [*from, *to, start as u32, how.sources().len() as u32, how.targets().len() as u32]
    };
    let sources = conversions.iter().map(|how| how.sources().len()).max().unwrap_or(1);
    let (program, threads, items, local) = if tensor_cores {
        (Program::TensorConvert, 2 * ring.size(), TENSOR_ITEMS, 2 * (sources / 4 + 1) * TENSOR_ITEMS)
    } else {
        (tables.program, ring.size(), ITEMS, sources * ITEMS)
    };
    for jobs in jobs.chunks(JOBS) {
        let descriptors = queue.remembered(&jobs.iter().map(descriptor).collect::<Vec<_>>())?;
        let mut arguments = arguments(&[from, to, &table, &descriptors], &[]);
        arguments.push(ArgVal::local::<u64>(&local));
        // SAFETY: the caller vouches for every row and prime, and the local memory has room for each source.
        unsafe { queue.launch((program, "convert"), [threads / items, jobs.len()], items, &arguments) }?;
    }
    Ok(())
}
