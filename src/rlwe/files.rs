//! The parameters, keys and ciphertexts of BFV and CKKS as files.

use std::sync::Arc;

use lockstep_reference::rns::{MAX_SIZE, MAX_TERMS};
use zeroize::Zeroizing;

use super::chain::{Chain, Layout};
use super::gain::{self, Gain};
use super::pair::Pair;
use super::server_key::Parts;
use super::{Ciphertext, ClientKey, PublicKey, Scheme, ServerKey};
use crate::format::sealed::Stored;
use crate::format::{
    Facts, Head, Item, KeyId, Kind, Packed, Record, Sink, Sizes, malformed, refuse_insecure,
};
use crate::{Error, Result};

/// The most switching keys in a file.
const MAX_SWITCHES: usize = 4096;

/// The bytes that the host's NTT takes for each residue of a limb: two directions, each with a twiddle and its Shoup quotient.
const NTT_TABLE_BYTES: u64 = 32;

/// Starts a description with the parameters, as every file does.
fn describe<S: Scheme>(params: &S) -> Record {
    let chain = params.chain();
    let mut record = Record::default();
    let primes = chain.primes(chain.limbs + chain.special);
    record
        .number(chain.size as u64)
        .list(&primes[..chain.limbs])
        .list(&primes[chain.limbs..])
        .list(&params.settings());
    record
}

/// Parameters from a file pass the same checks as any others.
fn read_params<S: Scheme>(head: &mut Head<'_>) -> Result<S> {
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

fn facts<S: Scheme>(params: &S) -> Facts {
    let chain = params.chain();
    let bits: Vec<_> = chain.bits(chain.limbs + chain.special).collect();
    let (q, p) = bits.split_at(chain.limbs);
    let own = match params.exact_modulus() {
        Some(t) => format!("t = {t}"),
        None => format!("a scale of {} bits", params.settings()[0]),
    };
    let warning = if chain.is_secure() { "" } else { ", insecure" };
    vec![("parameters", format!("N = {}, Q of {q:?} bits, P of {p:?} bits, {own}{warning}", chain.size))]
}

/// The bytes that some polynomials take in NTT form, with the tables that bring them there.
fn expansion(chain: &Chain, polynomials: usize, limbs: usize) -> u64 {
    (8 * polynomials as u64 + NTT_TABLE_BYTES) * (limbs * chain.size) as u64
}

/// The pairs that make up a body, as the file has them: in coefficient form, and perhaps with seeds for their masks.
struct StoredPairs {
    words: Vec<Vec<u64>>,
    limbs: usize,
    seeded: bool,
    sizes: Sizes,
}

impl StoredPairs {
    fn read(head: Head<'_>, chain: &Chain, count: usize, limbs: usize, seeded: bool) -> Result<Self> {
        let length = Pair::stored_words(chain, limbs, seeded);
        let sizes =
            Sizes { body: 8 * count as u64 * length as u64, expansion: expansion(chain, 2 * count, limbs) };
        let words: Vec<Vec<u64>> =
            head.body(sizes, |body| (0..count).map(|_| body.words(length)).collect())?;
        for pair in &words {
            // A seed is shorter than a limb, so `chunks_exact` leaves it out.
            for (limb, m) in pair.chunks_exact(chain.size).zip(chain.moduli[..limbs].iter().cycle()) {
                if let Some(residue) = limb.iter().find(|&&residue| residue >= m.q) {
                    return malformed(format!("the residue {residue} is out of range for its prime {}", m.q));
                }
            }
        }
        Ok(Self { words, limbs, seeded, sizes })
    }

    fn expand(self, chain: &Chain) -> Result<Vec<Pair>> {
        self.words.into_iter().map(|words| Pair::expand(chain, self.limbs, self.seeded, &words)).collect()
    }
}

fn write_pairs<S: Scheme>(
    sink: &mut Sink<'_>,
    params: &S,
    id: &KeyId,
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

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params: S = read_params(&mut head)?;
        refuse_insecure(params.chain().is_secure())?;
        head.body(Sizes::default(), |_| Ok(()))?;
        Ok(Packed::new(Sizes::default(), facts(&params), || Ok(params)))
    }
}

