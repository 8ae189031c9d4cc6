//! How far a bootstrap errs, and that decryption notices a value outside the bound. `--nocapture` shows the errors.

use lockstep_fhe::ckks::{Builder, Ciphertext, Complex64, Fhe};
use lockstep_fhe::{Error, Stored};

use super::{SLOTS, World, as_large_as_asked, assert_refused, bootstraps, builder, complexes, reals};
use crate::common::{CPU, OPENCL};

/// Checks inputs of every kind, real and complex, against a share of the bound.
fn assert_within(builder: Builder, bits: i32) {
    let (params, _turn) = as_large_as_asked(builder);
    let (world, slots, bound) = (World::on(&CPU, &params), params.slots(), params.bootstrapping().unwrap());
    let inputs = [
        ("uniform", reals(1, slots, bound)),
        ("ones", vec![bound; slots]),
        ("minus ones", vec![-bound; slots]),
        ("a spike", vec![0.0, 0.0, 0.0, bound]),
        ("alternating", [bound, -bound].repeat(slots / 2)),
        ("zeros", Vec::new()),
    ];
    for (name, real) in inputs {
        let complex: Vec<_> =
            real.iter().zip(real.iter().rev()).map(|(&re, &im)| Complex64::new(re, im)).collect();
        let errors = [
            world.error(&world.worn(&real).bootstrap(), &real),
            world.error(&world.worn(&complex).bootstrap(), &complex),
        ];
        let [real, complex] = errors.map(|error| (error / bound).log2());
        println!("depth {}, bound {bound}, {name}: 2^{real:.1} real, 2^{complex:.1} complex", params.depth());
        assert!(real.max(complex) < f64::from(-bits), "{name}: {real}, {complex}, with {params:?}");
    }
}

#[test]
fn every_input_inside_the_bound_keeps_19_bits() {
    assert_within(builder(13, 1.0), 19);
}

#[test]
fn few_keys_and_other_bounds_and_scales_keep_as_many() {
    assert_within(builder(1, 1000.0).few_keys(true), 19);
    assert_within(builder(2, 1e9).few_keys(true).scale_bits(57), 19);
    assert_within(builder(2, 1e-3).few_keys(true).scale_bits(50), 19);
}

#[test]
fn double_precision_keeps_37_bits() {
    assert_within(builder(1, 1.0).scale_bits(57).double_precision(true), 37);
}

/// The documented floor is 2^(20 − 30).
#[test]
fn a_coarse_scale_limits_the_precision() {
    assert_within(builder(3, 1.0).few_keys(true).scale_bits(30), 10);
}

#[test]
fn the_largest_ring_keeps_19_bits() {
    assert_within(builder(20, 1.0).few_keys(true).slots(crate::common::size(0, 1 << 16)), 19);
}

/// A turn of each slot neither shrinks the errors nor grows them, so they all add up.
#[test]
fn a_hundred_refreshes_with_work_between_them_only_add_their_errors() {
    let (params, _turn) = as_large_as_asked(builder(1, 1.0));
    let world = World::on(&CPU, &params);
    let turns: Vec<_> = reals(2, params.slots(), 3.0).into_iter().map(Complex64::cis).collect();
    let (mut wanted, prepared) = (complexes(3, params.slots(), 0.7), world.server.prepare(&turns).unwrap());
    let mut x = world.worn(&wanted);
    for _ in 0..100 {
        x = (x * &prepared).rotate(1);
        wanted.iter_mut().zip(&turns).for_each(|(slot, turn)| *slot *= turn);
        wanted.rotate_left(1);
    }
    let error = world.error(&x, &wanted).log2();
    println!("after a hundred refreshes: 2^{error:.1}");
    assert!(error < (100.0f64.log2() - 21.0) && bootstraps(&world.compute(&x)) == 100);
}

#[test]
fn the_cpu_and_opencl_give_one_digest() {
    let (params, _turn) = as_large_as_asked(builder(2, 1.0).few_keys(true));
    let digests = [&*CPU, &*OPENCL].map(|device| {
        let world = World::on(device, &params);
        let [a, b] = [1, 2].map(|seed| world.worn(&reals(seed, params.slots(), 1.0)));
        let results = world.server.bootstrap(&[a, world.worn(&complexes(3, params.slots(), 1.0)), b]);
        assert!(world.error(&results[2], &reals(2, params.slots(), 1.0)) < 1e-6);
        world.server.compute(results).unwrap().iter().map(Ciphertext::digest).collect::<Vec<_>>()
    });
    assert_eq!(digests[0], digests[1]);
}

