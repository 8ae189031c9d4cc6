//! A program that uses the whole public interface of release 0.1, and checks its results. It is frozen.
//!
//! It uses nothing that is `#[doc(hidden)]`, and pins no cost, digest or message, since those may change.

mod bfv;
mod ckks;
mod devices;
mod errors;
mod f128;
mod fft;
mod integer_keys;
mod integer_operators;
mod integers;
mod rlwe;
mod rns;
mod stored;
mod traits;

use std::path::Path;

use lockstep_fhe::{Device, Result, Stored, tfhe};

fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// Opens a file that the release wrote.
fn released_file<T: Stored>(name: &str) -> Result<T> {
    T::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/v1").join(name))
}

/// New TFHE keys with the insecure parameters of the checked-in ones, whose bootstraps are quick.
struct QuickKeys {
    client: tfhe::ClientKey,
    server: tfhe::Evaluator,
}

impl QuickKeys {
    fn new() -> Result<Self> {
        let client = tfhe::ClientKey::generate(released_file::<tfhe::ClientKey>("tfhe-client")?.params());
        let server = tfhe::Evaluator::new(&client.server_key(), &cpu())?;
        Ok(Self { client, server })
    }

    fn load<T: tfhe::Plain>(&self, value: T) -> tfhe::Fhe<T> {
        self.server.load(&self.client.encrypt(value)).unwrap()
    }

    fn reveal<T: tfhe::Plain>(&self, value: tfhe::Fhe<T>) -> T {
        self.client.decrypt(&self.server.compute(value).unwrap()).unwrap()
    }

    fn reveal_pair<A: tfhe::Plain, B: tfhe::Plain>(&self, pair: (tfhe::Fhe<A>, tfhe::Fhe<B>)) -> (A, B) {
        (self.reveal(pair.0), self.reveal(pair.1))
    }
}