impl<S: Scheme> Stored for ClientKey<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::ClientKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let secrets = self.secrets()?;
        sink.start(&secrets.id, &describe(&self.params), secrets.trits.len() as u64)?;
        sink.words(&secrets.trits)
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params: S = read_params(&mut head)?;
        let id = head.id;
        let chain = params.chain();
        let sizes =
            Sizes { body: chain.size as u64, expansion: expansion(chain, 1, chain.limbs + chain.special) };
        let mut trits = Zeroizing::new(vec![0u8; chain.size]);
        head.body(sizes, |body| body.fill(&mut trits))?;
        if trits.iter().fold(false, |past, &trit| past | (trit > 2)) {
            return malformed("a coefficient of the secret is out of range");
        }
        Ok(Packed::new(sizes, facts(&params), move || Self::with(&params, id, trits)))
    }
}

impl<S: Scheme> Stored for PublicKey<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::PublicKey);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        write_pairs(sink, &self.params, &self.id, &describe(&self.params), &[&self.zero])
    }

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params: S = read_params(&mut head)?;
        let id = head.id;
        let stored = StoredPairs::read(head, params.chain(), 1, params.chain().limbs + 1, true)?;
        Ok(Packed::new(stored.sizes, facts(&params), move || {
            let zero = Arc::new(stored.expand(params.chain())?.remove(0));
            Ok(Self { params, id, zero })
        }))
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

    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params: S = read_params(&mut head)?;
        let id = head.id;
        let chain = params.chain();
        let elements = head.fields.list("switching keys", MAX_SWITCHES)?;
        let is_element = |&galois: &u64| galois % 2 == 1 && galois < 2 * chain.size as u64;
        if elements.first() != Some(&1)
            || !elements.is_sorted_by(|a, b| a < b)
            || !elements.iter().all(is_element)
        {
            return malformed("the Galois elements are not odd numbers under 2N that rise from 1");
        }
        let digits = chain.digits();
        let stored =
            StoredPairs::read(head, chain, elements.len() * digits, chain.limbs + chain.special, true)?;
        let mut facts = facts(&params);
        facts.push(("switching keys", elements.len().to_string()));
        Ok(Packed::new(stored.sizes, facts, move || {
            let mut pairs = stored.expand(params.chain())?.into_iter();
            let switches = elements
                .iter()
                .map(|&galois| (galois as u32, pairs.by_ref().take(digits).collect()))
                .collect();
            Ok(Self { made: Ok(Arc::new(Parts { id, switches })), params })
        }))
    }
}

impl<S: Scheme> Stored for Ciphertext<S> {
    const KIND: Kind = Kind(S::FAMILY, Item::Ciphertext);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        let limbs = self.pair.limbs(self.params.chain());
        let mut record = describe(&self.params);
        record.number(limbs as u64).number(self.pair.masks.is_some().into()).list(&self.gain.words());
        write_pairs(sink, &self.params, &self.key, &record, &[&self.pair])
    }

    /// A computation trusts only the level. The gain, which bounds how much the noise has grown, is raised to at least that of
    /// a fresh ciphertext of that level.
    fn decode(mut head: Head<'_>) -> Result<Packed<Self>> {
        let params: S = read_params(&mut head)?;
        let key = head.id;
        let limbs = head.fields.number("level", params.chain().limbs)?;
        let seeded = head.fields.number("form", 1)? == 1;
        let least = if params.exact_modulus().is_some() { 1 } else { params.last_level() };
        if limbs < least {
            return malformed(format!("the level is {limbs}, but the last is {least}"));
        }
        let claimed = Gain::from_words(&head.fields.list("words in the gain", gain::MAX_BYTES / 8)?);
        let stored = StoredPairs::read(head, params.chain(), 1, limbs, seeded)?;
        let mut facts = facts(&params);
        facts.push(("primes left", limbs.to_string()));
        facts.push(("form", if seeded { "seeded" } else { "whole" }.into()));
        Ok(Packed::new(stored.sizes, facts, move || {
            let pair = Arc::new(stored.expand(params.chain())?.remove(0));
            Ok(Self { gain: claimed.max(Gain::fresh(&params, limbs)), params, key, pair })
        }))
    }
}
