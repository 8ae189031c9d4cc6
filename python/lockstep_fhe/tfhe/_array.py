"""Arrays of encrypted integers."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._clear import as_numbers, flat
from .._encrypted import operate
from .._errors import UnsupportedError, from_numpy
from .._native import Handle
from .._native import tfhe as native
from .._shaped import Axes, Shaped
from ._types import bounds, check_size, dtype_of, name_of, to_native, type_of

COMPARISONS = {np.equal: "eq", np.not_equal: "ne", np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge"}
LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}
REDUCIBLE = {
    np.add: "add",
    np.multiply: "mul",
    np.minimum: "min",
    np.maximum: "max",
    np.fmin: "min",
    np.fmax: "max",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
}
OPERATIONS: dict[Any, str] = {
    **COMPARISONS,
    **LOGICAL,
    **REDUCIBLE,
    np.subtract: "sub",
    np.negative: "neg",
    np.absolute: "abs",
    np.sign: "signum",
    np.invert: "not",
    np.floor_divide: "div_rem_floor",
    np.remainder: "div_rem_floor",
    np.divmod: "div_rem_floor",
    np.fmod: "rem",
    np.power: "pow",
    np.left_shift: "shl",
    np.right_shift: "shr",
}
"""The library's operation for each ufunc that is one."""
IDENTITIES = {np.positive, np.conjugate, np.floor, np.ceil, np.trunc}


