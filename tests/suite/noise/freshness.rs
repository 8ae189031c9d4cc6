//! The masks and the noise of real encryptions: their distributions, and that none is used twice.

use std::collections::HashSet;

use lockstep_fhe::tfhe::{ClientKey, Params};
use lockstep_fhe::unstable::{INSECURE_CLASSIC, encrypt, encrypt_in_public, host_key, residues, secret_bits};
use lockstep_fhe::{Stored, ckks};
use lockstep_reference::tfhe::{LARGE, N};

use crate::common::ty;

/// Pearson's test that values fall evenly into 64 classes. An honest sampler fails it once in 10^8 times.
#[track_caller]
fn assert_even(classes: impl Iterator<Item = u64>) {
    let mut counts = [0.0; 64];
    classes.for_each(|class| counts[class as usize] += 1.0);
    let expected = counts.iter().sum::<f64>() / 64.0;
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    assert!(expected > 30.0 && (17.0..150.0).contains(&statistic), "{statistic} from {counts:?}");
}

#[track_caller]
fn assert_distinct<T: std::hash::Hash + Eq>(values: impl Iterator<Item = T>) {
    let (mut seen, mut count) = (HashSet::new(), 0);
    values.for_each(|value| count += usize::from(!seen.insert(value)));
    assert!(count == 0 && seen.len() > 1, "{count} repeats");
}

fn noise(block: &[u64], secret: &[u64]) -> i64 {
    block.iter().zip(secret).fold(block[secret.len()], |b, (a, s)| b.wrapping_sub(a * s)) as i64
}

/// Checks both ends of values that should be uniform on ±2^`bound`.
#[track_caller]
fn assert_uniform(values: &[i64], bound: u32) {
    assert!(values.iter().all(|value| value.abs() <= 1 << bound));
    assert_even(values.iter().map(|value| ((value + (1 << bound)) >> (bound - 5)) as u64 % 64));
    assert_even(values.iter().map(|&value| value as u64 % 64));
}

#[test]
fn tfhe_encryptions_share_no_mask_and_no_noise() {
    let client = ClientKey::generate(&Params::CLASSIC);
    let (copy, public, large) = (
        ClientKey::from_bytes(&client.to_bytes().unwrap()).unwrap(),
        client.public_key().unwrap(),
        secret_bits(&client).unwrap()[1],
    );
    let secret: Vec<u64> =
        (0..200).flat_map(|i| encrypt([&client, &copy][i % 2], ty("u32"), [0; 16]).words).collect();
    let open: Vec<u64> =
        (0..200).flat_map(|_| encrypt_in_public(&public, ty("u8"), [0; 4]).unwrap().words).collect();
    assert_distinct(
        secret
            .chunks(LARGE)
            .flat_map(|block| &block[..64])
            .chain(open.chunks(4 * LARGE).flat_map(|value| &value[..64])),
    );
    for shift in [0, 29, 58] {
        assert_even(secret.chunks(LARGE).flat_map(|block| &block[..N]).map(|word| (word >> shift) % 64));
    }
    let [secret, open] =
        [secret, open].map(|words| words.chunks(LARGE).map(|block| noise(block, large)).collect::<Vec<_>>());
    assert_distinct(secret.windows(4).chain(open.windows(4)));
    assert_uniform(&secret, 17);
    // A public key's noise is a sum of about N values of that distribution, whose variance is 2^34 / 3.
    let variance = open.iter().map(|&noise| (noise as f64).powi(2)).sum::<f64>() / open.len() as f64;
    assert!((0.4..6.0).contains(&(variance * 3.0 / 2f64.powi(34) / N as f64)), "{variance}");
}

#[test]
fn a_server_keys_rows_share_no_mask_and_secrets_are_even() {
    let client = ClientKey::generate(&INSECURE_CLASSIC);
    let (key, [small, large, squashing]) =
        (host_key(&client.server_key()).unwrap(), secret_bits(&client).unwrap());
    assert_distinct(key.keyswitch().iter().chain(key.bootstrap()));
    let rows = key.keyswitch().chunks(13).enumerate();
    let errors: Vec<_> = rows
        .map(|(i, row)| noise(row, small).wrapping_sub((large[i / 4] << (48 + 4 * (i % 4))) as i64))
        .collect();
    assert_uniform(&errors, 45);
    let others: Vec<_> = (0..3).map(|_| ClientKey::generate(&Params::CLASSIC)).collect();
    let bits = others.iter().flat_map(|key| secret_bits(key).unwrap()).chain([large, squashing]);
    assert_even(
        bits.flat_map(|bits| bits.chunks_exact(6)).map(|six| six.iter().fold(0, |all, bit| 2 * all + bit)),
    );
}

#[test]
fn ring_encryptions_share_no_mask_and_no_noise() {
    let params = ckks::Params::insecure_from_bits(1024, &[60], &[60], 40).unwrap();
    let (client, q) = (ckks::ClientKey::generate(&params), params.primes()[0]);
    let public = client.public_key().unwrap();
    let both = |_| [client.encrypt::<f64>(&[]).unwrap(), public.encrypt::<f64>(&[]).unwrap()];
    let all: Vec<_> = (0..20).flat_map(both).collect();
    assert_distinct(all.iter().flat_map(residues));
    assert_even(all.iter().flat_map(residues).map(|&word| (u128::from(word) * 64 / u128::from(q)) as u64));
    assert_distinct(all.iter().map(|zero| client.decrypt::<f64>(zero).unwrap()[0].to_bits()));
}
