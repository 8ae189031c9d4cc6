//! The sizes of a bootstrap's moduli and keys, which no functional test can see.

use std::collections::HashSet;

use lockstep_fhe::ckks::{ClientKey, Params, Rotation, ServerKey};
use lockstep_fhe::files::{Reader, Replace, Transaction};
use lockstep_fhe::unstable::{insecure_ring, key_randomness};
use lockstep_fhe::{Result, Stored};

use super::{as_large_as_asked, assert_refused, builder, small};
use crate::oracle::format::Parts;

/// The most bits in QP for a uniform ternary secret, from the table in `docs/security.md`.
fn most_bits(size: usize) -> u32 {
    [(1 << 16, 1747), (1 << 17, 3523)].into_iter().find(|row| row.0 == size).unwrap().1
}

fn bits(primes: &[u64]) -> u32 {
    primes.iter().map(|prime| prime.ilog2() + 1).sum()
}

/// The primes of Q and of P, in a description that starts with parameters.
fn primes(description: &[u64]) -> [&[u64]; 2] {
    let (q, rest) = description[2..].split_at(description[1] as usize);
    [q, &rest[1..=rest[0] as usize]]
}

#[test]
fn every_set_that_the_builder_gives_has_secure_moduli() {
    for (depth, scale, bound) in [1, 4, 13, 17, 18, 19, 30].into_iter().flat_map(|depth| {
        [(30, 1.0), (40, 1.0), (40, 1e9), (50, 100.0), (57, 1e9)].map(|(scale, bound)| (depth, scale, bound))
    }) {
        let params = builder(depth, bound).scale_bits(scale).build().unwrap();
        let (size, parts) = (2 * params.slots(), Parts::of(&params.to_bytes().unwrap()));
        let [q, p] = primes(&parts.description);
        assert!(params.is_secure() && params.depth() == depth && params.bootstrapping() == Some(bound));
        assert!(
            size >= 1 << 16 && bits(q) + bits(p) <= most_bits(size) && bits(&[q[0], p[0]]) <= 121,
            "{params:?}"
        );
    }
}

#[test]
fn only_one_pair_is_under_the_sparse_secret_and_it_has_the_least_modulus() {
    let (params, _turn) = as_large_as_asked(builder(2, 1.0).few_keys(true));
    let client = ClientKey::generate(&params);
    let key = client.server_key_with_rotations(&[1, 2]);
    let (pairs, file) = (key_randomness(&client, &key).unwrap(), Parts::of(&key.to_bytes().unwrap()));
    let [q, p] = primes(&file.description);
    let sparse: Vec<_> = pairs.iter().filter(|pair| pair.is_under_sparse_secret).collect();
    assert!(sparse.len() == 1 && sparse[0].primes == [q[0], p[0]] && bits(&sparse[0].primes) <= 121);
    for pair in &pairs {
        assert!(pair.primes.iter().all(|prime| q.contains(prime) || p.contains(prime)));
        // Noise this small shows that the pair is under the secret that it claims.
        assert!(
            pair.noise.iter().all(|noise| noise.abs() <= 21) && pair.noise.iter().any(|&noise| noise != 0)
        );
    }
    let distinct = |count: usize| count == pairs.iter().map(|pair| pair.digest).collect::<HashSet<_>>().len();
    assert!(distinct(pairs.iter().map(|pair| pair.mask).collect::<HashSet<_>>().len()));
    assert!(distinct(pairs.iter().map(|pair| &pair.noise).collect::<HashSet<_>>().len()));
}

#[test]
fn a_smaller_ring_is_insecure_to_every_reader() {
    let params = insecure_ring(builder(1, 1.0), 1 << 15).build().unwrap();
    let bytes = ClientKey::generate(&params).to_bytes().unwrap();
    let opened = ClientKey::from_bytes(&bytes).unwrap();
    assert!(!opened.params().is_secure() && opened.params().to_bytes().is_err());
    assert!(
        Reader::from_bytes(&bytes).unwrap().inspect().unwrap().details[0]
            .1
            .ends_with("bootstrapping, insecure")
    );

    let secure = Parts::of(&builder(1, 1.0).build().unwrap().to_bytes().unwrap());
    let file = Parts { description: Parts::of(&bytes).description, ..secure }.sealed();
    assert_refused(Params::from_bytes(&file), "insecure");
}

#[test]
fn a_file_cannot_give_the_sparse_secret_a_larger_modulus() {
    let mut file = Parts::of(&builder(1, 1.0).build().unwrap().to_bytes().unwrap());
    assert!(Params::from_bytes(&file.sealed()).unwrap().is_secure());
    // The first prime has 43 bits, and the next one 49.
    file.description.swap(2, 3);
    assert_refused(Params::from_bytes(&file.sealed()), "the sizes that a bootstrap needs");
}

#[test]
fn the_size_of_a_key_is_known_before_it_is_streamed() -> Result<()> {
    let (client, rotations) = (ClientKey::generate(&small(builder(3, 1.0))), [Rotation::new(5, 2)]);
    let (folder, mut files, mut reports) =
        (tempfile::tempdir().unwrap(), Transaction::new(Replace::All), Vec::new());
    client.add_server_key(&mut files, &rotations, folder.path().join("key"), |progress| {
        reports.push(progress)
    })?;
    files.commit()?;
    let (bytes, size) =
        (std::fs::read(folder.path().join("key")).unwrap(), client.params().server_key_size(&rotations));
    assert!(
        bytes == client.server_key_for(&rotations).to_bytes()?
            && bytes == ServerKey::from_bytes(&bytes)?.to_bytes()?
    );
    assert_eq!(Parts::of(&bytes).body.len() as u64, size.file_bytes);
    assert!(size.memory_bytes > size.file_bytes * 19 / 10 && size.memory_bytes < size.file_bytes * 2);
    assert!(reports.len() > 20 && reports.is_sorted_by(|a, b| a.done < b.done));
    assert!(reports.last().is_some_and(|last| last.done == last.total));
    Ok(())
}

#[test]
fn the_benchmarks_sets_have_their_sizes() -> Result<()> {
    let [usual, few] = [false, true].map(|few| builder(13, 1.0).few_keys(few).build());
    assert_eq!((usual.clone()?.slots(), usual?.scale_bits()), (1 << 15, 40));
    assert!(few?.server_key_size(&[]).memory_bytes <= 1_500_000_000);
    Ok(())
}
