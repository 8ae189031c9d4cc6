//! The choice of vector instructions, and the few operations that `pulp` lacks.

use std::fmt;

use pulp::{Scalar, Simd};

use crate::{Fault, Result};

/// The environment variable that caps the vector level.
const CAP: &str = "LOCKSTEP_SIMD";
/// Each level's name and the doubles in its vectors.
const LEVELS: [(&str, usize); 4] = [("scalar", 1), ("neon", 2), ("avx2", 4), ("avx512", 8)];

/// Vector instructions that this processor has. Every level gives the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Level(Token);

#[derive(Clone, Copy, Debug)]
enum Token {
    Scalar,
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
}

impl Level {
    /// The levels of this processor, narrowest first.
    pub fn available() -> Vec<Self> {
        let tokens = [
            Some(Token::Scalar),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Token::Neon),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Token::Avx2),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Token::Avx512),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    /// The widest level that `LOCKSTEP_SIMD` allows.
    pub fn detect() -> Result<Self> {
        Self::at_most(&std::env::var_os(CAP).unwrap_or_default().to_string_lossy())
    }

    fn at_most(cap: &str) -> Result<Self> {
        let name = cap.trim().to_lowercase().replace(['-', '_'], "");
        let lanes = match LEVELS.iter().find(|level| level.0 == name) {
            Some(level) => level.1,
            None if name.is_empty() => usize::MAX,
            None => {
                return Err(Fault::Argument(format!("{CAP} is `{cap}`; use scalar, neon, avx2 or avx512")));
            }
        };
        Ok(Self::available().into_iter().rfind(|level| level.lanes() <= lanes).unwrap_or(Self(Token::Scalar)))
    }

    /// This level, or a narrower one if a transform has too few points for a square block of vectors.
    pub(super) fn for_points(self, points: usize) -> Self {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) if points < 64 => Self(Token::Avx2(*simd)),
            _ => {
                debug_assert!(points >= self.lanes().pow(2));
                self
            }
        }
    }

    /// Doubles in a vector.
    pub(super) fn lanes(self) -> usize {
        struct Count;
        impl Kernel for Count {
            type Output = usize;
            fn run<S: Lanes<L>, const L: usize>(self, _: S) -> usize {
                L
            }
        }
        self.run(Count)
    }

    /// Runs a kernel compiled for this level.
    pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        struct Compiled<S, K, const L: usize>(S, K);
        impl<S: Lanes<L>, K: Kernel, const L: usize> pulp::WithSimd for Compiled<S, K, L> {
            type Output = K::Output;
            #[inline(always)]
            fn with_simd<T: Simd>(self, _: T) -> K::Output {
                self.1.run(self.0)
            }
        }
        match self.0 {
            Token::Scalar => kernel.run(Scalar),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) => Simd::vectorize(simd, Compiled(simd, kernel)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) => Simd::vectorize(simd, Compiled(simd, kernel)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) => Simd::vectorize(simd, Compiled(simd, kernel)),
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(LEVELS[self.lanes().ilog2() as usize].0)
    }
}

/// Code written once for every level. `run` and all that it calls must be `#[inline(always)]`, or they
/// are compiled without the level's instructions.
pub(super) trait Kernel {
    type Output;
    fn run<S: Lanes<L>, const L: usize>(self, simd: S) -> Self::Output;
}

/// A level whose vectors hold `L` doubles.
pub(super) trait Lanes<const L: usize>: Simd {
    fn transpose(self, rows: [Self::f64s; L]) -> [Self::f64s; L];
    /// The products of the words' low halves, which are signed.
    fn mul_halves(self, a: Self::u64s, b: Self::u64s) -> Self::u64s;
    /// Each word's high half.
    fn high_halves(self, a: Self::u64s) -> Self::u64s;
}

impl Lanes<1> for Scalar {
    #[inline(always)]
    fn transpose(self, rows: [f64; 1]) -> [f64; 1] {
        rows
    }

    #[inline(always)]
    fn mul_halves(self, a: u64, b: u64) -> u64 {
        (i64::from(a as i32) * i64::from(b as i32)) as u64
    }

    #[inline(always)]
    fn high_halves(self, a: u64) -> u64 {
        a >> 32
    }
}

#[cfg(target_arch = "aarch64")]
impl Lanes<2> for pulp::aarch64::Neon {
    #[inline(always)]
    fn transpose(self, rows: [Self::f64s; 2]) -> [Self::f64s; 2] {
        let [a, b, c, d]: [f64; 4] = bytemuck::cast(rows);
        bytemuck::cast([a, c, b, d])
    }

    #[inline(always)]
    fn mul_halves(self, a: Self::u64s, b: Self::u64s) -> Self::u64s {
        let [a, b]: [[u64; 2]; 2] = bytemuck::cast([a, b]);
        bytemuck::cast([Scalar.mul_halves(a[0], b[0]), Scalar.mul_halves(a[1], b[1])])
    }

    #[inline(always)]
    fn high_halves(self, a: Self::u64s) -> Self::u64s {
        bytemuck::cast(bytemuck::cast::<_, [u64; 2]>(a).map(|word| word >> 32))
    }
}

