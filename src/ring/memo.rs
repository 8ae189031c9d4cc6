//! Polynomials that are kept only to save making them again.

use std::hash::Hash;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::DeviceRing;
use crate::Result;

/// What has been made for each key. A fault of the device may have lost any of it, so it is then all made again.
pub struct Memo<K, V>(Mutex<(u64, FxHashMap<K, V>)>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// All that has been made, in no order.
    pub fn known(&self) -> Vec<V> {
        self.0.lock().1.values().cloned().collect()
    }

    /// What `make` gives, or has given for this key before. If `is_alone`, whatever other keys had is forgotten.
    pub fn get(
        &self,
        ring: &DeviceRing,
        key: K,
        is_alone: bool,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        let (faults, made) = &mut *self.0.lock();
        let now = ring.backend.faults();
        if let Some(known) = made.get(&key).filter(|_| *faults == now) {
            return Ok(known.clone());
        }
        if std::mem::replace(faults, now) != now || is_alone {
            made.clear();
        }
        Ok(made.entry(key).insert_entry(make()?).get().clone())
    }
}
