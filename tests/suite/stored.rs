//! The checked-in files of each format version, which must open for ever.
//!
//! `LOCKSTEP_BLESS=1` writes those that are missing, and never changes one.

use lockstep_fhe::rlwe::{self, Number, Scheme};
use lockstep_fhe::unstable::{host_key, insecure_smallest, inspect, secret_bits, server_key_from_words};
use lockstep_fhe::{Device, Result, Stored, bfv, ckks, tfhe};

use crate::common::{CPU, on_every_backend};
use crate::oracle::format::{Parts, checked_in, folder, names};

on_every_backend!(version_1_opens_whole_and_computes);

fn open<T: Stored>(name: &str) -> T {
    T::open(folder().join(name)).unwrap()
}

fn keep(name: &str, item: &impl Stored) -> Result<()> {
    if folder().join(name).exists() { Ok(()) } else { item.save(folder().join(name)) }
}

fn bless_integers() -> Result<()> {
    let [client, other] = [tfhe::Params::CLASSIC, tfhe::Params::MULTI_BIT]
        .map(|params| tfhe::ClientKey::insecure_from_seed(&insecure_smallest(&params), 1));
    let (key, host) = (client.server_key_with_squashing(), host_key(&client.server_key())?);
    let (server, id) = (tfhe::Evaluator::new(&key, &CPU)?, Parts::of(&client.to_bytes()?).id);
    let flag = server.load(&client.encrypt(5u8))?.gt(4);
    keep("tfhe-params", &tfhe::Params::MULTI_BIT)?;
    keep("tfhe-client", &client).and(keep("tfhe-multi-bit-client", &other))?;
    keep("tfhe-public", &client.public_key()?)?;
    keep("tfhe-server", &client.server_key()).and(keep("tfhe-multi-bit-server", &other.server_key()))?;
    keep("tfhe-squashing-server", &key)?;
    keep(
        "tfhe-whole-server",
        &server_key_from_words(client.params(), id, host.keyswitch().to_vec(), host.bootstrap().to_vec())?,
    )?;
    keep("tfhe-seeded", &client.encrypt(-100i8))
        .and(keep("tfhe-compact", &client.public_key()?.encrypt(7i8)?))?;
    keep("tfhe-compressed", &server.compute((server.load(&client.encrypt(4i8))? - 7).compress())?)?;
    keep("tfhe-whole", &server.compute(&flag)?).and(keep("tfhe-squashed", &server.compute(flag.squash())?))
}

fn bless_ring<S: Scheme, N: Number<S>>(scheme: &str, [secure, small]: [S; 2], values: &[N]) -> Result<()> {
    let (client, name) =
        (rlwe::ClientKey::insecure_from_seed(&small, 1), |item: &str| format!("{scheme}-{item}"));
    let (key, fresh) = (client.server_key_with_rotations(&[1]), client.encrypt(values)?);
    let server = rlwe::Evaluator::new(&key, &CPU)?;
    let x = server.load(&fresh)?;
    keep(&name("params"), &secure).and(keep(&name("client"), &client))?;
    keep(&name("public"), &client.public_key()?).and(keep(&name("server"), &key))?;
    keep(&name("seeded"), &fresh).and(keep(&name("whole"), &server.compute((&x * &x).compress())?))
}

fn bless() -> Result<()> {
    bless_integers()?;
    let exact = bfv::Params::insecure_from_bits(1024, &[40, 40], &[40], 12289)?;
    bless_ring("bfv", [bfv::Params::builder().depth(2).build()?, exact], &[3, -4])?;
    let real = ckks::Params::insecure_from_bits(1024, &[60, 40], &[60], 40)?;
    bless_ring("ckks", [ckks::Params::builder().depth(2).build()?, real], &[3.0, -4.0])
}

