//! Where values refresh themselves, and what is refused.

use lockstep_fhe::ckks::{Approximation, ClientKey, Evaluator, Fhe, Function, Params};
use lockstep_fhe::unstable::{device_on, residues};
use lockstep_fhe::{Error, Stored};
use lockstep_reference::Fault;

use super::{SLOTS, World, assert_refused, bootstraps, builder, complexes, reals, small};
use crate::common::CPU;
use crate::hooked::{hooked, planted};

fn squarings(x: &Fhe, count: usize) -> Fhe {
    (0..count).fold(x.clone(), |x, _| &x * &x)
}

#[test]
fn a_bootstrap_gives_the_whole_depth_and_a_product_past_it_takes_another() {
    let world = World::new(builder(4, 1.0));
    let x = world.worn(&[0.99]).bootstrap();
    assert_eq!(
        [0, 4, 5, 8, 9].map(|count| bootstraps(&world.compute(&squarings(&x, count)))),
        [1, 1, 2, 2, 3]
    );
    assert!(world.error(&squarings(&x, 5), &[0.99f64.powi(32)]) < 1e-4);
    let fresh = world.fresh(&[0.5]);
    assert_eq!(world.compute(&fresh.bootstrap()).digest(), world.compute(&fresh).digest());
}

#[test]
fn the_manuals_loop_needs_no_word_about_levels() {
    let world = World::new(builder(10, 1.0));
    let far = (0..100).fold(world.fresh(&[0.5, -0.25]), |x, _| &x * &x * 0.5 + 0.25);
    assert!(world.error(&far, &[1.0 - 0.5f64.sqrt(); SLOTS]) < 1e-6);
    assert_eq!(bootstraps(&world.compute(&far)), 19);
}

#[test]
fn one_bootstrap_serves_all_the_users_of_a_value() {
    let world = World::new(builder(4, 1.0));
    let (x, cubic) = (world.worn(&[0.5, 0.25]), [0.0, 0.5, 0.0, 0.25]);
    let sum =
        &x * &x + &x * 0.5 + &x * &[0.5, 0.5] + x.polynomial(&cubic) + x.matrix_product(&[[0.0, 1.0]]) + &x;
    assert_eq!(bootstraps(&world.compute(&(&sum * 0.1))), 1);
    assert!(world.error(&sum, &[1.78125, 0.691_406_25]) < 1e-5);
}

#[test]
fn the_bytes_depend_only_on_the_computation() {
    let world = World::new(builder(2, 1.0));
    let input = world.client.encrypt(&reals(1, SLOTS, 0.5)).unwrap();
    let run = |disturb: &dyn Fn(&Fhe)| {
        let step = |(a, b): (Fhe, Fhe), _| {
            disturb(&a);
            disturb(&b);
            (&a * &b + 0.25, &b * 0.5 - &a * &a * 0.5)
        };
        let x = world.server.load(&input).unwrap();
        let (a, b) = (0..4).fold((x.clone(), x.rotate(1)), step);
        world.compute(&(a + b)).digest()
    };
    let quiet = run(&|_| ());
    assert_eq!(run(&|value| drop(world.compute(&value.bootstrap()))), quiet);
    assert_eq!(run(&|value| drop(world.server.bootstrap(&[value, &(value + 0.1)]))), quiet);
    let in_threads =
        |value: &Fhe| std::thread::scope(|scope| drop([(); 2].map(|()| scope.spawn(|| value * value))));
    assert_eq!(run(&in_threads), quiet);
}

#[test]
fn a_batch_keeps_its_order_and_two_real_values_share_their_work() {
    static CALLS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let count = |more: usize| CALLS.fetch_add(more, std::sync::atomic::Ordering::Relaxed);
    let world =
        World::on(&device_on(hooked(move |_, jobs| Ok(count(jobs) == usize::MAX))), &small(builder(1, 1.0)));
    let (real, complex) = ([1, 2, 3].map(|seed| reals(seed, SLOTS, 1.0)), complexes(4, SLOTS, 1.0));
    let [a, b, c] = real.each_ref().map(|values| world.worn(values));
    let results = world.server.bootstrap(&[&a, &world.worn(&complex), &a, &world.fresh(&real[2]), &b, &c]);
    for (index, wanted) in [(0, 0), (2, 0), (3, 2), (4, 1), (5, 2)] {
        assert!(world.error(&results[index], &real[wanted]) < 1e-6);
    }
    assert!(world.error(&results[1], &complex) < 1e-6);

    let work = |values: &[Fhe]| {
        world.server.evaluate(values).unwrap();
        let before = count(0);
        world.server.evaluate(world.server.bootstrap(values)).unwrap();
        count(0) - before
    };
    let [one, pair] =
        [1, 2].map(|count| work(&real[..count].iter().map(|x| world.worn(x)).collect::<Vec<_>>()));
    let complex = work(&[world.worn(&complex)]);
    assert!(one * 10 < complex * 9 && pair * 10 < complex * 11, "{one}, {pair} and {complex}");
}

