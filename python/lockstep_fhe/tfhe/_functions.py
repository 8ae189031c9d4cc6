"""NumPy's functions, on arrays of encrypted integers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _shaped
from .._clear import as_numbers
from .._errors import UnsupportedError
from .._native import tfhe as native
from ._array import LOGICAL, OPERATIONS, REDUCIBLE, Array
from ._types import bounds, check_size, name_of, type_of


def _in_one_type(name: str, values: Sequence[object]) -> list[Array]:
    """The values, in the type that NumPy promotes them to."""
    operands: list[Any] = [value if isinstance(value, Array) or type(value) is int else as_numbers(value) for value in values]
    dtype = np.result_type(*(value if type(value) is int else value.dtype for value in operands))
    if dtype.kind not in "biu":
        raise UnsupportedError(f"`numpy.{name}` would promote its operands to {dtype}, which TFHE lacks; use `astype`")
    return [Array._from(value, type_of(dtype)).astype(dtype) for value in operands]


def _where(condition: object, x: object, y: object) -> Array:
    chooser = condition if isinstance(condition, Array) else Array._from(as_numbers(condition) != 0)
    return Array._described(native.apply("select", [chooser, *_in_one_type("where", [x, y])])[0])


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = _shaped.clip_bounds(a_min, a_max, min, max)
    a = Array._from(a)
    least, greatest = bounds(a._type)
    # NumPy drops a Python integer that bounds nothing, even if it does not fit the type.
    if a._type != "bool":
        low, high = None if type(low) is int and low <= least else low, None if type(high) is int and high >= greatest else high
    steps = [(ufunc, bound) for ufunc, bound in [(np.maximum, low), (np.minimum, high)] if bound is not None]
    a, *limits = _in_one_type("clip", [a, *(bound for _, bound in steps)])
    for (ufunc, _), limit in zip(steps, limits, strict=True):
        a = ufunc(a, limit)
    return a


def _concatenate(arrays: Sequence[object], axis: int | None = 0) -> Array:
    parts = _in_one_type("concatenate", list(arrays))
    parts = [part.ravel() for part in parts] if axis is None else parts
    return Array._described(native.concatenate(parts, parts[0]._axis(axis or 0)))


def _append(arr: object, values: object, axis: int | None = None) -> Array:
    # Unlike `concatenate`, it gives a Python integer NumPy's default type.
    return _concatenate([part if isinstance(part, Array) else as_numbers(part) for part in (arr, values)], axis)


def _sort(a: Array, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Array:
    a = a.ravel() if axis is None else a
    return Array._described(native.sort(a, a._axis(axis or 0)))


def _filled(a: Array, fill_value: object, dtype: DTypeLike | None = None) -> Any:
    """An array of another's shape. It is a public constant, unless the value is encrypted."""
    type_ = a._type if dtype is None else type_of(dtype)
    return np.broadcast_to(Array._from(fill_value, type_).astype(name_of(type_)), a.shape)


def _tile(A: NDArray[np.uintp], reps: Any) -> Any:
    """`numpy.tile`, which refuses a result that is too large before it is made."""
    check_size((A.size, *np.ravel(reps).tolist()))
    return np.tile(A, reps)


def _repeat(a: NDArray[np.uintp], repeats: Any, axis: int | None = None) -> Any:
    """The same for `numpy.repeat`."""
    check_size((a.size // max(np.size(repeats), 1), sum(np.ravel(repeats).tolist())))
    return np.repeat(a, repeats, axis)


def _rearranging(name: str, function: Callable[..., Any]) -> Callable[..., Array]:
    def rearranged(a: object, *arguments: object, **options: object) -> Array:
        if (
            not isinstance(a, Array)
            or "out" in options
            or any(isinstance(other, Array) for other in (*arguments, *options.values()))
        ):
            raise UnsupportedError(f"`numpy.{name}` takes no `out`, and only its first argument may be encrypted")
        return a._rearranged(lambda positions: function(positions, *arguments, **options))

    return rearranged


def _type_for(ufunc: np.ufunc, dtype: DTypeLike | None) -> DTypeLike | None:
    """The type in which a ufunc is asked to reduce or to accumulate."""
    if ufunc in LOGICAL and dtype is not None and type_of(dtype) != "bool":
        raise UnsupportedError(f"`numpy.{ufunc.__name__}` gives booleans, and takes no other `dtype`")
    return bool if ufunc in LOGICAL else dtype


def _reduce(
    ufunc: np.ufunc, array: Array, axis: _shaped.Axes = 0, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    return array._reduced(OPERATIONS[ufunc], axis, keepdims, _type_for(ufunc, dtype))


def _accumulate(ufunc: np.ufunc, array: Array, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
    np.add.accumulate(np.zeros((1,) * array.ndim), axis)  # This checks that there is just one axis.
    return array._accumulated(OPERATIONS[ufunc], array._axes(axis)[0], _type_for(ufunc, dtype))


def _outer(ufunc: np.ufunc, a: object, b: object) -> Any:
    a, b = Array._from(a), Array._from(b)
    return ufunc(a._reshaped(a.shape + (1,) * b.ndim), b)


_METHODS = ["sum", "prod", "min", "max", "argmin", "argmax", "any", "all", "cumsum", "cumprod", "astype"]
_REARRANGING: list[Callable[..., Any]] = [np.take, np.flip, np.fliplr, np.flipud, np.roll, np.rot90]
_REARRANGING += [np.broadcast_to, np.diagonal, np.delete]
_REDUCING: list[Any] = [*REDUCIBLE, np.logical_and, np.logical_or, np.logical_xor]

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_shaped.FUNCTIONS,
    **{name: getattr(Array, name) for name in _METHODS},
    **{function.__name__: _rearranging(function.__name__, function) for function in _REARRANGING},
    "tile": _rearranging("tile", _tile),
    "repeat": _rearranging("repeat", _repeat),
    **{f"{ufunc.__name__}.reduce": partial(_reduce, ufunc) for ufunc in _REDUCING},
    **{f"{ufunc.__name__}.accumulate": partial(_accumulate, ufunc) for ufunc in _REDUCING},
    **{f"{ufunc.__name__}.outer": partial(_outer, ufunc) for ufunc in OPERATIONS if ufunc.nin == 2},
    "amin": Array.min,
    "amax": Array.max,
    "where": _where,
    "clip": _clip,
    "concatenate": _concatenate,
    "append": _append,
    "sort": _sort,
    "count_nonzero": lambda a, axis=None, *, keepdims=False: a.astype(bool).sum(axis, keepdims=keepdims),
    "trace": lambda a, offset=0, axis1=0, axis2=1: np.diagonal(a, offset, axis1, axis2).sum(-1),
    "full_like": _filled,
    "zeros_like": lambda a, dtype=None: _filled(a, 0, dtype),
    "ones_like": lambda a, dtype=None: _filled(a, 1, dtype),
}
