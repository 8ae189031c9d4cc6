//! Many values as one item, in GLWE ciphertexts with a block in each coefficient. `docs/services.md` has the sizes and the costs.

mod client;
mod server;
mod types;

use std::fmt;
use std::sync::Arc;

use lockstep_reference::packing::RANK;
use lockstep_reference::tfhe::{LARGE, N, narrow};

pub(super) use client::zeros_in_public;
pub(super) use types::{MAX_BLOCKS, Types};

use super::ciphertext::KeySet;
use super::radix::Type;
use crate::random::Seed;
use crate::{Result, Stored};

/// A packed word keeps this many bits, at the top of a `u16`.
pub(super) const PACKED_BITS: u32 = 12;
/// A packed block holds its digit times this, where the carry would be. That leaves room for the noise of packing.
pub(super) const PACKED_FACTOR: i32 = 4;

/// Encrypted values of any types, in order. It is [`Stored`], and clones share their memory.
///
/// | Made by | Bytes for a `u64` in a long list |
/// |---|--:|
/// | [`ClientKey::encrypt_list`](super::ClientKey::encrypt_list) | 256 |
/// | [`PublicKey::encrypt_list`](super::PublicKey::encrypt_list) | 512 |
/// | [`Evaluator::pack`](super::Evaluator::pack), with a [`PackingKey`](super::PackingKey) | 240 |
/// | [`Evaluator::compute_list`](super::Evaluator::compute_list) | 262,272 |
///
/// ```
/// use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, List, Params};
/// use lockstep_fhe::{Device, Stored};
///
/// let client = ClientKey::generate(&Params::CLASSIC);
/// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
/// server.load_packing_key(&client.packing_key()?)?;
///
/// let prices: Vec<Fhe<u8>> = server.load_list(&client.encrypt_list([30u8, 12, 99])?)?;
/// let stored = server.pack((&prices[0] + &prices[1], prices[2].gt(50)))?.to_bytes()?;
/// assert!(stored.len() < 1900);
///
/// let list = List::from_bytes(&stored)?;
/// assert_eq!(client.decrypt_list::<(u8, bool)>(&list)?, (42, true));
/// let total: Fhe<u8> = server.load_some(&list, [0])?; // and compute on
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct List {
    pub(super) keys: KeySet,
    pub(super) types: Arc<Types>,
    pub(super) blocks: Arc<Blocks>,
}

/// A list's ciphertexts. Each form keeps a body for every block, and no more, so the last GLWE's body may be short.
pub(super) enum Blocks {
    /// From the secret key. The mask of GLWE `i` is stream `i` of the seed.
    Seeded { seed: [u8; 32], bodies: Vec<u64> },
    /// From the public key.
    Compact { masks: Vec<u64>, bodies: Vec<u64> },
    /// Under the packing secret.
    Packed { masks: Vec<u16>, bodies: Vec<u16> },
    /// An LWE ciphertext modulo 2^32 for each block, which is a GLWE whose polynomials have one coefficient.
    Whole(Vec<u32>),
}

/// The part of a list's bodies that is in one GLWE.
fn bodies_of<W>(bodies: &[W], glwe: usize, size: usize) -> &[W] {
    &bodies[glwe * size..bodies.len().min((glwe + 1) * size)]
}

fn seeded_mask(seed: &[u8; 32], glwe: usize) -> [u64; N] {
    let mut mask = [0; N];
    Seed::public(seed).stream(glwe).fill(&mut mask);
    mask
}

impl List {
    pub(super) fn new(keys: KeySet, types: Types, blocks: Blocks) -> Self {
        Self { keys, types: Arc::new(types), blocks: Arc::new(blocks) }
    }

    /// How many values it has.
    pub fn len(&self) -> usize {
        self.types.len()
    }

    /// Whether it has no value.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each value's type.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.types.iter()
    }

    /// A hash of its file, which replicas can compare.
    pub fn digest(&self) -> Result<[u8; 32]> {
        let mut hasher = blake3::Hasher::new();
        self.write_to(&mut hasher).map(|()| hasher.finalize().into())
    }

    /// Whether loading it needs the packing key.
    pub fn is_packed(&self) -> bool {
        matches!(*self.blocks, Blocks::Packed { .. })
    }

    /// The coefficients in each polynomial of its GLWE ciphertexts.
    pub(super) fn polynomial_size(&self) -> usize {
        match *self.blocks {
            Blocks::Seeded { .. } | Blocks::Compact { .. } => N,
            Blocks::Packed { .. } => self.keys.params.packing_size(),
            Blocks::Whole(_) => 1,
        }
    }

    /// The words in each of its GLWE ciphertexts.
    pub(super) fn glwe_width(&self) -> usize {
        match *self.blocks {
            Blocks::Seeded { .. } | Blocks::Compact { .. } => 2 * N,
            Blocks::Packed { .. } => (RANK + 1) * self.polynomial_size(),
            Blocks::Whole(_) => LARGE,
        }
    }

    /// Writes one GLWE as a device takes it. The end of a short body is left as it is.
    pub(super) fn write_glwe(&self, glwe: usize, to: &mut [u32]) {
        fn write<W: Copy>(to: &mut [u32], mask: &[W], body: &[W], convert: impl Fn(W) -> u32) {
            to.iter_mut().zip(mask.iter().chain(body)).for_each(|(to, &word)| *to = convert(word));
        }
        let (size, width) = (self.polynomial_size(), self.glwe_width());
        let mask = glwe * (width - size)..(glwe + 1) * (width - size);
        match &*self.blocks {
            Blocks::Seeded { seed, bodies } => {
                write(to, &seeded_mask(seed, glwe), bodies_of(bodies, glwe, size), narrow)
            }
            Blocks::Compact { masks, bodies } => {
                write(to, &masks[mask], bodies_of(bodies, glwe, size), narrow)
            }
            Blocks::Packed { masks, bodies } => {
                write(to, &masks[mask], bodies_of(bodies, glwe, size), |word| u32::from(word) << 16)
            }
            Blocks::Whole(rows) => to.copy_from_slice(&rows[glwe * width..][..width]),
        }
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "List({})", self.types)
    }
}
