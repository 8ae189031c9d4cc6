"""What Python and Ray add to a computation's time: python python/benchmarks/overhead.py [DEVICE [additions | network | cluster]...]

Python is timed in turn with the same work in `lockstep bench`, and a cluster of one worker in turn with one evaluator. A
job of a few milliseconds is quicker in a new process than in an old one, in either language, so each side gets a new one each time.
"""

import json
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from lockstep_fhe import ckks, tfhe

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "auto"
RANDOM = np.random.default_rng(1)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return 1000 * (time.perf_counter() - start), result


def in_rust(case: str) -> float:
    command = [sys.executable, "-m", "lockstep_fhe", "bench", case, "--json", "--device", DEVICE]
    return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["ms"])


def in_python(case: Callable[[], float]) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(case).result()


def compare(name: str, plain: Callable[[], float], wrapped: Callable[[], float], rounds: int = 3) -> None:
    times = list(zip(*[(plain(), wrapped()) for _ in range(rounds)], strict=True))
    before, after = map(statistics.median, times)
    ranges = [f"{min(own):.2f} to {max(own):.2f}" for own in times]
    print(f"{name}: {after:.2f} ms ({ranges[1]}) against {before:.2f} ({ranges[0]}), {after / before - 1:+.1%}", flush=True)


def median_of(repetitions: int, once: Callable[[], float]) -> Callable[[], float]:
    """As in `lockstep bench`, the first repetition only warms up."""
    return lambda: statistics.median([once() for _ in range(repetitions + 1)][1:])


def additions() -> float:
    client = tfhe.ClientKey.generate(tfhe.Params.MULTI_BIT)
    server = tfhe.Evaluator(client.server_key(), DEVICE, plan="lean")

    def once() -> float:
        clear = RANDOM.integers(256, size=(2, 1000), dtype=np.uint8)
        a, b = server.load([client.encrypt(row) for row in clear])
        ms, total = timed(lambda: (total := a + b, server.evaluate(total))[0])
        assert (client.decrypt(server.compute(total)) == clear[0] + clear[1]).all()
        return ms

    return median_of(11, once)()


def network() -> float:
    params, sizes = ckks.Params.builder().depth(5).build(), [784, 128, 128, 10]
    client = ckks.ClientKey.generate(params)
    server = ckks.Evaluator(client.server_key(params.rotations_for_matrix(sizes[1], sizes[0])), DEVICE)
    clear = [
        (RANDOM.uniform(-1, 1, (rows, size)) * (3 / size) ** 0.5, RANDOM.uniform(-0.5, 0.5, rows))
        for size, rows in pairwise(sizes)
    ]
    prepared = [(server.prepare_matrix(weights), bias) for weights, bias in clear]

    def model(x: Any, layers: list[Any]) -> Any:
        for index, (weights, bias) in enumerate(layers):
            x = weights @ (x * x if index else x) + bias
        return x

    def once() -> float:
        values = RANDOM.uniform(-1, 1, sizes[0])
        x = server.load(client.encrypt(values))
        ms, scores = timed(lambda: (scores := model(x, prepared), server.evaluate(scores))[0])  # type: ignore[func-returns-value]
        assert np.allclose(client.decrypt(server.compute(scores)), model(values, clear), atol=1e-3)
        return ms

    return median_of(21, once)()


def cluster() -> None:
    from lockstep_fhe.ray import Cluster

    client = tfhe.ClientKey.generate(tfhe.Params.CLASSIC)
    server = tfhe.Evaluator(client.server_key(), DEVICE)
    program = tfhe.compile(lambda a, b: a * b, np.uint16(0), np.uint16(0))
    count = 6 if server.device.name.startswith("cpu") else 1000
    inputs = [tuple(map(client.encrypt, pair)) for pair in RANDOM.integers(2**16, size=(count, 2), dtype=np.uint16)]
    results = []

    def kept(work: Callable[[], list[Any]]) -> float:
        ms, ciphertexts = timed(work)
        results.append([ciphertext.digest() for ciphertext in ciphertexts])
        return ms

    with Cluster(client.server_key(), 1, DEVICE) as workers:
        print(*workers.workers)
        compare(
            f"Ray, {count} products of uint16",
            median_of(1, lambda: kept(lambda: server.compute([server.run(program, *server.load(pair)) for pair in inputs]))),
            median_of(1, lambda: kept(lambda: list(workers.map(program, inputs)))),
        )
    assert all(digests == results[0] for digests in results)


if __name__ == "__main__":
    chosen = sys.argv[2:] or ["additions", "network", "cluster"]
    if "additions" in chosen:
        compare("Python, array/add-1000", lambda: in_rust("array/add-1000"), lambda: in_python(additions))
    if "network" in chosen:
        compare("Python, job/mlp", lambda: in_rust("job/mlp"), lambda: in_python(network), rounds=9)
    if "cluster" in chosen:
        cluster()
