//! The integer operations, on big integers.

use lockstep_fhe::unstable::{BigInt, Operation, Role, Type};

/// The value of `ty` that has the same low bits.
pub fn wrap(ty: Type, value: BigInt) -> BigInt {
    let low = value & ((BigInt::from(1) << ty.bits()) - 1u32);
    if ty.is_signed() && low.bit(ty.bits() as u64 - 1) { low - (BigInt::from(1) << ty.bits()) } else { low }
}

/// The types of an operation's operands, with `more` further values, or pairs, if it takes a list. There are none if it is not
/// defined on the type.
pub fn operand_types(operation: Operation, ty: Type, more: usize) -> Option<Vec<Type>> {
    let count = match operation {
        Operation::FromLeBytes => ty.bits().div_ceil(8),
        Operation::FromBits => ty.bits(),
        _ => operation.roles().len() + more * operation.further_roles().len(),
    };
    let of = |role| match role {
        Role::Condition => Type::BOOL,
        Role::Amount if ty == Type::BOOL => Type::of::<u8>(),
        Role::Amount => ty.unsigned(),
        Role::Byte => Type::of::<u8>(),
        _ => ty,
    };
    let is_bytes = matches!(operation, Operation::SwapBytes | Operation::ToLeBytes | Operation::FromLeBytes);
    (!is_bytes || ty.bits().is_multiple_of(8)).then(|| operation.roles_of(count).unwrap().map(of).collect())
}

/// The results of an operation, with 0 and 1 for false and true.
pub fn expected(operation: Operation, ty: Type, x: &[BigInt]) -> Vec<BigInt> {
    let exact = (arithmetic(operation, ty, x).or_else(|| on_bits(operation, ty, x)))
        .unwrap_or_else(|| on_lists(operation, x));
    exact
        .into_iter()
        .zip(operation.results(ty, x.iter().map(|_| ty)))
        .map(|(value, ty)| wrap(ty, value))
        .collect()
}

fn flag(truth: bool) -> BigInt {
    u8::from(truth).into()
}

/// A power's low bits, and a power that fits a type only if the true one does, and has its sign.
fn powers(base: &BigInt, exponent: &BigInt, bits: usize) -> [BigInt; 2] {
    let small = u32::try_from(exponent.min(&(exponent % 2 + bits))).unwrap();
    [base.modpow(exponent, &(BigInt::from(1) << bits)), base.pow(small)]
}

/// The quotient and the remainder that pass a test, of those on either side of the true ratio.
fn rounded(a: &BigInt, b: &BigInt, toward_zero: BigInt, is_right: impl Fn(&BigInt) -> bool) -> Vec<BigInt> {
    let pairs = [0i32, 1, -1].map(|step| vec![&toward_zero + step, a - (&toward_zero + step) * b]);
    pairs
        .into_iter()
        .find(|pair| *b == BigInt::ZERO || (pair[1].magnitude() < b.magnitude() && is_right(&pair[1])))
        .unwrap()
}

