//! CKKS, through its public interface, on every backend.

use lockstep_fhe::ckks::{ClientKey, Complex64, Evaluator, Fhe, Params};
use lockstep_fhe::{Device, Error};

use crate::common::{CPU, Numbers, on_every_backend};

on_every_backend! {
    arithmetic_aligns_levels_and_has_known_bytes,
    constants_of_any_size_and_sign_are_right_or_refused,
    rotations_use_and_combine_their_keys,
    sums_matrices_and_series_are_right,
}

struct Keys(ClientKey, Evaluator);

impl Keys {
    /// A small ring without security, with `special` primes in P.
    fn new(
        device: &Device,
        q_bits: &[u32],
        special: usize,
        steps: impl Fn(&ClientKey) -> Vec<isize>,
    ) -> Self {
        let params = Params::insecure_from_bits(1024, q_bits, &vec![60; special], q_bits[1]).unwrap();
        let client = ClientKey::insecure_from_seed(&params, 1);
        let server = Evaluator::new(&client.server_key_with_rotations(&steps(&client)), device).unwrap();
        Self(client, server)
    }

    fn load(&self, values: &[f64]) -> Fhe {
        self.1.load(&self.0.encrypt(values).unwrap()).unwrap()
    }

    #[track_caller]
    fn check(&self, value: Fhe, tolerance: f64, wanted: impl Fn(usize) -> f64) {
        for (i, found) in
            self.0.decrypt::<f64>(&self.1.compute(value).unwrap()).unwrap().into_iter().enumerate()
        {
            assert!((found - wanted(i)).abs() < tolerance, "slot {i} is {found}, not {}", wanted(i));
        }
    }

    #[track_caller]
    fn refused(&self, value: Fhe, cause: &str) {
        let message = self.1.compute(value).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

fn reals(seed: u64) -> Vec<f64> {
    Numbers::new(seed).words(512).into_iter().map(|word| word as i64 as f64 / i64::MAX as f64).collect()
}

fn arithmetic_aligns_levels_and_has_known_bytes(device: &Device) {
    let (a, b, mut digests) = (reals(1), reals(2), blake3::Hasher::new());
    for special in [1, 2, 3] {
        let keys = Keys::new(device, &[60, 40, 40, 40], special, |_| vec![1]);
        let (x, y) = (keys.load(&a), keys.load(&b));
        let cubic = &x * &x * &x + &x * 0.4 + 1.0;
        keys.check(cubic.clone(), 1e-7, |i| a[i].powi(3) + 0.4 * a[i] + 1.0);
        keys.check(&y - &cubic * &b - &a, 1e-7, |i| b[i] - (a[i].powi(3) + 0.4 * a[i] + 1.0) * b[i] - a[i]);
        keys.check(0.5 - -3.0 * -&x * &y, 1e-7, |i| 0.5 - 3.0 * a[i] * b[i]);
        keys.check(&x - x.clone() + &x * &[0.0; 3], 1e-7, |_| 0.0);
        keys.refused(&cubic * &x * &x + &y, "`mul`: the depth of 3 is used up");
        keys.refused(&cubic * &x * 0.5, "`mul`: the depth of 3 is used up");
        digests.update(&keys.1.compute((&cubic * &b).rotate(1)).unwrap().digest());

        let z = (&x + &y * Complex64::I).conjugate() * &[Complex64::new(2.0, 1.0)] + Complex64::new(0.0, 1.0);
        let found: Vec<Complex64> = keys.0.decrypt(&keys.1.compute(z).unwrap()).unwrap();
        let wanted = [Complex64::new(2.0 * a[0] + b[0], a[0] - 2.0 * b[0] + 1.0), Complex64::I];
        assert!(found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).norm_sqr() < 1e-13));
    }
    assert_eq!(
        digests.finalize().to_string(),
        "b7619446ae8abbac9283454e9be2899a53c931ed75fb96b2a20ab6ef081942e9"
    );
}

