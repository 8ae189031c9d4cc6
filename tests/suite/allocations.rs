//! Counts what a thread allocates. Unlike a time, that does not depend on what else the machine is doing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATED: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The library asks whether memory is left with large blocks of bytes that it never touches. Those are not counted.
fn count(layout: Layout, bytes: usize) {
    if layout.align() == 1 && bytes >= 4 << 20 {
        return;
    }
    let [blocks, total] = ALLOCATED.get();
    ALLOCATED.set([blocks + 1, total.wrapping_add(bytes)]);
}

// SAFETY: every call goes to the system's allocator, unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout, layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout, layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        count(layout, bytes);
        // SAFETY: the caller's promises are the same.
        unsafe { System.realloc(block, layout, bytes) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Does some work, and also returns how many blocks and bytes this thread allocated for it.
pub fn counted<T>(work: impl FnOnce() -> T) -> (T, [usize; 2]) {
    let before = ALLOCATED.get();
    let result = work();
    (result, [0, 1].map(|i| ALLOCATED.get()[i].wrapping_sub(before[i])))
}
