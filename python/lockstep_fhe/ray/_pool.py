"""A cluster's actors: what each takes, starting them, and replacing those that die."""

import itertools
import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import ActorHandleNotFoundError, RayError, RayTaskError

from .. import _native
from ._errors import ClusterError
from ._worker import IN_FLIGHT, Worker

LOG = logging.getLogger("lockstep_fhe")
MOST_FALSE_STARTS = 2


@dataclass(frozen=True)
class Share:
    """What one worker takes of Ray's resources."""

    cpus: float
    gpus: int
    device: str


def shares(workers: int | None, device: str, node_cpus: list[float], gpus: int) -> list[Share]:
    """A GPU for each worker while there are any, and an equal part of the CPUs for the others."""
    gpus = 0 if device == "cpu" else gpus
    node_cpus = [cpus for cpus in node_cpus if cpus]
    workers = workers or gpus or len(node_cpus) or 1
    on_cpus = max(workers - gpus, 0)
    if on_cpus and (not node_cpus or gpus and device != "auto"):
        raise ClusterError(f"Ray has {gpus} GPUs and {sum(node_cpus):g} CPUs, too few for {workers} workers on `{device}`")
    # Ray gives out whole CPUs, or parts of one, and all from one node.
    sizes = itertools.chain(
        range(int(max(node_cpus, default=1)), 0, -1), (10_000 // parts / 10_000 for parts in itertools.count(2))
    )
    size = next(size for size in sizes if sum(cpus // size for cpus in node_cpus) >= on_cpus)
    return [Share(0, 1, device)] * min(workers, gpus) + [Share(size, 0, "cpu" if gpus else device)] * on_cpus


@dataclass(eq=False)
class Member:
    """One actor. It has a name once it has started."""

    number: int
    share: Share
    actor: Any
    starting: Any
    name: str | None = None
    false_starts: int = 0
    """How many before it, one after another, died while they started."""


class Pool:
    def __init__(self, wanted: list[Share], keys: list[Any], environment: dict[str, str], timeout: float) -> None:
        self._keys, self._environment, self.timeout = keys, environment, timeout
        self._numbers, self._lock = itertools.count(), threading.RLock()
        self.members = [self._start(share) for share in wanted]

    def _start(self, share: Share, false_starts: int = 0) -> Member:
        actor: Any = ray.remote(Worker).options(num_cpus=share.cpus, num_gpus=share.gpus, max_concurrency=IN_FLIGHT).remote()
        threads = {} if share.gpus else {"RAYON_NUM_THREADS": str(max(int(share.cpus), 1))}
        starting = actor.start.remote(_native.ARITHMETIC_VERSION, share.device, self._environment | threads, *self._keys)
        return Member(next(self._numbers), share, actor, starting, false_starts=false_starts)

    def is_open(self) -> bool:
        """Whether Ray may be called. After a shutdown, even `ray.kill` or `ray.cancel` would start another, open to the network."""
        return bool(self.members) and ray.is_initialized()

    def ready(self) -> list[Member]:
        """The workers that have started. One that cannot is an error, unless it merely died."""
        with self._lock:
            if not self.is_open():
                self.members.clear()
            for member in [member for member in self.members if member.name is None]:
                if ray.wait([member.starting], timeout=0)[0]:
                    self._admit(member)
            return [member for member in self.members if member.name is not None]

    def _admit(self, member: Member) -> None:
        try:
            version, place = ray.get(member.starting)
        except RayTaskError as error:
            self._refuse(member, f"worker {member.number} could not start: {error.cause}")
        except RayError as error:
            if member.false_starts == MOST_FALSE_STARTS:
                self._refuse(member, f"workers keep dying as they start; a node may lack memory, or lockstep-fhe: {error}")
            self.replace(member, error)
        else:
            if version != _native.ARITHMETIC_VERSION:
                self._refuse(
                    member,
                    f"worker {member.number} ({place}) has version {version} of the arithmetic, and this process has "
                    f"{_native.ARITHMETIC_VERSION}; install one release of lockstep-fhe on every node",
                )
            member.name = f"worker {member.number} ({place})"

    def _refuse(self, member: Member, cause: str) -> None:
        self.members.remove(member)
        ray.kill(member.actor)
        raise ClusterError(cause) from None

    def starting(self) -> list[Any]:
        """What to wait on, to learn that another worker has started."""
        return [member.starting for member in self.members if member.name is None]

    def wait_for_all(self) -> None:
        deadline = time.monotonic() + self.timeout
        while len(self.ready()) < len(self.members):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"only {len(self.ready())} of {len(self.members)} workers started in {self.timeout:g} s; "
                    "other work may hold Ray's GPUs or CPUs, so ask for fewer workers, or for a longer `timeout`"
                )
            ray.wait(self.starting(), timeout=1)

    def replace(self, member: Member, cause: Exception) -> None:
        with self._lock:
            if member in self.members:
                LOG.warning(
                    "%s was lost, and another is starting: %s", member.name or "a worker", str(cause).strip().splitlines()[-1:]
                )
                ray.kill(member.actor)
                self.members[self.members.index(member)] = self._start(
                    member.share, 0 if member.name else member.false_starts + 1
                )

    def close(self) -> None:
        with self._lock:
            while self.is_open():
                # A Ray that was started again does not know the actors of the one before.
                with suppress(ActorHandleNotFoundError):
                    ray.kill(self.members.pop().actor)
            self.members.clear()
