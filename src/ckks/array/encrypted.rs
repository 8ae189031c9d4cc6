//! An array on the host: encrypting, loading, computing, decrypting and storing it.

use std::fmt;
use std::vec::IntoIter;

use super::layout::Layout;
use super::piece::Piece;
use super::{Array, Packed, Tensor};
use crate::ckks::bootstrap::{with_first_witness, with_joint_witness};
use crate::ckks::{Ciphertext, ClientKey, Evaluator, Fhe, Params, PublicKey};
use crate::fallible::zeros;
use crate::format::sealed::Stored;
use crate::format::{self, Family, Head, Item, Kind, Record, Sink, malformed};
use crate::progress::checkpoint;
use crate::rlwe::files::ciphertext::{read_ciphertexts, write_ciphertexts};
use crate::rlwe::{Outputs, outputs};
use crate::shape::{MAX_AXES, count, flat};
use crate::{Error, Result};

/// An encrypted [`Array`] on the host. Its shape is public. Clones share their memory.
#[derive(Clone)]
pub struct EncryptedArray {
    layout: Layout,
    /// One for each of the layout's pieces, in order. They have one level and one form.
    pieces: Vec<Ciphertext>,
}

impl EncryptedArray {
    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.layout.shape()
    }

    /// The depth that it has left.
    pub fn level(&self) -> usize {
        self.pieces[0].level()
    }

    /// A hash of the array, its shape included. Within one release, the same keys, inputs and program give the same on every device.
    pub fn digest(&self) -> [u8; 32] {
        let mut record = Record::default();
        self.write_layout(&mut record);
        let mut hasher = blake3::Hasher::new();
        hasher.update(record.as_bytes());
        self.pieces.iter().fold(&mut hasher, |hasher, piece| hasher.update(&piece.digest())).finalize().into()
    }

    fn write_layout(&self, record: &mut Record) {
        let axes = || self.layout.axes.iter();
        record.list(&axes().map(|axis| axis.length as u64).collect::<Vec<_>>());
        record.list(&axes().map(|axis| axis.shift.into()).collect::<Vec<_>>());
    }

    fn encrypt(
        params: &Params,
        clear: &Tensor,
        encrypt: impl Fn(&[f64]) -> Result<Ciphertext>,
    ) -> Result<Self> {
        let layout = Layout::new(params.slots().ilog2(), clear.shape())?;
        let piece = |(done, at)| {
            checkpoint(done, layout.piece_count()).and_then(|()| encrypt(&slots_of(clear, &layout, at)))
        };
        let pieces = layout.pieces().into_iter().enumerate().map(piece).collect::<Result<_>>()?;
        Ok(Self { layout, pieces })
    }

    fn decrypt(&self, decrypt: impl Fn(&Ciphertext) -> Result<Vec<f64>>) -> Result<Tensor> {
        let slots = |(done, piece)| checkpoint(done, self.pieces.len()).and_then(|()| decrypt(piece));
        elements_of(&self.layout, self.pieces.iter().enumerate().map(slots))
    }
}

/// Every slot of one piece of a clear array.
pub(super) fn slots_of(clear: &Tensor, layout: &Layout, piece: u64) -> Vec<f64> {
    layout.fill(piece, 0.0, |index| clear.at(index)).repeat((1 << layout.slot_bits) / layout.period())
}

/// The elements in the slots of a layout's pieces.
pub(super) fn elements_of(layout: &Layout, pieces: impl Iterator<Item = Result<Vec<f64>>>) -> Result<Tensor> {
    let shape = layout.shape();
    let (mut values, mut index) = (zeros(count(&shape).unwrap_or(usize::MAX))?, vec![0; shape.len()]);
    for (at, slots) in layout.pieces().into_iter().zip(pieces) {
        for (slot, value) in (0..).zip(slots?).filter(|(slot, _)| slot & !layout.mask() == 0) {
            if layout.locate(at | slot, &mut index) {
                values[flat(&shape, &index)] = value;
            }
        }
    }
    Tensor::new(&shape, values)
}

impl ClientKey {
    /// Encrypts an array of any size, in as many ciphertexts as it needs.
    pub fn encrypt_array(&self, clear: &Tensor) -> Result<EncryptedArray> {
        EncryptedArray::encrypt(self.params(), clear, |slots| self.encrypt(slots))
    }

    /// Decrypts an array's elements. As with [`decrypt`](Self::decrypt), never share them with whoever has its ciphertexts.
    pub fn decrypt_array(&self, array: &EncryptedArray) -> Result<Tensor> {
        array.decrypt(|piece| self.decrypt(piece))
    }

    /// Decrypts an array's elements, and adds noise to each as [`decrypt_with_flooding`](Self::decrypt_with_flooding) does.
    pub fn decrypt_array_with_flooding(&self, array: &EncryptedArray, deviation: f64) -> Result<Tensor> {
        array.decrypt(|piece| self.decrypt_with_flooding(piece, deviation))
    }
}

