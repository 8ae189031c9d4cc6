//! Programs on real ciphertexts, their files, and the mistakes that are refused.

use lockstep_fhe::tfhe::{Ciphertext, ClientKey, Evaluator, Fhe, Plan, Program};
use lockstep_fhe::unstable::{INSECURE_CLASSIC, INSECURE_MULTI_BIT};
use lockstep_fhe::{Error, Result, Stored};

use super::compile;
use crate::common::{CPU, OPENCL, quick_keys};
use crate::oracle::format::Parts;

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, words: &str) {
    let error = outcome.err().expect("it was not refused").to_string();
    assert!(error.contains(words), "{error}");
}

/// Takes an amount and a clear fee from a balance, if it covers them.
fn payment() -> Program {
    let mut builder = Program::builder();
    let (balance, amount, fee) =
        (builder.input::<u16>(), builder.input::<u16>(), builder.clear_input::<u8>());
    let total = amount + (fee * 3).cast::<u16>();
    let is_covered = balance.ge(&total);
    builder.compile((balance - is_covered.select(total, 0), is_covered), Plan::Lean).unwrap()
}

/// One replica keeps its values on the CPU, and runs every step in one batch. Its amounts have digits that are known to be
/// zero, and carries that are pending.
#[test]
fn replicas_agree_though_one_saves_and_reopens_everything_on_another_device() -> Result<()> {
    for params in [INSECURE_CLASSIC, INSECURE_MULTI_BIT] {
        let client = ClientKey::generate(&params);
        let (key, program, first) = (client.server_key(), payment(), client.encrypt(500u16));
        let server = Evaluator::with_plan(&key, &CPU, Plan::Shallow)?;
        let amounts =
            [90u8, 250, 7].map(|amount| server.load(&client.encrypt(amount)).unwrap().cast::<u16>() + 100);
        let mut balance = server.load(&first)?;
        for amount in &amounts {
            (balance, _) = server.run::<(Fhe<u16>, Fhe<bool>)>(&program, (&balance, amount, 2u8))?;
        }
        let (kept, amounts) = server.compute((&balance, &amounts))?;

        let mut saved = first.to_bytes()?;
        for amount in amounts {
            let server = Evaluator::with_plan(&key, &OPENCL, Plan::Lean)?;
            let load = |bytes: &[u8]| server.load(&Ciphertext::<u16>::from_bytes(bytes)?);
            let inputs = (load(&saved)?, load(&amount.to_bytes()?)?, 2u8);
            let (balance, _): (Fhe<u16>, Fhe<bool>) =
                server.run(&Program::from_bytes(&program.to_bytes()?)?, inputs)?;
            saved = server.compute(balance)?.to_bytes()?;
        }
        assert!(saved == kept.to_bytes()? && client.decrypt(&kept)? == 500 - 196 - 113);
    }
    Ok(())
}

#[test]
fn runs_share_their_levels_and_cost_what_the_program_says() -> Result<()> {
    let ((client, server), program) = (quick_keys(), payment());
    let run = |amount: u16| {
        server
            .run(&program, (server.load(&client.encrypt(9u16))?, server.load(&client.encrypt(amount))?, 1u8))
    };
    let results: Vec<(Fhe<u16>, Fhe<bool>)> = [5, 6, 7].into_iter().map(run).collect::<Result<_>>()?;
    let cost = server.evaluate(&results)?;
    assert_eq!((cost.levels, cost.bootstraps), (program.cost().levels, 3 * program.cost().bootstraps));
    let balances: Vec<_> = server.compute(&results)?.iter().map(|result| client.decrypt(&result.0)).collect();
    assert_eq!(balances, [1, 0, 9].map(Ok));
    let constants: (Fhe<u16>, Fhe<bool>) = server.run(&program, (9u16, 2u16, 1u8))?;
    assert_eq!(
        (client.decrypt(&server.compute(constants.0 + 1)?)?, program.simulate((9u16, 2u16, 1u8))?),
        (5, (4u16, true))
    );
    Ok(())
}

