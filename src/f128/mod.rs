//! Double-double numbers, and a negacyclic FFT in them, for polynomial products modulo 2^32, 2^64 and 2^128.
//!
//! Every device gives the same bits. `docs/kernels.md` has the method and the measured errors.
//!
//! ```
//! use lockstep_fhe::Device;
//! use lockstep_fhe::f128::{F128, Fft};
//!
//! let third = F128::ONE / F128::from(3.0);
//! assert_eq!(third.to_torus::<u64>(), u64::MAX / 3);
//!
//! // (5 + X^63) * 2X is 10X - 2, modulo X^64 + 1 and 2^64.
//! let (mut torus, mut integers) = ([0u64; 64], [0u32; 64]);
//! (torus[0], torus[63], integers[1]) = (5, 1, 2);
//! let product = Fft::new(&Device::auto()?, 64)?.product(&torus, &integers)?;
//! assert_eq!(product[..3], [2u64.wrapping_neg(), 10, 0]);
//! # Ok::<(), lockstep_fhe::Error>(())
//! ```

mod batch;
mod fft;

pub use batch::{Batch, Element};
pub use fft::Fft;
pub use lockstep_reference::f128::{Complex, F128, Word};
