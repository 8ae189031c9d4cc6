//! A checked device, several devices, and falling back: each must give the bytes of the CPU alone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lockstep_fhe::tfhe::{ClientKey, Evaluator};
use lockstep_fhe::unstable::{Checked, Fallback, INSECURE_CLASSIC, Several, backend, device_on};
use lockstep_fhe::{Device, Result, ckks};
use lockstep_reference::kernels::Bootstrap;
use lockstep_reference::samples::Family;
use lockstep_reference::{Backend, Call, Kernel};

use crate::cli::{command, feed, objects};
use crate::common::{CPU, OPENCL};
use crate::hooked::{hooked, planted};
use crate::samples::{every_kernel, keyed};

/// The digests of a TFHE product, and of some independent CKKS products and their sum.
fn programs(device: &Device) -> Result<Vec<[u8; 32]>> {
    let client = ClientKey::insecure_from_seed(&INSECURE_CLASSIC, 1);
    let server = Evaluator::new(&client.server_key(), device)?;
    let product =
        server.compute(server.load(&client.encrypt(231u16))? * server.load(&client.encrypt(99u16))?)?;
    let client = ckks::ClientKey::insecure_from_seed(
        &ckks::Params::insecure_from_bits(1024, &[60, 40, 40], &[60, 60], 40)?,
        1,
    );
    let server = ckks::Evaluator::new(&client.server_key(), device)?;
    let load = |value: u8| server.load(&client.encrypt(&[f64::from(value)])?);
    let products = (0..4).map(|i| Ok(load(i)? * load(7)? + &[1.0])).collect::<Result<Vec<_>>>()?;
    let reals = server.compute((&products, &products[0] * &products[1] + &products[2] * &products[3]))?;
    Ok(reals.0.iter().chain([&reals.1]).map(|real| real.digest()).chain([product.digest()]).collect())
}

fn checked(backend: Arc<dyn Backend>, rate: f64) -> Arc<dyn Backend> {
    Arc::new(Checked::new(backend, rate).unwrap())
}

#[test]
fn every_layer_gives_the_bytes_of_the_cpu() {
    let (cpu, opencl) = (|| backend(&CPU).clone(), || backend(&OPENCL).clone());
    let expected = (every_kernel(&*cpu()), programs(&CPU));
    let several = Arc::new(Several::new(vec![opencl(), cpu()]));
    for layer in [checked(opencl(), 1.0), checked(Arc::new(Fallback::new(cpu())), 0.3), several] {
        assert!((every_kernel(&*layer), programs(&device_on(layer.clone()))) == expected, "{}", layer.name());
    }
    assert!(expected.0.is_ok() && expected.1.is_ok());
}

#[test]
fn a_checked_device_names_the_kernel_that_flips_one_bit() {
    for kernel in Call::KERNELS.iter().map(|kernel| kernel.name) {
        let message =
            every_kernel(&*checked(hooked(move |name, _| Ok(name == kernel)), 1.0)).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("`{kernel}` went wrong on the hooked device: word 2 of row")),
            "{message}"
        );
    }
}

#[test]
fn a_checked_device_samples_at_its_rate_and_never_nothing() {
    let case = keyed(false, 2, 4, 1);
    let sample = Bootstrap::samples(&case).remove(0);
    for (rate, range) in [(0.001, 20..80), (0.5, 65..135)] {
        let device = checked(hooked(|name, _| Ok(name == "bootstrap")), rate);
        let key = Family::Tfhe.load(&case, &*device).unwrap();
        let caught = (0..200).filter(|_| sample.run(&*device, key.as_ref()).is_err()).count();
        assert!(range.contains(&caught), "{caught} of 200 at a rate of {rate}");
    }
}

