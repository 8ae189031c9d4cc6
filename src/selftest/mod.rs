//! Holds a device to the reference's bytes, kernel by kernel.

mod fourier;
mod rns;

use std::sync::Arc;

use bytemuck::Pod;
use lockstep_reference::Backend;
use lockstep_reference::cpu::Cpu;
use lockstep_reference::tfhe::{DeviceKey, GGSW, HostKey, Kind, LARGE, Lookup, Shape, Sum};

pub use fourier::{FourierSample, known_f128_answer};
pub use rns::RnsSample;

use crate::device::backend;
use crate::tfhe::Params;
use crate::{Device, Error, Result};

/// The hash of what the reference gives for the sample of [`known_answer`].
const KNOWN: [(Kind, &str); 2] = [
    (Kind::Classic, "ba05e1218a044ae5641716c2b0a989ca205c8e09c8c38f2ba2c847acaab4211e"),
    (Kind::MultiBit, "f6c21b90330fa6f9a5f77fd5a6b5baa7fd40d301e5475474d13cb7838847951d"),
];
/// Bits in a key that is quick to run, but still takes several steps.
const SHORT: usize = 12;
const KERNELS: [&str; 3] = ["combine", "keyswitch", "bootstrap"];

/// `count` arbitrary values, the same on every little-endian machine.
fn arbitrary<T: Pod>(label: &str, seed: u64, count: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); count];
    let mut stream =
        blake3::Hasher::new().update(label.as_bytes()).update(&seed.to_le_bytes()).finalize_xof();
    stream.fill(bytemuck::cast_slice_mut(&mut values));
    values
}

/// Inputs for every TFHE kernel. They encrypt nothing: a wrong bit in any step scrambles all later ones.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Ciphertexts under the large key.
    pub large: Vec<u32>,
    /// As many under the small key.
    pub small: Vec<u32>,
    /// As many sums of the large ones.
    pub sums: Vec<Sum>,
    /// As many lookups, each to its own row.
    pub lookups: Vec<Lookup>,
}

impl Sample {
    /// A key of arbitrary words.
    pub fn key(shape: Shape, seed: u64) -> Result<Arc<HostKey>> {
        let keyswitch = arbitrary("keyswitch", seed, shape.keyswitch_rows() * shape.small());
        Ok(Arc::new(HostKey::new(shape, keyswitch, arbitrary("bootstrap", seed, shape.entries() * GGSW))?))
    }

    /// A batch of arbitrary inputs.
    pub fn new(shape: Shape, batch: usize, seed: u64) -> Self {
        let (mut sums, mut lookups) =
            (arbitrary::<Sum>("sums", seed, batch), arbitrary::<Lookup>("lookups", seed, batch));
        for ((sum, lookup), row) in sums.iter_mut().zip(&mut lookups).zip((0..batch as u32).rev()) {
            sum.rows = sum.rows.map(|row| row % batch as u32);
            sum.weights = sum.weights.map(|weight| weight % 6);
            lookup.row = row;
        }
        let (large, small) =
            (arbitrary("large", seed, batch * LARGE), arbitrary("small", seed, batch * shape.small()));
        Self { large, small, sums, lookups }
    }

    /// What a backend gives for the combination, the keyswitch and the bootstrap, each from its own input.
    pub fn run(&self, backend: &dyn Backend, key: &DeviceKey) -> Result<[Vec<u32>; 3]> {
        let (batch, width) = (self.sums.len(), key.shape().small());
        let (mut large, mut small) = (backend.alloc(batch, LARGE)?, backend.alloc(batch, width)?);
        let (mut combined, mut switched) = (backend.alloc(batch, LARGE)?, backend.alloc(batch, width)?);
        backend.write(&mut large, 0, &self.large)?;
        backend.write(&mut small, 0, &self.small)?;
        backend.combine(&large, &self.sums, &mut combined)?;
        backend.keyswitch(key, &large, batch, &mut switched)?;
        backend.bootstrap(key, &small, &self.lookups, &mut large)?;
        let mut results = [LARGE, width, LARGE].map(|width| vec![0; batch * width]);
        for (buffer, words) in [combined, switched, large].iter().zip(&mut results) {
            backend.read(buffer, 0, words)?;
        }
        Ok(results)
    }
}

