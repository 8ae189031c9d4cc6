//! Which encrypted type of TFHE-rs goes with which Rust type.

use lockstep_fhe::tfhe::{I256, Plain, U256};
use tfhe::integer::IntegerRadixCiphertext;
use tfhe::integer::ciphertext::Expandable;
use tfhe::shortint::Ciphertext as Block;

/// A Rust type that both libraries encrypt: `bool`, and the integers of 8, 16, 32, 64, 128 and 256 bits.
pub trait Convertible: Plain {
    /// TFHE-rs's type for it, as `FheUint8` for `u8`.
    type Fhe: FheValue<Plain = Self>;
}

/// An encrypted type of TFHE-rs that Lockstep has too.
pub trait FheValue: Blocks {
    /// What it encrypts, as `u8` for `FheUint8`.
    type Plain: Convertible<Fhe = Self>;
}

/// A value that comes apart into blocks, and is made from them. The crate keeps this trait to itself.
pub trait Blocks: Expandable {
    /// Least significant first.
    fn blocks(&self) -> Vec<Block>;
}

impl Blocks for tfhe::FheBool {
    fn blocks(&self) -> Vec<Block> {
        vec![self.clone().into_raw_parts()]
    }
}

impl<Id: tfhe::FheUintId> Blocks for tfhe::FheUint<Id> {
    fn blocks(&self) -> Vec<Block> {
        self.clone().into_raw_parts().0.into_blocks()
    }
}

impl<Id: tfhe::FheIntId> Blocks for tfhe::FheInt<Id> {
    fn blocks(&self) -> Vec<Block> {
        self.clone().into_raw_parts().0.into_blocks()
    }
}

macro_rules! pairs {
    ($($plain:ty: $fhe:ident),*) => {$(
        impl Convertible for $plain {
            type Fhe = tfhe::$fhe;
        }

        impl FheValue for tfhe::$fhe {
            type Plain = $plain;
        }
    )*};
}
pairs!(bool: FheBool);
pairs!(u8: FheUint8, u16: FheUint16, u32: FheUint32, u64: FheUint64, u128: FheUint128, U256: FheUint256);
pairs!(i8: FheInt8, i16: FheInt16, i32: FheInt32, i64: FheInt64, i128: FheInt128, I256: FheInt256);
