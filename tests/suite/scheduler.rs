//! Long and wide programs, memory, threads, cancellation and device faults.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Plan};
use lockstep_fhe::unstable::{BigInt, Engine, INSECURE_CLASSIC, Operation, Radix, device_on};
use lockstep_fhe::{Device, Error};
use lockstep_reference::Fault;
use rayon::prelude::*;

use crate::common::{PLANS, quick_keys, ty};
use crate::hooked::{hooked, planted};

fn apply(operation: Operation, a: &Radix, b: &Radix) -> Radix {
    Radix::apply(operation, a.ty(), &[a, b]).remove(0)
}

fn byte(engine: &Arc<Engine>, value: u8) -> Radix {
    engine.assume(ty("u8"), &[value.into()]).unwrap()
}

/// Checks that ten times the work takes about ten times the nodes and the time. `run` gives its peak of nodes.
fn grows_linearly(count: usize, run: impl Fn(usize) -> usize) {
    let timed = |count: usize| {
        let start = Instant::now();
        (run(count), start.elapsed())
    };
    let ((few, short), (many, long)) = (timed(count / 10), timed(count));
    assert!(many <= 11 * few, "{few} nodes, then {many}");
    // Other tests share the cores, so this only tells linear from quadratic.
    assert!(long < 40 * short + Duration::from_secs(2), "{short:?}, then {long:?}");
}

#[test]
fn a_chain_of_100_000_operations_is_linear() {
    for plan in PLANS {
        grows_linearly(100_000, |count| {
            let engine = Engine::simulator(plan, 1);
            let (step, mut value, mut wanted) = (byte(&engine, 77), byte(&engine, 1), 1u8);
            for _ in 0..count / 2 {
                value = apply(Operation::Xor, &apply(Operation::Add, &value, &step), &step);
                wanted = wanted.wrapping_add(77) ^ 77;
            }
            let nodes = engine.footprint().0;
            assert_eq!(engine.reveal(&value).unwrap(), [wanted.into()]);
            assert!(engine.footprint().0 == 8 && engine.footprint().1 < 100, "{:?}", engine.footprint());
            nodes
        });
    }
}

/// The last digit of a lean sum and its overflow are the two results of one bootstrap.
#[test]
fn either_result_of_a_bootstrap_has_the_same_bytes_alone() {
    let (client, server) = quick_keys();
    let operands = [200u8, 100].map(|value| client.encrypt(value));
    let build = || server.load(&operands[0]).unwrap().overflowing_add(server.load(&operands[1]).unwrap());
    let together = build();
    assert_eq!(server.evaluate(&together).unwrap().bootstraps, 4);
    let (sum, overflow) = server.compute(&together).unwrap();
    assert_eq!((client.decrypt(&sum), client.decrypt(&overflow)), (Ok(44), Ok(true)));
    assert_eq!(server.compute(build().0).unwrap().digest(), sum.digest());
    assert_eq!(server.compute(build().1).unwrap().digest(), overflow.digest());
    let in_turn = build();
    assert_eq!(server.compute(&in_turn.1).unwrap().digest(), overflow.digest());
    assert_eq!(server.compute(&in_turn.0).unwrap().digest(), sum.digest());
}

#[test]
fn a_long_chain_is_dropped_without_recursion() {
    let engine = Engine::simulator(Plan::Lean, 1);
    let step = byte(&engine, 3);
    drop((0..100_000).fold(byte(&engine, 1), |value, _| apply(Operation::Xor, &value, &step)));
    assert_eq!(engine.footprint().0, 4);
}

#[test]
fn a_batch_of_10_000_operations_is_linear_and_shares_its_levels() {
    grows_linearly(10_000, |count| {
        let engine = Engine::simulator(Plan::Shallow, 1);
        let product =
            |i: usize| apply(Operation::Mul, &byte(&engine, i as u8), &byte(&engine, (i >> 6) as u8));
        let products: Vec<_> = (0..count).map(product).collect();
        let nodes = engine.footprint().0;
        assert!(engine.evaluate(&products, None).unwrap().levels < 40);
        for (i, product) in products.iter().enumerate() {
            assert_eq!(engine.reveal(product).unwrap(), [BigInt::from((i * (i >> 6)) as u8)]);
        }
        nodes
    });
}

