//! Turns data that is encrypted with ordinary AES-CTR into TFHE values, by running AES on an encrypted key.

mod cipher;

use std::fmt;

use cipher::{double, encrypt, substitute_by_gates};

use super::dynamic::{Dynamic, Operation, Type};
use super::radix::Radix;
use super::{Evaluator, Fhe, Integer, Plan, Program};
use crate::fallible::reserve;
use crate::{Error, Result};

/// Bytes in a block, and in a key.
const BLOCK: usize = 16;
/// Bytes in the eleven round keys.
const ROUND_KEYS: usize = 11 * BLOCK;
/// The most blocks that are recorded before they are computed, which bounds the host's memory.
const MOST_PENDING_BLOCKS: usize = 64;

/// A client's AES-128 key, encrypted under TFHE and expanded on an evaluator.
///
/// The client sends the key once. After that it sends data at its clear size, in counter mode, from any standard library. The
/// counter is the whole initial value as a big-endian number, as in OpenSSL and NIST SP 800-38A. A counter must never be used
/// twice with one key. Counter mode has no integrity: a wrong key, initial value or byte gives wrong values, and no error.
///
/// ```no_run
/// use lockstep_fhe::Device;
/// use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params, Transcipher};
/// # let (aes_key, iv, upload) = ([7u8; 16], [0u8; 16], [0u8; 32]);
///
/// let client = ClientKey::generate(&Params::CLASSIC);
/// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
/// let key: Vec<Fhe<u8>> = server.load_list(&client.encrypt_list(aes_key)?)?;
/// let transcipher = Transcipher::new(&server, &key)?;
///
/// let readings: Vec<Fhe<u32>> = transcipher.decrypt(&iv, 0, &upload)?;
/// let total = server.compute(readings.iter().sum::<Fhe<u32>>())?;
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Transcipher {
    server: Evaluator,
    round_keys: Vec<Fhe<u8>>,
    /// From the round keys, a clear counter and a clear block of data, to that block's plaintext.
    program: Program,
}

/// The key schedule of FIPS 197.
fn key_expansion() -> Result<Program> {
    let mut builder = Program::builder();
    let mut bytes: Vec<Fhe<u8>> = (0..BLOCK).map(|_| builder.input()).collect();
    let mut round_constant = 1;
    for i in BLOCK..ROUND_KEYS {
        // A round key's first word takes the word before it through RotWord, SubWord and Rcon. The others take it as it is.
        let earlier = match i % BLOCK {
            0 => substitute_by_gates(&bytes[i - 3]) ^ round_constant,
            1 | 2 => substitute_by_gates(&bytes[i - 3]),
            3 => substitute_by_gates(&bytes[i - 7]),
            _ => bytes[i - 4].clone(),
        };
        bytes.push(&bytes[i - BLOCK] ^ earlier);
        if i % BLOCK == BLOCK - 1 {
            round_constant = double(round_constant);
        }
    }
    builder.compile(bytes, Plan::Lean)
}

/// One block of counter mode: the data, XORed with the encrypted counter.
fn decryption() -> Result<Program> {
    let mut builder = Program::builder();
    let round_keys: Vec<Fhe<u8>> = (0..ROUND_KEYS).map(|_| builder.input()).collect();
    let [counter, data] =
        [(); 2].map(|()| (0..BLOCK).map(|_| builder.clear_input()).collect::<Vec<Fhe<u8>>>());
    let stream = encrypt(&counter, &round_keys, substitute_by_gates);
    builder
        .compile(stream.iter().zip(data).map(|(stream, byte)| stream ^ byte).collect::<Vec<_>>(), Plan::Lean)
}

impl Transcipher {
    /// Expands a key of 16 bytes. That is computed with the first data.
    pub fn new(server: &Evaluator, key: &[Fhe<u8>]) -> Result<Self> {
        if key.len() != BLOCK {
            return Err(Error::operand(
                "transcipher",
                format!("the key has {} bytes, and one of AES-128 has {BLOCK}", key.len()),
            ));
        }
        Ok(Self {
            server: server.clone(),
            round_keys: server.run(&key_expansion()?, key)?,
            program: decryption()?,
        })
    }

    /// The little-endian integers in some encrypted data, which starts `offset` bytes into the stream of this initial value.
    ///
    /// Every 16 bytes take about 14,000 bootstraps. The last kilobyte is only recorded, and any before it are computed here.
    pub fn decrypt<T: Integer>(&self, iv: &[u8; BLOCK], offset: u64, data: &[u8]) -> Result<Vec<Fhe<T>>> {
        Ok(self
            .decrypt_dynamic(T::TYPE, iv, offset, data)?
            .into_iter()
            .map(|value| Fhe::new(value.radix))
            .collect())
    }

    /// The same for any type of whole bytes.
    pub fn decrypt_dynamic(
        &self,
        ty: Type,
        iv: &[u8; BLOCK],
        offset: u64,
        data: &[u8],
    ) -> Result<Vec<Fhe<Dynamic>>> {
        let refuse = |cause: String| Err(Error::operand("transcipher", cause));
        if !ty.bits().is_multiple_of(8) {
            return refuse(format!("{ty} is not whole bytes"));
        }
        if !data.len().is_multiple_of(ty.bits() / 8) {
            return refuse(format!("{} bytes are not whole values of {ty}", data.len()));
        }
        let value = |bytes: &[Fhe<u8>]| {
            let bytes: Vec<_> = bytes.iter().map(|byte| &byte.radix).collect();
            Fhe::new(Radix::apply(Operation::FromLeBytes, ty, &bytes).swap_remove(0))
        };
        Ok(self.bytes(iv, offset, data)?.chunks(ty.bits() / 8).map(value).collect())
    }

    fn bytes(&self, iv: &[u8; BLOCK], offset: u64, mut data: &[u8]) -> Result<Vec<Fhe<u8>>> {
        let mut counter = u128::from_be_bytes(*iv).wrapping_add((offset / BLOCK as u64).into());
        // The data may start inside its first block.
        let mut skipped = offset as usize % BLOCK;
        let mut bytes = Vec::new();
        let mut computed = 0;
        reserve(&mut bytes, data.len())?;
        while !data.is_empty() {
            if bytes.len() - computed >= MOST_PENDING_BLOCKS * BLOCK {
                self.server.evaluate(&bytes[computed..])?;
                computed = bytes.len();
            }
            let (own, rest) = data.split_at(data.len().min(BLOCK - skipped));
            let mut block = [0; BLOCK];
            block[skipped..][..own.len()].copy_from_slice(own);
            let plain: Vec<Fhe<u8>> =
                self.server.run(&self.program, (&self.round_keys, counter.to_be_bytes(), block))?;
            bytes.extend_from_slice(&plain[skipped..][..own.len()]);
            counter = counter.wrapping_add(1);
            skipped = 0;
            data = rest;
        }
        Ok(bytes)
    }
}

impl fmt::Debug for Transcipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcipher").finish_non_exhaustive()
    }
}
