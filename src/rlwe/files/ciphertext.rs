//! Ciphertexts as files: one alone, or several that differ only in their polynomials.

use super::{StoredPairs, describe, facts, read_params};
use crate::Result;
use crate::format::sealed::Stored;
use crate::format::{FIRST_VERSION, Head, Item, Kind, Packed, Record, Sink, Version, malformed};
use crate::ring::Basis;
use crate::rlwe::keys::Notes;
use crate::rlwe::{Ciphertext, Scheme};

/// The most words in each list of a ciphertext's notes.
const MAX_NOTES: usize = 64;

/// Writes ciphertexts of one key, level, form and notes. `more` may add to the description.
pub(crate) fn write_ciphertexts<S: Scheme>(
    sink: &mut Sink<'_>,
    all: &[Ciphertext<S>],
    version: Version,
    more: impl FnOnce(&mut Record),
) -> Result<()> {
    let Ciphertext { params, key, pairs, notes } = &all[0];
    let chain = params.chain();
    let mut record = describe(params);
    record.number(pairs.basis.len() as u64).number((!pairs.seeds.is_empty()).into()).list(&notes.gain);
    if version > FIRST_VERSION {
        record.list(&notes.more);
    }
    more(&mut record);
    sink.start(key, &record, all.iter().map(|own| own.pairs.stored_bytes(chain)).sum())?;
    all.iter().try_for_each(|own| own.pairs.write(chain, sink))
}

/// Reads what [`write_ciphertexts`] wrote. `more` reads the rest of the description, and says how many there are.
pub(crate) fn read_ciphertexts<S: Scheme>(
    mut head: Head<'_>,
    more: impl FnOnce(&mut Head<'_>, &S, &Notes) -> Result<usize>,
) -> Result<Packed<Vec<Ciphertext<S>>>> {
    let params: S = read_params(&mut head)?;
    let key = head.id;
    let limbs = head.fields.number("level", params.most_limbs())?;
    let seeded = head.fields.number("form", 1)? == 1;
    if limbs < params.fewest_limbs() {
        return malformed(format!("the level is {limbs}, but the last is {}", params.fewest_limbs()));
    }
    let mut notes = Notes { gain: head.fields.list("words in the gain", MAX_NOTES)?, more: Vec::new() };
    if head.version > FIRST_VERSION {
        notes.more = head.fields.list("words in the notes", MAX_NOTES)?;
    }
    let mut facts = facts(&params);
    facts.push(("primes left", limbs.to_string()));
    facts.push(("form", if seeded { "seeded" } else { "whole" }.into()));
    let pairs = params.check_notes(&notes, limbs, seeded, &mut facts)?;
    let count = more(&mut head, &params, &notes)?;
    if count > 1 && count as u64 * params.chain().size as u64 > head.size {
        return malformed(format!("the file is too short for {count} ciphertexts"));
    }
    let stored = StoredPairs::read(head, params.chain(), vec![(Basis::first(limbs), pairs); count], seeded)?;
    Ok(Packed::new(stored.sizes, facts, move || {
        let each = |pairs| Ciphertext { params: params.clone(), key, pairs, notes: notes.clone() };
        Ok(stored.expand(params.chain())?.into_iter().map(each).collect())
    }))
}

impl<S: Scheme> Stored for Ciphertext<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::Ciphertext);

    fn lowest_version(&self) -> Version {
        if self.notes.more.is_empty() { FIRST_VERSION } else { 2 }
    }

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        write_ciphertexts(sink, std::slice::from_ref(self), self.lowest_version(), |_| {})
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        let one = |head: &mut Head<'_>, _: &S, notes: &Notes| match head.version > FIRST_VERSION
            && notes.more.is_empty()
        {
            true => malformed("a ciphertext without notes has format version 1"),
            false => Ok(1),
        };
        Ok(read_ciphertexts(head, one)?.and_then(|mut all| Ok(all.remove(0))))
    }
}
