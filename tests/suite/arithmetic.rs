//! The version of the arithmetic must change whenever a result's bytes do.

use lockstep_fhe::rlwe::{self, Number, Scheme};
use lockstep_fhe::tfhe::dynamic::{Clear, Operation, Role, Type};
use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params, Plan, Program, Tensor};
use lockstep_fhe::unstable::{insecure_ring, insecure_smallest};
use lockstep_fhe::{ARITHMETIC_VERSION, Result, Stored, bfv, ckks};
use lockstep_reference::Call;

use crate::common::{CPU, PLANS, ty};

/// The fingerprint of each version, from version 1 on. Add to this list, and never change an entry that has been released.
const FINGERPRINTS: &[&str] = &[
    "96c11c14f0aa2d2cd5641791c124982126812566b6c826bd035a10e315a6c455",
    "e6ddfaf7bb773eb2f6022e9cef5ef23adddecedf09960e8897bfd118e56f35c1",
];

/// The same for what version 1 lacks, from version 2 on.
const LATER_FINGERPRINTS: &[&str] = &["0fea203f61446169b96241d341331649c5450eaf1898ad11d981ac8afa6b9a4e"];

/// Each operation of the first release under each plan, on encrypted operands and with a clear last one.
fn integers(hasher: &mut blake3::Hasher, params: &Params, types: &[Type]) -> Result<()> {
    let client = ClientKey::insecure_from_seed(&insecure_smallest(params), 1);
    for plan in PLANS {
        let server = Evaluator::with_plan(&client.server_key(), &CPU, plan)?;
        for (&own, operation) in
            types.iter().flat_map(|own| Operation::ALL[..37].iter().map(move |op| (own, op)))
        {
            let clear = |role: &Role| match role {
                Role::Condition => Clear::from_i128(ty("bool"), 1),
                Role::Amount => Clear::from_i128(ty("u8"), 3),
                _ => Clear::from_i128(own, 27),
            };
            let load = |role: &Role| server.load(&client.encrypt_dynamic(&clear(role)?)?);
            let mut operands = operation.roles().iter().map(load).collect::<Result<Vec<_>>>()?;
            let mut results = operation.apply(own, &operands);
            if let ([_, .., last], [.., role]) = (&mut operands[..], operation.roles()) {
                *last = clear(role)?.to_operand();
                results.extend(operation.apply(own, &operands));
            }
            // Some operations are refused for some types, which has no bytes to compare.
            for result in results.iter().filter_map(|result| server.compute(result).ok()) {
                hasher.update(&result.digest());
            }
        }
    }
    Ok(())
}

fn slots<S: Scheme, T: Number<S>>(hasher: &mut blake3::Hasher, params: &S, values: &[T]) -> Result<()> {
    let client = rlwe::ClientKey::insecure_from_seed(params, 1);
    let server = rlwe::Evaluator::new(&client.server_key_with_rotations(&[1]), &CPU)?;
    let x = server.load(&client.encrypt(values)?)?;
    hasher.update(&server.compute(((&x * &x - &x) * values + values).rotate(1))?.digest());
    Ok(())
}

/// A complex value, two real ones and a short array, under each choice of keys and of precision.
fn refreshes(hasher: &mut blake3::Hasher) -> Result<()> {
    let usual = ckks::Params::builder().bootstrapping(1.0);
    for builder in [usual.clone(), usual.clone().few_keys(true), usual.scale_bits(57).double_precision(true)]
    {
        let client = ckks::ClientKey::insecure_from_seed(&insecure_ring(builder, 1024).build()?, 1);
        let server = ckks::Evaluator::new(&client.server_key(), &CPU)?;
        let x = server.load(&client.encrypt(&[0.3, -0.4])?)?;
        let array = server.load_array(&client.encrypt_array(&vec![0.3, -0.4].into())?)? * 0.5;
        let values = server.bootstrap(&[&x * &x, &x * ckks::Complex64::I, &x * 0.5]);
        let (values, array) = server.compute((values, array.bootstrap()))?;
        values
            .iter()
            .map(|value| value.digest())
            .chain([array.digest()])
            .for_each(|digest| _ = hasher.update(&digest));
    }
    Ok(())
}

