//! Products of matrices, with either side or both encrypted, and convolutions.

use std::sync::Arc;

use super::layout::Layout;
use super::map::Map;
use super::piece::Piece;
use super::{Array, Packed, Tensor};
use crate::ckks::PreparedMatrix;
use crate::ckks::graph::check_matmul;
use crate::{Error, Result};

/// Two encrypted matrices whose shared axis is no longer than this are multiplied as a sum of outer products.
const MOST_OUTER_PRODUCTS: usize = 256;

mod sealed {
    use super::{Array, PreparedMatrix, Tensor};

    #[derive(Clone, Copy)]
    pub enum Matrix<'a> {
        Encrypted(&'a Array),
        Clear(&'a Tensor),
        Prepared(&'a PreparedMatrix<f64>),
    }

    pub trait Operand {
        fn matrix(&self) -> Matrix<'_>;
    }
}
use sealed::Matrix;

/// The right side of [`Array::matmul`]: an [`Array`], a [`Tensor`] or a [`PreparedMatrix`].
pub trait MatrixOperand: sealed::Operand {}

macro_rules! operands {
    ($($t:ty: $variant:ident),+) => {$(
        impl MatrixOperand for $t {}
        impl sealed::Operand for $t {
            fn matrix(&self) -> Matrix<'_> {
                Matrix::$variant(self)
            }
        }
    )+};
}
operands!(Array: Encrypted, Tensor: Clear, PreparedMatrix<f64>: Prepared);

/// Which side of a product an operand is on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }

    /// The axis of an operand that the product sums over.
    fn shared_axis(self, axes: usize) -> usize {
        axes.saturating_sub(if self == Self::Left { 1 } else { 2 })
    }

    /// An operand's shape with its last axes as (rows, shared, columns), where one of the outer two is 1.
    fn broadcast_shape(self, shape: &[usize]) -> Vec<usize> {
        match (self, shape) {
            (_, &[shared]) => vec![1, shared, 1],
            (Self::Left, _) => [shape, &[1]].concat(),
            (Self::Right, _) => [&shape[..shape.len() - 2], &[1], &shape[shape.len() - 2..]].concat(),
        }
    }

    /// Two operands' shapes in the order of the product, if the first is on this side and they fit.
    fn check(self, own: &[usize], other: &[usize]) -> Result<[Vec<usize>; 2]> {
        let [left, right] = if self == Self::Left { [own, other] } else { [other, own] };
        check_matmul(left, right).map(|()| [left.into(), right.into()])
    }
}

/// The shape of a convolution's result, if the images, the weights and the strides fit one another.
pub(super) fn convolved_shape(
    images: &[usize],
    weights: &[usize],
    stride: [usize; 2],
    padding: [usize; 2],
) -> Result<Vec<usize>> {
    let length = |side: usize, image: usize, kernel: usize| {
        let padded = image.checked_add(padding[side].checked_mul(2)?)?;
        padded.checked_sub(kernel)?.checked_div(stride[side])?.checked_add(1)
    };
    if let (&[ref outer @ .., channels, height, width], &[outputs, inputs, rows, columns]) = (images, weights)
        && channels == inputs
        && let (Some(height), Some(width)) = (length(0, height, rows), length(1, width, columns))
    {
        return Ok([outer, &[outputs, height, width]].concat());
    }
    Err(Error::Invalid(format!(
        "needs images of (channels, height, width), weights of (outputs, channels, height, width) that fit them, and \
         strides from 1, not {images:?}, {weights:?} and {stride:?}"
    )))
}

/// The levels that it takes to sum the products of two operands over their shared axis.
fn contraction_depth(products: &Layout) -> usize {
    let [_, inner] = products.summed_bits(|i| i + 2 == products.axes.len());
    usize::from(inner != 0)
}

