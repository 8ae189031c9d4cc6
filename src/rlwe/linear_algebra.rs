//! Sums of slots, products with a clear matrix, and polynomials, for both schemes.

use std::sync::Arc;

use super::chain::Chain;
use super::fhe::automorphisms;
use super::operators::Side;
use super::sealed::Purpose;
use super::{Fhe, Number, Operand, Scheme};
use crate::ring::{Poly, Term, one};
use crate::{Error, Result};

/// How the diagonals of a matrix are cut up: number `k` pairs each row `i` with column `i + k`, and is baby step
/// `(k - first) % babies` of its giant step.
struct Steps {
    babies: isize,
    first: isize,
    giants: isize,
}

impl Steps {
    fn new(rows: usize, columns: usize) -> Self {
        let (rows, columns) = (rows.max(1) as isize, columns.max(1) as isize);
        let babies = (rows + columns).isqrt();
        let first = (1 - rows).div_euclid(babies) * babies;
        Self { babies, first, giants: (columns - 1 - first) / babies + 1 }
    }
}

pub(crate) fn rotations_for_matrix(chain: &Chain, rows: usize, columns: usize) -> Vec<isize> {
    let steps = Steps::new(rows.min(chain.size / 2), columns.min(chain.size / 2));
    (1..=steps.babies).chain([steps.first]).collect()
}

pub(crate) fn rotations_for_sums(chain: &Chain) -> Vec<isize> {
    (0..chain.size.ilog2() - 1).map(|bit| 1 << bit).collect()
}

impl<S: Scheme> Fhe<S> {
    /// The sum of all slots, in every slot. It needs keys for the parameters' `rotations_for_sums`.
    #[must_use]
    pub fn sum_slots(&self) -> Self {
        let lacking = |_| {
            Error::Invalid("give `server_key_with_rotations` the parameters' `rotations_for_sums()`".into())
        };
        let double = |sum: Self, step: isize| {
            sum.apply("sum_slots", |server, a| {
                automorphisms(server, a, None, &server.route(step).map_err(lacking)?)
            }) + &sum
        };
        let rows = rotations_for_sums(self.server.params.chain()).into_iter().fold(self.clone(), double);
        if S::ROWS == 1 { rows } else { rows.reflect("sum_slots") + &rows }
    }

    /// The sum of the slots' products with another value's, in every slot. It needs the keys of [`sum_slots`](Self::sum_slots).
    #[must_use]
    pub fn dot(&self, other: impl Operand<S>) -> Self {
        (self * other).sum_slots()
    }

    /// A clear matrix, given by rows, times the vector in the first slots. The result is in the first slots, and the rest
    /// are zero. It takes the depth of one product, and keys for the parameters' `rotations_for_matrix`.
    ///
    /// This is Halevi and Shoup's method of diagonals, with baby steps and giant steps. The baby steps share their digits.
    #[must_use]
    pub fn matrix_product<T: Number<S>>(&self, matrix: &[impl AsRef<[T]>]) -> Self {
        self.apply_with_gain("matrix_product", self.gain.after_product(&self.server.params), |server, x| {
            let (rows, columns, half) = (
                matrix.len(),
                matrix.first().map_or(0, |row| row.as_ref().len()),
                server.params.chain().size / 2,
            );
            if matrix.iter().any(|row| row.as_ref().len() != columns) || rows.max(columns) > half {
                return Err(Error::Invalid(format!(
                    "the matrix needs rows of one length, and at most {half} rows and columns"
                )));
            }
            let (ring, limbs, steps, digits) =
                (&server.ring, x.basis.len(), Steps::new(rows, columns), server.last_digits(x)?);
            let baby = |step: isize| automorphisms(server, x, Some(&digits), &server.route(step)?);
            let babies = (0..steps.babies).map(baby).collect::<Result<Vec<_>>>()?;
            let mut total: Option<Arc<Poly>> = None;
            for giant in (0..steps.giants).rev().map(|giant| steps.first + giant * steps.babies) {
                total = total
                    .map(|total| automorphisms(server, &total, None, &server.route(steps.babies)?))
                    .transpose()?;
                for (baby, rotated) in (0..).zip(&babies) {
                    // The diagonal is rotated back by its giant step, which the later rotations undo.
                    let mut diagonal = vec![S::Slot::default(); half];
                    for (i, row) in (0..).zip(matrix) {
                        let entry = usize::try_from(i + giant + baby)
                            .ok()
                            .and_then(|column| row.as_ref().get(column));
                        diagonal[(i + giant).rem_euclid(half as isize) as usize] =
                            entry.map_or(S::Slot::default(), |entry| entry.into_slot());
                    }
                    if diagonal.iter().any(|&entry| entry != S::Slot::default()) {
                        let plaintext = server.plaintext(&diagonal, limbs, Purpose::Product)?;
                        total = Some(Arc::new(ring.tensor(rotated, &plaintext, total.as_deref())?));
                    }
                }
            }
            let zero = || ring.combine(limbs, &[Term(x, &|_| 0)]).map(Arc::new);
            let total = total.map_or_else(zero, |total| {
                automorphisms(server, &total, None, &server.route(steps.first)?)
            })?;
            S::rescale(server, ring.combine(limbs, &[Term(&total, &one)])?)
        })
    }

    /// The polynomial with these coefficients, lowest first, at each slot. Degree d takes the least depth, ⌈log2(d + 1)⌉.
    #[must_use]
    pub fn polynomial<T: Number<S>>(&self, coefficients: &[T]) -> Self {
        let coefficients: Vec<_> = coefficients.iter().map(|coefficient| coefficient.into_slot()).collect();
        self.by_halves(coefficients, &|power| power * power, &|_, _| {})
    }

    /// A series whose term 2^(k+1) is `double` of term 2^k, as `low + term * high`. `split` corrects the two halves of the
    /// coefficients for that, in a basis where a product of terms is not one term.
    pub(crate) fn by_halves(
        &self,
        mut coefficients: Vec<S::Slot>,
        double: &dyn Fn(&Self) -> Self,
        split: &Split<S>,
    ) -> Self {
        while coefficients.pop_if(|last| *last == S::Slot::default()).is_some() {}
        coefficients.resize(coefficients.len().max(2), S::Slot::default());
        let mut powers = vec![self.clone()];
        while 1 << powers.len() < coefficients.len() {
            powers.push(double(&powers[powers.len() - 1]));
        }
        series(&powers, &mut coefficients, split)
    }
}

type Split<S> = dyn Fn(&mut [<S as super::sealed::Scheme>::Slot], &mut [<S as super::sealed::Scheme>::Slot]);

/// There are at least two coefficients.
fn series<S: Scheme>(powers: &[Fhe<S>], coefficients: &mut [S::Slot], split: &Split<S>) -> Fhe<S> {
    let log = (coefficients.len() - 1).ilog2() as usize;
    let (low, high) = coefficients.split_at_mut(1 << log);
    split(low, high);
    let upper = match high {
        [constant] => powers[log].mul_side(&Side::Scalar(*constant)),
        _ => series(powers, high, split) * &powers[log],
    };
    match low {
        [constant] => upper.add_side(&Side::Scalar(*constant), false),
        _ => upper + series(powers, low, split),
    }
}
