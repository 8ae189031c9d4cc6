//! Times batches of bare bootstraps, with no circuit or scheduler around them.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockstep_reference::kernels::{Bootstrap, Keyswitch, Squash};
use lockstep_reference::squash::{self, DIMENSION, SQUASHED};
use lockstep_reference::tfhe::{LARGE, Lookup, narrow};
use lockstep_reference::{Backend, Call, Inputs, Kernel, Rows, Source, Tables, host_words};

use super::ciphertext::RawCiphertext;
use super::circuit::SHIFT;
use super::client_key::{decrypt, encrypt, secret_bits};
use super::server_key::host_key;
use super::squash::{phase, squash_key};
use super::{ClientKey, ServerKey};
use crate::random::Seed;
use crate::{Device, Error, Result};

/// A squashed ciphertext's noise is below this many bits.
const SQUASHED_NOISE_BITS: u32 = 72;

/// Measures a device as papers and other libraries do: one keyswitch and one bootstrap for each ciphertext of a batch, with
/// keys and inputs already on the device. `lockstep bench` prints its figures.
pub struct Stopwatch<'a> {
    client: &'a ClientKey,
    backend: &'a dyn Backend,
    key: Tables,
    squashing: Option<Tables>,
    input: Rows,
    switched: Rows,
    output: Rows,
}

impl<'a> Stopwatch<'a> {
    /// For batches of programmable bootstraps. `server` must be the client's own server key.
    pub fn bootstraps(
        client: &'a ClientKey,
        server: &ServerKey,
        device: &'a Device,
        batch: usize,
    ) -> Result<Self> {
        Self::new(client, server, device, batch, None)
    }

    /// For batches of the 128-bit bootstrap, which squashes noise.
    pub fn squashes(
        client: &'a ClientKey,
        server: &ServerKey,
        device: &'a Device,
        batch: usize,
    ) -> Result<Self> {
        Self::new(client, server, device, batch, Some(Source::Squashing(Arc::new(squash_key(client)?))))
    }

    fn new(
        client: &'a ClientKey,
        server: &ServerKey,
        device: &'a Device,
        batch: usize,
        squashing: Option<Source>,
    ) -> Result<Self> {
        let backend = &**device.backend_for(crate::device::Work::Tfhe);
        let key = host_key(server)?;
        Ok(Self {
            input: backend.alloc(batch, LARGE)?,
            switched: backend.alloc(batch, key.shape().small())?,
            output: backend.alloc(batch, if squashing.is_some() { SQUASHED } else { LARGE })?,
            key: backend.load(&Source::Key(key))?,
            squashing: squashing.map(|source| backend.load(&source)).transpose()?,
            client,
            backend,
        })
    }

    /// Times one batch. Each ciphertext is fresh, with a random message and table. The results are then decrypted, and a
    /// wrong one is an error.
    pub fn time(&mut self) -> Result<Duration> {
        let count = self.input.rows();
        let mut choices = host_words::<u64>(count)?;
        Seed::from_os().ok_or(Error::NoRandomness)?.stream(0).fill_below(1 << 36, &mut choices);
        let messages: Vec<_> = choices.iter().map(|choice| (choice >> 32) as u8).collect();
        let lookup = |(row, choice): (u32, &u64)| {
            Lookup::single(std::array::from_fn(|i| (*choice as u32 >> (2 * i) & 3) << SHIFT), row)
        };
        let lookups: Vec<_> = (0..).zip(&choices).map(lookup).collect();
        let blocks = self.upload(&messages)?;
        let (call, key): (Call, _) = match &self.squashing {
            Some(key) => (Squash { count }.into(), key),
            None => (Bootstrap { lookups: lookups.clone() }.into(), &self.key),
        };

        let start = Instant::now();
        Keyswitch { count }.run(self.backend, Some(&self.key), [&self.input], &mut self.switched)?;
        self.backend.run(
            &call,
            Inputs { tables: Some(key), from: &[Some(&self.switched)] },
            &mut self.output,
        )?;
        self.backend.finish()?;
        let time = start.elapsed();

        let right = match self.squashing {
            Some(_) => self.squashes_are_right(&messages)?,
            None => self.lookups_are_right(blocks, &messages, &lookups)?,
        };
        let wrong =
            || Error::Device("a bootstrap gave a wrong result, or the two keys are not of one set".into());
        right.then_some(time).ok_or_else(wrong)
    }

    fn upload(&mut self, messages: &[u8]) -> Result<Vec<RawCiphertext>> {
        let one_block = "u2".parse()?;
        let blocks: Vec<_> =
            messages.iter().map(|&message| encrypt(self.client, one_block, [message])).collect();
        let mut words = host_words::<u32>(blocks.len() * LARGE)?;
        for (block, words) in blocks.iter().zip(words.chunks_mut(LARGE)) {
            block.keys.as_ref().map_err(Error::clone)?;
            words.iter_mut().zip(&block.words).for_each(|(to, &word)| *to = narrow(word));
        }
        self.backend.write(&mut self.input, 0, &words)?;
        self.backend.finish()?;
        Ok(blocks)
    }

    fn lookups_are_right(
        &self,
        blocks: Vec<RawCiphertext>,
        messages: &[u8],
        lookups: &[Lookup],
    ) -> Result<bool> {
        let mut words = host_words::<u32>(blocks.len() * LARGE)?;
        self.backend.read(&self.output, 0, &mut words)?;
        for (row, mut block) in blocks.into_iter().enumerate() {
            block.words = words[row * LARGE..][..LARGE].iter().map(|&word| u64::from(word) << 32).collect();
            let expected = lookups[row].table[usize::from(messages[row])] >> SHIFT;
            if decrypt(self.client, &block)?[..] != [expected as u8] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn squashes_are_right(&self, messages: &[u8]) -> Result<bool> {
        let [.., secret] = secret_bits(self.client)?;
        let mut words = host_words::<u128>(messages.len() * (DIMENSION + 1))?;
        self.backend.read(&self.output, 0, bytemuck::cast_slice_mut(&mut words))?;
        Ok(words.chunks(DIMENSION + 1).zip(messages).all(|(block, &message)| {
            let noise = phase(block, secret).wrapping_sub(u128::from(message) << squash::LOG_DELTA) as i128;
            noise.unsigned_abs() >> SQUASHED_NOISE_BITS == 0
        }))
    }
}

impl fmt::Debug for Stopwatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopwatch").field("batch", &self.input.rows()).finish_non_exhaustive()
    }
}
