//! The host's work for BFV and CKKS, on all cores. The process keeps one pool of threads for it.

use lockstep_reference::cpu::Workers;
use lockstep_reference::fork::PerProcess;
use rayon::prelude::*;

/// Calls `each` on every item: on all cores, or on this one if no thread can start.
pub(crate) fn for_each<T: Send>(items: Vec<T>, each: impl Fn(T) + Sync) {
    static WORKERS: PerProcess<Workers> = PerProcess::new();
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    let each = |item: &mut Option<T>| item.take().into_iter().for_each(&each);
    let is_worthwhile = items.len() > 1;
    let shared = || {
        items.par_iter_mut().for_each(each);
        Ok(())
    };
    let workers = || WORKERS.get_or_try_init(|| Workers::new(0));
    if is_worthwhile && workers().and_then(|workers| workers.run(shared)).is_ok() {
        return;
    }
    items.iter_mut().for_each(each);
}

/// What `each` gives for every item, in their order, on all cores.
pub(crate) fn map_each<T: Sync, U: Send>(items: &[T], each: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let mut results: Vec<Option<U>> = items.iter().map(|_| None).collect();
    for_each(items.iter().zip(&mut results).collect(), |(item, result)| *result = Some(each(item)));
    results.into_iter().flatten().collect()
}
