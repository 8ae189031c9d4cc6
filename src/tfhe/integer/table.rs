//! Any function of a byte, by Ashenhurst and Curtis's decomposition.
//!
//! Each digit of the result is a table of 16 rows by 16 columns, in whichever pairing of the byte's digits costs least. Equal
//! rows and equal columns form classes. A group of rows takes one bootstrap for the row's class, one for the column's, and one
//! for the entry, if there are at most 16 pairs of classes. Every group but one gives zero, so their results are added.

use super::select::only;
use crate::tfhe::circuit::{Block, Circuit};

/// The digits of a byte that pick the row, and then those that pick the column.
const PAIRINGS: [[usize; 4]; 6] =
    [[3, 2, 1, 0], [1, 0, 3, 2], [3, 1, 2, 0], [2, 0, 3, 1], [3, 0, 2, 1], [2, 1, 3, 0]];

/// Sixteen entries of two bits each, the first lowest.
type Row = u32;

fn entry(row: Row, column: usize) -> usize {
    (row >> (2 * column) & 3) as usize
}

/// Some rows, and the same entries by columns.
#[derive(Clone, Copy, Default)]
struct Group {
    rows: [Row; 16],
    height: usize,
    columns: [Row; 16],
}

/// The positions of the items that equal no earlier one.
fn firsts(items: &[Row]) -> impl Iterator<Item = usize> {
    (0..items.len()).filter(|&i| !items[..i].contains(&items[i]))
}

impl Group {
    fn with(mut self, row: Row) -> Self {
        self.columns = std::array::from_fn(|column| {
            self.columns[column] | (entry(row, column) as Row) << (2 * self.height)
        });
        (self.rows[self.height], self.height) = (row, self.height + 1);
        self
    }

    fn fits(&self) -> bool {
        firsts(&self.columns).nth(16 / self.height).is_none()
    }
}

/// The distinct rows, in groups. Unless one group has them all, each starts with a row of zeros, which stands for the others.
fn groups(rows: &[Row; 16]) -> Vec<Group> {
    let distinct = || firsts(rows).map(|i| rows[i]);
    let all = distinct().fold(Group::default(), Group::with);
    if all.fits() {
        return vec![all];
    }
    let mut groups: Vec<Group> = Vec::new();
    for row in distinct().filter(|&row| row != 0) {
        match groups.iter_mut().find(|group| group.with(row).fits()) {
            Some(group) => *group = group.with(row),
            None => groups.push(Group::default().with(0).with(row)),
        }
    }
    groups
}

/// A function of two digits, which is free if it only passes one of them on.
fn of_pair(c: &mut Circuit<'_>, high: Block, low: Block, f: impl Fn(usize) -> usize) -> Block {
    match [(0..16).all(|i| f(i) == f(i % 4)), (0..16).all(|i| f(i) == f(i / 4 * 4))] {
        [true, _] => c.lookup(low, |low| f(low as usize) as i32),
        [_, true] => c.lookup(high, |high| f(4 * high as usize) as i32),
        _ => c.lookup2(high, low, |high, low| f((4 * high + low) as usize) as i32),
    }
}

/// One digit of the result, given its value for each byte.
fn digit(c: &mut Circuit<'_>, x: &[Block], value: impl Fn(usize) -> u8) -> Block {
    let arranged = |pairing: [usize; 4]| {
        let byte = |cell: usize| (0..4).map(|i| (cell >> (6 - 2 * i) & 3) << (2 * pairing[i])).sum();
        let rows = std::array::from_fn(|row| {
            (0..16).map(|column| Row::from(value(byte(16 * row + column))) << (2 * column)).sum()
        });
        (pairing.map(|i| x[i]), groups(&rows), rows)
    };
    let cheapest =
        PAIRINGS.into_iter().map(arranged).min_by_key(|(_, groups, _)| (groups.len(), groups[0].height));
    let Some((x, groups, rows)) = cheapest else { return Block::zero() };
    if groups[0].height == 1 {
        return of_pair(c, x[2], x[3], |column| entry(rows[0], column));
    }
    let part = |group: &Group| {
        let classes: Vec<_> = firsts(&group.columns).map(|i| group.columns[i]).collect();
        // Small groups all have one stride, so that the result's digits can share a row's bootstrap.
        let stride = classes.len().max(if group.height <= 4 { 4 } else { 0 });
        let place = |all: &[Row], own: Row| all.iter().position(|&other| other == own).unwrap_or(0);
        let row = of_pair(c, x[0], x[1], |row| stride * place(&group.rows[..group.height], rows[row]));
        let column = of_pair(c, x[2], x[3], |column| place(&classes, group.columns[column]));
        c.lookup(row + column, |both| entry(classes[both as usize % stride], both as usize / stride) as i32)
    };
    let parts = groups.iter().map(part).collect();
    only(c, parts)
}

/// `table[x]` for a number of four digits, where the table has 256 entries of `width` clear digits.
pub(crate) fn map(c: &mut Circuit<'_>, x: &[Block], table: &[Vec<u8>], width: usize) -> Vec<Block> {
    (0..width).map(|i| digit(c, x, |byte| table[byte][i])).collect()
}
