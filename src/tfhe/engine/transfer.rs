//! Values into an engine's store, and out of it.

use std::sync::Arc;

use lockstep_reference::tfhe::{LARGE, narrow};
use num_bigint::BigInt;

use super::{Engine, schedule};
use crate::tfhe::ciphertext::Encrypted;
use crate::tfhe::circuit::SHIFT;
use crate::tfhe::radix::{Radix, Type};
use crate::{Error, Result};

impl Engine {
    /// Puts a ciphertext on the device.
    pub fn load(self: &Arc<Self>, ciphertext: &Encrypted) -> Result<Radix> {
        ciphertext.check(&self.key.ok_or(Error::OtherKeys)?)?;
        self.store(ciphertext.ty, &ciphertext.words.iter().map(|&word| narrow(word)).collect::<Vec<_>>())
    }

    /// Computes values, and brings them to the host.
    pub fn compute(self: &Arc<Self>, values: &[Radix]) -> Result<Vec<Encrypted>> {
        let mut words = self.fetch(values)?.into_iter().map(|word| u64::from(word) << 32);
        let take = |value: &Radix| {
            let words = words.by_ref().take(value.ty().digits() * LARGE).collect();
            Encrypted { key: self.key, ty: value.ty(), words }
        };
        Ok(values.iter().map(take).collect())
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
        let (ty, words) = (value.ty(), self.fetch(std::slice::from_ref(value))?);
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
        let rows = graph.slots();
        drop(graph);
        // From here on, dropping the value gives the slots back.
        let value = Radix::stored(self, ty, digits);
        machine.reserve(rows)?;
        for run in slots.chunk_by(|a, b| a + 1 == *b) {
            let (rows, rest) = words.split_at(run.len() * width);
            machine.write(run[0], rows)?;
            words = rest;
        }
        // A write that fails late must not leave a value that looks whole.
        machine.finish()?;
        Ok(value)
    }

    /// Computes values, and reads a row of words for each of their digits.
    fn fetch(self: &Arc<Self>, values: &[Radix]) -> Result<Vec<u32>> {
        let digits = Radix::outputs(self, values)?;
        let mut machine = self.machine()?;
        self.run(&mut **machine, &digits, None)?;
        let mut words = Vec::new();
        for batch in digits.chunks(schedule::BATCH * machine.lanes()) {
            let graph = self.graph();
            let sums: Vec<_> =
                batch.iter().map(|digit| schedule::sum(&graph, digit.linear(), |_| 0)).collect();
            drop(graph);
            words.extend(machine.read(&sums)?);
        }
        Ok(words)
    }
}
