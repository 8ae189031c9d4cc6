//! One library encrypts and decrypts, and the other computes.

use std::fmt::Debug;

use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Fhe, I256, Params, ServerKey, U256};
use lockstep_fhe::{Device, Result, Stored};
use lockstep_peers::{Convertible, KeySet};
use tfhe::conformance::ParameterSetConformant;
use tfhe::prelude::*;
use tfhe::{FheBool, FheInt8, FheInt16, FheUint8, FheUint16, integer};

use crate::{their_client, their_set};

fn lockstep_computes(params: &Params) -> Result<()> {
    let client = their_client(their_set(params));
    let compressed = tfhe::CompressedServerKey::new(&client);
    let bytes = KeySet::new(params, "theirs")?.import_server_key(&compressed)?.to_bytes()?;
    let server = Evaluator::new(&ServerKey::from_bytes(&bytes)?, &Device::open("cpu")?)?;
    tfhe::set_server_key(compressed.decompress());

    let keys = KeySet::new(params, "theirs")?;
    let a = server.load(&keys.import(&FheUint8::encrypt(201u8, &client))?)?;
    let b = server.load(&keys.import(&(FheUint8::encrypt(50u8, &client) + 7u8))?)?;
    let c = server.load(&keys.import(&FheInt16::encrypt(-12345i16, &client))?)?;
    let trivial = server.load(&keys.import(&FheInt16::encrypt_trivial(-300i16))?)?;
    let yes = server.load(&keys.import(&FheBool::encrypt(true, &client))?)?;
    let (product, sum, greater, constant) =
        server.compute((&a * &b, yes.select(&c + &trivial, 0), a.gt(&b), Fhe::trivial(2u8)))?;

    let (product, sum) = (keys.export(&product)?, keys.export(&sum)?);
    let (greater, constant) = (keys.export(&greater)?, keys.export(&constant)?);
    assert!(product.is_conformant(&their_set(params).into()));
    assert!(sum.is_conformant(&their_set(params).into()));
    assert!(greater.is_conformant(&their_set(params).into()));
    let found: (u8, i16, bool) = (product.decrypt(&client), sum.decrypt(&client), greater.decrypt(&client));
    assert_eq!(found, (201u8.wrapping_mul(57), -12645, true));

    let further: u8 = greater.select(&(&product * &product + &constant), &product).decrypt(&client);
    assert_eq!(further, found.0.wrapping_mul(found.0).wrapping_add(2));
    Ok(())
}

fn tfhe_rs_computes(params: &Params) -> Result<()> {
    let client = ClientKey::generate(params);
    let (public, server) = (client.public_key()?, client.server_key());
    let keys = KeySet::of(params, &server)?;
    let exported = keys.export_server_key(&server)?;
    assert!(AsRef::<integer::ServerKey>::as_ref(&exported).is_conformant(&their_set(params)));
    tfhe::set_server_key(exported);

    let (a, b) = (keys.export(&client.encrypt(201u8))?, keys.export(&public.encrypt(57u8)?)?);
    let (c, d) = (keys.export(&public.encrypt(-12345i16)?)?, keys.export(&client.encrypt(-300i16))?);
    let no = keys.export(&public.encrypt(false)?)?;
    assert_eq!(client.decrypt(&keys.import(&(&a * &b))?)?, 201u8.wrapping_mul(57));
    assert_eq!(client.decrypt(&keys.import(&(&c + &d))?)?, -12645);
    assert_eq!(client.decrypt(&keys.import(&no.select(&a, &b))?)?, 57);
    assert_eq!(client.decrypt(&keys.import(&(&a >> 3u8))?)?, 25);
    assert_eq!(client.decrypt(&keys.import(&!&a)?)?, !201);
    assert_eq!(client.decrypt(&keys.import(&FheUint16::cast_from(a.clone()))?)?, 201);
    assert_eq!(client.decrypt(&keys.import(&FheInt16::cast_from(FheInt8::cast_from(a.clone())))?)?, -55);
    assert!(client.decrypt(&keys.import(&a.gt(&b))?)?);
    assert!(client.decrypt(&keys.import(&!&no)?)?);
    Ok(())
}

/// Only a server key depends on the small secret, so each converted client key makes one.
fn client_keys_cross(params: &Params) -> Result<()> {
    let (theirs, keys) = (their_client(their_set(params)), KeySet::new(params, "theirs")?);
    let ours = ClientKey::from_bytes(&keys.import_client_key(&theirs)?.to_bytes()?)?;
    assert_eq!(keys.export_client_key(&ours)?.into_raw_parts().0, theirs.clone().into_raw_parts().0);
    let server = Evaluator::new(&ours.server_key(), &Device::open("cpu")?)?;
    let a = server.load(&keys.import(&FheUint8::encrypt(99u8, &theirs))?)?;
    let sum = server.compute(&a + &a)?;
    assert_eq!((ours.decrypt(&sum)?, keys.export(&sum)?.decrypt(&theirs)), (198, 198u8));

    let ours = ClientKey::generate(params);
    let keys = KeySet::of(params, &ours)?;
    let theirs = keys.export_client_key(&ours)?;
    tfhe::set_server_key(theirs.generate_server_key());
    let sum = keys.export(&ours.encrypt(99u8))? + FheUint8::encrypt(100u8, &theirs);
    let imported = keys.import(&sum)?;
    assert_eq!((ours.decrypt(&imported)?, sum.decrypt(&theirs)), (199, 199u8));
    assert_eq!(keys.import_client_key(&theirs)?.decrypt(&imported)?, 199);
    Ok(())
}

macro_rules! both_sets {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn classic() -> Result<()> {
                $test(&Params::CLASSIC)
            }

            #[test]
            fn multi_bit() -> Result<()> {
                $test(&Params::MULTI_BIT)
            }
        }
    )*};
}
both_sets!(lockstep_computes, tfhe_rs_computes, client_keys_cross);

/// Takes a value each way, given as each library's clear type.
fn crosses<T: Convertible + PartialEq + Debug, C: Copy + PartialEq + Debug>(value: T, same: C) -> Result<()>
where
    T::Fhe: FheEncrypt<C, tfhe::ClientKey> + FheDecrypt<C>,
{
    let ours = ClientKey::generate(&Params::CLASSIC);
    let keys = KeySet::of(&Params::CLASSIC, &ours.encrypt(false))?;
    let theirs = keys.export_client_key(&ours)?;
    assert_eq!(keys.export(&ours.encrypt(value))?.decrypt(&theirs), same);
    let bytes = keys.import(&T::Fhe::encrypt(same, &theirs))?.to_bytes()?;
    assert_eq!(ours.decrypt(&Ciphertext::<T>::from_bytes(&bytes)?)?, value);
    Ok(())
}

#[test]
fn every_type_crosses() -> Result<()> {
    const LOW: u128 = 0x8123_4567_89AB_CDEF_9E37_79B9_FF4A_FC95;
    const HIGH: u128 = LOW.rotate_left(8) | 1 << 127;
    macro_rules! each {
        ($($t:ty),*) => {$(crosses(LOW as $t, LOW as $t)?;)*};
    }
    each!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);
    crosses(U256::from_words(HIGH, LOW), integer::U256::from((LOW, HIGH)))?;
    crosses(I256::from_words(HIGH as i128, LOW as i128), integer::I256::from((LOW, HIGH)))?;
    crosses(false, false)?;
    crosses(true, true)
}