fn check_integers(device: &Device) -> Result<()> {
    let (client, public): (tfhe::ClientKey, tfhe::PublicKey) = (open("tfhe-client"), open("tfhe-public"));
    assert_eq!(open::<tfhe::Params>("tfhe-params"), tfhe::Params::MULTI_BIT);
    assert_eq!(secret_bits(&client)?.map(<[u64]>::len), [1, 2048, 4096]);
    assert!(
        client.decrypt_squashed::<bool>(&open("tfhe-squashed"))?
            && client.decrypt::<bool>(&open("tfhe-whole"))?
    );
    let inputs = [open("tfhe-seeded"), open("tfhe-compact"), open("tfhe-compressed"), public.encrypt(11i8)?];
    assert_eq!(inputs.each_ref().map(|input| client.decrypt(input)), [-100, 7, -3, 11].map(Ok));
    for name in ["tfhe-server", "tfhe-whole-server", "tfhe-squashing-server"] {
        let server = tfhe::Evaluator::new(&open(name), device)?;
        let [a, b, c, d] = inputs.each_ref().map(|input| server.load(input).unwrap());
        let result = server.load::<bool>(&open("tfhe-whole"))?.select(a + b * c + d, 0);
        assert_eq!(client.decrypt(&server.compute(&result)?)?, -110);
        if name == "tfhe-squashing-server" {
            assert_eq!(client.decrypt_squashed(&server.compute(result.squash())?)?, -110);
        }
    }
    let (client, server): (tfhe::ClientKey, _) =
        (open("tfhe-multi-bit-client"), tfhe::Evaluator::new(&open("tfhe-multi-bit-server"), device)?);
    assert_eq!(client.decrypt(&server.compute(server.load(&client.encrypt(9u8))? * 9)?)?, 81);
    Ok(())
}

/// The first slots of the fresh value, of its stored square, and of a sum that needs every key.
fn ring_results<S: Scheme, N: Number<S>>(device: &Device, scheme: &str, two: N) -> Result<[Vec<N>; 3]> {
    let name = |item: &str| format!("{scheme}-{item}");
    let (client, public): (rlwe::ClientKey<S>, rlwe::PublicKey<S>) =
        (open(&name("client")), open(&name("public")));
    let (server, fresh, square) =
        (rlwe::Evaluator::new(&open(&name("server")), device)?, open(&name("seeded")), open(&name("whole")));
    let sum = (server.load(&fresh)? * server.load(&public.encrypt(&[two, two])?)?).rotate(1)
        + server.load(&square)?;
    Ok([fresh, square, server.compute(sum)?].map(|value| client.decrypt(&value).unwrap()[..2].to_vec()))
}

fn version_1_opens_whole_and_computes(device: &Device) {
    if std::env::var_os("LOCKSTEP_BLESS").is_some() && std::ptr::eq(device, &*CPU) {
        bless().unwrap();
    }
    check_integers(device).unwrap();
    let wanted = [[3, -4], [9, 16], [1, 16]];
    assert_eq!(ring_results::<bfv::Params, i64>(device, "bfv", 2).unwrap(), wanted);
    let reals = ring_results::<ckks::Params, f64>(device, "ckks", 2.0).unwrap();
    assert!(
        reals
            .concat()
            .iter()
            .zip(wanted.as_flattened())
            .all(|(found, &wanted)| (found - wanted as f64).abs() < 1e-6)
    );
    let (exact, real): (bfv::Params, ckks::Params) = (open("bfv-params"), open("ckks-params"));
    assert_eq!((exact.plain_modulus(), exact.slots(), real.depth(), real.slots()), (65537, 8192, 2, 4096));
}

#[test]
fn the_checked_in_files_are_unchanged_and_follow_the_specification() {
    let mut all = blake3::Hasher::new();
    for bytes in names().iter().map(|name| checked_in(name)) {
        assert!(Parts::of(&bytes).sealed() == bytes && inspect(&mut &bytes[..], None).is_ok());
        all.update(&bytes);
    }
    assert_eq!(
        (names().len(), all.finalize().to_hex().as_str()),
        (25, "52e7d1edc29e9ff04d6af59bd5a4b6919597987f9bd7a48b52daa21b7a48e152")
    );
}
