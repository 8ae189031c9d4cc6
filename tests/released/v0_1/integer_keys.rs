//! TFHE's parameters, keys and evaluator.

use std::ops::ControlFlow;

use lockstep_fhe::tfhe::{
    Ciphertext, ClientKey, Compress, Cost, Evaluator, Fhe, Outputs, Params, Plan, Progress, PublicKey,
    ServerKey, Squash, Squashed,
};
use lockstep_fhe::{Error, Result, Stored};

use super::{QuickKeys, cpu, released_file};

#[test]
fn the_published_parameters_compute() -> Result<()> {
    const SETS: [Params; 2] = [Params::CLASSIC, Params::MULTI_BIT];
    assert_eq!(SETS.map(|params| params.default_plan()), [Plan::Lean, Plan::Shallow]);
    assert_eq!(SETS.map(|params| params.to_string()), ["classic", "multi-bit"]);
    assert!(SETS.iter().all(Params::is_secure));

    let client: ClientKey = ClientKey::generate(&Params::CLASSIC);
    let key: ServerKey = client.server_key();
    let public: PublicKey = client.public_key()?;
    assert_eq!([client.params(), key.params(), public.params()], [&Params::CLASSIC; 3]);
    let server: Evaluator = Evaluator::new(&key, &cpu())?;
    let sum: Fhe<u8> = server.load(&client.encrypt(200u8))? + server.load(&public.encrypt(100u8)?)?;
    assert_eq!(client.decrypt(&server.compute(&sum)?)?, 44);
    Ok(())
}

#[test]
fn a_seed_repeats_the_digests_under_each_plan() -> Result<()> {
    let params = *released_file::<ClientKey>("tfhe-multi-bit-client")?.params();
    assert!(!params.is_secure());
    let digest = |seed: u64, plan: Plan| -> Result<[u8; 32]> {
        let client = ClientKey::insecure_from_seed(&params, seed);
        let server = Evaluator::with_plan(&client.server_key(), &cpu(), plan)?;
        let sum = server.clone().compute(server.load(&client.encrypt(9u8))? + 30)?;
        assert_eq!(client.decrypt(&sum)?, 39);
        Ok(sum.digest())
    };
    for plan in [Plan::Lean, Plan::Shallow] {
        assert_eq!(digest(1, plan)?, digest(1, plan)?);
        assert_ne!(digest(1, plan)?, digest(2, plan)?);
    }
    Ok(())
}

#[test]
fn outputs_keep_their_shape() -> Result<()> {
    fn compute<O: Outputs>(server: &Evaluator, values: O) -> Result<O::Ciphertexts> {
        server.compute(values)
    }
    let keys = QuickKeys::new()?;
    let decrypt = |value: &Ciphertext<u8>| keys.client.decrypt(value).unwrap();
    let [a, b] = [keys.load(1u8), keys.load(2u8)];
    let both = vec![a.clone(), b.clone()];

    let array: [Ciphertext<u8>; 2] = compute(&keys.server, [&a, &b])?;
    let slice: Vec<Ciphertext<u8>> = compute(&keys.server, &both[..])?;
    let (flag, (vector,)): (Ciphertext<bool>, (Vec<Ciphertext<u8>>,)) =
        compute(&keys.server, (a.lt(&b), (both,)))?;
    assert!(keys.client.decrypt(&flag)?);
    for values in [&array[..], &slice, &vector] {
        assert_eq!(values.iter().map(decrypt).collect::<Vec<_>>(), [1, 2]);
    }
    let widest = compute(&keys.server, (&a, &a, &a, &a, &a, &a, &a, &b))?;
    assert_eq!([decrypt(&widest.0), decrypt(&widest.7)], [1, 2]);
    Ok(())
}

#[test]
fn work_is_counted_reported_and_cancelled() -> Result<()> {
    let keys = QuickKeys::new()?;
    let x = keys.load(13u8);
    let square = &x * &x;
    let Cost { levels, bootstraps, .. } = keys.server.evaluate(&square)?;
    let counts: [usize; 2] = [levels, bootstraps];
    assert!(0 < counts[0] && counts[0] <= counts[1]);
    assert_eq!(keys.server.evaluate(&square)?, Cost::default());

    // Reports are rarer on a machine with more cores, so the work doubles until one comes before its end.
    let cancelled = (0..12).find_map(|doublings| {
        let cubes: Vec<_> = (0..1 << doublings).map(|_| &square * keys.load(13u8)).collect();
        let outcome = keys.server.evaluate_with_progress(&cubes, |_| ControlFlow::Break(()));
        outcome.err().map(|error| (error, cubes))
    });
    let (error, mut cubes) = cancelled.expect("no computation was cancelled");
    assert_eq!(error, Error::Cancelled);

    let mut last: Option<[usize; 2]> = None;
    let cost = keys.server.evaluate_with_progress(&cubes, |Progress { done, total, .. }| {
        last = Some([done, total]);
        ControlFlow::Continue(())
    })?;
    assert_eq!(last, Some([cost.bootstraps; 2]));
    assert_eq!(keys.reveal(cubes.remove(0)), 13u8.wrapping_pow(3));
    Ok(())
}

#[test]
fn results_are_compressed_and_squashed() -> Result<()> {
    let client = QuickKeys::new()?.client;
    let server = Evaluator::new(&client.server_key_with_squashing(), &cpu())?;
    let x = server.load(&client.encrypt(-100i8))? + 1;
    let wanted: (Compress<i8>, Squash<i8>) = (x.compress(), x.squash());
    let (compressed, squashed): (Ciphertext<i8>, Squashed<i8>) = server.compute(wanted)?;

    assert!(compressed.to_bytes()?.len() * 10 < server.compute(&x)?.to_bytes()?.len());
    assert_eq!(client.decrypt(&compressed)?, -99);
    assert_eq!(client.decrypt(&server.compute(server.load(&compressed)? + 1)?)?, -98);
    assert_eq!(client.decrypt_squashed(&squashed)?, -99);
    assert_eq!(squashed.blocks().len(), 2);
    assert!(squashed.blocks().all(|block: &[u128]| block.len() == 4097));
    Ok(())
}
