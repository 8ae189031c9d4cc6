//! Plaintexts on their way to a device, and clear operands that remember their encodings.

use std::sync::{Arc, OnceLock};

use lockstep_reference::rns::{Factor, Modulus};

use super::chain::Chain;
use super::parallel::for_each;
use super::sealed::Scheme;
use super::server::Server;
use crate::Result;
use crate::fallible::sparse_zeros;
use crate::ring::{Basis, Memo, Poly};

/// A plaintext is kept compact if it has at most one coefficient in this many.
pub(crate) const COMPACT: usize = 4;

/// The integer coefficients of a plaintext. With a period of n slots there are 2n, those of the powers of X^(N/2n).
pub enum Coefficients {
    /// With a bound on their magnitudes.
    Narrow(Vec<i64>, u64),
    /// Each is the sum of two whole doubles.
    Wide(Vec<[f64; 2]>),
}

/// A plaintext on the host.
pub struct Encoded {
    pub coefficients: Coefficients,
    /// A bound on its values at the roots of unity, by which a product multiplies BFV's noise. CKKS leaves it zero.
    pub norm: f64,
}

/// What a plaintext is encoded for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub is_factor: bool,
    /// The primes of the ciphertext that it will meet.
    pub limbs: usize,
    /// CKKS multiplies the values by 2 to this power.
    pub boost: u32,
}

impl Coefficients {
    pub fn narrow(all: Vec<i64>) -> Self {
        let most = all.iter().fold(0, |most, x| most | x.unsigned_abs());
        Self::Narrow(all, most)
    }

    fn len(&self) -> usize {
        match self {
            Self::Narrow(all, _) => all.len(),
            Self::Wide(all) => all.len(),
        }
    }

    /// Writes the residues, spread evenly over `to`, whose other words must be zero.
    pub fn reduce(&self, m: &Modulus, to: &mut [u64]) {
        let places = to.chunks_exact_mut(to.len() / self.len()).map(|run| &mut run[0]);
        match self {
            Self::Narrow(all, most) if *most < m.q => {
                places.zip(all).for_each(|(to, &x)| *to = m.reduce_small(x))
            }
            Self::Narrow(all, _) => places.zip(all).for_each(|(to, &x)| *to = m.reduce_signed(x)),
            Self::Wide(all) => places
                .zip(all)
                .for_each(|(to, &[high, low])| *to = m.add(m.reduce_double(high), m.reduce_double(low))),
        }
    }

    /// Whether the residues modulo this prime determine them.
    fn fit(&self, m: &Modulus) -> bool {
        matches!(self, Self::Narrow(_, most) if *most < m.q / 2)
    }
}

/// A plaintext on a device, in the form that takes least room.
#[derive(Clone)]
pub enum Plaintext {
    /// In NTT form. That is compact if the period is short.
    Ready(Poly),
    /// Its coefficients modulo one prime, which are expanded at each use.
    OneLimb(Poly),
}

/// The NTT of a polynomial in a power of X. Its stages are the first of the whole ring's, whose twiddles these are.
fn short_ntt(m: &Modulus, twiddles: &[Factor], words: &mut [u64]) {
    for stage in 0..words.len().ilog2() {
        for (run, &w) in words.chunks_exact_mut(words.len() >> stage).zip(&twiddles[1 << stage..]) {
            let (first, second) = run.split_at_mut(run.len() / 2);
            for (u, v) in first.iter_mut().zip(second) {
                let turned = m.scale(*v, w);
                (*u, *v) = (m.add(*u, turned), m.sub(*u, turned));
            }
        }
    }
}

