//! Approximate arithmetic on thousands of real or complex numbers at once, by CKKS.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::ckks::{ClientKey, Evaluator, Params};
//!
//! let client = ClientKey::generate(&Params::builder().depth(3).scale_bits(40).build()?);
//! let server = Evaluator::new(&client.server_key_with_rotations(&[1, -3]), &Device::auto()?)?;
//! let x = server.load(&client.encrypt(&[0.5, 1.5])?)?;
//! let y = (&x * &x * &x + &x * 0.4 + 1.0).rotate(1); // levels and scales take care of themselves
//! let values: Vec<f64> = client.decrypt(&server.compute(&y)?)?;
//! assert!((values[0] - 4.975).abs() < 1e-4);
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```
//!
//! Every product takes one level of the depth, except one with a whole scalar. Results must stay under 2 to the power of
//! [`Builder::magnitude_bits`].
//!
//! **Never share a raw decryption** with anyone who has its ciphertext: its noise gives the key away (Li and Micciancio, "On
//! the security of homomorphic encryption on approximate numbers"). Use [`ClientKey::decrypt_with_flooding`].

mod chebyshev;
mod encoder;
mod params;
mod scheme;

pub use num_complex::Complex64;
pub use params::{Builder, Params};

use crate::rlwe::Number;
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
    /// Each slot's complex conjugate.
    #[must_use]
    pub fn conjugate(&self) -> Self {
        self.reflect("conjugate")
    }
}

impl ClientKey {
    /// Decrypts, and adds fresh Gaussian noise of this standard deviation to both parts of every slot.
    ///
    /// For s bits of statistical security over q shared decryptions, it should be about 2^(s/2) · √(24 · q · slots) times the
    /// largest error that the computation can leave in a slot (Li, Micciancio, Schultz and Sorrell, "Securing approximate homomorphic encryption
    /// using differential privacy").
    pub fn decrypt_with_flooding<T: Number<Params>>(
        &self,
        ciphertext: &Ciphertext,
        deviation: f64,
    ) -> Result<Vec<T>> {
        if !(deviation > 0.0 && deviation.is_finite()) {
            return Err(Error::Invalid(format!(
                "the flooding's deviation is {deviation}; it must be positive and finite"
            )));
        }
        let mut stream = self.fresh_stream()?;
        let flood = |slot: Complex64| {
            T::from_slot(
                &self.params,
                slot + Complex64::new(stream.gaussian(), stream.gaussian()) * deviation,
            )
        };
        let mut raw = self.decrypt(ciphertext)?;
        let flooded = raw.iter().copied().map(flood).collect();
        encoder::wipe(&mut raw);
        flooded
    }
}
