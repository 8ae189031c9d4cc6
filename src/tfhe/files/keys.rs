//! The files of the three keys.

use std::sync::Arc;

use lockstep_reference::squash::{self, PARTS, SquashKey};
use lockstep_reference::tfhe::{HostKey, N, Shape};
use zeroize::Zeroizing;

use super::{Seeded, describe, key_set};
use crate::format::sealed::Stored;
use crate::format::{Family, Head, Item, Kind, Sink};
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

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let keys = key_set(&mut head)?;
        let mut bits = Zeroizing::new(vec![0; Secrets::lengths(&keys.params).iter().sum()]);
        head.body(bits.len() as u64, |body| body.fill(&mut bits))?;
        Secrets::new(keys, &bits).map(Self::with)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.params.facts()
    }
}

const PUBLIC: Seeded = Seeded { streams: 1, each: 1, mask: N, body: N };

impl Stored for PublicKey {
    const KIND: Kind = Kind(Family::Tfhe, Item::PublicKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        sink.start(&self.keys.id, describe(self.params()).bytes(&self.masks), 8 * N as u64)?;
        PUBLIC.write(sink, true, &self.zero)
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (keys, masks) = (key_set(&mut head)?, head.fields.bytes()?);
        let body = head.body(8 * N as u64, |body| body.words(N))?;
        Ok(Self { keys, masks, zero: PUBLIC.expand(Some(&masks), body)?.into() })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.params().facts()
    }
}

/// The forms of a server key, by their numbers.
const FORMS: [&str; 3] = ["whole", "seeded", "seeded, with squashing"];

fn form(parts: &Parts) -> usize {
    usize::from(parts.masks.is_some()) + usize::from(parts.squashing.is_some())
}

/// The keyswitch, the bootstrap and the squashing key, and the bytes that they take in a form.
fn sections(shape: Shape, form: usize) -> ([Seeded; 3], u64) {
    let squashing = if form == 2 { shape.entries() * squash::rows(shape.kind) } else { 0 };
    let sections = [
        Seeded { streams: N, each: shape.kind.keyswitch().levels, mask: shape.dimension, body: 1 },
        Seeded { streams: shape.entries(), each: 2, mask: N, body: N },
        Seeded { streams: squashing, each: 1, mask: (PARTS - 1) * N, body: N },
    ];
    (
        sections,
        sections.iter().zip([8, 8, 16]).map(|(section, bytes)| bytes * section.words(form > 0) as u64).sum(),
    )
}

impl Stored for ServerKey {
    const KIND: Kind = Kind(Family::Tfhe, Item::ServerKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let parts = self.made.as_ref().map_err(Error::clone)?;
        let (([keyswitch, bootstrap, squashing], length), seeded) =
            (sections(self.params.shape(), form(parts)), parts.masks.is_some());
        let seeds = parts.masks.as_slice().as_flattened().as_flattened();
        sink.start(&parts.keys.id, describe(&self.params).number(form(parts) as u64).bytes(seeds), length)?;
        keyswitch.write(sink, seeded, parts.host.keyswitch())?;
        bootstrap.write(sink, seeded, parts.host.bootstrap())?;
        parts.squashing.iter().try_for_each(|key| squashing.write(sink, seeded, key.words()))
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (keys, form) = (key_set(&mut head)?, head.fields.number("form", FORMS.len() - 1)?);
        let masks = if form > 0 {
            Some([head.fields.bytes()?, head.fields.bytes()?, head.fields.bytes()?])
        } else {
            None
        };
        let (shape, seed) = (keys.params.shape(), |i: usize| masks.as_ref().map(|seeds| &seeds[i]));
        let (sections, length) = sections(shape, form);
        let [first, second, third] = sections.map(|section| section.words(form > 0));
        let stored =
            head.body(length, |body| Ok((body.words(first)?, body.words(second)?, body.words(third)?)))?;
        let bootstrap = sections[1].expand(seed(1), stored.1)?;
        let host = Arc::new(HostKey::new(shape, sections[0].expand(seed(0), stored.0)?, bootstrap)?);
        let squashing = match form {
            2 => Some(Arc::new(SquashKey::new(shape, sections[2].expand(seed(2), stored.2)?)?)),
            _ => None,
        };
        Ok(Self { params: keys.params, made: Ok(Parts { keys, host, squashing, masks }) })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.params
            .facts()
            .into_iter()
            .chain(self.made.iter().map(|parts| ("form", FORMS[form(parts)].into())))
            .collect()
    }
}
