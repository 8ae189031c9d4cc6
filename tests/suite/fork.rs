//! A process that has used the library forks, as servers and Python's `multiprocessing` do.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use lockstep_fhe::tfhe::{ClientKey, Evaluator};
use lockstep_fhe::unstable::INSECURE_CLASSIC;
use lockstep_fhe::{Device, Error, ckks};

use crate::common::alone;

/// Does some work in a forked child, and returns its bytes. A child that hangs is killed, and fails the test.
fn in_child(work: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: the other threads of this process are idle pools, and the child leaves without running destructors.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            let done = catch_unwind(AssertUnwindSafe(|| writer.write_all(&work()).unwrap()));
            libc::_exit(done.is_err().into());
        }
        drop(writer);
        let (mut bytes, mut status) = (Vec::new(), 0);
        reader.read_to_end(&mut bytes).unwrap();
        assert_eq!(
            (libc::waitpid(child, &raw mut status, 0), status),
            (child, 0),
            "the child failed or hung"
        );
        bytes
    }
}

fn ckks_params() -> ckks::Params {
    ckks::Params::insecure_from_bits(4096, &[60, 40], &[60], 40).unwrap()
}

#[test]
fn a_child_and_its_child_compute_on_the_cpu_with_old_and_new_keys() {
    alone(|| {
        let device = Device::open("checked:cpu").unwrap();
        let client = ClientKey::generate(&INSECURE_CLASSIC);
        let server = Evaluator::new(&client.server_key(), &device).unwrap();
        let seven = server.load(&client.encrypt(7u8)).unwrap();
        let owner = ckks::ClientKey::generate(&ckks_params());
        let reals = ckks::Evaluator::new(&owner.server_key(), &device).unwrap();
        let compute = || {
            let x = reals.load(&owner.encrypt(&[3.0]).unwrap()).unwrap();
            let square: Vec<f64> = owner.decrypt(&reals.compute(&x * &x).unwrap()).unwrap();
            // Parameters that are made in the child must equal those that it inherited.
            let stored =
                <ckks::Ciphertext as lockstep_fhe::Stored>::to_bytes(&owner.encrypt(&[1.0]).unwrap())
                    .unwrap();
            reals.load(&lockstep_fhe::Stored::read_from(&stored[..]).unwrap()).unwrap();
            let fresh = Evaluator::new(&client.server_key(), &Device::auto().unwrap()).unwrap();
            let sum = fresh.compute(fresh.load(&client.encrypt(2u8)).unwrap() + 3).unwrap();
            let product = server.compute(&seven * &seven).unwrap();
            vec![square[0].round() as u8, client.decrypt(&sum).unwrap(), client.decrypt(&product).unwrap()]
        };
        assert_eq!(compute(), [9, 5, 49]);
        assert_eq!(in_child(|| [compute(), in_child(compute)].concat()), [9, 5, 49, 9, 5, 49]);
        assert_eq!(compute(), [9, 5, 49]);
    });
}

#[test]
fn an_inherited_opencl_device_gives_an_error_and_still_works_in_the_parent() {
    alone(|| {
        let client = ClientKey::generate(&INSECURE_CLASSIC);
        let server = Evaluator::new(&client.server_key(), &Device::open("opencl").unwrap()).unwrap();
        let seven = server.load(&client.encrypt(7u8)).unwrap();
        let other = Evaluator::new(&client.server_key(), &Device::open("opencl").unwrap()).unwrap();
        in_child(|| {
            for error in [server.compute(&seven + 1).unwrap_err(), Device::open("opencl").unwrap_err()] {
                assert!(matches!(&error, Error::Device(cause) if cause.contains("forked")), "{error}");
            }
            drop(other);
            assert!(Device::auto().unwrap().name().starts_with("cpu"));
            Vec::new()
        });
        assert_eq!(client.decrypt(&server.compute(&seven + 1).unwrap()), Ok(8));
    });
}

#[test]
fn two_children_never_share_randomness() {
    alone(|| {
        let client = ClientKey::generate(&INSECURE_CLASSIC);
        let owner = ckks::ClientKey::generate(&ckks_params());
        let (public, public_reals) = (client.public_key().unwrap(), owner.public_key().unwrap());
        let digests = || {
            let all = [
                client.encrypt(1u8).digest(),
                public.encrypt(1u8).unwrap().digest(),
                owner.encrypt(&[1.0]).unwrap().digest(),
                public_reals.encrypt(&[1.0]).unwrap().digest(),
                ClientKey::generate(&INSECURE_CLASSIC).encrypt(1u8).digest(),
            ];
            all.concat()
        };
        let all = [digests(), in_child(digests), in_child(digests), digests()].concat();
        assert_eq!(all.chunks(32).collect::<std::collections::HashSet<_>>().len(), 20);
    });
}
