//! The library's one error type.

use std::path::Path;

use lockstep_reference::Fault;

/// A result whose error is Lockstep's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. After any of these, keys, evaluators and values are still usable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name, a number or a setting is not valid.
    #[error("{0}")]
    Invalid(String),
    /// An operation got an operand that it cannot take. Only the values that depend on it are spoilt.
    #[error("`{operation}`: {cause}")]
    #[non_exhaustive]
    Operand {
        /// The operation's name.
        operation: &'static str,
        /// What was wrong.
        cause: String,
    },
    /// A ciphertext was given to a key or an evaluator of another key set.
    #[error("the ciphertext was made under other keys; use the keys that it was encrypted with")]
    OtherKeys,
    /// A ciphertext does not decrypt to a value of its type.
    #[error("the ciphertext does not decrypt to a value of its type: it is damaged, or was computed wrongly")]
    Damaged,
    /// A BFV or CKKS ciphertext has outgrown its modulus, so it would decrypt to noise.
    #[error("{0}")]
    Exhausted(String),
    /// A file or a stream is cut short, altered, of another kind, or past a limit.
    #[error("{0}")]
    Format(String),
    /// A file or a stream could not be read or written.
    #[error("{cause}")]
    #[non_exhaustive]
    Io {
        /// The system's reason.
        kind: std::io::ErrorKind,
        /// What failed.
        cause: String,
    },
    /// The device is missing or has failed.
    #[error("{0}")]
    Device(String),
    /// The host or the device is out of memory.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The operating system gave no random bytes when a key or a ciphertext was made.
    #[error("a key or a ciphertext could not be made, because the operating system gave no random bytes")]
    NoRandomness,
    /// A progress callback asked to stop.
    #[error("the computation was cancelled by its progress callback")]
    Cancelled,
    /// One of Lockstep's own checks failed.
    #[error("a bug in Lockstep, please report it: {0}")]
    Internal(String),
}

impl Error {
    /// Gives an [`Error::Invalid`] the name of the operation that met it.
    pub(crate) fn within(self, operation: &'static str) -> Self {
        if let Self::Invalid(cause) = self { Self::operand(operation, cause) } else { self }
    }

    /// Puts a path before an error about its file.
    pub(crate) fn about(self, path: &Path) -> Self {
        match self {
            Self::Format(cause) => Self::Format(format!("{}: {cause}", path.display())),
            Self::Io { kind, cause } => Self::Io { kind, cause: format!("{}: {cause}", path.display()) },
            other => other,
        }
    }

    pub(crate) fn io(what: &str, error: &std::io::Error) -> Self {
        Self::Io { kind: error.kind(), cause: format!("{what}: {error}") }
    }

    pub(crate) fn operand(operation: &'static str, cause: impl Into<String>) -> Self {
        Self::Operand { operation, cause: cause.into() }
    }
}

#[doc(hidden)]
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Argument(cause) => Self::Invalid(cause),
            Fault::OutOfMemory(cause) => Self::OutOfMemory(cause),
            other => Self::Device(other.to_string()),
        }
    }
}