impl Packed {
    /// The same elements in the shape that [`Side::broadcast_shape`] gives. The product of matrices is then an elementwise
    /// product, summed over the shared axis.
    fn for_contraction(&self, side: Side) -> Self {
        match (side, self.layout.axes.len()) {
            (_, 1) => self.with_axis(1).with_axis(0),
            (Side::Left, axes) => self.with_axis(axes),
            (Side::Right, axes) => self.with_axis(axes - 2),
        }
    }

    /// Sums the products of two operands over their shared axis. A vector's missing axis stays missing.
    fn contracted(&self, [left, right]: &[Vec<usize>; 2]) -> Result<Self> {
        let shared = self.layout.axes.len() - 2;
        let is_dropped = |i: usize| {
            i == shared || (i + 1 == shared && left.len() == 1) || (i == shared + 1 && right.len() == 1)
        };
        Ok(self.sum_along(|i| i == shared, 1.0)?.without_axes(is_dropped))
    }

    fn times_encrypted(&self, other: &Self) -> Result<Self> {
        let shapes = Side::Left.check(&self.layout.shape(), &other.layout.shape())?;
        self.first().check_with(other.first())?;
        let (mut a, mut b) = (self.for_contraction(Side::Left), other.for_contraction(Side::Right));
        let [own, theirs] = [&a, &b].map(|x| x.layout.axes[x.layout.axes.len() - 2]);
        // Unless the shared axis has one place in both, it moves to the pieces' bits, and each piece holds one row or column.
        if own != theirs && own.length <= MOST_OUTER_PRODUCTS {
            let outer = |x: &Self| x.layout.only(|i| i + 2 != x.layout.axes.len());
            let rest = outer(&a).merged(&outer(&b).wishes())?;
            let (mut wishes, shared) = (rest.wishes(), rest.axes.len() - 2);
            wishes[shared] = (own.length, Some((rest.mask() | rest.slot_mask()).ilog2() + 1));
            let whole = Layout::arrange(rest.slot_bits, &wishes, 0..0)?;
            (a, b) = (a.moved_into(&whole)?, b.moved_into(&whole)?);
        }
        a.times(&b, contraction_depth)?.contracted(&shapes)
    }

