//! Products with a clear matrix, and clear data that is prepared for many products.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::chain::Chain;
use super::keys::slots;
use super::plaintext::{Clear, Encoding};
use super::plan::direct_steps;
use super::server::Server;
use super::transform::{Diagonals, Transform};
use super::{Evaluator, Fhe, Number, Scheme};
use crate::fallible::collect;
use crate::{Error, Result};

pub(crate) fn rotations_for_sums(chain: &Chain) -> Vec<isize> {
    (0..chain.size.ilog2() - 1).map(|bit| 1 << bit).collect()
}

/// The first few steps, the powers of two that span the diagonals, and one step back past the lowest diagonal.
pub(crate) fn rotations_for_matrix(chain: &Chain, rows: usize, columns: usize) -> Vec<isize> {
    let [rows, columns] = [rows, columns].map(|length| length.clamp(1, chain.size / 2));
    let longest = rows.max(columns).next_power_of_two() as isize;
    let direct = direct_steps(rows + columns - 1);
    let powers =
        (0..).map(|log| 1 << log).skip_while(|&step| step < direct.end).take_while(|&step| step < longest);
    direct.clone().chain(powers).chain([-(rows.next_power_of_two() as isize)]).collect()
}

/// Clear slots that are encoded once, from [`Evaluator::prepare`]. A reference to them is an operand of `+`, `-` and `*`.
///
/// They are encoded for each level at their first use there, and each encoding stays on the device. Clones share them.
#[derive(Clone)]
pub struct Prepared<S: Scheme> {
    pub(super) owner: Weak<Server<S>>,
    pub(super) clear: Arc<Clear<S>>,
}

/// A clear matrix that is encoded once, from [`Evaluator::prepare_matrix`].
///
/// It dereferences to its rows, so [`Fhe::matrix_product`] takes a reference to it, and gives the same result as for those.
/// It is encoded at its first use at each level, and each encoding stays on the device. Clones share them.
#[derive(Clone)]
pub struct PreparedMatrix<S, T> {
    rows: Arc<[Vec<T>]>,
    pub(crate) encodings: Arc<Encodings<S>>,
}

/// What has been made of a prepared matrix.
pub(crate) struct Encodings<S> {
    pub owner: Weak<Server<S>>,
    /// The address and the number of its rows, by which a slice is known to be this matrix. They never move or change, and
    /// are held here too, so that no other matrix can get that address while this is alive.
    rows: (usize, usize),
    _held: Box<dyn Send + Sync>,
    /// By what they were made for. CKKS's arrays keep theirs here too.
    made: Mutex<HashMap<Vec<usize>, Arc<dyn Any + Send + Sync>>>,
}

impl<S> Encodings<S> {
    /// What `make` gives, which is called only the first time.
    pub fn get<M: Any + Send + Sync>(
        &self,
        key: Vec<usize>,
        make: impl FnOnce() -> Result<M>,
    ) -> Result<Arc<M>> {
        let mut made = self.made.lock();
        if let Some(Ok(known)) = made.get(&key).cloned().map(Arc::downcast) {
            return Ok(known);
        }
        let new = Arc::new(make()?);
        made.insert(key, new.clone());
        Ok(new)
    }
}

impl<S, T> Deref for PreparedMatrix<S, T> {
    type Target = [Vec<T>];

    fn deref(&self) -> &[Vec<T>] {
        &self.rows
    }
}

impl<S: Scheme> fmt::Debug for Prepared<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}

impl<S, T> fmt::Debug for PreparedMatrix<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedMatrix").field("rows", &self.len()).finish_non_exhaustive()
    }
}

/// The number of columns.
fn columns<T>(matrix: &[impl AsRef<[T]>], most: usize) -> Result<usize> {
    let columns = matrix.first().map_or(0, |row| row.as_ref().len());
    if matrix.iter().any(|row| row.as_ref().len() != columns) {
        return Err(Error::Invalid("the matrix needs rows of one length".into()));
    }
    match matrix.len().max(columns) {
        longest if longest > most => Err(Error::Invalid(format!(
            "a row of slots holds {most}, and the matrix has {longest} rows or columns; split it, or use parameters with more `slots`"
        ))),
        _ => Ok(columns),
    }
}

impl<S: Scheme> Evaluator<S> {
    /// Encodes clear slots for many sums and products. They go to the first slots, as a slice does.
    pub fn prepare<T: Number<S>>(&self, values: &[T]) -> Result<Prepared<S>> {
        let server = &self.server;
        let clear = Arc::new(Clear::new(slots(&server.params, values)?, server.row_length()));
        let top = Encoding { is_factor: true, limbs: server.params.most_limbs(), boost: 0 };
        server.ring.finish([&clear.plaintext(server, top)?.0])?;
        Ok(Prepared { owner: Arc::downgrade(server), clear })
    }

