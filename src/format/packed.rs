//! An item between the two steps of opening it: its file has been read and checked, but nothing is expanded yet.

use crate::Result;
use crate::fallible::check_room;

/// What a person would ask about an item, as pairs of a name and a text. None of it is secret.
pub type Facts = Vec<(&'static str, String)>;

/// The sizes in bytes that follow from a file's description.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    /// The file's body.
    pub body: u64,
    /// What is allocated beside the body to expand it: masks that grow from seeds, and the tables of NTTs.
    pub expansion: u64,
}

impl Sizes {
    /// The most memory that opening the file takes.
    pub fn memory(self) -> u64 {
        self.body + self.expansion
    }
}

/// A checked file's contents, which take no more memory than the file has bytes.
pub struct Packed<T> {
    pub sizes: Sizes,
    pub facts: Facts,
    expand: Box<dyn FnOnce() -> Result<T>>,
}

impl<T: 'static> Packed<T> {
    /// Every check of the file must have passed already, since `inspect` does not call `expand`.
    pub fn new(sizes: Sizes, facts: Facts, expand: impl FnOnce() -> Result<T> + 'static) -> Self {
        Self { sizes, facts, expand: Box::new(expand) }
    }

    /// The same file, as a type that wraps this one.
    pub fn and_then<U: 'static>(self, wrap: impl FnOnce(T) -> Result<U> + 'static) -> Packed<U> {
        Packed::new(self.sizes, self.facts, move || wrap((self.expand)()?))
    }

    pub(super) fn expand(self) -> Result<T> {
        check_room::<u8>(usize::try_from(self.sizes.expansion).unwrap_or(usize::MAX))?;
        (self.expand)()
    }
}
