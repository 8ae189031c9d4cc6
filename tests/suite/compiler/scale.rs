//! Compiling is near linear. `LOCKSTEP_SLOW=1` gives each program a million bootstraps, and `--nocapture` shows the times.

use std::time::Instant;

use lockstep_fhe::tfhe::{Fhe, Outputs, Plain, Plan, Program};

use super::costs::trivium;
use super::textbook::{aes, sha256};
use crate::allocations::counted;
use crate::common::size;

/// Compiles a tenth of a program, and then all of it, which is `whole` repetitions of something.
fn scales<T: Plain, O: Outputs>(
    name: &str,
    whole: usize,
    inputs: fn(usize) -> usize,
    code: fn(usize, Vec<Fhe<T>>) -> O,
) {
    let [small, large] = [whole.div_ceil(10), whole].map(|count| {
        let (start, mut builder) = (Instant::now(), Program::builder());
        let outputs = code(count, (0..inputs(count)).map(|_| builder.input()).collect());
        let recorded = start.elapsed();
        let (program, [_, bytes]) = counted(|| builder.compile(outputs, Plan::Lean).unwrap());
        let (bootstraps, compiled) = (program.cost().bootstraps, start.elapsed() - recorded);
        println!(
            "{name}: {bootstraps} bootstraps, recorded in {recorded:.1?} and compiled in {compiled:.1?}"
        );
        bytes / bootstraps
    });
    assert!(2 * large <= 3 * small, "{name} allocates {small} bytes for each bootstrap, and then {large}");
}

#[test]
fn products() {
    let code = |_, x: Vec<Fhe<u64>>| x.chunks(2).map(|pair| &pair[0] * &pair[1]).collect::<Vec<_>>();
    scales("products of u64", size(20, 820), |count| 2 * count, code);
}

#[test]
fn hashes() {
    let code = |_, x: Vec<Fhe<u32>>| {
        x[8..]
            .chunks(16)
            .fold(std::array::from_fn(|i| x[i].clone()), |state, block| sha256::compress(&state, block))
    };
    scales("SHA-256", size(4, 47), |count| 8 + 16 * count, code);
}

#[test]
fn a_stream_cipher() {
    scales(
        "Trivium",
        size(10_000, 143_000),
        |_| 288,
        |count, state: Vec<Fhe<bool>>| trivium(count, state, |a, b| a ^ b, |a, b| a & b),
    );
}

#[test]
fn a_block_cipher() {
    let code = |_, x: Vec<Fhe<u8>>| {
        let encrypt = |block| aes::encrypt(block, &x[..176], aes::substitute_by_gates);
        x[176..].chunks(16).flat_map(encrypt).collect::<Vec<_>>()
    };
    scales("AES", size(4, 74), |count| 176 + 16 * count, code);
}