#[test]
fn a_complex_factor_makes_real_slots_complex() {
    let world = World::new(builder(1, 1.0));
    let (x, i) = (world.fresh(&[0.5]), lockstep_fhe::ckks::Complex64::I);
    let turned = [&x * i, &x * &[i], x.matrix_product(&[[i]]), &x * 0.0 + &[i / 2.0], world.fresh(&[i]) * &x];
    turned.iter().for_each(|value| assert!(world.error(&value.compress().bootstrap(), &[i / 2.0]) < 1e-6));
}

#[test]
fn a_function_refreshes_between_its_stages_but_not_inside_a_polynomial() {
    let world = World::new(builder(6, 1.1));
    let sign = Approximation::new(Function::Sign(0.01), -1.0..=1.0, 1e-3).unwrap();
    assert!(sign.depth() > 6 && world.error(&world.worn(&[0.02, -0.9]).map(&sign, 2), &[1.0, -1.0]) < 2e-3);
    let x = world.worn(&[0.5]);
    assert_refused(world.server.compute(x.polynomial(&[0.01; 100])), "more `depth`: at least 7");
    assert_refused(
        world.server.compute(x.approximate(f64::abs, -1.0..=1.0, 200, 1)),
        "more `depth`: at least 8",
    );
}

#[test]
fn parameters_that_cannot_bootstrap_say_what_would() {
    let client = ClientKey::generate(&Params::builder().build().unwrap());
    let server = Evaluator::new(&client.server_key(), &CPU).unwrap();
    let x = server.load(&client.encrypt(&[0.5]).unwrap()).unwrap();
    let array = server.load_array(&client.encrypt_array(&vec![0.5].into()).unwrap()).unwrap();
    assert_refused(server.compute(x.bootstrap()), "build them with `bootstrapping(bound)`");
    assert_refused(server.compute(server.bootstrap(&[&x])), "build them with `bootstrapping(bound)`");
    assert_refused(server.compute(array.bootstrap()), "build them with `bootstrapping(bound)`");
    assert_refused(server.compute(squarings(&x, 2)), "or with `bootstrapping`");
    assert_refused(server.compute(World::new(builder(1, 1.0)).server.bootstrap(&[&x])), "another evaluator");

    for bound in [0.0, -1.0, f64::NAN, f64::INFINITY, 2e9] {
        assert_refused(builder(1, bound).build(), "use one above 0, and up to 1e9");
    }
    assert_refused(builder(0, 1.0).build(), "a `depth` of at least 1");
    assert_refused(builder(usize::MAX, 1.0).build(), "the most are a depth of 45");
    assert_refused(builder(1, 1.0).double_precision(true).build(), "use `scale_bits(57)`");
    assert_refused(Params::builder().few_keys(true).build(), "add `bootstrapping(bound)`");
}

#[test]
fn a_device_that_is_too_small_says_what_would_fit_and_a_fault_loses_nothing() {
    static FAULT: parking_lot::Mutex<&str> = parking_lot::Mutex::new("alloc");
    let device = device_on(hooked(|call, _| match *FAULT.lock() {
        "alloc" if call == "alloc" => Err(Fault::OutOfMemory("the device is full".into())),
        "finish" if call == "finish" => planted(),
        _ => Ok(false),
    }));
    let params = small(builder(2, 1.0));
    let advice = "`few_keys(true)` or less `depth`";
    assert_refused(Evaluator::new(&ClientKey::generate(&params).server_key(), &device), advice);
    *FAULT.lock() = "";
    let world = World::on(&device, &params);
    let x = world.worn(&[0.5]);
    world.server.evaluate(&x).unwrap();
    *FAULT.lock() = "alloc";
    assert_refused(world.server.compute(&x * &x), advice);
    *FAULT.lock() = "finish";
    assert!(matches!(world.server.compute(&x * &x), Err(Error::Device(_))));
    *FAULT.lock() = "";
    assert!(world.error(&(&x * &x), &[0.25]) < 1e-6);
}

#[test]
fn a_refreshed_value_is_the_same_after_a_file() {
    let world = World::new(builder(2, 1.0));
    let x = world.worn(&[0.5]).bootstrap();
    let stored = world.compute(&x);
    let reopened = world.server.load(&Stored::from_bytes(&stored.to_bytes().unwrap()).unwrap()).unwrap();
    let [after, without] = [&reopened, &x].map(|x| squarings(x, 3));
    assert!(world.decrypt(&after) == world.decrypt(&without) && bootstraps(&world.compute(&after)) == 2);
    assert_eq!(residues(&stored).len(), 2 * residues(&world.client.encrypt(&[0.5]).unwrap()).len());
}
