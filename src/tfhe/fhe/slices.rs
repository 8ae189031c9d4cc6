//! Indexing, searching and sorting slices of encrypted values. Each touches every value, since it cannot know which matter.

use std::borrow::Borrow;

use super::{Fhe, Operand, apply, radixes};
use crate::Error;
use crate::tfhe::radix::{Operation, Radix};
use crate::tfhe::{Plain, Unsigned};

impl<T: Plain> Fhe<T> {
    derived! {
        /// `values[index]` and true; or zero and false, if the index is past the end.
        get<I: Unsigned>(values: &[impl Borrow<Self>], index: &Fhe<I>) -> (Self, Fhe<bool>) =
            apply::<T, _>(Operation::Get, &radixes(&[&index.radix], values));
        /// Whether any of the values is the wanted one.
        contains(values: &[impl Borrow<Self>], wanted: impl Operand<T>) -> Fhe<bool> =
            apply::<T, _>(Operation::Contains, &radixes(&[&wanted.operand()], values));
        /// The index of the first value that is the wanted one, and true; or 0 and false.
        position(values: &[impl Borrow<Self>], wanted: impl Operand<T>) -> (Fhe<u32>, Fhe<bool>) =
            apply::<T, _>(Operation::Position, &radixes(&[&wanted.operand()], values));
        /// The index of the first of the largest values. There must be a value.
        argmax(values: &[impl Borrow<Self>]) -> Fhe<u32> = apply::<T, _>(Operation::Argmax, &radixes(&[], values));
        /// The index of the first of the least values. There must be a value.
        argmin(values: &[impl Borrow<Self>]) -> Fhe<u32> = apply::<T, _>(Operation::Argmin, &radixes(&[], values));
    }

    /// Does `values[index] = value`, and gives true; or changes nothing and gives false, if the index is past the end.
    pub fn set<I: Unsigned>(values: &mut [Self], index: &Fhe<I>, value: impl Operand<T>) -> Fhe<bool> {
        let mut results =
            Radix::apply(Operation::Set, T::TYPE, &radixes::<T>(&[&index.radix, &value.operand()], values));
        let is_inside = Fhe::new(results.swap_remove(values.len()));
        replace(values, results);
        is_inside
    }

    /// Puts the values in rising order, by a sorting network of about n · log²(n) / 4 comparisons.
    pub fn sort(values: &mut [Self]) {
        if !values.is_empty() {
            replace(values, Radix::apply(Operation::Sort, T::TYPE, &radixes::<T>(&[], values)));
        }
    }

    /// Puts the values in the rising order of their keys, of which there must be as many. Values with equal keys keep their
    /// order. To sort records, sort each field by the same keys: the comparisons are made only once.
    pub fn sort_by_key<K: Plain>(values: &mut [Self], keys: &[impl Borrow<Fhe<K>>]) {
        if values.len() != keys.len() {
            let cause = format!("there are {} values, but {} keys", values.len(), keys.len());
            values.fill(Self::new(Radix::spoilt(T::TYPE, Error::operand("sort_by_key", cause))));
        } else if !values.is_empty() {
            let pairs: Vec<_> = keys
                .iter()
                .zip(&*values)
                .flat_map(|(key, value)| [&key.borrow().radix, &value.radix])
                .collect();
            replace(
                values,
                Radix::apply(Operation::SortByKey, K::TYPE, &pairs).into_iter().skip(1).step_by(2),
            );
        }
    }
}

fn replace<T>(values: &mut [Fhe<T>], results: impl IntoIterator<Item = Radix>) {
    values.iter_mut().zip(results).for_each(|(value, result)| *value = Fhe::new(result));
}
