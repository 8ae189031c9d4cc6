//! The sizes, keys and job types of the TFHE kernels.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::fault::require;

/// Coefficients in a polynomial, and bits in the large key.
pub const N: usize = 2048;
/// Words in a ciphertext under the large key.
pub const LARGE: usize = N + 1;
/// Words in a GGSW ciphertext: two rows, each a mask and a body.
pub const GGSW: usize = 4 * N;
/// The most terms in a [`Sum`].
pub const TERMS: usize = 5;
/// Bits of the small key that a multi-bit step takes.
pub const GROUP: usize = 4;
/// Key entries in a multi-bit step: one for each value of its bits.
pub const SUBSETS: usize = 1 << GROUP;
/// The largest dimension of a key that a blind rotation starts from.
pub const MAX_DIMENSION: usize = 1024;

/// How a blind rotation walks over the small key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// One bit a step.
    Classic,
    /// [`GROUP`] bits a step (Joye and Paillier, "Blind rotation in fully homomorphic encryption with
    /// extended keys").
    MultiBit,
}

/// A signed decomposition of the top `bits * levels` bits of a torus value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decomposition {
    /// Bits in a digit.
    pub bits: u32,
    /// How many digits there are.
    pub levels: usize,
}

/// The sizes of a keyswitch from the large key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    /// The digits of each word of the mask.
    pub digits: Decomposition,
    /// Words in a result, and in a row of the key. The body is added to the last.
    pub width: usize,
}

impl Switch {
    /// Rows in the key.
    pub const fn rows(self) -> usize {
        N * self.digits.levels
    }

    /// Writes a key, rounded to 32 bits, in rows that start `stride` words apart.
    pub fn round_key(self, key: &[u64], stride: usize, to: &mut [u32]) {
        for (row, to) in key.chunks(self.width).zip(to.chunks_mut(stride)) {
            row.iter().zip(to).for_each(|(&word, to)| *to = narrow(word));
        }
    }
}

impl Kind {
    /// Bits in the bootstrap's one digit.
    pub const fn digit_bits(self) -> u32 {
        match self {
            Self::Classic => 23,
            Self::MultiBit => 22,
        }
    }

    /// The keyswitch's digits.
    pub const fn keyswitch(self) -> Decomposition {
        match self {
            Self::Classic => Decomposition { bits: 4, levels: 4 },
            Self::MultiBit => Decomposition { bits: 3, levels: 5 },
        }
    }
}

/// The sizes of a server key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Classic or multi-bit.
    pub kind: Kind,
    /// Bits in the small key.
    pub dimension: usize,
}

impl Shape {
    pub(crate) fn check(self) -> Result<()> {
        let n = self.dimension;
        require!((1..=MAX_DIMENSION).contains(&n), "the small key has {n} bits, not 1 to {MAX_DIMENSION}");
        require!(
            self.kind == Kind::Classic || n.is_multiple_of(GROUP),
            "a multi-bit key has a multiple of {GROUP} bits, not {n}"
        );
        Ok(())
    }

    /// Words in a ciphertext under the small key.
    pub const fn small(self) -> usize {
        self.dimension + 1
    }

    /// External products in a blind rotation.
    pub const fn steps(self) -> usize {
        match self.kind {
            Kind::Classic => self.dimension,
            Kind::MultiBit => self.dimension / GROUP,
        }
    }

    /// GGSW ciphertexts in the bootstrap key.
    pub const fn entries(self) -> usize {
        match self.kind {
            Kind::Classic => self.dimension,
            Kind::MultiBit => self.steps() * SUBSETS,
        }
    }

    /// The keyswitch to the small key.
    pub const fn switch(self) -> Switch {
        Switch { digits: self.kind.keyswitch(), width: self.small() }
    }

    /// LWE ciphertexts in the keyswitch key.
    pub const fn keyswitch_rows(self) -> usize {
        self.switch().rows()
    }
}

/// A server key as the host holds it: integers modulo 2^64, in the order and with the signs of TFHE-rs.
pub struct HostKey {
    shape: Shape,
    keyswitch: Vec<u64>,
    bootstrap: Vec<u64>,
}

impl HostKey {
    /// `keyswitch` is indexed by bit of the large key, level (least significant first) and word;
    /// `bootstrap` by entry, row, polynomial and coefficient.
    pub fn new(shape: Shape, keyswitch: Vec<u64>, bootstrap: Vec<u64>) -> Result<Self> {
        shape.check()?;
        let found = (keyswitch.len(), bootstrap.len());
        let needed = (shape.keyswitch_rows() * shape.small(), shape.entries() * GGSW);
        require!(found == needed, "the keyswitch and bootstrap keys have {found:?} words, not {needed:?}");
        Ok(Self { shape, keyswitch, bootstrap })
    }

    /// A key for blind rotations alone, from a secret that no keyswitch leads to.
    pub fn without_keyswitch(shape: Shape, bootstrap: Vec<u64>) -> Result<Self> {
        shape.check()?;
        let (found, needed) = (bootstrap.len(), shape.entries() * GGSW);
        require!(found == needed, "the bootstrap key has {found} words, not {needed}");
        Ok(Self { shape, keyswitch: Vec::new(), bootstrap })
    }

    /// The key's sizes.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The keyswitch key, which is empty if there is none.
    pub fn keyswitch(&self) -> &[u64] {
        &self.keyswitch
    }

    /// The bootstrap key.
    pub fn bootstrap(&self) -> &[u64] {
        &self.bootstrap
    }
}

/// The 32-bit torus value nearest to a 64-bit one.
pub const fn narrow(torus: u64) -> u32 {
    (torus.wrapping_add(1 << 31) >> 32) as u32
}

/// A linear combination of ciphertexts. A term of weight zero is unused, and its row is not read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Sum {
    /// Each term's row.
    pub rows: [u32; TERMS],
    /// Each term's weight.
    pub weights: [i32; TERMS],
    /// A torus value added to the body.
    pub constant: u32,
}

/// What one bootstrap computes, and where its results go.
///
/// It has up to two results, which are *samples* of one blind rotation: the coefficients 0 and N/2. Sample 0 is the table's entry
/// for the input, and sample 1 its entry for the input plus 8. So a table can hold two functions of eight values (Chillotti,
/// Ligier, Orfila and Tap, "Improved programmable bootstrapping with larger precision and efficient arithmetic circuits for TFHE").
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Lookup {
    /// The torus value for each input from 0 to 15. Inputs from 16 to 31 give their negations.
    pub table: [u32; 16],
    /// A torus value added to each result.
    pub offset: u32,
    /// Each sample's row, or [`Lookup::UNUSED`].
    pub rows: [u32; 2],
}

impl Lookup {
    /// The row of a sample that is not written.
    pub const UNUSED: u32 = u32::MAX;

    /// A lookup with one result, and no offset.
    pub const fn single(table: [u32; 16], row: u32) -> Self {
        Self { table, offset: 0, rows: [row, Self::UNUSED] }
    }

    /// Each sample that is written, with its row.
    pub fn samples(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        self.rows.into_iter().enumerate().filter(|&(_, row)| row != Self::UNUSED)
    }
}
