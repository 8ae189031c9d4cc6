"""Clusters, on a real Ray with two nodes on this machine's loopback."""

import itertools
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import ray
import ray.cluster_utils

from lockstep_fhe import InvalidError, UnsupportedError, _native, bfv, ckks, tfhe
from lockstep_fhe.ray import AuditError, Cluster, ClusterError, InputError
from lockstep_fhe.ray._pool import Pool, Share, shares
from lockstep_fhe.ray._start import private_settings

PROGRAM = tfhe.compile(lambda a, b: a * b, np.zeros(2, np.uint8), np.uint8(0))


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """Each has one CPU. The second also claims a GPU, which is only a number to Ray."""
    with private_settings(str(tmp_path_factory.mktemp("home"))):
        nodes = ray.cluster_utils.Cluster()
        for gpus in (0, 1):
            nodes.add_node(
                num_cpus=1, num_gpus=gpus, include_dashboard=False, node_ip_address="127.0.0.1", object_store_memory=2**27
            )
        ray.init(nodes.address, logging_level="WARNING")
    yield
    ray.shutdown()
    nodes.shutdown()


@pytest.fixture(scope="module")
def cluster(nodes, client):
    with Cluster(client.server_key(), workers=2, device="cpu", audit=1.0, packing_key=client.packing_key()) as cluster:
        yield cluster


def inputs(client, count):
    return [(client.encrypt([i, 2], np.uint8), client.encrypt(3, np.uint8)) for i in range(count)]


def process_of(worker):
    return int(re.search(r"process (\d+)", worker)[1])


def test_a_worker_takes_the_gpu_that_ray_gave_it_and_either_ring_scheme_runs(nodes):
    reals = ckks.ClientKey.generate(ckks.Params.builder().build())
    with Cluster(reals.server_key()) as cluster:
        assert len(cluster.workers) == 1
        [result] = cluster.map(lambda x: x * x + 1 + int(os.environ["GPU_DEVICE_ORDINAL"]), [reals.encrypt([2, 3])])
    np.testing.assert_allclose(reals.decrypt(result), [5, 10], atol=1e-4)
    residues = bfv.ClientKey.generate(bfv.Params.builder().build())
    with Cluster(residues.server_key()) as cluster:
        [result] = cluster.map(lambda x, clear: x * clear, [(residues.encrypt([2, 3]), [5, 7])])
    assert residues.decrypt(result)[:2].tolist() == [10, 21] and ray.is_initialized()


def test_a_compiled_model_runs_and_its_key_is_refused(nodes):
    samples = np.arange(12).reshape(6, 2)
    program = ckks.compile(lambda x: x * x + 1, samples)
    key = program.client_spec().generate_key()
    with Cluster(key.server_key()) as cluster:
        first, refused = cluster.map(program, [key.encrypt(samples), key], return_errors=True)
    np.testing.assert_allclose(key.decrypt(first), samples**2 + 1, atol=1e-3)
    assert "secret" in str(refused)


def test_workers_of_another_arithmetic_are_refused(nodes, client, monkeypatch):
    monkeypatch.setattr(_native, "ARITHMETIC_VERSION", 0)
    with pytest.raises(ClusterError, match=r"worker 0 .* has version \d+ of the arithmetic, and this process has 0"):
        Cluster(client.server_key())


def test_workers_that_keep_dying_as_they_start_are_an_error(nodes):
    class Fatal:
        def __reduce__(self):
            return os._exit, (1,)

    with pytest.raises(ClusterError, match="keep dying as they start"):
        Pool([Share(1, 0, "cpu")], [Fatal(), None], {}, 60).wait_for_all()


def test_results_come_in_order_with_one_evaluators_bytes(cluster, client, server):
    given = inputs(client, 30)
    assert len({re.search(r"node (\w+)", worker)[1] for worker in cluster.workers}) == 2
    assert [own.digest() for own in cluster.map(PROGRAM, given)] == [server.run(PROGRAM, *pair).digest() for pair in given]
    [packed] = cluster.map(PROGRAM, given[1:2], pack=True)
    assert packed.as_list().is_packed and client.decrypt(packed).tolist() == [3, 6]
    assert list(cluster.map(PROGRAM, [])) == []


def test_an_endless_stream_is_read_only_a_little_ahead(cluster, client):
    [pair], counter = inputs(client, 1), itertools.count()
    results = cluster.map(PROGRAM, (pair for _ in counter), batch=2)
    assert len(list(itertools.islice(results, 20))) == 20 and next(counter) <= 20 + 3 * 2 * 2


def test_a_bad_input_fails_alone_with_its_index(cluster, client, server):
    given, stranger = inputs(client, 8), tfhe.ClientKey.insecure_from_seed(client.params, 9)
    given[2], given[5], given[6] = inputs(stranger, 1)[0], (server.load(given[5][0]), 3), (client, 3)
    results = list(cluster.map(PROGRAM, given, batch=8, return_errors=True))
    assert [result.index for result in results if isinstance(result, InputError)] == [2, 5, 6]
    assert "other keys" in str(results[2]) and "client key is secret" in str(results[6])
    assert client.decrypt(results[7]).tolist() == [21, 6]

    stream = cluster.map(PROGRAM, given[2:4])
    with pytest.raises(InputError, match="input 0: .*other keys"):
        next(stream)
    assert client.decrypt(next(stream)).tolist() == [9, 6]


