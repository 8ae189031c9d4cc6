//! Compiles arbitrary code, and holds the program to the unoptimised circuit. Then damages its file, and runs whatever opens.

use arbitrary::Arbitrary;
use lockstep_fhe::tfhe::dynamic::{Clear, Dynamic, Operation, Simulator, Type};
use lockstep_fhe::tfhe::{Fhe, Plan, Program};
use lockstep_fhe::unstable::BigInt;
use lockstep_fhe::{Error, Stored};

use crate::oracle::format::Parts;
use crate::oracle::integers::{operand_types, wrap};

const TYPES: [&str; 7] = ["bool", "u8", "u8", "i8", "u4", "i6", "u16"];

#[derive(Arbitrary, Debug)]
struct Step {
    operation: u8,
    /// For each operand, a constant or how far back to look.
    operands: [u8; 4],
    is_output: bool,
}

#[derive(Arbitrary, Debug)]
struct Input {
    is_shallow: bool,
    ty: u8,
    seed: u16,
    /// Words of the file's body, and what to set them to.
    damage: [(u16, u32); 2],
    steps: [Step; 24],
}

fn ty(index: u8) -> Type {
    TYPES[usize::from(index) % TYPES.len()].parse().unwrap()
}

fn number(ty: Type, value: BigInt) -> Clear {
    Clear::from_signed_le_bytes(ty, &wrap(ty, value).to_signed_bytes_le()).unwrap()
}

/// Most steps are of the kinds that the passes rewrite.
fn operation(step: &Step) -> Operation {
    use Operation::*;
    let rewritten =
        [And, Or, Xor, Xor, Xor, Not, Add, Sub, Max, Shl, Shr, Rotl, Select, Eq, Mul, ToBits, FromBits];
    match usize::from(step.operation) {
        index @ ..160 => rewritten[index % rewritten.len()],
        160..176 => Cast(ty(step.operands[1])),
        index => Operation::ALL[index % Operation::ALL.len()],
    }
}

/// The outputs of the input's code, which gets its own inputs from `input`.
fn code(input: &Input, mut load: impl FnMut(Type) -> Fhe<Dynamic>) -> Vec<Fhe<Dynamic>> {
    let (mut values, mut outputs, mut own) = (Vec::<Fhe<Dynamic>>::new(), Vec::new(), ty(input.ty));
    for step in &input.steps {
        let operation = operation(step);
        let types =
            operand_types(operation, own, 1).filter(|types| operation.result_types(own, types).is_ok());
        let mut operand = |(position, (&ty, &choice)): (usize, (&Type, &u8))| {
            let is_amount =
                position == 1 && matches!(operation, Operation::Shl | Operation::Shr | Operation::Rotl);
            match values.iter().rev().filter(|value| value.ty() == ty).nth(usize::from(choice) % 6) {
                _ if choice >= if is_amount { 32 } else { 224 } => {
                    number(ty, (i32::from(choice) % 11 - 1).into()).to_trivial()
                }
                Some(earlier) => earlier.clone(),
                None => {
                    values.push(load(ty));
                    values[values.len() - 1].clone()
                }
            }
        };
        let Some(types) = types.filter(|_| !operation.name().ends_with("pow") || own.bits() <= 6) else {
            own = ty(step.operands[0]);
            continue;
        };
        let operands: Vec<_> =
            types.iter().zip(step.operands.iter().cycle()).enumerate().map(&mut operand).collect();
        let mut results = operation.apply(own, &operands);
        if let Ok(byte) = results[0].clone().into_typed::<u8>()
            && step.operands[3] < 24
        {
            let factor = step.operands[2];
            results.push(
                byte.map(|x| if factor % 2 == 0 { x ^ x.rotate_left(3) ^ factor } else { x / factor })
                    .into_dynamic(),
            );
        }
        if matches!(operation, Operation::Cast(_) | Operation::ToBits) {
            own = results[0].ty();
        }
        outputs.extend(results.iter().filter(|_| step.is_output && step.operands[3] % 4 == 0).cloned());
        values.extend(results);
    }
    outputs.into_iter().chain(values.pop()).collect()
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    let (plan, mut builder) = (if input.is_shallow { Plan::Shallow } else { Plan::Lean }, Program::builder());
    let mut count = 0;
    let outputs = code(&input, |ty| {
        count += 1;
        if count % 5 == 4 { builder.dynamic_clear_input(ty) } else { builder.dynamic_input(ty) }
    });
    let file = builder.compile(outputs, plan).unwrap().to_bytes().unwrap();
    let program = Program::from_bytes(&file).unwrap();
    let inputs = |program: &Program, round: u64| -> Vec<Clear> {
        let word = |i: u64| {
            (i + 64 * round + 1024 * u64::from(input.seed) + 1)
                .wrapping_mul(0x9E37_79B9_7F4A_7C15)
                .wrapping_pow(3)
                >> 40
        };
        (0..).zip(program.inputs()).map(|(i, (ty, _))| number(ty, word(i).into())).collect()
    };
    for round in 0..4 {
        let (simulator, numbers) = (Simulator::new(plan), inputs(&program, round));
        let mut next = numbers.iter();
        let plain = code(&input, |_| simulator.load(next.next().unwrap()).unwrap());
        let expected: Vec<_> = plain.iter().map(|value| simulator.compute(value).unwrap()).collect();
        assert_eq!(program.simulate::<Vec<Clear>>(&numbers), Ok(expected), "{input:?}");
    }

    let mut parts = Parts::of(&file);
    let words = parts.body.as_chunks_mut::<4>().0;
    for (at, value) in input.damage {
        let count = words.len().max(1);
        words
            .iter_mut()
            .skip(usize::from(at) % count)
            .take(1)
            .for_each(|word| *word = (value >> (value % 32)).to_le_bytes());
    }
    match Program::from_bytes(&parts.sealed()) {
        Ok(damaged) => {
            assert!(
                damaged.to_bytes().unwrap() == parts.sealed()
                    && damaged.to_string().lines().count() >= damaged.cost().bootstraps
            );
            assert!(matches!(
                damaged.simulate::<Vec<Clear>>(inputs(&damaged, 0)),
                Ok(_) | Err(Error::Invalid(_))
            ));
        }
        Err(error) => assert!(matches!(error, Error::Format(_)), "{error}"),
    }
}
