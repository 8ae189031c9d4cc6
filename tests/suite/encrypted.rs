//! Real ciphertexts through whole circuits, on both backends.

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
use lockstep_fhe::unstable::{
    BigInt, Engine, INSECURE_CLASSIC, INSECURE_MULTI_BIT, Operation, Radix, RawCiphertext, Role, decrypt,
    encrypt,
};
use lockstep_fhe::{Device, Result};

use crate::common::{CPU, Numbers, on_every_backend, ty};
use crate::oracle::integers::{expected, operand_types};

on_every_backend!(every_operation_decrypts_rightly_with_known_bytes, the_real_sets_divide_with_known_bytes);

/// A change to the floating-point graph, the key generation or a circuit changes these digests, and no other
/// change may: another machine must give the same.
fn every_operation_decrypts_rightly_with_known_bytes(device: &Device) {
    let known = [
        (INSECURE_CLASSIC, "f8261e9f6487a04610cb147d872dd13c85bac6959a79e1d6578a8109baf4b2e3"),
        (INSECURE_MULTI_BIT, "707fadf5ee5544c006fc235b5f158be1d1c3aafa6a13cf9e773f93127f59fe1a"),
    ];
    let digests = known.map(|(params, _)| {
        let client = ClientKey::insecure_from_seed(&params, 1);
        let engine = Engine::new(&client.server_key(), device, params.default_plan()).unwrap();
        let (mut numbers, mut results, mut wanted) = (Numbers::new(9), Vec::new(), Vec::new());
        // The later operations are larger, so most are narrower here.
        let (first, later) = Operation::ALL.split_at(37);
        let bytes = [Operation::SwapBytes, Operation::ToLeBytes, Operation::FromLeBytes];
        let cases = [(ty("u6"), first), (ty("i8"), first), (ty("i4"), later), (ty("u16"), &bytes)];
        for (ty, &operation) in cases.into_iter().flat_map(|(ty, all)| all.iter().map(move |op| (ty, op))) {
            let Some(mut types) = operand_types(operation, ty, 2) else { continue };
            if let Some(amount) = operation.roles().iter().position(|&role| role == Role::Amount) {
                types[amount] = crate::common::ty("u2");
            }
            let (values, operands): (Vec<BigInt>, Vec<_>) = types
                .into_iter()
                .map(|ty| {
                    let value = numbers.edge(ty);
                    let loaded = engine.load(&encrypt(&client, ty, ty.to_digits(&value).unwrap())).unwrap();
                    (value, loaded)
                })
                .unzip();
            results.extend(Radix::apply(operation, ty, &operands.iter().collect::<Vec<_>>()));
            wanted.extend(expected(operation, ty, &values));
        }
        let results = engine.compute(&results).unwrap();
        let found: Vec<_> =
            results.iter().map(|result| result.ty.from_digits(&decrypt(&client, result).unwrap())).collect();
        assert_eq!(found, wanted);
        RawCiphertext::digest(&results).to_string()
    });
    assert_eq!(digests, known.map(|known| known.1));
}

fn the_real_sets_divide_with_known_bytes(device: &Device) {
    let known = [
        (Params::CLASSIC, "ff8bba2a2792d07ccfa45018f6b5fcf57b8e78ce4463997f19c29f32d022a05a"),
        (Params::MULTI_BIT, "1b906d3ba3377095071ca2e50caff192e611e1428ea6ed890656cf17ff6b87b6"),
    ];
    let digests = known.map(|(params, _)| {
        let client = ClientKey::insecure_from_seed(&params, 1);
        let (engine, ty) =
            (Engine::new(&client.server_key(), device, params.default_plan()).unwrap(), ty("i4"));
        let [a, b] = [-7, 2]
            .map(|value| engine.load(&encrypt(&client, ty, ty.to_digits(&value.into()).unwrap())).unwrap());
        let results = engine.compute(&Radix::apply(Operation::DivRem, ty, &[&a, &b])).unwrap();
        let found: Vec<_> =
            results.iter().map(|result| ty.from_digits(&decrypt(&client, result).unwrap())).collect();
        assert_eq!(found, [(-3).into(), (-1).into()]);
        RawCiphertext::digest(&results).to_string()
    });
    assert_eq!(digests, known.map(|known| known.1));
}

#[test]
fn a_result_can_be_loaded_and_computed_on_again() -> Result<()> {
    let client = ClientKey::generate(&INSECURE_MULTI_BIT);
    let (key, mut value) = (client.server_key(), client.encrypt(3i16));
    for _ in 0..3 {
        let server = Evaluator::new(&key, &CPU)?;
        let loaded = server.load(&value)?;
        value = server.compute(!(&loaded * &loaded))?;
    }
    assert_eq!(client.decrypt(&value)?, -10202);
    Ok(())
}
