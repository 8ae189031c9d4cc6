//! BFV, through its public interface, on every backend.

use lockstep_fhe::bfv::{ClientKey, Evaluator, Fhe, Params};
use lockstep_fhe::unstable::{BigInt, residues};
use lockstep_fhe::{Device, Error};

use crate::common::{CPU, Numbers, on_every_backend};

on_every_backend! {
    arithmetic_is_exact_and_has_known_bytes,
    a_plaintext_moves_the_body_by_its_exact_scaling,
    rotations_sums_matrices_and_polynomials_are_exact,
    the_builders_depth_holds_and_spent_noise_is_an_error,
}

struct Keys(ClientKey, Evaluator);

impl Keys {
    fn new(device: &Device, params: &Params, steps: impl Fn(&ClientKey) -> Vec<isize>) -> Self {
        let client = ClientKey::insecure_from_seed(params, 1);
        let server = Evaluator::new(&client.server_key_with_rotations(&steps(&client)), device).unwrap();
        Self(client, server)
    }

    fn load(&self, values: &[i64]) -> Fhe {
        self.1.load(&self.0.encrypt(values).unwrap()).unwrap()
    }

    #[track_caller]
    fn check(&self, value: &Fhe, wanted: impl Fn(usize) -> BigInt) {
        let t = self.0.params().plain_modulus();
        for (i, found) in
            self.0.decrypt::<u64>(&self.1.compute(value).unwrap()).unwrap().into_iter().enumerate()
        {
            assert_eq!(BigInt::from(found), (wanted(i) % t + t) % t, "slot {i}");
        }
    }
}

fn integers(seed: u64) -> (Vec<i64>, Vec<BigInt>) {
    Numbers::new(seed).words(1024).into_iter().map(|word| (word as i64, BigInt::from(word as i64))).unzip()
}

/// The second modulus is larger than the primes.
fn arithmetic_is_exact_and_has_known_bytes(device: &Device) {
    let (((a, big_a), (b, big_b)), mut digests) = ((integers(1), integers(2)), blake3::Hasher::new());
    for (q_bits, p_bits, t) in [(&[60, 60, 60][..], &[60][..], 65537), (&[30; 9], &[35, 35], 68_720_050_177)]
    {
        let keys =
            Keys::new(device, &Params::insecure_from_bits(1024, q_bits, p_bits, t).unwrap(), |_| Vec::new());
        let (x, y, (a, clear, b)) = (keys.load(&a), keys.load(&b), (&big_a, &b, &big_b));
        let result = (&x * &y - &x) * clear + clear - u64::MAX;
        keys.check(&result, |i| (&a[i] * &b[i] - &a[i]) * &b[i] + &b[i] - u64::MAX);
        keys.check(&(7 - -&x * i64::MIN), |i| 7 + &a[i] * i64::MIN);
        keys.check(&((&x * &x).switch_modulus() * &y + &x), |i| &a[i] * &a[i] * &b[i] + &a[i]);
        keys.check(&(&x - x.clone() + &x * &[0; 5]), |_| BigInt::ZERO);
        digests.update(&keys.1.compute(result).unwrap().digest());
    }
    assert_eq!(
        digests.finalize().to_string(),
        "19aed7e1d7d1276f2706260e7ba23e86d2364246e3c85e9936887b3b8ec808d3"
    );

    let keys =
        Keys::new(device, &Params::from_bits(4096, &[35, 35], &[36], 786_433).unwrap(), |_| Vec::new());
    let square = keys.1.compute((keys.load(&[-3; 4096]) * &[-3; 4096], keys.load(&[-3]))).unwrap();
    assert_eq!(
        (keys.0.decrypt::<i32>(&square.0).unwrap(), keys.0.decrypt::<i32>(&square.1).unwrap()[0]),
        (vec![9; 4096], -3)
    );
}

/// The same value in every slot is a constant polynomial, whose transform has that constant in every word.
fn a_plaintext_moves_the_body_by_its_exact_scaling(device: &Device) {
    for t in [65537, 3_000_107_009, 68_720_050_177] {
        let keys =
            Keys::new(device, &Params::insecure_from_bits(1024, &[50, 40, 60], &[60], t).unwrap(), |_| {
                Vec::new()
            });
        let (primes, x) = (keys.0.params().primes(), keys.load(&[5]));
        let before = keys.1.compute(&x).unwrap();
        for m in [1, t / 2, t / 2 + 1, t - 1] {
            let scaled = (primes.iter().product::<BigInt>() * m + t / 2) / t;
            for (moved, sign) in [(&x + m, 1), (&x - m, -1), (&x + &[m; 1024], 1), (&x - &[m; 1024], -1)] {
                for (i, (after, before)) in residues(&keys.1.compute(moved).unwrap())
                    .iter()
                    .zip(residues(&before))
                    .enumerate()
                    .step_by(97)
                {
                    let (q, change) =
                        (primes[i / 1024 % 3], if i < 3 * 1024 { &scaled * sign } else { BigInt::ZERO });
                    assert_eq!(BigInt::from(*after), ((change + before) % q + q) % q);
                }
            }
        }
    }
}

