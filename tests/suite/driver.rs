//! Faults in the OpenCL driver itself, which `tests/driver/shim.c` plants.

#![cfg(target_os = "linux")]

use std::sync::atomic::Ordering::SeqCst;

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
use lockstep_fhe::unstable::insecure_smallest;
use lockstep_fhe::{Device, Error, Result, ckks};

use crate::common::Numbers;
use crate::shim::{Shim, with_cold_shim, with_shim};

const SETUP: i64 = 1;
const WORK: i64 = 2;
const ONCE: i64 = 0;
const LATE: i64 = 1;
const FOR_GOOD: i64 = 2;
const IN_EVENT: i64 = 3;
/// Out of resources, and a status of NVIDIA's that `ocl` does not know.
const STATUSES: [i64; 2] = [-5, -9999];

impl Shim {
    /// Fails each call of some work in turn, and gives their number.
    fn at_each_call(&self, counted: i64, manner: i64, stride: usize, work: impl Fn(&Self)) -> i64 {
        self.counted.store(counted, SeqCst);
        self.manner.store(manner, SeqCst);
        let unharmed = |&call: &i64| {
            self.status.store(STATUSES[call as usize % 2], SeqCst);
            self.faults.store(0, SeqCst);
            self.countdown.store(call, SeqCst);
            work(self);
            self.countdown.store(-1, SeqCst);
            self.faults.load(SeqCst) == 0
        };
        (0..).step_by(stride).find(unharmed).unwrap()
    }

    /// An attempt may fail only for the planted fault, and then the next must succeed.
    fn again<T>(&self, attempt: impl Fn() -> Result<T>) -> T {
        attempt().unwrap_or_else(|error| {
            assert!(matches!(error, Error::Device(_)) && self.faults.load(SeqCst) == 1, "{error:?}");
            attempt().unwrap()
        })
    }
}

fn integers(shim: &Shim, device: &Device) {
    let client = ClientKey::insecure_from_seed(&insecure_smallest(&Params::MULTI_BIT), 1);
    let server = shim.again(|| Evaluator::new(&client.server_key(), device));
    let [a, b] = [23u8, 9].map(|value| shim.again(|| server.load(&client.encrypt(value))));
    let mixed = &a ^ &b;
    let (mixed, a) = shim.again(|| server.compute((&mixed, &a)));
    assert_eq!((client.decrypt(&mixed), client.decrypt(&a)), (Ok(30), Ok(23)));
}

fn reals(shim: &Shim, device: &Device) {
    let client =
        ckks::ClientKey::generate(&ckks::Params::insecure_from_bits(1024, &[60, 40], &[60], 40).unwrap());
    let server = shim.again(|| ckks::Evaluator::new(&client.server_key(), device));
    let x = shim.again(|| server.load(&client.encrypt(&[3.0])?));
    let slots = shim.again(|| server.prepare(&[2.0]));
    let square = shim.again(|| {
        let square = &x * &x;
        // This wait may take the product's fault, which must not make the product look sound.
        server.evaluate(&x).ok();
        server.evaluate(&square).map(|()| square)
    });
    // What is kept beside a value or a plaintext must not outlive a fault that has lost it.
    let result = shim.again(|| server.compute((&square + 1.0 + x.compress()) + &slots));
    assert!((client.decrypt::<f64>(&result).unwrap()[0] - 15.0).abs() < 1e-6);
}

#[test]
fn a_fault_at_any_call_is_an_error_that_loses_and_leaks_nothing() {
    let printed = with_shim(|shim| {
        // The kernels pass their trials first, so that every round makes the same calls.
        integers(shim, &Device::open("opencl").unwrap());
        let setup = shim.at_each_call(SETUP, ONCE, 1, |shim| {
            integers(shim, &shim.again(|| Device::open("opencl")));
            assert_eq!(shim.references.load(SeqCst), 0);
        });
        let device = Device::open("opencl").unwrap();
        [integers, reals].iter().for_each(|work| work(shim, &device));
        let calls = [ONCE, LATE, IN_EVENT].map(|manner| {
            [integers, reals].map(|work| shim.at_each_call(WORK, manner, 1, |shim| work(shim, &device)))
        });
        drop(device);
        eprintln!("{setup} calls to set up, and {calls:?} to work");
        assert!(
            setup > 15
                && calls.as_flattened().iter().all(|&calls| calls > 50)
                && shim.references.load(SeqCst) == 0
        );
    });
    println!("{}", printed.lines().last().unwrap());
}

#[test]
fn under_auto_a_lost_gpu_is_logged_and_the_cpu_finishes() {
    let printed = with_cold_shim(|shim| {
        shim.launch_time.store(1, SeqCst);
        shim.at_each_call(WORK, FOR_GOOD, 67, |shim| {
            let countdown = shim.countdown.swap(-1, SeqCst);
            let device = Device::auto().unwrap();
            shim.countdown.store(countdown, SeqCst);
            [integers, reals].iter().for_each(|work| work(shim, &device));
            assert_eq!(device.name().contains("(cpu ("), shim.faults.load(SeqCst) > 0, "{}", device.name());
        });
    });
    assert!(printed.matches("is lost, so the CPU takes over: OpenCL could not").count() >= 3, "{printed}");
}

#[test]
fn batches_shrink_when_memory_is_short() {
    with_shim(|shim| {
        let (client, device) =
            (ClientKey::generate(&insecure_smallest(&Params::MULTI_BIT)), Device::open("opencl").unwrap());
        let server = Evaluator::new(&client.server_key(), &device).unwrap();
        let (x, steps) = (0x1234_5678u32, Numbers::new(1).words(24));
        let a = server.load(&client.encrypt(x)).unwrap();
        // There is room for 127 blocks, or for the bundles of 16.
        shim.largest.store(1 << 20, SeqCst);
        let flags: Vec<_> = steps.iter().map(|&step| (&a + step as u32).gt(1 << 31)).collect();
        for (flag, step) in server.compute(flags).unwrap().iter().zip(steps) {
            assert_eq!(client.decrypt(flag), Ok(x.wrapping_add(step as u32) > 1 << 31));
        }
        assert!(shim.faults.load(SeqCst) > 0);
    });
}
