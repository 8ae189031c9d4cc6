//! Slow and obviously right versions of what the library computes.

pub mod format;
pub mod integers;
pub mod program;
pub mod reals;
pub mod torus;
