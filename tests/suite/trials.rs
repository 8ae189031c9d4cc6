//! No device computes for a user until it has given a known answer, and one whose vendor's kernels fail steps down.

#![cfg(target_os = "linux")]

use std::sync::atomic::Ordering::SeqCst;

use lockstep_cl::{OpenCl, Options, Variant, devices};
use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
use lockstep_fhe::unstable::{backend, insecure_smallest};
use lockstep_fhe::{Device, Error, Result, ckks};
use lockstep_reference::samples::Family;

use crate::common::CPU;
use crate::samples::{assert_alike, every_kernel, keyed, run, samples_of};
use crate::shim::{Shim, with_cold_shim, with_planted, with_shim};

/// Spoils the last step of every blind rotation.
const WRONG_BOOTSTRAP: [&str; 2] = ["words[h / ITEMS] + offset", "words[h / ITEMS] + offset + (1u << 27)"];

fn xor(device: &Device) -> Result<u8> {
    let client = ClientKey::insecure_from_seed(&insecure_smallest(&Params::CLASSIC), 1);
    let server = Evaluator::new(&client.server_key(), device)?;
    client.decrypt(&server.compute(server.load(&client.encrypt(23u8))? ^ server.load(&client.encrypt(9u8))?)?)
}

fn square(device: &Device) -> Result<f64> {
    let client = ckks::ClientKey::generate(&ckks::Params::insecure_from_bits(1024, &[60, 40], &[60], 40)?);
    let server = ckks::Evaluator::new(&client.server_key(), device)?;
    let x = server.load(&client.encrypt(&[3.0])?)?;
    Ok(client.decrypt::<f64>(&server.compute(&x * &x)?)?[0].round())
}

#[test]
fn a_named_device_with_a_wrong_kernel_refuses_that_work_every_time_and_does_the_rest() {
    with_planted(WRONG_BOOTSTRAP, |_| {
        for device in [(); 2].map(|()| Device::open("opencl").unwrap()) {
            let error = xor(&device).unwrap_err();
            let names_it = |cause: &str| cause.contains("wrong answer to a test of `bootstrap`");
            assert!(matches!(&error, Error::Device(cause) if names_it(cause)), "{error}");
            assert_eq!(square(&device), Ok(9.0));
        }
        assert_eq!(xor(&Device::auto().unwrap()), Ok(30));
    });
}

#[test]
fn a_device_without_doubles_runs_the_rings_and_auto_gives_the_rest_to_the_cpu() {
    with_cold_shim(|shim| {
        [&shim.lacks_doubles, &shim.launch_time].iter().for_each(|control| control.store(1, SeqCst));
        let (named, auto) = (Device::open("opencl").unwrap(), Device::auto().unwrap());
        assert!(xor(&named).is_err_and(|error| error.to_string().contains("runs only BFV and CKKS")));
        assert_eq!(square(&named), Ok(9.0));

        assert!(auto.name().ends_with("; the CPU for TFHE; the CPU for the FFT"), "{auto:?}");
        shim.launches.store(0, SeqCst);
        assert_eq!((xor(&auto), shim.launches.load(SeqCst)), (Ok(30), 0));
        assert!(square(&auto) == Ok(9.0) && shim.launches.load(SeqCst) > 0);
    });
}

#[test]
fn auto_leaves_a_slow_gpu_alone_and_remembers_that() {
    with_cold_shim(|shim| {
        shim.launch_time.store(10_000_000_000, SeqCst);
        assert!(Device::auto().unwrap().name().starts_with("cpu"));
        assert!(shim.launches.swap(0, SeqCst) > 0);
        shim.launch_time.store(1, SeqCst);
        assert!(Device::auto().unwrap().name().starts_with("cpu") && shim.launches.load(SeqCst) == 0);
    });
}

/// The latency variant is the one that reads the key early.
#[test]
fn each_variant_has_its_own_trial() {
    with_planted(
        [
            "q < QUADS_AHEAD; q++) load_quad(key, entry, q)",
            "q < QUADS_AHEAD; q++) load_quad(key, entry, q), key->at[q][0][0] *= 2",
        ],
        |shim| {
            shim.as_gpu.store(0, SeqCst);
            let case = keyed(false, 2, 1, 1);
            let outcomes = [Variant::Throughput, Variant::Latency].map(|variant| {
                let options = Options { variant: Some(variant), portable: true, ..Options::default() };
                let device = devices().unwrap().iter().find(|device| !device.gpu).unwrap();
                run(&samples_of(Family::Tfhe, &case), &case, &OpenCl::open(device, options).unwrap()).is_ok()
            });
            assert_eq!(outcomes, [true, false]);
        },
    );
}

#[test]
fn a_pass_is_remembered_with_its_binary() {
    with_planted(["", ""], |shim| {
        shim.as_gpu.store(0, SeqCst);
        let launches = |device: &Device| {
            shim.launches.store(0, SeqCst);
            assert_eq!(xor(device), Ok(30));
            shim.launches.load(SeqCst)
        };
        let first = Device::open("opencl").unwrap();
        let [cold, again] = [(); 2].map(|()| launches(&first));
        let warm = launches(&Device::open("opencl").unwrap());
        assert!(cold > again && warm == again, "{cold}, {again} and {warm} launches");
    });
}

/// A driver that is not NVIDIA's builds neither PTX nor NVIDIA's options, so every step down is taken.
#[test]
fn a_device_steps_down_from_vendor_kernels_with_its_keys_and_values() {
    let printed = with_planted(["", ""], |shim| {
        shim.nvidia_generation.store(9, SeqCst);
        let device = Device::open("opencl:0").unwrap();
        let case = keyed(true, 3, 2, 1);
        assert_alike(&samples_of(Family::Tfhe, &case), &case, [&*CPU, &device].map(|on| &**backend(on)));
        assert!(every_kernel(&**backend(&device)) == every_kernel(&**backend(&CPU)));
        assert_eq!(backend(&device).faults(), 0);
    });
    for program in ["TensorKeyswitch", "Staged", "Rotation"] {
        assert!(printed.contains(&format!("steps down from {program}")), "{printed}");
    }
}

/// The doubles are made slow by giving their kernel more to do.
#[test]
fn a_hopper_with_slow_doubles_does_not_take_hoppers_path() {
    let printed = with_planted(
        ["i < rounds; i++", "i < (sizeof(real) == 8 ? rounds * 16 : rounds / 4); i++"],
        |shim| {
            shim.nvidia_generation.store(9, SeqCst);
            let case = keyed(true, 1, 1, 1);
            let device = Device::open("opencl:0").unwrap();
            assert_alike(&samples_of(Family::Tfhe, &case), &case, [&*CPU, &device].map(|on| &**backend(on)));
        },
    );
    assert!(printed.contains("steps down from TensorKeyswitch") && !printed.contains("Staged"), "{printed}");
}

/// A step of this key takes 19 MB, and its three steps 57 MB.
#[test]
fn a_squashing_key_larger_than_a_buffer_may_be_is_kept_in_pieces() {
    with_shim(|shim: &Shim| {
        shim.largest.store(40 << 20, SeqCst);
        shim.states_largest.store(1, SeqCst);
        let device = Device::open("opencl").unwrap();
        let case = keyed(true, 3, 2, 1);
        assert_alike(&samples_of(Family::Squash, &case), &case, [&*CPU, &device].map(|on| &**backend(on)));
        assert!(backend(&device).alloc(41, 1 << 18).is_err());
        assert_eq!(shim.faults.load(SeqCst), 0, "the driver was asked for too much");
    });
}
