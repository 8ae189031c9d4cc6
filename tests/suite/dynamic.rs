//! Integers whose type is chosen at run time, through the public interface.

use lockstep_fhe::tfhe::dynamic::{Clear, Dynamic, Operation, Simulator, Type};
use lockstep_fhe::tfhe::{Ciphertext, Fhe, Plan};
use lockstep_fhe::{Result, Stored};

use crate::common::{quick_keys, ty};

#[test]
fn dynamic_and_typed_values_have_the_same_bytes_and_convert() -> Result<()> {
    let (client, server) = quick_keys();
    let input = client.encrypt(-100i8);
    let typed = server.compute(server.load(&input)? / 7)?;

    let opened = Ciphertext::<Dynamic>::from_bytes(&input.to_bytes()?)?;
    let operands = [server.load(&opened)?, Clear::from_i128(opened.ty(), 7)?.to_operand()];
    let quotient = Operation::Div.apply(Type::of::<i8>(), &operands).remove(0);
    let (whole, small) = server.compute((&quotient, quotient.compress()))?;
    assert_eq!(whole.to_bytes()?, typed.to_bytes()?);
    assert_eq!(Ciphertext::joint_digest(&[typed.clone().into_dynamic()]), typed.digest());
    assert_eq!(client.decrypt_dynamic(&small)?.to_string(), "-14");
    assert_eq!(client.decrypt(&whole.clone().into_typed::<i8>()?)?, -14);
    assert_eq!(whole.into_typed::<u8>().unwrap_err().to_string(), "the value is i8, not u8");

    assert!(quotient.clone().into_typed::<i16>().is_err());
    let negative = quotient.into_typed::<i8>()?.lt(0).into_dynamic();
    assert_eq!(negative.ty(), Type::BOOL);
    assert_eq!(client.decrypt_dynamic(&server.compute(negative)?)?.to_string(), "true");
    Ok(())
}

#[test]
fn a_clear_number_holds_its_type_to_the_last_bit() -> Result<()> {
    let (client, _) = quick_keys();
    let public = client.public_key()?;
    let greatest = [vec![0xff; 64], vec![0]].concat();
    let least = [vec![0; 63], vec![0x80]].concat();
    for (name, bytes) in
        [("u512", &greatest[..]), ("i512", &least), ("i2", &[0xfe]), ("bool", &[1]), ("u8", &[0])]
    {
        let value = Clear::from_signed_le_bytes(ty(name), bytes)?;
        for ciphertext in [client.encrypt_dynamic(&value)?, public.encrypt_dynamic(&value)?] {
            assert_eq!(client.decrypt_dynamic(&ciphertext)?.to_signed_le_bytes(), bytes, "{name}");
        }
    }
    let long = vec![1; 1 << 20];
    for (name, bytes) in
        [("i512", &greatest[..]), ("u8", &[0xff]), ("i2", &[2]), ("bool", &[2]), ("u8", &long)]
    {
        let message = Clear::from_signed_le_bytes(ty(name), bytes).unwrap_err().to_string();
        assert!(message.contains(&format!("does not fit {name}")), "{message}");
    }
    assert_eq!(Type::integer(12, true), Ok(ty("i12")));
    assert!([0, 1, 7, 514, usize::MAX].iter().all(|&bits| Type::integer(bits, false).is_err()));
    Ok(())
}

#[test]
fn wrong_operands_are_named_before_and_after_recording() -> Result<()> {
    let simulator = Simulator::new(Plan::Lean);
    let load = |name: &str| simulator.load(&Clear::from_i128(ty(name), 1)?);
    for (operation, operands, cause) in [
        (Operation::Add, vec![], "`add`: takes 2 operands, not 0"),
        (Operation::Add, vec![load("u8")?, load("u6")?], "`add`: an operand is u6, but must be u8"),
        (Operation::Select, vec![load("u8")?; 3], "`select`: the condition is u8, but must be bool"),
        (Operation::Cast(ty("u64")), vec![load("u2")?], "`cast`: an operand is u2, but must be u8"),
    ] {
        let types: Vec<_> = operands.iter().map(Fhe::ty).collect();
        assert_eq!(operation.result_types(ty("u8"), &types).unwrap_err().to_string(), cause);
        assert_eq!(
            simulator.compute(&operation.apply(ty("u8"), &operands)[0]).unwrap_err().to_string(),
            cause
        );
    }
    assert!(quick_keys().1.compute(load("u8")?).unwrap_err().to_string().contains("another evaluator"));
    Ok(())
}
