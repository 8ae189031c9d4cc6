//! Conversions between double-doubles and machine words. `cl/kernels/convert.cl` mirrors them.

use super::F128;

pub(crate) mod sealed {
    pub trait Word: bytemuck::Pod + Send + Sync {
        const BITS: u32;
        /// The word read as signed.
        fn signed(self) -> i128;
        /// The low bits.
        fn wrap(value: u128) -> Self;
    }
}

/// `u32`, `u64` or `u128`: an integer modulo a power of two. Conversions read it as signed, so `MAX` is -1.
pub trait Word: sealed::Word {}

macro_rules! words {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Word for $unsigned {}
        impl sealed::Word for $unsigned {
            const BITS: u32 = <$unsigned>::BITS;

            #[inline(always)]
            fn signed(self) -> i128 {
                self as $signed as i128
            }

            #[inline(always)]
            fn wrap(value: u128) -> Self {
                value as Self
            }
        }
    )*};
}
words!(u32, i32; u64, i64; u128, i128;);

#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A whole double modulo 2^128. The exponent of a NaN or an infinity shifts every bit out.
#[inline(always)]
fn wrapped(whole: f64) -> u128 {
    let bits = whole.to_bits();
    let (mantissa, exponent) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52 & 0x7ff) as u32);
    let integer = mantissa.unbounded_shr(1075u32.saturating_sub(exponent));
    let magnitude = u128::from(integer).unbounded_shl(exponent.saturating_sub(1075));
    if whole < 0.0 { magnitude.wrapping_neg() } else { magnitude }
}

impl F128 {
    /// A word read as a signed integer. This is exact, except that a `u128` may be off by 2^-105 of its size.
    #[inline(always)]
    pub fn from_integer<W: Word>(word: W) -> Self {
        // Each part is exact as a double, and only the top one has a sign.
        let value = word.signed();
        let top = (value >> 85) as i64 as f64 * power_of_two(85);
        let middle = ((value >> 42) as i64 & ((1 << 43) - 1)) as f64 * power_of_two(42);
        let upper = Self::two_sum(top, middle);
        Self::two_sum(upper.hi, upper.lo + (value as i64 & ((1 << 42) - 1)) as f64)
    }

    /// A word read as a torus value, from -1/2 to 1/2: [`from_integer`](Self::from_integer) over 2^`BITS`.
    #[inline(always)]
    pub fn from_torus<W: Word>(word: W) -> Self {
        Self::from_integer(word).scaled(power_of_two(-(W::BITS as i32)))
    }

    /// The nearest integer, ties to even, modulo 2^`BITS`. NaN and the infinities give 0.
    #[inline(always)]
    pub fn to_integer<W: Word>(self) -> W {
        let whole = self.hi.round_ties_even();
        let rest = self.hi - whole;
        // If the high part has a fraction, the low part is too small to do more than break its tie.
        let past_the_tie = (rest == 0.5 && self.lo > 0.0) || (rest == -0.5 && self.lo < 0.0);
        let low = if past_the_tie { 2.0 * rest } else { self.lo.round_ties_even() };
        W::wrap(wrapped(whole).wrapping_add(wrapped(low)))
    }

    /// The nearest torus value, ties to even: this number modulo 1, times 2^`BITS`. NaN and the infinities give 0.
    #[inline(always)]
    pub fn to_torus<W: Word>(self) -> W {
        self.scaled(power_of_two(W::BITS as i32)).to_integer()
    }
}
