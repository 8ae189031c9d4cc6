//! Any linear map from one layout to another, as linear transforms of the pieces. It takes one level, or none if it only
//! renames pieces. Slices, reshapes, products with clear matrices and convolutions are all such maps.

use std::collections::BTreeMap;

use num_complex::Complex64;

use super::layout::{Layout, bits};
use super::piece::Piece;
use super::{Packed, Pieces};
use crate::ckks::Params;
use crate::rlwe::polynomial::Arithmetic;
use crate::rlwe::sealed::Encoder;
use crate::rlwe::transform::{Diagonals, Transform};
use crate::{Error, Result};

/// The most diagonals in a map. Each is a plaintext to encode and to multiply by.
const MAX_DIAGONALS: usize = 1 << 17;
/// Outputs that share their baby steps make up to this many copies of each element themselves. Rotations make any others.
const MOST_COPIES: u32 = 64;

/// For an index of the result, gives the position of each source element that it is made of, with its weight.
pub(super) trait Entries: Fn(&[usize], &mut dyn FnMut(u64, f64)) {}
impl<F: Fn(&[usize], &mut dyn FnMut(u64, f64))> Entries for F {}

/// What one piece of the source adds to the result.
struct Block {
    source: u64,
    /// The result's piece for each of the transform's outputs.
    targets: Vec<u64>,
    transform: Transform<Params>,
}

pub(super) struct Map {
    pub layout: Layout,
    blocks: Vec<Block>,
    /// Source pieces that are result pieces as they are.
    copies: Vec<(u64, u64)>,
    /// The pieces' bits in the axes that the map leaves alone. It is repeated for each of these.
    repeats: Vec<u64>,
    /// The rotations whose sums finish each transform's results.
    steps: Vec<isize>,
}

/// The part of a map that is written out, and how its entries fall on diagonals.
struct Frame {
    /// The layouts without the axes along which the diagonals simply repeat.
    from: Layout,
    to: Layout,
    /// The period of the source's slots.
    input_period: usize,
    /// The period of the result's slots, without those axes.
    span: usize,
    /// Whether the source has a longer period than the result. The diagonals are then as many as the result's period, and
    /// rotations fold their sum down to that (Juvekar, Vaikuntanathan and Chandrakasan, "GAZELLE").
    folds: bool,
    /// The bits along which rotations repeat the result.
    replicated: u64,
}

impl Frame {
    fn period(&self) -> usize {
        if self.folds { self.input_period } else { self.span }
    }

    /// The diagonal and its slot for an entry that takes an element to a slot of the result.
    fn place(&self, element: u64, slot: u64) -> (isize, usize) {
        // The nearest copy of the element is the one that shares the slot's other bits.
        let source = ((slot & !self.from.mask()) | element) & self.from.slot_mask();
        let cycle = if self.folds { self.span } else { self.input_period } as isize;
        let diagonal = (source as isize - slot as isize + cycle / 2).rem_euclid(cycle) - cycle / 2;
        let unfolded = (source as usize).wrapping_add_signed(-diagonal) & (self.input_period - 1);
        (diagonal, if self.folds { unfolded } else { slot as usize })
    }

    /// The slots of a piece that entries are made for, each with its index.
    fn for_slots(&self, layout: &Layout, piece: u64, mut each: impl FnMut(u64, &[usize])) {
        let mut index = vec![0; layout.axes.len()];
        for slot in (0..self.span as u64).filter(|slot| slot & self.replicated == 0) {
            if layout.locate(piece | slot, &mut index) {
                each(slot, &index);
            }
        }
    }

    /// Sorts a map's entries onto diagonals, by source piece and then by result piece. It stops once there are too many.
    fn diagonals(&self, entries: impl Entries) -> Result<BTreeMap<u64, BTreeMap<u64, Diagonals<Complex64>>>> {
        let mut blocks: BTreeMap<u64, BTreeMap<u64, Diagonals<Complex64>>> = BTreeMap::new();
        let mut count = 0;
        let mut add = |piece: u64, slot: u64, element: u64, weight: f64| {
            Params::check_slot(weight.into())?;
            let (diagonal, slot) = self.place(element, slot);
            let diagonals = blocks.entry(self.from.piece_at(element)).or_default().entry(piece).or_default();
            let before = diagonals.len();
            Transform::<Params>::add(diagonals, diagonal, slot, weight.into())?;
            count += diagonals.len() - before;
            if count > MAX_DIAGONALS {
                return Err(Error::Invalid(format!(
                    "it needs more diagonals than the limit of {MAX_DIAGONALS}; work on smaller parts of the array"
                )));
            }
            Ok(())
        };
        for piece in self.to.pieces() {
            let mut outcome = Ok(());
            self.for_slots(&self.to, piece, |slot, index| {
                if outcome.is_ok() {
                    entries(index, &mut |element, weight| {
                        if outcome.is_ok() {
                            outcome = add(piece, slot, element, weight);
                        }
                    });
                }
            });
            outcome?;
        }
        Ok(blocks)
    }

