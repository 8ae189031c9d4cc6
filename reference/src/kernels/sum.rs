//! The pointwise kernel on RNS limbs, which does every sum, product and automorphism.

use bytemuck::{Pod, Zeroable, cast_slice};
use xxhash_rust::xxh3::xxh3_128;

use super::rns::{LIMBS, blank, check_targets, limbs, polynomials};
use crate::fault::require;
use crate::rns::MAX_TERMS;
use crate::samples::{Case, Family};
use crate::{Footprint, HostCall, Inputs, Kernel, MAX_SOURCES, Result, Rows};

/// A limb that a term reads. Its word `i` is word `(part * N + i) >> shift` of the row.
///
/// The NTT of a polynomial in X^(2^`shift`) has runs of 2^`shift` equal words. So a plaintext with a short period is stored
/// once for each run, and several such limbs share a row.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Operand {
    /// The row in its source.
    pub row: u32,
    /// Which of the limbs in that row it is.
    pub part: u16,
    /// Which of the call's sources holds it.
    pub source: u8,
    /// The logarithm of the length of its runs.
    pub shift: u8,
}

/// A limb, times either another limb or a residue. Its job says which.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    /// The limb.
    pub limb: Operand,
    /// The residue of a multiple, or the bytes of a product's other limb.
    pub factor: u64,
}

impl Term {
    /// The product of two limbs.
    pub fn product(limb: Operand, other: Operand) -> Self {
        Self { limb, factor: bytemuck::cast(other) }
    }

    /// The other limb of a product.
    pub fn other(&self) -> Operand {
        bytemuck::cast(self.factor)
    }
}

/// One limb of a result. Its terms are consecutive: first the products of two limbs, and then the multiples of one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SumJob {
    /// The target row.
    pub to: u32,
    /// The prime to work in.
    pub prime: u32,
    /// The position of its first term.
    pub first: u32,
    /// How many products it has.
    pub products: u32,
    /// How many multiples it has.
    pub multiples: u32,
    /// Unless this is 1, the sum is in NTT form, and X becomes X^`galois` in it.
    pub galois: u32,
    /// A residue added to every word, which in NTT form adds a constant polynomial.
    pub constant: u64,
}

/// Sums of pointwise products and of multiples, each under an automorphism: linear combinations, tensor products, gadget
/// products, and the inner sums of a linear transform. It reads many buffers, so one call serves many ciphertexts.
#[derive(Clone, Debug, Default)]
pub struct SumOfProducts {
    /// One job for each limb.
    pub jobs: Vec<SumJob>,
    /// The terms of all jobs.
    pub terms: Vec<Term>,
}

impl SumOfProducts {
    /// A job's products, and its multiples. The call must have passed its check.
    pub fn terms_of(&self, job: &SumJob) -> (&[Term], &[Term]) {
        let terms = &self.terms[job.first as usize..][..(job.products + job.multiples) as usize];
        terms.split_at(job.products as usize)
    }

    /// A hash of the jobs and their terms.
    pub fn fingerprint(&self) -> [u128; 2] {
        [xxh3_128(cast_slice(&self.jobs)), xxh3_128(cast_slice(&self.terms))]
    }

    /// Adds a job with these terms, whatever its own fields say of them.
    pub fn push(
        &mut self,
        job: SumJob,
        products: impl IntoIterator<Item = Term>,
        multiples: impl IntoIterator<Item = Term>,
    ) {
        let first = self.terms.len() as u32;
        self.terms.extend(products);
        let middle = self.terms.len() as u32;
        self.terms.extend(multiples);
        let multiples = self.terms.len() as u32 - middle;
        self.jobs.push(SumJob { first, products: middle - first, multiples, ..job });
    }
}

impl Kernel for SumOfProducts {
    const NAME: &str = "sum_of_products";
    const FAMILY: Family = Family::Rns;
    const SOURCES: usize = MAX_SOURCES;
    const VARIADIC: bool = true;
    const KNOWN_ANSWER: &str = "467f6da398464f9ba1e8f4c0b4c90f6b3fefebb94aa747b10a9b51c31d247224";

