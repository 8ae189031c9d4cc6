//! Large buffers on the host, for which a lack of memory is an error and not an abort.

use aligned_vec::{ABox, AVec, CACHELINE_ALIGN};
use zeroize::Zeroize;

use crate::{Error, Result};

fn no_room<W>(count: usize) -> Error {
    Error::OutOfMemory(format!("the host has no room for {} bytes", count.saturating_mul(size_of::<W>())))
}

/// Makes room for exactly `more` words.
pub(crate) fn reserve<W>(words: &mut Vec<W>, more: usize) -> Result<()> {
    words.try_reserve_exact(more).map_err(|_| no_room::<W>(more))
}

pub(crate) fn zeros<W: Copy + Default>(count: usize) -> Result<Vec<W>> {
    let mut words = Vec::new();
    reserve(&mut words, count)?;
    words.resize(count, W::default());
    Ok(words)
}

/// Words that are aligned for the host's transforms, and wiped on drop.
pub(crate) struct Words(pub ABox<[u64]>);

impl Words {
    pub fn zeros(count: usize) -> Result<Self> {
        let mut words = AVec::new(CACHELINE_ALIGN);
        words.try_reserve_exact(count).map_err(|_| no_room::<u64>(count))?;
        words.resize(count, 0);
        Ok(Self(words.into_boxed_slice()))
    }

    pub fn copy_of(words: &[u64]) -> Result<Self> {
        let mut copy = Self::zeros(words.len())?;
        copy.0.copy_from_slice(words);
        Ok(copy)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        self.0.iter_mut().zeroize();
    }
}
