//! The standard traits of every public type. The compiler checks these, so nothing here has to run.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use bytemuck::Pod;
use lockstep_fhe::f128::{Batch, Complex, F128, Fft};
use lockstep_fhe::{Device, Error, bfv, ckks, rns, tfhe};

/// Fails to compile unless each type has the traits, and can also be printed and shared between threads.
macro_rules! implement {
    ([$($bounds:tt)*]: $($t:ty),+) => {
        const _: () = {
            const fn check<T: Debug + Send + Sync + Unpin + 'static + $($bounds)*>() {}
            $(check::<$t>();)+
        };
    };
}

implement!([]: tfhe::ClientKey, bfv::ClientKey, ckks::ClientKey, rns::Poly, Batch<u64>, Batch<Complex>);
implement!([Clone]: Device, Fft, rns::Ring);
implement!([Clone]: tfhe::PublicKey, tfhe::ServerKey, tfhe::Evaluator, tfhe::Ciphertext<u8>, tfhe::Fhe<u8>);
implement!([Clone]: tfhe::Compress<u8>, tfhe::Squash<u8>, tfhe::Squashed<u8>);
implement!([Clone]: bfv::Params, bfv::Builder, bfv::PublicKey, bfv::ServerKey);
implement!([Clone]: bfv::Evaluator, bfv::Ciphertext, bfv::Fhe);
implement!([Clone]: ckks::Params, ckks::Builder, ckks::PublicKey, ckks::ServerKey);
implement!([Clone]: ckks::Evaluator, ckks::Ciphertext, ckks::Fhe);
implement!([Clone + Eq + std::error::Error]: Error);
implement!([Copy + Eq + Hash + Display]: tfhe::Params);
implement!([Copy + Eq + Hash]: tfhe::Plan);
implement!([Copy + Eq + Default]: tfhe::Cost);
implement!([Copy + Eq]: tfhe::Progress);
implement!([Pod + Default + PartialOrd + UnwindSafe + RefUnwindSafe]: F128);
implement!([Pod + Default + PartialEq + UnwindSafe + RefUnwindSafe]: Complex);
