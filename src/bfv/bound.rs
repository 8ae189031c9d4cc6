//! What a BFV value knows about its noise, and how its file holds that.

use super::Params;
use super::gain::Gain;
use super::noise::Noise;
use crate::Result;
use crate::format::malformed;
use crate::rlwe::gadget::Gadget;
use crate::rlwe::keys::Notes;

/// The operations that can pass the bound. A file names one by its position, from 1, so new ones go at the end.
const OPERATIONS: [&str; 12] = [
    "an operation",
    "add",
    "sub",
    "mul",
    "neg",
    "rotate",
    "swap_rows",
    "compress",
    "switch_modulus",
    "sum_slots",
    "matrix_product",
    "polynomial",
];

/// The first release wrote a public key's ciphertext and a rotation of one alike. Such a file is allowed this many rotations.
const UNSEEN_ROTATIONS: f64 = 2.0;

/// Whether a value is sure to decrypt rightly. Anyone can tell, since the bound depends only on the computation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoiseBound {
    /// It decrypts rightly, but for a chance under 2^-40.
    #[non_exhaustive]
    Within {
        /// The bits by which the bound may still grow.
        bits_left: u32,
    },
    /// Decryption refuses it, unless the bound is only just passed and the true noise is small.
    #[non_exhaustive]
    Passed {
        /// The first operation whose result was past the bound.
        operation: &'static str,
    },
    /// It comes from a result in format version 1, which has no bound. Decryption checks only the noise that it can see.
    Unknown,
}

/// The gain is for values that meet one without a bound, which leaves them with only that.
#[derive(Clone)]
pub struct Bound {
    pub gain: Gain,
    pub noise: Option<Noise>,
    pub passed_by: Option<&'static str>,
    /// Whether it rests on [`UNSEEN_ROTATIONS`]. If its noise turns out larger, the first release's check decides.
    pub is_assumed: bool,
}

impl Bound {
    /// The bound of a result of this value alone.
    pub fn map(&self, gain: Gain, noise: impl FnOnce(&Noise) -> Noise) -> Self {
        Self { gain, noise: self.noise.as_ref().map(noise), ..*self }
    }

    /// The bound after more noise is added.
    pub fn plus(&self, more: impl FnOnce() -> Noise) -> Self {
        self.map(self.gain.clone(), |noise| noise.plus(&more()))
    }

    /// The bound of a result of two values.
    pub fn zip(&self, other: &Self, gain: Gain, noise: impl FnOnce(&Noise, &Noise) -> Noise) -> Self {
        let noise = self.noise.as_ref().zip(other.noise.as_ref()).map(|(a, b)| noise(a, b));
        Self {
            gain,
            noise,
            passed_by: self.passed_by.or(other.passed_by),
            is_assumed: self.is_assumed || other.is_assumed,
        }
    }

    pub fn status(&self, size: usize) -> NoiseBound {
        match self.noise.map(|noise| u32::try_from(noise.bits_left(size))) {
            None => NoiseBound::Unknown,
            Some(Ok(bits_left)) => NoiseBound::Within { bits_left },
            Some(Err(_)) => NoiseBound::Passed { operation: self.passed_by.unwrap_or(OPERATIONS[0]) },
        }
    }

    pub fn notes(&self) -> Notes {
        let code =
            self.passed_by.map_or(0, |name| OPERATIONS.iter().position(|&own| own == name).unwrap_or(0) + 1);
        let more = self
            .noise
            .iter()
            .flat_map(|noise| [code as u64, self.is_assumed.into()].into_iter().chain(noise.words()))
            .collect();
        Notes { gain: self.gain.words(), more }
    }

    /// The bound that a ciphertext's notes stand for. A fresh one needs none: it has a seed, or else a gain of zero.
    pub fn read(params: &Params, notes: &Notes, limbs: usize, seeded: bool) -> Result<Self> {
        let gain = Gain::from_words(&notes.gain).max(Gain::fresh(params, limbs));
        if !notes.more.is_empty() {
            let read = notes
                .more
                .split_first_chunk()
                .and_then(|(&first, words)| Some((first, Noise::from_words(words)?)));
            let Some(([code, assumed @ (0 | 1)], noise)) = read else {
                return malformed("the bound on the noise is out of range");
            };
            let name = |code: u64| {
                *usize::try_from(code).ok().and_then(|code| OPERATIONS.get(code)).unwrap_or(&OPERATIONS[0])
            };
            return Ok(Self {
                gain,
                noise: Some(noise),
                passed_by: code.checked_sub(1).map(name),
                is_assumed: assumed == 1,
            });
        }
        let model = params.model();
        let noise = match notes.gain[..] {
            _ if limbs < params.chain.limbs => None,
            [] | [1] if seeded => Some(model.secret_encryption()),
            [] => Some(model.public_encryption()),
            [1] => {
                let rotations =
                    model.key_switch(limbs, &Gadget::standard(&params.chain)).times(UNSEEN_ROTATIONS);
                Some(model.public_encryption().plus(&rotations))
            }
            _ => None,
        };
        Ok(Self { gain, noise, passed_by: None, is_assumed: !seeded && notes.gain == [1] })
    }
}
