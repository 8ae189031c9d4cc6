//! Ciphertexts: both libraries hold an LWE ciphertext under the large key for each two bits.

use std::num::NonZeroUsize;

use lockstep_fhe::tfhe::{Ciphertext, Plain};
use lockstep_fhe::unstable::{Type, typed, untyped, whole_ciphertext, whole_words};
use lockstep_fhe::{Error, Result};
use lockstep_reference::tfhe::LARGE;
use tfhe::core_crypto::prelude::LweCiphertext;
use tfhe::integer::ciphertext::{DataKind, Expandable};
use tfhe::shortint::parameters::{Degree, NoiseLevel};
use tfhe::shortint::{AtomicPatternKind, Ciphertext as Block};

use super::params::ks32;
use super::{Convertible, FheValue, KeySet};

impl KeySet {
    /// Lockstep's ciphertext of the same value. Its tag and its metadata are left behind.
    ///
    /// A block must have no carry and at most nominal noise, as after encryption. Trivial blocks are fine.
    pub fn import<V: FheValue>(&self, value: &V) -> Result<Ciphertext<V::Plain>> {
        let (ty, blocks) = (type_of::<V::Plain>(), value.blocks());
        blocks.iter().try_for_each(|block| self.check_shape(block))?;
        if blocks.len() != ty.digits() {
            return Err(Error::Invalid(format!(
                "the ciphertext has {} blocks, but {ty} has {}; give it the type of its width",
                blocks.len(),
                ty.digits()
            )));
        }
        blocks.iter().enumerate().try_for_each(|(index, block)| check_clean(ty, index, block))?;
        let words = blocks.into_iter().flat_map(|block| block.ct.into_container()).collect();
        typed(whole_ciphertext(&self.params, self.id, ty, words)?)
    }

    /// TFHE-rs's ciphertext of the same value, with an empty tag. It must be of this key set, and not compressed.
    ///
    /// Each block claims the full degree and nominal noise, like a fresh one. Lockstep's results have no carries, and
    /// no more noise than one bootstrap leaves.
    pub fn export<T: Convertible>(&self, ciphertext: &Ciphertext<T>) -> Result<T::Fhe> {
        let (raw, set) = (untyped(ciphertext), self.published.0);
        let block = |words: &[u64]| {
            Block::new(
                LweCiphertext::from_container(words.to_vec(), set.ciphertext_modulus()),
                Degree::new(largest_digit(raw.ty)),
                NoiseLevel::NOMINAL,
                set.message_modulus(),
                set.carry_modulus(),
                set.atomic_pattern(),
            )
        };
        let blocks = whole_words(&self.params, self.id, raw)?.chunks(LARGE).map(block).collect();
        let kind = match NonZeroUsize::new(raw.ty.bits() / 2) {
            None => DataKind::Boolean,
            Some(count) if raw.ty.is_signed() => DataKind::Signed(count),
            Some(count) => DataKind::Unsigned(count),
        };
        T::Fhe::from_expanded_blocks(blocks, kind).map_err(|error| Error::Internal(error.to_string()))
    }

    /// Checks the parameters that a block records, which are the same in both sets.
    fn check_shape(&self, block: &Block) -> Result<()> {
        let AtomicPatternKind::Standard(order) = block.atomic_pattern else { return Err(ks32("ciphertext")) };
        let facts = [
            ("message modulus", block.message_modulus.0.to_string()),
            ("carry modulus", block.carry_modulus.0.to_string()),
            ("ciphertext modulus", block.ct.ciphertext_modulus().to_string()),
            ("key order", format!("{order:?}")),
            ("block size", block.ct.lwe_size().0.to_string()),
        ];
        self.published.require("ciphertext", &facts)
    }
}

fn type_of<T: Plain>() -> Type {
    T::TYPE
}

fn largest_digit(ty: Type) -> u64 {
    if ty == Type::BOOL { 1 } else { 3 }
}

/// Lockstep's circuits take it that each input is a digit, with no more noise than one bootstrap leaves.
fn check_clean(ty: Type, index: usize, block: &Block) -> Result<()> {
    let (degree, noise) = (block.degree.get(), block.noise_level().get());
    let cause = if degree > largest_digit(ty) {
        format!("may have a carry: its degree is {degree}, past {}", largest_digit(ty))
    } else if noise > NoiseLevel::NOMINAL.get() {
        format!("has more than nominal noise: its level is {noise}")
    } else {
        return Ok(());
    };
    let cure = if ty == Type::BOOL {
        "take it through a lookup table of zeros and ones"
    } else {
        "clean it with `tfhe::integer::ServerKey::full_propagate_parallelized`"
    };
    Err(Error::Invalid(format!("block {index} of the {ty} {cause}; first {cure}")))
}
