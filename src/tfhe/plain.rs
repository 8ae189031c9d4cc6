//! The Rust types that can be encrypted.

use ethnum::{I256, U256};

use super::radix::Type;

/// The bytes of the widest type.
pub(super) type Bytes = [u8; 32];

pub(super) mod sealed {
    use super::{Bytes, Type};

    pub trait Plain: Copy + Send + Sync + 'static {
        const TYPE: Type;
        /// Little-endian, and padded with zeros.
        fn to_padded_bytes(self) -> Bytes;
        fn from_padded_bytes(bytes: &Bytes) -> Self;
    }
}

/// A type that can be encrypted: `bool`, and the integers of 8 to 256 bits.
pub trait Plain: sealed::Plain {}
/// An integer type that can be encrypted.
pub trait Integer: Plain {
    /// The unsigned type of the same width.
    type Unsigned: Unsigned;
    /// The signed type of the same width.
    type Signed: Integer;
}
/// An unsigned integer type that can be encrypted.
pub trait Unsigned: Integer {}

impl Plain for bool {}
impl sealed::Plain for bool {
    const TYPE: Type = Type::BOOL;

    fn to_padded_bytes(self) -> Bytes {
        u8::from(self).to_padded_bytes()
    }

    fn from_padded_bytes(bytes: &Bytes) -> Self {
        bytes[0] != 0
    }
}

macro_rules! integers {
    (@one $t:ty, $signed:literal, $as_unsigned:ty, $as_signed:ty) => {
        impl Plain for $t {}
        impl Integer for $t {
            type Unsigned = $as_unsigned;
            type Signed = $as_signed;
        }
        impl sealed::Plain for $t {
            const TYPE: Type = Type::unchecked(<$t>::BITS as usize, $signed);

            fn to_padded_bytes(self) -> Bytes {
                let mut bytes = Bytes::default();
                bytes[..size_of::<$t>()].copy_from_slice(&self.to_le_bytes());
                bytes
            }

            fn from_padded_bytes(bytes: &Bytes) -> Self {
                Self::from_le_bytes(std::array::from_fn(|i| bytes[i]))
            }
        }
    };
    ($($unsigned:ty, $signed:ty;)*) => {$(
        integers!(@one $unsigned, false, $unsigned, $signed);
        integers!(@one $signed, true, $unsigned, $signed);
        impl Unsigned for $unsigned {}
    )*};
}
integers!(u8, i8; u16, i16; u32, i32; u64, i64; u128, i128; U256, I256;);

/// A value's two-bit digits, least significant first.
pub(super) fn digits<T: Plain>(value: T) -> impl Iterator<Item = u8> {
    let bytes = zeroize::Zeroizing::new(value.to_padded_bytes());
    (0..T::TYPE.digits()).map(move |i| bytes[i / 4] >> (i % 4 * 2) & 3)
}

/// The value with these digits.
pub(super) fn from_digits<T: Plain>(digits: &[u8]) -> T {
    let mut bytes = zeroize::Zeroizing::new(Bytes::default());
    for (i, digit) in digits.iter().enumerate() {
        bytes[i / 4] |= digit << (i % 4 * 2);
    }
    T::from_padded_bytes(&bytes)
}
