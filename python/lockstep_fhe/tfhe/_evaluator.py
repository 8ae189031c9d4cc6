"""The server's side: loading ciphertexts, and computing what has been recorded."""

import math
from collections.abc import Iterable
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike

from .._device import Device, opened
from .._errors import UnsupportedError, from_numpy
from .._held import Held, leaves, map_leaves, refuse_kind
from .._native import tfhe as native
from .._stored import Stored
from ._array import Array
from ._ciphertexts import Ciphertext, EncryptedArray, EncryptedText, List
from ._keys import PackingKey, PublicKey, ServerKey
from ._program import Cost, Plan, Program, alone_or_tuple
from ._text import Text, as_array
from ._types import check_size, from_native, to_native, type_of


def _arrays(call: str, values: object) -> list[Array]:
    for value in leaves(values):
        if not isinstance(value, Array | Text):
            refuse_kind(call, "the arrays and texts that `load` gives, and results of them", value)
    return [as_array(value) for value in leaves(values)]


def _as_bytes(text: bytes | str) -> bytes:
    with from_numpy():
        return text.encode() if isinstance(text, str) else text


class Evaluator(Held):
    """A server key on a device. Threads may share one, and their computations take turns.

    The plan is as for `compile`. By default it is `"lean"` for classic keys, and `"shallow"` for multi-bit ones.
    """

    device: Device
    """Where it computes."""

    def __init__(
        self,
        server_key: ServerKey,
        device: Device | str = "auto",
        *,
        plan: Plan | None = None,
        packing_key: PackingKey | None = None,
    ) -> None:
        self.device = opened(device)
        self._handle = native.evaluator(server_key, self.device, plan)
        if packing_key is not None:
            self.load_packing_key(packing_key)

    def load_packing_key(self, packing_key: PackingKey) -> None:
        """Puts the key that packs and unpacks on the device."""
        native.load_packing_key(self, packing_key)

    def __repr__(self) -> str:
        return f"tfhe.Evaluator(device={self.device.name!r})"

    @overload
    def load(self, encrypted: Ciphertext | EncryptedArray) -> Array: ...
    @overload
    def load(self, encrypted: EncryptedText) -> Text: ...
    @overload
    def load(self, encrypted: object) -> Any: ...
    def load(self, encrypted: object) -> Any:
        """Puts a ciphertext on the device. A `List` gives a list of scalars. Tuples, lists and dictionaries keep their shape."""
        return map_leaves(self._load, encrypted)

    def _load(self, encrypted: object) -> Any:
        match encrypted:
            case Ciphertext():
                return Array._described(native.load(self, encrypted))
            case EncryptedArray():
                return Array._described(native.load_array(self, encrypted))
            case List():
                return [Array._described(value) for value in native.load_list(self, encrypted, None)]
            case EncryptedText():
                return Text._of(native.load_text(self, encrypted))
        refuse_kind("load", "TFHE's ciphertexts, as `encrypt` and `compute` give them", encrypted)

    def load_some(self, encrypted: List, positions: Iterable[int]) -> list[Array]:
        """Loads the values at some positions of a list. The others cost nothing."""
        with from_numpy():
            positions = list(positions)
        return [Array._described(value) for value in native.load_list(self, encrypted, positions)]

    def evaluate(self, values: object) -> Cost:
        """Computes values, and leaves them on the device. That frees what was recorded, so a long loop should call it now and then."""
        return Cost(*native.evaluate(self, _arrays("evaluate", values)))

    def compute(self, values: object, *, compress: bool = False) -> Any:
        """Computes an array or a text, or tuples, lists and dictionaries of them, and gives ciphertexts in the same shape.

        Pass independent values in one call, so that they run side by side. `compress` makes scalars a twelfth of the size.
        """
        arrays = _arrays("compute", values)
        if compress and any(array.shape for array in arrays):
            raise UnsupportedError("only scalars are compressed; `pack` makes arrays and texts small")
        native.evaluate(self, arrays)
        return map_leaves(lambda value: self._fetch(value, pack=False, compress=compress), values)

    def pack(self, values: object) -> Any:
        """As `compute`, but each array or text takes a thousandth of the bytes. It needs the packing key."""
        native.compute_list(self, [], True)  # A missing key is better found before the work than after it.
        native.evaluate(self, _arrays("pack", values))
        return map_leaves(lambda value: self._fetch(value, pack=True, compress=False), values)

    def pack_list(self, values: object) -> List:
        """Computes values of any types, and packs all their elements into one list. It needs the packing key."""
        return List._of(native.compute_list(self, _arrays("pack_list", values), True))

    def _fetch(self, value: Array | Text, *, pack: bool, compress: bool) -> Stored:
        if isinstance(value, Text):
            return EncryptedText._of(native.compute_text(self, value, pack))
        if value.shape or pack:
            return EncryptedArray._of(native.compute_array(self, value, pack))
        return Ciphertext._of(native.compute(self, value, compress)[0])

    def run(self, program: Program, *inputs: object, rerandomise: tuple[PublicKey, bytes | str] | None = None) -> Any:
        """Runs a program on ciphertexts, and on clear values where it takes those. Ciphertexts give ciphertexts.

        If an input has been loaded already, the run is only recorded and gives arrays, so that many runs can share one `compute`.
        `rerandomise` has a public key and a random nonce. A service needs it if those who choose its inputs also see results.
        """
        results = self._record(program, inputs, rerandomise)
        return results if any(isinstance(value, Array | Text) for value in inputs) else self.compute(results)

    def _record(
        self, program: Program, inputs: Iterable[object], rerandomise: tuple[PublicKey, bytes | str] | None = None
    ) -> Any:
        if not isinstance(program, Program):
            refuse_kind("run", "a tfhe.Program", program)
        loaded = [leaf for value in inputs for leaf in (leaves(self._load(value)) if isinstance(value, Stored) else [value])]
        arrays = [as_array(value, type_) for value, type_ in program._typed(loaded)]
        fresh = None if rerandomise is None else (rerandomise[0], _as_bytes(rerandomise[1]))
        return alone_or_tuple([Array._described(result) for result in native.run(self, program, arrays, fresh)])

    def random(
        self, seed: bytes | str, dtype: DTypeLike, shape: int | tuple[int, ...] = (), *, below: int | None = None
    ) -> Array:
        """Encrypted random values that the server cannot know, over the whole type or from 0 up to a bound.

        The seed is public, and the same one gives the same values on every replica. So use each for one purpose.
        """
        with from_numpy():
            lengths = np.broadcast_shapes(shape)
        check_size(lengths)
        bound = None if below is None else to_native(below, type_of(dtype))
        if bound is not None and math.prod(bound[1]) != 1:
            raise UnsupportedError(
                "`below` is one bound for all the values; call `random` for each bound, with a seed of its own"
            )
        values = native.random(self, _as_bytes(seed), type_of(dtype), bound, math.prod(lengths))
        return Array._described(values)._reshaped(lengths)