/// The residues of some plaintexts of one length, each in `width` words a limb, and padded to whole rows.
fn residues(chain: &Chain, plaintexts: &[Encoded], basis: &[u32], width: usize) -> Result<Vec<u64>> {
    let mut words = sparse_zeros((plaintexts.len() * basis.len() * width).next_multiple_of(chain.size))?;
    let limbs =
        plaintexts.iter().flat_map(|plaintext| basis.iter().map(move |&prime| (plaintext, prime as usize)));
    for_each(limbs.zip(words.chunks_mut(width)).collect(), |((plaintext, prime), to)| {
        plaintext.coefficients.reduce(&chain.moduli[prime], to);
        if width < chain.size {
            short_ntt(&chain.moduli[prime], chain.first_twiddles(prime), to);
        }
    });
    Ok(words)
}

impl<S: Scheme> Server<S> {
    /// Puts plaintexts of one period on the device, in one buffer. They will be used modulo the primes of `basis`.
    pub(crate) fn upload_plaintexts(&self, plaintexts: &[Encoded], basis: &Basis) -> Result<Vec<Plaintext>> {
        let (chain, ring, count) = (self.params.chain(), &self.ring, plaintexts.len());
        let length = plaintexts.first().map_or(chain.size, |plaintext| plaintext.coefficients.len());
        let upload = |basis: &Basis, width: usize| {
            let words = residues(chain, plaintexts, basis, width)?;
            ring.upload(basis, count, (chain.size / width).ilog2(), Arc::new(words))
        };
        if length * COMPACT <= chain.size {
            return Ok(upload(basis, length)?.into_iter().map(Plaintext::Ready).collect());
        }
        let largest = (0..).zip(&chain.moduli).max_by_key(|(_, m)| m.q);
        match largest.filter(|(_, m)| plaintexts.iter().all(|plaintext| plaintext.coefficients.fit(m))) {
            Some((prime, _)) => Ok(upload(&Basis::from(&[prime][..]), chain.size)?
                .into_iter()
                .map(Plaintext::OneLimb)
                .collect()),
            None => {
                Ok(upload(basis, chain.size)?.iter().map(|poly| Plaintext::Ready(ring.ntt(poly))).collect())
            }
        }
    }

    /// A plaintext in NTT form.
    pub(crate) fn expand(&self, plaintext: &Plaintext, basis: &Basis) -> Poly {
        match plaintext {
            Plaintext::Ready(poly) => poly.clone(),
            Plaintext::OneLimb(coefficients) => self.ring.extend(coefficients, basis),
        }
    }
}

/// Clear slots. Each encoding of them is made once, and stays on the device for as long as they live.
pub struct Clear<S: Scheme> {
    /// The slots of one period, row by row. Those that are missing are zero.
    pub values: Vec<S::Slot>,
    /// The slots of each row repeat with this period, which is a power of two from 2 on.
    pub period: usize,
    /// For CKKS, the smallest size of a value that is not zero, and the largest.
    pub sizes: OnceLock<[f64; 2]>,
    /// For CKKS, whether every value is real.
    pub is_real: OnceLock<bool>,
    encodings: Memo<Encoding, (Poly, f64)>,
}

impl<S: Scheme> Clear<S> {
    /// Takes the shortest period that the values have.
    pub fn new(mut values: Vec<S::Slot>, mut period: usize) -> Self {
        while S::ROWS == 1
            && period > 2
            && values.len() == period
            && values[..period / 2] == values[period / 2..]
        {
            period /= 2;
            values.truncate(period);
        }
        Self { values, period, sizes: OnceLock::new(), is_real: OnceLock::new(), encodings: Memo::default() }
    }

    /// One value in every slot.
    pub fn constant(value: S::Slot) -> Self {
        Self::new(vec![value; 2 * S::ROWS], 2)
    }

    /// The plaintext in NTT form, and its norm.
    pub fn plaintext(&self, server: &Server<S>, encoding: Encoding) -> Result<(Poly, f64)> {
        self.encodings.get(&server.ring, encoding, false, || {
            let basis = Basis::first(encoding.limbs);
            let encoded = [server.params.encode(&self.values, self.period, encoding)?];
            Ok((server.expand(&server.upload_plaintexts(&encoded, &basis)?[0], &basis), encoded[0].norm))
        })
    }
}
