//! Saving to a path.

#![cfg(unix)]

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

use lockstep_fhe::files::{Replace, Transaction};
use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Params, PublicKey};
use lockstep_fhe::{Error, Result, Stored, bfv};

fn kind(outcome: Result<()>) -> Option<ErrorKind> {
    if let Err(Error::Io { kind, .. }) = outcome { Some(kind) } else { None }
}

#[test]
fn a_secret_key_is_private_and_is_never_replaced_unasked() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [path, link, notes] = ["client.key", "link", "notes"].map(|name| folder.path().join(name));
    let (client, other) =
        (ClientKey::generate(&Params::CLASSIC), bfv::ClientKey::generate(&bfv::Params::builder().build()?));
    client.save(&path)?;
    symlink("client.key", &link).and(fs::write(&notes, "mine")).unwrap();
    for refused in [
        other.save(&path),
        client.encrypt(true).save(&path),
        client.public_key()?.save(&link),
        client.save(&notes),
    ] {
        assert_eq!(kind(refused), Some(ErrorKind::AlreadyExists));
    }
    assert_eq!((fs::read(&path).unwrap(), fs::read(&notes).unwrap()), (client.to_bytes()?, b"mine".to_vec()));
    other.save_replacing(&notes)?;
    assert_eq!(
        [&path, &notes].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777),
        [0o600; 2]
    );
    assert_eq!((fs::read(&notes).unwrap(), fs::read_dir(&folder).unwrap().count()), (other.to_bytes()?, 3));
    Ok(())
}

#[test]
fn links_permissions_and_pipes_stay_what_they_are() -> Result<()> {
    let (folder, client) = (tempfile::tempdir().unwrap(), ClientKey::generate(&Params::CLASSIC));
    let [path, link, pipe] = ["é a.ct", "link", "pipe"].map(|name| folder.path().join(name));
    symlink("é a.ct", &link).unwrap();
    client.encrypt(1u8).save(&link)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    client.encrypt(2u8).save(&link)?;
    assert!(link.is_symlink() && fs::metadata(&path).unwrap().permissions().mode() & 0o777 == 0o640);
    assert_eq!(client.decrypt(&Ciphertext::<u8>::open(&path)?)?, 2);

    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let piped = std::thread::scope(|scope| {
        scope.spawn(|| client.encrypt(3u8).save(&pipe).unwrap());
        Ciphertext::<u8>::open(&pipe)
    });
    assert!(client.decrypt(&piped?)? == 3 && fs::metadata(&pipe).unwrap().file_type().is_fifo());

    symlink("loop", folder.path().join("loop")).unwrap();
    assert_eq!(kind(client.save(folder.path().join("loop"))), Some(ErrorKind::InvalidInput));
    assert_eq!(kind(client.save(folder.path())), Some(ErrorKind::IsADirectory));
    assert_eq!(kind(client.save(folder.path().join("no/such"))), Some(ErrorKind::NotFound));
    assert!(
        ClientKey::open(&path)
            .unwrap_err()
            .to_string()
            .ends_with("é a.ct: this is a TFHE ciphertext, not a TFHE client key")
    );
    Ok(())
}

#[test]
fn a_transaction_that_is_dropped_or_fails_leaves_every_path_as_it_was() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [old, new, blocked] = ["old", "new", "blocked"].map(|name| folder.path().join(name));
    let client = ClientKey::generate(&Params::CLASSIC);
    fs::write(&old, "mine").unwrap();
    let start = || {
        let mut files = Transaction::new(Replace::All);
        [&old, &new, &blocked].into_iter().try_for_each(|path| files.add(&client, path)).map(|()| files)
    };
    let state = || (fs::read(&old).unwrap(), fs::read_dir(&folder).unwrap().count());
    drop(start()?);
    assert_eq!(state(), (b"mine".to_vec(), 1));

    // The last file cannot take its name, after the first two have taken theirs.
    let files = start()?;
    fs::create_dir(&blocked).unwrap();
    assert!(files.commit().unwrap_err().to_string().contains("blocked: could not save"));
    assert_eq!(state(), (b"mine".to_vec(), 2));

    fs::remove_dir(&blocked).unwrap();
    start()?.commit()?;
    assert_eq!(state(), (client.to_bytes()?, 3));
    Ok(())
}

#[test]
fn a_check_finds_what_saving_would_and_leaves_nothing() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let public = ClientKey::generate(&Params::CLASSIC).public_key()?;
    public.save(path("public"))?;
    Transaction::new(Replace::AllButSecretKeys).check::<PublicKey>(path("public"))?;
    let mut files = Transaction::new(Replace::AllButKeys);
    files.check::<PublicKey>(path("free"))?;
    files.add(&public, path("free"))?;
    for (name, cause) in [
        ("public", ErrorKind::AlreadyExists),
        ("./free", ErrorKind::InvalidInput),
        ("no/such", ErrorKind::NotFound),
        ("public/inside", ErrorKind::NotADirectory),
        (&"long".repeat(100), ErrorKind::InvalidFilename),
    ] {
        assert_eq!(kind(files.check::<PublicKey>(path(name))), Some(cause), "{name}");
        assert_eq!(kind(files.add(&public, path(name))), Some(cause), "{name}");
    }
    drop(files);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    Ok(())
}
