//! Tells a forked child from its parent.
//!
//! A child has only the thread that called `fork`. Thread pools and OpenCL contexts do not survive in it, and a random
//! stream must not be shared with it. So whatever owns one of those notes its [`Process`], and compares before each use.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in. It differs from that of every ancestor and descendant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// The running process.
    pub fn current() -> Self {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        // Two threads may both register the handler, which is harmless. A lock could be inherited while it is held.
        if !WATCHING.load(Ordering::Acquire) {
            watch_forks();
            WATCHING.store(true, Ordering::Release);
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether this is an ancestor of the running process.
    pub fn is_ancestor(self) -> bool {
        self.0 != FORKS.load(Ordering::Relaxed)
    }
}

#[cfg(unix)]
fn watch_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only changes an atomic, which is allowed between `fork` and `exec`.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

#[cfg(not(unix))]
fn watch_forks() {}

/// A value of which each process has its own, made on first use. A child never locks or drops its parent's.
pub struct PerProcess<T>(AtomicPtr<(Process, T)>, PhantomData<Box<T>>);

impl<T: Send + Sync> PerProcess<T> {
    /// Holds nothing yet.
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    /// This process's value. Threads that race for it may each call `make`, and all get the winner's.
    pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let process = Process::current();
        let old = self.0.load(Ordering::Acquire);
        // SAFETY: a stored pointer comes from a box, which only `drop` frees.
        if let Some((_, value)) = unsafe { old.as_ref() }.filter(|held| held.0 == process) {
            return Ok(value);
        }
        let new = Box::into_raw(Box::new((process, make()?)));
        let kept = match self.0.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => new,
            Err(winner) => {
                // SAFETY: the box was made above, and no other thread has seen it.
                drop(unsafe { Box::from_raw(new) });
                winner
            }
        };
        // SAFETY: the pointer is stored, so it lives as long as `self`.
        Ok(unsafe { &(*kept).1 })
    }

    /// This process's value, which starts as the default.
    pub fn get(&self) -> &T
    where
        T: Default,
    {
        let Ok(value) = self.get_or_try_init(|| Ok::<_, std::convert::Infallible>(T::default()));
        value
    }
}

impl<T: Send + Sync> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let held = *self.0.get_mut();
        // SAFETY: a stored pointer comes from a box, and no borrow of its value outlives `self`.
        unsafe {
            if held.as_ref().is_some_and(|held| !held.0.is_ancestor()) {
                drop(Box::from_raw(held));
            }
        }
    }
}
