//! Polynomials as the nodes of a graph. A node is either on the device, or an operation on older nodes that has yet to run.
//!
//! Every operation is exact modulo its primes. So when and with what else a node runs never changes its bytes.

use std::sync::Arc;

use lockstep_reference::rns::{Conversion, Modulus};
use parking_lot::Mutex;

use super::Basis;
use super::pool::Buffer;

/// A whole number, of any size.
#[derive(Clone)]
pub enum Scalar {
    Integer(i64),
    /// Its residue modulo each of the ring's primes, as far as they are used.
    Residues(Arc<[u64]>),
}

impl Scalar {
    pub const ZERO: Self = Self::Integer(0);
    pub const ONE: Self = Self::Integer(1);

    /// −1 or 1.
    pub fn sign(is_negative: bool) -> Self {
        Self::Integer(if is_negative { -1 } else { 1 })
    }

    /// A finite double that has no fraction.
    pub fn of_double(whole: f64, moduli: &[Modulus]) -> Self {
        if whole.abs() < (1u64 << 62) as f64 {
            return Self::Integer(whole as i64);
        }
        Self::Residues(moduli.iter().map(|m| m.reduce_double(whole)).collect())
    }

    /// The product of two numbers.
    pub fn times(&self, other: &Self, moduli: &[Modulus]) -> Self {
        match (self, other) {
            (Self::Integer(1), other) | (other, Self::Integer(1)) => other.clone(),
            (Self::Integer(a), Self::Integer(b)) if a.checked_mul(*b).is_some() => Self::Integer(a * b),
            _ => self.combined(other, moduli, Modulus::mul),
        }
    }

    /// The sum of two numbers.
    pub fn plus(&self, other: &Self, moduli: &[Modulus]) -> Self {
        match (self, other) {
            (Self::Integer(0), other) | (other, Self::Integer(0)) => other.clone(),
            _ => self.combined(other, moduli, Modulus::add),
        }
    }

    fn combined(&self, other: &Self, moduli: &[Modulus], combine: fn(&Modulus, u64, u64) -> u64) -> Self {
        let residue =
            |(prime, m): (u32, &Modulus)| combine(m, self.residue(prime, m), other.residue(prime, m));
        Self::Residues((0..).zip(moduli).map(residue).collect())
    }

    /// Its residue modulo one of the ring's primes.
    pub fn residue(&self, prime: u32, m: &Modulus) -> u64 {
        match self {
            Self::Integer(integer @ 0..=1) => *integer as u64,
            Self::Integer(integer) => m.reduce_signed(*integer),
            Self::Residues(residues) => residues.get(prime as usize).copied().unwrap_or(0),
        }
    }
}

/// A polynomial on a device, as its residues modulo some primes. Cloning is cheap, and so is dropping primes.
#[derive(Clone)]
pub struct Poly {
    pub(super) node: Arc<Node>,
    /// Which of the node's polynomials it is. Only an upload has more than one.
    pub(super) part: usize,
    basis: Basis,
}

impl Poly {
    pub(super) fn new(node: Arc<Node>, part: usize) -> Self {
        Self { basis: node.basis.clone(), node, part }
    }

    /// The primes of its limbs.
    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    /// The same polynomial modulo fewer primes, all of which it must have.
    pub fn modulo(&self, basis: &Basis) -> Self {
        debug_assert!(basis.iter().all(|&prime| self.basis.limb(prime).is_some()));
        Self { node: self.node.clone(), part: self.part, basis: basis.clone() }
    }

    /// The position among its node's limbs of the one for this prime.
    pub(super) fn limb(&self, prime: u32) -> Option<usize> {
        let own = self.basis.limb(prime)?;
        let limb = if self.basis.is(&self.node.basis) { own } else { self.node.basis.limb(prime)? };
        Some(self.part * self.node.basis.len() + limb)
    }
}

/// A term of a sum. It counts as zero modulo any prime that one of its polynomials lacks.
#[derive(Clone)]
pub enum Term {
    /// The pointwise product of two polynomials in NTT form.
    Product(Poly, Poly),
    Multiple(Poly, Scalar),
}

impl Term {
    /// A polynomial, once.
    pub fn of(poly: &Poly) -> Self {
        Self::Multiple(poly.clone(), Scalar::ONE)
    }

