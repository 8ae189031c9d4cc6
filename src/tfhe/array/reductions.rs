//! Operations along an axis: reductions, running reductions and sorting.

use super::elementwise::{cast, first_result};
use super::{Array, Dense};
use crate::shape::flat;
use crate::tfhe::radix::{Operation, Radix, Type};
use crate::{Error, Result};

/// NumPy's type for positions and for counts of booleans.
const INDEX: Type = Type::unchecked(64, true);

/// A way to make one element of many, for [`Array::reduce`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, in at least 64 bits.
    Sum,
    /// The product, in at least 64 bits.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The bits that all have.
    And,
    /// The bits that any has.
    Or,
    /// The bits that an odd number have.
    Xor,
    /// The first position of the least, as an `i64`.
    Argmin,
    /// The first position of the greatest, as an `i64`.
    Argmax,
}

impl Reduction {
    fn operation(self) -> Operation {
        match self {
            Self::Sum => Operation::Add,
            Self::Product => Operation::Mul,
            Self::Min => Operation::Min,
            Self::Max => Operation::Max,
            Self::And => Operation::And,
            Self::Or => Operation::Or,
            Self::Xor => Operation::Xor,
            Self::Argmin => Operation::Argmin,
            Self::Argmax => Operation::Argmax,
        }
    }

    fn result_type(self, ty: Type) -> Type {
        match self {
            Self::Argmin | Self::Argmax => INDEX,
            Self::Sum | Self::Product if ty == Type::BOOL => INDEX,
            Self::Sum | Self::Product => Type::unchecked(ty.bits().max(64), ty.is_signed()),
            _ => ty,
        }
    }

    /// The narrowest type in which the reduction of `count` elements can be worked out, and then cast to its own.
    fn working_type(self, ty: Type, count: usize) -> Type {
        let bits = match self {
            Self::Sum => ty.bits() + count.next_power_of_two().ilog2() as usize,
            Self::Product => ty.bits() * count,
            _ => return ty,
        };
        Type::unchecked(bits.max(2).next_multiple_of(2).min(self.result_type(ty).bits()), ty.is_signed())
    }

    /// The reduction of no elements, if it has one.
    fn identity(self, ty: Type) -> Option<Radix> {
        let number = |number: u8| Radix::trivial(self.result_type(ty), &number.into());
        match self {
            Self::Sum | Self::Or | Self::Xor => Some(number(0)),
            Self::Product => Some(number(1)),
            Self::And => Some(first_result(Operation::Not, &[&number(0)])),
            Self::Min | Self::Max | Self::Argmin | Self::Argmax => None,
        }
    }

    /// The reduction of one or more values of a type, in that type unless it is a position.
    pub(super) fn of(self, values: &[Radix]) -> Radix {
        let all = || values.iter().collect::<Vec<_>>();
        let has = |flag: u8| {
            let wanted = Radix::trivial(Type::BOOL, &flag.into());
            first_result(Operation::Contains, &[vec![&wanted], all()].concat())
        };
        match self {
            Self::Argmin | Self::Argmax => first_result(self.operation(), &all()),
            _ if values.len() == 1 => values[0].clone(),
            Self::Sum => first_result(Operation::Sum, &all()),
            Self::Or | Self::Max if values[0].ty() == Type::BOOL => has(1),
            Self::And | Self::Min if values[0].ty() == Type::BOOL => first_result(Operation::Not, &[&has(0)]),
            _ => {
                let (low, high) = values.split_at(values.len() / 2);
                first_result(self.operation(), &[&self.of(low), &self.of(high)])
            }
        }
    }

    /// Replaces each value by the reduction of it and those before it, in logarithmic depth (Sklansky, 1960).
    fn scan(self, values: &mut [Radix]) {
        if values.len() > 1 {
            let (low, high) = values.split_at_mut(values.len() / 2);
            self.scan(low);
            self.scan(high);
            high.iter_mut()
                .for_each(|value| *value = first_result(self.operation(), &[&low[low.len() - 1], value]));
        }
    }
}

impl Dense {
    /// A *lane*, as ndarray calls it: the elements along an axis, at an index into the other axes.
    fn lane(&self, axis: usize, others: &[usize]) -> Vec<Radix> {
        let mut index = [&others[..axis], &[0], &others[axis..]].concat();
        let element = |i: usize| {
            index[axis] = i;
            self.at(&index).clone()
        };
        (0..self.form.shape[axis]).map(element).collect()
    }

    /// An array of this shape, whose elements along an axis are what `change` makes of this one's.
    fn map_lanes(&self, axis: usize, ty: Type, change: impl Fn(Vec<Radix>) -> Vec<Radix>) -> Result<Self> {
        let others = without(&self.form.shape, axis);
        let mut lanes = vec![Vec::new(); others.iter().product()];
        Self::from_fn(ty, &self.form.shape, |index| {
            let rest = without(index, axis);
            let lane = &mut lanes[flat(&others, &rest)];
            if lane.is_empty() {
                *lane = change(self.lane(axis, &rest));
            }
            cast(&lane[index[axis]], ty)
        })
    }

    fn reduce(&self, reduction: Reduction, axis: usize) -> Result<Self> {
        let (ty, length) = (self.form.ty, self.form.shape[axis]);
        let (to, shape) = (reduction.result_type(ty), without(&self.form.shape, axis));
        if length == 0 {
            let empty = || Error::Invalid(format!("axis {axis} has no elements"));
            let identity = reduction.identity(ty).ok_or_else(empty)?;
            return Self::from_fn(to, &shape, |_| identity.clone());
        }
        let working = self.cast(reduction.working_type(ty, length))?;
        Self::from_fn(to, &shape, |index| cast(&reduction.of(&working.lane(axis, index)), to))
    }
}

fn without(items: &[usize], axis: usize) -> Vec<usize> {
    [&items[..axis], &items[axis + 1..]].concat()
}

impl Array {
    /// One element for all those along an axis, which is dropped. A negative axis is counted from the end.
    #[must_use]
    pub fn reduce(&self, reduction: Reduction, axis: isize) -> Self {
        self.derive(reduction.operation().name(), |a| a.reduce(reduction, a.axis(axis)?))
    }

    /// For each element, the reduction of it and of those before it along an axis, like NumPy's `cumsum`.
    #[must_use]
    pub fn accumulate(&self, reduction: Reduction, axis: isize) -> Self {
        self.derive("accumulate", |a| {
            if matches!(reduction, Reduction::Argmin | Reduction::Argmax) {
                return Err(Error::Invalid("a position cannot be accumulated".into()));
            }
            let (axis, ty) = (a.axis(axis)?, a.form.ty);
            let working = a.cast(reduction.working_type(ty, a.form.shape[axis]))?;
            working.map_lanes(axis, reduction.result_type(ty), |mut lane| {
                reduction.scan(&mut lane);
                lane
            })
        })
    }

    /// The sum of all elements, as an array with no axes.
    #[must_use]
    pub fn sum(&self) -> Self {
        self.derive("sum", |a| a.reshape(&[a.elements.len()])?.reduce(Reduction::Sum, 0))
    }

    /// The sums along an axis.
    #[must_use]
    pub fn sum_axis(&self, axis: isize) -> Self {
        self.reduce(Reduction::Sum, axis)
    }

    /// The elements in rising order along an axis.
    #[must_use]
    pub fn sort(&self, axis: isize) -> Self {
        self.derive("sort", |a| {
            let ty = a.form.ty;
            a.map_lanes(a.axis(axis)?, ty, |lane| {
                Radix::apply(Operation::Sort, ty, &lane.iter().collect::<Vec<_>>())
            })
        })
    }
}
