//! What cannot be converted is an error that says why.

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
use lockstep_fhe::unstable::INSECURE_CLASSIC;
use lockstep_fhe::{Device, Result};
use lockstep_peers::KeySet;
use tfhe::core_crypto::prelude::{LweCiphertext, LweSecretKey, SeededLweKeyswitchKey};
use tfhe::integer::ciphertext::{DataKind, Expandable};
use tfhe::integer::{IntegerCiphertext, IntegerRadixCiphertext};
use tfhe::prelude::*;
use tfhe::shortint::atomic_pattern::compressed::{
    CompressedAtomicPatternServerKey, CompressedStandardAtomicPatternServerKey,
};
use tfhe::shortint::client_key::atomic_pattern::{AtomicPatternClientKey, StandardAtomicPatternClientKey};
use tfhe::shortint::parameters::{
    self as p, ClassicPBSParameters, PARAM_MESSAGE_2_CARRY_2_KS32_PBS_TUNIFORM_2M128 as KS32,
};
use tfhe::shortint::{AtomicPatternKind, Ciphertext as Block, PBSOrder};
use tfhe::{CompressedServerKey, FheBool, FheUint8, integer, shortint};

use crate::{CLASSIC, MULTI_BIT, their_client};

fn keys() -> KeySet {
    KeySet::new(&Params::CLASSIC, "refusals").unwrap()
}

#[track_caller]
fn refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it was converted").to_string();
    assert!(message.contains(cause), "`{cause}` is not in: {message}");
}

fn blocks(value: FheUint8) -> Vec<Block> {
    value.into_raw_parts().0.into_blocks()
}

fn from_blocks(blocks: Vec<Block>) -> FheUint8 {
    FheUint8::from_raw_parts(blocks.into(), Default::default(), Default::default(), Default::default())
}

