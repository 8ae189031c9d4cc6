//! The tests that go through more than one module. They are one program, so that they are linked once.
//!
//! They need an OpenCL device, and fail without one. `LOCKSTEP_SLOW=1` makes some of them larger.

mod allocations;
mod api;
mod arithmetic;
mod arrays;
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
mod fork;
mod fuzzed;
mod hooked;
mod imports;
mod jobs;
mod kernels;
mod load;
mod memory;
mod methods;
mod noise;
mod oracle;
mod programs;
mod refresh;
mod replay;
mod rns;
mod samples;
mod saving;
mod scheduler;
mod shell;
mod shim;
mod squash;
mod stored;
mod switching_keys;
mod trials;
mod wrappers;
mod wrong_answers;