fn rotations_sums_matrices_and_polynomials_are_exact(device: &Device) {
    let params = Params::insecure_from_bits(1024, &[50; 4], &[50], 12289).unwrap();
    let keys = Keys::new(device, &params, |client| {
        [client.params().rotations_for_sums(), client.params().rotations_for_matrix(5, 9)].concat()
    });
    let ((a, big), (b, other)) = (integers(3), integers(4));
    let x = keys.load(&a);
    keys.check(&x.rotate(-3), |i| big[i / 512 * 512 + (i + 509) % 512].clone());
    keys.check(&x.swap_rows(), |i| big[i ^ 512].clone());
    let dot: BigInt = big.iter().zip(&other).map(|(a, b)| a * b).sum();
    keys.check(&x.dot(&b), |_| dot.clone());
    let matrix: Vec<_> = b.chunks(9).take(5).collect();
    keys.check(&x.matrix_product(&matrix), |i| {
        matrix.get(i).map_or(BigInt::ZERO, |row| row.iter().zip(&big).map(|(m, a)| m * a).sum())
    });
    keys.check(&x.polynomial(&b[..8]), |i| {
        other[..8].iter().rfold(BigInt::ZERO, |high, c| high * &big[i] + c)
    });
    let last = x.switch_modulus().switch_modulus().switch_modulus();
    keys.check(&last.rotate(1), |i| big[i / 512 * 512 + (i + 1) % 512].clone());
    assert!(keys.1.compute(last.switch_modulus()).unwrap_err().to_string().contains("only one prime left"));
}

fn the_builders_depth_holds_and_spent_noise_is_an_error(device: &Device) {
    let keys = Keys::new(device, &Params::builder().depth(4).build().unwrap(), |_| Vec::new());
    let (public, mut budgets) = (keys.0.public_key().unwrap(), Vec::new());
    let mut values: Vec<_> = (0..16).map(|_| keys.1.load(&public.encrypt(&[2]).unwrap()).unwrap()).collect();
    while values.len() > 1 {
        budgets.push(keys.0.noise_budget(&keys.1.compute(&values[0]).unwrap()).unwrap());
        values = values.chunks(2).map(|pair| &pair[0] * &pair[1]).collect();
    }
    keys.check(&values[0], |i| if i == 0 { 65536.into() } else { BigInt::ZERO });
    assert!(budgets.windows(2).all(|pair| (20..36).contains(&(pair[0] - pair[1]))), "{budgets:?}");
    let spent = keys.1.compute((0..3).fold(values.remove(0), |x, _| &x * &x)).unwrap();
    assert!(
        matches!(keys.0.decrypt::<u64>(&spent), Err(Error::Exhausted(_)))
            && keys.0.noise_budget(&spent) == Ok(0)
    );
}

/// The primes are just under powers of two, so these factors take small noise round to small noise.
#[test]
fn noise_that_wraps_round_to_a_small_value_is_refused() {
    let keys = Keys::new(&CPU, &Params::builder().depth(2).build().unwrap(), |_| Vec::new());
    for (factor, mut x) in [(4096, keys.load(&[3])), (2, keys.load(&[3])), (2, keys.load(&[3]).compress())] {
        let (mut wanted, mut outcomes) = (3, Vec::new());
        for _ in 0..150 {
            (x, wanted) = (if factor == 2 { &x + &x } else { x * factor }, wanted * factor % 65537);
            let result = keys.1.compute(&x).unwrap();
            x = keys.1.load(&result).unwrap();
            outcomes.push(keys.0.decrypt::<u64>(&result).map(|slots| assert_eq!(slots[0], wanted)).is_ok());
        }
        assert!(outcomes[0] && !outcomes[149] && outcomes.is_sorted_by(|a, b| a >= b));
    }
}

#[test]
fn bad_parameters_say_what_would_work() {
    for (params, cause) in [
        (Params::builder().plain_modulus(65536).build(), "such as 65537"),
        (Params::builder().plain_modulus(0).build(), "cannot make slots"),
        (Params::builder().plain_modulus(u64::MAX).build(), "under 2^50"),
        (Params::builder().slots(65536).build(), "1 modulo 131072, such as 786433"),
        (Params::builder().depth(200).build(), "no ring holds a depth of 200"),
        (Params::from_bits(4096, &[40, 40], &[40], 65537), "use a ring of size 8192"),
        (Params::from_bits(4096, &[20], &[40], 65537), "no room for noise"),
    ] {
        let message = params.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let keys =
        Keys::new(&CPU, &Params::builder().plain_modulus(68_720_050_177).build().unwrap(), |_| Vec::new());
    assert!(
        keys.0
            .decrypt::<i32>(&keys.0.encrypt(&[1u64 << 32]).unwrap())
            .unwrap_err()
            .to_string()
            .contains("does not fit i32")
    );
}
