//! Polynomials modulo X^N + 1 and a product of primes, on a device: the kernels under [`bfv`](crate::bfv) and
//! [`ckks`](crate::ckks), for people who build schemes.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::rns::Ring;
//!
//! let ring = Ring::new(&Device::auto()?, 1024, &[12289])?;
//! let mut coefficients = [0; 1024];
//! coefficients[512] = 3;
//! let mut x = ring.upload(&[12289], &coefficients)?;
//! x.ntt()?;
//! let mut square = x.tensor(&x)?;
//! square.inverse_ntt()?;
//! assert_eq!(square.download()?[0], 12289 - 9);
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```
//!
//! Calls are queued, so a device's fault may show only at [`Poly::download`]. Every device gives the same residues.

use std::fmt;
use std::sync::Arc;

use lockstep_reference::rns::{MAX_TERMS, Modulus};

use crate::fallible::{collect, zeros};
use crate::ring::{self, Basis, Scalar, Sum, Term};
use crate::{Device, Error, Result};

fn require(holds: bool, cause: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(cause())) }
}

/// A size and some primes, with their tables on a device. Clones share it.
#[derive(Clone)]
pub struct Ring {
    device: Arc<ring::DeviceRing>,
    size: usize,
    primes: Arc<[u64]>,
}

/// One or more *parts*, each a polynomial with a *limb* of residues for each of its primes. It holds coefficients until
/// [`ntt`](Self::ntt) makes it a transform.
pub struct Poly {
    ring: Ring,
    /// There is at least one, and all have the same primes.
    parts: Vec<ring::Poly>,
    transform: bool,
}

impl Ring {
    /// The size is a power of two from 2^10 to 2^17. Each prime has at most 61 bits, and is 1 modulo twice the size.
    pub fn new(device: &Device, size: usize, primes: &[u64]) -> Result<Self> {
        Ok(Self {
            device: Arc::new(ring::DeviceRing::new(device, size, primes)?),
            size,
            primes: primes.into(),
        })
    }

    fn basis(&self, primes: &[u64]) -> Result<Basis> {
        require(!primes.is_empty(), || "a polynomial needs at least one prime".into())?;
        let position = |(i, q): (usize, &u64)| {
            let found = (0..).zip(self.primes.iter()).find(|own| own.1 == q && !primes[..i].contains(q));
            found.map(|own| own.0).ok_or_else(|| {
                Error::Invalid(format!("{q} is not one of the ring's primes, or is there twice"))
            })
        };
        primes.iter().enumerate().map(position).collect()
    }

    /// Takes coefficients modulo some of the ring's primes, by part and then by prime.
    pub fn upload(&self, primes: &[u64], residues: &[u64]) -> Result<Poly> {
        let (basis, part, found) = (self.basis(primes)?, primes.len() * self.size, residues.len());
        require(found > 0 && found.is_multiple_of(part), || {
            format!("{found} residues are not whole polynomials of {part}")
        })?;
        for (limb, q) in residues.chunks(self.size).zip(primes.iter().cycle()) {
            require(limb.iter().all(|word| word < q), || format!("a residue is not under its prime, {q}"))?;
        }
        let parts = self.device.upload(
            &basis,
            found / part,
            0,
            Arc::new(collect(found, residues.iter().copied())?),
        )?;
        self.device.finish(&parts).map(|()| Poly { ring: self.clone(), parts, transform: false })
    }

    /// The transform of round(Q·m/t), which BFV adds for a plaintext. Q is the product of the primes, t is odd and shares no
    /// factor with it, and m has a coefficient for each of the ring's.
    pub fn scaled_plaintext(&self, primes: &[u64], t: u64, m: &[u64]) -> Result<Poly> {
        let usable = t > 2 && t % 2 == 1 && t >> 61 == 0 && primes.iter().all(|&q| !t.is_multiple_of(q));
        require(usable, || format!("t is {t}; it must be odd, of 2 to 61 bits, and no multiple of a prime"))?;
        require(m.len() == self.size, || {
            format!("the plaintext has {} coefficients, not {}", m.len(), self.size)
        })?;
        let moduli: Vec<_> = self.basis(primes)?.iter().map(|&prime| *self.device.modulus(prime)).collect();
        let mut poly = self.upload(primes, &ring::scaled_plaintext(&moduli, &Modulus::new(t), m))?;
        poly.ntt().map(|()| poly)
    }
}

impl Poly {
    /// How many polynomials there are.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// Whether it is a transform, and not coefficients.
    pub fn is_transform(&self) -> bool {
        self.transform
    }

    /// The primes of each part's limbs.
    pub fn primes(&self) -> Vec<u64> {
        self.ring.device.primes(self.basis()).collect()
    }

    /// Waits for the device, and gives the residues by part and then by prime.
    pub fn download(&self) -> Result<Vec<u64>> {
        let mut words = zeros(self.parts() * self.basis().len() * self.ring.size)?;
        self.ring.device.download(&self.parts, &mut words).map(|()| words)
    }

    fn basis(&self) -> &Basis {
        self.parts[0].basis()
    }

    /// A result in the same form, whose work is queued now. The device starts on the first parts while the host prepares the rest.
    fn like(&self, parts: Vec<ring::Poly>) -> Result<Self> {
        self.ring.device.start_if_large(&parts[..parts.len() / 8]);
        self.ring.device.start(&parts)?;
        Ok(Self { ring: self.ring.clone(), parts, transform: self.transform })
    }

    fn map(&self, step: impl Fn(&ring::DeviceRing, &ring::Poly) -> ring::Poly) -> Result<Self> {
        self.like(self.parts.iter().map(|part| step(&self.ring.device, part)).collect())
    }

    /// The sum that `sum` gives for each part and its position.
    fn map_sums(&self, sum: impl Fn(usize, &ring::Poly) -> Sum) -> Result<Self> {
        let part = |(i, part)| self.ring.device.sum(self.basis(), sum(i, part));
        self.like(self.parts.iter().enumerate().map(part).collect())
    }

    fn needs(&self, transform: bool) -> Result<()> {
        require(self.transform == transform, || {
            format!("the polynomial must be {}", if transform { "a transform" } else { "coefficients" })
        })
    }

    fn fits(&self, other: &Self) -> Result<()> {
        require(Arc::ptr_eq(&self.ring.device, &other.ring.device), || {
            "a polynomial belongs to another ring".into()
        })?;
        require(self.basis() == other.basis(), || "the polynomials have different primes".into())?;
        require(self.transform == other.transform, || {
            "the polynomials must both be transforms, or both coefficients".into()
        })
    }

    fn plus_multiple(&self, other: &Self, factor: i64) -> Result<Self> {
        self.fits(other)?;
        require(other.parts() <= self.parts(), || {
            "the second polynomial has more parts than the first".into()
        })?;
        let multiple = |part: &ring::Poly| Term::Multiple(part.clone(), Scalar::Integer(factor));
        self.map_sums(|i, part| [Term::of(part)].into_iter().chain(other.parts.get(i).map(multiple)).into())
    }

    fn times(&self, factor: Scalar) -> Result<Self> {
        self.map_sums(|_, part| [Term::Multiple(part.clone(), factor.clone())].into())
    }

    /// Makes coefficients a transform, in place. Word `i` of a limb becomes the value at ψ^(2r + 1), where ψ is the prime's
    /// smallest primitive 2N-th root, and `r` is `i` with its bits reversed.
    pub fn ntt(&mut self) -> Result<()> {
        self.needs(false)?;
        self.map(ring::DeviceRing::ntt).map(|result| *self = Self { transform: true, ..result })
    }

    /// Makes a transform coefficients, in place.
    pub fn inverse_ntt(&mut self) -> Result<()> {
        self.needs(true)?;
        self.map(ring::DeviceRing::inverse_ntt).map(|result| *self = Self { transform: false, ..result })
    }

    /// The sum. `other` may have fewer parts, as a plaintext does.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.plus_multiple(other, 1)
    }

    /// The difference. `other` may have fewer parts.
    pub fn sub(&self, other: &Self) -> Result<Self> {
        self.plus_multiple(other, -1)
    }

    /// The negation.
    pub fn neg(&self) -> Result<Self> {
        self.times(Scalar::Integer(-1))
    }

    /// [`add`](Self::add), in place.
    pub fn add_assign(&mut self, other: &Self) -> Result<()> {
        self.add(other).map(|sum| *self = sum)
    }

    /// [`sub`](Self::sub), in place.
    pub fn sub_assign(&mut self, other: &Self) -> Result<()> {
        self.sub(other).map(|difference| *self = difference)
    }

    /// [`neg`](Self::neg), in place.
    pub fn neg_assign(&mut self) -> Result<()> {
        self.neg().map(|negation| *self = negation)
    }

    /// Sets every part to zero.
    pub fn set_zero(&mut self) -> Result<()> {
        self.map_sums(|_, _| [].into()).map(|zero| *self = zero)
    }

    fn whole(&self, real: f64) -> Result<Scalar> {
        let half = self.primes().into_iter().fold(0.5, |product, q| product * q as f64);
        require(real.abs() < half, || {
            format!("the constant {real:e} is not finite, or is past half the modulus")
        })
        .map(|()| Scalar::of_double(real.round(), self.ring.device.moduli()))
    }

    /// A transform with the whole number nearest to `real`, of any size and sign, added to its first part.
    pub fn add_real(&self, real: f64) -> Result<Self> {
        let whole = self.needs(true).and(self.whole(real))?;
        let constant = |i: usize| if i == 0 { whole.clone() } else { Scalar::ZERO };
        self.map_sums(|i, part| Sum { constant: constant(i), ..[Term::of(part)].into() })
    }

    /// The product with the whole number nearest to `real`.
    pub fn mul_real(&self, real: f64) -> Result<Self> {
        self.times(self.whole(real)?)
    }

    /// The product of two transforms, whose parts are the coefficients of polynomials in a secret. With one part on either
    /// side, that is the pointwise product.
    pub fn tensor(&self, other: &Self) -> Result<Self> {
        self.needs(true).and(self.fits(other))?;
        self.like(self.ring.device.tensor(&self.parts, &other.parts))
    }

    /// Two parts: the sum of each of these transforms times its pair of a key's parts.
    pub fn inner_product(&self, key: &Self) -> Result<Self> {
        self.needs(true).and(self.fits(key))?;
        require(key.parts() == 2 * self.parts(), || {
            format!("the key has {} parts, not {}", key.parts(), 2 * self.parts())
        })?;
        let part = |first: usize| {
            let pairs = self.parts.iter().zip(key.parts[first..].iter().step_by(2));
            self.ring.device.sum(self.basis(), pairs.map(|(a, b)| Term::Product(a.clone(), b.clone())))
        };
        self.like(vec![part(0), part(1)])
    }

    /// A transform in which X has become X to an odd power.
    pub fn automorphism(&self, power: u32) -> Result<Self> {
        self.needs(true)?;
        require(power % 2 == 1, || format!("the power {power} is not odd"))?;
        self.map_sums(|_, part| Sum { galois: power, ..[Term::of(part)].into() })
    }

    /// Coefficients, taken nearest to zero, modulo other primes of the ring. One within 2^-48 of half the modulus may be taken
    /// on the other side.
    pub fn convert(&self, primes: &[u64]) -> Result<Self> {
        self.needs(false)?;
        let (to, count) = (self.ring.basis(primes)?, self.basis().len());
        require(count <= MAX_TERMS, || {
            format!("a conversion has {count} source primes, not 1 to {MAX_TERMS}")
        })?;
        self.map(|ring, part| ring.convert(part, &to, 1, &Basis::default()))
    }

    /// A transform divided by its last `count` primes, and rounded.
    pub fn rescale(&self, count: usize) -> Result<Self> {
        let limbs = self.basis().len();
        self.needs(true).and(require((1..limbs).contains(&count), || {
            format!("{count} of {limbs} primes cannot be dropped")
        }))?;
        self.map(|ring, part| ring.mod_down(part, limbs - count))
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ring").field("size", &self.size).field("primes", &self.primes).finish()
    }
}

impl fmt::Debug for Poly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poly")
            .field("parts", &self.parts())
            .field("primes", &self.primes())
            .finish_non_exhaustive()
    }
}
