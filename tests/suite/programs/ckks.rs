//! CKKS's programs. Each result is refused, or is as near to the clear one as the scheme's own noise explains.

use lockstep_fhe::ckks::{Ciphertext, ClientKey, Evaluator, Fhe, Params, PublicKey};
use lockstep_fhe::{Error, Stored};

use super::{PER_KEY_SET, pick, tally};
use crate::common::{CPU, Numbers};

/// A clear slot, and a bound on the error that noise explains in it.
#[derive(Clone, Copy)]
struct Slot {
    value: f64,
    error: f64,
}

impl Slot {
    fn plus(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            error: self.error + other.error + 1e-15 * (self.value.abs() + other.value.abs()),
        }
    }

    fn times(self, other: Self) -> Self {
        let value = self.value * other.value;
        let error =
            self.value.abs() * other.error + other.value.abs() * self.error + self.error * other.error;
        Self { value, error: error + 1e-15 * value.abs() }
    }
}

#[derive(Clone)]
struct Value(Fhe, Vec<Slot>);

struct World {
    client: ClientKey,
    public: PublicKey,
    server: Evaluator,
    numbers: Numbers,
    /// The largest result that the builder has promised.
    largest: f64,
    /// Bounds on the error of one rescaling or key switch, and on a plaintext's rounding.
    noise: f64,
    rounding: f64,
    /// The kinds of step in the latest program, for a failure's message.
    steps: Vec<usize>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut numbers = Numbers::new(seed);
        let (scale, magnitude) =
            (pick(&mut numbers, &[30, 40, 40, 40, 50]), pick(&mut numbers, &[4, 20, 20, 40]));
        let builder = Params::builder().depth(numbers.below(5)).scale_bits(scale).magnitude_bits(magnitude);
        let params = builder.build().unwrap();
        let client = ClientKey::insecure_from_seed(&params, seed);
        let key = client.server_key_with_rotations(&[params.rotations_for_sums(), vec![3, -8]].concat());
        let (public, server) = (client.public_key().unwrap(), Evaluator::new(&key, &CPU).unwrap());
        let (slots, unit) = (params.slots() as f64, 0.5f64.powi(scale as i32));
        let largest = 2f64.powi(magnitude as i32);
        Self {
            client,
            public,
            server,
            numbers,
            largest,
            noise: 40.0 * slots * unit,
            rounding: 3.0 * slots.sqrt() * unit,
            steps: Vec::new(),
        }
    }

    fn real(&mut self) -> f64 {
        self.numbers.word() as i64 as f64 / i64::MAX as f64
    }

    /// A size from far under the scale to far over the magnitude, but most often 1.
    fn size(&mut self) -> f64 {
        let edge = self.largest;
        pick(
            &mut self.numbers,
            &[1.0, 1.0, 1.0, 1.0, 1.0, 6.0, 1e-3, 1e-9, 1e-14, edge.sqrt(), edge, 300.0 * edge],
        )
    }

    /// Arbitrary slots, equal ones, or a few of different sizes.
    fn slots(&mut self) -> Vec<f64> {
        let (count, size) = (self.client.params().slots(), self.size());
        match self.numbers.below(3) {
            0 => (0..count).map(|_| self.real() * size).collect(),
            1 => vec![self.real() * size; count],
            _ => (0..count).map(|i| if i < 3 { self.real() * self.size() } else { 0.0 }).collect(),
        }
    }

    fn fresh(&mut self) -> Value {
        let slots = self.slots();
        let ciphertext = if self.numbers.below(2) == 0 {
            self.client.encrypt(&slots)
        } else {
            self.public.encrypt(&slots)
        };
        let Ok(ciphertext) = ciphertext else { return self.fresh() };
        Value(
            self.server.load(&ciphertext).unwrap(),
            slots.into_iter().map(|value| Slot { value, error: self.noise }).collect(),
        )
    }

    fn step(&mut self, Value(x, a): &Value, earlier: &[Value]) -> Value {
        let (Value(y, b), word) = (&earlier[self.numbers.below(earlier.len())], self.numbers.word() as usize);
        let (slots, scalar, count) = (self.slots(), self.real() * self.size(), a.len());
        let (rounding, most) =
            (self.rounding, slots.iter().fold(0.0, |most: f64, slot| most.max(slot.abs())));
        let (exact, zero) = (|value: f64| Slot { value, error: 0.0 }, Slot { value: 0.0, error: self.noise });
        let each = |slot: &dyn Fn(usize) -> Slot| (0..count).map(|i| slot(i).plus(zero)).collect();
        // Changing a value's level multiplies it by a constant, which is rounded.
        let aligned = |slot: Slot| Slot { value: 1.0, error: rounding / 100.0 }.times(slot).plus(zero);
        // If all of a clear factor is small, it keeps its digits until later products use up the room for that.
        let (largest, has_later_products) = (self.largest, self.client.params().depth() > 1);
        let factor = |value: f64, most: f64, other: Slot| {
            let must_keep = other.value.abs() > largest && !has_later_products;
            let error =
                if must_keep { rounding.min(most / 1000.0).max(1e-3 / other.value.abs()) } else { rounding };
            Slot { value, error }.times(other)
        };
        // Each power and each coefficient of a polynomial has its own errors.
        let series = |coefficients: &[f64], x: Slot| {
            let powers =
                std::iter::successors(Some(exact(1.0)), |power| Some(aligned(power.times(aligned(x)))));
            powers
                .zip(coefficients)
                .fold(zero, |sum, (power, &c)| sum.plus(aligned(Slot { value: c, ..zero }.times(power))))
        };
        self.steps.push(self.numbers.below(16));
        match self.steps[self.steps.len() - 1] {
            0 => Value(x + y, each(&|i| aligned(a[i]).plus(aligned(b[i])))),
            1 => Value(y - x, each(&|i| aligned(b[i]).plus(aligned(a[i]).times(exact(-1.0))))),
            2 | 3 => Value(x * y, each(&|i| aligned(a[i]).times(aligned(b[i])))),
            4 => Value(x * x, each(&|i| a[i].times(a[i]))),
            5 => Value(x + scalar, each(&|i| a[i].plus(exact(scalar)))),
            6 => Value(x * scalar, each(&|i| factor(scalar, scalar.abs(), a[i]))),
            7 => Value(x - &slots, each(&|i| a[i].plus(exact(-slots[i])))),
            8 => Value(x * &slots, each(&|i| factor(slots[i], most, a[i]))),
            9 => {
                let step = [1, 3, -5, 100][word % 4];
                Value(
                    x.rotate(step).conjugate() * 3.0,
                    each(&|i| a[i.wrapping_add_signed(step) % count].plus(zero).times(exact(3.0))),
                )
            }
            10 => {
                let total = a.iter().fold(zero, |sum, slot| sum.plus(*slot).plus(zero));
                Value(x.sum_slots(), vec![total; count])
            }
            11 => Value(x.compress(), each(&|i| aligned(a[i]))),
            12 => {
                let reopen =
                    |bytes: Vec<u8>| self.server.load(&Ciphertext::from_bytes(&bytes).unwrap()).unwrap();
                Value(
                    self.server.compute(x).map_or(x.clone(), |result| reopen(result.to_bytes().unwrap())),
                    each(&|i| a[i]),
                )
            }
            13 => {
                let matrix: Vec<_> = slots.chunks(3).take(1 + word % 4).collect();
                let entry = |i: usize, j: usize| *matrix.get(i).and_then(|row| row.get(j)).unwrap_or(&0.0);
                let near = |i: usize| (count + i - matrix.len()..count + i + 3).map(|j| j % count);
                let dot = |i: usize| {
                    near(i).fold(zero, |sum, j| {
                        sum.plus(Slot { value: entry(i, j), error: rounding }.times(a[j].plus(zero)))
                    })
                };
                // Diagonals that repeat pass on a little of the noise in slots that are known to be zero.
                let in_zeros = a
                    .iter()
                    .filter(|slot| slot.value == 0.0)
                    .fold(0.0, |most: f64, slot| most.max(slot.error));
                Value(
                    x.matrix_product(&matrix),
                    each(&|i| dot(i).plus(Slot { value: 0.0, error: 12.0 * (in_zeros + zero.error) })),
                )
            }
            14 => {
                let coefficients: Vec<_> = slots.iter().take(2 + word % 6).copied().collect();
                Value(x.polynomial(&coefficients), each(&|i| series(&coefficients, a[i])))
            }
            _ => {
                // A cubic is its own approximation, outside the range too.
                let cubic = x.approximate(|x| x * x * x / 2.0, -1.0..=1.0, 3, count);
                Value(
                    cubic,
                    each(&|i| {
                        series(&[0.0, 0.0, 0.0, 0.5], a[i])
                            .plus(Slot { value: 0.0, ..series(&[1.0; 3], a[i]) })
                    }),
                )
            }
        }
    }

    fn outcome(&mut self) -> &'static str {
        self.steps.clear();
        let mut values = vec![self.fresh(), self.fresh()];
        for _ in 0..1 + self.numbers.below(3 * self.client.params().depth() + 3) {
            let next = self.step(&values[values.len() - 1], &values);
            // Most steps past the depth are left out, so that programs end at its edge.
            if self.server.evaluate(&next.0).is_ok() || self.numbers.below(12) == 0 {
                values.push(next);
            }
        }
        let Value(x, wanted) = &values[values.len() - 1];
        let is_in_range = values
            .iter()
            .flat_map(|value| &value.1)
            .all(|slot| slot.value.abs() + slot.error <= self.largest);
        let result = match self.server.compute(x) {
            Ok(result) => result,
            Err(error) if error.to_string().contains("is used up") => return "refused: past the depth",
            Err(error) if error.to_string().contains("very small constant") => {
                return "refused: a constant is too small";
            }
            Err(error) if error.to_string().contains("too large") || error.to_string().contains("spoil") => {
                return "refused: a constant is too large";
            }
            Err(error) => panic!("{error}"),
        };
        match self.client.decrypt::<f64>(&result) {
            Ok(found) => {
                let floor = 2f64.powi(-2 * self.client.params().scale_bits() as i32 / 5);
                let spoilt =
                    floor.min(wanted.iter().fold(0.0, |most: f64, slot| most.max(slot.value.abs())) * 1e-29);
                for (i, (found, slot)) in found.into_iter().zip(wanted).enumerate() {
                    let Slot { value, error } = *slot;
                    assert!(
                        (found - value).abs() <= error + spoilt,
                        "slot {i} is {found}, not {value} ± {error}, after {:?} with {:?}",
                        self.steps,
                        self.client.params()
                    );
                }
                if is_in_range { "right" } else { "right, past the magnitude" }
            }
            Err(Error::Exhausted(_)) if is_in_range => "refused: within the magnitude",
            Err(Error::Exhausted(_)) => "refused: past the magnitude",
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn none_is_wrong_in_silence() {
    let outcomes = tally("CKKS", |seed| {
        let mut world = World::new(seed);
        (0..PER_KEY_SET).map(|_| world.outcome()).collect()
    });
    let (total, count): (usize, _) =
        (outcomes.values().sum(), |name| outcomes.get(name).copied().unwrap_or(0));
    assert!(count("right") > total / 5 && count("refused: past the magnitude") > 0);
    assert!(count("refused: within the magnitude") <= total / 100);
}
