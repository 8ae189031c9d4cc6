//! The self-test of the double-double kernels and the 128-bit bootstrap.

use bytemuck::{cast, cast_slice};
use lockstep_reference::fourier::{Format, MAX_SIZE, MIN_SIZE, SPECTRUM_WORDS, Width, interleave};
use lockstep_reference::squash::{SQUASHED, SquashKey};
use lockstep_reference::tfhe::{Kind, Shape};
use lockstep_reference::{Backend, Rows};

use super::{Check, arbitrary, check_hash, difference};
use crate::Result;
use crate::f128::{Complex, F128};

/// The hash of what the reference gives in [`known_f128_answer`].
const KNOWN: &str = "617b6ac1a47cffd063b633cdebde41af255c1106e37ed2cdb7c008f98350abac";
const KERNELS: [&str; 5] = ["forward", "multiply", "multiply-add", "inverse", "arithmetic"];
/// Keys of a few steps.
const SHAPES: [Shape; 2] =
    [Shape { kind: Kind::Classic, dimension: 3 }, Shape { kind: Kind::MultiBit, dimension: 8 }];

/// Inputs for every double-double kernel.
#[derive(Clone, Debug)]
pub struct FourierSample {
    /// The polynomials' format.
    pub format: Format,
    /// Coefficients in a polynomial.
    pub size: usize,
    /// The polynomials' words.
    pub polynomials: Vec<u32>,
    /// A spectrum for each polynomial.
    pub points: Vec<Complex>,
}

/// Numbers of many sizes, with full precision.
fn reals(label: &str, seed: u64, count: usize) -> Vec<F128> {
    let real = |word: u128| F128::from_torus(word) * F128::from(f64::from(1 << (word % 20)));
    arbitrary(label, seed, count).into_iter().map(real).collect()
}

/// Makes every NaN the same, since devices need not agree on a NaN's sign or payload.
fn with_one_nan(mut words: Vec<u32>) -> Vec<u32> {
    for double in words.as_chunks_mut::<2>().0.iter_mut().filter(|double| cast::<_, f64>(**double).is_nan()) {
        *double = [u32::MAX; 2];
    }
    words
}

fn read(backend: &dyn Backend, rows: &Rows) -> Result<Vec<u32>> {
    let mut words = vec![0; rows.rows() * rows.width()];
    backend.read(rows, 0, &mut words)?;
    Ok(words)
}

impl FourierSample {
    /// A batch of arbitrary inputs.
    pub fn new(format: Format, size: usize, count: usize, seed: u64) -> Self {
        let polynomials = match format {
            Format::Real => cast_slice(&reals("polynomials", seed, count * size)).to_vec(),
            _ => arbitrary("polynomials", seed, count * size * format.words()),
        };
        Self { format, size, polynomials, points: cast_slice(&reals("points", seed, count * size)).to_vec() }
    }

    /// What a backend gives for the forward transform; its product with the points; that plus the points' square;
    /// the inverse of that sum; and its own arithmetic on the points.
    pub fn run(&self, backend: &dyn Backend) -> Result<[Vec<u32>; 5]> {
        let (format, count) = (self.format, 2 * self.points.len() / self.size);
        let alloc = |words: usize| backend.alloc(count, self.size * words);
        let (mut polynomials, mut spectra) = (alloc(format.words())?, alloc(SPECTRUM_WORDS)?);
        let (mut factors, mut results, mut points) =
            (alloc(SPECTRUM_WORDS)?, alloc(SPECTRUM_WORDS)?, self.points.clone());
        interleave(&mut points, true);
        backend.write(&mut factors, 0, cast_slice(&points))?;
        backend.write(&mut polynomials, 0, &self.polynomials)?;

        let doubles = |rows: &Rows| read(backend, rows).map(with_one_nan);
        backend.forward(format, &polynomials, &mut spectra)?;
        backend.multiply(&spectra, &factors, false, &mut results)?;
        let products = doubles(&results)?;
        backend.multiply(&factors, &factors, true, &mut results)?;
        backend.inverse(format, &results, &mut polynomials)?;
        let back = if format == Format::Real { doubles(&polynomials) } else { read(backend, &polynomials) }?;
        let (forward, sums) = (doubles(&spectra)?, doubles(&results)?);
        backend.probe(&factors, &mut results)?;
        Ok([forward, products, sums, back, doubles(&results)?])
    }

    /// What a backend gives for the 128-bit bootstrap of some ciphertexts, with a key of arbitrary words.
    pub fn squash(backend: &dyn Backend, shape: Shape, seed: u64, ciphertexts: &[u32]) -> Result<Vec<u32>> {
        let key = backend.load_squash_key(
            &SquashKey::new(shape, arbitrary("squashing", seed, SquashKey::length(shape)))?.into(),
        )?;
        let count = ciphertexts.len() / shape.small();
        let (mut from, mut to) = (backend.alloc(count, shape.small())?, backend.alloc(count, SQUASHED)?);
        backend.write(&mut from, 0, ciphertexts)?;
        backend.squash(&key, &from, count, &mut to)?;
        read(backend, &to)
    }
}

fn squash(backend: &dyn Backend, shape: Shape, batch: usize) -> Result<Vec<u32>> {
    FourierSample::squash(backend, shape, 0, &arbitrary("small", 0, batch * shape.small()))
}

/// Runs every double-double kernel on a small batch, and compares a hash of the results with the one checked in here.
pub fn known_f128_answer(backend: &dyn Backend) -> Result<()> {
    let mut words = FourierSample::new(Format::Torus(Width::U128), 4096, 4, 0).run(backend)?.concat();
    for shape in SHAPES {
        words.extend(squash(backend, shape, 1)?);
    }
    check_hash(backend, "f128", &words, KNOWN)
}

/// Every format at every size, and the 128-bit bootstrap on both sides of the sizes at which a backend cuts a batch.
pub(super) fn compare(
    reference: &dyn Backend,
    tested: &dyn Backend,
    report: &mut impl FnMut(Check),
) -> Result<()> {
    let mut failures = KERNELS.map(|_| None);
    for (size, format) in
        (MIN_SIZE.ilog2()..=MAX_SIZE.ilog2()).flat_map(|log| Format::ALL.map(|format| (1 << log, format)))
    {
        let count = if size > 4096 { 2 } else { 5 + 2048 / size };
        let sample = FourierSample::new(format, size, count, size as u64);
        let (expected, found) = (sample.run(reference)?, sample.run(tested));
        for (index, failure) in failures.iter_mut().enumerate().filter(|(_, failure)| failure.is_none()) {
            let cause = match &found {
                Ok(found) => difference(count, &found[index], &expected[index]),
                Err(error) => Some(error.to_string()),
            };
            *failure = cause.map(|cause| format!("{format:?}, size {size}: {cause}"));
        }
    }
    for (kernel, failure) in KERNELS.into_iter().zip(failures) {
        report(Check { kernel, case: "f128, every format and size".into(), failure });
    }
    for (shape, batch) in
        SHAPES.into_iter().flat_map(|shape| [1, 8, 9, 4 * tested.lanes() + 3].map(|batch| (shape, batch)))
    {
        let expected = squash(reference, shape, batch)?;
        let failure = squash(tested, shape, batch)
            .map_or_else(|error| Some(error.to_string()), |found| difference(batch, &found, &expected));
        report(Check {
            kernel: "squash",
            case: format!("{:?}, n = {}, batch {batch}", shape.kind, shape.dimension),
            failure,
        });
    }
    Ok(())
}
