//! Harvey's butterflies on AVX-512's 52-bit products.

use std::arch::x86_64::__m512i;

use bytemuck::{cast, cast_slice_mut};

use super::{Arithmetic, Walk};
use crate::cpu::simd::Lanes;

pulp::simd_type!({
    /// AVX-512 with IFMA.
    pub struct Ifma {
        pub avx512f: f!("avx512f"),
        pub avx512dq: f!("avx512dq"),
        pub avx512ifma: f!("avx512ifma"),
    }
});

/// Values are in `[0, 4q)` going forward, and in `[0, 2q)` going back. Twiddles are values and 52-bit quotients.
#[derive(Clone, Copy)]
struct Words {
    simd: Ifma,
    wide: pulp::x86::V4,
    q: u64,
}

impl Words {
    #[inline(always)]
    fn all(self, word: u64) -> __m512i {
        self.simd.avx512f._mm512_set1_epi64(word as i64)
    }

    #[inline(always)]
    fn under(self, x: __m512i, bound: u64) -> __m512i {
        let f = self.simd.avx512f;
        f._mm512_min_epu64(x, f._mm512_sub_epi64(x, self.all(bound)))
    }

    /// `x * w`, in `[0, 2q)`, for `x` under 2^52.
    #[inline(always)]
    fn mul(self, x: __m512i, [value, quotient]: [__m512i; 2]) -> __m512i {
        let (ifma, zero) = (self.simd.avx512ifma, self.all(0));
        let (product, times) =
            (ifma._mm512_madd52lo_epu64(zero, x, value), ifma._mm512_madd52hi_epu64(zero, x, quotient));
        let rest = ifma._mm512_madd52lo_epu64(product, times, self.all(self.q.wrapping_neg()));
        self.simd.avx512f._mm512_and_si512(rest, self.all((1 << 52) - 1))
    }

    /// `(u + v, u - v + 2q)`.
    #[inline(always)]
    fn sum_and_difference(self, u: __m512i, v: __m512i) -> [__m512i; 2] {
        let f = self.simd.avx512f;
        [f._mm512_add_epi64(u, v), f._mm512_sub_epi64(f._mm512_add_epi64(u, self.all(2 * self.q)), v)]
    }
}

impl Arithmetic<8> for Words {
    type Vector = __m512i;
    type Twiddles = [__m512i; 2];
    type Twiddle = [u64; 2];

    #[inline(always)]
    fn splat(self, [value, quotient]: [u64; 2]) -> [__m512i; 2] {
        [self.all(value), self.all(quotient)]
    }

    #[inline(always)]
    fn transpose(self, rows: [__m512i; 8]) -> [__m512i; 8] {
        cast(self.wide.transpose(cast(rows)))
    }

    #[inline(always)]
    fn enter(self, x: __m512i) -> __m512i {
        x
    }

    #[inline(always)]
    fn leave(self, x: __m512i, factor: Option<[__m512i; 2]>) -> __m512i {
        match factor {
            Some(factor) => self.under(self.mul(x, factor), self.q),
            None => self.under(self.under(x, 2 * self.q), self.q),
        }
    }

    #[inline(always)]
    fn forward(self, u: __m512i, v: __m512i, w: [__m512i; 2], _: bool) -> [__m512i; 2] {
        self.sum_and_difference(self.under(u, 2 * self.q), self.mul(v, w))
    }

    #[inline(always)]
    fn inverse(self, u: __m512i, v: __m512i, w: [__m512i; 2], _: bool) -> [__m512i; 2] {
        let [sum, difference] = self.sum_and_difference(u, v);
        [self.under(sum, 2 * self.q), self.mul(difference, w)]
    }
}

/// A residue and its quotient.
pub(super) fn twiddle(q: u64, w: u64) -> [u64; 2] {
    [w, ((u128::from(w) << 52) / u128::from(q)) as u64]
}

/// Transforms a limb in place. Only the level of eight lanes has an [`Ifma`], so the wider token is there too.
pub(super) fn run(simd: Ifma, q: u64, table: &[[u64; 2]], inverse: bool, limb: &mut [u64]) {
    let arithmetic =
        Words { simd, wide: pulp::x86::V4::try_new().expect("IFMA is used only with AVX-512"), q };
    #[target_feature(enable = "avx512f,avx512dq,avx512ifma")]
    fn compiled<const FORWARD: bool>(arithmetic: Words, table: &[[u64; 2]], limb: &mut [u64]) {
        Walk::<_, 8, 1, FORWARD> { arithmetic, table }.run(cast_slice_mut(limb));
    }
    // SAFETY: an `Ifma` exists only on a processor with those features.
    unsafe {
        if inverse {
            compiled::<false>(arithmetic, table, limb)
        } else {
            compiled::<true>(arithmetic, table, limb)
        }
    }
}
