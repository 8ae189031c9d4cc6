//! The types of a list's values, as runs of equal ones.

use std::fmt;
use std::ops::Range;

use crate::fallible::push;
use crate::tfhe::radix::Type;
use crate::{Error, Result};

/// The most blocks in a list.
pub(in crate::tfhe) const MAX_BLOCKS: usize = 1 << 30;
/// The most runs that are displayed.
const SHOWN: usize = 8;

struct Run {
    ty: Type,
    /// The positions of its values in the list.
    values: Range<usize>,
    /// The position of its first block among all the list's blocks.
    first_block: usize,
}

#[derive(Default)]
pub(in crate::tfhe) struct Types(Vec<Run>);

impl Types {
    pub fn of(types: impl IntoIterator<Item = Type>) -> Result<Self> {
        let mut all = Self::default();
        types.into_iter().try_for_each(|ty| all.push(ty, 1)).map(|()| all)
    }

    /// Adds some values of one type.
    pub fn push(&mut self, ty: Type, count: usize) -> Result<()> {
        let (first, first_block) = (self.len(), self.blocks());
        if count > (MAX_BLOCKS - first_block) / ty.digits() {
            return Err(Error::Invalid(format!(
                "a list may have up to {MAX_BLOCKS} blocks of two bits; use several"
            )));
        }
        match self.0.last_mut() {
            Some(last) if last.ty == ty => last.values.end += count,
            _ => push(&mut self.0, Run { ty, values: first..first + count, first_block })?,
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |run| run.values.end)
    }

    pub fn blocks(&self) -> usize {
        self.0.last().map_or(0, |run| run.first_block + run.values.len() * run.ty.digits())
    }

    /// Each run's type and length.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = (Type, usize)> {
        self.0.iter().map(|run| (run.ty, run.values.len()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Type> {
        self.runs().flat_map(|(ty, count)| std::iter::repeat_n(ty, count))
    }

    /// A value's type, and its blocks.
    pub fn get(&self, index: usize) -> Option<(Type, Range<usize>)> {
        let run = self.0.get(self.0.partition_point(|run| run.values.end <= index))?;
        let first = run.first_block + (index - run.values.start) * run.ty.digits();
        Some((run.ty, first..first + run.ty.digits()))
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run =
            |(ty, count): (Type, usize)| if count == 1 { ty.to_string() } else { format!("{count} × {ty}") };
        let mut runs: Vec<_> = self.runs().take(SHOWN).map(run).collect();
        runs.extend((self.0.len() > SHOWN).then(|| format!("and so on: {} in all", self.len())));
        f.write_str(&if runs.is_empty() { "none".into() } else { runs.join(", ") })
    }
}
