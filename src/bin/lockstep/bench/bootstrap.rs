//! The keyswitch and bootstrap of one batch, straight on a backend.

use std::time::Instant;

use lockstep_fhe::Result;
use lockstep_fhe::tfhe::ClientKey;
use lockstep_fhe::unstable::{Type, backend, decrypt, encrypt, host_key};
use lockstep_reference::tfhe::{DeviceKey, LARGE, Lookup, narrow};
use lockstep_reference::{Backend, Rows};

use super::{Bench, Numbers, Run};
use crate::terminal::{Outcome, fail};

/// Where a message sits in a 32-bit word.
const SHIFT: u32 = 27;

pub struct Case<'a> {
    client: &'a ClientKey,
    backend: &'a dyn Backend,
    key: DeviceKey,
    input: Rows,
    switched: Rows,
    output: Rows,
    numbers: Numbers,
}

impl<'a> Case<'a> {
    pub fn new(bench: &'a Bench<'_>, batch: usize) -> Result<Self> {
        let backend = &**backend(bench.device);
        let key = backend.load_key(&host_key(bench.key())?)?;
        let [input, switched, output] =
            [LARGE, key.shape().small(), LARGE].map(|width| backend.alloc(batch, width));
        Ok(Self {
            client: &bench.client,
            backend,
            key,
            input: input?,
            switched: switched?,
            output: output?,
            numbers: Numbers::new(),
        })
    }

    /// Each ciphertext has its own message from 0 to 15, and its own table.
    pub fn run(&mut self) -> Outcome<Run> {
        let (run, right) = self.time()?;
        if right { Ok(run) } else { fail("a bootstrap gave a wrong result") }
    }

    fn time(&mut self) -> Result<(Run, bool)> {
        let (batch, backend, digit): (_, _, Type) = (self.input.rows(), self.backend, "u2".parse()?);
        let (mut blocks, mut lookups, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..batch as u32 {
            let (message, entries) = (self.numbers.next() as usize % 16, self.numbers.next() as u32);
            let table: [u32; 16] = std::array::from_fn(|i| entries >> (2 * i) & 3);
            blocks.push(encrypt(self.client, digit, [message as u8]));
            lookups.push(Lookup { table: table.map(|entry| entry << SHIFT), offset: 0, row });
            expected.push(table[message] as u8);
        }
        let mut words: Vec<_> =
            blocks.iter().flat_map(|block| &block.words).map(|&word| narrow(word)).collect();
        backend.write(&mut self.input, 0, &words)?;
        backend.finish()?;

        let start = Instant::now();
        backend.keyswitch(&self.key, &self.input, batch, &mut self.switched)?;
        backend.bootstrap(&self.key, &self.switched, &lookups, &mut self.output)?;
        backend.finish()?;
        let time = start.elapsed();

        backend.read(&self.output, 0, &mut words)?;
        let mut right = true;
        for ((mut block, words), expected) in blocks.into_iter().zip(words.chunks(LARGE)).zip(expected) {
            block.words = words.iter().map(|&word| u64::from(word) << 32).collect();
            right &= decrypt(self.client, &block)?[..] == [expected];
        }
        Ok((Run::of_bootstraps(time, batch), right))
    }
}
