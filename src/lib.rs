//! Lockstep computes on encrypted data. One binary runs on any OpenCL GPU or on the CPU, and every
//! device gives the same bytes.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};
//!
//! let client = ClientKey::generate(&Params::CLASSIC);
//! let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
//!
//! let price = server.load(&client.encrypt(200u8))?;
//! let discounted = &price - &price / 10;
//! assert_eq!(client.decrypt(&server.compute(&discounted)?)?, 180);
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```
//!
//! [`tfhe`] has integers with all of Rust's operations. [`bfv`] and [`ckks`] add and multiply thousands of integers or
//! reals at once.
//! [`Device`] chooses where they are computed, and [`Stored`] takes keys and ciphertexts to files and back. [`f128`](mod@f128) has
//! double-double numbers and their FFT, and [`rns`] polynomials in residue form, for people who build schemes.
//!
//! The interface has types of `ethnum` 1 and `num-complex` 0.4, which it re-exports, and traits of `bytemuck` 1. Its own traits
//! are sealed: the members of their private supertraits are no part of it.

#![forbid(unsafe_code)]

pub mod bfv;
pub mod ckks;
mod device;
mod error;
pub mod f128;
mod fallible;
mod format;
mod inspect;
mod nested_outputs;
#[cfg(feature = "onnx")]
pub mod onnx;
mod progress;
mod random;
mod ring;
pub mod rlwe;
pub mod rns;
mod selftest;
#[cfg(feature = "serde")]
mod serde;
mod shape;
pub mod tfhe;

pub use device::{Check, Coverage, Device, DeviceListing};
pub use error::{Error, Result};
pub use format::Stored;
pub use progress::{Progress, watch};

/// The version of the arithmetic. It goes up in every release that changes the bytes of any result.
///
/// Two programs with the same version get the same bytes from the same keys, inputs, operations and plan, on any devices.
/// Replicas should compare it before they compare results. It says nothing of files, which open in every later release.
pub const ARITHMETIC_VERSION: u32 = 2;

/// Files beyond [`Stored`]: reading one of unknown kind or under a limit, inspecting it, and saving several together.
pub mod files {
    pub use crate::format::{Reader, Replace, Transaction};
    pub use crate::inspect::Summary;
}

/// What the command line, the tests and the fuzzers share with the library. It is no part of the
/// library's interface, and may change in any release.
#[doc(hidden)]
pub mod unstable {
    pub use num_bigint::BigInt;

    pub use crate::bfv::encoding::measured_budget;
    pub use crate::bfv::params::promised_bits_left;
    pub use crate::ckks::builder::insecure_ring;
    pub use crate::ckks::program::{ciphertexts_of, insecure_compiler};
    pub use crate::device::{Checked, Fallback, Several, backend, device_on};
    pub use crate::inspect::inspect;
    pub use crate::rlwe::keys::residues;
    pub use crate::rlwe::server_key::key_randomness;
    pub use crate::tfhe::engine::Engine;
    pub use crate::tfhe::hidden::*;
    pub use crate::tfhe::radix::{Operation, Radix, Role, Type};
}

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/integers.md")]
#[doc = include_str!("../docs/services.md")]
#[doc = include_str!("../docs/rlwe.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/files.md")]
struct Manual;
