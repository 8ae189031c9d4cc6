//! Server keys: with their masks written out, both libraries hold the same words in the same order.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lockstep_fhe::tfhe::ServerKey;
use lockstep_fhe::unstable::{host_key, server_key_from_words};
use lockstep_fhe::{Error, Result};
use tfhe::conformance::ParameterSetConformant;
use tfhe::core_crypto::prelude::{LweBootstrapKey, LweKeyswitchKey, LweMultiBitBootstrapKey, ThreadCount};
use tfhe::shortint::atomic_pattern::compressed::{
    CompressedAtomicPatternServerKey, CompressedStandardAtomicPatternServerKey,
};
use tfhe::shortint::atomic_pattern::{AtomicPatternServerKey, StandardAtomicPatternServerKey};
use tfhe::shortint::ciphertext::MaxDegree;
use tfhe::shortint::server_key::{
    CompressedModulusSwitchConfiguration as Switch, ModulusSwitchConfiguration,
    ShortintCompressedBootstrappingKey as Seeded, ShortintExpandedBootstrappingKey as Expanded,
};
use tfhe::shortint::{PBSOrder, PBSParameters};
use tfhe::{Tag, integer, shortint};

use super::KeySet;
use super::params::{CENTRED_SWITCH, DRIFT_SWITCH, Fact, PLAIN_SWITCH, ks32};

/// The threads that TFHE-rs gives one bootstrap with its own keys, in groups of four.
const MULTI_BIT_THREADS: ThreadCount = ThreadCount(9);

impl KeySet {
    /// Lockstep's key with the same keyswitch and bootstrap keys. Any others, as for compression or squashing, are
    /// left behind. It takes the compressed key because a `tfhe::ServerKey` has only rounded Fourier values.
    ///
    /// A server key does not record its noise, so only [`import_client_key`](Self::import_client_key) can check that.
    /// The result's file holds the masks too, which Lockstep cannot grow from TFHE-rs's seeds.
    pub fn import_server_key(&self, key: &tfhe::CompressedServerKey) -> Result<ServerKey> {
        let key = key.clone().into_raw_parts().0.into_raw_parts();
        let CompressedAtomicPatternServerKey::Standard(parts) = &key.compressed_ap_server_key else {
            return Err(ks32("server key"));
        };
        self.published.require("server key", &facts(&key, parts))?;
        let damaged = |cause| Error::Format(format!("the server key is damaged: {cause}; generate it again"));
        if !parts.is_conformant(&self.published.0) {
            return Err(damaged("its parts do not fit its parameters"));
        }
        // Conformance leaves out the seeds, and TFHE-rs panics at one whose stream ends too soon.
        let whole = catch_unwind(AssertUnwindSafe(|| parts.expand()))
            .map_err(|_| damaged("TFHE-rs cannot grow its masks"))?;
        let bootstrap = match whole.bootstrapping_key {
            Expanded::Classic { bsk, .. } => bsk.into_container(),
            Expanded::MultiBit { bsk, .. } => bsk.into_container(),
        };
        server_key_from_words(&self.params, self.id, whole.key_switching_key.into_container(), bootstrap)
    }

    /// TFHE-rs's key for the CPU, as `tfhe::set_server_key` takes it. A squashing key is left behind.
    pub fn export_server_key(&self, key: &ServerKey) -> Result<tfhe::ServerKey> {
        self.admit("server key", key.params(), key)?;
        let (words, set) = (host_key(key)?, self.published.0);
        let keyswitch = LweKeyswitchKey::from_container(
            words.keyswitch().to_vec(),
            set.ks_base_log(),
            set.ks_level(),
            set.lwe_dimension().to_lwe_size(),
            set.ciphertext_modulus(),
        );
        let bootstrap = bootstrap_key(&set, words.bootstrap().to_vec()).into_fourier();
        let parts = StandardAtomicPatternServerKey::from_raw_parts(
            keyswitch,
            bootstrap,
            PBSOrder::KeyswitchBootstrap,
        );
        let key =
            integer::ServerKey::new_radix_server_key_from_shortint(shortint::ServerKey::from_raw_parts(
                AtomicPatternServerKey::Standard(parts),
                set.message_modulus(),
                set.carry_modulus(),
                MaxDegree::from_msg_carry_modulus(set.message_modulus(), set.carry_modulus()),
                set.max_noise_level(),
            ));
        Ok(tfhe::ServerKey::from_raw_parts(
            key,
            None,
            None,
            None,
            None,
            None,
            None,
            None,
            None,
            Tag::default(),
        ))
    }
}

fn bootstrap_key(set: &PBSParameters, words: Vec<u64>) -> Expanded<u64, u64> {
    let (glwe, size, modulus) =
        (set.glwe_dimension().to_glwe_size(), set.polynomial_size(), set.ciphertext_modulus());
    let (base, levels) = (set.pbs_base_log(), set.pbs_level());
    match set {
        PBSParameters::PBS(_) => Expanded::Classic {
            bsk: LweBootstrapKey::from_container(words, glwe, size, base, levels, modulus),
            modulus_switch_noise_reduction_key: ModulusSwitchConfiguration::CenteredMeanNoiseReduction,
        },
        PBSParameters::MultiBitPBS(set) => {
            let group = set.grouping_factor;
            Expanded::MultiBit {
                bsk: LweMultiBitBootstrapKey::from_container(words, glwe, size, base, levels, group, modulus),
                thread_count: MULTI_BIT_THREADS,
                deterministic_execution: set.deterministic_execution,
            }
        }
    }
}

/// The parameters that a key records. None is derived by a division, which a damaged key could turn into a panic.
fn facts(key: &shortint::CompressedServerKey, parts: &CompressedStandardAtomicPatternServerKey) -> Vec<Fact> {
    let (keyswitch, bootstrap) = (parts.key_switching_key(), parts.bootstrapping_key());
    let (group, switch) = match bootstrap {
        Seeded::MultiBit { seeded_bsk, .. } => (seeded_bsk.grouping_factor().0.to_string(), PLAIN_SWITCH),
        Seeded::Classic { modulus_switch_noise_reduction_key: switch, .. } => match switch {
            Switch::Standard => ("none".into(), PLAIN_SWITCH),
            Switch::DriftTechniqueNoiseReduction(_) => ("none".into(), DRIFT_SWITCH),
            Switch::CenteredMeanNoiseReduction => ("none".into(), CENTRED_SWITCH),
        },
    };
    vec![
        ("grouping factor", group),
        ("modulus switch", switch.into()),
        ("LWE dimension", keyswitch.output_lwe_size().0.saturating_sub(1).to_string()),
        ("GLWE dimension", bootstrap.glwe_size().0.saturating_sub(1).to_string()),
        ("polynomial size", bootstrap.polynomial_size().0.to_string()),
        ("bootstrap base log", bootstrap.decomposition_base_log().0.to_string()),
        ("bootstrap level count", bootstrap.decomposition_level_count().0.to_string()),
        ("keyswitch base log", keyswitch.decomposition_base_log().0.to_string()),
        ("keyswitch level count", keyswitch.decomposition_level_count().0.to_string()),
        ("message modulus", key.message_modulus.0.to_string()),
        ("carry modulus", key.carry_modulus.0.to_string()),
        ("noise limit", key.max_noise_level.get().to_string()),
        ("ciphertext modulus", bootstrap.ciphertext_modulus().to_string()),
        ("key order", format!("{:?}", parts.pbs_order())),
    ]
}
