//! CKKS's bootstrapping, in small rings with no security. The slow tests take the real ones.

mod arrays;
mod keys;
mod placement;
mod precision;

use lockstep_fhe::ckks::{Builder, Ciphertext, ClientKey, Complex64, Evaluator, Fhe, Params};
use lockstep_fhe::files::Reader;
use lockstep_fhe::rlwe::Number;
use lockstep_fhe::unstable::insecure_ring;
use lockstep_fhe::{Device, Result, Stored};
use parking_lot::{Mutex, MutexGuard};

use crate::common::{CPU, Numbers, size};

const SLOTS: usize = 512;

fn builder(depth: usize, bound: f64) -> Builder {
    Params::builder().depth(depth).bootstrapping(bound)
}

fn small(builder: Builder) -> Params {
    insecure_ring(builder, 2 * SLOTS).build().unwrap()
}

/// The real parameters if the slow tests are asked for. They take gigabytes, so one test has them at a time.
fn as_large_as_asked(builder: Builder) -> (Params, Option<MutexGuard<'static, ()>>) {
    static TURN: Mutex<()> = Mutex::new(());
    if size(false, true) { (builder.build().unwrap(), Some(TURN.lock())) } else { (small(builder), None) }
}

/// Numbers that are uniform within a bound.
fn reals(seed: u64, count: usize, bound: f64) -> Vec<f64> {
    Numbers::new(seed)
        .words(count)
        .into_iter()
        .map(|word| word as i64 as f64 / i64::MAX as f64 * bound)
        .collect()
}

fn complexes(seed: u64, count: usize, bound: f64) -> Vec<Complex64> {
    reals(seed, 2 * count, bound).chunks(2).map(|parts| Complex64::new(parts[0], parts[1])).collect()
}

/// The bootstraps in a file's past.
fn bootstraps(item: &impl Stored) -> usize {
    let details = Reader::from_bytes(&item.to_bytes().unwrap()).unwrap().inspect().unwrap().details;
    details.iter().find(|detail| detail.0 == "bootstraps").map_or(0, |detail| detail.1.parse().unwrap())
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("it was not refused").to_string();
    assert!(error.contains(words), "{error}");
}

struct World {
    client: ClientKey,
    server: Evaluator,
}

impl World {
    fn on(device: &Device, params: &Params) -> Self {
        let client = ClientKey::insecure_from_seed(params, 1);
        Self { server: Evaluator::new(&client.server_key_with_rotations(&[1]), device).unwrap(), client }
    }

    fn new(builder: Builder) -> Self {
        Self::on(&CPU, &small(builder))
    }

    fn fresh<T: Number<Params>>(&self, values: &[T]) -> Fhe {
        self.server.load(&self.client.encrypt(values).unwrap()).unwrap()
    }

    /// A value with no level left.
    fn worn<T: Number<Params>>(&self, values: &[T]) -> Fhe {
        self.fresh(values).compress()
    }

    fn compute(&self, value: &Fhe) -> Ciphertext {
        self.server.compute(value).unwrap()
    }

    fn decrypt(&self, value: &Fhe) -> Result<Vec<Complex64>> {
        self.client.decrypt(&self.server.compute(value)?)
    }

    /// The largest error in either part of any slot. Those past the wanted ones should be zero.
    fn error<T: Copy + Into<Complex64>>(&self, value: &Fhe, wanted: &[T]) -> f64 {
        let wanted = wanted.iter().map(|&slot| slot.into()).chain(std::iter::repeat(Complex64::ZERO));
        let errors =
            self.decrypt(value).unwrap().into_iter().zip(wanted).map(|(found, wanted)| found - wanted);
        errors.fold(0.0, |worst, error| error.re.abs().max(error.im.abs()).max(worst))
    }
}
