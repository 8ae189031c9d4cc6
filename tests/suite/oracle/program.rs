//! Reads bytes as a program, and runs it under both plans and on plain integers. The fuzzer uses it too.

use std::sync::Arc;

use lockstep_fhe::tfhe::Plan;
use lockstep_fhe::unstable::{BigInt, Engine, Operation, Radix, Type};

use super::integers::{divisor, expected, operand_types, wrap};

/// What a program runs on.
pub trait Subject {
    /// The numbers that a value stands for at once.
    const INPUTS: usize;
    const WIDTHS: &[usize];
    /// A program stops at this many values.
    const VALUES: usize;
    fn load(&self, ty: Type, numbers: &[BigInt]) -> Radix;
    fn reveal(&self, value: &Radix) -> Vec<BigInt>;
}

struct Simulator(Arc<Engine>);

impl Subject for Simulator {
    const INPUTS: usize = 4;
    const WIDTHS: &[usize] = &[2, 4, 6, 8, 10, 16, 22, 46];
    const VALUES: usize = 100;

    fn load(&self, ty: Type, numbers: &[BigInt]) -> Radix {
        self.0.assume(ty, numbers).unwrap()
    }

    fn reveal(&self, value: &Radix) -> Vec<BigInt> {
        self.0.reveal(value).unwrap()
    }
}

/// A value, and what it should be for each input.
#[derive(Clone)]
struct Value(Radix, Vec<BigInt>);

struct Reader<'a>(std::slice::Iter<'a, u8>);

impl Reader<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next().map_or(0, |&byte| usize::from(byte) % bound)
    }

    fn ty(&mut self, widths: &[usize]) -> Type {
        format!("{}{}", ["u", "i"][self.below(2)], widths[self.below(widths.len())]).parse().unwrap()
    }

    fn number(&mut self, ty: Type) -> BigInt {
        let byte = BigInt::from(self.below(256) as i8);
        wrap(ty, [&byte >> 5, &byte << (ty.bits() - 1) >> 7, byte.pow(7), byte][self.below(4)].clone())
    }
}

/// Panics if any value differs from the oracle's, or a node outlives its values. Gives the values checked.
pub fn run(bytes: &[u8]) -> usize {
    let under = |plan: Plan| {
        let simulator = Simulator(Engine::simulator(plan, Simulator::INPUTS));
        let checked = run_on(&simulator, bytes);
        assert_eq!(simulator.0.footprint().0, 0);
        checked
    };
    under(Plan::Lean) + under(Plan::Shallow)
}

/// Panics if any value differs from the oracle's. Gives the values checked.
pub fn run_on<S: Subject>(subject: &S, bytes: &[u8]) -> usize {
    let mut reader = Reader(bytes.iter());
    let (mut values, mut ty) = (Vec::<Value>::new(), reader.ty(S::WIDTHS));
    let check = |Value(value, wanted): &Value| assert_eq!(&subject.reveal(value), wanted);
    while reader.0.len() > 0 && values.len() < S::VALUES {
        let operation = match reader.below(Operation::ALL.len() + 12).checked_sub(12) {
            Some(index) => Operation::ALL[index],
            None => [Operation::Add, Operation::Sub, Operation::Sum, Operation::Cast(reader.ty(S::WIDTHS))]
                [reader.below(4)],
        };
        let more = if operation.further_roles().is_empty() { 0 } else { reader.below(7) };
        let Some(types) = operand_types(operation, ty, more) else { continue };
        let mut operands = Vec::new();
        for (position, ty) in types.into_iter().enumerate() {
            let ty =
                if operation.name().ends_with("pow") && position == 1 { "u2".parse().unwrap() } else { ty };
            let (kind, number) = (reader.below(8), reader.number(ty));
            let earlier = values.iter().rev().filter(|value| value.0.ty() == ty).nth(reader.below(3));
            operands.push(match (kind, earlier) {
                (0, _) if !(divisor(operation) == Some(position) && number == BigInt::ZERO) => {
                    Value(Radix::clear(ty, &number), vec![number; S::INPUTS])
                }
                (0 | 1, _) => Value(Radix::trivial(ty, &number), vec![number; S::INPUTS]),
                (3.., Some(earlier)) => earlier.clone(),
                _ => {
                    let numbers: Vec<_> = (0..S::INPUTS).map(|_| reader.number(ty)).collect();
                    values.push(Value(subject.load(ty, &numbers), numbers));
                    values[values.len() - 1].clone()
                }
            });
        }
        let input = |i: usize| operands.iter().map(|operand| operand.1[i].clone()).collect::<Vec<_>>();
        let wanted: Vec<_> = (0..S::INPUTS).map(|i| expected(operation, ty, &input(i))).collect();
        let results =
            Radix::apply(operation, ty, &operands.iter().map(|operand| &operand.0).collect::<Vec<_>>());
        for (k, result) in results.into_iter().enumerate() {
            values.push(Value(result, wanted.iter().map(|wanted| wanted[k].clone()).collect()));
        }
        if let Operation::Cast(to) = operation {
            ty = to;
        }
        match (reader.below(8), reader.below(values.len())) {
            (0, index) => check(&values[index]),
            (1, index) => drop(values.remove(index)),
            _ => {}
        }
    }
    values.drain(..).rev().inspect(check).count()
}
