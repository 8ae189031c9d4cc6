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
//! The slots are two rows of N/2. Every operation adds noise, and products the most. When it is used up, decryption is an
//! error.

mod params;
mod scheme;

pub use params::{Builder, Params};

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

impl Fhe {
    /// The two rows of slots, swapped.
    #[must_use]
    pub fn swap_rows(&self) -> Self {
        self.reflect("swap_rows")
    }

    /// The same values with one prime fewer, which makes them smaller and quicker. That costs little of the noise budget
    /// once more than the prime's bits of it are used.
    #[must_use]
    pub fn switch_modulus(&self) -> Self {
        self.apply("switch_modulus", |server, a| match a.basis.len() {
            1 => Err(Error::Invalid("the value has only one prime left".into())),
            limbs => Params::lower(server, a, limbs - 1),
        })
    }
}

impl ClientKey {
    /// The bits by which a ciphertext's noise may still grow. At 0 it no longer decrypts. The budget tells something about
    /// the key, so do not share it.
    pub fn noise_budget(&self, ciphertext: &Ciphertext) -> Result<u32> {
        let phase = self.phase(ciphertext)?;
        Ok(if ciphertext.gain.is_spent(&self.params) { 0 } else { self.params.noise_budget(&phase.0) })
    }
}
