"""Quick keys, and seeded property tests. `LOCKSTEP_SLOW=1` tries many more examples."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lockstep_fhe import tfhe

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=3000 if os.environ.get("LOCKSTEP_SLOW") else 150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the tests that send it would then run until memory ran out.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def client(root):
    """The first release's client key, whose parameters are tiny and have no security."""
    return tfhe.ClientKey.open(root / "tests/files/v1/tfhe-client")


@pytest.fixture(scope="session")
def server(client):
    return tfhe.Evaluator(client.server_key(), "cpu", packing_key=client.packing_key())
