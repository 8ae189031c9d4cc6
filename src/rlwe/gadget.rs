//! How hybrid key switching cuts Q into digits, which primes make up P, and what that costs.

use super::chain::Chain;
use crate::ring::Basis;

/// The bits by which P exceeds a digit, where there is a choice. A key switch then adds no more noise than a rounding does.
pub(crate) const SPECIAL_MARGIN: u32 = 6;

/// The digits and the special primes of a switching key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gadget {
    /// The primes of Q in each digit but the last.
    pub digit_limbs: usize,
    /// The primes of P. A key that is cut to a low level may take them from the top of Q.
    pub special: Basis,
}

/// The work of one key switch, in tenths of a limb's pointwise product. The weights are roughly those of both backends.
pub(crate) fn switching_cost(limbs: usize, digit_limbs: usize, special: usize) -> usize {
    const NTT: usize = 60;
    const CONVERSION: usize = 4;
    // A key's limb is also read from memory, stored and uploaded.
    const KEY: usize = 25;
    let (digits, extended) = (limbs.div_ceil(digit_limbs), limbs + special);
    NTT * (digits + 2) * extended
        + CONVERSION * limbs * (extended + 2 * special)
        + KEY * 2 * digits * extended
}

impl Gadget {
    /// The parameters' own, which has all of P.
    pub fn standard(chain: &Chain) -> Self {
        let special = (chain.limbs..chain.limbs + chain.special).map(|prime| prime as u32).collect();
        Self { digit_limbs: chain.digit_limbs, special }
    }

    /// The cheapest for keys that have at most `limbs` primes of Q.
    pub fn cheapest(chain: &Chain, limbs: usize) -> Self {
        let standard = Self::standard(chain);
        let unused: Vec<u32> =
            standard.special.iter().copied().chain(limbs as u32..chain.limbs as u32).collect();
        let with_digits = |digit_limbs: usize| {
            let with = |count: usize| Self { digit_limbs, special: Basis::from(&unused[..count]) };
            (1..=unused.len()).map(with).find(|gadget| gadget.margin(chain, limbs) >= SPECIAL_MARGIN.into())
        };
        let cost = |gadget: &Self| switching_cost(limbs, gadget.digit_limbs, gadget.special.len());
        [standard.clone()]
            .into_iter()
            .chain((1..=limbs).filter_map(with_digits))
            .min_by_key(cost)
            .unwrap_or(standard)
    }

    /// The bits by which P exceeds the largest digit of the first `limbs` primes.
    pub fn margin(&self, chain: &Chain, limbs: usize) -> i64 {
        let bits = |primes: &[u32]| {
            primes.iter().map(|&prime| i64::from(chain.moduli[prime as usize].q.ilog2()) + 1).sum()
        };
        let special: i64 = bits(&self.special);
        special - Basis::first(limbs).chunks(self.digit_limbs).map(bits).max().unwrap_or(0)
    }

    pub fn digits(&self, limbs: usize) -> usize {
        limbs.div_ceil(self.digit_limbs)
    }

    /// The first `limbs` primes of Q, and then P's.
    pub fn basis(&self, limbs: usize) -> Basis {
        Basis::first(limbs).joined(&self.special)
    }
}
