//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Chain, Cursor, Read};
use std::path::Path;

use lockstep_fhe::ckks::{Output, Tensor};
use npyz::{DType, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};

use crate::terminal::{Outcome, fail};

/// The most numbers in a file.
const MOST_NUMBERS: u64 = 1 << 29;
/// The longest header that NumPy itself reads by default.
const MOST_HEADER_BYTES: u32 = 10_000;
/// The header of an array of numbers opens two brackets. The parser's time doubles with each one that is nested.
const MOST_BRACKETS: usize = 8;

type Opened = NpyFile<Chain<Cursor<Vec<u8>>, BufReader<File>>>;

/// Opens a file, once its header is known to be quick to parse.
fn open(path: &Path) -> io::Result<Opened> {
    let mut file = BufReader::new(File::open(path)?);
    // The header follows six bytes of magic, two of the version, and its own length, which has two bytes in version 1 and later four.
    let mut start = Vec::new();
    file.by_ref().take(12 + u64::from(MOST_HEADER_BYTES)).read_to_end(&mut start)?;
    let (length, rest) = match start.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ref rest @ ..]) => (u16::from_le_bytes([a, b]).into(), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err(io::Error::other("it does not start as one; write it with `numpy.save`")),
    };
    let brackets = rest.iter().take(length as usize).filter(|byte| b"([{".contains(byte)).count();
    if length > MOST_HEADER_BYTES || brackets > MOST_BRACKETS {
        return Err(io::Error::other("its header is too long for an array of real numbers"));
    }
    NpyFile::new(Cursor::new(start).chain(file))
}

fn converted<T: npyz::Deserialize>(file: Opened, convert: fn(T) -> f64) -> io::Result<Vec<f64>> {
    let mut values = Vec::new();
    values.try_reserve_exact(file.len() as usize)?;
    file.data()
        .map_err(io::Error::other)?
        .try_for_each(|value| value.map(|value| values.push(convert(value))))
        .map(|()| values)
}

fn numbers(file: Opened) -> io::Result<Vec<f64>> {
    let dtype = file.dtype();
    let refuse = || {
        Err(io::Error::other(format!(
            "its dtype is {}, and not one of real numbers of up to 64 bits",
            dtype.descr()
        )))
    };
    let DType::Plain(plain) = &dtype else { return refuse() };
    match (plain.type_char(), plain.size_field()) {
        (TypeChar::Bool, 1) => converted::<bool>(file, f64::from),
        (TypeChar::Uint, 1) => converted::<u8>(file, f64::from),
        (TypeChar::Uint, 2) => converted::<u16>(file, f64::from),
        (TypeChar::Uint, 4) => converted::<u32>(file, f64::from),
        (TypeChar::Uint, 8) => converted::<u64>(file, |value| value as f64),
        (TypeChar::Int, 1) => converted::<i8>(file, f64::from),
        (TypeChar::Int, 2) => converted::<i16>(file, f64::from),
        (TypeChar::Int, 4) => converted::<i32>(file, f64::from),
        (TypeChar::Int, 8) => converted::<i64>(file, |value| value as f64),
        (TypeChar::Float, 2) => converted::<npyz::half::f16>(file, f64::from),
        (TypeChar::Float, 4) => converted::<f32>(file, f64::from),
        (TypeChar::Float, 8) => converted::<f64>(file, f64::from),
        _ => refuse(),
    }
}

fn shape_and_numbers(path: &Path) -> io::Result<(Vec<usize>, Vec<f64>)> {
    let file = open(path)?;
    if file.shape().iter().fold(1u64, |count, &length| count.saturating_mul(length.max(1))) > MOST_NUMBERS {
        return Err(io::Error::other(format!("it has over {MOST_NUMBERS} numbers; split it")));
    }
    let (shape, order) =
        (file.shape().iter().map(|&length| length as usize).collect::<Vec<_>>(), file.order());
    let values = numbers(file)?;
    // In Fortran's order the first axis runs fastest.
    let stored = |position: usize| {
        shape
            .iter()
            .rfold((0, position), |(place, rest), length| (place * length + rest % length, rest / length))
            .0
    };
    let values = if order == Order::Fortran {
        (0..values.len()).map(|position| values[stored(position)]).collect()
    } else {
        values
    };
    Ok((shape, values))
}

/// Reads an array of any real dtype, byte order and layout.
pub fn read(path: &Path) -> Outcome<Tensor> {
    match shape_and_numbers(path) {
        Ok((shape, values)) => Ok(Tensor::new(&shape, values)?),
        Err(error) => fail(format!("{}: could not read it as a .npy file: {error}", path.display())),
    }
}

fn encoded<T: npyz::Serialize + ?Sized>(
    dtype: &str,
    shape: &[usize],
    values: impl Iterator<Item = impl std::borrow::Borrow<T>>,
) -> io::Result<Vec<u8>> {
    let (mut bytes, shape) = (Vec::new(), shape.iter().map(|&length| length as u64).collect::<Vec<_>>());
    let dtype = DType::Plain(dtype.parse().map_err(io::Error::other)?);
    let mut writer = WriteOptions::<T>::new().dtype(dtype).shape(&shape).writer(&mut bytes).begin_nd()?;
    values.into_iter().try_for_each(|value| writer.push(value.borrow()))?;
    writer.finish().map(|()| bytes)
}

/// An output's number as its label, if it has labels.
pub fn label(output: &Output, value: f64) -> Option<&str> {
    output.labels.get(value as usize).map(String::as_str)
}

/// Writes a model's output as `float64`, as `int64` if it is whole, or as strings if it has labels.
pub fn write(path: &Path, output: &Output, tensor: &Tensor) -> Outcome {
    let (shape, values) = (tensor.shape(), tensor.values().iter().copied());
    let bytes = match output.labels.iter().map(|label| label.chars().count().max(1)).max() {
        Some(longest) => encoded::<str>(
            &format!("<U{longest}"),
            shape,
            values.map(|value| label(output, value).unwrap_or_default()),
        ),
        None if output.is_integer => encoded::<i64>("<i8", shape, values.map(|value| value as i64)),
        None => encoded::<f64>("<f8", shape, values),
    };
    bytes
        .and_then(|bytes| std::fs::write(path, bytes))
        .or_else(|error| fail(format!("{}: could not save: {error}", path.display())))
}