#[test]
fn wrong_inputs_results_and_owners_are_named() {
    let ((client, server), program) = (quick_keys(), payment());
    let (x, byte) = (server.load(&client.encrypt(1u16)).unwrap(), server.load(&client.encrypt(1u8)).unwrap());
    type Both = (Fhe<u16>, Fhe<bool>);
    assert_refused(server.run::<Both>(&program, (&x, &x)), "`run`: the program takes 3 inputs, not 2");
    assert_refused(server.run::<Both>(&program, (&x, &byte, 1u8)), "input 1 is u8, but must be u16");
    assert_refused(server.run::<Both>(&program, (&x, &x, &byte)), "input 2 is encrypted, but must be clear");
    assert_refused(server.run::<Both>(&program, (&x / 0, &x, 1u8)), "`div`: the clear divisor is zero");
    assert_refused(quick_keys().1.run::<Both>(&program, (&x, &x, 1u8)), "another evaluator");
    assert_refused(server.run::<Fhe<u16>>(&program, (&x, &x, 1u8)), "result 1 is bool, and nothing takes it");
    assert_refused(
        server.run::<(u16, bool)>(&program, (&x, &x, 1u8)),
        "result 0 is u16, and cannot be taken as a clear u16",
    );
    assert_refused(program.simulate::<(u16, bool, u8)>((1u16, 1u16, 1u8)), "there are only 2 results");
    assert_refused(
        program.simulate::<(u16, bool)>((&x, 1u16, 1u8)),
        "input 0 is encrypted; give a clear number",
    );

    let (mut builder, mut other) = (Program::builder(), Program::builder());
    let (own, foreign) = (builder.input::<u16>(), other.input::<u16>());
    assert_refused(
        builder.compile(&own + &x, Plan::Lean),
        "`add`: the operands belong to two builders, or to a builder and",
    );
    assert_refused(builder.compile(&own + &foreign, Plan::Lean), "two builders");
    assert_refused(builder.compile(&foreign, Plan::Lean), "an output belongs to another builder");
    assert_refused(builder.compile((&own % 0) + 1, Plan::Lean), "`rem`: the clear divisor is zero");
    assert_refused(builder.compile(own.compress(), Plan::Lean), "compress or squash the results of `run`");
    assert_refused(server.compute(&own), "`compile` it, and `run` the program");
    assert_refused(server.run::<Both>(&program, (&own, &x, 1u8)), "a program's builder");
}

fn both() -> Program {
    compile(2, Plan::Lean, |x: Vec<Fhe<bool>>| !(&x[0] & &x[1]))
}

#[test]
fn a_listing_shows_every_bootstrap() {
    let listing = "input 0: bool = [w0]\ninput 1: bool = [w1]\nlevel 1: w2 = {0: 0, 1: 0, 2: 1}[w0 + w1]\noutput 0: bool = [-w2 + 1]\n";
    assert_eq!(both().to_string(), listing);
}

/// The body has three types, a bootstrap's sum in seven words and its table in six, and the output's sum.
#[test]
fn a_hand_made_program_that_could_fail_more_often_is_refused() {
    let edits = [
        (3, 2, "reads a later wire"),
        (8, 0x0303, "more noise than 5"),
        (8, 0x0080, "a term after its last"),
        (8, 0x8001, "more noise than 5"),
        (8, 0x0100, "a term after its last"),
        (13, 1, "between two values"),
        (14, 1, "between two values"),
        (14, 2 << 16, "neither 0 nor 1"),
        (10, 0x0004_0000, "is not a digit"),
        (21, 0xfe, "an output is noisy"),
        (16, 3, "an output is noisy"),
        (2, 8, "do not have their types' digits"),
        (0, 3, "neither bool nor"),
    ];
    for (word, value, cause) in edits {
        let mut parts = Parts::of(&both().to_bytes().unwrap());
        parts.body.as_chunks_mut().0[word] = u32::to_le_bytes(value);
        let opened = Program::from_bytes(&parts.sealed());
        assert!(matches!(opened, Err(Error::Format(_))), "{word}, {value}");
        assert_refused(opened, cause);
    }
    let mut parts = Parts::of(&both().to_bytes().unwrap());
    parts.description[2] = 1 << 40;
    assert_refused(Program::from_bytes(&parts.sealed()), "past the limit of 33554432");
}

/// A program's result has its input's own ciphertexts, but forgets which values their digits can take.
#[test]
fn a_value_times_its_copy_from_a_program_is_its_square() -> Result<()> {
    let client = ClientKey::generate(&INSECURE_CLASSIC);
    let server = Evaluator::new(&client.server_key(), &CPU)?;
    let x = server.load(&client.encrypt(8u16))? & 0xfffd;
    let copy: Fhe<u16> = server.run(&compile(1, Plan::Lean, |x: Vec<Fhe<u16>>| x[0].clone()), &x)?;
    for product in server.compute([&x * &copy, &copy * &x])? {
        assert_eq!(client.decrypt(&product)?, 64);
    }
    Ok(())
}