fn constants_of_any_size_and_sign_are_right_or_refused(device: &Device) {
    let keys = Keys::new(device, &[60, 40, 40], 1, |_| Vec::new());
    let (zero, one) = (keys.load(&[]), keys.load(&[1.0; 512]));
    for constant in [1e13, -3e20, -0.0, -2.5, 1e-30, keys.0.params().primes()[1] as f64] {
        keys.check(&zero + constant, 1e-7 + constant.abs() * 1e-14, |_| constant);
        keys.check(&zero - constant, 1e-7 + constant.abs() * 1e-14, |_| -constant);
    }
    for constant in [1e13, -0.0, -2.5, 1e-30, -7.0] {
        keys.check(&one * constant, 1e-7 * (1.0 + constant.abs()), |_| constant);
    }
    for (constant, cause) in [
        (f64::NAN, "not a finite"),
        (f64::NEG_INFINITY, "not a finite"),
        (1e35, "too large"),
        (f64::MAX, "too large"),
    ] {
        keys.refused(&one + constant, cause);
        keys.refused(&one * constant, cause);
        keys.refused(&one * &[1.0, constant], cause);
        assert!(keys.0.encrypt(&[constant; 2]).unwrap_err().to_string().contains(cause));
    }
    keys.refused(&one + &[0.0; 513], "513 values do not fit 512 slots");
    let large = keys.load(&reals(3).into_iter().map(|x| x * 1e9).collect::<Vec<_>>());
    assert!(matches!(
        keys.0.decrypt::<f64>(&keys.1.compute(&large * &large * &large).unwrap()),
        Err(Error::Exhausted(_))
    ));
}

fn rotations_use_and_combine_their_keys(device: &Device) {
    let (keys, a) = (Keys::new(device, &[60, 40], 1, |_| vec![1, 2, -3]), reals(4));
    for x in [keys.load(&a), keys.load(&a) * &[1.0; 512]] {
        for step in [0, 1, -3, 3, -1, 512 + 2, isize::MIN] {
            keys.check(x.rotate(step), 1e-6, |i| a[(i + step.rem_euclid(512) as usize) % 512]);
        }
        keys.check(x, 1e-7, |i| a[i]);
    }
    let even = Keys::new(device, &[60, 40], 1, |_| vec![2]);
    even.refused(even.load(&a).rotate(3) + 1.0, "`rotate`: the rotation keys cannot make a step of 3");
    let bare = Keys(keys.0, keys.1);
    let server = Evaluator::new(&bare.0.server_key(), device).unwrap();
    bare.refused(
        bare.load(&a) + server.load(&bare.0.encrypt(&a).unwrap()).unwrap(),
        "`add`: a value belongs to another evaluator",
    );
    let bare = Keys(bare.0, server);
    bare.check(bare.load(&a).rotate(0), 1e-7, |i| a[i]);
    bare.refused(bare.load(&a).conjugate(), "no rotation keys");
    bare.refused(
        bare.load(&a).sum_slots(),
        "`sum_slots`: give `server_key_with_rotations` the parameters' `rotations_for_sums()`",
    );
}

fn sums_matrices_and_series_are_right(device: &Device) {
    let shapes = [(1, 1), (3, 20), (20, 3), (16, 16), (512, 512)];
    let steps = |client: &ClientKey| {
        [
            shapes.map(|(rows, columns)| client.params().rotations_for_matrix(rows, columns)).concat(),
            client.params().rotations_for_sums(),
        ]
        .concat()
    };
    let (keys, a, b) = (Keys::new(device, &[60, 45, 45, 45, 45, 45], 2, steps), reals(5), reals(6));
    let x = keys.load(&a);
    keys.check(x.sum_slots(), 1e-6, |_| a.iter().sum());
    keys.check(x.dot(keys.load(&b)), 1e-6, |_| a.iter().zip(&b).map(|(a, b)| a * b).sum());
    for (rows, columns) in shapes {
        let matrix: Vec<_> = (0..rows).map(|row| reals(row as u64)[..columns].to_vec()).collect();
        keys.check(x.matrix_product(&matrix), 1e-6, |i| {
            matrix.get(i).map_or(0.0, |row| row.iter().zip(&a).map(|(m, a)| m * a).sum())
        });
    }
    keys.check(x.matrix_product(&[[0.0; 2]; 2]), 1e-9, |_| 0.0);
    keys.refused(x.matrix_product(&[&[1.0][..], &[]]), "rows of one length");
    // Degree 31 takes all five levels.
    for count in [0, 1, 2, 3, 4, 5, 9, 32] {
        keys.check(x.polynomial(&b[..count]), 1e-6, |i| {
            b[..count].iter().rfold(0.0, |high, c| high * a[i] + c)
        });
    }
    keys.refused(x.polynomial(&b[..33]), "depth of 5");
    keys.check(x.approximate(f64::exp, -1.0..=1.0, 31, 512), 1e-6, |i| a[i].exp());
    keys.check((&x * 3.0).approximate(f64::sin, -3.0..=4.0, 14, 512), 1e-6, |i| (3.0 * a[i]).sin());
    let far = |value: f64, range, f: fn(f64) -> f64| keys.load(&[value]).approximate(f, range, 14, 1);
    keys.check(far(11.0, 10.0..=20.0, f64::sqrt), 1e-6, |i| if i == 0 { 11f64 } else { 15.0 }.sqrt());
    keys.check(far(3e8, -4e8..=4e8, |x| x / 1e8), 1e-7, |i| if i == 0 { 3.0 } else { 0.0 });
    keys.refused(far(1.0, -5e12..=5e12, f64::abs), "at most 1.1e9 long");
    keys.refused(x.approximate(f64::ln, -1.0..=1.0, 7, 512), "not a finite");
    keys.refused(x.approximate(f64::exp, 1.0..=1.0, 7, 512), "`approximate`: needs a finite range");
}