#[test]
fn a_loop_that_computes_and_drops_runs_in_constant_memory() {
    for plan in PLANS {
        let engine = Engine::simulator(plan, 1);
        let (mut total, mut peaks) = (byte(&engine, 0), [(0, 0); 2]);
        for i in 0..4000 {
            let unused = apply(Operation::DivRem, &total, &byte(&engine, 3));
            total = apply(
                Operation::Add,
                &total,
                &apply(Operation::Mul, &byte(&engine, i as u8), &byte(&engine, 3)),
            );
            engine.evaluate(std::slice::from_ref(&total), None).unwrap();
            drop(unused);
            peaks[i / 2000] = peaks[i / 2000].max(engine.footprint());
        }
        assert!(peaks[1].0 <= peaks[0].0 && peaks[1].1 < 100, "{peaks:?}");
        assert_eq!(engine.reveal(&total).unwrap(), [((0..4000).sum::<u32>() * 3 % 256).into()]);
    }
}

#[test]
fn nothing_runs_twice_and_nothing_unneeded_runs() {
    let (client, server) = quick_keys();
    let [a, b] = [200u8, 7].map(|value| server.load(&client.encrypt(value)).unwrap());
    let (unused, both) = (&a * &b, &a & &b);
    assert_eq!(server.evaluate((&both, &b & &a, &a & &b)).unwrap().levels, 1);
    assert_eq!(server.evaluate((&both, &a & &b)).unwrap().bootstraps, 0);
    assert_eq!(server.evaluate(&both ^ &b).unwrap().bootstraps, 4);
    assert!(server.evaluate(&unused).unwrap().bootstraps > 16);
}

#[test]
fn bytes_do_not_depend_on_what_was_computed_or_dropped_before() {
    let (client, server) = quick_keys();
    let inputs = [200u8, 7].map(|value| client.encrypt(value));
    let digest = |meddle: bool| {
        let [a, b] = inputs.each_ref().map(|input| server.load(input).unwrap());
        let step = |value: Fhe<u8>| {
            if meddle {
                server.evaluate((&value, value.lt(&b))).unwrap();
            }
            value
        };
        let sum = step(step(&a * &b) + &a);
        server.compute(step(&sum / &b) - step(&a * &b) + (&sum ^ &a)).unwrap().digest()
    };
    assert_eq!(digest(false), digest(true));
}

#[test]
fn many_threads_record_compute_and_drop_at_once() {
    let (client, server) = quick_keys();
    let shared = server.load(&client.encrypt(9u8)).unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    pool.install(|| {
        (0..64u8).into_par_iter().with_max_len(1).for_each(|i| {
            let own = server.load(&client.encrypt(i)).unwrap();
            drop(&own * &own);
            let result = server.compute(&shared * &shared + &own).unwrap();
            assert_eq!(client.decrypt(&result), Ok(81 + i));
        });
    });
}

#[test]
fn progress_is_reported_and_can_cancel() {
    let (client, server) = quick_keys();
    let a = server.load(&client.encrypt(u128::MAX / 3)).unwrap();
    let square = &a * &a;
    let mut stopped = None;
    let cancelled = server.evaluate_with_progress(&square, |progress| {
        stopped = Some(progress);
        assert!(matches!(server.compute(&a + 1), Err(Error::Invalid(_))));
        ControlFlow::Break(())
    });
    assert_eq!(cancelled, Err(Error::Cancelled));

    let (stopped, mut reports) = (stopped.unwrap(), Vec::new());
    let cost = server.evaluate_with_progress(&square, |progress| {
        reports.push((progress.done, progress.total));
        ControlFlow::Continue(())
    });
    let total = cost.unwrap().bootstraps;
    assert_eq!(total + stopped.done, stopped.total, "what ran before the cancellation is kept");
    assert!(reports.len() > 1 && reports.is_sorted() && reports.last() == Some(&(total, total)));
    assert_eq!(client.decrypt(&server.compute(&square).unwrap()), Ok((u128::MAX / 3).wrapping_pow(2)));
}

