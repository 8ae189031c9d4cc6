//! Integer operations, through the public interface. Building the circuit is inside the time.
//!
//! Each repetition draws new numbers and encrypts them afresh, so it can reuse no bootstrap of an earlier one.

use std::time::Instant;

use lockstep_fhe::tfhe::Plan::{self, Lean, Shallow};
use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Plain, Program};

use super::{Numbers, Run};
use crate::terminal::{Outcome, fail};

/// The clear factor and divisor.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
const CLEAR_SHIFT: u32 = 13;

pub struct Case<'a> {
    pub client: &'a ClientKey,
    pub server: Evaluator,
    pub numbers: Numbers,
}

/// One repetition of a case.
pub type Circuit = fn(&mut Case<'_>) -> Outcome<Run>;

pub const CASES: &[(&str, Plan, Circuit)] = &[
    ("u64/div_rem", Shallow, |case| {
        let (a, b) = case.division_operands(64);
        case.time(&[a, b], |x| <[_; 2]>::from(x[0].div_rem(&x[1])).into(), &[a / b, a % b])
    }),
    ("i64/div_rem", Shallow, |case| {
        let (a, b) = case.division_operands(64);
        let (a, b) = (a as i64, if a % 2 == 0 { b as i64 } else { (b as i64).wrapping_neg() });
        case.time(
            &[a, b],
            |x| <[_; 2]>::from(x[0].div_rem(&x[1])).into(),
            &[a.wrapping_div(b), a.wrapping_rem(b)],
        )
    }),
    ("u8/div_rem", Shallow, |case| {
        let (a, b) = case.division_operands(8);
        let (a, b) = (a as u8, b as u8);
        case.time(&[a, b], |x| <[_; 2]>::from(x[0].div_rem(&x[1])).into(), &[a / b, a % b])
    }),
    ("u64/add", Shallow, |case| case.binary(|a, b| a + b, u64::wrapping_add)),
    ("u64/lt", Shallow, |case| case.binary(|a, b| a.lt(b), |a, b| a < b)),
    ("u64/eq", Shallow, |case| {
        // Two arbitrary numbers always differ, so a circuit that always said so would pass. These are equal half of the time,
        // and otherwise differ in one bit.
        let a = case.numbers.next();
        let b = a ^ 1u64.unbounded_shl((case.numbers.next() % 128) as u32);
        case.time(&[a, b], |x| vec![x[0].eq(&x[1])], &[a == b])
    }),
    ("u64/min", Shallow, |case| case.binary(|a, b| a.min(b), u64::min)),
    ("u64/select", Shallow, |case| {
        let (a, b, first) = (case.numbers.next(), case.numbers.next(), case.numbers.next() % 2 == 0);
        let condition = case.server.load(&case.client.encrypt(first))?;
        case.time(&[a, b], |x| vec![condition.select(&x[0], &x[1])], &[if first { a } else { b }])
    }),
    ("u64/mul", Shallow, |case| case.binary(|a, b| a * b, u64::wrapping_mul)),
    ("u64/mul_clear", Shallow, |case| case.binary(|a, _| a * GOLDEN, |a, _| a.wrapping_mul(GOLDEN))),
    ("u64/div_clear", Shallow, |case| case.binary(|a, _| a / GOLDEN, |a, _| a / GOLDEN)),
    ("u64/shl", Shallow, |case| {
        let (a, amount) = (case.numbers.next(), case.numbers.next() % 80);
        case.time(&[a, amount], |x| vec![&x[0] << &x[1]], &[a.unbounded_shl(amount as u32)])
    }),
    ("u64/rotl", Shallow, |case| case.binary(|a, b| a.rotate_left(b), |a, b| a.rotate_left(b as u32))),
    ("u64/shl_clear", Shallow, |case| case.binary(|a, _| a << CLEAR_SHIFT, |a, _| a << CLEAR_SHIFT)),
    ("transfer/1000", Lean, |case| case.transfers(1000)),
];

impl Case<'_> {
    /// Times a circuit from loaded operands to results on the device, and then checks them.
    fn time<T: Plain, U: Plain + PartialEq>(
        &self,
        operands: &[T],
        build: impl FnOnce(&[Fhe<T>]) -> Vec<Fhe<U>>,
        expected: &[U],
    ) -> Outcome<Run> {
        self.try_time(operands, |loaded| Ok(build(loaded)), expected)
    }

    /// The same for one run of a program.
    pub fn run<T: Plain + PartialEq>(&self, program: &Program, inputs: &[T], expected: &[T]) -> Outcome<Run> {
        self.try_time(inputs, |loaded| self.server.run(program, loaded), expected)
    }

    fn try_time<T: Plain, U: Plain + PartialEq>(
        &self,
        operands: &[T],
        build: impl FnOnce(&[Fhe<T>]) -> lockstep_fhe::Result<Vec<Fhe<U>>>,
        expected: &[U],
    ) -> Outcome<Run> {
        let loaded = operands.iter().map(|&operand| self.server.load(&self.client.encrypt(operand)));
        let loaded = loaded.collect::<Result<Vec<_>, _>>()?;
        let start = Instant::now();
        let results = build(&loaded)?;
        let cost = self.server.evaluate(&results)?;
        let time = start.elapsed();
        if cost.bootstraps == 0 || self.server.evaluate(&results)?.bootstraps > 0 {
            return fail("the circuit did not run within the time");
        }
        let found = self
            .server
            .compute(&results)?
            .iter()
            .map(|result| self.client.decrypt(result))
            .collect::<Result<Vec<_>, _>>()?;
        if found == expected { Ok(Run { time, cost }) } else { fail("the circuit gave a wrong result") }
    }

    fn binary<U: Plain + PartialEq>(
        &mut self,
        build: fn(&Fhe<u64>, &Fhe<u64>) -> Fhe<U>,
        clear: fn(u64, u64) -> U,
    ) -> Outcome<Run> {
        let (a, b) = (self.numbers.next(), self.numbers.next());
        self.time(&[a, b], |x| vec![build(&x[0], &x[1])], &[clear(a, b)])
    }

    /// A dividend, and a divisor of any length that is not zero.
    fn division_operands(&mut self, bits: u64) -> (u64, u64) {
        let [a, b, length] = [(); 3].map(|()| self.numbers.next());
        (a >> (64 - bits), (b >> (63 - length % bits)).max(1))
    }

    /// Moves an amount between two balances if the first covers it: compare, select, add, subtract.
    fn transfers(&mut self, count: usize) -> Outcome<Run> {
        let operands: Vec<u64> = (0..3 * count).map(|_| self.numbers.next() >> 1).collect();
        let clear = |&[from, to, amount]: &[u64; 3]| {
            if from >= amount { [from - amount, to + amount] } else { [from, to] }
        };
        let encrypted = |[from, to, amount]: &[Fhe<u64>; 3]| {
            let moved = from.ge(amount).select(amount, 0);
            [from - &moved, to + &moved]
        };
        let expected: Vec<_> = operands.as_chunks().0.iter().flat_map(clear).collect();
        self.time(&operands, |x| x.as_chunks().0.iter().flat_map(encrypted).collect(), &expected)
    }
}