impl PublicKey {
    /// Encrypts an array of any size, in as many ciphertexts as it needs.
    pub fn encrypt_array(&self, clear: &Tensor) -> Result<EncryptedArray> {
        EncryptedArray::encrypt(self.params(), clear, |slots| self.encrypt(slots))
    }
}

impl Evaluator {
    /// Puts an array on the device. [`compute`](Self::compute) brings results back.
    pub fn load_array(&self, array: &EncryptedArray) -> Result<Array> {
        let load = |(at, piece): (u64, &Ciphertext)| Ok((at, Piece::Encrypted(self.load(piece)?)));
        let pieces = array.layout.pieces().into_iter().zip(&array.pieces).map(load).collect::<Result<_>>()?;
        let packed = Packed { layout: array.layout.clone(), pieces };
        Ok(Array::of("load_array", packed.with_values(|_, values| Ok(with_first_witness(values)))))
    }
}

/// Some values of one evaluator with one level, fine scale and witness, as a file needs them.
pub(in crate::ckks) fn uniform(values: Vec<Fhe>) -> Result<Vec<Fhe>> {
    let server = &values[0].server;
    let joint = with_joint_witness(server, &values.iter().map(Fhe::value).collect::<Result<Vec<_>>>()?);
    let is_uniform = joint.iter().all(|value| value.description() == joint[0].description());
    let values: Vec<_> = joint.into_iter().map(|value| Fhe::new(server, Ok(value))).collect();
    if is_uniform {
        return Ok(values);
    }
    // This zero has the lowest level of them all, and adding it brings each to the same form.
    let zero = values.iter().fold(&values[0] * 0.0, |zero, value| zero + value * 0.0);
    Ok(values.iter().map(|value| value + &zero).collect())
}

impl Packed {
    fn uniform(&self) -> Result<Vec<Fhe>> {
        let encrypted = |piece: &Piece| match piece {
            Piece::Encrypted(value) => Ok(value.clone()),
            Piece::Traced(_) => Err(Error::Invalid("an array of a dry run has no ciphertexts".into())),
        };
        uniform(self.pieces.values().map(encrypted).collect::<Result<_>>()?)
    }
}

impl outputs::sealed::Sealed<Params> for Array {}
impl Outputs<Params> for Array {
    type Ciphertexts = EncryptedArray;

    fn list(&self, to: &mut Vec<Result<Fhe>>) {
        match self.packed().and_then(Packed::uniform) {
            Ok(values) => to.extend(values.into_iter().map(Ok)),
            Err(error) => to.push(Err(error)),
        }
    }

    fn assemble(&self, from: &mut IntoIter<Ciphertext>) -> Option<EncryptedArray> {
        let packed = self.packed().ok()?;
        Some(EncryptedArray {
            layout: packed.layout.clone(),
            pieces: from.take(packed.pieces.len()).collect(),
        })
    }
}

fn read_layout(head: &mut Head<'_>, params: &Params) -> Result<Layout> {
    let (lengths, shifts) = (head.fields.list("axes", MAX_AXES)?, head.fields.list("axes", MAX_AXES)?);
    let wish =
        |(&length, &shift): (&u64, &u64)| (usize::try_from(length).unwrap_or(0), Some(shift.min(64) as u32));
    let wishes: Vec<_> = lengths.iter().zip(&shifts).map(wish).collect();
    match Layout::arrange(params.slots().ilog2(), &wishes, 0..0) {
        Ok(layout)
            if lengths.len() == shifts.len()
                && layout.axes.iter().map(|axis| u64::from(axis.shift)).eq(shifts) =>
        {
            Ok(layout)
        }
        _ => malformed("the array's axes are empty, overlap, or are too large"),
    }
}

impl Stored for EncryptedArray {
    const KIND: Kind = Kind(Family::Ckks, Item::Array);

    fn encode(&self, sink: &mut Sink<'_>) -> Result<()> {
        write_ciphertexts(sink, &self.pieces, 2, |record| self.write_layout(record))
    }

    fn decode(head: Head<'_>) -> Result<format::Packed<Self>> {
        let mut layout = None;
        let mut pieces = read_ciphertexts(head, |head, params, _| {
            Ok(layout.insert(read_layout(head, params)?).piece_count())
        })?;
        let layout = layout.ok_or_else(|| Error::Internal("an array's layout was not read".into()))?;
        pieces.facts.push(("shape", format!("{:?}", layout.shape())));
        Ok(pieces.and_then(|pieces| Ok(Self { layout, pieces })))
    }
}

impl fmt::Debug for EncryptedArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncryptedArray").field("shape", &self.shape()).finish_non_exhaustive()
    }
}