/// The CPU with buffers of at most 200 rows, and one call that fails: the one that finds the count at zero.
fn faulty(calls: i64) -> Device {
    let left = AtomicI64::new(calls);
    device_on(hooked(move |name, rows| match name {
        "alloc" if rows > 200 => Err(Fault::OutOfMemory("full".into())),
        _ if left.fetch_sub(1, Ordering::Relaxed) == 0 => planted(),
        _ => Ok(false),
    }))
}

#[test]
fn a_fault_at_any_call_is_an_error_and_loses_nothing() {
    fn again<T>(faults: &mut usize, attempt: impl Fn() -> lockstep_fhe::Result<T>) -> T {
        attempt().unwrap_or_else(|error| {
            assert_eq!(error, Error::Device("planted".into()));
            *faults += 1;
            attempt().unwrap()
        })
    }
    let client = ClientKey::generate(&INSECURE_CLASSIC);
    let key = client.server_key();
    for call in 0.. {
        let (device, mut faults) = (faulty(call), 0);
        let server = again(&mut faults, || Evaluator::new(&key, &device));
        let [a, b] = [23u8, 9].map(|value| again(&mut faults, || server.load(&client.encrypt(value))));
        let product = &a * &b;
        let (product, a) = again(&mut faults, || server.compute((&product, &a)));
        assert_eq!((client.decrypt(&product), client.decrypt(&a)), (Ok(207), Ok(23)));
        if faults == 0 {
            return assert!(call > 30, "only {call} calls were made");
        }
    }
}

#[test]
fn an_evaluator_recovers_from_running_out_of_memory() {
    let client = ClientKey::generate(&INSECURE_CLASSIC);
    let server = Evaluator::new(&client.server_key(), &faulty(-1)).unwrap();
    let load = || server.load(&client.encrypt(u64::MAX));
    let loaded: Vec<_> = std::iter::repeat_with(load).map_while(|value| value.ok()).collect();
    assert!(loaded.len() == 6 && matches!(load(), Err(Error::OutOfMemory(_))));
    assert!(matches!(server.compute(&loaded[0] * &loaded[1]), Err(Error::OutOfMemory(_))));
    let byte = loaded[5].cast::<u8>() ^ server.load(&client.encrypt(5u8)).unwrap();
    assert_eq!(client.decrypt(&server.compute(byte).unwrap()), Ok(250));
}

#[test]
fn a_panic_in_a_progress_callback_loses_neither_work_nor_slots() {
    let engine = Engine::simulator(Plan::Lean, 1);
    let x = engine.assume(ty("u64"), &[12_345.into()]).unwrap();
    let square = [apply(Operation::Mul, &x, &x)];
    let attempt = || engine.evaluate(&square, Some(&mut |_| std::panic::resume_unwind(Box::new(()))));
    let attempts = (0..1000)
        .take_while(|_| std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).is_err())
        .count();
    assert!(
        (2..1000).contains(&attempts) && engine.footprint().1 < 1500,
        "{attempts} {:?}",
        engine.footprint()
    );
    assert_eq!(engine.reveal(&square[0]).unwrap(), [152_399_025.into()]);
}

/// Independent circuits share their levels however long they are, until their intermediate results fill the budget.
#[test]
fn programs_are_cut_by_memory_and_not_by_length() {
    for (operation, count, most_levels) in [(Operation::Div, 100, 1200), (Operation::Mul, 400, 400)] {
        let engine = Engine::simulator(Plan::Lean, 1);
        let word = |value: u64| engine.assume(ty("u64"), &[value.into()]).unwrap();
        let results: Vec<_> = (1..=count).map(|i| apply(operation, &word(1 << 40), &word(i))).collect();
        let levels = engine.evaluate(&results, None).unwrap().levels;
        let inputs_and_results = 3 * 32 * count as usize;
        assert!(
            levels <= most_levels && engine.footprint().1 <= inputs_and_results + 70_000,
            "{levels} {:?}",
            engine.footprint()
        );
        for (result, i) in results.iter().zip(1u64..) {
            assert_eq!(
                engine.reveal(result).unwrap(),
                [if operation == Operation::Div { (1 << 40) / i } else { i << 40 }.into()]
            );
        }
    }
}