/// The sine has a period of 2,560 bounds, so a value there would come back near zero.
#[test]
fn a_value_outside_the_bound_is_right_or_refused() {
    let world = World::new(builder(2, 1.0));
    let sizes = [1.01, 1.5, 2.0, 3.0, 10.0, 640.0, 1280.0, 2560.0, 2560.5, 5120.0, 4e4, 1e6, 1e9, 1e15];
    for (index, size) in sizes.into_iter().enumerate() {
        let mut spike = complexes(4, SLOTS, 1.0);
        spike[index] = if index % 2 == 0 { Complex64::new(-size, 0.0) } else { Complex64::new(0.0, size) };
        let all = vec![Complex64::from(size); SLOTS];
        for (input, wanted) in [(world.worn(&spike), &spike), (world.worn(&[size; SLOTS]), &all)] {
            let result = input.bootstrap();
            match world.decrypt(&result) {
                Ok(_) => assert!(size < 3.0 && world.error(&result, wanted) < 2f64.powi(-16), "{size}"),
                Err(Error::Exhausted(cause)) => {
                    assert!(size > 2.0 && cause.contains("outside ±1"), "{size}: {cause}")
                }
                Err(error) => panic!("{error}"),
            }
        }
    }
}

#[test]
fn a_wrong_bootstrap_spoils_all_that_is_made_from_it() {
    let world = World::new(builder(2, 1.0));
    let (good, bad) = (world.worn(&[0.5]), world.worn(&[2560.25]));
    let reopened = Ciphertext::from_bytes(&world.compute(&bad.bootstrap()).to_bytes().unwrap()).unwrap();
    let spoilt = [
        (0..7).fold(bad.clone(), |x, _| &x * &x),
        (&good * &bad).rotate(1).compress(),
        bad.bootstrap() + (-&bad).bootstrap(),
        world.server.load(&reopened).unwrap().compress().bootstrap() + &good,
        world.server.bootstrap(&[&good, &bad]).remove(1),
    ];
    spoilt.iter().for_each(|value| assert_refused(world.decrypt(value), "a larger `bootstrapping` bound"));
    assert!(world.error(&good.bootstrap(), &[0.5]) < 1e-6);
}

#[test]
fn double_precision_refuses_what_it_cannot_correct() {
    let world = World::new(builder(1, 1.0).scale_bits(57).double_precision(true));
    for size in [1.1, 2.0, 3.0, 10.0, 2560.0] {
        let result = world.worn(&[size]).bootstrap();
        assert!(world.decrypt(&result).is_err() || world.error(&result, &[size]) < 2f64.powi(-34), "{size}");
    }
    assert_refused(world.decrypt(&world.worn(&[100.0]).bootstrap()), "outside ±1");
}

/// Two values that are mixed in every round count each bootstrap twice as often as in the round before.
#[test]
fn a_witness_that_has_counted_too_much_is_refused_until_it_is_dropped() {
    let world = World::new(builder(1, 1.0));
    let reopened = |x: &Fhe| world.server.load(&world.compute(x)).unwrap();
    let after = |first: f64, rounds: usize| {
        (0..rounds).fold(world.worn(&[first]).bootstrap(), |x, _| reopened(&x) + reopened(&(x * 0.0)))
    };
    assert!(world.error(&after(0.5, 32), &[0.5]) < 1e-6);
    assert_refused(world.decrypt(&after(2560.5, 32)), "outside ±1");
    for (first, rounds) in [(0.5, 33), (2560.5, 80)] {
        assert_refused(world.decrypt(&after(first, rounds)), "too many bootstraps");
    }
    assert!(world.error(&after(0.5, 80).without_witness(), &[0.5]) < 1e-6);
}

#[test]
fn a_long_sum_keeps_every_witness_whatever_else_is_held() {
    let world = World::new(builder(1, 1.0));
    let [good, bad] = [0.5, 9.0].map(|value| world.compute(&world.worn(&[value]).bootstrap()));
    let sum = |first: &Ciphertext, mut each: Box<dyn FnMut(&Fhe)>| {
        let terms = [first].into_iter().chain([&good; 40]).map(|term| world.server.load(term).unwrap());
        world.compute(&terms.inspect(|term| each(term)).reduce(|sum, term| sum + term).unwrap())
    };
    let (merged, mut held) = (sum(&good, Box::new(|_| ())), Vec::new());
    assert!(
        bootstraps(&merged) == 41
            && merged.digest() == sum(&good, Box::new(move |term| held.push(term.clone()))).digest()
    );
    assert_refused(world.client.decrypt::<f64>(&sum(&bad, Box::new(|_| ()))), "outside ±1");
}

#[test]
fn a_fine_scale_that_is_not_needed_does_not_stop_a_bootstrap() {
    let world = World::new(builder(4, 1.0));
    let x = world.fresh(&[0.99]);
    assert!(world.error(&(0..6).fold(&x * 1e-9 + &x, |x, _| &x * &x), &[0.99f64.powi(64)]) < 1e-4);
}

/// Such a product is kept at a second scale too, and only that one has its digits.
#[test]
fn a_product_with_a_tiny_constant_keeps_its_digits() {
    let world = World::new(builder(2, 1.0).magnitude_bits(40));
    let result = (world.fresh(&[3e11, -7e11]) * 1e-12).bootstrap();
    assert!(world.error(&result, &[0.3, -0.7]) < 2f64.powi(-19));
}
