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

type Row = [u8; 16];

/// For each item, the position of its class among the classes; and those classes.
fn classes<T: PartialEq>(items: impl Iterator<Item = T>) -> (Vec<usize>, Vec<T>) {
    let mut distinct = Vec::new();
    let class = |item: T| {
        distinct.iter().position(|known| *known == item).unwrap_or_else(|| {
            distinct.push(item);
            distinct.len() - 1
        })
    };
    (items.map(class).collect(), distinct)
}

/// The classes of the columns of some rows.
fn columns(rows: &[Row]) -> (Vec<usize>, Vec<Vec<u8>>) {
    classes((0..16).map(|column| rows.iter().map(|row| row[column]).collect()))
}

/// The distinct rows, in groups. Unless one group has them all, each starts with a row of zeros, which stands for the others.
fn groups(rows: &[Row]) -> Vec<Vec<Row>> {
    let fits = |group: &[Row]| group.len() * columns(group).1.len() <= 16;
    let (_, distinct) = classes(rows.iter().copied());
    if fits(&distinct) {
        return vec![distinct];
    }
    let mut groups: Vec<Vec<Row>> = Vec::new();
    for row in distinct.into_iter().filter(|row| *row != [0; 16]) {
        match groups.iter_mut().find(|group| fits(&[&group[..], &[row]].concat())) {
            Some(group) => group.push(row),
            None => groups.push(vec![[0; 16], row]),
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
fn digit(c: &mut Circuit<'_>, x: &[Block], entry: impl Fn(usize) -> u8) -> Block {
    let arranged = |pairing: [usize; 4]| {
        let byte = |cell: usize| (0..4).map(|i| (cell >> (6 - 2 * i) & 3) << (2 * pairing[i])).sum();
        let rows: [Row; 16] =
            std::array::from_fn(|row| std::array::from_fn(|column| entry(byte(16 * row + column))));
        (pairing.map(|i| x[i]), groups(&rows), rows)
    };
    let cheapest =
        PAIRINGS.into_iter().map(arranged).min_by_key(|(_, groups, _)| (groups.len(), groups[0].len()));
    let Some((x, groups, rows)) = cheapest else { return Block::zero() };
    if let [only] = &groups[0][..] {
        return of_pair(c, x[2], x[3], |column| only[column].into());
    }
    let part = |group: &Vec<Row>| {
        // With one row besides the zeros, the column's class is its entry, and all digits share the row's bootstrap.
        let (class, entries) = columns(group);
        let stride = if group.len() <= 4 { entries.len().max(4) } else { entries.len() };
        let row = of_pair(c, x[0], x[1], |row| {
            stride * group.iter().position(|own| *own == rows[row]).unwrap_or(0)
        });
        let column = of_pair(c, x[2], x[3], |column| class[column]);
        c.lookup(row + column, |both| entries[both as usize % stride][both as usize / stride].into())
    };
    let parts = groups.iter().map(part).collect();
    only(c, parts)
}

/// `table[x]` for a number of four digits, where the table has 256 entries of `width` clear digits.
pub(crate) fn map(c: &mut Circuit<'_>, x: &[Block], table: &[Vec<u8>], width: usize) -> Vec<Block> {
    (0..width).map(|i| digit(c, x, |byte| table[byte][i])).collect()
}