    /// Takes a clear matrix, given by rows, for many products.
    pub fn prepare_matrix<T: Number<S>>(&self, matrix: &[impl AsRef<[T]>]) -> Result<PreparedMatrix<S, T>> {
        let columns = columns(matrix, usize::MAX)?;
        let rows = matrix.iter().map(|row| collect(columns, row.as_ref().iter().copied()));
        let rows: Arc<[Vec<T>]> = rows.collect::<Result<_>>()?;
        rows.iter().flatten().try_for_each(|entry| S::check_slot(entry.into_slot()))?;
        let encodings = Arc::new(Encodings {
            owner: Arc::downgrade(&self.server),
            rows: (rows.as_ptr().addr(), rows.len()),
            _held: Box::new(rows.clone()),
            made: Mutex::default(),
        });
        let mut matrices = self.server.matrices.lock();
        matrices.retain(|matrix| matrix.strong_count() > 0);
        matrices.push(Arc::downgrade(&encodings) as _);
        Ok(PreparedMatrix { encodings, rows })
    }
}

/// A matrix's diagonals, for an input whose slots are zero from `period` on. They may then repeat with that period,
/// unless that would leave much noise in the output's other slots.
fn diagonals<S: Scheme, T: Number<S>>(
    matrix: &[impl AsRef<[T]>],
    [period, length]: [usize; 2],
    is_kept: bool,
) -> Result<Transform<S>> {
    let rows: Vec<&[T]> = matrix.iter().map(AsRef::as_ref).collect();
    let (columns, lowest) = (rows.first().map_or(0, |row| row.len()), 1 - rows.len() as isize);
    let mut diagonals = Diagonals::new();
    for number in lowest..columns as isize {
        let first = (-number).max(0) as usize;
        let entries = (first..)
            .zip(&rows[first..])
            .map_while(|(i, row)| Some((i as u32, row.get(i.wrapping_add_signed(number))?.into_slot())));
        let most = (rows.len() - first).min(columns);
        let entries = collect(most, entries.filter(|entry| entry.1 != S::Slot::default()))?;
        if !entries.is_empty() {
            // Diagonals that are a whole row of slots apart are one.
            diagonals.entry((number - lowest) % length as isize + lowest).or_default().extend(entries);
        }
    }
    let keeps_zeros = diagonals.values().flatten().all(|entry| S::keeps_zeros(entry.1));
    let mut transform = Transform::new(if keeps_zeros { period } else { length }, length, is_kept);
    transform.outputs.push(diagonals);
    // The first release's `rotations_for_matrix` had the steps up to this one.
    transform.stride = (matrix.len().max(1) + columns.max(1)).isqrt();
    Ok(transform)
}

impl<S: Scheme> Fhe<S> {
    /// A clear matrix, given by rows, times the vector in the first slots. The result is in the first slots, and the rest
    /// are zero. It takes the depth of one product, and keys for the parameters' `rotations_for_matrix`.
    ///
    /// A matrix that is used again should come from [`Evaluator::prepare_matrix`]. A large product is quicker
    /// if the other slots are known to be zero, as they are after a product with a matrix or a short slice, and quicker
    /// again on an [`Array`](crate::ckks::Array).
    #[must_use]
    pub fn matrix_product<T: Number<S>>(&self, matrix: &[impl AsRef<[T]>]) -> Self {
        let product = self.apply("matrix_product", |server, x| {
            let length = server.row_length();
            let columns = columns(matrix, length)?;
            let x = &S::with_depth(server, x, 1)?;
            let period = self.used.max(matrix.len()).max(columns).next_power_of_two();
            let is_this =
                |encodings: &Arc<Encodings<S>>| encodings.rows == (matrix.as_ptr().addr(), matrix.len());
            let prepared = (server.matrices.lock().iter())
                .filter_map(|encodings| encodings.upgrade()?.downcast::<Encodings<S>>().ok())
                .find(is_this);
            let transform = match prepared {
                Some(prepared) => prepared.get(vec![period], || diagonals(matrix, [period, length], true))?,
                None => Arc::new(diagonals(matrix, [period, length], false)?),
            };
            S::transform(server, x, &transform)?
                .pop()
                .ok_or_else(|| Error::Internal("a result is missing".into()))
        });
        product.with_used(matrix.len())
    }
}