class Array(Shaped):
    """Encrypted integers or booleans on a device, with NumPy's operators, functions and results.

    Operations only record. `Evaluator.compute` then runs what is needed, with all independent work side by side.
    """

    _NAME = "tfhe.Array"
    _ADVICE: ClassVar[dict[str, str]] = {
        "divide": "it would give floats, so write `//`",
        "mean": "it would give floats, so write `sum() // size`",
        "nonzero": "a shape cannot depend on encrypted values, so choose with `numpy.where(condition, x, y)`",
    }
    _type: str

    @classmethod
    def _described(cls, described: tuple[Handle, str, list[int]]) -> "Array":
        array = cls._of(described[0])
        array._type, array.shape = described[1], tuple(described[2])
        return array

    @classmethod
    def _from(cls, values: object, type_: str | None = None) -> "Array":
        """An array as it is, or else clear values as a public constant."""
        return values if isinstance(values, cls) else cls._described(native.constant(to_native(values, type_)))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return dtype_of(self._type)

    def __repr__(self) -> str:
        return f"tfhe.Array(shape={self.shape}, dtype={name_of(self._type)})"

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Array":
        """The elements as another type. As in NumPy, those that do not fit wrap round."""
        type_ = type_of(dtype)
        return self if type_ == self._type else self._described(native.cast(self, type_))

    @classmethod
    def _apply(cls, ufunc: np.ufunc, *operands: object) -> Any:
        if ufunc not in OPERATIONS and ufunc not in IDENTITIES and ufunc not in (np.square, np.matmul, np.bitwise_count):
            cls._lack(ufunc.__name__)
        # Python's own integers take the type of the other operand.
        values: list[Any] = [value if isinstance(value, cls) or type(value) is int else as_numbers(value) for value in operands]
        if ufunc in LOGICAL:
            arrays = [value.astype(bool) if isinstance(value, cls) else cls._from(value != 0) for value in values]
        elif ufunc in COMPARISONS and int in map(type, values):
            encrypted = next(value for value in values if isinstance(value, cls))
            arrays = [_compared(value, encrypted._type) if type(value) is int else value for value in values]
        else:
            arrays = cls._promoted(ufunc, values)
        first = arrays[0]
        if ufunc in IDENTITIES or (ufunc is np.absolute and first._type == "bool"):
            return first
        if ufunc is np.square:
            return first * first
        if ufunc is np.matmul:
            return cls._described(native.matmul(*arrays))
        if ufunc is np.bitwise_count:
            return cls._described(native.apply("count_ones", [abs(first)])[0]).astype(np.uint8)
        results = tuple(map(cls._described, native.apply(OPERATIONS[ufunc], arrays)))
        return results if ufunc is np.divmod else results[ufunc is np.remainder]

    @classmethod
    def _promoted(cls, ufunc: np.ufunc, values: list[Any]) -> list["Array"]:
        """The operands, in the types that NumPy would compute with."""
        given = [int if type(value) is int else value.dtype for value in values]
        with from_numpy():
            dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
        for dtype in dtypes:
            if dtype.kind not in "biu":
                names = " and ".join("int" if kind is int else str(kind) for kind in given)
                raise UnsupportedError(
                    f"`numpy.{ufunc.__name__}` would promote {names} to {dtype}, which TFHE lacks; use `astype`"
                )
        arrays = [cls._from(value, type_of(dtype)) for value, dtype in zip(values, dtypes, strict=False)]
        # An encrypted exponent keeps its own type, which shows whether it can be negative.
        return [array if ufunc is np.power and i == 1 else array.astype(dtypes[i]) for i, array in enumerate(arrays)]

    def _replaced_by(self, result: "Array") -> "Array":
        if not self.shape:
            # It stands for a NumPy scalar, whose name is simply given the result.
            return result
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise UnsupportedError(f"a result of {result.dtype} cannot replace an array of {self.dtype}; use `astype`")
        self._check_same_shape(self.shape, result.shape)
        return result.astype(self.dtype)

    def __pow__(self, other: object) -> "Array":
        # NumPy's operator squares by a ufunc of its own, which gives booleans another type than `power` does.
        is_square = type(other) is int and other == 2
        result: Array = self._apply(np.square, self) if is_square else operate(self, np.power, self, other)
        return result

    def _reshaped(self, shape: Sequence[int]) -> "Array":
        return self._described(native.reshape(self, shape))

    def _permuted(self, axes: Sequence[int]) -> "Array":
        return self._described(native.permute_axes(self, axes))

    @cached_property
    def _positions(self) -> NDArray[np.uintp]:
        return np.arange(self.size, dtype=np.uintp).reshape(self.shape)

    def _rearranged(self, rearrange: Callable[[NDArray[np.uintp]], Any]) -> "Array":
        """The elements, moved as a function of NumPy's moves their positions."""
        with from_numpy():
            positions = np.asarray(rearrange(self._positions))
        check_size(positions.shape)
        return self._described(native.take(self.ravel(), 0, flat(positions, np.uintp)))._reshaped(positions.shape)

    def __getitem__(self, index: Any) -> "Array":
        if any(isinstance(part, Shaped) for part in (index if isinstance(index, tuple) else (index,))):
            raise UnsupportedError("an index or a mask cannot be encrypted; choose with `numpy.where`")
        return self._rearranged(lambda positions: positions[index])

    def _reduced(self, reduction: str, axis: Axes, keepdims: bool, dtype: DTypeLike | None = None) -> "Array":
        axes = self._reduced_axes(axis)
        others = [i for i in range(self.ndim) if i not in axes]
        lanes = (self if dtype is None else self.astype(dtype))._permuted([*others, *axes])
        lanes = lanes._reshaped([*self._shape_without(axes, False), math.prod(self.shape[i] for i in axes)])
        result = self._described(native.reduce(lanes, reduction, -1))._reshaped(self._shape_without(axes, keepdims))
        return result if dtype is None else result.astype(dtype)

    def _one_axis(self, axis: int | None) -> int | None:
        """The axis of a reduction that cannot take several."""
        with from_numpy():
            return None if axis is None else operator.index(axis)

    def _accumulated(self, reduction: str, axis: int | None, dtype: DTypeLike | None = None) -> "Array":
        array = self.ravel() if axis is None or not self.shape else self
        if dtype is None:
            return self._described(native.accumulate(array, reduction, array._axis(axis or 0)))
        return array.astype(dtype)._accumulated(reduction, axis or 0).astype(dtype)

    def sum(self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> "Array":
        """The sum, which has 64 bits unless `dtype` says otherwise. A narrower one costs less."""
        return self._reduced("add", axis, keepdims, dtype)

    def prod(self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> "Array":
        """The product, which has 64 bits unless `dtype` says otherwise."""
        return self._reduced("mul", axis, keepdims, dtype)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "Array":
        """The least element."""
        return self._reduced("min", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "Array":
        """The greatest element."""
        return self._reduced("max", axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> "Array":
        """The first position of the least element."""
        return self._reduced("argmin", self._one_axis(axis), keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> "Array":
        """The first position of the greatest element."""
        return self._reduced("argmax", self._one_axis(axis), keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> "Array":
        """Whether any element is true."""
        return self._reduced("or", axis, keepdims, bool)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> "Array":
        """Whether all elements are true."""
        return self._reduced("and", axis, keepdims, bool)

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> "Array":
        """The running sums."""
        return self._accumulated("add", axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> "Array":
        """The running products."""
        return self._accumulated("mul", axis, dtype)

    def clip(self, min: object = None, max: object = None) -> "Array":
        """The elements, brought within two bounds."""
        result: Array = self._call("clip", (self, min, max), {})
        return result


def _compared(number: int, other_type: str) -> Array:
    """A Python integer as a constant whose comparison with a value of another type is exact, even if it does not fit that type."""
    # All numbers past the type's bounds compare alike, so a huge one is brought to where some type holds it.
    least, greatest = bounds(other_type)
    number = min(max(number, min(least - 1, -(1 << 64))), max(greatest + 1, 1 << 64))
    bits = max(number, ~number, 1).bit_length() + (number < 0)
    return Array._from(number, f"{'i' if number < 0 else 'u'}{bits + bits % 2}")