type Change<T> = (&'static str, fn(&mut T));

const CHANGES: [Change<ClassicPBSParameters>; 15] = [
    ("LWE dimension is", |set| set.lwe_dimension.0 += 1),
    ("GLWE dimension is 2, not 1", |set| set.glwe_dimension.0 = 2),
    ("polynomial size is 1024, not 2048", |set| set.polynomial_size.0 = 1024),
    ("bootstrap base log is 22, not 23", |set| set.pbs_base_log.0 = 22),
    ("bootstrap level count is 2, not 1", |set| set.pbs_level.0 = 2),
    ("keyswitch base log is 3, not 4", |set| set.ks_base_log.0 = 3),
    ("keyswitch level count is 5, not 4", |set| set.ks_level.0 = 5),
    ("message modulus is 2, not 4", |set| set.message_modulus.0 = 2),
    ("carry modulus is 8, not 4", |set| set.carry_modulus.0 = 8),
    ("noise limit is 9, not 5", |set| set.max_noise_level = p::MaxNoiseLevel::new(9)),
    ("ciphertext modulus", |set| set.ciphertext_modulus = p::CiphertextModulus::new(1 << 63)),
    ("key order is BootstrapKeyswitch", |set| set.encryption_key_choice = p::EncryptionKeyChoice::Small),
    ("switch is plain", |set| set.modulus_switch_noise_reduction_params = p::ModulusSwitchType::Standard),
    ("its LWE noise", |set| set.lwe_noise_distribution = p::DynamicDistribution::new_t_uniform(46)),
    ("its GLWE noise", |set| set.glwe_noise_distribution = p::DynamicDistribution::new_t_uniform(16)),
];

#[test]
fn every_parameter_of_a_client_key_counts() -> Result<()> {
    for (cause, change) in CHANGES {
        let mut set = CLASSIC;
        change(&mut set);
        refused(keys().import_client_key(&their_client(set)), cause);
    }
    refused(keys().import_client_key(&their_client(KS32)), "KS32");
    refused(keys().import_client_key(&their_client(MULTI_BIT)), "grouping factor is 4, not none");

    let (keys, mut set) = (KeySet::new(&Params::MULTI_BIT, "refusals")?, MULTI_BIT);
    keys.import_client_key(&their_client(set.with_deterministic_execution()))?;
    set.grouping_factor.0 = 2;
    refused(keys.import_client_key(&their_client(set)), "grouping factor is 2, not 4");
    Ok(())
}

/// The keys have a small secret of a few bits, to be quick. That is one more difference, and all are named.
#[test]
fn every_recorded_parameter_of_a_server_key_counts() {
    for (cause, change) in CHANGES.into_iter().filter(|(cause, _)| !cause.ends_with("LWE noise")) {
        let mut set = ClassicPBSParameters { lwe_dimension: p::LweDimension(4), ..CLASSIC };
        change(&mut set);
        refused(keys().import_server_key(&CompressedServerKey::new(&their_client(set))), cause);
    }
    let (mut ks32, mut multi_bit) = (KS32, MULTI_BIT);
    (ks32.lwe_dimension.0, multi_bit.lwe_dimension.0) = (4, 4);
    refused(keys().import_server_key(&CompressedServerKey::new(&their_client(ks32))), "KS32");
    refused(keys().import_server_key(&CompressedServerKey::new(&their_client(multi_bit))), "factor is 4");
}

#[test]
fn a_secret_that_is_not_binary_is_refused() {
    let mut key = their_client(CLASSIC).into_raw_parts().0.into_raw_parts();
    let AtomicPatternClientKey::Standard(secrets) = key.atomic_pattern else { panic!("KS32") };
    let (large, _, set, _) = secrets.into_raw_parts();
    let small = LweSecretKey::from_container(vec![1 << 32; CLASSIC.lwe_dimension.0]);
    key.atomic_pattern = AtomicPatternClientKey::Standard(StandardAtomicPatternClientKey::from_raw_parts(
        large, small, set, None,
    ));
    let key = integer::ClientKey::from_raw_parts(key);
    let key =
        tfhe::ClientKey::from_raw_parts(key, None, None, None, None, None, None, None, Default::default());
    refused(keys().import_client_key(&key), "each 0 or 1");
}

#[test]
fn a_seed_at_the_end_of_its_stream_is_refused() {
    let mut key = shortint::CompressedServerKey::new(&shortint::ClientKey::new(CLASSIC));
    let CompressedAtomicPatternServerKey::Standard(parts) = key.compressed_ap_server_key else {
        panic!("KS32")
    };
    let (keyswitch, bootstrap, order) = parts.into_raw_parts();
    let (size, mut seed) = (keyswitch.output_lwe_size(), keyswitch.compression_seed());
    seed.inner.first_index.decrease(100);
    let (base, levels, modulus) = (CLASSIC.ks_base_log, CLASSIC.ks_level, CLASSIC.ciphertext_modulus);
    let keyswitch =
        SeededLweKeyswitchKey::from_container(keyswitch.into_container(), base, levels, size, seed, modulus);
    key.compressed_ap_server_key = CompressedAtomicPatternServerKey::Standard(
        CompressedStandardAtomicPatternServerKey::from_raw_parts(keyswitch, bootstrap, order),
    );
    let (key, tag) = (integer::CompressedServerKey::from_raw_parts(key), Default::default());
    let key = CompressedServerKey::from_raw_parts(key, None, None, None, None, None, None, None, None, tag);
    refused(keys().import_server_key(&key), "cannot grow its masks");
}

#[test]
fn blocks_of_another_shape_or_number_are_refused() {
    let changes: [Change<Vec<Block>>; 9] = [
        ("has 3 blocks, but u8 has 4", |blocks| blocks.truncate(3)),
        ("has 0 blocks", |blocks| blocks.clear()),
        ("has 5 blocks", |blocks| blocks.push(blocks[0].clone())),
        ("message modulus is 2, not 4", |blocks| blocks[3].message_modulus.0 = 2),
        ("carry modulus is 8, not 4", |blocks| blocks[3].carry_modulus.0 = 8),
        ("KS32", |blocks| blocks[3].atomic_pattern = AtomicPatternKind::KeySwitch32),
        ("order", |blocks| {
            blocks[3].atomic_pattern = AtomicPatternKind::Standard(PBSOrder::BootstrapKeyswitch)
        }),
        ("block size is 919, not 2049", |blocks| {
            blocks[3].ct = LweCiphertext::from_container(vec![0; 919], CLASSIC.ciphertext_modulus);
        }),
        ("ciphertext modulus", |blocks| {
            blocks[3].ct = LweCiphertext::from_container(vec![0; 2049], p::CiphertextModulus::new(1 << 63));
        }),
    ];
    let fresh = blocks(FheUint8::encrypt(7u8, &their_client(CLASSIC)));
    for (cause, change) in changes {
        let mut blocks = fresh.clone();
        change(&mut blocks);
        refused(keys().import(&from_blocks(blocks)), cause);
    }
}

#[test]
fn carries_and_noise_are_refused_until_they_are_cleaned() -> Result<()> {
    let client = their_client(CLASSIC);
    let (ours, server) =
        (keys().import_client_key(&client)?, client.generate_server_key().into_raw_parts().0);
    let fresh = FheUint8::encrypt(111u8, &client).into_raw_parts().0;
    let mut noisy = fresh.clone();
    noisy.blocks_mut()[2]
        .set_noise_level(p::NoiseLevel::NOMINAL + p::NoiseLevel::NOMINAL, CLASSIC.max_noise_level);
    let cases = [
        (server.unchecked_add(&fresh, &fresh), "block 0 of the u8 may have a carry", 222),
        (noisy, "block 2 of the u8 has more than nominal noise", 111),
    ];
    for (mut radix, cause, value) in cases {
        refused(keys().import(&from_blocks(radix.clone().into_blocks())), cause);
        server.full_propagate_parallelized(&mut radix);
        assert_eq!(ours.decrypt(&keys().import(&from_blocks(radix.into_blocks()))?)?, value);
    }

    let mut block = FheBool::encrypt(true, &client).into_raw_parts();
    block.set_noise_level(p::NoiseLevel::NOMINAL + p::NoiseLevel::NOMINAL, CLASSIC.max_noise_level);
    let flag = FheBool::from_expanded_blocks(vec![block], DataKind::Boolean).unwrap();
    refused(keys().import(&flag), "block 0 of the bool has more than nominal noise");
    Ok(())
}

#[test]
fn only_whole_members_of_the_key_set_are_exported() -> Result<()> {
    let client = ClientKey::generate(&Params::CLASSIC);
    let (server, value) = (client.server_key(), client.encrypt(7u8));
    refused(keys().export_client_key(&client), "another key set");
    refused(keys().export_server_key(&server), "another key set");
    refused(keys().export(&value), "other keys");

    let mistaken = KeySet::of(&Params::MULTI_BIT, &client)?;
    refused(mistaken.export_client_key(&client), "`classic`, not `multi-bit`");
    refused(mistaken.export_server_key(&server), "`classic`, not `multi-bit`");
    refused(mistaken.export(&value), "has the parameters `classic`");

    let server = Evaluator::new(&server, &Device::open("cpu")?)?;
    let compressed = server.compute(server.load(&value)?.compress())?;
    refused(KeySet::of(&Params::CLASSIC, &value)?.export(&compressed), "compressed");
    Ok(())
}

#[test]
fn names_keep_key_sets_apart() -> Result<()> {
    let client = their_client(CLASSIC);
    let value = KeySet::new(&Params::CLASSIC, "another")?.import(&FheUint8::encrypt(7u8, &client))?;
    refused(keys().import_client_key(&client)?.decrypt(&value), "other keys");
    refused(KeySet::new(&INSECURE_CLASSIC, "small"), "TFHE-rs has no set like");
    refused(KeySet::of(&Params::CLASSIC, &Params::CLASSIC), "no TFHE key set");
    Ok(())
}
