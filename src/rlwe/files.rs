//! The parameters, keys and ciphertexts of BFV and CKKS as files.

use std::sync::Arc;

use lockstep_reference::rns::{MAX_SIZE, MAX_TERMS};
use zeroize::Zeroizing;

use super::chain::Layout;
use super::gain::{self, Gain};
use super::pair::Pair;
use super::server_key::Parts;
use super::{Ciphertext, ClientKey, PublicKey, Scheme, ServerKey};
use crate::format::sealed::Stored;
use crate::format::{Head, Item, Kind, Record, Sink, malformed, refuse_insecure};
use crate::{Error, Result};

/// The most switching keys in a file.
const MAX_SWITCHES: usize = 4096;

/// A description that starts with the parameters, as each does.
fn describe<S: Scheme>(params: &S) -> Record {
    let (chain, mut record) = (params.chain(), Record::default());
    let primes = chain.primes(chain.limbs + chain.special);
    record
        .number(chain.size as u64)
        .list(&primes[..chain.limbs])
        .list(&primes[chain.limbs..])
        .list(&params.settings());
    record
}

/// Parameters from a file pass the same checks as any others.
fn params<S: Scheme>(head: &mut Head<'_>) -> Result<S> {
    let size = head.fields.number("size of the ring", MAX_SIZE)?;
    let primes = [head.fields.list("primes in Q", MAX_TERMS)?, head.fields.list("primes in P", MAX_TERMS)?];
    let [q_bits, p_bits] =
        primes.each_ref().map(|primes| primes.iter().map(|q| 64 - q.leading_zeros()).collect::<Vec<_>>());
    let layout = Layout { primes: &primes.concat(), ..Layout::new(size, &q_bits, &p_bits, false) };
    match S::with_settings(&layout, &head.fields.list("settings", 8)?) {
        Err(Error::Invalid(cause)) => malformed(format!("the parameters are not valid: {cause}")),
        params => params.inspect(|params| head.note_security(params.chain().is_secure())),
    }
}

/// Reads the pairs that make up a body.
fn pairs<S: Scheme>(
    head: Head<'_>,
    params: &S,
    count: usize,
    limbs: usize,
    seeded: bool,
) -> Result<Vec<Pair>> {
    let words = Pair::stored_words(params.chain(), limbs, seeded);
    let stored: Vec<Vec<u64>> =
        head.body(8 * count as u64 * words as u64, |body| (0..count).map(|_| body.words(words)).collect())?;
    stored.into_iter().map(|stored| Pair::expand(params.chain(), limbs, seeded, &stored)).collect()
}

fn write_pairs<S: Scheme>(
    sink: &mut Sink<'_>,
    params: &S,
    id: &[u8; 32],
    record: &Record,
    pairs: &[&Pair],
) -> Result<()> {
    let chain = params.chain();
    let words =
        pairs.iter().map(|pair| Pair::stored_words(chain, pair.limbs(chain), pair.masks.is_some()) as u64);
    sink.start(id, record, 8 * words.sum::<u64>())?;
    pairs.iter().try_for_each(|pair| pair.write(chain, sink))
}

impl<S: Scheme> Stored for S {
    const KIND: Kind = Kind(S::FAMILY, Item::Params);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        refuse_insecure(self.chain().is_secure())?;
        sink.start(&[0; 32], &describe(self), 0)
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let params: S = params(&mut head)?;
        refuse_insecure(params.chain().is_secure())?;
        head.body(0, |_| Ok(params))
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (chain, bits): (_, Vec<_>) =
            (self.chain(), self.chain().bits(self.chain().moduli.len()).collect());
        let (q, p) = bits[..chain.limbs + chain.special].split_at(chain.limbs);
        let own = match self.exact_modulus() {
            Some(t) => format!("t = {t}"),
            None => format!("a scale of {} bits", self.settings()[0]),
        };
        let warning = if chain.is_secure() { "" } else { ", insecure" };
        vec![("parameters", format!("N = {}, Q of {q:?} bits, P of {p:?} bits, {own}{warning}", chain.size))]
    }
}

