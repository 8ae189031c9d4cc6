//! The references, tuples, slices, arrays and `Vec`s that every scheme's `compute` takes and gives.

/// Implements the `Outputs` and `sealed::Sealed` in scope for each shape of outputs.
///
/// The trait's `list` adds to a `$wanted`, and its `assemble` takes from a `$computed`. `$scheme` is its parameter, if it has one.
macro_rules! nested_outputs {
    (<$($scheme:ident)?> $wanted:ty, $computed:ty) => {
        nested_outputs!(@all [<$($scheme)?> $wanted, $computed] Outputs<$($scheme)?>);
    };
    (@all $trait:tt $bound:path) => {
        nested_outputs!(@one $trait [O: $bound + ?Sized] &O => O::Ciphertexts,
            |self, to| O::list(self, to),
            |from| O::assemble(self, from));
        nested_outputs!(@one $trait [O: $bound] [O] => Vec<O::Ciphertexts>,
            |self, to| self.iter().for_each(|output| output.list(to)),
            |from| self.iter().map(|output| output.assemble(from)).collect());
        nested_outputs!(@one $trait [O: $bound] Vec<O> => Vec<O::Ciphertexts>,
            |self, to| self[..].list(to),
            |from| self[..].assemble(from));
        nested_outputs!(@one $trait [O: $bound, const N: usize] [O; N] => [O::Ciphertexts; N],
            |self, to| self[..].list(to),
            |from| self[..].assemble(from)?.try_into().ok());
        nested_outputs!(@tuples $trait $bound:
            [A 0] [A 0 B 1] [A 0 B 1 C 2] [A 0 B 1 C 2 D 3] [A 0 B 1 C 2 D 3 E 4] [A 0 B 1 C 2 D 3 E 4 F 5]
            [A 0 B 1 C 2 D 3 E 4 F 5 G 6] [A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7]);
    };
    (@tuples $trait:tt $bound:path: $([$($part:ident $index:tt)+])+) => {$(
        nested_outputs!(@one $trait [$($part: $bound),+] ($($part,)+) => ($($part::Ciphertexts,)+),
            |self, to| { $(self.$index.list(to);)+ },
            |from| Some(($(self.$index.assemble(from)?,)+)));
    )+};
    (
        @one [<$($scheme:ident)?> $wanted:ty, $computed:ty] [$($generics:tt)*] $shape:ty => $ciphertexts:ty,
        |$this:ident, $to:ident| $list:expr, |$from:ident| $assemble:expr
    ) => {
        impl<$($scheme,)? $($generics)*> sealed::Sealed<$($scheme)?> for $shape {}
        impl<$($scheme,)? $($generics)*> Outputs<$($scheme)?> for $shape {
            type Ciphertexts = $ciphertexts;

            fn list(&$this, $to: &mut $wanted) {
                $list
            }

            fn assemble(&$this, $from: &mut $computed) -> Option<$ciphertexts> {
                $assemble
            }
        }
    };
}
pub(crate) use nested_outputs;
