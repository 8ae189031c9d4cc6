//! Whole jobs do the work that they should, and no more. Work is counted, since time depends on the machine.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use lockstep_fhe::ckks::{ClientKey, Evaluator, Fhe, Params, Tensor};
use lockstep_fhe::unstable::device_on;
use lockstep_fhe::{Device, Stored, bfv};

use crate::common::{CPU, Numbers, on_every_backend};
use crate::hooked::hooked;

on_every_backend!(prepared_operands_give_the_bytes_of_slices, bytes_do_not_depend_on_when_work_runs);

/// For each kind of call, how many there were and their jobs or rows.
type Counts = BTreeMap<String, [usize; 2]>;

struct Counted {
    client: ClientKey,
    server: Evaluator,
    counts: Arc<Mutex<Counts>>,
}

fn params(depth: usize) -> Params {
    Params::insecure_from_bits(1024, &[vec![60], vec![45; depth]].concat(), &[60, 60], 45).unwrap()
}

fn reals(seed: u64, count: usize) -> Vec<f64> {
    Numbers::new(seed).words(count).into_iter().map(|word| word as i64 as f64 / i64::MAX as f64).collect()
}

fn matrix(rows: usize, columns: usize) -> Vec<Vec<f64>> {
    (0..rows).map(|row| reals(row as u64, columns)).collect()
}

impl Counted {
    fn new(depth: usize, steps: &[isize]) -> Self {
        let counts = Arc::new(Mutex::new(Counts::new()));
        let shared = counts.clone();
        let device = device_on(hooked(move |name, jobs| {
            let mut counts = shared.lock().unwrap();
            let count = counts.entry(name.into()).or_default();
            *count = [count[0] + 1, count[1] + jobs];
            Ok(false)
        }));
        let client = ClientKey::insecure_from_seed(&params(depth), 1);
        Self {
            server: Evaluator::new(&client.server_key_with_rotations(steps), &device).unwrap(),
            client,
            counts,
        }
    }

    fn load(&self, seed: u64) -> Fhe {
        self.server.load(&self.client.encrypt(&reals(seed, 512)).unwrap()).unwrap()
    }

    fn count<O: lockstep_fhe::rlwe::Outputs<Params>>(&self, work: impl FnOnce() -> O) -> Counts {
        self.counts.lock().unwrap().clear();
        self.server.evaluate(work()).ok();
        self.counts.lock().unwrap().clone()
    }
}

fn launches(counts: &Counts) -> usize {
    ["sum_of_products", "ntt", "convert"]
        .iter()
        .filter_map(|name| counts.get(*name))
        .map(|count| count[0])
        .sum()
}

#[test]
fn a_sum_of_products_is_relinearised_and_rescaled_once() {
    let job = Counted::new(2, &[]);
    let values: Vec<_> = (0..128).map(|seed| job.load(seed)).collect();
    let dot = |count: usize| {
        values.chunks(2).take(count).map(|pair| &pair[0] * &pair[1]).reduce(|a, b| a + b).unwrap()
    };
    let [one, many] =
        [1, 64].map(|count| job.count(|| dot(count) * 3.0 + &values[0] * 0.5 - &values[1] + 1.5));
    assert_eq!((one["ntt"], one["convert"]), (many["ntt"], many["convert"]));
    assert!(launches(&many) < launches(&one) + 12, "{many:?}");
}

#[test]
fn one_launch_serves_every_value_that_is_ready() {
    let job = Counted::new(1, &[1]);
    let values: Vec<_> = (0..100).map(|seed| job.load(seed)).collect();
    for work in [|x: &Fhe| x * x, |x: &Fhe| x.rotate(1)] {
        let [one, hundred] = [1, 100]
            .map(|count| launches(&job.count(|| values[..count].iter().map(work).collect::<Vec<_>>())));
        assert!(hundred <= 4 * one, "{one} launches for one, and {hundred} for a hundred");
    }
}

#[test]
fn work_that_cannot_finish_is_not_started() {
    let job = Counted::new(4, &[1]);
    let x = job.load(1);
    for work in [
        |x: &Fhe| x.polynomial(&[0.5; 2000]),
        |x: &Fhe| x.approximate(f64::sin, -1.0..=1.0, 4095, 512),
        |x: &Fhe| x.compress().matrix_product(&matrix(64, 64)),
        |x: &Fhe| x.sum_slots(),
        |x: &Fhe| (0..5).fold(x.clone(), |x, _| &x * &x),
    ] {
        assert!(job.server.compute(work(&x)).is_err());
        assert_eq!(job.count(|| work(&x)), Counts::new());
    }
}

