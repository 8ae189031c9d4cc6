//! Switching keys that are cut to a level, and the randomness of every layout.

use std::collections::HashMap;

use lockstep_fhe::ckks::{ClientKey, Evaluator, Params, Rotation, ServerKey};
use lockstep_fhe::unstable::key_randomness;
use lockstep_fhe::{Device, Stored};

use crate::common::on_every_backend;
use crate::oracle::format::checked_in;

on_every_backend!(a_cut_key_works_to_its_depth_and_says_what_would_work_past_it);

fn a_cut_key_works_to_its_depth_and_says_what_would_work_past_it(device: &Device) {
    let params = Params::insecure_from_bits(1024, &[vec![60], vec![40; 11]].concat(), &[60], 40).unwrap();
    let client = ClientKey::generate(&params);
    let size =
        |key: &ServerKey| key.to_bytes().unwrap().len() - client.server_key().to_bytes().unwrap().len();
    let cut = client.server_key_for(&[Rotation::new(1, 5), Rotation::new(-2, 1)]);
    assert!(size(&cut) * 10 < size(&client.server_key_with_rotations(&[1, -2])));

    let run = |key: &ServerKey, products: usize| {
        let server = Evaluator::new(&ServerKey::from_bytes(&key.to_bytes()?)?, device)?;
        let x = (0..products).fold(server.load(&client.encrypt(&[1.0, 2.0, 3.0])?)?, |x, _| x * 1.01);
        let result = x.rotate(1).conjugate().matrix_product(&[[1.0, 1.0]]).compress().rotate(-2);
        let found: f64 = client.decrypt(&server.compute(result)?)?[2];
        assert!((found - 5.0 * 1.01f64.powi(products as i32)).abs() < 1e-5, "{found}");
        Ok::<_, lockstep_fhe::Error>(())
    };
    assert_eq!([run(&cut, 6), run(&cut, 10)], [Ok(()), Ok(())]);
    assert!(run(&cut, 4).unwrap_err().to_string().contains("add 1 to `server_key_for`, with a depth of 7"));
    assert_eq!(run(&client.server_key_for(&[Rotation::new(1, 7), Rotation::new(-2, 0)]), 4), Ok(()));
}

#[test]
fn a_streamed_key_is_the_one_that_memory_would_hold() {
    let client =
        ClientKey::generate(&Params::insecure_from_bits(1024, &[60, 40, 40, 40], &[60], 40).unwrap());
    let folder = tempfile::tempdir().unwrap();
    for (version, rotations) in [(1, vec![]), (1, vec![1.into(), 5.into()]), (2, vec![Rotation::new(3, 1)])] {
        client.save_server_key(&rotations, folder.path().join("key")).unwrap();
        let bytes = std::fs::read(folder.path().join("key")).unwrap();
        assert!(bytes == client.server_key_for(&rotations).to_bytes().unwrap() && bytes[8] == version);
    }
}

/// Two pairs may have one mask or one noise only if they are the same pair.
#[test]
fn no_two_different_keys_share_a_mask_or_noise() {
    let released = (
        ClientKey::from_bytes(&checked_in("ckks-client")).unwrap(),
        ServerKey::from_bytes(&checked_in("ckks-server")).unwrap(),
    );
    let deep = ClientKey::generate(&Params::insecure_from_bits(1024, &[50; 9], &[50, 50], 47).unwrap());
    for (client, mut keys) in [(released.0, vec![released.1]), (deep, Vec::new())] {
        keys.push(client.server_key_with_rotations(&[1, 2]));
        for (first, second) in
            (0..=client.params().depth()).flat_map(|first| [(first, 0), (0, first), (first, first)])
        {
            keys.push(client.server_key_for(&[Rotation::new(1, first), Rotation::new(2, second)]));
        }
        let (mut masks, mut noises) = (HashMap::new(), HashMap::new());
        for pair in keys.iter().flat_map(|key| key_randomness(&client, key).unwrap()) {
            assert!(
                pair.noise.iter().all(|noise| noise.abs() <= 21)
                    && pair.noise.iter().any(|&noise| noise != 0)
            );
            assert!(*masks.entry(pair.mask).or_insert(pair.digest) == pair.digest, "two keys share a mask");
            assert!(
                *noises.entry(pair.noise).or_insert(pair.digest) == pair.digest,
                "two keys share their noise"
            );
        }
        assert!(masks.len() > 15 && masks.len() == noises.len());
    }
}
