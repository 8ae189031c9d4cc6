//! Polynomials of the slots, by Paterson and Stockmeyer's method, in the least depth.
//!
//! A series is halved at powers of two until its pieces are sums of the first few terms, the *baby steps*. The piece with the
//! highest coefficients is halved further where a sum would take a level too many (Bossuat, Mouchet, Troncoso-Pastoriza and
//! Hubaux, "Efficient bootstrapping for approximate homomorphic encryption with non-sparse keys").

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

/// Takes the coefficients of a Chebyshev series below some term, and those from that term on, which are no more. Turns them into
/// the remainder and the quotient of the series by that term.
pub(crate) fn divide_chebyshev<T: Copy + Add<Output = T> + Sub<Output = T>>(low: &mut [T], high: &mut [T]) {
    for (low, high) in low.iter_mut().rev().zip(&mut high[1..]) {
        (*low, *high) = (*low - *high, *high + *high);
    }
}

/// The terms of a series.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Terms {
    Powers,
    /// Chebyshev's polynomials, for which T(m + j) is 2 T(m) T(j) − T(m − j).
    Chebyshev,
}

/// What a series can be evaluated on.
pub trait Arithmetic: Clone {
    type Coefficient: Copy
        + Default
        + PartialEq
        + Add<Output = Self::Coefficient>
        + Sub<Output = Self::Coefficient>;

    fn product(&self, other: &Self) -> Self;
    fn sum(&self, other: &Self) -> Self;
    fn multiple(&self, factor: i32) -> Self;
    fn plus_whole(&self, addend: i32) -> Self;
    /// The product with a constant, which may be a coefficient of a series in these terms.
    fn scaled(&self, coefficient: Self::Coefficient, terms: Option<Terms>) -> Self;
    fn shifted(&self, coefficient: Self::Coefficient) -> Self;
    /// Whether a product with this coefficient takes no level.
    fn is_free(&self, coefficient: Self::Coefficient) -> bool;
    /// The same value, refreshed if a bootstrap can give it room for this many products, and it lacks that.
    fn ready_for(&self, _depth: usize) -> Self {
        self.clone()
    }
}

/// A series, cut into the pieces that are evaluated.
enum Piece<C> {
    /// The coefficients of the first terms.
    Sum(Vec<C>),
    /// `high` times a term, plus `low`.
    Halves { term: usize, high: Box<Self>, low: Box<Self> },
}

/// The levels that a term takes.
fn term_depth(term: usize) -> usize {
    term.next_power_of_two().ilog2() as usize
}

/// A series in one value.
pub struct Series<A: Arithmetic> {
    terms: Terms,
    coefficients: Vec<A::Coefficient>,
    /// The terms that have been made, by degree.
    known: BTreeMap<usize, A>,
}

fn trimmed<C: Copy + Default + PartialEq>(coefficients: &[C]) -> Vec<C> {
    coefficients[..coefficients.iter().rposition(|&c| c != C::default()).map_or(0, |last| last + 1)].to_vec()
}

impl<A: Arithmetic> Series<A> {
    /// The coefficients are lowest first.
    pub fn new(x: &A, terms: Terms, coefficients: &[A::Coefficient]) -> Self {
        Self { terms, coefficients: trimmed(coefficients), known: BTreeMap::from([(1, x.clone())]) }
    }

    /// The levels that it takes: ⌈log2(d + 1)⌉ for degree d, unless whole coefficients save one.
    pub fn depth(&self) -> usize {
        self.least_depth(&self.coefficients)
    }

    fn least_depth(&self, coefficients: &[A::Coefficient]) -> usize {
        if coefficients.len() <= 2 {
            return self.sum_depth(coefficients);
        }
        let (term, high, low) = self.halves(coefficients);
        let upper = match high[..] {
            [coefficient] => term_depth(term) + usize::from(!self.known[&1].is_free(coefficient)),
            _ => term_depth(term).max(self.least_depth(&high)) + 1,
        };
        upper.max(self.least_depth(&low))
    }

    /// The levels that a plain sum of the terms takes.
    fn sum_depth(&self, coefficients: &[A::Coefficient]) -> usize {
        let used =
            coefficients.iter().enumerate().skip(1).filter(|term| *term.1 != A::Coefficient::default());
        used.map(|(term, &c)| term_depth(term) + usize::from(!self.known[&1].is_free(c))).max().unwrap_or(0)
    }

    /// The largest term that is a power of two, and the quotient and remainder by it.
    fn halves(&self, coefficients: &[A::Coefficient]) -> (usize, Vec<A::Coefficient>, Vec<A::Coefficient>) {
        let term = 1 << (coefficients.len() - 1).ilog2();
        let (mut low, mut high) = (coefficients[..term].to_vec(), coefficients[term..].to_vec());
        if self.terms == Terms::Chebyshev {
            divide_chebyshev(&mut low, &mut high);
        }
        (term, high, trimmed(&low))
    }