#[test]
fn a_prepared_matrix_is_uploaded_once_and_has_a_diagonal_for_each_row() {
    let job = Counted::new(2, &params(2).rotations_for_matrix(64, 64));
    let (x, prepared) = (job.load(1), job.server.prepare_matrix(&matrix(64, 64)).unwrap());
    let vector =
        job.server.load_array(&job.client.encrypt_array(&Tensor::from(reals(1, 64))).unwrap()).unwrap();
    // A full plaintext is a row. Eight limbs with a period of 64 share one, and there are five primes.
    assert_eq!(job.count(|| x.matrix_product(&prepared))["write"][1], 127);
    assert_eq!(job.count(|| prepared.matmul(&vector))["write"][1], 64 * 5 / 8);
    assert!(!job.count(|| (x.matrix_product(&prepared), prepared.matmul(&vector))).contains_key("write"));

    let band: Vec<Vec<f64>> =
        (0..64usize).map(|i| (0..64).map(|j| f64::from(i.abs_diff(j) <= 1)).collect()).collect();
    assert_eq!(job.count(|| x.matrix_product(&band))["write"][1], 3);
    let slots = job.server.prepare(&reals(2, 512)).unwrap();
    assert!(!job.count(|| &x * &slots + (&x + &slots)).contains_key("write"));
}

/// Loads keep work from waiting without end, so a stream's values are freed as it goes.
#[test]
fn a_long_chain_runs_or_is_dropped_without_recursion() {
    let job = Counted::new(1, &[]);
    let x = job.load(1);
    drop((0..8_000).fold(x.clone(), |sum, _| sum + &x));
    let sum = job.server.compute((0..40_000).fold(x.clone(), |sum, _| sum + &x)).unwrap();
    assert!((job.client.decrypt::<f64>(&sum).unwrap()[0] / reals(1, 1)[0] - 40_001.0).abs() < 1e-3);
}

fn prepared_operands_give_the_bytes_of_slices(device: &Device) {
    let client = ClientKey::insecure_from_seed(&params(3), 1);
    // The first release's steps for this matrix, which stored keys have.
    let server =
        Evaluator::new(&client.server_key_with_rotations(&[1, 2, 3, 4, 5, 6, 7, -21]), device).unwrap();
    let (values, rows) = (reals(1, 512), matrix(20, 30));
    let (x, short) = (server.load(&client.encrypt(&values).unwrap()).unwrap(), &values[..25]);
    let (slots, prepared) = (server.prepare(short).unwrap(), server.prepare_matrix(&rows).unwrap());
    let plain =
        server.compute([x.matrix_product(&rows), (&x * short).matrix_product(&rows) - short]).unwrap();
    for _ in 0..2 {
        let found = server
            .compute([x.matrix_product(&prepared), (&x * &slots).matrix_product(&prepared) - &slots])
            .unwrap();
        assert_eq!(found.map(|result| result.digest()), plain.clone().map(|result| result.digest()));
    }
    for (i, found) in client.decrypt::<f64>(&plain[1]).unwrap().into_iter().enumerate() {
        let product = rows.get(i).map_or(0.0, |row| row.iter().zip(short).map(|(m, x)| m * x * x).sum());
        assert!((found - product + short.get(i).unwrap_or(&0.0)).abs() < 1e-7, "slot {i}");
    }
    let stranger = Evaluator::new(&client.server_key(), device).unwrap().prepare(short).unwrap();
    assert!(server.compute(&x * &stranger).unwrap_err().to_string().contains("another evaluator"));
    assert!(server.prepare(&[f64::NAN]).is_err() && server.prepare_matrix(&[[f64::NAN]]).is_err());

    let params = bfv::Params::insecure_from_bits(1024, &[55; 3], &[60], 65537).unwrap();
    let client = bfv::ClientKey::insecure_from_seed(&params, 1);
    let server =
        bfv::Evaluator::new(&client.server_key_with_rotations(&params.rotations_for_matrix(2, 3)), device)
            .unwrap();
    let (x, slots) =
        (server.load(&client.encrypt(&[7; 1024]).unwrap()).unwrap(), server.prepare(&[1, 2, 3]).unwrap());
    let result =
        (&x * &slots + &slots).matrix_product(&server.prepare_matrix(&[[1, 1, 1], [0, -1, 2]]).unwrap());
    assert_eq!(
        client.decrypt::<i32>(&server.compute(result).unwrap()).unwrap(),
        [vec![48, 32], vec![0; 1022]].concat()
    );
}

fn bytes_do_not_depend_on_when_work_runs(device: &Device) {
    let client = ClientKey::insecure_from_seed(&params(3), 1);
    let (key, input) = (client.server_key_with_rotations(&[1, -2]), client.encrypt(&reals(1, 3)).unwrap());
    let run = |device: &Device, is_eager: bool| {
        let server = Evaluator::new(&key, device).unwrap();
        let step =
            |value: Fhe| if is_eager { server.evaluate(&value).map(|()| value).unwrap() } else { value };
        let reopened = Stored::from_bytes(&input.to_bytes().unwrap()).unwrap();
        let x = server.load(if is_eager { &reopened } else { &input }).unwrap();
        let sum = step(step(&x * &x) + step(&x * 0.3) + step(x.matrix_product(&matrix(2, 3)) * 1e-9));
        server.compute(step(step(&sum * &x) - step(sum.rotate(1)))).unwrap().digest()
    };
    assert_eq!([run(device, false), run(device, true)], [run(&CPU, false); 2]);
}
