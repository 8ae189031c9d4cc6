//! The boundary between Lockstep's schemes and its devices, and the CPU backend that defines the bytes
//! every other backend must give.
//!
//! This crate is a part of `lockstep-fhe`, which pins its exact version. Its interface is not stable.

mod backend;
pub mod cpu;
mod double_double;
mod fault;
pub mod tfhe;
pub mod twiddles;

pub use backend::{Backend, Lwes, Memory};
pub use fault::{Fault, Result};
