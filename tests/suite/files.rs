//! Files as bytes: their sizes, their round trips, and what a stranger can do to them.

use std::io::{self, Read};

use lockstep_fhe::files::Reader;
use lockstep_fhe::rlwe::{self, Scheme};
use lockstep_fhe::tfhe::dynamic::Dynamic;
use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Params, PublicKey, ServerKey, Squashed};
use lockstep_fhe::unstable::{INSECURE_CLASSIC, INSECURE_MULTI_BIT, host_key};
use lockstep_fhe::{Device, Error, Result, Stored, bfv, ckks};

use crate::common::{CPU, keys, on_every_backend, quick_keys};
use crate::oracle::format::{Parts, checked_in, names};

on_every_backend!(compressed_results_decrypt_load_and_have_known_bytes);

fn size(item: &impl Stored) -> usize {
    item.to_bytes().unwrap().len()
}

fn refusal(bytes: &[u8]) -> String {
    match [Reader::from_bytes(bytes), Reader::new(bytes)].map(|reader| reader?.inspect()) {
        [Err(Error::Format(cause)), Err(Error::Format(_))] => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_real_sets_have_small_files_that_come_back_whole() -> Result<()> {
    for (params, limit) in [(Params::CLASSIC, 32_000_000), (Params::MULTI_BIT, 125_000_000)] {
        let client = ClientKey::generate(&params);
        let (key, public) = (client.server_key(), client.public_key()?);
        let bytes = key.to_bytes()?;
        let (client, opened) = (ClientKey::from_bytes(&client.to_bytes()?)?, ServerKey::from_bytes(&bytes)?);
        let (before, after) = (host_key(&key)?, host_key(&opened)?);
        assert!(before.keyswitch() == after.keyswitch() && before.bootstrap() == after.bootstrap());
        let (server, fresh) = (Evaluator::new(&opened, &CPU)?, public.encrypt(0x0123_4567_89ab_cdef_u64)?);
        let small = server.compute(server.load(&fresh)?.compress())?.to_bytes()?;
        let sizes = [bytes.len(), size(&public), size(&client.encrypt(1u64)), small.len()];
        assert!(
            sizes.iter().zip([limit, 100_000, 1000, 52_000]).all(|(&size, limit)| size < limit),
            "{sizes:?}"
        );
        let small = Ciphertext::<u64>::from_bytes(&small)?;
        let again = server.compute(!server.load(&small)?)?;
        assert_eq!(
            (client.decrypt(&small)?, client.decrypt(&again)?),
            (0x0123_4567_89ab_cdef, 0xfedc_ba98_7654_3210)
        );
    }
    Ok(())
}

fn compressed_results_decrypt_load_and_have_known_bytes(device: &Device) {
    let mut digests = blake3::Hasher::new();
    for params in [INSECURE_CLASSIC, INSECURE_MULTI_BIT] {
        let client = ClientKey::insecure_from_seed(&params, 1);
        let server = Evaluator::new(&client.server_key(), device).unwrap();
        let x = server.load(&client.encrypt(-1234i16)).unwrap();
        let (sum, flag, plain) = server.compute(((&x + &x).compress(), x.lt(0).compress(), &x - 1)).unwrap();
        assert_eq!(
            (client.decrypt(&sum), client.decrypt(&flag), client.decrypt(&plain)),
            (Ok(-2468), Ok(true), Ok(-1235))
        );
        let (sum, flag) =
            (Stored::from_bytes(&sum.to_bytes().unwrap()).unwrap(), server.load(&flag).unwrap());
        let product = server.compute(flag.select(server.load::<i16>(&sum).unwrap() * 3, 0)).unwrap();
        assert_eq!(client.decrypt(&product), Ok(-7404));
        digests.update(&sum.to_bytes().unwrap()).update(&product.to_bytes().unwrap());
    }
    assert_eq!(
        digests.finalize().to_hex().as_str(),
        "9edfc1ed6ee0a5c3f361b4a1de32758059fed50e38d79c6aad87522f08870c3a"
    );
}

#[test]
fn ring_keys_and_fresh_ciphertexts_halve_and_results_shrink() -> Result<()> {
    let client = ckks::ClientKey::generate(&ckks::Params::from_bits(8192, &[60, 40, 40], &[60], 40)?);
    let (key, fresh, limb) = (client.server_key(), client.encrypt(&[1.5])?, 8 * 8192);
    let server = ckks::Evaluator::new(&Stored::from_bytes(&key.to_bytes()?)?, &CPU)?;
    let x = server.load(&fresh)?;
    let [whole, last] = server.compute([-&x, x.compress()])?;
    let sizes = [size(&key), size(&client.public_key()?), size(&fresh), size(&whole), size(&last)];
    assert_eq!(sizes.map(|size| size / limb), [3 * 4, 4, 3, 2 * 3, 2]);
    assert!((client.decrypt::<f64>(&last)?[0] - 1.5).abs() < 1e-6);

    let client =
        bfv::ClientKey::generate(&bfv::Params::builder().depth(3).plain_modulus(68_720_066_561).build()?);
    let server = bfv::Evaluator::new(&client.server_key(), &CPU)?;
    let x = server.load(&client.encrypt(&[-50])?)?;
    let (whole, last) = server.compute((&x * &x * &x * &x, (&x * &x * &x * &x).compress()))?;
    assert!(size(&last) < size(&whole) * 2 / 3 && client.decrypt::<i64>(&last)?[0] == 6_250_000);
    Ok(())
}

#[test]
fn items_follow_each_other_in_a_stream_that_gives_a_byte_at_a_time() -> Result<()> {
    struct Drip<'a>(&'a [u8]);
    impl Read for Drip<'_> {
        fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
            (&mut self.0).take(1).read(to)
        }
    }
    let (client, mut bytes) = (ClientKey::generate(&Params::CLASSIC), Vec::new());
    client.write_to(&mut bytes).and(client.encrypt(7u8).write_to(&mut bytes))?;
    let mut stream = Drip(&bytes);
    let (opened, value) = (ClientKey::read_from(&mut stream)?, Ciphertext::<u8>::read_from(&mut stream)?);
    assert_eq!((opened.decrypt(&value)?, stream.0.len()), (7, 0));
    assert!(ClientKey::from_bytes(&bytes).unwrap_err().to_string().contains("bytes after its end"));
    assert!(matches!(
        client.write_to(&mut [0u8; 100][..]),
        Err(Error::Io { kind: io::ErrorKind::WriteZero, .. })
    ));
    assert_eq!(opened.public_key()?.to_bytes()?, client.public_key()?.to_bytes()?);
    // A file holds no generator's state, so a key that is opened twice repeats nothing.
    let [first, second] = [(); 2].map(|()| ClientKey::read_from(&bytes[..]).unwrap().encrypt(7u8).digest());
    assert_ne!(first, second);
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn serde_carries_the_same_bytes() {
    let client = ClientKey::generate(&Params::CLASSIC);
    let text =
        serde_json::to_string(&(&client, client.encrypt(-5i8), bfv::Params::builder().build().unwrap()))
            .unwrap();
    let (opened, value, params): (ClientKey, Ciphertext<i8>, bfv::Params) =
        serde_json::from_str(&text).unwrap();
    assert_eq!((opened.decrypt(&value), params.plain_modulus()), (Ok(-5), 65537));
    let wrong = serde_json::from_str::<(ClientKey, Ciphertext<u8>, bfv::Params)>(&text).unwrap_err();
    assert!(wrong.to_string().contains("an encrypted i8, not u8"));
}

