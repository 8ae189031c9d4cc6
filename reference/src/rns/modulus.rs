//! Arithmetic modulo a prime of at most 61 bits. Only `factor`, `pow`, `inverse` and `reduce_double` branch on their
//! operands.

use bytemuck::{Pod, Zeroable};

/// The most bits in a prime, which leaves room for lazy sums.
pub const MAX_BITS: u32 = 61;

/// A modulus, with what its reductions need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Modulus {
    /// The modulus.
    pub q: u64,
    /// `2^64 / q`, rounded down.
    ratio: u64,
    /// 2^64 modulo `q`. Its quotient is the next 64 bits of the ratio.
    wrap: Factor,
}

/// A residue that is ready to multiply by, in Shoup's way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Factor {
    /// The residue.
    pub value: u64,
    /// `value * 2^64 / q`, rounded down.
    quotient: u64,
}

#[inline(always)]
fn mul_high(a: u64, b: u64) -> u64 {
    ((u128::from(a) * u128::from(b)) >> 64) as u64
}

/// `x - bound` if that is not negative, or else `x`.
#[inline(always)]
fn under(x: u64, bound: u64) -> u64 {
    x.min(x.wrapping_sub(bound))
}

impl Modulus {
    /// `q` must be odd, and at least 3.
    pub fn new(q: u64) -> Self {
        let partial = Self { q, ratio: u64::MAX / q, wrap: Factor::default() };
        Self { wrap: partial.factor(u64::MAX % q + 1), ..partial }
    }

    /// Prepares any value as a factor.
    pub fn factor(&self, value: u64) -> Factor {
        if value == 1 {
            return Factor { value, quotient: self.ratio };
        }
        let value = value % self.q;
        Factor { value, quotient: ((u128::from(value) << 64) / u128::from(self.q)) as u64 }
    }

    /// `x * w`, in `[0, 2q)`, for any `x`.
    #[inline(always)]
    fn mul_lazy(&self, x: u64, w: Factor) -> u64 {
        x.wrapping_mul(w.value).wrapping_sub(mul_high(x, w.quotient).wrapping_mul(self.q))
    }

    /// `x * w`, for any `x`.
    #[inline(always)]
    pub fn scale(&self, x: u64, w: Factor) -> u64 {
        under(self.mul_lazy(x, w), self.q)
    }

    /// Any word's residue.
    #[inline(always)]
    pub fn reduce(&self, x: u64) -> u64 {
        self.scale(x, Factor { value: 1, quotient: self.ratio })
    }

    /// Any double word's residue.
    #[inline(always)]
    pub fn reduce_wide(&self, x: u128) -> u64 {
        self.add(self.scale((x >> 64) as u64, self.wrap), self.reduce(x as u64))
    }

    /// Any signed word's residue.
    #[inline(always)]
    pub fn reduce_signed(&self, x: i64) -> u64 {
        self.sub(self.reduce(x as u64), self.wrap.value & (x >> 63) as u64)
    }

    /// The residue of a value whose magnitude is under the modulus.
    #[inline(always)]
    pub fn reduce_small(&self, x: i64) -> u64 {
        (x as u64).wrapping_add(self.q & (x >> 63) as u64)
    }

    /// A residue's representative nearest to zero.
    #[inline(always)]
    pub fn centred(&self, x: u64) -> i64 {
        x.wrapping_sub(self.q & ((self.q / 2).wrapping_sub(x) as i64 >> 63) as u64) as i64
    }

    /// The sum of two residues.
    #[inline(always)]
    pub fn add(&self, a: u64, b: u64) -> u64 {
        under(a.wrapping_add(b), self.q)
    }

    /// The difference of two residues.
    #[inline(always)]
    pub fn sub(&self, a: u64, b: u64) -> u64 {
        self.add(a, self.q.wrapping_sub(b))
    }

    /// The product of any two words.
    #[inline(always)]
    pub fn mul(&self, a: u64, b: u64) -> u64 {
        self.reduce_wide(u128::from(a) * u128::from(b))
    }

    /// `x / q` in units of 2^-56, for a residue. It is short by less than two units.
    #[inline(always)]
    pub fn fraction(&self, x: u64) -> u64 {
        x.wrapping_mul(self.ratio).wrapping_add(mul_high(x, self.wrap.quotient)) >> 8
    }

    /// `base` to a power.
    pub fn pow(&self, base: u64, exponent: u64) -> u64 {
        let step = |power: u64, bit: u32| {
            self.mul(self.mul(power, power), if exponent >> bit & 1 == 1 { base } else { 1 })
        };
        (0..u64::BITS - exponent.leading_zeros()).rev().fold(1, step)
    }

    /// The inverse of a value that is no multiple of the prime.
    pub fn inverse(&self, x: u64) -> u64 {
        self.pow(x, self.q - 2)
    }

    /// The product of some words.
    pub fn product(&self, words: impl IntoIterator<Item = u64>) -> u64 {
        words.into_iter().fold(1, |product, word| self.mul(product, word))
    }

    /// The residue of a whole, finite double of any size and sign.
    pub fn reduce_double(&self, whole: f64) -> u64 {
        if whole.abs() < (1u64 << 63) as f64 {
            return self.reduce_signed(whole as i64);
        }
        let mantissa = (whole.to_bits() % (1 << 52) + (1 << 52)) as i64 * whole.signum() as i64;
        self.mul(self.reduce_signed(mantissa), self.pow(2, (whole.to_bits() >> 52 & 0x7ff) - 1075))
    }
}

/// Miller and Rabin's test, on bases that settle every number of up to [`MAX_BITS`] bits. Larger ones give false.
pub fn is_prime(n: u64) -> bool {
    const BASES: [u64; 12] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37];
    if n < 2 || n >> MAX_BITS != 0 || BASES.iter().any(|&base| n.is_multiple_of(base)) {
        return BASES.contains(&n);
    }
    let (modulus, twos) = (Modulus::new(n), (n - 1).trailing_zeros());
    BASES.into_iter().map(|base| modulus.pow(base, (n - 1) >> twos)).all(|x| {
        x == 1
            || std::iter::successors(Some(x), |&x| Some(modulus.mul(x, x)))
                .take(twos as usize)
                .any(|x| x == n - 1)
    })
}
