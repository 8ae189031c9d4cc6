//! Inputs on which the first release answered wrongly or gave advice that failed, each with its right result.

use lockstep_fhe::bfv::NoiseBound;
use lockstep_fhe::unstable::{measured_budget, promised_bits_left};
use lockstep_fhe::{Error, Result, Stored, bfv, ckks};

use crate::common::{CPU, size};
use crate::oracle::format::{Parts, checked_in};

struct Exact(bfv::ClientKey, bfv::Evaluator);

impl Exact {
    fn new(params: &bfv::Params, seed: u64) -> Self {
        let client = bfv::ClientKey::insecure_from_seed(params, seed);
        let server =
            bfv::Evaluator::new(&client.server_key_with_rotations(&params.rotations_for_sums()), &CPU)
                .unwrap();
        Self(client, server)
    }

    fn load(&self) -> bfv::Fhe {
        self.1.load(&self.0.encrypt(&[1, 2, 3]).unwrap()).unwrap()
    }

    fn reveal(&self, value: &bfv::Fhe) -> Result<u64> {
        Ok(self.0.decrypt(&self.1.compute(value)?)?[0])
    }

    fn sum_by_hand(&self, value: bfv::Fhe) -> bfv::Fhe {
        let rows =
            self.0.params().rotations_for_sums().into_iter().fold(value, |sum, step| sum.rotate(step) + sum);
        rows.swap_rows() + rows
    }
}

#[test]
fn bfv_past_the_depth_is_right_or_refused_and_more_depth_mends_it() {
    for seed in 0..size(4, 100) {
        let keys = Exact::new(&bfv::Params::builder().build().unwrap(), seed);
        let x = keys.load();
        for cube in [(&x * &x).dot(&x), keys.sum_by_hand(&x * &x * &x)] {
            assert!(matches!(cube.noise_bound(), Ok(NoiseBound::Passed { .. })));
            assert!(keys.reveal(&cube).unwrap_err().to_string().contains("more `depth`"));
        }
    }
    let keys = Exact::new(&bfv::Params::builder().depth(2).build().unwrap(), 3);
    let x = keys.load();
    assert_eq!(keys.reveal(&(&x * &x).dot(&x)), Ok(36));
}

#[test]
fn bfv_sums_slots_after_compress() {
    for seed in 0..size(2, 150) {
        let keys =
            Exact::new(&bfv::Params::builder().depth(2).plain_modulus(998_244_353).build().unwrap(), seed);
        let square = (keys.load() * keys.load()).compress();
        assert_eq!(
            [keys.reveal(&square.sum_slots()), keys.reveal(&keys.sum_by_hand(square))],
            [Ok(14), Ok(14)]
        );
    }
}

#[test]
fn bfv_names_the_operation_that_passed_its_bound_in_memory_and_in_a_file() {
    let keys = Exact::new(&bfv::Params::builder().build().unwrap(), 1);
    let x = keys.load();
    let (square, late) = (&x * &x, x.polynomial(&[1, 2, 3, 4, 5, 6, 7, 8, 9]).rotate(1) + &x);
    assert!(matches!(square.noise_bound(), Ok(NoiseBound::Within { bits_left: 10.., .. })));
    let reopened = bfv::Ciphertext::from_bytes(&keys.1.compute(&late).unwrap().to_bytes().unwrap()).unwrap();
    for bound in [late.noise_bound().unwrap(), reopened.noise_bound()] {
        assert!(matches!(bound, NoiseBound::Passed { operation: "polynomial", .. }), "{bound:?}");
    }
    assert!(keys.0.decrypt::<u64>(&reopened).unwrap_err().to_string().contains("`polynomial` passed"));
}

#[test]
fn fresh_ciphertexts_stay_in_version_1_and_its_results_are_marked() {
    let version = |bytes: Result<Vec<u8>>| bytes.unwrap()[8];
    let client = bfv::ClientKey::from_bytes(&checked_in("bfv-client")).unwrap();
    let server = bfv::Evaluator::new(&client.server_key(), &CPU).unwrap();
    for fresh in [client.encrypt(&[2]).unwrap(), client.public_key().unwrap().encrypt(&[2]).unwrap()] {
        let reopened = bfv::Ciphertext::from_bytes(&fresh.to_bytes().unwrap()).unwrap();
        assert!(
            matches!(fresh.noise_bound(), NoiseBound::Within { .. })
                && reopened.noise_bound() == fresh.noise_bound()
        );
        assert_eq!(
            [
                version(fresh.to_bytes()),
                version(server.compute(server.load(&fresh).unwrap() * 2).unwrap().to_bytes())
            ],
            [1, 2]
        );
    }
    let old = server.load(&bfv::Ciphertext::from_bytes(&checked_in("bfv-whole")).unwrap()).unwrap();
    let sum = server.compute(old + server.load(&client.encrypt(&[2]).unwrap()).unwrap()).unwrap();
    assert_eq!(
        (sum.noise_bound(), version(sum.to_bytes()), client.decrypt::<i64>(&sum).unwrap()[0]),
        (NoiseBound::Unknown, 1, 11)
    );
}

