"""Arrays of encrypted real numbers."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import DTypeLike

from .._clear import as_reals, flat
from .._errors import InvalidError, UnsupportedError, from_numpy
from .._held import Held
from .._native import Handle
from .._native import ckks as native
from .._rlwe import OPERATORS, PreparedMatrix, whole_power
from .._shaped import Axes, Shaped
from ._approximation import ERROR, Approximation, Range
from ._numbers import to_native


def _function(name: str, meaning: str) -> Callable[..., "Array"]:
    def method(self: "Array", range: Range | None = None, error: float = ERROR, *, degree: int | None = None) -> "Array":
        if range is None:
            return self._described(native.function(self, name))
        return self.map(Approximation(name, range, error, degree=degree))

    method.__name__, method.__doc__ = (
        name,
        f"{meaning} Every element must be within the range: see `map`. Under `compile`, leave it out.",
    )
    return method


def _bounded(x: "Array", bound: Any, no_bound: float, formula: Callable[[Any, Any], Any]) -> Any:
    """The maximum or the minimum, by a formula that takes only finite numbers. Where the bound is `no_bound`, it is `x`."""
    if isinstance(bound, Held) or not (is_free := as_reals(bound) == no_bound).any():
        return formula(x, bound)
    finite = np.where(is_free, 0, as_reals(bound))
    return x + finite if is_free.all() else np.where(is_free, cast(Any, x), formula(x, finite))


COMPILED: dict[Any, Callable[[Any, Any], Any]] = {
    np.exp: lambda x, _: x.exp(),
    np.log: lambda x, _: x.log(),
    np.sqrt: lambda x, _: x.sqrt(),
    np.tanh: lambda x, _: x.tanh(),
    np.reciprocal: lambda x, _: x.inverse(),
    np.absolute: lambda x, _: 2 * x.relu() - x,
    np.maximum: partial(_bounded, no_bound=-math.inf, formula=lambda x, y: (x - y).relu() + y),
    np.minimum: partial(_bounded, no_bound=math.inf, formula=lambda x, y: x - (x - y).relu()),
}
"""The ufuncs whose ranges a compiler finds. Each takes an encrypted operand first."""


class Array(Shaped):
    """Encrypted real numbers on a device, with NumPy's shapes, broadcasting and arithmetic.

    Products and most changes of shape take a level. `Builder.dry_run` counts them, and lists the keys that they need.
    """

    _NAME = "ckks.Array"
    _ADVICE: ClassVar[dict[str, str]] = {
        **{name: f"give its range, as in `x.{name}((low, high))`" for name in ["sqrt", "exp", "log", "tanh", "sign"]},
        **{
            name: "give a range, as in `x.gt(y, (low, high), gap)`" for name in ["greater", "greater_equal", "less", "less_equal"]
        },
        **{name: "give a range, as in `x.maximum(y, (low, high))`" for name in ["maximum", "minimum", "max", "min", "clip"]},
        "divide": "multiply by `y.inverse((low, high))`",
        "reciprocal": "give its range, as in `x.inverse((low, high))`",
        "std": "write `x.var().sqrt((low, high))`",
    }
    dtype: np.dtype[np.float64] = np.dtype(np.float64)
    """The type that it decrypts to."""
    level: int | None
    """The depth that it has left, or `None` in a dry run."""

    @classmethod
    def _described(cls, described: tuple[Handle, list[int], int | None]) -> "Array":
        array = cls._of(described[0])
        array.shape, array.level = tuple(described[1]), described[2]
        return array

    def __repr__(self) -> str:
        return f"ckks.Array(shape={self.shape}, dtype=float64, level={self.level})"

    def _combined(self, operator: str, other: object) -> "Array":
        if not isinstance(other, Array):
            shape, values = to_native(other)
            other = (shape, values) if shape else float(values[0])
        return self._described(native.combine_array(self, operator, other))

    @classmethod
    def _apply(cls, ufunc: np.ufunc, *operands: Any) -> Any:
        first, last = operands[0], operands[-1]
        own, other = (first, last) if isinstance(first, cls) else (last, first)
        if ufunc in OPERATORS:
            return -own + other if ufunc is np.subtract and own is not first else own._combined(OPERATORS[ufunc], other)
        if ufunc is np.matmul:
            matrix = other if isinstance(other, cls | PreparedMatrix) else to_native(other)
            return cls._described(native.matmul(own, matrix, own is not first))
        if ufunc is np.divide and not isinstance(last, Held):
            if not (divisor := as_reals(last)).all():
                raise InvalidError("`numpy.divide`: a clear divisor is zero")
            return first * (1 / divisor)
        if ufunc is np.negative:
            return first * -1
        if ufunc in (np.positive, np.conjugate):
            return first
        if ufunc in (np.square, np.power):
            return whole_power(first, 2 if ufunc is np.square else last)
        if ufunc is np.divide and own._is_compiled():
            return first * last.inverse()
        if ufunc in COMPILED and own._is_compiled():
            return COMPILED[ufunc](own, other)
        cls._lack(ufunc.__name__)

    def _is_compiled(self) -> bool:
        """Whether it belongs to a model that is being compiled, where no function needs to be given a range."""
        return native.is_recorded(self)

    def _replaced_by(self, result: "Array") -> "Array":
        if not self.shape:
            return result
        self._check_same_shape(self.shape, result.shape)
        return result

    def _reshaped(self, shape: Sequence[int]) -> "Array":
        return self if tuple(shape) == self.shape else self._described(native.reshape(self, shape))

    def _permuted(self, axes: Sequence[int]) -> "Array":
        return self._described(native.permute_axes(self, axes))

    def take(self, indices: Any, axis: int | None = None) -> "Array":
        """The elements at some clear indices along an axis, as `numpy.take`."""
        array = self.ravel() if axis is None or not self.shape else self
        axis = array._axis(axis or 0)
        with from_numpy():
            chosen = np.asarray(np.arange(array.shape[axis]).take(indices))
        if not np.array_equal(chosen.ravel(), np.arange(array.shape[axis])):
            array = self._described(native.take(array, axis, flat(chosen, np.uintp)))
        return array._reshaped(array.shape[:axis] + chosen.shape + array.shape[axis + 1 :])

    def __getitem__(self, index: Any) -> "Array":
        parts = list(index) if isinstance(index, tuple) else [index]
        if any(isinstance(part, Held) for part in parts):
            raise UnsupportedError("an index or a mask cannot be encrypted")
        with from_numpy():
            shape = self._blank()[index].shape
        parts = [part for part in parts if part is not None]
        kinds = [np.asarray(part) for part in parts if part is not Ellipsis and not isinstance(part, slice)]
        if len(kinds) > 1 and any(part.ndim for part in kinds) or any(part.dtype == bool and part.ndim != 1 for part in kinds):
            # Indices that work together name single elements, which takes a level more.
            return self.take(np.arange(self.size).reshape(self.shape)[index])
        at = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[at : at + 1] = [slice(None)] * (self.ndim - len(parts) + (at < len(parts)))
        array = self
        for axis, part in enumerate(parts):
            array = array.take(np.arange(self.shape[axis])[np.asarray(part) if isinstance(part, tuple) else part].ravel(), axis)
        return array._reshaped(shape)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Array":
        """The array itself, since it holds only real numbers."""
        with from_numpy():
            if np.dtype(dtype) != np.float64:
                raise UnsupportedError(
                    f"`astype` cannot make {np.dtype(dtype)} of a ckks.Array, which is always float64; `tfhe` has integers"
                )
        return self

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> "Array":
        """The sum."""
        return self._reduced(native.sum, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> "Array":
        """The mean."""
        return self._reduced(native.mean, axis, keepdims)

    def _reduced(self, reduce: Callable[["Array", int | None], Any], axis: Axes, keepdims: bool) -> "Array":
        array, axes = self, self._reduced_axes(axis)
        for own in [None] if len(axes) == self.ndim else sorted(axes, reverse=True):
            array = self._described(reduce(array, own))
        return array._reshaped(self._shape_without(axes, keepdims))

    def var(self, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> "Array":
        """The variance."""
        count = math.prod(self.shape[own] for own in self._axes(axis))
        centred = self - self.mean(axis, keepdims=True)
        variance = (centred * centred).mean(axis, keepdims=keepdims)
        return variance / (max(count - ddof, 0) / count)

    def map(self, approximation: Approximation) -> "Array":
        """An approximation of a function, at each element. **One outside its range gives a wrong value**, which a dry run checks."""
        return self._described(native.map(self, approximation))

    inverse = _function("inverse", "1 / x.")
    sqrt = _function("sqrt", "The square root.")
    inverse_sqrt = _function("inverse_sqrt", "1 over the square root.")
    exp = _function("exp", "e to each element.")
    log = _function("log", "The natural logarithm.")
    sigmoid = _function("sigmoid", "1 / (1 + e^-x).")
    tanh = _function("tanh", "The hyperbolic tangent.")
    relu = _function("relu", "The larger of x and 0.")

    def sign(self, range: Range, gap: float, error: float = ERROR) -> "Array":
        """-1 or 1. An element that is nearer to zero than `gap` gives something between the two."""
        return self.map(Approximation("sign", range, error, gap=gap))

    def gt(self, other: object, range: Range, gap: float, error: float = ERROR) -> "Array":
        """1 where this array is the greater, and 0 where the other is. The range must hold both, and `gap` is as for `sign`."""
        return (self - other).map(Approximation("step", _differences(range), error, gap=gap))

    def maximum(self, other: object, range: Range, error: float = ERROR) -> "Array":
        """The larger of each two elements. The range must hold both."""
        return (-self + other).relu(_differences(range), error) + self

    def polynomial(self, coefficients: Sequence[float]) -> "Array":
        """The polynomial with these coefficients, lowest first, at each element."""
        shape, values = to_native(coefficients)
        if len(shape) != 1:
            raise InvalidError(f"a polynomial's coefficients must be one row, and their shape is {shape}")
        return self._described(native.array_polynomial(self, values))

    def conv2d(self, weights: object, stride: int | tuple[int, int] = 1, padding: int | tuple[int, int] = 0) -> "Array":
        """The convolution of neural networks. The last axes are (channels, height, width), and the weights' start with the outputs."""
        pairs = [size if isinstance(size, Sequence) else (size, size) for size in (stride, padding)]
        return self._described(native.conv2d(self, to_native(weights), *pairs))

    def bootstrap(self) -> "Array":
        """The same elements with the whole depth again. The parameters must come from `Builder.bootstrapping`."""
        return self._described(native.bootstrap_array(self))

    def without_witness(self) -> "Array":
        """The same elements without the record of their bootstraps' errors, for a state that is saved and loaded without end.

        **Decryption then cannot notice** that a value was outside the bound at one of those bootstraps.
        """
        return self._described(native.array_without_witness(self))


def _differences(range: Range) -> Range:
    """The range of the difference of two numbers in a range."""
    with from_numpy():
        low, high = range
        return low - high, high - low
