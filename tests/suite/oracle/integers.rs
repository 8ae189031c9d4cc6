//! The integer operations, on big integers.

use lockstep_fhe::unstable::{BigInt, Operation, Type};

/// The value of `ty` that has the same low bits.
pub fn wrap(ty: Type, value: BigInt) -> BigInt {
    let low = value & ((BigInt::from(1) << ty.bits()) - 1u32);
    if ty.is_signed() && low.bit(ty.bits() as u64 - 1) { low - (BigInt::from(1) << ty.bits()) } else { low }
}

/// The results of an operation, with 0 and 1 for false and true.
pub fn expected(operation: Operation, ty: Type, x: &[BigInt]) -> Vec<BigInt> {
    use Operation::*;
    let (bits, zero) = (ty.bits(), BigInt::ZERO);
    let (a, b) = (&x[0], x.get(1).unwrap_or(&zero));
    let flag = |truth: bool| BigInt::from(u8::from(truth));
    let fits = |value: &BigInt| wrap(ty, value.clone()) == *value;
    let overflowing = |exact: BigInt| vec![exact.clone(), flag(!fits(&exact))];
    let saturating = |exact: BigInt| vec![exact.clamp(ty.bounds().0, ty.bounds().1)];
    let quotient = || if *b != zero { a / b } else { BigInt::from(if *a < zero { 1 } else { -1 }) };
    let remainder = || if *b != zero { a % b } else { a.clone() };
    let pattern = || wrap(ty.unsigned(), a.clone());
    let distance = || usize::try_from(b).unwrap_or(bits).min(bits);
    let turn = || usize::try_from(b % bits).unwrap();
    let exact = match operation {
        Add => vec![a + b],
        Sub => vec![a - b],
        Mul => vec![a * b],
        Neg => vec![-a],
        Abs => vec![a.magnitude().clone().into()],
        Sum => vec![x.iter().sum()],
        OverflowingAdd => overflowing(a + b),
        OverflowingSub => overflowing(a - b),
        OverflowingMul => overflowing(a * b),
        SaturatingAdd => saturating(a + b),
        SaturatingSub => saturating(a - b),
        Div => vec![quotient()],
        Rem => vec![remainder()],
        DivRem => vec![quotient(), remainder()],
        CheckedDivRem => vec![quotient(), remainder(), flag(*b != zero && fits(&quotient()))],
        Shl => vec![a << distance()],
        Shr => vec![a >> distance()],
        Rotl => vec![pattern() << turn() | pattern() >> (bits - turn())],
        Rotr => vec![pattern() >> turn() | pattern() << (bits - turn())],
        And => vec![a & b],
        Or => vec![a | b],
        Xor => vec![a ^ b],
        Not => vec![!a],
        LeadingZeros => vec![(bits as u64 - pattern().bits()).into()],
        TrailingZeros => vec![pattern().trailing_zeros().unwrap_or(bits as u64).into()],
        CountOnes => vec![pattern().magnitude().count_ones().into()],
        CheckedIlog2 => vec![if *a > zero { (a.bits() - 1).into() } else { BigInt::ZERO }, flag(*a > zero)],
        Eq => vec![flag(a == b)],
        Ne => vec![flag(a != b)],
        Lt => vec![flag(a < b)],
        Le => vec![flag(a <= b)],
        Gt => vec![flag(a > b)],
        Ge => vec![flag(a >= b)],
        Min => vec![a.min(b).clone()],
        Max => vec![a.max(b).clone()],
        Select => vec![x[if *a != zero { 1 } else { 2 }].clone()],
        Get => {
            let found = usize::try_from(a).ok().and_then(|index| x[1..].get(index));
            vec![found.unwrap_or(&zero).clone(), flag(found.is_some())]
        }
        Cast(_) => vec![a.clone()],
        other => panic!("{other:?} has no oracle"),
    };
    exact.into_iter().zip(operation.results(ty)).map(|(value, ty)| wrap(ty, value)).collect()
}

/// Whether this is a division, whose clear divisor must not be zero.
pub fn divides(operation: Operation) -> bool {
    matches!(operation, Operation::Div | Operation::Rem | Operation::DivRem | Operation::CheckedDivRem)
}
