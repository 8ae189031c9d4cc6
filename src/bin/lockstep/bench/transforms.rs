//! The double-double kernels: the 128-bit bootstrap, and polynomial products.

use std::time::Instant;

use lockstep_fhe::f128::Fft;
use lockstep_fhe::tfhe::{ClientKey, Cost};
use lockstep_fhe::unstable::{backend, encrypt, host_key, secret_bits, squash_key};
use lockstep_fhe::{Device, Result};
use lockstep_reference::squash::{DIMENSION, LOG_DELTA, SQUASHED};
use lockstep_reference::tfhe::{DeviceKey, LARGE, narrow};
use lockstep_reference::{Backend, Rows};

use super::{Bench, Numbers, Run};
use crate::terminal::{Outcome, fail};

/// The keyswitch and 128-bit bootstrap of one batch.
pub struct Squashes<'a> {
    client: &'a ClientKey,
    backend: &'a dyn Backend,
    keys: [DeviceKey; 2],
    /// The input, the keyswitch's result, and the output.
    buffers: [Rows; 3],
    numbers: Numbers,
}

impl<'a> Squashes<'a> {
    pub fn new(bench: &'a Bench<'_>, batch: usize) -> Result<Self> {
        let backend = &**backend(bench.device);
        let keys = [
            backend.load_key(&host_key(bench.key())?)?,
            backend.load_squash_key(&squash_key(&bench.client)?.into())?,
        ];
        let [input, switched, output] =
            [LARGE, keys[0].shape().small(), SQUASHED].map(|width| backend.alloc(batch, width));
        Ok(Self {
            client: &bench.client,
            backend,
            keys,
            buffers: [input?, switched?, output?],
            numbers: Numbers::new(),
        })
    }

    pub fn run(&mut self) -> Outcome<Run> {
        let Self { client, backend, keys, buffers: [input, switched, output], numbers } = self;
        let (batch, digit) = (input.rows(), "u2".parse()?);
        let messages: Vec<u8> = (0..batch).map(|_| numbers.next() as u8 % 16).collect();
        let words = messages.iter().flat_map(|&message| encrypt(client, digit, [message]).words);
        backend.write(input, 0, &words.map(narrow).collect::<Vec<_>>())?;
        backend.finish()?;

        let start = Instant::now();
        backend.keyswitch(&keys[0], input, batch, switched)?;
        backend.squash(&keys[1], switched, batch, output)?;
        backend.finish()?;
        let time = start.elapsed();

        let (mut words, [.., secret]) = (vec![0u128; batch * (DIMENSION + 1)], secret_bits(client)?);
        backend.read(output, 0, bytemuck::cast_slice_mut(&mut words))?;
        for (block, message) in words.chunks(DIMENSION + 1).zip(messages) {
            let phase = block
                .iter()
                .zip(secret)
                .fold(block[DIMENSION], |b, (a, &s)| b.wrapping_sub(a * u128::from(s)));
            if (phase.wrapping_sub(u128::from(message) << LOG_DELTA) as i128).unsigned_abs() >> 72 != 0 {
                return fail("a squashed ciphertext is wrong, or too noisy");
            }
        }
        Ok(Run::of_bootstraps(time, batch))
    }
}

/// Products modulo 2^64 with 16-bit integers: two forward transforms, the pointwise product and the inverse. One
/// coefficient of each is checked against the schoolbook's.
pub fn products(device: &Device, size: usize, count: usize, numbers: &mut Numbers) -> Outcome<Run> {
    let torus: Vec<u64> = (0..size * count).map(|_| numbers.next()).collect();
    let integers: Vec<u64> = (0..size * count).map(|_| numbers.next() as i16 as u64).collect();
    let fft = Fft::new(device, size)?;
    let (a, b) = (fft.upload(&torus)?, fft.upload(&integers)?);
    backend(device).finish()?;

    let start = Instant::now();
    let product =
        fft.inverse_torus::<u64>(&fft.multiply(&fft.forward_torus(&a)?, &fft.forward_integer(&b)?)?)?;
    backend(device).finish()?;
    let time = start.elapsed();

    for ((a, b), found) in torus.chunks(size).zip(integers.chunks(size)).zip(product.download()?.chunks(size))
    {
        let k = numbers.next() as usize % size;
        let term = |i: usize| {
            if i <= k {
                a[i].wrapping_mul(b[k - i])
            } else {
                a[i].wrapping_mul(b[size + k - i]).wrapping_neg()
            }
        };
        if (0..size).map(term).fold(0, u64::wrapping_add) != found[k] {
            return fail("a product is wrong");
        }
    }
    Ok(Run { time, cost: Cost::default() })
}
