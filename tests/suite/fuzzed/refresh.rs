//! Runs CKKS programs that outlast their depth on every backend. They must have the same bytes, and decrypt rightly unless a
//! value has left the bound.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use lockstep_fhe::ckks::{ClientKey, Complex64, Evaluator, Fhe, Params};
use lockstep_fhe::unstable::{device_on, insecure_ring};
use lockstep_fhe::{Error, Stored};

use super::backends::{BACKENDS, assert_alike};

const SLOTS: usize = 512;

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    Mul,
    Sub,
    Scale(i8),
    /// A whole factor, which may take the value far outside the bound.
    Magnify(i16),
    Turn,
    Rotate,
    Bootstrap,
    /// In a batch with the other value.
    Share,
    ThroughBytes,
}

/// Each step takes the last value, and one that is counted back from it.
#[derive(Arbitrary, Debug)]
struct Input {
    few_keys: bool,
    seed: u8,
    steps: Vec<(Step, u8)>,
}

fn client(few_keys: bool) -> ClientKey {
    let builder = Params::builder().bootstrapping(1.0).few_keys(few_keys);
    ClientKey::insecure_from_seed(&insecure_ring(builder, 2 * SLOTS).build().unwrap(), 1)
}

static SERVERS: LazyLock<[Vec<Evaluator>; 2]> = LazyLock::new(|| {
    [false, true].map(|few_keys| {
        let key = client(few_keys).server_key_with_rotations(&[1]);
        BACKENDS.iter().map(|backend| Evaluator::new(&key, &device_on(backend.clone())).unwrap()).collect()
    })
});

/// A value with its clear slots, and a bound on its error.
struct Value(Fhe, Vec<Complex64>, f64);

fn largest(slots: &[Complex64]) -> f64 {
    slots.iter().fold(0.0, |most, slot| slot.norm().max(most))
}

fn next(server: &Evaluator, step: Step, Value(x, a, error): &Value, Value(y, b, other): &Value) -> Value {
    // Either operand may be refreshed, and a bootstrap that errs by more than this is refused.
    let (error, other) = (error + 2e-5, other + 2e-5);
    let with =
        |slot: fn(Complex64, Complex64) -> Complex64| a.iter().zip(b).map(|(&a, &b)| slot(a, b)).collect();
    let times = |result: Fhe, factor: Complex64| {
        Value(result, a.iter().map(|slot| slot * factor).collect(), error * factor.norm() + 1e-6)
    };
    match step {
        Step::Mul => {
            Value(x * y, with(|a, b| a * b), error * (largest(b) + other) + other * largest(a) + 1e-6)
        }
        Step::Sub => Value(x - y, with(|a, b| a - b), error + other),
        Step::Scale(by) => times(x * (f64::from(by) / 128.0), (f64::from(by) / 128.0).into()),
        Step::Magnify(by) => times(x * f64::from(by), f64::from(by).into()),
        Step::Turn => times(x * Complex64::I, Complex64::I),
        Step::Rotate => Value(x.rotate(1), [&a[1..], &a[..1]].concat(), error),
        Step::Bootstrap => Value(x.compress().bootstrap(), a.clone(), error),
        Step::Share => Value(server.bootstrap(&[y.compress(), x.compress()]).remove(1), a.clone(), error),
        Step::ThroughBytes => {
            let bytes = server.compute(x).unwrap().to_bytes().unwrap();
            Value(server.load(&Stored::from_bytes(&bytes).unwrap()).unwrap(), a.clone(), error)
        }
    }
}

/// The digest of the last value.
fn run(server: &Evaluator, input: &Input) -> [u8; 32] {
    let client = client(input.few_keys);
    let fresh = |seed: u8| {
        let slot = |i: u32| f64::from(((i + 1) * (u32::from(seed) + 1)).wrapping_pow(5) as i16) / 32768.0;
        let slots: Vec<_> = (0..SLOTS as u32).map(slot).collect();
        Value(
            server.load(&client.encrypt(&slots).unwrap()).unwrap(),
            slots.iter().map(Complex64::from).collect(),
            0.0,
        )
    };
    let mut values = vec![fresh(input.seed), fresh(!input.seed)];
    for &(step, back) in input.steps.iter().take(4) {
        let last = values.len() - 1;
        values.push(next(server, step, &values[last], &values[last - usize::from(back) % values.len()]));
    }
    let Value(last, wanted, error) = &values[values.len() - 1];
    let result = server.compute(last).unwrap();
    match client.decrypt::<Complex64>(&result) {
        Ok(found) => {
            assert!(found.iter().zip(wanted).all(|(a, b)| (a - b).norm() <= error + 1e-6), "{input:?}")
        }
        Err(Error::Exhausted(_)) => assert!(values.iter().any(|value| largest(&value.1) > 1.0), "{input:?}"),
        Err(error) => panic!("{error}"),
    }
    result.digest()
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    assert_alike(|index, _| run(&SERVERS[usize::from(input.few_keys)][index], &input));
}
