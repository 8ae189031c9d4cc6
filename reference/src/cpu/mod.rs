//! The CPU backend. Its bytes are the authority for every other.

pub mod accumulator;
mod bundle;
mod classic;
mod combine;
mod complex;
mod fft;
mod fft128;
mod fourier;
mod fourier_key;
mod keyswitch;
mod multi_bit;
mod ntt;
mod rns;
mod secret_product;
mod simd;
mod squash;
mod workers;

use std::sync::{Arc, Mutex, PoisonError};

use aligned_vec::{AVec, ConstAlign};
use rayon::prelude::*;

pub use ntt::Ntt;
pub use secret_product::SecretFactor;
pub use simd::Level;
pub use workers::Workers;

use crate::tfhe::{self, DeviceKey, GGSW, HostKey, Kind, LARGE, Lookup, N, Sum, Tfhe};
use crate::{Backend, Fault, Memory, Result, Rows};

/// Bytes in a cache line, and in the widest vector.
const ALIGN: usize = 64;
/// The most ciphertexts that a thread takes through a key together.
const MAX_GROUP: usize = 16;
/// Bytes of scratch for the largest task: multi-bit accumulators as words and doubles, and bundles. The longest
/// spectrum takes 1 MiB, and a 128-bit bootstrap less.
const SCRATCH: usize = MAX_GROUP * 2 * N * (4 + 8) + 2 * multi_bit::AHEAD * GGSW * 8;

type Buffer<T> = AVec<T, ConstAlign<ALIGN>>;

fn zeroed<T: Copy + Default>(length: usize) -> Result<Buffer<T>> {
    let mut buffer = Buffer::<T>::new(ALIGN);
    buffer.try_reserve_exact(length).map_err(|_| {
        Fault::OutOfMemory(format!("the host has no room for {} bytes", length * size_of::<T>()))
    })?;
    prefer_huge_pages(buffer.as_mut_ptr().cast(), length * size_of::<T>());
    buffer.resize(length, T::default());
    Ok(buffer)
}

/// Keys and limbs are read in many streams at once, which small pages slow down by half.
fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    const PAGE: usize = 2 << 20;
    let skipped = start.align_offset(PAGE);
    let (start, bytes) = (start.wrapping_add(skipped), bytes.saturating_sub(skipped) / PAGE * PAGE);
    #[cfg(target_os = "linux")]
    if bytes > 0 {
        // SAFETY: this advice changes nothing that a program can see, whatever the range. If it is refused, no harm is done.
        unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (start, bytes);
}

fn words(buffer: &Rows) -> Result<&[u32]> {
    Ok(buffer.storage::<Buffer<u32>>()?)
}

fn words_mut(buffer: &mut Rows) -> Result<&mut [u32]> {
    Ok(buffer.storage_mut::<Buffer<u32>>()?)
}

/// A key in the layout of one vector level.
struct Key {
    lanes: usize,
    keyswitch: Buffer<u32>,
    bootstrap: Buffer<f64>,
}

/// The processor's cores and vector units.
pub struct Cpu {
    level: Level,
    tables: fft::Tables,
    workers: Workers,
}

impl Cpu {
    /// The widest vector level allowed, on every core.
    pub fn new() -> Result<Self> {
        Self::with(Level::detect()?, 0)
    }

    /// A given level, on `threads` threads; zero takes the default.
    pub fn with(level: Level, threads: usize) -> Result<Self> {
        Ok(Self { level, tables: fft::Tables::new(level), workers: Workers::new(threads)? })
    }

    fn key<'a>(&self, key: &'a DeviceKey) -> Result<&'a Key> {
        Some(key.storage::<Key>()?)
            .filter(|key| key.lanes == self.level.lanes())
            .ok_or_else(crate::backend::foreign)
    }

    /// Cuts a batch into groups of nearly one size, the same number for every thread.
    fn groups(&self, count: usize) -> impl IndexedParallelIterator<Item = std::ops::Range<usize>> {
        let groups = count.div_ceil(MAX_GROUP).next_multiple_of(self.workers.threads()).min(count);
        (0..groups).into_par_iter().with_max_len(1).map(move |i| i * count / groups..(i + 1) * count / groups)
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        let threads = self.workers.threads();
        format!("cpu ({}, {threads} thread{})", self.level, if threads == 1 { "" } else { "s" })
    }

    fn copy(&self, from: &Rows, to: &mut Rows) -> Result<()> {
        to.holds(from.rows(), from.width())?;
        self.write(to, 0, words(from)?)
    }
}

