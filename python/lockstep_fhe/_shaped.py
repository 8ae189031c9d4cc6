"""The shapes of encrypted arrays, in every scheme. NumPy itself works each one out, on an array that has no contents."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import NDArray

from ._encrypted import Encrypted, call_with
from ._errors import Error, InvalidError, UnsupportedError, from_numpy

if TYPE_CHECKING:
    from typing_extensions import Self

A = TypeVar("A", bound="Shaped")
Axes = int | tuple[int, ...] | None

_UNLIKE_FUNCTIONS = {"astype", "clip", "flatten", "reshape", "transpose"}
"""NumPy's methods that have no function with the same arguments."""


def _with_numpys_arguments(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """A method that also takes the defaults of NumPy's further arguments, and refuses other values with the package's own error."""

    @wraps(method)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except TypeError as error:
            if isinstance(error, Error):
                raise
        # Matching the signatures is slow, so it is done only for a call that has failed.
        return call_with(f"ndarray.{name}" if name in _UNLIKE_FUNCTIONS else name, method, arguments, options)

    return wrapped


class Shaped(Encrypted):
    shape: tuple[int, ...]
    """The length of each axis, which is public."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in dir(np.ndarray):
            if not name.startswith("_") and inspect.isfunction(method := getattr(cls, name, None)):
                setattr(cls, name, _with_numpys_arguments(name, method))

    def _reshaped(self, shape: Sequence[int]) -> Self:
        raise AssertionError("each scheme has its own")

    def _permuted(self, axes: Sequence[int]) -> Self:
        raise AssertionError("each scheme has its own")

    def __getitem__(self, index: Any) -> Self:
        raise AssertionError("each scheme has its own")

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Self:
        """The array with its axes reversed."""
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise UnsupportedError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def _blank(self) -> NDArray[np.bool_]:
        """A clear array of this shape, which takes no memory."""
        return np.broadcast_to(False, self.shape)

    def _axis(self, axis: int) -> int:
        with from_numpy():
            return normalize_axis_index(axis, self.ndim)

    def _axes(self, axis: Axes) -> tuple[int, ...]:
        with from_numpy():
            return tuple(range(self.ndim)) if axis is None else normalize_axis_tuple(axis, self.ndim)

    def _reduced_axes(self, axis: Axes) -> tuple[int, ...]:
        """The axes of a reduction. NumPy lets one run along the first or the last axis of a scalar."""
        return () if not self.shape and axis in (0, -1) else self._axes(axis)

    def _shape_without(self, axes: tuple[int, ...], keepdims: bool) -> list[int]:
        """The shape that a reduction along some axes gives."""
        return [1 if i in axes else length for i, length in enumerate(self.shape) if keepdims or i not in axes]

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """The same elements in another shape, in which one length may be -1."""
        with from_numpy():
            return self._reshaped(self._blank().reshape(*shape).shape)  # type: ignore[arg-type]

    def ravel(self) -> Self:
        """The elements along one axis."""
        return self._reshaped([self.size])

    flatten = ravel

    def squeeze(self, axis: Axes = None) -> Self:
        """The array without its axes of length 1."""
        with from_numpy():
            return self._reshaped(self._blank().squeeze(axis).shape)

    def transpose(self, *axes: Any) -> Self:
        """The array with its axes in this order, or else reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        return self._permuted(self._axes(None)[::-1] if order is None else self._axes(order))

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """The array with two axes swapped."""
        order, first, second = list(range(self.ndim)), self._axis(axis1), self._axis(axis2)
        order[first], order[second] = second, first
        return self._permuted(order)

    def dot(self, b: object) -> Self:
        """As `numpy.dot`."""
        result: Self = self._call("dot", (self, b), {})
        return result

    def __getattr__(self, name: str) -> Any:
        """NumPy's other methods are those of its functions, or errors that name what is lacking."""
        if name.startswith("_") or not callable(getattr(np.ndarray, name, None)):
            advice = "; give it to the evaluator's `compute` first" if name in ("save", "to_bytes", "digest") else ""
            raise AttributeError(f"a {self._NAME} has no attribute {name!r}{advice}")
        if name == "sort":
            raise UnsupportedError(f"a {self._NAME} cannot be sorted in place; write `a = numpy.sort(a)`")
        if name in ("conj", "conjugate"):
            return lambda: self._apply(np.conjugate, self)
        return lambda *arguments, **options: self._call(name, (self, *arguments), options)


def _moveaxis(a: Shaped, source: Axes, destination: Axes) -> Shaped:
    # An array whose axis i has the length i shows where each axis has gone.
    return a._permuted(np.moveaxis(np.empty(range(a.ndim)), source, destination).shape)  # type: ignore[arg-type]


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return np.concatenate([np.expand_dims(array, axis) for array in arrays], axis)


def _at_least(axes: int, array: Any) -> Any:
    return np.reshape(array, (1,) * (axes - np.ndim(array)) + np.shape(array))


def _dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        # Unlike an operator, `dot` gives a Python number NumPy's default type.
        a, b = (value if isinstance(value, Encrypted) else np.asarray(value) for value in (a, b))
        return a * b
    if np.ndim(b) <= 2:
        return np.matmul(a, b)
    columns = np.moveaxis(b, -2, 0)
    product = np.matmul(a, columns.reshape(len(columns), math.prod(columns.shape[1:])))
    return product.reshape(np.shape(a)[:-1] + columns.shape[1:])


def clip_bounds(a_min: Any, a_max: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The bounds of `numpy.clip`, which has two pairs of names for them."""
    if low is None and high is None:
        return a_min, a_max
    if a_min is not None or a_max is not None:
        raise InvalidError("`numpy.clip` takes `a_min` and `a_max`, or `min` and `max`, but not both")
    return low, high


def _diff(a: Shaped, n: int = 1, axis: int = -1) -> Shaped:
    np.diff(np.empty(0), n)  # This checks the order.
    if n == 0:
        return a
    before = (slice(None),) * a._axis(axis)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(None, -1))]
        a = later != earlier if getattr(a, "dtype", None) == np.bool_ else later - earlier
    return a


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a, axis=None: np.size(a._blank(), axis),
    "copy": lambda a: a,
    "reshape": lambda a, shape: a.reshape(shape),
    "ravel": Shaped.ravel,
    "squeeze": lambda a, axis=None: a.squeeze(axis),
    "expand_dims": lambda a, axis: a._reshaped(np.expand_dims(a._blank(), axis).shape),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "swapaxes": Shaped.swapaxes,
    "moveaxis": _moveaxis,
    "stack": _stack,
    "hstack": lambda tup: np.concatenate([_at_least(1, part) for part in tup], int(np.ndim(tup[0]) > 1)),
    "vstack": lambda tup: np.concatenate([_at_least(2, part) for part in tup]),
    "column_stack": lambda tup: np.concatenate([np.reshape(part, (-1, 1)) if np.ndim(part) < 2 else part for part in tup], 1),
    "dot": _dot,
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "diff": _diff,
}
"""NumPy's functions that are the same in every scheme."""
