//! Which variant of the error each mistake gives.

use std::io::ErrorKind;

use lockstep_fhe::{Error, Result, Stored, bfv, tfhe};

use super::{QuickKeys, released_file};

#[test]
fn mistakes_give_their_variants_and_spoil_nothing_else() -> Result<()> {
    let keys = QuickKeys::new()?;
    let x = keys.load(7u8);
    let Err(Error::Operand { operation, cause, .. }) = keys.server.compute(&x / 0 + 1) else {
        panic!("a clear zero divisor must be an operand's error");
    };
    let named: (&'static str, String) = (operation, cause);
    assert!(named.0 == "div" && !named.1.is_empty());
    assert!(matches!(keys.server.compute(&x << -1), Err(Error::Operand { .. })));

    let foreign = QuickKeys::new()?.client.encrypt(1u8);
    assert_eq!(keys.client.decrypt(&foreign), Err(Error::OtherKeys));
    assert_eq!(keys.server.load(&foreign).err(), Some(Error::OtherKeys));
    assert_eq!(keys.reveal(x + 1), 8);

    assert!(matches!(bfv::Params::builder().plain_modulus(4).build(), Err(Error::Invalid(_))));
    assert!(matches!(tfhe::Params::from_bytes(b"not a file"), Err(Error::Format(_))));
    let Err(Error::Io { kind, cause, .. }) = released_file::<tfhe::Params>("absent") else {
        panic!("a missing file must be an error of input");
    };
    let reason: (ErrorKind, String) = (kind, cause);
    assert!(reason.0 == ErrorKind::NotFound && !reason.1.is_empty());
    Ok(())
}

#[test]
fn errors_can_be_made_shown_and_boxed() {
    let with_causes: [fn(String) -> Error; 6] =
        [Error::Invalid, Error::Exhausted, Error::Format, Error::Device, Error::OutOfMemory, Error::Internal];
    for variant in with_causes {
        assert!(variant("the cause".into()).to_string().contains("the cause"));
    }
    for error in [Error::OtherKeys, Error::Damaged, Error::NoRandomness, Error::Cancelled] {
        let boxed: Box<dyn std::error::Error + Send + Sync> = error.clone().into();
        assert_eq!(boxed.downcast_ref(), Some(&error));
        assert!(!error.to_string().is_empty());
    }
    let other: Result<u8, std::num::ParseIntError> = "7".parse();
    assert_eq!(other, Ok(7));
}