    pub(super) fn operands(&self) -> impl Iterator<Item = &Poly> {
        let (first, second) = match self {
            Self::Product(first, second) => (first, Some(second)),
            Self::Multiple(first, _) => (first, None),
        };
        [first].into_iter().chain(second)
    }
}

/// Some terms and a constant polynomial. X then becomes X^`galois` in their sum.
#[derive(Clone)]
pub struct Sum {
    pub terms: Vec<Term>,
    pub constant: Scalar,
    pub galois: u32,
    /// Whether it must not be merged into its reader, because it shares its operands with sums that are recorded beside it.
    pub is_apart: bool,
}

impl<I: IntoIterator<Item = Term>> From<I> for Sum {
    fn from(terms: I) -> Self {
        Self { terms: terms.into_iter().collect(), constant: Scalar::ZERO, galois: 1, is_apart: false }
    }
}

/// The end of a ModDown. The result of a transform is subtracted from the dividend, and the difference is multiplied by `inverse`.
pub(super) struct Division {
    pub dividend: Poly,
    pub inverse: Scalar,
}

pub(super) enum Operation {
    Sum(Sum),
    /// Takes coefficients to NTT form. They may have a basis conversion first; without one, a source with one limb is lifted to
    /// every prime, nearest to zero.
    Ntt {
        source: Poly,
        conversion: Option<Arc<Conversion>>,
        division: Option<Division>,
    },
    InverseNtt(Poly),
    /// A basis conversion of coefficients.
    Convert(Poly, Arc<Conversion>),
}

impl Operation {
    /// What it reads. A transform's source comes before its dividend.
    pub fn operands(&self) -> impl Iterator<Item = &Poly> {
        let (terms, source) = match self {
            Self::Sum(sum) => (&sum.terms[..], None),
            Self::Ntt { source, .. } | Self::InverseNtt(source) | Self::Convert(source, _) => {
                (&[][..], Some(source))
            }
        };
        terms.iter().flat_map(Term::operands).chain(source).chain(self.division().map(|own| &own.dividend))
    }

    pub fn conversion(&self) -> Option<&Arc<Conversion>> {
        match self {
            Self::Ntt { conversion, .. } => conversion.as_ref(),
            Self::Convert(_, conversion) => Some(conversion),
            _ => None,
        }
    }

    pub fn division(&self) -> Option<&Division> {
        if let Self::Ntt { division, .. } = self { division.as_ref() } else { None }
    }
}

/// Where a node's limbs are: one after another, from the start of a row.
#[derive(Clone)]
pub(super) struct Place {
    pub buffer: Arc<Buffer>,
    pub row: usize,
}

pub(super) enum State {
    Pending(Arc<Operation>),
    Ready(Place),
    /// The node is being dropped.
    Gone,
}

pub(super) struct Node {
    pub basis: Basis,
    /// A limb has N / 2^`shift` words: see the kernel's `Operand`. It is zero but for plaintexts with a short period.
    pub shift: u32,
    /// Nodes are numbered as they are made, so each comes after its operands.
    pub serial: u64,
    pub state: Mutex<State>,
}

impl Node {
    /// What it is waiting to do.
    pub fn operation(&self) -> Option<Arc<Operation>> {
        if let State::Pending(operation) = &*self.state.lock() { Some(operation.clone()) } else { None }
    }

    pub fn is_ready(&self) -> bool {
        matches!(*self.state.lock(), State::Ready(_))
    }

    pub fn place(&self) -> Option<Place> {
        if let State::Ready(place) = &*self.state.lock() { Some(place.clone()) } else { None }
    }

    fn release_operands(&mut self, to: &mut Vec<Arc<Self>>) {
        if let State::Pending(operation) = std::mem::replace(self.state.get_mut(), State::Gone) {
            to.extend(operation.operands().map(|operand| operand.node.clone()));
        }
    }
}

/// A long chain that never ran would overflow the stack if each node dropped the next.
impl Drop for Node {
    fn drop(&mut self) {
        let mut operands = Vec::new();
        self.release_operands(&mut operands);
        while let Some(node) = operands.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.release_operands(&mut operands);
            }
        }
    }
}
