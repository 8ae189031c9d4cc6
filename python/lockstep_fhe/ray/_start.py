"""Joining a running Ray, or starting one that keeps to this machine."""

import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import ray
from ray._private import ray_constants, services

from ._errors import ClusterError


@contextmanager
def private_settings(folder: str) -> Iterator[None]:
    """The settings under which Ray's processes listen only on loopback, and ask nothing of the network.

    Even with usage reports off, Ray asks the clouds' metadata services where it is, unless its home folder has an autoscaler's
    configuration. So its processes get a home of their own, with an empty one.
    """
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "HOME": folder,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    with patch.dict(os.environ, environment), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@cache
def _home() -> tempfile.TemporaryDirectory[str]:
    """Ray keeps its token in the home folder and remembers it for the process's life, so every start must find the same folder."""
    return tempfile.TemporaryDirectory(prefix="lockstep-ray-")


class Connection:
    """This process's connection to Ray. It is ended with the last cluster that uses it, unless the user made it."""

    def __init__(self) -> None:
        self._users = 0
        self._is_ours = False
        self._is_private = False

    def open(self, address: str | None) -> dict[str, str]:
        """Gives the environment variables that a worker must set, to have the user's home folder again."""
        if not ray.is_initialized():
            try:
                self._connect(address or None)
            except Exception as error:
                ray.shutdown()
                raise ClusterError(f"could not reach Ray: {error}") from error
            self._is_ours = True
        self._users += 1
        return {"HOME": str(Path.home())} if self._is_private else {}

    def _connect(self, address: str | None) -> None:
        # Ray would resolve these itself, but if `RAY_ADDRESS` were "local" it would then start without our settings.
        if address in (None, "auto"):
            address = services.get_ray_address_from_environment(address, None)  # type: ignore[arg-type]
        self._is_private = address in (None, "local")
        if not self._is_private:
            ray.init(address)
            return
        with private_settings(_home().name):
            ray.init("local", include_dashboard=False, logging_level=logging.WARNING, _node_ip_address="127.0.0.1")

    def close(self) -> None:
        self._users -= 1
        if self._is_ours and not self._users:
            ray.shutdown()
            self._is_ours = self._is_private = False


CONNECTION = Connection()
