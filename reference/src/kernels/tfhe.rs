//! The kernels that read TFHE keys. `docs/arithmetic.md` and `docs/kernels.md` define their results, to the bit.

use super::{pick, require_distinct};
use crate::samples::{Case, Family};
use crate::squash::SQUASHED;
use crate::tfhe::{LARGE, Lookup};
use crate::{Footprint, HostCall, HostRows, Inputs, Kernel, Result, Rows};

/// Switches the first rows of the source from the large key to the small one.
#[derive(Clone, Copy, Debug)]
pub struct Keyswitch {
    /// How many rows to switch.
    pub count: usize,
}

impl Kernel for Keyswitch {
    const NAME: &str = "keyswitch";
    const FAMILY: Family = Family::Tfhe;
    const KNOWN_ANSWER: &str = "2ae732bedd4fa33f724f91c674c442573da5cec3e248ca4e6daed0ca67adf2e7";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        inputs.source(0)?.holds(self.count, LARGE)?;
        to.holds(self.count, inputs.key()?.small())
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        self.count
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.row_by_row(chosen);
        Self { count: chosen.len() }
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let to = HostRows::blank(case.batch, case.shape.small());
        vec![HostCall::new(Self { count: case.batch }, [case.rows("large", LARGE)], to)]
    }
}

/// The programmable bootstrap: takes row `i` of the source, which is under the small key, through `lookups[i]`.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    /// One lookup for each row that is read.
    pub lookups: Vec<Lookup>,
}

impl Kernel for Bootstrap {
    const NAME: &str = "bootstrap";
    const FAMILY: Family = Family::Tfhe;
    const KNOWN_ANSWER: &str = "b1bef2301e984a2796650553d3c973575517cabe8ffd210da780976cf5ac3dc1";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        inputs.source(0)?.holds(self.lookups.len(), inputs.bootstrap_key()?.small())?;
        to.holds(require_distinct(self.lookups.iter().flat_map(Lookup::samples).map(|(_, row)| row))?, LARGE)
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        self.lookups.len()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.read(0, chosen.iter().copied());
        let moved = |mut lookup: Lookup| {
            lookup.samples().for_each(|(sample, row)| lookup.rows[sample] = footprint.write([row]));
            lookup
        };
        Self { lookups: pick(&self.lookups, chosen, moved) }
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let mut lookups = case.arbitrary::<Lookup>("lookups", case.batch);
        // The lookups have both samples, the first and the second in turn. Their rows run backward.
        let mut rows = 0;
        for (index, lookup) in lookups.iter_mut().enumerate().rev() {
            lookup.rows = [index % 3 != 2, index % 3 != 1].map(|is_used| {
                rows += u32::from(is_used);
                if is_used { rows - 1 } else { Lookup::UNUSED }
            });
        }
        let from = case.rows("small", case.shape.small());
        vec![HostCall::new(Self { lookups }, [from], HostRows::blank(rows as usize, LARGE))]
    }
}

/// The 128-bit bootstrap: takes the first rows of the source, which are under the small key, to squashed ciphertexts of
/// their messages.
#[derive(Clone, Copy, Debug)]
pub struct Squash {
    /// How many rows to squash.
    pub count: usize,
}

impl Kernel for Squash {
    const NAME: &str = "squash";
    const FAMILY: Family = Family::Squash;
    const KNOWN_ANSWER: &str = "faab3db37a9716cffaecf1f59b9870a0f1a4a91987ca96b8ba37183c32883c5d";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        inputs.source(0)?.holds(self.count, inputs.squashing_key()?.small())?;
        to.holds(self.count, SQUASHED)
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        self.count
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        footprint.row_by_row(chosen);
        Self { count: chosen.len() }
    }

    fn samples(case: &Case) -> Vec<HostCall> {
        let from = case.rows("small", case.shape.small());
        vec![HostCall::new(Self { count: case.batch }, [from], HostRows::blank(case.batch, SQUASHED))]
    }
}
