"""What runs in each of Ray's actors: one evaluator, which computes batches of inputs."""

import os
import pickle
import threading
import time
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from .. import _native, bfv, ckks, tfhe
from .._errors import DeviceError
from .._held import map_leaves
from .._stored import Stored

Outcome = bytes | str
"""The pickle of an input's results, or why it has none."""

IN_FLIGHT = 2
"""The batches that a worker may have, so that the next is there when it finishes one."""

EVALUATORS: dict[type, Any] = {tfhe.ServerKey: tfhe.Evaluator, bfv.ServerKey: bfv.Evaluator, ckks.ServerKey: ckks.Evaluator}


def gpu_variables(ids: list[str]) -> dict[str, str]:
    """The variables that leave OpenCL only the GPU that Ray has given. NVIDIA's driver reads CUDA's, and AMD's has one of its own."""
    return dict.fromkeys(["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"], ",".join(ids))


class Worker:
    def __init__(self) -> None:
        self._server: Any = None
        self._program: tuple[str, Any] = "", None
        self._turn = threading.Lock()

    def start(self, version: int, device: str, environment: dict[str, str], *keys: NDArray[np.uint8]) -> tuple[int, str]:
        """Loads the keys, unless its arithmetic is of another version. Gives its own version, and says where it is."""
        context = ray.get_runtime_context()
        place = f"process {os.getpid()} on node {context.get_node_id()[:8]}"
        if version != _native.ARITHMETIC_VERSION:
            return _native.ARITHMETIC_VERSION, place
        ids = context.get_accelerator_ids().get("GPU", [])
        os.environ.update(environment | (gpu_variables(ids) if ids else {}))
        server_key, *packing_keys = [Stored.from_bytes(key.data) for key in keys]
        self._server = EVALUATORS[type(server_key)](server_key, device, **dict(zip(["packing_key"], packing_keys, strict=False)))
        return version, f"{place}, {self._server.device.name}"

    def run(self, name: str, program: NDArray[np.uint8], pack: bool, inputs: list[bytes]) -> tuple[list[Outcome] | str, float]:
        """Gives each input's outcome, or why the program is unreadable, and the seconds that the batch computed for.

        Only a fault of the device is raised. Two threads call this, so that one batch is sent while the next is computed.
        """
        if (known := self._program)[0] != name:
            try:
                self._program = known = name, pickle.loads(program.data)
            except Exception as error:  # noqa: BLE001 A function's pickle may import anything.
                return f"{type(error).__name__}: {error}", 0.0
        return self._outcomes(known[1], inputs, pack)

    def _outcomes(self, program: Any, inputs: list[bytes], pack: bool) -> tuple[list[Outcome], float]:
        """The inputs share their levels. If any fails, each half is tried alone."""
        try:
            loaded = [pickle.loads(arguments) for arguments in inputs]
            with self._turn:
                # To Ray, a batch that waits for its turn is already running, so `ray.cancel` only marks it.
                if ray.get_runtime_context().is_canceled():
                    return ["its stream was closed"] * len(inputs), 0.0
                start = time.perf_counter()
                results = [self._record(program, arguments) for arguments in loaded]
                if not isinstance(program, ckks.Program):
                    results = (self._server.pack if pack else self._server.compute)(results)
                seconds = time.perf_counter() - start
            return [pickle.dumps(result) for result in results], seconds
        except DeviceError:
            raise
        except Exception as error:  # noqa: BLE001 The program may be any function of the user's.
            if len(inputs) == 1:
                return [f"{type(error).__name__}: {error}"], 0.0
        loaded = results = []
        middle = len(inputs) // 2
        first, second = self._outcomes(program, inputs[:middle], pack), self._outcomes(program, inputs[middle:], pack)
        return first[0] + second[0], first[1] + second[1]

    def _record(self, program: Any, arguments: tuple[object, ...]) -> object:
        if isinstance(program, ckks.Program):
            return self._server.run(program, *arguments)
        if isinstance(program, Stored):
            return self._server._record(program, arguments)
        return program(*(map_leaves(self._loaded, argument) for argument in arguments))

    def _loaded(self, value: object) -> object:
        return self._server.load(value) if isinstance(value, Stored) else value
