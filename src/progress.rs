//! Reports on long work.

/// How far a computation, or the making of a key, has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The steps that have finished. In a computation a step is a bootstrap.
    pub done: usize,
    /// The steps in the whole work.
    pub total: usize,
}
