//! The tests that go through more than one module. They are one program, so that they are linked once.
//!
//! They need an OpenCL device, and fail without one. `LOCKSTEP_SLOW=1` makes some of them larger.

mod api;
mod bfv;
mod cache;
mod circuits;
mod ckks;
mod cli;
mod common;
mod costs;
mod differential;
mod driver;
mod dynamic;
mod encrypted;
mod f128;
mod fft;
mod files;
mod fuzzed;
mod kernels;
mod layers;
mod load;
mod memory;
mod noise;
mod oracle;
mod replay;
mod rns;
mod saving;
mod scheduler;
mod shell;
mod squash;
mod stored;
mod wrapped;
