//! The description of every kernel. `CONTRIBUTING.md` says how to add one.

mod fourier;
mod packing;
mod rns;
mod rows;
mod sum;
mod tfhe;

pub use fourier::{Forward, Inverse, Multiply, Probe};
pub use packing::{Extract, ExtractJob, Pack};
pub use rns::{Convert, ConvertJob, Division, Ntt};
pub use rows::{Combine, CopyRows};
pub use sum::{Operand, SumJob, SumOfProducts, Term};
pub use tfhe::{Bootstrap, Keyswitch, Squash};

use crate::fault::require;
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
    Extract,
    Pack,
);

/// The chosen jobs, each changed to name its new rows.
fn pick<J: Copy>(jobs: &[J], chosen: &[u32], moved: impl FnMut(J) -> J) -> Vec<J> {
    chosen.iter().map(|&index| jobs[index as usize]).map(moved).collect()
}

/// Checks that no two jobs write the same row, and gives the rows that the target must have.
fn require_distinct(targets: impl Iterator<Item = u32>) -> Result<usize> {
    let mut rows: Vec<u32> = targets.collect();
    rows.sort_unstable();
    require!(rows.windows(2).all(|pair| pair[0] != pair[1]), "two jobs write the same row");
    Ok(rows.last().map_or(0, |&row| row as usize + 1))
}
