//! Values into an engine's store, and out of it.

use std::sync::Arc;

use lockstep_reference::squash::DIMENSION;
use lockstep_reference::tfhe::{LARGE, Sum, narrow};
use num_bigint::BigInt;

use super::{Engine, schedule};
use crate::tfhe::ciphertext::Encrypted;
use crate::tfhe::circuit::{Block, SHIFT};
use crate::tfhe::radix::{Radix, Type};
use crate::tfhe::squash::Wide;
use crate::{Error, Result};

impl Engine {
    /// Puts a ciphertext on the device.
    pub fn load(self: &Arc<Self>, ciphertext: &Encrypted) -> Result<Radix> {
        ciphertext.check(&self.key.ok_or(Error::OtherKeys)?)?;
        self.store(ciphertext.ty, &ciphertext.words.iter().map(|&word| narrow(word)).collect::<Vec<_>>())
    }

    /// Computes values, and brings them to the host.
    pub fn compute(self: &Arc<Self>, values: &[Radix]) -> Result<Vec<Encrypted>> {
        Ok(self.compute_and_squash(values, &[])?.0)
    }

    /// Computes two lists of values side by side, and squashes the second.
    pub(in crate::tfhe) fn compute_and_squash(
        self: &Arc<Self>,
        plain: &[Radix],
        squashed: &[Radix],
    ) -> Result<(Vec<Encrypted>, Vec<Wide>)> {
        let (narrow, wide) = self.fetch(plain, squashed)?;
        let (mut narrow, mut wide) = (narrow.into_iter().map(|word| u64::from(word) << 32), wide.into_iter());
        let plain = plain.iter().map(Radix::ty).map(|ty| Encrypted {
            key: self.key,
            ty,
            words: narrow.by_ref().take(ty.digits() * LARGE).collect(),
        });
        let squashed = squashed.iter().map(|value| Wide {
            key: self.key,
            words: wide.by_ref().take(value.ty().digits().div_ceil(2) * (DIMENSION + 1)).collect(),
        });
        Ok((plain.collect(), squashed.collect()))
    }

    /// Gives a simulator a value: one number for each of its inputs.
    pub fn assume(self: &Arc<Self>, ty: Type, numbers: &[BigInt]) -> Result<Radix> {
        let digits = numbers.iter().map(|number| ty.to_digits(number)).collect::<Result<Vec<_>>>()?;
        let words =
            (0..ty.digits()).flat_map(|i| digits.iter().map(move |digits| u32::from(digits[i]) << SHIFT));
        self.store(ty, &words.collect::<Vec<_>>())
    }

    /// Computes a value in a simulator: one number for each of its inputs.
    pub fn reveal(self: &Arc<Self>, value: &Radix) -> Result<Vec<BigInt>> {
        let (ty, words) = (value.ty(), self.fetch(std::slice::from_ref(value), &[])?.0);
        if words.iter().any(|word| word >> SHIFT > ty.largest_digit().into()) {
            return Err(Error::Internal("a result has a digit that is out of range".into()));
        }
        let inputs = words.len() / ty.digits();
        let digits = |input: usize| words[input..].iter().step_by(inputs).map(|word| (word >> SHIFT) as u8);
        Ok((0..inputs).map(|input| ty.from_digits(&digits(input).collect::<Vec<_>>())).collect())
    }

    /// Stores a row of words for each digit.
    fn store(self: &Arc<Self>, ty: Type, mut words: &[u32]) -> Result<Radix> {
        let mut machine = self.machine()?;
        let width = machine.width();
        if words.len() != ty.digits() * width {
            return Err(Error::Invalid(format!(
                "a {ty} here has {} words, not {}",
                ty.digits() * width,
                words.len()
            )));
        }
        let mut graph = self.graph();
        let mut slots: Vec<_> = (0..ty.digits()).map(|_| graph.take_slot()).collect();
        slots.sort_unstable();
        let digits = slots.iter().map(|&slot| graph.input(slot, ty.largest_digit().into())).collect();
        drop(graph);
        // From here on, dropping the value gives the slots back.
        let value = Radix::stored(self, ty, digits);
        self.reserve(&mut **machine)?;
        for run in slots.chunk_by(|a, b| a + 1 == *b) {
            let (rows, rest) = words.split_at(run.len() * width);
            machine.write(run[0], rows)?;
            words = rest;
        }
        // A write that fails late must not leave a value that looks whole.
        machine.finish()?;
        Ok(value)
    }

    /// Computes values. Reads a row of words for each digit of the first list, and a squashed ciphertext for each
    /// two digits of the second.
    fn fetch(self: &Arc<Self>, plain: &[Radix], squashed: &[Radix]) -> Result<(Vec<u32>, Vec<u128>)> {
        let (digits, mut pairs) = (Radix::outputs(self, plain)?, Vec::new());
        for value in squashed.chunks(1) {
            let pack = |pair: &[Block]| pair.get(1).map_or(pair[0], |&high| high * 4 + pair[0]);
            pairs.extend(Radix::outputs(self, value)?.chunks(2).map(pack));
        }
        let mut machine = self.machine()?;
        if !pairs.is_empty() {
            // A missing key is better found before the work than after it.
            machine.squash(&[])?;
        }
        self.run(&mut **machine, &[&digits[..], &pairs].concat(), None)?;
        let (batch, mut words) = (schedule::BATCH * machine.lanes(), (Vec::new(), Vec::new()));
        for blocks in digits.chunks(batch) {
            words.0.extend(machine.read(&self.sums(blocks))?);
        }
        // A squashed ciphertext is eight times as large.
        for blocks in pairs.chunks(batch / 8) {
            words.1.extend(machine.squash(&self.sums(blocks))?);
        }
        Ok(words)
    }

    fn sums(&self, computed: &[Block]) -> Vec<Sum> {
        let graph = self.graph();
        computed.iter().map(|block| schedule::sum(&graph, block.linear(), |_| 0)).collect()
    }
}
