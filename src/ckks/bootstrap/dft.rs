//! SlotsToCoeffs and CoeffsToSlots: the FFT of the canonical embedding, as a product of a few sparse matrices (Chen, Chillotti
//! and Song, "Improved bootstrapping for approximate homomorphic encryption").
//!
//! The slots are in the [twisted order](crate::rlwe::galois::Order::Twisted). SlotsToCoeffs puts their real parts in the first
//! half of the coefficients and their imaginary parts in the second, in bit-reversed order, which CoeffsToSlots undoes.

use lockstep_reference::twiddles::root;
use num_complex::Complex64;

use crate::Result;
use crate::ckks::Params;
use crate::ckks::level::Server;
use crate::ckks::precision::{bits_in, power_of_two};
use crate::fallible::collect;
use crate::ring::{Basis, Scalar};
use crate::rlwe::chain::slot_exponents;
use crate::rlwe::cipher::Cipher;
use crate::rlwe::galois::GaloisKeys;
use crate::rlwe::parallel::map_each;
use crate::rlwe::transform::Transform;

/// The matrices in an FFT of all slots.
pub(super) const FACTORS: usize = 3;
/// No entry has more bits of precision than this. An integer takes up whatever else the primes leave.
const MOST_PRECISION: u32 = 40;

/// Some stages of butterflies, merged into one matrix. They mix `radix` slots that are `stride` apart.
#[derive(Clone, Copy)]
struct Factor {
    stride: usize,
    radix: usize,
}

/// The factors of an FFT of all slots, from the shortest butterflies to the longest.
fn factors(slots: usize) -> [Factor; FACTORS] {
    let stride = |index: usize| 1 << (slots.ilog2() as usize * index / FACTORS);
    std::array::from_fn(|index| Factor { stride: stride(index), radix: stride(index + 1) / stride(index) })
}

/// The periods whose FFT is the first few of those factors, shortest first.
pub(super) fn periods(slots: usize) -> [usize; FACTORS] {
    factors(slots).map(Factor::period)
}

/// The steps that get keys. The plan of each factor finds its baby steps and giant steps among them.
pub(in crate::ckks) fn steps(slots: usize, few_keys: bool) -> Vec<isize> {
    let of_factor = |factor: Factor| {
        let (quarter, reach) = (factor.radix as isize / 4, factor.reach(slots));
        let multiples = match few_keys {
            true if factor.period() == slots => vec![1, 2, quarter],
            // The next factor's first key takes these giant steps to the diagonals on the other side.
            true => vec![1, 2, -quarter],
            false => (1..=reach).chain([2 * reach + 1]).flat_map(|multiple| [multiple, -multiple]).collect(),
        };
        multiples.into_iter().map(move |multiple| multiple * factor.stride as isize)
    };
    factors(slots).into_iter().flat_map(of_factor).collect()
}

/// The sum of the rotations by every multiple of a period, which is the trace to the subring of slots with that period.
///
/// It is the factors that the period's FFT leaves out, with ones for their entries. Those take no level.
pub(super) struct Trace(Vec<Transform<Params>>);

impl Trace {
    /// The trace of ciphertexts that have this many primes.
    pub fn new(params: &Params, period: usize, limbs: usize) -> Self {
        let (slots, one) = (params.slots(), Complex64::from(1.0 / params.scales[limbs - 1]));
        let sum = |factor: Factor| {
            let mut transform = Transform::new(2, factor.period(), true);
            let diagonal = |number: isize| (number, vec![(0, one), (1, one)]);
            transform.outputs.push(factor.diagonals(factor.period()).map(diagonal).collect());
            transform.stride = factor.giant_step(slots);
            transform
        };
        Self(factors(slots).into_iter().rev().filter(|factor| factor.period() > period).map(sum).collect())
    }

    pub fn apply(&self, server: &Server, keys: &GaloisKeys, cipher: Cipher) -> Result<Cipher> {
        self.0.iter().try_fold(cipher, |cipher, sum| {
            Ok(sum.apply(server, keys, &cipher, 0, cipher.limbs())?.remove(0).cipher)
        })
    }
}

/// The twiddles of an FFT of some slots.
struct Twiddles {
    /// The first quarter of the roots of unity whose order is four times the slots.
    roots: Vec<Complex64>,
    /// For each slot, the exponent of its root.
    exponents: Vec<usize>,
}

impl Twiddles {
    fn new(slots: usize) -> Self {
        let roots = map_each(&(0..slots).collect::<Vec<_>>(), |&k| root(k, 2 * slots));
        let twist =
            |(slot, exponent): (usize, usize)| if slot % 2 == 1 { 4 * slots - exponent } else { exponent };
        Self {
            roots: roots.iter().map(|root| Complex64::new(root.re.hi(), root.im.hi())).collect(),
            exponents: slot_exponents(2 * slots).enumerate().map(twist).collect(),
        }
    }

    /// An entry of a factor of SlotsToCoeffs. One path of butterflies leads from its column to its row, and takes a twiddle
    /// wherever it enters one from below.
    fn entry(&self, factor: Factor, row: usize, column: usize) -> Complex64 {
        let slots = self.roots.len();
        let halves = (0..factor.radix.ilog2()).map(|stage| factor.stride << stage);
        let turns: usize = halves.filter(|half| column & half != 0).map(|half| slots / (2 * half)).sum();
        let exponent = turns as u64 * self.exponents[row] as u64 % (4 * slots as u64);
        let root = self.roots[exponent as usize % slots];
        [root, Complex64::new(-root.im, root.re), -root, Complex64::new(root.im, -root.re)]
            [exponent as usize / slots]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    ToCoeffs,
    /// The conjugate transpose, which is the inverse times the number of slots.
    ToSlots,
}

impl Direction {
    /// The bits by which entries must stand above their rounding. After ModRaise, a value is a small part of its slot.
    fn precision(self) -> u32 {
        if self == Self::ToCoeffs { 24 } else { 35 }
    }
}

impl Factor {
    fn period(self) -> usize {
        self.stride * self.radix
    }