/// Opens a file of the first release under limits, and writes it again.
fn reopen<T: Stored>(name: &str) -> Result<()> {
    let bytes = checked_in(name);
    let summary = Reader::from_bytes(&bytes)?.inspect()?;
    let within = |limit: u64| Reader::new(&bytes[..])?.memory_limit(limit).read::<T>();
    assert!(Reader::from_bytes(&bytes)?.holds::<T>(), "{name}");
    assert_eq!(Parts::of(&within(summary.memory)?.to_bytes()?).version, 1, "{name}");
    assert!(summary.memory >= Parts::of(&bytes).body.len() as u64, "{name}");
    if let Some(less) = summary.memory.checked_sub(1) {
        let cause = format!("takes {} bytes of memory to open, past the limit of {less}", summary.memory);
        assert!(matches!(within(less), Err(Error::Format(found)) if found.contains(&cause)), "{name}");
    }
    Ok(())
}

#[test]
fn every_kind_opens_within_its_stated_memory_and_is_written_as_version_1() -> Result<()> {
    fn reopen_rlwe<S: Scheme>(scheme: &str) -> Result<()> {
        reopen::<S>(&format!("{scheme}-params"))?;
        reopen::<rlwe::ClientKey<S>>(&format!("{scheme}-client"))?;
        reopen::<rlwe::PublicKey<S>>(&format!("{scheme}-public"))?;
        reopen::<rlwe::ServerKey<S>>(&format!("{scheme}-server"))?;
        reopen::<rlwe::Ciphertext<S>>(&format!("{scheme}-seeded"))
    }
    reopen::<Params>("tfhe-params")?;
    reopen::<ClientKey>("tfhe-client")?;
    reopen::<PublicKey>("tfhe-public")?;
    reopen::<ServerKey>("tfhe-server")?;
    reopen::<Ciphertext<i8>>("tfhe-seeded")?;
    reopen::<Ciphertext<Dynamic>>("tfhe-compressed")?;
    reopen::<Squashed<bool>>("tfhe-squashed")?;
    reopen_rlwe::<bfv::Params>("bfv")?;
    reopen_rlwe::<ckks::Params>("ckks")
}

