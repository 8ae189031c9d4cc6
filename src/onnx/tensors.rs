//! Constant tensors, from a model's own file or from one beside it.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::node::Value;
use super::proto::TensorProto;
use super::types::{BOOL, DOUBLE, FLOAT, Type, unsupported};
use crate::ckks::graph::{Graph, checked_size, invalid, printable};
use crate::fallible::zeros;
use crate::{Error, Result};

/// The `data_location` of a tensor whose numbers are in another file.
const EXTERNAL: i32 = 1;

type Convert = fn(&[u8]) -> f64;

/// The bytes in a number of a type, and how to read one.
fn reader(data_type: i64) -> Option<(usize, Convert)> {
    macro_rules! of {
        ($type:ty) => {
            (size_of::<$type>(), |bytes| {
                bytes.try_into().map_or(0.0, |bytes| <$type>::from_le_bytes(bytes) as f64)
            })
        };
    }
    Some(match data_type {
        FLOAT => of!(f32),
        2 | BOOL => of!(u8),
        3 => of!(i8),
        4 => of!(u16),
        5 => of!(i16),
        6 => of!(i32),
        7 => of!(i64),
        DOUBLE => of!(f64),
        12 => of!(u32),
        13 => of!(u64),
        _ => return None,
    })
}

/// Bytes of a plain file that is inside the model's folder, even once every link has been followed.
fn external(tensor: &TensorProto, folder: Option<&Path>, length: usize) -> Result<Vec<u8>> {
    let field = |key: &str| {
        tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    };
    let (location, offset) = (field("location").unwrap_or_default(), field("offset").unwrap_or("0").parse());
    let name = printable(location);
    let Some(folder) = folder else {
        return invalid(format!("its numbers are in the file `{name}`; open the model by its path"));
    };
    if field("length").is_some_and(|stated| stated.parse() != Ok(length)) {
        return invalid(format!("its shape takes {length} bytes, which is not its length in `{name}`"));
    }
    let unreadable =
        |error: std::io::Error| Error::io(&format!("could not read the weights in `{name}`"), &error);
    let is_below = Path::new(location)
        .components()
        .all(|part| matches!(part, std::path::Component::Normal(_) | std::path::Component::CurDir));
    let path = is_below.then(|| folder.join(location).canonicalize()).transpose().map_err(unreadable)?;
    let folder = folder.canonicalize().map_err(unreadable)?;
    let (Some(path), Ok(offset)) = (path.filter(|path| path.starts_with(folder) && path.is_file()), offset)
    else {
        return invalid(format!(
            "`{name}` is not a file inside the model's folder, or the offset in it is no number"
        ));
    };
    let (mut file, mut bytes) = (std::fs::File::open(path).map_err(unreadable)?, zeros(length)?);
    file.seek(SeekFrom::Start(offset))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(unreadable)
        .map(|()| bytes)
}

fn numbers(tensor: &TensorProto, count: usize, folder: Option<&Path>) -> Result<Vec<f64>> {
    let Some((size, read)) = reader(tensor.data_type.into()) else {
        return unsupported(tensor.data_type.into());
    };
    if tensor.data_location == EXTERNAL {
        return Ok(external(tensor, folder, count * size)?.chunks(size).map(read).collect());
    }
    let listed = (tensor.float_data.iter().map(|&x| f64::from(x)))
        .chain(tensor.double_data.iter().copied())
        .chain(tensor.int32_data.iter().map(|&x| f64::from(x)))
        .chain(tensor.int64_data.iter().map(|&x| x as f64))
        .chain(tensor.uint64_data.iter().map(|&x| x as f64));
    Ok(tensor.raw_data.chunks_exact(size).map(read).chain(listed).take(count + 1).collect())
}

pub(super) fn constant(graph: &mut Graph, tensor: &TensorProto, folder: Option<&Path>) -> Result<Value> {
    let shape: Vec<_> = tensor.dims.iter().map(|&length| length.try_into().unwrap_or(usize::MAX)).collect();
    let value = checked_size(&shape).and_then(|count| match Type::of(tensor.data_type.into())? {
        Type::String => {
            let row = Value::labels(graph, &tensor.string_data)?;
            Ok(Value { id: graph.reshape(row.id, &shape)?, ..row })
        }
        ty => Ok(Value::new(graph.constant(&shape, &numbers(tensor, count, folder)?)?, ty)),
    });
    value.map_err(|error| match error {
        Error::Invalid(cause) => Error::Invalid(format!("the tensor `{}`: {cause}", printable(&tensor.name))),
        error => error,
    })
}
