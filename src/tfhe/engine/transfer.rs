//! Values into an engine's store, and out of it.

use std::sync::Arc;

use lockstep_reference::squash::DIMENSION;
use lockstep_reference::tfhe::{LARGE, Sum, narrow};
use num_bigint::BigInt;

use super::machine::{Machine, keyless};
use super::{Engine, schedule};
use crate::tfhe::ciphertext::{Encrypted, Form};
use crate::tfhe::circuit::{Block, SHIFT, Slot, Table};
use crate::tfhe::compress;
use crate::tfhe::outputs::{Computed, Wanted};
use crate::tfhe::radix::{Radix, Type};
use crate::tfhe::squash::Wide;
use crate::{Error, Result};

type Read<W> = fn(&mut dyn Machine, &[Sum]) -> Result<Vec<W>>;

/// Writes a row of words to each slot.
fn write(machine: &mut dyn Machine, slots: &[Slot], mut words: &[u32]) -> Result<()> {
    if words.len() != slots.len() * machine.width() {
        let needed = slots.len() * machine.width();
        return Err(Error::Invalid(format!("such a value has {needed} words here, not {}", words.len())));
    }
    for run in slots.chunk_by(|a, b| a + 1 == *b) {
        let (rows, rest) = words.split_at(run.len() * machine.width());
        machine.write(run[0], rows)?;
        words = rest;
    }
    Ok(())
}

impl Engine {
    /// Puts a ciphertext on the device.
    pub fn load(self: &Arc<Self>, ciphertext: &Encrypted) -> Result<Radix> {
        ciphertext.check(&self.keys.ok_or_else(keyless)?)?;
        let words: Vec<_> = ciphertext.words.iter().map(|&word| narrow(word)).collect();
        self.store(ciphertext.ty, |machine, slots| match ciphertext.form {
            Form::Compressed => {
                machine.unswitch(&words, &Table::keeping(ciphertext.ty.largest_digit()), slots)
            }
            _ => write(machine, slots, &words),
        })
    }

    /// Computes values, and brings them to the host.
    pub fn compute(self: &Arc<Self>, values: &[Radix]) -> Result<Vec<Encrypted>> {
        Ok(self.fetch(&Wanted { plain: values.to_vec(), ..Wanted::default() })?.plain.collect())
    }

    /// Computes values, and brings them to the host compressed.
    pub fn compress(self: &Arc<Self>, values: &[Radix]) -> Result<Vec<Encrypted>> {
        Ok(self.fetch(&Wanted { compressed: values.to_vec(), ..Wanted::default() })?.compressed.collect())
    }

    /// Computes values side by side, and brings each to the host in the form that it is wanted in.
    pub(in crate::tfhe) fn fetch(self: &Arc<Self>, wanted: &Wanted) -> Result<Computed> {
        let keys = self.keys.ok_or_else(keyless)?;
        let (plain, small, mut pairs) =
            (Radix::outputs(self, &wanted.plain)?, Radix::outputs(self, &wanted.compressed)?, Vec::new());
        for value in wanted.squashed.chunks(1) {
            let pack = |pair: &[Block]| pair.get(1).map_or(pair[0], |&high| high * 4 + pair[0]);
            pairs.extend(Radix::outputs(self, value)?.chunks(2).map(pack));
        }
        let machine = &mut **self.machine()?;
        if !pairs.is_empty() {
            // A missing key is better found before the work than after it.
            machine.squash(&[])?;
        }
        self.run(machine, &[&plain[..], &small, &pairs].concat(), None)?;
        let (batch, width) = (schedule::BATCH * machine.lanes(), keys.params.shape().small());
        let plain = self.in_batches(machine, &plain, batch, |machine, sums| machine.read(sums))?;
        let mut small = self.in_batches(machine, &small, batch, |machine, sums| machine.switch(sums))?;
        small.chunks_mut(width).for_each(compress::round);
        // A squashed ciphertext is eight times as large.
        let mut wide =
            self.in_batches(machine, &pairs, batch / 8, |machine, sums| machine.squash(sums))?.into_iter();

        let cut = |values: &[Radix], words: Vec<u32>, form: Form, width: usize| {
            let mut words = words.into_iter().map(|word| u64::from(word) << 32);
            let value = |ty: Type| Encrypted {
                keys: Some(keys),
                form,
                ty,
                words: words.by_ref().take(ty.digits() * width).collect(),
            };
            values.iter().map(Radix::ty).map(value).collect::<Vec<_>>().into_iter()
        };
        let squashed = |ty: Type| Wide {
            keys,
            ty,
            words: wide.by_ref().take(ty.digits().div_ceil(2) * (DIMENSION + 1)).collect(),
        };
        Ok(Computed {
            plain: cut(&wanted.plain, plain, Form::Whole, LARGE),
            compressed: cut(&wanted.compressed, small, Form::Compressed, width),
            squashed: wanted.squashed.iter().map(Radix::ty).map(squashed).collect::<Vec<_>>().into_iter(),
        })
    }