    /// Cuts a series that `depth` levels are enough for.
    fn cut(&self, coefficients: &[A::Coefficient], babies: usize, depth: usize) -> Piece<A::Coefficient> {
        if coefficients.len() <= 2 || (coefficients.len() <= babies && self.sum_depth(coefficients) <= depth)
        {
            return Piece::Sum(coefficients.to_vec());
        }
        let (term, high, low) = self.halves(coefficients);
        let high = Box::new(self.cut(&high, babies, depth.saturating_sub(1)));
        Piece::Halves { term, high, low: Box::new(self.cut(&low, babies, depth)) }
    }

    /// The value of the series.
    pub fn evaluate(mut self) -> A {
        let babies = 1 << (term_depth(self.coefficients.len()) / 2).max(1);
        let piece = self.cut(&self.coefficients, babies, self.depth());
        self.known.insert(1, self.known[&1].ready_for(self.depth()));
        match self.value(&piece) {
            Ok(value) => value,
            Err(constant) => self.known[&1].multiple(0).shifted(constant),
        }
    }

    /// A piece's value, or else the constant that it is.
    fn value(&mut self, piece: &Piece<A::Coefficient>) -> Result<A, A::Coefficient> {
        let zero = A::Coefficient::default();
        let (upper, lower) = match piece {
            Piece::Sum(coefficients) => {
                // The highest term has the fewest levels left, and the others are multiplied straight to its level.
                let used = coefficients.iter().enumerate().skip(1).rev().filter(|term| *term.1 != zero);
                let sum = used
                    .map(|(term, &c)| self.term(term).scaled(c, Some(self.terms)))
                    .reduce(|a, b| a.sum(&b));
                let constant = coefficients.first().copied().unwrap_or(zero);
                (sum.ok_or(constant)?, Err(constant))
            }
            Piece::Halves { term, high, low } => {
                let upper = match self.value(high) {
                    Ok(high) => high.product(&self.term(*term)),
                    Err(constant) => self.term(*term).scaled(constant, Some(self.terms)),
                };
                (upper, self.value(low))
            }
        };
        Ok(match lower {
            Ok(lower) => upper.sum(&lower),
            Err(constant) if constant == zero => upper,
            Err(constant) => upper.shifted(constant),
        })
    }

    fn term(&mut self, degree: usize) -> A {
        if let Some(known) = self.known.get(&degree) {
            return known.clone();
        }
        let high = degree.next_power_of_two() / 2;
        let low = degree - high;
        let product = self.term(high).product(&self.term(low));
        let term = match self.terms {
            Terms::Powers => product,
            Terms::Chebyshev if high == low => product.multiple(2).plus_whole(-1),
            Terms::Chebyshev => product.multiple(2).sum(&self.term(high - low).multiple(-1)),
        };
        self.known.entry(degree).or_insert(term).clone()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::{Arithmetic, Series, Terms};

    /// A number with its depth, which counts the products of ciphertexts.
    #[derive(Clone)]
    struct Counted<'a>(f64, usize, &'a Cell<usize>);

    impl Arithmetic for Counted<'_> {
        type Coefficient = f64;

        fn product(&self, other: &Self) -> Self {
            self.2.set(self.2.get() + 1);
            Self(self.0 * other.0, self.1.max(other.1) + 1, self.2)
        }

        fn sum(&self, other: &Self) -> Self {
            Self(self.0 + other.0, self.1.max(other.1), self.2)
        }

        fn multiple(&self, factor: i32) -> Self {
            self.scaled(factor.into(), None)
        }

        fn plus_whole(&self, addend: i32) -> Self {
            self.shifted(addend.into())
        }

        fn scaled(&self, coefficient: f64, _: Option<Terms>) -> Self {
            Self(self.0 * coefficient, self.1 + usize::from(!self.is_free(coefficient)), self.2)
        }

        fn shifted(&self, coefficient: f64) -> Self {
            Self(self.0 + coefficient, self.1, self.2)
        }

        fn is_free(&self, coefficient: f64) -> bool {
            coefficient.fract() == 0.0
        }
    }

    #[test]
    fn every_degree_takes_the_least_depth_and_few_products() {
        for (terms, count) in [Terms::Powers, Terms::Chebyshev]
            .into_iter()
            .flat_map(|terms| (2..300).map(move |count| (terms, count)))
        {
            let (coefficients, products): (Vec<_>, _) =
                ((0..count).map(|k| f64::from(k + 1).sin()).collect(), Cell::new(0));
            let series = Series::new(&Counted(0.9, 0, &products), terms, &coefficients);
            let (promised, Counted(value, depth, _)) = (series.depth(), series.evaluate());
            let term = |k: i32| {
                if terms == Terms::Powers { 0.9f64.powi(k) } else { (f64::from(k) * 0.9f64.acos()).cos() }
            };
            assert!((value - (0..).zip(&coefficients).map(|(k, c)| c * term(k)).sum::<f64>()).abs() < 1e-9);
            assert_eq!([promised, depth], [(count as usize).next_power_of_two().ilog2() as usize; 2]);
            assert!(
                products.get() as f64 <= if count <= 64 { 20.0 } else { 2.7 * f64::from(count).sqrt() },
                "{count}: {products:?}"
            );
        }
    }
}
