//! Compressed results: blocks as a blind rotation takes them, under the small key and modulo 2N.

use lockstep_reference::cpu::accumulator::{body_power, power};
use lockstep_reference::tfhe::{Kind, N};

use super::Fhe;

/// The bits that a compressed word keeps.
pub(super) const BITS: u32 = (2 * N).ilog2();

/// A value to be compressed when it is computed, from [`Fhe::compress`].
#[derive(Clone, Debug)]
pub struct Compress<T>(pub(super) Fhe<T>);

impl<T> Fhe<T> {
    /// Asks [`compute`](super::Evaluator::compute) for this value as a ciphertext whose file is a twelfth of the size. It
    /// decrypts and loads like any other, and needs no extra key.
    ///
    /// ```
    /// use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
    /// use lockstep_fhe::{Device, Stored};
    ///
    /// let client = ClientKey::generate(&Params::CLASSIC);
    /// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
    /// let small = server.compute((server.load(&client.encrypt(20u8))? + 22).compress())?;
    /// assert!(small.to_bytes()?.len() < 6000);
    /// assert_eq!(client.decrypt(&small)?, 42);
    /// # Ok::<(), lockstep_fhe::Error>(())
    /// ```
    #[must_use]
    pub fn compress(&self) -> Compress<T> {
        Compress(self.clone())
    }
}

/// Switches a block to the modulus 2N, with the classic set's centred-mean correction for both sets. The result is exact
/// modulo 2N, so the switch of the bootstrap that loads it again adds no noise.
pub(super) fn modulus_switch(block: &mut [u32]) {
    let body = body_power(Kind::Classic, block);
    block.iter_mut().for_each(|word| *word = (power(*word) as u32) << (32 - BITS));
    block[block.len() - 1] = (body as u32) << (32 - BITS);
}
