//! A server key as a file.

use std::path::Path;
use std::sync::Arc;

use lockstep_reference::rns::MAX_TERMS;

use super::{StoredPairs, describe, facts, read_params};
use crate::format::sealed::Stored;
use crate::format::{
    FIRST_VERSION, Head, Item, KeyId, Kind, Packed, Replace, Sink, Transaction, Version, malformed,
};
use crate::rlwe::chain::Chain;
use crate::rlwe::gadget::Gadget;
use crate::rlwe::key_layout::{KeyLayout, KeyShape};
use crate::rlwe::server_key::{Parts, switching_key};
use crate::rlwe::{ClientKey, Progress, Rotation, Scheme, ServerKey};
use crate::{Error, Result};

/// The most switching keys in a file. One of the second version has fewer, since it says more of each.
const MAX_SWITCHES: [usize; 2] = [4096, 3072];

fn version(layout: &KeyLayout, chain: &Chain) -> Version {
    if layout.is_whole(chain) { FIRST_VERSION } else { 2 }
}

/// Writes all that comes before the keys' pairs.
fn start<S: Scheme>(sink: &mut Sink<'_>, params: &S, id: &KeyId, layout: &KeyLayout) -> Result<()> {
    let chain = params.chain();
    let most = MAX_SWITCHES[usize::from(!layout.is_whole(chain))];
    if layout.limbs.len() > most {
        return Err(Error::Invalid(format!("a file holds {most} switching keys; use fewer rotations")));
    }
    let mut record = describe(params);
    record.list(&layout.limbs.keys().map(|&galois| galois.into()).collect::<Vec<_>>());
    if !layout.is_whole(chain) {
        record.list(&layout.limbs.values().map(|&limbs| limbs as u64).collect::<Vec<_>>());
        record.number(layout.rotations.digit_limbs as u64);
        record.list(&layout.rotations.special.iter().map(|&prime| prime.into()).collect::<Vec<_>>());
    }
    sink.start(id, &record, layout.size(chain).file_bytes)
}

/// The shapes of a bootstrap's keys follow from the parameters, so no file can give the sparse secret's a larger modulus.
fn read_layout<S: Scheme>(head: &mut Head<'_>, params: &S) -> Result<KeyLayout> {
    let chain = params.chain();
    let most = MAX_SWITCHES[usize::from(head.version > FIRST_VERSION)];
    let elements = head.fields.list("switching keys", most)?;
    let is_element = |&galois: &u64| galois % 2 == 1 && galois < 2 * chain.size as u64;
    if elements.first() != Some(&1)
        || !elements.is_sorted_by(|a, b| a < b)
        || !elements.iter().all(is_element)
    {
        return malformed("the Galois elements are not odd numbers under 2N that rise from 1");
    }
    let elements = elements.into_iter().map(|galois| galois as u32);
    if head.version == FIRST_VERSION {
        return Ok(KeyLayout::whole(params, elements));
    }
    let limbs = head.fields.list("levels", most)?;
    let is_level = |limbs: &u64| (1..=params.most_limbs() as u64).contains(limbs);
    if limbs.len() != elements.len() || limbs[0] != chain.limbs as u64 || !limbs[1..].iter().all(is_level) {
        return malformed("the keys' levels are not the parameters'");
    }
    let highest = limbs[1..].iter().copied().max().unwrap_or(1);
    let digit_limbs = head.fields.number("size of a digit", MAX_TERMS)?;
    let special = head.fields.list("special primes", MAX_TERMS)?;
    let is_spare = |(i, prime): (usize, &u64)| {
        (highest..(chain.limbs + chain.special) as u64).contains(prime) && !special[..i].contains(prime)
    };
    let rotations = Gadget { digit_limbs, special: special.iter().map(|&prime| prime as u32).collect() };
    if digit_limbs == 0
        || !special.iter().enumerate().all(is_spare)
        || rotations.margin(chain, highest as usize) < 0
    {
        return malformed("the special primes are not unused ones that are as large as a digit");
    }
    let limbs = elements.zip(limbs.into_iter().map(|limbs| limbs as usize)).collect();
    let layout = KeyLayout { limbs, rotations, bootstrap: params.bootstrap_layout() };
    if layout.is_whole(chain) {
        malformed("a server key with whole keys has format version 1")
    } else {
        Ok(layout)
    }
}

impl<S: Scheme> Stored for ServerKey<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::ServerKey);

    fn lowest_version(&self) -> Version {
        self.made.as_ref().map_or(FIRST_VERSION, |parts| version(&parts.layout, self.params.chain()))
    }

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let Parts { id, layout, switches } = &**self.made.as_ref().map_err(Error::clone)?;
        start(sink, &self.params, id, layout)?;
        switches.iter().try_for_each(|pairs| pairs.write(self.params.chain(), sink))
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params: S = read_params(&mut head)?;
        let (id, chain) = (head.id, params.chain());
        let layout = read_layout(&mut head, &params)?;
        let groups = layout.shapes(chain).map(|key| (key.basis(), key.digits()));
        let stored = StoredPairs::read(head, chain, groups.collect(), true)?;
        let mut facts = facts(&params);
        facts.push(("switching keys", layout.shapes(chain).count().to_string()));
        Ok(Packed::new(stored.sizes, facts, move || {
            let switches = stored.expand(params.chain())?;
            Ok(Self { made: Ok(Arc::new(Parts { id, layout, switches })), params })
        }))
    }
}

impl<S: Scheme> ClientKey<S> {
    /// Saves what [`server_key_for`](Self::server_key_for) would make, with only one switching key in memory at a time.
    pub fn save_server_key(&self, rotations: &[Rotation], path: impl AsRef<Path>) -> Result<()> {
        let mut files = Transaction::new(Replace::AllButSecretKeys);
        self.add_server_key(&mut files, rotations, path, |_| ())?;
        files.commit()
    }

    /// [`save_server_key`](Self::save_server_key), among files that are saved together, and with a report after each switching
    /// key. A step is one limb of one digit.
    pub fn add_server_key(
        &self,
        files: &mut Transaction,
        rotations: &[Rotation],
        path: impl AsRef<Path>,
        mut report: impl FnMut(Progress),
    ) -> Result<()> {
        let (chain, secrets, layout) =
            (self.params.chain(), self.secrets()?, KeyLayout::cut(&self.params, rotations));
        let steps = |shape: &KeyShape| shape.digits() * shape.basis().len();
        let mut progress = Progress { done: 0, total: layout.shapes(chain).map(|shape| steps(&shape)).sum() };
        files.add_with::<ServerKey<S>>(path.as_ref(), |mut file| {
            let mut sink = Sink::new(&mut file, ServerKey::<S>::KIND, version(&layout, chain));
            start(&mut sink, &self.params, &secrets.id, &layout)?;
            for shape in layout.shapes(chain) {
                switching_key(chain, secrets, &shape)?.write(chain, &mut sink)?;
                progress.done += steps(&shape);
                report(progress);
            }
            sink.finish()
        })
    }
}
