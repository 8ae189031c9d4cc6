//! Lists into an engine's store, and out of it.

use std::ops::Range;
use std::sync::Arc;

use lockstep_reference::kernels::ExtractJob;
use lockstep_reference::packing::RANK;
use lockstep_reference::tfhe::{LARGE, Sum};

use super::machine::{Glwes, Machine, keyless};
use super::{Engine, schedule};
use crate::fallible::{check_room, collect, reserve, zeros};
use crate::progress::checkpoint;
use crate::random::Seed;
use crate::tfhe::circuit::{Block, SHIFT, Slot, Table};
use crate::tfhe::list::{Blocks, List, PACKED_BITS, PACKED_FACTOR, Types, zeros_in_public};
use crate::tfhe::parallel::for_each_chunk;
use crate::tfhe::radix::{Radix, Type};
use crate::tfhe::{PackingKey, PublicKey};
use crate::{Error, Result};

/// The most blocks that are loaded or read together, at 8 KiB each.
const MOST_TOGETHER: usize = 1 << 13;
/// A packed digit is unpacked by a table with four entries for it. This moves it from the first of those to their middle.
const CENTRE: u32 = (PACKED_FACTOR as u32 - 1) << (SHIFT - 1);

/// Whole rounds of a machine's lanes, and enough of them to fill it.
pub(super) fn batch_size(machine: &dyn Machine) -> usize {
    (schedule::BATCH_PER_LANE * machine.lanes()).clamp(2048, MOST_TOGETHER.next_multiple_of(machine.lanes()))
}

/// About a second's work, on a CPU or on a GPU. That is long enough for the host to schedule the work that follows.
fn unpacked_together(lanes: usize) -> usize {
    schedule::BATCH_PER_LANE * lanes * (lanes / 16).clamp(1, 8)
}

/// Puts some blocks of a list in their slots. Only the GLWEs that hold them go to the device.
fn fill(
    machine: &mut dyn Machine,
    list: &List,
    mut blocks: impl Iterator<Item = usize>,
    slots: &[Slot],
) -> Result<()> {
    let (size, width) = (list.polynomial_size(), list.glwe_width());
    let quarter = Table::of_residues(0..16, |x| x / PACKED_FACTOR as u8);
    let batch = if list.is_packed() { unpacked_together(machine.lanes()) } else { batch_size(machine) };
    // The host is free once the last batch has started, so that batch is a whole one.
    let total = slots.len().div_ceil(batch);
    for (done, slots) in slots.rchunks(batch).rev().enumerate() {
        checkpoint(done, total)?;
        let mut sources: Vec<usize> = Vec::new();
        let job = |(&to, block): (&Slot, usize)| {
            sources.extend(Some(block / size).filter(|glwe| sources.last() != Some(glwe)));
            ExtractJob { from: sources.len() as u32 - 1, coefficient: (block % size) as u32, to }
        };
        let jobs = slots.iter().zip(&mut blocks).map(job).collect();
        let mut words = zeros(sources.len() * width)?;
        for_each_chunk(&mut words, width, |row, to| list.write_glwe(sources[row], to))?;
        match quarter.filter(|_| list.is_packed()) {
            Some(table) => {
                let bodies = words.chunks_mut(width).flat_map(|glwe| &mut glwe[width - size..]);
                bodies.for_each(|body| *body = body.wrapping_add(CENTRE));
                machine.unpack(Glwes { words, width, size, jobs }, &table)?;
            }
            None => machine.extract(Glwes { words, width, size, jobs })?,
        }
    }
    Ok(())
}

/// The nearest word of [`PACKED_BITS`].
fn rounded(word: &u32) -> u16 {
    ((word.wrapping_add(1 << (31 - PACKED_BITS)) >> (32 - PACKED_BITS)) << (16 - PACKED_BITS)) as u16
}

impl Engine {
    pub(in crate::tfhe) fn load_packing_key(&self, key: &PackingKey) -> Result<()> {
        self.keys.ok_or_else(keyless)?.admit_key("packing key", &key.keys)?;
        self.machine()?.load_packing_key(key)
    }

    /// Loads some values of a list, each given as its type and its blocks.
    pub(in crate::tfhe) fn load_list(
        self: &Arc<Self>,
        list: &List,
        chosen: &[(Type, Range<usize>)],
    ) -> Result<Vec<Radix>> {
        self.keys.ok_or_else(keyless)?.admit(&list.keys)?;
        if list.is_packed() {
            self.machine()?.require_packing_key()?;
        }
        let types = collect(chosen.len(), chosen.iter().map(|value| value.0))?;
        self.store(&types, |machine, slots| {
            fill(machine, list, chosen.iter().flat_map(|value| value.1.clone()), slots)
        })
    }

