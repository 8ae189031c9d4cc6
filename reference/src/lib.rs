//! The boundary between Lockstep's schemes and its devices, and the CPU backend that defines the bytes
//! every other backend must give.
//!
//! This crate is a part of `lockstep-fhe`, which pins its exact version. Its interface is not stable, but for the
//! double-double numbers and `Word`, which that crate re-exports.

mod backend;
pub mod cpu;
pub mod f128;
mod fault;
pub mod fourier;
pub mod rns;
pub mod squash;
pub mod tfhe;
pub mod twiddles;

pub use backend::{Backend, Memory, Rows, foreign, host_words};
pub use fault::{Fault, Result};