    /// How many strides its baby steps go to either side, in a ring with this many slots. Each has a key of its own, and costs
    /// about a sixth of a giant step.
    fn reach(self, slots: usize) -> isize {
        (self.radix as isize / if self.period() == slots { 6 } else { 5 }).clamp(1, 6)
    }

    fn giant_step(self, slots: usize) -> usize {
        (2 * self.reach(slots) as usize + 1) * self.stride
    }

    /// The numbers of its diagonals, for slots with this period. If that is its own, they wrap round, and are half as many.
    fn diagonals(self, period: usize) -> impl Iterator<Item = isize> {
        let radix = self.radix as isize;
        let multiples = if self.period() == period { -radix / 2..radix / 2 } else { 1 - radix..radix };
        multiples.map(move |multiple| multiple * self.stride as isize)
    }

    /// The bits in the rounding error of an entry, whose plaintext has twice the period in coefficients.
    fn rounding_bits(self) -> u32 {
        self.period().ilog2() / 2
    }

    /// Its matrix times `size`, for slots with as long a period as the twiddles have.
    fn transform(self, twiddles: &Twiddles, direction: Direction, size: f64) -> Result<Transform<Params>> {
        let (period, is_cyclic) = (self.period(), self.period() == twiddles.roots.len());
        let diagonal = |&number: &isize| {
            let entry = |row: usize| {
                let column = Some(row.wrapping_add_signed(number))
                    .filter(|&column| is_cyclic || column < period)?
                    % period;
                let entry = match direction {
                    Direction::ToCoeffs => twiddles.entry(self, row, column),
                    Direction::ToSlots => twiddles.entry(self, column, row).conj(),
                };
                Some((row as u32, entry * size))
            };
            Ok((number, collect(period, (0..period).filter_map(entry))?))
        };
        let numbers: Vec<_> = self.diagonals(twiddles.roots.len()).collect();
        let mut transform = Transform::new(period, twiddles.roots.len(), true);
        transform.outputs.push(map_each(&numbers, diagonal).into_iter().collect::<Result<_>>()?);
        Ok(transform)
    }
}

/// An FFT in one direction, times a constant.
pub(super) struct Dft {
    /// The primes that it starts with.
    pub limbs: usize,
    /// The integer that the input is multiplied by.
    multiplier: f64,
    /// Each factor, with the primes that are left after it.
    stages: Vec<(Transform<Params>, usize)>,
}

impl Dft {
    /// The FFT of slots with one of the [`periods`], times `gain`. It ends with `last` primes, and starts with as few more as
    /// its precision needs, up to `most`.
    pub fn new(
        params: &Params,
        direction: Direction,
        period: usize,
        gain: f64,
        [last, most]: [usize; 2],
    ) -> Result<Self> {
        let mut factors: Vec<_> =
            factors(params.slots()).into_iter().filter(|own| own.period() <= period).collect();
        if direction == Direction::ToSlots {
            factors.reverse();
        }
        let prime = |limb: usize| params.chain.moduli[limb].q as f64;
        // The entries' sizes and the multiplier must multiply to this.
        let product = |limbs: usize| (last..limbs).fold(gain, |product, limb| product * prime(limb));
        let rounding: u32 = factors.iter().map(|factor| factor.rounding_bits()).sum();
        let spare = |limbs: usize| bits_in(product(limbs)).saturating_sub(rounding);
        let count = factors.len() as u32;
        let first =
            (last + 1..most).find(|&limbs| spare(limbs) >= count * direction.precision()).unwrap_or(most);
        let precision = (spare(first) / count).min(MOST_PRECISION);
        let multiplier = power_of_two(spare(first).saturating_sub(count * MOST_PRECISION));

        // A prime is dropped as soon as the slots would stay about as large as they start or end.
        let least = (gain * (period as f64).sqrt()).min(1.0) / 2.0;
        let (mut rest, mut growth, mut limbs) = (product(first) / multiplier, multiplier, first);
        let (twiddles, mut stages) = (Twiddles::new(period), Vec::new());
        for (index, factor) in factors.iter().enumerate() {
            let is_last = index + 1 == factors.len();
            let size = if is_last { rest } else { power_of_two(precision + factor.rounding_bits()) };
            let mut transform = factor.transform(&twiddles, direction, size / params.scales[limbs - 1])?;
            transform.stride = factor.giant_step(params.slots());
            (rest, growth) = (rest / size, growth * size * (factor.radix as f64).sqrt());
            while limbs > last && (is_last || growth / prime(limbs - 1) >= least) {
                (growth, limbs) = (growth / prime(limbs - 1), limbs - 1);
            }
            stages.push((transform, limbs));
        }
        Ok(Self { limbs: first, multiplier, stages })
    }

    /// Applies it to a ciphertext with at least the primes that it starts with.
    pub fn apply(&self, server: &Server, keys: &GaloisKeys, cipher: &Cipher) -> Result<Cipher> {
        let mut cipher = cipher.modulo(&Basis::first(self.limbs));
        if self.multiplier > 1.0 {
            cipher = cipher.times(&server.ring, Scalar::of_double(self.multiplier, server.ring.moduli()));
        }
        self.stages.iter().try_fold(cipher, |cipher, (transform, limbs)| {
            Ok(transform.apply(server, keys, &cipher, 0, *limbs)?.remove(0).cipher)
        })
    }
}