/// The sleeps outweigh the work, so they are what the devices are measured by.
#[test]
fn several_devices_share_wide_levels_by_speed_and_keep_narrow_ones_on_the_fastest() {
    let (jobs, client) = (Arc::new(Mutex::new([0; 2])), ClientKey::generate(&INSECURE_CLASSIC));
    let device = |index: usize, pause: u64| {
        let jobs = jobs.clone();
        hooked(move |name, count| {
            if name == "bootstrap" {
                jobs.lock().unwrap()[index] += count;
                std::thread::sleep(Duration::from_millis(pause * count as u64));
            }
            Ok(false)
        })
    };
    let both = device_on(Arc::new(Several::new(vec![device(0, 30), device(1, 10)])));
    let server = Evaluator::new(&client.server_key(), &both).unwrap();
    let [a, b] = [u128::MAX / 3, 12345].map(|value| server.load(&client.encrypt(value)).unwrap());
    *jobs.lock().unwrap() = [0; 2];
    assert_eq!(client.decrypt(&server.compute(a.cast::<u8>() ^ b.cast::<u8>()).unwrap()), Ok(0x55 ^ 0x39));
    assert_eq!(std::mem::take(&mut *jobs.lock().unwrap()), [0, 4]);
    assert_eq!(client.decrypt(&server.compute(&a ^ &b).unwrap()), Ok((u128::MAX / 3) ^ 12345));
    let [slow, fast] = *jobs.lock().unwrap();
    assert!(slow + fast == 64 && (9..=27).contains(&slow), "{slow} and {fast}");
}

#[test]
fn several_devices_spread_independent_ciphertexts_and_leave_each_where_it_is() {
    let counts = Arc::new(Mutex::new(HashMap::<(usize, String), usize>::new()));
    let device = |index: usize| {
        let counts = counts.clone();
        hooked(move |name, _| {
            *counts.lock().unwrap().entry((index, name.into())).or_default() += 1;
            std::thread::sleep(Duration::from_millis(if name == "ntt" { 10 } else { 0 }));
            Ok(false)
        })
    };
    let client =
        ckks::ClientKey::generate(&ckks::Params::insecure_from_bits(1024, &[60, 40], &[60], 40).unwrap());
    let server = ckks::Evaluator::new(
        &client.server_key(),
        &device_on(Arc::new(Several::new(vec![device(0), device(1)]))),
    )
    .unwrap();
    let values: Vec<_> = (0..2048).map(|_| server.load(&client.encrypt(&[2.0]).unwrap()).unwrap()).collect();
    server.evaluate(values.chunks(2).map(|pair| &pair[0] * &pair[1] + 1.0).collect::<Vec<_>>()).unwrap();
    let count = |name: &str| {
        [0, 1].map(|index| counts.lock().unwrap().get(&(index, name.into())).copied().unwrap_or(0))
    };
    // Both devices get batches, and little but the key is ever moved.
    assert!(
        count("sum_of_products").iter().all(|&sums| sums >= 6) && count("read").iter().sum::<usize>() <= 3,
        "{counts:?}"
    );
}

#[test]
fn the_names_of_layers_open_and_give_one_digest() {
    let digest = |device: &str| {
        let mut command = command(&format!("calc u16 xor 12345 54321 --seed 5 --json --device {device}"));
        let report = objects(&feed(
            command.env("POCL_DEVICES", "pthread pthread").env("POCL_MAX_PTHREAD_COUNT", "1"),
            b"",
        ))
        .remove(0);
        assert!(
            report["device"].as_str().unwrap().starts_with(device.split('@').next().unwrap()),
            "{report}"
        );
        report["digest"].clone()
    };
    assert_eq!(["opencl:0,1", "checked:cpu@50%"].map(digest), [(); 2].map(|()| digest("cpu")));
}

/// With a pause in each call, the journal is cut by snapshots along the way.
#[test]
fn the_cpu_takes_over_at_any_call_with_the_same_bytes() {
    let expected = (every_kernel(&**backend(&CPU)), programs(&CPU));
    for (pause, stride) in [(0, 7), (3, 83)] {
        let outlasted = |&calls: &i64| {
            let left = AtomicI64::new(calls);
            let dying = hooked(move |_, _| {
                std::thread::sleep(Duration::from_millis(pause));
                if left.fetch_sub(1, Ordering::Relaxed) > 0 { Ok(false) } else { planted() }
            });
            let device = Arc::new(Fallback::new(dying));
            assert!(
                (every_kernel(&*device), programs(&device_on(device.clone()))) == expected,
                "after {calls} calls"
            );
            !device.name().starts_with("cpu")
        };
        assert!((0..).step_by(stride).find(outlasted).unwrap() > 200);
    }
}
