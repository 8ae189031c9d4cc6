"""Clear numbers, from whatever holds them to the flat arrays that the native module takes."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidError, RangeError, UnsupportedError, from_numpy
from ._held import Held


def as_numbers(values: object) -> NDArray[Any]:
    """An array of numbers, as NumPy would make it. Those that no dtype holds stay Python's own."""
    if isinstance(values, Held):
        raise UnsupportedError(
            f"a {type(values).__name__} is not clear numbers; a ciphertext must be loaded by an evaluator first"
        )
    if np.ma.is_masked(values):
        raise InvalidError("the array has masked elements; fill them first")
    with from_numpy():
        array = np.asarray(values)
    if array.dtype.kind == "O":
        odd = [type(value).__name__ for value in array.flat if not isinstance(value, numbers.Number | np.bool_)]
        if odd:
            raise UnsupportedError(f"the values must be numbers, and one is a {odd[0]}")
    elif array.dtype.kind not in "biufc":
        raise UnsupportedError(f"the values must be numbers, and their dtype is {array.dtype}")
    return array


def flat(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The elements in row-major order, contiguous, aligned and in this machine's byte order."""
    with from_numpy():
        return np.require(array, dtype, ["C", "A"]).reshape(-1)


def as_reals(values: object) -> NDArray[np.float64]:
    # The usual operand needs none of the steps below, which would show in a model that takes milliseconds.
    if type(values) is np.ndarray and values.dtype == np.float64 and values.flags.c_contiguous and values.flags.aligned:
        return values
    array = as_numbers(values)
    if array.dtype.kind == "c":
        raise UnsupportedError("an array holds real numbers; `encrypt_slots` takes complex ones")
    return flat(array, np.float64).reshape(array.shape)


def as_whole_numbers(values: object) -> NDArray[Any]:
    """An array of booleans, of integers, or of Python's integers. A number with a fraction is an error."""
    array = as_numbers(values)
    if array.dtype.kind in "biu":
        return array
    if array.dtype.kind == "c":
        raise UnsupportedError("the values must be whole numbers, and they are complex")
    if hasattr(values, "dtypes") and array.dtype.kind == "f" and (abs(array) >= 2**53).any():
        raise InvalidError(
            "the table's columns were joined as floats, which rounds its large integers; give them one integer dtype"
        )
    # NumPy would round a list's large integers, to put them beside a float or a negative number.
    exact = np.array(array if hasattr(values, "__array__") else values, dtype=object)
    with from_numpy():
        whole = [int(value) for value in exact.flat]
    for value, rounded in zip(exact.flat, whole, strict=True):
        if value != rounded:
            raise InvalidError(f"{value} is not a whole number; round or scale the values first")
    return np.array(whole, dtype=object).reshape(array.shape)


def check_range(array: NDArray[Any], least: int, greatest: int, name: str) -> None:
    for value in (int(array.min()), int(array.max())) if array.size else ():
        if not least <= value <= greatest:
            shown = value if value.bit_length() <= 1024 else f"a number of {value.bit_length()} bits"
            raise RangeError(f"{shown} does not fit {name}, which holds {least} to {greatest}")
