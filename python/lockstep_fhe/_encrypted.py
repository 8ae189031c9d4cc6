"""What all values on a device share: Python's operators, NumPy's protocols, and the refusal of whatever would need their contents."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

import numpy as np

from ._errors import InvalidError, UnsupportedError, from_numpy
from ._held import Held

if TYPE_CHECKING:
    from typing_extensions import Self

E = TypeVar("E", bound="Encrypted")


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether a type has its own part in one of NumPy's protocols, and is no array that we can read. It then gets its turn."""
    if issubclass(kind, Held) or not hasattr(kind, protocol):
        return False
    return getattr(kind, protocol) is None or not hasattr(kind, "__array__")


def operate(own: Encrypted, ufunc: np.ufunc, first: object, second: object) -> Any:
    """One of Python's binary operators. `own` is one of its operands."""
    other = second if own is first else first
    if type(other) is not np.ndarray and not isinstance(other, Held):
        if _is_foreign(type(other), "__array_ufunc__"):
            return NotImplemented
        if ufunc is np.multiply and isinstance(other, np.matrix):
            raise UnsupportedError(
                "`*` with a `numpy.matrix` is not available for encrypted values; write `@` or `numpy.multiply`"
            )
    return own._apply(ufunc, first, second)


def _forward(ufunc: np.ufunc) -> Callable[[E, object], E]:
    return lambda self, other: operate(self, ufunc, self, other)


def _reflected(ufunc: np.ufunc) -> Callable[[E, object], E]:
    return lambda self, other: operate(self, ufunc, other, self)


def _in_place(ufunc: np.ufunc) -> Callable[[E, object], E]:
    def method(self: E, other: object) -> Any:
        result = operate(self, ufunc, self, other)
        return result if result is NotImplemented else self._replaced_by(result)

    return method


def _unary(ufunc: np.ufunc) -> Callable[[E], E]:
    return lambda self: self._apply(ufunc, self)


def _all_three(ufunc: np.ufunc) -> tuple[Callable[[E, object], E], Callable[[E, object], E], Callable[[E, object], E]]:
    return _forward(ufunc), _reflected(ufunc), _in_place(ufunc)


@cache
def _signatures(name: str, function: Callable[..., Any]) -> tuple[inspect.Signature, inspect.Signature]:
    """NumPy's signature of a function, and ours. Where NumPy shows none, as older versions do for those in C, both are ours."""
    own = inspect.signature(function)
    try:
        return inspect.signature(getattr(np, name)), own
    except (AttributeError, ValueError):
        return own, own