class Transcipher(Held):
    """A client's AES-128 key, as 16 encrypted `uint8`. It turns that client's data in ordinary AES-CTR into encrypted values."""

    def __init__(self, server: Evaluator, key: Array) -> None:
        self._handle = native.transcipher(server, key)

    def decrypt(self, iv: bytes, data: bytes, dtype: DTypeLike = np.uint8, *, offset: int = 0) -> Array:
        """The little-endian values in some data, which starts `offset` bytes into the stream of this initial value."""
        return Array._described(native.transciphered(self, type_of(dtype), iv, offset, data))


class Simulator(Held):
    """Runs the circuits that an `Evaluator` would, on clear numbers. It needs no keys, and gives the same values and costs."""

    def __init__(self, plan: Plan = "lean") -> None:
        self._handle = native.simulator(plan)

    def load(self, values: object, dtype: DTypeLike | None = None) -> Array:
        """Clear values, as for `ClientKey.encrypt`, which circuits then treat as encrypted."""
        return Array._described(native.assume(self, to_native(values, None if dtype is None else type_of(dtype))))

    def evaluate(self, values: object) -> Cost:
        """Computes values side by side, and gives the cost."""
        return Cost(*native.count(self, _arrays("evaluate", values)))

    def compute(self, values: object) -> Any:
        """Computes values, and gives what they would decrypt to. A text gives its bytes."""
        self.evaluate(values)
        return map_leaves(lambda value: from_native(native.reveal(self, as_array(value))), values)