impl<S: Scheme> Stored for ClientKey<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::ClientKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let secrets = self.secrets()?;
        sink.start(&secrets.id, &describe(&self.params), secrets.trits.len() as u64)?;
        sink.words(&secrets.trits)
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (params, id): (S, _) = (params(&mut head)?, head.id);
        let mut trits = Zeroizing::new(vec![0u8; params.chain().size]);
        head.body(trits.len() as u64, |body| body.fill(&mut trits))?;
        if trits.iter().fold(false, |past, &trit| past | (trit > 2)) {
            return malformed("a coefficient of the secret is out of range");
        }
        Self::with(&params, id, trits)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.params.facts()
    }
}

impl<S: Scheme> Stored for PublicKey<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::PublicKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        write_pairs(sink, &self.params, &self.id, &describe(&self.params), &[&self.zero])
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (params, id): (S, _) = (params(&mut head)?, head.id);
        let zero = Arc::new(pairs(head, &params, 1, params.chain().limbs + 1, true)?.remove(0));
        Ok(Self { params, id, zero })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        self.params.facts()
    }
}

impl<S: Scheme> Stored for ServerKey<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::ServerKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let Parts { id, switches } = &**self.made.as_ref().map_err(Error::clone)?;
        if switches.len() > MAX_SWITCHES {
            return Err(Error::Invalid(format!(
                "a file holds {MAX_SWITCHES} switching keys; use fewer rotations"
            )));
        }
        let elements: Vec<u64> = switches.iter().map(|switch| switch.0.into()).collect();
        let pairs: Vec<_> = switches.iter().flat_map(|switch| &switch.1).collect();
        write_pairs(sink, &self.params, id, describe(&self.params).list(&elements), &pairs)
    }

    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (params, id): (S, _) = (params(&mut head)?, head.id);
        let (chain, elements) = (params.chain(), head.fields.list("switching keys", MAX_SWITCHES)?);
        let is_element = |&galois: &u64| galois % 2 == 1 && galois < 2 * chain.size as u64;
        if elements.first() != Some(&1)
            || !elements.is_sorted_by(|a, b| a < b)
            || !elements.iter().all(is_element)
        {
            return malformed("the Galois elements are not odd numbers under 2N that rise from 1");
        }
        let mut pairs =
            pairs(head, &params, elements.len() * chain.digits(), chain.limbs + chain.special, true)?
                .into_iter();
        let switches = elements
            .iter()
            .map(|&galois| (galois as u32, pairs.by_ref().take(chain.digits()).collect()))
            .collect();
        Ok(Self { made: Ok(Arc::new(Parts { id, switches })), params })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let switches = self.made.iter().map(|parts| ("switching keys", parts.switches.len().to_string()));
        self.params.facts().into_iter().chain(switches).collect()
    }
}

impl<S: Scheme> Stored for Ciphertext<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::Ciphertext);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let (mut record, limbs) = (describe(&self.params), self.pair.limbs(self.params.chain()));
        record.number(limbs as u64).number(self.pair.masks.is_some().into()).list(&self.gain.words());
        write_pairs(sink, &self.params, &self.key, &record, &[&self.pair])
    }

    /// The level is the only claim that a computation trusts. A claim of less gain than the level has is not believed.
    fn decode(mut head: Head<'_>) -> Result<Self> {
        let (params, key): (S, _) = (params(&mut head)?, head.id);
        let (limbs, seeded) =
            (head.fields.number("level", params.chain().limbs)?, head.fields.number("form", 1)? == 1);
        let least = if params.exact_modulus().is_some() { 1 } else { params.last_level() };
        if limbs < least {
            return malformed(format!("the level is {limbs}, but the last is {least}"));
        }
        let claimed = Gain::from_words(&head.fields.list("words in the gain", gain::MAX_BYTES / 8)?);
        let pair = Arc::new(pairs(head, &params, 1, limbs, seeded)?.remove(0));
        Ok(Self { gain: claimed.max(Gain::fresh(&params, limbs)), params, key, pair })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let form = if self.pair.masks.is_some() { "seeded" } else { "whole" };
        let own = [("primes left", self.pair.limbs(self.params.chain()).to_string()), ("form", form.into())];
        self.params.facts().into_iter().chain(own).collect()
    }
}
