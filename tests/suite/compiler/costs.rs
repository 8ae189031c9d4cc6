//! Programs that are written plainly, against their known answers and the most that they may cost.

use std::collections::VecDeque;

use lockstep_fhe::tfhe::Plan::{self, Lean, Shallow};
use lockstep_fhe::tfhe::{Fhe, Plain, Program};

use super::compile;
use super::textbook::{aes, sha256, sort};
use crate::common::{Numbers, PLANS};

/// `--nocapture` shows the costs.
#[track_caller]
fn assert_within(name: &str, program: &Program, levels: usize, bootstraps: usize) {
    let cost = program.cost();
    println!("{name}: {} / {}", cost.levels, cost.bootstraps);
    assert!(cost.levels <= levels && cost.bootstraps <= bootstraps, "{name}: {cost:?}");
}

const ANY: usize = usize::MAX;

fn words(count: usize) -> Vec<u32> {
    Numbers::new(1).words(count).into_iter().map(|word| word as u32).collect()
}

#[test]
fn a_fold_becomes_a_tree() {
    type Pair = (&'static str, fn(Fhe<u32>, Fhe<u32>) -> Fhe<u32>, fn(u32, u32) -> u32);
    let folds: [Pair; 6] = [
        ("max", |a, b| a.max(b), u32::max),
        ("min", |a, b| b.min(a), u32::min),
        ("and", |a, b| a & b, |a, b| a & b),
        ("or", |a, b| a | b, |a, b| a | b),
        ("xor", |a, b| a ^ b, |a, b| a ^ b),
        ("sum", |a, b| a + b, u32::wrapping_add),
    ];
    let values: Vec<_> = words(256).into_iter().map(|word| word & 0x7fff_f0ff | 0x300).collect();
    for (name, encrypted, clear) in folds {
        let program = compile(256, Shallow, |values| values.into_iter().reduce(encrypted).unwrap());
        assert_within(name, &program, 48, 13_515);
        assert_eq!(program.simulate(&values), Ok(values.iter().copied().reduce(clear).unwrap()));
    }
}

#[test]
fn one_bootstrap_takes_five_bools() {
    for plan in PLANS {
        let any = compile(1024, plan, |bits: Vec<Fhe<bool>>| bits.into_iter().reduce(|a, b| a | b).unwrap());
        assert_within("OR of 1,024", &any, 6, 260);
        for one in [0, 517, 1023, 1024] {
            assert_eq!(any.simulate((0..1024).map(|i| i == one).collect::<Vec<_>>()), Ok(one < 1024));
        }
        let parity = compile(5, plan, |bits: Vec<Fhe<bool>>| bits.into_iter().reduce(|a, b| a ^ b).unwrap());
        assert_within("XOR of 5", &parity, 1, 1);
        assert!((0..32u8).all(
            |x| parity.simulate([0, 1, 2, 3, 4].map(|i| x >> i & 1 == 1)) == Ok(x.count_ones() % 2 == 1)
        ));
    }
}

#[test]
fn a_table_costs_what_its_function_needs() {
    type Table = (&'static str, fn(u8) -> u8, usize);
    let tables: [Table; 4] = [
        ("x ^ 1", |x| x ^ 1, 2),
        ("upper case", |x| x.to_ascii_uppercase(), 14),
        ("x / 20", |x| x / 20, 22),
        ("S-box", aes::substitute, 160),
    ];
    for (name, f, most) in tables {
        let program = compile(1, Lean, |x: Vec<Fhe<u8>>| x[0].map(f));
        assert_within(name, &program, 4, most);
        assert!((0..=255).all(|x| program.simulate(x) == Ok(f(x))));
    }
}

#[test]
fn sha256_meets_its_test_vector() {
    let inputs = [&sha256::initial_state()[..], &sha256::padded(b"abc")].concat();
    for (plan, levels, bootstraps) in [(Lean, ANY, 22_000), (Shallow, 480, 31_000)] {
        let program = compile(24, plan, |words| {
            sha256::compress(&std::array::from_fn(|i| words[i].clone()), &words[8..])
        });
        assert_within("SHA-256", &program, levels, bootstraps);
        assert_eq!(program.simulate(&inputs), Ok(sha256::DIGEST_OF_ABC));
    }
}

#[test]
fn aes_meets_its_test_vector() {
    let ([key, block, expected], table) =
        (aes::EXAMPLE.map(u128::to_be_bytes), (0..=255).map(aes::substitute).collect::<Vec<_>>());
    let check = |name: &str, plan: Plan, most: usize, substitute: &dyn Fn(&Fhe<u8>) -> Fhe<u8>| {
        let program = compile(192, plan, |bytes| aes::encrypt(&bytes[..16], &bytes[16..], substitute));
        assert_within(name, &program, ANY, most);
        assert_eq!(program.simulate((block, aes::round_keys(key))), Ok(expected));
    };
    check("AES in gates", Lean, 14_500, &aes::substitute_by_gates);
    check("AES in gates", Shallow, 17_000, &aes::substitute_by_gates);
    check("AES by `map`", Lean, 31_000, &|x| x.map(|x| table[usize::from(x)]));
}

/// Some steps of Trivium, as its authors write them, with the key stream and then the state.
pub fn trivium<B: Clone>(steps: usize, state: Vec<B>, xor: fn(&B, &B) -> B, and: fn(&B, &B) -> B) -> Vec<B> {
    let (mut stream, mut s) = (Vec::new(), VecDeque::from(state));
    for _ in 0..steps {
        let [t1, t2, t3] = [(65, 92), (161, 176), (242, 287)].map(|(i, j)| xor(&s[i], &s[j]));
        stream.push(xor(&xor(&t1, &t2), &t3));
        let next = [(t3, 285, 68), (t1, 90, 170), (t2, 174, 263)]
            .map(|(t, i, j)| xor(&xor(&t, &and(&s[i], &s[i + 1])), &s[j]));
        s.rotate_right(1);
        [s[0], s[93], s[177]] = next;
    }
    [stream, s.into()].concat()
}

#[test]
fn trivium_takes_seven_bootstraps_a_bit() {
    let program = compile(288, Lean, |state: Vec<Fhe<bool>>| trivium(500, state, |a, b| a ^ b, |a, b| a & b));
    assert_within("500 bits of Trivium", &program, ANY, 7 * 500);
    let state: Vec<_> = words(288).into_iter().map(|word| word % 2 == 1).collect();
    assert_eq!(program.simulate(&state), Ok(trivium(500, state.clone(), |a, b| a ^ b, |a, b| a & b)));
}

#[test]
fn a_sorting_network_sorts() {
    let (program, mut values) = (compile(64, Shallow, |values| sort::sorted(&values)), words(64));
    assert_within("sorting 64", &program, 97, 29_083);
    let found = program.simulate(&values);
    values.sort_unstable();
    assert_eq!(found, Ok(values));
}

/// Three values in order.
fn exchanges<T: Plain>(x: Vec<Fhe<T>>) -> [Fhe<T>; 3] {
    let exchange = |a: &Fhe<T>, b: &Fhe<T>| (a.min(b), a.max(b));
    let (a, b) = exchange(&x[0], &x[1]);
    let (b, c) = exchange(&b, &x[2]);
    let (a, b) = exchange(&a, &b);
    [a, b, c]
}

#[test]
fn a_min_and_a_max_of_one_pair_are_one_exchange() {
    let edges = [-128i8, -127, -65, -64, -1, 0, 1, 3, 4, 63, 64, 127];
    for plan in PLANS {
        let signed = compile(3, plan, |x: Vec<Fhe<i8>>| {
            let [a, b, c] = exchanges(x);
            [&a + &c, &b ^ &c, a, b, c]
        });
        let narrow = compile(3, plan, |x: Vec<Fhe<u8>>| {
            exchanges(vec![x[0].cast::<u16>(), x[1].cast::<u16>() << 4u8, x[2].cast::<u16>() | 0x4000])
        });
        for index in 0..edges.len().pow(3) {
            let x = [1, 12, 144].map(|step| edges[index / step % 12]);
            let (mut sorted, bytes) = (x, x.map(|x| x as u8));
            sorted.sort_unstable();
            let [a, b, c] = sorted;
            assert_eq!(signed.simulate(x), Ok([a.wrapping_add(c), b ^ c, a, b, c]));
            let mut wide = [bytes[0].into(), u16::from(bytes[1]) << 4, u16::from(bytes[2]) | 0x4000];
            wide.sort_unstable();
            assert_eq!(narrow.simulate(bytes), Ok(wide));
        }
        let bootstraps = |program: Program| program.cost().bootstraps;
        let both = bootstraps(compile(2, plan, |x: Vec<Fhe<u32>>| [x[0].min(&x[1]), x[1].max(&x[0])]));
        assert!(both < bootstraps(compile(2, plan, |x: Vec<Fhe<u32>>| x[0].min(&x[1]))) + 32);
    }
}

/// The two sums differ in their order, their sign and their constant.
#[test]
fn two_functions_of_one_small_sum_take_one_bootstrap() {
    let program = compile(2, Lean, |x: Vec<Fhe<bool>>| [&x[0] & !&x[1], !&x[0] & &x[1]]);
    assert_within("two gates", &program, 1, 1);
    for [a, b] in [[false, false], [false, true], [true, false], [true, true]] {
        assert_eq!(program.simulate([a, b]), Ok([a & !b, !a & b]));
    }
}

#[test]
fn unused_work_is_dropped_equal_work_is_done_once_and_known_bits_are_free() {
    let cost = |code: fn(&Fhe<u8>, &Fhe<u8>) -> Fhe<u8>| compile(2, Lean, |x| code(&x[0], &x[1])).cost();
    assert_eq!(cost(|a, b| [a / b, a * b][1].clone()), cost(|a, b| a * b));
    assert_eq!(cost(|a, b| (a * b) | (b * a)), cost(|a, b| a * b));
    assert_eq!(cost(|a, b| (a.cast::<u64>() / b.cast::<u64>()).cast()), cost(|a, b| a / b));
    assert!(
        cost(|a, b| ((a.cast::<u64>() * b.cast::<u64>()) >> 8u8).cast()).bootstraps
            <= cost(|a, b| a.widening_mul(b).1).bootstraps
    );
    assert_eq!(cost(|a, b| (a << 3u8 >> 3u8 << 5u8 & 0x1f) ^ b).bootstraps, 0);
}
