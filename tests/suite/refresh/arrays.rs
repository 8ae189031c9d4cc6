//! Arrays that refresh themselves, and the dry runs that foresee it.

use lockstep_fhe::ckks::{Array, Builder, ClientKey, Evaluator, Params, Tensor};
use lockstep_fhe::unstable::insecure_ring;

use super::{SLOTS, assert_refused, bootstraps, builder, reals};
use crate::common::{CPU, Numbers, size};

fn tensor(seed: u64, shape: &[usize]) -> Tensor {
    Tensor::new(shape, reals(seed, shape.iter().product(), 1.0)).unwrap()
}

/// Compares a computation with its dry run. Gives the bootstraps that were foreseen, and those in the result's past.
#[track_caller]
fn run(
    builder: Builder,
    inputs: &[&Tensor],
    tolerance: f64,
    computation: impl Fn(&[Array]) -> Array,
) -> [usize; 2] {
    let plan = insecure_ring(builder, 2 * SLOTS).dry_run(inputs, &computation).unwrap();
    let client = ClientKey::insecure_from_seed(plan.params(), 1);
    let server = Evaluator::new(&client.server_key_for(plan.rotations()), &CPU).unwrap();
    let load = |input: &&Tensor| server.load_array(&client.encrypt_array(input).unwrap()).unwrap();
    let result = server.compute(computation(&inputs.iter().map(load).collect::<Vec<_>>())).unwrap();
    let (found, wanted) = (client.decrypt_array(&result).unwrap(), &plan.outputs()[0]);
    assert_eq!(found.shape(), wanted.shape());
    let error = found.values().iter().zip(wanted.values()).fold(0.0, |most, (a, b)| (a - b).abs().max(most));
    assert!(error < tolerance, "{error}");
    [plan.bootstraps(), bootstraps(&result)]
}

/// The ring's transforms have periods of 8, 64 and 512.
#[test]
fn arrays_of_every_period_and_of_many_ciphertexts_keep_19_bits() {
    let shapes: [(&[usize], usize); 7] =
        [(&[], 1), (&[5], 1), (&[9], 1), (&[7, 8], 1), (&[65], 1), (&[3, 300], 3), (&[11, 512], 11)];
    for (few_keys, (shape, pieces)) in
        [false, true].into_iter().flat_map(|few| shapes.map(|shape| (few, shape)))
    {
        let builder = builder(1, 1.0).few_keys(few_keys);
        let counts = run(builder, &[&tensor(1, shape)], 2f64.powi(-19), |x| (&x[0] * 0.999).bootstrap());
        assert_eq!(counts, [pieces, pieces]);
    }
}

#[test]
fn an_array_that_is_mixed_and_saved_in_every_round_counts_each_bootstrap_once() {
    let client = ClientKey::insecure_from_seed(&super::small(builder(1, 1.0)), 1);
    let server = Evaluator::new(&client.server_key(), &CPU).unwrap();
    let round = |state, _| {
        let x = server.load_array(&state).unwrap();
        server.compute(((x.sum_axis(0) + &x) * 0.2).bootstrap()).unwrap()
    };
    let state = (0..5)
        .fold(client.encrypt_array(&Tensor::new(&[4, SLOTS], vec![0.5; 4 * SLOTS]).unwrap()).unwrap(), round);
    assert!(
        bootstraps(&state) == 20 && (client.decrypt_array(&state).unwrap().values()[7] - 0.5).abs() < 1e-5
    );
    assert_eq!(bootstraps(&server.compute(server.load_array(&state).unwrap().without_witness()).unwrap()), 0);
}

#[test]
fn a_mean_and_a_product_of_matrices_refresh_their_operands_and_not_their_sums() {
    let ones = Tensor::new(&[12, 20], vec![1.0; 240]).unwrap();
    let worn = |x: &Array| x * 0.999 * 0.999 * 0.999;
    run(builder(3, 1.0), &[&ones], 1e-5, |x| worn(&x[0]).mean());
    run(builder(3, 1.0), &[&ones], 1e-4, |x| worn(&x[0]).sum_axis(1));
    let vector = Tensor::from(vec![4.0; 20]);
    assert_eq!(run(builder(4, 4.0), &[&ones, &vector], 1e-3, |x| worn(&(&x[0] * 4.0)).matmul(&x[1])), [1, 1]);
}

#[test]
fn a_dry_run_refuses_a_value_outside_the_bound_and_makes_room_for_a_polynomial() {
    let input = Tensor::from(vec![1.5]);
    let powers = |x: &[Array]| (0..3).fold(x[0].clone(), |x, _| &x * &x);
    assert_refused(
        builder(2, 4.0).dry_run(&[&input], powers),
        "5.062e0 would be refreshed, outside the bound of 4",
    );
    assert_refused(Params::builder().dry_run(&[&input], |x| x[0].bootstrap()), "`bootstrapping(bound)`");
    let plan = builder(2, 2.0).dry_run(&[&input], |x| (&x[0] * 0.5).polynomial(&[0.1; 20]) * 0.5).unwrap();
    assert_eq!((plan.params().depth(), plan.bootstraps()), (5, 2));
}

#[test]
fn a_training_loop_takes_one_bootstrap_a_step() {
    let (records, labels) = (tensor(1, &[40, 5]), Tensor::from([0.0, 1.0].repeat(20)));
    let train = |x: &[Array]| {
        (0..30).fold(x[2].clone(), |weights, _| {
            let errors = x[0].matmul(&weights).sigmoid(-8.0..=8.0, 2e-3) - &x[1];
            weights - (errors.reshape(&[40, 1]) * &x[0]).mean_axis(0) * 2.0
        })
    };
    assert_eq!(run(builder(10, 8.0), &[&records, &labels, &vec![0.0; 5].into()], 1e-4, train), [29, 29]);
}

/// No step takes an element past 1.1.
fn step(choice: usize, x: &Array, y: &Array, square: &Tensor) -> Array {
    match choice {
        0 => x * y,
        1 => (x + y) * 0.5,
        2 => (y - x.transpose()) * 0.5,
        3 => x.matmul(square),
        4 => (x * 0.4).matmul(&(y * 0.4)),
        5 => (x - y.mean_axis(1)) * 0.5,
        6 => x.take(0, &[5, 0, 1, 1, 3, 2]),
        7 => x.tanh(-1.2..=1.2, 1e-2),
        8 => x.polynomial(&[0.25, 0.0, -0.5, 0.25]),
        9 => x.relu(-1.2..=1.2, 5e-2) * 0.9,
        10 => -x,
        _ => x.bootstrap(),
    }
}

#[test]
fn seeded_programs_are_refreshed_where_their_dry_runs_are() {
    let square = Tensor::new(&[6, 6], reals(9, 36, 1.0 / 6.0)).unwrap();
    for seed in 0..size(12, 300) {
        let mut numbers = Numbers::new(seed);
        let (depth, steps) =
            (1 + numbers.below(6), [(); 8].map(|()| (numbers.below(12), numbers.below(100))));
        let computation = |inputs: &[Array]| {
            let mut values = inputs.to_vec();
            for (choice, other) in steps {
                values.push(step(choice, &values[values.len() - 1], &values[other % values.len()], &square));
            }
            values.remove(values.len() - 1)
        };
        let inputs = [&tensor(seed, &[6, 6]), &tensor(!seed, &[6, 6])];
        let [foreseen, found] = run(builder(depth, 4.0), &inputs, 1e-4, computation);
        assert_eq!(foreseen, found, "seed {seed}: {steps:?}");
    }
}
