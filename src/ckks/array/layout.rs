//! Where an array's elements are.
//!
//! A *position* has a slot in its low bits, and the number of a *piece*, which is a ciphertext, in the others. Each axis has a
//! field of those bits, as wide as its length needs. Two things always hold:
//!
//! - An element is repeated at every value of the bits that no field has. So broadcasting costs nothing, and a small array
//!   repeats with a short period.
//! - A position whose index is past an axis's length is padding, and holds zero. A piece that is all padding is left out.

use crate::shape::{MAX_AXES, broadcast};
use crate::{Error, Result};

/// The most bits in a position.
const MAX_BITS: u32 = 48;
/// The most ciphertexts in an array.
const MAX_PIECES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Axis {
    pub length: usize,
    /// The lowest bit of its field.
    pub shift: u32,
}

impl Axis {
    pub const UNIT: Self = Self { length: 1, shift: 0 };

    /// The bits of its field.
    pub fn mask(self) -> u64 {
        ((self.length as u64).next_power_of_two() - 1) << self.shift
    }

    /// Its *place*, which is the lowest bit of its field. An axis of length 1 has none.
    pub fn place(self) -> Option<u32> {
        (self.length > 1).then_some(self.shift)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Layout {
    pub axes: Vec<Axis>,
    pub slot_bits: u32,
}

/// Each bit of a mask, lowest first.
pub(super) fn bits(mask: u64) -> impl Iterator<Item = u64> {
    (0..u64::BITS).map(|bit| 1 << bit).filter(move |bit| mask & bit != 0)
}

impl Layout {
    /// Lays out axes, each given as a *wish*: its length, and the [place](Axis::place) that it prefers, if any.
    ///
    /// An axis gets that place if it is free. Those in `priority` choose first. The others take the lowest places that are
    /// left, the last axis first.
    pub fn arrange(
        slot_bits: u32,
        wishes: &[(usize, Option<u32>)],
        priority: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let shape: Vec<_> = wishes.iter().map(|wish| wish.0).collect();
        let refuse = |cause: &str| Err(Error::Invalid(format!("an array of shape {shape:?} {cause}")));
        if shape.contains(&0) || shape.len() > MAX_AXES {
            return refuse(&format!("is not supported; it needs an element, and at most {MAX_AXES} axes"));
        }
        let too_large = || refuse(&format!("is too large; it may take up to {MAX_PIECES} ciphertexts"));
        if shape.iter().any(|&length| length as u64 > 1 << MAX_BITS) {
            return too_large();
        }
        let mut axes: Vec<_> = shape.iter().map(|&length| (length == 1).then_some(Axis::UNIT)).collect();
        let mut taken = 0;
        let preferred = priority.chain(0..shape.len()).filter_map(|i| Some((i, wishes[i].1?)));
        let lowest = (0..shape.len()).rev().flat_map(|i| (0..MAX_BITS).map(move |shift| (i, shift)));
        for (i, shift) in preferred.chain(lowest) {
            let axis = Axis { length: shape[i], shift };
            if axes[i].is_none()
                && shift + axis.length.next_power_of_two().ilog2() <= MAX_BITS
                && axis.mask() & taken == 0
            {
                taken |= axis.mask();
                axes[i] = Some(axis);
            }
        }
        match axes.into_iter().collect::<Option<_>>().map(|axes| Self { axes, slot_bits }) {
            Some(layout) if layout.piece_count() <= MAX_PIECES => Ok(layout),
            _ => too_large(),
        }
    }

    /// The row-major layout.
    pub fn new(slot_bits: u32, shape: &[usize]) -> Result<Self> {
        Self::arrange(slot_bits, &shape.iter().map(|&length| (length, None)).collect::<Vec<_>>(), 0..0)
    }

    /// The same axes in the same places, with one of another length.
    pub fn resized(&self, axis: usize, length: usize) -> Result<Self> {
        let mut wishes = self.wishes();
        wishes[axis].0 = length;
        Self::arrange(self.slot_bits, &wishes, (0..wishes.len()).filter(|&other| other != axis))
    }

    /// Each axis's length and place, as [`arrange`](Self::arrange) takes them.
    pub fn wishes(&self) -> Vec<(usize, Option<u32>)> {
        self.axes.iter().map(|axis| (axis.length, axis.place())).collect()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.length).collect()
    }

    /// The same layout with axes of length 1 in front, up to this many axes.
    pub fn padded_to(&self, count: usize) -> Self {
        let axes = std::iter::repeat_n(Axis::UNIT, count - self.axes.len()).chain(self.axes.iter().copied());
        Self { axes: axes.collect(), ..*self }
    }

    /// The same layout with a length of 1 for each axis that `keep` refuses.
    pub fn only(&self, keep: impl Fn(usize) -> bool) -> Self {
        let axes = self.axes.iter().enumerate().map(|(i, &axis)| if keep(i) { axis } else { Axis::UNIT });
        Self { axes: axes.collect(), ..*self }
    }

    /// The bits of all fields.
    pub fn mask(&self) -> u64 {
        self.axes.iter().fold(0, |mask, axis| mask | axis.mask())
    }

    /// The bits of a slot.
    pub fn slot_mask(&self) -> u64 {
        (1 << self.slot_bits) - 1
    }

    /// The period of each piece's slots, from 2 on.
    pub fn period(&self) -> usize {
        ((self.mask() & self.slot_mask()) as usize + 1).next_power_of_two().max(2)
    }

    /// The first position of the piece that holds what a position would, given the bits that repeat.
    pub fn piece_at(&self, position: u64) -> u64 {
        position & self.mask() & !self.slot_mask()
    }

    /// The indices along an axis that share a piece.
    fn per_piece(&self, axis: Axis) -> usize {
        1 << self.slot_bits.saturating_sub(axis.shift)
    }

    pub fn piece_count(&self) -> usize {
        self.axes.iter().map(|&axis| axis.length.div_ceil(self.per_piece(axis))).product()
    }

    /// The first position of each piece, in order.
    pub fn pieces(&self) -> Vec<u64> {
        let mut pieces = self.axes.iter().fold(vec![0], |pieces, &axis| {
            let starts = (0..axis.length as u64).step_by(self.per_piece(axis)).map(|i| i << axis.shift);
            starts.flat_map(|start| pieces.iter().map(move |piece| piece | start)).collect()
        });
        pieces.sort_unstable();
        pieces
    }

    /// The first position of an element.
    pub fn position(&self, index: &[usize]) -> u64 {
        self.axes.iter().zip(index).fold(0, |position, (axis, &i)| position | (i as u64) << axis.shift)
    }

    /// Finds the index at a position, and says whether that is an element and not padding.
    pub fn locate(&self, position: u64, index: &mut [usize]) -> bool {
        self.axes.iter().zip(index).all(|(axis, i)| {
            *i = ((position & axis.mask()) >> axis.shift) as usize;
            *i < axis.length
        })
    }

    /// One period of a piece's slots: a value for each element, and another for the padding.
    pub fn fill(&self, piece: u64, padding: f64, mut element: impl FnMut(&[usize]) -> f64) -> Vec<f64> {
        let mut index = vec![0; self.axes.len()];
        let slot = |slot: u64| if self.locate(piece | slot, &mut index) { element(&index) } else { padding };
        (0..self.period() as u64).map(slot).collect()
    }

    /// The layout of two arrays' elementwise result, by NumPy's broadcasting. It keeps all of the first one's places.
    pub fn merged(&self, other: &[(usize, Option<u32>)]) -> Result<Self> {
        let count = broadcast(&self.shape(), &other.iter().map(|wish| wish.0).collect::<Vec<_>>())?.len();
        let own = self.padded_to(count);
        let mut wishes = own.wishes();
        for (wish, &theirs) in wishes.iter_mut().rev().zip(other.iter().rev()) {
            if wish.0 == 1 {
                *wish = theirs;
            }
        }
        Self::arrange(self.slot_bits, &wishes, (0..count).filter(|&i| own.axes[i].length > 1))
    }
}