/// The ring and the sizes of the primes of Q and P that the first release's builder chose.
fn released(t: u64, depth: usize) -> Option<(usize, Vec<u32>, Vec<u32>)> {
    (10..).zip([26u32, 53, 106, 214, 430, 868, 1747, 3523]).find_map(|(log, secure)| {
        let needed = t.ilog2() + 1 + log / 2 + 8 + log + depth as u32 * (t.ilog2() + 1 + log + 2);
        (needed.div_ceil(60)..needed.div_ceil(60) + 2).filter(|&limbs| limbs <= 60).find_map(|limbs| {
            let bits = needed.div_ceil(limbs).max(30);
            let special = (secure.saturating_sub(limbs * bits) / bits).min(limbs.div_ceil(3));
            (special > 0).then(|| (1 << log, vec![bits; limbs as usize], vec![bits; special as usize]))
        })
    })
}

#[test]
fn the_bfv_builder_keeps_its_rings_and_its_promise() {
    for bits in (17..=50).step_by(size(8, 3)) {
        for depth in (0..size(12, 30)).chain(size(vec![], vec![40, 55])) {
            let Some((ring, ..)) = released(1 << (bits - 1), depth) else { continue };
            // The largest modulus of a size has the most noise.
            let Some(t) = lockstep_reference::rns::ring_primes(ring, 1 << (bits - 1)..1 << bits).next_back()
            else {
                continue;
            };
            let built = bfv::Params::builder().depth(depth).plain_modulus(t).build().unwrap();
            assert!(
                built.slots() == ring && promised_bits_left(&built, depth) >= 0,
                "{t}, {depth}: {built:?}"
            );
        }
    }
}

/// Stored keys have the first release's primes, which were chosen by a rule of thumb.
#[test]
fn the_bfv_promise_holds_for_released_keys() {
    for (t, depth) in
        [65537, 786_433, 998_244_353].into_iter().flat_map(|t| (0..size(3, 7)).map(move |depth| (t, depth)))
    {
        let (ring, q_bits, p_bits) = released(t, depth).unwrap();
        let keys = Exact::new(&bfv::Params::from_bits(ring, &q_bits, &p_bits, t).unwrap(), 1);
        let x = keys.1.load(&keys.0.public_key().unwrap().encrypt(&[1]).unwrap()).unwrap();
        let squares = |x: &bfv::Fhe| (0..depth).fold(x.clone(), |x, _| &x * &x);
        let powers = |x: &bfv::Fhe| (0..depth).fold(x.clone(), |power, _| power * x);
        let results = [
            squares(&x).compress().sum_slots(),
            squares(&x.sum_slots()),
            powers(&x).sum_slots(),
            powers(&keys.sum_by_hand(x.clone())),
        ];
        assert_eq!(results.each_ref().map(|result| keys.reveal(result)), [1; 4].map(Ok), "{t}, {depth}");
    }
}

/// `--nocapture` shows the table in `docs/noise.md`.
#[test]
fn the_bfv_bound_is_over_the_measured_noise_and_near_it() {
    let keys = Exact::new(&bfv::Params::builder().depth(4).build().unwrap(), 1);
    let clear: Vec<u64> = crate::common::Numbers::new(1).words(keys.0.params().slots());
    let x = keys.1.load(&keys.0.encrypt(&clear).unwrap()).unwrap();
    let squares = |count: usize| (0..count).fold(x.clone(), |x, _| &x * &x);
    for (name, value, most) in [
        ("fresh", x.clone(), 6),
        ("a rotation", x.rotate(1), 6),
        ("a square", squares(1), 9),
        ("four squares", squares(4), 18),
        ("four products by one value", &x * &x * &x * &x * &x, 20),
        ("a product with a plaintext", &x * &clear, 9),
        ("a 64 by 64 matrix", x.matrix_product(&clear.chunks(64).take(64).collect::<Vec<_>>()), 12),
        ("a square, then a sum of slots", squares(1).sum_slots(), 12),
        ("a sum of slots, then a square", x.sum_slots() * x.sum_slots(), 17),
    ] {
        let NoiseBound::Within { bits_left, .. } = value.noise_bound().unwrap() else { panic!("{name}") };
        let slack = i64::from(measured_budget(&keys.0, &keys.1.compute(value).unwrap()).unwrap()) + 1
            - i64::from(bits_left);
        println!("| {name} | {slack} |");
        assert!((0..=most).contains(&slack), "{name}: {slack}");
    }
}

