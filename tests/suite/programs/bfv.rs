//! BFV's programs. Each result is exact or refused, its noise is under its bound, and what was promised is never refused.

use lockstep_fhe::bfv::{Ciphertext, ClientKey, Evaluator, Fhe, NoiseBound, Params, PublicKey};
use lockstep_fhe::unstable::measured_budget;
use lockstep_fhe::{Error, Stored};

use super::{PER_KEY_SET, pick, tally};
use crate::common::{CPU, Numbers};

#[derive(Clone)]
struct Value(Fhe, Vec<u64>);

struct World {
    client: ClientKey,
    public: PublicKey,
    server: Evaluator,
    numbers: Numbers,
    t: u64,
    /// The products that the parameters are meant for, and whether the builder has promised them.
    depth: usize,
    is_built: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut numbers = Numbers::new(seed);
        let t = pick(&mut numbers, &[65537, 65537, 786_433, 998_244_353, 68_720_050_177]);
        let (depth, is_built) = (numbers.below(4), seed.is_multiple_of(4));
        let params = if is_built {
            Params::builder().depth(depth.min(2)).plain_modulus(t).build().unwrap()
        } else {
            let needed = (t.ilog2() + 12) * (depth as u32 + 1) + numbers.below(30) as u32;
            let bits = pick(&mut numbers, &[30, 41, 52, 60]);
            let p_bits = vec![pick(&mut numbers, &[bits, 60]); 1 + numbers.below(2)];
            Params::insecure_from_bits(1024, &vec![bits; needed.div_ceil(bits) as usize], &p_bits, t).unwrap()
        };
        let client = ClientKey::insecure_from_seed(&params, seed);
        let key = client.server_key_with_rotations(&[params.rotations_for_sums(), vec![3, -8]].concat());
        let (public, server) = (client.public_key().unwrap(), Evaluator::new(&key, &CPU).unwrap());
        Self {
            client,
            public,
            server,
            numbers,
            t,
            depth: if is_built { depth.min(2) } else { depth },
            is_built,
        }
    }

    fn mul(&self, a: u64, b: u64) -> u64 {
        (u128::from(a) * u128::from(b) % u128::from(self.t)) as u64
    }

    /// Arbitrary slots, a few small ones, or equal ones.
    fn slots(&mut self) -> Vec<u64> {
        let (count, first) = (self.client.params().slots(), self.numbers.word() % self.t);
        match self.numbers.below(3) {
            0 => self.numbers.words(count).into_iter().map(|word| word % self.t).collect(),
            1 => (0..count as u64).map(|i| if i < 3 { i + 1 } else { 0 }).collect(),
            _ => vec![first; count],
        }
    }

    fn fresh(&mut self) -> Value {
        let slots = self.slots();
        let ciphertext = if self.numbers.below(2) == 0 {
            self.client.encrypt(&slots)
        } else {
            self.public.encrypt(&slots)
        };
        Value(self.server.load(&ciphertext.unwrap()).unwrap(), slots)
    }

    fn sum(&self, Value(x, a): &Value, Value(y, b): &Value) -> Value {
        Value(x + y, a.iter().zip(b).map(|(a, b)| (a + b) % self.t).collect())
    }

    fn rotate(Value(x, a): &Value, step: isize) -> Value {
        let row = a.len() / 2;
        Value(
            x.rotate(step),
            (0..a.len()).map(|i| a[i / row * row + i.wrapping_add_signed(step) % row]).collect(),
        )
    }

    fn swap(Value(x, a): &Value) -> Value {
        Value(x.swap_rows(), (0..a.len()).map(|i| a[i ^ (a.len() / 2)]).collect())
    }

    /// A sum of slots, by its method or by hand.
    fn total(&mut self, value: &Value) -> Value {
        if self.numbers.below(2) == 0 {
            let total = value.1.iter().fold(0, |sum, slot| (sum + slot) % self.t);
            return Value(value.0.sum_slots(), vec![total; value.1.len()]);
        }
        let steps = self.client.params().rotations_for_sums().into_iter();
        let rows = steps.fold(value.clone(), |sum, step| self.sum(&sum, &Self::rotate(&sum, step)));
        self.sum(&rows, &Self::swap(&rows))
    }

    /// One product: a square, or with an earlier value or a plaintext.
    fn product(&mut self, Value(x, a): &Value, earlier: &[Value]) -> Value {
        let (product, b) = match self.numbers.below(4) {
            0 => (x * x, a.clone()),
            1 => {
                let slots = self.slots();
                (x * &slots, slots)
            }
            _ => {
                let Value(y, b) = &earlier[self.numbers.below(earlier.len())];
                (x * y, b.clone())
            }
        };
        Value(product, a.iter().zip(b).map(|(&a, b)| self.mul(a, b)).collect())
    }

    /// A step that the builder does not count.
    fn other(&mut self, value: &Value, earlier: &[Value]) -> Value {
        let (Value(x, a), t, word) = (value, self.t, self.numbers.word());
        let each = |slot: &dyn Fn(u64) -> u64| a.iter().map(|&a| slot(a) % t).collect();
        match self.numbers.below(13) {
            0 => self.sum(value, &earlier[word as usize % earlier.len()]),
            1 => (0..word % 24).fold(value.clone(), |x, _| self.sum(&x, &x)),
            2 => Self::rotate(value, pick(&mut self.numbers, &[1, 3, -5, 100])),
            3 => self.sum(value, &Self::swap(value)),
            4 => Value(word % t - x, each(&|a| word % t + t - a)),
            5 => {
                let factor = pick(&mut self.numbers, &[2, 4096, t / 2, word % t]);
                Value(x * factor, a.iter().map(|&a| self.mul(a, factor)).collect())
            }
            6 => {
                let slots = self.slots();
                Value(
                    x - &self.server.prepare(&slots).unwrap(),
                    a.iter().zip(slots).map(|(a, b)| (a + t - b) % t).collect(),
                )
            }
            7 => Value(x.compress(), a.clone()),
            8 => Value(
                Some(x.switch_modulus()).filter(|y| y.noise_bound().is_ok()).unwrap_or(x.clone()),
                a.clone(),
            ),
            9 => {
                let bytes = self.server.compute(x).unwrap().to_bytes().unwrap();
                let reopened = self.server.load(&Ciphertext::from_bytes(&bytes).unwrap()).unwrap();
                assert_eq!(reopened.noise_bound(), x.noise_bound());
                Value(reopened, a.clone())
            }
            10 => {
                let matrix: Vec<_> = (0..1 + word % 6).map(|_| self.slots()[..5].to_vec()).collect();
                let dot =
                    |row: &Vec<u64>| row.iter().zip(a).fold(0, |sum, (&m, &a)| (sum + self.mul(m, a)) % t);
                Value(x.matrix_product(&matrix), (0..a.len()).map(|i| matrix.get(i).map_or(0, dot)).collect())
            }
            11 => {
                let coefficients = self.slots()[..1 + word as usize % 5].to_vec();
                Value(
                    x.polynomial(&coefficients),
                    each(&|a| coefficients.iter().rfold(0, |high, c| (self.mul(high, a) + c) % t)),
                )
            }
            _ => self.total(value),
        }
    }

    /// The depth and one sum of slots, in any order. Unless it keeps to that promise, it has other steps too.
    fn program(&mut self, keeps_promise: bool) -> Value {
        let depth = self.depth + usize::from(!keeps_promise && self.numbers.below(6) == 0);
        let (mut values, sum_at) = (vec![self.fresh(), self.fresh()], self.numbers.below(depth + 1));
        let mut value = values[0].clone();
        for level in 0..=depth {
            while !keeps_promise && self.numbers.below(3) == 0 {
                value = self.other(&value, &values);
            }
            if level == depth && self.numbers.below(2) == 0 {
                value.0 = value.0.compress();
            }
            if level == sum_at && (keeps_promise || self.numbers.below(2) == 0) {
                value = self.total(&value);
            }
            values.push(value.clone());
            if level < depth {
                value = self.product(&value, &values);
            }
        }
        value
    }

    fn outcome(&mut self) -> &'static str {
        let keeps_promise = self.is_built && self.numbers.below(2) == 0;
        let Value(x, wanted) = self.program(keeps_promise);
        let result = self.server.compute(x).unwrap();
        let measured = measured_budget(&self.client, &result).unwrap();
        match (self.client.decrypt::<u64>(&result), result.noise_bound()) {
            (Ok(found), bound) => {
                assert!(found == wanted, "wrong in silence");
                // The measured budget counts to a quarter and the bound to a half, and both round down.
                assert!(!matches!(bound, NoiseBound::Within { bits_left, .. } if bits_left > measured + 1));
                if keeps_promise { "right, as promised" } else { "right" }
            }
            (Err(Error::Exhausted(_)), NoiseBound::Passed { .. }) if !keeps_promise => {
                if measured > 0 {
                    "refused, with noise that looks small"
                } else {
                    "refused"
                }
            }
            (Err(error), bound) => panic!("{error}, with {bound:?} and {:?}", self.client.params()),
        }
    }
}

#[test]
fn none_is_wrong_in_silence() {
    let outcomes = tally("BFV", |seed| {
        let mut world = World::new(seed);
        (0..PER_KEY_SET).map(|_| world.outcome()).collect()
    });
    let total: usize = outcomes.values().sum();
    assert!(
        outcomes["right"] > total / 4
            && outcomes["right, as promised"] > 0
            && outcomes["refused"] > total / 20
    );
}
