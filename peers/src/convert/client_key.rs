//! Client keys: both libraries hold the same two binary secrets.

use lockstep_fhe::tfhe::ClientKey;
use lockstep_fhe::unstable::{client_key_from_bits, secret_bits};
use lockstep_fhe::{Error, Result};
use tfhe::core_crypto::prelude::{GlweSecretKey, LweSecretKey};
use tfhe::shortint::client_key::atomic_pattern::{AtomicPatternClientKey, StandardAtomicPatternClientKey};
use tfhe::{Tag, integer, shortint};
use zeroize::Zeroizing;

use super::KeySet;
use super::params::{facts, ks32};

impl KeySet {
    /// Lockstep's key with the same two secrets. Any others, as for compression or squashing, are left behind.
    ///
    /// Its squashing secret grows from those two, so a key that is exported and imported again is the same key.
    pub fn import_client_key(&self, key: &tfhe::ClientKey) -> Result<ClientKey> {
        let key: &integer::ClientKey = key.as_ref();
        let key: &shortint::ClientKey = key.as_ref();
        let AtomicPatternClientKey::Standard(key) = &key.atomic_pattern else {
            return Err(ks32("client key"));
        };
        self.published.require("client key", &facts(&key.parameters))?;

        let (large, small, set, _) = key.clone().into_raw_parts();
        let [small, large] = [small.into_container(), large.into_container()].map(Zeroizing::new);
        let (found, wanted) = ([small.len(), large.len()], [set.lwe_dimension().0, set.polynomial_size().0]);
        if found != wanted {
            let cause = format!("the client key is damaged: its secrets have {found:?} bits, not {wanted:?}");
            return Err(Error::Format(cause));
        }
        client_key_from_bits(&self.params, self.id, &small, &large)
    }

    /// TFHE-rs's key with the same two secrets. Unlike Lockstep's, it is not wiped on drop.
    pub fn export_client_key(&self, key: &ClientKey) -> Result<tfhe::ClientKey> {
        self.admit("client key", key.params(), key)?;
        let ([small, large, _], set) = (secret_bits(key)?, self.published.0);
        let secrets = StandardAtomicPatternClientKey::from_raw_parts(
            GlweSecretKey::from_container(large.to_vec(), set.polynomial_size()),
            LweSecretKey::from_container(small.to_vec()),
            set,
            None,
        );
        let key = shortint::ClientKey { atomic_pattern: AtomicPatternClientKey::Standard(secrets) };
        let key = integer::ClientKey::from_raw_parts(key);
        Ok(tfhe::ClientKey::from_raw_parts(key, None, None, None, None, None, None, None, Tag::default()))
    }
}
