//! The files of the three keys.

use std::sync::Arc;

use lockstep_reference::squash::{self, PARTS, SquashKey};
use lockstep_reference::tfhe::{HostKey, N, Shape};
use zeroize::Zeroizing;

use super::{Layout, describe, facts, key_set};
use crate::format::sealed::Stored;
use crate::format::{Family, Head, Item, Kind, Packed, Sink, Sizes};
use crate::tfhe::client_key::{Secrets, as_bytes, secret_bits};
use crate::tfhe::server_key::Parts;
use crate::tfhe::{ClientKey, PublicKey, ServerKey};
use crate::{Error, Result};

impl Stored for ClientKey {
    const KIND: Kind = Kind(Family::Tfhe, Item::ClientKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let bits = as_bytes(&secret_bits(self)?);
        sink.start(&self.secrets()?.keys.id, &describe(&self.params), bits.len() as u64)?;
        sink.words(&bits)
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let keys = key_set(&mut head)?;
        let mut bits = Zeroizing::new(vec![0; Secrets::lengths(&keys.params).iter().sum()]);
        let sizes = Sizes { body: bits.len() as u64, expansion: 8 * bits.len() as u64 };
        head.body(sizes, |body| body.fill(&mut bits))?;
        // The secrets are small, and making them is what checks them.
        let secrets = Secrets::new(keys, &bits)?;
        Ok(Packed::new(sizes, facts(&keys.params, []), || Ok(Self::with(secrets))))
    }
}

const PUBLIC: Layout = Layout { streams: 1, per_stream: 1, mask: N, body: N };

impl Stored for PublicKey {
    const KIND: Kind = Kind(Family::Tfhe, Item::PublicKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        sink.start(&self.keys.id, describe(self.params()).bytes(&self.masks), 8 * N as u64)?;
        PUBLIC.write(sink, true, &self.zero)
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let keys = key_set(&mut head)?;
        let masks = head.fields.bytes()?;
        let sizes = Sizes { body: 8 * N as u64, expansion: 8 * PUBLIC.words(false) as u64 };
        let body = head.body(sizes, |body| body.words(N))?;
        Ok(Packed::new(sizes, facts(&keys.params, []), move || {
            Ok(Self { keys, masks, zero: PUBLIC.expand(Some(&masks), body)?.into() })
        }))
    }
}

/// How much of a server key its file holds, by its number there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Whole = 0,
    Seeded = 1,
    SeededWithSquashing = 2,
}

impl Form {
    const ALL: [Self; 3] = [Self::Whole, Self::Seeded, Self::SeededWithSquashing];

    fn of(parts: &Parts) -> Self {
        match (&parts.masks, &parts.squashing) {
            (None, _) => Self::Whole,
            (Some(_), None) => Self::Seeded,
            (Some(_), Some(_)) => Self::SeededWithSquashing,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Seeded => "seeded",
            Self::SeededWithSquashing => "seeded, with squashing",
        }
    }
}

/// The three keys in a server key's body. The last is empty unless the form has it.
struct Sections {
    keyswitch: Layout,
    bootstrap: Layout,
    squashing: Layout,
    seeded: bool,
}

impl Sections {
    fn new(shape: Shape, form: Form) -> Self {
        let squashing_rows = if form == Form::SeededWithSquashing { squash::rows(shape.kind) } else { 0 };
        Self {
            keyswitch: Layout {
                streams: N,
                per_stream: shape.kind.keyswitch().levels,
                mask: shape.dimension,
                body: 1,
            },
            bootstrap: Layout { streams: shape.entries(), per_stream: 2, mask: N, body: N },
            squashing: Layout {
                streams: shape.entries() * squashing_rows,
                per_stream: 1,
                mask: (PARTS - 1) * N,
                body: N,
            },
            seeded: form != Form::Whole,
        }
    }

    fn sizes(&self) -> Sizes {
        let bytes = |seeded: bool| {
            let words = |layout: Layout| layout.words(seeded) as u64;
            8 * (words(self.keyswitch) + words(self.bootstrap)) + 16 * words(self.squashing)
        };
        Sizes { body: bytes(self.seeded), expansion: if self.seeded { bytes(false) } else { 0 } }
    }
}

impl Stored for ServerKey {
    const KIND: Kind = Kind(Family::Tfhe, Item::ServerKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let parts = self.made.as_ref().map_err(Error::clone)?;
        let form = Form::of(parts);
        let sections = Sections::new(self.params.shape(), form);
        let seeds = parts.masks.as_slice().as_flattened().as_flattened();
        sink.start(
            &parts.keys.id,
            describe(&self.params).number(form as u64).bytes(seeds),
            sections.sizes().body,
        )?;
        sections.keyswitch.write(sink, sections.seeded, parts.host.keyswitch())?;
        sections.bootstrap.write(sink, sections.seeded, parts.host.bootstrap())?;
        parts
            .squashing
            .iter()
            .try_for_each(|key| sections.squashing.write(sink, sections.seeded, key.words()))
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let keys = key_set(&mut head)?;
        let shape = keys.params.shape();
        let form = Form::ALL[head.fields.number("form", Form::ALL.len() - 1)?];
        let sections = Sections::new(shape, form);
        let masks = if sections.seeded {
            Some([head.fields.bytes()?, head.fields.bytes()?, head.fields.bytes()?])
        } else {
            None
        };
        let (keyswitch, bootstrap, squashing) = head.body(sections.sizes(), |body| {
            let count = |layout: Layout| layout.words(sections.seeded);
            Ok((
                body.words(count(sections.keyswitch))?,
                body.words(count(sections.bootstrap))?,
                body.words(count(sections.squashing))?,
            ))
        })?;
        Ok(Packed::new(sections.sizes(), facts(&keys.params, [("form", form.name().into())]), move || {
            let seed = |i: usize| masks.as_ref().map(|seeds| &seeds[i]);
            let bootstrap = sections.bootstrap.expand(seed(1), bootstrap)?;
            let keyswitch = sections.keyswitch.expand(seed(0), keyswitch)?;
            let host = Arc::new(HostKey::new(shape, keyswitch, bootstrap)?);
            let squashing = match form {
                Form::SeededWithSquashing => {
                    Some(Arc::new(SquashKey::new(shape, sections.squashing.expand(seed(2), squashing)?)?))
                }
                _ => None,
            };
            Ok(Self { params: keys.params, made: Ok(Parts { keys, host, squashing, masks }) })
        }))
    }
}