    /// The map of a product with a clear matrix on the other side, given by its shape and its entries.
    fn matrix_map(
        &self,
        side: Side,
        shape: [usize; 2],
        is_kept: bool,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Result<Map> {
        side.check(&self.layout.shape(), &shape)?;
        let axis = side.shared_axis(self.layout.axes.len());
        let [shared, length] = if side == Side::Left { shape } else { [shape[1], shape[0]] };
        let weight = |k: usize, i: usize| if side == Side::Left { entry(k, i) } else { entry(i, k) };
        self.map_along(axis, self.layout.resized(axis, length)?, is_kept, |i, add| {
            (0..shared).for_each(|k| add(k, weight(k, i)))
        })
    }

    /// The product in which this array is on the given side.
    fn matmul(&self, side: Side, other: Matrix<'_>) -> Result<Self> {
        match other {
            Matrix::Encrypted(other) => self.times_encrypted(other.packed()?),
            Matrix::Clear(clear) => match *clear.shape() {
                [rows, columns] => {
                    self.matrix_map(side, [rows, columns], false, |i, j| clear.at(&[i, j]))?.apply(self)
                }
                _ => {
                    let shapes = side.check(&self.layout.shape(), clear.shape())?;
                    let factor = Tensor::new(&side.other().broadcast_shape(clear.shape()), clear.values())?;
                    self.for_contraction(side).times_clear(&factor, contraction_depth)?.contracted(&shapes)
                }
            },
            Matrix::Prepared(rows) => {
                let is_own = matches!(self.first(), Piece::Encrypted(x) if rows.encodings.owner.as_ptr() == Arc::as_ptr(&x.server));
                let shape = [rows.len(), rows.first().map_or(0, Vec::len)];
                let make = || self.matrix_map(side, shape, is_own, |i, j| rows[i][j]);
                let axes = self.layout.axes.iter().flat_map(|axis| [axis.length, axis.shift as usize]);
                let key = [side as usize].into_iter().chain(axes).collect();
                if is_own { rows.encodings.get(key, make)?.apply(self) } else { make()?.apply(self) }
            }
        }
    }

    fn conv2d(&self, weights: &Tensor, stride: [usize; 2], padding: [usize; 2]) -> Result<Self> {
        let (from, shape) = (&self.layout, self.layout.shape());
        let result = convolved_shape(&shape, weights.shape(), stride, padding)?;
        // The channels' axis, after any that are left alone.
        let first = shape.len() - 3;
        let [channels, rows, columns] = [1, 2, 3].map(|axis| weights.shape()[axis]);
        let mut wishes = from.wishes();
        wishes[first].0 = result[first];
        for side in 0..2 {
            let (length, place) = &mut wishes[first + 1 + side];
            *length = result[first + 1 + side];
            // A strided result stays where its inputs are, with gaps, so that each weight is on one diagonal.
            *place = place.map(|shift| shift + stride[side].trailing_zeros());
        }
        let to = Layout::arrange(from.slot_bits, &wishes, (0..first).chain([first + 2, first + 1]))?;
        let entries = |index: &[usize], add: &mut dyn FnMut(u64, f64)| {
            let mut source = index.to_vec();
            let input = |side: usize, tap: usize| {
                (index[first + 1 + side] * stride[side] + tap)
                    .checked_sub(padding[side])
                    .filter(|&i| i < shape[first + 1 + side])
            };
            for tap in 0..channels * rows * columns {
                if let (Some(y), Some(x)) = (input(0, tap / columns % rows), input(1, tap % columns)) {
                    source[first..].copy_from_slice(&[tap / (rows * columns), y, x]);
                    add(
                        from.position(&source),
                        weights.values()[index[first] * channels * rows * columns + tap],
                    );
                }
            }
        };
        Map::new(from, to, |i| (i < first).then_some(i), false, entries)?.apply(self)
    }
}

impl Array {
    /// The product in which this array is on the given side.
    fn times_matrix(&self, side: Side, other: Matrix<'_>) -> Self {
        let record = |recorder: &mut super::record::Recorder<'_>, own| {
            let other = match other {
                Matrix::Encrypted(array) => recorder.array(array)?,
                Matrix::Clear(clear) => recorder.tensor(clear)?,
                Matrix::Prepared(rows) => recorder.tensor(&Tensor::from_rows(rows)?)?,
            };
            if side == Side::Left {
                recorder.graph.matmul(own, other)
            } else {
                recorder.graph.matmul(other, own)
            }
        };
        self.either("matmul", record, |own| own.matmul(side, other))
    }

    /// NumPy's product of matrices, `self @ other`. A vector is a row on the left and a column on the right, and further axes
    /// broadcast. It takes one level with a clear matrix, and up to three with an encrypted one.
    #[must_use]
    pub fn matmul(&self, other: &impl MatrixOperand) -> Self {
        self.times_matrix(Side::Left, other.matrix())
    }

    /// The 2-D convolution of neural networks, which does not flip its kernel. It takes one level.
    ///
    /// The array's last axes are (channels, height, width), and the weights' are (outputs, channels, height, width). The
    /// stride and the zeros round each image are given by height and width.
    #[must_use]
    pub fn conv2d(&self, weights: &Tensor, stride: [usize; 2], padding: [usize; 2]) -> Self {
        self.either(
            "conv2d",
            |r, x| r.conv2d(x, weights, stride, padding),
            |a| a.conv2d(weights, stride, padding),
        )
    }
}

impl Tensor {
    /// `self @ other`: see [`Array::matmul`].
    #[must_use]
    pub fn matmul(&self, other: &Array) -> Array {
        other.times_matrix(Side::Right, Matrix::Clear(self))
    }
}

impl PreparedMatrix<f64> {
    /// `self @ other`: see [`Array::matmul`]. For a vector of n elements it has only n diagonals, which are compact.
    #[must_use]
    pub fn matmul(&self, other: &Array) -> Array {
        other.times_matrix(Side::Right, Matrix::Prepared(self))
    }
}
