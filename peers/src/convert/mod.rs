//! The handle that converts, and how it tells one key set from another.

mod ciphertext;
mod client_key;
mod params;
mod server_key;
mod types;

use std::fmt;

use lockstep_fhe::tfhe::Params;
use lockstep_fhe::{Error, Result, Stored};

use params::Published;
pub use types::{Convertible, FheValue};

/// The parameters and the public id that a client key, its server key and their ciphertexts share.
///
/// Lockstep refuses to mix key sets, and knows them by their ids. TFHE-rs's objects have none, so what is imported
/// takes this handle's. Nothing can check that it belongs: a ciphertext of other secrets decrypts to noise or to
/// [`Error::Damaged`].
#[derive(Clone, Copy)]
pub struct KeySet {
    params: Params,
    published: Published,
    id: [u8; 32],
}

impl KeySet {
    /// The handle for keys that TFHE-rs generated. The id is a hash of the name, and so the same on every machine.
    /// Give each client key a name of its own, which need not be secret.
    pub fn new(params: &Params, name: &str) -> Result<Self> {
        Self::with_id(params, blake3::derive_key("Lockstep key set from TFHE-rs, version 1", name.as_bytes()))
    }

    /// The handle for keys that are already Lockstep's, from any of those keys or of their ciphertexts.
    pub fn of(params: &Params, member: &impl Stored) -> Result<Self> {
        Self::with_id(params, id_of(member)?)
    }

    fn with_id(params: &Params, id: [u8; 32]) -> Result<Self> {
        Ok(Self { params: *params, published: Published::matching(params)?, id })
    }

    /// Checks that one of Lockstep's keys is of this set.
    fn admit(&self, what: &str, params: &Params, key: &impl Stored) -> Result<()> {
        let cause = if *params != self.params {
            format!("has the parameters `{params}`, not `{}`", self.params)
        } else if id_of(key)? != self.id {
            "is of another key set".into()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("the {what} {cause}; get its own handle from `KeySet::of`")))
    }
}

impl fmt::Debug for KeySet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeySet({}, {})", self.params, blake3::Hash::from(self.id))
    }
}

/// Reads the id from the header of a file. The writing stops there, before any secret and most of the work.
fn id_of(member: &impl Stored) -> Result<[u8; 32]> {
    const TFHE: u8 = 1;
    const PARAMS: u8 = 1;
    let mut header = [0; 56];
    let mut room = &mut header[..];
    let written = member.write_to(&mut room);
    if !room.is_empty() {
        written?;
    }
    let (scheme, item) = (header[10], header[11]);
    if scheme != TFHE || item == PARAMS {
        return Err(Error::Invalid("this is of no TFHE key set; give a TFHE key or ciphertext".into()));
    }
    Ok(std::array::from_fn(|i| header[24 + i]))
}