/// The instruction itself. Where one factor is the same throughout a loop, LLVM makes three products of the intrinsic.
#[cfg(target_arch = "x86_64")]
macro_rules! mul_halves {
    ($feature:literal, $vector:ident, $class:ident) => {
        #[inline(always)]
        fn mul_halves(self, a: Self::u64s, b: Self::u64s) -> Self::u64s {
            use std::arch::{asm, x86_64::$vector};
            #[inline]
            #[target_feature(enable = $feature)]
            fn product(a: $vector, b: $vector) -> $vector {
                let c;
                // SAFETY: it reads two registers, and writes a third.
                unsafe {
                    asm!(
                        "vpmuldq {}, {}, {}", lateout($class) c, in($class) a, in($class) b,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                c
            }
            // SAFETY: this level exists only on a processor with that feature.
            bytemuck::cast(unsafe { product(bytemuck::cast(a), bytemuck::cast(b)) })
        }
    };
}

#[cfg(target_arch = "x86_64")]
impl Lanes<4> for pulp::x86::V3 {
    #[inline(always)]
    fn transpose(self, rows: [Self::f64s; 4]) -> [Self::f64s; 4] {
        let avx = self.avx;
        let [a, b, c, d] = bytemuck::cast::<_, [std::arch::x86_64::__m256d; 4]>(rows);
        let (ab_even, ab_odd) = (avx._mm256_unpacklo_pd(a, b), avx._mm256_unpackhi_pd(a, b));
        let (cd_even, cd_odd) = (avx._mm256_unpacklo_pd(c, d), avx._mm256_unpackhi_pd(c, d));
        bytemuck::cast([
            avx._mm256_permute2f128_pd::<0x20>(ab_even, cd_even),
            avx._mm256_permute2f128_pd::<0x20>(ab_odd, cd_odd),
            avx._mm256_permute2f128_pd::<0x31>(ab_even, cd_even),
            avx._mm256_permute2f128_pd::<0x31>(ab_odd, cd_odd),
        ])
    }

    mul_halves!("avx2", __m256i, ymm_reg);

    #[inline(always)]
    fn high_halves(self, a: Self::u64s) -> Self::u64s {
        bytemuck::cast(self.avx2._mm256_srli_epi64::<32>(bytemuck::cast(a)))
    }
}

#[cfg(target_arch = "x86_64")]
impl Lanes<8> for pulp::x86::V4 {
    /// Three rounds, each of which pairs neighbouring rows and sends their even parts to the first half.
    #[inline(always)]
    fn transpose(self, rows: [Self::f64s; 8]) -> [Self::f64s; 8] {
        let avx = self.avx512f;
        let mut rows: [std::arch::x86_64::__m512d; 8] = bytemuck::cast(rows);
        unroll!(round in 3 => {
            let old = rows;
            unroll!(pair in 4 => {
                let (a, b) = (old[2 * pair], old[2 * pair + 1]);
                (rows[pair], rows[pair + 4]) = if round == 0 {
                    (avx._mm512_unpacklo_pd(a, b), avx._mm512_unpackhi_pd(a, b))
                } else {
                    (avx._mm512_shuffle_f64x2::<0x88>(a, b), avx._mm512_shuffle_f64x2::<0xdd>(a, b))
                };
            });
        });
        bytemuck::cast(rows)
    }

    mul_halves!("avx512f", __m512i, zmm_reg);

    #[inline(always)]
    fn high_halves(self, a: Self::u64s) -> Self::u64s {
        bytemuck::cast(self.avx512f._mm512_srli_epi64::<32>(bytemuck::cast(a)))
    }
}

/// `for $i in 0..$count`, written out, for a count of at most 8 that is known when compiling.
macro_rules! unroll {
    ($i:ident in $count:expr => $body:block) => {
        $crate::cpu::simd::unroll!(@each $i, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@each $i:ident, $count:expr, $body:block, $($value:literal)*) => {{
        $(if const { $count > $value } {
            let $i: usize = std::convert::identity($value);
            $body
        })*
    }};
}
pub(super) use unroll;

/// Asks for memory a few cache lines at a time, so that it arrives while other work goes on.
pub(super) struct Prefetch<'a>(&'a [u8]);

impl<'a> Prefetch<'a> {
    pub fn new<T: bytemuck::Pod>(memory: &'a [T]) -> Self {
        Self(bytemuck::cast_slice(memory))
    }

    /// Asks for the next `lines` lines, if as many are left.
    #[inline(always)]
    pub fn advance(&mut self, lines: usize) {
        if let Some((next, rest)) = self.0.split_at_checked(64 * lines) {
            next.iter().step_by(64).for_each(prefetch);
            self.0 = rest;
        }
    }
}

#[inline(always)]
fn prefetch(byte: &u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(byte).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = byte;
}

#[cfg(test)]
mod tests {
    use super::Level;

    #[test]
    fn the_cap_narrows_the_level_and_a_misspelt_one_is_refused() {
        assert_eq!(Level::at_most(" Scalar\n").unwrap().lanes(), 1);
        assert!(Level::at_most("AVX2").unwrap().lanes() <= 4);
        assert_eq!(Level::at_most("AVX-512").unwrap().lanes(), Level::at_most("").unwrap().lanes());
        assert!(Level::at_most("sse9").unwrap_err().to_string().contains("`sse9`"));
    }
}
