//! Arrays against a plain oracle, in dry runs and under encryption.

use lockstep_fhe::ckks::{
    Accuracy, Approximation, Array, ClientKey, EncryptedArray, Evaluator, Function, Params, Tensor,
};
use lockstep_fhe::{Device, Stored};

use crate::common::{CPU, Numbers, on_every_backend, size};

on_every_backend!(a_dry_run_gives_the_parameters_and_keys_that_a_computation_needs);

/// The tensor with an element for each index.
fn tensor(shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Tensor {
    let index = |flat: usize| {
        (0..shape.len())
            .map(|i| flat / shape[i + 1..].iter().product::<usize>() % shape[i])
            .collect::<Vec<_>>()
    };
    Tensor::new(shape, (0..shape.iter().product()).map(|flat| element(&index(flat))).collect::<Vec<_>>())
        .unwrap()
}

/// An element, with broadcasting.
fn at(x: &Tensor, index: &[usize]) -> f64 {
    let own = &index[index.len() - x.shape().len()..];
    x.values()[x.shape().iter().zip(own).fold(0, |flat, (length, i)| flat * length + i % length)]
}

fn with(index: &[usize], axis: usize, i: usize) -> Vec<usize> {
    [&index[..axis], &[i], &index[axis + 1..]].concat()
}

fn random(numbers: &mut Numbers, shape: &[usize]) -> Tensor {
    tensor(shape, |_| numbers.word() as i64 as f64 / i64::MAX as f64)
}

#[track_caller]
fn assert_near(found: &Tensor, wanted: &Tensor, tolerance: f64, what: &str) {
    assert_eq!(found.shape(), wanted.shape(), "{what}");
    for (found, wanted) in found.values().iter().zip(wanted.values()) {
        assert!(
            (found - wanted).abs() <= tolerance * wanted.abs().max(1.0),
            "{what}: {found} is not {wanted}"
        );
    }
}

/// A ring of 512 slots, so that small arrays span several ciphertexts.
struct Keys {
    client: ClientKey,
    server: Evaluator,
    numbers: Numbers,
}

impl Keys {
    fn new(depth: usize, seed: u64) -> Self {
        let params =
            Params::insecure_from_bits(1024, &[vec![60], vec![45; depth]].concat(), &[60; 4], 45).unwrap();
        let client = ClientKey::insecure_from_seed(&params, 1);
        let steps: Vec<_> = params.rotations_for_sums().into_iter().flat_map(|step| [step, -step]).collect();
        Self {
            server: Evaluator::new(&client.server_key_with_rotations(&steps), &CPU).unwrap(),
            client,
            numbers: Numbers::new(seed),
        }
    }

    fn load(&self, clear: &Tensor) -> Array {
        self.server.load_array(&self.client.encrypt_array(clear).unwrap()).unwrap()
    }

    fn fresh(&mut self, shape: &[usize]) -> (Array, Tensor) {
        let clear = random(&mut self.numbers, shape);
        (self.load(&clear), clear)
    }

    /// The result through a file. The sum of its squares shows whether its padding is zero.
    #[track_caller]
    fn check(&self, array: &Array, wanted: &Tensor, tolerance: f64, what: &str) {
        let result = self.server.compute(array).unwrap_or_else(|error| panic!("{what}: {error}"));
        let reopened = EncryptedArray::from_bytes(&result.to_bytes().unwrap()).unwrap();
        assert_near(&self.client.decrypt_array(&reopened).unwrap(), wanted, tolerance, what);
        let shifted = self.server.load_array(&reopened).unwrap() + 1.0;
        let total = tensor(&[], |_| wanted.values().iter().map(|x| x + 1.0).sum());
        let found = self.client.decrypt_array(&self.server.compute(shifted.sum()).unwrap()).unwrap();
        assert_near(&found, &total, tolerance * wanted.values().len() as f64, what);
    }

    fn length(&mut self) -> usize {
        [1, 2, 3, 4, 5, 8, 13, 33][self.numbers.below(8)]
    }

    /// A shape that broadcasts with another, and may have an axis more.
    fn partner(&mut self, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let mut whole: Vec<_> = shape
            .iter()
            .map(|&length| if length == 1 { 1 + self.numbers.below(3) } else { length })
            .collect();
        let mut own: Vec<_> = whole
            .iter()
            .zip(shape)
            .map(|(&length, &theirs)| if length == theirs && self.numbers.below(3) == 0 { 1 } else { length })
            .collect();
        if self.numbers.below(4) == 0 {
            own.insert(0, 3);
            whole.insert(0, 3);
        }
        (own, whole)
    }

    fn elementwise(&mut self, x: &Array, a: &Tensor) -> (Array, Tensor) {
        let (own, whole) = self.partner(a.shape());
        let (y, b) = self.fresh(&own);
        let (result, combine): (_, fn(f64, f64) -> f64) = match self.numbers.below(4) {
            0 => (x - y, |a, b| a - b),
            1 => (y * x, |a, b| a * b),
            2 => (&b - x, |a, b| b - a),
            _ => (x * &b, |a, b| a * b),
        };
        (result, tensor(&whole, |index| combine(at(a, index), at(&b, index))))
    }

    /// A product along the last axis or the one before it, with a clear or an encrypted matrix.
    fn matmul(&mut self, x: &Array, a: &Tensor) -> (Array, Tensor) {
        let (count, length, kind) = (a.shape().len(), self.length(), self.numbers.below(6));
        let is_left = kind % 2 == 0;
        let axis = count.saturating_sub(if is_left { 1 } else { 2 });
        let shared = a.shape()[axis];
        let (y, b) = self.fresh(&if is_left { [shared, length] } else { [length, shared] });
        let prepared =
            self.server.prepare_matrix(&b.values().chunks(b.shape()[1]).collect::<Vec<_>>()).unwrap();
        let result = match kind {
            0 => x.matmul(&y),
            1 => y.matmul(x),
            2 => x.matmul(&b),
            3 => b.matmul(x),
            4 => x.matmul(&prepared),
            _ => prepared.matmul(x),
        };
        let weight = |k: usize, i: usize| at(&b, &if is_left { [k, i] } else { [i, k] });
        (
            result,
            tensor(&with(a.shape(), axis, length), |index| {
                (0..shared).map(|k| at(a, &with(index, axis, k)) * weight(k, index[axis])).sum()
            }),
        )
    }

    fn step(&mut self, x: &Array, a: &Tensor) -> (&'static str, (Array, Tensor)) {
        let shape = a.shape();
        if shape.is_empty() {
            return ("elementwise", self.elementwise(x, a));
        }
        let axis = self.numbers.below(shape.len());
        let (length, from_end) = (shape[axis], axis as isize - shape.len() as isize);
        let start = self.numbers.below(length);
        match self.numbers.below(10) {
            0 | 1 => ("elementwise", self.elementwise(x, a)),
            2 | 3 => ("matmul", self.matmul(x, a)),
            4 => {
                let sums = tensor(&with(shape, axis, 1), |index| {
                    (0..length).map(|i| at(a, &with(index, axis, i))).sum::<f64>() / length as f64
                });
                (
                    "mean",
                    (
                        x.mean_axis(from_end),
                        Tensor::new(&[&shape[..axis], &shape[axis + 1..]].concat(), sums.values()).unwrap(),
                    ),
                )
            }
            5 => {
                let end = start + 1 + self.numbers.below(length - start);
                (
                    "slice",
                    (
                        x.slice(from_end, start..end),
                        tensor(&with(shape, axis, end - start), |index| {
                            at(a, &with(index, axis, index[axis] + start))
                        }),
                    ),
                )
            }
            6 => {
                let count = a.values().len();
                let factor = (1..=count)
                    .filter(|&factor| count.is_multiple_of(factor))
                    .nth(start % 3)
                    .unwrap_or(count);
                (
                    "reshape",
                    (
                        x.reshape(&[count / factor, factor]),
                        Tensor::new(&[count / factor, factor], a.values()).unwrap(),
                    ),
                )
            }
            7 => {
                let reversed = |index: &[usize]| index.iter().rev().copied().collect::<Vec<_>>();
                ("transpose", (x.transpose(), tensor(&reversed(shape), |index| at(a, &reversed(index)))))
            }
            8 => {
                let (y, b) = self.fresh(&with(shape, axis, 1 + start));
                let element = |index: &[usize]| {
                    if index[axis] < length {
                        at(a, index)
                    } else {
                        at(&b, &with(index, axis, index[axis] - length))
                    }
                };
                (
                    "concatenate",
                    (
                        Array::concatenate(&[x, &y], from_end),
                        tensor(&with(shape, axis, length + 1 + start), element),
                    ),
                )
            }
            _ => (
                "polynomial",
                (
                    x.polynomial(&[0.5, 0.0, 0.25]) / 2.0,
                    tensor(shape, |index| 0.25 + 0.125 * at(a, index).powi(2)),
                ),
            ),
        }
    }
}

#[test]
fn seeded_programs_equal_their_oracle() {
    let mut keys = Keys::new(9, 1);
    for program in 0..size(60, 1500) {
        let shape: Vec<_> = (0..1 + keys.numbers.below(3)).map(|_| keys.length()).collect();
        let ((mut x, mut a), mut what) = (keys.fresh(&shape), format!("program {program}: {shape:?}"));
        for _ in 0..3 {
            if a.values().len() <= 1200 {
                let name;
                (name, (x, a)) = keys.step(&x, &a);
                what += &format!(", {name} to {:?}", a.shape());
            }
        }
        keys.check(&x, &a, 1e-6, &what);
    }
}

#[test]
fn convolutions_equal_their_oracle() {
    let mut keys = Keys::new(1, 2);
    for (shape, kernel, stride, padding) in [
        (&[1, 5, 6][..], [2, 1, 3, 2], [1, 1], [0, 0]),
        (&[3, 8, 8], [4, 3, 3, 3], [1, 1], [1, 1]),
        (&[2, 2, 16, 9], [5, 2, 3, 3], [2, 2], [1, 1]),
        (&[3, 2, 7, 7], [1, 2, 1, 4], [3, 1], [2, 3]),
    ] {
        let ((x, a), weights, first) =
            (keys.fresh(shape), random(&mut keys.numbers, &kernel), shape.len() - 3);
        let side = |i: usize| (shape[first + 1 + i] + 2 * padding[i] - kernel[2 + i]) / stride[i] + 1;
        let wanted = tensor(&[&shape[..first], &[kernel[0], side(0), side(1)]].concat(), |index| {
            let taps = tensor(&kernel[1..], |tap| {
                let [y, x] =
                    [0, 1].map(|i| (index[first + 1 + i] * stride[i] + tap[1 + i]).wrapping_sub(padding[i]));
                let is_inside = y < shape[first + 1] && x < shape[first + 2];
                if is_inside {
                    at(&a, &[&index[..first], &[tap[0], y, x]].concat())
                        * at(&weights, &[&[index[first]], tap].concat())
                } else {
                    0.0
                }
            });
            taps.values().iter().sum()
        });
        keys.check(&x.conv2d(&weights, stride, padding), &wanted, 1e-7, &format!("{shape:?}"));
    }
}

#[test]
fn vectors_and_long_axes_multiply_as_in_numpy() {
    let mut keys = Keys::new(3, 3);
    let ((x, a), (y, b), (z, c)) = (keys.fresh(&[700]), keys.fresh(&[700]), keys.fresh(&[700, 3]));
    let dot = tensor(&[], |_| a.values().iter().zip(b.values()).map(|(a, b)| a * b).sum());
    for product in [x.matmul(&y), x.matmul(&b), b.matmul(&x)] {
        keys.check(&product, &dot, 1e-7, "dot");
    }
    keys.check(
        &x.matmul(&z),
        &tensor(&[3], |j| (0..700).map(|k| at(&a, &[k]) * at(&c, &[k, j[0]])).sum()),
        1e-7,
        "row",
    );
    let gram = tensor(&[3, 3], |ij| (0..700).map(|k| at(&c, &[k, ij[0]]) * at(&c, &[k, ij[1]])).sum());
    keys.check(&z.transpose().matmul(&z), &gram, 1e-7, "gram");
    let moved = z.reshape(&[1, 700, 3]).permute_axes(&[2, 0, 1]).take(2, &[699, 0, 699]);
    keys.check(
        &moved,
        &tensor(&[3, 1, 3], |index| at(&c, &[[699, 0, 699][index[2]], index[0]])),
        1e-7,
        "take",
    );
}

#[test]
fn the_usual_functions_keep_their_error_and_their_depth() {
    type Clear = fn(f64) -> f64;
    let functions: [(Function, f64, f64, Clear); 11] = [
        (Function::Inverse, 0.1, 10.0, f64::recip),
        (Function::Sqrt, 0.01, 4.0, f64::sqrt),
        (Function::InverseSqrt, 0.5, 50.0, |x| x.powf(-0.5)),
        (Function::Exp, -4.0, 3.0, f64::exp),
        (Function::Log, 0.2, 30.0, f64::ln),
        (Function::Sigmoid, -8.0, 8.0, |x| 1.0 / (1.0 + (-x).exp())),
        (Function::Tanh, -3.0, 5.0, f64::tanh),
        (Function::Relu, -0.01, 0.01, |x| x.max(0.0)),
        (Function::Relu, -5.0, 3.0, |x| x.max(0.0)),
        (Function::Sign(0.01), -3.0, 5.0, f64::signum),
        (Function::Step(0.01), -1.0, 1.0, |x| f64::from(x > 0.0)),
    ];
    for (function, start, end, f) in functions {
        let approximation = Approximation::new(function, start..=end, 1e-4).unwrap();
        println!(
            "| {function:?} | {start} to {end} | {:.0e} | {} |",
            approximation.error(),
            approximation.depth()
        );
        let gap = if let Function::Sign(gap) | Function::Step(gap) = function { gap } else { 0.0 };
        let points = |count: u32| {
            (0..=count)
                .map(move |i| start + (end - start) * f64::from(i) / f64::from(count))
                .filter(|x| x.abs() >= gap)
        };
        let worst = points(20_000).map(|x| (approximation.at(x) - f(x)).abs()).fold(0.0, f64::max);
        assert!(
            approximation.error() <= 1e-4 && worst <= 1.02 * approximation.error(),
            "{function:?}: {worst}"
        );

        let (keys, clear) =
            (Keys::new(approximation.depth(), 1), Tensor::from(points(37).collect::<Vec<_>>()));
        let result = keys.load(&clear).map(&approximation);
        keys.check(&result, &tensor(clear.shape(), |i| f(at(&clear, i))), 1.1e-4, &format!("{function:?}"));
        assert!(keys.server.compute(result * 0.5).unwrap_err().to_string().contains("used up"));
    }
    let mut keys = Keys::new(14, 4);
    let ((x, a), (y, b)) = (keys.fresh(&[5, 3]), keys.fresh(&[3]));
    keys.check(&x.max(&y, -1.0..=1.0, 1e-2), &tensor(&[5, 3], |i| at(&a, i).max(at(&b, i))), 1e-2, "max");
    keys.check(
        &x.gt(&b, -1.0..=1.0, 0.01, 1e-3),
        &tensor(&[5, 3], |i| f64::from(at(&a, i) > at(&b, i))),
        1e-3,
        "gt",
    );
    assert_eq!(
        Approximation::new(Function::Sign(0.1), -1.0..=1.0, Accuracy::Degree(105)).unwrap().depth(),
        8
    );
}

#[test]
fn a_map_with_too_many_diagonals_is_refused() {
    const LENGTH: usize = 1 << 18;
    let mut numbers = Numbers::new(1);
    // Nearly every random index has a diagonal of its own.
    let indices: Vec<_> = (0..LENGTH).map(|_| (numbers.word() >> 32) as usize % LENGTH).collect();
    let outcome = Params::builder().dry_run(&[&Tensor::from(vec![1.0; LENGTH])], |x| x[0].take(0, &indices));
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains("more diagonals than the limit"), "{message}");
}

