//! Very large and very many. `LOCKSTEP_SOAK=1` gives these their full sizes, which need a GPU.

use std::process::Command;
use std::time::Instant;

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params, Plan};
use lockstep_fhe::unstable::{INSECURE_MULTI_BIT, Sample, backend, insecure_smallest};
use lockstep_fhe::{Device, ckks};
use lockstep_reference::tfhe::{Kind, Shape};

use crate::common::{CPU, Numbers, OPENCL, keys, on_every_backend, soak};

on_every_backend!(sixteen_threads_share_one_evaluator);

#[test]
fn batches_of_none_one_and_very_many_have_the_same_bytes() {
    for shape in [Shape { kind: Kind::Classic, dimension: 2 }, Shape { kind: Kind::MultiBit, dimension: 4 }] {
        let key = Sample::key(shape, 1).unwrap();
        for batch in [0, 1, soak(1025, 65_537)] {
            let sample = Sample::new(shape, batch, 1);
            let [expected, found] = [&*CPU, &*OPENCL]
                .map(backend)
                .map(|on| sample.run(&**on, &on.load_key(&key).unwrap()).unwrap());
            assert!(found == expected && found[1].len() == batch * shape.small(), "{shape:?}, {batch}");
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
    if std::env::var_os("LOCKSTEP_ALONE").is_none() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command
            .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
            .env("LOCKSTEP_ALONE", "1")
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        println!("{printed}");
        return assert!(output.status.success() && printed.matches("KiB resident").count() == 2);
    }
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

/// On a shared machine the time only tells linear from quadratic.
#[test]
fn ten_times_the_transfers_take_about_ten_times_as_long() {
    let (params, device, fewer, most_ratio) = soak(
        (insecure_smallest(&Params::CLASSIC), &*CPU, 3, 60.0),
        (Params::MULTI_BIT, &*OPENCL, 1000, 11.0),
    );
    let (client, mut numbers) = (ClientKey::generate(&params), Numbers::new(1));
    let mut time = |count: usize| {
        // Each count has its own evaluator, so that both pay for the growth of its store.
        let server = Evaluator::with_plan(&client.server_key(), device, Plan::Lean).unwrap();
        let clear: Vec<u64> = numbers.words(3 * count).into_iter().map(|word| word >> 1).collect();
        let loaded: Vec<_> =
            clear.iter().map(|&value| server.load(&client.encrypt(value)).unwrap()).collect();
        let transfer = |[from, to, amount]: &[Fhe<u64>; 3]| {
            let moved = from.ge(amount).select(amount, 0);
            [from - &moved, to + &moved]
        };
        let start = Instant::now();
        let results: Vec<_> = loaded.as_chunks().0.iter().map(transfer).collect();
        let (cost, seconds) = (server.evaluate(&results).unwrap(), start.elapsed().as_secs_f64());
        for (result, &[from, to, amount]) in results.iter().zip(clear.as_chunks().0) {
            let moved = if from >= amount { amount } else { 0 };
            assert_eq!(
                server.compute(result).unwrap().map(|value| client.decrypt(&value)),
                [Ok(from - moved), Ok(to + moved)]
            );
        }
        println!("{count} transfers: {seconds:.3} s, {cost:?}");
        seconds
    };
    // The first run is wide enough to build every kernel, which would otherwise flatter the ratio.
    let (_, short, long) = (time(1 + fewer / 10), time(fewer), time(10 * fewer));
    assert!(long < most_ratio * short);
}
