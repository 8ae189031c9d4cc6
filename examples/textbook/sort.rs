//! A sorting network, written with `min` and `max`.

use lockstep_fhe::tfhe::Fhe;

/// Batcher's odd-even merge sort.
pub fn sorted(values: &[Fhe<u32>]) -> Vec<Fhe<u32>> {
    let (mut values, count) = (values.to_vec(), values.len());
    // Sorted runs of this length are merged, by comparisons over ever shorter distances.
    for run in (0..count.next_power_of_two().ilog2()).map(|log| 1 << log) {
        for distance in (0..=usize::ilog2(run)).rev().map(|log| 1 << log) {
            let is_compared = |&i: &usize| {
                (i - distance % run) / distance % 2 == 0 && i / (2 * run) == (i + distance) / (2 * run)
            };
            for i in (distance % run..count - distance).filter(is_compared) {
                let (a, b) = (&values[i], &values[i + distance]);
                (values[i], values[i + distance]) = (a.min(b), a.max(b));
            }
        }
    }
    values
}