impl Memory for Cpu {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        Rows::new(rows, width, zeroed::<u32>)
    }

    fn write(&self, to: &mut Rows, first: usize, from: &[u32]) -> Result<()> {
        let span = to.span(first, from.len())?;
        words_mut(to)?[span].copy_from_slice(from);
        Ok(())
    }

    fn read(&self, from: &Rows, first: usize, to: &mut [u32]) -> Result<()> {
        to.copy_from_slice(&words(from)?[from.span(first, to.len())?]);
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

impl Tfhe for Cpu {
    fn load_key(&self, key: &Arc<HostKey>) -> Result<DeviceKey> {
        let (shape, stride) = (key.shape(), keyswitch::stride(key.shape()));
        let mut keyswitch = zeroed(shape.keyswitch_rows() * stride)?;
        key.round_keyswitch(stride, &mut keyswitch);
        let mut bootstrap = zeroed(key.bootstrap().len())?;
        self.transform_key(key, &mut bootstrap)?;
        Ok(DeviceKey::new(shape, Key { lanes: self.level.lanes(), keyswitch, bootstrap }))
    }

    fn combine(&self, from: &Rows, sums: &[Sum], to: &mut Rows) -> Result<()> {
        tfhe::check_combine(from, sums, to)?;
        let (width, from) = (from.width(), words(from)?);
        let work = words_mut(to)?.par_chunks_mut(width).zip(sums).with_min_len(MAX_GROUP);
        self.workers.for_each(work, |(to, sum)| self.level.run(combine::Combine { from, sum, to }))
    }

    /// Reading the key costs more than multiplying by it. So threads share a group's coefficients
    /// rather than its ciphertexts, and the key is read once for the whole group.
    fn keyswitch(&self, key: &DeviceKey, from: &Rows, count: usize, to: &mut Rows) -> Result<()> {
        tfhe::check_keyswitch(key, from, count, to)?;
        let (shape, key) = (key.shape(), &self.key(key)?.keyswitch[..]);
        let (stride, parts) = (keyswitch::stride(shape), self.workers.threads());
        let groups = words(from)?[..count * LARGE].par_chunks(2 * MAX_GROUP * LARGE);
        let groups =
            groups.zip(words_mut(to)?[..count * shape.small()].par_chunks_mut(2 * MAX_GROUP * shape.small()));
        let switch = |(from, total): (&[u32], &mut [u32])| {
            total.fill(0);
            let total = Mutex::new(total);
            (0..parts).into_par_iter().try_for_each(|part| {
                self.workers.with_scratch(|stack| {
                    let (to, _) = stack.make_aligned_raw(from.len() / LARGE * stride, ALIGN);
                    let coefficients = part * LARGE / parts..(part + 1) * LARGE / parts;
                    self.level.run(keyswitch::Keyswitch { shape, key, from, coefficients, to });
                    let mut total = total.lock().unwrap_or_else(PoisonError::into_inner);
                    for (total, part) in total.chunks_mut(shape.small()).zip(to.chunks(stride)) {
                        total
                            .iter_mut()
                            .zip(part)
                            .for_each(|(total, part)| *total = total.wrapping_add(*part));
                    }
                })
            })
        };
        self.workers.run(|| groups.try_for_each(switch))
    }

    fn bootstrap(&self, key: &DeviceKey, from: &Rows, lookups: &[Lookup], to: &mut Rows) -> Result<()> {
        tfhe::check_bootstrap(key, from, lookups, to)?;
        let (shape, key, tables) = (key.shape(), &self.key(key)?.bootstrap[..], &self.tables);
        let (from, to) = (words(from)?, Mutex::new(words_mut(to)?));
        let idle_threads = lookups.len() < self.workers.threads();
        let rotate = |group: std::ops::Range<usize>| {
            let from = &from[group.start * shape.small()..group.end * shape.small()];
            let lookups = &lookups[group];
            self.workers.with_scratch(|stack| {
                let (accumulators, stack) = stack.make_aligned_raw(lookups.len() * 2 * N, ALIGN);
                let ciphertexts = from.chunks(shape.small()).zip(lookups);
                for ((from, lookup), pair) in ciphertexts.zip(accumulators.chunks_mut(2 * N)) {
                    accumulator::start(lookup, accumulator::body_power(shape.kind, from), pair);
                }
                match shape.kind {
                    Kind::Classic => {
                        self.level.run(classic::Classic { tables, shape, key, from, accumulators, stack })
                    }
                    Kind::MultiBit => multi_bit::MultiBit { tables, shape, key, from }.rotate(
                        self.level,
                        idle_threads,
                        accumulators,
                        stack,
                    ),
                }
                let mut to = to.lock().unwrap_or_else(PoisonError::into_inner);
                for (lookup, pair) in lookups.iter().zip(accumulators.chunks(2 * N)) {
                    accumulator::extract(lookup, pair, &mut to[lookup.row as usize * LARGE..]);
                }
            })
        };
        self.workers.run(|| self.groups(lookups.len()).try_for_each(rotate))
    }

    fn lanes(&self, _: Kind) -> usize {
        self.workers.threads()
    }
}
