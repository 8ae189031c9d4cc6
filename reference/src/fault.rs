//! What can go wrong in a backend.

/// The result of a call to a backend.
pub type Result<T> = std::result::Result<T, Fault>;

/// Why a backend could not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The call itself was wrong, and nothing was changed.
    #[error("{0}")]
    Argument(String),
    /// The host or the device could not hold a buffer.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The device or its driver failed.
    #[error("{0}")]
    Device(String),
}

/// Returns a [`Fault::Argument`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Fault::Argument(format!($($message)+)));
        }
    };
}
pub(crate) use require;
