//! The files of ciphertexts. They make no claim about a block's range or noise: every block counts as clean.

use lockstep_reference::squash::DIMENSION;
use lockstep_reference::tfhe::{LARGE, N};

use super::{Layout, describe, facts, key_set, pack_pair, unpack_pair};
use crate::Result;
use crate::fallible::collect;
use crate::format::sealed::Stored;
use crate::format::{Family, Fields, Head, Item, Kind, Packed, Record, Sink, Sizes, malformed};
use crate::tfhe::ciphertext::{Form, KeySet, RawCiphertext, expect_type, typed};
use crate::tfhe::dynamic::Dynamic;
use crate::tfhe::radix::{MAX_BITS, Type};
use crate::tfhe::squash::RawSquashed;
use crate::tfhe::{Ciphertext, Plain, Squashed, public_key};

fn describe_value(keys: &KeySet, ty: Type) -> Record {
    let mut record = describe(&keys.params);
    record.number(ty.bits() as u64).number(ty.is_signed().into());
    record
}

fn value_type(fields: &mut Fields) -> Result<Type> {
    match (fields.number("width", MAX_BITS)?, fields.number("sign", 1)? == 1) {
        (1, false) => Ok(Type::BOOL),
        (bits @ 2.., signed) if bits % 2 == 0 => Type::integer(bits, signed),
        (bits, _) => malformed(format!("no type has that sign and a width of {bits}")),
    }
}

/// The blocks of a value under the large key.
fn blocks(ty: Type) -> Layout {
    Layout { streams: 1, per_stream: ty.digits(), mask: N, body: 1 }
}

impl Form {
    /// Its number in a file, and its name.
    fn label(self) -> (u64, &'static str) {
        match self {
            Self::Whole => (0, "whole"),
            Self::Seeded(_) => (1, "seeded"),
            Self::Compact => (2, "compact"),
            Self::Compressed => (3, "compressed"),
        }
    }

    fn sizes(self, keys: &KeySet, ty: Type) -> Sizes {
        let small_words = ty.digits() * keys.params.shape().small();
        let (body, expanded_words) = match self {
            Self::Whole => (8 * ty.digits() * LARGE, 0),
            Self::Seeded(_) => (8 * ty.digits(), ty.digits() * LARGE),
            Self::Compact => (8 * (N + ty.digits()), ty.digits() * LARGE),
            Self::Compressed => (3 * small_words.div_ceil(2), small_words),
        };
        Sizes { body: body as u64, expansion: 8 * expanded_words as u64 }
    }
}

/// Two words of a compressed ciphertext, or its odd last one, in three bytes.
fn pack(pair: &[u64]) -> [u8; 3] {
    pack_pair([pair[0], pair.get(1).copied().unwrap_or(0)].map(|word| (word >> 48) as u16))
}

fn unpack(bytes: &[u8; 3]) -> [u64; 2] {
    unpack_pair(bytes).map(|word| u64::from(word) << 48)
}

impl Stored for RawCiphertext {
    const KIND: Kind = Kind(Family::Tfhe, Item::Ciphertext);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let keys = self.keys.clone()?;
        let ty = self.ty;
        self.check(&keys)?;
        let mut record = describe_value(&keys, ty);
        record.number(self.form.label().0).bytes(if let Form::Seeded(seed) = &self.form {
            seed
        } else {
            &[]
        });
        sink.start(&keys.id, &record, self.form.sizes(&keys, ty).body)?;
        match self.form {
            Form::Whole => sink.words(&self.words),
            Form::Seeded(_) => blocks(ty).write(sink, true, &self.words),
            Form::Compact => {
                sink.words(&self.words[..N]).and_then(|()| blocks(ty).write(sink, true, &self.words))
            }
            Form::Compressed => sink.words(&self.words.chunks(2).flat_map(pack).collect::<Vec<_>>()),
        }
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let keys = key_set(&mut head)?;
        let ty = value_type(&mut head.fields)?;
        let form = match head.fields.number("form", 3)? {
            0 => Form::Whole,
            1 => Form::Seeded(head.fields.bytes()?),
            2 => Form::Compact,
            _ => Form::Compressed,
        };
        let sizes = form.sizes(&keys, ty);
        let facts = facts(&keys.params, [("type", ty.to_string()), ("form", form.label().1.into())]);
        let ciphertext = move |words| Self { keys: Ok(keys), form, ty, words };
        if form == Form::Compressed {
            let bytes: Vec<u8> = head.body(sizes, |body| body.words(sizes.body as usize))?;
            let count = ty.digits() * keys.params.shape().small();
            if count % 2 == 1 && bytes.last_chunk().is_some_and(|last| unpack(last)[1] != 0) {
                return malformed("the padding of a compressed ciphertext is not zero");
            }
            let expand = move || collect(count, bytes.as_chunks().0.iter().flat_map(unpack)).map(ciphertext);
            return Ok(Packed::new(sizes, facts, expand));
        }
        let stored: Vec<u64> = head.body(sizes, |body| body.words(sizes.body as usize / 8))?;
        Ok(Packed::new(sizes, facts, move || match form {
            Form::Seeded(seed) => blocks(ty).expand(Some(&seed), stored).map(ciphertext),
            Form::Compact => public_key::expand_compact(&stored[..N], &stored[N..]).map(ciphertext),
            _ => Ok(ciphertext(stored)),
        }))
    }
}

impl Stored for Ciphertext<Dynamic> {
    const KIND: Kind = RawCiphertext::KIND;

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        self.raw.encode(sink)
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        Ok(RawCiphertext::decode(head)?.and_then(|raw| Ok(Self::new(raw))))
    }
}

impl<T: Plain> Stored for Ciphertext<T> {
    const KIND: Kind = RawCiphertext::KIND;

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        self.raw.encode(sink)
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        Ok(RawCiphertext::decode(head)?.and_then(typed))
    }
}

impl Stored for RawSquashed {
    const KIND: Kind = Kind(Family::Tfhe, Item::Squashed);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        sink.start(&self.keys.id, &describe_value(&self.keys, self.ty), 16 * self.words.len() as u64)?;
        sink.words(&self.words)
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let keys = key_set(&mut head)?;
        let ty = value_type(&mut head.fields)?;
        let count = ty.digits().div_ceil(2) * (DIMENSION + 1);
        let sizes = Sizes { body: 16 * count as u64, expansion: 0 };
        let words = head.body(sizes, |body| body.words(count))?;
        Ok(Packed::new(sizes, facts(&keys.params, [("type", ty.to_string())]), move || {
            Ok(Self { keys, ty, words })
        }))
    }
}

impl<T: Plain> Stored for Squashed<T> {
    const KIND: Kind = RawSquashed::KIND;

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        self.raw.encode(sink)
    }

    fn decode(head: Head<'_>) -> Result<Packed<Self>> {
        Ok(RawSquashed::decode(head)?.and_then(|raw| expect_type(raw.ty, T::TYPE).map(|()| Self::new(raw))))
    }
}
