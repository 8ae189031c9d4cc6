"""NumPy's functions, on arrays of encrypted real numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _shaped
from .._clear import as_numbers
from .._errors import UnsupportedError
from .._held import Held
from .._native import ckks as native
from ._array import Array


def _concatenate(arrays: Sequence[object], axis: int | None = 0) -> Array:
    parts = [part.ravel() if axis is None else part for part in arrays if isinstance(part, Array)]
    if len(parts) != len(arrays):
        raise UnsupportedError("`numpy.concatenate` cannot join a clear array to a ckks.Array; encrypt it too")
    return Array._described(native.concatenate(parts, parts[0]._axis(axis or 0)))


def _where(condition: object, x: Any, y: Any) -> Any:
    if isinstance(condition, Held):
        raise UnsupportedError(
            "`numpy.where` takes a clear condition in CKKS; with one of 0s and 1s, write `y + condition * (x - y)`"
        )
    chosen = as_numbers(condition) != 0
    parts = [
        value * mask if isinstance(value, Array) else np.where(mask, value, 0) for value, mask in [(x, chosen), (y, ~chosen)]
    ]
    return parts[0] + parts[1]


def _flip(m: Array, axis: _shaped.Axes = None) -> Array:
    return m[tuple(slice(None, None, -1 if own in m._axes(axis) else 1) for own in range(m.ndim))]


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if not (isinstance(a, Array) and a._is_compiled()):
        Array._lack("clip")
    low, high = _shaped.clip_bounds(a_min, a_max, min, max)
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _polyval(p: object, x: Array) -> Array:
    if isinstance(p, Held):
        raise UnsupportedError("`numpy.polyval` takes clear coefficients; with encrypted ones, write out the sums and products")
    return x.polynomial(as_numbers(p)[::-1].tolist())


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_shaped.FUNCTIONS,
    **{name: getattr(Array, name) for name in ["sum", "mean", "var", "take", "astype"]},
    "concatenate": _concatenate,
    "where": _where,
    "flip": _flip,
    "clip": _clip,
    "polyval": _polyval,
}
