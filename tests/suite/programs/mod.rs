//! Seeded programs over every operation of BFV and CKKS, aimed at the edge of the depth and of the range. None may decrypt
//! wrongly in silence.
//!
//! `LOCKSTEP_PROGRAMS=20000` runs that many for each scheme, and `--nocapture` shows how many were refused.

mod bfv;
mod ckks;

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::common::{Numbers, size};

/// Programs that share one set of parameters and keys.
const PER_KEY_SET: usize = 20;

fn pick<T: Copy>(numbers: &mut Numbers, choices: &[T]) -> T {
    choices[numbers.below(choices.len())]
}

/// Runs every key set's programs on all cores, and counts their outcomes.
fn tally(scheme: &str, key_set: impl Fn(u64) -> Vec<&'static str> + Sync) -> BTreeMap<&'static str, usize> {
    let count = std::env::var("LOCKSTEP_PROGRAMS").map_or(size(200, 2000), |count| count.parse().unwrap());
    let (seeds, outcomes) = (Mutex::new(0..(count / PER_KEY_SET) as u64), Mutex::new(BTreeMap::new()));
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                for outcome in std::iter::from_fn(next).flat_map(&key_set) {
                    *outcomes.lock().unwrap().entry(outcome).or_default() += 1;
                }
            });
        }
    });
    let outcomes = outcomes.into_inner().unwrap();
    println!("{count} {scheme} programs: {outcomes:?}");
    assert_eq!(outcomes.values().sum::<usize>(), count);
    outcomes
}
