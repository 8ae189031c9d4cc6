//! Converts keys and ciphertexts between Lockstep and Zama's TFHE-rs 1.8.2.
//!
//! A [`KeySet`] does all the converting: `import` takes from TFHE-rs, and `export` gives to it. Nothing is
//! decrypted or bootstrapped on the way. `docs/migrating.md` has the steps and an example.
//!
//! | Lockstep | TFHE-rs |
//! |---|---|
//! | `Params::CLASSIC` | `PARAM_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128` |
//! | `Params::MULTI_BIT` | `PARAM_GPU_MULTI_BIT_GROUP_4_MESSAGE_2_CARRY_2_KS_PBS_TUNIFORM_2M128` |
//!
//! Other parameters, such as the KS32 sets, are refused. Public, compression and squashing keys are not converted.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod convert;

pub use convert::{Convertible, FheValue, KeySet};

#[cfg(doctest)]
#[doc = include_str!("../../docs/migrating.md")]
struct Migrating;
