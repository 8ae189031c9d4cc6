//! The machine that runs circuits on clear numbers, many inputs at a time.
//!
//! It uses the words and tables that a backend gets, without masks or noise. It also checks that no
//! bootstrap meets an input that the builder had ruled out.

use lockstep_reference::tfhe::Sum;

use super::machine::{Job, Machine, copies};
use crate::fallible::{grow, zeros};
use crate::tfhe::circuit::{SECOND, SHIFT, Slot};
use crate::{Error, Result};

pub(super) struct Simulator {
    /// Inputs run together: a row has a word for each.
    inputs: usize,
    store: Vec<u32>,
}

impl Simulator {
    pub fn new(inputs: usize) -> Self {
        Self { inputs: inputs.max(1), store: Vec::new() }
    }
}

impl Machine for Simulator {
    fn width(&self) -> usize {
        self.inputs
    }

    fn lanes(&self) -> usize {
        1
    }

    fn reserve(&mut self, slots: usize) -> Result<()> {
        let more = (slots * self.inputs).saturating_sub(self.store.len());
        grow(&mut self.store, more)?;
        self.store.resize(self.store.len() + more, 0);
        Ok(())
    }

    fn keep_only(&mut self, slots: &[Slot]) -> Result<()> {
        self.read(&copies(slots)?).map(|store| self.store = store)
    }

    fn write(&mut self, first: Slot, words: &[u32]) -> Result<()> {
        self.store[first as usize * self.inputs..][..words.len()].copy_from_slice(words);
        Ok(())
    }

    fn run(&mut self, jobs: &[Job]) -> Result<()> {
        let inputs = self.read(&jobs.iter().map(|job| job.input).collect::<Vec<_>>())?;
        for (Job { lookup, reachable, .. }, inputs) in jobs.iter().zip(inputs.chunks(self.inputs)) {
            if inputs.iter().fold(0, |seen, input| seen | 1u32 << (input >> SHIFT)) & !reachable != 0 {
                return Err(Error::Internal("a block took a value that its circuit had ruled out".into()));
            }
            for (sample, slot) in lookup.samples() {
                for (to, input) in self.store[slot as usize * self.inputs..].iter_mut().zip(inputs) {
                    let input = input.wrapping_add((sample as u32 * u32::from(SECOND)) << SHIFT);
                    // The table is negacyclic: with the padding bit set, a bootstrap gives minus the entry.
                    let negated = (input as i32 >> 31) as u32;
                    let entry =
                        (lookup.table[(input >> SHIFT) as usize % 16] ^ negated).wrapping_sub(negated);
                    *to = entry.wrapping_add(lookup.offset);
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, sums: &[Sum]) -> Result<Vec<u32>> {
        let mut words = zeros(sums.len() * self.inputs)?;
        for (sum, words) in sums.iter().zip(words.chunks_mut(self.inputs)) {
            words.fill(sum.constant);
            for (&row, &weight) in sum.rows.iter().zip(&sum.weights).filter(|term| *term.1 != 0) {
                for (to, word) in words.iter_mut().zip(&self.store[row as usize * self.inputs..]) {
                    *to = to.wrapping_add(word.wrapping_mul(weight as u32));
                }
            }
        }
        Ok(words)
    }
}
