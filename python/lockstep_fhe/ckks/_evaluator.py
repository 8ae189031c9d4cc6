"""The server's side."""

from typing import Any, overload

from .. import _rlwe
from .._held import leaves, map_leaves, refuse_kind
from .._native import ckks as native
from ._array import Array
from ._keys import Ciphertext, EncryptedArray
from ._numbers import Ckks
from ._program import EncryptedBatch, Program


class Fhe(Ckks, _rlwe.Fhe):
    """One row of encrypted complex slots on a device, for those who lay data out themselves. Most work is simpler with an `Array`."""

    _NAME = "ckks.Fhe"

    def conjugate(self) -> "Fhe":
        """Each slot's complex conjugate."""
        return self._leveled(native.conjugate(self))

    def bootstrap(self) -> "Fhe":
        """The same slots with the whole depth again. The parameters must come from `Builder.bootstrapping`."""
        return self._leveled(native.bootstrap(self))

    def without_witness(self) -> "Fhe":
        """The same slots without the record of their bootstraps' errors: see `Array.without_witness`."""
        return self._leveled(native.without_witness(self))


def _arrays_and_rows(values: object) -> tuple[list[Array], list[Fhe]]:
    found = leaves(values)
    for value in found:
        if not isinstance(value, Array | Fhe):
            refuse_kind("compute", "the values that `load` gives, and results of them", value)
    return [value for value in found if isinstance(value, Array)], [value for value in found if isinstance(value, Fhe)]


class Evaluator(Ckks, _rlwe.Evaluator):
    """A server key on a device. Threads may share one."""

    @overload
    def load(self, encrypted: EncryptedArray) -> Array: ...
    @overload
    def load(self, encrypted: Ciphertext) -> Fhe: ...
    @overload
    def load(self, encrypted: object) -> Any: ...
    def load(self, encrypted: object) -> Any:
        """Puts a ciphertext on the device. Tuples, lists and dictionaries keep their shape."""
        return map_leaves(self._load, encrypted)

    def _load(self, encrypted: object) -> Array | Fhe:
        match encrypted:
            case EncryptedArray():
                return Array._described(native.load_array(self, encrypted))
            case Ciphertext():
                return Fhe._leveled(native.load(self, encrypted))
        refuse_kind("load", "CKKS's ciphertexts, as `encrypt` and `compute` give them", encrypted)

    def run(self, program: Program, samples: EncryptedBatch) -> EncryptedBatch:
        """Runs a compiled model on encrypted samples. The first run prepares its weights on the device, and later ones reuse them."""
        return EncryptedBatch._of(native.run(self, program, samples))

    def evaluate(self, values: object) -> None:
        """Computes values, and leaves them on the device."""
        native.evaluate_both(self, *_arrays_and_rows(values))

    def compute(self, values: object) -> Any:
        """Computes a value, or tuples, lists and dictionaries of them, and gives ciphertexts in the same shape."""
        arrays, rows = map(iter, native.compute_both(self, *_arrays_and_rows(values)))
        return map_leaves(
            lambda value: EncryptedArray._of(next(arrays)) if isinstance(value, Array) else Ciphertext._of(next(rows)), values
        )
