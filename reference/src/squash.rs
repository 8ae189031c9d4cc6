//! The sizes and the key of the 128-bit bootstrap, which squashes a block's noise.

use crate::Result;
use crate::fault::require;
use crate::tfhe::{Decomposition, Kind, N, Shape};

/// Polynomials in a GLWE ciphertext: two masks and a body.
pub const PARTS: usize = 3;
/// Bits in the secret key of a squashed ciphertext.
pub const DIMENSION: usize = (PARTS - 1) * N;
/// Words in a squashed ciphertext, whose mask and body are 128-bit values.
pub const SQUASHED: usize = 4 * (DIMENSION + 1);
/// A squashed message, from 0 to 15, sits above this many bits.
pub const LOG_DELTA: u32 = 123;
/// The bits that the digits of both sets drop.
pub const DROPPED: u32 = 56;

/// The digits of the 128-bit bootstrap.
pub const fn decomposition(kind: Kind) -> Decomposition {
    match kind {
        Kind::Classic => Decomposition { bits: 24, levels: 3 },
        Kind::MultiBit => Decomposition { bits: 18, levels: 4 },
    }
}

/// GLWE ciphertexts in a key entry: one for each level and part.
pub const fn rows(kind: Kind) -> usize {
    decomposition(kind).levels * PARTS
}

/// A key as the host holds it: integers modulo 2^128.
pub struct SquashKey {
    shape: Shape,
    words: Vec<u128>,
}

impl SquashKey {
    /// Coefficients in a key of this shape.
    pub const fn length(shape: Shape) -> usize {
        shape.entries() * rows(shape.kind) * PARTS * N
    }

    /// `words` is indexed by entry, level (least significant first), row, polynomial and coefficient.
    pub fn new(shape: Shape, words: Vec<u128>) -> Result<Self> {
        shape.check()?;
        let (found, needed) = (words.len(), Self::length(shape));
        require!(found == needed, "the squashing key has {found} coefficients, not {needed}");
        Ok(Self { shape, words })
    }

    /// The key's sizes.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The key's coefficients.
    pub fn words(&self) -> &[u128] {
        &self.words
    }
}
