"""Objects that stand for values of the native module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

from ._errors import UnsupportedError
from ._native import Handle

if TYPE_CHECKING:
    from typing_extensions import Self

H = TypeVar("H", bound="Held")


class Held:
    """Such objects never change, so a copy of one is the object itself."""

    _handle: Handle
    _MADE_BY: ClassVar[str] = "the library's methods"

    def __init__(self, *arguments: object, **options: object) -> None:
        raise UnsupportedError(f"a {type(self).__name__} is made by {self._MADE_BY}")

    @classmethod
    def _of(cls, handle: Handle) -> Self:
        held = object.__new__(cls)
        held._handle = handle
        return held

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        raise UnsupportedError(
            f"a {type(self).__name__} belongs to this process, and cannot be pickled; "
            "send keys, programs and the ciphertexts that `compute` gives"
        )


def leaves(nest: object) -> list[Any]:
    """The values in tuples, lists and dictionaries of any depth, in order."""
    if isinstance(nest, Mapping):
        return leaves(list(nest.values()))
    return [leaf for part in nest for leaf in leaves(part)] if isinstance(nest, list | tuple) else [nest]


def map_leaves(change: Callable[[Any], object], nest: object) -> Any:
    """The same tuples, lists and dictionaries, with each value changed."""
    if isinstance(nest, Mapping):
        return {key: map_leaves(change, part) for key, part in nest.items()}
    if isinstance(nest, list | tuple):
        parts = [map_leaves(change, part) for part in nest]
        return parts if isinstance(nest, list) else getattr(nest, "_make", tuple)(parts)
    return change(nest)


def refuse_kind(call: str, wanted: str, value: object) -> NoReturn:
    kind = getattr(value, "_KIND", None) or getattr(value, "_NAME", None) or type(value).__name__
    raise UnsupportedError(f"`{call}` takes {wanted}, and this is a {kind}")


def check_callable(call: str, function: object) -> None:
    if not callable(function):
        refuse_kind(call, "a function as its first argument", function)
