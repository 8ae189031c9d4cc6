//! What the way in which a value was made says about its bootstraps, and how its ciphertext carries that.

use std::sync::{Arc, OnceLock};

use num_complex::Complex64;

use super::circuit::projection_gain;
use super::dft::periods;
use super::sharing::Bootstraps;
use super::witness::Witness;
use crate::ckks::Params;
use crate::ckks::level::Server;
use crate::ckks::precision::{Boost, power_of_two, size_of};
use crate::fallible::Words;
use crate::format::malformed;
use crate::ring::{Basis, Scalar};
use crate::rlwe::cipher::Cipher;
use crate::rlwe::keys::Notes;
use crate::{Error, Result};

/// Decryption refuses a bootstrap that errs by this many bits under the bound.
const REFUSED_BITS: u32 = 16;
/// Each further one may add the square of an error that is this many bits under it.
const USUAL_BITS: u32 = 19;
/// A witness of more bootstraps than this could hide an error near the bound, so decryption refuses it.
const MOST_COUNTED: u64 = 1 << 32;

/// Clones share their bootstraps.
#[derive(Clone)]
pub(in crate::ckks) struct Lineage {
    /// Whether the slots are known to be real. Parameters that cannot bootstrap do not keep track.
    pub(super) is_real: bool,
    /// The slots are known to repeat with this period.
    pub(super) period: usize,
    pub(super) witness: Witness,
    pub(super) bootstraps: Arc<Bootstraps>,
}

/// What a ciphertext's notes say of its lineage.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::ckks) struct Summary {
    pub is_real: bool,
    /// The bootstraps in its past. If there are any, its last pair is their witness.
    pub bootstraps: u64,
}

impl Lineage {
    pub(super) fn new(is_real: bool, period: usize, witness: Witness) -> Self {
        Self { is_real, period, witness, bootstraps: Arc::default() }
    }

    /// That of a ciphertext with these pairs.
    pub fn loaded(params: &Params, summary: Summary, pairs: &[Cipher]) -> Self {
        let sum = pairs.last().filter(|_| summary.bootstraps > 0);
        let base = Basis::first(params.unspared());
        let witness = sum.map(|sum| Witness::of(sum.modulo(&base), summary.bootstraps.min(MOST_COUNTED + 1)));
        Self::new(summary.is_real, params.slots(), witness.unwrap_or_default())
    }

    /// That of a result of this value alone, or of it and a real scalar.
    pub fn next(&self) -> Self {
        Self::new(self.is_real, self.period, self.witness.clone())
    }

    /// That of a result of two values.
    pub fn with(&self, server: &Server, other: &Self) -> Self {
        Self::new(
            self.is_real && other.is_real,
            self.period.max(other.period),
            self.witness.union(server, &other.witness),
        )
    }

    /// That of a result of this value and clear slots with a period. `known` remembers whether those are real.
    pub fn with_clear(
        &self,
        mut slots: impl Iterator<Item = Complex64>,
        known: &OnceLock<bool>,
        period: usize,
    ) -> Self {
        let is_real = self.is_real && *known.get_or_init(|| slots.all(|slot| slot.im == 0.0));
        Self::new(is_real, self.period.max(period), self.witness.clone())
    }

    /// The same, for slots that are known to repeat with this period.
    pub fn with_period(&self, period: usize) -> Self {
        if period < self.period { Self { period, ..self.next() } } else { self.clone() }
    }

    /// The same slots with another past.
    pub(super) fn with_witness(&self, witness: Witness) -> Self {
        Self::new(self.is_real, self.period, witness)
    }

    pub fn summary(&self) -> Summary {
        Summary { is_real: self.is_real, bootstraps: self.witness.count() }
    }

    /// The last pair of its ciphertext, if it has had a bootstrap. That is zero modulo any primes past its own.
    pub fn witness_pair(&self, server: &Server, limbs: usize) -> Option<Cipher> {
        let total = self.witness.total(server)?;
        Some(Cipher::combination(&server.ring, &Basis::first(limbs), &[(&total, Scalar::ONE)]))
    }
}

impl Params {
    /// A ciphertext's notes. They have a summary only if the parameters can bootstrap.
    pub(in crate::ckks) fn notes(&self, boost: Boost, summary: Summary) -> Notes {
        let summary = self.bootstrap.iter().flat_map(|_| [summary.is_real.into(), summary.bootstraps]);
        Notes { gain: Vec::new(), more: boost.words().into_iter().chain(summary).collect() }
    }

    pub(in crate::ckks) fn read_notes(&self, notes: &Notes) -> Result<(Boost, Summary)> {
        match notes.more[..] {
            _ if self.bootstrap.is_none() => Ok((Boost::read(&notes.more)?, Summary::default())),
            [ref boost @ .., is_real @ (0 | 1), bootstraps] => {
                Ok((Boost::read(boost)?, Summary { is_real: is_real == 1, bootstraps }))
            }
            _ => malformed(
                "the notes do not say whether the slots are real, and how often they were refreshed",
            ),
        }
    }

    /// The primes of the base but the spare one. SlotsToCoeffs and the witness have these.
    pub(in crate::ckks) fn unspared(&self) -> usize {
        self.base - 1
    }

    /// What the errors in a witness are multiplied by.
    pub(super) fn witness_gain(&self) -> usize {
        projection_gain(self.slots(), periods(self.slots())[0])
    }

    /// Refuses a decryption whose witness shows that one of its bootstraps was wrong.
    pub(in crate::ckks) fn check_witness(&self, phase: &Words, bootstraps: u64) -> Result<()> {
        let Some(settings) = self.bootstrap else { return Ok(()) };
        if bootstraps > MOST_COUNTED {
            return Err(Error::Exhausted(
                "the result has too many bootstraps in its past to check them, since each trip through a file can count \
                 them again; keep the state in one array, or have the server call `without_witness` on it now and then"
                    .into(),
            ));
        }
        let bound = settings.working_bound(self.scale_bits)
            / power_of_two(settings.second_pass_bits(self.scale_bits));
        let square = |bits: u32| {
            let error = bound / power_of_two(bits) * self.witness_gain() as f64;
            error * error * self.scales[0]
        };
        let limit = square(REFUSED_BITS) + bootstraps as f64 * square(USUAL_BITS);
        match self.slots_of(&phase[..self.unspared() * self.chain.size]) {
            Ok(slots) if slots.0.iter().fold(true, |fits, &slot| fits & (size_of(slot) < limit)) => Ok(()),
            Ok(_) | Err(Error::Exhausted(_)) => Err(Error::Exhausted(format!(
                "a value was outside ±{} when it was refreshed; build the parameters with a larger `bootstrapping` bound, or \
                 call `bootstrap` earlier, where the values are smaller",
                settings.bound
            ))),
            Err(error) => Err(error),
        }
    }
}
