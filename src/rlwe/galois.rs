//! Galois keys on a device, and the rotations that they make.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::chain::{Chain, slot_exponents};
use super::gadget::Gadget;
use super::routes::Routes;
use super::switching::Key;

/// The order of the slots that some rotations keep to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// The values at the powers of 3 of the root, which users see.
    Usual,
    /// Those at the powers of −3, which conjugates every odd slot. X^(N/2) is then i in every slot, as the FFT of a
    /// bootstrap needs.
    Twisted,
}

impl Order {
    /// The power of X that rotates the slots to the left by a step.
    pub fn galois(self, chain: &Chain, step: isize) -> u32 {
        self.signed(chain, step as usize, chain.galois(step))
    }

    /// The power of X for a step, given that of the usual order.
    fn signed(self, chain: &Chain, step: usize, usual: u32) -> u32 {
        if self == Self::Twisted && step % 2 == 1 { 2 * chain.size as u32 - usual } else { usual }
    }
}

/// Galois keys that share a gadget.
pub(crate) struct GaloisKeys {
    pub gadget: Gadget,
    pub order: Order,
    /// By Galois element.
    pub keys: BTreeMap<u32, Key>,
    /// The step of each rotation key, with its primes.
    steps: Vec<(usize, usize)>,
    /// By period and number of keys.
    routes: Mutex<HashMap<(usize, usize), Arc<Routes>>>,
}

impl GaloisKeys {
    pub fn new(chain: &Chain, gadget: Gadget, order: Order, keys: BTreeMap<u32, Key>) -> Self {
        let with_key = |(step, usual): (usize, usize)| {
            Some((step, keys.get(&order.signed(chain, step, usual as u32))?.limbs))
        };
        let steps = slot_exponents(chain.size).enumerate().skip(1).filter_map(with_key).collect();
        Self { gadget, order, keys, steps, routes: Mutex::default() }
    }

    /// The routes of rotations for a value with `limbs` primes, whose slots repeat with this period.
    pub fn routes(&self, period: usize, limbs: usize) -> Arc<Routes> {
        let usable = || self.steps.iter().filter(|step| step.1 >= limbs).map(|step| step.0);
        let mut known = self.routes.lock();
        known
            .entry((period, usable().count()))
            .or_insert_with(|| Arc::new(Routes::new(period, usable())))
            .clone()
    }

    /// The fewest keyed automorphisms that make up a rotation, if any do.
    pub fn route(&self, chain: &Chain, step: isize, limbs: usize) -> Option<Vec<u32>> {
        match self.order.galois(chain, step) {
            1 => Some(Vec::new()),
            galois if self.keys.get(&galois).is_some_and(|key| key.limbs >= limbs) => Some(vec![galois]),
            _ => {
                let hops = self.routes(chain.size / 2, limbs).hops(step)?;
                Some(hops.into_iter().map(|hop| self.order.galois(chain, hop as isize)).collect())
            }
        }
    }
}
