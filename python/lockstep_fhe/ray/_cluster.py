"""The cluster, as its user sees it."""

from collections.abc import Callable, Iterable

import numpy as np
import ray

from .. import bfv, ckks, tfhe
from .._errors import InvalidError, UnsupportedError
from .._held import refuse_kind
from ._errors import ClusterError
from ._pool import Pool, shares
from ._start import CONNECTION
from ._stream import Options, Stream
from ._worker import EVALUATORS


def _check_count(name: str, count: object) -> None:
    if count is not None and not (isinstance(count, int | np.integer) and 1 <= count <= 10_000):
        raise InvalidError(f"`{name}` is {count!r}, but must be a whole number from 1 to 10,000")


class Cluster:
    """Evaluators on Ray's actors, each with one GPU or with some CPUs. Use it in a `with` statement, or `close` it.

    It joins the Ray at `address`, or else the one that this process or this machine already has. With none it starts one, which
    listens only on loopback and has no dashboard or usage reports. The keys travel once to each node.

    By default there is a worker for each GPU, or with no GPU for each node. `audit` is the share of the inputs that a second worker
    computes again, to compare the bytes. `timeout` is the seconds that a worker may take to start.
    """

    def __init__(
        self,
        server_key: tfhe.ServerKey | bfv.ServerKey | ckks.ServerKey,
        workers: int | None = None,
        device: str = "auto",
        audit: float = 0.0,
        *,
        packing_key: tfhe.PackingKey | None = None,
        address: str | None = None,
        timeout: float = 300.0,
    ) -> None:
        if type(server_key) not in EVALUATORS:
            refuse_kind("Cluster", "a server key, and never a secret one", server_key)
        if packing_key is not None and not (isinstance(packing_key, tfhe.PackingKey) and isinstance(server_key, tfhe.ServerKey)):
            refuse_kind("packing_key", "a tfhe.PackingKey beside a tfhe.ServerKey", packing_key)
        if not isinstance(device, str):
            refuse_kind("device", "a device's name, which each worker opens", device)
        _check_count("workers", workers)
        if not (isinstance(audit, int | float) and 0 <= audit <= 1):
            raise InvalidError(f"`audit` is {audit!r}, but must be a share from 0 to 1")
        self._audit, self._can_pack, self._scheme = audit, packing_key is not None, str(server_key._KIND).split(".")[0]
        self._pool: Pool | None = None
        environment = CONNECTION.open(address)
        self._is_connected = True
        try:
            resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
            wanted = shares(
                workers, device, [own.get("CPU", 0) for own in resources], sum(int(own.get("GPU", 0)) for own in resources)
            )
            if audit and len(wanted) < 2:
                raise InvalidError("an audit needs a second worker; ask for `workers=2` or more")
            # Ray keeps one copy of an array in each node's shared memory.
            keys = [ray.put(np.frombuffer(key.to_bytes(), np.uint8)) for key in (server_key, packing_key) if key is not None]
            self._pool = Pool(wanted, keys, environment, timeout)
            self._pool.wait_for_all()
        except BaseException:
            self.close()
            raise

    @property
    def workers(self) -> list[str]:
        """Each worker that is running, with its process, its node and its device."""
        return [str(member.name) for member in self._pool.ready()] if self._pool else []

    def map(
        self,
        program: tfhe.Program | ckks.Program | Callable[..., object],
        inputs: Iterable[object],
        *,
        batch: int | None = None,
        pack: bool = False,
        return_errors: bool = False,
    ) -> Stream:
        """Runs a program on each input, which is a tuple of its arguments, and gives the ciphertexts of the results in order.

        The program may also be a plain function of loaded values, in any scheme. Inputs are taken only a few batches ahead of the
        results. A batch's size follows the program and the workers' speed, unless it is given. `pack` packs TFHE's results.

        A bad input raises an `InputError` in its turn, and the iterator can go on after that. With `return_errors`, it gives the error
        in the result's place. A failed audit always raises an `AuditError`. The iterator's `close` ends it early.
        """
        if self._pool is None or not self._pool.is_open():
            raise ClusterError("the cluster is closed, or has no worker left")
        if not callable(program) and getattr(program, "_KIND", None) != f"{self._scheme}.Program":
            refuse_kind("map", f"a function, or a program for its {self._scheme} key", program)
        if not isinstance(inputs, Iterable):
            raise UnsupportedError("`map` takes an iterable of inputs")
        if pack and not self._can_pack:
            raise InvalidError("`pack` needs a cluster that was given a `packing_key`")
        _check_count("batch", batch)
        width = max(program.cost.bootstraps, 1) / max(program.cost.levels, 1) if isinstance(program, tfhe.Program) else None
        return Stream(self._pool, program, inputs, Options(self._audit, batch, pack, return_errors, width))

    def close(self) -> None:
        """Stops the workers, and Ray too if it was started for them."""
        if self._pool is not None:
            self._pool.close()
        if self._is_connected:
            CONNECTION.close()
        self._pool, self._is_connected = None, False

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Cluster(workers={len(self.workers)}, audit={self._audit})"
