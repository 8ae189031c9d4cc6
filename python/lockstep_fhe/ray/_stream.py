"""One run of a program over a stream of inputs: batches, back-pressure, retries and audits."""

import itertools
import math
import operator
import pickle
import random
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from ray import cloudpickle
from ray.exceptions import RayError

from .._stored import secrets_may_be_pickled
from ._errors import AuditError, ClusterError, InputError
from ._pool import Member, Pool
from ._worker import IN_FLIGHT, Outcome

SECONDS = 1.0
"""A batch grows until it takes this long, which hides Ray's few milliseconds."""
GROWTH = 4
"""A batch is at most this many times as large as the one before it, so that it is sent while that one is computed."""
MOST_BYTES = 1 << 28
"""The most that a batch's inputs or its results may take, unless it has only one."""
GPU_WIDTH, CPU_WIDTH = 1024, 8
"""The bootstraps in a level that keep a GPU, or one core, busy."""
STRIKES = 3
"""An input fails once this many workers have died with nothing else to do."""


def pickled(value: object) -> bytes:
    """What is sent to a worker. A client key in it, or in a function's closure, is an error."""
    token = secrets_may_be_pickled.set(False)
    try:
        data: bytes = cloudpickle.dumps(value)  # type: ignore[no-untyped-call]
        return data
    finally:
        secrets_may_be_pickled.reset(token)


@dataclass(eq=False)
class Job:
    """One input, until its result is known."""

    index: int
    arguments: bytes
    is_audited: bool
    first: tuple[Member, Outcome] | None = None
    """Who computed it, and what they gave, while it waits for its audit."""
    company: float = math.inf
    """The largest batch that it may be in. That halves whenever its worker dies, until the input at fault is alone."""
    strikes: int = 0


@dataclass
class Options:
    audit: float
    batch: int | None
    pack: bool
    return_errors: bool
    width: float | None
    """The bootstraps in the average level of one run, if that is known."""