/// A compiled program on random, re-randomised and unpacked values, an array and a text.
fn state(hasher: &mut blake3::Hasher, params: &Params, plan: Plan) -> Result<()> {
    let client = ClientKey::insecure_from_seed(&insecure_smallest(params), 1);
    let server = Evaluator::new(&client.server_key(), &CPU)?;
    server.load_packing_key(&client.packing_key()?)?;
    let mut builder = Program::builder();
    let [a, b] = [(); 2].map(|()| builder.input::<u8>());
    let program = builder.compile([(&a ^ b.rotate_left(3u8)) & !&b, (&a + &b).max(a)], plan)?;
    let (mut random, public) = (server.random("seed"), client.public_key()?);
    let inputs: [Fhe<u8>; 2] = server.load_list(&server.pack([random.value()?, random.below(6u8)?])?)?;
    let results: [Fhe<u8>; 2] = server.run_rerandomised(&program, inputs, &public, "nonce")?;
    let text = server.load_text(&client.encrypt_padded_text(" Ada", 5)?)?;
    let array = server.load_array(&client.encrypt_array(&Tensor::new(&[2, 2], &[-7i8, 5, 0, 3])?)?)?;
    hasher.update(&server.compute((array.matmul(&array) / array.sort(0)).sum())?.digest()?);
    hasher.update(&server.pack((results, text.trim().find("da")))?.digest()?);
    Ok(())
}

#[test]
fn the_version_of_the_arithmetic_follows_the_bytes() -> Result<()> {
    let mut hasher = blake3::Hasher::new();
    integers(&mut hasher, &Params::CLASSIC, &[ty("u8"), ty("i16")])?;
    integers(&mut hasher, &Params::MULTI_BIT, &[ty("i6")])?;
    slots(&mut hasher, &bfv::Params::insecure_from_bits(1024, &[60; 3], &[60], 65537)?, &[3u64, 4, 5])?;
    slots(&mut hasher, &ckks::Params::insecure_from_bits(1024, &[60, 40, 40], &[60], 40)?, &[0.3, -0.4])?;
    refreshes(&mut hasher)?;
    // These kernels' results are public too. A new kernel changes no older result, so it is not among them.
    for kernel in &Call::KERNELS[..12] {
        hasher.update(kernel.known_answer.as_bytes());
    }
    assert_eq!(FINGERPRINTS.len(), ARITHMETIC_VERSION as usize);
    assert_eq!(
        Some(&hasher.finalize().to_hex().as_str()),
        FINGERPRINTS.last(),
        "results have changed: raise ARITHMETIC_VERSION, and add this fingerprint"
    );
    Ok(())
}

/// A model's own file, whose polynomials and ranges the host computes, and its results.
fn model(hasher: &mut blake3::Hasher) -> Result<()> {
    let (program, samples) = crate::models::deep();
    let key = program.client_spec().insecure_key_from_seed(1);
    hasher.update(&program.to_bytes()?);
    hasher.update(
        &ckks::Evaluator::new(&key.server_key(), &CPU)?.run(&program, &key.encrypt(&samples)?)?.digest(),
    );
    Ok(())
}

#[test]
fn so_it_does_for_programs_lists_arrays_and_models() -> Result<()> {
    let mut hasher = blake3::Hasher::new();
    state(&mut hasher, &Params::CLASSIC, Plan::Lean)?;
    state(&mut hasher, &Params::MULTI_BIT, Plan::Shallow)?;
    model(&mut hasher)?;
    assert_eq!(LATER_FINGERPRINTS.len() + 1, ARITHMETIC_VERSION as usize);
    assert_eq!(Some(&hasher.finalize().to_hex().as_str()), LATER_FINGERPRINTS.last());
    Ok(())
}
