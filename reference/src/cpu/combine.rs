//! Linear combinations of ciphertexts.

use super::simd::{Kernel, Lanes};
use crate::tfhe::Sum;

/// Sets the ciphertext `to` to a sum over the rows of `from`.
pub(super) struct Combine<'a> {
    pub from: &'a [u32],
    pub sum: &'a Sum,
    pub to: &'a mut [u32],
}

impl Kernel for Combine<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Lanes<L>, const L: usize>(self, _: S) {
        let width = self.to.len();
        self.to.fill(0);
        self.to[width - 1] = self.sum.constant;
        for (&row, &weight) in self.sum.rows.iter().zip(&self.sum.weights).filter(|term| *term.1 != 0) {
            for (to, word) in self.to.iter_mut().zip(&self.from[row as usize * width..]) {
                *to = to.wrapping_add(word.wrapping_mul(weight as u32));
            }
        }
    }
}
