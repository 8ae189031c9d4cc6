//! The files of lists, of texts, of arrays, and of the key that packs.

use std::sync::Arc;

use lockstep_reference::packing::{DIGITS, PackKey, RANK};
use lockstep_reference::tfhe::{HostKey, LARGE, N};

use super::{Layout, describe, facts, key_set, pack_pair, read_type, type_word, unpack_pair};
use crate::fallible::collect;
use crate::format::sealed::Stored;
use crate::format::{Family, Fields, Head, Item, Kind, Packed, Sink, Sizes, malformed};
use crate::shape::MAX_AXES;
use crate::tfhe::ciphertext::KeySet;
use crate::tfhe::list::{Blocks, MAX_BLOCKS, Types};
use crate::tfhe::text::EncryptedText;
use crate::tfhe::{EncryptedArray, List, PackingKey, Params};
use crate::{Error, Result};

/// A bound on the bytes that a run of types takes in memory.
const RUN_BYTES: usize = 80;

/// A list's form, by its number in a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Whole,
    Seeded,
    Compact,
    Packed,
}

const FORMS: [(Form, &str); 4] =
    [(Form::Whole, "whole"), (Form::Seeded, "seeded"), (Form::Compact, "compact"), (Form::Packed, "packed")];

impl Form {
    fn of(blocks: &Blocks) -> Self {
        match blocks {
            Blocks::Whole(_) => Self::Whole,
            Blocks::Seeded { .. } => Self::Seeded,
            Blocks::Compact { .. } => Self::Compact,
            Blocks::Packed { .. } => Self::Packed,
        }
    }

    /// The words of masks that a file holds apart from the bodies.
    fn mask_words(self, keys: &KeySet, blocks: usize) -> usize {
        match self {
            Self::Whole | Self::Seeded => 0,
            Self::Compact => blocks.next_multiple_of(N),
            Self::Packed => RANK.saturating_mul(blocks.next_multiple_of(keys.params.packing_size())),
        }
    }

    fn sizes(self, keys: &KeySet, runs: usize, blocks: usize) -> Sizes {
        let words = self.mask_words(keys, blocks) as u64 + blocks as u64;
        let (bytes, expansion) = match self {
            Self::Whole => (4 * LARGE as u64 * words, 0),
            Self::Seeded | Self::Compact => (8 * words, 0),
            Self::Packed => (3 * words.div_ceil(2), 2 * words),
        };
        Sizes { body: 8 * runs as u64 + bytes, expansion: (RUN_BYTES * runs) as u64 + expansion }
    }
}

/// Writes a list. The fields of a text or an array come after the list's.
fn encode(list: &List, own_fields: &[u64], sink: &mut Sink<'_>) -> Result<()> {
    let (form, runs, blocks) = (Form::of(&list.blocks), list.types.runs().len(), list.types.blocks());
    let mut record = describe(&list.keys.params);
    record.number(runs as u64).number(blocks as u64).number(form as u64);
    if let Blocks::Seeded { seed, .. } = &*list.blocks {
        record.bytes(seed);
    }
    own_fields.iter().fold(&mut record, |record, &field| record.number(field));
    sink.start(&list.keys.id, &record, form.sizes(&list.keys, runs, blocks).body)?;
    list.types.runs().try_for_each(|(ty, count)| sink.words(&[type_word(ty), count as u32]))?;
    match &*list.blocks {
        Blocks::Whole(rows) => sink.words(rows),
        Blocks::Seeded { bodies, .. } => sink.words(bodies),
        Blocks::Compact { masks, bodies } => sink.words(masks).and_then(|()| sink.words(bodies)),
        Blocks::Packed { masks, bodies } => {
            masks.chunks(2 * N).chain(bodies.chunks(2 * N)).try_for_each(|words| {
                let pair = |pair: &[u16]| pack_pair([pair[0], pair.get(1).copied().unwrap_or(0)]);
                sink.words(&words.chunks(2).flat_map(pair).collect::<Vec<_>>())
            })
        }
    }
}

/// The types in a file, from a type's word and a count for each run. The runs must be as few as possible, and add up to `blocks`.
fn types(runs: &[u32], blocks: usize) -> Result<Types> {
    let mut types = Types::default();
    for &[ty, count] in runs.as_chunks().0 {
        types.push(read_type(ty)?, count as usize).map_err(|error| match error {
            Error::Invalid(cause) => Error::Format(cause),
            other => other,
        })?;
    }
    if types.runs().len() != runs.len() / 2 || types.runs().any(|run| run.1 == 0) {
        return malformed("a run of types is empty, or has the type of the one before");
    }
    if types.blocks() != blocks {
        return malformed(format!("the types have {} blocks, but the list has {blocks}", types.blocks()));
    }
    Ok(types)
}

