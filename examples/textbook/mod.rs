//! Well-known algorithms on encrypted values, with no word about circuits. The `programs` example compiles them.

pub mod aes;
pub mod sha256;
pub mod sort;
