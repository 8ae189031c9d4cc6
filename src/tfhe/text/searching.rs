//! Comparing and searching texts. NUL is less than every character, so padding changes no order.

use super::{Pattern, Text};
use crate::Error;
use crate::tfhe::radix::{MAX_BITS, Operation, Radix, Type};
use crate::tfhe::{Fhe, Plain};

fn any(bits: &[Fhe<bool>]) -> Fhe<bool> {
    Fhe::contains(bits, true)
}

fn all(bits: &[Fhe<bool>]) -> Fhe<bool> {
    !Fhe::contains(bits, false)
}

/// Compares bytes as big-endian integers, in pieces of the widest type.
fn compared(comparison: Operation, a: &[Fhe<u8>], b: &[Fhe<u8>]) -> Vec<Fhe<bool>> {
    let piece = |(a, b): (&[Fhe<u8>], &[Fhe<u8>])| {
        let ty = Type::unchecked(8 * a.len(), false);
        let [a, b] = [a, b].map(|bytes| {
            let bytes: Vec<_> = bytes.iter().rev().map(|byte| &byte.radix).collect();
            Radix::apply(Operation::FromLeBytes, ty, &bytes).swap_remove(0)
        });
        Fhe::new(Radix::apply(comparison, ty, &[&a, &b]).swap_remove(0))
    };
    a.chunks(MAX_BITS / 8).zip(b.chunks(MAX_BITS / 8)).map(piece).collect()
}

fn equal(a: &[Fhe<u8>], b: &[Fhe<u8>]) -> Fhe<bool> {
    all(&compared(Operation::Eq, a, b))
}

fn spoilt<T: Plain>(error: Error) -> Fhe<T> {
    Fhe::new(Radix::spoilt(T::TYPE, error))
}

impl Text {
    /// What `test` says of a pattern, or a value that carries the mistake of either text.
    fn tested(
        &self,
        name: &'static str,
        pattern: impl Pattern,
        test: impl FnOnce(&Self) -> Fhe<bool>,
    ) -> Fhe<bool> {
        self.other_operand(name, pattern).map_or_else(spoilt, |pattern| test(&pattern))
    }

    /// How many characters it has.
    #[must_use]
    pub fn len(&self) -> Fhe<u32> {
        if !self.is_padded {
            return Fhe::trivial(self.capacity() as u32);
        }
        self.bytes.iter().map(|byte| byte.ne(0).cast::<u32>()).sum()
    }

    /// Whether it has no character.
    #[must_use]
    pub fn is_empty(&self) -> Fhe<bool> {
        self.eq("")
    }

    /// Whether `self[first..] == other`.
    fn suffix_equals(&self, first: usize, other: &Self) -> Fhe<bool> {
        let rest = self.capacity() - first;
        if (!self.is_padded && rest > other.capacity()) || (!other.is_padded && other.capacity() > rest) {
            return Fhe::trivial(false);
        }
        // One byte past the shorter of the two shows whether the longer goes on.
        let length = rest.max(other.capacity()).min(rest.min(other.capacity()) + 1);
        equal(&self.window(first, length), &other.window(0, length))
    }

    fn is_less(&self, other: &Self) -> Fhe<bool> {
        let length = self.capacity().min(other.capacity()) + 1;
        let (a, b) = (self.window(0, length), other.window(0, length));
        let pieces = compared(Operation::Lt, &a, &b).into_iter().zip(compared(Operation::Eq, &a, &b));
        pieces.rfold(Fhe::trivial(false), |later, (is_less, is_equal)| is_less | (is_equal & later))
    }

    /// Whether `self == other`.
    #[must_use]
    pub fn eq(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("eq", other, |other| self.suffix_equals(0, other))
    }

    /// Whether `self != other`.
    #[must_use]
    pub fn ne(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("ne", other, |other| !self.suffix_equals(0, other))
    }

    /// Whether the two are equal but for the case of their letters.
    #[must_use]
    pub fn eq_ignore_ascii_case(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("eq_ignore_ascii_case", other, |other| {
            self.to_lowercase().suffix_equals(0, &other.to_lowercase())
        })
    }

    /// Whether `self < other`, in the order of their bytes.
    #[must_use]
    pub fn lt(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("lt", other, |other| self.is_less(other))
    }

    /// Whether `self <= other`.
    #[must_use]
    pub fn le(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("le", other, |other| !other.is_less(self))
    }

    /// Whether `self > other`.
    #[must_use]
    pub fn gt(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("gt", other, |other| other.is_less(self))
    }

    /// Whether `self >= other`.
    #[must_use]
    pub fn ge(&self, other: impl Pattern) -> Fhe<bool> {
        self.tested("ge", other, |other| !self.is_less(other))
    }

    /// For each of the first positions, whether the pattern starts there. Its padding matches anything.
    fn matches(&self, pattern: &Self, positions: usize) -> Vec<Fhe<bool>> {
        let ends: Vec<_> =
            pattern.bytes.iter().filter(|_| pattern.is_padded).map(|byte| byte.eq(0)).collect();
        let at = |first: usize| {
            let rest = &self.bytes[first..];
            if !pattern.is_padded {
                return rest
                    .get(..pattern.capacity())
                    .map_or(Fhe::trivial(false), |own| equal(own, &pattern.bytes));
            }
            let fits = rest
                .iter()
                .zip(&pattern.bytes)
                .zip(&ends)
                .map(|((own, wanted), has_ended)| own.eq(wanted) | has_ended);
            all(&fits.chain(ends.get(rest.len()).cloned()).collect::<Vec<_>>())
        };
        (0..positions).map(at).collect()
    }

    /// Whether it starts with the pattern.
    #[must_use]
    pub fn starts_with(&self, pattern: impl Pattern) -> Fhe<bool> {
        self.tested("starts_with", pattern, |pattern| self.matches(pattern, 1).swap_remove(0))
    }

    /// Whether it ends with the pattern.
    #[must_use]
    pub fn ends_with(&self, pattern: impl Pattern) -> Fhe<bool> {
        self.tested("ends_with", pattern, |pattern| {
            any(&(0..=self.capacity()).map(|first| self.suffix_equals(first, pattern)).collect::<Vec<_>>())
        })
    }

    /// Whether the pattern is anywhere in it. The cost is in proportion to the product of their capacities.
    #[must_use]
    pub fn contains(&self, pattern: impl Pattern) -> Fhe<bool> {
        self.tested("contains", pattern, |pattern| any(&self.matches(pattern, self.capacity().max(1))))
    }

    /// The first position at which the pattern starts, and true; or 0 and false.
    #[must_use]
    pub fn find(&self, pattern: impl Pattern) -> (Fhe<u32>, Fhe<bool>) {
        match self.other_operand("find", pattern) {
            Ok(pattern) => Fhe::position(&self.matches(&pattern, self.capacity().max(1)), true),
            Err(error) => (spoilt(error.clone()), spoilt(error)),
        }
    }
}
