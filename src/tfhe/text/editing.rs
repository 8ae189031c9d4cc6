//! New texts from old: case, trimming and concatenation.

use super::{Pattern, Text, check_capacity};
use crate::tfhe::Fhe;

/// Moves bytes towards the front by an encrypted distance of at most `most`, one bit of it at a time. NULs come in behind them.
fn shifted(mut bytes: Vec<Fhe<u8>>, distance: &Fhe<u32>, most: usize) -> Vec<Fhe<u8>> {
    let steps = (0..usize::BITS).map(|bit| 1 << bit).take_while(|&step| step <= most);
    for (step, is_set) in steps.zip(distance.to_bits()) {
        let moved =
            |(i, own): (usize, &Fhe<u8>)| is_set.select(bytes.get(i + step).unwrap_or(&Fhe::trivial(0)), own);
        bytes = bytes.iter().enumerate().map(moved).collect();
    }
    bytes
}

impl Text {
    fn mapped(&self, f: fn(&u8) -> u8) -> Self {
        Self { bytes: self.bytes.iter().map(|byte| byte.map(|byte| f(&byte))).collect(), ..*self }
    }

    /// For each byte, whether trimming stops at it: it is neither padding nor white space.
    fn stops(&self, is_space: fn(char) -> bool) -> Vec<Fhe<bool>> {
        let is_stop = |byte: u8| byte != 0 && !(byte.is_ascii() && is_space(byte.into()));
        self.bytes.iter().map(|byte| byte.map(is_stop)).collect()
    }

    /// The text with its letters in upper case.
    #[must_use]
    pub fn to_uppercase(&self) -> Self {
        self.mapped(u8::to_ascii_uppercase)
    }

    /// The text with its letters in lower case.
    #[must_use]
    pub fn to_lowercase(&self) -> Self {
        self.mapped(u8::to_ascii_lowercase)
    }

    /// The text without the white space at its start. The result's length is hidden.
    #[must_use]
    pub fn trim_start(&self) -> Self {
        self.trim_start_matches(char::is_whitespace)
    }

    /// [`trim_start`](Self::trim_start), for a language that has another idea of white space.
    #[doc(hidden)]
    #[must_use]
    pub fn trim_start_matches(&self, is_space: fn(char) -> bool) -> Self {
        let mut is_start = self.stops(is_space);
        is_start.push(Fhe::trivial(true));
        let (distance, _) = Fhe::position(&is_start, true);
        Self { bytes: shifted(self.bytes.clone(), &distance, self.capacity()), is_padded: true }
    }

    /// The text without the white space at its end. The result's length is hidden.
    #[must_use]
    pub fn trim_end(&self) -> Self {
        self.trim_end_matches(char::is_whitespace)
    }

    /// [`trim_end`](Self::trim_end), for a language that has another idea of white space.
    #[doc(hidden)]
    #[must_use]
    pub fn trim_end_matches(&self, is_space: fn(char) -> bool) -> Self {
        // A byte is kept if it or a later one is a stop. Each round of this scan doubles how far a byte looks ahead.
        let mut is_kept = self.stops(is_space);
        for step in (0..usize::BITS).map(|bit| 1 << bit).take_while(|&step| step < self.capacity()) {
            let seen = |(i, own): (usize, &Fhe<bool>)| {
                is_kept.get(i + step).map_or_else(|| own.clone(), |later| own | later)
            };
            is_kept = is_kept.iter().enumerate().map(seen).collect();
        }
        Self {
            bytes: self.bytes.iter().zip(is_kept).map(|(byte, is_kept)| is_kept.select(byte, 0)).collect(),
            is_padded: true,
        }
    }

    /// The text without the white space at either end.
    #[must_use]
    pub fn trim(&self) -> Self {
        self.trim_end().trim_start()
    }

    /// This text and then another, with the sum of their capacities. It costs nothing if this one's length is public.
    #[must_use]
    pub fn concat(&self, other: impl Pattern) -> Self {
        let other = match self
            .other_operand("concat", other)
            .and_then(|other| check_capacity(self.capacity() + other.capacity()).map(|()| other))
        {
            Ok(other) => other,
            Err(error) => return Self::spoilt(error.within("concat")),
        };
        if !self.is_padded {
            return Self { bytes: [&self.bytes[..], &other.bytes].concat(), ..other };
        }
        // Moving the other text back by this one's length is moving it forward in reverse order.
        let capacity = self.capacity() + other.capacity();
        let reversed =
            shifted(other.window(0, capacity).into_iter().rev().collect(), &self.len(), self.capacity());
        let bytes =
            self.window(0, capacity).into_iter().zip(reversed.iter().rev()).map(|(own, other)| own | other);
        Self { bytes: bytes.collect(), is_padded: true }
    }
}