    /// Gives a simulator a value: one number for each of its inputs.
    pub fn assume(self: &Arc<Self>, ty: Type, numbers: &[BigInt]) -> Result<Radix> {
        let digits = numbers.iter().map(|number| ty.to_digits(number)).collect::<Result<Vec<_>>>()?;
        let words =
            (0..ty.digits()).flat_map(|i| digits.iter().map(move |digits| u32::from(digits[i]) << SHIFT));
        self.store(ty, |machine, slots| write(machine, slots, &words.collect::<Vec<_>>()))
    }

    /// Computes a value in a simulator: one number for each of its inputs.
    pub fn reveal(self: &Arc<Self>, value: &Radix) -> Result<Vec<BigInt>> {
        let (ty, blocks) = (value.ty(), Radix::outputs(self, std::slice::from_ref(value))?);
        let machine = &mut **self.machine()?;
        self.run(machine, &blocks, None)?;
        let words = self.in_batches(machine, &blocks, blocks.len(), |machine, sums| machine.read(sums))?;
        if words.iter().any(|word| word >> SHIFT > ty.largest_digit().into()) {
            return Err(Error::Internal("a result has a digit that is out of range".into()));
        }
        let inputs = words.len() / ty.digits();
        let digits = |input: usize| words[input..].iter().step_by(inputs).map(|word| (word >> SHIFT) as u8);
        Ok((0..inputs).map(|input| ty.from_digits(&digits(input).collect::<Vec<_>>())).collect())
    }

    /// Takes a slot for each digit, and has them filled.
    fn store(
        self: &Arc<Self>,
        ty: Type,
        fill: impl FnOnce(&mut dyn Machine, &[Slot]) -> Result<()>,
    ) -> Result<Radix> {
        let machine = &mut **self.machine()?;
        let mut graph = self.graph();
        let mut slots: Vec<_> = (0..ty.digits()).map(|_| graph.take_slot()).collect();
        slots.sort_unstable();
        let digits = slots.iter().map(|&slot| graph.input(slot, ty.largest_digit().into())).collect();
        drop(graph);
        // From here on, dropping the value gives the slots back.
        let value = Radix::stored(self, ty, digits);
        self.reserve(machine)?;
        fill(machine, &slots)?;
        // A write that fails late must not leave a value that looks whole.
        machine.finish()?;
        Ok(value)
    }

    /// Joins the words that `read` gives for each batch of computed blocks. Batches shrink if memory is short.
    fn in_batches<W>(
        &self,
        machine: &mut dyn Machine,
        mut blocks: &[Block],
        mut batch: usize,
        read: Read<W>,
    ) -> Result<Vec<W>> {
        let mut words = Vec::new();
        while !blocks.is_empty() {
            let (graph, (first, rest)) = (self.graph(), blocks.split_at(batch.min(blocks.len())));
            let sums: Vec<_> =
                first.iter().map(|block| schedule::sum(&graph, block.linear(), |_| 0)).collect();
            drop(graph);
            machine.begin();
            match read(machine, &sums) {
                Err(Error::OutOfMemory(_)) if first.len() > 1 => batch = first.len() / 2,
                more => {
                    words.extend(more?);
                    blocks = rest;
                }
            }
        }
        Ok(words)
    }
}