    /// Computes values, and packs them.
    pub(in crate::tfhe) fn pack(self: &Arc<Self>, values: &[Radix]) -> Result<List> {
        let (keys, types) = (self.keys.ok_or_else(keyless)?, Types::of(values.iter().map(Radix::ty))?);
        let (blocks, size) = (Radix::outputs(self, values)?, keys.params.packing_size());
        let (mut masks, mut bodies) = (Vec::new(), Vec::new());
        reserve(&mut masks, RANK * blocks.len().next_multiple_of(size))?;
        reserve(&mut bodies, blocks.len().next_multiple_of(size))?;
        let machine = &mut **self.machine()?;
        // A missing key is better found before the work than after it.
        machine.require_packing_key()?;
        self.run(machine, blocks.iter(), None)?;
        let scaled = |sum: &Sum| Sum {
            weights: sum.weights.map(|weight| weight * PACKED_FACTOR),
            constant: sum.constant.wrapping_mul(PACKED_FACTOR as u32),
            ..*sum
        };
        let batch = batch_size(machine);
        self.for_each_batch(machine, &blocks, batch, size, |machine, sums| {
            for glwe in machine.pack(&sums.iter().map(scaled).collect::<Vec<_>>())?.chunks((RANK + 1) * size)
            {
                masks.extend(glwe[..RANK * size].iter().map(rounded));
                bodies.extend(glwe[RANK * size..].iter().map(rounded));
            }
            Ok(())
        })?;
        bodies.truncate(blocks.len());
        Ok(List::new(keys, types, Blocks::Packed { masks, bodies }))
    }

    /// Computes values, and brings them to the host as a list of whole blocks.
    pub(in crate::tfhe) fn compute_list(self: &Arc<Self>, values: &[Radix]) -> Result<List> {
        let blocks = Radix::outputs(self, values)?;
        check_room::<[u32; LARGE]>(blocks.len())?;
        let machine = &mut **self.machine()?;
        self.run(machine, blocks.iter(), None)?;
        self.read_list(machine, values, &blocks)
    }

    /// Brings values that have been computed to the host. The blocks are their digits.
    pub(super) fn read_list(
        &self,
        machine: &mut dyn Machine,
        values: &[Radix],
        blocks: &[Block],
    ) -> Result<List> {
        let (keys, types) = (self.keys.ok_or_else(keyless)?, Types::of(values.iter().map(Radix::ty))?);
        let batch = batch_size(machine);
        let rows = self.in_batches(machine, blocks, batch, |machine, sums| machine.read(sums))?;
        Ok(List::new(keys, types, Blocks::Whole(rows)))
    }

    /// Computes values, and adds an encryption of zero to each block. Its randomness is a hash of all that `hasher` has had, and
    /// of the values' words.
    pub(in crate::tfhe) fn rerandomise(
        self: &Arc<Self>,
        values: &[Radix],
        key: &PublicKey,
        mut hasher: blake3::Hasher,
    ) -> Result<Vec<Radix>> {
        self.keys.ok_or_else(keyless)?.admit_key("public key", &key.keys)?;
        let blocks = Radix::outputs(self, values)?;
        {
            let machine = &mut **self.machine()?;
            self.run(machine, blocks.iter(), None)?;
            let batch = batch_size(machine);
            self.for_each_batch(machine, &blocks, batch, 1, |machine, sums| {
                let mut words = machine.read(sums)?;
                words.iter_mut().for_each(|word| *word = word.to_le());
                hasher.update(bytemuck::cast_slice(&words));
                Ok(())
            })?;
        }
        let types = collect(values.len(), values.iter().map(Radix::ty))?;
        let zeros = zeros_in_public(
            key,
            Types::of(types.iter().copied())?,
            &Seed::public(hasher.finalize().as_bytes()),
        )?;
        self.store(&types, |machine, slots| {
            fill(machine, &zeros, 0.., slots)?;
            // A digit has at most one term, so the second is free for its zero.
            let plus_zero = |(block, &slot): (&Block, &Slot)| {
                let mut sum = schedule::sum(&self.graph(), block.linear(), |_| 0);
                (sum.rows[1], sum.weights[1]) = (slot, 1);
                sum
            };
            let batch = batch_size(machine);
            blocks.chunks(batch).zip(slots.chunks(batch)).try_for_each(|(blocks, slots)| {
                machine.combine_into(&blocks.iter().zip(slots).map(plus_zero).collect::<Vec<_>>(), slots)
            })
        })
    }
}

pub(super) fn no_packing_key() -> Error {
    Error::Invalid(
        "the evaluator has no packing key; make one with the client key's `packing_key`, and give it to `load_packing_key`".into(),
    )
}
