//! Products of matrices.

use super::elementwise::{first_result, for_type, promoted};
use super::{Array, ArrayOperand, Dense, Form, MAX_ELEMENTS, Reduction};
use crate::shape::broadcast;
use crate::tfhe::radix::{Operation, Radix, Type};
use crate::{Error, Result};

impl Dense {
    fn matmul(&self, other: &Self) -> Result<Self> {
        let (left, right) = (&self.form.shape[..], &other.form.shape[..]);
        let mismatch = || Error::Invalid(format!("the shapes {left:?} and {right:?} have no product"));
        // A vector is a row on the left and a column on the right. The axis that it gains is dropped again at the end.
        let a = if let [length] = *left { vec![1, length] } else { left.into() };
        let b = if let [length] = *right { vec![length, 1] } else { right.into() };
        let ([a_stack @ .., rows, shared], [b_stack @ .., b_shared, columns]) = (&a[..], &b[..]) else {
            return Err(mismatch());
        };
        if shared != b_shared {
            return Err(mismatch());
        }
        let (stack, ty) = (broadcast(a_stack, b_stack)?, promoted(self.form.ty, other.form.ty)?);
        let form = Form::new(ty, &[&stack[..], &[*rows, *columns]].concat())?;
        if form.count().saturating_mul(*shared) > MAX_ELEMENTS {
            return Err(Error::Invalid(format!(
                "the product of the shapes {left:?} and {right:?} is too large; it may multiply {MAX_ELEMENTS} pairs of elements"
            )));
        }
        let (a, b) = (self.cast(ty)?.reshape(&a)?, other.cast(ty)?.reshape(&b)?);
        let sum = if ty == Type::BOOL { Reduction::Or } else { Reduction::Sum };
        let product = Self::from_fn(ty, &form.shape, |index| {
            let (at, [row, column]) = (&index[..stack.len()], [index[stack.len()], index[stack.len() + 1]]);
            let term = |k: usize| {
                first_result(
                    for_type(ty, Operation::Mul),
                    &[a.at(&[at, &[row, k]].concat()), b.at(&[at, &[k, column]].concat())],
                )
            };
            let terms: Vec<_> = (0..*shared).map(term).collect();
            if terms.is_empty() { Radix::trivial(ty, &0.into()) } else { sum.of(&terms) }
        })?;
        let own = [(left, *rows), (right, *columns)].into_iter().filter(|side| side.0.len() > 1);
        product.reshape(&stack.iter().copied().chain(own.map(|side| side.1)).collect::<Vec<_>>())
    }
}

impl Array {
    /// NumPy's product of matrices, `self @ other`, which wraps in the promoted type. A vector is a row on the left and a column on
    /// the right, and further axes broadcast.
    #[must_use]
    pub fn matmul(&self, other: impl ArrayOperand) -> Self {
        self.derive("matmul", |a| a.matmul(other.array().dense()?))
    }
}
