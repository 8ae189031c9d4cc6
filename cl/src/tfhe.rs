//! A server key on the device, and the OpenCL forms of the kernels on LWE ciphertexts.

use std::sync::Arc;

use lockstep_reference::tfhe::HostKey;
use lockstep_reference::{Inputs, Result, Rows, Runs, kernels};
use ocl::core::ArgVal;
use parking_lot::Mutex;

use crate::bootstrap::{self, Batch};
use crate::buffers::Buffer;
use crate::programs::Program;
use crate::queue::Queue;
use crate::{OpenCl, hopper, keyswitch};

/// One key on the device, made from an `H`. Tensor cores want it in another order than portable kernels do.
pub(crate) struct Part<H> {
    buffer: Option<Arc<Buffer>>,
    in_fragments: bool,
    /// The host's key is kept while the order is a vendor's, so that the device can step down.
    host: Option<Arc<H>>,
}

impl<H> Part<H> {
    pub fn new(host: &Arc<H>) -> Mutex<Self> {
        Mutex::new(Self { buffer: None, in_fragments: false, host: Some(host.clone()) })
    }

    /// The key in this order. It is uploaded if the device has it in the other, or not at all.
    pub fn ordered(
        &mut self,
        queue: &mut Queue,
        in_fragments: bool,
        upload: impl FnOnce(&mut Queue, &H) -> Result<Buffer>,
    ) -> Result<Arc<Buffer>> {
        if let Some(buffer) = &self.buffer {
            queue.own(buffer)?;
            if self.in_fragments == in_fragments {
                return Ok(buffer.clone());
            }
        }
        self.buffer = None;
        let buffer = Arc::new(upload(queue, self.host.as_ref().ok_or_else(lockstep_reference::foreign)?)?);
        queue.finish()?;
        *self = Self {
            buffer: Some(buffer.clone()),
            in_fragments,
            host: self.host.take().filter(|_| in_fragments),
        };
        Ok(buffer)
    }
}

pub(crate) struct Key {
    keyswitch: Option<Mutex<Part<HostKey>>>,
    bootstrap: Mutex<Part<HostKey>>,
}

fn keyswitch_key(queue: &mut Queue, part: &Mutex<Part<HostKey>>) -> Result<Arc<Buffer>> {
    let upload =
        |queue: &mut Queue, key: &HostKey| keyswitch::upload(queue, key.shape().switch(), key.keyswitch());
    part.lock().ordered(queue, queue.tuning.tensor_cores, upload)
}

impl OpenCl {
    pub(crate) fn load_key(&self, host: &Arc<HostKey>) -> Result<Key> {
        let keyswitch = (!host.keyswitch().is_empty()).then(|| Part::new(host));
        let key = Key { keyswitch, bootstrap: Part::new(host) };
        let queue = &mut *self.queue()?;
        key.keyswitch.iter().try_for_each(|part| keyswitch_key(queue, part).map(drop))?;
        self.bootstrap_key(queue, &key, hopper::takes(queue, host.shape().kind))?;
        Ok(key)
    }

    fn bootstrap_key(&self, queue: &mut Queue, key: &Key, in_fragments: bool) -> Result<Arc<Buffer>> {
        let upload =
            |queue: &mut Queue, key: &HostKey| bootstrap::upload(queue, self.host()?, key, in_fragments);
        key.bootstrap.lock().ordered(queue, in_fragments, upload)
    }
}

impl Runs<kernels::Combine> for OpenCl {
    fn execute(&self, call: &kernels::Combine, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let width = to.width() as u32;
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        let mut queue = self.queue()?;
        let sums = queue.descriptors(&call.sums)?;
        let arguments = [from.argument(), sums.argument(), to.argument(), ArgVal::scalar(&width)];
        // SAFETY: the call's check has seen every row that is read or written.
        unsafe { queue.launch((Program::Combine, "combine"), [call.sums.len(), 1], 256, &arguments) }
    }
}

impl Runs<kernels::Keyswitch> for OpenCl {
    fn execute(&self, call: &kernels::Keyswitch, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        let queue = &mut *self.queue()?;
        let key = keyswitch_key(
            queue,
            inputs.storage::<Key>()?.keyswitch.as_ref().ok_or_else(lockstep_reference::foreign)?,
        )?;
        // SAFETY: the call's check has seen the buffers' sizes, and the key was made for its shape.
        unsafe { keyswitch::launch(queue, inputs.key()?.switch(), &key, from, 0..call.count, to) }
    }
}

impl Runs<kernels::Bootstrap> for OpenCl {
    fn execute(&self, call: &kernels::Bootstrap, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let shape = inputs.bootstrap_key()?;
        let (from, to) = (self.buffer(inputs.source(0)?)?, self.buffer(to)?);
        let queue = &mut *self.queue()?;
        if hopper::takes(queue, shape.kind) {
            hopper::watch_for_stalls(queue)?;
        }
        let key = &self.bootstrap_key(queue, inputs.storage()?, hopper::takes(queue, shape.kind))?;
        let lookups = &queue.descriptors(&call.lookups)?;
        let batch = Batch { shape, key, from, lookups, to };
        // SAFETY: the call's check has seen every row, and the key was made for its shape.
        unsafe { batch.launch(queue, call.lookups.len(), &self.options) }?;
        queue.flush()
    }
}