class Stream(Iterator[Any]):
    """The results, in order. After an input's error it goes on with the next."""

    def __init__(self, pool: Pool, program: object, inputs: Iterable[object], options: Options) -> None:
        self._pool, self._options, self._inputs = pool, options, iter(inputs)
        self._program = uuid.uuid4().hex, ray.put(np.frombuffer(pickled(program), np.uint8))
        self._expected = operator.length_hint(inputs) or math.inf
        self._taken = self._given = 0
        self._is_exhausted = False
        self._waiting: list[Job] = []
        self._running: dict[Any, tuple[Member, list[Job]]] = {}
        self._done: dict[int, bytes | Exception] = {}
        self._sizes: dict[Member, int] = {}
        self._last_busy = time.monotonic()

    def __next__(self) -> Any:
        self._last_busy = time.monotonic()
        self._dispatch()
        while self._given not in self._done:
            if self._is_exhausted and self._given == self._taken:
                raise StopIteration
            self._collect()
            self._dispatch()
        result = self._done.pop(self._given)
        self._given += 1
        if isinstance(result, bytes):
            return pickle.loads(result)
        if isinstance(result, InputError) and self._options.return_errors:
            return result
        raise result

    def close(self) -> None:
        """Ends it early. The batches that workers have not begun are dropped."""
        if self._pool.is_open():
            for reply in self._running:
                ray.cancel(reply)
        self._running, self._waiting, self._done = {}, [], {}
        self._is_exhausted, self._given = True, self._taken

    def _size(self, member: Member) -> int:
        """How many inputs a worker's next batch should have."""
        if self._options.batch:
            return self._options.batch
        lanes = GPU_WIDTH if member.share.gpus else CPU_WIDTH * max(member.share.cpus, 1)
        wide = lanes / self._options.width if self._options.width else 1
        share = max(self._expected - self._taken + len(self._waiting), 0) / len(self._pool.members) or math.inf
        # Batches shrink again near the end, so that the workers finish together and the last results are quick to send.
        most = share if share < 2 * wide else share * (1 - 1 / GROWTH)
        return math.ceil(min(max(self._sizes.get(member, 1), wide), most))

    def _take(self) -> Job | None:
        """The next input that can be sent. One that cannot fails at once."""
        index = self._taken
        try:
            arguments = next(self._inputs)
        except StopIteration:
            self._is_exhausted = True
            return None
        except Exception as error:  # noqa: BLE001
            # The user's own error comes in its turn, after the results of the inputs before it.
            self._done[index], self._taken, self._is_exhausted = error, index + 1, True
            return None
        self._taken += 1
        self._done[index] = InputError(index, "it was interrupted while it was pickled")
        try:
            data = pickled(arguments if isinstance(arguments, tuple) else (arguments,))
        except Exception as error:  # noqa: BLE001 An input's own pickling may raise anything.
            self._done[index] = InputError(index, str(error))
            return None
        del self._done[index]
        return Job(index, data, random.SystemRandom().random() < self._options.audit)

    def _batch_for(self, member: Member) -> list[Job]:
        """Retries and audits come first. New inputs are taken only while the results that wait for their turn are few."""
        size = float(self._size(member))
        sizes = (self._options.batch or max(self._sizes.get(own, 1), self._size(own)) for own in self._pool.members)
        window = (IN_FLIGHT + 1) * sum(sizes)
        batch: list[Job] = []
        for job in sorted(self._waiting, key=lambda job: job.index):
            if len(batch) < min(size, job.company) and not (job.first and job.first[0] is member):
                size = min(size, job.company)
                batch.append(job)
        room = MOST_BYTES - sum(len(job.arguments) for job in batch)
        while len(batch) < size and room > 0 and not self._is_exhausted and self._taken - self._given < window:
            if new := self._take():
                room -= len(new.arguments)
                self._waiting.append(new)
                batch.append(new)
        return batch

    def _dispatch(self) -> None:
        members = self._pool.ready()
        if not self._pool.members:
            raise ClusterError("the cluster is closed, or has no worker left")
        # After a death, each worker has one batch at a time, so that the input at fault can be found.
        jobs = itertools.chain(self._waiting, *(batch for _, batch in self._running.values()))
        for most in [1] if any(job.company < math.inf for job in jobs) else range(1, IN_FLIGHT + 1):
            for member in members:
                if sum(own is member for own, _ in self._running.values()) < most and (batch := self._batch_for(member)):
                    reply = member.actor.run.remote(*self._program, self._options.pack, [job.arguments for job in batch])
                    self._running[reply] = member, batch
                    self._sizes.setdefault(member, GROWTH * len(batch))
                    # Until now they have been waiting, so that Ctrl-C while a batch is filled loses none.
                    sent = set(batch)
                    self._waiting = [job for job in self._waiting if job not in sent]

    def _collect(self) -> None:
        """Waits a little for a batch to end, or for a worker to start."""
        if self._running:
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > self._pool.timeout or not self._pool.starting():
            raise ClusterError(f"no worker is left that could compute or audit input {self._given}")
        for reply in ray.wait([*self._running, *self._pool.starting()], timeout=1)[0]:
            if reply in self._running:
                self._receive(reply)

    def _receive(self, reply: Any) -> None:
        member, batch = self._running[reply]
        try:
            outcomes, seconds = ray.get(reply)
        except RayError as error:
            self._pool.replace(member, error)
            self._retry(member)
            return
        del self._running[reply]
        if isinstance(outcomes, str):
            self.close()
            raise ClusterError(f"{member.name} could not read the program: {outcomes}")
        each = max(sum(map(len, outcomes)) / len(batch), 1)
        self._sizes[member] = max(int(min(len(batch) * min(GROWTH, SECONDS / max(seconds, 1e-3)), MOST_BYTES / each)), 1)
        for job, outcome in zip(batch, outcomes, strict=True):
            if job.is_audited and not job.first:
                job.first = member, outcome
                self._waiting.append(job)
            elif job.first and job.first[1] != outcome and bytes in (type(outcome), type(job.first[1])):
                self._done[job.index] = AuditError(job.index, (str(job.first[0].name), str(member.name)))
            else:
                self._done[job.index] = outcome if isinstance(outcome, bytes) else InputError(job.index, outcome)

    def _retry(self, member: Member) -> None:
        """Takes back all that a lost worker had, any of which may have killed it."""
        jobs = [job for reply, (own, _) in list(self._running.items()) if own is member for job in self._running.pop(reply)[1]]
        for job in jobs:
            job.company, job.strikes = max(len(jobs) // 2, 1), job.strikes + (len(jobs) == 1)
            if job.strikes < STRIKES:
                self._waiting.append(job)
            else:
                self._done[job.index] = InputError(job.index, f"{STRIKES} workers died while they computed it")