fn arithmetic(operation: Operation, ty: Type, x: &[BigInt]) -> Option<Vec<BigInt>> {
    use Operation::*;
    let (bits, zero) = (ty.bits(), BigInt::ZERO);
    let [a, b, c] = [0, 1, 2].map(|i| x.get(i).unwrap_or(&zero));
    let fits = |value: &BigInt| wrap(ty, value.clone()) == *value;
    let overflowing = |exact: BigInt| vec![exact.clone(), flag(!fits(&exact))];
    let saturating = |exact: BigInt| vec![exact.clamp(ty.bounds().0, ty.bounds().1)];
    let divide = |a: &BigInt, b: &BigInt| {
        if *b != zero { a / b } else { BigInt::from(if *a < zero { 1 } else { -1 }) }
    };
    let quotient = || divide(a, b);
    let next_power = || (0..).map(|log| BigInt::from(1) << log).find(|power| power >= a).unwrap();
    let remainder = || if *b != zero { a % b } else { a.clone() };
    Some(match operation {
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
        AbsDiff => vec![(a - b).magnitude().clone().into()],
        Signum => vec![(a.cmp(&zero) as i8).into()],
        Midpoint => vec![(a + b) / 2],
        CarryingAdd => overflowing(a + b + c),
        BorrowingSub => overflowing(a - b - c),
        SaturatingMul => saturating(a * b),
        WideningMul | CarryingMul => vec![a * b + c, (a * b + c) >> bits],
        DivEuclid => rounded(a, b, quotient(), |rest| *rest >= zero),
        RemEuclid => rounded(a, b, quotient(), |rest| *rest >= zero).split_off(1),
        DivCeil => rounded(a, b, quotient(), |rest| rest * b <= zero),
        DivRemFloor => rounded(a, b, quotient(), |rest| rest * b >= zero),
        MulDiv | CheckedMulDiv => vec![divide(&(a * b), c), flag(*c != zero && fits(&divide(&(a * b), c)))],
        Pow | OverflowingPow => powers(a, b, bits)
            .into_iter()
            .zip([false, true])
            .map(|(power, is_flag)| if is_flag { flag(!fits(&power)) } else { power })
            .collect(),
        SaturatingPow => saturating(powers(a, b, bits)[1].clone()),
        Isqrt => vec![a.max(&zero).sqrt()],
        CheckedIlog2 => vec![if *a > zero { (a.bits() - 1).into() } else { BigInt::ZERO }, flag(*a > zero)],
        CheckedIlog10 => vec![(a.max(&zero).to_string().len() - 1).into(), flag(*a > zero)],
        CheckedNextPowerOfTwo => vec![next_power(), flag(fits(&next_power()))],
        IsPowerOfTwo => vec![flag(next_power() == *a)],
        _ => return None,
    })
}

fn on_bits(operation: Operation, ty: Type, x: &[BigInt]) -> Option<Vec<BigInt>> {
    use Operation::*;
    let (bits, zero) = (ty.bits(), BigInt::ZERO);
    let (a, b) = (&x[0], x.get(1).unwrap_or(&zero));
    let pattern = || wrap(ty.unsigned(), a.clone());
    let distance = || usize::try_from(b).unwrap_or(bits).min(bits);
    let turn = || usize::try_from(b % bits).unwrap();
    let parts = |width: usize| {
        (0..bits).step_by(width).map(|shift| a >> shift & BigInt::from((1 << width) - 1)).collect::<Vec<_>>()
    };
    let highest_first = |parts: &mut dyn Iterator<Item = &BigInt>, width: usize| {
        vec![parts.fold(BigInt::ZERO, |high, part| (high << width) + part)]
    };
    Some(match operation {
        WrappingShl => vec![a << turn()],
        WrappingShr => vec![a >> turn()],
        ReverseBits => highest_first(&mut parts(1).iter(), 1),
        SwapBytes => highest_first(&mut parts(8).iter(), 8),
        ToBits => parts(1),
        ToLeBytes => parts(8),
        FromBits => highest_first(&mut x.iter().rev(), 1),
        FromLeBytes => highest_first(&mut x.iter().rev(), 8),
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
        _ => return None,
    })
}

fn on_lists(operation: Operation, x: &[BigInt]) -> Vec<BigInt> {
    use Operation::*;
    let zero = BigInt::ZERO;
    let [a, b, c] = [0, 1, 2].map(|i| x.get(i).unwrap_or(&zero));
    let index_of =
        |wanted: Option<&BigInt>| vec![x.iter().position(|value| Some(value) == wanted).unwrap().into()];
    match operation {
        Clamp => vec![if a > c { c } else { a.max(b) }.clone()],
        Set => {
            let replaced = (0..).zip(&x[2..]).map(|(i, old)| if *a == i.into() { b } else { old }.clone());
            replaced.chain([flag(*a < (x.len() - 2).into())]).collect()
        }
        Contains => vec![flag(x[1..].contains(a))],
        Position => {
            vec![x[1..].iter().position(|value| value == a).unwrap_or(0).into(), flag(x[1..].contains(a))]
        }
        Argmax => index_of(x.iter().max()),
        Argmin => index_of(x.iter().min()),
        Sort | SortByKey => {
            let mut rows: Vec<_> = x.chunks(operation.roles().len()).collect();
            rows.sort_by_key(|row| &row[0]);
            rows.concat()
        }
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
    }
}

/// The position of a division's divisor, which must not be a clear zero.
pub fn divisor(operation: Operation) -> Option<usize> {
    let name = operation.name();
    (name.contains("div") || name.contains("rem")).then(|| operation.roles().len() - 1)
}