#[test]
fn mistakes_name_their_operation_and_their_cause() {
    let mut keys = Keys::new(1, 5);
    let ((x, a), (y, _)) = (keys.fresh(&[2, 3]), keys.fresh(&[4]));
    for (mistake, cause) in [
        (&x + &y, "`add`: the shapes [2, 3] and [4] do not broadcast"),
        (x.matmul(&x).sum(), "`matmul`: matrices of the shapes [2, 3] and [2, 3]"),
        (x.sum().matmul(&a), "cannot be multiplied"),
        (x.sum_axis(-3), "has no axis -3"),
        (x.slice(0, 1..3), "passes the 2 elements"),
        (x.take(0, &[]), "needs an element"),
        (x.reshape(&[usize::MAX, 4]), "cannot have the shape"),
        (x.permute_axes(&[0, 0]), "each of 2 axes once"),
        (Array::concatenate(&[&x, &y], 0), "differ in more than axis 0"),
        (Array::concatenate(&[], 0), "at least one"),
        (x.conv2d(&a, [1, 1], [0, 0]), "needs images"),
        (x.log(-1.0..=1.0, 1e-3), "`log`: Log is not defined"),
        (x.sigmoid(-8.0..=8.0, 1e-4), "`sigmoid`: it takes 6 levels"),
        (x.sign(-1.0..=1.0, 0.0, 1e-3), "needs a gap"),
        (&x / 0.0, "not a finite number"),
        (&x * &x * &x, "`mul`: the depth of 1 is used up"),
        (&x * Keys::new(1, 5).load(&a), "another evaluator"),
    ] {
        let message = keys.server.compute(mistake).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(
        Tensor::new(&[2, 2], [1.0]).is_err() && keys.client.encrypt_array(&Tensor::from(Vec::new())).is_err()
    );
    let outside = Params::builder().dry_run(&[&a], |x| (&x[0] + 5.0).sqrt(1.0..=2.0, 1e-3)).unwrap_err();
    assert!(outside.to_string().starts_with("`sqrt`: the element at [0, 0] is"), "{outside}");
}

fn a_dry_run_gives_the_parameters_and_keys_that_a_computation_needs(device: &Device) {
    let mut numbers = Numbers::new(6);
    let [rows, weights] = [[1500, 6], [6, 3]].map(|shape| random(&mut numbers, &shape));
    let computation = |x: &[Array]| {
        [
            (x[0].matmul(&weights) + 1.0).mean_axis(1).tanh(-3.0..=4.0, Accuracy::Degree(3)),
            (&x[0] + 1e4).sum(),
        ]
    };
    let plan = Params::builder().dry_run(&[&rows], computation).unwrap();
    assert_eq!((plan.depth(), plan.params().depth()), (5, 5));
    assert!((8e7..1e8).contains(&plan.largest()));

    let client = ClientKey::insecure_from_seed(plan.params(), 1);
    let server = Evaluator::new(&client.server_key_for(plan.rotations()), device).unwrap();
    let x = server.load_array(&client.public_key().unwrap().encrypt_array(&rows).unwrap()).unwrap();
    let [plain, transposed] = server.compute([x.clone(), x.transpose()]).unwrap();
    assert_ne!(plain.digest(), transposed.digest());
    for (result, wanted) in server.compute(computation(&[x])).unwrap().iter().zip(plan.outputs()) {
        assert_near(&client.decrypt_array(result).unwrap(), wanted, 1e-5, "plain");
        let flooded = client.decrypt_array_with_flooding(result, 1e-3).unwrap();
        assert_near(&flooded, wanted, 1e-2, "flooded");
        assert_ne!(flooded, client.decrypt_array(result).unwrap());
    }
}