    fn check(&self, inputs: Inputs<'_>, to: &Rows) -> Result<()> {
        let ring = inputs.ring()?;
        let size = ring.size() as u32;
        check_targets(ring, self.jobs.iter().map(|job| (job.to as usize, job.prime)), to)?;
        (0..inputs.from.len()).try_for_each(|source| inputs.source(source)?.holds(0, ring.width()))?;
        let fits = |&Operand { row, part, source, shift }: &Operand| {
            let rows = inputs.from.get(source as usize).copied().flatten().map_or(0, Rows::rows);
            (row as usize) < rows && u32::from(shift) <= size.ilog2() && u32::from(part) >> shift == 0
        };
        for job in &self.jobs {
            let count = job.products as usize + job.multiples as usize;
            require!(count <= MAX_TERMS, "a sum has {count} terms, not up to {MAX_TERMS}");
            require!(job.first as usize + count <= self.terms.len(), "a job's terms are past the last");
            require!(job.galois % 2 == 1, "the Galois element {} is not odd", job.galois);
            let (products, multiples) = self.terms_of(job);
            let q = ring.moduli()[job.prime as usize].q;
            require!(
                job.constant < q && multiples.iter().all(|term| term.factor < q),
                "a factor or a constant is not under its prime, {q}"
            );
            require!(
                products.iter().all(|term| fits(&term.limb) && fits(&term.other()))
                    && multiples.iter().all(|term| fits(&term.limb)),
                "a term's words do not fit its source"
            );
        }
        Ok(())
    }

    fn jobs(&self, _: Inputs<'_>) -> usize {
        self.jobs.len()
    }

    fn select(&self, chosen: &[u32], _: Inputs<'_>, footprint: &mut Footprint) -> Self {
        let mut selected = Self::default();
        for job in chosen.iter().map(|&index| self.jobs[index as usize]) {
            let to = footprint.write([job.to]);
            let mut moved =
                |limb: Operand| Operand { row: footprint.read_once(limb.source as usize, limb.row), ..limb };
            let (products, multiples) = self.terms_of(&job);
            let product = |term: &Term| Term::product(moved(term.limb), moved(term.other()));
            let products: Vec<_> = products.iter().map(product).collect();
            let multiples = multiples.iter().map(|term| Term { limb: moved(term.limb), ..*term });
            selected.push(SumJob { to, ..job }, products, multiples);
        }
        selected
    }

    /// A call on two sources and one on many, whose jobs differ in their numbers of terms, periods and automorphisms.
    fn samples(case: &Case) -> Vec<HostCall> {
        let sources = ["residues", "others"].map(|label| polynomials(case, label));
        let call = |count: usize| {
            let from = sources.iter().cycle().take(count).cloned().map(Some).collect();
            HostCall { call: sample(case, count as u32).into(), from, to: blank(case) }
        };
        vec![call(2), call(if case.size * case.batch <= 4096 { MAX_SOURCES } else { 5 })]
    }
}

fn sample(case: &Case, sources: u32) -> SumOfProducts {
    let moduli = case.moduli();
    let mut call = SumOfProducts::default();
    for (to, words) in limbs(case).zip(case.arbitrary::<[u64; 32]>("terms", limbs(case).len())) {
        let (prime, size) = (to % LIMBS, case.size as u32);
        let m = moduli[prime as usize];
        let operand = |word: u64| {
            let [source, row, shift, place] = bytemuck::cast::<_, [u16; 4]>(word).map(u32::from);
            let shift = [0, 0, 0, 0, 1, 2, 5, size.ilog2()][shift as usize % 8];
            let row = row % case.batch as u32 * LIMBS + prime;
            Operand {
                row,
                part: (place % (1 << shift)) as u16,
                source: (source % sources) as u8,
                shift: shift as u8,
            }
        };
        let product = |&[limb, other, _]: &[u64; 3]| Term::product(operand(limb), operand(other));
        let multiple = |&[limb, _, factor]: &[u64; 3]| Term {
            limb: operand(limb),
            factor: [1, m.q - 1].get(factor as usize % 4).copied().unwrap_or(m.reduce(factor)),
        };
        let (products, multiples) = words.as_chunks().0.split_at(7);
        let galois = if to % 3 == 0 { 1 } else { words[30] as u32 | 1 };
        call.push(
            SumJob { to, prime, galois, constant: m.reduce(words[31]), ..SumJob::default() },
            products.iter().take((to + sources) as usize % 7).map(product),
            multiples.iter().take(to as usize % 4).map(multiple),
        );
    }
    call
}