def test_a_client_key_never_reaches_a_worker(cluster, client):
    with pytest.raises(UnsupportedError, match="never a secret one"):
        Cluster(client)
    with pytest.raises(InvalidError, match="client key is secret"):
        cluster.map(lambda a: a + len(client.to_bytes()), [])


class Unreadable:
    def __call__(self, a, b):
        return a

    def __reduce__(self):
        return int, ("no number",)


def test_a_program_that_workers_cannot_read_is_one_error_and_kills_none(cluster, client):
    workers = cluster.workers
    with pytest.raises(ClusterError, match="could not read the program: ValueError"):
        list(cluster.map(Unreadable(), inputs(client, 4)))
    assert cluster.workers == workers


def test_ctrl_c_while_inputs_are_read_loses_none_and_close_ends_a_stream(cluster, client):
    class Interrupted:
        def __init__(self):
            self.rest = iter([*inputs(client, 2), None, *inputs(client, 40)[2:]])

        def __iter__(self):
            return self

        def __next__(self):
            if (pair := next(self.rest)) is None:
                raise KeyboardInterrupt
            return pair

    results = cluster.map(PROGRAM, Interrupted(), batch=4)
    with pytest.raises(KeyboardInterrupt):
        next(results)
    assert [client.decrypt(next(results))[0] for _ in range(4)] == [0, 3, 6, 9]
    results.close()
    assert list(results) == []


def test_an_audit_names_both_workers_of_a_planted_wrong_result(cluster, client):
    cheat = process_of(cluster.workers[1])
    with pytest.raises(AuditError) as raised:
        list(cluster.map(lambda a, b: a * b + int(os.getpid() == cheat), inputs(client, 4), return_errors=True))
    assert raised.value.index == 0 and all(worker in str(raised.value) for worker in cluster.workers)


def test_a_worker_that_is_killed_in_mid_run_loses_nothing(cluster, client):
    results, victim = cluster.map(PROGRAM, inputs(client, 60), batch=4), cluster.workers[0]
    first = next(results)
    os.kill(process_of(victim), signal.SIGKILL)
    assert [pair.tolist() for pair in client.decrypt([first, *results])] == [[3 * i, 6] for i in range(60)]
    assert len(cluster.workers) == 2 and victim not in cluster.workers


def test_an_input_that_kills_every_worker_fails_alone(cluster, client):
    def fatal(a, is_fatal):
        return os._exit(1) if is_fatal else a + 1

    given = [(client.encrypt(i, np.uint8), i == 1) for i in range(3)]
    first, second, third = cluster.map(fatal, given, batch=2, return_errors=True)
    assert client.decrypt([first, third]) == [1, 3] and "input 1: 3 workers died" in str(second)


def test_workers_take_gpus_first_and_then_share_the_cpus():
    assert shares(None, "auto", [16, 16], 3) == [Share(0, 1, "auto")] * 3
    assert shares(3, "auto", [16], 1) == [Share(0, 1, "auto")] + [Share(8, 0, "cpu")] * 2
    assert shares(3, "cpu", [16, 4, 0], 1) == [Share(5, 0, "cpu")] * 3
    assert shares(5, "auto", [2], 0) == [Share(0.3333, 0, "auto")] * 5
    with pytest.raises(ClusterError, match="too few for 2 workers on `opencl`"):
        shares(2, "opencl", [16], 1)


OWN_RAY = """
import os, pathlib, ray, psutil
from lockstep_fhe import tfhe
from lockstep_fhe.ray import Cluster

client = tfhe.ClientKey.open("tests/files/v1/tfhe-client")
home = os.environ["HOME"]
with Cluster(client.server_key(), device="cpu") as cluster:
    assert client.decrypt(list(cluster.map(lambda a: a + (os.environ["HOME"] == home), [client.encrypt(1)]))) == [2]
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    print({address.ip.removeprefix("::ffff:") for socket in sockets for address in (socket.laddr, socket.raddr) if address})
    [reporter] = [process for process in processes if any(word.endswith("dashboard.py") for word in process.cmdline())]
    assert "--disable-frontend" in reporter.cmdline() and reporter.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    assert pathlib.Path(reporter.environ()["HOME"], "ray_bootstrap_config.yaml").exists()
    unfinished = cluster.map(lambda a: a, [client.encrypt(1)] * 3, batch=1)
    next(unfinished)
unfinished.close()
assert not ray.is_initialized() and os.environ["HOME"] == home
with Cluster(client.server_key(), device="cpu") as second:
    assert len(second.workers) == 1
    ray.shutdown()
    assert second.workers == []
"""


def test_a_ray_that_it_starts_keeps_to_loopback_and_is_stopped(root):
    # With this, a call to a Ray that has been shut down is an error, and does not start another.
    environment = os.environ | {"RAY_ADDRESS": "local", "RAY_ENABLE_AUTO_CONNECT": "0"}
    ran = subprocess.run([sys.executable, "-c", OWN_RAY], cwd=root, env=environment, capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout) == (0, "{'127.0.0.1'}\n"), ran.stderr
