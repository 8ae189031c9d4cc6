//! Exact arithmetic on thousands of integers at once, modulo a prime, by BFV.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::bfv::{ClientKey, Evaluator, Params};
//!
//! let client = ClientKey::generate(&Params::builder().depth(1).plain_modulus(65537).build()?);
//! let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
//! let x = server.load(&client.encrypt(&[3, -4])?)?;
//! let values: Vec<i64> = client.decrypt(&server.compute(&x * &x - &[10, 10])?)?;
//! assert_eq!(values[..3], [-1, 6, 0]);
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```
//!
//! The slots are two rows of N/2. Every operation adds noise, and products the most. Each value carries a public
//! [bound](NoiseBound) on its noise, and decryption is an error unless that shows the result to be right.

mod arithmetic;
mod bound;
pub(crate) mod encoding;
mod gain;
mod noise;
pub(crate) mod params;

pub use bound::NoiseBound;
pub use params::{Builder, Params};

pub use crate::rlwe::Rotation;
use crate::rlwe::sealed::Scheme;
use crate::{Error, Result, rlwe};

/// The secret key.
pub type ClientKey = rlwe::ClientKey<Params>;
/// The key that only encrypts.
pub type PublicKey = rlwe::PublicKey<Params>;
/// The key that computes.
pub type ServerKey = rlwe::ServerKey<Params>;
/// Encrypted slots on the host.
pub type Ciphertext = rlwe::Ciphertext<Params>;
/// A server key on a device.
pub type Evaluator = rlwe::Evaluator<Params>;
/// Encrypted slots to compute on.
pub type Fhe = rlwe::Fhe<Params>;
/// Clear slots that are encoded once.
pub type Prepared = rlwe::Prepared<Params>;
/// A clear matrix of numbers `T` that is encoded once.
pub type PreparedMatrix<T> = rlwe::PreparedMatrix<Params, T>;

impl Ciphertext {
    /// Whether it is sure to decrypt rightly, or else which operation passed the bound on its noise.
    pub fn noise_bound(&self) -> NoiseBound {
        self.bound().map_or(NoiseBound::Unknown, |bound| bound.status(self.params.slots()))
    }
}

impl Fhe {
    /// Whether it is sure to decrypt rightly, or else which operation passed the bound on its noise. This computes nothing.
    /// The error is that of a mistake which has spoilt the value.
    pub fn noise_bound(&self) -> Result<NoiseBound> {
        Ok(self.value()?.bound.status(self.server.params.slots()))
    }

    /// The two rows of slots, swapped.
    #[must_use]
    pub fn swap_rows(&self) -> Self {
        self.reflect("swap_rows")
    }

    /// The same values with one prime fewer, which makes them smaller and quicker. That costs little of the noise budget
    /// once more than the prime's bits of it are used.
    #[must_use]
    pub fn switch_modulus(&self) -> Self {
        self.apply("switch_modulus", |server, a| match Params::limbs(a) {
            1 => Err(Error::Invalid("the value has only one prime left".into())),
            limbs => Params::lower(server, a, limbs - 1),
        })
    }
}

impl ClientKey {
    /// The bits by which a ciphertext's noise may still grow: the fewer of those that are measured and those that its bound
    /// has left. It is 0 only if the ciphertext no longer decrypts. The budget can tell something about the key, so do not share it.
    pub fn noise_budget(&self, ciphertext: &Ciphertext) -> Result<u32> {
        let phase = self.phases(ciphertext)?.remove(0);
        if self.params.check_noise(&ciphertext.bound()?, &phase).is_err() {
            return Ok(0);
        }
        let bounded = match ciphertext.noise_bound() {
            NoiseBound::Within { bits_left } => bits_left,
            NoiseBound::Passed { .. } => 0,
            NoiseBound::Unknown => u32::MAX,
        };
        Ok(self.params.noise_budget(&phase).min(bounded).max(1))
    }
}
