//! The CPU backend's threads, and the scratch memory that they reuse.

use dyn_stack::{PodBuffer, PodStack, StackReq};
use parking_lot::Mutex;
use rayon::iter::plumbing::{Producer, ProducerCallback};
use rayon::prelude::*;

use crate::fork::PerProcess;
use crate::{Fault, Result};

/// A pool of threads of our own, so that a caller's `rayon` work never runs inside ours.
///
/// A forked child inherits no threads, so it starts a new pool on first use.
pub struct Workers {
    threads: usize,
    pool: PerProcess<rayon::ThreadPool>,
    scratch: PerProcess<Mutex<Vec<PodBuffer>>>,
}

impl Workers {
    /// Starts `threads` threads. Zero takes `RAYON_NUM_THREADS`, or else one for each core.
    pub fn new(threads: usize) -> Result<Self> {
        let mut workers = Self { threads, pool: PerProcess::new(), scratch: PerProcess::new() };
        workers.threads = workers.pool()?.current_num_threads();
        Ok(workers)
    }

    fn pool(&self) -> Result<&rayon::ThreadPool> {
        self.pool.get_or_try_init(|| {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(self.threads);
            builder.thread_name(|index| format!("lockstep-{index}")).build().map_err(no_thread)
        })
    }

    /// How many threads there are.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `work` on the pool, and waits.
    ///
    /// A thread of another `rayon` pool would take up that pool's jobs while it waits, and one of those
    /// could want a lock that our caller holds. So such a thread waits for a plain one instead.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let pool = self.pool()?;
        if rayon::current_thread_index().is_none() {
            return pool.install(work);
        }
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || pool.install(work));
            thread.map_err(no_thread)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Calls `each`, which must not use `rayon` itself, on every item. Work that only one thread could take stays on
    /// the caller's, whose cache has its data.
    pub(super) fn try_for_each<I: IndexedParallelIterator>(
        &self,
        items: I,
        each: impl Fn(I::Item) -> Result<()> + Send + Sync,
    ) -> Result<()> {
        struct InTurn<F>(F);
        impl<T, F: Fn(T) -> Result<()>> ProducerCallback<T> for InTurn<F> {
            type Output = Result<()>;
            fn callback<P: Producer<Item = T>>(self, items: P) -> Result<()> {
                items.into_iter().try_for_each(self.0)
            }
        }
        if items.len().min(self.threads()) <= 1 {
            items.with_producer(InTurn(each))
        } else {
            self.run(|| items.try_for_each(each))
        }
    }

    pub(super) fn for_each<I: IndexedParallelIterator>(
        &self,
        items: I,
        each: impl Fn(I::Item) + Send + Sync,
    ) -> Result<()> {
        self.try_for_each(items, |item| {
            each(item);
            Ok(())
        })
    }

    /// Lends `work` a stack with room for any one task.
    pub(super) fn with_scratch<T>(&self, work: impl FnOnce(&mut PodStack) -> T) -> Result<T> {
        let spare = self.scratch.get().lock().pop();
        let mut buffer = match spare {
            Some(buffer) => buffer,
            None => PodBuffer::try_new(StackReq::new_aligned::<u8>(super::SCRATCH, super::ALIGN))
                .map_err(|_| Fault::OutOfMemory("the host has no room for a thread's scratch".into()))?,
        };
        let result = work(PodStack::new(&mut buffer));
        self.scratch.get().lock().push(buffer);
        Ok(result)
    }
}

fn no_thread(cause: impl std::fmt::Display) -> Fault {
    Fault::Device(format!("the CPU backend could not start a thread: {cause}"))
}
