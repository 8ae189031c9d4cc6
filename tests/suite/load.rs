//! Very large and very many. `LOCKSTEP_SOAK=1` gives these their full sizes, which need a GPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params, Plan};
use lockstep_fhe::unstable::{INSECURE_MULTI_BIT, backend, device_on, insecure_smallest};
use lockstep_fhe::{Device, ckks};
use lockstep_reference::samples::Family;

use crate::allocations;
use crate::common::{CPU, Numbers, OPENCL, keys, on_every_backend, soak};
use crate::hooked::hooked;
use crate::samples::{assert_alike, keyed, samples_of};

on_every_backend!(sixteen_threads_share_one_evaluator);

#[test]
fn batches_of_none_one_and_very_many_have_the_same_bytes() {
    for (multi_bit, steps) in [(false, 2), (true, 1)] {
        for batch in [0, 1, soak(1025, 65_537)] {
            let case = keyed(multi_bit, steps, batch, 1);
            assert_alike(&samples_of(Family::Tfhe, &case), &case, [&*CPU, &*OPENCL].map(|on| &**backend(on)));
        }
    }
}

fn sixteen_threads_share_one_evaluator(device: &Device) {
    let (client, server) = keys(&INSECURE_MULTI_BIT, device);
    let owner =
        ckks::ClientKey::generate(&ckks::Params::insecure_from_bits(1024, &[60, 40], &[60], 40).unwrap());
    let (reals, shared) = (
        ckks::Evaluator::new(&owner.server_key(), device).unwrap(),
        server.load(&client.encrypt(9u8)).unwrap(),
    );
    let work = |i: u8| {
        let own = server.load(&client.encrypt(i)).unwrap();
        assert_eq!(client.decrypt(&server.compute(&shared * &shared + own).unwrap()), Ok(81 + i));
        let x = reals.load(&owner.encrypt(&[f64::from(i)]).unwrap()).unwrap();
        assert!(
            (owner.decrypt::<f64>(&reals.compute(&x * &x).unwrap()).unwrap()[0] - f64::from(i).powi(2)).abs()
                < 1e-5
        );
    };
    std::thread::scope(|scope| {
        (0..16)
            .for_each(|i| drop(scope.spawn(move || (0..soak(2, 10)).for_each(|round| work(i + 16 * round)))))
    });
}

/// Other tests would disturb the measure, so this runs in a process of its own.
#[cfg(target_os = "linux")]
#[test]
fn a_thousand_evaluators_come_and_go_in_flat_memory() {
    crate::common::alone(make_evaluators);
}

#[cfg(target_os = "linux")]
fn make_evaluators() {
    let client = ClientKey::generate(&insecure_smallest(&Params::MULTI_BIT));
    let (key, input) = (client.server_key(), client.encrypt(true));
    for device in [&*CPU, &*OPENCL] {
        let after = |count: usize| {
            for _ in 0..count {
                let server = Evaluator::new(&key, device).unwrap();
                server.evaluate(server.load(&input).unwrap() ^ server.load(&input).unwrap()).unwrap();
            }
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            status
                .split("VmRSS:")
                .nth(1)
                .unwrap()
                .split_whitespace()
                .next()
                .unwrap()
                .parse::<usize>()
                .unwrap()
        };
        let (early, late) = (after(100), after(900));
        eprintln!("{}: {early} KiB resident after 100 evaluators, and {late} after 1,000", device.name());
        // Each evaluator holds 1.5 MB.
        assert!(late < early + 16_000);
    }
}

/// Anything that grew with the square of the count, such as a store that was copied for each value, would take a hundred
/// times as much.
#[test]
fn ten_times_the_transfers_take_ten_times_the_work_and_allocations() {
    let (client, mut numbers) = (ClientKey::generate(&insecure_smallest(&Params::CLASSIC)), Numbers::new(1));
    let mut measure = |count: usize| {
        let rows = Arc::new(AtomicUsize::new(0));
        let counter = rows.clone();
        let device = device_on(hooked(move |_, rows| {
            counter.fetch_add(rows, Ordering::Relaxed);
            Ok(false)
        }));
        let server = Evaluator::with_plan(&client.server_key(), &device, Plan::Lean).unwrap();
        let clear: Vec<u64> = numbers.words(3 * count).into_iter().map(|word| word >> 1).collect();
        let loaded: Vec<_> =
            clear.iter().map(|&value| server.load(&client.encrypt(value)).unwrap()).collect();
        let transfer = |[from, to, amount]: &[Fhe<u64>; 3]| {
            let moved = from.ge(amount).select(amount, 0);
            [from - &moved, to + &moved]
        };
        let ((results, cost), [blocks, bytes]) = allocations::counted(|| {
            let results: Vec<_> = loaded.as_chunks().0.iter().map(transfer).collect();
            let cost = server.evaluate(&results).unwrap();
            (results, cost)
        });
        let work = [cost.bootstraps, rows.load(Ordering::Relaxed), blocks, bytes];
        for (result, &[from, to, amount]) in results.iter().zip(clear.as_chunks().0) {
            let moved = if from >= amount { amount } else { 0 };
            assert_eq!(
                server.compute(result).unwrap().map(|value| client.decrypt(&value)),
                [Ok(from - moved), Ok(to + moved)]
            );
        }
        work
    };
    // The first run has each kernel give its known answer, which would otherwise flatter the ratio.
    let fewer = soak(4, 100);
    let [_, few, many] = [1, fewer, 10 * fewer].map(&mut measure);
    let names = ["bootstraps", "rows that the device touched", "allocations", "bytes allocated"];
    for (name, (few, many)) in names.into_iter().zip(few.into_iter().zip(many)) {
        println!("{name}: {few}, and {many} for ten times the transfers");
        assert!(few > 0 && many <= 12 * few, "{name} grew from {few} to {many}");
    }
}
