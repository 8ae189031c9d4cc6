//! The files of ciphertexts. They make no claim about a block's range or noise: every block counts as clean.

use lockstep_reference::squash::DIMENSION;
use lockstep_reference::tfhe::{LARGE, N};

use super::{Seeded, describe, key_set};
use crate::format::sealed::Stored;
use crate::format::{Family, Fields, Head, Item, Kind, Record, Sink, malformed};
use crate::tfhe::ciphertext::{Encrypted, Form, KeySet, expect_type, typed};
use crate::tfhe::compress::BITS;
use crate::tfhe::radix::{MAX_BITS, Type};
use crate::tfhe::squash::Wide;
use crate::tfhe::{Ciphertext, Plain, Squashed, public_key};
use crate::{Error, Result};

fn describe_value(keys: &KeySet, ty: Type) -> Record {
    let mut record = describe(&keys.params);
    record.number(ty.bits() as u64).number(ty.is_signed().into());
    record
}

fn value_type(fields: &mut Fields) -> Result<Type> {
    match (fields.number("width", MAX_BITS)?, fields.number("sign", 1)? == 1) {
        (1, false) => Ok(Type::BOOL),
        (bits @ 2.., signed) if bits % 2 == 0 => Ok(Type::integer(bits, signed)),
        (bits, _) => malformed(format!("no type has that sign and a width of {bits}")),
    }
}

fn fresh(ty: Type) -> Seeded {
    Seeded { streams: 1, each: ty.digits(), mask: N, body: 1 }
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

    /// The bytes in a body.
    fn length(self, keys: &KeySet, ty: Type) -> usize {
        match self {
            Self::Whole => 8 * ty.digits() * LARGE,
            Self::Seeded(_) => 8 * ty.digits(),
            Self::Compact => 8 * (N + ty.digits()),
            Self::Compressed => 3 * (ty.digits() * keys.params.shape().small()).div_ceil(2),
        }
    }
}

/// The top 12 bits of two words, in three bytes.
fn pack(pair: &[u64]) -> [u8; 3] {
    let [low, middle, high, ..] =
        pair.iter().rfold(0, |bits, word| bits << BITS | word >> (64 - BITS)).to_le_bytes();
    [low, middle, high]
}

fn unpack(&[low, middle, high]: &[u8; 3]) -> [u64; 2] {
    let bits = u64::from(u32::from_le_bytes([low, middle, high, 0]));
    [bits, bits >> BITS].map(|bits| bits << (64 - BITS))
}

impl Stored for Encrypted {
    const KIND: Kind = Kind(Family::Tfhe, Item::Ciphertext);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let (keys, ty) = (self.keys.ok_or(Error::NoRandomness)?, self.ty);
        self.check(&keys)?;
        let mut record = describe_value(&keys, ty);
        record.number(self.form.label().0).bytes(if let Form::Seeded(seed) = &self.form {
            seed
        } else {
            &[]
        });
        sink.start(&keys.id, &record, self.form.length(&keys, ty) as u64)?;
        match self.form {
            Form::Whole => sink.words(&self.words),
            Form::Seeded(_) => fresh(ty).write(sink, true, &self.words),
            Form::Compact => {
                sink.words(&self.words[..N]).and_then(|()| fresh(ty).write(sink, true, &self.words))
            }
            Form::Compressed => sink.words(&self.words.chunks(2).flat_map(pack).collect::<Vec<_>>()),
        }
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (keys, ty) = (key_set(&mut head)?, value_type(&mut head.fields)?);
        let form = match head.fields.number("form", 3)? {
            0 => Form::Whole,
            1 => Form::Seeded(head.fields.bytes()?),
            2 => Form::Compact,
            _ => Form::Compressed,
        };
        let length = form.length(&keys, ty);
        let bytes: Vec<u8> = head.body(length as u64, |body| body.words(length))?;
        let stored = || bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect::<Vec<_>>();
        let words = match form {
            Form::Whole => stored(),
            Form::Seeded(seed) => fresh(ty).expand(Some(&seed), stored())?,
            Form::Compact => public_key::blocks(&stored()[..N], &stored()[N..]),
            Form::Compressed => {
                let mut words: Vec<_> = bytes.as_chunks().0.iter().flat_map(unpack).collect();
                if words
                    .split_off(ty.digits() * keys.params.shape().small())
                    .iter()
                    .any(|&padding| padding != 0)
                {
                    return malformed("the padding of a compressed ciphertext is not zero");
                }
                words
            }
        };
        Ok(Self { keys: Some(keys), form, ty, words })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let own = [("type", self.ty.to_string()), ("form", self.form.label().1.into())];
        self.keys.iter().flat_map(|keys| keys.params.facts()).chain(own).collect()
    }
}

impl<T: Plain> Stored for Ciphertext<T> {
    const KIND: Kind = Encrypted::KIND;

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        self.raw.encode(sink)
    }

    fn decode(head: Head<'_>) -> Result<Self> {
        typed(Encrypted::decode(head)?)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.raw.facts()
    }
}

impl Stored for Wide {
    const KIND: Kind = Kind(Family::Tfhe, Item::Squashed);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        sink.start(&self.keys.id, &describe_value(&self.keys, self.ty), 16 * self.words.len() as u64)?;
        sink.words(&self.words)
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (keys, ty) = (key_set(&mut head)?, value_type(&mut head.fields)?);
        let count = ty.digits().div_ceil(2) * (DIMENSION + 1);
        Ok(Self { keys, ty, words: head.body(16 * count as u64, |body| body.words(count))? })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        [self.keys.params.facts(), vec![("type", self.ty.to_string())]].concat()
    }
}

impl<T: Plain> Stored for Squashed<T> {
    const KIND: Kind = Wide::KIND;

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        self.raw.encode(sink)
    }

    fn decode(head: Head<'_>) -> Result<Self> {
        let raw = Wide::decode(head)?;
        expect_type(raw.ty, T::TYPE).map(|()| Self::new(raw))
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.raw.facts()
    }
}
