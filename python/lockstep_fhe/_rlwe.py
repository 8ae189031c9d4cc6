"""What BFV and CKKS have in common: keys, and rows of slots. Each scheme's classes name its part of the native module."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._clear import as_numbers
from ._device import Device, opened
from ._encrypted import Encrypted
from ._errors import InvalidError, UnsupportedError
from ._held import Held
from ._native import Handle
from ._stored import OnHost, Stored

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._native import _Rlwe

F = TypeVar("F", bound="Fhe")
K = TypeVar("K", bound="ClientKey[Any, Any, Any]")
P = TypeVar("P", bound="Params")
Public = TypeVar("Public", bound=Stored)
Server = TypeVar("Server", bound=Stored)

OPERATORS: dict[Any, str] = {np.add: "+", np.subtract: "-", np.multiply: "*"}


class Rotation(NamedTuple):
    """A step to make a rotation key for, and the most depth that a value has left when it is rotated by that step."""

    step: int
    depth: int


class Scheme:
    _native: ClassVar[_Rlwe]

    @staticmethod
    def _numbers(values: object) -> NDArray[Any]:
        """Clear values as a contiguous array of one of the scheme's two types."""
        raise AssertionError("each scheme has its own")

    @classmethod
    def _with_axes(cls, values: object, axes: int, name: str) -> NDArray[Any]:
        array = cls._numbers(values)
        if array.ndim > axes or (axes == 2 and array.ndim < 2):
            raise InvalidError(f"the values must be {name}, and their shape is {array.shape}")
        return array

    @classmethod
    def _row(cls, values: object) -> NDArray[Any]:
        return cls._with_axes(values, 1, "one row").reshape(-1)


class Params(Scheme, Stored):
    _MADE_BY = "`Params.builder()`, `from_bits` or `open`"

    @property
    def slots(self) -> int:
        """How many values a ciphertext holds."""
        return self._native.describe_params(self)[0]

    @property
    def is_secure(self) -> bool:
        """Whether these give 128-bit security. Ask before making keys from someone else's parameters."""
        return self._native.describe_params(self)[1]

    @property
    def primes(self) -> list[int]:
        """The primes of the ciphertext modulus."""
        return self._native.describe_params(self)[2]

    def rotations_for_sums(self) -> list[int]:
        """The steps that sums and dot products rotate by."""
        return self._native.rotations_for_sums(self)

    def rotations_for_matrix(self, rows: int, columns: int) -> list[int]:
        """The steps that the product of a clear matrix of this shape and a vector rotates by."""
        return self._native.rotations_for_matrix(self, rows, columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Params) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())


class Ciphertext(Scheme, OnHost):
    _MADE_BY = "encrypting, `compute` or `open`"

    @property
    def level(self) -> int:
        """How many primes it can still give up, which in CKKS is the depth that it has left."""
        return self._native.level(self)

    def digest(self) -> bytes:
        """A hash of the ciphertext. The same keys, inputs and operations give the same one on every device."""
        return self._native.digest(self)

    def _describe(self) -> str:
        return f"level={self.level}"


class ServerKey(Scheme, Stored, Generic[P]):
    _MADE_BY = "`ClientKey.server_key` or `open`"
    _params_class: type[P]

    @property
    def params(self) -> P:
        """The key's parameters."""
        return self._params_class._of(self._native.params_of_server(self))

    def _describe(self) -> str:
        return self.params._describe()


class ClientKey(Scheme, Stored, Generic[P, Public, Server]):
    _MADE_BY = "`ClientKey.generate` or `open`"
    _classes: tuple[type[P], type[Public], type[Server]]

    @classmethod
    def generate(cls, params: P) -> Self:
        """Makes a key from the operating system's randomness."""
        return cls._of(cls._native.generate(params))

    @classmethod
    def insecure_from_seed(cls, params: P, seed: int) -> Self:
        """Makes the same key and ciphertexts for the same seed. This is for tests: anyone can guess such a key."""
        return cls._of(cls._native.insecure_from_seed(params, seed))

    @property
    def params(self) -> P:
        """The key's parameters."""
        return self._classes[0]._of(self._native.params_of_client(self))

    def public_key(self) -> Public:
        """Makes the key with which anyone can encrypt."""
        return self._classes[1]._of(self._native.public_key(self))

    def server_key(self, rotations: Iterable[int] | Iterable[Rotation] | None = None) -> Server:
        """Makes the key that an `Evaluator` computes with. Sums, matrices and changes of shape need keys for their rotations.

        Those are steps, as from `params.rotations_for_sums()`, or a dry run's `rotations`, whose keys are cut to the depth that uses them.
        """
        if rotations is None:
            return self._classes[2]._of(self._native.server_key(self))
        steps: list[Any] = list(rotations) if isinstance(rotations, Iterable) else [rotations]
        is_cut = any(isinstance(step, tuple) for step in steps)
        return self._classes[2]._of(
            (self._native.server_key_for if is_cut else self._native.server_key_with_rotations)(self, steps)
        )

    def _describe(self) -> str:
        return self.params._describe()


