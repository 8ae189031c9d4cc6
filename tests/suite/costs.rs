//! What the circuits cost, from the simulator.

use std::fmt::Write;
use std::path::Path;

use lockstep_fhe::tfhe::Plan::{self, Lean, Shallow};
use lockstep_fhe::unstable::Operation::{self, *};
use lockstep_fhe::unstable::{BigInt, Engine, Radix, Role, Type};

use crate::common::{PLANS, ty};
use crate::oracle::integers::{operand_types, wrap};

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// Levels and bootstraps, with the last operand clear if `clear`. A list has 16 values, and an exponent is a `u8`.
fn cost(plan: Plan, ty: Type, operation: Operation, clear: bool) -> (usize, usize) {
    let engine = Engine::simulator(plan, 1);
    let more = if matches!(operation, Get | Set | Contains | Position) { 16 } else { 15 };
    let mut types = operand_types(operation, ty, more).unwrap();
    if operation.name().ends_with("pow") {
        types[1] = Type::of::<u8>();
    }
    let count = types.len();
    let operand = |(i, role): (usize, Role)| {
        let (ty, constant) = (types[i], if role == Role::Amount { 13 } else { GOLDEN });
        if clear && i == count - 1 {
            Radix::clear(ty, &wrap(ty, constant.into()))
        } else {
            engine.assume(ty, &[BigInt::ZERO]).unwrap()
        }
    };
    let operands: Vec<_> = operation.roles_of(count).unwrap().enumerate().map(operand).collect();
    let cost =
        engine.evaluate(&Radix::apply(operation, ty, &operands.iter().collect::<Vec<_>>()), None).unwrap();
    (cost.levels, cost.bootstraps)
}

#[test]
fn shallow_circuits_stay_within_their_levels() {
    for (operation, levels) in [(Add, 5), (Lt, 4), (Eq, 4), (Select, 2), (DivRem, 170)] {
        for ty in [ty("u64"), ty("i64")] {
            assert!((1..=levels).contains(&cost(Shallow, ty, operation, false).0), "{ty} {operation:?}");
        }
    }
}

/// The bounds are the fewest that TFHE-rs 1.8.2 spends, on one thread.
#[test]
fn lean_circuits_spend_no_more_bootstraps_than_tfhe_rs() {
    let encrypted = [
        (Add, 64),
        (Lt, 47),
        (Eq, 42),
        (Min, 143),
        (Select, 96),
        (Shl, 265),
        (Rotl, 258),
        (Mul, 1737),
        (DivRem, 6601),
    ];
    let cases = encrypted.map(|(operation, bound)| ("u64", operation, false, bound));
    for (name, operation, clear, bound) in cases.into_iter().chain([
        ("u64", Mul, true, 473),
        ("u64", Div, true, 1224),
        ("i64", DivRem, false, 7116),
    ]) {
        assert!((1..=bound).contains(&cost(Lean, ty(name), operation, clear).1), "{name} {operation:?}");
    }
}

#[test]
fn a_clear_operand_makes_shallow_sums_cheaper() {
    for operation in [Add, Sub, OverflowingAdd, SaturatingSub] {
        let [clear, encrypted] = [true, false].map(|clear| cost(Shallow, ty("u64"), operation, clear).1);
        assert!(clear < encrypted, "{operation:?}");
    }
}

#[test]
fn a_lean_sum_takes_one_bootstrap_a_digit() {
    for (operation, clear) in [(Add, false), (Add, true), (Sub, false), (Sub, true), (OverflowingAdd, false)]
    {
        assert_eq!(cost(Lean, ty("u64"), operation, clear).1, 32, "{operation:?}");
    }
}

#[test]
fn a_chain_propagates_its_carries_once() {
    for plan in PLANS {
        let (engine, word) = (Engine::simulator(plan, 1), ty("u64"));
        let apply =
            |operation: Operation, a: &Radix, b: &Radix| Radix::apply(operation, word, &[a, b]).remove(0);
        let bootstraps = |build: &dyn Fn([Radix; 4]) -> Radix| {
            let inputs = [(); 4].map(|()| engine.assume(word, &[BigInt::ZERO]).unwrap());
            engine.evaluate(&[build(inputs)], None).unwrap().bootstraps
        };
        // One more split of each column into its two digits, at most.
        let split = 63;
        let (add, mul) = (cost(plan, word, Add, false).1, cost(plan, word, Mul, false).1);
        let chain = bootstraps(&|[a, b, c, d]| apply(Add, &apply(Add, &apply(Add, &a, &b), &c), &d));
        assert!(chain <= split + if plan == Lean { 0 } else { add }, "{plan:?}: {chain}");
        assert!(bootstraps(&|[a, b, c, _]| apply(Add, &apply(Mul, &a, &b), &c)) <= mul + split);
    }
}

/// `LOCKSTEP_BLESS=1` rewrites the table.
#[test]
fn the_table_in_the_docs_is_current() {
    let columns = [("u8", false), ("u64", false), ("i64", false), ("u64", true)];
    let mut table = String::from(
        "| Operation | u8 lean | u8 shallow | u64 lean | u64 shallow | i64 lean | i64 shallow | u64, clear: lean | shallow |\n",
    );
    table += "|---|--:|--:|--:|--:|--:|--:|--:|--:|\n";
    for &operation in Operation::ALL {
        write!(table, "| `{}` |", operation.name()).unwrap();
        for ((name, clear), plan) in columns.into_iter().flat_map(|column| PLANS.map(|plan| (column, plan))) {
            let (levels, bootstraps) = cost(plan, ty(name), operation, clear);
            table += &if clear && operation.roles().len() == 1 {
                " |".into()
            } else {
                format!(" {levels} / {bootstraps} |")
            };
        }
        table.push('\n');
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/costs.md");
    let text = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (prose, old) = text.split_at(text.find("| Operation").unwrap());
    if std::env::var_os("LOCKSTEP_BLESS").is_some() {
        std::fs::write(&path, prose.to_owned() + &table).unwrap();
    } else {
        assert_eq!(old, table, "run the tests with LOCKSTEP_BLESS=1 to rewrite docs/costs.md");
    }
}
