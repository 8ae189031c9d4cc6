//! A host whose memory runs out. Each test runs again in a process of its own, under `ulimit -v`.

#![cfg(target_os = "linux")]

use std::process::Command;

use lockstep_fhe::files::Reader;
use lockstep_fhe::tfhe::dynamic::{Clear, Operation, Simulator, Type};
use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Fhe, Params, Plan, U256};
use lockstep_fhe::unstable::INSECURE_CLASSIC;
use lockstep_fhe::{Error, Result, Stored, bfv};

use crate::common::{CPU, keys, quick_keys};

const LIMIT: &str = "LOCKSTEP_TEST_MEMORY_KIB";

/// Runs the calling test in a process with each of these limits in KiB, and calls `work` there.
fn limited(limits: &[usize], work: impl FnOnce() -> Result<()>) {
    if std::env::var_os(LIMIT).is_some() {
        return work().unwrap();
    }
    for limit in limits {
        let output = Command::new("sh")
            .args(["-c", &format!("ulimit -c 0; ulimit -v ${LIMIT}; exec \"$@\""), "sh"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
            .env(LIMIT, limit.to_string())
            // Each thread takes address space for its stack and its heap.
            .env("RAYON_NUM_THREADS", "2")
            .output()
            .unwrap();
        let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success() && out.contains("1 passed"), "under {limit} KiB: {out}{err}");
    }
}

#[track_caller]
fn assert_out_of_memory<T>(outcome: Result<T>) {
    let error = outcome.err();
    assert!(matches!(error, Some(Error::OutOfMemory(_))), "{error:?}");
}

/// Computes on a value from before the shortage, whose low byte is 3.
fn assert_usable(client: &ClientKey, server: &Evaluator, earlier: &Fhe<u64>) -> Result<()> {
    assert_eq!(client.decrypt(&server.compute(earlier.cast::<u8>() + 4)?)?, 7);
    Ok(())
}

#[test]
fn a_chain_of_100_000_additions_is_an_error_and_the_evaluator_goes_on() {
    limited(&[700_000], || {
        let (client, server) = keys(&Params::CLASSIC, &CPU);
        let step = server.load(&client.encrypt(3u64))?;
        let total = (0..100_000).fold(step.clone(), |total, _| total + &step);
        assert_out_of_memory(server.evaluate(&total));
        assert_usable(&client, &server, &step)
    });
}

#[test]
fn values_that_are_all_kept_run_out_and_the_earlier_ones_compute() {
    limited(&[350_000], || {
        let (client, server) = quick_keys();
        let first = server.load(&client.encrypt(U256::new(3)))?;
        // With a clear operand a sum has no nodes yet, so only small allocations fill the memory.
        let sums: Vec<_> = (0..60_000).map(|i| &first + U256::new(i)).collect();
        assert_out_of_memory(server.evaluate(&sums[sums.len() - 1]));
        assert_out_of_memory(server.compute(&sums));
        assert_out_of_memory(server.compute(sums.iter().sum::<Fhe<U256>>()));
        assert_eq!(client.decrypt(&server.compute(&sums[5])?)?, 8);
        drop(sums);
        assert_usable(&client, &server, &first.cast())
    });
}

#[test]
fn loads_run_out_and_the_earlier_values_compute() {
    limited(&[450_000, 700_000], || {
        let (client, server) = quick_keys();
        let ciphertext = client.encrypt(3u64);
        let mut loaded: Vec<_> = (0..100_000).map_while(|_| server.load(&ciphertext).ok()).collect();
        assert_out_of_memory(server.load(&ciphertext));
        assert_eq!(client.decrypt(&server.compute(&loaded[loaded.len() - 1])?)?, 3);
        // The store is full, and a bootstrap needs a slot for its result.
        loaded.pop();
        assert_usable(&client, &server, &loaded[0])
    });
}

#[test]
fn ciphertexts_and_their_files_run_out_and_the_earlier_ones_decrypt() {
    limited(&[450_000, 700_000], || {
        let client = ClientKey::generate(&INSECURE_CLASSIC);
        let (public, key) = (client.public_key()?, client.server_key());
        let bytes = client.encrypt(U256::MAX).to_bytes()?;
        let mut all: Vec<_> = (0..400).map(|_| client.encrypt(U256::MAX)).collect();
        assert_out_of_memory(client.decrypt(&all[399]));
        assert_out_of_memory(public.encrypt(U256::MAX));
        assert_out_of_memory(Ciphertext::<U256>::from_bytes(&bytes));
        assert_out_of_memory(std::iter::repeat_with(|| key.to_bytes()).collect::<Result<Vec<_>>>());
        all.truncate(1);
        assert_eq!([client.decrypt(&all[0])?, client.decrypt(&Stored::from_bytes(&bytes)?)?], [U256::MAX; 2]);
        Ok(())
    });
}

/// The simulator is quick enough to run all that the memory can record.
#[test]
fn the_last_value_that_was_recorded_still_computes() {
    limited(&[400_000, 700_000], || {
        let (simulator, ty) = (Simulator::new(Plan::Lean), Type::of::<u64>());
        let step = simulator.load(&Clear::from_i128(ty, 3)?)?;
        // A spoilt value makes even a comparison with itself an error, and that needs no bootstrap.
        let is_recorded =
            |value: &Fhe<_>| simulator.evaluate(Operation::Eq.apply(ty, &[value, value])).is_ok();
        let (mut last, mut expected) = (step.clone(), 3u64);
        loop {
            let next = Operation::Mul.apply(ty, &[&last, &step]).remove(0);
            if !is_recorded(&next) {
                break;
            }
            (last, expected) = (next, expected.wrapping_mul(3));
        }
        assert_eq!(simulator.compute(&last)?, Clear::from_i128(ty, expected.into())?);
        Ok(())
    });
}

/// The file has a byte for each coefficient of the secret, which is expanded for each of 64 primes.
#[test]
fn a_small_key_that_expands_past_the_memory_is_inspected_and_refused() {
    limited(&[300_000], || {
        let params = bfv::Params::from_bits(1 << 17, &[50; 48], &[50; 16], 786_433)?;
        let mut file = crate::oracle::format::Parts::of(&params.to_bytes()?);
        (file.kind[1], file.body) = (2, vec![1; 1 << 17]);
        let bytes = file.sealed();
        let summary = Reader::from_bytes(&bytes)?.inspect()?;
        assert_eq!(
            (summary.kind.as_str(), summary.bytes / 1000, summary.memory >> 20),
            ("BFV client key", 131, 320)
        );
        let refused =
            Reader::from_bytes(&bytes)?.memory_limit(100 << 20).read::<bfv::ClientKey>().unwrap_err();
        assert!(matches!(&refused, Error::Format(cause) if cause.contains(&summary.memory.to_string())));
        assert_out_of_memory(bfv::ClientKey::from_bytes(&bytes));
        Ok(())
    });
}
