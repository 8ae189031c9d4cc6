//! The TFHE family: each call checks its arguments, and then queues its work.

use std::sync::Arc;

use lockstep_reference::cpu::Cpu;
use lockstep_reference::tfhe::{self, DeviceKey, HostKey, Lookup, Sum, Tfhe};
use lockstep_reference::{Fault, Result, Rows};
use ocl::core::ArgVal;

use crate::bootstrap::{self, Batch};
use crate::programs::Program;
use crate::queue::Buffer;
use crate::{OpenCl, keyswitch};

struct Key {
    keyswitch: Buffer,
    bootstrap: Buffer,
}

impl OpenCl {
    fn key<'a>(&self, key: &'a DeviceKey) -> Result<&'a Key> {
        let key: &Key = key.storage()?;
        self.queue().own(&key.keyswitch).map(|_| key)
    }
}

impl Tfhe for OpenCl {
    fn load_key(&self, key: &Arc<HostKey>) -> Result<DeviceKey> {
        let (host, queue) =
            (self.host.get_or_init(Cpu::new).as_ref().map_err(Fault::clone)?, &mut *self.queue());
        let loaded = Key {
            keyswitch: keyswitch::upload(queue, key)?,
            bootstrap: bootstrap::upload(queue, host, key)?,
        };
        queue.finish()?;
        Ok(DeviceKey::new(key.shape(), loaded))
    }

    fn combine(&self, from: &Rows, sums: &[Sum], to: &mut Rows) -> Result<()> {
        tfhe::check_combine(from, sums, to)?;
        let (width, from, to) = (from.width() as u32, self.buffer(from)?, self.buffer(to)?);
        if sums.is_empty() {
            return Ok(());
        }
        let mut queue = self.queue();
        let descriptors = queue.descriptors(sums)?;
        let arguments = [from.argument(), descriptors.argument(), to.argument(), ArgVal::scalar(&width)];
        // SAFETY: `check_combine` has seen every row that is read or written.
        unsafe { queue.launch((Program::Combine, "combine"), [sums.len(), 1], 256, &arguments) }
    }

    fn keyswitch(&self, key: &DeviceKey, from: &Rows, count: usize, to: &mut Rows) -> Result<()> {
        tfhe::check_keyswitch(key, from, count, to)?;
        let (shape, key, from, to) = (key.shape(), self.key(key)?, self.buffer(from)?, self.buffer(to)?);
        if count == 0 {
            return Ok(());
        }
        // SAFETY: `check_keyswitch` has seen the buffers' sizes, and `load_key` made the key for its shape.
        unsafe { keyswitch::launch(&mut self.queue(), shape, &key.keyswitch, from, count, to) }
    }

    fn bootstrap(&self, key: &DeviceKey, from: &Rows, lookups: &[Lookup], to: &mut Rows) -> Result<()> {
        tfhe::check_bootstrap(key, from, lookups, to)?;
        let (shape, key, from, to) = (key.shape(), self.key(key)?, self.buffer(from)?, self.buffer(to)?);
        let mut queue = self.queue();
        let descriptors = queue.descriptors(lookups)?;
        let batch = Batch { shape, key: &key.bootstrap, from, lookups: &descriptors, to };
        // SAFETY: `check_bootstrap` has seen every row, and `load_key` made the key for its shape.
        unsafe { batch.launch(&mut queue, lookups.len(), &self.options) }?;
        queue.flush()
    }

    fn lanes(&self) -> usize {
        self.device.units
    }
}