#[test]
fn a_limit_refuses_a_file_before_its_body_is_read() {
    let bytes = checked_in("tfhe-server");
    let mut stream = &bytes[..];
    assert!(Reader::new(&mut stream).unwrap().memory_limit(1000).read::<ServerKey>().is_err());
    assert_eq!(stream.len(), Parts::of(&bytes).body.len() + 32);
}

#[test]
fn every_cut_and_every_flip_is_refused() {
    for mut bytes in names().iter().map(|name| checked_in(name)) {
        let length = bytes.len();
        for at in (0..length.min(330)).chain((330..length).step_by(length / 17)).chain(length - 33..length) {
            let cut = refusal(&bytes[..at]);
            assert!(cut.contains(if at == 0 { "empty" } else { "cut short" }), "{cut}");
            bytes[at] ^= 1 << (at % 8);
            let flipped = refusal(&bytes);
            assert!(at < 24 || flipped.contains("fails its checksum"), "{flipped}");
            bytes[at] ^= 1 << (at % 8);
        }
    }
}

#[test]
fn a_lie_under_a_right_checksum_is_refused_by_name() {
    type Lie = fn(&mut Parts);
    let lies: &[(&str, Lie, &str)] = &[
        ("tfhe-seeded", |file| file.version = 3, "format version 3, and this Lockstep reads up to 2"),
        ("tfhe-seeded", |file| file.kind = [9, 5], "no kind 9.5"),
        ("bfv-seeded", |file| file.kind[1] = 6, "no such thing as a BFV squashed"),
        ("tfhe-seeded", |file| file.claim = Some(u64::MAX), "past the limits"),
        ("tfhe-seeded", |file| file.claim = Some(1 << 37), "cut short"),
        ("tfhe-seeded", |file| file.description[1] = 500, "no parameter set"),
        (
            "tfhe-seeded",
            |file| file.description[2] = 1 << 40,
            "width is 1099511627776, past the limit of 512",
        ),
        ("tfhe-seeded", |file| file.description[2] = 7, "a width of 7"),
        (
            "tfhe-seeded",
            |file| file.description[2] = 16,
            "the body has 32 bytes, but such a TFHE ciphertext has 64",
        ),
        ("tfhe-seeded", |file| file.description.push(0), "a field too many"),
        ("tfhe-seeded", |file| file.description.truncate(6), "lacks a field"),
        ("tfhe-client", |file| file.body[5] = 2, "each 0 or 1"),
        ("tfhe-params", |file| file.description[1] = 12, "insecure"),
        ("bfv-params", |file| file.id[0] = 1, "the id of a key set"),
        ("ckks-params", |file| file.description[0] = 4096, "insecure"),
        ("ckks-client", |file| file.body[5] = 3, "out of range"),
        ("ckks-seeded", |file| file.body[7] = 0xff, "out of range for its prime"),
        ("bfv-server", |file| file.body[8 * 2048 + 5] = 1, "out of range for its prime"),
        ("ckks-seeded", |file| file.description[2] += 2, "is not a prime"),
        ("ckks-seeded", |file| file.description[3] = file.description[2], "there twice"),
        ("ckks-seeded", |file| file.description[1] = 1 << 50, "number of primes in Q"),
        ("ckks-seeded", |file| file.description[9] = 3, "level is 3, past the limit of 2"),
        ("ckks-seeded", |file| file.description[9] = 0, "level is 0"),
        ("bfv-server", |file| file.description[10] = 4, "Galois elements"),
        ("../v2/bfv-bounded", |file| file.description[17] = f64::NAN.to_bits(), "noise is out of range"),
        ("../v2/ckks-fine", |file| file.description[13] = 999, "fine scale is out of range"),
        ("../v2/ckks-cut-server", |file| *file.description.last_mut().unwrap() = 0, "special primes"),
        ("../v2/ckks-array", |file| file.description[17] = 0, "overlap"),
        ("../v2/ckks-array", |file| file.description[14] = 1 << 20, "too short"),
    ];
    for (name, lie, cause) in lies {
        let mut file = Parts::of(&checked_in(name));
        lie(&mut file);
        let message = refusal(&file.sealed());
        assert!(message.contains(cause), "{name}: {message}");
    }
    assert_eq!(refusal(b"PK\x03\x04 and so on"), "this is not a Lockstep file");
}