/// Reads a list, and the fields after its own. Also gives the sizes, and the name of its form.
fn decode<F>(
    mut head: Head<'_>,
    own_fields: impl FnOnce(&mut Fields) -> Result<F>,
) -> Result<(List, F, Sizes, &'static str)> {
    let keys = key_set(&mut head)?;
    let runs = head.fields.number("number of runs of types", MAX_BLOCKS)?;
    let count = head.fields.number("number of blocks", MAX_BLOCKS)?;
    let (form, name) = FORMS[head.fields.number("form", FORMS.len() - 1)?];
    let seed = if form == Form::Seeded { head.fields.bytes()? } else { [0; 32] };
    let own_fields = own_fields(&mut head.fields)?;
    let (sizes, mask_words) = (form.sizes(&keys, runs, count), form.mask_words(&keys, count));
    let (runs, mut blocks) = head.body(sizes, |body| {
        let runs: Vec<u32> = body.words(2 * runs)?;
        let mut packed = |count: usize| {
            let bytes: Vec<u8> = body.words(count.div_ceil(2).saturating_mul(3))?;
            collect(count.next_multiple_of(2), bytes.as_chunks().0.iter().flat_map(unpack_pair))
        };
        Ok((
            runs,
            match form {
                Form::Packed => Blocks::Packed { masks: packed(mask_words)?, bodies: packed(count)? },
                Form::Whole => Blocks::Whole(body.words(count.saturating_mul(LARGE))?),
                Form::Seeded => Blocks::Seeded { seed, bodies: body.words(count)? },
                Form::Compact => {
                    Blocks::Compact { masks: body.words(mask_words)?, bodies: body.words(count)? }
                }
            },
        ))
    })?;
    if let Blocks::Packed { bodies, .. } = &mut blocks
        && bodies.drain(count..).any(|padding| padding != 0)
    {
        return malformed("the padding of a packed list is not zero");
    }
    Ok((List::new(keys, types(&runs, count)?, blocks), own_fields, sizes, name))
}

impl Stored for List {
    const KIND: Kind = Kind(Family::Tfhe, Item::List);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        encode(self, &[], sink)
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        let (list, (), sizes, form) = decode(head, |_| Ok(()))?;
        let own =
            [("values", list.len().to_string()), ("types", list.types.to_string()), ("form", form.into())];
        Ok(Packed::new(sizes, facts(&list.keys.params, own), move || Ok(list)))
    }
}

impl Stored for EncryptedText {
    const KIND: Kind = Kind(Family::Tfhe, Item::Text);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        encode(&self.bytes, &[self.is_padded.into()], sink)
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        let (list, is_padded, sizes, form) =
            decode(head, |fields| Ok(fields.number("flag for padding", 1)? == 1))?;
        let length = if is_padded { format!("hidden, up to {}", list.len()) } else { list.len().to_string() };
        let facts = facts(&list.keys.params, [("length", length), ("form", form.into())]);
        let text = Self::from_list(list).map_err(|error| Error::Format(error.to_string()))?;
        Ok(Packed::new(sizes, facts, move || Ok(Self { is_padded, ..text })))
    }
}

impl Stored for EncryptedArray {
    const KIND: Kind = Kind(Family::Tfhe, Item::Array);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let head = [type_word(self.ty()) as usize, self.shape().len()];
        encode(
            &self.elements,
            &head.iter().chain(self.shape()).map(|&field| field as u64).collect::<Vec<_>>(),
            sink,
        )
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        let own_fields = |fields: &mut Fields| {
            Ok((
                read_type(fields.number("type", u32::MAX as usize)? as u32)?,
                fields.sizes("axes", MAX_AXES)?,
            ))
        };
        let (list, (ty, shape), sizes, form) = decode(head, own_fields)?;
        let own = [("type", ty.to_string()), ("shape", format!("{shape:?}")), ("form", form.into())];
        let facts = facts(&list.keys.params, own);
        let array = Self::from_list(ty, &shape, list).map_err(|error| Error::Format(error.to_string()))?;
        Ok(Packed::new(sizes, facts, move || Ok(array)))
    }
}

/// The two keys in a packing key's body.
fn sections(params: &Params) -> ([Layout; 2], Sizes) {
    let size = params.packing_size();
    let layouts = [
        Layout { streams: N, per_stream: DIGITS.levels, mask: RANK * size, body: size },
        Layout { streams: params.unpacking_shape().entries(), per_stream: 2, mask: N, body: N },
    ];
    let bytes = |seeded: bool| layouts.iter().map(|layout| 8 * layout.words(seeded) as u64).sum();
    (layouts, Sizes { body: bytes(true), expansion: bytes(false) })
}

impl Stored for PackingKey {
    const KIND: Kind = Kind(Family::Tfhe, Item::PackingKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let ([packing, unpacking], sizes) = sections(self.params());
        sink.start(&self.keys.id, describe(self.params()).bytes(self.masks.as_flattened()), sizes.body)?;
        packing.write(sink, true, self.packing.words())?;
        unpacking.write(sink, true, self.unpacking.bootstrap())
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let keys = key_set(&mut head)?;
        let masks = [head.fields.bytes()?, head.fields.bytes()?];
        let ([packing, unpacking], sizes) = sections(&keys.params);
        let bodies = head
            .body(sizes, |body| Ok((body.words(packing.words(true))?, body.words(unpacking.words(true))?)))?;
        Ok(Packed::new(sizes, facts(&keys.params, []), move || {
            let packing =
                PackKey::new(keys.params.packing_size(), packing.expand(Some(&masks[0]), bodies.0)?)?;
            let unpacking = HostKey::without_keyswitch(
                keys.params.unpacking_shape(),
                unpacking.expand(Some(&masks[1]), bodies.1)?,
            )?;
            Ok(Self { keys, packing: Arc::new(packing), unpacking: Arc::new(unpacking), masks })
        }))
    }
}
