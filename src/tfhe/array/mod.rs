//! Arrays of encrypted integers, with NumPy's meaning for every operation.

mod elementwise;
mod encrypted;
mod products;
mod reductions;
mod shape;
mod tensor;

use std::fmt;
use std::sync::Arc;

pub use elementwise::ArrayOperand;
pub use encrypted::EncryptedArray;
pub use reductions::Reduction;
pub use tensor::Tensor;

use super::Fhe;
use super::dynamic::Dynamic;
use super::radix::{Radix, Type};
use crate::fallible::reserve;
use crate::progress::checkpoint;
use crate::shape::{MAX_AXES, check_filled, unflatten};
use crate::{Error, Result};

/// The most elements in an array.
const MAX_ELEMENTS: usize = 1 << 24;

/// The type and the shape of an array, which are public.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub(super) ty: Type,
    pub(super) shape: Vec<usize>,
}

impl Form {
    /// Checks the limits on a shape. An axis of length 0 counts as 1 here, since a sum along it gives an array of the other axes.
    pub(super) fn new(ty: Type, shape: &[usize]) -> Result<Self> {
        let most = shape.iter().fold(1usize, |count, &length| count.saturating_mul(length.max(1)));
        if shape.len() > MAX_AXES || most > MAX_ELEMENTS {
            return Err(Error::Invalid(format!(
                "the shape {shape:?} is too large; an array may have {MAX_AXES} axes and {MAX_ELEMENTS} elements"
            )));
        }
        Ok(Self { ty, shape: shape.into() })
    }

    /// The same for some values, which must have the type and fill the shape.
    fn of_values(ty: Type, shape: &[usize], mut types: impl ExactSizeIterator<Item = Type>) -> Result<Self> {
        check_filled(shape, types.len())?;
        match types.find(|&own| own != ty) {
            Some(own) => Err(Error::Invalid(format!("an element is {own}, but must be {ty}"))),
            None => Self::new(ty, shape),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.shape.iter().product()
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.ty, self.shape)
    }
}

/// The contents of an [`Array`] that no mistake has spoilt. The elements are in row-major order, and all have the form's type.
#[derive(Clone)]
pub(super) struct Dense {
    pub form: Form,
    pub elements: Arc<Vec<Radix>>,
}

impl Dense {
    /// One array for each of `types`, all of one shape. `elements` is given each index, and gives the element of each array there.
    fn several<R: IntoIterator<Item = Radix>>(
        types: &[Type],
        shape: &[usize],
        mut elements: impl FnMut(&[usize]) -> R,
    ) -> Result<Vec<Self>> {
        let forms = types.iter().map(|&ty| Form::new(ty, shape)).collect::<Result<Vec<_>>>()?;
        let count = shape.iter().product();
        let mut arrays = vec![Vec::new(); types.len()];
        arrays.iter_mut().try_for_each(|array| reserve(array, count))?;
        let mut index = vec![0; shape.len()];
        for position in 0..count {
            checkpoint(position, count)?;
            unflatten(shape, position, &mut index);
            for (array, element) in arrays.iter_mut().zip(elements(&index)) {
                element.check()?;
                array.push(element);
            }
        }
        Ok(forms
            .into_iter()
            .zip(arrays)
            .map(|(form, elements)| Self { form, elements: elements.into() })
            .collect())
    }

    fn from_fn(ty: Type, shape: &[usize], mut element: impl FnMut(&[usize]) -> Radix) -> Result<Self> {
        Ok(Self::several(&[ty], shape, |index| [element(index)])?.swap_remove(0))
    }

    /// The element at an index, with broadcasting.
    fn at(&self, index: &[usize]) -> &Radix {
        &self.elements[crate::shape::flat(&self.form.shape, index)]
    }

    fn axis(&self, axis: isize) -> Result<usize> {
        crate::shape::axis(&self.form.shape, axis)
    }
}

/// Encrypted integers or booleans with a shape, from [`Evaluator::load_array`](super::Evaluator::load_array). Cloning is cheap.
///
/// Its operations give **NumPy's results**, where those of [`Fhe`] give Rust's. Shapes broadcast, and two types are promoted to one
/// that holds both. `/` and `%` round down, and give 0 for a zero divisor. A sum has at least 64 bits. Unlike NumPy's, a shift or a
/// power keeps the type of its left operand. As with `Fhe`, operations only record, and a mistake is carried in the result.
///
/// ```
/// use lockstep_fhe::Device;
/// use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params, Reduction, Tensor};
///
/// let client = ClientKey::generate(&Params::CLASSIC);
/// let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
/// let a = server.load_array(&client.encrypt_array(&Tensor::new(&[2, 2], &[-7i8, 5, 20, -3])?)?)?;
///
/// let least = server.compute((&a / 2i8).reduce(Reduction::Min, 0))?;
/// assert_eq!(client.decrypt_array(&least)?.values::<i8>()?, [-4, -2]);
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    dense: Result<Dense>,
}

impl Array {
    /// The result of an operation. A mistake of its own gets the operation's name.
    fn of(name: &'static str, result: Result<Dense>) -> Self {
        Self { dense: result.map_err(|error| error.within(name)) }
    }

    pub(super) fn dense(&self) -> Result<&Dense> {
        self.dense.as_ref().map_err(Error::clone)
    }

    fn derive(&self, name: &'static str, operation: impl FnOnce(&Dense) -> Result<Dense>) -> Self {
        Self::of(name, self.dense().and_then(operation))
    }

    /// The array with these elements, in row-major order. The type is given because there may be none.
    pub fn new<T>(ty: Type, shape: &[usize], elements: &[Fhe<T>]) -> Self {
        let form = Form::of_values(ty, shape, elements.iter().map(|element| element.radix.ty()));
        let element = |index: &[usize]| elements[crate::shape::flat(shape, index)].radix.clone();
        Self::of("array", form.and_then(|_| Dense::from_fn(ty, shape, element)))
    }

    /// The length of each axis, or the mistake that has spoilt the array.
    pub fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.dense()?.form.shape.clone())
    }

    /// The type of its elements.
    pub fn ty(&self) -> Result<Type> {
        Ok(self.dense()?.form.ty)
    }

    /// Its elements, in row-major order.
    pub fn elements(&self) -> Result<Vec<Fhe<Dynamic>>> {
        let elements = &self.dense()?.elements;
        crate::fallible::collect(elements.len(), elements.iter().cloned().map(Fhe::new))
    }
}

/// An array with no axes.
impl<T> From<Fhe<T>> for Array {
    fn from(value: Fhe<T>) -> Self {
        Self::new(value.radix.ty(), &[], &[value])
    }
}

/// A public constant, which hides nothing and works with any evaluator.
impl From<&Tensor> for Array {
    fn from(clear: &Tensor) -> Self {
        let Form { ty, shape } = clear.form();
        let element = |index: &[usize]| clear.constant(crate::shape::flat(shape, index));
        Self::of("array", Dense::from_fn(*ty, shape, element))
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array").field("ty", &self.ty()).field("shape", &self.shape()).finish_non_exhaustive()
    }
}
