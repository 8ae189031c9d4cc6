//! TFHE's parameters, keys and ciphertexts as files.

mod ciphertexts;
mod keys;
mod lists;

use bytemuck::Pod;
use lockstep_reference::cpu::Workers;
use lockstep_reference::tfhe::{self, MAX_DIMENSION, Shape};
use rayon::prelude::*;

use super::Params;
use super::ciphertext::KeySet;
use super::radix::{MAX_BITS, Type};
use crate::Result;
use crate::fallible::zeros;
use crate::format::sealed::Stored;
use crate::format::{
    Facts, Family, Head, Item, Kind, Packed, Record, Sink, Sizes, malformed, refuse_insecure,
};
use crate::random::Seed;

const KINDS: [tfhe::Kind; 2] = [tfhe::Kind::Classic, tfhe::Kind::MultiBit];

/// The flag beside a signed type's width.
const SIGNED: u32 = 1 << 16;

/// A type as lists, arrays and programs store it: its width, and the flag if it is signed.
pub(super) fn type_word(ty: Type) -> u32 {
    ty.bits() as u32 | if ty.is_signed() { SIGNED } else { 0 }
}

pub(super) fn read_type(word: u32) -> Result<Type> {
    let ty =
        if word == 1 { Ok(Type::BOOL) } else { Type::integer((word & !SIGNED) as usize, word & SIGNED != 0) };
    ty.or_else(|_| malformed(format!("a type is neither bool nor of an even width up to {MAX_BITS}")))
}

/// The top 12 bits of two words, in three bytes.
fn pack_pair([first, second]: [u16; 2]) -> [u8; 3] {
    let [low, middle, high, _] = (u32::from(first >> 4) | u32::from(second >> 4) << 12).to_le_bytes();
    [low, middle, high]
}

fn unpack_pair(&[low, middle, high]: &[u8; 3]) -> [u16; 2] {
    let bits = u32::from_le_bytes([low, middle, high, 0]);
    [bits, bits >> 12].map(|bits| (bits << 4) as u16)
}

/// Starts a description with the parameters, as every file does.
fn describe(params: &Params) -> Record {
    let shape = params.shape();
    let mut record = Record::default();
    record.number((shape.kind == KINDS[1]).into()).number(shape.dimension as u64);
    record
}

/// The parameters, and then an item's own facts.
fn facts(params: &Params, own: impl IntoIterator<Item = (&'static str, String)>) -> Facts {
    [("parameters", params.to_string())].into_iter().chain(own).collect()
}

/// Reads the parameters with which a description starts.
fn key_set(head: &mut Head<'_>) -> Result<KeySet> {
    let kind = KINDS[head.fields.number("kind of bootstrap", 1)?];
    let dimension = head.fields.number("size of the small key", MAX_DIMENSION)?;
    let Some(params) = Params::of(Shape { kind, dimension }) else {
        return malformed(format!("no parameter set of this kind has a small key of {dimension} bits"));
    };
    head.note_security(params.is_secure());
    Ok(KeySet { id: head.id, params })
}

impl Stored for Params {
    const KIND: Kind = Kind(Family::Tfhe, Item::Params);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        refuse_insecure(self.is_secure())?;
        sink.start(&[0; 32], &describe(self), 0)
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params = key_set(&mut head)?.params;
        refuse_insecure(params.is_secure())?;
        head.body(Sizes::default(), |_| Ok(()))?;
        Ok(Packed::new(Sizes::default(), facts(&params, []), move || Ok(params)))
    }
}

/// The layout of a list of LWE or GLWE ciphertexts. If their masks grow from a seed, a file holds only their bodies.
#[derive(Clone, Copy)]
struct Layout {
    /// The streams of the seed that are used.
    streams: usize,
    /// The ciphertexts that each stream gives masks to.
    per_stream: usize,
    /// The words in a mask.
    mask: usize,
    /// The words in a body.
    body: usize,
}

impl Layout {
    /// The words that a file holds.
    fn words(self, seeded: bool) -> usize {
        self.streams * self.per_stream * (self.body + if seeded { 0 } else { self.mask })
    }

    fn write<W: Pod>(self, sink: &mut Sink<'_>, seeded: bool, words: &[W]) -> Result<()> {
        let first = if seeded { self.mask } else { 0 };
        words.chunks(self.mask + self.body).try_for_each(|ciphertext| sink.words(&ciphertext[first..]))
    }

    /// The whole ciphertexts, from what their file holds.
    fn expand<W: Pod + Default + Send + Sync>(
        self,
        seed: Option<&[u8; 32]>,
        stored: Vec<W>,
    ) -> Result<Vec<W>> {
        let Some(seed) = seed.map(Seed::public) else { return Ok(stored) };
        let mut words = zeros(self.words(false))?;
        let width = self.mask + self.body;
        let fill = |(stream, words): (usize, &mut [W])| {
            let mut masks = seed.stream(stream);
            let bodies = stored[stream * self.per_stream * self.body..].chunks(self.body);
            for (ciphertext, body) in words.chunks_mut(width).zip(bodies) {
                masks.fill(&mut ciphertext[..self.mask]);
                ciphertext[self.mask..].copy_from_slice(body);
            }
        };
        if self.streams == 1 {
            fill((0, &mut words));
        } else {
            Workers::new(0)?.run(|| {
                words.par_chunks_mut(self.per_stream * width).enumerate().for_each(fill);
                Ok(())
            })?;
        }
        Ok(words)
    }
}