/// Runs every TFHE kernel on a small batch, and compares a hash of the results with the one checked in here.
pub fn known_answer(backend: &dyn Backend) -> Result<()> {
    for (kind, known) in KNOWN {
        let shape = Shape { kind, dimension: SHORT };
        let results = Sample::new(shape, 3, 0).run(backend, &backend.load_key(&Sample::key(shape, 0)?)?)?;
        check_hash(backend, &format!("{kind:?}"), &results.concat(), known)?;
    }
    Ok(())
}

/// One comparison's outcome.
#[derive(Clone, Debug)]
pub struct Check {
    /// The kernel.
    pub kernel: &'static str,
    /// The key, the variant and the batch sizes.
    pub case: String,
    /// What differed or went wrong, if anything did.
    pub failure: Option<String>,
}

/// Compares every kernel of a device, in every variant, with the CPU backend.
///
/// Each size of ring is a program to compile, so without `every_ring` only one of one launch and one of two are run.
pub fn selftest(device: &Device, every_ring: bool, mut report: impl FnMut(Check)) -> Result<()> {
    let (reference, tested) = (Cpu::new()?, backend(device));
    let mut variants = device.variants()?;
    variants.insert(0, ("default".into(), tested.clone()));
    for (variant, backend) in &variants {
        for (kernel, outcome) in [("TFHE", known_answer(&**backend)), ("f128", known_f128_answer(&**backend))]
        {
            let (case, failure) =
                (format!("known answers, {variant}"), outcome.err().map(|error| error.to_string()));
            report(Check { kernel, case, failure });
        }
    }
    fourier::compare(&reference, &**tested, &mut report)?;
    rns::compare(&reference, &variants, every_ring, &mut report)?;
    for params in [Params::CLASSIC, Params::MULTI_BIT] {
        let (real, lanes) = (params.shape(), tested.lanes());
        // Both sides of each size at which a backend changes its kernel, or cuts a batch.
        let mut batches =
            [1, 16, 32, (3 * lanes / 7).max(1), lanes.div_ceil(2), lanes, 2 * lanes, 6 * lanes, 12 * lanes]
                .map(|size| [size, size + 1])
                .concat();
        batches.sort_unstable();
        batches.dedup();
        let short = (Shape { dimension: SHORT, ..real }, &batches[..], &variants[..]);
        for (shape, batches, variants) in
            [short, (real, &[1, lanes.div_ceil(3), lanes, 2 * lanes + 1], &variants[..1])]
        {
            let key = Sample::key(shape, 1)?;
            let samples: Vec<_> =
                batches.iter().map(|&batch| Sample::new(shape, batch, batch as u64)).collect();
            let expected = run_all(&reference, &key, &samples)?;
            for (variant, backend) in variants {
                let found = run_all(&**backend, &key, &samples);
                for (index, kernel) in KERNELS.into_iter().enumerate() {
                    let failure = match &found {
                        Err(error) => Some(error.to_string()),
                        Ok(found) => (found.iter().zip(&expected).zip(batches)).find_map(
                            |((found, expected), &batch)| difference(batch, &found[index], &expected[index]),
                        ),
                    };
                    let case = format!("{params}, n = {}, {variant}, batches {batches:?}", shape.dimension);
                    report(Check { kernel, case, failure });
                }
            }
        }
    }
    Ok(())
}

fn run_all(backend: &dyn Backend, key: &Arc<HostKey>, samples: &[Sample]) -> Result<Vec<[Vec<u32>; 3]>> {
    let key = backend.load_key(key)?;
    samples.iter().map(|sample| sample.run(backend, &key)).collect()
}

fn difference(batch: usize, found: &[u32], expected: &[u32]) -> Option<String> {
    let (at, width) = (found.iter().zip(expected).position(|(a, b)| a != b)?, found.len() / batch);
    let (row, word) = (at / width, at % width);
    Some(format!("batch {batch}, row {row}, word {word} is {:#010x}, not {:#010x}", found[at], expected[at]))
}

fn check_hash(backend: &dyn Backend, what: &str, words: &[u32], known: &str) -> Result<()> {
    let found = blake3::hash(bytemuck::cast_slice(words)).to_hex();
    if found.as_str() == known {
        return Ok(());
    }
    Err(Error::Device(format!(
        "{} gave a wrong answer: its {what} hash is {found}, not {known}",
        backend.name()
    )))
}