fn reveal(
    builder: ckks::Builder,
    values: &[f64],
    work: impl Fn(&ckks::Fhe) -> ckks::Fhe,
) -> Result<Vec<f64>> {
    let client = ckks::ClientKey::insecure_from_seed(&builder.build()?, 1);
    let server = ckks::Evaluator::new(&client.server_key_with_rotations(&[1, -1]), &CPU)?;
    let result = server.compute(work(&server.load(&client.encrypt(values)?)?))?;
    client.decrypt(&ckks::Ciphertext::from_bytes(&result.to_bytes()?)?)
}

fn depth(depth: usize) -> ckks::Builder {
    ckks::Params::builder().depth(depth)
}

#[track_caller]
fn assert_near(found: Result<Vec<f64>>, wanted: &[f64]) {
    let found = &found.unwrap()[..wanted.len()];
    assert!(
        found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-3 * b.abs().max(1.0)),
        "{found:?} is not {wanted:?}"
    );
}

#[test]
fn ckks_small_coefficients_on_large_powers_survive() {
    let monomial = |coefficient: f64| [vec![0.0; 15], vec![coefficient]].concat();
    assert_near(reveal(depth(4), &[6.0], |x| x.polynomial(&monomial(1e-12))), &[0.470_185, 0.0]);
    assert_near(reveal(depth(4), &[8.0], |x| x.polynomial(&monomial(8f64.powi(-15)))), &[1.0, 0.0]);
    // The same small coefficients on small powers must not cost the result its range.
    let taylor: Vec<f64> = (0..16).map(|k| 1.0 / (1..=k).map(f64::from).product::<f64>()).collect();
    assert_near(reveal(depth(4), &[1.0; 8192], |x| x.polynomial(&taylor) * 1e5), &[1e5 * 1f64.exp()]);
    assert_near(
        reveal(depth(6), &[1.0; 8192], |x| (0..2).fold(x.polynomial(&taylor), |y, _| &y * &y)),
        &[4f64.exp()],
    );
}

#[test]
fn ckks_small_factors_get_a_larger_scale() {
    assert_near(reveal(depth(1), &[1e9], |x| x * &[1e-9]), &[1.0, 0.0]);
    assert_near(reveal(depth(1), &[1e9], |x| x.matrix_product(&[[1e-9]]) + 1e6), &[1e6 + 1.0, 1e6]);
    let refused = reveal(depth(1), &[1e15; 4096], |x| x * 1e-15 + 2.0).unwrap_err();
    assert!(refused.to_string().contains("more `magnitude_bits`"), "{refused}");
    assert_near(reveal(depth(1).magnitude_bits(30), &[1e15; 4096], |x| x * 1e-15 + 2.0), &[3.0]);
    assert_near(reveal(depth(1), &[3.0], |x| x * 1e-30 + x + 1e-30), &[3.0]);
    assert_near(reveal(depth(1).magnitude_bits(40), &[1.0, 1e9], |x| x * &[1.0, 1e-9]), &[1.0, 1.0]);
    assert_near(
        reveal(depth(3), &[1e12], |x| (x * ckks::Complex64::new(0.0, 1e-12)) * ckks::Complex64::I),
        &[-1.0],
    );
    // The small entry is alone on its diagonal, and under half a unit in every coefficient.
    assert_near(
        reveal(depth(1).slots(16384), &[1e6, 1e6], |x| x.matrix_product(&[[1e-8, 1e-3]]) - 1e3),
        &[1e-2],
    );
    // Squares double the larger scale, until the modulus has no room for it.
    let powers = |x: &ckks::Fhe| (0..3).fold(x * 1e-12, |y, _| &y * &y);
    let refused = reveal(depth(4).magnitude_bits(41), &[1e12], powers).unwrap_err();
    assert!(refused.to_string().contains("more `depth`"), "{refused}");
    assert_near(reveal(depth(8).magnitude_bits(41), &[1e12], powers), &[1.0]);
}

