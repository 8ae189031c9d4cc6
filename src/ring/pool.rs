//! Device buffers for polynomials, which are reused: allocating one takes longer than most kernels.

use std::collections::VecDeque;
use std::sync::Arc;

use lockstep_reference::{Backend, Fault, Rows};
use parking_lot::Mutex;

use crate::Result;
use crate::device::Pending;

/// Spare buffers may have twice as many words as were ever in use at once, within these bounds: 1 and 4 GiB.
const SPARE_WORDS: [usize; 2] = [1 << 28, 1 << 30];

/// The buffers of one ring. A device runs its calls in order, so one may be reused while calls on it are queued.
pub(super) struct Pool {
    backend: Arc<dyn Backend>,
    width: usize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// Oldest first.
    spare: VecDeque<Rows>,
    spare_rows: usize,
    rows_in_use: usize,
    most_in_use: usize,
    /// What the buffers that have been taken since the last wait share.
    unconfirmed: Option<Pending>,
}

/// A buffer that goes back to its pool on drop. The results of one launch share it.
pub(super) struct Buffer {
    pub rows: Rows,
    pub pending: Pending,
    pool: Arc<Pool>,
}

impl Pool {
    /// `width` is the words in a row.
    pub fn new(backend: Arc<dyn Backend>, width: usize) -> Arc<Self> {
        Arc::new(Self { backend, width, stock: Mutex::default() })
    }

    /// What a wait will confirm, once the calls on all buffers that have been taken are queued.
    pub fn close_epoch(&self) -> Option<Pending> {
        self.stock.lock().unconfirmed.take()
    }

    /// Room for `count` rows that are to be computed from `inputs`. There are four sizes in each octave, so that a
    /// buffer suits many later results.
    pub fn for_results(self: &Arc<Self>, count: usize, inputs: &[Arc<Buffer>]) -> Result<Buffer> {
        self.take(count.next_multiple_of((count.next_power_of_two() / 8).max(1)), inputs)
    }

    /// A buffer of exactly `count` rows.
    pub fn take(self: &Arc<Self>, count: usize, inputs: &[Arc<Buffer>]) -> Result<Buffer> {
        let stock = &mut *self.stock.lock();
        let found = stock.spare.iter().rposition(|rows| rows.rows() == count);
        let rows = match found.and_then(|index| stock.spare.remove(index)) {
            Some(rows) => {
                stock.spare_rows -= count;
                rows
            }
            None => match self.backend.alloc(count, self.width) {
                Err(Fault::OutOfMemory(_)) => {
                    stock.spare.clear();
                    stock.spare_rows = 0;
                    self.backend.alloc(count, self.width)?
                }
                rows => rows?,
            },
        };
        stock.rows_in_use += count;
        stock.most_in_use = stock.most_in_use.max(stock.rows_in_use);
        let pending = Pending::sharing(
            &mut stock.unconfirmed,
            &*self.backend,
            inputs.iter().map(|input| &input.pending),
        );
        Ok(Buffer { rows, pending, pool: self.clone() })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.backend.discard(&mut self.rows);
        let stock = &mut *self.pool.stock.lock();
        stock.rows_in_use -= self.rows.rows();
        stock.spare_rows += self.rows.rows();
        stock.spare.push_back(self.rows.take());
        let [least, most] = SPARE_WORDS.map(|words| words / self.pool.width);
        while stock.spare_rows > (2 * stock.most_in_use).clamp(least, most)
            && let Some(oldest) = stock.spare.pop_front()
        {
            stock.spare_rows -= oldest.rows();
        }
    }
}
