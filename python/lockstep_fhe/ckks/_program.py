"""Models that are compiled once, and then simulated, stored and run, and the clients of such programs."""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import InvalidError
from .._held import Held, refuse_kind
from .._native import Handle
from .._native import ckks as native
from .._stored import OnHost, Path, Stored
from ._array import Array
from ._keys import ServerKey
from ._numbers import Reals, from_native, to_native
from ._params import KeySize, Params


class RangeWarning(UserWarning):
    """In a simulation, a value has left the range that its calibration gave it."""


class EncryptedBatch(OnHost, kind="ckks.EncryptedBatch"):
    """Encrypted samples for a program, or its encrypted results. Their number is public."""

    _MADE_BY = "a program key's `encrypt`, an evaluator's `run`, or `open`"

    def __len__(self) -> int:
        return native.samples(self)

    def digest(self) -> bytes:
        """A hash of the batch. The same program, keys and inputs give the same one on every device."""
        return native.batch_digest(self)

    def _describe(self) -> str:
        return f"samples={len(self)}"


class ClientSpec(Stored, kind="ckks.ClientSpec"):
    """What a client must know of a program: its parameters, its keys, and its inputs' shape and range. It has no weights."""

    _MADE_BY = "`Program.client_spec` or `open`"

    @property
    def params(self) -> Params:
        """The parameters that the compiler chose."""
        return Params._of(native.describe_spec(self)[0])

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return tuple(native.describe_spec(self)[1])

    @property
    def batch(self) -> int:
        """How many samples share a ciphertext, and so take the time of one."""
        return native.describe_spec(self)[2]

    @property
    def server_key_size(self) -> KeySize:
        """How large the server key will be."""
        return KeySize(*native.describe_spec(self)[3])

    @property
    def output_names(self) -> list[str]:
        """The model's names for its outputs, in the order in which they are given."""
        return [name for name, _, _ in native.outputs(self)]

    def generate_key(self) -> "ProgramKey":
        """Makes a secret key. A spec comes from the server, so one with less than 128 bits of security is refused."""
        return ProgramKey._of(native.generate_key(self))

    def _results(self, outputs: list[Reals]) -> Any:
        """One array, or a tuple of them, with the types that the model gives."""
        arrays = []
        for output, (_, is_integer, labels) in zip(outputs, native.outputs(self), strict=True):
            array = from_native(output).astype(np.int64 if is_integer or labels else np.float64)
            arrays.append(np.array(labels)[array] if labels else array)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _describe(self) -> str:
        return f"input_shape={self.input_shape}, batch={self.batch}"


class ProgramKey(Stored, kind="ckks.ProgramKey"):
    """A client's secret key for one program. Its file and its pickle are as secret as it is."""

    _MADE_BY = "`ClientSpec.generate_key` or `open`"

    @property
    def spec(self) -> ClientSpec:
        """The spec that it was made for."""
        return ClientSpec._of(native.spec_of_key(self))

    def server_key(self) -> ServerKey:
        """Makes the key that an `Evaluator` runs the program with."""
        return ServerKey._of(native.server_key_of_program(self))

    def encrypt(self, samples: object) -> EncryptedBatch:
        """Encrypts samples, along the first axis. One that is far outside the calibration's range is an error."""
        return EncryptedBatch._of(native.encrypt_batch(self, to_native(samples)))

    def decrypt(self, results: EncryptedBatch) -> Any:
        """Gives the model's output, or a tuple of its outputs, with a row for each sample.

        Never show the server a result, or that decryption failed: the noise gives the secret key away.
        """
        return self.spec._results(native.decrypt_batch(self, results))

    def _describe(self) -> str:
        return self.spec._describe()


class Program(Stored, kind="ckks.Program"):
    """A compiled model, with its weights. `print` shows its plan and its costs."""

    _MADE_BY = "`ckks.compile` or `open`"

    @property
    def bootstraps(self) -> int:
        """The bootstraps in one run."""
        return native.bootstraps(self)

    def client_spec(self) -> ClientSpec:
        """What a client needs, to make its keys and to encrypt."""
        return ClientSpec._of(native.client_spec(self))

    def evaluate(self, samples: object) -> Any:
        """The outputs of the model itself, in the clear, with its true functions."""
        return self.client_spec()._results(native.evaluate_clear(self, to_native(samples)))

    def simulate(self, samples: object) -> Any:
        """Predicts the decrypted results, with no keys. A `RangeWarning` names each value that leaves its range."""
        outputs, excursions = native.simulate(self, to_native(samples))
        for excursion in excursions:
            warnings.warn(excursion, RangeWarning, stacklevel=2)
        return self.client_spec()._results(outputs)

    def __str__(self) -> str:
        return native.plan(self)

    def _describe(self) -> str:
        return f"{self.client_spec()._describe()}, bootstraps={self.bootstraps}"


def compile(
    model: Path | Callable[[Array], object] | Any,
    calibration: object,
    *,
    tolerance: float | None = None,
    margin: float | None = None,
    batch: int | None = None,
) -> Program:
    """Compiles an ONNX file, an `onnx.ModelProto`, or a function of an array whose first axis is the batch.

    `calibration` has typical inputs along its first axis, and gives each value's range. `margin` widens those ranges, `tolerance` is the
    error that the polynomials may add to the outputs, and `batch` is the most samples that share a ciphertext. The manual's page on
    models has their defaults.

    A function must take a batch of any size. It is called twice, and is refused if a sample's results depend on the rest of its batch.
    """
    compiler, samples = Held._of(native.compiler(tolerance, margin, batch)), to_native(calibration)
    if isinstance(model, str | os.PathLike):
        return Program._of(native.compile_file(compiler, model, samples))
    if hasattr(model, "SerializeToString"):
        return Program._of(native.compile_bytes(compiler, model.SerializeToString(), samples))
    if not callable(model):
        refuse_kind("compile", "an ONNX file's path, a ModelProto (as from `skl2onnx.to_onnx`) or a function of arrays", model)

    def record(described: tuple[Handle, list[int], int | None]) -> list[Array]:
        inputs = Array._described(described)
        try:
            results = model(inputs)
        except Exception as error:
            # A batch of one comes first, and a mistake there is raised as it is.
            if len(inputs) == 1:
                raise
            raise InvalidError(
                f"the function must take a batch of any size along its first axis, but fails on a batch of {len(inputs)}: {error}"
            ) from error
        outputs: list[Any] = list(results) if isinstance(results, tuple | list) else [results]
        for output in outputs:
            if not isinstance(output, Array):
                refuse_kind("compile", "a function that returns encrypted arrays", output)
        return outputs

    return Program._of(native.compile_function(compiler, record, samples))