#[test]
fn ckks_large_slots_spoil_no_others() {
    assert_near(reveal(depth(1), &[1e18, 1.0], Clone::clone), &[1e18, 1.0]);
    let refused = reveal(depth(3), &[1e30, 1.0], Clone::clone).unwrap_err().to_string();
    let limit: f64 = refused.rsplit(' ').next().unwrap().parse().unwrap();
    assert_near(reveal(depth(3), &[0.9 * limit, 1.0], Clone::clone), &[0.9 * limit, 1.0]);

    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    for (levels, degree) in
        (6..=12).flat_map(|levels| [31, 63, 127].map(|degree| (levels, degree))).step_by(size(2, 1))
    {
        match reveal(depth(levels), &[1.0, 12.0 + (levels % 2) as f64], |x| {
            x.approximate(sigmoid, -8.0..=8.0, degree, 2)
        }) {
            Err(Error::Exhausted(_) | Error::Operand { .. }) => {}
            found => assert_near(found, &[sigmoid(1.0)]),
        }
    }
}

/// A modulus just under a power of two would take these round to small values.
#[test]
fn ckks_round_numbers_that_wrap_are_refused() {
    for times in 1..=6 {
        let squares = reveal(depth(1), &[2f64.powi(21); 4096], |x| x * x * f64::from(times));
        let with_fine_form = reveal(depth(1), &[4096.0; 4096], |x| (x + x * 1e-12) * f64::from(4096 * times));
        assert!(matches!([squares, with_fine_form], [Err(Error::Exhausted(_)), Err(Error::Exhausted(_))]));
    }
}

/// The first release wrote a ciphertext that was only rotated as it wrote a fresh one.
#[test]
fn a_released_result_of_many_rotations_still_decrypts() {
    let client = bfv::ClientKey::from_bytes(&checked_in("bfv-client")).unwrap();
    let server = bfv::Evaluator::new(&client.server_key_with_rotations(&[1]), &CPU).unwrap();
    let x = (0..4096).fold(server.load(&client.encrypt(&[5]).unwrap()).unwrap(), |x, _| x.rotate(1));
    let mut parts = Parts::of(&server.compute(x).unwrap().to_bytes().unwrap());
    parts.version = 1;
    parts.description.truncate(parts.description.len() - 11);
    let old = bfv::Ciphertext::from_bytes(&parts.sealed()).unwrap();
    let doubled = server.compute(server.load(&old).unwrap() * 2).unwrap();
    assert_eq!([old, doubled].map(|value| client.decrypt::<u64>(&value).unwrap()[0]), [5, 10]);
}

#[test]
fn ckks_ranges_of_length_two_take_no_level() {
    assert_near(reveal(depth(3), &[1.0], |x| x.approximate(f64::exp, 0.3..=2.3, 7, 1)), &[1f64.exp()]);
}

#[test]
fn advice_works_when_it_is_followed() {
    let number = |error: Error, before: &str| -> u64 {
        let text = error.to_string();
        let rest = text.split(before).nth(1).unwrap_or_else(|| panic!("{text}"));
        rest.chars().take_while(char::is_ascii_digit).collect::<String>().parse().unwrap()
    };
    for (t, levels) in
        [(2, 1), (1000, 0), (40_000, 1), (65_536, 12), (65_537, 30), (1 << 40, 3), (u64::MAX, 2)]
    {
        let build = |t: u64| bfv::Params::builder().depth(levels).plain_modulus(t).build();
        build(number(build(t).unwrap_err(), "such as ")).unwrap();
    }
    let exact = |levels: u64| bfv::Params::builder().depth(levels as usize).plain_modulus(786_433).build();
    exact(number(exact(500).unwrap_err(), "the most is ")).unwrap();

    for builder in
        [depth(6).scale_bits(20), depth(3).scale_bits(20).magnitude_bits(100), depth(30).scale_bits(22)]
    {
        let bits = number(builder.clone().build().unwrap_err(), "scale_bits(");
        builder.scale_bits(bits as u32).build().unwrap();
    }
    depth(number(depth(99).scale_bits(57).build().unwrap_err(), "are a depth of ") as usize)
        .scale_bits(57)
        .build()
        .unwrap();

    let series = |x: &ckks::Fhe| (x * x).polynomial(&[0.5; 16]);
    let enough = number(reveal(depth(2), &[0.5], series).unwrap_err(), "at least ");
    assert_near(reveal(depth(enough as usize), &[0.5], series), &[2.0 / 3.0]);
    let large = |x: &ckks::Fhe| x * x + 1e9;
    assert!(reveal(depth(1), &[2.0], large).unwrap_err().to_string().contains("more `magnitude_bits`"));
    assert_near(reveal(depth(1).magnitude_bits(30), &[2.0], large), &[1e9]);

    let inverse = |error: f64| ckks::Approximation::new(ckks::Function::Inverse, 1.0..=2.0, error);
    inverse(inverse(1e-30).unwrap_err().to_string().rsplit(' ').next().unwrap().parse().unwrap()).unwrap();
}
