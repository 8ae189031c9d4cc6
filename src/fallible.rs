//! Memory on the host, for which a shortage is an error and not an abort.
//!
//! Rust aborts when an ordinary allocation fails, however small it is. So a large buffer is allocated here, where it may
//! fail, and is also refused if it would leave too little for the small allocations that follow it.

use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Zeroable;
use lockstep_reference::cpu::prefer_huge_pages;
use zeroize::Zeroize;

use crate::{Error, Result};

/// An amount of memory that must stay free.
pub(crate) struct Margin {
    bytes: usize,
    /// The bytes that have been granted since the allocator was last asked.
    granted: AtomicUsize,
}

/// What every large allocation leaves free.
pub(crate) static MARGIN: Margin = Margin::new(16 << 20);

impl Margin {
    /// Asking the allocator takes two system calls, so this many bytes are granted between two questions.
    const UNASKED: usize = 1 << 20;
    /// glibc maps and unmaps a block of over 32 MiB directly. A smaller probe would make it keep more freed memory.
    const LEAST_PROBE: usize = 33 << 20;
    /// Near the limit, free memory is scattered over the allocator's heaps, and is counted in pieces of this size.
    const PIECE: usize = 4 << 20;

    pub const fn new(bytes: usize) -> Self {
        Self { bytes, granted: AtomicUsize::new(Self::UNASKED) }
    }

    /// Checks that `bytes` more can be allocated and still leave the margin.
    pub fn check(&self, bytes: usize) -> Result<()> {
        let counted = bytes.min(Self::UNASKED);
        if self.granted.fetch_add(counted, Ordering::Relaxed).saturating_add(counted) < Self::UNASKED {
            return Ok(());
        }
        let whole = bytes.saturating_add(self.bytes).max(Self::LEAST_PROBE);
        let has_room =
            probe(whole).is_some() || probe(bytes).is_some_and(|_held| Self::has_pieces(self.bytes));
        self.granted.store(if has_room { 0 } else { Self::UNASKED }, Ordering::Relaxed);
        if has_room { Ok(()) } else { Err(no_room::<u8>(bytes)) }
    }

    /// Whether this many bytes can be held at once, in pieces.
    fn has_pieces(bytes: usize) -> bool {
        bytes == 0
            || probe(Self::PIECE).is_some_and(|_held| Self::has_pieces(bytes.saturating_sub(Self::PIECE)))
    }
}

/// An allocation that is made only to see whether it can be. Its pages are never touched.
fn probe(bytes: usize) -> Option<Vec<u8>> {
    let mut probe = Vec::new();
    probe.try_reserve_exact(bytes).ok()?;
    // The optimiser may otherwise remove an allocation that nothing uses, and take it to have succeeded.
    Some(std::hint::black_box(probe))
}

fn no_room<W>(count: usize) -> Error {
    Error::OutOfMemory(format!("the host has no room for {} bytes", count.saturating_mul(size_of::<W>())))
}

/// Checks that there is room for `count` values of a type. Call this before work that makes many small allocations.
pub(crate) fn check_room<W>(count: usize) -> Result<()> {
    MARGIN.check(count.saturating_mul(size_of::<W>()))
}

/// Makes room for exactly `more` words.
pub(crate) fn reserve<W>(words: &mut Vec<W>, more: usize) -> Result<()> {
    check_room::<W>(more.saturating_sub(words.capacity() - words.len()))?;
    words.try_reserve_exact(more).map_err(|_| no_room::<W>(more))
}

/// Makes room for at least `more` words, in a vector that will grow again. It doubles, or grows by an eighth if memory is
/// short.
pub(crate) fn grow<W>(words: &mut Vec<W>, more: usize) -> Result<()> {
    if words.capacity() - words.len() >= more {
        return Ok(());
    }
    reserve(words, more.max(words.len())).or_else(|_| reserve(words, more.max(words.len() / 8)))
}

/// [`Vec::push`], with an error in place of an abort.
pub(crate) fn push<W>(words: &mut Vec<W>, word: W) -> Result<()> {
    grow(words, 1).map(|()| words.push(word))
}

/// The first `count` words of an iterator.
pub(crate) fn collect<W>(count: usize, from: impl IntoIterator<Item = W>) -> Result<Vec<W>> {
    let mut words = Vec::new();
    reserve(&mut words, count)?;
    words.extend(from.into_iter().take(count));
    Ok(words)
}

pub(crate) fn zeros<W: Copy + Default>(count: usize) -> Result<Vec<W>> {
    let mut words = Vec::new();
    reserve(&mut words, count)?;
    words.resize(count, W::default());
    Ok(words)
}

/// Zeros of which few will be used. The system gives them without touching their pages, so the others cost no time.
pub(crate) fn sparse_zeros<W: Zeroable>(count: usize) -> Result<Vec<W>> {
    check_room::<W>(count)?;
    bytemuck::allocation::try_zeroed_vec(count).map_err(|()| no_room::<W>(count))
}

/// Words that are aligned for the host's transforms. Their pages are first touched by whichever threads fill them.
pub struct Words {
    padded: Vec<u64>,
    range: Range<usize>,
    is_secret: bool,
}

impl Words {
    /// Zeros that are wiped on drop.
    pub fn zeros(count: usize) -> Result<Self> {
        let mut words = Self::public_zeros(count)?;
        words.is_secret = true;
        Ok(words)
    }

    /// Zeros that need no wiping.
    pub fn public_zeros(count: usize) -> Result<Self> {
        const LINE: usize = 128;
        let mut padded: Vec<u64> = sparse_zeros(count.saturating_add(LINE / 8))?;
        prefer_huge_pages(padded.as_mut_ptr().cast(), size_of_val(&padded[..]));
        let start = padded.as_ptr().addr().wrapping_neg() % LINE / 8;
        Ok(Self { padded, range: start..start + count, is_secret: false })
    }
}

impl Deref for Words {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.padded[self.range.clone()]
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.padded[self.range.clone()]
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        if self.is_secret {
            self.padded.iter_mut().zeroize();
        }
    }
}
