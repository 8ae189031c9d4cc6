//! The double-double kernels. A row is one polynomial or one spectrum, and a call takes all the rows of its buffers.
//! `docs/kernels.md` defines their results, to the bit.

use crate::f128::F128;
use crate::fault::require;
use crate::fourier::{Format, SPECTRUM_WORDS, check_size, interleave};
use crate::samples::{Case, Family};
use crate::{Footprint, HostCall, HostRows, Inputs, Kernel, Result, Rows};

/// Checks that there are as many polynomials as spectra, all of one size.
fn check_transform(format: Format, polynomials: &Rows, spectra: &Rows) -> Result<()> {
    let size = check_size(spectra.width() / SPECTRUM_WORDS)?;
    spectra.holds(0, size * SPECTRUM_WORDS)?;
    polynomials.holds(0, size * format.words())?;
    let (first, second) = (polynomials.rows(), spectra.rows());
    require!(first == second, "the batches have unequal lengths: {first} and {second} polynomials");
    Ok(())
}

/// Checks that two buffers hold as many spectra, all of one size.
fn check_spectra(first: &Rows, second: &Rows) -> Result<()> {
    check_transform(Format::Real, first, second)
}

/// Numbers of many magnitudes, with full precision: one for each coefficient of a batch.
fn reals(case: &Case, label: &str) -> Vec<F128> {
    let real = |word: u128| F128::from_torus(word) * F128::from(f64::from(1 << (word % 20)));
    case.arbitrary(label, case.batch * case.size).into_iter().map(real).collect()
}

fn spectra(case: &Case, label: &str) -> HostRows {
    let mut parts = reals(case, label);
    interleave(bytemuck::cast_slice_mut(&mut parts), true);
    HostRows::new(&parts, case.size * SPECTRUM_WORDS)
}

fn blank_spectra(case: &Case) -> HostRows {
    HostRows::blank(case.batch, case.size * SPECTRUM_WORDS)
}

/// The negacyclic transform of polynomials in this format.
#[derive(Clone, Copy, Debug)]
pub struct Forward(pub Format);

impl Kernel for Forward {
    const NAME: &str = "forward";
    const FAMILY: Family = Family::Fourier;
    const KNOWN_ANSWER: &str = "d41699fd52ff69a7c124beef8218e4e8c261840d33aa6394f88b582f20c381b9";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        check_transform(self.0, inputs.source(0)?, to)
    }

    fn jobs(&self, inputs: Inputs<'_>) -> usize {
        inputs.rows()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.row_by_row(chosen);
        *self
    }

    fn writes_doubles(&self) -> bool {
        true
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let sample = |format: Format| {
            let width = case.size * format.words();
            let from = match format {
                Format::Real => HostRows::new(&reals(case, "polynomials"), width),
                _ => case.rows("polynomials", width),
            };
            HostCall::new(Self(format), [from], blank_spectra(case))
        };
        Format::ALL.map(sample).into()
    }
}

/// The inverse transform of spectra, rounded to this format.
#[derive(Clone, Copy, Debug)]
pub struct Inverse(pub Format);

impl Kernel for Inverse {
    const NAME: &str = "inverse";
    const FAMILY: Family = Family::Fourier;
    const KNOWN_ANSWER: &str = "04832d6b447c71ea0cb28f0686d0a77236bf06fd1e7d5fabf479b472e8d90b47";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        check_transform(self.0, to, inputs.source(0)?)
    }

    fn jobs(&self, inputs: Inputs<'_>) -> usize {
        inputs.rows()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.row_by_row(chosen);
        *self
    }

    fn writes_doubles(&self) -> bool {
        self.0 == Format::Real
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let sample = |format: Format| {
            // Integer results should fill their words and overflow them, as products with a key do.
            let scale = match format {
                Format::Integer(width) => 2f64.powi(32 * width as i32),
                Format::Torus(_) | Format::Real => 1.0,
            };
            let mut parts: Vec<_> = reals(case, "points").iter().map(|&x| x * F128::from(scale)).collect();
            interleave(bytemuck::cast_slice_mut(&mut parts), true);
            let from = HostRows::new(&parts, case.size * SPECTRUM_WORDS);
            HostCall::new(Self(format), [from], HostRows::blank(case.batch, case.size * format.words()))
        };
        Format::ALL.map(sample).into()
    }
}

/// The pointwise product of two buffers of spectra.
#[derive(Clone, Copy, Debug)]
pub struct Multiply {
    /// Whether the products are added to the target.
    pub accumulate: bool,
}

impl Kernel for Multiply {
    const NAME: &str = "multiply";
    const FAMILY: Family = Family::Fourier;
    const SOURCES: usize = 2;
    const KNOWN_ANSWER: &str = "b35dd822ed5fd259b703e25aa54582d147d5ecec373efe0afc854434e2f8ade1";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        check_spectra(inputs.source(0)?, inputs.source(1)?)?;
        check_spectra(inputs.source(0)?, to)
    }

    fn jobs(&self, inputs: Inputs<'_>) -> usize {
        inputs.rows()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.row_by_row(chosen);
        footprint.reads_targets = self.accumulate;
        *self
    }

    fn writes_doubles(&self) -> bool {
        true
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let from = ["points", "factors"].map(|label| spectra(case, label));
        let sample = |accumulate| HostCall::new(Self { accumulate }, from.clone(), spectra(case, "sums"));
        [false, true].map(sample).into()
    }
}

/// Shows a device's double-double arithmetic, for tests.
///
/// The two parts of each point are the operands. Row `i` gets the two results of case `i % 4`:
///
/// 0. the exact sum and difference of the high parts;
/// 1. the accurate sum and difference;
/// 2. the quick sum and difference;
/// 3. the exact product of the high parts, and the product.
#[derive(Clone, Copy, Debug)]
pub struct Probe;

impl Kernel for Probe {
    const NAME: &str = "arithmetic";
    const FAMILY: Family = Family::Fourier;
    const KNOWN_ANSWER: &str = "67a383dd25122233ea8a4f3b093c6229492c05aa0a1e2996e74aa4fd2ec73e7d";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        check_spectra(inputs.source(0)?, to)
    }

    /// A row's result depends on its position, so all the rows are one job.
    fn jobs(&self, inputs: Inputs<'_>) -> usize {
        inputs.rows().min(1)
    }

    fn select(&self, chosen: &[u32], inputs: Inputs<'_>, footprint: &mut Footprint) -> Self {
        let rows = if chosen.is_empty() { 0 } else { inputs.rows() as u32 };
        footprint.row_by_row(&Vec::from_iter(0..rows));
        Self
    }

    fn writes_doubles(&self) -> bool {
        true
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        vec![HostCall::new(Self, [spectra(case, "points")], blank_spectra(case))]
    }
}
