//! Backends that wrap backends: a checked device, several devices, and one that falls back to the CPU.
//!
//! Each sees every kernel as a [`Call`], so none of them has code for any one family.

mod call;
mod checked;
mod fallback;
mod several;
mod share;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockstep_reference::fourier::{self, Format, Fourier};
use lockstep_reference::rns::{Conversion, DeviceRing, Dot, Linear, Rns, Transform, check_ring};
use lockstep_reference::squash::{Squash, SquashKey, check_squash};
use lockstep_reference::tfhe::{self, DeviceKey, HostKey, Lookup, Sum, Tfhe};
use lockstep_reference::{Backend, Memory, Result, Rows};

pub use call::{Call, Operands, Source, Tables};
pub use checked::Checked;
pub use fallback::Fallback;
pub use several::Several;

/// A backend with one method for all kernels. Their arguments have been checked.
pub trait Layer: Memory + Send + Sync + Sized + 'static {
    /// Its own form of a key or a ring.
    type Tables: Send + Sync + 'static;

    /// As [`Backend::name`].
    fn name(&self) -> String;
    /// As [`Tfhe::lanes`].
    fn lanes(&self) -> usize;
    /// Takes in a key or a ring.
    fn load(&self, source: Source) -> Result<Self::Tables>;
    /// Runs a kernel.
    fn run(
        &self,
        call: Call,
        tables: Option<&Self::Tables>,
        from: &Operands<'_>,
        to: &mut Rows,
    ) -> Result<()>;

    /// The layer as a backend.
    fn into_backend(self) -> Arc<dyn Backend> {
        Arc::new(Layered(self))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Layered<L>(L);

impl<L: Layer> Backend for Layered<L> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn copy(&self, from: &Rows, to: &mut Rows) -> Result<()> {
        to.holds(from.rows(), from.width())?;
        self.0.run(Call::Copy, None, &[Some(from)], to)
    }
}

impl<L: Layer> Memory for Layered<L> {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        self.0.alloc(rows, width)
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        to.span(first, words.len()).and_then(|_| self.0.write(to, first, words))
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        from.span(first, words.len()).and_then(|_| self.0.read(from, first, words))
    }

    fn discard(&self, rows: &mut Rows) {
        self.0.discard(rows);
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }

    fn faults(&self) -> u64 {
        self.0.faults()
    }
}

impl<L: Layer> Tfhe for Layered<L> {
    fn load_key(&self, key: &Arc<HostKey>) -> Result<DeviceKey> {
        Ok(DeviceKey::new(key.shape(), self.0.load(Source::Key(key.clone()))?))
    }

    fn combine(&self, from: &Rows, sums: &[Sum], to: &mut Rows) -> Result<()> {
        tfhe::check_combine(from, sums, to)?;
        self.0.run(Call::Combine(sums.into()), None, &[Some(from)], to)
    }

    fn keyswitch(&self, key: &DeviceKey, from: &Rows, count: usize, to: &mut Rows) -> Result<()> {
        tfhe::check_keyswitch(key, from, count, to)?;
        self.0.run(Call::Keyswitch(count), Some(key.storage()?), &[Some(from)], to)
    }

    fn bootstrap(&self, key: &DeviceKey, from: &Rows, lookups: &[Lookup], to: &mut Rows) -> Result<()> {
        tfhe::check_bootstrap(key, from, lookups, to)?;
        self.0.run(Call::Bootstrap(lookups.into()), Some(key.storage()?), &[Some(from)], to)
    }

    fn lanes(&self) -> usize {
        self.0.lanes()
    }
}

impl<L: Layer> Squash for Layered<L> {
    fn load_squash_key(&self, key: &Arc<SquashKey>) -> Result<DeviceKey> {
        Ok(DeviceKey::new(key.shape(), self.0.load(Source::Squashing(key.clone()))?))
    }

    fn squash(&self, key: &DeviceKey, from: &Rows, count: usize, to: &mut Rows) -> Result<()> {
        check_squash(key, from, count, to)?;
        self.0.run(Call::Squash(count), Some(key.storage()?), &[Some(from)], to)
    }
}

impl<L: Layer> Fourier for Layered<L> {
    fn forward(&self, format: Format, from: &Rows, to: &mut Rows) -> Result<()> {
        fourier::check_transform(format, from, to)?;
        self.0.run(Call::Forward(format), None, &[Some(from)], to)
    }

    fn inverse(&self, format: Format, from: &Rows, to: &mut Rows) -> Result<()> {
        fourier::check_transform(format, to, from)?;
        self.0.run(Call::Inverse(format), None, &[Some(from)], to)
    }

    fn multiply(&self, a: &Rows, b: &Rows, accumulate: bool, to: &mut Rows) -> Result<()> {
        fourier::check_spectra(a, &[b, to])?;
        self.0.run(Call::Multiply { accumulate }, None, &[Some(a), Some(b)], to)
    }

    fn probe(&self, from: &Rows, to: &mut Rows) -> Result<()> {
        fourier::check_spectra(from, &[to])?;
        self.0.run(Call::Probe, None, &[Some(from)], to)
    }
}

impl<L: Layer> Rns for Layered<L> {
    fn load_ring(&self, size: usize, primes: &[u64]) -> Result<DeviceRing> {
        Ok(DeviceRing::new(size, check_ring(size, primes)?, self.0.load(Source::Ring(size, primes.into()))?))
    }

    fn ntt(
        &self,
        ring: &DeviceRing,
        inverse: bool,
        from: Option<&Rows>,
        jobs: &[Transform],
        to: &mut Rows,
    ) -> Result<()> {
        ring.check_ntt(inverse, from, jobs, to)?;
        self.0.run(Call::Ntt { inverse, jobs: jobs.into() }, Some(ring.storage()?), &[from], to)
    }

    fn linear(
        &self,
        ring: &DeviceRing,
        from: [Option<&Rows>; 2],
        galois: u32,
        jobs: &[Linear],
        to: &mut Rows,
    ) -> Result<()> {
        ring.check_linear(from, galois, jobs, to)?;
        self.0.run(Call::Linear { galois, jobs: jobs.into() }, Some(ring.storage()?), &from, to)
    }

    fn dot(&self, ring: &DeviceRing, from: [&Rows; 3], jobs: &[Dot], to: &mut Rows) -> Result<()> {
        ring.check_dot(from, jobs, to)?;
        self.0.run(Call::Dot(jobs.into()), Some(ring.storage()?), &from.map(Some), to)
    }

    fn convert(
        &self,
        ring: &DeviceRing,
        how: &Conversion,
        from: &Rows,
        jobs: &[[u32; 2]],
        to: &mut Rows,
    ) -> Result<()> {
        ring.check_convert(how, from, jobs, to)?;
        self.0.run(Call::Convert(how.clone(), jobs.into()), Some(ring.storage()?), &[Some(from)], to)
    }
}