#[test]
fn twenty_primes_a_public_key_and_flooding() {
    let (params, a) = (Params::insecure_from_bits(1024, &[50; 20], &[50], 47).unwrap(), reals(7));
    let client = ClientKey::generate(&params);
    let error = |found: Vec<f64>| {
        (found.iter().zip(&a).map(|(found, a)| (found - a).powi(2)).sum::<f64>() / 512.0).sqrt()
    };
    let ciphertext = client.public_key().unwrap().encrypt(&a).unwrap();
    assert!(
        error(client.decrypt(&client.encrypt(&a).unwrap()).unwrap()) < 1e-12
            && error(client.decrypt(&ciphertext).unwrap()) < 1e-12
    );
    assert!((0.8e-3..1.2e-3).contains(&error(client.decrypt_with_flooding(&ciphertext, 1e-3).unwrap())));
    assert!(client.decrypt_with_flooding::<f64>(&ciphertext, 0.0).is_err());
    assert_ne!(client.encrypt(&a).unwrap().digest(), client.encrypt(&a).unwrap().digest());
    let stranger = ClientKey::generate(&params);
    assert_eq!(stranger.decrypt::<f64>(&ciphertext), Err(Error::OtherKeys));
    assert_eq!(
        Evaluator::new(&stranger.server_key(), &CPU).unwrap().load(&ciphertext).unwrap_err(),
        Error::OtherKeys
    );
}

/// A sum of slots is a single coefficient, which a wrap leaves anywhere.
#[test]
fn the_builders_magnitude_holds_and_a_sum_past_it_is_refused() {
    for (magnitude, scale) in [(20, 40), (0, 30), (70, 57)] {
        let params = Params::builder().magnitude_bits(magnitude).scale_bits(scale).build().unwrap();
        let client = ClientKey::insecure_from_seed(&params, 1);
        let server =
            Evaluator::new(&client.server_key_with_rotations(&params.rotations_for_sums()), &CPU).unwrap();
        for times in [1.0, 3.0, 100.0, 777.0, 1e4, 3e4] {
            let value = 2f64.powi(magnitude as i32 / 2) * times;
            let x = server.load(&client.encrypt(&[value]).unwrap()).unwrap();
            match client.decrypt::<f64>(&server.compute(x.dot(&x)).unwrap()) {
                Ok(slots) => {
                    assert!((slots[0] / (value * value) - 1.0).abs() < 1e-2, "{value}: {}", slots[0])
                }
                Err(error) => assert!(times > 1.0 && error.to_string().contains("magnitude_bits")),
            }
        }
    }
}

#[test]
fn parameters_are_the_smallest_secure_ones_or_say_what_would_work() {
    let slots = |depth, slots| Params::builder().depth(depth).slots(slots).build().unwrap().slots();
    assert_eq!(
        [slots(0, 0), slots(2, 0), slots(3, 0), slots(18, 0), slots(19, 0), slots(1, 20_000)],
        [4096, 4096, 8192, 16_384, 32_768, 32_768]
    );
    for (params, cause) in [
        (Params::builder().depth(usize::MAX).build(), "the most are a depth of 58"),
        (Params::builder().slots(65_537).build(), "65536 slots"),
        (Params::builder().scale_bits(0).build(), "use 20 to 57"),
        (
            Params::from_bits(8192, &[60, 55, 40], &[60], 40),
            "holds 214 bits securely, not 215; use a ring of size 16384",
        ),
        (Params::from_bits(8192, &[61], &[60], 40), "use 20 to 60"),
        (Params::from_bits(8192, &[], &[60], 40), "from 1 to 60"),
        (Params::from_bits(8192, &[60, 40], &[40], 40), "too few to switch keys"),
        (Params::from_bits(8192, &[40, 40], &[40], 40), "3 fewer than the first prime"),
        (Params::from_bits(16384, &[60, 25, 60, 60], &[60], 25), "use primes of 25 bits"),
        (Params::builder().magnitude_bits(u32::MAX).build(), "up to 200"),
        (Params::from_bits(5000, &[60], &[60], 40), "power of two"),
        (Params::from_bits(1 << 17, &[30, 20, 20, 20], &[30], 20), "too few primes of 20 bits"),
    ] {
        let message = params.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