#[test]
fn the_wrong_kind_type_keys_or_parameters_are_named() {
    let message = |error: Option<Error>| error.unwrap().to_string();
    let (bytes, (client, server)) = (checked_in("tfhe-seeded"), quick_keys());
    assert_eq!(
        message(ServerKey::from_bytes(&bytes).err()),
        "this is a TFHE ciphertext, not a TFHE server key"
    );
    assert_eq!(
        message(bfv::Ciphertext::from_bytes(&checked_in("ckks-seeded")).err()),
        "this is a CKKS ciphertext, not a BFV ciphertext"
    );
    assert_eq!(message(Ciphertext::<u8>::from_bytes(&bytes).err()), "this is an encrypted i8, not u8");
    assert_eq!(server.load(&keys(&INSECURE_CLASSIC, &CPU).0.encrypt(true)).err(), Some(Error::OtherKeys));
    // The id is public, so a stranger can put the right one on anything.
    let forged =
        Parts { id: Parts::of(&client.to_bytes().unwrap()).id, ..Parts::of(&checked_in("tfhe-compressed")) };
    let forged = Ciphertext::<i8>::from_bytes(&forged.sealed()).unwrap();
    assert!(
        message(server.load(&forged).err()).contains("has the parameters")
            && client.decrypt(&forged).is_err()
    );
    let client = ckks::ClientKey::generate(&ckks::Params::builder().build().unwrap());
    let forged =
        Parts { id: Parts::of(&client.to_bytes().unwrap()).id, ..Parts::of(&checked_in("ckks-seeded")) };
    let forged = ckks::Ciphertext::from_bytes(&forged.sealed()).unwrap();
    assert!(message(client.decrypt::<f64>(&forged).err()).contains("has the parameters"));
}
