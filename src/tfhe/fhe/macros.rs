//! The two short forms in which the methods of an [`Fhe`](super::Fhe) are written.

/// Methods that record one operation on `self` and their arguments. Each argument names the method that makes it an operand.
macro_rules! methods {
    ($($(#[$doc:meta])+ $name:ident($($other:ident: $kind:ty, $into:ident);*) -> $results:ty = $operation:ident;)+) => {$(
        $(#[$doc])+
        #[must_use]
        pub fn $name(&self $(, $other: $kind)*) -> $results {
            apply::<T, _>(Operation::$operation, &[&self.radix $(, &$other.$into())*])
        }
    )+};
}

/// Functions that are one expression in the others.
macro_rules! derived {
    ($($(#[$doc:meta])+ $name:ident$(<$generic:ident: $bound:ident>)?($($arguments:tt)*) -> $results:ty = $body:expr;)+) => {$(
        $(#[$doc])+
        #[must_use]
        pub fn $name$(<$generic: $bound>)?($($arguments)*) -> $results {
            $body
        }
    )+};
}