class Prepared(Held):
    """Clear slots that are encoded once, and stay on the device. They are an operand of `+`, `-` and `*` with a row of slots."""

    _MADE_BY = "an evaluator's `prepare`"


class PreparedMatrix(Held):
    """A clear matrix that is encoded once, and stays on the device. It is an operand of `@`."""

    _MADE_BY = "an evaluator's `prepare_matrix`"
    shape: tuple[int, ...]
    """Its rows and its columns."""
    __array_ufunc__ = None

    def __repr__(self) -> str:
        return f"PreparedMatrix(shape={self.shape})"


def whole_power(base: Any, exponent: object) -> Any:
    """A power by squaring, which takes the least depth."""
    given = None if isinstance(exponent, Held) else as_numbers(exponent)
    if given is None or given.ndim or np.iscomplexobj(given) or not (0 <= given < 2**32 and int(given) == given):
        raise UnsupportedError("`numpy.power` takes one clear, whole exponent that is not negative")
    whole = int(given)
    factors = []
    while whole:
        factors += [base] * (whole & 1)
        whole >>= 1
        base = base * base if whole else base
    result = factors[0] if factors else base * 0 + 1
    for factor in factors[1:]:
        result = result * factor
    return result


class Fhe(Scheme, Encrypted):
    level: int
    """How many primes it can still give up, which in CKKS is the depth that it has left."""

    _ADVICE: ClassVar[dict[str, str]] = {"sum": "write `sum_slots()`", "dot": "write `a.dot(b)`", "roll": "write `rotate(step)`"}

    @classmethod
    def _leveled(cls, leveled: tuple[Handle, int]) -> Self:
        value = cls._of(leveled[0])
        value.level = leveled[1]
        return value

    def __repr__(self) -> str:
        return f"{self._NAME}(level={self.level})"

    def _combined(self, operator: str, other: object) -> Self:
        if not isinstance(other, type(self) | Prepared):
            other = self._row(other), not np.ndim(other)  # type: ignore[arg-type]
        return self._leveled(self._native.combine(self, operator, other))

    @classmethod
    def _apply(cls, ufunc: np.ufunc, *operands: Any) -> Any:
        first, last = operands[0], operands[-1]
        if ufunc in OPERATORS:
            if isinstance(first, cls):
                return first._combined(OPERATORS[ufunc], last)
            return -last + first if ufunc is np.subtract else last._combined(OPERATORS[ufunc], first)
        if ufunc is np.negative:
            return cls._leveled(cls._native.negate(first))
        if ufunc is np.positive:
            return first
        if ufunc in (np.square, np.power):
            return whole_power(first, 2 if ufunc is np.square else last)
        if ufunc is np.matmul and not isinstance(first, cls):
            return last.matrix_product(first)
        cls._lack(ufunc.__name__)

    def rotate(self, step: int) -> Self:
        """The slots rotated to the left: slot `i` gets slot `i + step`. In BFV, each of the two rows rotates."""
        return self._leveled(self._native.rotate(self, step))

    def sum_slots(self) -> Self:
        """The sum of all slots, in every slot. It needs keys for the parameters' `rotations_for_sums`."""
        return self._leveled(self._native.sum_slots(self))

    def dot(self, other: object) -> Self:
        """The sum of the slots' products with another value's, in every slot. It needs the keys of `sum_slots`."""
        return self._combined(".", other)

    def polynomial(self, coefficients: Sequence[complex]) -> Self:
        """The polynomial with these coefficients, lowest first, at each slot."""
        return self._leveled(self._native.polynomial(self, self._row(coefficients)))

    def matrix_product(self, matrix: object) -> Self:
        """A clear or prepared matrix times the vector in the first slots, as `matrix @ x`. It needs `rotations_for_matrix`."""
        if not isinstance(matrix, PreparedMatrix):
            array = self._with_axes(matrix, 2, "a matrix")
            matrix = array.reshape(-1), array.shape[1]
        return self._leveled(self._native.matrix_product(self, matrix))

    def compress(self) -> Self:
        """The same values at the last level, which makes a result's file the smallest."""
        return self._leveled(self._native.compress(self))


class Evaluator(Scheme, Held):
    device: Device
    """Where it computes."""

    def __init__(self, server_key: Stored, device: Device | str = "auto") -> None:
        self.device = opened(device)
        self._handle = self._native.evaluator(server_key, self.device)

    def __repr__(self) -> str:
        return f"{self._native.__name__}.Evaluator(device={self.device.name!r})"

    def prepare(self, values: object) -> Prepared:
        """Encodes clear slots once, for many sums and products."""
        return Prepared._of(self._native.prepare(self, self._row(values)))

    def prepare_matrix(self, matrix: object) -> PreparedMatrix:
        """Encodes a clear matrix once, for many products."""
        array = self._with_axes(matrix, 2, "a matrix")
        prepared = PreparedMatrix._of(self._native.prepare_matrix(self, array.reshape(-1), array.shape[1]))
        prepared.shape = array.shape
        return prepared