    /// Whether some diagonals give a source piece as it is.
    fn is_identity(&self, source: u64, diagonals: &Diagonals<Complex64>) -> bool {
        let mut elements = 0;
        self.for_slots(&self.from, source, |_, _| elements += 1);
        let is_whole = |entries: &Vec<(u32, Complex64)>| {
            entries.len() == elements && entries.iter().all(|entry| entry.1.re == 1.0)
        };
        (self.from.mask() ^ self.to.mask()) & self.to.slot_mask() == 0
            && diagonals.len() == 1
            && diagonals.get(&0).is_some_and(is_whole)
    }
}

impl Map {
    /// `same` gives, for an axis of the result, the source's axis whose index it keeps. `is_kept` says that the map will be
    /// used again, so that its encoded diagonals should stay on the device.
    pub fn new(
        from: &Layout,
        to: Layout,
        same: impl Fn(usize) -> Option<usize>,
        is_kept: bool,
        entries: impl Entries,
    ) -> Result<Self> {
        let (frame, repeats) = Self::frame(from, &to, same);
        let blocks = frame.diagonals(entries)?;
        // How many source pieces add to each piece of the result.
        let mut sources = BTreeMap::<u64, usize>::new();
        blocks.values().flat_map(BTreeMap::keys).for_each(|&piece| *sources.entry(piece).or_default() += 1);
        let folds = bits((frame.period() - frame.span) as u64).map(|bit| bit as isize);
        let steps = folds.chain(bits(frame.replicated).map(|bit| -(bit as isize))).collect();
        let mut map = Self { layout: to, blocks: Vec::new(), copies: Vec::new(), repeats, steps };
        for (source, outputs) in blocks {
            let (mut targets, mut transform) =
                (Vec::new(), Transform::new(frame.period(), frame.input_period, is_kept));
            for (piece, diagonals) in outputs {
                if sources[&piece] == 1 && frame.is_identity(source, &diagonals) {
                    map.copies.push((source, piece));
                } else {
                    targets.push(piece);
                    transform.outputs.push(diagonals);
                }
            }
            map.blocks.extend((!targets.is_empty()).then_some(Block { source, targets, transform }));
        }
        Ok(map)
    }

    /// The frame, and the bits of the pieces in the axes that it leaves out.
    fn frame(from: &Layout, to: &Layout, same: impl Fn(usize) -> Option<usize>) -> (Frame, Vec<u64>) {
        let unmoved: Vec<(usize, usize)> = (0..to.axes.len())
            .filter_map(|i| Some((same(i).filter(|&own| from.axes[own] == to.axes[i])?, i)))
            .collect();
        let unmoved_mask = unmoved.iter().fold(0, |mask, pair| mask | to.axes[pair.1].mask());
        let top = ((from.mask() | to.mask()) & !unmoved_mask & to.slot_mask()) as usize + 1;
        let top = top.next_power_of_two().max(2);
        let left_out: Vec<_> =
            unmoved.into_iter().filter(|pair| 1 << to.axes[pair.1].shift >= top as u64).collect();
        let outer = to.only(|i| left_out.iter().any(|pair| pair.1 == i));
        let inner_from = from.only(|i| left_out.iter().all(|pair| pair.0 != i));
        let inner_to = to.only(|i| left_out.iter().all(|pair| pair.1 != i));
        let is_blockwise = outer.mask() & to.slot_mask() != 0;
        let span = if is_blockwise { top } else { to.period() };
        let repeated = (span as u64 - 1) & !inner_to.mask();
        let shares_babies = inner_to.pieces().len() > inner_from.pieces().len()
            && repeated.count_ones() <= MOST_COPIES.ilog2();
        let frame = Frame {
            from: inner_from,
            to: inner_to,
            input_period: from.period(),
            span,
            folds: !is_blockwise && from.period() > span,
            replicated: if shares_babies { 0 } else { repeated },
        };
        (frame, outer.pieces())
    }

    /// The result's pieces that the source adds to.
    pub fn pieces(&self, source: &Packed) -> Result<Pieces> {
        let (source, mut results) = (source.ready_for(usize::from(!self.blocks.is_empty()))?, Pieces::new());
        for &outer in &self.repeats {
            let mut sums = Pieces::new();
            for Block { source: from, targets, transform } in &self.blocks {
                for (to, output) in targets.iter().zip(source.pieces[&(from | outer)].transform(transform)?) {
                    accumulate(&mut sums, to | outer, output);
                }
            }
            results.extend(
                sums.into_iter().map(|(to, sum)| (to, sum.plus_rotations(self.steps.iter().copied()))),
            );
            results.extend(
                self.copies.iter().map(|(from, to)| (to | outer, source.pieces[&(from | outer)].clone())),
            );
        }
        Ok(results)
    }

    /// The whole result, with zeros in any piece that the source adds nothing to.
    pub fn apply(&self, source: &Packed) -> Result<Packed> {
        let mut pieces = self.pieces(source)?;
        for piece in self.layout.pieces() {
            pieces.entry(piece).or_insert_with(|| source.first().multiple(0));
        }
        Ok(Packed { layout: self.layout.clone(), pieces })
    }
}

/// Adds a term to one of some pieces, which need not be there yet.
pub(super) fn accumulate(sums: &mut Pieces, piece: u64, term: Piece) {
    let sum = sums.remove(&piece).map_or(term.clone(), |sum| sum.sum(&term));
    sums.insert(piece, sum);
}
