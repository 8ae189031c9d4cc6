//! Runs encrypted TFHE programs on every backend. They must decrypt rightly, and have the same bytes.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use lockstep_fhe::tfhe::{ClientKey, Params, Plan, ServerKey};
use lockstep_fhe::unstable::{
    BigInt, Engine, Radix, RawCiphertext, Type, decrypt, device_on, encrypt, insecure_smallest,
};

use super::backends::assert_alike;
use crate::oracle::program::{Subject, run_on};

/// A seeded key repeats its ciphertexts only if it is made anew.
fn client(set: usize) -> ClientKey {
    ClientKey::insecure_from_seed(&insecure_smallest(&[Params::CLASSIC, Params::MULTI_BIT][set]), 1)
}

static KEYS: LazyLock<[ServerKey; 2]> = LazyLock::new(|| [0, 1].map(|set| client(set).server_key()));

struct Keys {
    client: ClientKey,
    engine: Arc<Engine>,
    /// Whether values go in and out compressed.
    compress: bool,
    results: RefCell<Vec<RawCiphertext>>,
}

impl Keys {
    fn fetch(&self, value: &Radix) -> RawCiphertext {
        let fetch = if self.compress { Engine::compress } else { Engine::compute };
        fetch(&self.engine, std::slice::from_ref(value)).unwrap().remove(0)
    }
}

impl Subject for Keys {
    const INPUTS: usize = 1;
    const WIDTHS: &[usize] = &[2, 4, 6];
    const VALUES: usize = 8;

    fn load(&self, ty: Type, numbers: &[BigInt]) -> Radix {
        let value = self.engine.load(&encrypt(&self.client, ty, ty.to_digits(&numbers[0]).unwrap())).unwrap();
        if self.compress { self.engine.load(&self.fetch(&value)).unwrap() } else { value }
    }

    fn reveal(&self, value: &Radix) -> Vec<BigInt> {
        let result = self.fetch(value);
        let number = result.ty.from_digits(&decrypt(&self.client, &result).unwrap());
        self.results.borrow_mut().push(result);
        vec![number]
    }
}

pub fn check(bytes: &[u8]) {
    let Some((&choices, program)) = bytes.split_first() else { return };
    let (set, plan) = (usize::from(choices & 1), [Plan::Lean, Plan::Shallow][usize::from(choices >> 1 & 1)]);
    assert_alike(|_, backend| {
        let engine = Engine::new(&KEYS[set], &device_on(backend.clone()), plan).unwrap();
        let keys =
            Keys { client: client(set), engine, compress: choices & 4 != 0, results: RefCell::default() };
        run_on(&keys, program);
        RawCiphertext::digest(&keys.results.take())
    });
}
