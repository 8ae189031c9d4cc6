//! The description of every kernel. `docs/extending.md` says how to add one.

mod fourier;
mod rns;
mod rows;
mod sum;
mod tfhe;

pub use fourier::{Forward, Inverse, Multiply, Probe};
pub use rns::{Convert, Ntt};
pub use rows::{Combine, CopyRows};
pub use sum::{Operand, SumJob, SumOfProducts, Term};
pub use tfhe::{Bootstrap, Keyswitch, Squash};

use crate::{Inputs, Kernel, Result, Rows};

crate::call::calls!(
    CopyRows,
    Combine,
    Keyswitch,
    Bootstrap,
    Squash,
    Forward,
    Inverse,
    Multiply,
    Probe,
    Ntt,
    SumOfProducts,
    Convert,
);

/// The chosen jobs, each changed to name its new rows.
fn pick<J: Copy>(jobs: &[J], chosen: &[u32], moved: impl FnMut(J) -> J) -> Vec<J> {
    chosen.iter().map(|&index| jobs[index as usize]).map(moved).collect()
}
