//! Every type that is `Stored`, through bytes, streams, files and `serde`.

use std::io::ErrorKind;

use lockstep_fhe::{Error, Result, Stored, bfv, ckks, tfhe};

use super::{cpu, released_file};

/// Takes a released file through every way of storing, and gives what comes out of the last.
fn through_every_way<T: Stored>(name: &str) -> Result<T> {
    let bytes: Vec<u8> = released_file::<T>(name)?.to_bytes()?;
    assert!(matches!(T::from_bytes(&bytes[..bytes.len() - 1]), Err(Error::Format(_))), "{name}");

    let mut stream = Vec::new();
    T::from_bytes(&bytes)?.write_to(&mut stream)?;
    stream.extend(b"next");
    let mut unread = &stream[..];
    let item = T::read_from(&mut unread)?;
    assert_eq!(unread, b"next", "{name}");

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    item.save(&path)?;
    T::open(&path)?.save_replacing(&path)?;
    assert!(std::fs::read(&path).unwrap() == bytes, "{name} has changed on its way");
    T::open(path)
}

/// The same, and then through `serde`, which must carry the bytes of the file.
macro_rules! carried {
    ($t:ty, $name:expr) => {{
        let item: $t = through_every_way($name)?;
        let json = serde_json::to_string(&item).unwrap();
        assert!(serde_json::from_str::<Vec<u8>>(&json).unwrap() == item.to_bytes()?);
        serde_json::from_str::<$t>(&json).unwrap()
    }};
}

#[test]
fn tfhe_is_stored() -> Result<()> {
    assert_eq!(carried!(tfhe::Params, "tfhe-params"), tfhe::Params::MULTI_BIT);
    let client = carried!(tfhe::ClientKey, "tfhe-client");
    let server = tfhe::Evaluator::new(&carried!(tfhe::ServerKey, "tfhe-server"), &cpu())?;
    let a = server.load(&carried!(tfhe::Ciphertext<i8>, "tfhe-seeded"))?;
    let b = server.load(&carried!(tfhe::PublicKey, "tfhe-public").encrypt(11i8)?)?;
    assert_eq!(client.decrypt(&server.compute(a + b)?)?, -89);
    assert!(client.decrypt_squashed(&carried!(tfhe::Squashed<bool>, "tfhe-squashed"))?);
    assert!(matches!(released_file::<tfhe::Ciphertext<u8>>("tfhe-seeded"), Err(Error::Format(_))));
    Ok(())
}

#[test]
fn bfv_is_stored() -> Result<()> {
    assert_eq!(carried!(bfv::Params, "bfv-params").plain_modulus(), 65537);
    let server = bfv::Evaluator::new(&carried!(bfv::ServerKey, "bfv-server"), &cpu())?;
    let a = server.load(&carried!(bfv::Ciphertext, "bfv-seeded"))?;
    let b = server.load(&carried!(bfv::PublicKey, "bfv-public").encrypt(&[2, 5])?)?;
    let product: Vec<i64> = carried!(bfv::ClientKey, "bfv-client").decrypt(&server.compute(a * b)?)?;
    assert_eq!(product[..2], [6, -20]);
    Ok(())
}

#[test]
fn ckks_is_stored() -> Result<()> {
    assert_eq!(carried!(ckks::Params, "ckks-params").depth(), 2);
    let server = ckks::Evaluator::new(&carried!(ckks::ServerKey, "ckks-server"), &cpu())?;
    let a = server.load(&carried!(ckks::Ciphertext, "ckks-seeded"))?;
    let b = server.load(&carried!(ckks::PublicKey, "ckks-public").encrypt(&[2.0, 5.0])?)?;
    let product: Vec<f64> = carried!(ckks::ClientKey, "ckks-client").decrypt(&server.compute(a * b)?)?;
    assert!((product[0] - 6.0).abs() < 1e-4 && (product[1] + 20.0).abs() < 1e-4);
    Ok(())
}

#[test]
fn a_secret_key_is_replaced_only_on_request() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("client.key");
    tfhe::ClientKey::generate(&tfhe::Params::CLASSIC).save(&path)?;
    let refused = tfhe::Params::CLASSIC.save(&path);
    assert!(matches!(refused, Err(Error::Io { kind: ErrorKind::AlreadyExists, .. })));
    tfhe::Params::CLASSIC.save_replacing(&path)?;
    assert_eq!(tfhe::Params::open(&path)?, tfhe::Params::CLASSIC);
    Ok(())
}
