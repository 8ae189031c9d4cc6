//! A call to any kernel, as data.

use std::sync::Arc;

use lockstep_reference::fourier::Format;
use lockstep_reference::rns::{Conversion, DeviceRing, Dot, Linear, Transform};
use lockstep_reference::squash::SquashKey;
use lockstep_reference::tfhe::{DeviceKey, HostKey, Lookup, Sum};
use lockstep_reference::{Backend, Fault, Result, Rows};

/// What a device's tables are made from.
#[derive(Clone)]
pub enum Source {
    /// A server key.
    Key(Arc<HostKey>),
    /// A squashing key.
    Squashing(Arc<SquashKey>),
    /// A ring's size and primes.
    Ring(usize, Vec<u64>),
}

/// A [`Source`] on a device.
pub enum Tables {
    /// Either kind of key.
    Key(DeviceKey),
    /// A ring.
    Ring(DeviceRing),
}

impl Source {
    /// Puts it on a device.
    pub fn load(&self, backend: &dyn Backend) -> Result<Tables> {
        match self {
            Self::Key(key) => backend.load_key(key).map(Tables::Key),
            Self::Squashing(key) => backend.load_squash_key(key).map(Tables::Key),
            Self::Ring(size, primes) => backend.load_ring(*size, primes).map(Tables::Ring),
        }
    }
}

/// The buffers that a call reads. `None` is its target.
pub type Operands<'a> = [Option<&'a Rows>];

/// A kernel, and its arguments other than tables and buffers. Each is the backend's method of that name.
#[derive(Clone)]
#[expect(missing_docs)]
pub enum Call {
    Copy,
    Combine(Vec<Sum>),
    Keyswitch(usize),
    Bootstrap(Vec<Lookup>),
    Squash(usize),
    Forward(Format),
    Inverse(Format),
    Multiply { accumulate: bool },
    Probe,
    Ntt { inverse: bool, jobs: Vec<Transform> },
    Linear { galois: u32, jobs: Vec<Linear> },
    Dot(Vec<Dot>),
    Convert(Conversion, Vec<[u32; 2]>),
}

impl Call {
    /// The kernel's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Combine(_) => "combine",
            Self::Keyswitch(_) => "keyswitch",
            Self::Bootstrap(_) => "bootstrap",
            Self::Squash(_) => "squash",
            Self::Forward(_) => "forward",
            Self::Inverse(_) => "inverse",
            Self::Multiply { .. } => "multiply",
            Self::Probe => "probe",
            Self::Ntt { .. } => "ntt",
            Self::Linear { .. } => "linear",
            Self::Dot(_) => "dot",
            Self::Convert(..) => "convert",
        }
    }

    /// How many independent pieces of work it has.
    pub fn jobs(&self, from: &Operands<'_>) -> usize {
        let rows = from.iter().flatten().next().map_or(0, |first| first.rows());
        match self {
            Self::Copy | Self::Forward(_) | Self::Inverse(_) | Self::Multiply { .. } => rows,
            Self::Probe => rows.min(1),
            Self::Keyswitch(count) | Self::Squash(count) => *count,
            Self::Combine(sums) => sums.len(),
            Self::Bootstrap(lookups) => lookups.len(),
            Self::Ntt { jobs, .. } => jobs.len(),
            Self::Linear { jobs, .. } => jobs.len(),
            Self::Dot(jobs) => jobs.len(),
            Self::Convert(_, jobs) => jobs.len(),
        }
    }

    /// Makes the call.
    pub fn run(
        &self,
        on: &dyn Backend,
        tables: Option<&Tables>,
        from: &Operands<'_>,
        to: &mut Rows,
    ) -> Result<()> {
        use Tables::{Key, Ring};
        match (self, tables, from) {
            (Self::Copy, _, &[Some(from)]) => on.copy(from, to),
            (Self::Combine(sums), _, &[Some(from)]) => on.combine(from, sums, to),
            (Self::Keyswitch(count), Some(Key(key)), &[Some(from)]) => on.keyswitch(key, from, *count, to),
            (Self::Bootstrap(lookups), Some(Key(key)), &[Some(from)]) => on.bootstrap(key, from, lookups, to),
            (Self::Squash(count), Some(Key(key)), &[Some(from)]) => on.squash(key, from, *count, to),
            (Self::Forward(format), _, &[Some(from)]) => on.forward(*format, from, to),
            (Self::Inverse(format), _, &[Some(from)]) => on.inverse(*format, from, to),
            (Self::Multiply { accumulate }, _, &[Some(a), Some(b)]) => on.multiply(a, b, *accumulate, to),
            (Self::Probe, _, &[Some(from)]) => on.probe(from, to),
            (Self::Ntt { inverse, jobs }, Some(Ring(ring)), &[from]) => {
                on.ntt(ring, *inverse, from, jobs, to)
            }
            (Self::Linear { galois, jobs }, Some(Ring(ring)), &[a, b]) => {
                on.linear(ring, [a, b], *galois, jobs, to)
            }
            (Self::Dot(jobs), Some(Ring(ring)), &[Some(a), Some(b), Some(c)]) => {
                on.dot(ring, [a, b, c], jobs, to)
            }
            (Self::Convert(how, jobs), Some(Ring(ring)), &[Some(from)]) => {
                on.convert(ring, how, from, jobs, to)
            }
            _ => Err(Fault::Argument(format!("`{}` was given the wrong tables or buffers", self.name()))),
        }
    }
}
