//! What any file holds.

use std::io::Read;

use crate::format::sealed::Stored;
use crate::format::{Family, Head, Item, Kind, malformed};
use crate::rlwe::{self, Scheme};
use crate::tfhe::hidden::{Encrypted, Wide};
use crate::{Result, bfv, ckks, tfhe};

type Facts = Vec<(&'static str, String)>;

/// Reads and checks a whole file of any kind, and describes it. Nothing secret is shown. `size` is the stream's, if known.
pub fn inspect(stream: &mut dyn Read, size: Option<u64>) -> Result<Facts> {
    let head = Head::read(stream, size)?;
    let mut all = vec![
        ("kind", head.kind.to_string()),
        ("version", head.version.to_string()),
        ("bytes", head.size.to_string()),
    ];
    if head.kind.1 != Item::Params {
        all.push(("key set", blake3::Hash::from(head.id).to_string()));
    }
    all.extend(match head.kind {
        Kind(Family::Tfhe, Item::Params) => facts::<tfhe::Params>(head),
        Kind(Family::Tfhe, Item::ClientKey) => facts::<tfhe::ClientKey>(head),
        Kind(Family::Tfhe, Item::PublicKey) => facts::<tfhe::PublicKey>(head),
        Kind(Family::Tfhe, Item::ServerKey) => facts::<tfhe::ServerKey>(head),
        Kind(Family::Tfhe, Item::Ciphertext) => facts::<Encrypted>(head),
        Kind(Family::Tfhe, Item::Squashed) => facts::<Wide>(head),
        Kind(Family::Bfv, _) => ring_facts::<bfv::Params>(head),
        Kind(Family::Ckks, _) => ring_facts::<ckks::Params>(head),
    }?);
    Ok(all)
}

fn ring_facts<S: Scheme>(head: Head<'_>) -> Result<Facts> {
    match head.kind.1 {
        Item::Params => facts::<S>(head),
        Item::ClientKey => facts::<rlwe::ClientKey<S>>(head),
        Item::PublicKey => facts::<rlwe::PublicKey<S>>(head),
        Item::ServerKey => facts::<rlwe::ServerKey<S>>(head),
        Item::Ciphertext => facts::<rlwe::Ciphertext<S>>(head),
        Item::Squashed => malformed(format!("there is no such thing as a {}", head.kind)),
    }
}

fn facts<T: Stored>(head: Head<'_>) -> Result<Facts> {
    T::decode(head).map(|item| item.facts())
}