def call_with(name: str, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Calls our form of a NumPy function, with NumPy's arguments. One that ours lacks is an error, unless it has its default."""
    theirs, own = _signatures(name, function)
    try:
        if theirs is not own:
            given = theirs.bind(*arguments, **options).arguments
            others = given.pop("kwargs", {})
            defaults = {key: theirs.parameters[key].default for key in given}
            # We may have other names for the arguments that NumPy requires.
            arguments = tuple(given.pop(key) for key, default in defaults.items() if default is inspect.Parameter.empty)
            options = others | {key: value for key, value in given.items() if not _is_same(value, defaults[key])}
        options = {key: value for key, value in options.items() if not (key == "out" and value is None)}
        own.bind(*arguments, **options)
    except TypeError as error:
        raise UnsupportedError(f"`numpy.{name}` does not take these arguments with encrypted values: {error}") from None
    with from_numpy():
        return function(*arguments, **options)


def _is_same(value: object, default: object) -> bool:
    return value is default or (isinstance(value, str) and value == default)


class Encrypted(Held):
    """Such a value never changes: `a += 1` gives the name `a` a new one."""

    _MADE_BY = "an evaluator's `load`"
    _NAME: ClassVar[str]
    _FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}
    """Our forms of NumPy's functions, by name."""
    _ADVICE: ClassVar[dict[str, str]] = {}
    """What to write in the place of some that we lack."""

    __pandas_priority__ = 5000
    """A pandas column on the left of an operator leaves that to us."""

    @classmethod
    def _apply(cls, ufunc: np.ufunc, *operands: object) -> Any:
        cls._lack(ufunc.__name__)

    def _replaced_by(self, result: Self) -> Self:
        """The result of an augmented assignment."""
        return result

    @classmethod
    def _lack(cls, name: str) -> NoReturn:
        advice = cls._ADVICE.get(name)
        raise UnsupportedError(f"`numpy.{name}` is not available for a {cls._NAME}" + (f"; {advice}" if advice else ""))

    def _call(self, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if name not in self._FUNCTIONS:
            self._lack(name)
        return call_with(name, self._FUNCTIONS[name], arguments, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: Any) -> Any:
        if any(_is_foreign(type(operand), "__array_ufunc__") for operand in (*operands, *options.get("out", ()))):
            return NotImplemented
        if method != "__call__":
            return self._call(f"{ufunc.__name__}.{method}", operands, options)
        if options:
            advice = "; write `a = a + b` for `a += b` on a clear array" if "out" in options else ""
            raise UnsupportedError(
                f"`numpy.{ufunc.__name__}` does not take `{next(iter(options))}` with encrypted values{advice}"
            )
        return self._apply(ufunc, *operands)

    def __array_function__(
        self, function: Callable[..., Any], types: Iterable[type], arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if any(_is_foreign(kind, "__array_function__") for kind in types):
            return NotImplemented
        return self._call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), arguments, options)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise UnsupportedError(
            f"a {self._NAME} cannot become a NumPy array; join several with `numpy.stack`, or compute and decrypt it"
        )

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("an encrypted value has no truth for `if`, `and`, `or`, `not` or `max`; choose with `numpy.where`")

    def __index__(self) -> NoReturn:
        raise UnsupportedError("an encrypted value is no number or index until it is decrypted; choose with `numpy.where`")

    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise UnsupportedError(f"a {self._NAME} cannot be changed; make a new one with `numpy.where` or `numpy.concatenate`")

    def _check_same_shape(self, own: tuple[int, ...], found: tuple[int, ...]) -> None:
        if own != found:
            raise InvalidError(f"a result of shape {found} cannot replace an array of shape {own}")

    __add__, __radd__, __iadd__ = _all_three(np.add)
    __sub__, __rsub__, __isub__ = _all_three(np.subtract)
    __mul__, __rmul__, __imul__ = _all_three(np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _all_three(np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _all_three(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _all_three(np.floor_divide)
    __mod__, __rmod__, __imod__ = _all_three(np.remainder)
    __pow__, __rpow__, __ipow__ = _all_three(np.power)
    __lshift__, __rlshift__, __ilshift__ = _all_three(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _all_three(np.right_shift)
    __and__, __rand__, __iand__ = _all_three(np.bitwise_and)
    __or__, __ror__, __ior__ = _all_three(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _all_three(np.bitwise_xor)
    __lt__, __le__, __gt__, __ge__ = _forward(np.less), _forward(np.less_equal), _forward(np.greater), _forward(np.greater_equal)
    __neg__, __pos__, __abs__, __invert__ = _unary(np.negative), _unary(np.positive), _unary(np.absolute), _unary(np.invert)

    def __eq__(self, other: object) -> Self:  # type: ignore[override]
        result: Self = operate(self, np.equal, self, other)
        return result

    def __ne__(self, other: object) -> Self:  # type: ignore[override]
        result: Self = operate(self, np.not_equal, self, other)
        return result

    def __divmod__(self, other: object) -> tuple[Self, Self]:
        results: tuple[Self, Self] = operate(self, np.divmod, self, other)
        return results

    def __rdivmod__(self, other: object) -> tuple[Self, Self]:
        results: tuple[Self, Self] = operate(self, np.divmod, other, self)
        return results
