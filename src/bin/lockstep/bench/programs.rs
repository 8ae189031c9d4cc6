//! Whole programs, as the examples write them. Compiling is outside the time.

#[path = "../../../../examples/textbook/mod.rs"]
mod textbook;

use lockstep_fhe::tfhe::{Fhe, Outputs, Plain, Plan, Program};
use textbook::{aes, sha256, sort};

use super::integers::Case;
use super::{Run, repeat};
use crate::terminal::Outcome;

pub type Benchmark = fn(&mut Case<'_>, Plan) -> Outcome<Vec<Run>>;

pub const CASES: &[(&str, Plan, Benchmark)] = &[
    ("program/sha256", Plan::Shallow, hash),
    ("program/aes128", Plan::Lean, cipher),
    ("program/max-256", Plan::Shallow, largest),
    ("program/sort-64", Plan::Shallow, sorted),
];

fn compile<T: Plain, O: Outputs>(
    count: usize,
    plan: Plan,
    code: impl Fn(&[Fhe<T>]) -> O,
) -> Outcome<Program> {
    let mut builder = Program::builder();
    let inputs: Vec<_> = (0..count).map(|_| builder.input()).collect();
    Ok(builder.compile(code(&inputs), plan)?)
}

/// The results are those of the standards' test vectors. Each repetition encrypts them afresh.
fn hash(case: &mut Case<'_>, plan: Plan) -> Outcome<Vec<Run>> {
    let program =
        compile(24, plan, |words| sha256::compress(&std::array::from_fn(|i| words[i].clone()), &words[8..]))?;
    let inputs = [&sha256::initial_state()[..], &sha256::padded(b"abc")].concat();
    repeat(|| case.run(&program, &inputs, &sha256::DIGEST_OF_ABC))
}

fn cipher(case: &mut Case<'_>, plan: Plan) -> Outcome<Vec<Run>> {
    let program =
        compile(192, plan, |bytes| aes::encrypt(&bytes[..16], &bytes[16..], aes::substitute_by_gates))?;
    let [key, block, expected] = aes::EXAMPLE.map(u128::to_be_bytes);
    repeat(|| case.run(&program, &[&block[..], &aes::round_keys(key)].concat(), &expected))
}

fn words(case: &mut Case<'_>, count: usize) -> Vec<u32> {
    (0..count).map(|_| case.numbers.next() as u32).collect()
}

fn largest(case: &mut Case<'_>, plan: Plan) -> Outcome<Vec<Run>> {
    let program = compile(256, plan, |values: &[Fhe<u32>]| {
        values[1..].iter().fold(values[0].clone(), |a, b| a.max(b))
    })?;
    repeat(|| {
        let values = words(case, 256);
        case.run(&program, &values, &[values.iter().copied().fold(0, u32::max)])
    })
}

fn sorted(case: &mut Case<'_>, plan: Plan) -> Outcome<Vec<Run>> {
    let program = compile(64, plan, sort::sorted)?;
    repeat(|| {
        let values = words(case, 64);
        let mut expected = values.clone();
        expected.sort_unstable();
        case.run(&program, &values, &expected)
    })
}
