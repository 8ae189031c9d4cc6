//! Which values share a bootstrap, and how one bootstrap serves all the users of a value.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::refresh::{Refreshed, refresh, start};
use crate::Result;
use crate::ckks::Params;
use crate::ckks::arithmetic::Value;
use crate::ckks::level::Server;
use crate::ring::Memo;
use crate::rlwe::sealed::Scheme;

/// The most bootstraps that are recorded before their work is started. They can share launches, and each needs its memory.
const BATCH: usize = 4;

/// Whether two values that share a bootstrap keep it for their other users. An array's pieces do. A value in a user's batch may
/// have a new partner in every one, and would keep them all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pairs {
    Remembered,
    Forgotten,
}

/// The bootstraps that a value and its clones have had.
pub(super) struct Bootstraps {
    /// Tells the value from all others.
    id: u64,
    /// By the values that went in, since a partner changes the noise: all that came out, and the place of this one.
    made: Memo<Vec<u64>, (Arc<[Refreshed]>, usize)>,
}

impl Default for Bootstraps {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), made: Memo::default() }
    }
}

impl Value {
    fn id(&self) -> u64 {
        self.lineage.bootstraps.id
    }

    /// The value to combine with another. If the other was made from this one's bootstrap, that is the bootstrap, whose levels
    /// would otherwise be lost again.
    pub(in crate::ckks) fn beside(&self, other: &Self) -> Self {
        let mut made = self.lineage.bootstraps.made.known();
        made.retain(|(all, place)| other.lineage.witness.has(&all[*place].1));
        match &made[..] {
            [(all, place)] if Params::limbs(other) > Params::limbs(self) => all[*place].0.clone(),
            _ => self.clone(),
        }
    }
}

/// Records the bootstrap of one value or of two real ones, unless they have had it.
fn refresh_once(server: &Server, group: &[&Value], pairs: Pairs) -> Result<Arc<[Refreshed]>> {
    if group.len() > 1 && pairs == Pairs::Forgotten {
        return Ok(refresh(server, group)?.into());
    }
    let ids: Vec<_> = group.iter().map(|value| value.id()).collect();
    let made = |place: usize| &group[place].lineage.bootstraps.made;
    let (all, _) =
        made(0).get(&server.ring, ids.clone(), false, || Ok((refresh(server, group)?.into(), 0)))?;
    if group.len() > 1 {
        made(1).get(&server.ring, ids, false, || Ok((all.clone(), 1)))?;
    }
    Ok(all)
}

/// The same values, with some of them refreshed. Real ones go two to a bootstrap, in their order.
pub(super) fn refresh_where(
    server: &Server,
    values: &[&Value],
    is_worn: impl Fn(&Value) -> bool,
    pairs: Pairs,
) -> Result<Vec<Value>> {
    let (mut groups, mut unpaired) = (Vec::<Vec<&Value>>::new(), None::<usize>);
    let mut results = rustc_hash::FxHashMap::default();
    for &value in values.iter().filter(|value| is_worn(value)) {
        if results.insert(value.id(), value.clone()).is_some() {
            continue;
        }
        match unpaired.take_if(|_| value.lineage.is_real) {
            Some(group) => groups[group].push(value),
            None => {
                unpaired = unpaired.or(value.lineage.is_real.then_some(groups.len()));
                groups.push(vec![value]);
            }
        }
    }
    for batch in groups.chunks(BATCH) {
        let mut made = Vec::new();
        for group in batch {
            made.extend_from_slice(&refresh_once(server, group, pairs)?);
        }
        start(server, &made)?;
        results.extend(batch.iter().flatten().zip(made).map(|(old, (new, _))| (old.id(), new)));
    }
    Ok(values.iter().map(|&value| results.get(&value.id()).unwrap_or(value).clone()).collect())
}
