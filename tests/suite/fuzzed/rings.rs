//! Runs BFV and CKKS programs on every backend. They must have the same bytes, and decrypt rightly or not at all.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use lockstep_fhe::rlwe::{ClientKey, Evaluator, Fhe, Number, Operand, Scheme};
use lockstep_fhe::unstable::device_on;
use lockstep_fhe::{Error, Stored, bfv, ckks};

use super::backends::{BACKENDS, assert_alike};

const T: i64 = 12289;
const ROW: usize = 512;

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    Add,
    Sub,
    Mul,
    Neg,
    AddScalar(i16),
    MulScalar(i16),
    SubSlots(u8),
    MulSlots(u8),
    Rotate(i8),
    Compress,
    ThroughBytes,
}

/// Each step takes one or two earlier values, counted back from the last.
#[derive(Arbitrary, Debug)]
struct Input {
    exact: bool,
    /// Whether P has two primes or one.
    hybrid: bool,
    seed: u8,
    steps: Vec<(Step, u8, u8)>,
}

/// A scheme's clear numbers.
trait Clear: Copy {
    const SLOTS: usize;
    fn new(number: i16) -> Self;
    /// `self * factor + addend`.
    fn times_plus(self, factor: Self, addend: Self) -> Self;
    fn is_near(self, other: Self) -> bool;
    /// Whether the parameters are meant to hold it.
    fn is_modest(self) -> bool;
}

impl Clear for i64 {
    const SLOTS: usize = 2 * ROW;

    fn new(number: i16) -> Self {
        number.into()
    }

    fn times_plus(self, factor: Self, addend: Self) -> Self {
        (self * factor + addend) % T
    }

    fn is_near(self, other: Self) -> bool {
        (self - other) % T == 0
    }

    fn is_modest(self) -> bool {
        true
    }
}

impl Clear for f64 {
    const SLOTS: usize = ROW;

    fn new(number: i16) -> Self {
        if (-2..=2).contains(&number) { number.into() } else { f64::from(number) / 32768.0 }
    }

    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn is_near(self, other: Self) -> bool {
        (self - other).abs() < 1e-3
    }

    fn is_modest(self) -> bool {
        self.abs() < 30.0
    }
}

fn client<S: Scheme>(params: &S) -> ClientKey<S> {
    ClientKey::insecure_from_seed(params, 1)
}

/// Parameters, and an evaluator on each backend.
type Servers<S> = (S, Vec<Evaluator<S>>);

fn servers<S: Scheme>(params: lockstep_fhe::Result<S>) -> Servers<S> {
    let key = client(&params.unwrap()).server_key_with_rotations(&[1, -3, 16, -20]);
    (
        key.params().clone(),
        BACKENDS.iter().map(|backend| Evaluator::new(&key, &device_on(backend.clone())).unwrap()).collect(),
    )
}

static BFV: LazyLock<[Servers<bfv::Params>; 2]> = LazyLock::new(|| {
    [1, 2].map(|p| servers(bfv::Params::insecure_from_bits(1024, &[40, 55, 30], &vec![55; p], T as u64)))
});
static CKKS: LazyLock<[Servers<ckks::Params>; 2]> = LazyLock::new(|| {
    [1, 2].map(|p| servers(ckks::Params::insecure_from_bits(1024, &[60, 45, 45, 45], &vec![60; p], 45)))
});

fn slots<N: Clear>(seed: u8) -> Vec<N> {
    (0..N::SLOTS as u32).map(|i| N::new(((i + 1) * (u32::from(seed) + 1)).wrapping_pow(5) as i16)).collect()
}

/// The digest of each value, or the error that spoilt it.
fn run<S, N>(params: &S, server: &Evaluator<S>, input: &Input) -> Vec<Result<[u8; 32], Error>>
where
    S: Scheme,
    N: Clear + Number<S> + Operand<S>,
{
    let (client, [zero, one, minus_one]) = (client(params), [0, 1, -1].map(N::new));
    let fresh =
        |seed: u8| (server.load(&client.encrypt(&slots::<N>(seed)).unwrap()).unwrap(), slots::<N>(seed));
    let mut values: Vec<(Fhe<S>, Vec<N>)> = vec![fresh(input.seed), fresh(!input.seed)];
    for &(step, first, second) in input.steps.iter().take(14) {
        let [(x, a), (y, b)] =
            [first, second].map(|back| &values[values.len() - 1 - usize::from(back) % values.len()]);
        let each = |slot: &dyn Fn(usize) -> N| (0..N::SLOTS).map(slot).collect::<Vec<_>>();
        let with = |other: &[N], slot: &dyn Fn(N, N) -> N| each(&|i| slot(a[i], other[i]));
        let value = match step {
            Step::Add => (x + y, with(b, &|a, b| a.times_plus(one, b))),
            Step::Sub => (x - y, with(b, &|a, b| b.times_plus(minus_one, a))),
            Step::Mul => (x * y, with(b, &|a, b| a.times_plus(b, zero))),
            Step::Neg => (-x, each(&|i| a[i].times_plus(minus_one, zero))),
            Step::AddScalar(c) => (x + N::new(c), each(&|i| a[i].times_plus(one, N::new(c)))),
            Step::MulScalar(c) => (x * N::new(c), each(&|i| a[i].times_plus(N::new(c), zero))),
            Step::SubSlots(seed) => {
                (x - &slots::<N>(seed), with(&slots(seed), &|a, b| b.times_plus(minus_one, a)))
            }
            Step::MulSlots(seed) => {
                (x * &slots::<N>(seed), with(&slots(seed), &|a, b| a.times_plus(b, zero)))
            }
            Step::Rotate(by) => {
                (x.rotate(by.into()), each(&|i| a[i / ROW * ROW + i.wrapping_add_signed(by.into()) % ROW]))
            }
            Step::Compress => (x.compress(), a.clone()),
            Step::ThroughBytes => {
                let bytes = server.compute(x).and_then(|ciphertext| ciphertext.to_bytes());
                (
                    bytes.map_or(x.clone(), |bytes| {
                        server.load(&Stored::from_bytes(&bytes).unwrap()).unwrap()
                    }),
                    a.clone(),
                )
            }
        };
        if value.1.iter().all(|slot| slot.is_modest()) {
            values.push(value);
        }
    }
    let outcome = |(value, wanted): &(Fhe<S>, Vec<N>)| {
        let ciphertext = server
            .compute(value)
            .inspect_err(|error| assert!(error.to_string().contains("is used up"), "{error}"))?;
        match client.decrypt::<N>(&ciphertext) {
            Ok(found) => {
                assert!(found.iter().zip(wanted).all(|(found, &wanted)| found.is_near(wanted)), "{input:?}")
            }
            Err(error) => assert!(input.exact && matches!(error, Error::Exhausted(_)), "{error}"),
        }
        Ok(ciphertext.digest())
    };
    values.iter().map(outcome).collect()
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    let set = usize::from(input.hybrid);
    if input.exact {
        assert_alike(|index, _| run::<_, i64>(&BFV[set].0, &BFV[set].1[index], &input));
    } else {
        assert_alike(|index, _| run::<_, f64>(&CKKS[set].0, &CKKS[set].1[index], &input));
    }
}
